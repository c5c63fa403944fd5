//! One object on a server that takes one request at a time and never fails.

use crate::history::{Answer, Call, CallId, Request};

/// The object's trail, if it exists.
pub(super) type State<'a> = Option<&'a [CallId]>;

#[derive(Debug, PartialEq)]
pub(super) enum Effect {
    Shows(Vec<CallId>),
    Stores(Vec<CallId>),
    Removes(Vec<CallId>),
    Refuses(Answer),
}

/// A trail stands for its revision, since the timeline has checked that each has only one.
pub(super) fn effect(state: State, call: &Call) -> Effect {
    match (&call.request, state) {
        (Request::Create, None) => Effect::Stores(vec![call.id]),
        (Request::Create, Some(_)) => Effect::Refuses(Answer::Exists),
        (_, None) => Effect::Refuses(Answer::NotFound),
        (Request::Get, Some(trail)) => Effect::Shows(trail.into()),
        (Request::Update(expected) | Request::Delete(expected), Some(trail))
            if expected.trail != trail =>
        {
            Effect::Refuses(Answer::Conflict)
        }
        (Request::Update(_) | Request::Patch, Some(trail)) => {
            Effect::Stores([trail, &[call.id]].concat())
        }
        (Request::Delete(_), Some(trail)) => Effect::Removes(trail.into()),
    }
}

impl Effect {
    /// Whether a client may be told `answer` of this.
    pub(super) fn allows(&self, answer: &Answer) -> bool {
        match (self, answer) {
            (_, Answer::Unknown) => true,
            (
                Self::Shows(trail) | Self::Stores(trail) | Self::Removes(trail),
                Answer::Done(told),
            ) => *trail == told.trail,
            (Self::Refuses(refusal), told) => refusal == told,
            _ => false,
        }
    }
}
