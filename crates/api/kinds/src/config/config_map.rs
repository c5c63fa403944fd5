//! ConfigMap.

use super::{MAX_DATA_BYTES, data_key, decoded_len, validate_immutable};
use crate::engine::strategy::Validate;
use crate::{Column, Cursor, Resource};

pub(super) fn resource() -> Resource {
    Resource::new("v1", "ConfigMap", "configmaps", Validate(validate))
        .short_names(&["cm"])
        .columns([
            Column::name(),
            Column::new("Data", "The number of keys.", |map| {
                map.get("data").len() + map.get("binaryData").len()
            }),
            Column::age(),
        ])
}

fn validate(new: Cursor, old: Option<Cursor>) {
    let text = new.get("data");
    let binary = new.get("binaryData");

    let mut size = 0;
    for (key, value) in text.entries() {
        value.check_text(key, data_key);
        if binary.key(key).is_set() {
            value.invalid_as(key, "duplicate of key present in binaryData");
        }
        size += value.len();
    }
    for (key, value) in binary.entries() {
        value.check_text(key, data_key);
        size += decoded_len(value);
    }

    if size > MAX_DATA_BYTES {
        // The limit is on the whole object, whose empty path Kubernetes prints as `[]`.
        new.rooted("[]").too_long(MAX_DATA_BYTES);
    }
    validate_immutable(new, old, &["data", "binaryData"]);
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn keys_size_and_immutability_are_checked() {
        let sample = Sample::new(
            "v1 configmaps",
            json!({"immutable": true, "data": {"a": "1"}}),
        );
        sample.check_creates(&[
            (
                json!({"data": {"..a": "", "a b": ""}}),
                &["data[..a]: Invalid", "data[a b]: Invalid"],
            ),
            (json!({"binaryData": {"a": "AA=="}}), &["data[a]: Invalid"]),
            (json!({"data": {"a": "x".repeat(1 << 20)}}), &[]),
            (
                json!({"data": {"b": "x".repeat(1 << 20)}}),
                &["[]: TooLong"],
            ),
            (
                json!({"metadata": {"name": "A", "finalizers": ["mine"]}}),
                &["metadata.name: Invalid", "metadata.finalizers[0]: Invalid"],
            ),
        ]);
        sample.check_updates(&[
            (json!({"metadata": {"labels": {"a": "b"}}}), &[]),
            (
                json!({"immutable": null, "data": null}),
                &["immutable: Forbidden", "data: Forbidden"],
            ),
        ]);
    }
}
