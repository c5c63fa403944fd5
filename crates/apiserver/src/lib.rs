//! The apiserver: HTTP, the request pipeline, the verbs and discovery.

mod allocation;
mod api;
mod audit;
mod config;
mod conversion;
mod encryption;
mod extensions;
mod faults;
mod flow;
mod journal;
mod kubelets;
mod lookups;
mod measures;
mod notes;
mod paths;
mod pipeline;
mod present;
mod registry;
mod server;
mod snapshots;
mod storage;
mod upkeep;
mod verbs;
mod web;

pub use config::{AuditConfig, Config, FlowConfig, KubeletConfig, ServiceAccountConfig};
pub use faults::{Effect, Fault};
pub use paths::is_builtin;
pub use server::{Server, StartError};
pub use skiff_admission::Config as AdmissionConfig;
pub use skiff_auth::{FrontProxyConfig, Mode as AuthorizationMode, OidcConfig, WebhookConfig};
pub use skiff_serving::{Certificate, KeyPair};
pub use skiff_store::{Backend, EtcdConfig, Fsync};
pub use snapshots::{
    Companions, IfUnreadable, Keeping, Offline, Snapshot, SnapshotDraft, SnapshotError,
};

/// The release of Kubernetes whose API this server speaks.
pub const KUBERNETES_VERSION: &str = "v1.34.3";
