//! Job: its defaults, its generated selector, what an update may change, and its columns.

use skiff_meta::names;
use skiff_release::{Gate, Release};
use skiff_value::{Value, json};

use super::owner::{self, WorkloadStrategy};
use super::{changes, job_spec, job_status, job_update};
use crate::engine::defaults::Defaulter;
use crate::engine::strategy::ValidateIn;
use crate::{Cell, Column, Context, Cursor, Editor, Property, Resource, Source};

pub(super) const DEFAULTS: &[Defaulter] = &[
    Defaulter::Rule("batch.v1.Job", default_job),
    Defaulter::Value(
        "batch.v1.PodFailurePolicyOnPodConditionsPattern",
        "status",
        r#""True""#,
    ),
];

const UID_LABEL: &str = "batch.kubernetes.io/controller-uid";
const NAME_LABEL: &str = "batch.kubernetes.io/job-name";
/// The labels that a Job's pods get, each with the field of the Job that it holds.
const GENERATED_LABELS: [(&str, &str); 4] = [
    ("controller-uid", "metadata.uid"),
    ("job-name", "metadata.name"),
    (UID_LABEL, "metadata.uid"),
    (NAME_LABEL, "metadata.name"),
];
const POD_LABELS: &str = "spec.template.metadata.labels";

pub(super) fn resource(release: Release) -> Resource {
    let columns = [
        Column::name(),
        Column::new("Status", "How far the job has come.", phase),
        Column::new(
            "Completions",
            "Pods that succeeded out of those wanted.",
            completions,
        ),
        Column::computed("Duration", "How long the job has run.", duration),
        Column::age(),
    ];

    Resource::new(
        "batch/v1",
        "Job",
        "jobs",
        WorkloadStrategy {
            prepare,
            with_deferred_defaults,
            warn,
            ..WorkloadStrategy::new(validate)
        },
    )
    .categories(&["all"])
    .properties(&[Property::OrphansByDefault])
    .properties_if(
        release.has(changes::JOB_IDENTITY_CHECKED_ONCE),
        &[Property::NameUncheckedOnUpdate],
    )
    .generation(&["spec"])
    .status(ValidateIn(job_status::validate), &["spec"])
    .selectable_as("status.successful", Source::Path("status.succeeded"))
    .columns(
        columns
            .into_iter()
            .chain(owner::wide_columns("spec", "spec.template")),
    )
}

/// These belong to the Job and not to `JobSpec`, because the spec inside a CronJob gets none of them.
fn default_job(job: &mut Editor) {
    // A Job that is yet to get its generated labels inherits later, so that they are included.
    if job.at("spec.manualSelector").bool() || job.at(POD_LABELS).key("controller-uid").is_set() {
        inherit_labels(job);
    }

    let mut spec = job.ensure("spec");
    // A Job with a parallelism and no completions is a work queue, so only one with neither gets them.
    if !spec.at("parallelism").is_set() {
        spec.default("completions", 1);
        spec.set("parallelism", 1);
    }

    spec.default(
        "backoffLimit",
        if spec.at("backoffLimitPerIndex").is_set() {
            i32::MAX
        } else {
            6
        },
    );
    spec.default("completionMode", "NonIndexed");
    spec.default("suspend", false);
    spec.default("manualSelector", false);

    let replace = if spec.at("podFailurePolicy").is_set() {
        "Failed"
    } else {
        "TerminatingOrFailed"
    };
    spec.default("podReplacementPolicy", replace);
}

fn inherit_labels(job: &mut Editor) {
    if !job.at("metadata.labels").is_set() {
        job.set("metadata.labels", job.at(POD_LABELS).value().clone());
    }
}

/// Admission sees the inherited labels. If it changes the Job they stay as they are then, without the generated ones.
fn with_deferred_defaults(job: &Value) -> Option<Value> {
    let ty = crate::builtin("batch.v1.Job");
    let given = Cursor::new(job, ty);
    if given.at("metadata.labels").is_set() || !given.at(POD_LABELS).is_set() {
        return None;
    }

    let mut shown = job.clone();
    inherit_and_own_labels(&mut Editor::new(&mut shown, ty));
    Some(shown)
}

