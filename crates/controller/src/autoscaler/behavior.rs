//! Normalizes what the metrics propose: by stabilization windows, by rates of change and by the
//! bounds.

use std::cmp::Ordering;

use skiff_runtime::{Condition, Time};

use super::model::{Rules, Spec};

/// The longest period that a policy may have.
const LONGEST_PERIOD: i64 = 1800;

/// An autoscaler's recent past. It is lost in a restart, which then counts as a proposal to stay.
pub(super) struct ScaleHistory {
    proposals: Vec<(Time, i64)>,
    changes: Vec<(Time, i64)>,
}

impl ScaleHistory {
    pub(super) fn new(current: i64, now: Time) -> Self {
        Self {
            proposals: vec![(now, current)],
            changes: Vec::new(),
        }
    }

    pub(super) fn record_scaling(&mut self, by: i64, now: Time) {
        self.changes
            .retain(|(time, _)| time.plus(LONGEST_PERIOD) > now);
        self.changes.push((now, by));
    }

    /// The replicas to have, with the `AbleToScale` and `ScalingLimited` conditions. Windows are in
    /// seconds.
    pub(super) fn normalize(
        &mut self,
        spec: &Spec,
        default_window: i64,
        current: i64,
        proposed: i64,
        now: Time,
    ) -> (i64, [Condition; 2]) {
        let stable = self.stabilize(spec, default_window, current, proposed, now);
        let (reason, message) = match stable.cmp(&proposed) {
            Ordering::Equal => ("ReadyForNewScale", "recommended size matches current size"),
            Ordering::Less => (
                "ScaleUpStabilized",
                "a recent recommendation was lower, and still holds",
            ),
            Ordering::Greater => (
                "ScaleDownStabilized",
                "a recent recommendation was higher, and still holds",
            ),
        };

        let able = Condition::new("AbleToScale", true, reason, message);

        let (replicas, reason, why) = self.limit(spec, current, stable, now);
        let message = format!("the desired replica count {why}");
        let limited = Condition::new("ScalingLimited", replicas != stable, reason, &message);

        (replicas, [able, limited])
    }

    /// Records the proposal, and moves only as far as every proposal within the window agrees.
    fn stabilize(
        &mut self,
        spec: &Spec,
        default_window: i64,
        current: i64,
        proposed: i64,
        now: Time,
    ) -> i64 {
        let behavior = spec.behavior.as_ref();
        let up = behavior
            .and_then(|it| it.scale_up.stabilization_window_seconds)
            .unwrap_or(0);
        let down = behavior
            .and_then(|it| it.scale_down.stabilization_window_seconds)
            .unwrap_or(default_window);
        self.proposals
            .retain(|(time, _)| time.plus(up.max(down)) > now);

        let within = |window| {
            self.proposals
                .iter()
                .filter(move |(time, _)| time.plus(window) > now)
                .map(|(_, replicas)| *replicas)
        };
        let lowest = within(up).fold(proposed, Ord::min);

        let highest = within(down).fold(proposed, Ord::max);
        self.proposals.push((now, proposed));

        if behavior.is_some() {
            current.clamp(lowest, highest)
        } else {
            highest
        }
    }

    /// The replicas within the rates of change and the bounds, with the reason and the end of the
    /// message.
    fn limit(
        &self,
        spec: &Spec,
        current: i64,
        stable: i64,
        now: Time,
    ) -> (i64, &'static str, &'static str) {
        // Without a `behavior`, Kubernetes at most doubles the replicas, or goes to 4.
        let behavior = spec.behavior.as_ref();
        let most = behavior.map_or((current * 2).max(4), |it| {
            current + self.allowed_change(&it.scale_up, 1, current, now)
        });
        let least = behavior.map_or(0, |it| {
            current - self.allowed_change(&it.scale_down, -1, current, now)
        });

        match stable {
            _ if stable > most && most < spec.max_replicas => (
                most,
                "ScaleUpLimit",
                "is increasing faster than the maximum scale rate",
            ),
            _ if stable > spec.max_replicas => (
                spec.max_replicas,
                "TooManyReplicas",
                "is more than the maximum replica count",
            ),
            _ if stable < least && least > spec.min_replicas => (
                least,
                "ScaleDownLimit",
                "is decreasing faster than the maximum scale rate",
            ),
            _ if stable < spec.min_replicas => (
                spec.min_replicas,
                "TooFewReplicas",
                "is less than the minimum replica count",
            ),
            _ => (
                stable,
                "DesiredWithinRange",
                "is within the acceptable range",
            ),
        }
    }

