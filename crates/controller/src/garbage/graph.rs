//! Who owns whom, as the watches have shown it, and whom each change concerns.

use std::sync::Arc;

use serde::Deserialize;
use skiff_chance::{HashMap, HashSet};
use skiff_runtime::{
    Key, Labels, Meta, MetadataOnly, NoAnnotations, Object, OwnerReference, Recent, Served, Text,
    group_of,
};

use super::decision::{FOREGROUND, ORPHAN, OwnerState, is_finalizing};

/// Metadata without labels.
#[derive(Deserialize)]
#[serde(from = "MetadataOnly")]
pub(super) struct ObjectMeta(pub(super) Meta);

impl From<MetadataOnly> for ObjectMeta {
    fn from(object: MetadataOnly) -> Self {
        Self(Meta {
            labels: Labels::default(),
            ..object.metadata
        })
    }
}

impl Object for ObjectMeta {
    type Annotations = NoAnnotations;

    fn meta(&self) -> &Meta {
        &self.0
    }
}

#[derive(Clone)]
pub(super) struct GraphNode {
    pub(super) served: Arc<Served>,
    pub(super) object: Arc<ObjectMeta>,
}

impl GraphNode {
    pub(super) fn meta(&self) -> &Meta {
        &self.object.0
    }
}

pub(super) enum Lookup {
    Known(OwnerState),
    /// Only the server can tell.
    Ask(Arc<Served>, Key),
    UnknownKind,
    /// A cluster-scoped object names a namespaced owner.
    OutOfScope,
}

pub(super) struct Graph {
    items: HashMap<Text, GraphNode>,
    /// By the owner's uid, whether it exists or not.
    dependents: HashMap<Text, HashSet<Text>>,
    /// By group and kind.
    kinds: HashMap<(Text, Text), Arc<Served>>,
    /// Uid, kind and place of owners known to be gone, to save asking for each of their dependents.
    absent: Recent<(Text, Text, Key), ()>,
}

impl Default for Graph {
    fn default() -> Self {
        Self {
            items: <_>::default(),
            dependents: <_>::default(),
            kinds: <_>::default(),
            absent: Recent::new(1024),
        }
    }
}

impl Graph {
    pub(super) fn get(&self, uid: &Text) -> Option<GraphNode> {
        self.items.get(uid).cloned()
    }

    pub(super) fn dependents(&self, owner: &Text) -> impl Iterator<Item = &GraphNode> {
        self.dependents
            .get(owner)
            .into_iter()
            .flatten()
            .filter_map(|uid| self.items.get(uid))
    }

    /// Returns the uids to queue.
    pub(super) fn put(&mut self, item: GraphNode) -> Vec<Text> {
        let (new, mut affected) = (item.meta(), Vec::new());
        let old = self.items.insert(new.uid.clone(), item.clone());
        let old = old.as_ref().map(GraphNode::meta);

        // A restore may have brought back its owner too, whose own watch is behind.
        if !new.is_deleting()
            && new
                .owner_references
                .iter()
                .any(|owner| self.is_held_absent(new, owner))
        {
            self.absent = Self::default().absent;
        }

        if old.is_none_or(|old| old.owner_references != new.owner_references) {
            affected.extend(old.into_iter().flat_map(|old| self.unlink(old)));
            for owner in &new.owner_references {
                self.dependents
                    .entry(owner.uid.clone())
                    .or_default()
                    .insert(new.uid.clone());
            }
            if self.has_unconfirmed_owner(new) {
                affected.push(new.uid.clone());
            }
        } else if self.may_be_garbage(new) {
            // A restore can undo its deletion, and change nothing else that is seen here.
            affected.push(new.uid.clone());
        }

        if is_finalizing(new, FOREGROUND) && !old.is_some_and(|old| is_finalizing(old, FOREGROUND))
        {
            affected.extend(
                self.dependents(&new.uid)
                    .map(|dependent| dependent.meta().uid.clone()),
            );
        }

        if is_finalizing(new, FOREGROUND) || is_finalizing(new, ORPHAN) {
            affected.push(new.uid.clone());
        }
        affected
    }

