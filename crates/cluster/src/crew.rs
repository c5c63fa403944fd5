//! Runs the controllers, the scheduler and the nodes, which end before each restore and start afresh after it.

use std::time::Duration;

use futures::future::BoxFuture;
use skiff_apiserver::Companions;
use skiff_controller::Selection;
use skiff_runtime::resources::SERVICE_ACCOUNTS;
use skiff_runtime::{Api, Connection, Key, Resource};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::Error;

/// A stored webhook that nothing serves can keep it from getting ready. Its owner needs a running cluster to remove it.
pub(crate) const PATIENCE_IF_STORED: Duration = Duration::from_secs(5);
/// An empty cluster can only be short of CPU.
pub(crate) const PATIENCE_IF_EMPTY: Duration = Duration::from_secs(300);

pub(crate) struct Crew {
    pub(crate) controller: (Connection, skiff_controller::Options),
    pub(crate) scheduler: Connection,
    pub(crate) kubelet: (Connection, skiff_kubelet_stub::Options),
    /// Gets a failure unless one is waiting there already.
    pub(crate) failures: mpsc::Sender<Error>,
    /// Ends it for good.
    pub(crate) dismissed: CancellationToken,
    pub(crate) shift: Mutex<Option<Shift>>,
}

/// One run of the three.
pub(crate) struct Shift {
    stop: DropGuard,
    ended: JoinHandle<()>,
}

impl Companions for Crew {
    fn stop(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if let Some(Shift { stop, ended }) = self.shift.lock().await.take() {
                drop(stop);
                let _ = ended.await;
            }
        })
    }

    fn start(&self) -> BoxFuture<'_, ()> {
        self.start_within(PATIENCE_IF_STORED)
    }
}

impl Crew {
    /// Returns once the nodes are Ready and pods can be created in `default`, or warns when `patience` has run out.
    pub(crate) fn start_within(&self, patience: Duration) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let (controller, controlling) = self.controller.clone();
            let (kubelet, nodes) = self.kubelet.clone();
            let node_count = nodes.nodes.saturating_add(nodes.profile.pooled_nodes());
            let stop = self.dismissed.child_token();
            let mut clients = JoinSet::new();
            let failures = self.failures.clone();
            let (nodes_ready, on_nodes_ready) = oneshot::channel();
            spawn(
                &mut clients,
                skiff_kubelet_stub::run(kubelet, nodes, stop.clone(), move || {
                    _ = nodes_ready.send(())
                }),
            );
            spawn(
                &mut clients,
                skiff_controller::run(controller, controlling, stop.clone()),
            );
            spawn(
                &mut clients,
                skiff_scheduler::run(self.scheduler.clone(), stop.clone()),
            );
            let ended = tokio::spawn(async move {
                while let Some(outcome) = clients.join_next().await {
                    if let Err(error) = outcome.unwrap_or_else(|crash| Err(Error::component(crash)))
                    {
                        let _ = failures.try_send(error);
                    }
                }
            });
            *self.shift.lock().await = Some(Shift {
                stop: stop.clone().drop_guard(),
                ended,
            });
            let ready = async {
                first_objects(&self.controller.0, &self.controller.1.controllers).await;
                on_nodes_ready.await
            };
            tokio::select! {
                Ok(()) = ready => {}
                () = stop.cancelled() => {}
                () = tokio::time::sleep(patience + Duration::from_millis(2).saturating_mul(node_count as u32)) => {
                    tracing::warn!("the nodes or the default ServiceAccount are not ready yet; an admission webhook may be refusing them");
                }
            }
        })
    }
}

fn spawn<E>(
    clients: &mut JoinSet<Result<(), Error>>,
    client: impl Future<Output = Result<(), E>> + Send + 'static,
) where
    E: std::error::Error + Send + Sync + 'static,
{
    clients.spawn(async move { client.await.map_err(Error::component) });
}

/// Without the default ServiceAccount, admission refuses every pod in `default`. Without a class, it gives claims none.
async fn first_objects(connection: &Connection, chosen: &Selection) {
    let accounts = Api::new(connection, SERVICE_ACCOUNTS);
    let classes = Api::new(
        connection,
        Resource::new("storage.k8s.io/v1", "StorageClass", "storageclasses"),
    );
    while chosen.has("serviceaccount")
        && accounts
            .get_metadata(&Key::new("default", "default"))
            .await
            .is_err()
        || chosen.has("simulated-provisioner")
            && !classes
                .list_metadata("")
                .await
                .is_ok_and(|all| !all.is_empty())
    {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}
