//! Finds the first way in which two answers differ, leaving aside what each server may choose.

use std::collections::BTreeSet;

use skiff_meta::time::{self, Timestamp};
use skiff_value::{Map, Value};

/// Fields whose values each server chooses.
const CHOSEN: &[&str] = &[
    "resourceVersion",
    "clusterIP",
    "clusterIPs",
    "nodePort",
    "healthCheckNodePort",
    "message",
];

pub(super) fn difference(
    (real_code, real): &(u16, Value),
    (our_code, ours): &(u16, Value),
) -> Option<String> {
    match (real_code, our_code) {
        // Kubernetes' own failures need not be copied, as long as nothing gets in.
        (500, 400..) => None,
        _ if real_code != our_code => {
            let say =
                |body: &Value| format!("{:.300}", body["message"].as_str().unwrap_or_default());
            Some(format!(
                "Kubernetes: {real_code} {} | skiff: {our_code} {}",
                say(real),
                say(ours)
            ))
        }
        (..300, _) => bodies(real, ours, ""),
        _ => {
            let real = causes(real);
            let ours = causes(ours);
            let only = |a: &BTreeSet<String>, b| a.difference(b).cloned().collect::<Vec<_>>();
            (real != ours).then(|| {
                format!(
                    "only Kubernetes: {:?} | only skiff: {:?}",
                    only(&real, &ours),
                    only(&ours, &real)
                )
            })
        }
    }
}

fn causes(status: &Value) -> BTreeSet<String> {
    let text = |cause: &Value, key: &str| {
        cause[key]
            .as_str()
            .unwrap_or_default()
            .replace("FieldValue", "")
    };
    status["details"]["causes"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|cause| format!("{}: {}", text(cause, "field"), text(cause, "reason")))
        .collect()
}

fn bodies(real: &Value, ours: &Value, path: &str) -> Option<String> {
    match (real, ours) {
        (Value::Object(a), Value::Object(b)) => a
            .keys()
            .chain(b.keys())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .find_map(|key| match (a.get(key), b.get(key)) {
                (Some(_), Some(_)) if CHOSEN.contains(&key.as_str()) => None,
                (Some(_), Some(_)) if key == "name" && is_generated(a) && is_generated(b) => None,
                (Some(real), Some(ours)) if key == "managedFields" => bodies(
                    &own_entries(real),
                    &own_entries(ours),
                    &format!("{path}.{key}"),
                ),
                (Some(real), Some(ours)) => bodies(real, ours, &format!("{path}.{key}")),
                (Some(only), None) => Some(format!(
                    "{path}.{key}: only Kubernetes has {:.200}",
                    only.to_string()
                )),
                (None, _) => Some(format!(
                    "{path}.{key}: only skiff has {:.200}",
                    ours[key].to_string()
                )),
            }),
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => a
            .iter()
            .zip(b)
            .enumerate()
            .find_map(|(index, (real, ours))| bodies(real, ours, &format!("{path}[{index}]"))),
        (Value::String(a), Value::String(b)) if is_fresh(a) && is_fresh(b) => None,
        _ => (real != ours).then(|| {
            format!(
                "{path}: Kubernetes {:.300} | skiff {:.300}",
                real.to_string(),
                ours.to_string()
            )
        }),
    }
}

/// Whether the name is the prefix with five more characters.
fn is_generated(metadata: &Map) -> bool {
    let text = |key| metadata.get(key).and_then(Value::as_str);
    text("name")
        .zip(text("generateName"))
        .and_then(|(name, prefix)| name.strip_prefix(prefix))
        .is_some_and(|rest| rest.len() == 5)
}

/// The entries of this test's own writes. Their order depends on the second in which each was made.
fn own_entries(entries: &Value) -> Value {
    let mut entries = entries.as_array().cloned().unwrap_or_default();
    entries.retain(|entry| entry["manager"] == super::server::MANAGER);
    entries.sort_by_cached_key(|entry| entry["subresource"].to_string());
    entries.into()
}

/// A UID, or a time of this run.
fn is_fresh(text: &str) -> bool {
    let is_uid = text.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    is_uid
        || time::parse(text)
            .is_some_and(|time| Timestamp::now().duration_since(time).as_hours() == 0)
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use super::*;

    #[test]
    fn only_what_servers_may_not_choose_differs() {
        let refusal = |field| {
            (
                422,
                json!({"details": {"causes": [{"field": field, "reason": "FieldValueInvalid"}]}}),
            )
        };
        let cases = [
            (
                (200, json!({"resourceVersion": "1", "a": [1]})),
                (200, json!({"resourceVersion": "2", "a": [1]})),
                false,
            ),
            ((200, json!({"a": [1]})), (200, json!({"a": [2]})), true),
            ((200, json!({"a": null})), (200, json!({})), true),
            (
                (200, json!({"generateName": "a-", "name": "a-bcdfg"})),
                (200, json!({"generateName": "a-", "name": "a-hjklm"})),
                false,
            ),
            (
                (200, json!({"generateName": "a-", "name": "a-bcdfg"})),
                (200, json!({"generateName": "a-", "name": "a-"})),
                true,
            ),
            ((500, json!({})), (201, json!({})), true),
            ((500, json!({})), refusal("a"), false),
            (refusal("a"), refusal("a"), false),
            (refusal("a"), refusal("b"), true),
        ];
        for (real, ours, differs) in cases {
            assert_eq!(
                difference(&real, &ours).is_some(),
                differs,
                "{real:?} {ours:?}"
            );
        }
    }
}
