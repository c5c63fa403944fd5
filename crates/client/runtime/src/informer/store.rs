//! The objects of one informer, by key and by index term.
//!
//! It does not know their type, so that its code is not compiled anew for each of some fifty.

use std::any::Any;
use std::sync::Arc;

use skiff_chance::{HashMap, HashSet};

use crate::{Key, Object, Term};

/// An [`Object`] of any type.
pub(crate) trait Cached: Any + Send + Sync {
    fn key(&self) -> Key;
    fn uid(&self) -> &str;
    fn resource_version(&self) -> &str;
    fn index_terms(&self) -> Vec<Term>;
}

impl<T: Object> Cached for T {
    fn key(&self) -> Key {
        self.meta().key()
    }

    fn uid(&self) -> &str {
        &self.meta().uid
    }

    fn resource_version(&self) -> &str {
        &self.meta().resource_version
    }

    fn index_terms(&self) -> Vec<Term> {
        self.terms()
    }
}

pub(crate) type Shared = Arc<dyn Cached>;

/// An object before and after; `None` where it does not exist. Both sides have the same uid.
pub(crate) type Change = (Option<Shared>, Option<Shared>);

/// An object's place. It keeps that through its changes, so that most of them leave the index alone.
type Slot = u32;

#[derive(Default)]
pub(crate) struct Store {
    objects: Vec<Option<Shared>>,
    free: Vec<Slot>,
    slots: HashMap<Key, Slot>,
    index: HashMap<Term, HashSet<Slot>>,
}

impl Store {
    pub(crate) fn get(&self, key: &Key) -> Option<&Shared> {
        self.objects[*self.slots.get(key)? as usize].as_ref()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Shared> {
        self.objects.iter().flatten()
    }

    pub(crate) fn under(&self, term: &Term) -> impl Iterator<Item = &Shared> {
        let slots = self.index.get(term).into_iter().flatten();
        slots.filter_map(|slot| self.objects[*slot as usize].as_ref())
    }

    pub(crate) fn count(&self, term: &Term) -> usize {
        self.index.get(term).map_or(0, HashSet::len)
    }

    /// The cached copy of `object` if that is up to date, so that listing again does not hold everything twice.
    pub(crate) fn reuse(&self, new: Shared) -> Shared {
        let is_same = |old: &&Shared| {
            old.uid() == new.uid() && old.resource_version() == new.resource_version()
        };
        let cached = self.get(&new.key()).filter(is_same);
        cached.cloned().unwrap_or(new)
    }

    /// A successor under the same name counts as a removal and an addition.
    pub(crate) fn put(&mut self, new: Shared, changes: &mut Vec<Change>) {
        let slot = *self.slots.entry(new.key()).or_insert_with(|| {
            self.free.pop().unwrap_or_else(|| {
                self.objects.push(None);
                (self.objects.len() - 1) as Slot
            })
        });
        let mut old = self.objects[slot as usize].replace(new.clone());

        let old_terms = old
            .as_ref()
            .map(|old| old.index_terms())
            .unwrap_or_default();
        let terms = new.index_terms();
        if terms != old_terms {
            self.unindex(slot, &old_terms);
            for term in terms {
                self.index.entry(term).or_default().insert(slot);
            }
        }

        changes.extend(
            old.take_if(|old| old.uid() != new.uid())
                .map(|old| (Some(old), None)),
        );
        changes.push((old, Some(new)));
    }

    pub(crate) fn remove(&mut self, key: &Key, changes: &mut Vec<Change>) {
        let Some(slot) = self.slots.remove(key) else {
            return;
        };
        self.free.push(slot);

        if let Some(old) = self.objects[slot as usize].take() {
            self.unindex(slot, &old.index_terms());
            changes.push((Some(old), None));
        }
    }

    /// Takes over a fresh list that has passed [`Self::reuse`]. Only real differences count as changes.
    pub(crate) fn replace(&mut self, listed: Vec<Shared>, changes: &mut Vec<Change>) {
        let keys: HashSet<Key> = listed.iter().map(|object| object.key()).collect();
        let gone: Vec<Key> = self
            .slots
            .keys()
            .filter(|key| !keys.contains(key))
            .cloned()
            .collect();
        for key in gone {
            self.remove(&key, changes);
        }

        for object in listed {
            if !self
                .get(&object.key())
                .is_some_and(|old| Arc::ptr_eq(old, &object))
            {
                self.put(object, changes);
            }
        }
    }

    fn unindex(&mut self, slot: Slot, terms: &[Term]) {
        for term in terms {
            if self
                .index
                .get_mut(term)
                .is_some_and(|members| members.remove(&slot) && members.is_empty())
            {
                self.index.remove(term);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Meta, NoAnnotations, Text};

    #[derive(serde::Deserialize)]
    struct Pod {
        metadata: Meta,
        node: Text,
    }

    impl Object for Pod {
        type Annotations = NoAnnotations;

        fn meta(&self) -> &Meta {
            &self.metadata
        }

        fn terms(&self) -> Vec<Term> {
            vec![Term::Node(self.node.clone())]
        }
    }

    fn pod(name: &str, uid: &str, version: &str, node: &str) -> Shared {
        let metadata = json!({"name": name, "uid": uid, "resourceVersion": version});
        let pod = json!({"metadata": metadata, "node": node});
        Arc::new(serde_json::from_value::<Pod>(pod).unwrap())
    }

    #[test]
    fn a_relist_reports_exactly_what_was_missed() {
        let mut store = Store::default();
        let mut changes = Vec::new();
        let first = ["same", "moved", "gone", "reborn"].map(|name| pod(name, name, "1", "a"));
        store.replace(first.into(), &mut Vec::new());
        let second = [
            pod("same", "same", "1", "a"),
            pod("moved", "moved", "2", "b"),
            pod("reborn", "heir", "3", "b"),
        ];
        let second = second.map(|pod| store.reuse(pod));
        store.replace(second.into(), &mut changes);
        let uid = |pod: &Option<Shared>| pod.as_ref().map_or(String::new(), |pod| pod.uid().into());
        let changes: Vec<_> = changes
            .iter()
            .map(|(old, new)| format!("{}>{}", uid(old), uid(new)))
            .collect();
        assert_eq!(changes, ["gone>", "moved>moved", "reborn>", ">heir"]);
        assert_eq!(
            ["a", "b"].map(|node| store.under(&Term::Node(node.into())).count()),
            [1, 2]
        );
        store.replace(Vec::new(), &mut Vec::new());
        assert!(store.index.is_empty());
    }
}
