//! The rules that differ between releases, gates and API versions.

use skiff_release::Version::{V1_34, V1_35, V1_36, V1_37};
use skiff_release::{Gate, Release};
use skiff_value::{Value, json};

use crate::Backing;
use crate::engine::testing::Sample;

const SLICES: &str = "resource.k8s.io/v1 resourceslices";
const CLAIMS: &str = "resource.k8s.io/v1 resourceclaims";

fn slice(release: Release, path: &'static str) -> Sample {
    let pool = json!({"name": "a", "resourceSliceCount": 1});
    let spec = json!({"driver": "a.io", "nodeName": "a", "pool": pool});
    Sample::in_release(release, path, json!({"spec": spec}))
}

fn device(mut fields: Value) -> Value {
    fields["name"] = "a".into();
    json!({"spec": {"devices": [fields]}})
}

fn requests(requests: Value) -> Value {
    json!({"spec": {"devices": {"requests": requests}}})
}

#[test]
fn a_slice_names_its_nodes_in_one_way() {
    let per_device = json!({"spec": {"nodeName": null, "perDeviceNodeSelection": true, "devices": [{"name": "a"}]}});
    slice(Release::of(V1_34), SLICES).check_creates(&[
        (json!({"spec": {"allNodes": true}}), &["spec: Invalid"]),
        (per_device.clone(), &["spec: Required"]),
    ]);

    let sample = slice(Release::default(), SLICES);
    sample.check_creates(&[
        (per_device, &["spec.devices[0]: Required"]),
        (
            device(json!({"allNodes": true})),
            &["spec.devices[0]: Invalid"],
        ),
    ]);
    sample.check_updates(&[(
        json!({"spec": {"nodeName": "b"}}),
        &["spec.nodeName: Invalid"],
    )]);
}

#[test]
fn findings_on_attributes_and_duplicates_moved() {
    let attributes = json!({"b": {"version": "1.2"}, "c-d": {"int": 1}, "e": {}});
    let devices =
        json!({"spec": {"devices": [{"name": "a", "attributes": attributes}, {"name": "a"}]}});
    let cases = [
        (
            V1_34,
            ["[c-d]: Invalid", "[e]: Required", ".name: Duplicate"],
        ),
        (V1_35, ["[c-d]: Invalid", "[e]: Invalid", ": Duplicate"]),
        (V1_36, [": Invalid", "[e]: Invalid", ": Duplicate"]),
    ];

    for (version, [key, empty, duplicate]) in cases {
        slice(Release::of(version), SLICES).check_creates(&[(
            devices.clone(),
            &[
                "spec.devices[0].attributes[b].version: Invalid",
                &format!("spec.devices[0].attributes{key}"),
                &format!("spec.devices[0].attributes{empty}"),
                &format!("spec.devices[1]{duplicate}"),
            ],
        )]);
    }
}

#[test]
fn counters_moved_to_slices_of_their_own() {
    let counters = json!({"memory": {"value": "1"}});
    let consumer = device(json!({"consumesCounters": [{"counterSet": "a", "counters": counters}]}));
    let mut both = consumer.clone();
    both["spec"]["sharedCounters"] = json!([{"name": "a", "counters": counters}]);

    let alpha = Release::of(V1_34).with(Gate::DRAPartitionableDevices, true);
    slice(alpha, SLICES).check_creates(&[
        (both.clone(), &[]),
        (
            consumer.clone(),
            &["spec.devices[0].consumesCounters[0].counterSet: Invalid"],
        ),
    ]);
    slice(Release::default(), SLICES).check_creates(&[(both, &["spec: Invalid"]), (consumer, &[])]);
}

