//! Entries in key order. Unlike a `BTreeMap`, it counts a range without walking it.

use std::sync::Arc;

use crate::Entry;

const MAX_RUN_LENGTH: usize = 256;

pub(super) struct Ordered<O> {
    /// Sorted, and none is empty.
    runs: Vec<Vec<Arc<Entry<O>>>>,
}

impl<O> Ordered<O> {
    pub(super) fn new() -> Self {
        Self { runs: Vec::new() }
    }

    pub(super) fn get(&self, key: &str) -> Option<&Arc<Entry<O>>> {
        self.skipping(|other| other < key)
            .next()
            .filter(|entry| *entry.key == *key)
    }

    /// The entries from the first key for which `before` is false.
    pub(super) fn skipping<F: Fn(&str) -> bool>(
        &self,
        before: F,
    ) -> impl Iterator<Item = &Arc<Entry<O>>> {
        let (run, offset) = self.locate(before);
        self.runs[run..].iter().flatten().skip(offset)
    }

    /// The number of leading keys for which `before` is true.
    pub(super) fn rank(&self, before: impl Fn(&str) -> bool) -> usize {
        let (run, offset) = self.locate(before);
        self.runs[..run].iter().map(Vec::len).sum::<usize>() + offset
    }

    /// Returns the entry that it replaces.
    pub(super) fn insert(&mut self, entry: Arc<Entry<O>>) -> Option<Arc<Entry<O>>> {
        let (index, offset) = self.locate(|other| other < &*entry.key);
        let Some(run) = self.runs.get_mut(index) else {
            self.runs.push(vec![entry]);
            return None;
        };

        if let Some(old) = run.get_mut(offset).filter(|old| old.key == entry.key) {
            return Some(std::mem::replace(old, entry));
        }
        run.insert(offset, entry);
        if run.len() == MAX_RUN_LENGTH {
            let upper = run.split_off(MAX_RUN_LENGTH / 2);
            self.runs.insert(index + 1, upper);
        }
        None
    }

    pub(super) fn remove(&mut self, key: &str) -> Option<Arc<Entry<O>>> {
        let (index, offset) = self.locate(|other| other < key);
        let run = self
            .runs
            .get_mut(index)
            .filter(|run| run.get(offset).is_some_and(|old| *old.key == *key))?;
        let old = run.remove(offset);
        if run.is_empty() {
            self.runs.remove(index);
        } else if run.len() < run.capacity() / 4 {
            run.shrink_to_fit();
        }
        Some(old)
    }

    /// The run and offset of the first key for which `before` is false, or else the end of the last run.
    fn locate(&self, before: impl Fn(&str) -> bool) -> (usize, usize) {
        let Some((_, earlier)) = self.runs.split_last() else {
            return (0, 0);
        };
        let run = earlier.partition_point(|run| run.last().is_some_and(|last| before(&last.key)));
        (
            run,
            self.runs[run].partition_point(|entry| before(&entry.key)),
        )
    }
}
