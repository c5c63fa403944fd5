//! The rules for Deployments, ReplicaSets, StatefulSets and DaemonSets.

use serde::Deserialize;
use serde_json::Value;
use skiff_meta::well_known::REVISION_ANNOTATION;
use skiff_runtime::{Labels, Selector};

use super::advice::Origin;
use super::analyzer::{Analyzer, FindingCount};
use super::cache::Read;
use super::components::GRACE_SECONDS;
use super::diagnosis::{Cause, Phase, Recovery};
use super::model::{Object, Pod, items, number, text};
use super::refusals;
use crate::kinds::REPLICA_SETS;
use crate::wording::count;

impl<'f> Analyzer<'f> {
    /// Runs the kind's rules and, if they find no fault, checks what the template names.
    pub(super) fn workload(&mut self, workload: &'f Object, rules: fn(&mut Self, &'f Object)) {
        let found = self.count_findings(|analyzer| rules(analyzer, workload));

        let owner = workload.metadata.controller();
        let is_copy = owner.is_some_and(|owner| &*owner.kind == "Deployment");
        if found.faults == 0 && (!is_copy || self.is_named()) {
            self.template(workload);
        }
    }

    pub(super) fn deployment(&mut self, deployment: &'f Object) {
        let spec = &deployment["spec"];
        let status = &deployment["status"];
        let meta = &deployment.metadata;
        let sets = self
            .cache
            .list_labelled(&REPLICA_SETS, &meta.namespace, &selector(deployment));
        if self.is_unobserved(deployment) {
            return;
        }

        let wanted = number(&spec["replicas"]);
        let [all, updated, available] =
            ["replicas", "updatedReplicas", "availableReplicas"].map(|it| number(&status[it]));
        let is_done = [all, updated, available] == [wanted; 3];
        let progress = format!(
            "{updated} of {} updated, {available} available",
            count(wanted, "pod")
        );

        let is_own = |set: &&Object| {
            set.metadata
                .controller()
                .is_some_and(|owner| owner.uid == meta.uid)
        };
        let own: Vec<_> = sets.unwrap_or_default().iter().filter(is_own).collect();
        let current = own
            .iter()
            .copied()
            .max_by_key(|set| set.annotation(REVISION_ANNOTATION).parse::<i64>().ok());

        let current =
            current.filter(|set| set["spec"]["template"]["spec"] == spec["template"]["spec"]);
        if spec["paused"] == true {
            self.paused(deployment, updated < wanted || all > wanted, &progress);
        }

        let failure = deployment.condition("ReplicaFailure");
        let progressing = deployment.condition("Progressing");
        let found = self.count_findings(|analyzer| {
            match current {
                Some(set) => analyzer.examine(set),
                None if progressing["reason"] == "ReplicaSetCreateError" => {
                    analyzer.refusal(deployment, text(&progressing["message"]))
                }
                None if sets.is_err() && failure["status"] == "True" => {
                    analyzer.refusal(deployment, text(&failure["message"]))
                }
                None if analyzer.cache.is_closed(&REPLICA_SETS) && !is_done => {
                    analyzer.pods_by_selector(deployment, &progress);
                }
                None => {}
            }

            // Of the older pods, only one that will not leave can hold the rollout up.
            if !is_done && spec["strategy"]["type"] == "Recreate" {
                let pods = analyzer.cache.pods(&meta.namespace, &selector(deployment));
                let old = own.iter().flat_map(|set| {
                    pods.map(|pods| pods.owned_by(&set.metadata.uid))
                        .unwrap_or_default()
                });
                old.filter(|pod| pod.metadata.is_deleting())
                    .for_each(|pod| analyzer.pod(pod));
            }
        });

        if is_done {
            return;
        }

        if progressing["reason"] == "ProgressDeadlineExceeded" {
            self.deadline_exceeded(deployment, &progress, found);
        } else if found.faults == 0 {
            let old = if all > updated {
                format!(", {} still there", count(all - updated, "old pod"))
            } else {
                String::new()
            };
            self.report(Phase::Controller.underway("RollingOut", progress + &old));
        }
    }

    fn deadline_exceeded(&mut self, deployment: &Object, progress: &str, found: FindingCount) {
        let spec = &deployment["spec"];
        let detail = format!(
            "no progress for {}s, with {progress}",
            number(&spec["progressDeadlineSeconds"])
        );
        let fix = format!(
            "raise progressDeadlineSeconds, or go back: kubectl rollout undo {}",
            deployment.address()
        );

        // The condition stays until there is progress, also when what held it up has been mended.
        let recovery = if found.faults == 0 && found.all > 0 {
            Recovery::Maybe
        } else {
            Recovery::Never
        };

        self.report(
            Phase::Controller
                .cause("ProgressDeadlineExceeded", detail, fix)
                .with_recovery(recovery)
                .symptom(found.faults > 0),
        );
    }

    /// For a user who may not read ReplicaSets.
    fn pods_by_selector(&mut self, deployment: &Object, progress: &str) {
        let chosen = skiff_runtime::from_serde::<Selector>(&deployment["spec"]["selector"])
            .unwrap_or_default();
        match self
            .cache
            .pods(&deployment.metadata.namespace, &selector(deployment))
        {
            Ok(pods) => {
                let own = pods
                    .all
                    .iter()
                    .filter(|pod| chosen.matches(&pod.metadata.labels));
                self.examine_pods(&own.collect::<Vec<_>>());
            }
            Err(error) => self.shortfall(&Err(error), progress.into()),
        }
    }

    /// A pause is a cause only if it holds up a rollout.
    fn paused(&mut self, deployment: &Object, is_rolling_out: bool, progress: &str) {
        if is_rolling_out {
            let fix = format!("kubectl rollout resume {}", deployment.address());
            self.report(Phase::Controller.cause(
                "Paused",
                format!("the rollout is paused with {progress}"),
                fix,
            ));
        } else {
            self.note("is paused: the next change will not roll out");
        }
    }

    pub(super) fn replica_set(&mut self, set: &'f Object) {
        let wanted = number(&set["spec"]["replicas"]);
        let failure = set.condition("ReplicaFailure");
        let pods = self.pods_of(set);
        if self.is_unobserved(set) {
            return;
        }

        let found = self.count_findings(|analyzer| {
            if failure["status"] == "True" && number(&set["status"]["replicas"]) != wanted {
                analyzer.refusal(set, text(&failure["message"]));
            }
            analyzer.examine_pods(pods.as_deref().unwrap_or_default());
        });

        let available = number(&set["status"]["availableReplicas"]);
        if found.all == 0 && available < wanted {
            self.shortfall(
                &pods,
                format!("{available} of {} available", count(wanted, "pod")),
            );
        }
    }

    pub(super) fn stateful_set(&mut self, set: &'f Object) {
        let spec = &set["spec"];
        let status = &set["status"];
        let wanted = number(&spec["replicas"]);
        let strategy = &spec["updateStrategy"];
        let held = if strategy["type"] == "OnDelete" {
            wanted
        } else {
            number(&strategy["rollingUpdate"]["partition"])
        };

        let pods = self.pods_of(set);
        if self.is_unobserved(set) {
            return;
        }

        // Under OrderedReady the controller waits for a broken pod even when the template has been
        // mended since.
        let waits = spec["podManagementPolicy"] != "Parallel" || strategy["type"] == "OnDelete";
        let revision = |pod: &Pod| {
            pod.metadata
                .labels
                .get("controller-revision-hash")
                .map(str::to_owned)
        };
        let is_outdated = |pod: &&Pod| {
            let revision = revision(pod);
            waits
                && pod.is_active()
                && !pod.is_ready()
                && revision.is_some()
                && held == 0
                && revision.as_deref() != status["updateRevision"].as_str()
        };

        let own = pods.as_deref().unwrap_or_default();
        let found = self.count_findings(|analyzer| {
            for pod in own.iter().copied().filter(is_outdated) {
                if analyzer.consequences(|analyzer| analyzer.pod(pod)).faults > 0 {
                    analyzer.report(stuck_on_old_revision(pod));
                }
            }
            analyzer.terminating_pods(own);
            analyzer.examine_pods(own);
            if number(&status["replicas"]) < wanted {
                analyzer.failed_create(set, own);
            }
        });

        let [all, available, updated] =
            ["replicas", "availableReplicas", "updatedReplicas"].map(|it| number(&status[it]));
        if found.all == 0 && (available < wanted || all > wanted || updated < wanted - held) {
            self.shortfall(
                &pods,
                format!(
                    "{updated} of {} updated, {available} available",
                    count(wanted, "pod")
                ),
            );
        } else if found.all == 0 && updated < wanted {
            self.note(format!(
                "keeps {} on an earlier template, as its updateStrategy says",
                count(wanted - updated, "pod")
            ));
        }
    }

    pub(super) fn daemon_set(&mut self, set: &'f Object) {
        let [wanted, placed, available, updated] = [
            "desiredNumberScheduled",
            "currentNumberScheduled",
            "numberAvailable",
            "updatedNumberScheduled",
        ]
        .map(|field| number(&set["status"][field]));

        let pods = self.pods_of(set);
        if self.is_unobserved(set) {
            return;
        }
        if wanted == 0 {
            return self.unwanted_daemon(set);
        }

        let own = pods.as_deref().unwrap_or_default();
        let found = self.count_findings(|analyzer| {
            analyzer.examine_pods(own);
            if available < wanted {
                analyzer.terminating_pods(own);
            }
            if placed < wanted {
                analyzer.failed_create(set, own);
            }
        });

        let is_rolling = updated < wanted && set["spec"]["updateStrategy"]["type"] != "OnDelete";
        if found.all == 0 && (available < wanted || is_rolling) {
            self.shortfall(
                &pods,
                format!(
                    "{updated} of {} updated, {available} available",
                    count(wanted, "pod")
                ),
            );
        }
    }

    pub(super) fn pods_of(&self, owner: &Object) -> Read<Vec<&'f Pod>> {
        Ok(self
            .cache
            .pods(&owner.metadata.namespace, &selector(owner))?
            .owned_by(&owner.metadata.uid))
    }

    /// Pods that have failed are history once their replacements have outlived the last of them.
    fn examine_pods(&mut self, pods: &[&'f Pod]) {
        let found = self.count_findings(|analyzer| {
            pods.iter()
                .filter(|pod| pod.is_active())
                .for_each(|pod| analyzer.pod(pod))
        });
        let failed: Vec<_> = pods
            .iter()
            .copied()
            .filter(|pod| pod.status.phase == "Failed")
            .collect();

        let life = |pod: &&Pod| {
            let ends = pod
                .containers()
                .filter_map(|it| it.state.terminated.as_ref()?.finished_at);
            let since_end = self.age(ends.max().or(pod.metadata.creation_timestamp));
            let since_start = self.age(pod.metadata.creation_timestamp);
            (since_end, since_start - since_end)
        };

        let is_recurring = failed
            .iter()
            .map(life)
            .min()
            .is_some_and(|(ago, lasted)| lasted < 600 && ago <= lasted + GRACE_SECONDS);
        if found.faults == 0 && failed.len() > 1 && is_recurring {
            for pod in failed.iter() {
                self.pod(pod);
            }
        }
    }

    /// For owners that make no replacement until the pod is gone.
    fn terminating_pods(&mut self, pods: &[&'f Pod]) {
        pods.iter()
            .filter(|pod| pod.metadata.is_deleting())
            .for_each(|pod| self.pod(pod));
    }

    fn shortfall(&mut self, pods: &Read<Vec<&Pod>>, progress: String) {
        self.report(match pods {
            Ok(_) => Phase::Controller.underway("RollingOut", progress),
            Err(_) => Phase::Controller
                .cause(
                    "PodsUnavailable",
                    progress + "; the pods would say why",
                    "ask for a role that allows list on pods",
                )
                .with_recovery(Recovery::Maybe),
        });
    }

    /// The refusal in an Event stands if neither the spec has changed nor a pod been made since.
    pub(super) fn failed_create(&mut self, owner: &'f Object, pods: &[&Pod]) {
        let since = pods
            .iter()
            .map(|pod| pod.metadata.creation_timestamp)
            .max()
            .flatten()
            .max(owner.changed());

        let latest = self
            .cache
            .warnings(&owner.metadata)
            .iter()
            .find(|event| event.reason == "FailedCreate");
        if let Some(event) = latest.filter(|event| event.last_seen() >= since) {
            self.refusal(owner, &event.message);
        }
    }

    pub(super) fn refusal(&mut self, owner: &'f Object, message: &str) {
        let namespace = &owner.metadata.namespace;
        let mut cause = refusals::explain(self.cache, namespace, message)
            .unwrap_or_else(|| refusals::unexplained(message));

        // The rules for the object that is to blame know more than the message does.
        if cause.reason.ends_with("Missing") {
            let mut missing = self.missing_objects(Origin::Workload(owner)).into_iter();
            cause = missing
                .find(|it| it.reason == cause.reason)
                .unwrap_or(cause);
        } else if cause.reason == "WebhookUnreachable"
            && let Some(configuration) = refusals::unreachable_webhook(self.cache, message)
            && self
                .count_findings(|analyzer| analyzer.examine(configuration))
                .all
                > 0
        {
            return;
        }

        if cause.key.is_empty() {
            cause.key = format!("{} {namespace} {}", cause.reason, cause.detail);
        }
        self.report(cause);
    }
}

/// The selector of a workload or a Service, as a list takes it.
pub(super) fn selector(object: &Object) -> String {
    let given: &Value = &object["spec"]["selector"];
    let is_structured = given.get("matchLabels").is_some_and(Value::is_object)
        || !items(&given["matchExpressions"]).is_empty();
    let parsed = match is_structured {
        true => Selector::deserialize(given)
            .ok()
            .and_then(|selector| selector.0),
        false => Labels::deserialize(given)
            .ok()
            .and_then(|labels| labels.to_selector().0),
    };

    parsed
        .map(|selector| selector.to_string())
        .unwrap_or_default()
}

fn stuck_on_old_revision(pod: &Pod) -> Cause {
    let detail = format!(
        "{} is broken and runs an earlier template, and the update waits for it to be ready",
        pod.label()
    );
    let fix = format!(
        "kubectl delete {} -n {}",
        pod.label(),
        pod.metadata.namespace
    );
    Phase::Controller.cause("StuckOnOldRevision", detail, fix)
}
