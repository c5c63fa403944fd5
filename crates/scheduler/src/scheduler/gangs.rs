//! Places the pods of a PodGroup: none until the group exists, and a gang all or nothing.

use std::sync::Arc;

use foldhash::HashMap;
use skiff_release::Gate;
use skiff_runtime::{Key, Text};

use super::{PodState, Scheduler};
use crate::cycle::{self, ScheduleResult};
use crate::model::{Pod, PodGroup};
use crate::plugins::Dependencies;
use crate::snapshot::{Index, set};

#[derive(Default)]
pub(super) struct PodGroups {
    by_key: HashMap<Key, Arc<PodGroup>>,
    /// The pods that are bound or wait, by their group.
    members: Index<Key, Key>,
}

impl PodGroups {
    pub(super) fn set_member(&mut self, pod: &Pod, exists: bool) {
        if let Some(group) = pod.group.as_deref() {
            let counts = exists && (pod.node.is_some() || pod.is_ours_to_place());
            self.members
                .set(group.clone(), pod.metadata.key(), counts.then_some(()));
        }
    }

    /// The pod's group, if that has enough pods to be scheduled.
    pub(super) fn complete_group_of(&self, pod: &Pod) -> Option<Arc<PodGroup>> {
        let key = pod.group.as_deref()?;
        let group = self.by_key.get(key)?;
        (self.members.count(key) >= group.min_count()).then(|| group.clone())
    }

    fn members_of(&self, group: &Key) -> Vec<Key> {
        self.members
            .under(group)
            .map(|(key, ())| key.clone())
            .collect()
    }
}

impl Scheduler {
    pub(crate) fn pod_group_changed(
        &mut self,
        old: Option<&Arc<PodGroup>>,
        new: Option<&Arc<PodGroup>>,
    ) {
        let Some(key) = new.or(old).map(|group| group.metadata.key()) else {
            return;
        };

        if old.map(|old| old.min_count()) != new.map(|new| new.min_count()) {
            for member in self.groups.members_of(&key) {
                self.wake(&member);
            }
        }
        set(&mut self.groups.by_key, key, new.cloned());
    }

    /// Returns whether the pod's group has decided for it. If not, it is scheduled as any other.
    pub(super) fn schedule_with_group(&mut self, key: &Key) -> bool {
        if !self.snapshot.release.on(Gate::GenericWorkload) {
            return false;
        }
        let Some(group) = self
            .waiting
            .get(key)
            .and_then(|waiting| waiting.pod.group.clone())
        else {
            return false;
        };

        let Some(min_count) = self.groups.by_key.get(&*group).map(|it| it.min_count()) else {
            self.hold_back(
                key,
                format!("waiting for pod group {:?} to appear", group.name).into(),
            );
            return true;
        };
        if self.groups.members.count(&group) < min_count {
            let message = "waiting for minCount pods from a gang to appear in scheduling queue";
            self.hold_back(key, message.into());
            return true;
        }

        let is_unplaced = |key: &Key| {
            self.waiting
                .get(key)
                .is_some_and(|it| it.placement.is_none())
        };
        let (mut unplaced, placed): (Vec<_>, Vec<_>) = self
            .groups
            .members_of(&group)
            .into_iter()
            .partition(is_unplaced);
        if placed.len() >= min_count {
            return false;
        }

        unplaced.sort_by_key(|key| self.waiting[key].rank);
        self.schedule_gang(&unplaced, min_count - placed.len());
        true
    }

    /// Places `members` if at least `needed` of them fit together.
    fn schedule_gang(&mut self, members: &[Key], needed: usize) {
        let mut trials = Vec::new();
        let mut obstacle = None;
        for key in members {
            let pod = self.waiting[key].pod.clone();
            let start = self.snapshot.random_start();
            match cycle::place(&pod, None, &self.snapshot, start, self.explains) {
                Ok(placement) => {
                    self.snapshot.place(&pod, &placement.node);
                    self.assume_volumes(&pod, &placement, 1);
                    trials.push((pod, placement));
                }
                Err(error) => obstacle = obstacle.or(Some(error.message)),
            }
        }

        if trials.len() >= needed {
            // Those that did not fit go on alone, and may preempt.
            members.iter().for_each(|key| self.wake(key));
            for (pod, placement) in trials {
                self.accept(&pod.metadata.key(), placement);
            }
            return;
        }

        for (pod, placement) in &trials {
            self.snapshot.retract(&pod.metadata.uid);
            self.assume_volumes(pod, placement, -1);
        }

        let message = format!(
            "pod group is unschedulable: {}",
            obstacle.unwrap_or_default()
        );
        let message = Text::from(message);
        for key in members {
            self.hold_back(key, message.clone());
        }
    }

    fn assume_volumes(&mut self, pod: &Pod, placement: &ScheduleResult, sign: i64) {
        let ScheduleResult { node, bindings, .. } = placement;
        self.snapshot
            .storage
            .assume(&pod.metadata.uid, node, bindings, sign);
    }

    /// Makes a trial that is in the snapshot the pod's placement.
    fn accept(&mut self, key: &Key, placement: ScheduleResult) {
        let Some(waiting) = self.waiting.get_mut(key) else {
            return;
        };

        self.active.remove(&waiting.rank);
        waiting.state = PodState::Assumed(placement.clone());
        waiting.placement = Some(placement);

        self.nominate(key, None);
        self.decided.insert(key.clone());
        self.ask_review(|changed| changed.pods = true);
    }

    fn hold_back(&mut self, key: &Key, message: Text) {
        let Some(waiting) = self.waiting.get_mut(key) else {
            return;
        };

        waiting.state = PodState::Unschedulable(message);
        waiting.refused_at = Some(self.snapshot.clock());
        waiting.dependencies = Dependencies {
            pods: true,
            storage: true,
        };

        self.active.remove(&waiting.rank);
        self.unschedulable.insert(waiting.rank, key.clone());
        self.decided.insert(key.clone());
    }
}
