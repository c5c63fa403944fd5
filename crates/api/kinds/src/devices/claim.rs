//! ResourceClaim and ResourceClaimTemplate: what they ask for.

use std::collections::HashSet;

use skiff_meta::names;

use super::admin_access::AdminAccessStrategy;
use super::claim_status;
use super::formats::{self, MAX_ITEMS, bounded, distinct, keyed};
use super::gated::{Feature, Gated};
use crate::engine::defaults::Defaulter::{self, Rule};
use crate::engine::metadata::{validate_annotations, validate_labels};
use crate::{Column, Cursor, Editor, Resource};

pub(super) const DEFAULTS: &[Defaulter] = &[
    Rule("resource.v1.ExactDeviceRequest", default_count),
    Rule("resource.v1.DeviceSubRequest", default_count),
];

/// Devices that several claims share, and devices that must get ready before a pod is bound.
pub(super) const FEATURES: &[Feature] = &[
    Feature {
        dropped: &[
            "spec.devices.requests.exactly.capacity",
            "spec.devices.requests.firstAvailable.capacity",
            "status.allocation.devices.results.shareID",
            "status.allocation.devices.results.consumedCapacity",
            "status.devices.shareID",
        ],
        kept: &["spec.devices.constraints.distinctAttribute"],
    },
    Feature {
        dropped: &[
            "status.allocation.allocationTimestamp",
            "status.allocation.devices.results.bindingConditions",
            "status.allocation.devices.results.bindingFailureConditions",
        ],
        kept: &[],
    },
];
const TEMPLATE_FEATURES: &[Feature] = &[Feature {
    dropped: &[
        "spec.spec.devices.requests.exactly.capacity",
        "spec.spec.devices.requests.firstAvailable.capacity",
    ],
    kept: &["spec.spec.devices.constraints.distinctAttribute"],
}];

pub(super) fn resource() -> Resource {
    let validate =
        |new: Cursor, old: Option<Cursor>| validate_spec(new, old, new.at("spec.devices"));
    let strategy = AdminAccessStrategy {
        gated: Gated {
            features: FEATURES,
            validate,
        },
        requests: "spec.devices.requests",
    };
    super::resource("ResourceClaim", "resourceclaims", strategy)
        .status(claim_status::Status, &["spec"])
        .columns([
            Column::name(),
            Column::new("State", "How far allocation has come.", claim_status::state),
            Column::age(),
        ])
}

pub(super) fn template() -> Resource {
    let gated = Gated {
        features: TEMPLATE_FEATURES,
        validate: validate_template,
    };
    let strategy = AdminAccessStrategy {
        gated,
        requests: "spec.spec.devices.requests",
    };
    super::resource("ResourceClaimTemplate", "resourceclaimtemplates", strategy)
        .columns([Column::name(), Column::age()])
}

fn default_count(request: &mut Editor) {
    request.default("allocationMode", "ExactCount");
    if request.at("allocationMode").str() == "ExactCount" {
        request.default("count", 1);
    }
}

fn validate_template(new: Cursor, old: Option<Cursor>) {
    let metadata = new.at("spec.metadata");
    validate_labels(metadata.get("labels"));
    validate_annotations(metadata.get("annotations"));
    for field in metadata
        .keys()
        .filter(|field| !matches!(*field, "labels" | "annotations"))
    {
        metadata
            .child(if field == "uid" { "uID" } else { field })
            .forbidden("cannot be set");
    }
    validate_spec(new, old, new.at("spec.spec.devices"));
}

fn validate_spec(new: Cursor, old: Option<Cursor>, devices: Cursor) {
    // A stored spec stays valid, even if its selectors are older than their cost limit.
    if old.is_some_and(|old| new.get("spec").immutable(old.get("spec"))) {
        return;
    }

    keyed(devices.get("requests"), MAX_ITEMS, "name").for_each(validate_request);
    let requests = Requests::of(devices);

    for constraint in bounded(devices.get("constraints"), MAX_ITEMS) {
        requests.validate_references(constraint.get("requests"));
        let matched = constraint.get("matchAttribute");
        let distinct = constraint.get("distinctAttribute");
        let Some(attribute) = [matched, distinct]
            .into_iter()
            .find(|attribute| attribute.is_set())
        else {
            matched.required("");
            continue;
        };
        formats::validate_attribute_name(attribute, attribute.str());
        if !attribute.is_zero() && !attribute.str().contains('/') {
            attribute.invalid("must include a domain");
        }
    }

    bounded(devices.get("config"), MAX_ITEMS)
        .for_each(|configuration| requests.validate_configuration(configuration));
}

