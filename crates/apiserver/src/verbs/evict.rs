//! Carries out an eviction: spend the budget, mark the pod, delete it.

use std::sync::Arc;

use skiff_kinds::{Cursor, EvictionFacts, EvictionPlan};
use skiff_meta::Status;
use skiff_value::{Value, json};

use super::commit::{self, Outcome};
use super::{DeleteOptions, RequestScope, delete};
use crate::storage::{Entry, WriteError};

type Planner = fn(EvictionFacts) -> Result<EvictionPlan, Status>;

pub(super) async fn evict(
    scope: &RequestScope<'_>,
    options: Value,
    plan: Planner,
) -> Result<(), Status> {
    let mut options = DeleteOptions::new(options)?;
    // Admission has seen the eviction; the writes that follow from it are the server's own.
    let mut scope = RequestScope {
        user: None,
        subresource: None,
        ..scope.clone()
    };
    scope.options.dry_run |= options.dry_run();

    scope.cache().barrier().await?;
    let uid = commit::retry_until_current(&scope, |pod| spend_budget(&scope, &options, plan, pod))
        .await?;

    options.0["preconditions"] = json!({"uid": uid});
    delete(&scope, &options).await.map(drop)
}

/// Also gives the pod its condition. Returns the pod's uid.
async fn spend_budget(
    scope: &RequestScope<'_>,
    options: &DeleteOptions,
    plan: Planner,
    current: Option<Arc<Entry>>,
) -> Result<Outcome<Value>, WriteError> {
    let current = current.ok_or_else(|| scope.not_found())?;
    let pod = scope.served.read(&current);
    options.check_preconditions(scope.served, &pod)?;

    let budgets = scope.cache().builtin("policy", "poddisruptionbudgets")?;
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
            now: skiff_clock::now(),
            release: scope.cache().registry.release,
        })?
    };

    let uid = pod["metadata"]["uid"].clone();
    if scope.options.dry_run {
        return Ok(Outcome::Unwritten(uid));
    }

    if let Some(spent) = planned.budget {
        let is_spent = |budget: &Value| budget["metadata"]["name"] == spent["metadata"]["name"];
        let index = stored
            .iter()
            .position(is_spent)
            .ok_or_else(|| Status::internal("the budget is gone"))?;
        let budget_scope = RequestScope {
            served: budgets,
            ..scope.clone()
        };
        commit::replace(&budget_scope, &entries[index], spent).await?;

        // The budget is spent once, so a pod that changed meanwhile is deleted without its condition.
        let _ = commit::replace(scope, &current, planned.pod).await;
    } else if planned.pod != pod {
        commit::replace(scope, &current, planned.pod).await?;
    }
    Ok(Outcome::Written(uid))
}
