//! What a preemption removes at once: a pod, or a PodGroup that can only be disrupted as a whole.

use std::cmp::Reverse;
use std::sync::Arc;

use skiff_chance::{HashMap, HashSet};
use skiff_runtime::Time;

use crate::model::Pod;
use crate::snapshot::Snapshot;

pub(crate) struct Victim<'a> {
    /// The pod that it was found by, of the same priority as the others.
    pub(crate) first: &'a Arc<Pod>,
    /// All of a group's placed pods. Empty for a pod that goes alone.
    group: Vec<&'a Arc<Pod>>,
    /// How many of its pods a disruption budget would keep.
    pub(crate) violations: usize,
}

impl<'a> Victim<'a> {
    /// In the order in which they are spared: first those that a budget protects, then the
    /// important ones.
    pub(crate) fn all_of(pods: Vec<&'a Arc<Pod>>, snapshot: &'a Snapshot) -> Vec<Self> {
        let mut groups = HashSet::default();
        let mut victims = Vec::new();

        for first in pods {
            let mut group = Vec::new();
            if let Some(whole) = snapshot
                .groups
                .group_of(first)
                .filter(|it| it.is_disrupted_whole())
            {
                if !groups.insert(&whole.metadata.uid) {
                    continue;
                }
                group = snapshot.groups.members_of(&whole.metadata.key());
                group.retain(|pod| snapshot.is_placed(pod));
            }
            victims.push(Self {
                first,
                group,
                violations: 0,
            });
        }

        victims.sort_by_cached_key(|it| {
            (
                it.importance(),
                it.pods().next().map(|pod| &pod.metadata.name),
            )
        });
        count_violations(&mut victims, snapshot);
        victims.sort_by_key(|it| it.violations == 0);
        victims
    }

    pub(crate) fn pods(&self) -> impl Iterator<Item = &'a Arc<Pod>> {
        let alone = self.group.is_empty().then_some(self.first);
        self.group.iter().copied().chain(alone)
    }

    /// Sorts the highest priority first, then the larger group, then what has run longest.
    pub(crate) fn importance(&self) -> (Reverse<i32>, Reverse<usize>, Time) {
        let started = self.pods().filter_map(|pod| pod.started).min();
        (
            Reverse(self.first.needs.priority),
            Reverse(self.group.len()),
            started.unwrap_or(Time(i64::MAX)),
        )
    }
}

/// Counts the pods whose removal, after those before them, would overdraw a budget.
fn count_violations(victims: &mut [Victim<'_>], snapshot: &Snapshot) {
    let mut charges = HashMap::<_, i64>::default();
    let mut overdraws = |pod: &Pod| {
        let mut overdraws = false;
        let budgets = snapshot
            .budgets
            .under(&pod.metadata.namespace)
            .filter(|(_, it)| it.is_charged_for(pod));
        for (_, budget) in budgets {
            let charged = charges.entry(Arc::as_ptr(budget)).or_default();
            *charged += 1;
            overdraws |= *charged > budget.status.disruptions_allowed;
        }
        overdraws
    };

    for victim in victims {
        victim.violations = victim.pods().filter(|pod| overdraws(pod)).count();
    }
}
