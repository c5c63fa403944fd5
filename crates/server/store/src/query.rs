//! What a list or a watch asks for, and what it gets.

use std::sync::Arc;

use crate::{Entry, Revision};

/// The part of a collection that a list or a watch is about.
#[derive(Debug, Clone)]
pub struct Scope {
    /// The leading part of the keys, with its trailing slash: `pods/`.
    pub collection: String,
    /// The keys.
    pub within: Within,
    /// Every wanted object has all of these [terms](crate::Codec::terms).
    pub terms: Vec<u64>,
}

impl Scope {
    /// Everything in a collection.
    pub fn all(collection: impl Into<String>) -> Self {
        Self {
            collection: collection.into(),
            within: Within::All,
            terms: Vec::new(),
        }
    }
}

/// A range of keys.
#[derive(Debug, Clone)]
pub enum Within {
    /// The whole collection.
    All,
    /// Keys that start with this, collection included: `pods/default/`.
    Prefix(String),
    /// One key.
    Key(String),
}

impl Within {
    /// No key in the range sorts before this one.
    pub(crate) fn start(&self) -> &str {
        match self {
            Self::All => "",
            Self::Prefix(start) | Self::Key(start) => start,
        }
    }

    pub(crate) fn contains(&self, key: &str) -> bool {
        match self {
            Self::All => true,
            Self::Prefix(prefix) => key.starts_with(prefix.as_str()),
            Self::Key(wanted) => key == wanted,
        }
    }
}

/// Which page of which snapshot to list. The default is everything, now.
#[derive(Debug, Clone, Copy, Default)]
pub struct Page<'a> {
    /// A past revision. The cache must have [reached](crate::Store::wait_for) it.
    pub at: Option<Revision>,
    /// The first key, inclusive.
    pub from: Option<&'a str>,
    /// The most items to return.
    pub limit: Option<usize>,
    /// Whether to fill in [`Listing::remaining`].
    pub count_remaining: bool,
    /// Whether to leave out values that cannot be decoded, and not fail. Only for callers to whom absence means nothing.
    pub skip_unreadable: bool,
}

/// Which page of a list of several a client was given.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PageTurn {
    /// The first, with more to come.
    First,
    /// A later one, with more to come.
    Middle,
    /// The last.
    Last,
}

/// What the cache holds of one collection.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    /// The number of its entries.
    pub entries: usize,
    /// What its history counts against the [budget](crate::Store::history_budget).
    pub history_bytes: usize,
}

/// One page of a snapshot, in key order.
#[derive(Debug)]
pub struct Listing<O> {
    /// The matching entries.
    pub items: Vec<Arc<Entry<O>>>,
    /// The revision of the snapshot.
    pub revision: Revision,
    /// Whether a matching entry follows the page.
    pub more: bool,
    /// How many keys of the range follow the page, whatever the terms and the filter say of them.
    /// Set when it was asked for and there is more.
    pub remaining: Option<usize>,
}

/// Where a watch begins.
#[derive(Debug, Clone, Copy)]
pub enum Start {
    /// With the first change after this revision, which may be ahead of the cache.
    After(Revision),
    /// With the next change.
    Now,
    /// With the [present entries](crate::Watch::take_state), then the next change.
    WithState,
}

/// What a change means to one watcher.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EventKind {
    /// The entry was created, or began to match.
    Added,
    /// The entry matched before and after.
    Modified,
    /// The entry was deleted, or ceased to match.
    Deleted,
}

/// One change, as a watcher sees it.
#[derive(Debug)]
pub struct Event<O> {
    /// What happened.
    pub kind: EventKind,
    /// The revision of the change.
    pub revision: Revision,
    /// The new entry; for [`EventKind::Deleted`], the old one.
    pub entry: Arc<Entry<O>>,
    /// For [`EventKind::Modified`], the old entry.
    pub previous: Option<Arc<Entry<O>>>,
}

/// Why a watch has no more events.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WatchEnd {
    /// The reader fell further behind than history reaches.
    Lagged,
    /// The cache was reloaded, so changes may be missing.
    Expired,
    /// A value of the collection can no longer be decoded.
    Unreadable,
    /// The store was closed.
    Closed,
}
