//! Admission: what may change or refuse a write between its decoding and its storage.
//!
//! The apiserver describes a write as a [`Request`] and passes it to the [`Chain`] twice.
//! [`Chain::mutate`] runs the built-in plugins, the MutatingAdmissionPolicies and the mutating
//! webhooks. [`Chain::validate`] runs the plugins, the ValidatingAdmissionPolicies, the validating
//! webhooks and last the quotas.
//! Admission never sees the store; it reads other objects through [`Cluster`].
//!
//! Start reading in `chain.rs`.
//!
//! # Adding a plugin
//!
//! 1. Write a file in `plugins/` with a `PLUGIN` constant: Kubernetes' name for the plugin, the
//!    resources that it looks at, and a `mutate` function, a `validate` function or both.
//!    `plugins/node_taint.rs` is a short one that mutates, `plugins/claim_resize.rs` one that validates.
//!    If Kubernetes leaves the plugin off, set `by_default: false`, as `plugins/always_pull_images.rs` does.
//!    One that only some releases have sets `span`, and one that needs a feature gate sets `gate`.
//! 2. Add it to `ALL` in `plugins/mod.rs`, at its place in kube-apiserver's `AllOrderedPlugins`. The flags
//!    `--enable-admission-plugins` and `--disable-admission-plugins` then know its name. If `chain.rs`
//!    lists that name in `NOT_IMPLEMENTED`, take it out.
//! 3. Add cases to `tests/it/plugins.rs`, and the plugin to `docs/reference/access.md`.
//!
//! Read objects with [`skiff_schema::Cursor::of`] and change them with
//! [`skiff_schema::PlainEditor`], so that a misspelt field fails those tests.

mod chain;
mod changes;
mod config;
mod criteria;
mod expressions;
mod plugins;
mod policy;
mod quota;
pub mod reach;
mod reinvocation;
mod request;
mod service;
mod signers;
mod types;
mod versioned;
mod webhook;

pub use chain::Chain;
pub use config::{Config, ConfigError};
pub use request::{Cluster, Observer, Operation, Request, ResourceNames, Versions, operation_name};
pub use service::{ServiceReference, Unresolved};
pub use signers::may_use_signer;
pub use webhook::{CallError, Client as WebhookClient};
