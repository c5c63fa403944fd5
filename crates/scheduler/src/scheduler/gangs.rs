//! Places the pods of a PodGroup together: a gang all or nothing.

use std::sync::Arc;

use skiff_runtime::{Key, Text};

use super::Scheduler;
use super::observe::State;
use crate::config::Plugin;
use crate::cycle::{self, Attempt, FitError, ScheduleResult, Verdict};
use crate::model::{Pod, PodGroup};
use crate::plugins::Dependencies;
use crate::snapshot::set;

const UNSCHEDULABLE: &str = "pod group is unschedulable";

/// The outcome of trying a group's waiting pods one after the other. Those that fit are counted in
/// the snapshot until it is accepted or undone.
#[derive(Default)]
pub(super) struct Trial {
    pub(super) placed: Vec<(Arc<Pod>, ScheduleResult)>,
    refused: Vec<(Key, FitError)>,
    /// Why the group cannot go ahead.
    pub(super) obstacle: Option<String>,
}

/// A group with the pods that wait for a node.
pub(super) struct Gang {
    pub(super) group: Arc<PodGroup>,
    /// In the order of the queue, and never empty.
    pub(super) waiting: Vec<Arc<Pod>>,
    /// How many others have a node.
    placed: usize,
    min_count: usize,
}

impl Scheduler {
    pub(crate) fn pod_group_changed(&mut self, old: State<'_, PodGroup>, new: State<'_, PodGroup>) {
        let Some(key) = new.or(old).map(|group| group.metadata.key()) else {
            return;
        };

        if old.map(|old| old.min_count()) != new.map(|new| new.min_count()) {
            let members = self.snapshot.groups.members_of(&key);
            for member in members
                .iter()
                .map(|pod| pod.metadata.key())
                .collect::<Vec<_>>()
            {
                self.wake(&member);
            }
        }
        set(&mut self.snapshot.groups.by_key, key, new.cloned());
    }

    /// Whether the pod's group exists, and has enough pods to be tried.
    pub(super) fn has_complete_group(&self, pod: &Pod) -> bool {
        let groups = &self.snapshot.groups;
        groups.group_of(pod).is_some_and(|group| {
            groups.member_count(&group.metadata.key()) >= self.min_count(group, pod)
        })
    }

    /// Decides for all waiting pods of this one's group.
    pub(super) fn schedule_group(&mut self, pod: &Pod) {
        let Some(gang) = self.gang_of(pod) else {
            return;
        };
        if let Err(error) = self.check_members(&gang) {
            return self.hold_back_all(&gang, Verdict::SchedulerError, &error);
        }

        // The room that is kept for its pods must not count against those very pods.
        self.set_nominations_aside(&gang, true);
        let trial = self.try_gang(&gang);

        match trial.obstacle.clone() {
            None => self.accept(trial),
            Some(obstacle) => {
                self.undo(&trial);
                self.refuse(&gang, trial, &obstacle);
            }
        }
        self.set_nominations_aside(&gang, false);
    }

    pub(super) fn try_gang(&mut self, gang: &Gang) -> Trial {
        let mut trial = Trial::default();

        for tried in 0..=gang.waiting.len() {
            let scheduled = gang.placed + trial.placed.len();
            let remaining = gang.waiting.len() - tried;
            if scheduled + remaining < gang.min_count {
                let min_count = gang.min_count;
                trial.obstacle = Some(format!(
                    "minCount ({min_count}) cannot be satisfied: {scheduled} scheduled, {remaining} remaining"
                ));
                return trial;
            }

            if let Some(pod) = gang.waiting.get(tried) {
                self.try_member(gang, pod, &mut trial);
            }
        }

        trial.obstacle = trial.placed.is_empty().then(|| UNSCHEDULABLE.into());
        trial
    }

    /// Takes a trial out of the snapshot, and wakes nobody.
    pub(super) fn undo(&mut self, trial: &Trial) {
        for (pod, placement) in &trial.placed {
            self.snapshot.retract(&pod.metadata.uid);
            self.snapshot.storage.assume(
                &pod.metadata.uid,
                &placement.node,
                &placement.bindings,
                -1,
            );
            for reservation in &placement.reservations {
                self.snapshot.devices.give_up(reservation, None);
            }
        }
    }

    fn min_count(&self, group: &PodGroup, member: &Pod) -> usize {
        let has_gangs = self
            .snapshot
            .profile_of(member)
            .is_some_and(|it| it.has_gangs);
        if has_gangs { group.min_count() } else { 0 }
    }

