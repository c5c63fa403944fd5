//! What the server asks of kubelets: logs, streams, proxied requests and resource usage.

mod client;
mod links;
mod log;
pub(crate) mod metrics;
mod nodes;
mod pods;
mod proxy;
mod routed;
mod stream;

pub(crate) use client::KubeletClient;
pub(crate) use log::{log, log_query};
pub(crate) use nodes::Kubelets;
pub(crate) use proxy::{ProxyTarget, proxy};
pub(crate) use stream::stream;
