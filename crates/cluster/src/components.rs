//! Runs the controllers, the scheduler and the kubelet, which end before each restore and start afresh after it.

use std::time::Duration;

use futures::future::BoxFuture;
use skiff_apiserver::InProcessClients;
use skiff_controller::Selection;
use skiff_runtime::resources::SERVICE_ACCOUNTS;
use skiff_runtime::{Api, Connection, Key, Resource};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::error::Error;

/// A stored webhook that nothing serves can keep a cluster from getting ready, and its owner needs
/// a running cluster to remove it.
pub(crate) const READY_TIMEOUT_IF_STORED: Duration = Duration::from_secs(5);
/// An empty cluster can only be short of CPU.
pub(crate) const READY_TIMEOUT_IF_EMPTY: Duration = Duration::from_secs(300);
const READY_TIMEOUT_PER_NODE: Duration = Duration::from_millis(2);

const STORAGE_CLASSES: Resource =
    Resource::new("storage.k8s.io/v1", "StorageClass", "storageclasses");

/// The three clients of the apiserver, and what it takes to start them again.
pub(crate) struct Components {
    pub(crate) controller: (Connection, skiff_controller::Options),
    pub(crate) scheduler: (Connection, skiff_scheduler::Options),
    pub(crate) kubelet: (Connection, skiff_kubelet_stub::Options),
    /// Gets a failure unless one is waiting there already.
    pub(crate) failures: mpsc::Sender<Error>,
    /// Ends them for good.
    pub(crate) shutdown: CancellationToken,
    pub(crate) running: Mutex<Option<Running>>,
}

/// One run of the three.
pub(crate) struct Running {
    stop: DropGuard,
    ended: JoinHandle<()>,
}

impl InProcessClients for Components {
    fn stop(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if let Some(Running { stop, ended }) = self.running.lock().await.take() {
                drop(stop);
                let _ = ended.await;
            }
        })
    }

    fn start(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.start_within(READY_TIMEOUT_IF_STORED))
    }
}

impl Components {
    /// Returns once the nodes are Ready and pods can be created in `default`, or warns after `timeout`.
    pub(crate) async fn start_within(&self, timeout: Duration) {
        let stop = self.shutdown.child_token();
        let (nodes_ready, on_nodes_ready) = oneshot::channel();
        let tasks = self.spawn(&stop, nodes_ready);
        *self.running.lock().await = Some(Running {
            stop: stop.clone().drop_guard(),
            ended: tokio::spawn(report_failures(tasks, self.failures.clone())),
        });

        let ready = async {
            let (connection, options) = &self.controller;
            wait_for_first_objects(connection, &options.controllers).await;
            on_nodes_ready.await
        };
        let timeout = timeout + READY_TIMEOUT_PER_NODE.saturating_mul(self.node_count() as u32);
        tokio::select! {
            biased;
            Ok(()) = ready => {}
            () = stop.cancelled() => {}
            () = skiff_clock::sleep(timeout) => {
                tracing::warn!("the nodes or the default ServiceAccount are not ready yet; an admission webhook may be refusing them");
            }
        }
    }

    fn spawn(
        &self,
        stop: &CancellationToken,
        nodes_ready: oneshot::Sender<()>,
    ) -> JoinSet<Result<(), Error>> {
        let mut tasks = JoinSet::new();

        let (connection, options) = self.kubelet.clone();
        let on_ready = move || _ = nodes_ready.send(());
        let kubelet = skiff_kubelet_stub::run(connection, options, stop.clone(), on_ready);
        tasks.spawn(async { kubelet.await.map_err(Error::component) });

        let (connection, options) = self.controller.clone();
        let controller = skiff_controller::run(connection, options, stop.clone());
        tasks.spawn(async { controller.await.map_err(Error::component) });

        let (connection, options) = self.scheduler.clone();
        let scheduler = skiff_scheduler::run(connection, options, stop.clone());
        tasks.spawn(async { scheduler.await.map_err(Error::component) });

        tasks
    }

    fn node_count(&self) -> usize {
        let (_, options) = &self.kubelet;
        options.nodes.saturating_add(options.profile.pooled_nodes())
    }
}

async fn report_failures(mut tasks: JoinSet<Result<(), Error>>, failures: mpsc::Sender<Error>) {
    while let Some(outcome) = tasks.join_next().await {
        if let Err(error) = outcome.unwrap_or_else(|crash| Err(Error::component(crash))) {
            let _ = failures.try_send(error);
        }
    }
}

async fn wait_for_first_objects(connection: &Connection, controllers: &Selection) {
    let pause = || skiff_clock::sleep(Duration::from_millis(2));

    // Without it, admission refuses every pod in `default`.
    let accounts = Api::new(connection, SERVICE_ACCOUNTS);
    let account = Key::new("default", "default");
    while controllers.has("serviceaccount") && accounts.get_metadata(&account).await.is_err() {
        pause().await;
    }

    // Without one, admission gives claims no class.
    let classes = Api::new(connection, STORAGE_CLASSES);
    let has_class = async || match classes.list_metadata("").await {
        Ok(all) => !all.is_empty(),
        // None will come if their API is switched off.
        Err(error) => error.is_not_found(),
    };
    while controllers.has("simulated-provisioner") && !has_class().await {
        pause().await;
    }
}
