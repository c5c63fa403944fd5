//! Nodes that join, fail or leave, and the pods on them.

pub(crate) mod cidrs;
pub(crate) mod eviction;
pub(crate) mod ipam;
pub(crate) mod lifecycle;
pub(crate) mod pod_gc;
mod taints;
mod ticks;
pub(crate) mod ttl;
mod zones;

use serde_json::{Value, json};
use skiff_runtime::{Api, ApiError, Condition, Time, if_found};

use crate::model::{DISRUPTION_TARGET, Pod};

/// Sets one condition of a pod, and the further `status` fields.
pub(crate) async fn set_pod_condition(
    api: &Api,
    pod: &Pod,
    condition: Condition,
    mut status: Value,
) -> Result<(), ApiError> {
    let observed_generation =
        Some(pod.metadata.generation).filter(|it| *it > 0 && *condition.kind == *DISRUPTION_TARGET);
    status["conditions"] = json!([Condition {
        observed_generation,
        ..condition.following(&[], Time::now())
    }]);
    let patch = json!({"metadata": {"uid": pod.metadata.uid}, "status": status});
    if_found(api.merge_status(&pod.metadata.key(), &patch).await).map(drop)
}
