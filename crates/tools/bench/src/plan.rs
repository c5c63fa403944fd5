//! What to run, and how hard.

use std::time::Duration;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// One kind of load.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Workload {
    /// Create new objects.
    Create,
    /// Get objects by name.
    Get,
    /// Replace objects, each at its current version.
    Update,
    /// Change objects by server-side apply.
    Apply,
    /// List all objects of a namespace.
    List,
    /// Update objects under many watchers, and time each event.
    Watch,
    /// Gets, lists by label, updates, applies, creates and deletes, under a few watchers.
    Mix,
    /// The mix, on a custom resource.
    Custom,
    /// Apply a Deployment and wait until all its pods are Ready.
    Rollout,
}

/// The objects that a workload reads and writes.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Kind {
    /// With 1 KiB of data.
    #[value(name = "configmap")]
    ConfigMap,
    /// One that no scheduler places.
    Pod,
    /// Only rollouts make these.
    #[value(skip)]
    Deployment,
    /// Of a definition that the run makes.
    Custom,
}

/// The encoding on the wire.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Format {
    /// As kubectl speaks.
    Json,
    /// As Kubernetes' own components speak.
    Protobuf,
}

/// How requests are started.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Load {
    /// The most requests in flight; at least one.
    pub concurrency: usize,
    /// Requests a second, in an open loop. Without it, each request follows the answer to another.
    pub rate: Option<f64>,
}

/// A whole run. Counts are at least one, and times at most a day.
#[derive(Clone, Debug)]
pub struct Plan {
    /// In this order. With none, all that the target can run.
    pub workloads: Vec<Workload>,
    /// Each workload runs once in each.
    pub formats: Vec<Format>,
    /// For every workload but `custom` and `rollout`.
    pub kind: Kind,
    /// For every workload but `rollout`.
    pub load: Load,
    /// For `rollout`.
    pub rollout_load: Load,
    /// How long each workload runs before it is measured.
    pub warm_up: Duration,
    /// How long each workload is measured.
    pub duration: Duration,
    /// How long an answer, an event or a rollout may take.
    pub timeout: Duration,
    /// How many objects there are to read and change.
    pub objects: usize,
    /// For `watch`.
    pub watchers: usize,
    /// The pods of one rollout.
    pub replicas: usize,
    /// The pods' image.
    pub image: String,
    /// How many connections share the requests.
    pub connections: usize,
}

/// One workload in one format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Case {
    pub(crate) workload: Workload,
    pub(crate) kind: Kind,
    pub(crate) format: Format,
    pub(crate) load: Load,
    /// The objects made beforehand, or the pods of a rollout.
    pub(crate) objects: usize,
    pub(crate) watchers: usize,
}

const MIX_WATCHERS: usize = 4;

impl Plan {
    pub(crate) fn cases(&self) -> Vec<Case> {
        let workloads = if self.workloads.is_empty() {
            Workload::value_variants()
        } else {
            &self.workloads
        };

        let mut cases = Vec::new();
        for case in workloads.iter().flat_map(|workload| {
            self.formats
                .iter()
                .map(|format| self.case(*workload, *format))
        }) {
            if !cases.contains(&case) {
                cases.push(case);
            }
        }
        cases
    }

    fn case(&self, workload: Workload, format: Format) -> Case {
        let (kind, load) = match workload {
            Workload::Custom => (Kind::Custom, self.load),
            Workload::Rollout => (Kind::Deployment, self.rollout_load),
            _ => (self.kind, self.load),
        };
        let objects = match workload {
            Workload::Create => 0,
            Workload::Rollout => self.replicas,
            Workload::Get | Workload::List => self.objects,
            // Each writer has objects of its own, so that the tester causes no conflicts.
            _ => self.objects.max(load.concurrency),
        };

        let watchers = match workload {
            Workload::Watch => self.watchers,
            Workload::Mix | Workload::Custom => MIX_WATCHERS,
            _ => 0,
        };

        // No apiserver serves custom resources as protobuf.
        let format = if kind == Kind::Custom {
            Format::Json
        } else {
            format
        };
        Case {
            workload,
            kind,
            format,
            load,
            objects,
            watchers,
        }
    }
}

impl Case {
    /// Such as `get configmap json`.
    pub(crate) fn name(&self) -> String {
        format!("{:?} {:?} {:?}", self.workload, self.kind, self.format)
            .to_lowercase()
            .replace("custom custom", "custom")
    }
}
