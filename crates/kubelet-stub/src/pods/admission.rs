//! Decides whether a node takes a pod that has been bound to it.

use skiff_release::Release;
use skiff_rules::host_ports::HostPort;
use skiff_rules::taints::Taint;

use super::eviction::EVICTED;
use super::reported::Reason;
use super::{Pod, Role, Spec, amount};
use crate::nodes::Node;

const AFFINITY: &str =
    "Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector";
const PORTS: &str =
    "Predicate NodePorts failed: node(s) didn't have free ports for the requested pod ports";
const TAINTS: &str =
    "Predicate TaintToleration failed: node(s) had taints that the pod didn't tolerate";

/// `others` are the pods that the node has taken and that have not ended.
pub(super) fn refusal(
    whole: &Pod,
    node: &Node,
    others: &[&Spec],
    release: Release,
) -> Option<Reason> {
    let pod = &*whole.spec;
    let refuse = |reason, message| Some(Reason::new(reason, message));
    let is_picked = node.metadata.labels.contains_all(&pod.node_selector)
        && pod
            .node_affinity
            .as_ref()
            .is_none_or(|affinity| affinity.matches(&node.metadata));

    let is_taken = |port| {
        others
            .iter()
            .flat_map(|other| host_ports(other))
            .any(|other| other.conflicts_with(port))
    };

    let is_tolerated = |taint: &Taint| {
        let mut tolerations = pod.tolerations.iter();
        tolerations.any(|it| it.works_in(release) && it.tolerates(taint))
    };

    // The first reason is the one that is reported.
    if node.has_memory_pressure()
        && pod.is_best_effort()
        && !pod.is_critical()
        && !is_tolerated(&Taint::no_schedule("node.kubernetes.io/memory-pressure"))
    {
        return refuse(EVICTED, "The node had condition: [MemoryPressure]. ");
    }
    if pod.os.as_deref().is_some_and(|os| os != "linux") {
        return refuse(
            "PodOSNotSupported",
            "Failed to admit pod as the OS field doesn't match node OS",
        );
    }
    if let Some(reason) = insufficient_resource(whole, node, others) {
        return Some(reason);
    }

    if !is_picked {
        return refuse("NodeAffinity", AFFINITY);
    }
    if host_ports(pod).any(is_taken) {
        return refuse("NodePorts", PORTS);
    }

    // `NoSchedule` binds only the scheduler.
    let mut taints = node.spec.taints.iter();
    if taints.any(|taint| &*taint.effect == "NoExecute" && !is_tolerated(taint)) {
        return refuse("TaintToleration", TAINTS);
    }

    None
}

/// Why a running pod cannot have the resources that it now asks for.
pub(super) fn resize_refusal(pod: &Pod, node: &Node, others: &[&Spec]) -> Option<Reason> {
    let because = |reason, others| {
        insufficient_resource(pod, node, others).map(|lack| Reason::new(reason, lack.message))
    };
    because("Infeasible", &[]).or_else(|| because("Deferred", others))
}

fn insufficient_resource(pod: &Pod, node: &Node, others: &[&Spec]) -> Option<Reason> {
    let claim = pod.status.extended_resource_claim_status.as_ref();
    let is_from_devices = |name: &str| claim.is_some_and(|claim| claim.serves(name));

    let mut demand = pod
        .spec
        .demand
        .iter()
        .filter(|(name, _)| !is_from_devices(name));
    demand.find_map(|(name, wanted)| {
        let size = node
            .status
            .allocatable
            .get(name)
            .map(|size| amount(name, size));

        // An extended resource that the node knows nothing of is someone else's to account for.
        let size = size.or((!name.contains('/')).then_some(0))?;
        let held = others
            .iter()
            .flat_map(|other| &other.demand)
            .filter(|(other, _)| other == name);
        let used = held.fold(0, |sum: i64, (_, held)| sum.saturating_add(*held));

        (*wanted > 0 && *wanted > size.saturating_sub(used)).then(|| {
            let figures = format!("requested: {wanted}, used: {used}, capacity: {size}");
            Reason::new(
                &format!("OutOf{name}"),
                format!("Node didn't have enough resource: {name}, {figures}"),
            )
        })
    })
}