fn inherit_and_own_labels(job: &mut Editor) {
    inherit_labels(job);
    job.change("metadata.managedFields", own_inherited_labels);
}

fn prepare(job: &mut Editor, old: Option<Cursor>, release: Release) {
    // Kubernetes drops this only here: not from an update, nor from a CronJob.
    if old.is_none() && !release.on(Gate::JobManagedBy) {
        job.clear("spec.managedBy");
    }

    if old.is_some() || job.at("spec.manualSelector").bool() {
        return;
    }

    let had_labels = job.at(POD_LABELS).is_set();
    let mut generate = |path, key, source| {
        if !job.at(path).key(key).is_set() {
            job.put(path, key, job.at(source).str().to_owned());
        }
    };
    GENERATED_LABELS
        .iter()
        .for_each(|(key, source)| generate(POD_LABELS, *key, *source));
    generate("spec.selector.matchLabels", UID_LABEL, "metadata.uid");

    if had_labels && !job.at("metadata.labels").is_set() {
        inherit_and_own_labels(job);
    }
}

/// Inherited labels are a default, and whoever creates an object without applying it owns its defaults.
fn own_inherited_labels(managers: &mut Value) {
    for entry in managers
        .as_array_mut()
        .into_iter()
        .flatten()
        .filter(|entry| entry["operation"] == "Update")
    {
        if let Some(labels) = entry.pointer("/fieldsV1/f:spec/f:template/f:metadata/f:labels") {
            let owned = json!({"fieldsV1": {"f:metadata": {"f:labels": labels}}});
            skiff_merge::merge_patch(entry, &owned);
        }
    }
}

fn warn(new: Cursor, old: Option<Cursor>, warnings: &mut Vec<String>) {
    owner::warn_of_name(new, old, warnings);
    if old.is_none_or(|old| owner::is_new_generation(new, old)) {
        job_spec::warn(new.get("spec"), warnings);
    }
}

fn validate(new: Cursor, old: Option<Cursor>, context: &Context) {
    let spec = new.get("spec");
    let checks_labels = old.is_none() || !context.release.has(changes::JOB_IDENTITY_CHECKED_ONCE);
    if checks_labels && !spec.get("manualSelector").bool() && spec.get("selector").is_set() {
        validate_generated_selector(new, old);
    }

    job_spec::validate(spec, old.map(|old| old.get("spec")), context);
    spec.get("selector").require();
    owner::validate_selects_template(spec);

    // Each pod of an indexed Job is named NAME-INDEX on the network, and the last index is the longest.
    if job_spec::is_indexed(spec) && spec.get("completions").int() > 0 {
        let hostname = format!(
            "{}-{}",
            new.at("metadata.name").str(),
            spec.get("completions").int() - 1
        );
        if !names::dns_label(&hostname).is_empty() {
            new.at("metadata.name").invalid(format_args!(
                "gives a pod the hostname {hostname}, which is no DNS label"
            ));
        }
    }

    if let Some(old) = old {
        job_update::validate(spec, old, context.release);
    }
}

fn validate_generated_selector(new: Cursor, old: Option<Cursor>) {
    // Jobs from before Kubernetes 1.27 have only the labels without a prefix.
    let has_prefixed = old.is_none_or(|old| {
        [UID_LABEL, NAME_LABEL]
            .iter()
            .all(|key| old.at(POD_LABELS).key(key).is_set())
    });

    let mut expected = json!({});
    for (key, source) in GENERATED_LABELS
        .into_iter()
        .filter(|(key, _)| has_prefixed || !key.contains('/'))
    {
        let label = new.at(POD_LABELS).key(key);
        let wanted = new.at(source).str();
        if !label.is_set() {
            label.required(format_args!("must be '{wanted}'"));
        } else if label.str() != wanted {
            label.invalid(format_args!("must be '{wanted}'"));
        }
        expected[key] = wanted.into();
    }

    let selector = new.at("spec.selector");
    if selector
        .selector()
        .is_some_and(|selector| !selector.matches_value(&expected))
    {
        selector.invalid("`selector` not auto-generated");
    }
}

