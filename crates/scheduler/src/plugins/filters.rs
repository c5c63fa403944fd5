//! The filters that need only the pod and one node.

use std::borrow::Cow;

use skiff_rules::taints::Taint;

use super::{Misfit, Report, Trial, passes};
use crate::model::{HostPort, Node, Pod};

pub(super) fn schedulable<'a>(
    pod: &'a Pod,
    Trial { at, .. }: Trial<'_>,
    report: Report<'_, 'a>,
) -> bool {
    let cordoned = at.node.unschedulable
        && !Taint::no_schedule(Taint::UNSCHEDULABLE).is_tolerated(&pod.unbound().tolerations);
    passes(cordoned.then_some(Misfit::Unschedulable), report)
}

pub(super) fn taints<'a>(
    pod: &'a Pod,
    Trial { at, .. }: Trial<'_>,
    report: Report<'_, 'a>,
) -> bool {
    passes(is_barred(pod, at.node).then_some(Misfit::Taint), report)
}

pub(super) fn is_barred(pod: &Pod, node: &Node) -> bool {
    node.taints
        .iter()
        .any(|taint| taint.forbids_scheduling(&pod.unbound().tolerations))
}

pub(super) fn node_affinity<'a>(
    pod: &'a Pod,
    Trial { at, .. }: Trial<'_>,
    report: Report<'_, 'a>,
) -> bool {
    passes(
        (!pod.needs.rules().accepts(at.node)).then_some(Misfit::NodeAffinity),
        report,
    )
}

pub(super) fn host_ports<'a>(pod: &'a Pod, trial: Trial<'_>, report: Report<'_, 'a>) -> bool {
    let is_taken = |port: &HostPort| {
        let clashes = |ports: &[HostPort]| {
            ports
                .iter()
                .filter(|taken| port.clashes_with(taken))
                .count() as i64
        };
        clashes(&trial.at.site.ports) + trial.shift(|other| clashes(&other.needs.ports)) > 0
    };
    passes(
        pod.needs
            .ports
            .iter()
            .any(is_taken)
            .then_some(Misfit::Ports),
        report,
    )
}

pub(super) fn resources<'a>(
    pod: &'a Pod,
    Trial { at, changes }: Trial<'_>,
    report: Report<'_, 'a>,
) -> bool {
    let mut fits = true;
    let mut used = Cow::Borrowed(&at.site.requested);
    for (other, sign) in changes {
        used.to_mut().add_signed(&other.needs.requests, *sign);
    }
    pod.needs
        .requests
        .for_each_lack(&at.node.allocatable, &used, |resource, exceeds_size| {
            report(match resource {
                "pods" => Misfit::TooManyPods,
                _ if exceeds_size => Misfit::TooSmall(resource),
                _ => Misfit::Insufficient(resource),
            });
            fits = false;
        });
    fits
}

pub(super) fn disks<'a>(pod: &'a Pod, trial: Trial<'_>, report: Report<'_, 'a>) -> bool {
    let is_taken = pod.needs.mounts().disks.iter().any(|disk| {
        let users = trial.pods().filter(|(other, _)| {
            other
                .needs
                .mounts()
                .disks
                .iter()
                .any(|it| disk.clashes_with(it))
        });
        users.map(|(_, sign)| sign).sum::<i64>() > 0
    });
    passes(is_taken.then_some(Misfit::Disk), report)
}
