//! Reads from an answer, in either format, the few fields that checking it takes.

use std::collections::BTreeMap;

use prost::Message;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use skiff_schema::protobuf::Envelope;

use crate::Format;
use crate::objects::{ITEM_PREFIX, STAMP};
use crate::statistics::Failure;

/// A part of an API type. Skipping the other fields keeps the tester cheaper than the server.
pub(crate) trait Partial: Message + DeserializeOwned + Default {
    fn read(format: Format, bytes: &[u8]) -> Result<Self, Failure> {
        match format {
            Format::Json => serde_json::from_slice(bytes).map_err(Failure::wrong),
            Format::Protobuf => {
                Self::decode(Envelope::open(bytes).map_err(Failure::wrong)?.message)
                    .map_err(Failure::wrong)
            }
        }
    }
}

impl<T: Message + DeserializeOwned + Default> Partial for T {}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Meta {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(string, tag = "6")]
    pub(crate) resource_version: String,
    #[prost(btree_map = "string, string", tag = "12")]
    annotations: BTreeMap<String, String>,
}

#[derive(Message, Deserialize)]
pub(crate) struct Object {
    #[prost(message, required, tag = "1")]
    pub(crate) metadata: Meta,
}

impl Object {
    /// The number of the request that wrote it last.
    pub(crate) fn stamp(&self) -> Option<u64> {
        self.metadata.annotations.get(STAMP)?.parse().ok()
    }

    /// Whether it is the stored object `name`, as the write `stamp` left it if one is given.
    pub(crate) fn check(&self, name: &str, stamp: Option<u64>) -> Result<(), Failure> {
        if self.metadata.name != name || self.metadata.resource_version.is_empty() {
            return Err(Failure::wrong(format!(
                "the answer is not the stored object {name}"
            )));
        }
        if stamp.is_some() && self.stamp() != stamp {
            return Err(Failure::wrong(format!(
                "{name} came back without the change"
            )));
        }
        Ok(())
    }
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ListMeta {
    #[prost(string, tag = "2")]
    pub(crate) resource_version: String,
}

#[derive(Message, Deserialize)]
pub(crate) struct List {
    #[prost(message, required, tag = "1")]
    pub(crate) metadata: ListMeta,
    #[prost(message, repeated, tag = "2")]
    pub(crate) items: Vec<Item>,
}

#[derive(Message, Deserialize)]
pub(crate) struct Item {
    #[prost(message, required, tag = "1")]
    metadata: Name,
}

#[derive(Message, Deserialize)]
struct Name {
    #[prost(string, tag = "1")]
    name: String,
}

impl List {
    /// Counts only the tester's objects: controllers put their own into every namespace.
    pub(crate) fn check(&self, expected: usize) -> Result<(), Failure> {
        match self
            .items
            .iter()
            .filter(|item| item.metadata.name.starts_with(ITEM_PREFIX))
            .count()
        {
            found if found == expected => Ok(()),
            found => Err(Failure::wrong(format!(
                "a list has {found} items instead of {expected}"
            ))),
        }
    }
}

#[derive(Message, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    #[prost(string, tag = "3")]
    pub(crate) message: String,
    #[prost(int32, tag = "6")]
    pub(crate) code: i32,
}

#[derive(Message, Deserialize)]
#[serde(default)]
pub(crate) struct Pod {
    #[prost(message, required, tag = "1")]
    pub(crate) metadata: Meta,
    #[prost(message, required, tag = "3")]
    status: PodStatus,
}

#[derive(Message, Deserialize)]
#[serde(default)]
struct PodStatus {
    #[prost(message, repeated, tag = "2")]
    conditions: Vec<Condition>,
}

#[derive(Message, Deserialize)]
struct Condition {
    #[prost(string, tag = "1")]
    r#type: String,
    #[prost(string, tag = "2")]
    status: String,
}

impl Pod {
    pub(crate) fn is_ready(&self) -> bool {
        self.status
            .conditions
            .iter()
            .any(|condition| condition.r#type == "Ready" && condition.status == "True")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_successful_code_with_the_wrong_body_is_a_failure() {
        let object = |name, stamp| {
            format!(
                r#"{{"metadata": {{"name": "{name}", "resourceVersion": "1", "annotations": {{"{STAMP}": "{stamp}"}}}}}}"#
            )
        };
        for (format, body, good) in [
            (Format::Json, object("a", 7), true),
            (Format::Json, object("b", 7), false),
            (Format::Json, object("a", 6), false),
            (
                Format::Json,
                object("a", 7).replace("resourceVersion", "other"),
                false,
            ),
            (Format::Json, "{".into(), false),
            (Format::Protobuf, object("a", 7), false),
        ] {
            let outcome =
                Object::read(format, body.as_bytes()).and_then(|object| object.check("a", Some(7)));
            assert_eq!(
                outcome.err().map(|failure| failure.code),
                (!good).then(|| "wrong".into()),
                "{body}"
            );
        }
        let items = ["item-0", "item-1", "kube-root-ca.crt"]
            .map(|name| object(name, 0))
            .join(",");
        let list = List::read(
            Format::Json,
            format!(r#"{{"metadata": {{}}, "items": [{items}]}}"#).as_bytes(),
        )
        .unwrap();
        assert_eq!(
            [1, 2, 3].map(|count| list.check(count).is_ok()),
            [false, true, false]
        );
    }
}
