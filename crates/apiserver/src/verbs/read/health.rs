//! Makes the `ComponentStatus` objects, which are never stored.
//!
//! Kubernetes probes the scheduler and the controller manager at fixed ports of its own host. Here several clusters
//! often share a host, so whatever answers there may belong to another. Their leader Leases tell instead.

use std::sync::Arc;

use skiff_kinds::Cursor;
use skiff_meta::Status;
use skiff_meta::time;
use skiff_value::json;

use crate::storage::{self, Entry};
use crate::verbs::{RequestScope, RestStorage};

/// The status and the message of a `Healthy` condition.
type Condition = (&'static str, &'static str);

const HEALTHY: Condition = ("True", "ok");

pub(super) async fn components(scope: &RequestScope<'_>) -> Result<Vec<Arc<Entry>>, Status> {
    let rest = scope.rest;
    rest.cache.catch_up_briefly().await;

    let store = if rest.cache.store.healthy() {
        HEALTHY
    } else {
        ("False", "the store is unreachable or has failed")
    };

    let conditions = [
        (
            "controller-manager",
            leader(rest, "kube-controller-manager")?,
        ),
        ("etcd-0", store),
        ("scheduler", leader(rest, "kube-scheduler")?),
    ];

    let entries = conditions.map(|(name, (status, message))| {
        let condition = json!({"type": "Healthy", "status": status, "message": message});
        let mut object = json!({"metadata": {"name": name}, "conditions": [condition]});
        scope.served.kind.stamp(&mut object);
        Arc::new(Entry {
            key: name.into(),
            revision: rest.cache.store.revision(),
            object: scope.served.encode(object),
        })
    });
    Ok(entries.into())
}

fn leader(rest: &RestStorage, lease_name: &str) -> Result<Condition, Status> {
    // In the server's own process they hold no election.
    if rest.restore_lock.clients().is_some() {
        return Ok(HEALTHY);
    }

    let leases = rest.cache.builtin("coordination.k8s.io", "leases")?;
    let Some(entry) = rest.cache.store.get(&leases.key("kube-system", lease_name)) else {
        return Ok((
            "Unknown",
            "it has no Lease: it does not run, or runs without leader election",
        ));
    };

    let lease = storage::parse(&entry);
    let spec = Cursor::new(&lease, &leases.kind.ty).get("spec");
    let age = time::parse(spec.get("renewTime").str())
        .map(|renewed| skiff_clock::real_now().duration_since(renewed));
    let is_fresh = age.is_some_and(|age| age.as_secs() < spec.get("leaseDurationSeconds").int());
    let is_held = is_fresh && !spec.get("holderIdentity").str().is_empty();

    Ok(if is_held {
        HEALTHY
    } else {
        ("False", "its Lease has expired or was given up")
    })
}
