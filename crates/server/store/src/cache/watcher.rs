//! One watcher's filter and inbox.
//!
//! While its reader keeps up, changes are pushed to the inbox. When that overflows it is emptied, and the watcher
//! only remembers its place in history. So a reader that stalls holds nothing, and one that recovers misses nothing.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

use super::history::{Change, History, Position};
use crate::codec::has_terms;
use crate::{Codec, Entry, Event, EventKind, Revision, Scope, WatchEnd};

/// An inbox, and so a batch, is full at either of these.
const MAX_EVENTS: usize = 512;
const MAX_BYTES: usize = 1 << 20;

pub(super) type Filter<O> = Box<dyn Fn(&Entry<O>) -> bool + Send + Sync>;

pub(super) struct Watcher<O> {
    pub(super) scope: Scope,
    /// Changes up to this revision are not wanted.
    pub(super) after: Revision,
    filter: Arc<Filter<O>>,
    inbox: Mutex<Inbox<O>>,
}

struct Inbox<O> {
    mode: Mode,
    events: Vec<Event<O>>,
    bytes: usize,
    /// The position of the first of `events`.
    first: Position,
    waker: Option<Waker>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Live,
    /// Must read history from here before it is live again.
    Behind(Position),
    Ended(WatchEnd),
}

impl<O: Send + Sync + 'static> Watcher<O> {
    pub(super) fn new(
        scope: Scope,
        filter: Arc<Filter<O>>,
        after: Revision,
        position: Position,
    ) -> Self {
        let inbox = Inbox {
            mode: Mode::Behind(position),
            events: Vec::new(),
            bytes: 0,
            first: position,
            waker: None,
        };

        Self {
            scope,
            after,
            filter,
            inbox: Mutex::new(inbox),
        }
    }

    /// Takes a new change, and returns the reader's waker if that has something to do.
    pub(super) fn deliver(
        &self,
        change: &Change<O>,
        position: Position,
        codec: &dyn Codec<Object = O>,
    ) -> Option<Waker> {
        let mut inbox = self.inbox.lock();
        if inbox.mode != Mode::Live {
            return None;
        }
        let event = self.event(change, codec)?;
        if inbox.is_full() {
            inbox.take();
            inbox.mode = Mode::Behind(inbox.first);
        } else {
            inbox.push(event, change, position);
        }
        inbox.waker.take()
    }

    /// If the watcher is behind, fills its inbox from `history`, which the caller keeps from changing.
    pub(super) fn catch_up(&self, history: &History<O>, codec: &dyn Codec<Object = O>) {
        let mut inbox = self.inbox.lock();
        let Mode::Behind(start) = inbox.mode else {
            return;
        };

        let Ok(changes) = history.since(start) else {
            inbox.mode = Mode::Ended(WatchEnd::Lagged);
            return;
        };

        for (position, change) in (start..).zip(changes) {
            if inbox.is_full() {
                inbox.mode = Mode::Behind(position);
                return;
            }
            if let Some(event) = self.event(change, codec) {
                inbox.push(event, change, position);
            }
        }
        inbox.mode = Mode::Live;
    }

    /// The next batch, or `None` if the watcher must first catch up.
    pub(super) fn poll(
        &self,
        context: &mut Context<'_>,
    ) -> Poll<Result<Option<Vec<Event<O>>>, WatchEnd>> {
        let mut inbox = self.inbox.lock();
        if !inbox.events.is_empty() {
            return Poll::Ready(Ok(Some(inbox.take())));
        }
        match inbox.mode {
            Mode::Ended(end) => Poll::Ready(Err(end)),
            Mode::Behind(_) => Poll::Ready(Ok(None)),
            Mode::Live => {
                inbox.waker = Some(context.waker().clone());
                Poll::Pending
            }
        }
    }

    /// Whether the reader has had every change so far.
    pub(super) fn is_drained(&self) -> bool {
        let inbox = self.inbox.lock();
        inbox.mode == Mode::Live && inbox.events.is_empty()
    }

    /// Whether the reader has yet to take changes that `history` can still give it.
    pub(super) fn needs(&self, history: &History<O>) -> bool {
        let inbox = self.inbox.lock();
        match inbox.mode {
            Mode::Behind(position) => history.since(position).is_ok(),
            // If its inbox overflows, it reads these events again.
            Mode::Live => !inbox.events.is_empty() && history.since(inbox.first).is_ok(),
            Mode::Ended(_) => false,
        }
    }

    pub(super) fn end(&self, end: WatchEnd) {
        let mut inbox = self.inbox.lock();
        inbox.mode = Mode::Ended(end);
        if let Some(waker) = inbox.waker.take() {
            waker.wake();
        }
    }

    fn event(&self, change: &Change<O>, codec: &dyn Codec<Object = O>) -> Option<Event<O>> {
        if change.revision <= self.after || !self.scope.within.contains(change.key()?) {
            return None;
        }

        let wanted =
            |entry: &&Arc<Entry<O>>| has_terms(codec, entry, &self.scope) && (self.filter)(entry);
        let (kind, entry) = match (
            change.old.as_ref().filter(wanted),
            change.new.as_ref().filter(wanted),
        ) {
            (None, None) => return None,
            (None, Some(new)) => (EventKind::Added, new),
            (Some(_), Some(new)) => (EventKind::Modified, new),
            (Some(old), None) => (EventKind::Deleted, old),
        };

        let previous = change
            .old
            .as_ref()
            .filter(|_| kind == EventKind::Modified)
            .cloned();
        Some(Event {
            kind,
            revision: change.revision,
            entry: entry.clone(),
            previous,
        })
    }
}

impl<O> Inbox<O> {
    fn is_full(&self) -> bool {
        self.events.len() >= MAX_EVENTS || self.bytes >= MAX_BYTES
    }

    fn push(&mut self, event: Event<O>, change: &Change<O>, position: Position) {
        if self.events.is_empty() {
            self.first = position;
        }
        self.bytes += if event.kind == EventKind::Deleted {
            change.old_bytes
        } else {
            change.new_bytes
        };
        self.events.push(event);
    }

    fn take(&mut self) -> Vec<Event<O>> {
        self.bytes = 0;
        std::mem::take(&mut self.events)
    }
}
