//! ResourceQuota: charges a write to its namespace's quotas before it is stored.

use std::hash::{BuildHasher, RandomState};

use futures::lock::Mutex;
use skiff_auth::json::text;
use skiff_meta::{GroupResource, Status};
use skiff_rules::quota::{Charge, resource_list};
use skiff_value::Value;

use crate::chain::confirmed;
use crate::plugins::NAMESPACES;
use crate::{Operation, Request};

pub(crate) const NAME: &str = "ResourceQuota";

/// The compare-and-swap keeps quotas right. The turns only spare one server's writers from undoing each other's work.
#[derive(Default)]
pub(crate) struct Quotas {
    turns: [Mutex<()>; 32],
    hasher: RandomState,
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
        let bills = |paid: &[Value]| {
            let mut bills = Vec::new();
            for quota in quotas()?
                .into_iter()
                .filter(|quota| !paid.contains(&quota["metadata"]["uid"]))
            {
                let used = charge
                    .against(&quota)
                    .map_err(|refusal| request.forbidden(object, refusal))?;
                bills.extend(used.map(|used| (quota, used)));
            }
            Ok(bills)
        };
        if confirmed(request, || bills(&[])).await?.is_empty() || request.dry_run {
            return Ok(());
        }
        let _turn = self.turns[self.hasher.hash_one(namespace) as usize % self.turns.len()]
            .lock()
            .await;
        let mut paid = Vec::new();
        // Each lost swap is another writer's progress, and the request's time-out ends the loop.
        while let Some((quota, used)) = confirmed(request, || bills(&paid)).await?.pop() {
            let metadata = &quota["metadata"];
            let name = text(&metadata["name"]);
            let version = text(&metadata["resourceVersion"]);
            match cluster
                .swap_quota_usage(namespace, name, version, resource_list(&used))
                .await
            {
                Ok(revision) => {
                    (request.charged)(name, revision);
                    paid.push(metadata["uid"].clone());
                }
                Err(status) if matches!(status.code, 404 | 409) => {}
                Err(status) => return Err(status),
            }
        }
        Ok(())
    }
}
