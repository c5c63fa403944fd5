//! The scores by how full a node would be: NodeResourcesFit and NodeResourcesBalancedAllocation.

use super::subject::Subject;
use crate::changes;
use crate::config::{ScoredResource, Strategy};
use crate::snapshot::Candidate;

/// One resource of one node.
#[derive(Clone, Copy)]
struct Fill {
    before: i64,
    /// With the pod.
    after: i64,
    size: i64,
}

/// What containers that ask for no processor or memory are taken to use.
#[derive(Clone, Copy, PartialEq)]
enum Unstated {
    Estimated,
    Nothing,
}

pub(super) fn fit(subject: Subject<'_>, candidates: &[Candidate<'_>]) -> Vec<i64> {
    let scoring = &subject.profile.args.scoring;
    let is_ratio = matches!(scoring.strategy, Strategy::RequestedToCapacityRatio(_));
    let percent = |part: i64, size: i64| (part as f64 * 100.0 / size as f64) as i64;

    let weighted_mean = |candidate: &Candidate<'_>| {
        let mut sum = 0;
        let mut weights = 0;

        for (resource, weight) in &scoring.resources {
            let Some(Fill { after, size, .. }) =
                fill(subject, candidate, resource, Unstated::Estimated)
            else {
                continue;
            };
            let points = match &scoring.strategy {
                Strategy::LeastAllocated => percent(size - after, size),
                Strategy::MostAllocated => percent(after, size),
                Strategy::RequestedToCapacityRatio(shape) => shape.points(after, size),
            };

            // Under a shape, Kubernetes leaves a resource without points out of the mean, and rounds.
            if points > 0 || !is_ratio {
                sum += points * weight;
                weights += weight;
            }
        }

        let rounding = if is_ratio { weights / 2 } else { 0 };
        (sum + rounding) / weights.max(1)
    };
    candidates.iter().map(weighted_mean).collect()
}

/// Favours nodes whose resources would be equally full.
pub(super) fn balance(subject: Subject<'_>, candidates: &[Candidate<'_>]) -> Vec<i64> {
    let resources = &subject.profile.args.balanced;

    // A pod that asks for nothing cannot change the balance; scoring it would pile such pods on one
    // node.
    if resources
        .iter()
        .all(|it| requested(subject, it, Unstated::Nothing) == 0)
    {
        return Vec::new();
    }

    let scores_change = subject
        .snapshot
        .release
        .has(changes::BALANCE_SCORES_THE_CHANGE);
    let mut fills = Vec::new();
    let points = |candidate: &Candidate<'_>| {
        fills.clear();
        fills.extend(
            resources
                .iter()
                .filter_map(|it| fill(subject, candidate, it, Unstated::Nothing)),
        );

        let after = evenness(&fills, |fill| fill.after);
        if scores_change {
            // The change lies between -50 and 50, and is mapped onto 50 to 100 points.
            (150 + after - evenness(&fills, |fill| fill.before)) / 2
        } else {
            after
        }
    };
    candidates.iter().map(points).collect()
}

/// 100, less the standard deviation of the shares in use, in percent.
fn evenness(fills: &[Fill], used: impl Fn(&Fill) -> i64) -> i64 {
    let share = |fill: &Fill| used(fill) as f64 / fill.size as f64;
    let deviation = match fills {
        [] | [_] => 0.0,
        [one, other] => (share(one) - share(other)).abs() / 2.0,
        _ => {
            let count = fills.len() as f64;
            let mean = fills.iter().map(share).sum::<f64>() / count;
            let squares = fills.iter().map(|fill| (share(fill) - mean).powi(2));
            (squares.sum::<f64>() / count).sqrt()
        }
    };
    ((1.0 - deviation) * 100.0) as i64
}

fn requested(subject: Subject<'_>, resource: &ScoredResource, unstated: Unstated) -> i64 {
    let needs = &subject.pod.needs;
    let [cpu, memory] = match unstated {
        Unstated::Estimated => needs.estimated,
        Unstated::Nothing => needs.requests.cpu_and_memory(),
    };

    match resource {
        ScoredResource::Cpu => cpu,
        ScoredResource::Memory => memory,
        ScoredResource::Other(name) => needs.requests.amount_of(name),
    }
}

/// `None` if the resource does not count on this node.
#[inline]
fn fill(
    subject: Subject<'_>,
    candidate: &Candidate<'_>,
    resource: &ScoredResource,
    unstated: Unstated,
) -> Option<Fill> {
    let Candidate { node, info } = candidate;
    let added = requested(subject, resource, unstated);
    let sizes = node.allocatable.cpu_and_memory();
    let in_use = match unstated {
        Unstated::Estimated => info.estimated,
        Unstated::Nothing => info.requested.cpu_and_memory(),
    };

    let (size, used) = match resource {
        ScoredResource::Cpu => (sizes[0], in_use[0]),
        ScoredResource::Memory => (sizes[1], in_use[1]),
        // Otherwise pods without GPUs would be drawn to, or driven from, the nodes that have some.
        ScoredResource::Other(name) if added == 0 && &**name != "ephemeral-storage" => return None,
        ScoredResource::Other(name) => size_and_use(subject, candidate, name),
    };

    (size > 0).then(|| Fill {
        before: used.min(size),
        after: used.saturating_add(added).min(size),
        size,
    })
}

fn size_and_use(
    subject: Subject<'_>,
    Candidate { node, info }: &Candidate<'_>,
    resource: &str,
) -> (i64, i64) {
    let inventory = &subject.snapshot.devices.inventory;
    let size = node.allocatable.amount_of(resource);

    match inventory.class_behind(resource) {
        Some(class) if size == 0 => inventory.count_on(&node.metadata, class),
        _ => (size, info.requested.amount_of(resource)),
    }
}
