//! The stored form of objects: their keys, their values, and the snapshots that hold both.
//!
//! Keys and values are kube-apiserver's, so that either server reads the other's etcd. A [`Layout`] says under which
//! key each resource lies, and decodes a value; [`Encoded`] is the way back. A [`Snapshot`] is a checksummed list of keys
//! and values, and a [`SnapshotBuilder`] makes one from objects that no store has held.
//!
//! Nothing here does I/O, so the apiserver and the tools that only talk to it can share it.

mod builder;
mod header;
mod layout;
mod legacy;
mod snapshot;
mod unreadable;
mod value;

pub use builder::{SnapshotBuilder, StorageVersion};
pub use header::{RELEASE_KEY, release_value, stored_version};
pub use layout::{Builtin, Decoded, Layout, RANGES, convert_locally, object_key, range_kind};
pub use snapshot::{FormatError, IfUnreadable, Snapshot};
pub use unreadable::Unreadable;
pub use value::Encoded;
