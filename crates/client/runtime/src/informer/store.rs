//! The objects of one informer, by key and by index term.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use skiff_chance::{HashMap, HashSet};

use crate::{Key, Object, Term};

/// An object before and after; `None` where it does not exist. Both sides have the same uid.
pub(crate) type Change<T> = (Option<Arc<T>>, Option<Arc<T>>);

pub(crate) struct Store<T> {
    pub(crate) objects: HashMap<Key, Arc<T>>,
    index: HashMap<Term, HashSet<Member<T>>>,
}

/// Known by its address, which takes a fifth of the room that its key would.
struct Member<T>(Arc<T>);

/// Addresses differ from run to run, and a simulation needs the same order each time.
impl<T: Object> Hash for Member<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.meta().uid.hash(state);
    }
}

impl<T> PartialEq for Member<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Eq for Member<T> {}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self {
            objects: HashMap::default(),
            index: HashMap::default(),
        }
    }
}

impl<T: Object> Store<T> {
    pub(crate) fn under(&self, term: &Term) -> impl Iterator<Item = &Arc<T>> {
        self.index
            .get(term)
            .into_iter()
            .flatten()
            .map(|member| &member.0)
    }

    pub(crate) fn count(&self, term: &Term) -> usize {
        self.index.get(term).map_or(0, HashSet::len)
    }

    /// The cached copy of `object` if that is up to date, so that listing again does not hold everything twice.
    pub(crate) fn reuse(&self, object: T) -> Arc<T> {
        let new = object.meta();
        let is_same = |old: &&Arc<T>| {
            (&old.meta().uid, &old.meta().resource_version) == (&new.uid, &new.resource_version)
        };
        self.objects
            .get(&new.key())
            .filter(is_same)
            .cloned()
            .unwrap_or_else(|| Arc::new(object))
    }

    /// A successor under the same name counts as a removal and an addition.
    pub(crate) fn put(&mut self, new: Arc<T>, changes: &mut Vec<Change<T>>) {
        let mut old = self.objects.insert(new.meta().key(), new.clone());
        for term in new.terms() {
            self.index
                .entry(term)
                .or_default()
                .insert(Member(new.clone()));
        }

        old.iter().for_each(|old| self.unindex(old));
        changes.extend(
            old.take_if(|old| old.meta().uid != new.meta().uid)
                .map(|old| (Some(old), None)),
        );
        changes.push((old, Some(new)));
    }

    pub(crate) fn remove(&mut self, key: &Key, changes: &mut Vec<Change<T>>) {
        let Some(old) = self.objects.remove(key) else {
            return;
        };
        self.unindex(&old);
        changes.push((Some(old), None));
    }

    /// Takes over a fresh list that has passed [`Self::reuse`]. Only real differences count as changes.
    pub(crate) fn replace(&mut self, listed: Vec<Arc<T>>, changes: &mut Vec<Change<T>>) {
        let keys: HashSet<Key> = listed.iter().map(|object| object.meta().key()).collect();
        let gone: Vec<Key> = self
            .objects
            .keys()
            .filter(|key| !keys.contains(key))
            .cloned()
            .collect();
        for key in gone {
            self.remove(&key, changes);
        }

        for object in listed {
            if !self
                .objects
                .get(&object.meta().key())
                .is_some_and(|old| Arc::ptr_eq(old, &object))
            {
                self.put(object, changes);
            }
        }
    }

    fn unindex(&mut self, object: &Arc<T>) {
        let member = Member(object.clone());
        for term in object.terms() {
            if self
                .index
                .get_mut(&term)
                .is_some_and(|members| members.remove(&member) && members.is_empty())
            {
                self.index.remove(&term);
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

    fn pod(name: &str, uid: &str, version: &str, node: &str) -> Pod {
        let metadata = json!({"name": name, "uid": uid, "resourceVersion": version});
        serde_json::from_value(json!({"metadata": metadata, "node": node})).unwrap()
    }

    #[test]
    fn a_relist_reports_exactly_what_was_missed() {
        let mut store = Store::default();
        let mut changes = Vec::new();
        let first = ["same", "moved", "gone", "reborn"].map(|name| pod(name, name, "1", "a"));
        store.replace(first.map(Arc::new).into(), &mut Vec::new());
        let second = [
            pod("same", "same", "1", "a"),
            pod("moved", "moved", "2", "b"),
            pod("reborn", "heir", "3", "b"),
        ];
        let second = second.map(|pod| store.reuse(pod));
        store.replace(second.into(), &mut changes);
        let uid = |pod: &Option<Arc<Pod>>| {
            pod.as_ref()
                .map_or(String::new(), |pod| pod.metadata.uid.to_string())
        };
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
