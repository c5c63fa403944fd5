//! Whether a client is part of the way through a paged list, for which an idle history must stay.

use tokio::time::Instant;

use super::history::MAX_AGE;
use crate::PageTurn;

#[derive(Default)]
pub(super) struct Paging {
    unfinished: usize,
    last_page: Option<Instant>,
}

impl Paging {
    pub(super) fn note(&mut self, turn: PageTurn, now: Instant) {
        let unfinished = if self.is_under_way(now) {
            self.unfinished
        } else {
            0
        };
        self.unfinished = match turn {
            PageTurn::First => unfinished + 1,
            // The list may have begun on another server.
            PageTurn::Middle => unfinished.max(1),
            PageTurn::Last => unfinished.saturating_sub(1),
        };
        self.last_page = Some(now);
    }

    /// A list that nobody continues counts for as long as history could serve it.
    pub(super) fn is_under_way(&self, now: Instant) -> bool {
        self.unfinished > 0 && self.last_page.is_some_and(|last| now - last <= MAX_AGE)
    }
}
