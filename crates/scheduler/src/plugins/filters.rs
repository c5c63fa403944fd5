//! The filters that need only the pod and one node.

use std::borrow::Cow;

use skiff_release::{Gate, Release};
use skiff_rules::taints::Taint;

use super::Reason;
use super::simulation::{Report, Simulation, passes};
use crate::changes;
use crate::model::{HostPort, Node, Pod};

pub(super) fn schedulable<'a>(
    pod: &'a Pod,
    Simulation { candidate, .. }: Simulation<'_>,
    report: Report<'_, 'a>,
) -> bool {
    let cordoned = candidate.node.unschedulable
        && !Taint::no_schedule(Taint::UNSCHEDULABLE).is_tolerated(&pod.unbound().tolerations);
    passes(cordoned.then_some(Reason::Unschedulable), report)
}

pub(super) fn taints<'a>(
    pod: &'a Pod,
    Simulation { candidate, .. }: Simulation<'_>,
    report: Report<'_, 'a>,
) -> bool {
    passes(
        has_untolerated_taint(pod, candidate.node).then_some(Reason::Taint),
        report,
    )
}

pub(super) fn has_untolerated_taint(pod: &Pod, node: &Node) -> bool {
    node.taints
        .iter()
        .any(|taint| taint.forbids_scheduling(&pod.unbound().tolerations))
}

pub(super) fn node_affinity<'a>(
    pod: &'a Pod,
    Simulation { candidate, .. }: Simulation<'_>,
    report: Report<'_, 'a>,
) -> bool {
    passes(
        (!pod.needs.rules().accepts(candidate.node)).then_some(Reason::NodeAffinity),
        report,
    )
}

pub(super) fn host_ports<'a>(
    pod: &'a Pod,
    simulation: Simulation<'_>,
    report: Report<'_, 'a>,
) -> bool {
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

    passes(
        pod.needs
            .ports
            .iter()
            .any(is_taken)
            .then_some(Reason::Ports),
        report,
    )
}

pub(super) fn resources<'a>(
    pod: &'a Pod,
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

pub(super) fn disks<'a>(pod: &'a Pod, simulation: Simulation<'_>, report: Report<'_, 'a>) -> bool {
    let is_taken = pod.needs.mounts().disks.iter().any(|disk| {
        let users = simulation.pods().filter(|(other, _)| {
            other
                .needs
                .mounts()
                .disks
                .iter()
                .any(|it| disk.clashes_with(it))
        });
        users.map(|(_, sign)| sign).sum::<i64>() > 0
    });
    passes(is_taken.then_some(Reason::Disk), report)
}

/// Restarting all containers is the only declared feature that placing a pod can depend on.
pub(super) fn declared_features(
    pod: &Pod,
    node: &Node,
    release: Release,
) -> Option<Reason<'static>> {
    if !pod.unbound().can_restart_all || !release.on(Gate::NodeDeclaredFeatures) {
        return None;
    }

    let feature = Gate::RestartAllContainersOnContainerExits.name();
    let is_declared = node.declared_features.iter().any(|it| **it == *feature);
    let named = release
        .has(changes::MISSING_FEATURE_IS_NAMED)
        .then_some(feature);
    (!is_declared).then_some(Reason::NoFeature(named))
}
