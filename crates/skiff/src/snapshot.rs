//! `skiff snapshot`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use skiff_apiserver::{IfUnreadable, Offline, Snapshot};
use skiff_diagnose::Cluster;
use skiff_snapshot::SecretValues;
use tokio_util::sync::CancellationToken;

use crate::store_flags;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  skiff snapshot save clean.snapshot")]
pub(crate) struct Flags {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Write every object of a skiff, as of one revision, to a file.
    #[command(after_help = "Example:\n  skiff snapshot save clean.snapshot")]
    Save {
        /// The file to write.
        file: PathBuf,
        /// Leave out stored values that cannot be read, instead of failing.
        #[arg(long)]
        skip_unreadable: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Replace every object of a skiff by those of a file.
    #[command(after_help = "Example:\n  skiff snapshot restore clean.snapshot")]
    Restore {
        /// The file to read.
        file: PathBuf,
        #[command(flatten)]
        target: Target,
    },
    /// Copy what you can read of any cluster to a file, from which skiff simulates it. The cluster is not changed.
    #[command(
        after_help = "Example:\n  skiff snapshot import --context staging twin.snapshot\n  skiff up --snapshot twin.snapshot --data-dir twin"
    )]
    Import {
        /// The file to write.
        file: PathBuf,
        /// Copy the values of Secrets too. The file holds them unencrypted.
        #[arg(long)]
        secret_values: bool,
        #[command(flatten)]
        running: Running,
    },
}

#[derive(clap::Args)]
struct Running {
    /// The file that names the cluster [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Use this context instead of the current one.
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

#[derive(clap::Args)]
struct Target {
    #[command(flatten)]
    running: Running,
    #[command(flatten, next_help_heading = "A store, in place of a running cluster")]
    store: store_flags::Flags,
}

pub(crate) async fn run(flags: Flags, stop: CancellationToken) -> Result<()> {
    stop.run_until_cancelled(flags.command.run())
        .await
        .context("interrupted")?
}

impl Command {
    async fn run(self) -> Result<()> {
        match self {
            Self::Save {
                file,
                skip_unreadable,
                target,
            } => {
                let unreadable = if skip_unreadable {
                    IfUnreadable::Skip
                } else {
                    IfUnreadable::Fail
                };
                if let Some(folder) = &target.store.data_dir {
                    ensure!(
                        folder.join("store.redb").exists(),
                        "{} holds no store; check --data-dir",
                        folder.display()
                    );
                }
                let snapshot = match target.open().await? {
                    Some(store) => store.save(unreadable).await?,
                    None => {
                        skiff_snapshot::save(
                            target.running.connect().await?.connection(),
                            unreadable,
                        )
                        .await?
                    }
                };
                ensure!(
                    snapshot.object_count() > 0,
                    "the store is empty; check --data-dir or --etcd-prefix"
                );
                write(&snapshot, &file)
            }
            Self::Restore { file, target } => {
                let snapshot = read(&file)?;
                match target.open().await? {
                    Some(store) => store.restore(&snapshot).await?,
                    None => {
                        skiff_snapshot::restore(
                            target.running.connect().await?.connection(),
                            &snapshot,
                        )
                        .await?
                    }
                }
                Ok(crate::why::print(&format!(
                    "restored {} objects\n",
                    snapshot.object_count()
                ))?)
            }
            Self::Import {
                file,
                secret_values,
                running,
            } => {
                let secrets = if secret_values {
                    SecretValues::Copied
                } else {
                    SecretValues::LeftOut
                };
                let cluster = running.connect().await?;
                let import =
                    skiff_snapshot::import(cluster.connection(), cluster.namespace(), secrets)
                        .await?;
                for note in &import.notes {
                    // The cluster's words must not steer the terminal.
                    let _ = writeln!(std::io::stderr(), "{}", note.replace(char::is_control, " "));
                }
                write(&import.snapshot, &file)
            }
        }
    }
}

pub(crate) fn read(file: &Path) -> Result<Snapshot> {
    let bytes = std::fs::read(file).map_err(anyhow::Error::from);
    let snapshot = bytes.and_then(|bytes| Ok(Snapshot::from_bytes(bytes)?));
    snapshot.map_err(|why| anyhow::anyhow!("cannot use {}: {why}", file.display()))
}

fn write(snapshot: &Snapshot, file: &Path) -> Result<()> {
    snapshot.write(file)?;
    Ok(crate::why::print(&format!(
        "saved {} objects to {}\n",
        snapshot.object_count(),
        file.display()
    ))?)
}

impl Running {
    async fn connect(&self) -> Result<Cluster> {
        Ok(Cluster::connect(self.kubeconfig.as_deref(), self.context.clone(), None).await?)
    }
}

impl Target {
    /// `None` if a running cluster is meant.
    async fn open(&self) -> Result<Option<Offline>> {
        let Some(backend) = self.store.backend(Duration::ZERO) else {
            // It would otherwise go to the current context, which was not meant.
            ensure!(
                self.store.is_unused(),
                "the flags of a store need --data-dir or --etcd-servers"
            );
            return Ok(None);
        };
        let names_a_cluster = self.running.kubeconfig.is_some() || self.running.context.is_some();
        ensure!(
            !names_a_cluster,
            "name a running cluster or a store, not both"
        );
        Ok(Some(
            Offline::open(backend, self.store.encryption_provider_config.as_deref()).await?,
        ))
    }
}
