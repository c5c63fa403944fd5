//! What each served type looks like, and the codecs that follow from that: [`json`], [`yaml`] and
//! Kubernetes' [`protobuf`].
//!
//! A [`Type`] describes one value. [`builtin_in`] finds Kubernetes' own types, which are read from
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
mod error;
mod facts;
mod field_path;
pub mod json;
mod mismatch;
mod name_index;
mod outline;
pub mod protobuf;
pub mod raw;
mod types;
mod written_order;
pub mod yaml;

pub use canonical::{canonicalize, conform, conform_at, empty, set_field};
pub use changes::{Change, changes};
pub use cursor::{Cursor, Editor, PlainEditor, Report, is_zero};
pub use empties::EMPTY_ROOT_KEYWORDS;
pub use equality::semantically_equal;
pub use error::{DecodeError, Findings};
pub use facts::{builtin, builtin_in, builtin_structs};
pub use field_path::FieldPath;
pub use mismatch::Mismatch;
pub use outline::outline;
pub use types::{Field, List, ListType, Map, Opaque, Scalar, Struct, Type, Undeclared};
