//! Compares what two releases make of one object.

use serde::Serialize;
use serde_json::Value;
use skiff_meta::Status;
use skiff_release::Version;

use super::Input;
use super::server::{Answer, Verdict};
use crate::wording::clipped;

const MAX_VALUE_CHARS: usize = 120;

/// What each server sets anew for every object.
const VOLATILE_METADATA: [&str; 5] = [
    "creationTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "uid",
];
const ALLOCATED: [&str; 4] = ["clusterIP", "clusterIPs", "healthCheckNodePort", "nodePort"];

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Outcome {
    Refused,
    Warning,
    /// A field that was sent is no longer stored.
    Dropped,
    /// A field that was sent, and that the older release dropped, now counts.
    Kept,
    Defaulted,
    Unchecked,
}

#[derive(Clone, Serialize)]
pub(super) struct Finding {
    #[serde(rename = "type")]
    pub(super) outcome: Outcome,
    /// Empty if it is about the whole object.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) field: String,
    pub(super) message: String,
}

impl Finding {
    fn new(outcome: Outcome, field: &str, message: impl Into<String>) -> Self {
        Self {
            outcome,
            field: field.into(),
            message: message.into(),
        }
    }
}

pub(super) fn compare(input: &Input, (from, old): (Version, Answer), new: Answer) -> Vec<Finding> {
    let mut findings = match (old.verdict, new.verdict) {
        (Verdict::Accepted(old), Verdict::Accepted(new)) => differences(input, old, new),
        (_, Verdict::Accepted(_)) => Vec::new(),
        (Verdict::Undefined, Verdict::Undefined) => {
            let why = "no definition of its kind is among the objects";
            vec![Finding::new(Outcome::Unchecked, "", why)]
        }
        (old, new) => new_refusals(input, from, &reasons(input, old), reasons(input, new)),
    };

    let is_new = |warning: &&String| !old.warnings.contains(warning);
    let warnings = new.warnings.iter().filter(is_new);
    findings.extend(warnings.map(|warning| match warning.split_once(": ") {
        Some((field, text)) if !field.contains(' ') => Finding::new(Outcome::Warning, field, text),
        _ => Finding::new(Outcome::Warning, "", warning),
    }));
    findings
}

/// One for each cause.
fn reasons(input: &Input, verdict: Verdict) -> Vec<Finding> {
    let whole = |message: String| vec![Finding::new(Outcome::Refused, "", message)];
    match verdict {
        Verdict::Accepted(_) => Vec::new(),
        Verdict::Undefined => {
            whole("its definition is refused, or does not serve this version".into())
        }
        Verdict::NotServed => whole(format!(
            "{} {} is not served",
            input.text("/apiVersion"),
            input.text("/kind")
        )),
        Verdict::Refused(Status {
            details: Some(details),
            ..
        }) if !details.causes.is_empty() => {
            let causes = details.causes.into_iter();
            causes
                .map(|cause| Finding::new(Outcome::Refused, &cause.field, cause.message))
                .collect()
        }
        Verdict::Refused(status) => whole(status.message),
    }
}

/// A stored object is not created again, so what its own release would refuse does not count.
fn new_refusals(
    input: &Input,
    from: Version,
    old: &[Finding],
    mut new: Vec<Finding>,
) -> Vec<Finding> {
    let was_refused = |finding: &Finding| old.iter().any(|old| old.field == finding.field);

    if input.is_stored() {
        new.retain(|finding| !was_refused(finding));
        if let Some(first) = old.first() {
            let why = format!(
                "{from} would not create it as it is stored: {}",
                first.message
            );
            new.push(Finding::new(Outcome::Unchecked, &first.field, why));
        }
        return new;
    }

    for finding in new.iter_mut().filter(|finding| was_refused(finding)) {
        finding
            .message
            .push_str(&format!(" ({from} refuses it too)"));
    }
    new
}

