//! Says why an object is not healthy, and what became of a change. It is a plain client of any
//! Kubernetes cluster.
//!
//! [`Cluster::connect`] reads a kubeconfig. [`why`] follows owners and references down to the cause
//! and gives a [`Diagnosis`]. [`trace`] and [`Follower`] give a [`Timeline`], from the journal of
//! skiff's apiserver or else from watches. [`upgrade_check`] compares what two releases make of objects.
//! [`picture`] shows how full the nodes are, as a page or in a few lines.
//!
//! Start reading at `why/mod.rs`, then `why/analyzer.rs`, which picks the rules for each kind, and
//! `why/links.rs`, which lists the references between kinds. The rules never wait for the server:
//! they ask a cache (`why/cache`), which fetches whatever they missed before they run again.

mod cluster;
mod error;
mod html;
mod kinds;
pub mod picture;
mod trace;
mod upgrade;
mod why;
pub mod wording;

pub use cluster::Cluster;
pub use error::Error;
pub use kinds::Subject;
pub use trace::{Applier, Conflicts, Follower, Manifests, Printer, Refusal, Timeline, trace};
pub use upgrade::{Input, UpgradeReport, upgrade_check};
pub use why::{Diagnosis, Health, Scope, wait, why};
pub use wording::{Style, plain};
