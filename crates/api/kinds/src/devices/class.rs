//! DeviceClass.

use skiff_meta::names;
use skiff_release::Release;

use super::changes;
use super::formats::{validate_configuration, validate_selectors};
use super::lists::{MAX_ITEMS, bounded};
use super::v1beta1::with_older_versions;
use crate::pod::is_extended;
use crate::{Column, Context, Cursor, Resource, Strategy};

pub(super) fn resources(release: Release) -> Vec<Resource> {
    let name_rule = if release.has(changes::ANY_CLASS_PREFIX) {
        names::path_segment
    } else {
        names::dns_subdomain
    };

    let describe = |resource: Resource| {
        resource
            .cluster_scoped()
            .named_by(name_rule)
            .generation(&["spec"])
            .columns([Column::name(), Column::age()])
    };
    with_older_versions("DeviceClass", "deviceclasses", release, || Class)
        .map(describe)
        .into()
}

struct Class;

impl Strategy for Class {
    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        let release = context.release;
        if release.has(changes::ANY_CLASS_PREFIX) {
            new.at("metadata.name").check_if_given(names::dns_subdomain);
        }

        // Stored selectors are not held to a cost limit that may have come after them.
        let selectors = new.at("spec.selectors");
        if !old.is_some_and(|old| old.at("spec.selectors").same(selectors)) {
            validate_selectors(selectors, release);
        }

        bounded(new.at("spec.config"), MAX_ITEMS, release)
            .for_each(|it| validate_configuration(it, release));

        let resource = new.at("spec.extendedResourceName");
        if resource.is_set() && !is_extended(resource.str()) {
            resource.invalid("must be a valid extended resource name");
        }
    }
}
