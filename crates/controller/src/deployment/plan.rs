//! Decides a Deployment's next step from its ReplicaSets.

use std::sync::Arc;
use std::time::Duration;

use skiff_runtime::Time;

use super::revision::{self, REVISION_ANNOTATION};
use super::{scaling, status};
use crate::model::{Annotations, Deployment, DeploymentStatus, ReplicaSet, ReplicaSetStatus};

const MAX_NAME: usize = 253;

pub(super) struct Plan<'a> {
    /// The sets to create or to change.
    pub(super) desired_sets: Vec<DesiredSet<'a>>,
    /// The sets beyond the history limit.
    pub(super) prune: Vec<&'a ReplicaSet>,
    pub(super) status: DeploymentStatus,
    pub(super) revision: Option<String>,
    /// When the progress deadline passes.
    pub(super) recheck: Option<Duration>,
}

/// `has_pods` tells whether a set still has a pod that runs, even a terminating one.
pub(super) fn plan<'a>(
    deployment: &Deployment,
    sets: &'a [Arc<ReplicaSet>],
    has_pods: impl Fn(&ReplicaSet) -> bool,
    now: Time,
) -> Plan<'a> {
    let mut rollout = Rollout::new(deployment, sets);
    let mut rolling = false;
    if !deployment.metadata.is_deleting() {
        revision::promote(deployment, &mut rollout);
        rolling = !deployment.spec.paused && !scaling::is_scaling_event(deployment, &rollout);
        if !rolling {
            scaling::resize(deployment, &mut rollout);
        } else if deployment.spec.recreates() {
            scaling::recreate(deployment, &mut rollout, has_pods);
        } else {
            scaling::rolling_update(deployment, &mut rollout);
        }
    }

    let status = status::observe(deployment, &rollout, rolling, now);
    let settled = if rolling {
        status::is_complete(deployment, &status)
    } else {
        deployment.spec.paused
    };

    Plan {
        // Kubernetes trims the history only when a rollout is complete or paused.
        prune: if settled {
            revision::beyond_limit(deployment, &rollout)
        } else {
            Vec::new()
        },
        revision: rollout
            .new
            .as_ref()
            .and_then(|new| new.annotations.get(REVISION_ANNOTATION).cloned()),
        recheck: status::deadline(deployment, &status)
            .filter(|_| rolling)
            .and_then(|deadline| now.until(deadline)),
        desired_sets: rollout
            .new
            .into_iter()
            .chain(rollout.old)
            .filter(DesiredSet::is_changed)
            .collect(),
        status,
    }
}

pub(super) fn template_hash(deployment: &Deployment) -> String {
    deployment
        .spec
        .template
        .hash(deployment.status.collision_count.unwrap_or(0))
}

/// Whether `holder`, which has the name that the new set should have, is something else.
pub(super) fn collides(deployment: &Deployment, holder: &ReplicaSet) -> bool {
    let is_ours = match holder.metadata.controller() {
        Some(owner) => owner.uid == deployment.metadata.uid,
        None => !holder.metadata.is_deleting(),
    };
    let is_selected = deployment
        .spec
        .selector
        .parsed
        .matches(&holder.metadata.labels);
    !(is_ours && is_selected && holder.spec.template.is_like(&deployment.spec.template))
}

/// A Deployment's sets as they are to become.
pub(super) struct Rollout<'a> {
    /// The one with the current template.
    pub(super) new: Option<DesiredSet<'a>>,
    /// Oldest first.
    pub(super) old: Vec<DesiredSet<'a>>,
}

impl<'a> Rollout<'a> {
    fn new(deployment: &Deployment, sets: &'a [Arc<ReplicaSet>]) -> Self {
        let mut sets: Vec<_> = sets.iter().collect();
        // Creation times are whole seconds, and several rollouts fit into one.
        sets.sort_by_key(|set| {
            (
                set.metadata.creation_timestamp,
                revision::of(&set.metadata.annotations),
                &set.metadata.name,
            )
        });

        let new = sets
            .iter()
            .position(|set| set.spec.template.is_like(&deployment.spec.template));
        let new = new.map(|index| DesiredSet::of(sets.remove(index)));

        Self {
            new,
            old: sets.into_iter().map(|set| DesiredSet::of(set)).collect(),
        }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &DesiredSet<'a>> {
        self.new.iter().chain(&self.old)
    }

    pub(super) fn total(&self) -> i64 {
        self.all().map(|set| set.replicas).sum()
    }

    /// Adds the set for the current template, without pods, unless there is one.
    pub(super) fn ensure_new(&mut self, deployment: &Deployment) {
        if self.new.is_none() {
            let hash = template_hash(deployment);
            let stem: String = deployment
                .metadata
                .name
                .chars()
                .take(MAX_NAME - hash.len() - 1)
                .collect();
            let mut new = DesiredSet {
                name: format!("{}-{hash}", stem.trim_end_matches('.')),
                ..DesiredSet::default()
            };

            scaling::scale(deployment, &mut new, 0);
            self.new = Some(new);
            revision::promote(deployment, self);
        }
    }
}

/// The fields of a ReplicaSet that its Deployment steers.
#[derive(Default)]
pub(super) struct DesiredSet<'a> {
    /// `None` if it is yet to be created.
    pub(super) observed: Option<&'a ReplicaSet>,
    pub(super) name: String,
    pub(super) replicas: i64,
    pub(super) min_ready_seconds: i64,
    pub(super) annotations: Annotations,
}

impl<'a> DesiredSet<'a> {
    fn of(set: &'a ReplicaSet) -> Self {
        Self {
            observed: Some(set),
            name: set.metadata.name.to_string(),
            replicas: set.spec.replicas,
            min_ready_seconds: set.spec.min_ready_seconds,
            annotations: set.metadata.annotations.clone(),
        }
    }

    /// One count of its status.
    pub(super) fn count(&self, field: impl Fn(&ReplicaSetStatus) -> i64) -> i64 {
        self.observed.map_or(0, |set| field(&set.status))
    }

    /// The pods that can be relied on. Just after a scale-down, its status still counts some that
    /// are on their way out.
    pub(super) fn available(&self) -> i64 {
        self.count(|status| status.available_replicas)
            .min(self.replicas)
    }

    fn is_changed(&self) -> bool {
        self.observed.is_none_or(|set| {
            (
                set.spec.replicas,
                set.spec.min_ready_seconds,
                &set.metadata.annotations,
            ) != (self.replicas, self.min_ready_seconds, &self.annotations)
        })
    }
}
