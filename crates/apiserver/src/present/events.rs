//! Frames the events of a watch: as lines of JSON, or as length-prefixed protobuf.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use skiff_kinds::Editor;
use skiff_meta::Status;
use skiff_schema::{json, protobuf};
use skiff_store::{Event, EventKind, Revision};
use skiff_value::json;

use super::{Columns, Presenter};
use crate::storage::{Entry, Stored};
use crate::web::media::{Encoding, Format, Shape};
use crate::web::reply;

pub(crate) struct EventWriter {
    pub(crate) presenter: Presenter,
    columns: Columns,
    is_protobuf: bool,
}

/// Events as they were framed for one watcher.
struct Framed {
    events: Vec<(Weak<Entry>, EventKind, Revision)>,
    format: Format,
    bytes: Bytes,
}

impl Framed {
    fn holds(&self, events: &[Event<Stored>], format: Format) -> bool {
        let theirs = events
            .iter()
            .map(|event| (Arc::as_ptr(&event.entry), event.kind, event.revision));
        let ours = self
            .events
            .iter()
            .map(|(entry, kind, revision)| (entry.as_ptr(), *kind, *revision));
        // A table row depends on the watcher and on the time.
        self.format == format && format.shape != Shape::Table && ours.eq(theirs)
    }
}

thread_local! {
    /// Watchers of the same changes run one after another, so remembering one chunk is enough for them to share it.
    static LAST: RefCell<Option<Framed>> = const { RefCell::new(None) };
}

impl EventWriter {
    pub(crate) fn new(presenter: Presenter) -> Self {
        Self {
            is_protobuf: presenter.format.encoding == Encoding::Protobuf,
            presenter,
            columns: Columns::Define,
        }
    }

    pub(crate) fn content_type(&self) -> &'static str {
        if self.is_protobuf {
            "application/vnd.kubernetes.protobuf;stream=watch"
        } else {
            "application/json"
        }
    }

    pub(crate) fn events(&mut self, events: &[Event<Stored>]) -> Bytes {
        let format = self.presenter.format;
        LAST.with_borrow_mut(|last| {
            if let Some(last) = last.as_ref().filter(|last| last.holds(events, format)) {
                return last.bytes.clone();
            }

            let size = events
                .iter()
                .map(|event| event.entry.object.json_len() + 128)
                .sum();
            let mut bytes = Vec::with_capacity(size);
            for event in events {
                self.event(event, &mut bytes);
            }

            let framed = Framed {
                events: events
                    .iter()
                    .map(|event| (Arc::downgrade(&event.entry), event.kind, event.revision))
                    .collect(),
                format,
                bytes: bytes.into(),
            };
            last.insert(framed).bytes.clone()
        })
    }

    fn event(&mut self, event: &Event<Stored>, out: &mut Vec<u8>) {
        let kind = match event.kind {
            EventKind::Added => "ADDED",
            EventKind::Modified => "MODIFIED",
            EventKind::Deleted => "DELETED",
        };
        let columns = std::mem::replace(&mut self.columns, Columns::Omit);
        self.frame(kind, out, |out| {
            self.presenter
                .write_entry(&event.entry, event.revision, columns, out)
        });
    }

    pub(crate) fn bookmark(&mut self, revision: Revision, annotation: Option<&str>) -> Vec<u8> {
        let kind = &self.presenter.served.kind;
        let mut object = kind.empty();
        let mut out = Vec::new();
        let mut editor = Editor::new(&mut object, &kind.ty);
        editor.set("metadata.resourceVersion", revision.to_string());
        editor.set(
            "metadata.annotations",
            annotation.map(|key| json!({key: "true"})),
        );

        self.frame("BOOKMARK", &mut out, |out| {
            self.presenter.write_value(&object, kind, self.columns, out)
        });
        out
    }

    pub(crate) fn error(&mut self, status: &Status) -> Vec<u8> {
        let write = if self.is_protobuf {
            protobuf::write
        } else {
            json::write
        };
        let mut out = Vec::new();
        self.frame("ERROR", &mut out, |out| {
            write(&status.to_value(), reply::meta_type("Status"), out)
        });
        out
    }

    fn frame(&self, kind: &str, out: &mut Vec<u8>, write_object: impl FnOnce(&mut Vec<u8>)) {
        if !self.is_protobuf {
            [r#"{"type":""#, kind, r#"","object":"#]
                .iter()
                .for_each(|part| out.extend_from_slice(part.as_bytes()));
            write_object(out);
            return out.extend_from_slice(b"}\n");
        }

        let mut object = Vec::with_capacity(4096);
        write_object(&mut object);
        let raw_extension = protobuf::length_of_bytes(object.len());
        let event =
            protobuf::length_of_bytes(kind.len()) + protobuf::length_of_bytes(raw_extension);
        out.extend_from_slice(&(event as u32).to_be_bytes());
        protobuf::write_bytes(1, kind.as_bytes(), out);
        protobuf::write_header(2, raw_extension, out);
        protobuf::write_bytes(1, &object, out);
    }
}
