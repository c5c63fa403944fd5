//! The paths of the fields in which two objects differ, without their values.

use skiff_value::{Map, Value};

/// What became of a field.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Change {
    Added,
    Removed,
    Altered,
    /// A condition has become True.
    Met,
    /// A condition is no longer True.
    Unmet,
}

impl Change {
    /// The character that stands before its path.
    pub fn mark(self) -> char {
        match self {
            Change::Added => '+',
            Change::Removed => '-',
            Change::Altered => '~',
            Change::Met => '=',
            Change::Unmet => '!',
        }
    }
}

/// Changes with every write, or says nothing that another field does not.
const BOOKKEEPING: [&str; 3] = ["managedFields", "resourceVersion", "generation"];

/// Calls `found` with paths such as `spec.containers[0].image` and `status.conditions[Ready]`.
pub fn changes(old: &Value, new: &Value, found: &mut dyn FnMut(Change, &str)) {
    compare(old, new, None, found);
}

/// A path from its end, so that fields which are equal cost no text.
struct Path<'l> {
    parent: Option<&'l Path<'l>>,
    segment: Segment<'l>,
}

#[derive(Clone, Copy, PartialEq)]
enum Segment<'p> {
    Field(&'p str),
    Index(usize),
    Named(&'p str),
}

fn compare(old: &Value, new: &Value, at: Option<&Path>, found: &mut dyn FnMut(Change, &str)) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => compare_fields(old, new, at, found),
        (_, Value::Array(new))
            if at.is_some_and(|at| at.segment == Segment::Field("conditions")) =>
        {
            compare_conditions(old.as_array().map_or(&[], Vec::as_slice), new, at, found);
        }
        (Value::Array(old), Value::Array(new)) => compare_items(old, new, at, found),
        // The first status of a container says which state it is in.
        (Value::Null, Value::Array(new))
            if new.iter().all(|item| item.get("state").is_some()) && !new.is_empty() =>
        {
            for (index, item) in new.iter().enumerate() {
                let item_at = Path {
                    parent: at,
                    segment: Segment::Index(index),
                };
                let state = Path {
                    parent: Some(&item_at),
                    segment: Segment::Field("state"),
                };
                compare(
                    &Value::Object(Map::new()),
                    &item["state"],
                    Some(&state),
                    found,
                );
            }
        }
        _ if old == new => {}
        (Value::Null, _) => report(Change::Added, at, found),
        (_, Value::Null) => report(Change::Removed, at, found),
        _ => report(Change::Altered, at, found),
    }
}

fn compare_fields(old: &Map, new: &Map, at: Option<&Path>, found: &mut dyn FnMut(Change, &str)) {
    let is_metadata =
        at.is_some_and(|at| at.parent.is_none() && at.segment == Segment::Field("metadata"));
    let mut field = |key: &str, old: &Value, new: &Value| {
        if !(is_metadata && BOOKKEEPING.contains(&key)) {
            compare(
                old,
                new,
                Some(&Path {
                    parent: at,
                    segment: Segment::Field(key),
                }),
                found,
            );
        }
    };

    // Mostly both have the same keys, and none need be looked up.
    let mut in_step = old.iter();
    let mut shared = 0;
    for (key, value) in new {
        let before = in_step
            .next()
            .filter(|(other, _)| *other == key)
            .map(|(_, it)| it)
            .or_else(|| old.get(key));
        shared += usize::from(before.is_some());
        field(key, before.unwrap_or(&Value::Null), value);
    }

    if shared < old.len() {
        old.iter()
            .filter(|(key, _)| !new.contains_key(key))
            .for_each(|(key, value)| field(key, value, &Value::Null));
    }
}

