//! The filters that need only the pod and one node.

use std::borrow::Cow;

use skiff_release::{Gate, Release};
use skiff_rules::taints::Taint;

use super::Reason;
use super::simulation::{Report, Simulation, passes};
use super::subject::Subject;
use crate::changes;
use crate::config::Plugin;
use crate::model::{HostPort, Node, Pod};

/// Any other plugin passes.
pub(super) fn pass<'a>(
    plugin: Plugin,
    subject: Subject<'a>,
    simulation: Simulation<'_>,
    report: Report<'_, 'a>,
) -> bool {
    let pod = subject.pod;
    let node = simulation.candidate.node;

    let reason = match plugin {
        Plugin::NodeUnschedulable => is_cordoned_for(pod, node).then_some(Reason::Unschedulable),
        Plugin::TaintToleration => has_untolerated_taint(pod, node).then_some(Reason::Taint),
        Plugin::NodeAffinity => node_affinity(subject, node),
        Plugin::NodePorts => has_taken_port(pod, simulation).then_some(Reason::Ports),
        Plugin::NodeResourcesFit => return resources(subject, simulation, report),
        Plugin::VolumeRestrictions => has_taken_disk(pod, simulation).then_some(Reason::Disk),
        Plugin::NodeDeclaredFeatures => declared_features(pod, node, subject.snapshot.release),
        _ => None,
    };
    passes(reason, report)
}

fn is_cordoned_for(pod: &Pod, node: &Node) -> bool {
    node.unschedulable
        && !Taint::no_schedule(Taint::UNSCHEDULABLE).is_tolerated(&pod.unbound().tolerations)
}

pub(super) fn has_untolerated_taint(pod: &Pod, node: &Node) -> bool {
    node.taints
        .iter()
        .any(|taint| taint.forbids_scheduling(&pod.unbound().tolerations))
}

fn node_affinity(
    Subject { pod, profile, .. }: Subject<'_>,
    node: &Node,
) -> Option<Reason<'static>> {
    let added = profile.args.required_nodes.as_ref();
    if added.is_some_and(|selector| !selector.matches(&node.metadata)) {
        return Some(Reason::AddedAffinity);
    }
    (!pod.needs.rules().accepts(node)).then_some(Reason::NodeAffinity)
}

fn has_taken_port(pod: &Pod, simulation: Simulation<'_>) -> bool {
    let is_taken = |port: &HostPort| {
        let clashes = |ports: &[HostPort]| {
            ports
                .iter()
                .filter(|taken| port.clashes_with(taken))
                .count() as i64
        };
        clashes(&simulation.candidate.info.ports)
            + simulation.count_change(|other| clashes(&other.needs.ports))
            > 0
    };

    pod.needs.ports.iter().any(is_taken)
}

fn resources<'a>(
    Subject {
        pod,
        profile,
        snapshot,
    }: Subject<'a>,
    Simulation { candidate, changes }: Simulation<'_>,
    report: Report<'_, 'a>,
) -> bool {
    let mut fits = true;
    let mut used = Cow::Borrowed(&candidate.info.requested);
    for (other, sign) in changes {
        used.to_mut().add_signed(&other.needs.requests, *sign);
    }

    pod.needs.requests.for_each_insufficient(
        &candidate.node.allocatable,
        &used,
        |resource, exceeds_size| {
            let is_from_devices = snapshot.devices.inventory.class_behind(resource).is_some()
                && candidate.node.allocatable.amount_of(resource) == 0;
            if is_from_devices || profile.args.ignores(resource) {
                return;
            }

            report(match resource {
                "pods" => Reason::TooManyPods,
                _ if exceeds_size => Reason::TooSmall(resource),
                _ => Reason::Insufficient(resource),
            });
            fits = false;
        },
    );

    fits
}

fn has_taken_disk(pod: &Pod, simulation: Simulation<'_>) -> bool {
    pod.needs.mounts().disks.iter().any(|disk| {
        let users = simulation.pods().filter(|(other, _)| {
            other
                .needs
                .mounts()
                .disks
                .iter()
                .any(|it| disk.clashes_with(it))
        });
        users.map(|(_, sign)| sign).sum::<i64>() > 0
    })
}

/// Restarting all containers is the only declared feature that placing a pod can depend on.
fn declared_features(pod: &Pod, node: &Node, release: Release) -> Option<Reason<'static>> {
    if !pod.unbound().can_restart_all {
        return None;
    }

    let feature = Gate::RestartAllContainersOnContainerExits.name();
    let is_declared = node.declared_features.iter().any(|it| **it == *feature);
    let named = release
        .has(changes::MISSING_FEATURE_IS_NAMED)
        .then_some(feature);
    (!is_declared).then_some(Reason::NoFeature(named))
}
