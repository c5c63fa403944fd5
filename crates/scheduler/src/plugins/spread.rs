//! Topology spread: the filter for `DoNotSchedule`, and the score for `ScheduleAnyway` and the
//! default constraints.

use skiff_chance::{HashMap, HashSet};

use super::Reason;
use super::filters::has_untolerated_taint;
use super::simulation::Simulation;
use super::subject::Subject;
use crate::model::{HOSTNAME_LABEL, Node, Pod, Spread, ZONE_LABEL};
use crate::snapshot::{Candidate, PodCounts, Snapshot};

/// The skews of Kubernetes' default constraints. A larger one makes each pod count for less.
const NODE_SKEW: i32 = 3;
const ZONE_SKEW: i32 = 5;

/// How the pod's peers are spread, for each constraint that must hold.
pub(super) struct Skews<'a> {
    pod: &'a Pod,
    each: Vec<Skew<'a>>,
}

struct Skew<'a> {
    rule: &'a Spread,
    counts: HashMap<&'a str, i64>,
    /// The two lowest counts: a trial changes one domain, so one of them is the lowest of the
    /// others.
    lowest: [i64; 2],
}

impl<'a> Skews<'a> {
    pub(super) fn pre_filter(pod: &'a Pod, snapshot: &'a Snapshot) -> Self {
        let rules = &pod.needs.rules().required_spread;
        let skew = |rule: &'a Spread| {
            let domain = |node: &'a Node| domain(rule, rules, pod, node);
            let mut counts = count(
                &snapshot
                    .pod_index
                    .peers(&pod.metadata.namespace, &rule.label_selector),
                snapshot,
                domain,
            );

            let domains = snapshot
                .candidates(0)
                .filter_map(|candidate| domain(candidate.node));
            for domain in domains {
                counts.entry(domain).or_default();
            }

            let lower = |[first, second]: [i64; 2], count: &i64| {
                [first.min(*count), second.min(first.max(*count))]
            };
            Skew {
                rule,
                lowest: counts.values().fold([i64::MAX; 2], lower),
                counts,
            }
        };

        Self {
            pod,
            each: rules.iter().map(skew).collect(),
        }
    }

    pub(super) fn filter(&self, simulation: Simulation<'_>) -> Option<Reason<'static>> {
        self.each.iter().find_map(
            |Skew {
                 rule,
                 counts,
                 lowest,
             }| {
                let Some(domain) = simulation.candidate.node.label(&rule.topology_key) else {
                    return Some(Reason::SpreadLabel);
                };

                let is_peer = |Pod { metadata, .. }: &Pod| {
                    metadata.namespace == self.pod.metadata.namespace
                        && !metadata.is_deleting()
                        && rule.label_selector.matches(&metadata.labels)
                };
                let before = counts.get(domain).copied().unwrap_or(0);
                let here = before + simulation.count_change(|other| is_peer(other).into());

                // With fewer domains than `minDomains`, the missing ones count as empty.
                let least = if counts.len() < rule.min_domains {
                    0
                } else {
                    here.min(lowest[usize::from(before == lowest[0])])
                };
                (here + i64::from(is_peer(self.pod)) - least > rule.max_skew.into())
                    .then_some(Reason::Spread)
            },
        )
    }
}

/// The node's domain under `rule`, if it takes part. It must have the keys of all of `rules`.
fn domain<'a>(rule: &Spread, rules: &[Spread], pod: &Pod, node: &'a Node) -> Option<&'a str> {
    let takes_part = has_keys(rules, node)
        && (&*rule.node_affinity_policy == "Ignore" || pod.needs.rules().accepts(node))
        && (&*rule.node_taints_policy != "Honor" || !has_untolerated_taint(pod, node));
    node.label(&rule.topology_key).filter(|_| takes_part)
}

fn has_keys(rules: &[Spread], node: &Node) -> bool {
    rules
        .iter()
        .all(|rule| node.label(&rule.topology_key).is_some())
}

fn count<'a>(
    peers: &[&PodCounts],
    snapshot: &'a Snapshot,
    domain: impl Fn(&'a Node) -> Option<&'a str>,
) -> HashMap<&'a str, i64> {
    let mut counts = HashMap::default();
    for (slot, pods) in peers.iter().flat_map(|group| &group.by_slot) {
        if let Some(domain) = snapshot
            .candidate(*slot)
            .and_then(|candidate| domain(candidate.node))
        {
            *counts.entry(domain).or_default() += pods;
        }
    }
    counts
}

