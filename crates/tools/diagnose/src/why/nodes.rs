//! The rules for nodes, and for pods whose node is dead or gone.

use skiff_meta::time::human_duration;
use skiff_meta::well_known::ZONE_LABEL;

use super::analyzer::Analyzer;
use super::budgets::is_draining;
use super::cache::{ReadCache, ReadError};
use super::diagnosis::{Cause, Phase, Recovery};
use super::model::{Object, Pod, items, number, text, time};
use crate::kinds::{LEASES, NODES};
use crate::wording::some;

impl<'f> Analyzer<'f> {
    pub(super) fn node(&mut self, node: &Object) {
        if !node.is_ready() {
            return self.report_outage(node);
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

        if self.is_named() {
            self.heartbeat(node);
        }

        // A survey comes to the budgets and the pods anyway.
        if is_draining(node) && self.is_named() {
            self.drain(node);
        }
    }

    /// A node counts as Ready for most of a minute after its kubelet's last word.
    fn heartbeat(&mut self, node: &Object) {
        let Ok(lease) = self
            .cache
            .get(&LEASES, "kube-node-lease", &node.metadata.name)
        else {
            return;
        };

        // A kubelet renews its Lease four times within the duration.
        let silence = self.age(time(&lease["spec"]["renewTime"]));
        if silence > number(&lease["spec"]["leaseDurationSeconds"]) * 3 / 4 {
            let detail = format!(
                "its kubelet has not renewed its Lease for {}",
                human_duration(silence)
            );
            let cause = Phase::Kubelet.cause("NoKubelet", detail, "check that its kubelet runs");
            self.report(cause.with_recovery(Recovery::Maybe));
        }
    }

    /// Reports it if the pod's node is dead or gone: what its kubelet last said no longer counts.
    pub(super) fn is_on_dead_node(&mut self, pod: &Pod) -> bool {
        let name = pod.node();
        match self.cache.get(&NODES, "", name) {
            Ok(node) if !node.is_ready() => self.report_outage(node),
            Err(ReadError::NotFound) => {
                let detail = format!("it is bound to node {name}, which does not exist");
                let fix =
                    "correct spec.nodeName, or delete the pod so that its owner makes another";
                let cause = Phase::Kubelet.cause("NodeMissing", detail, fix);
                self.report(cause.with_recovery(Recovery::Unlikely).shared_as(name));
            }
            _ => return false,
        }
        true
    }

    /// The nodes of one zone that are down are one finding, with all that follows from it.
    pub(super) fn report_outage(&mut self, node: &Object) {
        let cache = self.cache;
        self.report_shared(outage_key(node), || outage(cache, node));
    }
}

fn zone(node: &Object) -> Option<&str> {
    node.metadata.labels.get(ZONE_LABEL)
}

fn outage_key(node: &Object) -> String {
    format!("outage {:?}", zone(node))
}

pub(super) fn outage(cache: &ReadCache, node: &Object) -> Cause {
    let all = cache.list(&NODES, "").unwrap_or(std::slice::from_ref(node));
    let peers: Vec<_> = all
        .iter()
        .filter(|other| zone(other) == zone(node))
        .collect();
    let down = peers.iter().filter(|other| !other.is_ready());
    let down: Vec<_> = down.map(|other| &*other.metadata.name).collect();

    let ready = node.condition("Ready");
    let since = time(&ready["lastTransitionTime"]).or(node.metadata.creation_timestamp);
    let since = human_duration(since.map_or(0, |since| (cache.now.0 - since.0).max(0)));
    let names = some(&down, 3);
    let what = match zone(node) {
        _ if down.len() < 2 => {
            format!("node {} has not been ready for {since}", node.metadata.name)
        }
        Some(zone) if down.len() == peers.len() => {
            format!(
                "zone {zone} is down: none of its {} nodes ({names}) has been ready for {since}",
                down.len()
            )
        }
        _ => format!(
            "{} nodes are not ready ({names}), {} for {since}",
            down.len(),
            node.metadata.name
        ),
    };

    let fix = match down.len() {
        0 | 1 => format!("bring its kubelet back, or if the machine is gone: kubectl delete node {}", node.metadata.name),
        _ => "bring their kubelets back, or add nodes like them; delete the Node of any machine that is gone".into(),
    };
    let detail = format!("{what}: {}", text(&ready["message"]));
    Cause {
        key: outage_key(node),
        ..Phase::Kubelet
            .cause("NodeNotReady", detail, fix)
            .with_recovery(Recovery::Maybe)
    }
}
