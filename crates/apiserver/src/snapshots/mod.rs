//! Takes snapshots and restores them: on a running server, at its start, or without one.
//!
//! Their format is in `skiff_formats`.

mod file;
mod offline;
mod route;
mod store;

pub use file::Snapshot;
pub use offline::Offline;
pub(crate) use route::SnapshotRoute;
pub(crate) use store::initialize_store;
