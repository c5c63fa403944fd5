//! The kubelet: nodes that register, renew their leases and run pods. One process runs either many
//! simulated nodes or one real node, and reaches the cluster through the API only. [`run`] starts
//! it with [`Options`].
//!
//! Both kinds share one pod state machine (`pods/`) over the `Runtime` trait (`runtime/`).
//! `simulated/` implements the trait by a [`Profile`] and runs nothing; `cri/` implements it on a
//! container runtime. `nodes/` registers the nodes, `sources/` reads the ConfigMaps, Secrets and
//! claims that pods refer to, and `port/` serves logs, streams and usage. `stand_ins/` writes what
//! simulated programs would have written.
//!
//! Start reading at `pods/mod.rs`, which admits a pod and syncs it. `pods/plan.rs` then decides
//! each step, `pods/steps.rs` carries it out, and `pods/status.rs` reports the result.

// Much of the `Runtime` trait serves real nodes alone.
#![cfg_attr(not(real_nodes), allow(dead_code, unused_imports))]
#![cfg_attr(not(test), warn(clippy::disallowed_methods))]

mod changes;
mod clock;
#[cfg(real_nodes)]
mod cri;
mod identity;
mod image;
mod nodes;
mod pods;
mod port;
mod profile;
mod real_node;
mod runtime;
mod sharing;
mod simulated;
mod sources;
mod stand_ins;

use std::sync::Arc;

use futures::future::BoxFuture;
use skiff_runtime::resources::NODES;
use skiff_runtime::{
    ApiError, Connection, Crashed, Informer, Recorder, SharedInformer, Tasks, Text, View,
};
use tokio_util::sync::CancellationToken;

use crate::clock::Moment;
use crate::nodes::addresses::MAX_NODES;
use crate::nodes::{Node, NodeSet};
use crate::profile::PoolName;
pub use crate::profile::{Profile, ProfileError};
pub use crate::real_node::{CgroupDriver, Config as RealNode, StartError as RealNodeError};
use crate::runtime::Runtime;
use crate::simulated::Simulated;
use crate::stand_ins::StandIns;

/// Which nodes to run.
#[derive(Clone)]
pub struct Options {
    /// Whose kubelet this is.
    pub release: skiff_release::Release,
    /// One node with real containers, in place of all simulated ones.
    pub real_node: Option<RealNode>,
    /// How many there are besides those of the profile's pools.
    pub nodes: usize,
    /// They are named `<prefix>-1` and so on.
    pub name_prefix: String,
    /// Pools of further nodes, and how pods behave.
    pub profile: Profile,
    /// What it does about the nodes that `skiff snapshot import` has copied.
    pub imported: Imported,
    /// Whether a controller is known to give each node a `podCIDR`, for which its first pods then wait.
    pub expects_pod_ranges: bool,
    /// For the profile's stand-ins, if the kubelet's own connection lacks the rights. See
    /// [`Profile::writes_stand_ins`].
    pub stand_in_connection: Option<Connection>,
    /// The `NAMESPACE/NAME` of each Service that the apiserver routes. The nodes list them, so that
    /// `skiff why` knows that something serves them.
    pub routed_services: Vec<String>,
    /// The port for health, metrics, logs and streams.
    pub port: Option<skiff_runtime::port::Config>,
    /// The name or address under which the apiserver finds that port, if the nodes are simulated.
    pub advertised_host: String,
}

/// Whether a simulating kubelet takes the imported nodes that it finds as it starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Imported {
    /// It does not look.
    Ignored,
    /// It takes them besides its own.
    Besides,
    /// If there are any, it makes no plain nodes.
    Instead,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            release: Default::default(),
            real_node: None,
            nodes: 3,
            name_prefix: "node".into(),
            profile: Profile::default(),
            imported: Imported::Ignored,
            expects_pod_ranges: false,
            stand_in_connection: None,
            routed_services: Vec::new(),
            port: None,
            advertised_host: "127.0.0.1".into(),
        }
    }
}