    /// For an object that was deleted. Returns the uids to queue.
    pub(super) fn remove(&mut self, uid: &Text) -> Vec<Text> {
        if let Some(item) = self
            .items
            .get(uid)
            .filter(|_| self.dependents.contains_key(uid))
        {
            self.absent.entry(
                (
                    uid.clone(),
                    item.served.resource.kind.as_ref().into(),
                    item.meta().key(),
                ),
                || (),
            );
        }

        self.forget(uid)
    }

    /// For an object that is no longer watched, which says nothing about its existence.
    pub(super) fn forget(&mut self, uid: &Text) -> Vec<Text> {
        let Some(item) = self.items.remove(uid) else {
            return Vec::new();
        };
        let mut affected = self.unlink(item.meta());
        affected.extend(self.dependents.get(uid).into_iter().flatten().cloned());
        affected
    }

    /// Returns the uids whose owners may have become resolvable.
    pub(super) fn set_kinds(&mut self, served: &[Arc<Served>]) -> Vec<Text> {
        let key = |served: &Served| {
            (
                served.resource.group().into(),
                served.resource.kind.as_ref().into(),
            )
        };

        let gettable = served.iter().filter(|served| served.offers(&["get"]));
        let kinds = gettable
            .map(|served| (key(served), served.clone()))
            .collect();
        if self.kinds == kinds {
            return Vec::new();
        }

        self.kinds = kinds;
        let ownerless = self
            .dependents
            .iter()
            .filter(|(owner, _)| !self.items.contains_key(*owner));

        ownerless
            .flat_map(|(_, dependents)| dependents)
            .cloned()
            .collect()
    }

    pub(super) fn look_up(&self, dependent: &Meta, reference: &OwnerReference) -> Lookup {
        let OwnerReference {
            api_version,
            kind,
            name,
            uid,
            ..
        } = reference;
        let served = self
            .kinds
            .get(&(group_of(api_version).into(), kind.clone()));

        let key = match served {
            Some(served) if !served.namespaced => Key::cluster(name.clone()),
            Some(_) if dependent.namespace.is_empty() => return Lookup::OutOfScope,
            _ => Key::new(dependent.namespace.clone(), name.clone()),
        };

        let is_named =
            |owner: &&GraphNode| owner.meta().key() == key && *owner.served.resource.kind == **kind;
        match (self.items.get(uid).filter(is_named), served) {
            (Some(owner), _) if is_finalizing(owner.meta(), FOREGROUND) => {
                Lookup::Known(OwnerState::Waiting)
            }
            (Some(_), _) => Lookup::Known(OwnerState::Present),
            _ if self
                .absent
                .contains(&(uid.clone(), kind.clone(), key.clone())) =>
            {
                Lookup::Known(OwnerState::Gone)
            }
            (None, Some(served)) => Lookup::Ask(served.clone(), key),
            (None, None) => Lookup::UnknownKind,
        }
    }

    pub(super) fn note_absent(&mut self, reference: &OwnerReference, key: Key) {
        self.absent
            .entry((reference.uid.clone(), reference.kind.clone(), key), || ());
    }

    fn is_held_absent(&self, dependent: &Meta, owner: &OwnerReference) -> bool {
        !self.items.contains_key(&owner.uid)
            && matches!(
                self.look_up(dependent, owner),
                Lookup::Known(OwnerState::Gone)
            )
    }

    fn may_be_garbage(&self, object: &Meta) -> bool {
        let may_let_go = |owner: &OwnerReference| match self.items.get(&owner.uid) {
            Some(owner) => is_finalizing(owner.meta(), FOREGROUND),
            None => matches!(
                self.look_up(object, owner),
                Lookup::Ask(..) | Lookup::Known(OwnerState::Gone)
            ),
        };
        !object.is_deleting() && object.owner_references.iter().any(may_let_go)
    }

    fn has_unconfirmed_owner(&self, object: &Meta) -> bool {
        let is_present = |owner| {
            matches!(
                self.look_up(object, owner),
                Lookup::Known(OwnerState::Present)
            )
        };
        !object.owner_references.iter().all(is_present)
    }

