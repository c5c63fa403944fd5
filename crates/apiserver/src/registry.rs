//! The built-in resources, by URL and by storage prefix, and what any served resource is.

use std::ops::Deref;
use std::sync::Arc;

use foldhash::HashMap;
use skiff_kinds::{Backing, Resource, Source};

use crate::conversion::Family;

pub(crate) struct Registry {
    all: Vec<Arc<Served>>,
    by_plural: HashMap<String, Vec<Arc<Served>>>,
    by_collection: HashMap<String, Arc<Served>>,
}

/// A resource together with the one in whose form its objects are stored, which is usually itself.
pub(crate) struct Served {
    pub(crate) resource: Arc<Resource>,
    pub(crate) stored: Arc<Resource>,
    pub(crate) family: Arc<Family>,
}

impl Registry {
    pub(crate) fn new(resources: Vec<Resource>) -> Self {
        let resources: Vec<_> = resources.into_iter().map(Arc::new).collect();
        let mut registry = Self {
            all: Vec::new(),
            by_plural: HashMap::default(),
            by_collection: HashMap::default(),
        };
        let stored_as = |resource: &Arc<Resource>| {
            let Backing::View(view) = &resource.backing else {
                return resource.clone();
            };
            let is_it = |other: &&Arc<Resource>| {
                other.kind.api_version == view.of && other.plural == resource.plural
            };
            resources.iter().find(is_it).unwrap_or(resource).clone()
        };
        for resource in &resources {
            let stored = stored_as(resource);
            let is_kin = |other: &&Arc<Resource>| {
                other.plural == stored.plural && Arc::ptr_eq(&stored_as(other), &stored)
            };
            let family = Arc::new(Family {
                versions: resources.iter().filter(is_kin).cloned().collect(),
                custom: None,
            });
            let served = Arc::new(Served {
                resource: resource.clone(),
                stored,
                family,
            });
            if let Backing::Stored(collection) = &resource.backing {
                registry
                    .by_collection
                    .insert(collection.clone(), served.clone());
            }
            registry
                .by_plural
                .entry(resource.plural.clone())
                .or_default()
                .push(served.clone());
            registry.all.push(served);
        }
        registry
    }

    /// By API version, then plural.
    pub(crate) fn all(&self) -> &[Arc<Served>] {
        &self.all
    }

    pub(crate) fn find(&self, group: &str, version: &str, plural: &str) -> Option<&Arc<Served>> {
        self.named(plural)
            .find(|served| served.kind.group == group && served.kind.version == version)
    }

    /// In its stored version, if that is in this group.
    pub(crate) fn find_stored(&self, group: &str, plural: &str) -> Option<&Arc<Served>> {
        self.named(plural).find(|served| {
            served.kind.group == group && matches!(served.backing, Backing::Stored(_))
        })
    }

    pub(crate) fn stored_in(&self, collection: &str) -> Option<&Arc<Served>> {
        self.by_collection.get(collection)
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
        if let Backing::Stored(collection) = &self.stored.backing {
            collection
        } else {
            ""
        }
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
        rest.split_once('/')
            .filter(|_| self.namespaced)
            .unwrap_or(("", rest))
    }

    /// The number under which objects hold the field that selectors call `name`: stored ones, or for a custom
    /// resource presented ones.
    pub(crate) fn selectable_number(&self, name: &str) -> Option<usize> {
        let number = self
            .selectable
            .iter()
            .position(|field| field.name == name)?;
        let (Backing::View(_), Source::Path(path)) =
            (&self.backing, &self.selectable[number].source)
        else {
            return Some(number);
        };
        let has_path = |source: &Source| matches!(source, Source::Path(other) if other == path);
        self.stored
            .selectable
            .iter()
            .position(|field| field.name == *path || has_path(&field.source))
    }
}
