//! A collection's present entries, by key and by term.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use skiff_chance::HashMap;

use super::ordered::Ordered;
use crate::codec::SharedCodec;
use crate::{Entry, Scope, Within};

/// Looking a key up costs about as much as scanning this many entries.
const LOOKUP_COST: usize = 4;

pub(super) struct Entries<O> {
    codec: SharedCodec<O>,
    ordered: Ordered<O>,
    len: usize,
    /// Holds keys and not entries, so that an update which keeps its terms does not touch it.
    by_term: HashMap<u64, BTreeSet<Arc<str>>>,
}

impl<O: Send + Sync + 'static> Entries<O> {
    pub(super) fn new(codec: SharedCodec<O>) -> Self {
        Self {
            codec,
            ordered: Ordered::new(),
            len: 0,
            by_term: HashMap::default(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn get(&self, key: &str) -> Option<&Arc<Entry<O>>> {
        self.ordered.get(key)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<Entry<O>>> {
        self.ordered.skipping(|_| false)
    }

    /// Sets or removes the entry at `key`, and returns the old one.
    pub(super) fn set(
        &mut self,
        key: &Arc<str>,
        new: Option<&Arc<Entry<O>>>,
    ) -> Option<Arc<Entry<O>>> {
        let old = match new {
            Some(new) => self.ordered.insert(new.clone()),
            None => self.ordered.remove(key),
        };
        self.len = self.len + usize::from(new.is_some()) - usize::from(old.is_some());
        let [old_terms, new_terms] = [old.as_ref(), new]
            .map(|entry| entry.map_or(&[][..], |entry| self.codec.terms(&entry.object)));

        if old_terms != new_terms {
            for term in old_terms {
                if self
                    .by_term
                    .get_mut(term)
                    .is_some_and(|keys| keys.remove(key) && keys.is_empty())
                {
                    self.by_term.remove(term);
                }
            }
            for term in new_terms {
                self.by_term.entry(*term).or_default().insert(key.clone());
            }
        }
        old
    }

    /// Gives up the room that a collection needed when it was much larger.
    pub(super) fn shrink(&mut self) {
        crate::sparse::shrink_if_sparse(&mut self.by_term);
    }

    /// Up to `limit` entries in key order that cover the start of `scope` past `lower`. Some may lack its terms.
    pub(super) fn candidates(
        &self,
        scope: &Scope,
        lower: Bound<&str>,
        limit: usize,
    ) -> Vec<Arc<Entry<O>>> {
        let rarest = scope
            .terms
            .iter()
            .map(|term| self.by_term.get(term))
            .min_by_key(|keys| keys.map(BTreeSet::len));

        match rarest {
            Some(None) => Vec::new(),
            Some(Some(keys))
                if keys.len() * LOOKUP_COST < self.count(&scope.within, Bound::Unbounded) =>
            {
                let keys = keys
                    .range::<str, _>((lower, Bound::Unbounded))
                    .take_while(|key| scope.within.contains(key));
                keys.filter_map(|key| self.get(key))
                    .take(limit)
                    .cloned()
                    .collect()
            }
            _ => {
                let entries = self.ordered.skipping(|key| is_below(key, lower));
                entries
                    .take_while(|entry| scope.within.contains(&entry.key))
                    .take(limit)
                    .cloned()
                    .collect()
            }
        }
    }

    /// The number of keys in `within` past `lower`.
    pub(super) fn count(&self, within: &Within, lower: Bound<&str>) -> usize {
        let end = self
            .ordered
            .rank(|key| key < within.start() || within.contains(key));
        end.saturating_sub(
            self.ordered
                .rank(|key| key < within.start() || is_below(key, lower)),
        )
    }

    pub(super) fn count_with(&self, term: u64) -> usize {
        self.by_term.get(&term).map_or(0, BTreeSet::len)
    }
}

pub(super) fn is_below(key: &str, lower: Bound<&str>) -> bool {
    match lower {
        Bound::Included(first) => key < first,
        Bound::Excluded(passed) => key <= passed,
        Bound::Unbounded => false,
    }
}
