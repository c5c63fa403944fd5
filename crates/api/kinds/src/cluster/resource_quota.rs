//! ResourceQuota.

use std::collections::BTreeSet;

use skiff_meta::names::Flaws;

use super::changes;
use crate::engine::column::join;
use crate::engine::defaults::Defaulter;
use crate::engine::strategy::Validate;
use crate::{Column, Context, Cursor, Property, Resource, Strategy, pod};

pub(super) const DEFAULTS: &[Defaulter] = &[Defaulter::Rule("core.v1.ResourceQuota", |quota| {
    ["spec.hard", "status.hard", "status.used"]
        .into_iter()
        .for_each(|list| pod::round_resource_list(quota, list));
})];

const POD_RESOURCES: &[&str] = &[
    "pods",
    "cpu",
    "memory",
    "requests.cpu",
    "requests.memory",
    "limits.cpu",
    "limits.memory",
];

/// Each scope with the standard resources that it can limit, and whether a selector may compare it with values.
const SCOPES: [(&str, &[&str], bool); 7] = [
    ("BestEffort", &["pods"], false),
    ("NotBestEffort", POD_RESOURCES, false),
    ("Terminating", POD_RESOURCES, false),
    ("NotTerminating", POD_RESOURCES, false),
    ("CrossNamespacePodAffinity", POD_RESOURCES, false),
    ("PriorityClass", POD_RESOURCES, true),
    (
        "VolumeAttributesClass",
        &["persistentvolumeclaims", "requests.storage"],
        true,
    ),
];

pub(super) fn resource() -> Resource {
    let status = Validate(|new, _| {
        ["status.hard", "status.used"]
            .into_iter()
            .for_each(|list| validate_amounts(new.at(list)))
    });
    Resource::new("v1", "ResourceQuota", "resourcequotas", ResourceQuota)
        .short_names(&["quota"])
        .properties(&[
            Property::ReturnsDeleted,
            Property::KeptParsed,
            Property::NameUncheckedOnUpdate,
        ])
        .status(status, &["spec"])
        .columns([
            Column::name(),
            Column::new(
                "Request",
                "Use and bound of requests and counts.",
                |quota| usage(quota, |name| !name.starts_with("limits.")),
            ),
            Column::new("Limit", "Use and bound of limits.", |quota| {
                usage(quota, |name| name.starts_with("limits."))
            }),
            Column::age(),
        ])
}

fn usage(quota: Cursor, is_shown: fn(&str) -> bool) -> String {
    let hard = quota.at("status.hard").entries();
    let used = quota.at("status.used");
    let cell = |(name, hard): (&str, Cursor)| {
        format!("{name}: {}/{}", used.key(name).quantity(), hard.str())
    };
    join(hard.filter(|(name, _)| is_shown(name)).map(cell), ", ")
}

struct ResourceQuota;

impl Strategy for ResourceQuota {
    fn validate(&self, new: Cursor, old: Option<Cursor>, _: &Context) {
        validate(new, old);
    }

    fn warnings(
        &self,
        new: Cursor,
        old: Option<Cursor>,
        context: &Context,
        warnings: &mut Vec<String>,
    ) {
        if old.is_some() || !context.release.has(changes::QUOTA_WARNS_OF_REQUESTS) {
            return;
        }

        let hard = new.at("spec.hard");
        for resource in ["cpu", "memory", "storage", "ephemeral-storage"] {
            let mut name = format!("requests.{resource}");
            if !hard.key(&name).is_set() && matches!(resource, "cpu" | "memory") {
                name = resource.into();
            }

            let request = hard.key(&name);
            let limit = hard.key(&format!("limits.{resource}"));
            if limit.is_set() && request.compare_quantity(limit).is_gt() {
                warnings.push(format!(
                    "ResourceQuota {name} ({}) should be less than limits.{resource} ({})",
                    request.str(),
                    limit.str()
                ));
            }
        }
    }
}