fn phase(job: Cursor) -> &'static str {
    let first = |types: &[&'static str]| {
        types
            .iter()
            .copied()
            .find(|ty| job_status::has_condition(job, ty, "True"))
    };
    first(&["Complete", "Failed"])
        .or(job
            .at("metadata.deletionTimestamp")
            .is_set()
            .then_some("Terminating"))
        .or_else(|| first(&["Suspended", "FailureTarget", "SuccessCriteriaMet"]))
        .unwrap_or("Running")
}

fn completions(job: Cursor) -> String {
    let succeeded = job.at("status.succeeded").int();
    match (
        job.at("spec.completions").opt_int(),
        job.at("spec.parallelism").int(),
    ) {
        (Some(wanted), _) => format!("{succeeded}/{wanted}"),
        (None, parallelism @ 2..) => format!("{succeeded}/1 of {parallelism}"),
        (None, _) => format!("{succeeded}/1"),
    }
}

fn duration(job: Cursor) -> Cell {
    let end = job.at("status.completionTime").time();
    match (job.at("status.startTime").time(), end) {
        (Some(start), Some(end)) => Cell::age(start).at(end).into(),
        (Some(start), None) => Cell::age(start),
        (None, _) => "".into(),
    }
}

#[cfg(test)]
pub(super) mod tests {
    use skiff_value::{Value, json};

    use crate::engine::testing::Sample;

    pub(in crate::workloads) fn sample(path: &'static str, mut spec: Value) -> Sample {
        spec["template"] = super::owner::sample_template("Never");
        Sample::new(path, json!({"metadata": {"uid": "u"}, "spec": spec}))
    }

    #[test]
    fn the_selector_is_generated_unless_it_is_manual() {
        let sample = sample("batch/v1 jobs", json!({}));
        let created = sample.created();
        assert_eq!(
            created["spec"]["selector"],
            json!({"matchLabels": {(super::UID_LABEL): "u"}})
        );
        assert_eq!(
            json!([
                created["metadata"]["labels"]["job-name"],
                created["spec"]["backoffLimit"]
            ]),
            json!(["a", 6])
        );
        sample.check_creates(&[
            (json!({"spec": {"selector": {"matchLabels": {"app": "a"}}}}), &["spec.selector: Invalid"]),
            (json!({"spec": {"selector": {"matchLabels": {"app": "a"}}, "manualSelector": true}}), &[]),
        ]);
    }

    #[test]
    fn generated_labels_are_inherited_beside_an_empty_selector() {
        let created = sample("batch/v1 jobs", json!({"selector": {}})).created();
        assert_eq!(created["metadata"]["labels"][super::UID_LABEL], "u");
    }

    #[test]
    fn only_a_job_that_never_started_may_be_placed_anew() {
        let placed = json!({"spec": {"template": {"spec": {"nodeSelector": {"a": "b"}}}}});
        sample("batch/v1 jobs", json!({})).check_updates(&[
            (placed.clone(), &["spec.template: Invalid"]),
            (
                json!({"spec": {"completions": 2, "parallelism": 2}}),
                &["spec.completions: Invalid"],
            ),
        ]);
        sample(
            "batch/v1 jobs",
            json!({"suspend": true, "completionMode": "Indexed"}),
        )
        .check_updates(&[
            (placed, &[]),
            (
                json!({"spec": {"template": {"spec": {"hostPID": true}}}}),
                &["spec.template.spec: Invalid"],
            ),
            (json!({"spec": {"completions": 2, "parallelism": 2}}), &[]),
        ]);
    }

    #[test]
    fn inherited_labels_belong_to_a_creator_that_did_not_apply() {
        let labels = json!({"f:metadata": {"f:labels": {"f:app": {}}}});
        let entry = |operation| json!({"operation": operation, "fieldsV1": {"f:spec": {"f:template": labels}}});
        let mut managers = json!([entry("Update"), entry("Apply")]);
        super::own_inherited_labels(&mut managers);
        assert_eq!(managers[0]["fieldsV1"]["f:metadata"], labels["f:metadata"]);
        assert_eq!(managers[1], entry("Apply"));
    }
}
