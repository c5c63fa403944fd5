//! Kinds that have the same fields in several API versions.

use crate::{Backing, Resource, View};

/// One resource for each of `versions`. Objects are kept in `stored`, which Kubernetes often
/// leaves at a beta version so that the release before can still read them.
pub(crate) fn in_versions(
    versions: &[&'static str],
    stored: &'static str,
    resource: impl Fn(&'static str) -> Resource,
) -> Vec<Resource> {
    let build = |&version: &&'static str| {
        if version == stored {
            resource(version)
        } else {
            resource(version).backed_by(Backing::View(View::with_same_fields(stored)))
        }
    };
    versions.iter().map(build).collect()
}
