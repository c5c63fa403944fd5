//! Role and ClusterRole.

use skiff_meta::names;
use skiff_release::Release;

use crate::engine::metadata::validate_selector;
use crate::engine::strategy::ValidateIn;
use crate::{Cursor, Property, Resource};

pub(super) fn resources() -> [Resource; 2] {
    [
        rbac("Role", "roles", validate_role),
        rbac("ClusterRole", "clusterroles", validate_cluster_role).cluster_scoped(),
    ]
}

/// What the four kinds of the RBAC group share.
pub(super) fn rbac(
    kind: &str,
    plural: &str,
    validate: fn(Cursor, Option<Cursor>, Release),
) -> Resource {
    Resource::new(
        "rbac.authorization.k8s.io/v1",
        kind,
        plural,
        ValidateIn(validate),
    )
    .named_by(names::path_segment)
    .properties(&[Property::CreateOnUpdate])
}

fn validate_role(role: Cursor, _: Option<Cursor>, _: Release) {
    for rule in role.get("rules").items() {
        validate_rule(rule);
        if rule.get("nonResourceURLs").is_set() {
            rule.get("nonResourceURLs")
                .invalid("namespaced rules cannot apply to non-resource URLs");
        }
    }
}

fn validate_cluster_role(role: Cursor, _: Option<Cursor>, _: Release) {
    role.get("rules").items().for_each(validate_rule);
    let selectors = role.at("aggregationRule.clusterRoleSelectors");
    if role.get("aggregationRule").is_set() {
        selectors.require();
    }
    for selector in selectors.items() {
        if !selector.passes(|| validate_selector(selector)) {
            selector.invalid("invalid label selector");
        }
    }
}

fn validate_rule(rule: Cursor) {
    rule.get("verbs")
        .require_because("verbs must contain at least one value");
    if !rule.get("nonResourceURLs").is_set() {
        rule.get("apiGroups")
            .require_because("resource rules must supply at least one api group");
        rule.get("resources")
            .require_because("resource rules must supply at least one resource");
    } else if ["apiGroups", "resources", "resourceNames"]
        .iter()
        .any(|field| rule.get(field).is_set())
    {
        rule.get("nonResourceURLs")
            .invalid("rules cannot apply to both regular resources and non-resource URLs");
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn a_rule_is_about_resources_or_urls() {
        let urls = json!({"rules": [{"verbs": ["get"], "nonResourceURLs": ["/healthz"]}]});
        Sample::new("rbac.authorization.k8s.io/v1 roles", json!({})).check_creates(&[
            (urls.clone(), &["rules[0].nonResourceURLs: Invalid"]),
            (
                json!({"rules": [{"apiGroups": [""]}]}),
                &["rules[0].verbs: Required", "rules[0].resources: Required"],
            ),
        ]);
        Sample::new(
            "rbac.authorization.k8s.io/v1 clusterroles",
            json!({"metadata": {"name": "system:A"}}),
        )
        .check_creates(&[
            (urls, &[]),
            (
                json!({"aggregationRule": {}}),
                &["aggregationRule.clusterRoleSelectors: Required"],
            ),
        ]);
    }
}
