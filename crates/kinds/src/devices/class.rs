//! DeviceClass.

use super::Gated;
use super::formats::{MAX_ITEMS, bounded, validate_configuration, validate_selectors};
use crate::{Column, Cursor, Resource, Trait};

pub(super) fn resource() -> Resource {
    super::resource(
        "DeviceClass",
        "deviceclasses",
        Gated { under: "spec", disabled: &["extendedResourceName"], validate },
    )
    .cluster_scoped()
    .traits(&[Trait::NameUncheckedOnUpdate])
    .generation(&["spec"])
    .columns([Column::name(), Column::age()])
}

fn validate(new: Cursor, _: Option<Cursor>) {
    validate_selectors(new.at("spec.selectors"));
    bounded(new.at("spec.config"), MAX_ITEMS).for_each(validate_configuration);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::engine::testing::Sample;

    #[test]
    fn parameters_are_an_object_and_extended_resources_are_off() {
        let sample =
            Sample::new("resource.k8s.io/v1 deviceclasses", json!({"spec": {"extendedResourceName": "a.io/b"}}));
        assert_eq!(sample.created()["spec"], json!({}));
        sample.check_creates(&[
            (json!({"spec": {"selectors": [{}]}}), &["spec.selectors[0].cel: Required"]),
            (
                json!({"spec": {"config": [{"opaque": {"driver": "a.io", "parameters": [1]}}]}}),
                &["spec.config[0].opaque.parameters: Invalid"],
            ),
        ]);
    }
}
