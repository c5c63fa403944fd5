//! Certificate authorities, and the keys of each component: in memory for one process, in folders for a deployment.
//!
//! An [`Authority`] issues a certificate for an [`Identity`]. A [`Deployment`] is what `skiff pki` writes: one
//! [`Folder`] for each component, with its own keys and no others. Start with `deployment.rs`.

mod authority;
mod deployment;
mod folder;
mod identity;

use std::path::PathBuf;

pub use crate::authority::{Authority, Credential, Purpose, Validity, new_key, token_key};
pub use crate::deployment::Deployment;
pub use crate::folder::{Folder, Owner};
pub use crate::identity::Identity;

/// Why keys or certificates cannot be had, in one line.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file cannot be read or written.
    #[error("cannot use {path}: {1}", path = .0.display())]
    File(PathBuf, #[source] std::io::Error),
    /// A file does not hold what its name says.
    #[error("cannot use {path}: {1}; restore it, or remove it to have a new one made", path = .0.display())]
    Damaged(PathBuf, &'static str),
    /// A certificate cannot be made.
    #[error("cannot issue a certificate: {0}")]
    Issue(#[from] rcgen::Error),
}
