//! Gives a new cluster its first objects, and keeps them and the claims on addresses and ports in order.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use skiff_meta::Status;

use super::ensure::ensure_all;
use super::system_objects::{self, Settings};
use crate::allocation::Repair;
use crate::config::Config;
use crate::storage::WriteError;
use crate::verbs::RestStorage;

const INTERVAL: Duration = Duration::from_secs(60);

pub(crate) struct Bootstrap {
    rest: Arc<RestStorage>,
    pub(super) settings: Settings,
}

impl Bootstrap {
    pub(crate) fn new(rest: Arc<RestStorage>, config: &Config, advertised: SocketAddr) -> Self {
        let settings = Settings {
            advertised,
            service_ranges: config.service_ranges.clone(),
            client_ca_pem: config.client_ca_pem.clone(),
            front_proxy: config.front_proxy.clone(),
            fill_aggregated_roles: config.fill_aggregated_roles,
        };
        Self { rest, settings }
    }

    /// Makes the cluster complete.
    pub(super) async fn run(&self, repair: &mut Repair) -> Result<(), Status> {
        self.repair_claims(repair).await;

        // The policy is not kept up later, so that an administrator can take parts of it away.
        let essential = system_objects::essential(&self.settings, &self.rest.cache.registry);
        let policy = system_objects::rbac_policy(&self.settings);
        let (essential, policy) = tokio::join!(
            ensure_all(&self.rest, &essential),
            ensure_all(&self.rest, &policy)
        );
        essential.and(policy)?;

        ensure_all(&self.rest, &[system_objects::service_port(&self.settings)]).await
    }

    /// For a store to which nobody else is writing. No claim is in flight, so both rounds of a repair run at once.
    pub(crate) async fn run_alone(&self) -> Result<(), Status> {
        let mut repair = Repair::default();
        self.repair_claims(&mut repair).await;
        self.run(&mut repair).await
    }

    pub(super) async fn keep_up(self: Arc<Self>, mut repair: Repair) {
        let essential = system_objects::essential(&self.settings, &self.rest.cache.registry);
        loop {
            tokio::time::sleep(INTERVAL).await;
            self.repair_claims(&mut repair).await;
            if let Err(status) = ensure_all(&self.rest, &essential).await {
                tracing::warn!("cannot restore the cluster's own objects: {status}");
            }
        }
    }

    async fn repair_claims(&self, repair: &mut Repair) {
        match repair.round(self.rest.allocator()).await {
            // The next round makes up for a stale one.
            Ok(()) | Err(WriteError::Stale) => {}
            Err(
                WriteError::Refused(status)
                | WriteError::Final(status)
                | WriteError::Unknown(status),
            ) => {
                tracing::warn!("cannot check the allocated addresses and ports: {status}");
            }
        }
    }
}
