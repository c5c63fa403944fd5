//! The rules for the smaller built-in kinds, which mostly configure something else.

use serde_json::Value;
use skiff_runtime::{Selector, group_of};

use super::analyzer::{Analyzer, FindingCount};
use super::cache::ReadError;
use super::diagnosis::{Phase, Recovery};
use super::links::{self, Reference};
use super::model::{Object, items, number, quantity, text};
use super::paths::walk;
use crate::wording::some;

impl<'f> Analyzer<'f> {
    pub(super) fn autoscaler(&mut self, autoscaler: &Object, target: FindingCount) {
        let active = autoscaler.condition("ScalingActive");
        let message = text(&active["message"]);
        if target.faults > 0 {
            return;
        }

        if active["reason"] == "ScalingDisabled" {
            let detail = "its target is scaled to 0, which switches it off";
            return self.report_if_named(Phase::Controller.cause(
                "ScalingDisabled",
                detail,
                "scale the target up",
            ));
        }
        if active["status"] == "False" {
            return self.unread_metric(autoscaler, text(&active["reason"]), message);
        }

        if autoscaler.condition("ScalingLimited")["reason"] == "TooManyReplicas" {
            let most = number(&autoscaler["spec"]["maxReplicas"]);
            self.note(format!("would run more than its maxReplicas of {most}"));
        }
        if !self.conditions(autoscaler, &[&autoscaler["status"]], target) {
            self.idle_controller(autoscaler.changed(), "read its metrics");
        }
    }

    fn unread_metric(&mut self, autoscaler: &Object, reason: &str, message: &str) {
        let group = match reason {
            "FailedGetResourceMetric" | "FailedGetContainerResourceMetric" => "metrics.k8s.io",
            "FailedGetPodsMetric" | "FailedGetObjectMetric" => "custom.metrics.k8s.io",
            "FailedGetExternalMetric" => "external.metrics.k8s.io",
            _ => "",
        };
        let found = self.api_services(|served| !group.is_empty() && served == group);

        let (fix, recovery) = match group {
            _ if message.contains("missing request") => (
                "give every container of the target a request for that resource".into(),
                Recovery::Never,
            ),
            "" => (
                format!(
                    "act on what it says: kubectl describe {}",
                    autoscaler.address()
                ),
                Recovery::Unlikely,
            ),
            _ => (
                format!("check the metric's name, and that a server of {group} has it"),
                Recovery::Maybe,
            ),
        };
        let cause = Phase::Controller.cause(reason, message, fix);
        self.report(cause.with_recovery(recovery).symptom(found.faults > 0));
    }

    pub(super) fn network_policy(&mut self, policy: &Object) {
        let selector = skiff_runtime::from_serde::<Selector>(&policy["spec"]["podSelector"])
            .unwrap_or_default();
        let pods = self.cache.pods(&policy.metadata.namespace, "");

        match selector.0.as_ref().filter(|it| !it.is_empty()) {
            Some(labels) if pods.is_ok_and(|pods| pods.matching(&selector).is_empty()) => {
                let detail = format!("no pod has the labels {labels}, so it applies to nothing");
                self.report_if_named(Phase::Controller.cause(
                    "NoMatchingPods",
                    detail,
                    "correct spec.podSelector",
                ));
            }
            _ => self.cannot_judge("only traffic shows what it lets through"),
        }
    }

    pub(super) fn quota(&mut self, quota: &Object) {
        let hard = quota["spec"]["hard"].as_object().into_iter().flatten();
        let is_full = |(resource, hard): &(&String, &Value)| {
            let used = quantity(&quota["status"]["used"][resource]);
            used.is_some_and(|used| used.sign() > 0 && Some(used) >= quantity(hard))
        };

        let full = some(hard.filter(is_full).map(|(resource, _)| resource), 5);
        if !full.is_empty() {
            self.note(format!(
                "has no {full} left, so a rollout cannot add a pod that needs any"
            ));
        }
    }

    pub(super) fn policy(&mut self, policy: &Object) {
        let parameters = &policy["spec"]["paramKind"];
        let kind = text(&parameters["kind"]);
        let group = group_of(text(&parameters["apiVersion"]));
        if !kind.is_empty() && self.cache.kind(group, kind).err() == Some(ReadError::NotFound) {
            let detail = format!("its paramKind is {kind}, and the cluster has no such kind");
            let fix = "correct paramKind, or install its definition";
            self.report(Phase::Admission.cause("KindMissing", detail, fix));
        }

        for (_, warning) in walk(&policy.value, "status.typeChecking.expressionWarnings[]") {
            self.note(format!(
                "has an expression that does not fit its kinds: {}",
                text(&warning["fieldRef"])
            ));
        }

        let bindings = self.cache.kind(
            policy.resource.group(),
            &format!("{}Binding", policy.resource.kind),
        );
        let bindings = bindings.and_then(|kind| self.cache.list(&kind.resource, ""));
        let binds_it = |binding: &Object| binding["spec"]["policyName"] == *policy.metadata.name;
        if bindings.is_ok_and(|all| !all.iter().any(binds_it)) {
            let detail = "no binding names it, so it has no effect";
            self.report_if_named(Phase::Admission.cause("NoBinding", detail, "create a binding"));
        }
    }

    /// The policy itself is in the table of references.
    pub(super) fn policy_binding(&mut self, binding: &Object) {
        let kind = binding.resource.kind.trim_end_matches("Binding");
        let policy = self.cache.kind(binding.resource.group(), kind);
        let name = text(&binding["spec"]["policyName"]);
        let Ok(policy) = policy.and_then(|kind| self.cache.get(&kind.resource, "", name)) else {
            return;
        };

        let parameters = &policy["spec"]["paramKind"];
        for reference in Reference::within(binding, "spec.paramRef", "") {
            let reference = Reference {
                group: group_of(text(&parameters["apiVersion"])),
                kind: text(&parameters["kind"]),
                ..reference
            };

            // Without a namespace, each request's own is meant.
            let served = self.cache.kind(reference.group, reference.kind);
            let is_fixed = served.is_ok_and(|it| !it.namespaced || !reference.namespace.is_empty());
            if is_fixed && reference.value["parameterNotFoundAction"] != "Allow" {
                self.require(binding, &reference);
            }
        }
    }

    /// A built-in kind without rules of its own.
    pub(super) fn plain_object(&mut self, object: &Object) {
        let has_conditions = !items(&object["status"]["conditions"]).is_empty();
        let is_judged = has_conditions
            && self.conditions(object, &[&object["status"]], FindingCount::default());

        // A namespace is not in doubt for holding ConfigMaps.
        if self.is_named() && !is_judged && !links::has_any(&object.resource) {
            self.cannot_judge(
                "it has no status that tells, and names no other object; ask about what uses it",
            );
        }
    }
}
