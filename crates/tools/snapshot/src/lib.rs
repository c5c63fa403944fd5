//! Snapshots over the network: [`save`] and [`restore`] a running skiff, and [`import()`] any other cluster.
//!
//! An import lists what its user may read (`source.rs`), changes the objects so that they run in a simulation
//! (`adapt.rs`), and builds a snapshot of them (`import.rs`). The snapshot's format is in `skiff_formats`.

mod adapt;
mod error;
mod import;
mod objects;
mod request;
mod source;
mod transfer;

pub use adapt::SecretValues;
pub use error::Error;
pub use import::{Import, import};
pub use objects::objects;
pub use transfer::{restore, save};
