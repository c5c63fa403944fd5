//! What the kinds that hold a pod template share: their strategy, selectors, counts and wide columns.

use skiff_meta::{LabelSelector, names};
use skiff_release::Release;
use skiff_value::Value;

use crate::engine::column::{self, Column};
use crate::engine::metadata::validate_selector;
use crate::{Context, Cursor, Editor, Strategy, pod};

/// The strategy of a kind with a pod template.
pub(super) struct WorkloadStrategy {
    /// The path of the template.
    pub(super) template: &'static str,
    pub(super) prepare: fn(&mut Editor, Option<Cursor>, Release),
    pub(super) validate: fn(Cursor, Option<Cursor>, &Context),
    pub(super) with_deferred_defaults: fn(&Value) -> Option<Value>,
    pub(super) warn: fn(Cursor, Option<Cursor>, &mut Vec<String>),
}

impl WorkloadStrategy {
    pub(super) fn new(validate: fn(Cursor, Option<Cursor>, &Context)) -> Self {
        Self {
            template: "spec.template",
            prepare: |_, _, _| {},
            validate,
            with_deferred_defaults: |_| None,
            warn: warn_of_name,
        }
    }

    fn prepare(&self, new: &mut Editor, old: Option<Cursor>, release: Release) {
        if let Some(mut spec) = new
            .edit(self.template)
            .as_mut()
            .and_then(|template| template.edit("spec"))
        {
            pod::drop_disabled_fields(
                &mut spec,
                old.map(|old| old.at(self.template).get("spec")),
                release,
            );
        }
        (self.prepare)(new, old, release);
    }
}

impl Strategy for WorkloadStrategy {
    fn with_deferred_defaults(&self, new: &Value) -> Option<Value> {
        (self.with_deferred_defaults)(new)
    }

    fn prepare_create(&self, new: &mut Editor, context: &Context) {
        self.prepare(new, None, context.release);
    }

    fn prepare_update(&self, new: &mut Editor, old: Cursor, context: &Context) {
        self.prepare(new, Some(old), context.release);
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        (self.validate)(new, old, context);
    }

    fn warnings(&self, new: Cursor, old: Option<Cursor>, _: &Context, warnings: &mut Vec<String>) {
        (self.warn)(new, old, warnings);
        if old.is_none_or(|old| is_new_generation(new, old)) {
            pod::template_warnings(
                new.at(self.template),
                old.map(|old| old.at(self.template)),
                warnings,
            );
        }
    }
}

pub(super) fn is_new_generation(new: Cursor, old: Cursor) -> bool {
    !new.at("metadata.generation")
        .same(old.at("metadata.generation"))
}

pub(super) fn warn_of_name(new: Cursor, old: Option<Cursor>, warnings: &mut Vec<String>) {
    if old.is_none() && !names::dns_label(new.at("metadata.name").str()).is_empty() {
        warnings.push("metadata.name: pod names and hostnames are made from it, so a DNS label is recommended".into());
    }
}

/// Checks a selector that must be given and must select something, and says whether it could be read.
pub(super) fn validate_required_selector(spec: Cursor, noun: &str) -> bool {
    let selector = spec.get("selector");
    selector.require();
    refuse_empty_selector(selector, noun);
    let is_readable = validate_selects_template(spec);
    if !is_readable {
        selector.invalid("invalid label selector");
    }
    is_readable
}

pub(super) fn refuse_empty_selector(selector: Cursor, noun: &str) {
    if selector.is_set()
        && !selector.get("matchLabels").is_set()
        && !selector.get("matchExpressions").is_set()
    {
        selector.invalid(format_args!("empty selector is invalid for {noun}"));
    }
}

/// Checks that `selector` is well formed and matches the template, and says whether it could be read.
pub(super) fn validate_selects_template(spec: Cursor) -> bool {
    let selector = spec.get("selector");
    let labels = spec.at("template.metadata.labels");
    validate_selector(selector);
    let Ok(parsed) = LabelSelector::from_value(selector.value()) else {
        return false;
    };
    if !selector.is_set() || !parsed.matches_value(labels.value()) {
        labels.invalid(SELECTOR_MISMATCH);
    }
    true
}

pub(super) const SELECTOR_MISMATCH: &str = "`selector` does not match template `labels`";

/// The template of pods that are meant to run for good.
pub(super) fn validate_long_running_template(spec: Cursor, old: Option<Cursor>, context: &Context) {
    pod::validate_template(
        spec.get("template"),
        old.map(|old| old.at("spec.template")),
        context,
    );
    validate_long_running_pod(spec.at("template.spec"));
}

pub(super) fn validate_long_running_pod(pod: Cursor) {
    pod.get("restartPolicy").one_of(&["Always"]);
    if pod.get("activeDeadlineSeconds").is_set() {
        pod.get("activeDeadlineSeconds")
            .forbidden("pods that are kept running cannot have a deadline");
    }
}

