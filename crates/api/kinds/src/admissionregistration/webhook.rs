//! MutatingWebhookConfiguration and ValidatingWebhookConfiguration.

use std::collections::HashSet;

use skiff_meta::names;
use skiff_release::Release;

use super::expressions::Expressions;
use super::{FAILURE_POLICIES, REINVOCATION_POLICIES, client_config, matching, resource};
use crate::engine::defaults::Defaulter;
use crate::engine::strategy::ValidateIn;
use crate::{Column, Cursor, Editor, Resource};

pub(super) const DEFAULTS: &[Defaulter] = &[
    Defaulter::Rule(
        "admissionregistration.v1.ValidatingWebhook",
        default_webhook,
    ),
    Defaulter::Rule("admissionregistration.v1.MutatingWebhook", default_webhook),
    Defaulter::Value(
        "admissionregistration.v1.MutatingWebhook",
        "reinvocationPolicy",
        r#""Never""#,
    ),
    Defaulter::Value("admissionregistration.v1.ServiceReference", "port", "443"),
];

pub(super) fn resources() -> [Resource; 2] {
    [
        resource(
            "v1",
            "MutatingWebhookConfiguration",
            "mutatingwebhookconfigurations",
            ValidateIn(validate_mutating),
        ),
        resource(
            "v1",
            "ValidatingWebhookConfiguration",
            "validatingwebhookconfigurations",
            ValidateIn(validate),
        ),
    ]
    .map(|resource| {
        let count = Column::new("Webhooks", "The number of webhooks.", |configuration| {
            configuration.get("webhooks").len()
        });
        resource.generation(&["webhooks"]).columns([
            Column::name(),
            count.typed("integer"),
            Column::age(),
        ])
    })
}

fn default_webhook(webhook: &mut Editor) {
    matching::default_criteria(webhook);
    webhook.default("failurePolicy", "Fail");
    webhook.default("timeoutSeconds", 10);
}

fn validate_mutating(new: Cursor, old: Option<Cursor>, release: Release) {
    validate(new, old, release);
    new.get("webhooks").items().for_each(|webhook| {
        _ = webhook
            .get("reinvocationPolicy")
            .one_of(REINVOCATION_POLICIES)
    });
}

fn validate(new: Cursor, old: Option<Cursor>, release: Release) {
    let mut expressions = Expressions::new(false, old, release);
    let mut seen = HashSet::new();
    for webhook in new.get("webhooks").items() {
        let name = webhook.get("name");
        if name.require_valid(names::dns_subdomain) && name.str().matches('.').count() < 2 {
            name.invalid("should be a domain with at least three segments separated by dots");
        }
        _ = name.is_zero() || name.unique(&mut seen);

        client_config::validate(webhook.get("clientConfig"));
        webhook
            .get("rules")
            .items()
            .for_each(matching::validate_rule);
        matching::validate_criteria(webhook);
        expressions.validate_conditions(webhook.get("matchConditions"));
        webhook.get("failurePolicy").one_of(FAILURE_POLICIES);

        if !(1..=30).contains(&webhook.get("timeoutSeconds").int()) {
            webhook
                .get("timeoutSeconds")
                .invalid("the timeout value must be between 1 and 30 seconds");
        }
        if !webhook.get("sideEffects").is_set() {
            webhook
                .get("sideEffects")
                .required("must specify one of None, NoneOnDryRun");
        }
        webhook
            .get("sideEffects")
            .one_of_if_set(&["None", "NoneOnDryRun"]);

        validate_review_versions(webhook.get("admissionReviewVersions"));
    }
}

fn validate_review_versions(versions: Cursor) {
    if versions.require_because("must specify one of v1, v1beta1")
        && !versions
            .strings()
            .any(|version| matches!(version, "v1" | "v1beta1"))
    {
        versions.invalid("must include at least one of v1, v1beta1");
    }
    let mut seen = HashSet::new();
    for version in versions.items() {
        if version.check(names::dns_1035_label) && !seen.insert(version.str()) {
            version.invalid("duplicate version");
        }
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::{Value, json};

    use crate::engine::testing::Sample;

    fn hooked(patch: Value) -> Value {
        let mut webhook = json!({"name": "a.b.c", "clientConfig": {"url": "https://a/b c"}, "sideEffects": "None", "admissionReviewVersions": ["v1"]});
        skiff_merge::merge_patch(&mut webhook, &patch);
        json!({"webhooks": [webhook]})
    }

    #[test]
    fn webhooks_are_defaulted_and_checked() {
        let sample = Sample::new(
            "admissionregistration.k8s.io/v1 mutatingwebhookconfigurations",
            hooked(json!({})),
        );
        let webhook = &sample.created()["webhooks"][0];
        assert_eq!(
            json!([
                webhook["failurePolicy"],
                webhook["objectSelector"],
                webhook["timeoutSeconds"]
            ]),
            json!(["Fail", {}, 10])
        );
        let url = |url| hooked(json!({"clientConfig": {"url": url}}));
        let rule = json!({"operations": ["*", "CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["a/*", "a/b"]});
        sample.check_creates(&[
            (url("https://[::1]:8443"), &[]),
            (
                url("https://a:b/"),
                &["webhooks[0].clientConfig.url: Required"],
            ),
            (
                url("https://user@a/?b"),
                &["webhooks[0].clientConfig.url: Invalid"],
            ),
            (
                hooked(json!({"clientConfig": {"service": {}}})),
                &["webhooks[0].clientConfig: Required"],
            ),
            (
                hooked(json!({"rules": [rule]})),
                &[
                    "webhooks[0].rules[0].operations: Invalid",
                    "webhooks[0].rules[0].resources[1]: Invalid",
                ],
            ),
        ]);
    }
}
