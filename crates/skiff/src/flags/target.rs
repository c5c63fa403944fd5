//! The flags by which `why`, `trace` and `snapshot` name a running cluster.

use std::path::PathBuf;

use anyhow::Result;
use skiff_diagnose::Cluster;

use crate::terminal::Output;

#[derive(clap::Args)]
pub(crate) struct Running {
    /// The file that names the cluster [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Use this context instead of the current one.
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Running {
    pub(crate) fn is_named(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    pub(crate) async fn connect(&self, namespace: Option<String>) -> Result<Cluster> {
        Ok(Cluster::connect(self.kubeconfig.as_deref(), self.context.clone(), namespace).await?)
    }
}

/// For commands that look into one namespace and report on it.
#[derive(clap::Args)]
pub(crate) struct Client {
    #[command(flatten)]
    cluster: Running,
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAME")]
    pub(crate) namespace: Option<String>,
    /// The form of the output.
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    pub(crate) output: Output,
}

impl Client {
    pub(crate) async fn connect(&self) -> Result<Cluster> {
        self.cluster.connect(self.namespace.clone()).await
    }
}
