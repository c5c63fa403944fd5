//! The entries of `metadata.managedFields`: reading, writing and comparing them.

use std::collections::BTreeMap;
use std::fmt;

use skiff_value::{Map, Text, Value};

use crate::field_set::{self, FieldSet};

const KEY: &str = "managedFields";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Operation {
    Apply,
    Update,
}

#[derive(Clone, Debug)]
pub(crate) struct Manager {
    pub(crate) name: Text,
    pub(crate) operation: Operation,
    pub(crate) api_version: Text,
    /// Empty for the main resource.
    pub(crate) subresource: Text,
    /// RFC 3339 in UTC, so the order of the texts is the order of the times.
    pub(crate) time: Option<Text>,
    pub(crate) fields: FieldSet,
}

impl Manager {
    /// An applier is one manager whichever version it uses; an updater is one per version.
    pub(crate) fn identity(&self) -> (&str, Operation, &str, &str) {
        let version = if self.operation == Operation::Update {
            self.api_version.as_str()
        } else {
            ""
        };
        (&self.name, self.operation, version, &self.subresource)
    }

    fn from_entry(entry: Value) -> Option<Manager> {
        let operation = operation(&entry)?;
        let Value::Object(mut entry) = entry else {
            return None;
        };
        let fields = match entry.remove("fieldsV1") {
            Some(Value::Object(fields)) => fields,
            _ => Map::new(),
        };
        let mut text = |key| match entry.remove(key) {
            Some(Value::String(text)) => Some(text),
            _ => None,
        };

        Some(Manager {
            name: text("manager").unwrap_or_default(),
            operation,
            api_version: text("apiVersion")?,
            subresource: text("subresource").unwrap_or_default(),
            time: text("time"),
            fields,
        })
    }

    fn into_entry(self) -> Value {
        let operation = if self.operation == Operation::Apply {
            "Apply"
        } else {
            "Update"
        };
        let texts = [
            ("apiVersion", self.api_version),
            ("fieldsType", "FieldsV1".into()),
            ("manager", self.name),
            ("operation", operation.into()),
            ("subresource", self.subresource),
            ("time", self.time.unwrap_or_default()),
        ];

        let mut entry = Map::with_capacity(7);
        entry.insert("fieldsV1".into(), Value::Object(self.fields));
        for (key, text) in texts.into_iter().filter(|(_, text)| !text.is_empty()) {
            entry.insert(key.into(), Value::String(text));
        }
        Value::Object(entry)
    }
}

/// As conflicts name a manager.
impl fmt::Display for Manager {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?}", self.name)?;
        if !self.subresource.is_empty() {
            write!(out, " with subresource {:?}", self.subresource)?;
        }
        if self.operation == Operation::Update {
            write!(out, " using {}", self.api_version)?;
        }
        Ok(())
    }
}

/// The operation of an entry that has all it needs.
fn operation(entry: &Value) -> Option<Operation> {
    if entry["fieldsType"] != "FieldsV1" || entry["apiVersion"].as_str().is_none_or(str::is_empty) {
        return None;
    }
    match entry["operation"].as_str()? {
        "Apply" => Some(Operation::Apply),
        "Update" => Some(Operation::Update),
        _ => None,
    }
}

pub(crate) fn entries(object: &Value) -> &Value {
    &object["metadata"][KEY]
}

pub(crate) fn take_entries(object: &mut Value) -> Value {
    let metadata = object.get_mut("metadata").and_then(Value::as_object_mut);
    metadata
        .and_then(|metadata| metadata.remove(KEY))
        .unwrap_or_default()
}

/// Reads entries that a server wrote. If one is unreadable, none counts.
pub(crate) fn read_stored(entries: Value) -> Vec<Manager> {
    let Value::Array(entries) = entries else {
        return Vec::new();
    };
    entries
        .into_iter()
        .map(Manager::from_entry)
        .collect::<Option<_>>()
        .unwrap_or_default()
}

/// Reads entries that a client wrote. Of two for one manager, the last counts.
pub(crate) fn read_sent(entries: Value) -> Vec<Manager> {
    if !are_well_formed(&entries) {
        return Vec::new();
    }

    let managers = read_stored(entries);
    let distinct: BTreeMap<_, _> = managers
        .iter()
        .map(|manager| (manager.identity(), manager))
        .collect();
    let respelt = |manager: &Manager| Manager {
        fields: field_set::normalized(&manager.fields),
        ..manager.clone()
    };
    distinct.into_values().map(respelt).collect()
}

/// The entries for these managers, in Kubernetes' order, without those that own nothing.
pub(crate) fn to_entries(mut managers: Vec<Manager>) -> Vec<Value> {
    fn rank(manager: &Manager) -> impl Ord {
        (
            manager.operation,
            &manager.time,
            &manager.name,
            &manager.api_version,
            &manager.subresource,
        )
    }

    managers.retain(|manager| !manager.fields.is_empty());
    managers.sort_by(|a, b| rank(a).cmp(&rank(b)));
    managers.into_iter().map(Manager::into_entry).collect()
}

/// Stores the managers in an object that has no entries.
pub(crate) fn write(object: &mut Value, managers: Vec<Manager>) {
    let entries = to_entries(managers);
    if !entries.is_empty()
        && let Some(object) = object.as_object_mut()
    {
        if !object.get("metadata").is_some_and(Value::is_object) {
            object.insert("metadata".into(), Value::Object(Map::new()));
        }
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            metadata.insert(KEY.into(), Value::Array(entries));
        }
    }
}

/// Whether `metadata.managedFields` is absent or well-formed. A mutating webhook may have damaged it.
pub fn managers_are_valid(object: &Value) -> bool {
    let entries = entries(object);
    entries.is_null() || are_well_formed(entries)
}

fn are_well_formed(entries: &Value) -> bool {
    let readable = |entry: &Value| {
        let fields = &entry["fieldsV1"];
        operation(entry).is_some() && (fields.is_null() || field_set::is_well_formed(fields))
    };
    entries
        .as_array()
        .is_some_and(|entries| entries.iter().all(readable))
}

/// Whether two objects are equal but for the times in `managedFields`, so that there is nothing to store.
pub fn same_but_for_manager_times(a: &Value, b: &Value) -> bool {
    let same_entries = match (entries(a), entries(b)) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_but_for("time", a, b))
        }
        (a, b) => a == b,
    };
    same_entries && same_but_for_managers(a, b)
}

/// Whether two objects differ at most in their `managedFields`.
pub fn same_but_for_managers(a: &Value, b: &Value) -> bool {
    same_but_for(KEY, &a["metadata"], &b["metadata"]) && same_but_for("metadata", a, b)
}

fn same_but_for(ignored: &str, a: &Value, b: &Value) -> bool {
    let (Value::Object(a), Value::Object(b)) = (a, b) else {
        return a == b;
    };
    a.iter()
        .filter(|(key, _)| *key != ignored)
        .eq(b.iter().filter(|(key, _)| *key != ignored))
}
