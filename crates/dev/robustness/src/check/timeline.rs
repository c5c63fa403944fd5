//! Works out the one sequence of changes to an object that fits all that anybody saw of it.
//!
//! This also settles each write of unknown outcome: it happened if it is in a trail, and a delete did if the object
//! that it names was followed by another.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use super::model::{self, Effect, State};
use super::{Rule, Violation};
use crate::history::{Answer, Call, CallId, Event, History, Key, Request, Revision, Version};

/// An index into a timeline's states.
pub(super) type Position = usize;

pub(super) struct Timeline<'a> {
    pub(super) key: Key,
    /// The first is `None`; each other is the work of one write.
    pub(super) states: Vec<State<'a>>,
    /// Each write that happened, with the state that it made.
    pub(super) writes: HashMap<CallId, Position>,
    /// Nobody may have seen the revision of a write whose outcome is unknown.
    pub(super) revisions: BTreeMap<Revision, Position>,
}

/// A trail, and whether it is its removal that is meant.
type Change<'a> = (&'a [CallId], bool);

impl<'a> Timeline<'a> {
    pub(super) fn of(history: &'a History, key: Key) -> Result<Self, Violation> {
        let calls: HashMap<_, _> = history
            .calls
            .iter()
            .filter(|it| it.key == key)
            .map(|it| (it.id, it))
            .collect();
        let mut deletes: HashMap<&[CallId], Vec<&Call>> = HashMap::new();
        for call in calls.values() {
            if let Request::Delete(expected) = &call.request {
                deletes.entry(&expected.trail).or_default().push(call);
            }
        }

        let seen = sightings(history, key)?;
        let lives = lives(&seen)?;

        let mut timeline = Self {
            key,
            states: vec![None],
            writes: HashMap::new(),
            revisions: BTreeMap::new(),
        };
        for (number, life) in lives.iter().copied().enumerate() {
            for trail in (1..=life.len()).map(|length| &life[..length]) {
                let writer = calls.get(&trail[trail.len() - 1]);
                let writer = writer
                    .ok_or_else(|| Rule::OneHistory.broken(format!("nobody wrote {trail:?}")))?;
                timeline.push(writer, Some(trail), seen.get(&(trail, false)))?;
            }

            let removal = seen.get(&(life, true));
            let deletes = deletes.remove(life).unwrap_or_default();

            // Of several that may have done it, the earliest excuses the most.
            let hopeful = deletes
                .iter()
                .filter(|call| matches!(call.answer, Answer::Done(_) | Answer::Unknown));
            match hopeful.min_by_key(|call| (call.answer == Answer::Unknown, call.span.sent)) {
                Some(delete) => timeline.push(delete, None, removal)?,
                None if removal.is_none() && number + 1 == lives.len() => {}
                None if deletes.is_empty() => {
                    return Err(Rule::OneHistory.broken(format!("{life:?} vanished")));
                }
                None => {
                    return Err(
                        Rule::Refusal.broken(format!("{life:?} went in spite of {deletes:?}"))
                    );
                }
            }
        }

        Ok(timeline)
    }

    /// The states that the object may have had at `revision`.
    pub(super) fn at(&self, revision: Revision) -> Range<Position> {
        let before = self
            .revisions
            .range(..=revision)
            .next_back()
            .map_or(0, |(_, position)| *position);
        before
            ..self
                .revisions
                .range(revision + 1..)
                .next()
                .map_or(self.states.len(), |(_, position)| *position)
    }

    fn push(
        &mut self,
        call: &Call,
        state: State<'a>,
        revision: Option<&Revision>,
    ) -> Result<(), Violation> {
        let position = self.states.len();
        let before = self.states[position - 1];

        if self.writes.insert(call.id, position).is_some() {
            return Err(Rule::Once.broken(format!("{state:?} repeats {call:?}")));
        }
        if !matches!(call.answer, Answer::Done(_) | Answer::Unknown) {
            return Err(Rule::Refusal.broken(format!("{state:?} holds {call:?}")));
        }

        let effect = model::effect(before, call);
        if !matches!(effect, Effect::Stores(_) | Effect::Removes(_)) || !effect.allows(&call.answer)
        {
            return Err(Rule::OneHistory.broken(format!(
                "{call:?} changed {before:?}, where the model {effect:?}"
            )));
        }

        if let Some(&revision) = revision {
            if self
                .revisions
                .last_key_value()
                .is_some_and(|(last, _)| *last >= revision)
            {
                return Err(Rule::OneHistory.broken(format!(
                    "{call:?} took {revision}, no later than {before:?}"
                )));
            }
            self.revisions.insert(revision, position);
        }

        self.states.push(state);
        Ok(())
    }
}

/// Each change that was seen, with its revision.
fn sightings(history: &History, key: Key) -> Result<HashMap<Change<'_>, Revision>, Violation> {
    let answers = history.calls.iter().filter_map(|call| match &call.answer {
        Answer::Done(version) => Some((
            call.key,
            version,
            matches!(call.request, Request::Delete(_)),
        )),
        _ => None,
    });
    let items = history
        .lists
        .iter()
        .flat_map(|list| list.items())
        .map(|(key, version)| (*key, version, false));
    let events = history
        .watches
        .iter()
        .flat_map(|watch| &watch.events)
        .filter_map(|event| match event {
            Event::Added(key, version) | Event::Modified(key, version) => {
                Some((*key, version, false))
            }
            Event::Deleted(key, version) => Some((*key, version, true)),
            Event::Bookmark(_) => None,
        });

    let mut seen = HashMap::new();
    for (_, Version { revision, trail }, removed) in
        answers.chain(items).chain(events).filter(|it| it.0 == key)
    {
        if let Some(other) = seen
            .insert((&**trail, removed), *revision)
            .filter(|other| other != revision)
        {
            return Err(Rule::OneHistory.broken(format!(
                "{trail:?} has the revisions {other} and {revision}"
            )));
        }
    }
    Ok(seen)
}

/// The last trail of each object that has had this key, from the oldest on.
fn lives<'a>(seen: &HashMap<Change<'a>, Revision>) -> Result<Vec<&'a [CallId]>, Violation> {
    let mut trails: Vec<_> = seen
        .iter()
        .map(|((trail, _), revision)| (*trail, *revision))
        .collect();
    trails.sort_unstable();

    let mut lives = Vec::new();
    for life in trails.chunk_by(|a, b| a.0[0] == b.0[0]) {
        if let Some(fork) = life
            .windows(2)
            .find(|pair| !pair[1].0.starts_with(pair[0].0))
        {
            return Err(Rule::OneHistory.broken(format!("one of these was lost: {fork:?}")));
        }
        lives.push(life[life.len() - 1]);
    }

    lives.sort_unstable_by_key(|(_, revision)| *revision);
    Ok(lives.into_iter().map(|(trail, _)| trail).collect())
}

pub(super) fn check_revisions_differ(timelines: &[Timeline]) -> Result<(), Violation> {
    let mut taken = HashSet::new();
    match timelines
        .iter()
        .flat_map(|timeline| timeline.revisions.keys())
        .find(|revision| !taken.insert(**revision))
    {
        Some(revision) => {
            Err(Rule::OneHistory.broken(format!("two objects changed in revision {revision}")))
        }
        None => Ok(()),
    }
}
