//! The served resources, by URL and by storage prefix. Routing, discovery and the store's codec all read this.

use std::ops::Deref;
use std::sync::Arc;

use foldhash::HashMap;
use serde_json::Value;
use skiff_kinds::{Backing, Resource, Source, View};

use crate::storage::{self, Entry, Stored};

pub(crate) struct Registry {
    all: Vec<Arc<Served>>,
    by_plural: HashMap<String, Vec<Arc<Served>>>,
    by_collection: HashMap<String, Arc<Served>>,
}

/// A resource together with the one in whose form its objects are stored, which is usually itself.
pub(crate) struct Served {
    pub(crate) resource: Arc<Resource>,
    pub(crate) stored: Arc<Resource>,
}

impl Registry {
    pub(crate) fn new(resources: Vec<Resource>) -> Self {
        let resources: Vec<_> = resources.into_iter().map(Arc::new).collect();
        let mut registry = Self { all: Vec::new(), by_plural: HashMap::default(), by_collection: HashMap::default() };
        for resource in &resources {
            let stored = match &resource.backing {
                Backing::View(view) => {
                    resources.iter().find(|other| other.kind.api_version == view.of && other.plural == resource.plural)
                }
                _ => None,
            };
            let served = Arc::new(Served { resource: resource.clone(), stored: stored.unwrap_or(resource).clone() });
            if let Backing::Stored(collection) = &resource.backing {
                registry.by_collection.insert(collection.clone(), served.clone());
            }
            registry.by_plural.entry(resource.plural.clone()).or_default().push(served.clone());
            registry.all.push(served);
        }
        registry
    }

    /// By API version, then plural.
    pub(crate) fn all(&self) -> &[Arc<Served>] {
        &self.all
    }

    pub(crate) fn find(&self, group: &str, version: &str, plural: &str) -> Option<&Arc<Served>> {
        self.named(plural).find(|served| served.kind.group == group && served.kind.version == version)
    }

    /// In its stored version, if that is in this group.
    pub(crate) fn find_stored(&self, group: &str, plural: &str) -> Option<&Arc<Served>> {
        self.named(plural).find(|served| served.kind.group == group && matches!(served.backing, Backing::Stored(_)))
    }

    pub(crate) fn stored_in(&self, collection: &str) -> Option<&Arc<Served>> {
        self.by_collection.get(collection)
    }

    /// Every API of the same stored objects, `served` included.
    pub(crate) fn versions_of<'r>(&'r self, served: &Served) -> impl Iterator<Item = &'r Arc<Served>> + use<'r> {
        let stored = served.stored.clone();
        self.named(&served.plural).filter(move |other| Arc::ptr_eq(&other.stored, &stored))
    }

    fn named<'r>(&'r self, plural: &str) -> impl Iterator<Item = &'r Arc<Served>> + use<'r> {
        self.by_plural.get(plural).into_iter().flatten()
    }
}

impl Deref for Served {
    type Target = Resource;

    fn deref(&self) -> &Resource {
        &self.resource
    }
}

impl Served {
    /// Empty for a resource that stores nothing.
    pub(crate) fn collection(&self) -> &str {
        if let Backing::Stored(collection) = &self.stored.backing { collection } else { "" }
    }

    /// With an empty name, the prefix of the namespace's keys.
    pub(crate) fn key(&self, namespace: &str, name: &str) -> String {
        if self.namespaced {
            [self.collection(), namespace, "/", name].concat()
        } else {
            [self.collection(), name].concat()
        }
    }

    /// The namespace and the name in a key.
    pub(crate) fn split_key<'k>(&self, key: &'k str) -> (&'k str, &'k str) {
        let rest = key.get(self.collection().len()..).unwrap_or_default();
        rest.split_once('/').filter(|_| self.namespaced).unwrap_or(("", rest))
    }

    /// The entry's object in this resource's version.
    pub(crate) fn read(&self, entry: &Entry) -> Value {
        self.out_of_storage(storage::parse(entry))
    }

    /// An object of this resource's version, ready to store.
    pub(crate) fn encode(&self, object: Value) -> Stored {
        Stored::new(&self.for_storage(object), &self.stored.kind, &self.stored.selectable)
    }

    /// The same for an update of `current`. A spec that a view did not change stays as it is stored, since a round
    /// trip may reorder it.
    pub(crate) fn encode_update(&self, object: Value, current: &Entry) -> Stored {
        let mut object = self.for_storage(object);
        if self.view().is_some()
            && let Some(spec) = object.get_mut("spec")
            && *spec == self.for_storage(self.read(current))["spec"]
        {
            *spec = storage::parse(current)["spec"].take();
        }
        Stored::new(&object, &self.stored.kind, &self.stored.selectable)
    }

    /// An entry whose bytes are in this resource's version.
    pub(crate) fn presentable(&self, entry: Arc<Entry>) -> Arc<Entry> {
        if self.view().is_none() {
            return entry;
        }
        let object = Stored::new(&self.read(&entry), &self.kind, &[]);
        Arc::new(Entry { key: entry.key.clone(), revision: entry.revision, object })
    }

    /// An object of this resource's version in the version of `other`.
    pub(crate) fn convert(&self, object: Value, other: &Served) -> Value {
        other.out_of_storage(self.for_storage(object))
    }

    /// The number under which stored objects hold the field that selectors call `name`.
    pub(crate) fn selectable_number(&self, name: &str) -> Option<usize> {
        let number = self.selectable.iter().position(|field| field.name == name)?;
        let (Some(_), Source::Path(path)) = (self.view(), &self.selectable[number].source) else { return Some(number) };
        let has_path = |source: &Source| matches!(source, Source::Path(other) if other == path);
        self.stored.selectable.iter().position(|field| field.name == *path || has_path(&field.source))
    }

    fn for_storage(&self, object: Value) -> Value {
        let Some(view) = self.view() else { return object };
        let mut object = (view.to_stored)(object);
        self.stored.kind.stamp(&mut object);
        object
    }

    fn out_of_storage(&self, object: Value) -> Value {
        let Some(view) = self.view() else { return object };
        let mut object = (view.from_stored)(object);
        self.kind.stamp(&mut object);
        object
    }

    fn view(&self) -> Option<&View> {
        if let Backing::View(view) = &self.backing { Some(view) } else { None }
    }
}
