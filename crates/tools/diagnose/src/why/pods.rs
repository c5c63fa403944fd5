//! The rules for a pod as a whole: which step of its life it is stuck at.

use skiff_meta::time::human_duration;
use skiff_runtime::Condition;

use super::analyzer::Analyzer;
use super::components::GRACE_SECONDS;
use super::diagnosis::{Phase, Recovery};
use super::model::{Pod, items, text};
use crate::kinds::PODS;

/// The kubelet's warnings that keep a pod from getting its containers.
const SET_UP: [(&str, &str); 5] = [
    (
        "FailedAttachVolume",
        "free the volume on its last node, or read the log of its CSI driver",
    ),
    (
        "FailedMount",
        "correct the volume, or read the log of its CSI driver",
    ),
    ("FailedMapVolume", "read the log of the volume's CSI driver"),
    (
        "FailedCreatePodSandBox",
        "check the network plugin and the container runtime on the node",
    ),
    ("NetworkNotReady", "check the network plugin on the node"),
];

impl<'f> Analyzer<'f> {
    pub(super) fn pod(&mut self, pod: &'f Pod) {
        let is_settled = pod.status.phase == "Succeeded"
            || pod.is_ready() && pod.containers().all(|it| it.restart_count == 0);
        if is_settled && !pod.metadata.is_deleting() {
            return self.settled_pod(pod);
        }

        self.visit(
            &pod.metadata,
            || pod.label(),
            |analyzer| {
                if pod.metadata.is_deleting() {
                    analyzer.pod_deletion(pod);
                } else if pod.status.phase == "Failed" {
                    analyzer.failed_pod(pod);
                } else if pod.is_ready() {
                    analyzer.containers(pod);
                } else if pod.node().is_empty() {
                    analyzer.unscheduled(pod);
                } else if !analyzer.is_on_dead_node(pod) {
                    analyzer.starting(pod);
                }
            },
        );
    }

    fn settled_pod(&mut self, pod: &'f Pod) {
        if !self.is_survey() {
            self.pass(&pod.metadata);
            self.simulated_volumes(pod);
        }

        // An owner's template is checked once for all of its pods.
        let is_alone = pod.controller_uid().is_empty() || self.target.kind.resource == PODS;
        if is_alone && !pod.has_ended() {
            self.visit(
                &pod.metadata,
                || pod.label(),
                |analyzer| analyzer.running_pod(pod),
            );
        }
    }

    fn failed_pod(&mut self, pod: &'f Pod) {
        let reason = &*pod.status.reason;
        let message = &pod.status.message;
        if reason.is_empty() && self.count_findings(|analyzer| analyzer.containers(pod)).all > 0 {
            return;
        }

        let (phase, fix) = match reason {
            "Evicted" => (
                Phase::Kubelet,
                "request what the pod uses, or relieve the node",
            ),
            "DeadlineExceeded" => (Phase::Runtime, "raise activeDeadlineSeconds"),
            "" => (Phase::Runtime, "read its log, and create it again"),
            _ => (
                Phase::Kubelet,
                "leave the choice of the node to the scheduler, or make room on that node",
            ),
        };

        let reason = if reason.is_empty() { "Failed" } else { reason };
        let recovery = if pod.controller_uid().is_empty() {
            Recovery::Never
        } else {
            Recovery::Unlikely
        };
        let cause = || {
            phase
                .cause(
                    reason,
                    format!("it failed on node {}: {message}", pod.node()),
                    fix,
                )
                .with_recovery(recovery)
        };
        self.report_shared(format!("{reason} {}", pod.controller_uid()), cause);
    }

