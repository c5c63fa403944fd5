//! Finds values in an object by a path, and changes the names in it.

use serde_json::Value;

/// What a path such as `spec.tls[].secretName` leads to, each with its JSON pointer.
pub(super) fn walk<'v>(root: &'v Value, path: &str) -> Vec<(String, &'v Value)> {
    let mut found = vec![(String::new(), root)];
    for step in path.split('.') {
        let field = step.trim_end_matches("[]");
        let mut next = Vec::new();
        for (pointer, value) in found {
            match &value[field] {
                Value::Null => {}
                Value::Array(items) if field != step => {
                    let items = items.iter().enumerate();
                    next.extend(items.map(|(at, item)| (format!("{pointer}/{field}/{at}"), item)));
                }
                inner => next.push((format!("{pointer}/{field}"), inner)),
            }
        }
        found = next;
    }
    found
}

/// Replaces each string `old` whose pointer `is_place` accepts.
pub(super) fn rename(root: &mut Value, is_place: &dyn Fn(&str) -> bool, old: &str, new: &str) {
    let mut open = vec![(String::new(), root)];
    while let Some((pointer, value)) = open.pop() {
        match value {
            Value::String(text) if text == old && is_place(&pointer) => *text = new.into(),
            Value::Array(items) => {
                let items = items.iter_mut().enumerate();
                open.extend(items.map(|(at, item)| (format!("{pointer}/{at}"), item)));
            }
            Value::Object(fields) => {
                let fields = fields.iter_mut();
                open.extend(fields.map(|(key, inner)| (format!("{pointer}/{key}"), inner)));
            }
            _ => {}
        }
    }
}
