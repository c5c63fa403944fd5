//! ResourceClaim and ResourceClaimTemplate: what they ask for.

use skiff_meta::names;
use skiff_release::{Gate, Release};

use super::lists::{MAX_ITEMS, bounded, keyed};
use super::requests::Requests;
use super::v1beta1::with_older_versions;
use super::{admin_access, changes, claim_status, declarative, formats, gated, taints};
use crate::engine::defaults::Defaulter::{self, Rule};
use crate::engine::metadata::{validate_annotations, validate_labels};
use crate::{Column, Context, Cursor, Editor, Resource, Strategy};

pub(super) const DEFAULTS: &[Defaulter] = &[
    Rule("resource.v1.ExactDeviceRequest", default_count),
    Rule("resource.v1.DeviceSubRequest", default_count),
    Rule("resource.v1beta2.ExactDeviceRequest", default_count),
    Rule("resource.v1beta2.DeviceSubRequest", default_count),
    Rule("resource.v1beta1.DeviceSubRequest", default_count),
    // Without a class, it is a list of subrequests.
    Rule("resource.v1beta1.DeviceRequest", |request| {
        if !request.at("deviceClassName").is_zero() {
            default_count(request);
        }
    }),
];

pub(super) fn resources(release: Release) -> Vec<Resource> {
    let kept: &[_] = if release.has(changes::STATUS_OWNS_NO_METADATA) {
        &["metadata", "spec"]
    } else {
        &["spec"]
    };

    let describe = |resource: Resource| {
        resource.status(claim_status::Status, kept).columns([
            Column::name(),
            Column::new("State", "How far allocation has come.", claim_status::state),
            Column::age(),
        ])
    };
    with_older_versions("ResourceClaim", "resourceclaims", release, || Claim::Itself)
        .map(describe)
        .into()
}

pub(super) fn templates(mut release: Release) -> Vec<Resource> {
    // Templates had no declarative rules yet when those could take over.
    if declarative::has_taken_over(release) {
        release = release.with(Gate::DeclarativeValidationTakeover, false);
    }

    let describe = |resource: Resource| resource.columns([Column::name(), Column::age()]);
    with_older_versions(
        "ResourceClaimTemplate",
        "resourceclaimtemplates",
        release,
        || Claim::Template(release),
    )
    .map(describe)
    .into()
}

fn default_count(request: &mut Editor) {
    request.default("allocationMode", "ExactCount");
    if request.at("allocationMode").str() == "ExactCount" {
        request.default("count", 1);
    }
}

enum Claim {
    Itself,
    /// With the release that it is validated by.
    Template(Release),
}

impl Claim {
    fn devices(&self) -> &'static str {
        match self {
            Self::Itself => "spec.devices",
            Self::Template(_) => "spec.spec.devices",
        }
    }
}

impl Strategy for Claim {
    fn prepare_create(&self, new: &mut Editor, context: &Context) {
        gated::drop_from_spec(new, None, self.devices(), context.release);
    }

    fn prepare_update(&self, new: &mut Editor, old: Cursor, context: &Context) {
        gated::drop_from_spec(new, Some(old), self.devices(), context.release);
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        let (is_template, release) = match *self {
            Self::Itself => (false, context.release),
            Self::Template(release) => (true, release),
        };
        let devices = new.at(self.devices());

        match old {
            None => admin_access::validate_requests(devices.get("requests"), context),
            // A stored spec stays valid, even if its selectors are older than their cost limit.
            Some(old) if new.get("spec").immutable(old.get("spec")) => return,
            Some(_) if !is_template && release.has(changes::FIRST_FAULT_ENDS_CHECKS) => return,
            Some(_) => {}
        }

        if is_template {
            validate_template_metadata(new.at("spec.metadata"));
        }
        validate_devices(devices, release);
    }
}

