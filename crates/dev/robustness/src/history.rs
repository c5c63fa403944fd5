//! What clients asked and were told.
//!
//! An object is a *trail*: the numbers of the writes that made it, from its create on. So any answer tells which
//! writes have happened, in which order and how often.

use std::fmt::Write;
use std::time::Duration;

/// One of a few objects that all clients fight over.
pub(crate) type Key = usize;
pub(crate) const KEYS: Key = 6;
pub(crate) type CallId = u32;
pub(crate) type Revision = u64;

/// An object as a client saw it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Version {
    pub(crate) revision: Revision,
    /// Never empty.
    pub(crate) trail: Vec<CallId>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Request {
    Get,
    Create,
    /// Extends the trail if the object is still this version.
    Update(Version),
    /// Extends whatever trail there is, so a repetition shows.
    Patch,
    /// Removes the object if it is still this version. Thus no write is removed before somebody has seen it.
    Delete(Version),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Answer {
    /// For a delete: the last trail, with the revision of the removal.
    Done(Version),
    NotFound,
    Exists,
    Conflict,
    /// 429, 503, or never sent: it must not have happened.
    Unavailable,
    /// 504, or no answer: it may happen once, even later.
    Unknown,
    /// An answer that no fault excuses.
    Wrong(String),
}

/// Since the start of the history.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub(crate) sent: Duration,
    pub(crate) answered: Duration,
}

#[derive(Debug)]
pub(crate) struct Call {
    pub(crate) id: CallId,
    pub(crate) key: Key,
    pub(crate) request: Request,
    pub(crate) answer: Answer,
    pub(crate) span: Span,
}

#[derive(Clone, Debug)]
pub(crate) struct Page {
    pub(crate) revision: Revision,
    pub(crate) items: Vec<(Key, Version)>,
}

/// A list that reached its last page.
#[derive(Clone, Debug)]
pub(crate) struct List {
    /// Of the first page, which fixes the snapshot.
    pub(crate) span: Span,
    /// Never empty.
    pub(crate) pages: Vec<Page>,
}

#[derive(Clone, Debug)]
pub(crate) enum Event {
    Added(Key, Version),
    Modified(Key, Version),
    Deleted(Key, Version),
    Bookmark(Revision),
}

/// What an informer sees between two lists, however often it reconnects and to whichever server.
#[derive(Debug)]
pub(crate) struct Watch {
    pub(crate) start: List,
    pub(crate) events: Vec<Event>,
    pub(crate) end: End,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum End {
    Expired,
    /// It saw the last write of the history.
    CaughtUp,
    /// It did not, in spite of a long wait.
    Stuck,
}

#[derive(Debug, Default)]
pub(crate) struct History {
    pub(crate) calls: Vec<Call>,
    /// Includes those that watches start from.
    pub(crate) lists: Vec<List>,
    pub(crate) watches: Vec<Watch>,
    /// Answers to lists and watches that no fault excuses.
    pub(crate) wrong: Vec<String>,
    /// The faults, for whoever reads a failed history.
    pub(crate) notes: Vec<(Duration, String)>,
}

impl List {
    pub(crate) fn revision(&self) -> Revision {
        self.pages[0].revision
    }

    pub(crate) fn items(&self) -> impl Iterator<Item = &(Key, Version)> {
        self.pages.iter().flat_map(|page| &page.items)
    }

    pub(crate) fn trail(&self, key: Key) -> Option<&[CallId]> {
        self.items()
            .find(|item| item.0 == key)
            .map(|(_, version)| &*version.trail)
    }
}

impl Event {
    pub(crate) fn revision(&self) -> Revision {
        match self {
            Self::Added(_, version) | Self::Modified(_, version) | Self::Deleted(_, version) => {
                version.revision
            }
            Self::Bookmark(revision) => *revision,
        }
    }
}

impl History {
    /// One line for each thing, in the order in which they began.
    pub(crate) fn to_text(&self) -> String {
        let mut lines = self.notes.clone();
        lines.extend(
            self.calls
                .iter()
                .map(|call| (call.span.sent, format!("{call:?}"))),
        );
        lines.extend(
            self.lists
                .iter()
                .map(|list| (list.span.sent, format!("{list:?}"))),
        );
        lines.extend(
            self.watches
                .iter()
                .map(|watch| (watch.start.span.answered, format!("{watch:?}"))),
        );

        lines.sort();
        lines.iter().fold(String::new(), |mut text, (time, line)| {
            let _ = writeln!(text, "{:.4} {line}", time.as_secs_f64());
            text
        })
    }
}