#[test]
fn a_capacity_s_default_must_be_a_valid_amount() {
    let policy = |policy: Value| {
        let capacity = json!({"a": {"value": "10", "requestPolicy": policy}});
        device(json!({"allowMultipleAllocations": true, "capacity": capacity}))
    };
    let range = |default, step| {
        policy(json!({"default": default, "validRange": {"min": "1", "step": step}}))
    };
    let at = |end| format!("spec.devices[0].capacity[a].requestPolicy.{end}");

    slice(Release::of(V1_37), SLICES).check_creates(&[
        (range("1500m", "500m"), &[]),
        (range("1600m", "500m"), &[&at("validRange.step: Invalid")]),
        (range("1", "0"), &[&at("validRange.step: Invalid")]),
        (range("0", "1"), &[&at("validRange.default: Invalid")]),
        (
            policy(json!({"validValues": ["1"]})),
            &[&at("default: Required")],
        ),
        (
            policy(json!({"default": "3", "validValues": ["2", "1"]})),
            &[&at("validValues: Invalid"), &at("validValues[1]: Invalid")],
        ),
    ]);
    slice(Release::of(V1_36), SLICES).check_creates(&[
        (range("1600m", "500m"), &[]),
        (range("0", "1"), &[&at("validRange.min: Invalid")]),
    ]);
}

#[test]
fn binding_conditions_come_in_distinct_pairs() {
    slice(Release::default(), SLICES).check_creates(&[
        (
            device(json!({"bindingConditions": ["A"]})),
            &["spec.devices[0].bindingFailureConditions: Invalid"],
        ),
        (
            device(json!({"bindingConditions": ["A"], "bindingFailureConditions": ["A"]})),
            &["spec.devices[0].bindingFailureConditions[0]: Invalid"],
        ),
    ]);
}

#[test]
fn upper_case_drivers_are_warned_of() {
    for (version, count) in [(V1_34, 0), (V1_35, 1)] {
        let patch = json!({"spec": {"driver": "A.io"}});
        assert_eq!(
            slice(Release::of(version), SLICES).warned_of(patch).len(),
            count
        );
    }
}

#[test]
fn tolerations_are_dropped_only_where_kubernetes_does() {
    let exactly = json!({"deviceClassName": "a", "tolerations": [{"operator": "Exists"}]});
    let claim = requests(json!([{"name": "a", "exactly": exactly}]));

    for (version, is_kept) in [(V1_34, true), (V1_35, false), (V1_36, true)] {
        let created = Sample::in_release(Release::of(version), CLAIMS, claim.clone()).created();
        let exactly = &created["spec"]["devices"]["requests"][0]["exactly"];
        assert_eq!(exactly.get("tolerations").is_some(), is_kept, "{version}");
    }
}

#[test]
fn a_class_has_object_parameters_and_an_extended_name() {
    let path = "resource.k8s.io/v1 deviceclasses";
    let native = json!({"spec": {"extendedResourceName": "cpu"}});
    let dropped = Sample::in_release(Release::of(V1_34), path, native.clone()).created();
    assert_eq!(dropped["spec"], json!({}));

    Sample::new(path, json!({})).check_creates(&[
        (native, &["spec.extendedResourceName: Invalid"]),
        (
            json!({"spec": {"selectors": [{}]}}),
            &["spec.selectors[0].cel: Required"],
        ),
        (
            json!({"spec": {"config": [{"opaque": {"driver": "a.io", "parameters": [1]}}]}}),
            &["spec.config[0].opaque.parameters: Invalid"],
        ),
    ]);
}

#[test]
fn v1beta1_has_its_own_paths_only_in_declarative_findings() {
    let claim = requests(json!([{"name": "a", "deviceClassName": "A", "allocationMode": "Some"}]));
    for (version, mode) in [(V1_36, "exactly.allocationMode"), (V1_37, "allocationMode")] {
        let path = "resource.k8s.io/v1beta1 resourceclaims";
        Sample::in_release(Release::of(version), path, json!({})).check_creates(&[(
            claim.clone(),
            &[
                "spec.devices.requests[0].exactly.deviceClassName: Invalid",
                &format!("spec.devices.requests[0].{mode}: NotSupported"),
            ],
        )]);
    }
}

#[test]
fn a_v1beta1_request_is_an_exact_one_even_if_all_that_says_so_is_dropped() {
    let path = "resource.k8s.io/v1beta1 resourceclaims";
    let sample = Sample::in_release(Release::of(V1_34), path, json!({}));
    let choices = json!([{"name": "b", "deviceClassName": "c"}]);

    for (name, gated) in [
        ("tolerations", json!([{"operator": "Exists"}])),
        ("capacity", json!({"requests": {"memory": "1"}})),
    ] {
        let claim = requests(json!([{"name": "a", "firstAvailable": choices, (name): gated}]));
        sample.check_creates(&[(
            claim,
            &[
                "spec.devices.requests[0]: Invalid",
                "spec.devices.requests[0].exactly.allocationMode: NotSupported",
                "spec.devices.requests[0].exactly.deviceClassName: Required",
            ],
        )]);
    }
}

