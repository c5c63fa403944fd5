//! Which requests a webhook or a policy sees: rules and selectors.

use std::collections::HashSet;

use skiff_meta::names;
use skiff_value::Map;

use crate::engine::defaults::Defaulter;
use crate::engine::metadata::validate_selector;
use crate::{Cursor, Editor};

pub(super) const DEFAULTS: &[Defaulter] = &[
    Defaulter::Rule("admissionregistration.v1.MatchResources", default_criteria),
    Defaulter::Rule(
        "admissionregistration.v1beta1.MatchResources",
        default_criteria,
    ),
    Defaulter::Rule(
        "admissionregistration.v1alpha1.MatchResources",
        default_criteria,
    ),
    any_scope("admissionregistration.v1.RuleWithOperations"),
    any_scope("admissionregistration.v1.NamedRuleWithOperations"),
    any_scope("admissionregistration.v1beta1.NamedRuleWithOperations"),
    any_scope("admissionregistration.v1alpha1.NamedRuleWithOperations"),
];

const SELECTORS: [&str; 2] = ["namespaceSelector", "objectSelector"];

const fn any_scope(rule: &'static str) -> Defaulter {
    Defaulter::Value(rule, "scope", r#""*""#)
}

/// For the fields that a webhook and a `MatchResources` both have.
pub(super) fn default_criteria(owner: &mut Editor) {
    owner.default("matchPolicy", "Equivalent");
    SELECTORS
        .into_iter()
        .for_each(|selector| owner.default(selector, Map::new()));
}

pub(super) fn validate_criteria(owner: Cursor) {
    owner
        .get("matchPolicy")
        .one_of_if_set(&["Equivalent", "Exact"]);
    SELECTORS
        .into_iter()
        .for_each(|selector| validate_selector(owner.get(selector)));
}

/// A `MatchResources`, which may be unset.
pub(super) fn validate_match_resources(matching: Cursor) {
    validate_criteria(matching);
    for rule in matching
        .get("resourceRules")
        .items()
        .chain(matching.get("excludeResourceRules").items())
    {
        validate_rule(rule);
        let mut seen = HashSet::new();
        for name in rule.get("resourceNames").items() {
            name.check(names::path_segment);
            name.unique(&mut seen);
        }
    }
}

pub(super) fn validate_rule(rule: Cursor) {
    for list in ["operations", "apiGroups", "apiVersions"].map(|name| rule.get(name)) {
        if list.require() && list.len() > 1 && list.strings().any(|item| item == "*") {
            list.invalid("if '*' is present, must not specify other values");
        }
    }

    rule.get("operations").items().for_each(|operation| {
        _ = operation.one_of(&["*", "CONNECT", "CREATE", "DELETE", "UPDATE"])
    });
    rule.get("apiVersions")
        .items()
        .for_each(|version| _ = version.require());
    rule.get("scope").one_of(&["*", "Cluster", "Namespaced"]);
    validate_resources(rule.get("resources"));
}

/// No entry may be covered by a wildcard. As in Kubernetes, the order decides which overlaps are noticed.
fn validate_resources(resources: Cursor) {
    resources.require();
    let mut seen = HashSet::new();
    for entry in resources.items().filter(|entry| entry.require()) {
        let Some((resource, subresource)) = entry.str().split_once('/') else {
            continue;
        };
        for (resource, subresource) in [(resource, "*"), ("*", subresource)]
            .into_iter()
            .filter(|wildcard| seen.contains(wildcard))
        {
            entry.invalid(format_args!(
                "if '{resource}/{subresource}' is present, must not specify {}",
                entry.str()
            ));
        }
        seen.insert((resource, subresource));
    }

    if resources.len() > 1 && seen.contains(&("*", "*")) {
        resources.invalid("if '*/*' is present, must not specify other resources");
    }

    let whole = resources
        .strings()
        .filter(|entry| !entry.is_empty() && !entry.contains('/'));
    if whole.clone().any(|entry| entry == "*") && whole.last() != Some("*") {
        resources
            .invalid("if '*' is present, must not specify other resources without subresources");
    }
}
