//! Endpoints.

use skiff_meta::names;

use super::formats::{self, PROTOCOLS};
use crate::engine::column::{join, or};
use crate::engine::defaults::Defaulter;
use crate::{Column, Context, Cursor, Property, Resource, Strategy};

pub(super) const DEFAULTS: &[Defaulter] = &[Defaulter::Value(
    "core.v1.EndpointPort",
    "protocol",
    r#""TCP""#,
)];

pub(super) fn resource() -> Resource {
    Resource::new("v1", "Endpoints", "endpoints", Endpoints)
        .short_names(&["ep"])
        .stored_under("services/endpoints")
        .properties(&[Property::CreateOnUpdate])
        .deprecated("v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice")
        .columns([
            Column::name(),
            Column::new("Endpoints", "The ready addresses, with ports.", sockets),
            Column::age(),
        ])
}

struct Endpoints;

impl Strategy for Endpoints {
    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        // Stored subsets may stay, even if a laxer rule let them in.
        if old.is_some_and(|old| new.get("subsets").same(old.get("subsets"))) {
            return;
        }

        for subset in new.get("subsets").items() {
            if addresses(subset).next().is_none() {
                subset.required("must specify `addresses` or `notReadyAddresses`");
            }
            for address in addresses(subset) {
                let ip = address.get("ip");
                _ = ip.check(formats::legacy_ip(context.release)) && ip.check(formats::routable_ip);
                address.get("hostname").check_if_given(names::dns_label);
                if address.get("nodeName").is_set() {
                    address.get("nodeName").check(names::dns_subdomain);
                }
            }
            subset
                .get("ports")
                .items()
                .for_each(|port| validate_port(port, subset.get("ports").len()));
        }
    }

    fn warnings(&self, new: Cursor, _: Option<Cursor>, _: &Context, warnings: &mut Vec<String>) {
        new.get("subsets")
            .items()
            .flat_map(addresses)
            .for_each(|address| formats::ip_warnings(address.get("ip"), warnings));
    }
}

fn addresses(subset: Cursor<'_>) -> impl Iterator<Item = Cursor<'_>> {
    subset
        .get("addresses")
        .items()
        .chain(subset.get("notReadyAddresses").items())
}

/// One of `count` ports of a Service or of its endpoints.
pub(super) fn validate_port(port: Cursor, count: usize) {
    if count > 1 || port.get("name").is_set() {
        port.get("name").require_valid(names::dns_label);
    }
    port.get("port").between(1, 65535);
    port.get("protocol").one_of(PROTOCOLS);
    if port.get("appProtocol").is_set() {
        port.get("appProtocol").check(names::qualified_name);
    }
}

fn sockets(endpoints: Cursor) -> String {
    let subsets = endpoints.get("subsets");
    if !subsets.is_set() {
        return "<none>".into();
    }

    let ready = subsets
        .items()
        .filter(|subset| subset.get("addresses").is_set());
    let count = |subset: Cursor| {
        subset
            .get("addresses")
            .len()
            .saturating_mul(subset.get("ports").len().max(1))
    };
    let all = ready.clone().flat_map(|subset| {
        let ports = (0..subset.get("ports").len().max(1))
            .map(move |index| subset.get("ports").index(index).get("port").opt_int());
        ports.flat_map(move |port| {
            subset
                .get("addresses")
                .items()
                .map(move |address| (address.get("ip").str(), port))
        })
    });

    let shown = all.map(|socket| match socket {
        (address, None) => address.into(),
        (address, Some(port)) if address.contains(':') => format!("[{address}]:{port}"),
        (address, Some(port)) => format!("{address}:{port}"),
    });
    abridged(shown, ready.map(count).sum(), "")
}

/// The first three of `count` items, and how many are left out.
pub(super) fn abridged(
    items: impl Iterator<Item = impl AsRef<str>>,
    count: usize,
    fallback: &str,
) -> String {
    let shown = or(join(items.take(3), ","), fallback);
    if count > 3 {
        format!("{shown} + {} more...", count - 3)
    } else {
        shown
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use super::*;
    use crate::engine::testing::Sample;

    #[test]
    fn addresses_must_be_routable_and_are_shown_abridged() {
        let ports = json!([{"name": "a", "port": 1}, {"name": "b", "port": 2}]);
        let subset = json!({"addresses": [{"ip": "192.0.2.1"}, {"ip": "fd00::1"}], "ports": ports});
        let sample = Sample::new("v1 endpoints", json!({"subsets": [subset]}));
        let shown = sockets(Cursor::new(&sample.created(), &resource().kind.ty));
        assert_eq!(shown, "192.0.2.1:1,[fd00::1]:1,192.0.2.1:2 + 1 more...");
        sample.check_creates(&[
            (
                json!({"subsets": [{"ports": [{"port": 0}]}]}),
                &["subsets[0]: Required", "subsets[0].ports[0].port: Invalid"],
            ),
            (
                json!({"subsets": [{"addresses": [{"ip": "127.0.0.1"}]}]}),
                &["subsets[0].addresses[0].ip: Invalid"],
            ),
        ]);
    }
}
