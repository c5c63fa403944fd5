//! What the pod state machine asks of whatever runs the containers.
//!
//! Any call but `inspect` may take long: one that is not ready at once goes on in the background.
//! For one pod, the calls that change something come one at a time, except that its containers are
//! stopped side by side. Only `pull`, `perform` and `stop` are ever dropped half-way, unless the
//! whole kubelet stops.

mod types;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ipnet::Ipv4Net;
use serde_json::Value;
use skiff_runtime::{Event, Text};
use skiff_streams::Output;

pub(crate) use self::types::{
    Action, Attempt, Content, Exit, File, Log, LogOptions, MachineInfo, Pipes, Purpose, Run,
    RunOptions, RuntimeError, Sandbox, Stream, Usage, Volume, Waker,
};
use crate::pods::{Container, Pod};

/// The outcome of a call to a runtime.
pub(crate) trait Call<T>: Future<Output = Result<T, RuntimeError>> + Send {}
impl<T, F: Future<Output = Result<T, RuntimeError>> + Send> Call<T> for F {}

pub(crate) trait Runtime: Send + Sync + 'static {
    /// Whether containers really run. Only then is `Pod::manifest` kept, and are volumes, variables
    /// and pull secrets read and handed over.
    const REAL: bool;

    /// What a node says about itself. While this fails, the node is not Ready.
    fn machine(&self, node: &str) -> impl Call<MachineInfo>;

    /// Runs for as long as the kubelet does, and wakes each pod in which something happens by
    /// itself, such as an exit.
    fn watch(&self, waker: Waker) -> impl Future<Output = ()> + Send;

    /// At start-up, before any call about a pod: takes over what ran before, and removes what
    /// belongs to none of `pods`.
    fn adopt(&self, pods: &[&Pod]) -> impl Call<()>;

    /// What the pod asks for and this runtime cannot give, if anything. Such a pod is refused.
    fn unsupported(&self, pod: &Pod) -> Option<String>;

    /// The pod's newest sandbox, if it has one. It shows the effect of every call that has
    /// returned, and is quick.
    fn inspect(&self, pod: &Pod) -> impl Call<Option<Sandbox>>;

    /// Whether the container's image is on the node.
    fn has_image(&self, pod: &Pod, container: &Container) -> impl Call<bool>;

    /// Fetches the container's image. `secrets` are the JSON of the pod's pull secrets, each a map
    /// by registry.
    fn pull(&self, pod: &Pod, container: &Container, secrets: &[Value]) -> impl Call<()>;

    /// Sets up all of the pod's volumes before its sandbox is made. It is called again when one of
    /// `volumes` may have changed, and after a restart. Those that need nothing from the API, such
    /// as `emptyDir`, are not listed.
    fn mount(&self, pod: &Pod, volumes: &[Volume]) -> impl Call<()>;

    /// Makes a sandbox with its network. If there is an earlier one, `stop_sandbox` has been
    /// called. `range` is its node's `podCIDR`.
    fn create_sandbox(&self, pod: &Pod, range: Option<Ipv4Net>) -> impl Call<()>;

    /// Creates and starts a container, and forgets all but one of its earlier runs. No run of it is
    /// going.
    fn start(&self, pod: &Pod, container: &Container, launch: &RunOptions) -> impl Call<()>;

    /// Gives a running container the resources that the pod now asks for.
    fn resize(&self, pod: &Pod, run: &Run) -> impl Call<()>;

    /// Signals a container, kills it after `grace`, and returns once it has exited.
    fn stop(&self, pod: &Pod, run: &Run, grace: Duration) -> impl Call<()>;

    /// Takes down the sandbox and its network, once its containers have exited. Their runs and logs
    /// stay.
    fn stop_sandbox(&self, pod: &Pod) -> impl Call<()>;

    /// Kills what still runs and frees all that the pod has held, volumes and logs too. Having
    /// nothing is no error.
    fn remove(&self, pod: &Pod) -> impl Call<()>;

    /// One attempt of a probe, or a hook. The error is what the Event quotes. The caller drops it
    /// at its timeout.
    fn perform(
        &self,
        pod: &Pod,
        attempt: Attempt<'_>,
    ) -> impl Future<Output = Result<(), String>> + Send;

    /// What a probe would go on answering, if that is known without trying. Asked even where a
    /// container has no probe.
    fn predict_probe(&self, _pod: &Pod, _run: &Run, _probe: Purpose) -> Option<Result<(), String>> {
        None
    }

    /// Why this exit fails the whole pod, whatever its restart policy.
    fn pod_failure(&self, _pod: &Pod, _run: &Run) -> Option<String> {
        None
    }

    /// What is wrong with the pod's `skiff/simulate` annotation.
    fn warning(&self, pod: &Pod) -> Option<String> {
        pod.metadata
            .annotations
            .simulate
            .as_ref()
            .map(|_| "skiff/simulate has no effect on a real node".into())
    }

    /// A pod on another kubelet's node has given up one address or taken another.
    fn note_foreign(&self, _old: Option<IpAddr>, _new: Option<IpAddr>) {}

    /// What the user should know about the way in which a container is simulated.
    fn notice(&self, _pod: &Pod, _container: &Container) -> Option<Event> {
        None
    }

    /// The objects that the container's coming run is said to create.
    fn creations(&self, _pod: &Pod, _container: &Container) -> Vec<Arc<Value>> {
        Vec::new()
    }

    /// What a command is said to answer in a simulated container.
    fn exec_output(&self, _pod: &Pod, _run: &Run, _command: &str) -> Option<Output> {
        None
    }

    /// The pod's node is lost. That lasts until the pod is next inspected.
    fn note_lost(&self, _pod: &Pod) {}

    /// Whether the simulation has been told how much memory the pod uses.
    fn has_set_memory(&self, _pod: &Pod) -> bool {
        false
    }

    /// The log of one run. When following, it ends once the run has.
    fn logs(&self, pod: &Pod, run: &Run, options: LogOptions) -> impl Call<Log>;

    /// The URL at which the runtime serves a stream, once.
    fn stream(&self, _pod: &Pod, _wish: Stream<'_>) -> impl Call<String> {
        async { Err(RuntimeError::Failed("the pod is simulated".into())) }
    }

    /// Changes whenever the use of a pod may change while the pod does not. Real use does that all
    /// the time, and has none.
    fn load_fingerprint(&self) -> Option<u64> {
        None
    }

    /// What each running container of the pod uses now, by its name.
    fn usage(&self, pod: &Pod) -> impl Call<Vec<(Text, Usage)>>;
}
