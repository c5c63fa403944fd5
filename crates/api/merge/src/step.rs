//! One step of a field path as `FieldsV1` spells it: `f:name`, `k:{"key":"value"}`, `v:"item"` or `i:0`.

use skiff_value::{Text, Value};

pub(crate) fn field(name: &str) -> Text {
    let mut step = Text::const_new("f:");
    step.push_str(name);
    step
}

pub(crate) fn field_name(step: &str) -> Option<&str> {
    step.strip_prefix("f:")
}

/// The step to a list item with these key fields, which must be sorted by name.
pub(crate) fn keyed(keys: &[(&str, &Value)]) -> Text {
    let mut step = Text::new("k:");
    for (index, (name, value)) in keys.iter().enumerate() {
        step.push(if index == 0 { '{' } else { ',' });
        push_string(&mut step, name);
        step.push(':');
        push_json(&mut step, value);
    }
    step.push('}');
    step
}

/// The step to an item of a set.
pub(crate) fn item(value: &Value) -> Text {
    let mut step = Text::new("v:");
    push_json(&mut step, value);
    step
}

/// Appends JSON as Go writes it, with HTML's special characters escaped. Steps are compared as text.
pub(crate) fn push_json(out: &mut Text, value: &Value) {
    match value {
        Value::String(text) => push_string(out, text),
        other => push_escaped(out, &other.to_string()),
    }
}

fn push_string(out: &mut Text, text: &str) {
    if text.bytes().all(|byte| {
        matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\' | b'<' | b'>' | b'&')
    }) {
        out.push('"');
        out.push_str(text);
        out.push('"');
    } else {
        push_escaped(out, &Value::from(text).to_string());
    }
}

fn push_escaped(out: &mut Text, json: &str) {
    for character in json.chars() {
        match character {
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                out.push_str(&format!("\\u{:04x}", u32::from(character)))
            }
            plain => out.push(plain),
        }
    }
}

/// A step of a kind that is unknown here is well-formed, and is dropped by [`normalized`].
pub(crate) fn is_well_formed(step: &str) -> bool {
    match step.split_at_checked(2) {
        Some(("f:", _)) => true,
        Some(("k:" | "v:" | "i:", _)) => normalized(step).is_some(),
        Some((prefix, _)) => prefix.ends_with(':'),
        None => false,
    }
}

pub(crate) fn normalized(step: &str) -> Option<Text> {
    let (prefix, rest) = step.split_at_checked(2)?;
    let value = match prefix {
        "f:" => return Some(step.into()),
        "k:" => serde_json::from_str(rest).ok().filter(Value::is_object)?,
        "v:" => serde_json::from_str(rest).ok()?,
        "i:" => Value::from(rest.parse::<i64>().ok()?),
        _ => return None,
    };
    let mut out = Text::new(prefix);
    push_json(&mut out, &value);
    Some(out)
}

/// The step as messages show it.
pub(crate) fn display(step: &str) -> String {
    let (prefix, rest) = step.split_at_checked(2).unwrap_or(("f:", step));
    if prefix == "f:" {
        return format!(".{rest}");
    }
    match (prefix, serde_json::from_str(rest)) {
        ("k:", Ok(Value::Object(keys))) => {
            let pairs: Vec<_> = keys
                .iter()
                .map(|(name, value)| format!("{name}={value}"))
                .collect();
            format!("[{}]", pairs.join(","))
        }
        ("v:", Ok(value)) => format!("[={value}]"),
        _ => format!("[{rest}]"),
    }
}
