//! A picture of a cluster: how full its nodes are, what waits for one, and why.
//!
//! A [`Tracker`] follows a cluster with informers, and gives a [`Sample`] or a whole [`Picture`]
//! without a request. [`page`] renders pictures side by side, and [`Picture::text`] is the short
//! form. None of these reads a clock or depends on the order of events, so the same objects and
//! times give the same bytes. [`Live`] puts them together for a browser.
//!
//! ```no_run
//! # async fn example(cluster: skiff_diagnose::Cluster) -> Result<(), skiff_diagnose::Error> {
//! use skiff_diagnose::picture::{Tracker, page};
//!
//! let tracker = Tracker::start(&cluster).await?;
//! let mut picture = tracker.picture(cluster.now());
//! picture.explain(&tracker.diagnose().await?);
//! let html = page("My cluster", &[picture]);
//! # Ok(()) }
//! ```

mod access;
mod amounts;
mod headroom;
mod live;
mod node;
mod page;
mod text;
mod tracker;

use serde::Serialize;
use skiff_runtime::Time;

pub use self::amounts::{Amounts, amount};
pub use self::headroom::{Group, Headroom, Room};
pub use self::live::Live;
pub use self::node::{Node, NodeState};
pub use self::page::page;
pub use self::tracker::{Tracker, Wait, Waits};
use crate::Diagnosis;

/// A cluster at one moment, and what led up to it.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Picture {
    /// What tells it from the others on a page, such as a scheduler's configuration.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub title: String,
    /// The answer in one sentence, if a question was asked.
    #[serde(skip)]
    pub verdict: Option<Verdict>,
    /// By the cluster's clock.
    pub time: Time,
    /// By zone, pool and name, with `node-2` before `node-10`.
    pub nodes: Vec<Node>,
    /// The pods that have no node, by namespace and name.
    pub pending: Vec<Pod>,
    /// What is left on the nodes.
    pub headroom: Headroom,
    /// The oldest first. A page has charts if they span any time.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<Sample>,
    /// Moments to point out in the charts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<Mark>,
    /// The root cause first.
    pub causes: Vec<Cause>,
    /// What could not be read, and whatever else a reader should know.
    pub notes: Vec<String>,
}

/// The answer to a question, such as whether everything fits.
#[derive(Clone, Debug)]
pub struct Verdict {
    /// Whether it is the answer that was hoped for.
    pub is_good: bool,
    /// One sentence.
    pub text: String,
}

/// A pod that has not ended.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub state: PodState,
    /// As the scheduler counts them, with 1 of `pods`.
    pub requests: Amounts,
}

/// How far a pod has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum PodState {
    /// It has no node.
    Pending,
    /// It has a node, but is starting or failing.
    NotReady,
    /// It is being deleted.
    Terminating,
    /// Its condition `Ready` holds.
    Ready,
}

/// The totals of one moment. The amounts are those of the nodes that take pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sample {
    /// By the cluster's clock.
    pub time: Time,
    /// How many nodes take pods.
    pub ready_nodes: usize,
    /// How many pods there are, Pending ones included.
    pub pods: usize,
    /// How many of them have no node.
    pub pending: usize,
    /// What the nodes offer.
    pub allocatable: Amounts,
    /// What their pods request.
    pub requested: Amounts,
    /// What they use. It is empty unless it is set from [`Tracker::usage`].
    #[serde(skip_serializing_if = "Amounts::is_empty")]
    pub used: Amounts,
}

/// Something that happened, such as the loss of a zone.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Mark {
    pub time: Time,
    pub label: String,
}

/// One finding of `why`, in its words.
#[derive(Clone, Debug, Serialize)]
pub struct Cause {
    /// Where the chain stopped, such as `admission` or `scheduling`.
    pub phase: String,
    /// Such as `Unschedulable`.
    pub reason: String,
    /// The objects that it is at.
    pub at: String,
    /// What is wrong.
    pub detail: String,
    /// What to do, unless waiting or mending another cause will do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    /// How many objects share it.
    pub count: usize,
    /// It follows from another cause.
    pub symptom: bool,
    /// Nothing is wrong; a step is not done yet.
    pub underway: bool,
}

impl Picture {
    /// Takes over the causes and the notes of a diagnosis.
    pub fn explain(&mut self, diagnosis: &Diagnosis) {
        self.causes = diagnosis.causes();
        self.notes.extend_from_slice(diagnosis.notes());
    }

    /// Every pod, the Pending ones first.
    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        let bound = self.nodes.iter().flat_map(|node| &node.pods);
        self.pending.iter().chain(bound)
    }
}
