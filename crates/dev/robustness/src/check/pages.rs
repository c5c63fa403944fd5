//! A list's pages are the objects of one revision, each once and in order.

use super::timeline::Timeline;
use super::{Rule, Violation};
use crate::history::List;

pub(super) fn check(list: &List, timelines: &[Timeline]) -> Result<(), Violation> {
    let broken = |how: &str| Err(Rule::Snapshot.broken(format!("{how}: {list:?}")));

    if list
        .pages
        .iter()
        .any(|page| page.revision != list.revision())
    {
        return broken("the pages have different revisions");
    }
    if !list.items().is_sorted_by(|a, b| a.0 < b.0) {
        return broken("keys are repeated or out of order");
    }

    for timeline in timelines {
        let possible = &timeline.states[timeline.at(list.revision())];
        if !possible.contains(&list.trail(timeline.key)) {
            return broken(&format!(
                "key {} was one of {possible:?} at that revision",
                timeline.key
            ));
        }
    }
    Ok(())
}
