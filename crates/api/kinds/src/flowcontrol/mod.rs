//! Flow schemas and priority levels.

mod changes;
mod initial;
mod priority_level;
mod schema;

use std::collections::HashSet;

pub use self::initial::default_flow_control;
use skiff_release::Release;

use crate::engine::strategy::{Validate, ValidateIn};
use crate::{Cursor, Family, Resource};

pub(crate) const FAMILY: Family = Family {
    resources: |_| vec![schema::resource(), priority_level::resource()],
    defaults: &[schema::DEFAULTS, priority_level::DEFAULTS],
    gated: &[],
};

const API_VERSION: &str = "flowcontrol.apiserver.k8s.io/v1";

/// What the two kinds share.
fn resource(kind: &str, plural: &str, validate: fn(Cursor, Option<Cursor>, Release)) -> Resource {
    Resource::new(API_VERSION, kind, plural, ValidateIn(validate))
        .cluster_scoped()
        .generation(&["spec"])
        .status(
            Validate(validate_status),
            &["spec", "metadata", "metadata.generateName"],
        )
}

fn validate_status(new: Cursor, _: Option<Cursor>) {
    let mut types = HashSet::new();
    for ty in new
        .at("status.conditions")
        .items()
        .map(|condition| condition.get("type"))
    {
        ty.unique(&mut types);
        ty.require();
    }
}

/// The objects named `exempt` and `catch-all` keep the spec that they start with, in these fields.
fn validate_fixed(new: Cursor, kind: &str, fields: &[&'static str]) {
    let name = new.at("metadata.name").str();
    if !matches!(name, "exempt" | "catch-all") {
        return;
    }

    let initial = default_flow_control()
        .into_iter()
        .find(|it| it["kind"] == kind && it["metadata"]["name"] == name);
    let spec = new.get("spec");
    if initial.is_some_and(|initial| {
        fields
            .iter()
            .any(|field| *spec.get(field).value() != initial["spec"][field])
    }) {
        spec.invalid(format_args!("spec of '{name}' must equal the fixed value"));
    }
}
