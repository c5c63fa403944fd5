//! Decides whether disruption budgets let a pod be evicted.

use skiff_meta::time::{self, Timestamp};
use skiff_meta::{GroupResource, Status};
use skiff_release::Release;
use skiff_value::{Value, json};

use super::changes;
use super::status::{condition, has_true_condition, is_finished, set_condition};
use crate::{Cursor, Editor, EvictionFacts, EvictionPlan};

/// Evictions that a budget remembers until its controller confirms them.
const MAX_DISRUPTED_PODS: usize = 2000;
const NO_EVICTIONS: &str = "does not allow evicting pods currently";

pub(super) fn plan(
    EvictionFacts {
        pod,
        budgets,
        now,
        release,
    }: EvictionFacts,
) -> Result<EvictionPlan, Status> {
    let budget = budget_to_spend(pod, budgets)?
        .map(|budget| spend(budget, pod, now, release))
        .transpose()?;

    let mut pod = pod.value().clone();
    let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI",
        "message": "Eviction API: evicting"});
    set_condition(
        &mut Editor::new(&mut pod, crate::builtin("core.v1.Pod")),
        condition,
        now,
    );
    Ok(EvictionPlan { budget, pod })
}

/// None for a pod that serves nobody, and so is no loss.
fn budget_to_spend<'a>(pod: Cursor, budgets: &[Cursor<'a>]) -> Result<Option<Cursor<'a>>, Status> {
    if is_finished(pod)
        || pod.at("status.phase").str() == "Pending"
        || pod.at("metadata.deletionTimestamp").is_set()
    {
        return Ok(None);
    }

    let labels = pod.at("metadata.labels").value();
    let mut covering = budgets.iter().filter(|budget| {
        budget
            .at("spec.selector")
            .selector()
            .is_some_and(|it| it.matches_value(labels))
    });
    let Some(&budget) = covering.next() else {
        return Ok(None);
    };
    if covering.next().is_some() {
        let why = "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.";
        return Err(Status::new(500, "", why));
    }

    // A pod that is not ready costs nothing while the budget is met, or if the budget says so.
    let is_met = (1..=budget.at("status.currentHealthy").int())
        .contains(&budget.at("status.desiredHealthy").int());
    let frees_unready =
        is_met || budget.at("spec.unhealthyPodEvictionPolicy").str() == "AlwaysAllow";
    Ok(Some(budget).filter(|_| has_true_condition(pod, "Ready") || !frees_unready))
}

fn spend(budget: Cursor, pod: Cursor, now: Timestamp, release: Release) -> Result<Value, Status> {
    let name = budget.at("metadata.name").str();
    let status = budget.get("status");
    let allowed = status.get("disruptionsAllowed").int();
    let observed = status.get("observedGeneration").int();

    let violated = |why: &str| {
        Status::new(
            429,
            "TooManyRequests",
            "Cannot evict pod as it would violate the pod's disruption budget.",
        )
        .with_cause(
            "DisruptionBudget",
            format_args!("The disruption budget {name} {why}"),
            "",
        )
    };

    let forbidden = |why: &str| {
        let status = Status::forbidden(GroupResource("policy", "poddisruptionbudget"), name, why);
        if !release.has(changes::FORBIDDEN_EVICTION_HAS_CAUSE) {
            return status;
        }
        status.with_cause(
            "DisruptionBudget",
            format_args!("The disruption budget {name} {NO_EVICTIONS}: {why}"),
            "",
        )
    };

    if observed < budget.at("metadata.generation").int() {
        return Err(violated("is still being processed by the server.").retry_after(10));
    } else if allowed < 0 {
        return Err(forbidden("pdb disruptions allowed is negative"));
    } else if status.get("disruptedPods").len() > MAX_DISRUPTED_PODS {
        return Err(forbidden(
            "too many evictions are not yet confirmed by the disruption controller",
        ));
    } else if allowed == 0 {
        return Err(violated(&why_exhausted(budget, release)));
    }

    let mut spent = budget.value().clone();
    let mut editor = Editor::new(&mut spent, crate::builtin("policy.v1.PodDisruptionBudget"));
    editor.set("status.disruptionsAllowed", allowed - 1);
    editor.put(
        "status.disruptedPods",
        pod.at("metadata.name").str(),
        time::format(now),
    );

    if allowed == 1 {
        let condition = json!({"type": "DisruptionAllowed", "status": "False", "reason": "InsufficientPods", "observedGeneration": observed});
        set_condition(&mut editor, condition, now);
    }
    Ok(spent)
}

fn why_exhausted(budget: Cursor, release: Release) -> String {
    let needed = budget.at("status.desiredHealthy").int();
    let healthy = budget.at("status.currentHealthy").int();
    let shortage = format!("needs {needed} healthy pods and has {healthy} currently");
    if !release.has(changes::BUDGET_SAYS_WHY) {
        return shortage;
    }

    let explained = condition(budget, "DisruptionAllowed")
        .filter(|it| it.get("status").str() == "False" && !it.get("message").is_zero())
        .map(|it| (it.get("reason").str(), it.get("message").str()));
    match explained {
        Some(("SyncFailed", message)) => {
            format!("{NO_EVICTIONS} because it failed sync: {message}")
        }
        _ if healthy <= needed => shortage,
        Some((reason, message)) => format!("{NO_EVICTIONS} ({reason}): {message}"),
        None => NO_EVICTIONS.into(),
    }
}
