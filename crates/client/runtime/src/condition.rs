//! Status conditions, in the shape that all built-in kinds share.

use serde::{Deserialize, Serialize};

use crate::Time;

/// The `status` of a condition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum ConditionStatus {
    True,
    False,
    #[default]
    #[serde(other)]
    Unknown,
}

impl From<bool> for ConditionStatus {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

/// One condition. An empty reason or message is written out, so that a strategic merge clears the old one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: Box<str>,
    pub status: ConditionStatus,
    pub reason: Box<str>,
    pub message: Box<str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Time>,
    /// Deployments only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_update_time: Option<Time>,
    /// Jobs only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_probe_time: Option<Time>,
    /// Nodes only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_heartbeat_time: Option<Time>,
    /// Pods and disruption budgets only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

impl Condition {
    /// A condition without times.
    pub fn new(
        kind: &str,
        status: impl Into<ConditionStatus>,
        reason: &str,
        message: &str,
    ) -> Self {
        let kind = kind.into();
        let reason = reason.into();
        let message = message.into();
        Self {
            kind,
            status: status.into(),
            reason,
            message,
            ..Self::default()
        }
    }

    /// The condition of one type.
    pub fn find<'a>(conditions: &'a [Self], kind: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| *condition.kind == *kind)
    }

    /// Whether the condition of one type is there and true.
    pub fn holds(conditions: &[Self], kind: &str) -> bool {
        Self::find(conditions, kind)
            .is_some_and(|condition| condition.status == ConditionStatus::True)
    }

    /// Sets the transition time: that of its predecessor in `old` if the status is the same, else `now`.
    pub fn following(self, old: &[Self], now: Time) -> Self {
        let unchanged = Self::find(old, &self.kind).filter(|old| old.status == self.status);
        Self {
            last_transition_time: unchanged
                .and_then(|old| old.last_transition_time)
                .or(Some(now)),
            ..self
        }
    }
}
