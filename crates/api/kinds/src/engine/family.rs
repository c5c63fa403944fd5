//! Related kinds, and how one release's resources are made from all of them.

use skiff_release::Release;

use super::defaults::{Defaulter, Defaults};
use super::gated::{GatedField, GatedFields};
use super::resource::{Backing, Resource, View};

/// Related kinds, which share a folder.
pub(crate) struct Family {
    /// In every API version that some release has. Those that this release lacks are left out afterwards.
    pub(crate) resources: fn(Release) -> Vec<Resource>,
    pub(crate) defaults: &'static [&'static [Defaulter]],
    /// Where the facts table has a field's gates wrong, or lacks them.
    pub(crate) gated: &'static [GatedField],
}

/// Ordered by API version and plural.
pub(crate) fn resources(
    families: &'static [Family],
    defaults: &'static Defaults,
    release: Release,
) -> Vec<Resource> {
    let corrections = families.iter().map(|family| family.gated);
    let gated = GatedFields::of(release, corrections.collect());

    let mut resources = Vec::new();
    for mut resource in families.iter().flat_map(|it| (it.resources)(release)) {
        let Some(api) = release.api(&resource.kind.api_version, &resource.plural) else {
            continue;
        };

        resource.kind.bind(release, defaults);
        let bodies = resource.subresources.iter_mut();
        for kind in bodies.filter_map(|subresource| subresource.kind.as_mut()) {
            kind.bind(release, defaults);
        }

        resource.gated = Some(gated.clone());
        resource.is_served &= release.enables(api.api_version, api.plural);
        if resource.deprecation.is_none() {
            resource.deprecation = api.deprecation.map(String::from);
        }
        resources.push((api, resource));
    }

    // Of several versions that could store the objects, the best does.
    let mut best_first: Vec<_> = resources.iter_mut().collect();
    best_first
        .sort_by(|(_, a), (_, b)| skiff_meta::compare_versions(&a.kind.version, &b.kind.version));
    let mut stored = Vec::new();
    for (api, resource) in best_first {
        let Backing::Stored(collection) = &resource.backing else {
            continue;
        };
        match stored.iter().find(|(other, _)| other == collection) {
            Some(&(_, of)) => resource.backing = Backing::View(View::with_same_fields(of)),
            None => stored.push((collection.clone(), api.api_version)),
        }
    }

    // A resource is large, and this sort moves each only once.
    resources.sort_by_cached_key(|(api, _)| (api.api_version, api.plural));
    resources
        .into_iter()
        .map(|(_, resource)| resource)
        .collect()
}
