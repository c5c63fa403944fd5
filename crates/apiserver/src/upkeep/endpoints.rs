//! Publishes the addresses of the live apiservers behind the `kubernetes` Service. Each proves itself by a Lease.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use skiff_meta::Status;
use skiff_meta::time::{self, Timestamp};
use skiff_value::{Value, json};

use super::seed::{Seed, plant_all};
use crate::api::Api;
use crate::notes::Notes;
use crate::verbs::{self, Call, DeleteOptions};

const RENEWAL: Duration = Duration::from_secs(10);
const LEASE_SECONDS: i64 = 30;
const ADDRESS: &str = "skiff/advertise-address";

/// A server that cannot reach the store in this time leaves its Lease to expire.
const WITHDRAWAL_PATIENCE: Duration = Duration::from_secs(2);

pub(super) async fn run(api: Arc<Api>) {
    while !api.leaving.is_cancelled() {
        if let Err(status) = publish(&api).await {
            tracing::warn!("cannot publish this apiserver's address: {status}");
        }
        tokio::time::sleep(RENEWAL).await;
    }
}

/// Takes this server's address out, if it was published.
pub(crate) async fn withdraw(api: &Api) {
    let withdrawal = async {
        let leases = api.builtin("coordination.k8s.io", "leases")?;
        let name = lease_name(api);
        let notes = Notes::default();
        if api.store.get(&leases.key("kube-system", &name)).is_none() {
            return Ok(());
        }
        verbs::delete(
            &Call::internal(api, leases, "kube-system", &name, &notes),
            &DeleteOptions::new(json!({}))?,
        )
        .await?;
        list_the_living(api).await
    };
    if let Err(status) = tokio::time::timeout(WITHDRAWAL_PATIENCE, withdrawal)
        .await
        .unwrap_or(Err(Status::timeout("no answer")))
    {
        tracing::warn!("cannot withdraw this apiserver's address: {status}; its Lease will expire");
    }
}

fn lease_name(api: &Api) -> String {
    format!(
        "apiserver-{}-{}",
        api.advertised.ip().to_string().replace([':', '.'], "-"),
        api.advertised.port()
    )
}

async fn publish(api: &Api) -> Result<(), Status> {
    let own = api.advertised.ip();
    let now = Timestamp::now();
    let name = lease_name(api);
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": name, "namespace": "kube-system", "labels": {"apiserver.kubernetes.io/identity": "kube-apiserver"}, "annotations": {ADDRESS: own}},
        "spec": {"holderIdentity": name, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": time::format_micro(now)},
    });
    plant_all(api, &[Seed::enforced(lease)]).await?;
    list_the_living(api).await
}

async fn list_the_living(api: &Api) -> Result<(), Status> {
    let own = api.advertised.ip();
    let now = Timestamp::now();
    let leases = api.builtin("coordination.k8s.io", "leases")?;
    let live_address = |lease: Value| {
        let renewed = time::parse(lease["spec"]["renewTime"].as_str()?)?;
        let address = lease["metadata"]["annotations"][ADDRESS]
            .as_str()?
            .to_owned();
        (now.duration_since(renewed).as_secs() < LEASE_SECONDS).then_some(address)
    };
    let addresses: BTreeSet<_> = api
        .cached(leases, "kube-system")?
        .iter()
        .filter_map(|entry| live_address(leases.read(entry)))
        .collect();
    let ports = json!([{"name": "https", "port": api.advertised.port()}]);
    let metadata = |label: &str, value: &str| json!({"name": "kubernetes", "namespace": "default", "labels": {label: value}});
    let subset = json!({"addresses": addresses.iter().map(|ip| json!({"ip": ip})).collect::<Value>(), "ports": ports});
    let endpoints = json!({
        "apiVersion": "v1", "kind": "Endpoints", "metadata": metadata("endpointslice.kubernetes.io/skip-mirror", "true"),
        "subsets": (!addresses.is_empty()).then_some([subset]),
    });
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": metadata("kubernetes.io/service-name", "kubernetes"),
        "addressType": if own.is_ipv6() { "IPv6" } else { "IPv4" }, "ports": ports,
        "endpoints": addresses.iter().map(|ip| json!({"addresses": [ip], "conditions": {"ready": true}})).collect::<Value>(),
    });
    plant_all(api, &[endpoints, slice].map(Seed::enforced)).await
}