    /// A pod on a living node that is not ready.
    fn starting(&mut self, pod: &'f Pod) {
        let waits_for = |reasons: &[&str]| {
            pod.containers()
                .filter_map(|it| it.state.waiting.as_ref())
                .filter(|it| reasons.contains(&&*it.reason))
                .count()
        };
        let is_creating =
            waits_for(&["ContainerCreating", "PodInitializing", ""]) == pod.containers().count();
        let found = self.count_findings(|analyzer| {
            if is_creating || waits_for(&["CreateContainerConfigError"]) > 0 {
                analyzer.references(pod);
            }
            analyzer.containers(pod);
        });

        if found.all > 0 {
            return;
        }

        if is_creating
            && (self
                .count_findings(|analyzer| analyzer.claims_of(pod))
                .faults
                > 0
                || self.set_up(pod))
        {
            return;
        }

        let mut gates = items(&pod.spec()["readinessGates"])
            .iter()
            .map(|gate| text(&gate["conditionType"]));
        if let Some(gate) =
            gates.find(|gate| !is_creating && !Condition::holds(&pod.status.conditions, gate))
        {
            let detail = format!("the containers run, but the readiness gate {gate} is not True");
            let fix = format!("check the controller that sets {gate}, or remove the gate");
            return self.report_shared(format!("gate {gate}"), || {
                Phase::Probes
                    .cause("ReadinessGate", detail, fix)
                    .with_recovery(Recovery::Maybe)
            });
        }

        self.slow_start(pod, is_creating);
    }

    /// Nothing is known to be wrong, so only the time that it has taken can tell.
    fn slow_start(&mut self, pod: &Pod, is_creating: bool) {
        let node = pod.node();
        let controller_uid = pod.controller_uid();
        let waited = self.age(pod.scheduled_at().or(pod.metadata.creation_timestamp));

        if pod.containers().next().is_none() && waited >= 2 * GRACE_SECONDS {
            let detail = format!(
                "the kubelet of node {node} has not reported on it for {}",
                human_duration(waited)
            );
            let cause = Phase::Kubelet.cause(
                "NoKubelet",
                detail,
                format!("check that the kubelet on {node} runs, and read its log"),
            );
            self.report_shared(format!("silent {node}"), || {
                cause.with_recovery(Recovery::Maybe)
            });
        } else if is_creating && waited >= 120 {
            let detail = format!(
                "node {node} has been creating its containers for {}, without a warning",
                human_duration(waited)
            );
            let fix = "a large image may still be on its way; otherwise read the logs of the kubelet and the runtime";
            self.report_shared(format!("slow {controller_uid}"), || {
                Phase::Kubelet
                    .cause("ContainerCreating", detail, fix)
                    .with_recovery(Recovery::Maybe)
            });
        } else {
            let detail = || {
                format!(
                    "node {node} has been starting it for {}",
                    human_duration(waited)
                )
            };
            let reason = if is_creating {
                "ContainerCreating"
            } else {
                "Starting"
            };
            self.report_shared(format!("{reason} {controller_uid}"), || {
                Phase::Kubelet.underway(reason, detail())
            });
        }
    }

    /// Reports a warning about volumes or the sandbox. Those about ConfigMaps and Secrets have been
    /// checked at the source.
    fn set_up(&mut self, pod: &Pod) -> bool {
        let is_checked = |message: &str| {
            ["configmap \"", "secret \"", "non-existent"]
                .iter()
                .any(|words| message.contains(words))
        };
        let has_sandbox = Condition::holds(&pod.status.conditions, "PodReadyToStartContainers");
        let warnings = self
            .cache
            .warnings(&pod.metadata)
            .iter()
            .filter(|it| !has_sandbox && !is_checked(&it.message));

        let found = SET_UP.iter().find_map(|(reason, fix)| {
            Some((warnings.clone().find(|it| it.reason == *reason)?, fix))
        });
        if let Some((event, fix)) = found {
            let cause = || {
                Phase::Kubelet
                    .cause(&event.reason, &event.message, fix)
                    .with_recovery(Recovery::Maybe)
            };
            self.report_shared(format!("{} {}", event.reason, pod.controller_uid()), cause);
        }

        found.is_some()
    }
}
