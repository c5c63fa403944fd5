//! The objects of one informer, by key and by index term.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::{Key, Object, Term};

/// An object before and after; `None` where it does not exist. Both sides have the same uid.
pub(crate) type Change<T> = (Option<Arc<T>>, Option<Arc<T>>);

pub(crate) struct Store<T> {
    pub(crate) objects: HashMap<Key, Arc<T>>,
    index: HashMap<Term, HashMap<Key, Arc<T>>>,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self { objects: HashMap::default(), index: HashMap::default() }
    }
}

impl<T: Object> Store<T> {
    pub(crate) fn under(&self, term: &Term) -> impl Iterator<Item = &Arc<T>> {
        self.index.get(term).into_iter().flat_map(HashMap::values)
    }

    pub(crate) fn count(&self, term: &Term) -> usize {
        self.index.get(term).map_or(0, HashMap::len)
    }

    /// A successor under the same name counts as a removal and an addition.
    pub(crate) fn put(&mut self, new: T, changes: &mut Vec<Change<T>>) {
        let (key, new) = (new.meta().key(), Arc::new(new));
        let (mut old, terms) = (self.objects.insert(key.clone(), new.clone()), new.terms());
        for term in old.iter().flat_map(|old| old.terms()).filter(|term| !terms.contains(term)) {
            self.unindex(&term, &key);
        }
        for term in terms {
            self.index.entry(term).or_default().insert(key.clone(), new.clone());
        }
        changes.extend(old.take_if(|old| old.meta().uid != new.meta().uid).map(|old| (Some(old), None)));
        changes.push((old, Some(new)));
    }

    pub(crate) fn remove(&mut self, key: &Key, changes: &mut Vec<Change<T>>) {
        let Some(old) = self.objects.remove(key) else { return };
        for term in old.terms() {
            self.unindex(&term, key);
        }
        changes.push((Some(old), None));
    }

    /// Takes over a fresh list. Only real differences count as changes.
    pub(crate) fn replace(&mut self, listed: Vec<T>, changes: &mut Vec<Change<T>>) {
        let keys: HashSet<Key> = listed.iter().map(|object| object.meta().key()).collect();
        let gone: Vec<Key> = self.objects.keys().filter(|key| !keys.contains(key)).cloned().collect();
        for key in gone {
            self.remove(&key, changes);
        }
        for object in listed {
            let new = object.meta();
            let old = self.objects.get(&new.key()).map(|old| old.meta());
            if !old.is_some_and(|old| old.uid == new.uid && old.resource_version == new.resource_version) {
                self.put(object, changes);
            }
        }
    }

    fn unindex(&mut self, term: &Term, key: &Key) {
        let Some(members) = self.index.get_mut(term) else { return };
        members.remove(key);
        if members.is_empty() {
            self.index.remove(term);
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
        let (mut store, mut changes) = (Store::default(), Vec::new());
        let first = ["same", "moved", "gone", "reborn"].map(|name| pod(name, name, "1", "a"));
        store.replace(first.into(), &mut Vec::new());
        let second = [pod("same", "same", "1", "a"), pod("moved", "moved", "2", "b"), pod("reborn", "heir", "3", "b")];
        store.replace(second.into(), &mut changes);
        let uid = |pod: &Option<Arc<Pod>>| pod.as_ref().map_or(String::new(), |pod| pod.metadata.uid.to_string());
        let changes: Vec<_> = changes.iter().map(|(old, new)| format!("{}>{}", uid(old), uid(new))).collect();
        assert_eq!(changes, ["gone>", "moved>moved", "reborn>", ">heir"]);
        assert_eq!(["a", "b"].map(|node| store.under(&Term::Node(node.into())).count()), [1, 2]);
        store.replace(Vec::new(), &mut Vec::new());
        assert!(store.index.is_empty());
    }
}
