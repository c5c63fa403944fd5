//! What every command does with users' files.
//!
//! [`read_text`] reads a file however an editor or a shell saved it, [`read_manifests`] finds the Kubernetes objects in
//! files and folders, and [`remove_tree`] removes a folder but nothing that is mounted in it.

mod documents;
mod manifests;
mod removal;
mod text;

pub use crate::manifests::{
    Manifest, ManifestError, Subfolders, read_all_manifests, read_manifests, remove_server_metadata,
};
pub use crate::removal::remove_tree;
pub use crate::text::{decode_text, read_text};
