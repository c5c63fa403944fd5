//! Decides on which nodes a DaemonSet needs a pod, which pods must go, and its status.

use std::sync::Arc;

use skiff_runtime::{Text, Time};

use super::model::{DaemonSet, Eligibility, Status};
use crate::model::Pod;

/// One node, as one DaemonSet sees it.
pub(super) struct NodePods {
    pub(super) node: Text,
    pub(super) eligibility: Eligibility,
    /// Bound ones first, then oldest first.
    pub(super) pods: Vec<Arc<Pod>>,
}

#[derive(Default)]
pub(super) struct Plan {
    pub(super) create: Vec<Text>,
    pub(super) delete: Vec<Arc<Pod>>,
    /// Those that have ended. Their replacements may well end too, so they go with a back-off.
    pub(super) replace: Vec<(Text, Arc<Pod>)>,
}

pub(super) struct Planner<'a> {
    pub(super) set: &'a DaemonSet,
    pub(super) hash: &'a str,
    pub(super) nodes: &'a [NodePods],
    pub(super) now: Time,
}

impl Planner<'_> {
    pub(super) fn plan(&self) -> Plan {
        let mut plan = Plan::default();
        let strategy = &self.set.spec.update_strategy;
        if self.set.metadata.is_deleting() {
            return plan;
        }

        for on_node in self.nodes {
            self.manage_node(on_node, &mut plan);
        }

        // An update goes on only once every node has the pods that it should.
        if plan.create.is_empty() && plan.delete.is_empty() && !strategy.waits_for_deletion() {
            let desired = self.wanted().count() as i64;
            let unavailable = strategy
                .rolling_update
                .as_ref()
                .map_or(0, |rolling| rolling.max_unavailable.rounded_up(desired));
            match strategy.max_surge(desired) {
                0 => self.rolling_update(unavailable.max(1), &mut plan),
                surge => self.surge(surge, &mut plan),
            }
        }

        plan
    }

    fn wanted(&self) -> impl Iterator<Item = &NodePods> {
        self.nodes
            .iter()
            .filter(|on_node| on_node.eligibility == Eligibility::ShouldRun)
    }

    fn is_available(&self, pod: &Pod) -> bool {
        pod.is_available(self.set.spec.min_ready_seconds, self.now)
    }

    /// The first updated pod and the first outdated one, of those that run.
    fn new_and_old<'s>(&self, on_node: &'s NodePods) -> [Option<&'s Arc<Pod>>; 2] {
        [true, false].map(|updated| {
            on_node
                .pods
                .iter()
                .find(|pod| pod.is_active() && self.set.is_updated(pod, self.hash) == updated)
        })
    }

    /// Gives the node one pod, or two during a surge, whatever their revisions.
    fn manage_node(&self, on_node: &NodePods, plan: &mut Plan) {
        let staying = || {
            on_node
                .pods
                .iter()
                .filter(|pod| !pod.metadata.is_deleting())
        };
        if on_node.eligibility == Eligibility::MustNotRun {
            return plan.delete.extend(staying().cloned());
        }

        plan.replace.extend(
            staying()
                .filter(|pod| pod.has_ended())
                .map(|pod| (on_node.node.clone(), pod.clone())),
        );

        let surges = self.set.spec.update_strategy.max_surge(1) > 0;
        let kept = match self.new_and_old(on_node) {
            _ if !surges => [on_node.pods.iter().find(|pod| pod.is_active()), None],
            [Some(new), Some(old)] if !old.is_ready() || self.is_available(new) => {
                [Some(new), None]
            }
            both => both,
        };
        let is_kept = |pod: &Arc<Pod>| kept.iter().flatten().any(|kept| Arc::ptr_eq(kept, pod));
        plan.delete.extend(
            on_node
                .pods
                .iter()
                .filter(|pod| pod.is_active() && !is_kept(pod))
                .cloned(),
        );

        // Without a surge, two pods never run on one node, not even while one of them stops.
        let holds_place =
            |pod: &Arc<Pod>| !pod.metadata.is_deleting() || !surges && !pod.has_ended();
        if on_node.eligibility == Eligibility::ShouldRun && !on_node.pods.iter().any(holds_place) {
            plan.create.push(on_node.node.clone());
        }
    }

    /// Deletes outdated pods while no more than `limit` nodes are without an available one.
    fn rolling_update(&self, mut limit: i64, plan: &mut Plan) {
        let mut candidates = Vec::new();
        for on_node in self.nodes.iter().filter(|on_node| {
            on_node.eligibility == Eligibility::ShouldRun || !on_node.pods.is_empty()
        }) {
            match self.new_and_old(on_node) {
                [Some(new), None] if self.is_available(new) => continue,
                [None, Some(old)] if self.is_available(old) => {
                    candidates.push(old.clone());
                    continue;
                }
                [None, Some(old)] => plan.delete.push(old.clone()),
                _ => {}
            }
            limit -= 1;
        }

        plan.delete.extend(
            candidates
                .into_iter()
                .take(usize::try_from(limit).unwrap_or(0)),
        );
    }

    /// Starts updated pods beside outdated ones, on up to `limit` nodes at a time.
    fn surge(&self, mut limit: i64, plan: &mut Plan) {
        let mut candidates = Vec::new();
        for on_node in self.nodes {
            match self.new_and_old(on_node) {
                [Some(_), Some(_)] => limit -= 1,
                [None, Some(old)] if on_node.eligibility != Eligibility::ShouldRun => plan
                    .delete
                    .extend(self.is_available(old).then(|| old.clone())),
                [None, Some(old)] if self.is_available(old) => {
                    candidates.push(on_node.node.clone())
                }
                [None, Some(_)] => plan.create.push(on_node.node.clone()),
                [_, None] => {}
            }
        }

        plan.create.extend(
            candidates
                .into_iter()
                .take(usize::try_from(limit).unwrap_or(0)),
        );
    }

    pub(super) fn status(&self) -> Status {
        let first = |on_node: &'_ NodePods| {
            on_node
                .pods
                .iter()
                .find(|pod| !(pod.has_ended() && pod.metadata.is_deleting()))
                .cloned()
        };
        let count = |test: &dyn Fn(&Pod) -> bool| {
            self.wanted()
                .filter_map(first)
                .filter(|pod| test(pod))
                .count() as i64
        };

        let desired = self.wanted().count() as i64;
        let available = count(&|pod| self.is_available(pod));
        Status {
            observed_generation: self.set.metadata.generation,
            desired_number_scheduled: desired,
            current_number_scheduled: count(&|_| true),
            updated_number_scheduled: count(&|pod| self.set.is_updated(pod, self.hash)),
            number_misscheduled: self
                .nodes
                .iter()
                .filter(|on_node| on_node.eligibility != Eligibility::ShouldRun)
                .filter_map(first)
                .count() as i64,
            number_ready: count(&Pod::is_ready),
            number_available: available,
            number_unavailable: desired - available,
            collision_count: self.set.status.collision_count,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixture;
    use crate::history::REVISION_LABEL;

    /// A word a node: `N`ew and `O`ld pods (lower case if unready), `t`erminating, `f`ailed; `?`
    /// tolerated, `!` unfit.
    fn check(rolling: &Value, nodes: &str, expected: &str) {
        let set = fixture(json!({}), json!({"spec": {"updateStrategy": rolling}}));
        let on_node = |(index, word): (usize, &str)| {
            let pod = |letter: char| {
                let labels = json!({REVISION_LABEL: letter.to_ascii_lowercase()});
                let metadata = json!({"name": format!("{letter}{index}"), "labels": labels, "deletionTimestamp": (letter == 't').then_some(Time(0))});
                let ready = json!({"type": "Ready", "status": if letter.is_uppercase() { "True" } else { "False" }});
                fixture(
                    json!({"metadata": metadata}),
                    json!({"status": {"phase": if letter == 'f' { "Failed" } else { "Running" }, "conditions": [ready]}}),
                )
            };

            let eligibility = [
                ('!', Eligibility::MustNotRun),
                ('?', Eligibility::MayKeepRunning),
            ]
            .into_iter()
            .find(|(sign, _)| word.contains(*sign));

            let pods = word
                .chars()
                .filter(char::is_ascii_alphabetic)
                .map(pod)
                .collect();

            NodePods {
                node: index.to_string().into(),
                eligibility: eligibility
                    .map_or(Eligibility::ShouldRun, |(_, eligibility)| eligibility),
                pods,
            }
        };

        let parsed: Vec<_> = nodes.split(' ').enumerate().map(on_node).collect();
        let plan = Planner {
            set: &set,
            hash: "n",
            nodes: &parsed,
            now: Time(100),
        }
        .plan();
        let gone = plan
            .delete
            .iter()
            .chain(plan.replace.iter().map(|(_, pod)| pod))
            .map(|pod| format!("-{}", pod.metadata.name));

        let steps: Vec<_> = plan
            .create
            .iter()
            .map(|node| format!("+{node}"))
            .chain(gone)
            .collect();
        assert_eq!(steps.join(" "), expected, "{rolling} {nodes}");
    }

    #[test]
    fn each_fitting_node_gets_one_pod_and_updates_keep_their_limits() {
        let one = json!({"rollingUpdate": {"maxUnavailable": 1}});
        let half = json!({"rollingUpdate": {"maxUnavailable": "50%"}});
        let surge = json!({"rollingUpdate": {"maxSurge": 1}});
        for (strategy, nodes, expected) in [
            (&one, ". N ? ! t", "+0"),
            (&one, "?N !N Nn f", "-N1 -n2 -f3"),
            (&one, "O O O", "-O0"),
            (&one, "n O O", ""),
            (&one, "t O O", ""),
            (&one, "O o o", "-o1 -o2"),
            (&half, "O O O", "-O0 -O1"),
            (&json!({"type": "OnDelete"}), "O o .", "+2"),
            (&surge, "O O O", "+0"),
            (&surge, "On O o", "+2"),
            (&surge, "ON O O", "-O0"),
            (&surge, "t N", "+0"),
        ] {
            check(strategy, nodes, expected);
        }
    }
}