fn validate_template_metadata(metadata: Cursor) {
    validate_labels(metadata.get("labels"));
    validate_annotations(metadata.get("annotations"));

    for field in metadata.keys() {
        match field {
            "labels" | "annotations" => {}
            "uid" => metadata.child("uID").forbidden("cannot be set"),
            _ => metadata.child(field).forbidden("cannot be set"),
        }
    }
}

fn validate_devices(devices: Cursor, release: Release) {
    for request in keyed(devices.get("requests"), MAX_ITEMS, "name", release) {
        validate_request(request, release);
    }

    let requests = Requests::of(devices);
    for constraint in bounded(devices.get("constraints"), MAX_ITEMS, release) {
        requests.validate_references(constraint.get("requests"), release);
        validate_constraint(constraint, release);
    }
    for configuration in bounded(devices.get("config"), MAX_ITEMS, release) {
        requests.validate_configuration(configuration, release);
    }
}

fn validate_constraint(constraint: Cursor, release: Release) {
    let matched = constraint.get("matchAttribute");
    let distinct = constraint.get("distinctAttribute");

    if let Some(attribute) = matched.if_set().or(distinct.if_set()) {
        validate_full_name(attribute, release);
    } else if release.on(Gate::DRAConsumableCapacity) {
        constraint.required("one of `matchAttribute` and `distinctAttribute` must be given");
    } else {
        matched.required("");
    }

    let is_declared = release.has(changes::DECLARATIVE_RULES) && declarative::is_enforced(release);
    if matched.is_set() && distinct.is_set() && is_declared {
        validate_full_name(distinct, release);
    }
}

fn validate_full_name(attribute: Cursor, release: Release) {
    formats::validate_attribute_name(attribute, attribute.str(), release);
    if !attribute.is_zero() && !attribute.str().contains('/') {
        attribute.invalid("must include a domain");
    }

    // The hand-written rule takes a domain in any case.
    if let [domain, _] = attribute.str().split('/').collect::<Vec<_>>()[..]
        && declarative::is_enforced(release)
    {
        attribute.check_text(domain, names::dns_subdomain);
    }
}

fn validate_request(request: Cursor, release: Release) {
    request.get("name").check(names::dns_label);

    let need = "exactly one of `exactly` or `firstAvailable` is required";
    let checks = |request: Cursor| validate_ways(request, release);
    match (
        request.get("exactly").is_set(),
        request.get("firstAvailable").is_set(),
    ) {
        (false, false) => request.required(need),
        (true, true) if release.has(changes::FIRST_FAULT_ENDS_CHECKS) => {
            request.invalid(need);
            declarative::check(request, "resource.v1.DeviceRequest", release, checks);
        }
        (true, true) => {
            request.invalid(need);
            checks(request);
        }
        _ => checks(request),
    }
}

fn validate_ways(request: Cursor, release: Release) {
    if let Some(exactly) = request.get("exactly").if_set() {
        validate_choice(exactly, release);
    }

    for choice in keyed(request.get("firstAvailable"), 8, "name", release) {
        choice.get("name").check(names::dns_label);
        validate_choice(choice, release);
    }
}

/// Which devices, and how many.
fn validate_choice(choice: Cursor, release: Release) {
    choice
        .get("deviceClassName")
        .require_valid(names::dns_subdomain);
    formats::validate_selectors(choice.get("selectors"), release);
    taints::validate_tolerations(choice.get("tolerations"), release);

    let mode = choice.get("allocationMode");
    let count = choice.get("count");
    match mode.str() {
        "All" if count.is_set() => {
            count.invalid("must not be specified when allocationMode is 'All'")
        }
        "ExactCount" if count.int() <= 0 => count.invalid("must be greater than zero"),
        "" if declarative::has_taken_over(release) => {}
        _ => _ = mode.one_of(&["All", "ExactCount"]),
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn constraints_refer_to_requests_and_the_spec_is_fixed() {
        let choice = json!({"name": "big", "deviceClassName": "a"});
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
