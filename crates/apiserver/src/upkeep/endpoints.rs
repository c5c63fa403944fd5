//! Publishes the addresses of the live apiservers behind the `kubernetes` Service. Each proves itself by a Lease.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use skiff_meta::Status;
use skiff_meta::time::{self, Timestamp};

use super::seed::{Seed, plant_all};
use crate::api::Api;

const RENEWAL: Duration = Duration::from_secs(10);
const LEASE_SECONDS: i64 = 30;
const ADDRESS: &str = "skiff/advertise-address";

pub(super) async fn run(api: Arc<Api>) {
    loop {
        if let Err(status) = publish(&api).await {
            tracing::warn!("cannot publish this apiserver's address: {status}");
        }
        tokio::time::sleep(RENEWAL).await;
    }
}

async fn publish(api: &Api) -> Result<(), Status> {
    let (own, now) = (api.advertised.ip(), Timestamp::now());
    let name = format!("apiserver-{}-{}", own.to_string().replace([':', '.'], "-"), api.advertised.port());
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": name, "namespace": "kube-system", "labels": {"apiserver.kubernetes.io/identity": "kube-apiserver"}, "annotations": {ADDRESS: own}},
        "spec": {"holderIdentity": name, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": time::format_micro(now)},
    });
    plant_all(api, &[Seed::enforced(lease)]).await?;

    let leases = api.builtin("coordination.k8s.io", "leases")?;
    let live_address = |lease: Value| {
        let renewed = time::parse(lease["spec"]["renewTime"].as_str()?)?;
        let address = lease["metadata"]["annotations"][ADDRESS].as_str()?.to_owned();
        (now.duration_since(renewed).as_secs() < LEASE_SECONDS).then_some(address)
    };
    let addresses: BTreeSet<_> =
        api.cached(leases, "kube-system")?.iter().filter_map(|entry| live_address(leases.read(entry))).collect();
    let ports = json!([{"name": "https", "port": api.advertised.port()}]);
    let metadata =
        |label: &str, value: &str| json!({"name": "kubernetes", "namespace": "default", "labels": {label: value}});
    let endpoints = json!({
        "apiVersion": "v1", "kind": "Endpoints", "metadata": metadata("endpointslice.kubernetes.io/skip-mirror", "true"),
        "subsets": [{"addresses": addresses.iter().map(|ip| json!({"ip": ip})).collect::<Value>(), "ports": ports}],
    });
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": metadata("kubernetes.io/service-name", "kubernetes"),
        "addressType": if own.is_ipv6() { "IPv6" } else { "IPv4" }, "ports": ports,
        "endpoints": addresses.iter().map(|ip| json!({"addresses": [ip], "conditions": {"ready": true}})).collect::<Value>(),
    });
    plant_all(api, &[endpoints, slice].map(Seed::enforced)).await
}