impl Options {
    /// For simulated nodes.
    fn validate(&self) -> Result<(), Error> {
        let prefix = &self.name_prefix;
        if prefix.parse::<PoolName>().is_err() {
            return Err(Error::Prefix(prefix.clone()));
        }

        let count = self.nodes.saturating_add(self.profile.pooled_nodes());
        if count > MAX_NODES {
            return Err(Error::TooManyNodes(count));
        }
        if self.nodes > 0 && self.profile.pools.iter().any(|pool| pool.name == *prefix) {
            return Err(Error::PoolName(prefix.clone()));
        }

        let mut devices = self.profile.pools.iter().flat_map(|pool| &pool.devices);
        if let Some((setting, gate)) = devices.find_map(|it| it.gated_off(self.release)) {
            return Err(Error::GatedOff(setting, gate.name()));
        }

        Ok(())
    }
}

/// Why the kubelet has stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The prefix does not make valid node names.
    #[error(
        "{0:?} cannot start a node's name; use up to 56 lower-case letters, digits and inner dashes"
    )]
    Prefix(String),
    /// There are not enough simulated addresses.
    #[error("cannot simulate {0} nodes; ask for at most {max}", max = MAX_NODES)]
    TooManyNodes(usize),
    /// A pool has the name of the plain nodes.
    #[error(
        "the profile's pool {0:?} has the same names as --nodes makes; rename it, or leave out --nodes"
    )]
    PoolName(String),
    /// A setting of a pool's devices needs a feature gate.
    #[error("the profile's devices have {0}, which needs --feature-gates={1}=true")]
    GatedOff(&'static str, &'static str),
    /// The apiserver does not take a pool's devices.
    #[error("cannot publish the profile's devices: {0}")]
    Devices(ApiError),
    /// A node that it did not make has one of its names.
    #[error(
        "node {0} exists and is not simulated by this kubelet; delete it or choose another name"
    )]
    NameTaken(String),
    /// The kubeconfig is that of the simulating kubelet, or of another node.
    #[error(
        "the kubeconfig's user {user} cannot run the real node {node}; `skiff pki --node {node}` makes one that can"
    )]
    Identity {
        /// Whom the apiserver takes the kubelet for.
        user: String,
        /// The node's name.
        node: String,
    },
    /// The real node cannot start.
    #[error(transparent)]
    RealNode(#[from] RealNodeError),
    /// The port cannot be opened.
    #[error(transparent)]
    Port(#[from] skiff_runtime::port::Error),
    /// A task has panicked.
    #[error(transparent)]
    Crashed(#[from] Crashed),
}

/// Runs the nodes until `stop` is cancelled, and calls `ready` once all are registered and Ready.
pub fn run(
    connection: Connection,
    options: Options,
    stop: CancellationToken,
    ready: impl FnOnce() + Send + 'static,
) -> BoxFuture<'static, Result<(), Error>> {
    run_boxed(connection, options, stop, Box::new(ready))
}

type Ready = Box<dyn FnOnce() + Send>;

/// Were this generic or `async`, each caller would compile the whole kubelet anew.
fn run_boxed(
    connection: Connection,
    options: Options,
    stop: CancellationToken,
    ready: Ready,
) -> BoxFuture<'static, Result<(), Error>> {
    Box::pin(choose_runtime(connection, options, stop, ready))
}