#[test]
fn v1beta1_converts_without_loss() {
    let resources = crate::resources(Release::default());
    let view = resources
        .iter()
        .find_map(|resource| match &resource.backing {
            Backing::View(view) if resource.kind.api_version == super::api::V1BETA1 => Some(view),
            _ => None,
        });
    let view = view.unwrap();

    let choices = json!({"name": "b", "firstAvailable": [{"name": "c"}]});
    let flat = requests(json!([{"name": "a", "adminAccess": false}, choices]));
    let nested = requests(json!([{"name": "a", "exactly": {"adminAccess": false}}, choices]));
    let cases = [
        (json!({"spec": flat}), json!({"spec": nested})),
        (flat, nested),
        (
            device(json!({"basic": {"allNodes": true}})),
            device(json!({"allNodes": true})),
        ),
    ];

    for (old, new) in cases {
        assert_eq!((view.to_stored)(old.clone()), new);
        assert_eq!((view.from_stored)(new), old);
    }
}

#[test]
fn a_new_effect_restarts_a_rule_s_taint() {
    let added = "2020-01-01T00:00:00Z";
    let rule = json!({"spec": {"taint": {"key": "a", "effect": "NoSchedule", "timeAdded": added}}});
    let effect = |effect| json!({"spec": {"taint": {"effect": effect}}});
    let sample = |version| {
        let path = "resource.k8s.io/v1alpha3 devicetaintrules";
        Sample::in_release(Release::of(version), path, rule.clone())
    };

    sample(V1_34).check_updates(&[(effect("None"), &["spec.taint.effect: NotSupported"])]);
    for (version, time) in [(V1_35, added), (V1_36, "2030-01-01T00:00:00Z")] {
        let updated = sample(version).updated(effect("None"));
        assert_eq!(updated["spec"]["taint"]["timeAdded"], time);
    }
}

#[test]
fn the_takeover_of_1_35_requires_a_toleration_s_effect() {
    let exactly = json!({"deviceClassName": "a", "tolerations": [{"operator": "Exists"}]});
    let claim = requests(json!([{"name": "a", "exactly": exactly}]));
    let refusal = "spec.devices.requests[0].exactly.tolerations[0].effect: NotSupported";

    for is_on in [false, true] {
        let release = Release::of(V1_35)
            .with(Gate::DRADeviceTaints, true)
            .with(Gate::DeclarativeValidationTakeover, is_on);
        let findings = Vec::from_iter(is_on.then_some(refusal));
        Sample::in_release(release, CLAIMS, json!({})).check_creates(&[(claim.clone(), &findings)]);
    }
}

#[test]
fn an_attribute_s_domain_came_to_need_lower_case() {
    let claim = json!({"spec": {"devices": {"constraints": [{"matchAttribute": "A.io/b"}]}}});
    let refused: &[_] = &["spec.devices.constraints[0].matchAttribute: Invalid"];

    for (version, findings) in [(V1_36, &[][..]), (V1_37, refused)] {
        Sample::in_release(Release::of(version), CLAIMS, json!({}))
            .check_creates(&[(claim.clone(), findings)]);
    }
}

#[test]
fn shares_are_kept_for_a_claim_with_a_distinct_attribute() {
    let result =
        json!({"request": "a", "driver": "a", "pool": "a", "device": "a", "shareID": "malformed"});
    let allocated = json!({"status": {"allocation": {"devices": {"results": [result]}}}});
    let refused: &[_] = &["status.allocation.devices.results[0].shareID: Invalid"];

    for (field, findings) in [("matchAttribute", &[][..]), ("distinctAttribute", refused)] {
        let mut claim = requests(json!([{"name": "a", "exactly": {"deviceClassName": "a"}}]));
        claim["spec"]["devices"]["constraints"] = json!([{field: "a.io/b"}]);

        let path = "resource.k8s.io/v1 resourceclaims status";
        Sample::in_release(Release::of(V1_34), path, claim)
            .check_updates(&[(allocated.clone(), findings)]);
    }
}