    /// Returns the owners that were waiting for the object.
    fn unlink(&mut self, object: &Meta) -> Vec<Text> {
        let mut waiting = Vec::new();
        for OwnerReference { uid, .. } in &object.owner_references {
            if self
                .dependents
                .get_mut(uid)
                .is_some_and(|set| set.remove(&object.uid) && set.is_empty())
            {
                self.dependents.remove(uid);
            }

            if self
                .items
                .get(uid)
                .is_some_and(|owner| is_finalizing(owner.meta(), FOREGROUND))
            {
                waiting.push(uid.clone());
            }
        }

        waiting
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use skiff_runtime::resources::{NODES, PODS};

    use super::*;
    use crate::fixture;

    fn served() -> [Arc<Served>; 2] {
        [(PODS, true), (NODES, false)].map(|(resource, namespaced)| {
            Arc::new(Served {
                resource,
                namespaced,
                verbs: vec!["get".into()],
            })
        })
    }

    fn pod(uid: &str, changes: Value) -> GraphNode {
        let metadata = fixture(
            json!({"uid": uid, "name": uid, "namespace": "here"}),
            changes,
        );
        GraphNode {
            served: served()[0].clone(),
            object: Arc::new(ObjectMeta(metadata)),
        }
    }

    fn reference(changes: Value) -> OwnerReference {
        fixture(
            json!({"apiVersion": "v1", "kind": "Pod", "name": "owner", "uid": "owner"}),
            changes,
        )
    }

    fn graph() -> Graph {
        let mut graph = Graph::default();
        graph.set_kinds(&served());
        graph.put(pod("owner", json!({})));
        graph
    }

    #[test]
    fn an_owner_missing_from_the_cache_is_never_taken_for_gone() {
        for (namespace, changes, expected) in [
            ("here", json!({}), "Present"),
            ("here", json!({"uid": "other"}), "ask here/owner"),
            ("here", json!({"name": "other"}), "ask here/other"),
            ("here", json!({"kind": "Node"}), "ask owner"),
            ("there", json!({}), "ask there/owner"),
            ("here", json!({"kind": "Widget"}), "unknown kind"),
            ("", json!({}), "out of scope"),
        ] {
            let found = match graph().look_up(
                pod("it", json!({"namespace": namespace})).meta(),
                &reference(changes),
            ) {
                Lookup::Known(state) => format!("{state:?}"),
                Lookup::Ask(_, key) => format!("ask {key}"),
                Lookup::UnknownKind => "unknown kind".into(),
                Lookup::OutOfScope => "out of scope".into(),
            };
            assert_eq!(found, expected);
        }
    }

    #[test]
    fn a_dependent_that_comes_back_has_its_owner_asked_for_again() {
        let mut graph = graph();
        let child = pod("child", json!({"ownerReferences": [reference(json!({}))]}));
        graph.put(child.clone());
        graph.remove(&"owner".into());
        graph.remove(&"child".into());
        graph.put(child.clone());
        assert!(matches!(
            graph.look_up(child.meta(), &reference(json!({}))),
            Lookup::Ask(..)
        ));
    }

    #[test]
    fn a_dependent_whose_deletion_is_undone_gets_another_look() {
        let mut graph = graph();
        let child = pod("child", json!({"ownerReferences": [reference(json!({}))]}));
        graph.put(child.clone());
        assert_eq!(graph.put(child.clone()).join(" "), "");

        graph.put(pod(
            "owner",
            json!({"deletionTimestamp": "2030-01-01T00:00:00Z", "finalizers": [FOREGROUND]}),
        ));
        assert_eq!(graph.put(child.clone()).join(" "), "child");

        graph.remove(&"owner".into());
        assert_eq!(graph.put(child).join(" "), "child");
    }

    #[test]
    fn each_change_wakes_only_those_it_concerns() {
        let mut graph = graph();
        let child = pod("child", json!({"ownerReferences": [reference(json!({}))]}));
        let waiting =
            json!({"deletionTimestamp": "2030-01-01T00:00:00Z", "finalizers": [FOREGROUND]});
        assert_eq!(graph.put(child.clone()).join(" "), "");
        assert_eq!(graph.put(pod("owner", waiting)).join(" "), "child owner");

        assert_eq!(graph.remove(&"child".into()).join(" "), "owner");
        assert_eq!(graph.put(child.clone()).join(" "), "child");
        assert_eq!(graph.remove(&"owner".into()).join(" "), "child");
        assert!(matches!(
            graph.look_up(child.meta(), &reference(json!({}))),
            Lookup::Known(OwnerState::Gone)
        ));

        graph.remove(&"child".into());
        assert!(graph.items.is_empty() && graph.dependents.is_empty());
    }
}
