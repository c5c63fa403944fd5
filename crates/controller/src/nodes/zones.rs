//! Decides how fast pods are evicted from unready nodes. When many fail at once, the network is the
//! likelier culprit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use skiff_chance::HashMap;
use skiff_clock::Instant;
use skiff_runtime::{Informer, Key, Queue, Time};

use super::taints;
use super::ticks::Ticks;
use crate::manager::{Manager, Outcome, Reconcile};
use crate::model::{Node, ZONE_LABEL};
use crate::{NodeMonitoring, writes};

pub(super) fn start(manager: &mut Manager, settings: NodeMonitoring, ticks: Ticks) {
    let queue = Queue::default();
    let handler_queue = queue.clone();
    manager
        .shared_informer::<Node>()
        .on_change(move |old, new| {
            let state = |node: &Arc<Node>| {
                (
                    zone(node),
                    node.ready().map(|ready| ready.status),
                    taints::has_eviction_taint(node),
                    counts_for_disruption(node),
                )
            };

            if old.map(state) != new.map(state) {
                // All zones share one pass, which runs at most once a period however many nodes change.
                handler_queue.add_after(
                    Key::cluster("all zones"),
                    ticks.until_tick_after(Instant::now()),
                );
            }
        });

    let controller = Controller {
        nodes: manager.informer(),
        settings,
        last: Mutex::default(),
    };
    manager.run_workers("evacuation in", 1, queue, controller);
}

fn zone(node: &Node) -> String {
    let label = |old, new| {
        node.metadata
            .labels
            .get(old)
            .or(node.metadata.labels.get(new))
            .unwrap_or_default()
    };
    let region = label(
        "failure-domain.beta.kubernetes.io/region",
        "topology.kubernetes.io/region",
    );

    [
        region,
        label("failure-domain.beta.kubernetes.io/zone", ZONE_LABEL),
    ]
    .join("/")
}

fn counts_for_disruption(node: &Node) -> bool {
    node.metadata
        .labels
        .get("node.kubernetes.io/exclude-disruption")
        .is_none()
}

/// For each zone, how many nodes a second may get a `NoExecute` taint. `None` if no node at all is
/// ready: then none is.
fn rates(nodes: &[Arc<Node>], settings: &NodeMonitoring) -> Option<BTreeMap<String, f64>> {
    let mut zones = BTreeMap::<_, (usize, usize)>::new();
    for node in nodes {
        let (total, unready) = zones.entry(zone(node)).or_default();
        *total += usize::from(counts_for_disruption(node));
        *unready += usize::from(counts_for_disruption(node) && !node.is_ready());
    }

    // A zone that is down altogether is evicted from at the normal rate, since other zones can take
    // its pods.
    let rate = |(total, unready): (usize, usize)| {
        let is_partly_disrupted = unready > 2
            && unready < total
            && unready as f64 >= total as f64 * settings.unhealthy_share;
        if !is_partly_disrupted {
            settings.eviction_rate
        } else if total > settings.large_zone {
            settings.secondary_eviction_rate
        } else {
            0.0
        }
    };

    zones
        .values()
        .any(|(total, unready)| unready < total)
        .then(|| {
            zones
                .into_iter()
                .map(|(zone, counts)| (zone, rate(counts)))
                .collect()
        })
}

struct Controller {
    nodes: Informer<Node>,
    settings: NodeMonitoring,
    /// When a node was last tainted in each zone.
    last: Mutex<HashMap<String, Instant>>,
}

impl Reconcile for Controller {
    async fn reconcile(&self, _: Key) -> Outcome {
        self.nodes.caught_up().await?;
        let mut nodes = self.nodes.all();
        let rates = rates(&nodes, &self.settings);
        let mut waits = Vec::new();
        self.last
            .lock()
            .retain(|zone, _| rates.as_ref().is_some_and(|rates| rates.contains_key(zone)));

        // Unready nodes get the taint. While no node at all is ready, they lose it instead.
        nodes.retain(|node| {
            node.ready().is_some()
                && !node.is_ready()
                && taints::has_eviction_taint(node) == rates.is_none()
        });

        nodes.sort_by_key(|node| node.ready().and_then(|ready| ready.last_transition_time));
        for node in nodes {
            let zone = zone(&node);
            if let Some(rates) = &rates {
                // A rate of zero gives no finite pause, and so no eviction.
                let pause = rates
                    .get(&zone)
                    .map(|rate| Duration::try_from_secs_f64(rate.recip()));
                let Some(Ok(pause)) = pause else {
                    continue;
                };

                let wait = self
                    .last
                    .lock()
                    .get(&zone)
                    .and_then(|last| pause.checked_sub(last.elapsed()));
                if let Some(wait) = wait.filter(|wait| !wait.is_zero()) {
                    waits.push(wait);
                    continue;
                }
            }

            if let Some(taints) = taints::corrected(&node, rates.is_some(), Time::now()) {
                writes::patch(
                    self.nodes.api(),
                    &node.metadata,
                    json!({"spec": {"taints": taints}}),
                )
                .await?;
                self.last.lock().insert(zone, Instant::now());
            }
        }

        Ok(waits.into_iter().min().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    #[test]
    fn wide_failures_slow_evacuation_or_stop_it() {
        // A letter a node, for its zone; upper case if it is ready.
        for (nodes, expected) in [
            ("Aaa", Some(vec![0.1])),
            ("aaa", None),
            ("aaaB", Some(vec![0.1, 0.1])),
            ("AAaaaB", Some(vec![0.0, 0.1])),
            ("AAAaaa", Some(vec![0.1])),
            ("AAaaaaa", Some(vec![0.01])),
        ] {
            let node = |letter: char| {
                let ready = json!({"type": "Ready", "status": if letter.is_uppercase() { "True" } else { "Unknown" }});
                fixture(
                    json!({"metadata": {"labels": {ZONE_LABEL: letter.to_ascii_lowercase()}}}),
                    json!({"status": {"conditions": [ready]}}),
                )
            };
            let rates = rates(
                &nodes.chars().map(node).collect::<Vec<_>>(),
                &NodeMonitoring {
                    large_zone: 6,
                    ..NodeMonitoring::default()
                },
            );

            assert_eq!(
                rates.map(|rates| rates.into_values().collect()),
                expected,
                "{nodes}"
            );
        }
    }
}
