//! The controller manager: loops that drive objects towards what their specs ask for.

mod aggregation;
mod deployment;
mod garbage;
mod model;
mod namespace;
mod node_taints;
mod options;
mod ownership;
mod quota;
mod replica_set;
mod service_account;

use skiff_runtime::resources::{DEPLOYMENTS, NAMESPACES, NODES, PODS, REPLICA_SETS, SERVICE_ACCOUNTS};
use skiff_runtime::{Connection, Feed, MetadataOnly, Recorder, Tasks, View};
use tokio_util::sync::CancellationToken;

pub use options::Options;
pub use skiff_runtime::Crashed as Error;

/// Runs every controller until `stop` is cancelled. While the apiserver is away, they wait for it.
pub async fn run(connection: Connection, _options: Options, stop: CancellationToken) -> Result<(), Error> {
    let mut manager = Manager::new(connection);
    service_account::start(&mut manager);
    node_taints::start(&mut manager);
    aggregation::start(&mut manager);
    quota::start(&mut manager);
    replica_set::start(&mut manager);
    deployment::start(&mut manager);
    let on_removed = namespace::start(&mut manager);
    garbage::start(&mut manager, on_removed);
    manager.start_feeds().run_until(&stop).await
}

/// What the controllers share: one informer for each type.
struct Manager {
    connection: Connection,
    tasks: Tasks,
    recorder: Recorder,
    namespaces: Feed<model::Namespace>,
    default_accounts: Feed<MetadataOnly>,
    nodes: Feed<model::Node>,
    pods: Feed<model::Pod>,
    replica_sets: Feed<model::ReplicaSet>,
    deployments: Feed<model::Deployment>,
}

impl Manager {
    fn new(connection: Connection) -> Self {
        let mut tasks = Tasks::default();
        Self {
            recorder: Recorder::start(&connection, "kube-controller-manager", &mut tasks),
            namespaces: Feed::new(&connection, NAMESPACES, View::All),
            default_accounts: Feed::new(&connection, SERVICE_ACCOUNTS, View::Fields("metadata.name=default")),
            nodes: Feed::new(&connection, NODES, View::All),
            pods: Feed::new(&connection, PODS, View::All),
            replica_sets: Feed::new(&connection, REPLICA_SETS, View::All),
            deployments: Feed::new(&connection, DEPLOYMENTS, View::All),
            tasks,
            connection,
        }
    }

    fn start_feeds(mut self) -> Tasks {
        self.tasks.spawn(self.namespaces.run());
        self.tasks.spawn(self.default_accounts.run());
        self.tasks.spawn(self.nodes.run());
        self.tasks.spawn(self.pods.run());
        self.tasks.spawn(self.replica_sets.run());
        self.tasks.spawn(self.deployments.run());
        self.tasks
    }
}

/// A test's object: `base` with `changes` merged over it.
#[cfg(test)]
fn fixture<T: serde::de::DeserializeOwned>(mut base: serde_json::Value, changes: serde_json::Value) -> T {
    fn merge(base: &mut serde_json::Value, changes: serde_json::Value) {
        match changes {
            serde_json::Value::Object(fields) => {
                fields.into_iter().for_each(|(name, value)| merge(&mut base[name], value));
            }
            other => *base = other,
        }
    }
    merge(&mut base, changes);
    serde_json::from_value(base).unwrap()
}
