//! Informers, work queues and Events for API clients.
//!
//! A component makes one [`Feed`] per resource, hangs handlers on it that add keys to a [`Queue`], and runs both
//! among its [`Tasks`]. A reconcile first awaits [`Informer::caught_up`], so that it never acts twice on one lack.

mod api;
mod api_error;
mod backoff;
mod condition;
mod connection;
mod credentials;
mod dialer;
mod discovery;
mod election;
mod events;
mod expectations;
mod http1;
mod informer;
mod kubeconfig;
mod labels;
mod measures;
mod object;
mod oidc;
mod plugin;
pub mod port;
mod proxy;
mod queue;
mod recent;
mod redirects;
mod reflector;
pub mod resources;
pub mod sharing;
mod store;
mod tasks;
mod throttle;
mod time;
mod transport;
mod user_entry;

pub use api::{Api, Resource, Written, group_of};
pub use api_error::{ApiError, if_found};
pub use backoff::Backoff;
pub use condition::{Condition, Truth};
pub use connection::{ClientOptions, Connection, retry_after};
pub use discovery::{Catalog, Described, Served};
pub use election::{Election, ElectionError};
pub use events::{Event, Recorder};
pub use informer::{Feed, Informer, View};
pub use kubeconfig::{ClientConfig, ConnectError};
pub use labels::{Labels, Selector};
pub use object::{Key, Meta, MetadataOnly, NoAnnotations, Object, OwnerReference, Term, Text};
pub use queue::{Next, Queue};
pub use recent::Recent;
pub use tasks::{Crashed, Tasks};
pub use time::Time;
pub use transport::Body;
