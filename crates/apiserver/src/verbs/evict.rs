//! Carries out an eviction: spend the budget, mark the pod, delete it.

use skiff_kinds::{Cursor, EvictionFacts, EvictionPlan};
use skiff_meta::Status;
use skiff_meta::time::Timestamp;
use skiff_value::{Value, json};

use super::commit::{self, Outcome};
use super::{Call, DeleteOptions, delete};

pub(super) async fn evict(
    call: &Call<'_>,
    options: Value,
    plan: fn(EvictionFacts) -> Result<EvictionPlan, Status>,
) -> Result<(), Status> {
    let mut options = DeleteOptions::new(options)?;
    // Admission has seen the eviction; the writes that follow from it are the server's own.
    let mut call = Call {
        user: None,
        subresource: None,
        ..call.clone()
    };
    call.options.dry_run |= options.dry_run();
    let (call, budgets) = (&call, call.api.builtin("policy", "poddisruptionbudgets")?);
    call.api.barrier().await?;

    let asked = &options;
    let uid = commit::settle(call, |current| async move {
        let current = current.ok_or_else(|| call.not_found())?;
        let pod = call.served.read(&current);
        asked.check_preconditions(call.served, &pod)?;
        let entries = call.api.cached(budgets, call.namespace)?;
        let stored: Vec<_> = entries.iter().map(|entry| budgets.read(entry)).collect();
        let planned = {
            let cursors: Vec<_> = stored
                .iter()
                .map(|budget| Cursor::new(budget, &budgets.kind.ty))
                .collect();
            plan(EvictionFacts {
                pod: Cursor::new(&pod, &call.served.kind.ty),
                budgets: &cursors,
                now: Timestamp::now(),
            })?
        };
        let uid = pod["metadata"]["uid"].clone();
        if call.options.dry_run {
            return Ok(Outcome::Unwritten(uid));
        }
        if let Some(spent) = planned.budget {
            let is_it =
                |(_, budget): &(_, &Value)| budget["metadata"]["name"] == spent["metadata"]["name"];
            let (entry, _) = entries
                .iter()
                .zip(&stored)
                .find(is_it)
                .ok_or_else(|| Status::internal("the budget is gone"))?;
            commit::replace(
                &Call {
                    served: budgets,
                    ..call.clone()
                },
                entry,
                spent,
            )
            .await?;
            // The budget is spent once, so a pod that changed meanwhile is deleted without its condition.
            let _ = commit::replace(call, &current, planned.pod).await;
        } else if planned.pod != pod {
            commit::replace(call, &current, planned.pod).await?;
        }
        Ok(Outcome::Written(uid))
    })
    .await?;

    options.0["preconditions"] = json!({"uid": uid});
    delete(call, &options).await.map(drop)
}
