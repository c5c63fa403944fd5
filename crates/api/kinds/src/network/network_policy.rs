//! NetworkPolicy.

use skiff_release::Release;

use super::changes;
use super::formats::{self, PROTOCOLS};
use crate::engine::column;
use crate::engine::defaults::Defaulter;
use crate::engine::metadata::validate_selector;
use crate::{Column, Context, Cursor, Property, Resource, Strategy};

pub(super) const DEFAULTS: &[Defaulter] = &[
    Defaulter::Value("networking.v1.NetworkPolicyPort", "protocol", r#""TCP""#),
    Defaulter::Rule("networking.v1.NetworkPolicySpec", |spec| {
        let types = if spec.at("egress").is_set() {
            &TYPES[..]
        } else {
            &TYPES[..1]
        };
        spec.default("policyTypes", types);
    }),
];

const TYPES: [&str; 2] = ["Ingress", "Egress"];

pub(super) fn resource(release: Release) -> Resource {
    Resource::new(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        "networkpolicies",
        NetworkPolicy,
    )
    .short_names(&["netpol"])
    .properties_if(
        release.has(changes::POLICY_NAME_CHECKED_ONCE),
        &[Property::NameUncheckedOnUpdate],
    )
    .generation(&["spec"])
    .columns([
        Column::name(),
        Column::new("Pod-Selector", "The pods that it isolates.", |policy| {
            column::selector(policy.at("spec.podSelector"))
        }),
        Column::age(),
    ])
}

struct NetworkPolicy;

impl Strategy for NetworkPolicy {
    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        let spec = new.get("spec");
        validate_selector(spec.get("podSelector"));

        let rules = spec
            .get("ingress")
            .items()
            .chain(spec.get("egress").items());
        rules
            .flat_map(|rule| rule.get("ports").items())
            .for_each(validate_port);
        peers(spec).for_each(validate_peer);

        let stored = old.into_iter().flat_map(|old| ranges(old.get("spec")));
        formats::check_new(
            ranges(spec),
            stored.map(Cursor::str),
            formats::legacy_cidr(context.release),
        );

        let types = spec.get("policyTypes");
        if types.len() > TYPES.len() {
            return types.invalid("may not specify more than two policyTypes");
        }
        types.items().for_each(|ty| _ = ty.one_of(&TYPES));
    }

    fn warnings(&self, new: Cursor, _: Option<Cursor>, _: &Context, warnings: &mut Vec<String>) {
        ranges(new.get("spec")).for_each(|range| formats::cidr_warnings(range, warnings));
    }
}

fn peers(spec: Cursor<'_>) -> impl Iterator<Item = Cursor<'_>> {
    let sources = spec.get("ingress").items().map(|rule| rule.get("from"));
    sources
        .chain(spec.get("egress").items().map(|rule| rule.get("to")))
        .flat_map(Cursor::items)
}

/// Those of every block. Exceptions count only beside a range that can be read.
fn ranges(spec: Cursor<'_>) -> impl Iterator<Item = Cursor<'_>> {
    let blocks = peers(spec).map(|peer| peer.get("ipBlock"));
    blocks
        .filter(|block| !block.get("cidr").is_zero())
        .flat_map(|block| {
            let outer = block.get("cidr");
            let is_readable = formats::parse_cidr(outer.str()).is_some();
            let exceptions = block.get("except").items().filter(move |_| is_readable);
            [outer].into_iter().chain(exceptions)
        })
}

fn validate_port(port: Cursor) {
    let first = port.get("port");
    let last = port.get("endPort");
    port.get("protocol").one_of(PROTOCOLS);
    if first.is_set() {
        formats::validate_port_reference(first);
    }

    match first.opt_int() {
        _ if !last.is_set() => {}
        Some(first) => _ = last.between(first.max(1), 65535),
        None => last.invalid("may only be specified when `port` is a number"),
    }
}

fn validate_peer(peer: Cursor) {
    let selectors = [peer.get("podSelector"), peer.get("namespaceSelector")];
    let block = peer.get("ipBlock");
    selectors.into_iter().for_each(validate_selector);
    match (
        selectors.iter().any(|selector| selector.is_set()),
        block.is_set(),
    ) {
        (false, false) => peer.required("must specify a peer"),
        (true, true) => peer.forbidden("may not specify both ipBlock and another peer"),
        _ => {}
    }

    if !block.is_set() || !block.get("cidr").require() {
        return;
    }
    let Some(outer) = formats::parse_cidr(block.get("cidr").str()) else {
        return;
    };

    for except in block.get("except").items() {
        if formats::parse_cidr(except.str()).is_some_and(|inner| {
            !outer.contains(&inner) || inner.prefix_len() == outer.prefix_len()
        }) {
            except.invalid("must be a strict subset of `cidr`");
        }
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::{Value, json};

    use crate::engine::testing::Sample;

    #[test]
    fn types_follow_the_rules_and_ranges_nest() {
        let egress = |rule: Value| json!({"spec": {"egress": [rule]}});
        let sample = Sample::new("networking.k8s.io/v1 networkpolicies", egress(json!({})));
        assert_eq!(
            sample.created()["spec"]["policyTypes"],
            json!(["Ingress", "Egress"])
        );
        sample.check_creates(&[
            (egress(json!({"ports": [{"port": 2, "endPort": 1}]})), &["spec.egress[0].ports[0].endPort: Invalid"]),
            (egress(json!({"to": [{}]})), &["spec.egress[0].to[0]: Required"]),
            (
                egress(json!({"to": [{"ipBlock": {"cidr": "10.0.0.0/8", "except": ["10.1.0.0/16", "10.0.0.0/8"]}}]})),
                &["spec.egress[0].to[0].ipBlock.except[1]: Invalid"],
            ),
        ]);
    }
}
