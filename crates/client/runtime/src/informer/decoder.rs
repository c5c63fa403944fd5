//! Turns pages and watch events into objects. This is all of an informer that is compiled for each
//! type of object.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::api::{Enveloped, Page};
use crate::informer::store::Shared;
use crate::{ApiError, Key, Meta, Object, from_json};

/// How apiservers begin the events that carry a new state.
const USUAL_OPENINGS: [&[u8]; 2] = [
    br#"{"type":"MODIFIED","object":"#,
    br#"{"type":"ADDED","object":"#,
];

pub(crate) enum Update {
    Listed(Vec<Shared>),
    Put(Shared),
    Removed(Key),
}

/// An event's resource version, and what it changes.
type Decoded = (String, Option<Update>);

/// Reads one type.
#[derive(Clone, Copy)]
pub(crate) struct Decoder {
    object: fn(&[u8]) -> serde_json::Result<Shared>,
    whole_page: fn(&[u8]) -> serde_json::Result<Page<Shared>>,
}

#[derive(Deserialize)]
struct Event<'l> {
    r#type: EventType,
    #[serde(borrow)]
    object: &'l RawValue,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

impl Decoder {
    pub(crate) fn of<T: Object>() -> Self {
        Self {
            object: |json| Ok(Arc::new(from_json::<T>(json)?)),
            whole_page: |json| {
                let Page::<Arc<T>> { metadata, items } = from_json(json)?;
                let items = items.map(|all| all.into_iter().map(|it| it as Shared).collect());
                Ok(Page { metadata, items })
            },
        }
    }

    /// One for each whole line.
    pub(crate) fn events(&self, lines: &[u8]) -> Vec<Result<Decoded, ApiError>> {
        let mut start = 0;
        let line = |end| &lines[std::mem::replace(&mut start, end + 1)..end];
        let lines = memchr::memchr_iter(b'\n', lines).map(line);
        lines.map(|line| self.event(line)).collect()
    }

    fn event(&self, line: &[u8]) -> Result<Decoded, ApiError> {
        // The usual event is read in one pass.
        let rest = USUAL_OPENINGS.iter().find_map(|it| line.strip_prefix(*it));
        let object = rest.and_then(|rest| rest.trim_ascii_end().strip_suffix(b"}"));
        if let Some(Ok(object)) = object.map(self.object) {
            return Ok((object.resource_version().into(), Some(Update::Put(object))));
        }

        let event: Event = serde_json::from_slice(line)?;
        if event.r#type == EventType::Error {
            return Err(ApiError::Refused(from_json(bytes(event.object))?));
        }
        let meta = metadata(event.object)?;

        let update = match event.r#type {
            EventType::Deleted => Some(Update::Removed(meta.key())),
            EventType::Added | EventType::Modified => self.or_skip(event.object).map(Update::Put),
            EventType::Bookmark | EventType::Error => None,
        };
        Ok((meta.resource_version.into(), update))
    }

    pub(crate) fn page(&self, body: &[u8]) -> Result<Page<Shared>, ApiError> {
        (self.whole_page)(body).or_else(|_| {
            let Page::<&RawValue> { metadata, items } = serde_json::from_slice(body)?;
            let readable = items
                .into_iter()
                .flatten()
                .filter_map(|it| self.or_skip(it));
            Ok(Page {
                metadata,
                items: Some(readable.collect()),
            })
        })
    }

    /// One odd object must not blind a component to all the others.
    fn or_skip(&self, object: &RawValue) -> Option<Shared> {
        let report = |error: &_| {
            let key = metadata(object).map_or(Key::cluster("an object"), |meta| meta.key());
            tracing::error!("skipping {key}, which cannot be read: {error}");
        };
        (self.object)(bytes(object)).inspect_err(report).ok()
    }
}

fn metadata(object: &RawValue) -> serde_json::Result<Meta> {
    from_json::<Enveloped<Meta>>(bytes(object)).map(|it| it.metadata)
}

fn bytes(object: &RawValue) -> &[u8] {
    object.get().as_bytes()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::MetadataOnly;

    #[test]
    fn each_kind_of_event_is_understood() {
        let object = json!({"metadata": {"name": "a", "resourceVersion": "7"}});
        let too_large =
            json!({"code": 504, "details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}});
        for (kind, object, expected) in [
            ("ADDED", &object, "put a at 7"),
            ("MODIFIED", &object, "put a at 7"),
            ("DELETED", &object, "remove a at 7"),
            ("BOOKMARK", &object, "move to 7"),
            (
                "ERROR",
                &json!({"metadata": {}, "status": "Failure", "code": 410}),
                "relist",
            ),
            ("ERROR", &too_large, "relist"),
            ("ERROR", &json!({"code": 500}), "fail"),
            ("OTHER", &object, "fail"),
        ] {
            // As apiservers write it, and with its keys in another order.
            let usual = format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n");
            let other = format!("{{\"object\": {object}, \"type\": \"{kind}\"}}");
            assert_eq!([outcome(&usual), outcome(&other)], [expected; 2], "{usual}");
        }
    }

    fn outcome(line: &str) -> String {
        match Decoder::of::<MetadataOnly>().event(line.as_bytes()) {
            Ok((version, Some(Update::Put(object)))) => {
                format!("put {} at {version}", object.key())
            }
            Ok((version, Some(Update::Removed(key)))) => format!("remove {key} at {version}"),
            Ok((version, _)) => format!("move to {version}"),
            Err(error) => if error.needs_relist() {
                "relist"
            } else {
                "fail"
            }
            .to_owned(),
        }
    }

    #[test]
    fn an_unreadable_object_does_not_spoil_its_list() {
        let page = br#"{"items": [{"metadata": {"name": 1}}, {"metadata": {"name": "b"}}]}"#;
        assert_eq!(
            Decoder::of::<MetadataOnly>()
                .page(page)
                .unwrap()
                .items
                .unwrap()
                .len(),
            1
        );
    }
}
