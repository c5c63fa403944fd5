//! Under which keys each resource is stored, and in which version.

use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use skiff_kinds::{Backing, Kind, Resource, Selectable};
use skiff_release::Release;
use skiff_schema::Type;
use skiff_value::Value;

use crate::unreadable::Unreadable;
use crate::value;

/// The collection of the allocation bitmaps, which are stored but not served.
pub const RANGES: &str = "ranges/";

/// Versions that an earlier release may have stored objects in, and that a later one lacks. Each has the fields and the
/// field numbers of the version that replaced it.
const RETIRED_VERSIONS: [&str; 4] = [
    "apiregistration.k8s.io/v1beta1",
    "certificates.k8s.io/v1alpha1",
    "networking.k8s.io/v1beta1",
    "storage.k8s.io/v1beta1",
];

/// The built-in resources, by the prefix that their keys share. Such a prefix is called a collection.
pub struct Layout {
    release: Release,
    resources: Vec<Builtin>,
    by_collection: HashMap<String, usize>,
}

/// One API version of a built-in resource.
pub struct Builtin {
    /// As it is served.
    pub resource: Arc<Resource>,
    /// The version in which its objects are stored, which is usually the same.
    pub stored: Arc<Resource>,
    /// Every version of those objects.
    pub versions: Vec<Arc<Resource>>,
}

/// An object that was read from a stored value.
pub struct Decoded<'l> {
    /// Canonical. A built-in one is also defaulted, and in its storage version.
    pub object: Value,
    /// Its type, unless it is a custom object.
    pub builtin: Option<&'l Type>,
    /// The fields that selectors can name.
    pub selectable: &'l [Selectable],
}

impl Layout {
    /// For the resources of a release, whether they are served or not.
    pub fn new(release: Release) -> Self {
        let all: Vec<_> = skiff_kinds::resources(release)
            .into_iter()
            .map(Arc::new)
            .collect();

        let mut resources = Vec::new();
        let mut by_collection = HashMap::default();
        for resource in &all {
            if let Backing::Stored(collection) = &resource.backing {
                by_collection.insert(collection.clone(), resources.len());
            }

            let stored = storage_version(&all, resource);
            let shares_objects = |other: &&Arc<Resource>| {
                other.plural == stored.plural && Arc::ptr_eq(storage_version(&all, other), stored)
            };
            resources.push(Builtin {
                resource: resource.clone(),
                stored: stored.clone(),
                versions: all.iter().filter(shares_objects).cloned().collect(),
            });
        }

        Self {
            release,
            resources,
            by_collection,
        }
    }

    /// What it was made for.
    pub fn release(&self) -> Release {
        self.release
    }

    /// By API version, then plural.
    pub fn resources(&self) -> &[Builtin] {
        &self.resources
    }

    /// The built-in resource that a collection holds.
    #[inline]
    pub fn stored_in(&self, collection: &str) -> Option<&Builtin> {
        Some(&self.resources[*self.by_collection.get(collection)?])
    }

    /// `None` for a key that holds no object of ours.
    #[inline]
    pub fn collection_of<'k>(&self, key: &'k str) -> Option<&'k str> {
        let mut prefixes = key.match_indices('/').map(|(slash, _)| &key[..=slash]);
        let first = prefixes.next()?;
        if first == RANGES || self.stored_in(first).is_some() {
            return Some(first);
        }

        // Custom objects lie under their group, which has a dot. They are cached before their definition is seen.
        prefixes
            .next()
            .filter(|second| first.contains('.') || self.stored_in(second).is_some())
    }

    /// Reads the plain value at `key`, whichever server wrote it.
    pub fn decode(&self, key: &str, bytes: &[u8]) -> Result<Decoded<'_>, Unreadable> {
        let collection = self.collection_of(key).ok_or(Unreadable::UnknownResource)?;

        if collection == RANGES {
            let object = value::decode(bytes, |_| Some(range_kind()))?;
            return Ok(Decoded {
                object,
                builtin: Some(&range_kind().ty),
                selectable: &[],
            });
        }

        let Some(Builtin {
            stored, versions, ..
        }) = self.stored_in(collection)
        else {
            let object = require_name(value::decode_custom(bytes)?)?;
            return Ok(Decoded {
                object,
                builtin: None,
                selectable: &[],
            });
        };

        let kind_in = |api_version: &str| {
            let mut kinds = versions.iter().map(|version| &version.kind);
            let successor = RETIRED_VERSIONS
                .contains(&api_version)
                .then_some(&stored.kind);
            kinds
                .find(|kind| kind.api_version == api_version)
                .or(successor)
        };
        let object = require_name(value::decode(bytes, kind_in)?)?;
        Ok(Decoded {
            object: convert_locally(versions, object, stored),
            builtin: Some(&stored.kind.ty),
            selectable: &stored.selectable,
        })
    }
}

/// With an empty name, the prefix of the namespace's keys. A cluster-scoped resource has no `namespace`.
#[inline]
pub fn object_key(collection: &str, namespace: Option<&str>, name: &str) -> String {
    match namespace {
        Some(namespace) => [collection, namespace, "/", name].concat(),
        None => [collection, name].concat(),
    }
}

/// Takes an object from one of `versions` to another without a webhook. A custom object only changes its `apiVersion`.
#[inline]
pub fn convert_locally(versions: &[Arc<Resource>], mut object: Value, to: &Resource) -> Value {
    if object["apiVersion"] == *to.kind.api_version {
        return object;
    }

    let from = versions
        .iter()
        .find(|version| object["apiVersion"] == *version.kind.api_version);
    if let Some(Backing::View(view)) = from.map(|from| &from.backing) {
        object = (view.to_stored)(object);
    }
    if let Backing::View(view) = &to.backing {
        object = (view.from_stored)(object);
    }

    if !to.kind.is_custom() {
        // Even versions with the same fields can differ in which zeros they write.
        let _ = skiff_schema::canonicalize(&mut object, &to.kind.ty);
    }

    to.kind.stamp(&mut object);
    object
}

/// The kind of what lies under [`RANGES`].
pub fn range_kind() -> &'static Kind {
    static KIND: LazyLock<Kind> = LazyLock::new(|| Kind::builtin("v1", "RangeAllocation"));
    &KIND
}

fn storage_version<'r>(all: &'r [Arc<Resource>], resource: &'r Arc<Resource>) -> &'r Arc<Resource> {
    let Backing::View(view) = &resource.backing else {
        return resource;
    };
    let is_viewed = |other: &&Arc<Resource>| {
        other.kind.api_version == view.of && other.plural == resource.plural
    };
    all.iter().find(is_viewed).unwrap_or(resource)
}

fn require_name(object: Value) -> Result<Value, Unreadable> {
    if object["metadata"]["name"].is_string() {
        Ok(object)
    } else {
        Err(Unreadable::Nameless)
    }
}
