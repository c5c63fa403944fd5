//! One cached object: its encoded bytes, and the few fields that selectors need.

use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use skiff_formats::Encoded;
use skiff_kinds::{Kind, Selectable};
use skiff_meta::time;
use skiff_schema::json::VersionOffsets;
use skiff_schema::{Type, protobuf, raw};
use skiff_store::Revision;
use skiff_value::Value;

use super::converted::ConversionCache;
use super::row::RowCache;

/// An estimate of what a parsed object takes for each byte of its JSON.
const PARSED_BYTES_A_BYTE: usize = 4;

pub(crate) type Entry = skiff_store::Entry<Stored>;

/// Holds no resource version: that is unknown before the commit, and is spliced in on the way out.
pub(crate) struct Stored {
    json: Bytes,
    version_offsets: VersionOffsets,
    /// What goes to the store, if not the JSON.
    compact: Option<Bytes>,
    /// The selectable fields' values, then each label's key and value, back to back.
    texts: Box<str>,
    ends: Box<[u32]>,
    field_count: u32,
    /// Whether it is stored under an encryption key or provider that no longer writes.
    pub(crate) is_stale: bool,
    /// Whether its kind has raw fields. If their text is not what JSON shows, `compact` has it.
    has_raw: bool,
    terms: Box<[u64]>,
    protobuf: OnceLock<(Box<[u8]>, usize)>,
    parsed: OnceLock<Arc<Value>>,
    pub(crate) row: RowCache,
    /// Only a custom object has any.
    conversions: Option<Box<ConversionCache>>,
}

pub(crate) fn label_term(key: &str, value: &str) -> u64 {
    foldhash::quality::FixedState::with_seed(1).hash_one((key, value))
}

pub(crate) fn field_term(name: &str, value: &str) -> u64 {
    foldhash::quality::FixedState::with_seed(2).hash_one((name, value))
}

/// The object with its resource version.
pub(crate) fn parse(entry: &Entry) -> Value {
    let mut object = entry.object.unversioned();
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.insert("resourceVersion".into(), entry.revision.to_string().into());
    }
    object
}

/// [`parse`], kept with the entry for the next caller.
pub(crate) fn parse_shared(entry: &Entry) -> Arc<Value> {
    entry
        .object
        .parsed
        .get_or_init(|| Arc::new(parse(entry)))
        .clone()
}

impl Stored {
    pub(crate) fn new(object: &Value, kind: &Kind, selectable: &[Selectable]) -> Self {
        Self::encode(
            object,
            Some(&kind.ty).filter(|_| !kind.is_custom()),
            selectable,
        )
    }

    pub(super) fn encode(
        object: &Value,
        builtin: Option<&Type>,
        selectable: &[Selectable],
    ) -> Self {
        let Encoded {
            json,
            version_offsets,
            protobuf,
        } = Encoded::new(object, builtin);
        let mut stored = Self::index(json, version_offsets, object, builtin, selectable);
        stored.compact = protobuf;

        // The bitmap of node ports has no name, and is always decoded in full.
        debug_assert!(
            object["metadata"]["name"].is_null()
                || Self::restore(&stored.json, builtin, selectable)
                    .is_none_or(|again| again.version_offsets == version_offsets
                        && again.texts == stored.texts),
            "a restart would index this object differently"
        );
        stored
    }

    /// From what [`Self::value`] gave, without encoding it again. `None` if it must be decoded after all.
    pub(super) fn restore(
        json: &Bytes,
        builtin: Option<&Type>,
        selectable: &[Selectable],
    ) -> Option<Self> {
        let (outline, version_offsets) = skiff_schema::outline(json)?;
        Some(Self::index(
            json.clone(),
            version_offsets,
            &outline,
            builtin,
            selectable,
        ))
    }

    fn index(
        json: Bytes,
        version_offsets: VersionOffsets,
        object: &Value,
        builtin: Option<&Type>,
        selectable: &[Selectable],
    ) -> Self {
        let ty = builtin.unwrap_or_else(|| Kind::custom_wire_type());
        let mut texts = String::with_capacity(256);
        let mut ends = Vec::with_capacity(32);
        let mut terms = Vec::new();
        let mut add = |text: &str| {
            texts.push_str(text);
            ends.push(texts.len() as u32);
        };
        for field in selectable {
            let value = field.value(object, ty);
            terms.extend(field.indexed.then(|| field_term(&field.name, &value)));
            add(&value);
        }

        for (key, value) in object["metadata"]["labels"]
            .as_object()
            .into_iter()
            .flatten()
        {
            let value = value.as_str().unwrap_or_default();
            terms.push(label_term(key, value));
            add(key);
            add(value);
        }

        Self {
            json,
            version_offsets,
            compact: None,
            texts: texts.as_str().into(),
            ends: ends.as_slice().into(),
            field_count: selectable.len() as u32,
            is_stale: false,
            has_raw: builtin.is_some_and(raw::is_in),
            terms: terms.into(),
            protobuf: OnceLock::new(),
            parsed: OnceLock::new(),
            row: RowCache::default(),
            conversions: builtin.is_none().then(Box::default),
        }
    }

