//! The rules for nodes, and for pods whose node is dead or gone.

use skiff_meta::time::human_duration;

use super::analyzer::Analyzer;
use super::cache::ReadError;
use super::diagnosis::{Cause, Phase, Recovery};
use super::model::{Object, Pod, items, text, time};
use crate::kinds::NODES;

impl Analyzer<'_> {
    pub(super) fn node(&mut self, node: &Object) {
        if let Some(cause) = self.outage(node) {
            return self.report(cause);
        }

        let holding = items(&node["status"]["conditions"])
            .iter()
            .filter(|it| it["status"] == "True");
        for trouble in holding {
            let kind = text(&trouble["type"]);
            if kind.ends_with("Pressure") || kind == "NetworkUnavailable" {
                let detail = format!("it reports {kind}: {}", text(&trouble["message"]));
                self.report(
                    Phase::Kubelet
                        .cause(kind, detail, "relieve the node, or drain it")
                        .with_recovery(Recovery::Maybe),
                );
            }
        }

        if node["spec"]["unschedulable"] == true {
            self.note("is cordoned");
        }
    }

    /// Reports it if the pod's node is dead or gone: what its kubelet last said no longer counts.
    pub(super) fn is_on_dead_node(&mut self, pod: &Pod) -> bool {
        let name = &pod.requests().node;
        let cause = match self.cache.get(&NODES, "", name) {
            Ok(node) => self.outage(node),
            Err(ReadError::Unknown) => None,
            Err(ReadError::NotFound) => {
                let fix =
                    "correct spec.nodeName, or delete the pod so that its owner makes another";
                let cause = Phase::Kubelet.cause(
                    "NodeMissing",
                    format!("it is bound to node {name}, which does not exist"),
                    fix,
                );
                Some(cause.with_recovery(Recovery::Unlikely))
            }
        };

        cause
            .map(|cause| self.report_shared(format!("node {name}"), || cause))
            .is_some()
    }

    fn outage(&self, node: &Object) -> Option<Cause> {
        let ready = node.condition("Ready");
        let name = &node.metadata.name;
        if ready["status"] == "True" {
            return None;
        }

        let since = human_duration(
            self.age(time(&ready["lastTransitionTime"]).or(node.metadata.creation_timestamp)),
        );
        let detail = format!(
            "node {name} has not been ready for {since}: {}",
            text(&ready["message"])
        );

        let fix = format!(
            "bring its kubelet back, or if the machine is gone: kubectl delete node {name}"
        );
        Some(
            Phase::Kubelet
                .cause("NodeNotReady", detail, fix)
                .with_recovery(Recovery::Maybe),
        )
    }
}
