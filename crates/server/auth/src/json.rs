//! Reads JSON that has no built-in type, such as a token's claims. An absent field means an empty one.

use skiff_value::Value;

/// A string field.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A list field.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A field that is a list of strings.
pub fn strings(value: &Value) -> Vec<String> {
    items(value)
        .iter()
        .map(|item| text(item).to_owned())
        .collect()
}