fn validate_request(request: Cursor) {
    let exactly = request.get("exactly");
    let choices = request.get("firstAvailable");
    request.get("name").check(names::dns_label);

    let need = "exactly one of `exactly` or `firstAvailable` is required";
    match (exactly.is_set(), choices.is_set()) {
        (false, false) => request.required(need),
        (true, true) => request.invalid(need),
        _ => {}
    }

    if exactly.is_set() {
        validate_devices(exactly);
    }
    for choice in keyed(choices, 8, "name") {
        choice.get("name").check(names::dns_label);
        validate_devices(choice);
    }
}

/// Which devices, and how many.
fn validate_devices(request: Cursor) {
    request
        .get("deviceClassName")
        .require_valid(names::dns_subdomain);
    formats::validate_selectors(request.get("selectors"));
    request
        .get("tolerations")
        .items()
        .for_each(validate_toleration);

    let mode = request.get("allocationMode");
    let count = request.get("count");
    match mode.str() {
        "All" if count.is_set() => {
            count.invalid("must not be specified when allocationMode is 'All'")
        }
        "ExactCount" if count.int() <= 0 => count.invalid("must be greater than zero"),
        _ => _ = mode.one_of(&["All", "ExactCount"]),
    }
}

fn validate_toleration(toleration: Cursor) {
    let operator = toleration.get("operator");
    let value = toleration.get("value");
    let effect = toleration.get("effect");
    toleration.get("key").check_if_given(names::qualified_name);
    match operator.str() {
        "Exists" if value.is_set() => value.invalid("must be empty for operator `Exists`"),
        "Equal" => _ = value.check(names::label_value),
        _ => _ = operator.one_of(&["Equal", "Exists"]),
    }
    effect.one_of_if_set(&["NoExecute", "NoSchedule"]);
}

/// The names by which the rest of a claim may refer to its requests: `request` and `request/choice`.
pub(super) struct Requests<'a>(HashSet<(&'a str, Option<&'a str>)>);

impl<'a> Requests<'a> {
    pub(super) fn of(devices: Cursor<'a>) -> Self {
        let names = devices.get("requests").items().flat_map(|request| {
            let choices = request
                .get("firstAvailable")
                .items()
                .map(|choice| Some(choice.get("name").str()));
            choices
                .chain([None])
                .map(move |choice| (request.get("name").str(), choice))
        });
        Self(names.collect())
    }

    pub(super) fn validate_reference(&self, reference: Cursor) {
        let name = reference
            .str()
            .split_once('/')
            .map_or((reference.str(), None), |(name, choice)| {
                (name, Some(choice))
            });
        let is_well_formed = reference
            .str()
            .split('/')
            .all(|part| names::dns_label(part).is_empty());
        if !is_well_formed || !self.0.contains(&name) {
            reference.invalid(
                "must name a request of the claim, or one of its subrequests as request/subrequest",
            );
        }
    }

    fn validate_references(&self, references: Cursor) {
        distinct(references, MAX_ITEMS).for_each(|reference| self.validate_reference(reference));
    }

    pub(super) fn validate_configuration(&self, configuration: Cursor) {
        self.validate_references(configuration.get("requests"));
        formats::validate_configuration(configuration);
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn constraints_refer_to_requests_and_the_spec_is_fixed() {
        let choice =
            json!({"name": "big", "deviceClassName": "a", "capacity": {"requests": {"a": "1"}}});
        let spec = json!({"spec": {"devices": {"requests": [{"name": "gpu", "firstAvailable": [choice]}]}}});
        let sample = Sample::new("resource.k8s.io/v1 resourceclaims", spec);
        assert_eq!(
            sample.created()["spec"]["devices"]["requests"][0]["firstAvailable"],
            json!([{"name": "big", "deviceClassName": "a", "allocationMode": "ExactCount", "count": 1}])
        );
        let constrained = |request| {
            let constraint = json!({"requests": [request], "matchAttribute": "a.io/b"});
            json!({"spec": {"devices": {"constraints": [constraint]}}})
        };
        sample.check_creates(&[
            (constrained("gpu/big"), &[]),
            (
                constrained("gpu/small"),
                &["spec.devices.constraints[0].requests[0]: Invalid"],
            ),
        ]);
        sample.check_updates(&[(constrained("gpu"), &["spec: Invalid"])]);
    }

    #[test]
    fn a_template_sets_only_labels_and_annotations() {
        Sample::new("resource.k8s.io/v1 resourceclaimtemplates", json!({})).check_creates(&[
            (json!({"spec": {"metadata": {"labels": {"a": "b"}}}}), &[]),
            (
                json!({"spec": {"metadata": {"finalizers": []}}}),
                &["spec.metadata.finalizers: Forbidden"],
            ),
            (
                json!({"spec": {"metadata": {"name": "a"}}}),
                &["spec.metadata.name: Forbidden"],
            ),
        ]);
    }
}