/// Favours the domains that hold few of the pod's peers.
pub(super) fn score(
    Subject {
        pod,
        profile,
        snapshot,
    }: Subject<'_>,
    candidates: &[Candidate<'_>],
) -> Vec<i64> {
    let rules = pod.needs.rules();
    let crowding = match (&rules.preferred_spread[..], &rules.required_spread[..]) {
        ([], []) if profile.args.default_spread.is_none() => {
            crowding_by_default(pod, snapshot, candidates)
        }
        ([], _) => Vec::new(),
        (preferred, _) => crowding_by_rules(preferred, pod, snapshot, candidates),
    };
    let crowding: Vec<_> = crowding
        .into_iter()
        .map(|cost| cost.map(|cost| cost.round() as i64))
        .collect();

    let costs = || crowding.iter().flatten();
    let Some((least, most)) = costs().min().zip(costs().max()) else {
        return Vec::new();
    };

    let points = |crowding: i64| {
        if *most == 0 {
            100
        } else {
            (most + least - crowding) * 100 / most
        }
    };

    crowding
        .iter()
        .map(|crowding| crowding.map_or(0, points))
        .collect()
}

/// `None` for a node that lacks one of the keys.
fn crowding_by_rules(
    rules: &[Spread],
    pod: &Pod,
    snapshot: &Snapshot,
    candidates: &[Candidate<'_>],
) -> Vec<Option<f64>> {
    let mut crowding: Vec<_> = candidates
        .iter()
        .map(|candidate| has_keys(rules, candidate.node).then_some(0.0))
        .collect();

    let scored: Vec<_> = candidates
        .iter()
        .copied()
        .filter(|candidate| has_keys(rules, candidate.node))
        .collect();

    for rule in rules {
        let peers = snapshot
            .pod_index
            .peers(&pod.metadata.namespace, &rule.label_selector);

        let (counts, domains) = if &*rule.topology_key == HOSTNAME_LABEL {
            (on_each(&peers, &scored), scored.len())
        } else {
            let counts = count(&peers, snapshot, |node| domain(rule, rules, pod, node));
            let domains = || {
                scored
                    .iter()
                    .filter_map(|candidate| candidate.node.label(&rule.topology_key))
            };
            let each = domains().map(|domain| counts.get(domain).copied().unwrap_or(0));
            (each.collect(), domains().collect::<HashSet<_>>().len())
        };

        let cost = cost(domains, rule.max_skew);
        crowding
            .iter_mut()
            .flatten()
            .zip(counts)
            .for_each(|(total, count)| *total += cost(count));
    }

    crowding
}

/// Most pods come this way, so it works from running tallies where it can.
fn crowding_by_default<'a>(
    pod: &Pod,
    snapshot: &Snapshot,
    candidates: &[Candidate<'a>],
) -> Vec<Option<f64>> {
    let selector = snapshot.pod_index.default_spread_selector(pod);
    let rules = pod.needs.rules();
    if selector.0.is_none() {
        return Vec::new();
    }

    let peers = snapshot.pod_index.peers(&pod.metadata.namespace, &selector);
    let mut by_zone = HashMap::<&str, i64>::default();
    if rules.accepts_any_node() {
        peers
            .iter()
            .flat_map(|it| &it.by_zone)
            .for_each(|(zone, pods)| *by_zone.entry(zone).or_default() += pods);
    } else if peers.iter().any(|group| !group.by_zone.is_empty()) {
        by_zone = count(&peers, snapshot, |node| {
            node.label(ZONE_LABEL).filter(|_| rules.accepts(node))
        });
    }

    // Zones are few, so a list finds them faster than a map. The nodes without one count as one
    // more.
    let mut zones = Vec::<(Option<&str>, i64)>::new();
    let peers_in_zone = |candidate: &Candidate<'a>| {
        let zone = candidate.node.zone.as_deref();
        zones
            .iter()
            .find(|(known, _)| *known == zone)
            .map(|(_, pods)| *pods)
            .unwrap_or_else(|| {
                let pods = zone
                    .and_then(|zone| by_zone.get(zone))
                    .copied()
                    .unwrap_or(0);
                zones.push((zone, pods));
                pods
            })
    };

    let in_zone: Vec<_> = candidates.iter().map(peers_in_zone).collect();
    let node_cost = cost(candidates.len(), NODE_SKEW);
    let zone_cost = cost(zones.len(), ZONE_SKEW);
    let crowding = |((candidate, here), near): ((&Candidate<'_>, i64), i64)| {
        let zone = if candidate.node.zone.is_some() {
            zone_cost(near)
        } else {
            0.0
        };
        let node = if candidate.node.has_hostname {
            node_cost(here)
        } else {
            0.0
        };
        Some(zone + node)
    };

    candidates
        .iter()
        .zip(on_each(&peers, candidates))
        .zip(in_zone)
        .map(crowding)
        .collect()
}

/// Among many domains, one pod more weighs more.
fn cost(domains: usize, max_skew: i32) -> impl Fn(i64) -> f64 {
    let weight = (domains as f64 + 2.0).ln();
    move |pods| pods as f64 * weight + (f64::from(max_skew) - 1.0)
}

/// How many peers each candidate holds.
fn on_each(peers: &[&PodCounts], candidates: &[Candidate<'_>]) -> Vec<i64> {
    // A StatefulSet has a group for each pod, and those are best added up first.
    let (lone, wide): (Vec<_>, Vec<_>) = peers
        .iter()
        .map(|it| &it.by_slot)
        .partition(|slots| slots.len() == 1);
    let mut merged = HashMap::<_, i64>::default();
    lone.into_iter()
        .flatten()
        .for_each(|(slot, pods)| *merged.entry(*slot).or_default() += pods);

    let mut counts = vec![0; candidates.len()];
    let tables = wide
        .into_iter()
        .chain([&merged])
        .filter(|slots| !slots.is_empty());
    for slots in tables {
        for (count, candidate) in counts.iter_mut().zip(candidates) {
            *count += slots.get(&candidate.info.slot).unwrap_or(&0);
        }
    }

    counts
}
