//! The schemas of a CustomResourceDefinition's versions.

use std::collections::BTreeSet;

use skiff_release::Release;
use skiff_structural::{Circumstances, check_schema, compound_set_items, unrecognized_formats};
use skiff_value::Value;

use super::changes;
use super::versions::is_shared;
use crate::{Cursor, Editor};

fn schemas(spec: Option<Cursor<'_>>) -> impl Iterator<Item = &Value> {
    let versions = spec
        .into_iter()
        .flat_map(|spec| spec.get("versions").items());
    versions.map(|version| version.at("schema.openAPIV3Schema").value())
}

/// Decoding leaves some empty keywords at a schema's root, which are errors only beside the status subresource.
pub(super) fn drop_harmless_empties(version: &mut Editor) {
    if version.at("subresources.status").is_set() {
        return;
    }
    let Some(mut root) = version.edit("schema.openAPIV3Schema") else {
        return;
    };
    for keyword in skiff_schema::EMPTY_ROOT_KEYWORDS {
        if root.at(keyword).len() == 0 {
            root.clear(keyword);
        }
    }
}

pub(super) fn validate(spec: Cursor, old: Option<Cursor>, release: Release) {
    let versions = spec.get("versions");
    let shared = is_shared(spec, "schema");
    let old_schemas: Vec<_> = schemas(old).collect();
    let is_pruned = !spec.get("preserveUnknownFields").bool();
    let has_status = |version: Cursor| version.at("subresources.status").is_set();
    let any_has_status = versions.items().any(has_status);
    let lacked_schema = old_schemas.iter().any(|schema| schema.is_null());

    for (index, version) in versions.items().enumerate() {
        let schema = version.at("schema.openAPIV3Schema");
        if !lacked_schema || is_pruned && version.get("served").bool() {
            schema.require();
        }
        if !schema.is_set() || shared && index > 0 {
            continue;
        }

        let before = old.and_then(|old| {
            old.get("versions")
                .items()
                .find(|it| it.get("name").same(version.get("name")))
        });
        let circumstances = Circumstances {
            release,
            has_status: if shared {
                any_has_status
            } else {
                has_status(version)
            },
            is_pruned,
            is_unchanged: before
                .is_some_and(|it| it.at("schema.openAPIV3Schema").value() == schema.value()),
            old_schemas: &old_schemas,
        };

        // What all versions share is reported at the field of Kubernetes' older API.
        let owner = if shared {
            "validation".into()
        } else {
            format!("versions[{index}].schema")
        };
        let path = format!("spec.{owner}.openAPIV3Schema");
        for error in check_schema(schema.value(), &path, &circumstances) {
            spec.rooted(&error.path)
                .report(|| error.problem, error.detail);
        }
    }
}

/// An update is warned only of what it adds.
pub(super) fn warn(
    spec: Cursor,
    old: Option<Cursor>,
    release: Release,
    warnings: &mut Vec<String>,
) {
    let found = advice(Some(spec), release);
    if !found.is_empty() {
        warnings.extend(found.difference(&advice(old, release)).cloned());
    }
}

fn advice(spec: Option<Cursor>, release: Release) -> BTreeSet<String> {
    let formats = schemas(spec).flat_map(|schema| unrecognized_formats(schema, release));
    let mut advice: BTreeSet<_> = formats
        .map(|format| format!("unrecognized format {format:?}"))
        .collect();

    if release.has(changes::COMPOUND_SET_WARNING) {
        advice.extend(schemas(spec).flat_map(compound_set_items).map(|ty| {
            format!(
                "x-kubernetes-list-type: set for items of type {ty:?} is not supported by \
                 server-side apply or CEL validation rules"
            )
        }));
    }
    advice
}
