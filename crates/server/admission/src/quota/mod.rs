//! ResourceQuota: charges a write to its namespace's quotas before it is stored.

mod waiting;

use std::hash::BuildHasher;
use std::sync::{Arc, Weak};

use skiff_meta::{GroupResource, Status};
use skiff_rules::quota::{
    Accounting, Charge, DEVICE_CLAIMS, Footprint, PODS, resource_list, served_pod,
};
use skiff_schema::Cursor;
use skiff_value::Value;
use tokio::sync::Mutex;

use self::waiting::{Receipts, Waiting};
use crate::request::{NAMESPACES, confirmed};
use crate::{Operation, Request};

pub(crate) const NAME: &str = "ResourceQuota";

/// The compare-and-swap keeps quotas right. The locks only spare one server's writers from undoing each other's work.
#[derive(Default)]
pub(crate) struct Quotas {
    lanes: [Lane; 32],
    hasher: skiff_chance::RandomState,
}

/// Shared by some namespaces.
#[derive(Default)]
struct Lane {
    /// It must be fair. If newcomers overtook the writes that are charged already, each would be charged alone.
    turn: Mutex<()>,
    waiting: parking_lot::Mutex<Vec<Weak<Waiting>>>,
}

impl Lane {
    fn add_waiting(&self, write: &Arc<Waiting>) {
        self.waiting.lock().push(Arc::downgrade(write));
    }

    fn waiting_in(&self, namespace: &str) -> Vec<Arc<Waiting>> {
        let mut waiting = self.waiting.lock();
        waiting.retain(|write| write.strong_count() > 0);
        let all = waiting.iter().filter_map(Weak::upgrade);
        all.filter(|write| write.namespace == namespace).collect()
    }
}

impl Quotas {
    /// What is charged for a write that then fails, the quota controller gives back.
    pub(crate) async fn charge(&self, request: &Request<'_>, object: &Value) -> Result<(), Status> {
        let Request {
            names,
            subresource,
            namespace,
            old,
            cluster,
            ..
        } = *request;
        let resource = GroupResource(names.group, names.resource);
        let quotas = || cluster.try_list("", "resourcequotas", namespace);
        if !matches!(request.operation, Operation::Create | Operation::Update)
            || namespace.is_empty()
            || resource == NAMESPACES
            || !Charge::applies(resource, subresource, old, object)
            || quotas()?.is_empty()
        {
            return Ok(());
        }

        request.begins(NAME);
        let charge = Charge::new(resource, subresource, old, object);
        let receipts = Arc::<Receipts>::default();
        // The quotas that are still to be charged, each with its new usage.
        let pending = || {
            let accounting = accounting(request, resource, object)?;
            let mut pending = Vec::new();
            for quota in quotas()?.into_iter().filter(|quota| !receipts.has(quota)) {
                let used = charge
                    .against(&quota, &accounting)
                    .map_err(|refusal| request.forbidden(object, refusal))?;
                pending.extend(used.map(|used| (quota, used)));
            }
            Ok(pending)
        };
        if confirmed(request, pending).await?.is_empty() || request.dry_run {
            return Ok(());
        }

        let lane = &self.lanes[self.hasher.hash_one(namespace) as usize % self.lanes.len()];
        let _turn = match lane.turn.try_lock() {
            Ok(turn) => turn,
            // A claim's charge depends on the other claims, so it is worked out only at its turn.
            Err(_) if old.is_some() || resource == DEVICE_CLAIMS => lane.turn.lock().await,
            Err(_) => {
                let waiting = Arc::new(Waiting {
                    namespace: namespace.into(),
                    group: names.group.into(),
                    resource: names.resource.into(),
                    object: object.clone(),
                    accounting: accounting(request, resource, object)?,
                    receipts: receipts.clone(),
                });
                lane.add_waiting(&waiting);
                lane.turn.lock().await
            }
        };

        // Each lost swap is another writer's progress, and the request's time-out ends the loop.
        loop {
            receipts.report_new(|receipt| (request.charged)(&receipt.name, receipt.revision));
            let Some((quota, used)) = confirmed(request, pending).await?.pop() else {
                return Ok(());
            };

            let mut quota = Arc::unwrap_or_clone(quota);
            quota["status"]["used"] = resource_list(&used);
            let all = quotas()?;
            let mut joined = lane.waiting_in(namespace);
            joined.retain(|write| write.join(&mut quota, &all));

            match swap(request, &mut quota).await {
                Ok(revision) => {
                    receipts.add(&quota, revision);
                    for write in joined {
                        write.receipts.add(&quota, revision);
                    }
                }
                Err(status) if matches!(status.code, 404 | 409) => {}
                Err(status) => return Err(status),
            }
        }
    }
}

/// Stores the quota's usage, and returns the revision.
async fn swap(request: &Request<'_>, quota: &mut Value) -> Result<u64, Status> {
    let used = quota["status"]["used"].take();
    // A cursor may not be held across an `await`, and its values may.
    let field = |name| Cursor::metadata(quota).get(name);
    let name = field("name").str();
    let version = field("resourceVersion").str();

    let cluster = request.cluster;
    cluster
        .swap_quota_usage(request.namespace, name, version, used)
        .await
}

/// Only a ResourceClaim's charge depends on the device classes.
fn accounting(
    request: &Request<'_>,
    resource: GroupResource,
    object: &Value,
) -> Result<Accounting, Status> {
    let mut accounting = Accounting::new(request.release);
    if resource != DEVICE_CLAIMS || !accounting.counts_devices_as_extended() {
        return Ok(accounting);
    }

    for class in request.cluster.try_list(resource.0, "deviceclasses", "")? {
        let name = Cursor::metadata(&class).get("name").str();
        let extended_resource = class["spec"]["extendedResourceName"].as_str();
        accounting.add_device_class(name, extended_resource.unwrap_or_default());
    }

    if let Some(pod) = pod_served_by(request, object)? {
        accounting.add_pod(&Footprint::of(PODS, &pod));
    }
    Ok(accounting)
}

/// The pod whose extended resources the claim serves. A pod's charge covers only one claim.
fn pod_served_by(request: &Request<'_>, claim: &Value) -> Result<Option<Arc<Value>>, Status> {
    let Some(owner) = served_pod(claim) else {
        return Ok(None);
    };
    let Request {
        cluster, namespace, ..
    } = *request;

    let is_rival = |other: &Arc<Value>| {
        other["metadata"]["name"] != claim["metadata"]["name"]
            && served_pod(other).is_some_and(|it| it["uid"] == owner["uid"])
    };
    if cluster
        .try_list(DEVICE_CLAIMS.0, DEVICE_CLAIMS.1, namespace)?
        .iter()
        .any(is_rival)
    {
        return Ok(None);
    }

    cluster.try_get(
        "",
        "pods",
        namespace,
        owner["name"].as_str().unwrap_or_default(),
    )
}
