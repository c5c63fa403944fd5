//! Lists, streamed in chunks so that a large one is never held twice.

use std::sync::Arc;

use skiff_schema::{json, protobuf};
use skiff_store::Revision;
use skiff_value::{Value, json};
use tokio::task::yield_now;

use super::Presenter;
use crate::storage::{Backlog, Entry, Evicted};
use crate::web::media::{Encoding, Shape};
use crate::web::readable::{self, Indenter};
use crate::web::reply::{self, Response};

const CHUNK_BYTES: usize = 128 * 1024;
const SLACK_BYTES: usize = 8192;
/// Parsing this much takes about as long as copying and sending a chunk.
const PARSED_BYTES_PER_TURN: usize = 16 * 1024;
/// An item that is missing would go unnoticed; a document that cannot be parsed does not.
const UNPARSABLE_YAML: &str = "- [incomplete\n";
const LIST_METADATA: u32 = 1;
const LIST_ITEMS: u32 = 2;

#[derive(Default)]
pub(crate) struct ListMeta {
    pub(crate) revision: Revision,
    pub(crate) continue_token: Option<String>,
    pub(crate) remaining: Option<usize>,
}

/// What is left to send of a long list.
struct ListStream {
    presenter: Presenter,
    items: Backlog,
    sent: usize,
    /// How the next chunk begins, if there is one.
    opening: Option<Vec<u8>>,
    closing: Vec<u8>,
    indenter: Indenter,
}

/// Lets other requests go first now and then, so that many lists at once hold up nothing short.
#[derive(Default)]
struct Yielder(usize);

impl Yielder {
    async fn parsed(&mut self, entry: &Entry) {
        self.0 += entry.object.json_len();
        if self.0 >= PARSED_BYTES_PER_TURN {
            self.0 = 0;
            yield_now().await;
        }
    }
}

impl ListStream {
    async fn next_chunk(&mut self) -> Option<Vec<u8>> {
        let mut chunk = self.opening.take()?;
        let mut yielder = Yielder::default();
        let format = self.presenter.format;
        yield_now().await;
        chunk.reserve_exact((CHUNK_BYTES + SLACK_BYTES).saturating_sub(chunk.len()));

        loop {
            let entry = match self.items.next() {
                Ok(Some(entry)) => entry,
                Ok(None) => break,
                Err(Evicted) if format.encoding == Encoding::Yaml => {
                    return Some([&chunk, UNPARSABLE_YAML.as_bytes()].concat());
                }
                // JSON and protobuf that stop short cannot be parsed.
                Err(Evicted) => return None,
            };

            let resource = &self.presenter.served.resource;
            let is_new_row =
                format.shape == Shape::Table && entry.object.row.get(resource).is_none();
            if format.encoding == Encoding::Yaml {
                let mut item = Vec::new();
                self.presenter.write_item(0, &entry, &mut item);
                chunk.extend(
                    readable::yaml_item(&item)
                        .as_deref()
                        .unwrap_or(UNPARSABLE_YAML)
                        .as_bytes(),
                );
            } else {
                self.presenter.write_item(self.sent, &entry, &mut chunk);
            }

            self.sent += 1;
            if format.encoding == Encoding::Yaml || is_new_row {
                yielder.parsed(&entry).await;
            }
            if chunk.len() >= CHUNK_BYTES {
                self.opening = Some(Vec::new());
                break;
            }
        }

        if self.opening.is_none() {
            chunk.append(&mut self.closing);
        }
        Some(if format.encoding == Encoding::Pretty {
            self.indenter.indent(&chunk)
        } else {
            chunk
        })
    }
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
    pub(crate) async fn list(self, items: Vec<Arc<Entry>>, meta: &ListMeta) -> Response {
        let encoding = self.format.encoding;
        if encoding == Encoding::Protobuf {
            // The envelope needs the length of every item, and deriving the first time is slow.
            let mut yielder = Yielder::default();
            for entry in items.iter().filter(|entry| !entry.object.has_protobuf()) {
                entry.object.protobuf(&self.served.kind);
                yielder.parsed(entry).await;
            }
        }

        let size: usize = items.iter().map(|entry| entry.object.json_len() + 32).sum();
        let mut body = Vec::with_capacity(size.min(CHUNK_BYTES) + SLACK_BYTES);
        self.open_list(&items, &meta.to_value(), &mut body);

        // Kubernetes builds this one list from nothing, so it has no items at all when empty.
        if items.is_empty()
            && self.format.shape == Shape::MetadataList
            && encoding != Encoding::Protobuf
        {
            body.splice(body.len() - 1.., *b"null}");
            return reply::encoded(200, encoding, body);
        }

        let mut closing = if encoding == Encoding::Protobuf {
            protobuf::ENVELOPE_END
        } else {
            b"]}"
        }
        .to_vec();

        if size <= CHUNK_BYTES {
            items
                .iter()
                .enumerate()
                .for_each(|(index, entry)| self.write_item(index, entry, &mut body));
            body.extend(closing);
            return reply::encoded(200, encoding, body);
        }

        if encoding == Encoding::Yaml {
            let field = if self.format.shape == Shape::Table {
                "rows"
            } else {
                "items"
            };
            let Some(parts) = readable::yaml_around(&[body, closing].concat(), field) else {
                return reply::no_yaml();
            };
            [body, closing] = parts.map(String::into_bytes);
        }

        let items = Backlog::strong_until_stalled(items);
        let stream = ListStream {
            presenter: self,
            items,
            sent: 0,
            opening: Some(body),
            closing,
            indenter: Indenter::default(),
        };

        let chunks = futures::stream::unfold(stream, async |mut stream| {
            Some((stream.next_chunk().await?, stream))
        });
        reply::stream(encoding.content_type(), chunks)
    }

    fn open_list(&self, items: &[Arc<Entry>], meta: &Value, out: &mut Vec<u8>) {
        let (api_version, kind) = self.item_type();
        let meta_type = reply::meta_type("ListMeta");
        if self.format.encoding == Encoding::Protobuf {
            let mut metadata = Vec::new();
            protobuf::write_message(meta, meta_type, &mut metadata);
            let messages = items
                .iter()
                .map(|entry| self.message(&entry.object, entry.revision).len());
            let length = messages
                .chain([metadata.len()])
                .map(protobuf::length_of_bytes)
                .sum();
            protobuf::write_envelope_start(api_version, &format!("{kind}List"), length, out);
            return protobuf::write_bytes(LIST_METADATA, &metadata, out);
        }

        let (kind, items) = match self.format.shape {
            Shape::Table => (
                "Table".into(),
                format!(
                    r#""columnDefinitions":{},"rows""#,
                    self.column_definitions(&self.served.kind)
                ),
            ),
            Shape::Plain => (self.served.list_kind.clone(), r#""items""#.into()),
            _ => (format!("{kind}List"), r#""items""#.into()),
        };

        out.extend_from_slice(
            format!(r#"{{"kind":"{kind}","apiVersion":"{api_version}","metadata":"#).as_bytes(),
        );
        let mut meta = meta.clone();

        if self.served.kind.is_custom()
            && self.format.shape == Shape::Plain
            && meta.get("continue").is_none()
        {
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
            Shape::Plain if self.served.kind.is_custom() => {
                entry.object.write_json(entry.revision, out)
            }
            Shape::Plain => entry.object.write_json_item(entry.revision, out),
            Shape::Table => self.write_row(entry, skiff_clock::now(), out),
            _ => self.write_json_metadata(&entry.object, entry.revision, out),
        }
    }
}
