//! Coordinated leader election: gives each Lease that has LeaseCandidates to the best of them.
//!
//! Every apiserver runs this. They reach the same decisions, and each write is to the current object.

mod plan;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use skiff_auth::json::text;
use skiff_meta::Status;
use skiff_meta::time::{self, Timestamp};
use skiff_value::{Value, json};
use tokio::sync::Notify;

use self::plan::{Candidate, Step};
use super::status::ignore;
use crate::verbs::{self, Change, DeleteOptions, RequestScope, RestStorage};

const GROUP: &str = "coordination.k8s.io";
const CANDIDATES: &str = "leasecandidates";
const LEASES: &str = "leases";

/// How soon an expired lease, or the end of a wait for answers, is noticed.
const PERIOD: Duration = Duration::from_secs(1);
const SWEEP_PERIOD: Duration = Duration::from_secs(30 * 60);

pub(super) async fn run(rest: Arc<RestStorage>) {
    let changed = Arc::new(Notify::new());
    let notify = changed.clone();
    rest.cache
        .follow(GROUP, CANDIDATES, move |_, _, _| notify.notify_one());

    let mut sweeps = tokio::time::interval(SWEEP_PERIOD);
    loop {
        let has_candidates = hold_elections(&rest).await.unwrap_or_else(|status| {
            tracing::warn!("cannot read the lease candidates: {status}");
            true
        });

        tokio::select! {
            biased;
            _ = sweeps.tick() => {
                if let Err(status) = remove_expired(&rest).await {
                    tracing::warn!("cannot remove expired lease candidates: {status}");
                }
            }
            () = changed.notified() => {}
            () = tokio::time::sleep(PERIOD), if has_candidates => {}
        }
    }
}

/// Returns whether any lease has candidates.
async fn hold_elections(rest: &RestStorage) -> Result<bool, Status> {
    let now = skiff_clock::real_now();
    let objects = rest.cache.objects(GROUP, CANDIDATES, "")?;

    let mut by_lease = BTreeMap::<_, Vec<_>>::new();
    for object in &objects {
        let candidate = Candidate::read(object);
        if !candidate.is_expired(now) {
            let namespace = text(&object["metadata"]["namespace"]);
            let lease = text(&object["spec"]["leaseName"]);
            by_lease
                .entry((namespace, lease))
                .or_default()
                .push(candidate);
        }
    }

    for (&(namespace, lease), candidates) in &by_lease {
        if let Err(status) = advance(rest, namespace, lease, candidates, now).await {
            tracing::debug!("cannot elect a holder of the lease {namespace}/{lease} yet: {status}");
        }
    }
    Ok(!by_lease.is_empty())
}

async fn advance(
    rest: &RestStorage,
    namespace: &str,
    name: &str,
    candidates: &[Candidate<'_>],
    now: Timestamp,
) -> Result<(), Status> {
    let lease = rest.cache.object(GROUP, LEASES, namespace, name)?;
    let lease = lease.as_deref().unwrap_or(&Value::Null);

    match plan::next_step(candidates, &lease["spec"], now) {
        Step::Wait => Ok(()),
        Step::Ping(silent) => {
            let ping = |spec: &mut Value| spec["pingTime"] = time::format_micro(now).into();
            for candidate in silent {
                edit_spec(rest, CANDIDATES, namespace, candidate, &ping).await?;
            }
            Ok(())
        }
        Step::Elect(result) if lease.is_null() => {
            let served = rest.cache.builtin(GROUP, LEASES)?;
            let mut lease = json!({"metadata": {"name": name, "namespace": namespace}, "spec": {}});
            result.apply(&mut lease["spec"], now);
            served.kind.stamp(&mut lease);
            served.kind.settle(&mut lease).map_err(Status::internal)?;

            let scope = RequestScope::internal(rest, served, namespace, "");
            ignore(409, verbs::create_boxed(&scope, &lease).await)
        }
        Step::Elect(result) => {
            edit_spec(rest, LEASES, namespace, name, &|spec| {
                result.apply(spec, now)
            })
            .await
        }
    }
}

async fn edit_spec(
    rest: &RestStorage,
    plural: &str,
    namespace: &str,
    name: &str,
    edit: &(dyn Fn(&mut Value) + Sync),
) -> Result<(), Status> {
    let served = rest.cache.builtin(GROUP, plural)?;
    let edit = |object: &mut Value| {
        edit(&mut object["spec"]);
        // The edits write only well-formed values; this takes out the fields that they cleared.
        let _ = served.kind.settle(object);
    };

    let scope = RequestScope::internal(rest, served, namespace, name);
    let updated = Box::pin(verbs::update(&scope, &Change::Edit(&edit))).await;
    ignore(404, updated.map(drop))
}

async fn remove_expired(rest: &RestStorage) -> Result<(), Status> {
    let served = rest.cache.builtin(GROUP, CANDIDATES)?;

    for object in rest.cache.objects(GROUP, CANDIDATES, "")? {
        if !Candidate::read(&object).is_expired(skiff_clock::real_now()) {
            continue;
        }

        // One that renews meanwhile stays.
        let metadata = &object["metadata"];
        let unchanged = json!({"preconditions": {"resourceVersion": metadata["resourceVersion"]}});
        let options = DeleteOptions::new(unchanged)?;

        let namespace = text(&metadata["namespace"]);
        let scope = RequestScope::internal(rest, served, namespace, text(&metadata["name"]));
        let deleted = verbs::delete(&scope, &options).await.map(drop);
        ignore(404, ignore(409, deleted))?;
    }
    Ok(())
}