    fn gang_of(&self, pod: &Pod) -> Option<Gang> {
        let group = self.snapshot.groups.group_of(pod)?.clone();
        let members = self.snapshot.groups.members_of(&group.metadata.key());

        let mut waiting: Vec<_> = members
            .iter()
            .filter_map(|member| self.waiting.get(&member.metadata.key()))
            .filter(|it| it.state.awaits_attempt() && !self.is_gated(&it.pod))
            .collect();
        waiting.sort_by_key(|it| it.rank);

        Some(Gang {
            waiting: waiting.iter().map(|it| it.pod.clone()).collect(),
            placed: members
                .iter()
                .filter(|it| self.snapshot.is_placed(it))
                .count(),
            min_count: self.min_count(&group, pod),
            group,
        })
        .filter(|gang| !gang.waiting.is_empty())
    }

    fn check_members(&self, gang: &Gang) -> Result<(), String> {
        let first = gang.waiting[0].unbound();
        let differ = |what: &str| {
            Err(format!(
                "all pods in a single pod group should have the same {what}"
            ))
        };
        let policy = |never| {
            if never {
                "Never"
            } else {
                "PreemptLowerPriority"
            }
        };

        for pod in self.snapshot.groups.members_of(&gang.group.metadata.key()) {
            let own = pod.unbound();
            let is_unbound = pod.node.is_none();

            if is_unbound && own.scheduler_name != first.scheduler_name {
                return differ(&format!(
                    ".spec.schedulerName set, got: {:?} and {:?}",
                    own.scheduler_name, first.scheduler_name
                ));
            }
            if pod.needs.priority != gang.group.priority() {
                let priorities = format!("{} and {}", pod.needs.priority, gang.group.priority());
                return differ(&format!(
                    "priority as the pod group's priority, got {priorities}"
                ));
            }
            if is_unbound && own.never_preempts != first.never_preempts {
                let policies = format!(
                    "{} and {}",
                    policy(own.never_preempts),
                    policy(first.never_preempts)
                );
                return differ(&format!("preemption policy, got {policies}"));
            }
        }
        Ok(())
    }

    fn try_member(&mut self, gang: &Gang, pod: &Arc<Pod>, trial: &mut Trial) {
        let key = pod.metadata.key();
        let attempt = Attempt {
            start: self.snapshot.random_start(),
            nomination: self.waiting.get(&key).and_then(|it| it.nomination.as_ref()),
            explains: self.explains,
            group: Some((&gang.group, gang.placed)),
        };

        match cycle::place(pod, &self.snapshot, attempt) {
            Ok(placement) => {
                self.snapshot.assume(
                    pod,
                    &placement.node,
                    &placement.bindings,
                    &placement.reservations,
                );
                trial.placed.push((pod.clone(), placement));
            }
            Err(error) => trial.refused.push((key, error)),
        }
    }

    fn set_nominations_aside(&mut self, gang: &Gang, is_aside: bool) {
        for pod in &gang.waiting {
            let waiting = self.waiting.get(&pod.metadata.key());
            match waiting.and_then(|it| it.nomination.as_ref()) {
                Some(nomination) if is_aside => {
                    self.snapshot.retract_nomination(pod, &nomination.node)
                }
                Some(nomination) => self.snapshot.nominate(pod, &nomination.node),
                None => {}
            }
        }
    }

    fn accept(&mut self, trial: Trial) {
        for (pod, placement) in trial.placed {
            let key = pod.metadata.key();
            self.note_placement(&key, placement);
            self.decided.insert(key);
        }

        // The others have another try, in which they may preempt.
        for (key, _) in trial.refused {
            self.wake(&key);
        }
    }

    fn refuse(&mut self, gang: &Gang, trial: Trial, obstacle: &str) {
        let profile = self.snapshot.profile_of(&gang.waiting[0]);
        let mut of_group = obstacle.to_owned();
        if profile.is_some_and(|it| it.group_post_filters.contains(&Plugin::DefaultPreemption)) {
            of_group += &format!(", pod group preemption: {}", self.preempt_for_gang(gang));
        }

        // A pod that was not tried hears only of the obstacle, and one that did not fit its own reason.
        self.hold_back_all(gang, Verdict::Unschedulable, obstacle);
        for (pod, _) in &trial.placed {
            let message = format!("{UNSCHEDULABLE}, {of_group}");
            self.note_refusal(
                &pod.metadata.key(),
                FitError::new(Verdict::Unschedulable, message, Dependencies::ALL),
            );
        }
        for (key, error) in trial.refused {
            self.note_refusal(
                &key,
                FitError {
                    dependencies: Dependencies::ALL,
                    ..error
                },
            );
        }

        let of_group = Text::from(of_group);
        for pod in &gang.waiting {
            if let Some(waiting) = self.waiting.get_mut(&pod.metadata.key()) {
                waiting.refusal.of_group = Some(of_group.clone());
            }
        }
    }

    fn hold_back_all(&mut self, gang: &Gang, verdict: Verdict, message: &str) {
        for pod in &gang.waiting {
            let key = pod.metadata.key();
            let error = FitError::new(verdict, message.into(), Dependencies::ALL);
            self.note_refusal(&key, error);
            self.decided.insert(key);
        }
    }
}
