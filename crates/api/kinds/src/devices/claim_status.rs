//! The status of a ResourceClaim: its allocation, its consumers and what drivers say of its devices.

use std::collections::HashSet;

use ipnet::IpNet;
use skiff_meta::names;
use skiff_release::Release;

use super::lists::{MAX_ITEMS, bounded, distinct, keyed};
use super::requests::Requests;
use super::{admin_access, changes, declarative, formats, gated, taints};
use crate::engine::column::{join, or};
use crate::engine::metadata::{restore_for_status, validate_conditions};
use crate::storage::source::validate_driver_name;
use crate::{Context, Cursor, Editor, Strategy, pod};

const RESULTS: &str = "status.allocation.devices.results";

pub(super) fn state(claim: Cursor) -> String {
    let states = [
        ("metadata.deletionTimestamp", "deleted"),
        ("status.allocation", "allocated"),
        ("status.reservedFor", "reserved"),
    ];
    or(
        join(
            states
                .iter()
                .filter(|(path, _)| claim.at(path).is_set())
                .map(|(_, state)| state),
            ",",
        ),
        "pending",
    )
}

pub(super) struct Status;

impl Strategy for Status {
    fn prepare_update(&self, new: &mut Editor, old: Cursor, context: &Context) {
        restore_for_status(new, old);
        gated::drop_from_status(new, old, context.release);

        // What a driver said of a device goes with the device's allocation.
        let before = allocated(old);
        let now = allocated(new.view());
        let is_released = |device: &Cursor| {
            before.contains(&identity(*device)) && !now.contains(&identity(*device))
        };
        let kept: Vec<_> = new
            .at("status.devices")
            .items()
            .filter(|it| !is_released(it))
            .map(|it| it.value().clone())
            .collect();
        new.set("status.devices", kept);
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        let Some(old) = old else { return };
        let release = context.release;

        admin_access::validate_results(new.at(RESULTS), old.at(RESULTS), context);
        validate_consumers(new, old, release);

        let allocation = new.at("status.allocation");
        let before = old.at("status.allocation");
        if allocation.is_set() && before.is_set() {
            allocation.immutable(before);
        } else if allocation.is_set() {
            validate_allocation(allocation, &Requests::of(new.at("spec.devices")), release);
        }

        validate_device_statuses(new, release);
    }
}

fn identity(device: Cursor<'_>) -> [&str; 4] {
    ["driver", "pool", "device", "shareID"].map(|field| device.get(field).str())
}

fn allocated(claim: Cursor<'_>) -> HashSet<[&str; 4]> {
    claim.at(RESULTS).items().map(identity).collect()
}

fn validate_consumers(new: Cursor, old: Cursor, release: Release) {
    let consumers = new.at("status.reservedFor");
    for consumer in keyed(consumers, 256, "uid", release) {
        for field in ["resource", "name", "uid"] {
            consumer.get(field).require();
        }
    }

    let before = old.at("status.reservedFor").items();
    let before: HashSet<_> = before.map(Cursor::value).collect();
    let has_grown = consumers.items().any(|it| !before.contains(it.value()));

    if consumers.is_set() && !new.at("status.allocation").is_set() {
        consumers.forbidden("may not be specified when `allocation` is not set");
    } else if has_grown && new.at("metadata.deletionTimestamp").is_set() {
        consumers.forbidden("new entries may not be added while the claim is being deleted");
    }
}

fn validate_device_statuses(claim: Cursor, release: Release) {
    let allocated = allocated(claim);
    let mut seen = HashSet::new();

    for device in claim.at("status.devices").items() {
        if !allocated.contains(&identity(device)) {
            device.invalid("must be an allocated device in the claim");
        }
        validate_device_status(device, release);

        if seen.insert(identity(device)) {
            continue;
        }
        if release.has(changes::LISTS_CHECKED_AS_A_WHOLE) {
            device.duplicate();
        } else {
            device.child("deviceID").duplicate();
        }
    }
}

fn validate_identity(device: Cursor, release: Release) {
    validate_driver_name(device.get("driver"), release);
    formats::validate_pool_name(device.get("pool"));
    device.get("device").check(names::dns_label);

    let share = device.get("shareID");
    let is_uuid = share.str().split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && share
            .str()
            .chars()
            .all(|c| matches!(c, '0'..='9' | 'a'..='f' | '-'));
    if share.is_set() && !is_uuid {
        share.invalid("must be a UUID in lower case");
    }
}

fn validate_allocation(allocation: Cursor, requests: &Requests, release: Release) {
    for result in bounded(allocation.at("devices.results"), MAX_ITEMS, release) {
        requests.validate_reference(result.get("request"));
        validate_identity(result, release);
        formats::validate_binding_conditions(result, release);

        let checks =
            |result: Cursor| taints::validate_tolerations(result.get("tolerations"), release);
        if release.has(changes::RESULT_TOLERATIONS_CHECKED) {
            checks(result);
        } else {
            declarative::check(
                result,
                "resource.v1.DeviceRequestAllocationResult",
                release,
                checks,
            );
        }
    }

    // Those of the classes, and those of the claim.
    for configuration in bounded(allocation.at("devices.config"), 2 * MAX_ITEMS, release) {
        configuration
            .get("source")
            .require_one_of(&["FromClaim", "FromClass"]);
        requests.validate_configuration(configuration, release);
    }

    if allocation.get("nodeSelector").is_set() {
        pod::validate_node_selector(allocation.get("nodeSelector"));
    }
}

fn validate_device_status(device: Cursor, release: Release) {
    validate_identity(device, release);
    device.get("conditions").at_most(8);
    validate_conditions(device.get("conditions"), release);
    if device.get("data").is_set() {
        formats::validate_opaque(device.get("data"));
    }

    let network = device.get("networkData");
    network.get("interfaceName").at_most(256);
    network.get("hardwareAddress").at_most(128);
    for address in distinct(network.get("ips"), 16, release) {
        if !address
            .str()
            .parse::<IpNet>()
            .is_ok_and(|parsed| parsed.to_string() == address.str())
        {
            address.invalid(
                "must be an address with a prefix length, in canonical form (e.g. 10.9.8.7/24)",
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn consumers_and_reports_need_an_allocation() {
        let spec = json!({"spec": {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "a"}}]}}});
        let device = json!({"driver": "a.io", "pool": "a/b", "device": "c", "networkData": {"ips": ["10.0.0.1/24"]}});
        let allocation = json!({"devices": {"results": [{"request": "gpu", "driver": "a.io", "pool": "a/b", "device": "c"}]}});
        let used = json!({"devices": [device], "reservedFor": [{"resource": "pods", "name": "a", "uid": "u"}]});
        let mut allocated = used.clone();
        allocated["allocation"] = allocation;
        Sample::new("resource.k8s.io/v1 resourceclaims status", spec).check_updates(&[
            (json!({"status": allocated}), &[]),
            (
                json!({"status": used}),
                &[
                    "status.reservedFor: Forbidden",
                    "status.devices[0]: Invalid",
                ],
            ),
        ]);
    }
}
