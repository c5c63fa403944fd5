//! Lets kubectl move between client-side and server-side apply, by way of its last-applied annotation.

use skiff_value::{Text, Value};

use crate::changes::Changes;
use crate::configuration;
use crate::field_set::{self, FieldSet};
use crate::shape::Shape;
use crate::step;
use crate::writer::Writer;

/// The only manager that gets this treatment.
pub(crate) const MANAGER: &str = "kubectl";
const ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";
const MAX_ANNOTATIONS_BYTES: usize = 256 * 1024;

pub(crate) fn annotation(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"][ANNOTATION]
        .as_str()
        .filter(|text| !text.is_empty())
}

/// The fields that client-side apply set and nobody has changed since. kubectl takes them over without conflict.
pub(crate) fn inherited_fields(live: &Value, writer: &Writer) -> Option<FieldSet> {
    let last: Value = serde_json::from_str(annotation(live)?).ok()?;
    if last["apiVersion"] != writer.api_version
        || !configuration::problems(&last, writer.ty).is_empty()
    {
        return None;
    }

    let mut fields = configuration::claimed_fields(&last, Shape::of(writer.ty));
    let changes = Changes::between(&last, live, writer.ty);
    field_set::subtract(&mut fields, &changes.written);
    field_set::subtract(&mut fields, &changes.removed);
    Some(fields)
}

/// The annotation that client-side apply would have written for this configuration.
pub(crate) fn describe(applied: &Value) -> String {
    let mut applied = applied.clone();
    if let Some(Value::Object(annotations)) = applied.pointer_mut("/metadata/annotations") {
        annotations.remove(ANNOTATION);
    }
    let mut text = Text::default();
    step::push_json(&mut text, &applied);
    text.push('\n');
    text.into()
}

/// Refreshes the annotation if the object has it, or drops it if it no longer fits.
pub(crate) fn refresh(object: &mut Value, description: String) {
    if annotation(object).is_none() {
        return;
    }
    let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") else {
        return;
    };

    annotations.insert(ANNOTATION.into(), description.into());
    let size: usize = annotations
        .iter()
        .map(|(key, value)| key.len() + value.as_str().map_or(0, str::len))
        .sum();
    if size > MAX_ANNOTATIONS_BYTES {
        annotations.remove(ANNOTATION);
    }
}
