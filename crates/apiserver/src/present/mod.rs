//! Turns cached entries into replies in the format that the client asked for, mostly by copying bytes.

mod events;
mod list;
mod table;

use std::sync::Arc;

use skiff_admission::Cluster;
use skiff_kinds::Kind;
use skiff_meta::Status;
use skiff_schema::protobuf;
use skiff_store::Revision;
use skiff_value::{Value, json};

use crate::registry::ServedResource;
use crate::storage::{Entry, Stored};
use crate::web::media::{self, Encoding, Format, Shape};
use crate::web::reply::{self, Response};
use crate::web::{Request, RequestInfo, Verb};

pub(crate) use events::EventWriter;
pub(crate) use list::ListMeta;
pub(crate) use table::Columns;

/// What a verb on one object has to show.
pub(crate) enum Answer {
    /// A stored object, as of a revision.
    Entry(Arc<Entry>, Revision),
    /// An object that is not stored as it stands: a dry run's result, a `Scale` or a review.
    Value(Value),
    /// A successful `Status` with these further fields.
    Success(Value),
}

impl From<Arc<Entry>> for Answer {
    fn from(entry: Arc<Entry>) -> Self {
        let revision = entry.revision;
        Answer::Entry(entry, revision)
    }
}

#[derive(Clone)]
pub(crate) struct Presenter {
    pub(crate) served: Arc<ServedResource>,
    pub(crate) format: Format,
    row_object: table::RowObject,
}

impl Presenter {
    pub(crate) fn new(
        request: &Request,
        served: &Arc<ServedResource>,
        kind: &Kind,
        is_action: bool,
        info: &RequestInfo,
    ) -> Result<Self, Status> {
        let verb = info.verb;
        let encodes = |format: &Format| {
            !kind.is_custom()
                || (format.encoding, format.shape) != (Encoding::Protobuf, Shape::Plain)
        };
        let streams = |format: &Format| verb != Verb::Watch || format.encoding != Encoding::Yaml;
        let has_shape = |format: &Format| match format.shape {
            Shape::AggregatedDiscovery => false,
            // Reviews, bindings, evictions and token requests have no columns.
            Shape::Table => !is_action,
            _ => true,
        };
        let format = media::negotiate(request, |format| {
            has_shape(format) && streams(format) && encodes(format)
        })?;

        let format = Format {
            keys_only: info.is_for_keys_only(&request.query),
            ..format
        };

        match (
            format.shape,
            matches!(verb, Verb::List | Verb::DeleteCollection),
        ) {
            (Shape::Metadata, true) => Err(media::not_acceptable(
                "you requested PartialObjectMetadata, but this is a list",
            )),
            (Shape::MetadataList, false) => Err(media::not_acceptable(
                "you requested PartialObjectMetadataList, but this is no list",
            )),
            _ => Ok(Self {
                served: served.clone(),
                format,
                row_object: table::RowObject::of(request, format)?,
            }),
        }
    }

    /// Brings stored entries into the served version, which the other methods take for granted.
    pub(crate) async fn convert(
        &self,
        cluster: &dyn Cluster,
        entries: &mut [Arc<Entry>],
    ) -> Result<(), Status> {
        if self.format.keys_only {
            entries
                .iter_mut()
                .for_each(|entry| *entry = Arc::new(self.without_values(entry)));
        }
        // So the garbage collector keeps no second form of each object, and needs no conversion webhook.
        if self.served.kind.is_custom()
            && matches!(self.format.shape, Shape::Metadata | Shape::MetadataList)
        {
            return Ok(());
        }
        self.served.present(cluster, entries).await
    }

    /// `kind` is the kind of an [`Answer::Value`].
    pub(crate) async fn answer(
        &self,
        cluster: &dyn Cluster,
        code: u16,
        answer: Answer,
        kind: &Kind,
    ) -> Result<Response, Status> {
        let encoding = self.format.encoding;
        Ok(match answer {
            Answer::Entry(mut entry, revision) => {
                self.convert(cluster, std::slice::from_mut(&mut entry))
                    .await?;
                let mut body = Vec::with_capacity(entry.object.json_len() + 64);
                self.write_entry(&entry, revision, Columns::Define, &mut body);
                reply::encoded(code, encoding, body)
            }
            Answer::Value(object) => {
                let mut body = Vec::new();
                self.write_value(&object, kind, Columns::Define, &mut body);
                reply::encoded(code, encoding, body)
            }
            Answer::Success(mut status) => {
                skiff_merge::merge_patch(
                    &mut status,
                    &json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success"}),
                );
                reply::value(code, encoding, &status, reply::meta_type("Status"))
            }
        })
    }

