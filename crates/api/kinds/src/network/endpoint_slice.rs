//! EndpointSlice.

use std::collections::HashSet;

use skiff_meta::names::{self, Rule};
use skiff_release::Release;

use super::endpoints::abridged;
use super::formats::{self, PROTOCOLS};
use crate::engine::defaults::Defaulter;
use crate::{Column, Context, Cursor, Editor, Property, Resource, Strategy};

pub(super) const DEFAULTS: &[Defaulter] = &[
    Defaulter::Value("discovery.v1.EndpointPort", "name", r#""""#),
    Defaulter::Value("discovery.v1.EndpointPort", "protocol", r#""TCP""#),
];

pub(super) fn resource() -> Resource {
    Resource::new(
        "discovery.k8s.io/v1",
        "EndpointSlice",
        "endpointslices",
        EndpointSlice,
    )
    .generation(&["addressType", "endpoints", "ports", "metadata.labels"])
    .properties(&[Property::CountsDroppedFields])
    .columns([
        Column::name(),
        Column::text("AddressType", "IPv4, IPv6 or FQDN.", "addressType", ""),
        Column::new("Ports", "The ports of each endpoint.", |slice| {
            let shown = |port: Cursor| {
                port.get("port").opt_int().map_or_else(
                    || port.get("name").str().into(),
                    |number| number.to_string(),
                )
            };
            abridged(
                slice.get("ports").items().map(shown),
                slice.get("ports").len(),
                "<unset>",
            )
        }),
        Column::new("Endpoints", "The addresses.", |slice| {
            abridged(
                addresses(slice).map(Cursor::str),
                addresses(slice).count(),
                "<unset>",
            )
        }),
        Column::age(),
    ])
}

fn addresses(slice: Cursor<'_>) -> impl Iterator<Item = Cursor<'_>> {
    slice
        .get("endpoints")
        .items()
        .flat_map(|endpoint| endpoint.get("addresses").items())
}

struct EndpointSlice;

impl Strategy for EndpointSlice {
    fn prepare_create(&self, new: &mut Editor, _: &Context) {
        // Only the removed beta API could write this field.
        new.items("endpoints")
            .for_each(|mut endpoint| endpoint.clear("deprecatedTopology"));
    }

    fn prepare_update(&self, new: &mut Editor, old: Cursor, context: &Context) {
        if !new.at("endpoints").same(old.get("endpoints")) {
            self.prepare_create(new, context);
        }
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        let ty = new.get("addressType");
        ty.require_one_of(&["FQDN", "IPv4", "IPv6"]);
        if let Some(old) = old {
            ty.immutable(old.get("addressType"));
        }

        let is_changed = old.is_none_or(|old| !new.get("endpoints").same(old.get("endpoints")));
        if is_changed && new.get("endpoints").at_most(1000) {
            new.get("endpoints")
                .items()
                .for_each(|endpoint| validate_endpoint(endpoint, ty.str(), context.release));
        }

        if new.get("ports").at_most(20_000) {
            let mut seen = HashSet::new();
            for port in new.get("ports").items() {
                port.get("name").check_if_given(names::dns_label);
                port.get("name").unique(&mut seen);
                port.get("protocol").one_of(PROTOCOLS);
                check_if_set(port.get("appProtocol"), names::qualified_name);
            }
        }
    }

    fn warnings(&self, new: Cursor, old: Option<Cursor>, _: &Context, warnings: &mut Vec<String>) {
        if new.get("addressType").str() != "FQDN" {
            addresses(new).for_each(|address| formats::ip_warnings(address, warnings));
        } else if old.is_none() {
            warnings.push("spec.addressType: FQDN endpoints are deprecated".into());
        }
    }
}

fn check_if_set(field: Cursor, rule: Rule) {
    if field.is_set() {
        field.check(rule);
    }
}

fn validate_endpoint(endpoint: Cursor, ty: &str, release: Release) {
    let addresses = endpoint.get("addresses");
    _ = addresses.require() && addresses.at_most(100);
    addresses
        .items()
        .for_each(|address| validate_address(address, addresses, ty, release));
    check_if_set(endpoint.get("nodeName"), names::dns_subdomain);
    check_if_set(endpoint.get("hostname"), names::dns_label);

    for (path, rule) in [
        ("hints.forZones", names::label_value as Rule),
        ("hints.forNodes", names::dns_subdomain),
    ] {
        if !endpoint.at(path).at_most(8) {
            break;
        }
        let mut seen = HashSet::new();
        for hint in endpoint.at(path).items() {
            hint.get("name").unique(&mut seen);
            hint.get("name").check(rule);
        }
    }
}

fn validate_address(address: Cursor, list: Cursor, ty: &str, release: Release) {
    match ty {
        "IPv4" | "IPv6"
            if address.check(if ty == "IPv6" {
                formats::canonical_ip
            } else {
                formats::legacy_ip(release)
            }) =>
        {
            if formats::parse_ip(address.str()).is_some_and(|ip| ip.is_ipv6() != (ty == "IPv6")) {
                address
                    .placed(list)
                    .invalid(format_args!("must be an {ty} address"));
            }
            address.check(formats::routable_ip);
        }
        "FQDN" if address.require() => {
            let name = address.str().strip_suffix('.').unwrap_or(address.str());
            if address.check_text(name, names::dns_subdomain) && !name.contains('.') {
                address.invalid("should be a domain with at least two segments separated by dots");
            }
            name.split('.')
                .all(|label| address.check_text(label, names::dns_label));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn addresses_match_the_type_and_labels_count_as_a_change() {
        let slice = json!({"addressType": "IPv4", "endpoints": [{"addresses": ["192.0.2.1"]}]});
        let sample = Sample::new("discovery.k8s.io/v1 endpointslices", slice);
        assert_eq!(
            sample.updated(json!({"metadata": {"labels": {"a": "b"}}}))["metadata"]["generation"],
            2
        );
        sample.check_creates(&[(json!({"ports": [{}, {}]}), &["ports[1].name: Duplicate"])]);
        sample.check_creates(&[(
            json!({"addressType": "IPv6"}),
            &["endpoints[0].addresses: Invalid"],
        )]);
        sample.check_updates(&[(json!({"addressType": "IPv6"}), &["addressType: Invalid"])]);
        let dropped =
            json!({"endpoints": [{"addresses": ["192.0.2.1"], "deprecatedTopology": {"a": "b"}}]});
        assert_eq!(sample.updated(dropped)["metadata"]["generation"], 2);
    }
}
