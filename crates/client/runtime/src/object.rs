//! What all cached objects have in common: metadata, a key and index terms.

use std::fmt;
use std::sync::Arc;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::{Labels, Resource, Time};

/// A string that is cheap to clone.
pub type Text = Arc<str>;

/// A projection of an API object: only the fields that its component reads.
pub trait Object: DeserializeOwned + Send + Sync + 'static {
    /// [`NoAnnotations`], unless the component reads some.
    type Annotations: Send + Sync;

    /// The object's metadata.
    fn meta(&self) -> &Meta<Self::Annotations>;

    /// The terms under which an informer indexes the object.
    fn terms(&self) -> Vec<Term> {
        Vec::new()
    }
}

/// Annotations can be large, so they are skipped unless a projection asks for them.
pub type NoAnnotations = IgnoredAny;

/// Something that objects can be looked up by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    /// Controlled by the object with this uid.
    Controller(Text),
    /// Bound to this node.
    Node(Text),
    /// Without a controller, in this namespace and (if given) with this `key=value` label.
    Orphan(Text, Option<Text>),
    /// With a selector that picks from this namespace and (if given) demands this `key=value` label.
    Selects(Text, Option<Text>),
    /// In this namespace and (if given) with this `key=value` label.
    Labelled(Text, Option<Text>),
    /// Related, in the way that the word names, to the object with this key.
    Refers(&'static str, Key),
    /// In the state that the word names.
    Is(&'static str),
}

/// Names an object within its resource.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    /// Empty for a cluster-scoped object.
    pub namespace: Text,
    /// The object's name.
    pub name: Text,
}

impl Key {
    /// The key of a namespaced object.
    pub fn new(namespace: impl Into<Text>, name: impl Into<Text>) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// The key of a cluster-scoped object.
    pub fn cluster(name: impl Into<Text>) -> Self {
        Self::new(Text::default(), name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(out, "{}{slash}{}", self.namespace, self.name)
    }
}

/// `ObjectMeta` without `managedFields`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Meta<A = NoAnnotations> {
    #[serde(deserialize_with = "crate::sharing::read")]
    pub namespace: Text,
    #[serde(deserialize_with = "crate::sharing::read_unique")]
    pub name: Text,
    #[serde(deserialize_with = "crate::sharing::read_unique")]
    pub uid: Text,
    pub resource_version: Box<str>,
    pub generation: i64,
    pub creation_timestamp: Option<Time>,
    pub deletion_timestamp: Option<Time>,
    pub deletion_grace_period_seconds: Option<i64>,
    pub labels: Labels,
    pub annotations: A,
    pub owner_references: Box<[OwnerReference]>,
    pub finalizers: Box<[Box<str>]>,
}

impl<A> Meta<A> {
    /// The object's key.
    pub fn key(&self) -> Key {
        Key {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
        }
    }

    /// Whether its deletion has been asked for.
    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// The owner that manages it.
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references
            .iter()
            .find(|owner| owner.controller == Some(true))
    }

    /// The reference that makes this object, of `resource`, the controller of another.
    pub fn as_controller(&self, resource: &Resource) -> OwnerReference {
        OwnerReference {
            api_version: resource.api_version.as_ref().into(),
            kind: resource.kind.as_ref().into(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        }
    }
}

/// An entry of `metadata.ownerReferences`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct OwnerReference {
    #[serde(deserialize_with = "crate::sharing::read")]
    pub api_version: Text,
    #[serde(deserialize_with = "crate::sharing::read")]
    pub kind: Text,
    #[serde(deserialize_with = "crate::sharing::read")]
    pub name: Text,
    #[serde(deserialize_with = "crate::sharing::read")]
    pub uid: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

/// The smallest projection.
#[derive(Debug, Deserialize)]
pub struct MetadataOnly {
    /// The object's metadata.
    pub metadata: Meta,
}

impl Object for MetadataOnly {
    type Annotations = NoAnnotations;

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

impl<A> skiff_rules::node_affinity::Node for Meta<A> {
    fn name(&self) -> &str {
        &self.name
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)
    }
}
