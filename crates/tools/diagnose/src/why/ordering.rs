//! Puts the findings in the order in which to read them, and joins those that are one.

use std::collections::{HashMap, HashSet};

use super::diagnosis::{Cause, Recovery};
use crate::wording::some;

/// Causes before their consequences, and the earlier phase first. Progress beside a fault is noise.
pub(super) fn order(causes: &mut Vec<Cause>) {
    join_missing(causes);

    let faults = causes.iter().filter(|it| it.recovery != Recovery::Underway);
    let faulty: HashSet<_> = faults.flat_map(|cause| cause.tops.clone()).collect();
    causes.retain(|cause| {
        cause.recovery != Recovery::Underway || !cause.tops.iter().all(|top| faulty.contains(top))
    });

    causes.sort_by_key(|it| {
        (
            it.recovery == Recovery::Underway,
            it.symptom,
            it.phase,
            it.recovery,
            std::cmp::Reverse(it.count),
        )
    });
}

/// An object that lacks many of one kind mostly lacks the one manifest that has them all.
fn join_missing(causes: &mut Vec<Cause>) {
    let mut firsts = HashMap::new();
    let mut names = vec![Vec::new(); causes.len()];
    let mut joined: Vec<Cause> = Vec::new();
    for cause in causes.drain(..) {
        let name = cause.key.rsplit_once('/').map(|(_, name)| name.to_owned());
        let is_slip = ["the name to ", "the namespace to "]
            .iter()
            .any(|it| cause.fix.contains(it));
        let is_plain = cause.detail.contains("which does not exist") && !is_slip;
        let Some(name) = name.filter(|_| is_plain) else {
            joined.push(cause);
            continue;
        };

        let sort = (cause.reason.clone(), cause.place.clone(), cause.count);
        match *firsts.entry(sort).or_insert(joined.len()) {
            first if first < joined.len() => names[first].push(name),
            _ => joined.push(cause),
        }
    }

    for (cause, names) in joined
        .iter_mut()
        .zip(names)
        .filter(|(_, it)| !it.is_empty())
    {
        cause.detail += &format!("; also missing: {}", some(names, 8));
    }
    *causes = joined;
}
