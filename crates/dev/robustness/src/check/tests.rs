//! Small histories on either side of each rule's edge.

use std::time::Duration;

use super::{Rule, check};
use crate::history::Answer::{Conflict, Exists, NotFound, Unavailable, Unknown, Wrong};
use crate::history::Request::{Create, Delete, Get, Patch, Update};
use crate::history::{
    Answer, Call, CallId, End, Event, History, List, Page, Request, Revision, Span, Version, Watch,
};

fn version(revision: Revision, trail: &[CallId]) -> Version {
    Version {
        revision,
        trail: trail.into(),
    }
}

fn done(revision: Revision, trail: &[CallId]) -> Answer {
    Answer::Done(version(revision, trail))
}

fn span(sent: u64, answered: u64) -> Span {
    Span {
        sent: Duration::from_secs(sent),
        answered: Duration::from_secs(answered),
    }
}

/// Call 0 has created the object at revision 10. These follow as 1, 2 and so on, each with its two times.
fn history(calls: Vec<(u64, u64, Request, Answer)>) -> History {
    let all = [(0, 0, Create, done(10, &[0]))]
        .into_iter()
        .chain(calls)
        .zip(0..);
    let call = |((sent, end, request, answer), id)| Call {
        id,
        key: 0,
        request,
        answer,
        span: span(sent, end),
    };
    History {
        calls: all.map(call).collect(),
        ..History::default()
    }
}

fn broken_rule(history: &History) -> Option<Rule> {
    check(history).err().map(|violation| violation.rule)
}

#[test]
fn calls_are_judged_by_the_model_and_the_clock() {
    let update = || Update(version(10, &[0]));
    let delete = || Delete(version(10, &[0]));
    let old = || done(10, &[0]);
    let new = || done(11, &[0, 1]);
    let late = Some(Rule::Linearizable);
    let cases = [
        (
            "an old read during a write",
            vec![(1, 4, Patch, new()), (2, 3, Get, old())],
            None,
        ),
        (
            "an old read after it",
            vec![(1, 2, Patch, new()), (3, 4, Get, old())],
            late,
        ),
        (
            "a read of the future",
            vec![(3, 4, Patch, new()), (1, 2, Get, new())],
            late,
        ),
        (
            "an unknown write that never happens",
            vec![(1, 2, Patch, Unknown), (3, 4, Get, old())],
            None,
        ),
        (
            "or happens late",
            vec![
                (1, 2, Patch, Unknown),
                (3, 4, Get, old()),
                (5, 6, Get, new()),
            ],
            None,
        ),
        (
            "and is undone",
            vec![
                (1, 2, Patch, Unknown),
                (3, 4, Get, new()),
                (5, 6, Get, old()),
            ],
            late,
        ),
        (
            "or happens twice",
            vec![(1, 2, Patch, Unknown), (3, 4, Get, done(12, &[0, 1, 1]))],
            Some(Rule::Once),
        ),
        (
            "a refused write happens",
            vec![(1, 2, Patch, Unavailable), (3, 4, Get, new())],
            Some(Rule::Refusal),
        ),
        (
            "a refused delete happens",
            vec![(1, 2, delete(), Unavailable), (3, 4, Get, NotFound)],
            late,
        ),
        (
            "an unknown delete happens",
            vec![(1, 2, delete(), Unknown), (3, 4, Create, done(12, &[2]))],
            None,
        ),
        (
            "and is undone too",
            vec![
                (1, 2, delete(), Unknown),
                (3, 4, Get, NotFound),
                (5, 6, Create, Exists),
            ],
            late,
        ),
        (
            "two deletes win",
            vec![
                (1, 2, delete(), done(11, &[0])),
                (1, 2, delete(), done(11, &[0])),
            ],
            late,
        ),
        (
            "a create over an object",
            vec![(1, 2, Create, done(11, &[1]))],
            Some(Rule::OneHistory),
        ),
        (
            "one update wins",
            vec![(1, 2, update(), new()), (1, 2, update(), Conflict)],
            None,
        ),
        (
            "both do",
            vec![(1, 2, update(), new()), (1, 2, update(), done(12, &[0, 2]))],
            Some(Rule::OneHistory),
        ),
        (
            "a conflict with nothing",
            vec![(1, 2, update(), Conflict)],
            late,
        ),
        (
            "a revision is used again",
            vec![(1, 2, Patch, done(10, &[0, 1]))],
            Some(Rule::OneHistory),
        ),
        (
            "a 500",
            vec![(1, 2, Get, Wrong("500".into()))],
            Some(Rule::Answers),
        ),
    ];
    for (name, calls, rule) in cases {
        assert_eq!(broken_rule(&history(calls)), rule, "{name}");
    }
}

#[test]
fn a_watch_may_end_early_but_never_leaves_a_gap() {
    let first = || Event::Modified(0, version(11, &[0, 1]));
    let second = || Event::Modified(0, version(13, &[0, 1, 2]));
    let cases = [
        (
            "whole",
            vec![first(), Event::Bookmark(12), second()],
            End::CaughtUp,
            true,
        ),
        ("expired", vec![first()], End::Expired, true),
        ("stuck", vec![first()], End::Stuck, false),
        (
            "without a change that nobody else saw",
            vec![second()],
            End::CaughtUp,
            false,
        ),
        (
            "a bookmark that is too new",
            vec![first(), Event::Bookmark(13)],
            End::Expired,
            false,
        ),
        (
            "a bookmark that is too old",
            vec![first(), Event::Bookmark(10)],
            End::Expired,
            false,
        ),
        (
            "the wrong type",
            vec![Event::Added(0, version(11, &[0, 1]))],
            End::Expired,
            false,
        ),
    ];
    for (name, events, end, good) in cases {
        let mut history = history(vec![
            (3, 4, Patch, Unknown),
            (5, 6, Patch, done(13, &[0, 1, 2])),
        ]);
        let start = List {
            span: span(1, 2),
            pages: vec![Page {
                revision: 10,
                items: vec![(0, version(10, &[0]))],
            }],
        };
        history.watches.push(Watch { start, events, end });
        assert_eq!(
            broken_rule(&history),
            (!good).then_some(Rule::Watch),
            "{name}"
        );
    }
}
