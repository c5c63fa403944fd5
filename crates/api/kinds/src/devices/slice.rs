//! ResourceSlice.

use skiff_meta::names;
use skiff_release::Release;

use super::lists::{MAX_ITEMS, bounded, entry, key_place, keyed};
use super::v1beta1::with_older_versions;
use super::{capacity, changes, counters, declarative, formats, taints};
use crate::storage::source::validate_driver_name;
use crate::{Column, Context, Cursor, Property, Resource, Strategy, pod};

/// A domain, a slash and an identifier.
const MAX_KEY: usize = 63 + 1 + 32;
const MAX_VALUE: usize = 64;

pub(super) fn resources(release: Release) -> Vec<Resource> {
    let selectable: &[_] = if release.has(changes::POOL_SELECTOR) {
        &["spec.driver", "spec.pool.name"]
    } else {
        &["spec.driver"]
    };

    let describe = |resource: Resource| {
        resource
            .cluster_scoped()
            .properties(&[
                Property::NameUncheckedOnUpdate,
                Property::CountsDroppedFields,
            ])
            .generation(&["spec"])
            .selectable(selectable)
            .indexed("spec.nodeName")
            .columns([
                Column::name(),
                Column::text(
                    "Node",
                    "The node that has the devices, if only one does.",
                    "spec.nodeName",
                    "",
                ),
                Column::text(
                    "Driver",
                    "The driver that publishes them.",
                    "spec.driver",
                    "",
                ),
                Column::text(
                    "Pool",
                    "The pool that they belong to.",
                    "spec.pool.name",
                    "",
                ),
                Column::age(),
            ])
    };
    with_older_versions("ResourceSlice", "resourceslices", release, || Slice)
        .map(describe)
        .into()
}

struct Slice;

impl Strategy for Slice {
    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        let release = context.release;
        let spec = new.get("spec");

        validate_driver_name(spec.get("driver"), release);
        formats::validate_pool_name(spec.at("pool.name"));
        spec.at("pool.generation").non_negative();
        spec.at("pool.resourceSliceCount").between(1, i64::MAX);
        validate_nodes(spec);
        counters::validate_sets(spec, release);

        let devices = spec.get("devices");
        let most = max_devices(devices, release);
        for device in keyed(devices, most, "name", release) {
            let mut stored = old.iter().flat_map(|old| old.at("spec.devices").items());
            let before = stored.find(|it| it.get("name").str() == device.get("name").str());
            validate_device(device, before, spec, release);
        }
        if devices.len() > most {
            for device in devices.items() {
                declarative::check(device, "resource.v1.Device", release, |device| {
                    validate_device(device, None, spec, release);
                });
            }
        }

        if let Some(old) = old {
            for path in ["spec.pool.name", "spec.driver", "spec.nodeName"] {
                new.at(path).immutable(old.at(path));
            }
        }
    }

    fn warnings(
        &self,
        new: Cursor,
        _: Option<Cursor>,
        context: &Context,
        warnings: &mut Vec<String>,
    ) {
        let driver = new.at("spec.driver").str();
        if context.release.has(changes::DRIVER_CASE_WARNING) && driver != driver.to_lowercase() {
            warnings.push(format!(
                "spec.driver: driver names should be lowercase; {driver:?} contains uppercase characters"
            ));
        }
    }
}

/// Taints and counters take room, and a slice must fit into etcd.
fn max_devices(devices: Cursor, release: Release) -> usize {
    let is_large = |it: Cursor| it.get("taints").is_set() || it.get("consumesCounters").is_set();
    if release.has(changes::REVISED_TAINTS) && devices.items().any(is_large) {
        64
    } else {
        128
    }
}

fn validate_nodes(spec: Cursor) {
    let ways = [
        "nodeName",
        "nodeSelector",
        "allNodes",
        "perDeviceNodeSelection",
    ];
    validate_node_choice(spec, &ways);

    let selector = spec.get("nodeSelector");
    let terms = selector.get("nodeSelectorTerms");
    if selector.is_set() && terms.len() != 1 {
        terms.invalid("must have exactly one node selector term");
    }
}

/// A slice or a device says in exactly one of these fields which nodes can reach it.
fn validate_node_choice(owner: Cursor, ways: &[&'static str]) {
    let mut used = 0;
    for way in ways.iter().filter_map(|way| owner.get(way).if_set()) {
        if way.is_zero() {
            way.invalid("must be left out if it is not used");
        } else {
            used += 1;
        }
    }

    let need = || format!("exactly one of `{}` is required", ways.join("`, `"));
    match used {
        0 => owner.required(need()),
        1 => {}
        _ => owner.invalid(need()),
    }

    owner.get("nodeName").check_if_given(names::dns_subdomain);
    if let Some(selector) = owner.get("nodeSelector").if_set() {
        pod::validate_node_selector(selector);
    }
}

/// `before` is the stored device of the same name.
fn validate_device(device: Cursor, before: Option<Cursor>, spec: Cursor, release: Release) {
    device.get("name").check(names::dns_label);

    let attributes = device.get("attributes");
    let capacities = device.get("capacity");
    let count = attributes.len() + capacities.len();
    if count > MAX_ITEMS {
        let why = format!("may have at most {MAX_ITEMS} attributes and capacities");
        device.invalid_as(count, why);
    }

    for attribute in named_entries(attributes, release) {
        validate_attribute(attribute, release);
    }

    let is_kept = release.has(changes::REVISED_CAPACITY_CHECKS)
        && before.is_some_and(|before| before.get("capacity").same(capacities));
    if !is_kept {
        let is_shared = device.get("allowMultipleAllocations").bool();
        for capacity in named_entries(capacities, release) {
            capacity::validate_policy(capacity, is_shared, release);
        }
    }

    let max_taints = if release.has(changes::REVISED_TAINTS) {
        16
    } else {
        4
    };
    for taint in bounded(device.get("taints"), max_taints, release) {
        taints::validate_taint(taint, release);
    }

    counters::validate_consumption(device, spec.get("sharedCounters"), release);
    formats::validate_binding_conditions(device, release);

    let ways = ["nodeName", "nodeSelector", "allNodes"];
    if spec.get("perDeviceNodeSelection").bool() {
        validate_node_choice(device, &ways);
    } else if ways.iter().any(|way| device.get(way).is_set()) {
        device.invalid("may name its nodes only if the slice has `perDeviceNodeSelection`");
    }
}

/// The entries of a map of attributes or capacities, whose keys this checks.
fn named_entries(map: Cursor<'_>, release: Release) -> impl Iterator<Item = Cursor<'_>> {
    map.keys().map(move |key| {
        let entry = entry(map, key, MAX_KEY);
        formats::validate_attribute_name(key_place(map, entry, release), key, release);
        entry
    })
}

fn validate_attribute(attribute: Cursor, release: Release) {
    let need = declarative::ONE_VALUE;
    match attribute.len() {
        1 => {}
        0 if !release.has(changes::EMPTY_ATTRIBUTES_INVALID) => attribute.required(need),
        _ => attribute.invalid(need),
    }

    attribute.get("string").at_most(MAX_VALUE);

    let version = attribute.get("version");
    version.at_most(MAX_VALUE);
    if version.is_set() && semver::Version::parse(version.str()).is_err() {
        version.invalid("must be a string compatible with semver.org spec 2.0.0");
    }
}
