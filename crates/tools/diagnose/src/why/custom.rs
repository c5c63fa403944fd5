//! The rules for any other kind: its conditions, by their customary names, and the objects that it
//! owns.

use serde_json::Value;
use skiff_meta::time::human_duration;
use skiff_runtime::Meta;

use super::analyzer::{Analyzer, FindingCount};
use super::components::GRACE_SECONDS;
use super::diagnosis::{Cause, Phase, Recovery};
use super::model::{Object, items, text};
use super::refusals;
use crate::kinds::{KNOWN, PODS, is_events};

/// Conditions that should be True.
const GOOD: &str = "Ready Available Healthy Synced Succeeded Reconciled Established NamesAccepted Accepted Programmed \
                    ResolvedRefs AbleToScale ScalingActive";
/// Endings of conditions that should not be.
const BAD: [&str; 6] = [
    "Stalled", "Degraded", "Failed", "Failure", "Error", "Denied",
];

impl<'f> Analyzer<'f> {
    pub(super) fn custom(&mut self, object: &'f Object) {
        let mut owns = 0;
        let found = self.count_findings(|analyzer| owns = analyzer.owned(&object.metadata));
        if let Some(cause) = self.unobserved(object, owns) {
            return self.report(cause);
        }

        let fix = format!(
            "act on what its controller says, or read that controller's log: kubectl describe {}",
            object.address()
        );
        let status = &object["status"];
        if let Some(condition) = worst_condition(status) {
            let cause = self.condition_cause(object, condition, fix, found);
            self.report(cause);
        } else if let phase @ ("Failed" | "Error") = text(&status["phase"]) {
            let detail = format!("its phase is {phase}: {}", text(&status["message"]));
            let cause = Phase::Controller.cause(phase, detail, fix);
            self.report(
                cause
                    .with_recovery(Recovery::Unlikely)
                    .symptom(found.faults > 0),
            );
        }
    }

    /// The cause, if no controller has reported on the object's latest generation.
    fn unobserved(&self, object: &Object, owns: usize) -> Option<Cause> {
        let status = &object["status"];
        let generation = object.metadata.generation;
        let observed = items(&status["conditions"])
            .iter()
            .chain([status])
            .filter_map(|it| it["observedGeneration"].as_i64())
            .max();

        // Many kinds are mere settings, with a status that nothing is meant to write.
        let is_untouched = self.is_named()
            && self.target.kind.is_custom()
            && self.target.kind.has_status
            && owns == 0
            && status.as_object().is_none_or(|fields| fields.is_empty());
        if !is_untouched && observed.is_none_or(|observed| observed >= generation) {
            return None;
        }

        let waited = self.age(object.changed());
        let detail = format!(
            "no controller has reported on generation {generation} for {}",
            human_duration(waited)
        );
        if waited < GRACE_SECONDS {
            return Some(Phase::Controller.underway("AwaitingController", detail));
        }

        let fix = format!(
            "check that the operator for {} runs, and read its log",
            object.resource.group()
        );
        let recovery = if is_untouched {
            Recovery::Unlikely
        } else {
            Recovery::Maybe
        };
        Some(
            Phase::Controller
                .cause("NoController", detail, fix)
                .with_recovery(recovery),
        )
    }

    /// `found` counts the findings about what the object owns.
    fn condition_cause(
        &self,
        object: &Object,
        condition: &Value,
        fix: String,
        found: FindingCount,
    ) -> Cause {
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
            .cause(reason, format!("{kind} is {truth}: {message}"), fix)
            .with_recovery(recovery)
            .symptom(found.faults > 0)
    }

    /// Looks at the workloads and custom objects that name this owner, and counts them.
    pub(super) fn owned(&mut self, owner: &Meta) -> usize {
        let cache = self.cache;
        let namespace = &*owner.namespace;
        let kinds = cache
            .kinds()
            .iter()
            .filter(|kind| kind.is_listed && (kind.namespaced || namespace.is_empty()));

        let mut count = 0;
        for kind in kinds.filter(|kind| {
            kind.resource != PODS && !is_events(kind.resource.group(), &kind.resource.plural)
        }) {
            let has_rules =
                kind.is_custom() || KNOWN.iter().any(|(known, _)| *known == kind.resource);
            let objects = match (has_rules, owner.is_deleting()) {
                (true, _) => cache.list(&kind.resource, namespace),
                (false, true) => cache.list_metadata(&kind.resource, namespace),
                (false, false) => continue,
            };

            let is_owned = |object: &&Object| {
                let mut owners = object.metadata.owner_references.iter();
                owners.any(|it| it.uid == owner.uid)
            };
            for object in objects.unwrap_or_default().iter().filter(is_owned) {
                count += 1;
                self.examine(object);
            }
        }

        let pods = cache
            .pods(namespace, "")
            .map(|pods| pods.owned_by(&owner.uid))
            .unwrap_or_default();
        for pod in pods.iter() {
            self.pod(pod);
        }

        count + pods.len()
    }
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
