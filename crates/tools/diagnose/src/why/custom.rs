//! The rules for any other kind: its conditions, by their customary names, and the objects that it
//! owns.

use std::collections::HashMap;

use serde_json::Value;
use skiff_meta::time::human_duration;
use skiff_runtime::{Meta, Time};

use super::analyzer::{Analyzer, FindingCount};
use super::cache::ReadCache;
use super::components::GRACE_SECONDS;
use super::diagnosis::{Cause, Phase, Recovery};
use super::model::{Object, items, text, time};
use super::refusals;
use crate::kinds::{KNOWN, PODS, is_events};

/// Conditions that should be True.
const GOOD: &str = "Ready Available Healthy Synced Succeeded Reconciled Established NamesAccepted Accepted Programmed \
                    ResolvedRefs AbleToScale ScalingActive";
/// Endings of conditions that should not be.
const BAD: [&str; 7] = [
    "Stalled",
    "Degraded",
    "Failed",
    "Failure",
    "Error",
    "Denied",
    "Conflicted",
];

/// Values of `status.phase`, which some kinds have in place of conditions.
const GOOD_PHASES: &str =
    "Active Available Bound Completed Deployed Healthy Provisioned Ready Running Succeeded";
const PASSING_PHASES: &str = "Creating Initializing Pending Progressing Provisioning Updating";

impl<'f> Analyzer<'f> {
    pub(super) fn custom(&mut self, object: &'f Object) {
        let mut owns = 0;
        let found = self.count_findings(|analyzer| owns = analyzer.owned(&object.metadata));
        let status = &object["status"];

        // Many kinds are mere settings, with a status that nothing is meant to write.
        let is_untouched = self.is_named()
            && self.target.kind.has_status
            && owns == 0
            && status.as_object().is_none_or(|fields| fields.is_empty());
        if is_untouched {
            return self.unobserved(object, Recovery::Unlikely);
        }

        if !self.conditions(object, &[status], found) && !self.phase(object, found) && owns == 0 {
            self.cannot_judge(match status {
                Value::Null => {
                    "it has no status, so it is a mere setting or no controller has seen it"
                }
                _ => "no condition, phase or owned workload tells how it is doing",
            });
        }
    }

    /// Reports what the conditions in these parts of the object say, and returns whether they say
    /// anything. `found` counts the findings about what the object owns.
    pub(super) fn conditions(
        &mut self,
        object: &Object,
        statuses: &[&Value],
        found: FindingCount,
    ) -> bool {
        let conditions = || statuses.iter().flat_map(|it| items(&it["conditions"]));
        let reports = conditions().chain(statuses.iter().copied());
        let observed = reports
            .filter_map(|it| it["observedGeneration"].as_i64())
            .max();
        if observed.is_some_and(|observed| observed < object.metadata.generation) {
            self.unobserved(object, Recovery::Maybe);
            return true;
        }

        match statuses.iter().find_map(|status| worst_condition(status)) {
            // A schema's default, which no controller has replaced.
            Some(condition) if time(&condition["lastTransitionTime"]) == Some(Time(0)) => {
                self.unobserved(object, Recovery::Unlikely);
            }
            Some(condition) => self.report(self.condition_cause(object, condition, found)),
            None => return conditions().any(|it| GOOD.split(' ').any(|kind| it["type"] == kind)),
        }
        true
    }

    /// The same for `status.phase` and `status.ready`.
    fn phase(&mut self, object: &Object, found: FindingCount) -> bool {
        let status = &object["status"];
        let phase = text(&status["phase"]);
        let is_among = |phases: &str| phases.split(' ').any(|it| it == phase);

        let cause = if matches!(phase, "Failed" | "Error" | "Degraded") {
            let detail = format!("its phase is {phase}: {}", text(&status["message"]));
            Phase::Controller
                .cause(phase, detail, ask_controller(object))
                .with_recovery(Recovery::Unlikely)
        } else if is_among(PASSING_PHASES) {
            Phase::Controller.underway(phase, format!("its phase is {phase}"))
        } else if status["ready"] == false {
            Phase::Controller
                .cause("NotReady", "status.ready is false", ask_controller(object))
                .with_recovery(Recovery::Maybe)
        } else {
            return is_among(GOOD_PHASES) || status["ready"] == true;
        };
        self.report(cause.symptom(found.faults > 0));
        true
    }

