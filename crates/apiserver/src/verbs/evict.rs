//! Carries out an eviction: spend the budget, mark the pod, delete it.

use skiff_kinds::{Cursor, EvictionFacts, EvictionPlan};
use skiff_meta::Status;
use skiff_meta::time::Timestamp;
use skiff_value::{Value, json};

use super::commit::{self, Outcome};
use super::{DeleteOptions, RequestScope, delete};

pub(super) async fn evict(
    scope: &RequestScope<'_>,
    options: Value,
    plan: fn(EvictionFacts) -> Result<EvictionPlan, Status>,
) -> Result<(), Status> {
    let mut options = DeleteOptions::new(options)?;
    // Admission has seen the eviction; the writes that follow from it are the server's own.
    let mut scope = RequestScope {
        user: None,
        subresource: None,
        ..scope.clone()
    };
    scope.options.dry_run |= options.dry_run();
    let (scope, budgets) = (
        &scope,
        scope.cache().builtin("policy", "poddisruptionbudgets")?,
    );
    scope.cache().barrier().await?;

    let asked = &options;
    let uid = commit::retry_until_current(scope, |current| async move {
        let current = current.ok_or_else(|| scope.not_found())?;
        let pod = scope.served.read(&current);
        asked.check_preconditions(scope.served, &pod)?;
        let entries = scope.cache().entries(budgets, scope.namespace)?;
        let stored: Vec<_> = entries.iter().map(|entry| budgets.read(entry)).collect();
        let planned = {
            let cursors: Vec<_> = stored
                .iter()
                .map(|budget| Cursor::new(budget, &budgets.kind.ty))
                .collect();
            plan(EvictionFacts {
                pod: Cursor::new(&pod, &scope.served.kind.ty),
                budgets: &cursors,
                now: Timestamp::now(),
            })?
        };
        let uid = pod["metadata"]["uid"].clone();
        if scope.options.dry_run {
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
            let budget_scope = RequestScope {
                served: budgets,
                ..scope.clone()
            };
            commit::replace(&budget_scope, entry, spent).await?;
            // The budget is spent once, so a pod that changed meanwhile is deleted without its condition.
            let _ = commit::replace(scope, &current, planned.pod).await;
        } else if planned.pod != pod {
            commit::replace(scope, &current, planned.pod).await?;
        }
        Ok(Outcome::Written(uid))
    })
    .await?;

    options.0["preconditions"] = json!({"uid": uid});
    delete(scope, &options).await.map(drop)
}
