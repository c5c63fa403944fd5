//! Gives a new cluster its first objects, and keeps them and the claims on addresses and ports in order.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use skiff_meta::Status;
use skiff_value::json;

use super::ensure::ensure_all;
use super::system_objects::{self, Settings};
use crate::allocation::Repair;
use crate::config::Config;
use crate::storage::WriteError;
use crate::verbs::{self, DeleteOptions, RequestScope, RestStorage};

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
        super::clock_lead::resume(&self.rest).await?;
        self.repair_claims(repair).await;

        // The policy is not kept up later, so that an administrator can take parts of it away.
        let essential = system_objects::essential(&self.settings, &self.rest.cache.registry);
        let policy = system_objects::rbac_policy(&self.settings, self.rest.cache.registry.release);
        let (essential, policy) = tokio::join!(
            ensure_all(&self.rest, &essential),
            ensure_all(&self.rest, &policy)
        );
        essential.and(policy)?;
        self.remove_stale_api_services().await?;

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

    /// Those of the built-in versions that an earlier start served, and this one does not.
    async fn remove_stale_api_services(&self) -> Result<(), Status> {
        let cache = &self.rest.cache;
        let served = cache.builtin("apiregistration.k8s.io", "apiservices")?;

        for entry in cache.entries(served, "")? {
            let (_, name) = served.split_key(&entry.key);
            let (version, group) = name.split_once('.').unwrap_or_default();
            if cache.registry.is_builtin(group, version)
                || served.read(&entry)["metadata"]["labels"][system_objects::AUTOMANAGED]
                    != "onstart"
            {
                continue;
            }

            let scope = RequestScope::internal(&self.rest, served, "", name);
            match verbs::delete(&scope, &DeleteOptions::new(json!({}))?).await {
                Err(status) if status.code != 404 => return Err(status),
                _ => {}
            }
        }
        Ok(())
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
