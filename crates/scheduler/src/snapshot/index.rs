//! Maps that drop their empty entries, and the keys under which labels and selectors find each
//! other.

use std::borrow::Borrow;
use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, Hash};

use skiff_chance::HashMap;
use skiff_meta::{Operator, Requirement};
use skiff_runtime::{Labels, Selector};

/// Changes an entry, and keeps it only if `change` says that it still holds something.
pub(super) fn edit<K: Eq + Hash, V: Default>(
    map: &mut HashMap<K, V>,
    key: K,
    change: impl FnOnce(&mut V) -> bool,
) {
    let mut entry = match map.entry(key) {
        Entry::Occupied(entry) => entry,
        Entry::Vacant(entry) => entry.insert_entry(V::default()),
    };
    if !change(entry.get_mut()) {
        entry.remove();
    }
}

/// Returns whether any count is left.
pub(super) fn tally<K: Eq + Hash>(counts: &mut HashMap<K, i64>, key: K, sign: i64) -> bool {
    edit(counts, key, |count| {
        *count += sign;
        *count != 0
    });
    !counts.is_empty()
}

/// Entries under headings.
pub(crate) struct Index<H, K, V = ()>(HashMap<H, HashMap<K, V>>);

impl<H, K, V> Default for Index<H, K, V> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<H: Eq + Hash, K: Eq + Hash, V> Index<H, K, V> {
    /// `None` removes the entry.
    pub(crate) fn set(&mut self, heading: H, key: K, value: Option<V>) {
        self.edit(heading, |entries| set(entries, key, value));
    }

    pub(super) fn edit(&mut self, heading: H, change: impl FnOnce(&mut HashMap<K, V>)) {
        edit(&mut self.0, heading, |entries| {
            change(entries);
            !entries.is_empty()
        });
    }

    pub(crate) fn under<'a, Q: Eq + Hash + ?Sized>(
        &'a self,
        heading: &Q,
    ) -> impl Iterator<Item = (&'a K, &'a V)> + use<'a, H, K, V, Q>
    where
        H: Borrow<Q>,
    {
        self.0.get(heading).into_iter().flatten()
    }

    pub(crate) fn count(&self, heading: &H) -> usize {
        self.0.get(heading).map_or(0, HashMap::len)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// `None` removes the entry.
pub(crate) fn set<K: Eq + Hash, V>(map: &mut HashMap<K, V>, key: K, value: Option<V>) {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
}

/// The hash of a label. It only narrows a search: what is found is still matched.
pub(super) type Anchor = u64;

/// That of selectors which demand no particular label, and so of all label sets.
const ANY: Anchor = 0;

fn anchor(key: &str, value: &str) -> Anchor {
    foldhash::quality::FixedState::default().hash_one((key, value)) | 1
}

pub(super) fn anchors_of_labels(labels: &Labels) -> impl Iterator<Item = Anchor> {
    labels
        .iter()
        .map(|(key, value)| anchor(key, value))
        .chain([ANY])
}

/// Whatever the selector matches has exactly one of these. Of several such lists, this is the one
/// that costs least.
pub(super) fn anchors_of_selector(
    selector: &Selector,
    cost: impl Fn(&Anchor) -> usize,
) -> Vec<Anchor> {
    let Some(selector) = &selector.0 else {
        return Vec::new();
    };

    let anchors = |rule: &Requirement| {
        let mut anchors: Vec<_> = rule
            .values
            .iter()
            .map(|value| anchor(&rule.key, value))
            .collect();
        anchors.sort_unstable();
        anchors.dedup();
        anchors
    };

    let lists = selector
        .requirements
        .iter()
        .filter(|rule| matches!(rule.operator, Operator::In | Operator::Equals));

    lists
        .map(anchors)
        .min_by_key(|anchors| anchors.iter().map(&cost).sum::<usize>())
        .unwrap_or_else(|| vec![ANY])
}
