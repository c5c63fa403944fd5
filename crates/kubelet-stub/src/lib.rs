//! Simulated nodes that register, heartbeat and run pods, all on shared watches and timers.

mod addresses;
mod nodes;
mod pods;
mod runtime;
mod simulated;

use skiff_meta::names;
use skiff_runtime::resources::{NODES, PODS};
use skiff_runtime::{Connection, Crashed, Feed, Recorder, Tasks, View};
use tokio_util::sync::CancellationToken;

use crate::nodes::Fleet;
use crate::simulated::Simulated;

/// Which nodes to simulate.
#[derive(Clone, Debug)]
pub struct Options {
    /// How many.
    pub nodes: usize,
    /// They are named `<prefix>-1` and so on.
    pub name_prefix: String,
    /// The port for health, metrics, logs and streams.
    pub port: Option<skiff_port::Config>,
    /// The name or address under which the apiserver finds that port, if the nodes are simulated.
    pub advertised_host: String,
}

impl Default for Options {
    fn default() -> Self {
        Self { nodes: 3, name_prefix: "node".into(), port: None, advertised_host: "127.0.0.1".into() }
    }
}

/// Why the kubelet has stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The prefix does not make valid node names.
    #[error("{0:?} cannot start a node's name; use up to 56 lower-case letters, digits and inner dashes")]
    Prefix(String),
    /// There are not enough simulated addresses.
    #[error("cannot simulate {0} nodes; ask for at most {max}", max = addresses::MAX_NODES)]
    TooManyNodes(usize),
    /// A node that it did not make has one of its names.
    #[error("node {0} exists and is not simulated; delete it or choose another name prefix")]
    NameTaken(String),
    /// The port cannot be opened.
    #[error(transparent)]
    Port(#[from] skiff_port::Error),
    /// A task has panicked.
    #[error(transparent)]
    Crashed(#[from] Crashed),
}

/// Runs the nodes until `stop` is cancelled, and calls `ready` once all are registered and Ready.
pub async fn run(
    connection: Connection,
    options: Options,
    stop: CancellationToken,
    ready: impl FnOnce() + Send + 'static,
) -> Result<(), Error> {
    if !names::dns_label(&options.name_prefix).is_empty() || options.name_prefix.len() > 56 {
        return Err(Error::Prefix(options.name_prefix));
    }
    if options.nodes > addresses::MAX_NODES {
        return Err(Error::TooManyNodes(options.nodes));
    }
    let fleet = Fleet { prefix: options.name_prefix.into(), size: options.nodes };
    let (mut tasks, stop) = (Tasks::default(), stop.child_token());
    if let Some(config) = options.port {
        tasks.spawn(skiff_port::Port::bind(config).await?.serve((), connection.clone(), stop.clone()));
    }
    let mut nodes = Feed::new(&connection, NODES, View::All);
    let mut pods = Feed::new(&connection, PODS, View::Fields("spec.nodeName!="));
    let recorder = Recorder::start(&connection, "kubelet", &mut tasks);
    pods::start(&connection, &fleet, Simulated::default(), recorder, &mut pods, &mut nodes, &mut tasks);
    let registered = nodes::start(&connection, &fleet, &mut nodes, &mut tasks);
    tasks.spawn(nodes.run());
    tasks.spawn(pods.run());

    let start_up = async {
        match stop.run_until_cancelled(registered).await {
            Some(Ok(())) => ready(),
            Some(Err(error)) => {
                stop.cancel();
                return Err(error);
            }
            None => {}
        }
        Ok(())
    };
    let work = async {
        let _ends_start_up = stop.drop_guard_ref();
        tasks.run_until(&stop).await
    };
    let (started, worked) = tokio::join!(start_up, work);
    started.and(Ok(worked?))
}