    /// By how many replicas the rules let it move now, up (1) or down (-1).
    fn allowed_change(&self, rules: &Rules, direction: i64, current: i64, now: Time) -> i64 {
        let allowed_changes = rules.policies.iter().map(|policy| {
            let moved: i64 = self
                .changes
                .iter()
                .filter(|(time, _)| time.plus(policy.period_seconds) > now)
                .map(|(_, by)| by)
                .sum();
            let start = (current - moved).max(0);
            let step = if policy.r#type == "Pods" {
                policy.value
            } else {
                start.saturating_mul(policy.value).saturating_add(99) / 100
            };
            step - direction * moved
        });

        let chosen = match rules.select_policy.as_str() {
            "Disabled" => None,
            "Min" => allowed_changes.min(),
            _ => allowed_changes.max(),
        };
        chosen.unwrap_or(0).max(0)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture;

    #[test]
    fn proposals_are_stabilized_and_limited() {
        let policies = json!([{"type": "Pods", "value": 1, "periodSeconds": 30}, {"type": "Percent", "value": 50, "periodSeconds": 30}]);
        let rules = |select, window| json!({"policies": policies, "selectPolicy": select, "stabilizationWindowSeconds": window});

        // From 4 replicas, a proposal every 15 seconds.
        for (behavior, proposals, expected) in [
            (
                json!(null),
                &[50, 50, 50][..],
                "8 ScaleUpLimit,16 ScaleUpLimit,20 TooManyReplicas",
            ),
            (
                json!(null),
                &[3, 1, 1, 1],
                "4 ScaleDownStabilized,4 ScaleDownStabilized,3 ScaleDownStabilized,2 TooFewReplicas",
            ),
            (
                json!({"scaleUp": rules("Max", 0)}),
                &[9, 9, 9],
                "6 ScaleUpLimit,6 ScaleUpLimit,9",
            ),
            (json!({"scaleUp": rules("Min", 0)}), &[9], "5 ScaleUpLimit"),
            (
                json!({"scaleUp": rules("Max", 30)}),
                &[5, 6, 6],
                "4 ScaleUpStabilized,5 ScaleUpStabilized,6",
            ),
            (
                json!({"scaleDown": rules("Min", 0)}),
                &[2, 2, 2],
                "3 ScaleDownLimit,3 ScaleDownLimit,2",
            ),
            (
                json!({"scaleDown": rules("Disabled", 0)}),
                &[2],
                "4 ScaleDownLimit",
            ),
        ] {
            let spec = fixture(
                json!({"minReplicas": 2, "maxReplicas": 20}),
                json!({"behavior": behavior}),
            );
            let mut history = ScaleHistory::new(4, Time(0));
            let mut current = 4;

            let mut steps = Vec::new();
            for (now, proposed) in (1..).map(|autoscale| Time(autoscale * 15)).zip(proposals) {
                let (replicas, conditions) = history.normalize(&spec, 45, current, *proposed, now);
                history.record_scaling(replicas - std::mem::replace(&mut current, replicas), now);
                let notable = conditions
                    .iter()
                    .map(|it| &*it.reason)
                    .filter(|it| !["ReadyForNewScale", "DesiredWithinRange"].contains(it));
                steps.push(notable.fold(replicas.to_string(), |step, reason| {
                    format!("{step} {reason}")
                }));
            }

            assert_eq!(steps.join(","), expected, "{behavior}");
        }
    }
}
