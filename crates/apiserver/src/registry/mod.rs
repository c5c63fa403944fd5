//! The built-in resources, by URL and by storage prefix, and what any served resource is.

mod conversion;
mod groups;
mod served;
mod versions;
mod webhook;

use std::sync::Arc;

use skiff_chance::HashMap;
use skiff_formats::Layout;
use skiff_kinds::Backing;
use skiff_release::Release;

pub(crate) use self::groups::GroupVersion;
pub(crate) use self::served::ServedResource;
pub(crate) use self::versions::{CustomVersions, VersionSet};
pub(crate) use self::webhook::ConversionWebhook;

pub(crate) struct Registry {
    pub(crate) release: Release,
    all: Vec<Arc<ServedResource>>,
    group_versions: Vec<GroupVersion>,
    by_plural: HashMap<String, Vec<Arc<ServedResource>>>,
    by_collection: HashMap<String, Arc<ServedResource>>,
}

impl Registry {
    pub(crate) fn new(layout: &Layout) -> Self {
        let mut registry = Self {
            release: layout.release(),
            all: Vec::new(),
            group_versions: Vec::new(),
            by_plural: HashMap::default(),
            by_collection: HashMap::default(),
        };

        for builtin in layout.resources() {
            let served = Arc::new(ServedResource {
                resource: builtin.resource.clone(),
                stored: builtin.stored.clone(),
                version_set: Arc::new(VersionSet {
                    versions: builtin.versions.clone(),
                    custom: None,
                }),
            });

            if let Backing::Stored(collection) = &served.backing {
                registry
                    .by_collection
                    .insert(collection.clone(), served.clone());
            }

            registry
                .by_plural
                .entry(served.plural.clone())
                .or_default()
                .push(served.clone());
            registry.all.push(served);
        }

        let has_resources = |known: &GroupVersion| registry.served_in(known).next().is_some();
        registry.group_versions = groups::all().filter(has_resources).collect();
        registry
    }

    /// Those with a resource that clients can reach, the best first.
    pub(crate) fn group_versions(&self) -> &[GroupVersion] {
        &self.group_versions
    }

    /// Whether this server itself serves a version of a group.
    pub(crate) fn is_builtin(&self, group: &str, version: &str) -> bool {
        let mut known = self.group_versions.iter();
        known.any(|known| known.group == group && known.version == version)
    }

    /// Those that clients can reach.
    pub(crate) fn served(&self) -> impl Iterator<Item = &Arc<ServedResource>> {
        self.all.iter().filter(|served| served.is_served)
    }

    pub(crate) fn served_in(
        &self,
        wanted: &GroupVersion,
    ) -> impl Iterator<Item = &Arc<ServedResource>> {
        self.served().filter(|served| {
            served.kind.group == wanted.group && served.kind.version == wanted.version
        })
    }

    /// Also those that are switched off, by API version and then plural.
    pub(crate) fn all(&self) -> &[Arc<ServedResource>] {
        &self.all
    }

    /// Unless it is switched off.
    pub(crate) fn find(
        &self,
        group: &str,
        version: &str,
        plural: &str,
    ) -> Option<&Arc<ServedResource>> {
        self.named(plural)
            .find(|served| served.kind.group == group && served.kind.version == version)
            .filter(|served| served.is_served)
    }

    /// In its stored version, if that is in this group.
    pub(crate) fn find_stored(&self, group: &str, plural: &str) -> Option<&Arc<ServedResource>> {
        self.named(plural).find(|served| {
            served.kind.group == group && matches!(served.backing, Backing::Stored(_))
        })
    }

    pub(crate) fn stored_in(&self, collection: &str) -> Option<&Arc<ServedResource>> {
        self.by_collection.get(collection)
    }

    fn named<'r>(
        &'r self,
        plural: &str,
    ) -> impl Iterator<Item = &'r Arc<ServedResource>> + use<'r> {
        self.by_plural.get(plural).into_iter().flatten()
    }
}