    pub(crate) fn value(&self) -> &Bytes {
        self.compact.as_ref().unwrap_or(&self.json)
    }

    /// About how much memory it owns.
    pub(super) fn footprint(&self) -> usize {
        let index = self.texts.len() + size_of_val(&*self.ends) + size_of_val(&*self.terms);
        let compact = self.compact.as_ref().map_or(0, Bytes::len);
        let protobuf = self.protobuf.get().map_or(0, |(bytes, _)| bytes.len());
        let parsed = self
            .parsed
            .get()
            .map_or(0, |_| self.json.len() * PARSED_BYTES_A_BYTE);
        let conversions = self.conversions().map_or(0, ConversionCache::footprint);
        self.json.len() + index + compact + protobuf + parsed + conversions + self.row.footprint()
    }

    pub(crate) fn terms(&self) -> &[u64] {
        &self.terms
    }

    /// Without the resource version.
    pub(crate) fn json(&self) -> &[u8] {
        &self.json
    }

    pub(crate) fn conversions(&self) -> Option<&ConversionCache> {
        self.conversions.as_deref()
    }

    pub(crate) fn json_len(&self) -> usize {
        self.json.len()
    }

    /// The value of the resource's selectable field of this number.
    pub(crate) fn field(&self, number: usize) -> &str {
        let start = number
            .checked_sub(1)
            .map_or(0, |previous| self.ends[previous]);
        &self.texts[start as usize..self.ends[number] as usize]
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        let mut keys = (self.field_count as usize..self.ends.len()).step_by(2);
        keys.find(|number| self.field(*number) == key)
            .map(|number| self.field(number + 1))
    }

    /// When it was last written, going by its own metadata.
    pub(crate) fn last_written(&self) -> Option<time::Timestamp> {
        let metadata = &self.json
            [self.version_offsets.body + r#""metadata":"#.len()..self.version_offsets.metadata_end];
        let metadata = Value::parse(metadata).ok()?;
        let writes = metadata["managedFields"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|entry| &entry["time"]);
        writes
            .chain([&metadata["creationTimestamp"]])
            .filter_map(|text| time::parse(text.as_str()?))
            .max()
    }

    pub(crate) fn write_json(&self, revision: Revision, out: &mut Vec<u8>) {
        self.splice(0, revision, self.json.len(), out);
    }

    /// As lists hold it: without `kind` and `apiVersion`.
    pub(crate) fn write_json_item(&self, revision: Revision, out: &mut Vec<u8>) {
        out.push(b'{');
        self.splice(self.version_offsets.body, revision, self.json.len(), out);
    }

    /// Appends `"metadata":{...}`.
    pub(crate) fn write_json_metadata(&self, revision: Revision, out: &mut Vec<u8>) {
        self.splice(
            self.version_offsets.body,
            revision,
            self.version_offsets.metadata_end,
            out,
        );
    }

    fn splice(&self, start: usize, revision: Revision, end: usize, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.json[start..self.version_offsets.version]);
        out.extend_from_slice(br#","resourceVersion":""#);
        out.extend_from_slice(itoa::Buffer::new().format(revision).as_bytes());
        out.push(b'"');
        out.extend_from_slice(&self.json[self.version_offsets.version..end]);
    }

    pub(crate) fn has_protobuf(&self) -> bool {
        self.protobuf.get().is_some()
    }

    /// The inside of the metadata message, and the object's other fields. Derived on first use.
    pub(crate) fn protobuf(&self, kind: &Kind) -> (&[u8], &[u8]) {
        let (bytes, seam) = self.protobuf.get_or_init(|| {
            let mut bytes = Vec::with_capacity(self.json.len());
            let seam =
                protobuf::write_unversioned(self.unversioned(), kind.wire_type(), &mut bytes);
            (bytes.as_slice().into(), seam)
        });
        bytes.split_at(*seam)
    }

    fn unversioned(&self) -> Value {
        // Only text that we encoded gets here, and it nests no deeper than the parser allows.
        let object = Value::parse(&self.json).unwrap_or_default();
        if self.has_raw {
            let text = std::str::from_utf8(&self.json).unwrap_or_default();
            self.with_raw_text(object, text).unwrap_or_default()
        } else {
            object
        }
    }

    fn with_raw_text(&self, mut object: Value, text: &str) -> Option<Value> {
        let ty = Kind::builtin_type(object["apiVersion"].as_str()?, object["kind"].as_str()?)?;
        match &self.compact {
            None => raw::keep_text(&mut object, text, ty),
            Some(compact) => {
                object = protobuf::Envelope::open(compact).ok()?.decode(ty).ok()?;
                skiff_schema::canonicalize(&mut object, ty).ok()?;
            }
        }
        Some(object)
    }
}
