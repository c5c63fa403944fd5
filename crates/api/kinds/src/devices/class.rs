//! DeviceClass.

use super::formats::{MAX_ITEMS, bounded, validate_configuration, validate_selectors};
use super::gated::{Feature, Gated};
use crate::{Column, Cursor, Resource};

pub(super) fn resource() -> Resource {
    let features = &[Feature {
        dropped: &["spec.extendedResourceName"],
        kept: &[],
    }];
    super::resource("DeviceClass", "deviceclasses", Gated { features, validate })
        .cluster_scoped()
        .generation(&["spec"])
        .columns([Column::name(), Column::age()])
}

fn validate(new: Cursor, old: Option<Cursor>) {
    // Stored selectors are not held to a cost limit that may have come after them.
    if !old.is_some_and(|old| old.at("spec.selectors").same(new.at("spec.selectors"))) {
        validate_selectors(new.at("spec.selectors"));
    }
    bounded(new.at("spec.config"), MAX_ITEMS).for_each(validate_configuration);
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn parameters_are_an_object_and_extended_resources_are_off() {
        let sample = Sample::new(
            "resource.k8s.io/v1 deviceclasses",
            json!({"spec": {"extendedResourceName": "a.io/b"}}),
        );
        assert_eq!(sample.created()["spec"], json!({}));
        sample.check_creates(&[
            (
                json!({"spec": {"selectors": [{}]}}),
                &["spec.selectors[0].cel: Required"],
            ),
            (
                json!({"spec": {"config": [{"opaque": {"driver": "a.io", "parameters": [1]}}]}}),
                &["spec.config[0].opaque.parameters: Invalid"],
            ),
        ]);
    }
}
