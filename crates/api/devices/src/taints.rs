//! Device taints, the rules that add them, and the tolerations of requests.

use std::fmt;

use serde::{Deserialize, Serialize};
use skiff_release::{Gate, Release};

use crate::text::Text;

const NO_EXECUTE: &str = "NoExecute";

/// The `apiVersion` under which DeviceTaintRules are read, if the release has them switched on.
pub fn taint_rules_version(release: Release) -> Option<&'static str> {
    let versions = [
        "resource.k8s.io/v1",
        "resource.k8s.io/v1beta2",
        "resource.k8s.io/v1alpha3",
    ];
    let mut known = versions
        .into_iter()
        .filter(|it| release.api(it, "devicetaintrules").is_some());

    let has_rules = release.on(Gate::DRADeviceTaints)
        && (release.on(Gate::DRADeviceTaintRules)
            || !release.has(crate::changes::RULES_HAVE_A_GATE));

    // A component that runs alone is not told the apiserver's `--runtime-config`.
    let enabled = known
        .clone()
        .find(|it| release.enables(it, "devicetaintrules"));
    enabled.or(known.next()).filter(|_| has_rules)
}

/// A taint of a device, or of a rule.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceTaint {
    key: Text,
    value: Text,
    /// `None`, `NoSchedule` or `NoExecute`.
    pub effect: Text,
    time_added: Option<Text>,
}

impl DeviceTaint {
    /// Whether it evicts the pods that do not tolerate it.
    pub fn evicts(&self) -> bool {
        &*self.effect == NO_EXECUTE
    }

    pub(crate) fn forbids_allocation(&self, tolerations: &[DeviceToleration]) -> bool {
        (self.evicts() || &*self.effect == "NoSchedule")
            && !tolerations.iter().any(|it| it.tolerates(self))
    }

    /// In seconds since 1970, whatever its effect is. `None` if it is tolerated for good.
    pub(crate) fn eviction_time(&self, tolerations: &[DeviceToleration]) -> Option<i64> {
        let evicting = Self {
            effect: NO_EXECUTE.into(),
            ..self.clone()
        };

        // Unlike for allocation, a toleration must name the effect.
        let grace: Option<Vec<i64>> = tolerations
            .iter()
            .filter(|it| &*it.effect == NO_EXECUTE && it.tolerates(&evicting))
            .map(|it| it.toleration_seconds)
            .collect();
        let grace = grace?.into_iter().min().unwrap_or(0).max(0);

        let added = self.time_added.as_deref().and_then(skiff_meta::time::parse);
        Some(
            added
                .map_or(0, |time| time.as_second())
                .saturating_add(grace),
        )
    }
}

impl fmt::Display for DeviceTaint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(out, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DeviceToleration {
    key: Text,
    operator: Text,
    value: Text,
    effect: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    toleration_seconds: Option<i64>,
}

impl DeviceToleration {
    fn tolerates(&self, taint: &DeviceTaint) -> bool {
        (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && (&*self.operator == "Exists" || self.value == taint.value)
    }
}

/// The `spec` of a DeviceTaintRule.
#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TaintRuleSpec {
    device_selector: Option<RuleSelector>,
    /// What it adds to the devices that it selects.
    pub taint: DeviceTaint,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct RuleSelector {
    driver: Option<Text>,
    pool: Option<Text>,
    device: Option<Text>,
}

impl TaintRuleSpec {
    /// A rule without a selector selects nothing, and one with an empty selector everything.
    pub fn selects(&self, driver: &str, pool: &str, device: &str) -> bool {
        let allows = |wanted: &Option<Text>, name| wanted.as_deref().is_none_or(|it| it == name);
        self.device_selector.as_ref().is_some_and(|it| {
            allows(&it.driver, driver) && allows(&it.pool, pool) && allows(&it.device, device)
        })
    }
}
