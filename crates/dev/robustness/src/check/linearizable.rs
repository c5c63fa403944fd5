//! Holds the order of changes against the clock: what starts after an answer cannot be placed before it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt::Debug;
use std::time::Duration;

use super::model::{self, Effect};
use super::timeline::{Position, Timeline};
use super::{Rule, Violation};
use crate::history::{Answer, Call, History, List, Request, Span};

#[derive(Clone, Copy, Debug)]
enum Operation<'a> {
    Call(&'a Call),
    List(&'a List),
}

pub(super) fn check(history: &History, timelines: &[Timeline]) -> Result<(), Violation> {
    let mut all: Vec<_> = history.calls.iter().map(Operation::Call).collect();
    all.extend(history.lists.iter().map(Operation::List));
    all.sort_by_key(|operation| operation.span().sent);

    for timeline in timelines {
        let concerned = all.iter().copied().filter(|operation| match operation {
            Operation::Call(call) if call.key != timeline.key => false,
            Operation::Call(Call {
                id,
                answer: Answer::Unknown | Answer::Unavailable,
                ..
            }) => timeline.writes.contains_key(id),
            _ => true,
        });
        sweep(concerned, |operation, floor| {
            place(operation, floor, timeline)
        })?;
    }

    // Revisions order the changes to different objects.
    sweep(all.iter().copied(), |operation, floor| match operation {
        Operation::List(list) => Some(list.revision()).filter(|revision| *revision >= floor),
        Operation::Call(Call {
            request: Request::Get,
            answer: Answer::Done(version),
            ..
        }) => Some(version.revision),
        Operation::Call(Call {
            answer: Answer::Done(version),
            ..
        }) => Some(version.revision).filter(|it| *it > floor),
        Operation::Call(_) => Some(floor),
    })
}

/// A write has its own position, and needs the state before that. Anything else takes the earliest state that
/// explains its answer, which leaves the most room for what follows.
fn place(operation: Operation, floor: Position, timeline: &Timeline) -> Option<Position> {
    let state = |position: &Position| timeline.states[*position];
    match operation {
        Operation::List(list) => timeline
            .at(list.revision())
            .find(|position| *position >= floor && state(position) == list.trail(timeline.key)),
        Operation::Call(call) => match timeline.writes.get(&call.id) {
            Some(position) => Some(*position).filter(|position| *position > floor),
            None => (floor..timeline.states.len()).find(|position| {
                let effect = model::effect(state(position), call);
                matches!(effect, Effect::Shows(_) | Effect::Refuses(_))
                    && effect.allows(&call.answer)
            }),
        },
    }
}

/// Places operations in the order in which they were sent, each with the highest place of those answered by then.
fn sweep<'a, P: Copy + Debug + Default + Ord>(
    operations: impl Iterator<Item = Operation<'a>>,
    place: impl Fn(Operation<'a>, P) -> Option<P>,
) -> Result<(), Violation> {
    let operations: Vec<_> = operations.collect();
    let mut open = BinaryHeap::new();
    let mut floor = P::default();
    let mut witness = None;

    for (number, operation) in operations.iter().enumerate() {
        let span = operation.span();
        while let Some(&Reverse((answered, reached, earlier))) = open.peek()
            && answered < span.sent
        {
            open.pop();
            if reached > floor {
                floor = reached;
                witness = operations.get::<usize>(earlier);
            }
        }

        let placed = place(*operation, floor).ok_or_else(|| {
            Rule::Linearizable.broken(format!("{operation:?} cannot follow {witness:?}"))
        })?;
        open.push(Reverse((span.answered, placed, number)));
    }
    Ok(())
}

impl Operation<'_> {
    fn span(self) -> Span {
        match self {
            Self::Call(Call {
                answer: Answer::Unknown,
                span,
                ..
            }) => Span {
                answered: Duration::MAX,
                ..*span
            },
            Self::Call(Call { span, .. }) | Self::List(List { span, .. }) => *span,
        }
    }
}