    /// No controller has reported on the object's latest generation.
    fn unobserved(&mut self, object: &Object, recovery: Recovery) {
        let waited = self.age(object.changed());
        let detail = format!(
            "no controller has reported on generation {} for {}",
            object.metadata.generation,
            human_duration(waited)
        );

        let group = object.resource.group();
        let fix = match self.cache.simulation() {
            Some(_) => format!(
                "run the operator for {group} outside the cluster, since a simulated pod runs no program"
            ),
            None => format!("check that the operator for {group} runs, and read its log"),
        };
        let cause = match waited < GRACE_SECONDS {
            true => Phase::Controller.underway("AwaitingController", detail),
            false => Phase::Controller
                .cause("NoController", detail, fix)
                .with_recovery(recovery),
        };
        self.report(cause.shared_as(group));
    }

    fn condition_cause(&self, object: &Object, condition: &Value, found: FindingCount) -> Cause {
        let [kind, truth, reason, message] =
            ["type", "status", "reason", "message"].map(|field| text(&condition[field]));
        if let Some(refusal) = refusals::explain(self.cache, &object.metadata.namespace, message) {
            return refusal;
        }

        let recovery = match (kind, truth) {
            ("Stalled" | "Failed" | "Denied", _) => Recovery::Never,
            (_, "Unknown") => Recovery::Underway,
            _ if found.faults == 0 && found.all > 0 => Recovery::Underway,
            _ => Recovery::Maybe,
        };
        let reason = if reason.is_empty() { kind } else { reason };
        Phase::Controller
            .cause(
                reason,
                format!("{kind} is {truth}: {message}"),
                ask_controller(object),
            )
            .with_recovery(recovery)
            .symptom(found.faults > 0)
    }

    /// Looks at the workloads and custom objects that name this owner, and counts those that can be
    /// judged.
    pub(super) fn owned(&mut self, owner: &Meta) -> usize {
        let cache = self.cache;
        let key = (owner.namespace.clone(), owner.is_deleting());
        let by_owner = self
            .memo
            .dependents
            .entry(key)
            .or_insert_with(|| dependents(cache, owner));
        let objects = by_owner.get(&*owner.uid).cloned().unwrap_or_default();

        // What an operator keeps beside its workloads puts nothing in doubt.
        let mut count = 0;
        for object in objects {
            let before = self.unjudged.len();
            self.examine(object);
            count += usize::from(self.unjudged.split_off(before).is_empty());
        }

        let lists = cache.pod_lists(&owner.namespace).unwrap_or_default();
        for pod in lists.iter().flat_map(|pods| pods.owned_by(&owner.uid)) {
            count += 1;
            self.pod(pod);
        }
        count
    }
}

/// By owner, the objects where `owner` could own any. Every kind can hold up a deletion.
fn dependents<'c>(cache: &'c ReadCache, owner: &Meta) -> HashMap<&'c str, Vec<&'c Object>> {
    let namespace = &*owner.namespace;
    let kinds = cache.kinds().iter().filter(|kind| {
        kind.is_listed
            && (kind.namespaced || namespace.is_empty())
            && kind.resource != PODS
            && !is_events(kind.resource.group(), &kind.resource.plural)
    });

    let mut by_owner = HashMap::<_, Vec<_>>::new();
    for kind in kinds {
        let has_rules = kind.is_custom() || KNOWN.iter().any(|(known, _)| *known == kind.resource);
        let objects = match (has_rules, owner.is_deleting()) {
            (true, _) => cache.list(&kind.resource, namespace),
            (false, true) => cache.list_metadata(&kind.resource, namespace),
            (false, false) => continue,
        };

        for object in objects.unwrap_or_default() {
            for owner in &object.metadata.owner_references {
                by_owner.entry(&*owner.uid).or_default().push(object);
            }
        }
    }
    by_owner
}

fn ask_controller(object: &Object) -> String {
    let address = object.address();
    format!(
        "act on what its controller says, or read that controller's log: kubectl describe {address}"
    )
}

/// A bad one that holds, or else a good one that does not.
fn worst_condition(status: &Value) -> Option<&Value> {
    let is_bad = |it: &&Value| {
        it["status"] == "True" && BAD.iter().any(|ending| text(&it["type"]).ends_with(ending))
    };
    let is_unmet =
        |it: &&Value| it["status"] != "True" && GOOD.split(' ').any(|kind| it["type"] == kind);

    let conditions = items(&status["conditions"]);
    conditions
        .iter()
        .find(is_bad)
        .or(conditions.iter().find(is_unmet))
}
