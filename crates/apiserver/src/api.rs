//! The state that all requests share.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use skiff_admission::Chain;
use skiff_auth::{Authenticator, Authorizer, FrontProxyConfig, ServiceAccountTokens};
use skiff_meta::Status;
use skiff_openapi::OpenApi;
use skiff_store::{Page, Revision, Scope, Within};
use tokio_util::sync::CancellationToken;

use crate::extensions::Extensions;
use crate::registry::{Registry, Served};
use crate::storage::{Entry, Store, store_failure};

/// How long a read waits for a resource version that this server has not seen yet.
const FUTURE_VERSION_PATIENCE: Duration = Duration::from_secs(3);

pub(crate) struct Api {
    pub(crate) registry: Arc<Registry>,
    pub(crate) extensions: Arc<Extensions>,
    pub(crate) store: Store,
    pub(crate) restores: crate::snapshots::Restores,
    pub(crate) authenticator: Authenticator,
    pub(crate) authorizer: Arc<Authorizer>,
    pub(crate) flow: Arc<crate::flow::FlowControl>,
    pub(crate) admission: Arc<Chain>,
    pub(crate) tokens: Option<Arc<ServiceAccountTokens>>,
    /// Where the discovery document says that the tokens' keys are.
    pub(crate) key_set_url: String,
    pub(crate) audit: Option<Arc<crate::audit::Log>>,
    pub(crate) journal: Option<crate::journal::Journal>,
    pub(crate) faults: Option<Arc<crate::faults::Faults>>,
    /// By `NAMESPACE/NAME`.
    pub(crate) service_routes: BTreeMap<String, (String, u16)>,
    pub(crate) kubelets: crate::kubelets::Kubelets,
    pub(crate) openapi: OpenApi,
    pub(crate) discovery: crate::paths::CachedDiscovery,
    /// Where clients reach this server.
    pub(crate) advertised: SocketAddr,
    pub(crate) fill_aggregated_roles: bool,
    pub(crate) allow_privileged: bool,
    pub(crate) service_ranges: Vec<IpNet>,
    pub(crate) node_port_range: RangeInclusive<u16>,
    pub(crate) request_timeout: Duration,
    pub(crate) front_proxy: Option<FrontProxyConfig>,
    pub(crate) measures: crate::measures::Measures,
    pub(crate) health: crate::paths::HealthMetrics,
    /// Cancelled when the server is told to stop.
    pub(crate) leaving: CancellationToken,
    /// Cancelled when it takes no more requests.
    pub(crate) stopping: CancellationToken,
}

impl Api {
    /// The read barrier: afterwards the cache shows every write that was acknowledged before the call.
    pub(crate) async fn barrier(&self) -> Result<(), Status> {
        self.store.barrier().await.map_err(store_failure)
    }

    /// The barrier, for answers that are better stale than missing.
    pub(crate) async fn catch_up_briefly(&self) {
        if self.store.healthy() {
            let _ = tokio::time::timeout(Duration::from_secs(1), self.barrier()).await;
        }
    }

    /// Waits until the cache is at least at `revision`, or for the barrier if none is given.
    pub(crate) async fn reach(&self, revision: Option<Revision>) -> Result<(), Status> {
        let Some(revision) = revision else {
            return self.barrier().await;
        };
        let Ok(reached) =
            tokio::time::timeout(FUTURE_VERSION_PATIENCE, self.store.wait_for(revision)).await
        else {
            let status = Status::timeout(format!(
                "Too large resource version: {revision}, current: {}",
                self.store.revision()
            ));
            return Err(status
                .with_cause("ResourceVersionTooLarge", "Too large resource version", "")
                .retry_after(1));
        };
        reached.map_err(store_failure)
    }

    /// A built-in resource that the server itself reads or writes.
    pub(crate) fn builtin(&self, group: &str, plural: &str) -> Result<&Arc<Served>, Status> {
        self.registry
            .find_stored(group, plural)
            .ok_or_else(|| Status::internal(format!("{plural} are not served")))
    }

    /// The cached objects of a resource in one namespace, or in all if that is empty.
    pub(crate) fn cached(
        &self,
        served: &Served,
        namespace: &str,
    ) -> Result<Vec<Arc<Entry>>, Status> {
        let within = if namespace.is_empty() {
            Within::All
        } else {
            Within::Prefix(served.key(namespace, ""))
        };
        let scope = Scope {
            collection: served.collection().into(),
            within,
            terms: Vec::new(),
        };
        self.store
            .list(&scope, Page::default(), |_| true)
            .map(|listing| listing.items)
            .map_err(store_failure)
    }
}
