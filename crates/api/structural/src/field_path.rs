//! The simple paths of a rule's `fieldPath` and of selectable fields, such as `.ports['a.b'].name`.

use std::fmt::Write;

use skiff_value::Value;

/// The path as errors spell it, and the schema that it leads to; `None` if it is malformed or leaves the schema.
pub fn resolve_field_path<'a>(
    mut schema: &'a Value,
    mut path: &str,
) -> Option<(String, &'a Value)> {
    let mut spelt = String::new();
    while !path.is_empty() {
        let name;
        (name, path) = match path.strip_prefix('.') {
            Some(rest) => {
                let (name, rest) = rest.split_at(rest.find(['.', '[', ']']).unwrap_or(rest.len()));
                (Some(name.to_owned()).filter(|name| !name.is_empty())?, rest)
            }
            None => quoted(path.strip_prefix("['")?)?,
        };

        let _ = match schema.get("properties") {
            Some(properties) => {
                schema = properties.get(&name)?;
                write!(spelt, "{}{name}", if spelt.is_empty() { "" } else { "." })
            }
            None => {
                schema = schema.get("additionalProperties")?;
                write!(spelt, "[{name}]")
            }
        };
    }
    Some((spelt, schema))
}

/// The text up to `']`, and what follows.
fn quoted(text: &str) -> Option<(String, &str)> {
    let mut name = String::new();
    let mut characters = text.chars();
    loop {
        name.push(match characters.next()? {
            '\'' => return Some((name, characters.as_str().strip_prefix(']')?)),
            '\\' => b"\x07\x08\x0c\n\r\t\x0b'\\"["abfnrtv'\\".find(characters.next()?)?].into(),
            plain => plain,
        });
    }
}
