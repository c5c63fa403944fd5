//! What extends the API: APIServices and CustomResourceDefinitions.

mod api_service;
mod changes;
mod columns;
mod conversion;
mod definition;
mod schemas;
mod versions;

use crate::engine::gated::GatedField;
use crate::{Cursor, Family, Property, Resource, Strategy};

pub(crate) const FAMILY: Family = Family {
    resources: |release| vec![api_service::resource(), definition::resource(release)],
    defaults: &[api_service::DEFAULTS, definition::DEFAULTS],
    // Only a write to the status can set these, and Kubernetes drops nothing there.
    gated: &[
        GatedField(
            "apiextensions.v1.CustomResourceDefinitionStatus",
            "observedGeneration",
            &[],
        ),
        GatedField(
            "apiextensions.v1.CustomResourceDefinitionCondition",
            "observedGeneration",
            &[],
        ),
    ],
};

/// What the two kinds share.
fn resource(group: &str, kind: &str, plural: &str, strategy: impl Strategy + 'static) -> Resource {
    Resource::new(&format!("{group}/v1"), kind, plural, strategy)
        .cluster_scoped()
        .categories(&["api-extensions"])
        .stored_under(&format!("{group}/{plural}"))
        .properties(&[Property::UpdateNeedsVersion, Property::AnyFinalizerName])
}

/// The name is this field of the spec, a dot and the group. So a name cannot be generated.
fn validate_name(new: Cursor, first: &'static str) {
    let wanted = format!("{}.{}", new.at(first).str(), new.at("spec.group").str());
    for name in [new.at("metadata.name"), new.at("metadata.generateName")] {
        if !name.is_zero() && name.str() != wanted {
            name.invalid(format_args!(r#"must be {first}+"."+spec.group"#));
        }
    }
}

fn condition<'a>(object: Cursor<'a>, ty: &str) -> Option<Cursor<'a>> {
    object
        .at("status.conditions")
        .items()
        .find(|condition| condition.get("type").str() == ty)
}