fn differences(input: &Input, old: Value, new: Value) -> Vec<Finding> {
    let mut findings = Vec::new();
    if !old.is_null() && !new.is_null() {
        let [old, new] = [old, new].map(|object| comparable(input, object));
        walk([&input.object, &old, &new], "", &mut findings);
    }
    findings
}

/// Without what differs between any two servers.
fn comparable(input: &Input, mut object: Value) -> Value {
    // A Job has its UID in its labels.
    if let Some(uid) = object["metadata"]["uid"].as_str() {
        let text = object.to_string().replace(uid, "UID");
        object = skiff_runtime::from_json(text.as_bytes()).unwrap_or_default();
    }

    let remove = |value: Option<&mut Value>, names: &[&str]| {
        if let Some(fields) = value.and_then(Value::as_object_mut) {
            fields.retain(|name, _| !names.contains(&name.as_str()));
        }
    };
    remove(object.get_mut("metadata"), &VOLATILE_METADATA);

    if input.is("v1", "Service") {
        remove(object.get_mut("spec"), &ALLOCATED);
        let ports = object
            .pointer_mut("/spec/ports")
            .and_then(Value::as_array_mut);
        for port in ports.into_iter().flatten() {
            remove(Some(port), &ALLOCATED);
        }
    }

    // The rest of a new object's status is times and zeros.
    let class = object["status"]["qosClass"].clone();
    object["status"] = serde_json::json!({"qosClass": class});
    object
}

fn walk([sent, old, new]: [&Value; 3], path: &str, findings: &mut Vec<Finding>) {
    match (old, new) {
        _ if old == new => {}
        (Value::Object(old_fields), Value::Object(new_fields)) => {
            let added = new_fields
                .keys()
                .filter(|name| !old_fields.contains_key(*name));
            for name in old_fields.keys().chain(added) {
                let dot = if path.is_empty() { "" } else { "." };
                let values = [&sent[name], &old[name], &new[name]];
                walk(values, &format!("{path}{dot}{name}"), findings);
            }
        }
        (Value::Array(old_items), Value::Array(new_items))
            if old_items.len() == new_items.len() =>
        {
            for index in 0..old_items.len() {
                let values = [&sent[index], &old[index], &new[index]];
                walk(values, &format!("{path}[{index}]"), findings);
            }
        }
        _ => findings.push(difference([sent, old, new], path)),
    }
}

fn difference([sent, old, new]: [&Value; 3], path: &str) -> Finding {
    let shown = |value: &Value| match value {
        Value::Null => "unset".into(),
        _ => clipped(&value.to_string(), MAX_VALUE_CHARS),
    };

    let size = |value: &Value| match value {
        Value::Null => 0,
        Value::Array(items) => items.len(),
        _ => 1,
    };
    let (outcome, message) = match sent {
        Value::Null => (Outcome::Defaulted, None),
        _ if size(new) < size(old) => (Outcome::Dropped, Some("is no longer stored whole")),
        _ if size(old) < size(new) => (Outcome::Kept, Some("was dropped, and now takes effect")),
        _ => (Outcome::Defaulted, None),
    };
    let changed = || format!("becomes {}, and was {}", shown(new), shown(old));
    Finding::new(outcome, path, message.map_or_else(changed, String::from))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_difference_is_named_by_what_was_sent() {
        let sent = json!({"a": 1, "b": [{"c": 2}], "d": 3});
        let old = json!({"a": 1, "b": [{}], "d": 3, "e": "x"});
        let new = json!({"b": [{"c": 2}], "d": 3, "e": "y", "f": true});

        let mut findings = Vec::new();
        walk([&sent, &old, &new], "", &mut findings);
        let found = findings.iter().map(|it| json!([it.outcome, it.field]));
        assert_eq!(
            found.collect::<Value>(),
            json!([
                ["dropped", "a"],
                ["kept", "b[0].c"],
                ["defaulted", "e"],
                ["defaulted", "f"]
            ])
        );
    }
}
