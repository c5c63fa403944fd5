//! Decides on which nodes a DaemonSet needs a pod, which pods must go, and its status.

use std::sync::Arc;

use skiff_runtime::{Text, Time};

use super::model::{DaemonSet, Fit, Status};
use crate::model::Pod;

/// One node, as one DaemonSet sees it.
pub(super) struct Site {
    pub(super) node: Text,
    pub(super) fit: Fit,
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

pub(super) struct Survey<'a> {
    pub(super) set: &'a DaemonSet,
    pub(super) hash: &'a str,
    pub(super) sites: &'a [Site],
    pub(super) now: Time,
}

impl Survey<'_> {
    pub(super) fn plan(&self) -> Plan {
        let mut plan = Plan::default();
        let strategy = &self.set.spec.update_strategy;
        if self.set.metadata.is_deleting() {
            return plan;
        }
        self.sites
            .iter()
            .for_each(|site| self.populate(site, &mut plan));
        if plan.create.is_empty() && plan.delete.is_empty() && !strategy.waits_for_deletion() {
            let desired = self.wanted().count() as i64;
            let unavailable = strategy
                .rolling_update
                .as_ref()
                .map_or(0, |rolling| rolling.max_unavailable.rounded_up(desired));
            match strategy.max_surge(desired) {
                0 => self.roll(unavailable.max(1), &mut plan),
                surge => self.surge(surge, &mut plan),
            }
        }
        plan
    }

    fn wanted(&self) -> impl Iterator<Item = &Site> {
        self.sites.iter().filter(|site| site.fit == Fit::Wanted)
    }

    fn is_available(&self, pod: &Pod) -> bool {
        pod.is_available(self.set.spec.min_ready_seconds, self.now)
    }

    /// The first updated pod and the first outdated one, of those that run.
    fn new_and_old<'s>(&self, site: &'s Site) -> [Option<&'s Arc<Pod>>; 2] {
        [true, false].map(|updated| {
            site.pods
                .iter()
                .find(|pod| pod.is_active() && self.set.is_updated(pod, self.hash) == updated)
        })
    }

    fn populate(&self, site: &Site, plan: &mut Plan) {
        let staying = || site.pods.iter().filter(|pod| !pod.metadata.is_deleting());
        if site.fit == Fit::Unfit {
            return plan.delete.extend(staying().cloned());
        }
        plan.replace.extend(
            staying()
                .filter(|pod| pod.has_ended())
                .map(|pod| (site.node.clone(), pod.clone())),
        );
        let surges = self.set.spec.update_strategy.max_surge(1) > 0;
        let kept = match self.new_and_old(site) {
            _ if !surges => [site.pods.iter().find(|pod| pod.is_active()), None],
            [Some(new), Some(old)] if !old.is_ready() || self.is_available(new) => {
                [Some(new), None]
            }
            both => both,
        };
        let is_kept = |pod: &Arc<Pod>| kept.iter().flatten().any(|kept| Arc::ptr_eq(kept, pod));
        plan.delete.extend(
            site.pods
                .iter()
                .filter(|pod| pod.is_active() && !is_kept(pod))
                .cloned(),
        );
        // Without a surge, two pods never run on one node, not even while one of them stops.
        let holds_place = |pod: &Arc<Pod>| {
            if pod.metadata.is_deleting() {
                !surges && !pod.has_ended()
            } else {
                true
            }
        };
        if site.fit == Fit::Wanted && !site.pods.iter().any(holds_place) {
            plan.create.push(site.node.clone());
        }
    }

    /// Deletes outdated pods while no more than `limit` nodes are without an available one.
    fn roll(&self, mut limit: i64, plan: &mut Plan) {
        let mut candidates = Vec::new();
        for site in self
            .sites
            .iter()
            .filter(|site| site.fit == Fit::Wanted || !site.pods.is_empty())
        {
            match self.new_and_old(site) {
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
        for site in self.sites {
            match self.new_and_old(site) {
                [Some(_), Some(_)] => limit -= 1,
                [None, Some(old)] if site.fit != Fit::Wanted => plan
                    .delete
                    .extend(self.is_available(old).then(|| old.clone())),
                [None, Some(old)] if self.is_available(old) => candidates.push(site.node.clone()),
                [None, Some(_)] => plan.create.push(site.node.clone()),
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
        let first = |site: &'_ Site| {
            site.pods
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
                .sites
                .iter()
                .filter(|site| site.fit != Fit::Wanted)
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

    /// A word a node: `N`ew and `O`ld pods (lower case if unready), `t`erminating, `f`ailed; `?` tolerated, `!` unfit.
    fn check(rolling: &Value, nodes: &str, expected: &str) {
        let set = fixture(json!({}), json!({"spec": {"updateStrategy": rolling}}));
        let site = |(index, word): (usize, &str)| {
            let pod = |letter: char| {
                let labels = json!({REVISION_LABEL: letter.to_ascii_lowercase()});
                let metadata = json!({"name": format!("{letter}{index}"), "labels": labels, "deletionTimestamp": (letter == 't').then_some(Time(0))});
                let ready = json!({"type": "Ready", "status": if letter.is_uppercase() { "True" } else { "False" }});
                fixture(
                    json!({"metadata": metadata}),
                    json!({"status": {"phase": if letter == 'f' { "Failed" } else { "Running" }, "conditions": [ready]}}),
                )
            };
            let fit = [('!', Fit::Unfit), ('?', Fit::Tolerated)]
                .into_iter()
                .find(|(sign, _)| word.contains(*sign));
            let pods = word
                .chars()
                .filter(char::is_ascii_alphabetic)
                .map(pod)
                .collect();
            Site {
                node: index.to_string().into(),
                fit: fit.map_or(Fit::Wanted, |(_, fit)| fit),
                pods,
            }
        };
        let sites: Vec<_> = nodes.split(' ').enumerate().map(site).collect();
        let plan = Survey {
            set: &set,
            hash: "n",
            sites: &sites,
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
