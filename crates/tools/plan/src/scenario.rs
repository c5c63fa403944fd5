//! The question that a plan answers.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use skiff_files::Manifest;
use skiff_meta::names;

/// What is done to a cluster.
#[derive(Clone)]
pub struct Scenario {
    /// What is applied.
    pub manifests: Arc<[Manifest]>,
    /// Once the cluster has settled, the nodes with any of these fall silent.
    pub lose: Vec<Label>,
    /// For how long it runs after that.
    pub duration: Option<Duration>,
    /// A pod that waits longer than this, for a node or to be created, does not fit.
    pub max_wait: Duration,
    /// Whether the cluster begins with a snapshot, whose nodes may turn out to have no kubelet.
    pub has_snapshot: bool,
    /// Whether the load of simulated pods changes over the day.
    pub has_curves: bool,
    /// How much of it is run.
    pub extent: Extent,
}

/// How much of a scenario is run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    /// All of it.
    Whole,
    /// All of it if everything fits. Otherwise only the verdict counts, and the run ends once that is certain.
    UntilFailure,
}

/// A node's label, written `KEY=VALUE`.
#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    pub(crate) key: String,
    pub(crate) value: String,
}

impl FromStr for Label {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_valid = |(key, value): &(&str, &str)| {
            names::qualified_name(key).is_empty() && names::label_value(value).is_empty()
        };
        let (key, value) = text
            .split_once('=')
            .filter(is_valid)
            .ok_or("write one label, such as topology.kubernetes.io/zone=a")?;

        Ok(Self {
            key: key.into(),
            value: value.into(),
        })
    }
}

impl fmt::Display for Label {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}={}", self.key, self.value)
    }
}
