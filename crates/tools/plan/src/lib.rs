//! `skiff plan`: says whether workloads fit, by running them on a simulated cluster.
//!
//! [`run`] takes one cluster through a [`Scenario`] and gives a [`Plan`]. [`fewest_nodes`] repeats that to size a pool,
//! and a [`Report`] prints plans side by side. This crate is a plain API client that also moves the cluster's clock, so
//! its caller starts the clusters:
//!
//! ```ignore
//! let plan = skiff_cluster::simulate(options, seed, async move |connection| {
//!     skiff_plan::run(connection, &scenario, &|_| {}).await
//! })??;
//! print!("{}", Report::new(vec![plan]).json());
//! ```
//!
//! Start reading at `run.rs`, which lists the steps. At each moment when something has changed, `census/` says which
//! pods lack a place, and `record.rs` keeps the worst of that.
//!
//! The same input must give the same bytes. So maps are ordered, each `select!` is biased, and real time is never read.

mod apply;
mod census;
mod error;
mod notes;
mod plan;
mod record;
mod report;
mod run;
mod scenario;
mod size;
mod text;

pub use self::error::Error;
pub use self::plan::Plan;
pub use self::report::Report;
pub use self::run::run;
pub use self::scenario::{Extent, Label, Scenario};
pub use self::size::{Pool, fewest_nodes};
