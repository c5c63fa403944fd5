//! The rules of a `JobSpec`, in a Job or in a CronJob.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use skiff_meta::names;

use super::owner;
use crate::{Context, Cursor, pod};

const MAX_RULES: usize = 20;
/// Above this many completions, the lists of indexes in the status could outgrow an object.
const MANY_COMPLETIONS: i64 = 100_000;
const MAX_WITH_MANY_COMPLETIONS: i64 = 10_000;

pub(super) fn validate(spec: Cursor, old: Option<Cursor>, context: &Context) {
    owner::non_negative(
        spec,
        &[
            "parallelism",
            "completions",
            "activeDeadlineSeconds",
            "ttlSecondsAfterFinished",
        ],
    );
    owner::non_negative(
        spec,
        &["backoffLimit", "backoffLimitPerIndex", "maxFailedIndexes"],
    );

    if spec.get("maxFailedIndexes").is_set() && !spec.get("backoffLimitPerIndex").is_set() {
        spec.get("backoffLimitPerIndex")
            .required("when maxFailedIndexes is specified");
    }
    if spec.get("managedBy").is_set() {
        spec.get("managedBy")
            .require_valid(names::domain_prefixed_path);
        spec.get("managedBy").at_most(63);
    }

    let mode_is_known = spec
        .get("completionMode")
        .one_of_if_set(&["NonIndexed", "Indexed"]);
    if is_indexed(spec) {
        validate_indexed(spec);
    } else {
        let for_indexed = ["successPolicy", "backoffLimitPerIndex", "maxFailedIndexes"]
            .map(|field| spec.get(field));
        for field in for_indexed
            .iter()
            .take(if mode_is_known { 3 } else { 1 })
            .filter(|field| field.is_set())
        {
            field.invalid("requires indexed completion mode");
        }
    }

    let has_failure_policy = spec.get("podFailurePolicy").is_set();
    if has_failure_policy {
        validate_failure_policy(spec);
    }
    let replacements: &[_] = if has_failure_policy {
        &["Failed"]
    } else {
        &["Failed", "TerminatingOrFailed"]
    };
    spec.get("podReplacementPolicy").one_of_if_set(replacements);

    pod::validate_template(
        spec.get("template"),
        old.map(|old| old.get("template")),
        context,
    );

    let restart = spec.at("template.spec.restartPolicy");
    match restart.str() {
        "Always" | "" => restart.required(r#"valid values: "OnFailure", "Never""#),
        "OnFailure" if has_failure_policy => {
            restart.invalid(r#"must be "Never" when there is a podFailurePolicy"#)
        }
        _ => _ = restart.one_of(&["OnFailure", "Never"]),
    }
}

pub(super) fn warn(spec: Cursor, warnings: &mut Vec<String>) {
    if is_indexed(spec)
        && spec.get("completions").int() > MANY_COMPLETIONS
        && spec.get("parallelism").int() > MAX_WITH_MANY_COMPLETIONS
    {
        warnings.push(format!(
            "{}: with so many completions and so much parallelism, status.completedIndexes may outgrow the object, \
             and the job would never finish",
            spec.path()
        ));
    }
}

pub(super) fn is_indexed(spec: Cursor) -> bool {
    spec.get("completionMode").str() == "Indexed"
}

fn up_to(field: Cursor, most: i64, why: &str) {
    if field.opt_int() > Some(most) {
        field.invalid(format_args!("must be less than or equal to {most}{why}"));
    }
}

fn validate_indexed(spec: Cursor) {
    let parallelism = spec.get("parallelism");
    let failures = spec.get("maxFailedIndexes");
    let has_many = spec.get("completions").int() > MANY_COMPLETIONS
        && spec.get("backoffLimitPerIndex").is_set();

    if has_many && !failures.is_set() {
        failures.required(format_args!(
            "must be specified when completions is above {MANY_COMPLETIONS}"
        ));
    }
    for field in [parallelism, failures] {
        up_to(
            field,
            if has_many {
                MAX_WITH_MANY_COMPLETIONS
            } else {
                MANY_COMPLETIONS
            },
            " in this indexed job",
        );
    }

    let Some(completions) = spec.get("completions").opt_int() else {
        return spec
            .get("completions")
            .required("when completion mode is Indexed");
    };
    up_to(failures, completions, ", the number of completions");

    let rules = spec.at("successPolicy.rules");
    if spec.get("successPolicy").is_set() && rules.require() {
        rules.at_most(MAX_RULES);
        rules
            .items()
            .for_each(|rule| validate_success_rule(rule, completions));
    }
}

fn validate_success_rule(rule: Cursor, completions: i64) {
    let indexes = rule.get("succeededIndexes");
    let count = rule.get("succeededCount");
    if !indexes.is_set() && !count.is_set() {
        rule.required("at least one of succeededCount or succeededIndexes must be specified");
    }

    count.non_negative();
    up_to(count, completions, ", the number of completions");
    if indexes.is_set() {
        indexes.at_most(64 * 1024);
        up_to(
            count,
            validate_indexes(indexes, "succeededIndexes", completions),
            ", the number of succeededIndexes",
        );
    }
}

/// Checks text such as `1,3-5`, and returns how many indexes it holds.
pub(super) fn validate_indexes(indexes: Cursor, name: &str, completions: i64) -> i64 {
    let mut total = 0;
    let mut last = -1;
    for interval in intervals(indexes.str(), completions) {
        let Some(interval) = interval.filter(|interval| *interval.start() > last) else {
            indexes.invalid(format_args!(
                "error parsing {name}: must list increasing indexes below {completions}, as in 1,3-5"
            ));
            return 0;
        };
        total = total + interval.end() - interval.start() + 1;
        last = *interval.end();
    }
    total
}

/// Each interval of a list of indexes; `None` for a malformed one.
pub(super) fn intervals(
    text: &str,
    completions: i64,
) -> impl Iterator<Item = Option<RangeInclusive<i64>>> {
    let index = move |text: &str| {
        text.parse()
            .ok()
            .filter(|index| (0..completions).contains(index))
    };
    text.split(',')
        .filter(move |_| !text.is_empty())
        .map(move |interval| match interval.split_once('-') {
            Some((first, last)) => {
                Some(index(first)?..=index(last)?).filter(|both| both.start() < both.end())
            }
            None => index(interval).map(|only| only..=only),
        })
}

fn validate_failure_policy(spec: Cursor) {
    let rules = spec.at("podFailurePolicy.rules");
    let pod = spec.at("template.spec");
    let containers = pod
        .get("containers")
        .items()
        .chain(pod.get("initContainers").items());
    let containers: HashSet<_> = containers
        .map(|container| container.get("name").str())
        .collect();

    rules.at_most(MAX_RULES);
    for rule in rules.items() {
        let action = rule.get("action");
        let codes = rule.get("onExitCodes");
        let patterns = rule.get("onPodConditions");
        action.require_one_of(&["Count", "FailIndex", "FailJob", "Ignore"]);
        if action.str() == "FailIndex" && !spec.get("backoffLimitPerIndex").is_set() {
            action.invalid("requires the backoffLimitPerIndex to be set");
        }

        if codes.is_set() == patterns.is_set() {
            rule.invalid("must have exactly one of onExitCodes and onPodConditions");
        }
        if codes.is_set() {
            validate_exit_codes(codes, &containers);
        }

        patterns.at_most(MAX_RULES);
        for pattern in patterns.items() {
            pattern.get("type").check(names::qualified_name);
            pattern
                .get("status")
                .require_one_of(&["False", "True", "Unknown"]);
        }
    }
}

fn validate_exit_codes(codes: Cursor, containers: &HashSet<&str>) {
    let operator = codes.get("operator");
    let container = codes.get("containerName");
    let values = codes.get("values");

    operator.require_one_of(&["In", "NotIn"]);
    if container.is_set() && !containers.contains(container.str()) {
        container.invalid("must name a container or init container of the template");
    }
    if !values.is_set() || !values.items().map(Cursor::int).is_sorted() {
        values.invalid("must hold at least one value, in increasing order");
    }
    values.at_most(255);

    let mut seen = HashSet::new();
    for value in values.items() {
        if operator.str() == "In" && value.int() == 0 {
            value.invalid("must not be 0 for the In operator");
        }
        if !seen.insert(value.int()) {
            value.duplicate();
        }
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::workloads::job::tests::sample;

    #[test]
    fn policies_must_fit_the_job() {
        let success = |rule| json!({"spec": {"successPolicy": {"rules": [rule]}}});
        let codes = json!({"operator": "In", "values": [0, 2, 2], "containerName": "b"});
        sample("batch/v1 jobs", json!({"completionMode": "Indexed", "completions": 6})).check_creates(&[
            (success(json!({"succeededIndexes": "0,2-4", "succeededCount": 4})), &[]),
            (success(json!({"succeededIndexes": "2-4,4"})), &["spec.successPolicy.rules[0].succeededIndexes: Invalid"]),
            (success(json!({"succeededIndexes": "6"})), &["spec.successPolicy.rules[0].succeededIndexes: Invalid"]),
            (success(json!({"succeededCount": 7})), &["spec.successPolicy.rules[0].succeededCount: Invalid"]),
            (
                json!({"spec": {"completions": 100_001, "backoffLimitPerIndex": 1}}),
                &["spec.maxFailedIndexes: Required"],
            ),
            (json!({"spec": {"managedBy": "queue"}}), &["spec.managedBy: Invalid"]),
            (
                json!({"spec": {"podFailurePolicy": {"rules": [{"action": "FailIndex", "onExitCodes": codes}]}}}),
                &[
                    "spec.podFailurePolicy.rules[0].action: Invalid",
                    "spec.podFailurePolicy.rules[0].onExitCodes.containerName: Invalid",
                    "spec.podFailurePolicy.rules[0].onExitCodes.values[0]: Invalid",
                    "spec.podFailurePolicy.rules[0].onExitCodes.values[2]: Duplicate",
                ],
            ),
        ]);
    }
}
