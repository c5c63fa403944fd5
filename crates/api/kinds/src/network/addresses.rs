//! ServiceCIDR and IPAddress: the ranges that cluster IPs come from, and the record of each one taken.

use skiff_merge::Ownable;
use skiff_meta::names;
use skiff_release::{Gate, Release};

use super::{changes, formats};
use crate::engine::column::join;
use crate::engine::metadata::restore_for_status;
use crate::engine::strategy::Validate;
use crate::{Column, Context, Cursor, Editor, Property, Resource, Strategy};

pub(super) fn service_cidr(api_version: &str, release: Release) -> Resource {
    let kept: &[_] = if release.has(changes::RANGE_STATUS_OWNS_NO_METADATA) {
        &["spec", "metadata"]
    } else {
        &["spec"]
    };

    let mut resource = Resource::new(
        api_version,
        "ServiceCIDR",
        "servicecidrs",
        Validate(validate_ranges),
    )
    .cluster_scoped()
    .properties(&[Property::KeptParsed, Property::NameUncheckedOnUpdate])
    .status(RangeStatus, kept)
    .columns([
        Column::name(),
        Column::new("CIDRs", "Its ranges.", |object| {
            join(object.at("spec.cidrs").strings(), ",")
        }),
        Column::age(),
    ]);

    if !release.on(Gate::ServiceCIDRStatusFieldWiping) {
        resource.rules.ownable = Ownable::All;
    }
    resource
}

/// Changes to the metadata are undone, even in releases that record their writer as owning them.
struct RangeStatus;

impl Strategy for RangeStatus {
    fn prepare_update(&self, new: &mut Editor, old: Cursor, _: &Context) {
        restore_for_status(new, old);
    }
}

pub(super) fn ip_address(api_version: &str) -> Resource {
    Resource::new(
        api_version,
        "IPAddress",
        "ipaddresses",
        Validate(validate_parent),
    )
    .cluster_scoped()
    .short_names(&["ip"])
    .named_by(formats::canonical_ip)
    .columns([
        Column::name(),
        Column::new("ParentRef", "What holds it.", parent),
        Column::age().undeclared(),
    ])
}

fn validate_ranges(new: Cursor, old: Option<Cursor>) {
    let ranges = new.at("spec.cidrs");
    // A range of the other family may be added; nothing else may change.
    if let Some(before) = old.map(|old| old.at("spec.cidrs")) {
        if !(before.len()..=2).contains(&ranges.len()) {
            return ranges.invalid("field is immutable");
        }
        ranges
            .items()
            .zip(before.items())
            .for_each(|(new, old)| _ = new.immutable(old));
        if ranges.len() == before.len() {
            return;
        }
    }

    if ranges.len() > 2 {
        ranges.invalid("may only hold up to 2 values");
    } else if ranges.require() {
        let malformed = ranges
            .items()
            .filter(|range| !range.check(formats::canonical_cidr))
            .count();
        let addresses = ranges
            .strings()
            .map(|range| Some(formats::parse_cidr(range)?.addr()));
        if malformed == 0 && ranges.len() == 2 && !formats::one_of_each_family(addresses) {
            ranges.invalid("may specify no more than one CIDR for each IP family");
        }
    }
}

fn validate_parent(new: Cursor, old: Option<Cursor>) {
    let parent = new.at("spec.parentRef");
    if parent.require() {
        parent.get("group").check_if_given(names::dns_subdomain);
        parent.get("resource").require_valid(names::path_segment);
        parent.get("name").require_valid(names::path_segment);
        parent.get("namespace").check(names::path_segment);
    }

    if let Some(old) = old {
        parent.immutable(old.at("spec.parentRef"));
    }
}

fn parent(address: Cursor) -> String {
    let [resource, group, namespace, name] = ["resource", "group", "namespace", "name"]
        .map(|field| address.at("spec.parentRef").get(field).str());
    let resource = skiff_meta::GroupResource(group, resource)
        .to_string()
        .to_lowercase();
    join(
        [&*resource, namespace, name]
            .into_iter()
            .filter(|part| !part.is_empty()),
        "/",
    )
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn ranges_may_only_gain_a_family() {
        Sample::new(
            "networking.k8s.io/v1 servicecidrs",
            json!({"spec": {"cidrs": ["10.0.0.0/24"]}}),
        )
        .check_updates(&[
            (
                json!({"spec": {"cidrs": ["10.0.0.0/24", "fd00::/112"]}}),
                &[],
            ),
            (
                json!({"spec": {"cidrs": ["10.0.0.0/24", "10.1.0.0/24"]}}),
                &["spec.cidrs: Invalid"],
            ),
            (
                json!({"spec": {"cidrs": ["10.1.0.0/24"]}}),
                &["spec.cidrs[0]: Invalid"],
            ),
        ]);
    }

    #[test]
    fn an_address_is_its_own_name_and_keeps_its_parent() {
        let address = json!({"metadata": {"name": "fd00::1"}, "spec": {"parentRef": {"resource": "services", "name": "a"}}});
        let sample = Sample::new("networking.k8s.io/v1 ipaddresses", address);
        sample.check_creates(&[(
            json!({"metadata": {"name": "fd00:0::1"}}),
            &["metadata.name: Invalid"],
        )]);
        sample.check_updates(&[(
            json!({"spec": {"parentRef": {"name": "b"}}}),
            &["spec.parentRef: Invalid"],
        )]);
    }

    #[test]
    fn a_status_update_changes_no_metadata_but_the_name_prefix() {
        let sample = Sample::new(
            "networking.k8s.io/v1 servicecidrs status",
            json!({"spec": {"cidrs": ["192.0.2.0/24"]}}),
        );
        let updated =
            sample.updated(json!({"metadata": {"generateName": "a-", "labels": {"a": "b"}}}));
        assert_eq!(
            json!([
                updated["metadata"]["generateName"],
                updated["metadata"]["labels"]
            ]),
            json!(["a-", null])
        );
    }
}
