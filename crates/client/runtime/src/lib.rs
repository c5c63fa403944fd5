//! What skiff's API clients share, as client-go does for Kubernetes' own.
//!
//! A [`Connection`] reaches one apiserver as one user, and an [`Api`] has the verbs of one
//! resource. An [`Informer`] caches a resource, a [`Queue`] holds the keys that need work, a
//! [`Recorder`] writes Events, and an [`Election`] keeps all copies but one waiting.
//!
//! A component makes one [`SharedInformer`] for each resource, gives it handlers that add keys to a queue,
//! and runs both among its [`Tasks`]. A reconcile first awaits [`Informer::caught_up`], so that it
//! never creates twice what its cache does not show yet. `queue.rs` and `informer/mod.rs` are the
//! places to start.

#![cfg_attr(not(test), warn(clippy::disallowed_methods))]

mod api;
mod api_error;
mod backoff;
mod condition;
mod connection;
mod discovery;
mod election;
mod events;
mod expectations;
mod informer;
mod labels;
mod metrics;
mod object;
pub mod port;
mod queue;
mod recent;
mod request;
pub mod resources;
pub mod sharing;
mod tasks;
mod time;
mod version;

pub use api::{Api, Resource, Written, group_of};
pub use api_error::{ApiError, if_found};
pub use backoff::Backoff;
pub use condition::{Condition, ConditionStatus};
pub use connection::{Body, ClientConfig, ClientOptions, ConnectError, Connection, retry_after};
pub use discovery::{Catalog, Described, Served};
pub use election::{Election, ElectionError};
pub use events::{Event, Recorder};
pub use informer::{Informer, SharedInformer, View};
pub use labels::{Labels, Selector};
pub use object::{Key, Meta, MetadataOnly, NoAnnotations, Object, OwnerReference, Term, Text};
pub use queue::{Next, Queue};
pub use recent::Recent;
pub use skiff_value::{from_json, from_serde};
pub use tasks::{Crashed, Tasks};
pub use time::Time;
