//! The filters that need only the pod and one node.

use skiff_runtime::Taint;

use super::{Misfit, Report};
use crate::model::{Node, Pod};
use crate::snapshot::Candidate;

pub(super) fn schedulable<'a>(pod: &'a Pod, at: Candidate<'a>, report: Report<'_, 'a>) -> bool {
    let cordoned =
        at.node.unschedulable && !Taint::no_schedule(Taint::UNSCHEDULABLE).is_tolerated(&pod.needs.tolerations);
    passes(cordoned.then_some(Misfit::Unschedulable), report)
}

pub(super) fn taints<'a>(pod: &'a Pod, at: Candidate<'a>, report: Report<'_, 'a>) -> bool {
    passes(barring_taint(pod, at.node).map(|taint| Misfit::Taint(&taint.key, &taint.value)), report)
}

pub(super) fn barring_taint<'a>(pod: &Pod, node: &'a Node) -> Option<&'a Taint> {
    node.taints.iter().find(|taint| &*taint.effect != "PreferNoSchedule" && !taint.is_tolerated(&pod.needs.tolerations))
}

pub(super) fn node_affinity<'a>(pod: &'a Pod, at: Candidate<'a>, report: Report<'_, 'a>) -> bool {
    passes((!pod.needs.rules().accepts(at.node)).then_some(Misfit::NodeAffinity), report)
}

pub(super) fn host_ports<'a>(pod: &'a Pod, at: Candidate<'a>, report: Report<'_, 'a>) -> bool {
    let clash = pod.needs.ports.iter().any(|port| at.site.ports.iter().any(|taken| port.clashes_with(taken)));
    passes(clash.then_some(Misfit::Ports), report)
}

pub(super) fn resources<'a>(pod: &'a Pod, at: Candidate<'a>, report: Report<'_, 'a>) -> bool {
    let mut fits = true;
    pod.needs.requests.for_each_lack(&at.node.allocatable, &at.site.requested, |resource| {
        report(if resource == "pods" { Misfit::TooManyPods } else { Misfit::Insufficient(resource) });
        fits = false;
    });
    fits
}

fn passes<'a>(misfit: Option<Misfit<'a>>, report: Report<'_, 'a>) -> bool {
    misfit.map(report).is_none()
}
