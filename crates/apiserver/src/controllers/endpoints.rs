//! Publishes the addresses of the live apiservers behind the `kubernetes` Service. Each proves itself by a Lease.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use skiff_meta::Status;
use skiff_meta::time;
use skiff_value::{Value, json};
use tokio_util::sync::CancellationToken;

use super::ensure::{SystemObject, ensure_all};
use crate::verbs::{self, DeleteOptions, RequestScope, RestStorage};

const RENEWAL: Duration = Duration::from_secs(10);
const LEASE_SECONDS: i64 = 30;
const ADDRESS: &str = "skiff/advertise-address";

/// A server that cannot reach the store in this time leaves its Lease to expire.
const WITHDRAWAL_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) async fn run(
    rest: Arc<RestStorage>,
    advertised: SocketAddr,
    leaving: CancellationToken,
) {
    while !leaving.is_cancelled() {
        if let Err(status) = publish(&rest, advertised).await {
            tracing::warn!("cannot publish this apiserver's address: {status}");
        }
        tokio::time::sleep(RENEWAL).await;
    }
}

/// Takes this server's address out, if it was published.
pub(super) async fn withdraw(rest: &RestStorage, advertised: SocketAddr) {
    let withdrawal = async {
        let leases = rest.cache.builtin("coordination.k8s.io", "leases")?;
        let name = lease_name(advertised);
        if rest
            .cache
            .store
            .get(&leases.key("kube-system", &name))
            .is_none()
        {
            return Ok(());
        }
        verbs::delete(
            &RequestScope::internal(rest, leases, "kube-system", &name),
            &DeleteOptions::new(json!({}))?,
        )
        .await?;
        publish_live_addresses(rest, advertised).await
    };

    if let Err(status) = tokio::time::timeout(WITHDRAWAL_TIMEOUT, withdrawal)
        .await
        .unwrap_or(Err(Status::timeout("no answer")))
    {
        tracing::warn!("cannot withdraw this apiserver's address: {status}; its Lease will expire");
    }
}

fn lease_name(advertised: SocketAddr) -> String {
    format!(
        "apiserver-{}-{}",
        advertised.ip().to_string().replace([':', '.'], "-"),
        advertised.port()
    )
}

async fn publish(rest: &RestStorage, advertised: SocketAddr) -> Result<(), Status> {
    let own = advertised.ip();
    let now = skiff_clock::real_now();
    let name = lease_name(advertised);
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {
            "name": name,
            "namespace": "kube-system",
            "labels": {"apiserver.kubernetes.io/identity": "kube-apiserver"},
            "annotations": {ADDRESS: own},
        },
        "spec": {
            "holderIdentity": name,
            "leaseDurationSeconds": LEASE_SECONDS,
            "renewTime": time::format_micro(now),
        },
    });

    ensure_all(rest, &[SystemObject::enforced(lease)]).await?;
    publish_live_addresses(rest, advertised).await
}

async fn publish_live_addresses(rest: &RestStorage, advertised: SocketAddr) -> Result<(), Status> {
    let own = advertised.ip();
    let now = skiff_clock::real_now();
    let leases = rest.cache.builtin("coordination.k8s.io", "leases")?;
    let live_address = |lease: Value| {
        let renewed = time::parse(lease["spec"]["renewTime"].as_str()?)?;
        let address = lease["metadata"]["annotations"][ADDRESS]
            .as_str()?
            .to_owned();
        (now.duration_since(renewed).as_secs() < LEASE_SECONDS).then_some(address)
    };

    let addresses: BTreeSet<_> = rest
        .cache
        .entries(leases, "kube-system")?
        .iter()
        .filter_map(|entry| live_address(leases.read(entry)))
        .collect();

    let ports = json!([{"name": "https", "port": advertised.port()}]);
    let metadata = |label: &str, value: &str| {
        json!({
            "name": "kubernetes",
            "namespace": "default",
            "labels": {label: value},
        })
    };

    let subset = json!({
        "addresses": addresses.iter().map(|ip| json!({"ip": ip})).collect::<Value>(),
        "ports": ports,
    });
    let endpoints = json!({
        "apiVersion": "v1",
        "kind": "Endpoints",
        "metadata": metadata("endpointslice.kubernetes.io/skip-mirror", "true"),
        "subsets": (!addresses.is_empty()).then_some([subset]),
    });

    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": metadata("kubernetes.io/service-name", "kubernetes"),
        "addressType": if own.is_ipv6() {"IPv6" } else {"IPv4" },
        "ports": ports,
        "endpoints": addresses.iter().map(|ip| json!({"addresses": [ip], "conditions": {"ready": true}})).collect::<Value>(),
    });
    ensure_all(rest, &[endpoints, slice].map(SystemObject::enforced)).await
}
