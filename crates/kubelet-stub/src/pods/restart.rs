//! When a container that has exited runs again.

use serde::Deserialize;

#[derive(Clone, Copy, Default, PartialEq, Hash, Deserialize)]
pub(crate) enum Restart {
    #[default]
    Always,
    OnFailure,
    Never,
}

/// An entry of a container's `restartPolicyRules`.
#[derive(PartialEq, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RestartRule {
    pub(super) action: RestartAction,
    #[serde(default)]
    exit_codes: ExitCodes,
}

#[derive(Clone, Copy, PartialEq, Hash, Deserialize)]
pub(super) enum RestartAction {
    Restart,
    RestartAllContainers,
}

#[derive(Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
struct ExitCodes {
    operator: Box<str>,
    values: Box<[i32]>,
}

impl RestartRule {
    pub(super) fn matches(&self, code: i32) -> bool {
        let ExitCodes { operator, values } = &self.exit_codes;
        values.contains(&code) != (&**operator == "NotIn")
    }
}
