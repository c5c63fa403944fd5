//! The prose for `kubectl explain`, which `build.rs` collects.

use std::collections::HashMap;
use std::sync::LazyLock;

use skiff_value::Value;

const TABLE: &str = include_str!(concat!(env!("OUT_DIR"), "/descriptions.tsv"));

/// Each text as JSON, by [`without_version`] of its definition and by its field.
static TEXTS: LazyLock<HashMap<(&str, &str, &str), &str>> = LazyLock::new(|| {
    let mut texts = HashMap::new();
    for line in TABLE.lines() {
        if let [definition, field, text] = line.split('\t').collect::<Vec<_>>()[..] {
            let (group, name) = without_version(definition);
            texts.entry((group, name, field)).or_insert(text);
        }
    }
    texts
});

/// A type's own text is under the empty field name.
pub(crate) fn find(definition: &str, field: &str) -> Option<Value> {
    let (group, name) = without_version(definition);
    let texts: &HashMap<(&str, &str, &str), &str> = &TEXTS;
    serde_json::from_str(texts.get(&(group, name, field))?).ok()
}

/// The API versions of a type share their prose.
fn without_version(definition: &str) -> (&str, &str) {
    let (package, name) = definition.rsplit_once('.').unwrap_or_default();
    (package.rsplit_once('.').unwrap_or_default().0, name)
}
