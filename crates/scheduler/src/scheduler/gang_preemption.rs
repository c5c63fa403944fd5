//! Makes room for a whole PodGroup, anywhere in the cluster.

use std::sync::Arc;

use skiff_runtime::Text;

use super::Scheduler;
use super::gangs::{Gang, Trial};
use crate::cycle;
use crate::model::Pod;
use crate::preemption::Nomination;
use crate::victims::Victim;

/// The pods of one victim, each with its node.
type Removed = Vec<(Arc<Pod>, Text)>;

impl Scheduler {
    /// Nominates nodes for the group's pods if removing others lets it in. Says what it has found.
    pub(super) fn preempt_for_gang(&mut self, gang: &Gang) -> String {
        if gang.waiting[0].unbound().never_preempts {
            return "not eligible due to preemptionPolicy=Never.".into();
        }
        if self.gang_awaits_victims(gang) {
            return "ongoing preemption on nominated nodes".into();
        }

        let lower = self.victims_below(gang.group.priority());
        if lower.is_empty() {
            self.nominate_gang(gang, &Trial::default(), Vec::new());
            return "No preemption victims found for incoming preemptor".into();
        }

        // All lower pods make way, and then as many come back as leave the group its places.
        lower.iter().for_each(|removed| self.take_out(removed));
        let trial = self.try_gang(gang);

        let mut victims = Vec::new();
        for removed in lower {
            self.put_back(&removed);
            if trial.obstacle.is_none() && !self.leaves_room(&removed, &trial) {
                self.take_out(&removed);
                victims.push(removed);
            }
        }

        self.undo(&trial);
        victims.iter().for_each(|removed| self.put_back(removed));

        if let Some(obstacle) = trial.obstacle {
            self.nominate_gang(gang, &Trial::default(), Vec::new());
            return obstacle;
        }

        let victims: Vec<_> = victims.into_iter().flatten().map(|(pod, _)| pod).collect();
        let outcome = format!(
            "found a placement for podgroup, preempting {} victims",
            victims.len()
        );
        self.nominate_gang(gang, &trial, victims);
        outcome
    }

    fn gang_awaits_victims(&self, gang: &Gang) -> bool {
        let members = gang
            .waiting
            .iter()
            .filter_map(|pod| self.waiting.get(&pod.metadata.key()));
        let mut nominations = members.filter_map(|it| it.nomination.as_ref());
        nominations.any(|it| it.awaits_victims(&self.snapshot, gang.group.priority()))
    }

    fn victims_below(&self, priority: i32) -> Vec<Removed> {
        let snapshot = &self.snapshot;
        let pods = snapshot
            .candidates(0)
            .flat_map(|it| it.info.pods_below(priority));

        let with_node = |pod: &Arc<Pod>| {
            snapshot
                .placed_as(pod)
                .map(|(pod, node)| (pod.clone(), node.clone()))
        };
        let victims = Victim::all_of(pods.collect(), snapshot);
        victims
            .iter()
            .map(|it| it.pods().filter_map(with_node).collect())
            .collect()
    }

    fn take_out(&mut self, removed: &Removed) {
        for (pod, _) in removed {
            self.snapshot.retract(&pod.metadata.uid);
        }
    }

    fn put_back(&mut self, removed: &Removed) {
        for (pod, node) in removed {
            self.snapshot.place(pod, node);
        }
    }

    /// Whether the trial's pods still fit where they are, now that `returned` is back.
    fn leaves_room(&mut self, returned: &Removed, trial: &Trial) -> bool {
        let looks_afar = |pod: &Pod| {
            let rules = pod.needs.rules();
            !rules.terms.is_empty()
                || !rules.required_spread.is_empty()
                || !pod.needs.mounts().claims.is_empty()
        };

        trial.placed.iter().all(|(pod, placement)| {
            let concerns_it =
                |(other, node): &(Arc<Pod>, Text)| *node == placement.node || looks_afar(other);
            if !looks_afar(pod) && !returned.iter().any(concerns_it) {
                return true;
            }

            self.snapshot.retract(&pod.metadata.uid);
            let fits = cycle::has_room(pod, &placement.node, &self.snapshot);
            self.snapshot.place(pod, &placement.node);
            fits
        })
    }

    /// The first of the pods answers for all victims.
    fn nominate_gang(&mut self, gang: &Gang, trial: &Trial, mut victims: Vec<Arc<Pod>>) {
        for pod in &gang.waiting {
            let key = pod.metadata.key();
            let Some((_, placement)) = trial
                .placed
                .iter()
                .find(|(placed, _)| Arc::ptr_eq(placed, pod))
            else {
                self.nominate(&key, None);
                continue;
            };

            let nomination = Nomination {
                node: placement.node.clone(),
                victims: std::mem::take(&mut victims),
            };
            self.preempt(&key, pod.needs.priority, nomination);
        }
    }
}
