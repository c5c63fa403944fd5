//! The apiserver. [`Server::start`] takes a [`Config`], and serves Kubernetes' API until it is stopped.
//!
//! Two functions show what happens to a request. `HandlerChain::handle` in `chain/mod.rs` authenticates it, waits for
//! flow control, authorizes it and routes it. For a write, `insert` in `verbs/create.rs` and `attempt` in
//! `verbs/update.rs` then decode the object, run mutating admission, validate it, run validating admission and store it.
//! Metrics, the audit log, the journal and injected faults watch all this from `observers/`.
//!
//! Each module uses only those in the rows below its own:
//!
//! | Modules | Job |
//! |---|---|
//! | `server` | Builds the parts, and starts and stops them |
//! | `chain`, `routes` | The steps of every request, and what answers it |
//! | `snapshots`, `paths` | Saving and restoring; discovery, OpenAPI and health |
//! | `controllers` | The work that no request asks for |
//! | `verbs` | get, list, watch, create, update, patch and delete, each written once for every resource |
//! | `observers`, `present`, `kubelets`, `allocation` | What the verbs report to, answer with, connect to and allocate from |
//! | `journal`, `faults` | What `skiff trace` reads and `skiff fault` sets |
//! | `extensions` | CustomResourceDefinitions and APIServices |
//! | `cache`, `registry` | The stored objects, by resource |
//! | `storage`, `web` | An object's bytes; HTTP |
//!
//! The rules of each kind are in `skiff_kinds`, and the admission plugins in `skiff_admission`.

#![cfg_attr(not(test), warn(clippy::disallowed_methods))]

mod allocation;
mod cache;
mod chain;
mod changes;
mod clock;
mod conditions;
mod config;
mod controllers;
mod error;
mod extensions;
mod faults;
mod journal;
mod kubelets;
mod observers;
mod paths;
mod present;
mod registry;
mod restore_lock;
mod routes;
mod server;
mod snapshots;
mod storage;
mod verbs;
mod web;

pub use clock::CLOCK_PATH;
pub use config::{Config, KubeletConfig, ServiceAccountConfig};
pub use error::{SnapshotError, StartError};
pub use faults::{Effect, Fault};
pub use restore_lock::InProcessClients;
pub use server::Server;
pub use skiff_admission::Config as AdmissionConfig;
pub use skiff_audit::Config as AuditConfig;
pub use skiff_auth::{FrontProxyConfig, Mode as AuthorizationMode, OidcConfig, WebhookConfig};
pub use skiff_flow_control::Config as FlowConfig;
pub use skiff_formats::IfUnreadable;
pub use skiff_serving::{Certificate, KeyPair};
pub use skiff_store::{Backend, EtcdConfig, Fsync};
pub use snapshots::{Offline, Snapshot};