    /// Appends one object: as protobuf in its envelope if that is the encoding, else as compact JSON.
    pub(crate) fn write_entry(
        &self,
        entry: &Entry,
        revision: Revision,
        columns: Columns,
        out: &mut Vec<u8>,
    ) {
        // A watch of a built-in kind comes here without converting.
        let blanked = self.format.keys_only.then(|| self.without_values(entry));
        let entry = blanked.as_ref().unwrap_or(entry);

        match (self.format.shape, self.format.encoding) {
            (Shape::Table, _) => self.write_value(
                &self.versioned(entry, revision),
                &self.served.kind,
                columns,
                out,
            ),
            (_, Encoding::Protobuf) => {
                let (api_version, kind) = self.item_type();
                let message = self.message(&entry.object, revision);
                protobuf::write_envelope_start(api_version, kind, message.len(), out);
                message.write(out);
                out.extend_from_slice(protobuf::ENVELOPE_END);
            }
            (Shape::Plain, _) => entry.object.write_json(revision, out),
            _ => self.write_json_metadata(&entry.object, revision, out),
        }
    }

    /// [`write_entry`](Self::write_entry) for an object that is not in the cache.
    pub(crate) fn write_value(
        &self,
        object: &Value,
        kind: &Kind,
        columns: Columns,
        out: &mut Vec<u8>,
    ) {
        let write = if self.format.encoding == Encoding::Protobuf {
            protobuf::write
        } else {
            skiff_schema::json::write
        };

        match self.format.shape {
            Shape::Plain => write(object, kind.wire_type(), out),
            Shape::Table => write(
                &self.table(object, kind, columns),
                reply::meta_type("Table"),
                out,
            ),
            _ => write(
                &self.metadata_only(object),
                reply::meta_type("PartialObjectMetadata"),
                out,
            ),
        }
    }

    /// A Secret with empty values. Its annotations go too, because `kubectl apply` keeps a copy of the values there.
    fn without_values(&self, entry: &Entry) -> Entry {
        let mut secret = crate::storage::parse(entry);
        skiff_merge::merge_patch(&mut secret, &json!({"metadata": {"annotations": null}}));
        if let Some(Value::Object(data)) = secret.get_mut("data") {
            data.values_mut().for_each(|value| *value = "".into());
        }
        Entry {
            key: entry.key.clone(),
            revision: entry.revision,
            object: self.served.encode(secret),
        }
    }

    fn metadata_only(&self, object: &Value) -> Value {
        json!({
            "kind": "PartialObjectMetadata",
            "apiVersion": self.format.meta_version,
            "metadata": object["metadata"],
        })
    }

    fn versioned(&self, entry: &Entry, revision: Revision) -> Value {
        let mut object = crate::storage::parse(entry);
        object["metadata"]["resourceVersion"] = revision.to_string().into();
        object
    }

    fn item_type(&self) -> (&str, &str) {
        match self.format.shape {
            Shape::Plain => (&self.served.kind.api_version, &self.served.kind.name),
            _ => (self.format.meta_version, "PartialObjectMetadata"),
        }
    }

    fn write_json_metadata(&self, object: &Stored, revision: Revision, out: &mut Vec<u8>) {
        for part in [
            r#"{"kind":"PartialObjectMetadata","apiVersion":""#,
            self.format.meta_version,
            "\",",
        ] {
            out.extend_from_slice(part.as_bytes());
        }
        object.write_json_metadata(revision, out);
        out.push(b'}');
    }

    fn message<'o>(&self, object: &'o Stored, revision: Revision) -> Message<'o> {
        let (metadata, rest) = object.protobuf(&self.served.kind);
        Message {
            metadata,
            revision,
            rest: if self.format.shape == Shape::Plain {
                rest
            } else {
                &[]
            },
        }
    }
}

/// The protobuf message of one object, in pieces.
struct Message<'a> {
    metadata: &'a [u8],
    revision: Revision,
    rest: &'a [u8],
}

impl Message<'_> {
    const METADATA: u32 = 1;
    const RESOURCE_VERSION: u32 = 6;

    fn metadata_len(&self) -> usize {
        self.metadata.len()
            + protobuf::length_of_bytes(itoa::Buffer::new().format(self.revision).len())
    }

    fn len(&self) -> usize {
        protobuf::length_of_bytes(self.metadata_len()) + self.rest.len()
    }

    fn write(&self, out: &mut Vec<u8>) {
        protobuf::write_header(Self::METADATA, self.metadata_len(), out);
        out.extend_from_slice(self.metadata);
        protobuf::write_bytes(
            Self::RESOURCE_VERSION,
            itoa::Buffer::new().format(self.revision).as_bytes(),
            out,
        );
        out.extend_from_slice(self.rest);
    }
}
