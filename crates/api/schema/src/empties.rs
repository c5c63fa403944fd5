//! The few places where Kubernetes refuses an empty list or map, although it takes an absent one.
//!
//! Everywhere else the two are the same, and canonical form has only the absent one. In these places the empty one stays
//! for validation to see. It is never stored: the object is refused, or the kind's rules take it out.

use crate::FieldPath::{self, Entry, Index, Key, Root};

/// The keywords that a definition with the status subresource may not have at its schema's root, even empty.
pub const EMPTY_ROOT_KEYWORDS: [&str; 7] = [
    "allOf",
    "anyOf",
    "definitions",
    "enum",
    "oneOf",
    "patternProperties",
    "x-kubernetes-list-map-keys",
];

/// `root` is the name of the whole object's type. `in_typed_schema` says that the field stands beside a schema's `type`.
pub(crate) fn is_told_from_absent(root: &str, path: &FieldPath, in_typed_schema: bool) -> bool {
    match path {
        Key(Key(Key(_, "schema"), "openAPIV3Schema"), keyword)
            if EMPTY_ROOT_KEYWORDS.contains(keyword) =>
        {
            true
        }
        // Only the two bare alternatives of an int-or-string may have a type.
        Key(
            Index(Key(_, "anyOf"), _),
            "properties" | "required" | "x-kubernetes-list-map-keys" | "x-kubernetes-validations",
        ) => in_typed_schema,
        Key(Key(_, "scaleUp" | "scaleDown"), "policies")
        | Key(Key(_, "securityContext"), "supplementalGroups") => true,
        Key(Key(Key(_, "spec"), "resources"), "claims") => true,
        Key(Key(Root, "spec"), "overhead") => root == "Pod",
        Key(_, "dependencies") => root == "CustomResourceDefinition",
        Key(Key(parent, "metadata"), "finalizers" | "managedFields" | "ownerReferences") => {
            match parent {
                Key(Key(_, "ephemeral"), "volumeClaimTemplate") => true,
                Key(Root, "spec") => root == "ResourceClaimTemplate",
                _ => false,
            }
        }
        _ => false,
    }
}

/// Whether an update that sends an empty list or map here raises the generation. Kubernetes compares a NetworkPolicy's
/// spec before storage has dropped them. Empty `policyTypes` get their default first.
pub(crate) fn counts_as_change(root: &str, path: &FieldPath) -> bool {
    match path {
        _ if root != "NetworkPolicy" => false,
        Root | Key(Key(Root, "spec"), "policyTypes") => false,
        Key(Root, name) => *name == "spec",
        Key(parent, _) | Entry(parent, _) | Index(parent, _) => counts_as_change(root, parent),
    }
}
