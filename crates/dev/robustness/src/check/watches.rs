//! A watch has every change after its list, once and in order, up to the end of the history or a 410.

use super::timeline::Timeline;
use super::{Rule, Violation};
use crate::history::{End, Event, Watch};

pub(super) fn check(watch: &Watch, timelines: &[Timeline]) -> Result<(), Violation> {
    let mut through = watch.start.revision();
    let broken = |how: String| {
        Err(Rule::Watch.broken(format!("the watch from {} {how}", watch.start.revision())))
    };
    let mut states: Vec<_> = timelines
        .iter()
        .map(|timeline| watch.start.trail(timeline.key))
        .collect();

    for event in &watch.events {
        // The event vouches that there was no change after `through` and before this.
        let next = event.revision() + u64::from(matches!(event, Event::Bookmark(_)));
        if next <= through {
            return broken(format!("had reached {through} and then got {event:?}"));
        }
        if let Some((missed, _)) = timelines
            .iter()
            .find_map(|it| it.revisions.range(through + 1..next).next())
        {
            return broken(format!("skipped revision {missed} before {event:?}"));
        }
        through = event.revision();

        // This catches the loss of a change whose revision nobody saw, and an event of the wrong type.
        let (key, before, after) = match event {
            Event::Added(key, version) if version.trail.len() == 1 => {
                (key, None, Some(&*version.trail))
            }
            Event::Added(..) => {
                return broken(format!("got {event:?} for an object that is not new"));
            }
            Event::Modified(key, version) => (
                key,
                version.trail.split_last().map(|it| it.1),
                Some(&*version.trail),
            ),
            Event::Deleted(key, version) => (key, Some(&*version.trail), None),
            Event::Bookmark(_) => continue,
        };

        if states[*key] != before {
            return broken(format!("had {:?} and then got {event:?}", states[*key]));
        }
        states[*key] = after;
    }

    if watch.end == End::Stuck {
        broken(format!("got no further than {through}"))
    } else {
        Ok(())
    }
}
