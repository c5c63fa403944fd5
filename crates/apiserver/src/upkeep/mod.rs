//! The work that no request asks for: the objects of a new cluster, repair of allocations and deletions, and expiry.

mod deletions;
mod endpoints;
mod expiry;
mod seed;
mod seeds;
mod series;
pub(crate) mod views;

use std::sync::Arc;
use std::time::Duration;

use skiff_meta::Status;
use skiff_store::Backend;
use tokio::task::JoinSet;

pub(crate) use self::endpoints::withdraw;
use self::seed::Seed;
use crate::allocation::Repair;
use crate::api::Api;
use crate::verbs::Failure;
use crate::{Config, extensions};

const ROUND: Duration = Duration::from_secs(60);

/// Makes the cluster complete, then keeps it so until the returned tasks are dropped.
pub(crate) async fn start(api: &Arc<Api>, config: &Config) -> Result<JoinSet<()>, Status> {
    let mut repair = Repair::default();
    let client_ca_pem = config.client_ca_pem.as_deref();
    if matches!(config.store, Backend::Etcd(_)) {
        complete(api, &mut repair, client_ca_pem).await?;
    } else {
        complete_alone(api, client_ca_pem).await?;
    }

    let mut tasks = JoinSet::new();
    tasks.spawn(keep(api.clone(), seeds::frame(api, client_ca_pem), repair));
    tasks.spawn(deletions::finish(
        api.clone(),
        api.builtin("", "pods")?.clone(),
    ));
    tasks.spawn(extensions::keep_definitions(api.clone()));
    tasks.spawn(extensions::keep_availability(api.clone()));
    tasks.spawn(crate::flow::keep_conditions(api.clone()));
    tasks.spawn(expiry::run(
        api.clone(),
        config.event_ttl,
        config.event_limit,
    ));
    // An Endpoints object cannot hold a loopback address.
    if config.publish_endpoints && !api.advertised.ip().is_loopback() {
        tasks.spawn(endpoints::run(api.clone()));
    }
    Ok(tasks)
}

/// For a store to which nobody else is writing. No claim is in flight, so both rounds of a repair run at once.
pub(crate) async fn complete_alone(api: &Api, client_ca_pem: Option<&[u8]>) -> Result<(), Status> {
    let mut repair = Repair::default();
    mend(api, &mut repair).await;
    complete(api, &mut repair, client_ca_pem).await
}

async fn complete(
    api: &Api,
    repair: &mut Repair,
    client_ca_pem: Option<&[u8]>,
) -> Result<(), Status> {
    mend(api, repair).await;
    // The policy is not kept up later, so that an administrator can take parts of it away.
    let frame = seeds::frame(api, client_ca_pem);
    let policy = seeds::policy(api);
    let (planted, policy) =
        tokio::join!(seed::plant_all(api, &frame), seed::plant_all(api, &policy));
    planted.and(policy)?;
    seed::plant_all(api, &[seeds::service_port(api)]).await
}

async fn keep(api: Arc<Api>, frame: Vec<Seed>, mut repair: Repair) {
    loop {
        tokio::time::sleep(ROUND).await;
        mend(&api, &mut repair).await;
        if let Err(status) = seed::plant_all(&api, &frame).await {
            tracing::warn!("cannot restore the cluster's own objects: {status}");
        }
    }
}

async fn mend(api: &Api, repair: &mut Repair) {
    // A stale round is simply made up for by the next.
    if let Err(Failure::Refused(status) | Failure::Final(status) | Failure::Unknown(status)) =
        repair.round(api).await
    {
        tracing::warn!("cannot check the allocated addresses and ports: {status}");
    }
}
