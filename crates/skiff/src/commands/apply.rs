//! `skiff apply`, through which the pytest plugin applies manifests by the rules of `--apply`.

use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Files and folders of manifests; - is standard input.
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A kubeconfig that `skiff up` or `skiff run` wrote.
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,
}

pub(crate) async fn run(flags: Flags) -> anyhow::Result<()> {
    Ok(skiff_cluster::apply_to(&flags.kubeconfig, &flags.paths).await?)
}
