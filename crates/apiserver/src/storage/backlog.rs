//! The entries that a long reply has yet to send, held so that a client that stops reading pins none of them.
//!
//! An entry lives for as long as the cache or its history has it. A weak reference therefore serves any reader that
//! history has not passed, and lets the memory go when it has.

use std::sync::{Arc, Weak};
use std::time::Duration;
use std::vec;

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::Entry;

/// A list that sends nothing for this long has stalled.
const STALL_TIMEOUT: Duration = Duration::from_secs(10);

/// An entry has been replaced, and has left history too.
#[derive(Debug, PartialEq)]
pub(crate) struct Evicted;

pub(crate) struct Backlog {
    entries: Arc<Mutex<Entries>>,
    _guard: Option<AbortOnDropHandle<()>>,
}

enum Entries {
    Strong(vec::IntoIter<Arc<Entry>>),
    Weak(vec::IntoIter<Weak<Entry>>),
}

impl Backlog {
    /// For a watch, which cannot outlast history anyway.
    pub(crate) fn weak(entries: &[Arc<Entry>]) -> Self {
        Self {
            entries: Arc::new(Mutex::new(Entries::weak(entries))),
            _guard: None,
        }
    }

    /// For a list, which arrives whole however much changes meanwhile, unless its client stalls.
    pub(crate) fn strong_until_stalled(entries: Vec<Arc<Entry>>) -> Self {
        let entries = Arc::new(Mutex::new(Entries::Strong(entries.into_iter())));
        let guard = tokio::spawn(weaken_when_stalled(Arc::downgrade(&entries)));
        Self {
            entries,
            _guard: Some(AbortOnDropHandle::new(guard)),
        }
    }

    pub(crate) fn next(&mut self) -> Result<Option<Arc<Entry>>, Evicted> {
        match &mut *self.entries.lock() {
            Entries::Strong(entries) => Ok(entries.next()),
            Entries::Weak(entries) => entries
                .next()
                .map(|entry| entry.upgrade().ok_or(Evicted))
                .transpose(),
        }
    }
}

impl Entries {
    fn weak(entries: &[Arc<Entry>]) -> Self {
        Self::Weak(
            entries
                .iter()
                .map(Arc::downgrade)
                .collect::<Vec<_>>()
                .into_iter(),
        )
    }
}

/// A task of its own, because nothing polls the body of a reply that is not being read.
async fn weaken_when_stalled(entries: Weak<Mutex<Entries>>) {
    let mut left_before = usize::MAX;
    while let Some(shared) = entries.upgrade() {
        {
            let mut entries = shared.lock();
            let Entries::Strong(left) = &*entries else {
                return;
            };
            if left.len() == left_before {
                *entries = Entries::weak(left.as_slice());
                return;
            }
            left_before = left.len();
        }
        drop(shared);
        tokio::time::sleep(STALL_TIMEOUT).await;
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use super::*;
    use crate::storage::Stored;

    fn entries(count: u64) -> Vec<Arc<Entry>> {
        let object = || {
            Stored::encode(
                &json!({"apiVersion": "a.io/v1", "kind": "A", "metadata": {"name": "a"}}),
                None,
                &[],
            )
        };

        (0..count)
            .map(|revision| {
                Arc::new(Entry {
                    key: "a".into(),
                    revision,
                    object: object(),
                })
            })
            .collect()
    }

    fn next_revision(backlog: &mut Backlog) -> Result<Option<u64>, Evicted> {
        Ok(backlog.next()?.map(|entry| entry.revision))
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_list_keeps_its_entries_and_a_stalled_one_only_borrows_them() {
        let entries = entries(12);
        let cached = entries[10].clone();
        let replaced = Arc::downgrade(&entries[11]);
        let mut backlog = Backlog::strong_until_stalled(entries);

        for revision in 0..10 {
            tokio::time::sleep(STALL_TIMEOUT * 9 / 10).await;
            assert_eq!(next_revision(&mut backlog), Ok(Some(revision)));
        }

        tokio::time::sleep(STALL_TIMEOUT * 3).await;
        assert_eq!(replaced.strong_count(), 0);
        assert_eq!(next_revision(&mut backlog), Ok(Some(cached.revision)));
        assert_eq!(next_revision(&mut backlog), Err(Evicted));
    }
}
