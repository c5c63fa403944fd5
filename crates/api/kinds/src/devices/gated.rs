//! The gated fields of claims that Kubernetes does not drop as their markers say.

use skiff_release::Gate::{self, *};
use skiff_release::Release;
use skiff_value::Value;

use super::changes;
use crate::engine::gated::GatedField;
use crate::{Cursor, Editor};

/// The same corrections for each API version.
macro_rules! corrections {
    ($($version:literal: $request:literal),*) => {
        &[
            $(
                // These depend on the release, and are dropped below.
                GatedField(concat!("resource.", $version, ".", $request), "tolerations", &[]),
                GatedField(concat!("resource.", $version, ".DeviceSubRequest"), "tolerations", &[]),
                GatedField(concat!("resource.", $version, ".DeviceConstraint"), "distinctAttribute", &[]),
                GatedField(concat!("resource.", $version, ".AllocationResult"), "allocationTimestamp", &[]),
                GatedField(concat!("resource.", $version, ".DeviceRequestAllocationResult"), "bindingConditions", &[]),
                GatedField(concat!("resource.", $version, ".DeviceRequestAllocationResult"), "bindingFailureConditions", &[]),
                // These are also kept for a claim that has a `distinctAttribute`.
                GatedField(concat!("resource.", $version, ".DeviceRequestAllocationResult"), "shareID", &[]),
                GatedField(concat!("resource.", $version, ".DeviceRequestAllocationResult"), "consumedCapacity", &[]),
                GatedField(concat!("resource.", $version, ".AllocatedDeviceStatus"), "shareID", &[]),
                // This is never dropped.
                GatedField(concat!("resource.", $version, ".DeviceRequestAllocationResult"), "tolerations", &[]),
            )*
            GatedField("resource.v1beta1.BasicDevice", "nodeSelector", &[DRAPartitionableDevices]),
        ]
    };
}

pub(super) const CORRECTIONS: &[GatedField] = corrections!(
    "v1": "ExactDeviceRequest",
    "v1beta2": "ExactDeviceRequest",
    "v1beta1": "DeviceRequest"
);

/// Below a claim's `spec.devices`. A path passes through lists.
const SPEC_FIELDS: [(Gate, &[&str]); 2] = [
    (DRAConsumableCapacity, &["constraints.distinctAttribute"]),
    (
        DRADeviceTaints,
        &[
            "requests.tolerations",
            "requests.exactly.tolerations",
            "requests.firstAvailable.tolerations",
        ],
    ),
];

/// Below `status.allocation`.
const BINDING_CONDITIONS: &[&str] = &[
    "devices.results.bindingConditions",
    "devices.results.bindingFailureConditions",
];

/// Below `status`.
const SHARES: &[&str] = &[
    "allocation.devices.results.shareID",
    "allocation.devices.results.consumedCapacity",
    "devices.shareID",
];

/// Below `spec.devices`.
const SHARE_REQUESTS: &[&str] = &[
    "constraints.distinctAttribute",
    "requests.capacity",
    "requests.exactly.capacity",
    "requests.firstAvailable.capacity",
];

/// `devices` is the path of the claim's `spec.devices`.
pub(super) fn drop_from_spec(
    new: &mut Editor,
    old: Option<Cursor>,
    devices: &'static str,
    release: Release,
) {
    if !release.has(changes::REVISED_DROPPING) {
        return;
    }

    for (gate, paths) in SPEC_FIELDS {
        let is_in_use = old.is_some_and(|old| uses(old.at(devices), paths));
        if !release.on(gate) && !is_in_use {
            drop_paths(new, devices, paths);
        }
    }
}

pub(super) fn drop_from_status(new: &mut Editor, old: Cursor, release: Release) {
    let is_shared = uses(old.at("spec.devices"), SHARE_REQUESTS) || uses(old.get("status"), SHARES);
    if !release.on(DRAConsumableCapacity) && !is_shared {
        drop_paths(new, "status", SHARES);
    }

    let is_revised = release.has(changes::REVISED_DROPPING);
    let is_on = release.on(DRADeviceBindingConditions)
        && (is_revised || release.on(DRAResourceClaimDeviceStatus));
    if is_on || uses(old.at("status.allocation"), BINDING_CONDITIONS) {
        return;
    }

    drop_paths(new, "status.allocation", BINDING_CONDITIONS);
    if !is_revised && !old.at("status.allocation.allocationTimestamp").is_set() {
        new.clear("status.allocation.allocationTimestamp");
    }
}

fn drop_paths(object: &mut Editor, owner: &'static str, paths: &[&str]) {
    if uses(object.at(owner), paths) {
        object.change(owner, |value| {
            paths.iter().for_each(|path| remove(value, path));
        });
    }
}

fn uses(owner: Cursor, paths: &[&str]) -> bool {
    paths.iter().any(|path| has(owner.value(), path))
}

fn has(value: &Value, path: &str) -> bool {
    match (value, path.split_once('.')) {
        (Value::Array(items), _) => items.iter().any(|item| has(item, path)),
        (_, Some((name, rest))) => has(&value[name], rest),
        (_, None) => !value[path].is_null(),
    }
}

fn remove(value: &mut Value, path: &str) {
    match (value, path.split_once('.')) {
        (Value::Array(items), _) => items.iter_mut().for_each(|item| remove(item, path)),
        (Value::Object(fields), Some((name, rest))) => {
            if let Some(field) = fields.get_mut(name) {
                remove(field, rest);
            }
        }
        (Value::Object(fields), None) => _ = fields.remove(path),
        _ => {}
    }
}
