//! What the pod state machine asks of whatever runs the containers.

use std::net::Ipv4Addr;

use skiff_runtime::{Text, Time};

use crate::pods::{Container, Pod};

pub(crate) trait Runtime: Send + Sync + 'static {
    /// At start-up, before any other call: takes over a pod that may have been running before.
    fn adopt(&self, pod: &Pod);

    /// The pod's sandbox, if it has one.
    fn inspect(&self, uid: &Text) -> impl Future<Output = Option<Sandbox>> + Send;

    /// Makes the sandbox and gives it an address.
    fn create_sandbox(&self, pod: &Pod) -> impl Future<Output = Result<(), RuntimeError>> + Send;

    /// Starts a container, in place of an earlier run of it.
    fn start(&self, pod: &Pod, container: &Container, now: Time) -> impl Future<Output = ()> + Send;

    fn stop(&self, pod: &Pod, container: &Container, now: Time) -> impl Future<Output = ()> + Send;

    /// Frees all that a pod has held.
    fn remove(&self, uid: &Text);
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum RuntimeError {
    #[error("no pod address is free")]
    OutOfAddresses,
}

#[derive(Clone, Debug)]
pub(crate) struct Sandbox {
    /// `None` on the host's network.
    pub(crate) address: Option<Ipv4Addr>,
    /// The latest run of each container that has had one.
    pub(crate) runs: Vec<Run>,
}

impl Sandbox {
    pub(crate) fn run(&self, container: &Container) -> Option<&Run> {
        self.runs.iter().find(|run| run.name == container.name)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub(crate) name: Text,
    pub(crate) id: Text,
    pub(crate) image: Text,
    pub(crate) image_id: Text,
    pub(crate) restarts: u32,
    pub(crate) started: Time,
    pub(crate) exit: Option<Exit>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Exit {
    pub(crate) code: i32,
    pub(crate) time: Time,
}
