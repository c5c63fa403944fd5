//! Node taints, and the tolerations that tolerate them.

use serde::{Deserialize, Serialize};
use skiff_release::{Gate, Release};

/// An entry of a node's `spec.taints`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Taint {
    pub key: Box<str>,
    pub value: Box<str>,
    pub effect: Box<str>,
    /// In RFC 3339, as it is written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_added: Option<Box<str>>,
}

impl Taint {
    /// The key of the taint that stands for `spec.unschedulable`.
    pub const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";

    /// A `NoSchedule` taint without a value.
    pub fn no_schedule(key: &str) -> Self {
        Self {
            key: key.into(),
            effect: "NoSchedule".into(),
            ..Self::default()
        }
    }

    /// Whether it keeps a new pod with these tolerations off the node. `PreferNoSchedule` only
    /// counts against the node.
    pub fn forbids_scheduling(&self, tolerations: &[Toleration]) -> bool {
        &*self.effect != "PreferNoSchedule" && !self.is_tolerated(tolerations)
    }

    /// Whether any of `tolerations` tolerates it.
    pub fn is_tolerated(&self, tolerations: &[Toleration]) -> bool {
        tolerations
            .iter()
            .any(|toleration| toleration.tolerates(self))
    }
}

/// An entry of a pod's `spec.tolerations`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Toleration {
    key: Box<str>,
    operator: Box<str>,
    value: Box<str>,
    effect: Box<str>,
    /// For how long it bears a `NoExecute` taint; for ever without it.
    #[serde(rename = "tolerationSeconds")]
    pub seconds: Option<i64>,
}

impl Toleration {
    /// Whether it tolerates this taint. An empty effect or key stands for any.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && self.accepts(&taint.value)
    }

    /// Whether the release heeds it. A pod keeps `Lt` and `Gt` when their gate is switched off, but
    /// they then tolerate nothing.
    pub fn works_in(&self, release: Release) -> bool {
        !matches!(&*self.operator, "Lt" | "Gt")
            || release.on(Gate::TaintTolerationComparisonOperators)
    }

    /// `Lt` and `Gt` say how the taint's number must compare with the toleration's.
    fn accepts(&self, value: &str) -> bool {
        let numbers = || decimal(value).zip(decimal(&self.value));
        match &*self.operator {
            "Exists" => true,
            "Lt" => numbers().is_some_and(|(taint, own)| taint < own),
            "Gt" => numbers().is_some_and(|(taint, own)| taint > own),
            _ => *self.value == *value,
        }
    }
}

/// A number that tolerations compare, which must be written in the shortest way.
pub fn decimal(text: &str) -> Option<i64> {
    text.parse()
        .ok()
        .filter(|number: &i64| number.to_string() == text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_numbers_are_compared() {
        for (operator, value, expected) in [
            ("Gt", "6", true),
            ("Gt", "5", false),
            ("Lt", "-1", true),
            ("Lt", "04", false),
        ] {
            let toleration = Toleration {
                operator: operator.into(),
                value: "5".into(),
                ..Default::default()
            };
            let taint = Taint {
                value: value.into(),
                ..Default::default()
            };
            assert_eq!(toleration.tolerates(&taint), expected, "{operator} {value}");
        }
    }
}
