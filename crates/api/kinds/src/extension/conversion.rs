//! How a CustomResourceDefinition converts between its versions. Findings have the paths of Kubernetes' older API.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use skiff_meta::names;
use x509_parser::pem::Pem;

use crate::Cursor;
use crate::admissionregistration::client_config;

/// `established` is the old spec, if the definition is in use.
pub(super) fn validate(spec: Cursor, established: Option<Cursor>) {
    let strategy = spec.at("conversion.strategy");
    let conversion = spec.get("conversion");
    let config = conversion
        .at("webhook.clientConfig")
        .placed(conversion.child("webhookClientConfig"));
    let versions = conversion
        .get("webhook")
        .placed(conversion)
        .get("conversionReviewVersions");

    strategy.require_one_of(&["None", "Webhook"]);
    if strategy.str() != "None" && spec.get("preserveUnknownFields").bool() {
        strategy.invalid("must be None if spec.preserveUnknownFields is true");
    }
    if strategy.str() != "Webhook" {
        for field in [config, versions]
            .into_iter()
            .filter(|field| field.is_set())
        {
            field.forbidden("should not be set when strategy is not set to Webhook");
        }
        return;
    }

    if config.require_because("required when strategy is set to Webhook") {
        client_config::validate(config);
    }
    let was_usable = established
        .is_some_and(|old| is_usable(old.at("conversion.webhook.clientConfig.caBundle")));
    if was_usable && !is_usable(config.get("caBundle")) {
        config
            .get("caBundle")
            .invalid("must hold certificates in PEM form");
    }

    let mut seen = HashSet::new();
    for version in versions.items() {
        if version.check(names::dns_1035_label) && !seen.insert(version.str()) {
            version.invalid("duplicate version");
        }
    }
    if versions.require() && !seen.contains("v1") && !seen.contains("v1beta1") {
        versions.invalid("must include at least one of v1, v1beta1");
    }
}

fn is_usable(bundle: Cursor) -> bool {
    let bytes = BASE64_STANDARD.decode(bundle.str()).unwrap_or_default();
    bytes.is_empty()
        || Pem::iter_from_buffer(&bytes)
            .map_while(Result::ok)
            .any(|pem| pem.parse_x509().is_ok())
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::extension::definition::tests::sample;

    #[test]
    fn a_webhook_goes_with_the_webhook_strategy() {
        let webhook = json!({"clientConfig": {"url": "https://localhost/convert"}, "conversionReviewVersions": ["v1"]});
        let converted = |strategy, webhook| json!({"spec": {"conversion": {"strategy": strategy, "webhook": webhook}}});
        sample().check_creates(&[
            (converted("Webhook", &webhook), &[]),
            (
                converted("None", &webhook),
                &[
                    "spec.conversion.webhookClientConfig: Forbidden",
                    "spec.conversion.conversionReviewVersions: Forbidden",
                ],
            ),
            (
                converted("Webhook", &json!({"conversionReviewVersions": ["v2"]})),
                &[
                    "spec.conversion.webhookClientConfig: Required",
                    "spec.conversion.conversionReviewVersions: Invalid",
                ],
            ),
        ]);
    }
}
