//! ResourceSlice.

use skiff_meta::names;

use super::formats::{self, MAX_ITEMS, keyed};
use super::gated::{Feature, Gated};
use crate::storage::source::validate_driver_name;
use crate::{Column, Cursor, Property, Resource, pod};

const FEATURES: &[Feature] = &[
    Feature {
        dropped: &[
            "spec.perDeviceNodeSelection",
            "spec.sharedCounters",
            "spec.devices.consumesCounters",
            "spec.devices.nodeName",
            "spec.devices.nodeSelector",
            "spec.devices.allNodes",
        ],
        kept: &[],
    },
    Feature {
        dropped: &["spec.devices.taints"],
        kept: &[],
    },
    Feature {
        dropped: &[
            "spec.devices.bindsToNode",
            "spec.devices.bindingConditions",
            "spec.devices.bindingFailureConditions",
        ],
        kept: &[],
    },
    Feature {
        dropped: &[
            "spec.devices.allowMultipleAllocations",
            "spec.devices.capacity.*.requestPolicy",
        ],
        kept: &[],
    },
];
/// A domain, a slash and an identifier.
const MAX_KEY: usize = 63 + 1 + 32;
const MAX_VALUE: usize = 64;

pub(super) fn resource() -> Resource {
    super::resource(
        "ResourceSlice",
        "resourceslices",
        Gated {
            features: FEATURES,
            validate,
        },
    )
    .cluster_scoped()
    .properties(&[
        Property::NameUncheckedOnUpdate,
        Property::CountsDroppedFields,
    ])
    .generation(&["spec"])
    .selectable(&["spec.driver"])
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
            "Allocator",
            "The pool that they belong to.",
            "spec.pool.name",
            "",
        ),
        Column::age(),
    ])
}

fn validate(new: Cursor, old: Option<Cursor>) {
    let spec = new.get("spec");
    validate_driver_name(spec.get("driver"));
    formats::validate_pool_name(spec.at("pool.name"));
    spec.at("pool.generation").non_negative();
    spec.at("pool.resourceSliceCount").between(1, i64::MAX);
    validate_nodes(spec);
    keyed(spec.get("devices"), 128, "name").for_each(validate_device);

    if let Some(old) = old {
        ["spec.pool.name", "spec.driver", "spec.nodeName"]
            .iter()
            .for_each(|path| _ = new.at(path).immutable(old.at(path)));
    }
}

fn validate_nodes(spec: Cursor) {
    let ways = [
        "nodeName",
        "nodeSelector",
        "allNodes",
        "perDeviceNodeSelection",
    ]
    .map(|field| spec.get(field));
    for way in ways.iter().filter(|way| way.is_set() && way.is_zero()) {
        way.invalid("must be left out if it is not used");
    }

    let need = "exactly one of `nodeName`, `nodeSelector`, `allNodes`, `perDeviceNodeSelection` is required";
    match ways.iter().filter(|way| !way.is_zero()).count() {
        0 => spec.required(need),
        1 => {}
        _ => spec.invalid(need),
    }

    let [name, selector, ..] = ways;
    name.check_if_given(names::dns_subdomain);
    if selector.is_set() {
        pod::validate_node_selector(selector);
        if selector.get("nodeSelectorTerms").len() != 1 {
            selector
                .get("nodeSelectorTerms")
                .invalid("must have exactly one node selector term");
        }
    }
}

fn validate_device(device: Cursor) {
    device.get("name").check(names::dns_label);

    let attributes = device.get("attributes");
    let capacities = device.get("capacity");
    let count = attributes.len() + capacities.len();
    if count > MAX_ITEMS {
        device.invalid_as(
            count,
            format_args!("may have at most {MAX_ITEMS} attributes and capacities"),
        );
    }
    capacities
        .keys()
        .for_each(|key| formats::validate_attribute_name(entry(capacities, key), key));

    for key in attributes.keys() {
        let attribute = entry(attributes, key);
        formats::validate_attribute_name(attribute, key);
        match attribute.len() {
            0 => attribute.required("exactly one value must be specified"),
            1 => {}
            _ => attribute.invalid("exactly one value must be specified"),
        }

        let version = attribute.get("version");
        attribute.get("string").at_most(MAX_VALUE);
        version.at_most(MAX_VALUE);
        if version.is_set() && semver::Version::parse(version.str()).is_err() {
            version.invalid("must be a string compatible with semver.org spec 2.0.0");
        }
    }
}

/// A map's entry. In its path, a key that is too long loses its middle.
fn entry<'a>(map: Cursor<'a>, key: &str) -> Cursor<'a> {
    if key.len() <= MAX_KEY {
        return map.key(key);
    }
    let head = key.floor_char_boundary(MAX_KEY / 2 - 1);
    let tail = key.floor_char_boundary(key.len() + 2 - MAX_KEY / 2);
    map.key(key)
        .placed(map.key(&format!("{}...{}", &key[..head], &key[tail..])))
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn a_slice_names_its_nodes_one_way_and_attributes_have_one_value() {
        let spec = json!({"driver": "a.io", "nodeName": "a", "pool": {"name": "a", "resourceSliceCount": 1}});
        let sample = Sample::new("resource.k8s.io/v1 resourceslices", json!({"spec": spec}));
        let attributes = json!({"a.io/b": {"version": "1.2"}, "c-d": {"int": 1}, "e": {}});
        sample.check_creates(&[
            (json!({"spec": {"allNodes": true}}), &["spec: Invalid"]),
            (
                json!({"spec": {"nodeName": null, "perDeviceNodeSelection": true}}),
                &["spec: Required"],
            ),
            (
                json!({"spec": {"devices": [{"name": "a", "attributes": attributes}]}}),
                &[
                    "spec.devices[0].attributes[a.io/b].version: Invalid",
                    "spec.devices[0].attributes[c-d]: Invalid",
                    "spec.devices[0].attributes[e]: Required",
                ],
            ),
        ]);
        sample.check_updates(&[(
            json!({"spec": {"nodeName": "b"}}),
            &["spec.nodeName: Invalid"],
        )]);
    }
}
