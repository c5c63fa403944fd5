//! Revisions and the watch cache, over etcd, an embedded file or memory. The store knows keys and bytes, not kinds.
//!
//! Open a [`Store`] with a [`Backend`], and a [`Codec`] that decodes its values. Gets, lists and [`Watch`]es are served
//! from the cache. A write is a compare-and-swap in the back end, and returns once the cache shows it.
//!
//! Keys are relative to the etcd prefix (`pods/default/a`) and sort by their bytes. A *collection* is the leading
//! part of a key that names a resource, with its trailing slash (`pods/`, `services/specs/`).
//!
//! Start reading at `store.rs`. `driver.rs` is the interface between the cache (`cache/`) and the three back ends
//! (`etcd/`, `embedded/` and `memory.rs`).

// Some of the cache's interface serves etcd alone.
#![cfg_attr(not(feature = "etcd"), allow(dead_code))]

mod backend;
mod cache;
mod codec;
mod driver;
mod embedded;
mod entry;
mod error;
#[cfg(feature = "etcd")]
mod etcd;
mod etcd_config;
mod memory;
mod query;
mod sparse;
mod store;

pub use crate::backend::Backend;
pub use crate::cache::Watch;
pub use crate::codec::{Codec, Header};
pub use crate::embedded::Fsync;
pub use crate::entry::{Entry, Guard, Revision};
pub use crate::error::{Error, OpenError, Unreadable};
pub use crate::etcd_config::EtcdConfig;
pub use crate::memory::Memory;
pub use crate::query::{
    Event, EventKind, Listing, Page, PageTurn, Scope, Start, Usage, WatchEnd, Within,
};
pub use crate::store::{Store, Timing};
