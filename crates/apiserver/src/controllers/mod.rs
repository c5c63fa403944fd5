//! The work that no request asks for: the objects of a new cluster, the status of definitions, APIServices and flow
//! schemas, repairs, and expiry. These loops write through the verbs, without admission.

mod availability;
mod bootstrap;
pub(crate) mod clock_lead;
mod definitions;
mod deletions;
mod endpoints;
mod ensure;
mod expiry;
mod finalizer;
mod flow_schemas;
mod leader_election;
mod leftovers;
mod naming;
mod status;
mod storage_metrics;
mod system_objects;

use std::sync::Arc;

use skiff_flow_control::FlowControl;
use skiff_meta::Status;
use skiff_metrics::{Family, Histogram};
use skiff_release::Gate;
use skiff_store::Backend;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::leftovers::Leftovers;
use crate::allocation::Repair;
use crate::config::Config;
use crate::verbs::RestStorage;

pub(crate) use self::bootstrap::Bootstrap;
pub(crate) use self::storage_metrics::StorageMetrics;

pub(crate) struct Controllers {
    pub(crate) rest: Arc<RestStorage>,
    pub(crate) bootstrap: Arc<Bootstrap>,
    pub(crate) flow_control: Arc<FlowControl>,
    pub(crate) storage_metrics: Arc<StorageMetrics>,
    pub(crate) webhook_durations: Family<Histogram>,
    /// Cancelled when the server is told to stop.
    pub(crate) leaving: CancellationToken,
}

impl Controllers {
    /// Makes the cluster complete, then keeps it so until the returned tasks are dropped.
    pub(crate) async fn start(&self, config: &Config) -> Result<JoinSet<()>, Status> {
        let mut repair = Repair::default();
        match config.store {
            Backend::Etcd(_) => self.bootstrap.run(&mut repair).await?,
            _ => self.bootstrap.run_alone().await?,
        }

        let rest = &self.rest;
        let pods = rest.cache.builtin("", "pods")?;
        let leftovers = Leftovers {
            cache: rest.cache.clone(),
            extensions: rest.extensions.clone(),
            flow_control: self.flow_control.clone(),
            storage_metrics: self.storage_metrics.clone(),
            webhook_durations: self.webhook_durations.clone(),
        };

        let mut tasks = JoinSet::new();
        tasks.spawn(self.bootstrap.clone().keep_up(repair));
        tasks.spawn(deletions::finish(rest.clone(), pods.clone()));
        tasks.spawn(definitions::run(rest.clone()));
        tasks.spawn(availability::run(rest.clone()));
        tasks.spawn(flow_schemas::run(rest.clone(), self.flow_control.clone()));
        tasks.spawn(leftovers.run());
        tasks.spawn(expiry::run(
            rest.cache.clone(),
            config.event_ttl,
            config.event_limit,
        ));

        if rest
            .cache
            .registry
            .release
            .on(Gate::CoordinatedLeaderElection)
        {
            tasks.spawn(leader_election::run(rest.clone()));
        }

        // An Endpoints object cannot hold a loopback address.
        let advertised = self.bootstrap.settings.advertised;
        if config.publish_endpoints && !advertised.ip().is_loopback() {
            tasks.spawn(endpoints::run(
                rest.clone(),
                advertised,
                self.leaving.clone(),
            ));
        }
        Ok(tasks)
    }

    /// Takes this server's address out of the `kubernetes` Service, if it was published.
    pub(crate) async fn withdraw_endpoint(&self) {
        endpoints::withdraw(&self.rest, self.bootstrap.settings.advertised).await;
    }
}
