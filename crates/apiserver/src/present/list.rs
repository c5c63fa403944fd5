//! Lists, streamed in chunks so that a large one is never held twice.

use std::sync::Arc;

use skiff_meta::time::Timestamp;
use skiff_schema::{json, protobuf};
use skiff_store::Revision;
use skiff_value::{Value, json};

use super::Presenter;
use crate::storage::{self, Entry};
use crate::web::media::{Encoding, Shape};
use crate::web::reply::{self, Response};

const CHUNK_BYTES: usize = 128 * 1024;
const LIST_METADATA: u32 = 1;
const LIST_ITEMS: u32 = 2;

#[derive(Default)]
pub(crate) struct ListMeta {
    pub(crate) revision: Revision,
    pub(crate) continue_token: Option<String>,
    pub(crate) remaining: Option<usize>,
}

impl ListMeta {
    fn to_value(&self) -> Value {
        let mut value = json!({"resourceVersion": self.revision.to_string()});
        skiff_merge::merge_patch(
            &mut value,
            &json!({"continue": self.continue_token, "remainingItemCount": self.remaining}),
        );
        value
    }
}

impl Presenter {
    pub(crate) fn list(self, items: Vec<Arc<Entry>>, meta: &ListMeta) -> Response {
        let encoding = self.format.encoding;
        // Kubernetes builds this one list from nothing, so it has no items at all when empty.
        let is_null = items.is_empty() && self.format.shape == Shape::MetadataList && encoding != Encoding::Protobuf;
        let size: usize = items.iter().map(|entry| entry.object.json_len() + 32).sum();
        let capacity = size.min(CHUNK_BYTES) + 8192;
        let mut opening = Vec::with_capacity(capacity);
        self.open_list(&items, &meta.to_value(), &mut opening);
        if is_null {
            opening.splice(opening.len() - 1.., *b"null}");
            return reply::encoded(200, encoding, opening);
        }
        let (mut items, mut next_chunk) = (items.into_iter().enumerate(), Some(opening));
        let mut chunks = std::iter::from_fn(move || {
            let mut chunk = next_chunk.take()?;
            chunk.reserve_exact(capacity.saturating_sub(chunk.len()));
            for (index, entry) in items.by_ref() {
                self.write_item(index, &entry, &mut chunk);
                if chunk.len() >= CHUNK_BYTES {
                    next_chunk = Some(Vec::new());
                    return Some(chunk);
                }
            }
            chunk.extend_from_slice(if encoding == Encoding::Protobuf { protobuf::ENVELOPE_END } else { b"]}" });
            Some(chunk)
        });
        if size > CHUNK_BYTES && matches!(encoding, Encoding::Json | Encoding::Protobuf) {
            return reply::stream(encoding.content_type(), futures::stream::iter(chunks));
        }
        let mut body = chunks.next().unwrap_or_default();
        chunks.for_each(|chunk| body.extend_from_slice(&chunk));
        reply::encoded(200, encoding, body)
    }

    fn open_list(&self, items: &[Arc<Entry>], meta: &Value, out: &mut Vec<u8>) {
        let (api_version, kind) = self.item_type();
        let meta_type = reply::meta_type("ListMeta");
        if self.format.encoding == Encoding::Protobuf {
            let mut head = Vec::new();
            protobuf::write_message(meta, meta_type, &mut head);
            let messages = items.iter().map(|entry| self.message(&entry.object, entry.revision).len());
            let length = messages.chain([head.len()]).map(protobuf::length_of_bytes).sum();
            protobuf::write_envelope_start(api_version, &format!("{kind}List"), length, out);
            return protobuf::write_bytes(LIST_METADATA, &head, out);
        }
        let (kind, items) = match self.format.shape {
            Shape::Table => (
                "Table".into(),
                format!(r#""columnDefinitions":{},"rows""#, self.column_definitions(&self.served.kind)),
            ),
            Shape::Plain => (self.served.list_kind.clone(), r#""items""#.into()),
            _ => (format!("{kind}List"), r#""items""#.into()),
        };
        out.extend_from_slice(format!(r#"{{"kind":"{kind}","apiVersion":"{api_version}","metadata":"#).as_bytes());
        let mut meta = meta.clone();
        if self.served.kind.is_custom() && self.format.shape == Shape::Plain && meta.get("continue").is_none() {
            meta["continue"] = "".into();
        }
        json::write(&meta, meta_type, out);
        out.extend_from_slice(format!(",{items}:[").as_bytes());
    }

    fn write_item(&self, index: usize, entry: &Entry, out: &mut Vec<u8>) {
        if self.format.encoding == Encoding::Protobuf {
            let message = self.message(&entry.object, entry.revision);
            protobuf::write_header(LIST_ITEMS, message.len(), out);
            return message.write(out);
        }
        out.extend((index > 0).then_some(b','));
        match self.format.shape {
            Shape::Plain if self.served.kind.is_custom() => entry.object.write_json(entry.revision, out),
            Shape::Plain => entry.object.write_json_item(entry.revision, out),
            Shape::Table => {
                let row = self.row(&storage::parse(entry), &self.served.kind, Timestamp::now());
                json::write(&row, reply::meta_type("TableRow"), out);
            }
            _ => self.write_json_metadata(&entry.object, entry.revision, out),
        }
    }
}
