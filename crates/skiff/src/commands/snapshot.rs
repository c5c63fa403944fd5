//! `skiff snapshot`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use skiff_apiserver::{IfUnreadable, Offline, Snapshot};
use skiff_snapshot::SecretValues;
use tokio_util::sync::CancellationToken;

use crate::flags::store;
use crate::flags::target::Running;
use crate::terminal::print;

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
struct Target {
    #[command(flatten)]
    running: Running,
    #[command(flatten, next_help_heading = "A store, in place of a running cluster")]
    store: store::Flags,
}

pub(crate) async fn run(flags: Flags, stop: CancellationToken) -> Result<()> {
    let work = async {
        match flags.command {
            Command::Save {
                file,
                skip_unreadable,
                target,
            } => write(&save(&target, skip_unreadable).await?, &file),
            Command::Restore { file, target } => restore(&target, &read(&file)?).await,
            Command::Import {
                file,
                secret_values,
                running,
            } => write(&import(&running, secret_values).await?, &file),
        }
    };
    stop.run_until_cancelled(work)
        .await
        .context("interrupted")?
}

async fn save(target: &Target, skip_unreadable: bool) -> Result<Snapshot> {
    // Opening a folder would make a store in it.
    if let Some(folder) = &target.store.data_dir {
        ensure!(
            folder.join("store.redb").exists(),
            "{} holds no store; check --data-dir",
            folder.display()
        );
    }

    let unreadable = if skip_unreadable {
        IfUnreadable::Skip
    } else {
        IfUnreadable::Fail
    };
    let snapshot = match target.offline()? {
        Some(store) => store.save(unreadable).await?,
        None => {
            let cluster = target.running.connect(None).await?;
            skiff_snapshot::save(cluster.connection(), unreadable)
                .await?
                .into()
        }
    };

    ensure!(
        snapshot.object_count() > 0,
        "the store is empty; check --data-dir or --etcd-prefix"
    );
    Ok(snapshot)
}

async fn restore(target: &Target, snapshot: &Snapshot) -> Result<()> {
    match target.offline()? {
        Some(store) => store.restore(snapshot).await?,
        None => {
            let cluster = target.running.connect(None).await?;
            skiff_snapshot::restore(cluster.connection(), &snapshot.clone().into()).await?;
        }
    }
    Ok(print(&format!(
        "restored {} objects\n",
        snapshot.object_count()
    ))?)
}

async fn import(running: &Running, secret_values: bool) -> Result<Snapshot> {
    let secrets = if secret_values {
        SecretValues::Copied
    } else {
        SecretValues::LeftOut
    };
    let cluster = running.connect(None).await?;
    let import = skiff_snapshot::import(cluster.connection(), cluster.namespace(), secrets).await?;

    for note in &import.notes {
        // The cluster's words must not steer the terminal.
        let _ = writeln!(std::io::stderr(), "{}", note.replace(char::is_control, " "));
    }
    Ok(import.snapshot.into())
}

pub(crate) fn read(file: &Path) -> Result<Snapshot> {
    let bytes = std::fs::read(file).map_err(anyhow::Error::from);
    let snapshot = bytes.and_then(|bytes| Ok(Snapshot::from_bytes(bytes)?));
    snapshot.map_err(|why| anyhow::anyhow!("cannot use {}: {why}", file.display()))
}

fn write(snapshot: &Snapshot, file: &Path) -> Result<()> {
    snapshot.write(file)?;
    Ok(print(&format!(
        "saved {} objects to {}\n",
        snapshot.object_count(),
        file.display()
    ))?)
}

impl Target {
    /// `None` if a running cluster is meant.
    fn offline(&self) -> Result<Option<Offline<'_>>> {
        let Some(backend) = self.store.backend(Duration::ZERO) else {
            // It would otherwise go to the current context, which was not meant.
            ensure!(
                self.store.is_unused(),
                "the flags of a store need --data-dir or --etcd-servers"
            );
            return Ok(None);
        };

        ensure!(
            !self.running.is_named(),
            "name a running cluster or a store, not both"
        );
        Ok(Some(Offline {
            backend,
            encryption_file: self.store.encryption_provider_config.as_deref(),
        }))
    }
}
