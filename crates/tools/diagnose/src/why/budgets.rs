//! The rules for PodDisruptionBudgets, and for the drains that they hold up.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use skiff_runtime::Selector;

use super::advice::{Author, Origin, set_field};
use super::analyzer::{Analyzer, FindingCount};
use super::diagnosis::{Cause, Phase, Recovery};
use super::model::{Object, Pod, items, number, text};
use super::workloads::selector;
use crate::kinds::{NODES, POD_DISRUPTION_BUDGETS};
use crate::wording::{count, some};

/// With these, cluster autoscalers mark a node that they are draining.
const DRAIN_TAINTS: [&str; 2] = ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"];

/// A drain leaves no trace of its own, so a node that takes no pods counts as being drained.
pub(super) fn is_draining(node: &Object) -> bool {
    let mut taints = items(&node["spec"]["taints"]).iter();
    node["spec"]["unschedulable"] == true
        || node.metadata.is_deleting()
        || taints.any(|taint| DRAIN_TAINTS.contains(&text(&taint["key"])))
}

/// Whether a drain would evict it, and its budget has a say.
fn is_evicted_by_drain(pod: &Pod) -> bool {
    let stays = pod
        .metadata
        .controller()
        .is_some_and(|it| matches!(&*it.kind, "DaemonSet" | "Node"));
    pod.is_active() && pod.status.phase != "Pending" && !stays
}

fn selector_of(budget: &Object) -> Selector {
    skiff_runtime::from_serde::<Selector>(&budget["spec"]["selector"]).unwrap_or_default()
}

