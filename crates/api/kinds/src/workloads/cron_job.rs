//! CronJob.

use super::owner::{self, WorkloadStrategy};
use skiff_meta::cron;

use super::job_spec;
use crate::engine::column;
use crate::engine::defaults::Defaulter::{self, Value};
use crate::engine::strategy::Plain;
use crate::{Column, Context, Cursor, Property, Resource};

pub(super) const DEFAULTS: &[Defaulter] = &[
    Value("batch.v1.CronJobSpec", "concurrencyPolicy", r#""Allow""#),
    Value("batch.v1.CronJobSpec", "suspend", "false"),
    Value("batch.v1.CronJobSpec", "successfulJobsHistoryLimit", "3"),
    Value("batch.v1.CronJobSpec", "failedJobsHistoryLimit", "1"),
];

const JOB: &str = "spec.jobTemplate.spec";
const TEMPLATE: &str = "spec.jobTemplate.spec.template";
/// Leaves room in a label value for the time that each Job's name ends in.
const MAX_NAME: usize = 52;

pub(super) fn resource() -> Resource {
    let suspended = |job: Cursor| {
        if job.at("spec.suspend").bool() {
            "True"
        } else {
            "False"
        }
    };

    let columns = [
        Column::name(),
        Column::text(
            "Schedule",
            "When jobs start, in cron syntax.",
            "spec.schedule",
            "",
        ),
        Column::text(
            "Timezone",
            "The time zone of the schedule.",
            "spec.timeZone",
            "<none>",
        ),
        Column::new("Suspend", "Whether starts are held back.", suspended).typed("boolean"),
        Column::new("Active", "The number of running jobs.", |job| {
            job.at("status.active").len()
        })
        .typed("integer"),
        Column::computed(
            "Last Schedule",
            "The time since a job last started.",
            |job| {
                let last = job.at("status.lastScheduleTime");
                if last.is_set() {
                    column::age(last)
                } else {
                    "<none>".into()
                }
            },
        ),
        Column::age(),
    ];

    Resource::new(
        "batch/v1",
        "CronJob",
        "cronjobs",
        WorkloadStrategy {
            template: TEMPLATE,
            warn,
            ..WorkloadStrategy::new(validate)
        },
    )
    .short_names(&["cj"])
    .categories(&["all"])
    .properties(&[Property::NameUncheckedOnUpdate])
    .generation(&["spec"])
    .properties(&[Property::AnyFinalizerNameInStatus])
    .status(Plain, &["spec"])
    .columns(
        columns
            .into_iter()
            .chain(owner::wide_columns(JOB, TEMPLATE)),
    )
}

fn names_zone(job: Cursor) -> bool {
    job.at("spec.schedule").str().contains("TZ")
}

fn warn(new: Cursor, old: Option<Cursor>, warnings: &mut Vec<String>) {
    owner::warn_of_name(new, old, warnings);
    if old.is_none_or(|old| owner::is_new_generation(new, old)) {
        job_spec::warn(new.at(JOB), warnings);
    }
    if names_zone(new) {
        warnings
            .push("spec.schedule: TZ and CRON_TZ are not supported here; use spec.timeZone".into());
    }
}

fn validate(new: Cursor, old: Option<Cursor>, context: &Context) {
    let spec = new.get("spec");
    let name = new.at("metadata.name");
    if old.is_none() && name.len() > MAX_NAME {
        name.invalid(format_args!("must be no more than {MAX_NAME} characters"));
    }

    let schedule = spec.get("schedule");
    let zone = spec.get("timeZone");
    schedule.require_valid(|text| {
        cron::Schedule::parse(text, jiff::tz::TimeZone::UTC)
            .err()
            .into_iter()
            .map(Into::into)
            .collect()
    });
    if names_zone(new) && (zone.is_set() || !old.is_some_and(names_zone)) {
        schedule.invalid("cannot use TZ or CRON_TZ in schedule, use timeZone field instead");
    }

    if zone.is_set()
        && !old.is_some_and(|old| zone.same(old.at("spec.timeZone")))
        && cron::time_zone(zone.str()).is_none()
    {
        zone.invalid(format_args!("unknown time zone {}", zone.str()));
    }

    owner::non_negative(
        spec,
        &[
            "startingDeadlineSeconds",
            "successfulJobsHistoryLimit",
            "failedJobsHistoryLimit",
        ],
    );
    spec.get("concurrencyPolicy")
        .one_of(&["Allow", "Forbid", "Replace"]);

    let job = new.at(JOB);
    job_spec::validate(job, old.map(|old| old.at(JOB)), context);
    if job.get("selector").is_set() {
        job.get("selector")
            .invalid("`selector` will be auto-generated");
    }
    if job.get("manualSelector").bool() {
        job.get("manualSelector").unsupported(&["nil", "false"]);
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn the_zone_has_a_field_of_its_own() {
        let job = json!({"spec": {"template": super::owner::sample_template("Never")}});
        let sample = Sample::new(
            "batch/v1 cronjobs",
            json!({"spec": {"schedule": "@daily", "jobTemplate": job}}),
        );
        assert_eq!(
            sample.created()["spec"]["jobTemplate"]["spec"]["backoffLimit"],
            json!(null)
        );
        sample.check_creates(&[
            (json!({"spec": {"timeZone": "Europe/Oslo"}}), &[]),
            (
                json!({"spec": {"timeZone": "europe/oslo"}}),
                &["spec.timeZone: Invalid"],
            ),
            (
                json!({"spec": {"schedule": "TZ=UTC @daily"}}),
                &["spec.schedule: Invalid"],
            ),
            (
                json!({"metadata": {"name": "a".repeat(53)}}),
                &["metadata.name: Invalid"],
            ),
        ]);
    }
}
