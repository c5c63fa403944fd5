//! The few places where Kubernetes refuses an empty list or map, although it takes an absent one.
//!
//! Everywhere else the two are the same, and canonical form has only the absent one. In these places the empty one stays
//! for validation to see. It is never stored: the object is refused, or the kind's rules take it out.

use crate::Trail::{self, Key, Root};

/// `root` is the name of the whole object's type.
pub(crate) fn is_told_from_absent(root: &str, trail: &Trail) -> bool {
    match trail {
        Key(Key(_, "scaleUp" | "scaleDown"), "policies") | Key(Key(_, "securityContext"), "supplementalGroups") => true,
        Key(Key(Key(_, "spec"), "resources"), "claims") => true,
        Key(Key(Root, "spec"), "overhead") => root == "Pod",
        Key(_, "dependencies") => root == "CustomResourceDefinition",
        Key(Key(parent, "metadata"), "finalizers" | "managedFields" | "ownerReferences") => match parent {
            Key(Key(_, "ephemeral"), "volumeClaimTemplate") => true,
            Key(Root, "spec") => root == "ResourceClaimTemplate",
            _ => false,
        },
        _ => false,
    }
}
