//! PodDisruptionBudgets, and how many disruptions one allows.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skiff_runtime::resources::POD_DISRUPTION_BUDGETS;
use skiff_runtime::{Condition, Meta, NoAnnotations, Selector, Term, Text, Time};

use crate::manager::watched;
use crate::matching::Selects;
use crate::model::{IntOrPercent, Pod};

/// A pod that was granted an eviction and is still there after so many seconds counts as healthy
/// again.
pub(super) const DELETION_TIMEOUT: i64 = 120;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Budget {
    pub(super) metadata: Meta,
    spec: Spec,
    pub(super) status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    selector: Selector,
    min_available: Option<IntOrPercent>,
    max_unavailable: Option<IntOrPercent>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub(super) disrupted_pods: BTreeMap<Text, Time>,
    observed_generation: i64,
    disruptions_allowed: i64,
    current_healthy: i64,
    desired_healthy: i64,
    expected_pods: i64,
    conditions: Vec<Condition>,
}

watched!(Budget, NoAnnotations, POD_DISRUPTION_BUDGETS, terms: budget_terms);

fn budget_terms(budget: &Budget) -> Vec<Term> {
    vec![budget.selector_term()]
}

impl Selects for Budget {
    fn selector(&self) -> &Selector {
        &self.spec.selector
    }
}

impl Budget {
    /// Whether it is relative to the number of pods that their controllers want.
    pub(super) fn needs_scale(&self) -> bool {
        self.spec.max_unavailable.is_some()
            || matches!(self.spec.min_available, Some(IntOrPercent::Percent(_)))
    }

    /// The status for these pods. `scale` is how many their controllers want, if the budget [needs
    /// that](Self::needs_scale).
    pub(super) fn observe(&self, pods: &[Arc<Pod>], scale: i64, now: Time) -> Status {
        let (expected, desired) = match (&self.spec.max_unavailable, &self.spec.min_available) {
            (Some(most), _) => (scale, (scale - most.rounded_up(scale)).max(0)),
            (_, Some(least)) if self.needs_scale() => (scale, least.rounded_up(scale)),
            (_, Some(least)) => (pods.len() as i64, least.rounded_up(scale)),
            (None, None) => (0, 0),
        };

        let staying = || pods.iter().filter(|pod| !pod.metadata.is_deleting());
        let granted = staying()
            .filter_map(|pod| self.status.disrupted_pods.get_key_value(&pod.metadata.name));
        let disrupted_pods: BTreeMap<_, _> = granted
            .filter(|(_, time)| time.plus(DELETION_TIMEOUT) > now)
            .map(|(name, time)| (name.clone(), *time))
            .collect();
        let healthy = staying()
            .filter(|pod| pod.is_ready() && !disrupted_pods.contains_key(&pod.metadata.name))
            .count() as i64;

        let allowed = if expected > 0 {
            (healthy - desired).max(0)
        } else {
            0
        };
        let reason = if allowed > 0 {
            "SufficientPods"
        } else {
            "InsufficientPods"
        };

        let generation = self.metadata.generation;
        Status {
            disrupted_pods,
            observed_generation: generation,
            disruptions_allowed: allowed,
            current_healthy: healthy,
            desired_healthy: desired,
            expected_pods: expected,
            conditions: self.conditions(allowed > 0, reason, "", generation, now),
        }
    }

    /// A budget that cannot be worked out allows nothing.
    pub(super) fn failed(&self, why: &str, now: Time) -> Status {
        let conditions = self.conditions(
            false,
            "SyncFailed",
            why,
            self.status.observed_generation,
            now,
        );

        Status {
            disruptions_allowed: 0,
            conditions,
            ..self.status.clone()
        }
    }

    fn conditions(
        &self,
        allowed: bool,
        reason: &str,
        message: &str,
        generation: i64,
        now: Time,
    ) -> Vec<Condition> {
        let new = Condition::new("DisruptionAllowed", allowed, reason, message)
            .following(&self.status.conditions, now);
        let new = Condition {
            observed_generation: (generation > 0).then_some(generation),
            ..new
        };

        let mut conditions = self.status.conditions.clone();
        conditions.retain(|old| old.kind != new.kind);
        conditions.push(new);
        conditions
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture;

    #[test]
    fn a_budget_allows_what_is_healthy_beyond_its_need() {
        let pod = |(name, ready)| {
            fixture(
                json!({"metadata": {"name": name}}),
                json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}}),
            )
        };

        let pods = [("a", "True"), ("b", "True"), ("c", "True"), ("d", "False")].map(pod);
        for (spec, scale, granted, expected) in [
            (json!({"minAvailable": 1}), 0, json!({}), [4, 1, 3, 2]),
            (json!({"minAvailable": "50%"}), 5, json!({}), [5, 3, 3, 0]),
            (json!({"maxUnavailable": "30%"}), 4, json!({}), [4, 2, 3, 1]),
            (json!({"maxUnavailable": 1}), 0, json!({}), [0, 0, 3, 0]),
            (
                json!({"minAvailable": 1}),
                0,
                json!({"a": Time(990), "b": Time(0), "gone": Time(990)}),
                [4, 1, 2, 1],
            ),
        ] {
            let budget: Budget = fixture(
                json!({"spec": spec}),
                json!({"status": {"disruptedPods": granted}}),
            );
            let it = budget.observe(&pods, scale, Time(1000));
            assert_eq!(
                [
                    it.expected_pods,
                    it.desired_healthy,
                    it.current_healthy,
                    it.disruptions_allowed
                ],
                expected,
                "{spec}"
            );

            assert_eq!(it.disrupted_pods.len() as i64, 3 - it.current_healthy);
        }
    }
}
