//! The admission flags.

/// The admission flags.
#[derive(Clone, Debug)]
pub struct Config {
    /// Plugins to run besides the default ones.
    pub enable: Vec<String>,
    /// Default plugins not to run.
    pub disable: Vec<String>,
    /// How long a pod tolerates a node that is not ready, unless it says otherwise.
    pub not_ready_toleration_seconds: i64,
    /// How long a pod tolerates a node that is unreachable, unless it says otherwise.
    pub unreachable_toleration_seconds: i64,
    /// Whether a pod gets a token if neither it nor its service account says. In Kubernetes it always does.
    pub mounts_tokens_by_default: bool,
}

impl Default for Config {
    fn default() -> Self {
        Config {
            enable: vec![],
            disable: vec![],
            not_ready_toleration_seconds: 300,
            unreachable_toleration_seconds: 300,
            mounts_tokens_by_default: true,
        }
    }
}

/// A plugin name in the flags that cannot be honoured.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigError {
    /// Kubernetes has no such plugin.
    #[error("admission plugin {0:?} is unknown: check its spelling")]
    Unknown(String),
    /// Only other releases have it.
    #[error(
        "admission plugin {0:?} is unknown to Kubernetes {1}: remove it from --enable-admission-plugins"
    )]
    NotInRelease(String, skiff_release::Version),
    /// Kubernetes has it, and skiff does not.
    #[error("admission plugin {0:?} is not implemented: remove it from --enable-admission-plugins")]
    NotBuilt(String),
    /// It is in both lists.
    #[error("admission plugin {0:?} is both enabled and disabled: remove it from one flag")]
    Contradictory(String),
}
