//! Hints that let proxies keep traffic within a zone or a node.

use std::collections::BTreeMap;
use std::sync::Arc;

use skiff_meta::Quantity;
use skiff_release::{Gate, Release};
use skiff_runtime::Text;

use super::model::{Endpoint, Hints, Named};
use crate::model::{Node, ZONE_LABEL};

/// No endpoint may get more than this multiple of an even share of the traffic.
const OVERLOAD: f64 = 1.2;

fn hint(endpoint: &mut Endpoint, zone: Option<Text>, node: Option<Text>) {
    let [for_zones, for_nodes] =
        [zone, node].map(|name| Vec::from_iter(name.map(|name| Named { name })));
    endpoint.hints = Some(Box::new(Hints {
        for_zones,
        for_nodes,
    }))
    .filter(|hints| **hints != Hints::default());
}

/// Follows `spec.trafficDistribution`.
pub(super) fn prefer(distribution: &str, release: Release, ready: Vec<&mut Endpoint>) {
    if distribution != "PreferClose" && !release.on(Gate::PreferSameTrafficDistribution) {
        return;
    }

    for endpoint in ready {
        match distribution {
            "PreferClose" | "PreferSameZone" => hint(endpoint, endpoint.zone.clone(), None),
            "PreferSameNode" => hint(endpoint, endpoint.zone.clone(), endpoint.node_name.clone()),
            _ => {}
        }
    }
}

/// The allocatable CPU of the ready workers by zone. Empty if one of them has no zone or no CPU.
pub(super) fn cpu_by_zone(nodes: &[Arc<Node>]) -> BTreeMap<Text, f64> {
    let is_worker = |node: &Node| {
        ["control-plane", "master"].iter().all(|role| {
            node.metadata
                .labels
                .get(&format!("node-role.kubernetes.io/{role}"))
                .is_none()
        })
    };

    let mut zones = BTreeMap::new();
    let workers = nodes
        .iter()
        .filter(|node| node.is_ready() && is_worker(node));
    for node in workers {
        let cpu = node
            .status
            .allocatable
            .cpu
            .parse()
            .map_or(0, Quantity::milli);
        match (node.metadata.labels.get(ZONE_LABEL), cpu) {
            (Some(zone), cpu @ 1..) => *zones.entry(zone.into()).or_default() += cpu as f64,
            _ => return BTreeMap::new(),
        }
    }

    zones
}

/// Gives each zone endpoints in proportion to its CPU, its own first. Without enough for that,
/// there are no hints.
pub(super) fn balance(cpu: &BTreeMap<Text, f64>, mut ready: Vec<&mut Endpoint>) {
    let each = ready.len() as f64 / cpu.values().sum::<f64>();
    let least = |cpu: &f64| (cpu * each / OVERLOAD).ceil().max(1.0) as usize;
    if cpu.len() < 2
        || cpu.values().map(least).sum::<usize>() > ready.len()
        || ready.iter().any(|it| it.zone.is_none())
    {
        return;
    }

    // For each zone, how many endpoints it has beyond its fair share.
    let mut surplus: BTreeMap<_, _> = cpu
        .iter()
        .map(|(zone, cpu)| (Some(zone.clone()), -cpu * each))
        .collect();
    for endpoint in ready.iter() {
        *surplus.entry(endpoint.zone.clone()).or_default() += 1.0;
    }

    for endpoint in &mut ready {
        let own = surplus[&endpoint.zone];
        let mut zone = endpoint.zone.clone();
        if let Some((neediest, lack)) = surplus
            .iter_mut()
            .min_by(|a, b| a.1.total_cmp(b.1))
            .filter(|(_, lack)| own >= 0.5 && **lack <= -0.5)
        {
            *lack += 1.0;
            zone = neediest.clone();
            surplus.insert(endpoint.zone.clone(), own - 1.0);
        }
        hint(endpoint, zone, None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zones_get_endpoints_by_their_cpu() {
        for (cpu, zones, expected) in [
            ([1.0, 1.0], "ab", "ab"),
            ([1.0, 1.0], "aaab", "baab"),
            ([1.0, 1.0], "aab", ""),
            ([3.0, 1.0], "aabb", "aaab"),
        ] {
            let mut endpoints: Vec<_> = zones
                .chars()
                .map(|zone| Endpoint {
                    zone: Some(zone.to_string().into()),
                    ..Endpoint::default()
                })
                .collect();
            balance(
                &["a".into(), "b".into()].into_iter().zip(cpu).collect(),
                endpoints.iter_mut().collect(),
            );

            let hinted: String = endpoints
                .iter()
                .filter_map(|it| Some(&*it.hints.as_ref()?.for_zones[0].name))
                .collect();
            assert_eq!(hinted, expected, "{cpu:?} {zones}");
        }
    }

    #[test]
    fn the_newer_preferences_need_their_gate() {
        for (distribution, is_on, expected) in [
            ("PreferClose", false, Some((1, 0))),
            ("PreferSameZone", true, Some((1, 0))),
            ("PreferSameNode", true, Some((1, 1))),
            ("PreferSameNode", false, None),
        ] {
            let release = Release::of(skiff_release::Version::V1_34)
                .with(Gate::PreferSameTrafficDistribution, is_on);
            let mut endpoint = Endpoint {
                zone: Some("a".into()),
                node_name: Some("n".into()),
                ..Endpoint::default()
            };
            prefer(distribution, release, vec![&mut endpoint]);

            let counts = endpoint
                .hints
                .map(|hints| (hints.for_zones.len(), hints.for_nodes.len()));
            assert_eq!(counts, expected, "{distribution}");
        }
    }
}
