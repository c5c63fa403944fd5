//! Puts a snapshot together from objects that no store of skiff's has held.

use bytes::Bytes;
use skiff_kinds::{Backing, Resource};
use skiff_release::{Release, Version};

use crate::layout::{Layout, object_key};
use crate::snapshot::Snapshot;
use crate::unreadable::Unreadable;
use crate::value::Encoded;

/// A snapshot in the making. Its objects are pruned and defaulted like stored ones, but not validated.
pub struct SnapshotBuilder {
    layout: Layout,
    records: Vec<(String, Bytes)>,
}

/// The version in which skiff stores a resource.
#[derive(Debug, PartialEq)]
pub enum StorageVersion {
    /// This API version.
    Builtin(String),
    /// None, since it works the resource out from others.
    Derived,
    /// The resource is not built in.
    Unknown,
}

impl SnapshotBuilder {
    /// For the objects of a cluster of this version.
    pub fn new(version: Version) -> Self {
        Self {
            layout: Layout::new(Release::of(version)),
            records: Vec::new(),
        }
    }

    /// The version in which to [`add`](Self::add) objects of this resource.
    pub fn storage_version(&self, group: &str, plural: &str) -> StorageVersion {
        match self.find_stored(group, plural) {
            Some((resource, _)) => StorageVersion::Builtin(resource.kind.api_version.to_string()),
            None if self.versions(group, plural).next().is_some() => StorageVersion::Derived,
            None => StorageVersion::Unknown,
        }
    }

    /// Adds a built-in or a custom object after those that were written before it. Fails with why it cannot be read.
    pub fn add(
        &mut self,
        [group, plural, namespace, name]: [&str; 4],
        json: &[u8],
    ) -> Result<(), Unreadable> {
        let key = match self.find_stored(group, plural) {
            Some((resource, collection)) => {
                object_key(collection, resource.namespaced.then_some(namespace), name)
            }
            None if namespace.is_empty() => [group, plural, name].join("/"),
            None => [group, plural, namespace, name].join("/"),
        };

        let decoded = self.layout.decode(&key, json)?;
        let encoded = Encoded::new(&decoded.object, decoded.builtin);
        self.records
            .push((key, encoded.protobuf.unwrap_or(encoded.json)));
        Ok(())
    }

    /// It has no revision, since the objects were not read at one.
    pub fn finish(self) -> Snapshot {
        Snapshot::new(self.layout.release().version(), 0, &self.records)
    }

    fn versions(&self, group: &str, plural: &str) -> impl Iterator<Item = &Resource> {
        let all = self
            .layout
            .resources()
            .iter()
            .map(|builtin| &*builtin.resource);
        all.filter(move |resource| resource.kind.group == group && resource.plural == plural)
    }

    /// With its collection.
    fn find_stored(&self, group: &str, plural: &str) -> Option<(&Resource, &str)> {
        self.versions(group, plural)
            .find_map(|resource| match &resource.backing {
                Backing::Stored(collection) => Some((resource, &**collection)),
                _ => None,
            })
    }
}