async fn choose_runtime(
    connection: Connection,
    options: Options,
    stop: CancellationToken,
    ready: Ready,
) -> Result<(), Error> {
    #[cfg(not(real_nodes))]
    if options.real_node.is_some() {
        return Err(Error::RealNode(if cfg!(target_os = "linux") {
            RealNodeError::NotBuilt
        } else {
            RealNodeError::NotLinux
        }));
    }

    #[cfg(real_nodes)]
    if let Some(node) = options.real_node.clone() {
        let node_set = NodeSet::real(&node.node_name);
        let start = async {
            let runtime = cri::Cri::connect(node, options.release).await?;
            Ok::<_, Error>((
                runtime,
                identity::of_node(connection, &node_set.name).await?,
            ))
        };
        let Some((runtime, connection)) = stop.run_until_cancelled(start).await.transpose()? else {
            return Ok(());
        };

        return run_on(|_, _| runtime, node_set, connection, options, stop, ready).await;
    }

    options.validate()?;
    let Options {
        nodes,
        name_prefix,
        profile,
        ..
    } = &options;
    let imported = match options.imported {
        Imported::Ignored => Some(Default::default()),
        _ => {
            stop.run_until_cancelled(nodes::imported_names(&connection))
                .await
        }
    };

    let Some(imported) = imported else {
        return Ok(());
    };

    let plain = if options.imported == Imported::Instead && !imported.is_empty() {
        0
    } else {
        *nodes
    };
    let mut node_set = NodeSet::simulated(name_prefix, plain, &profile.pools);
    node_set.imported = imported.into();
    node_set.stand_ins = profile.published_stand_ins();
    node_set.service_routes =
        Some(options.routed_services.join(",")).filter(|list| !list.is_empty());

    let profile = profile.with_own_sharers();
    let runtime = |node_set: &_, nodes| Simulated::new(node_set, nodes, profile, Moment::now);
    run_on(runtime, node_set, connection, options, stop, ready).await
}

async fn run_on<R: Runtime>(
    runtime: impl FnOnce(&NodeSet, Informer<Node>) -> R,
    mut node_set: NodeSet,
    connection: Connection,
    options: Options,
    stop: CancellationToken,
    ready: Ready,
) -> Result<(), Error> {
    let mut tasks = Tasks::default();
    let stop = stop.child_token();
    let port = match options.port {
        Some(config) => Some(skiff_runtime::port::Port::bind(config).await?),
        None => None,
    };

    let host = options.advertised_host;
    let host = if host.contains(':') {
        format!("[{host}]")
    } else {
        host
    };
    node_set.release = options.release;
    node_set.expects_pod_ranges = options.expects_pod_ranges;
    node_set.endpoint = port
        .as_ref()
        .map(|port| format!("{host}:{}", port.address().port()));

    let mut nodes = SharedInformer::new(
        &connection,
        NODES,
        node_set.view("metadata.name", View::All),
    );
    let runtime = Arc::new(runtime(&node_set, nodes.informer()));
    let recorder = Recorder::start(&connection, "kubelet", &mut tasks);

    let profile = &options.profile;
    let privileged = options
        .stand_in_connection
        .unwrap_or_else(|| connection.clone());
    if !R::REAL && profile.stand_ins.has_load_balancers() {
        stand_ins::load_balancers::start(&privileged, recorder.named("skiff"), &mut tasks);
    }
    let stand_ins = |wake| {
        let has_placeholders = profile.stand_ins.has_placeholders();
        let is_needed = !R::REAL && profile.writes_stand_ins();
        is_needed
            .then(|| StandIns::new(privileged, recorder.named("skiff"), wake, has_placeholders))
    };

    let pods = pods::start(
        &connection,
        &node_set,
        runtime.clone(),
        recorder.clone(),
        stand_ins,
        &mut nodes,
        &mut tasks,
    );

    let registered = nodes::start(
        &connection,
        &node_set,
        runtime,
        recorder,
        &mut nodes,
        &mut tasks,
    );

    let published =
        (!R::REAL).then(|| nodes::slices::start(&connection, &node_set, &mut nodes, &mut tasks));
    let registered = async {
        registered.await?;
        match published {
            Some(published) => published.await,
            None => Ok(()),
        }
    };

    tasks.spawn(nodes.run());
    if let Some(port) = port {
        let node = if R::REAL {
            node_set.name.clone()
        } else {
            Text::default()
        };

        tasks.spawn(port.serve(
            port::Routes {
                pods,
                node,
                stop: stop.clone(),
            },
            connection,
            stop.clone(),
        ));
    }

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
