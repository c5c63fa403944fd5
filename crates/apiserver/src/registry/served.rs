//! One API version of one resource, built-in or custom, and the keys of its objects.

use std::ops::Deref;
use std::sync::Arc;

use skiff_kinds::{Backing, Resource, Source};

use super::VersionSet;

/// A resource together with the one in whose form its objects are stored, which is usually itself.
pub(crate) struct ServedResource {
    pub(crate) resource: Arc<Resource>,
    pub(crate) stored: Arc<Resource>,
    pub(crate) version_set: Arc<VersionSet>,
}

impl Deref for ServedResource {
    type Target = Resource;

    fn deref(&self) -> &Resource {
        &self.resource
    }
}

impl ServedResource {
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
        skiff_formats::object_key(
            self.collection(),
            self.namespaced.then_some(namespace),
            name,
        )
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
