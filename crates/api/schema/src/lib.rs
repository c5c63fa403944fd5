//! What each served type looks like, and the codecs that follow from that: [`json`], [`yaml`] and
//! Kubernetes' [`protobuf`].
//!
//! A [`Type`] describes one value. [`builtin`] finds Kubernetes' own types, which are read from
//! `generated/facts.tsv`; the types of custom resources are made at run time.
//!
//! Objects are [`skiff_value::Value`]s in *canonical form*: what Go's JSON encoder writes for the
//! type. [`conform`] brings a decoded body into that form, a [`Cursor`] reads it, and an [`Editor`]
//! changes it and keeps it so.
//!
//! Start reading in `types.rs`, then `canonical.rs`.

mod canonical;
mod changes;
mod cursor;
mod empties;
mod equality;
mod facts;
pub mod json;
mod mismatch;
mod name_index;
mod outline;
pub mod protobuf;
pub mod raw;
mod trail;
mod types;
pub mod yaml;

pub use canonical::{canonicalize, conform, conform_at, empty, set_field};
pub use changes::{Change, changes};
pub use cursor::{Cursor, Editor, PlainEditor, Report, is_zero};
pub use empties::EMPTY_ROOT_KEYWORDS;
pub use equality::semantically_equal;
pub use facts::{builtin, builtin_structs};
pub use mismatch::Mismatch;
pub use outline::outline;
pub use trail::Trail;
pub use types::{Field, List, ListType, Map, Opaque, Scalar, Struct, Type, Undeclared};

/// Why a body cannot be read as its type.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// It is not JSON.
    #[error("json parse error: {0}")]
    Json(String),
    /// It is not YAML.
    #[error("error converting YAML to JSON: {0}")]
    Yaml(String),
    /// It is not Kubernetes protobuf.
    #[error("proto: {0}")]
    Protobuf(&'static str),
    /// A value has the wrong JSON type, or does not fit.
    #[error(transparent)]
    Mismatch(Box<Mismatch>),
    /// A quantity, time or base64 text is malformed.
    #[error("{path}: {why}")]
    Malformed {
        /// The field's path.
        path: String,
        /// What is wrong with its text.
        why: String,
    },
}

/// The unknown and duplicate fields met while decoding, as `fieldValidation` reports them. Keeps the first 100.
#[derive(Debug, Default)]
pub struct Findings {
    messages: Vec<String>,
    has_counted_empty: bool,
}

impl Findings {
    /// Such as `unknown field "spec.replica"`.
    pub fn into_messages(self) -> Vec<String> {
        self.messages
    }

    /// Whether an empty list or map was dropped that Kubernetes counts as a change of the spec.
    pub fn has_counted_empty(&self) -> bool {
        self.has_counted_empty
    }

    /// Notes a field that its type does not declare.
    pub fn unknown(&mut self, trail: &Trail) {
        self.note(|| format!("unknown field {:?}", trail.to_string()));
    }

    /// Notes anything else. The message is written only if there is room for it.
    pub fn note(&mut self, message: impl FnOnce() -> String) {
        if self.messages.len() < 100 {
            self.messages.push(message());
        }
    }
}