fn validate(new: Cursor, old: Option<Cursor>) {
    let hard = new.at("spec.hard");
    let scopes = new.at("spec.scopes");
    let selector = new.at("spec.scopeSelector.matchExpressions");

    validate_amounts(hard);
    validate_scopes(
        scopes.items().map(|scope| scope.placed(scopes)),
        scopes,
        hard,
    );

    let expressions = selector
        .items()
        .map(|expression| expression.placed(selector));
    validate_scopes(
        expressions
            .clone()
            .map(|expression| expression.get("scopeName")),
        selector,
        hard,
    );
    expressions.for_each(validate_expression);

    if old.is_some_and(|old| {
        old.at("spec.scopes").strings().collect::<BTreeSet<_>>() != scopes.strings().collect()
    }) {
        scopes.invalid("field is immutable");
    }
}

fn quota_name(name: &str) -> Flaws {
    if name == "storage" {
        vec!["must be a standard resource for quota".into()]
    } else {
        pod::resource_name(name)
    }
}

fn validate_amounts(list: Cursor) {
    for (name, amount) in list.entries() {
        amount.check_text(name, quota_name);
        pod::validate_resource_quantity(name, amount);
    }
}

fn validate_scopes<'a>(scopes: impl Iterator<Item = Cursor<'a>>, list: Cursor, hard: Cursor) {
    let is_standard = |name: &&str| {
        name.trim_start_matches("requests.")
            .starts_with("hugepages-")
            || !name.contains('/') && quota_name(name).is_empty()
    };

    let mut seen = BTreeSet::new();
    for scope in scopes.filter(|scope| seen.insert(scope.str())) {
        match SCOPES.iter().find(|(name, ..)| *name == scope.str()) {
            None => scope.invalid("unsupported scope"),
            Some((_, limited, _)) => {
                if let Some(name) = hard
                    .keys()
                    .filter(is_standard)
                    .find(|name| !limited.contains(name))
                {
                    scope
                        .placed(list)
                        .invalid(format_args!("unsupported scope applied to resource {name}"));
                }
            }
        }
    }

    for pair in [
        ["BestEffort", "NotBestEffort"],
        ["Terminating", "NotTerminating"],
    ] {
        if pair.iter().all(|scope| seen.contains(scope)) {
            list.invalid("conflicting scopes");
        }
    }
}

fn validate_expression(expression: Cursor) {
    let scope = expression.get("scopeName").str();
    let operator = expression.get("operator");
    let values = expression.get("values");
    if operator.str() != "Exists"
        && SCOPES
            .iter()
            .any(|(name, _, has_values)| *name == scope && !has_values)
    {
        operator.invalid(format_args!("must be 'Exists' when the scope is {scope}"));
    }

    match (operator.str(), values.is_set()) {
        ("In" | "NotIn", false) => {
            values.required("must be at least one value when `operator` is 'In' or 'NotIn'")
        }
        ("Exists" | "DoesNotExist", true) => {
            values.invalid("must be empty when `operator` is 'Exists' or 'DoesNotExist'")
        }
        ("In" | "NotIn" | "Exists" | "DoesNotExist", _) => {}
        _ => operator.invalid("not a valid selector operator"),
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn scopes_must_fit_the_resources_and_stay() {
        let sample = Sample::new(
            "v1 resourcequotas",
            json!({"spec": {"hard": {"cpu": "1"}, "scopes": ["Terminating"]}}),
        );
        sample.check_creates(&[
            (json!({"spec": {"hard": {"pods": "0.5", "storage": "1"}}}), &["spec.hard[pods]: Invalid", "spec.hard[storage]: Invalid"]),
            (json!({"spec": {"scopes": ["BestEffort"]}}), &["spec.scopes: Invalid"]),
            (json!({"spec": {"scopes": ["Terminating", "NotTerminating"]}}), &["spec.scopes: Invalid"]),
            (
                json!({"spec": {"scopeSelector": {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In"}]}}}),
                &["spec.scopeSelector.matchExpressions.values: Required"],
            ),
        ]);
        sample.check_updates(&[(json!({"spec": {"scopes": null}}), &["spec.scopes: Invalid"])]);
    }
}