pub(super) fn non_negative(parent: Cursor, fields: &[&'static str]) {
    fields
        .iter()
        .for_each(|field| _ = parent.at(field).non_negative());
}

/// Checks a count or a percentage, which may be unset, and returns its number.
pub(super) fn int_or_percent(field: Cursor) -> i64 {
    let Some(text) = field.opt_str() else {
        field.non_negative();
        return field.int();
    };
    percentage(text).unwrap_or_else(|| {
        field.invalid(
            "a valid percent string must be a numeric string followed by an ending '%' \
             (e.g. '1%',  or '93%', regex used for validation is '[0-9]+%')",
        );
        text.parse().unwrap_or_default()
    })
}

/// [`int_or_percent`], with percentages up to 100.
pub(super) fn int_or_bounded_percent(field: Cursor) -> i64 {
    if percentage(field.str()) > Some(100) {
        field.invalid("must not be greater than 100%");
    }
    int_or_percent(field)
}

fn percentage(text: &str) -> Option<i64> {
    let digits = text.strip_suffix('%').filter(|digits| !digits.is_empty())?;
    digits
        .bytes()
        .all(|byte| byte.is_ascii_digit())
        .then(|| digits.parse().unwrap_or(i64::MAX))
}

/// No number in a status is negative, and the collision count never falls.
pub(super) fn validate_counts(new: Cursor, old: Option<Cursor>) {
    let status = new.get("status");
    for (name, count) in status
        .value()
        .as_object()
        .into_iter()
        .flatten()
        .filter(|entry| entry.1.as_i64() < Some(0))
    {
        if count.is_number() {
            status
                .child(name)
                .invalid_as(count.clone(), "must be greater than or equal to 0");
        }
    }

    let collisions = |object: Cursor| object.value()["status"]["collisionCount"].as_i64();
    if collisions(new) < old.and_then(collisions) {
        status
            .get("collisionCount")
            .invalid("cannot be decremented");
    }
}

/// [`validate_counts`] for a status that counts replicas, of which `parts` are further subsets.
pub(super) fn validate_replica_counts(new: Cursor, old: Option<Cursor>, parts: &[&'static str]) {
    validate_counts(new, old);
    let status = new.get("status");
    let within = |part: &'static str, whole: &'static str| {
        if status.get(part).int() > status.get(whole).int() {
            status.get(part).invalid_as(
                status.get(part).int(),
                format_args!("cannot be greater than status.{whole}"),
            );
        }
    };

    parts
        .iter()
        .chain(&["readyReplicas", "availableReplicas"])
        .for_each(|part| within(part, "replicas"));
    within("availableReplicas", "readyReplicas");
}

/// A status that counts replicas, with the names of its further subsets.
pub(super) struct ReplicaStatus(pub(super) &'static [&'static str]);

impl Strategy for ReplicaStatus {
    fn validate(&self, new: Cursor, old: Option<Cursor>, _: &Context) {
        validate_replica_counts(new, old, self.0);
    }
}

/// `spec.selector` as a `Scale` shows it.
pub(super) fn scale_selector(object: Cursor) -> String {
    object
        .at("spec.selector")
        .selector()
        .unwrap_or_default()
        .to_string()
}

pub(super) fn ready_column() -> Column {
    Column::new("Ready", "Ready pods out of those wanted.", |object| {
        format!(
            "{}/{}",
            object.at("status.readyReplicas").int(),
            object.at("spec.replicas").int()
        )
    })
}

/// The names and images of the containers in the template at this path.
pub(super) fn container_columns(template: &'static str) -> [Column; 2] {
    [
        ("Containers", "The template's containers.", "name"),
        ("Images", "The template's images.", "image"),
    ]
    .map(|(name, description, field)| {
        Column::computed(name, description, move |object| {
            let containers = object.at(template).at("spec.containers").items();
            column::join(containers.map(|container| container.get(field).str()), ",")
        })
        .wide()
    })
}

/// The containers and the selector of the spec at this path.
pub(super) fn wide_columns(
    spec: &'static str,
    template: &'static str,
) -> impl Iterator<Item = Column> {
    let selector = Column::computed("Selector", "Which pods it owns.", move |object| {
        column::selector(object.at(spec).get("selector"))
    });
    container_columns(template)
        .into_iter()
        .chain([selector.wide()])
}

/// A pod template with the label `app: a`.
#[cfg(test)]
pub(super) fn sample_template(restart_policy: &str) -> skiff_value::Value {
    let spec = skiff_value::json!({"restartPolicy": restart_policy, "containers": [{"name": "a", "image": "a:1"}]});
    skiff_value::json!({"metadata": {"labels": {"app": "a"}}, "spec": spec})
}

/// An object whose selector matches its template.
#[cfg(test)]
pub(super) fn sample(path: &'static str) -> crate::engine::testing::Sample {
    let spec = skiff_value::json!({"selector": {"matchLabels": {"app": "a"}}, "template": sample_template("Always")});
    crate::engine::testing::Sample::new(path, skiff_value::json!({"spec": spec}))
}
