//! What goes into the calls to a runtime, and what comes back.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use serde_json::Value;
use skiff_meta::time::Timestamp;
use skiff_runtime::{Text, Time};
pub(crate) use skiff_streams::Pipes;

/// Has the pod with this uid looked at again, after a delay that may be zero.
pub(crate) type Waker = Arc<dyn Fn(&Text, Duration) + Send + Sync>;

/// The text ends up in Events and in the pod's status. The call is tried again later.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum RuntimeError {
    /// From `start`: the container cannot run as it is specified, say as root despite
    /// `runAsNonRoot`.
    #[error("{0}")]
    Config(String),
    /// From `start`: the container was created and did not start. `inspect` shows it as a run that
    /// has exited.
    #[error("{0}")]
    Start(String),
    #[error("{0}")]
    Failed(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct MachineInfo {
    pub(crate) address: IpAddr,
    /// Quantities by resource: `cpu`, `memory`, `ephemeral-storage`, `pods`.
    pub(crate) capacity: BTreeMap<String, String>,
    /// The fields of `status.nodeInfo`, but for `kubeletVersion`. `architecture` also becomes a
    /// label.
    pub(crate) info: BTreeMap<&'static str, String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Sandbox {
    /// False once it has stopped or died.
    pub(crate) is_up: bool,
    /// `None` on the host's network, and perhaps once it is down.
    pub(crate) address: Option<IpAddr>,
    /// In any order, the last two runs of each container, those in the pod's earlier sandboxes too.
    pub(crate) runs: Vec<Run>,
}

impl Sandbox {
    /// The latest run of a container.
    pub(crate) fn run(&self, name: &str) -> Option<&Run> {
        self.runs
            .iter()
            .filter(|run| *run.name == *name)
            .max_by_key(|run| run.restarts)
    }

    /// The run before that.
    pub(crate) fn previous(&self, name: &str) -> Option<&Run> {
        let latest = self.run(name)?.restarts;
        self.runs
            .iter()
            .filter(|run| *run.name == *name && run.restarts < latest)
            .max_by_key(|run| run.restarts)
    }
}

/// A container that has been started. One that was only created is not shown.
#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub(crate) name: Text,
    /// With its scheme, as in `containerd://1f3a`.
    pub(crate) id: Text,
    /// Exactly as the spec had it at the start, so that a change shows.
    pub(crate) image: Text,
    /// As the runtime calls it, for the status.
    pub(crate) image_name: Text,
    pub(crate) image_id: Text,
    /// `RunOptions::restarts`.
    pub(crate) restarts: u32,
    pub(crate) started: Time,
    pub(crate) exit: Option<Box<Exit>>,
    /// False if it ran in an earlier sandbox of the pod.
    pub(crate) is_in_sandbox: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Exit {
    pub(crate) code: i32,
    pub(crate) time: Time,
    /// Such as `Completed`, `Error`, `OOMKilled` or `StartError`.
    pub(crate) reason: Text,
    /// The termination message, or empty.
    pub(crate) message: Text,
}

/// A volume whose content comes from the API.
#[derive(Clone, PartialEq, Hash)]
pub(crate) struct Volume {
    pub(crate) name: Text,
    pub(crate) content: Content,
}

#[derive(Clone, PartialEq, Hash)]
pub(crate) enum Content {
    /// All that a ConfigMap, Secret, downward API or projected volume holds.
    Files(Vec<File>),
    /// The `spec` of the PersistentVolume that a claim is bound to.
    Persistent(Value),
}

#[derive(Clone, PartialEq, Hash)]
pub(crate) struct File {
    /// Relative, and without `..`.
    pub(crate) path: String,
    pub(crate) mode: u32,
    pub(crate) data: Vec<u8>,
}

/// What one run of a container is given. Every reference and `$(NAME)` in it has been resolved.
#[derive(Default)]
pub(crate) struct RunOptions {
    pub(crate) restarts: u32,
    pub(crate) command: Vec<String>,
    pub(crate) args: Vec<String>,
    /// Service links included.
    pub(crate) env: BTreeMap<String, String>,
    /// For each of its `volumeMounts`, in order: the `subPath`, or the expanded `subPathExpr`, or
    /// nothing.
    pub(crate) sub_paths: Vec<String>,
}

#[derive(Clone, Copy)]
pub(crate) struct Attempt<'a> {
    pub(crate) run: &'a Run,
    pub(crate) purpose: Purpose,
    pub(crate) action: &'a Action,
    /// The pod's, or on the host's network the node's.
    pub(crate) address: IpAddr,
    pub(crate) timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Startup,
    Liveness,
    Readiness,
    PostStart,
    PreStop,
}

/// Named ports have been looked up. A `host` is empty unless the pod names one.
#[derive(Clone, Debug)]
pub(crate) enum Action {
    Exec(Vec<String>),
    Http {
        https: bool,
        host: String,
        port: u16,
        path: String,
        headers: Vec<(String, String)>,
    },
    Tcp {
        host: String,
        port: u16,
    },
    Grpc {
        port: u16,
        service: String,
    },
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LogOptions {
    pub(crate) follow: bool,
    pub(crate) timestamps: bool,
    /// Start at most so many lines before the end.
    pub(crate) tail: Option<usize>,
    pub(crate) since: Option<Timestamp>,
}

pub(crate) enum Stream<'a> {
    Exec(&'a Run, Vec<String>, Pipes),
    Attach(&'a Run, Pipes),
    PortForward(Vec<u16>),
}

/// Text as `kubectl logs` shows it.
pub(crate) type Log = BoxStream<'static, std::io::Result<Bytes>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub(crate) struct Usage {
    /// Billionths of a core.
    pub(crate) cpu: u64,
    /// Bytes in the working set.
    pub(crate) memory: u64,
}