/// Whether the budget alone refuses the pod's eviction now.
fn refuses(budget: &Object, pod: &Pod) -> bool {
    let status = &budget["status"];
    let is_met =
        (1..=number(&status["currentHealthy"])).contains(&number(&status["desiredHealthy"]));
    let frees_unready = is_met || budget["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow";
    number(&status["disruptionsAllowed"]) == 0 && (pod.is_ready() || !frees_unready)
}

impl<'f> Analyzer<'f> {
    /// Looks at what keeps a node that is being drained from getting empty.
    pub(super) fn drain(&mut self, node: &Object) {
        let Ok(pods) = self.cache.pods_on(&node.metadata.name) else {
            return self.cannot_judge("it is cordoned, and its pods cannot be read");
        };

        for pod in pods {
            if pod.metadata.is_deleting() {
                self.pod(pod);
            } else if is_evicted_by_drain(pod) {
                let budgets = self
                    .cache
                    .list(&POD_DISRUPTION_BUDGETS, &pod.metadata.namespace);
                self.is_incomplete |= budgets.is_err() && self.is_named();

                let budgets = self.budgets_of(pod);
                if budgets.len() > 1 || budgets.iter().any(|budget| refuses(budget, pod)) {
                    budgets.into_iter().for_each(|budget| self.examine(budget));
                }
            }
        }
    }

    pub(super) fn budget(&mut self, budget: &'f Object) {
        let all = self
            .cache
            .pods(&budget.metadata.namespace, &selector(budget));
        if self.is_unobserved(budget) {
            return;
        }
        let Ok(mut pods) = all.map(|all| all.matching(&selector_of(budget))) else {
            return self.cannot_judge("its pods cannot be read");
        };

        pods.retain(|pod| !pod.has_ended());
        if pods.is_empty() {
            let detail = format!(
                "no pod has the labels {}, so it protects nothing",
                selector(budget)
            );
            return self.report_if_named(Phase::Controller.cause(
                "NoMatchingPods",
                detail,
                "correct spec.selector",
            ));
        }
        if self.overlap(budget, &pods) || number(&budget["status"]["disruptionsAllowed"]) > 0 {
            return;
        }

        let found = self.count_findings(|analyzer| pods.iter().for_each(|pod| analyzer.pod(pod)));
        let cause = self.exhaustion(budget, &pods, found);
        let refused: Vec<_> = pods
            .into_iter()
            .filter(|pod| refuses(budget, pod))
            .collect();
        match self.held_drain(&refused) {
            Some(held) => self.report(Cause {
                reason: "DrainBlocked".into(),
                detail: format!("{held}: {}", cause.detail),
                ..cause
            }),
            None if self.is_named() || cause.recovery == Recovery::Never => {
                self.report_if_named(cause)
            }
            None => {}
        }
    }

    fn budgets_of(&self, pod: &Pod) -> Vec<&'f Object> {
        let all = self
            .cache
            .list(&POD_DISRUPTION_BUDGETS, &pod.metadata.namespace);
        let covers = |budget: &&Object| selector_of(budget).matches(&pod.metadata.labels);
        all.into_iter().flatten().filter(covers).collect()
    }

    /// Reports it if the pods have several budgets: the apiserver then refuses every eviction.
    fn overlap(&mut self, budget: &Object, pods: &[&Pod]) -> bool {
        // Pods of one owner have the same budgets.
        let mut owners = BTreeSet::new();
        let mut samples = pods
            .iter()
            .filter(|pod| pod.controller_uid().is_empty() || owners.insert(pod.controller_uid()));
        let Some(budgets) =
            samples.find_map(|pod| Some(self.budgets_of(pod)).filter(|it| it.len() > 1))
        else {
            return false;
        };

        let selectors: Vec<_> = budgets.iter().map(|it| selector_of(it)).collect();
        let mut shared = pods.to_vec();
        shared.retain(|pod| selectors.iter().all(|it| it.matches(&pod.metadata.labels)));

        let names = some(budgets.iter().map(|it| it.label()), 4);
        let why =
            format!("{names} select the same pods, and no pod with two budgets can be evicted");
        let fix = "narrow their selectors, or delete all but one";
        let key = format!("{} {names}", budget.metadata.namespace);
        match self.held_drain(&shared) {
            Some(held) => self.report(
                Phase::Deletion
                    .cause("DrainBlocked", format!("{held}: {why}"), fix)
                    .shared_as(key),
            ),
            None => self.report_if_named(
                Phase::Deletion
                    .cause("OverlappingBudgets", why, fix)
                    .shared_as(key),
            ),
        }
        true
    }

    /// Which nodes cannot be emptied of which of these pods, in words.
    fn held_drain(&self, refused: &[&Pod]) -> Option<String> {
        let is_held = |pod: &&&Pod| {
            is_evicted_by_drain(pod)
                && self
                    .cache
                    .get(&NODES, "", pod.node())
                    .is_ok_and(is_draining)
        };
        let mut held: Vec<_> = refused.iter().filter(is_held).collect();
        if self.target.kind.resource == NODES {
            held.retain(|pod| pod.node() == self.target.name);
        }

        let nodes: BTreeSet<_> = held.iter().map(|pod| pod.node()).collect();
        let pods = some(held.iter().map(|pod| pod.label()), 3);
        (!held.is_empty()).then(|| format!("a drain of {} cannot evict {pods}", some(nodes, 3)))
    }

    /// Why the budget allows no disruption. `found` counts the findings about its pods.
    fn exhaustion(&self, budget: &Object, pods: &[&Pod], found: FindingCount) -> Cause {
        let [healthy, desired, expected] = ["currentHealthy", "desiredHealthy", "expectedPods"]
            .map(|it| number(&budget["status"][it]));
        let label = budget.label();
        let cause =
            |detail: String, fix: String| Phase::Deletion.cause("NoDisruptionAllowed", detail, fix);

        let condition = budget.condition("DisruptionAllowed");
        if condition["reason"] == "SyncFailed" || expected == 0 {
            let detail = format!(
                "{label} cannot count the pods that it should have: {}",
                text(&condition["message"])
            );
            let fix = "give minAvailable as a number, which works for pods of any owner";
            return cause(detail, fix.into());
        }
        if desired >= expected {
            let detail = format!(
                "{label} demands {desired} of its {}, so it never allows an eviction",
                count(expected, "pod")
            );
            return cause(detail, self.make_room(budget, pods, desired + 1 - expected));
        }

        let detail = format!(
            "{label} demands {desired} of its {}, and {healthy} are ready",
            count(expected, "pod")
        );
        let recovery = if found.faults == 0 && found.all > 0 {
            Recovery::Underway
        } else {
            Recovery::Maybe
        };
        cause(detail, "get its other pods ready".into())
            .with_recovery(recovery)
            .symptom(found.faults > 0)
    }

    /// More replicas keep the budget's promise; a looser budget is the second choice.
    fn make_room(&self, budget: &Object, pods: &[&Pod], lacking: i64) -> String {
        let mut spec = budget["spec"].clone();
        if !spec["minAvailable"].is_number() {
            spec["minAvailable"] = Value::Null;
            spec["maxUnavailable"] = json!(1);
            return set_field(budget, "let one pod go at a time", "/spec", spec);
        }

        if let Author::Workload(workload) = Origin::Pod(pods[0]).author(self.cache)
            && let Some(replicas) = workload["spec"]["replicas"].as_i64()
        {
            let address = workload.address();
            return format!(
                "run more replicas, or lower minAvailable: kubectl scale {address} --replicas={}",
                replicas + lacking
            );
        }

        let lower = number(&spec["minAvailable"]) - lacking;
        set_field(
            budget,
            "let one pod go at a time",
            "/spec/minAvailable",
            json!(lower),
        )
    }
}
