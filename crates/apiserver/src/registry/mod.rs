//! The built-in resources, by URL and by storage prefix, and what any served resource is.

mod conversion;
mod groups;
mod served;
mod versions;
mod webhook;

use std::sync::Arc;

use foldhash::HashMap;
use skiff_formats::Layout;
use skiff_kinds::Backing;

pub(crate) use self::groups::GROUPS;
pub use self::groups::{KUBERNETES_VERSION, is_builtin};
pub(crate) use self::served::ServedResource;
pub(crate) use self::versions::{CustomVersions, VersionSet};
pub(crate) use self::webhook::ConversionWebhook;

pub(crate) struct Registry {
    all: Vec<Arc<ServedResource>>,
    by_plural: HashMap<String, Vec<Arc<ServedResource>>>,
    by_collection: HashMap<String, Arc<ServedResource>>,
}

impl Registry {
    pub(crate) fn new(layout: &Layout) -> Self {
        let mut registry = Self {
            all: Vec::new(),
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
        registry
    }

    /// By API version, then plural.
    pub(crate) fn all(&self) -> &[Arc<ServedResource>] {
        &self.all
    }

    pub(crate) fn find(
        &self,
        group: &str,
        version: &str,
        plural: &str,
    ) -> Option<&Arc<ServedResource>> {
        self.named(plural)
            .find(|served| served.kind.group == group && served.kind.version == version)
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