fn host_ports(pod: &Spec) -> impl Iterator<Item = HostPort<'_>> {
    let lasting = pod
        .containers
        .iter()
        .filter(|container| container.role != Role::Init);

    lasting
        .flat_map(|container| &container.ports)
        .filter(|port| port.host_port != 0)
        .map(|port| HostPort {
            number: port.host_port.into(),
            protocol: &port.protocol,
            address: &port.host_address,
        })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_node_refuses_what_it_cannot_run() {
        let pod = |spec: Value| serde_json::from_value::<Pod>(json!({"spec": spec})).unwrap();
        let asks = |name: &str, amount: &str| json!({"resources": {"requests": {name: amount}}});
        let port =
            |address| json!({"containers": [{"ports": [{"hostPort": 80, "hostIP": address}]}]});
        let mut sidecar = asks("cpu", "600m");
        sidecar["restartPolicy"] = json!("Always");

        let mut node: Node = serde_json::from_value(json!({
            "metadata": {"labels": {"disk": "ssd"}},
            "status": {"allocatable": {"cpu": "2", "pods": "3", "example.com/gpu": "1"}},
        }))
        .unwrap();
        let busy = pod(json!({"containers": [asks("cpu", "1")]}));

        let listening = pod(port("10.0.0.1"));
        let pod_failure = |spec, node: &Node, others: &[&Spec]| {
            refusal(&pod(spec), node, others, Release::default())
                .map(|refusal| refusal.reason)
                .unwrap_or_default()
        };
        for (spec, expected) in [
            (json!({"containers": [asks("cpu", "1")]}), ""),
            (json!({"containers": [asks("cpu", "1001m")]}), "OutOfcpu"),
            (
                json!({"containers": [asks("cpu", "1")], "overhead": {"cpu": "1m"}}),
                "OutOfcpu",
            ),
            (
                json!({"initContainers": [asks("cpu", "600m")], "containers": [asks("cpu", "600m")]}),
                "",
            ),
            (
                json!({"initContainers": [sidecar, asks("cpu", "600m")]}),
                "OutOfcpu",
            ),
            (json!({"containers": [asks("memory", "1")]}), "OutOfmemory"),
            (
                json!({"containers": [asks("example.com/gpu", "2")]}),
                "OutOfexample.com/gpu",
            ),
            (
                json!({"containers": [asks("example.com/licence", "2")]}),
                "",
            ),
            (json!({"nodeSelector": {"disk": "ssd"}}), ""),
            (json!({"nodeSelector": {"disk": "tape"}}), "NodeAffinity"),
            (json!({"os": {"name": "windows"}}), "PodOSNotSupported"),
            (port("10.0.0.2"), ""),
            (port(""), "NodePorts"),
        ] {
            assert_eq!(
                &*pod_failure(spec.clone(), &node, &[&busy.spec, &listening.spec]),
                expected,
                "{spec}"
            );
        }

        assert_eq!(
            &*pod_failure(json!({}), &node, &[&*listening.spec; 3]),
            "OutOfpods"
        );

        let mut served = pod(json!({"containers": [asks("example.com/gpu", "2")]}));
        let claim = json!({"requestMappings": [{"resourceName": "example.com/gpu"}]});
        served.status.extended_resource_claim_status = serde_json::from_value(claim).unwrap();
        assert_eq!(refusal(&served, &node, &[], Release::default()), None);

        node.spec.taints =
            serde_json::from_value(json!([{"key": "off", "effect": "NoExecute"}])).unwrap();

        assert_eq!(&*pod_failure(json!({}), &node, &[]), "TaintToleration");
        assert_eq!(
            &*pod_failure(json!({"tolerations": [{"operator": "Exists"}]}), &node, &[]),
            ""
        );
    }
}