/// An item that is put in or taken out does not make those behind it differ.
fn compare_items(
    old: &[Value],
    new: &[Value],
    at: Option<&Path>,
    found: &mut dyn FnMut(Change, &str),
) {
    let pairs = old.iter().rev().zip(new.iter().rev());
    let tail = if old.len() == new.len() {
        0
    } else {
        pairs.take_while(|(old, new)| old == new).count()
    };
    let old = &old[..old.len() - tail];
    let new = &new[..new.len() - tail];

    for index in 0..old.len().max(new.len()) {
        let [old, new] = [old, new].map(|items| items.get(index).unwrap_or(&Value::Null));
        compare(
            old,
            new,
            Some(&Path {
                parent: at,
                segment: Segment::Index(index),
            }),
            found,
        );
    }
}

fn compare_conditions(
    old: &[Value],
    new: &[Value],
    at: Option<&Path>,
    found: &mut dyn FnMut(Change, &str),
) {
    let is_typed = |list: &[Value]| {
        list.len() <= 32
            && list
                .iter()
                .all(|it| it["type"].is_string() && it["status"].is_string())
    };
    if !is_typed(old) || !is_typed(new) {
        return compare_items(old, new, at, found);
    }

    for (ours, theirs, is_new) in [(new, old, true), (old, new, false)] {
        for condition in ours {
            let kind = &condition["type"];
            let other = theirs.iter().find(|other| other["type"] == *kind);
            let change = match (other, condition["status"] == "True") {
                (None, _) if !is_new => Change::Removed,
                (Some(other), _) if !is_new || other == condition => continue,
                (_, true) if other.is_none_or(|other| other["status"] != "True") => Change::Met,
                (Some(other), false) if other["status"] == "True" => Change::Unmet,
                (None, _) => Change::Added,
                _ => Change::Altered,
            };

            report(
                change,
                Some(&Path {
                    parent: at,
                    segment: Segment::Named(kind.as_str().unwrap_or_default()),
                }),
                found,
            );
        }
    }
}

fn report(change: Change, at: Option<&Path>, found: &mut dyn FnMut(Change, &str)) {
    fn write(path: Option<&Path>, out: &mut String) {
        let Some(Path { parent, segment }) = path else {
            return;
        };
        write(*parent, out);

        match *segment {
            Segment::Field(key) if key.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
                out.extend([if parent.is_some() { "." } else { "" }, key]);
            }
            Segment::Field(key) | Segment::Named(key) => out.extend(["[", key, "]"]),
            Segment::Index(index) => out.extend(["[", &index.to_string(), "]"]),
        }
    }

    let mut path = String::with_capacity(64);
    write(at, &mut path);
    found(change, &path);
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use super::*;

    #[test]
    fn differences_are_named_by_their_paths() {
        let conditions = |ready: &str| json!({"conditions": [{"type": "Ready", "status": ready}]});
        for (old, new, want) in [
            (
                json!({"a": {"b": 1, "c": 2}}),
                json!({"a": {"b": 2, "d/e": 2}}),
                "~a.b +a[d/e] -a.c",
            ),
            (
                json!({"metadata": {"generation": 1}}),
                json!({"metadata": {"generation": 2}}),
                "",
            ),
            (json!({"l": [1, 2]}), json!({"l": [0, 1, 2]}), "+l[0]"),
            (json!({"l": [1, 2]}), json!({"l": [1]}), "-l[1]"),
            (json!({}), conditions("False"), "+conditions[Ready]"),
            (
                conditions("False"),
                conditions("True"),
                "=conditions[Ready]",
            ),
            (
                conditions("True"),
                conditions("Unknown"),
                "!conditions[Ready]",
            ),
            (
                json!({"conditions": [1]}),
                json!({"conditions": [2]}),
                "~conditions[0]",
            ),
            (
                json!({}),
                json!({"s": [{"state": {"running": {}}}]}),
                "+s[0].state.running",
            ),
        ] {
            let mut got = Vec::new();
            changes(&old, &new, &mut |change, path| {
                got.push(format!("{}{path}", change.mark()))
            });
            assert_eq!(got.join(" "), want);
        }
    }
}
