//! `skiff trace`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use skiff_diagnose::{Conflicts, Follower, Manifests, Printer, Subject, Timeline};
use tokio_util::sync::CancellationToken;

use crate::flags::duration;
use crate::why::{Client, Output, print, style};

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// KIND/NAME or KIND NAME, such as deploy/web: show its latest change.
    #[arg(
        value_name = "OBJECT",
        required_unless_present = "filename",
        conflicts_with = "filename"
    )]
    object: Vec<String>,
    /// Apply this file or folder, or with - standard input, and follow it; may be repeated.
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// Take over the fields that others have set, as kubectl does with this flag.
    #[arg(long, conflicts_with = "object")]
    force_conflicts: bool,
    /// How long -f follows.
    #[arg(long, default_value = "5m", value_parser = duration, conflicts_with = "object", value_name = "DURATION")]
    timeout: Duration,
    /// Print every write and every step, also those that repeat others.
    #[arg(long)]
    all: bool,
    /// Write a page with a waterfall to this file; without a file, print the page instead of the text.
    #[arg(long, num_args = 0..=1, default_missing_value = "-", value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    client: Client,
}

pub(crate) async fn run(flags: Flags, stop: CancellationToken) -> Result<ExitCode> {
    let prints_page = flags.html.as_deref() == Some(Path::new("-"));
    ensure!(
        !prints_page || flags.client.output == Output::Text,
        "-o json and --html both want to print; give --html a file"
    );
    let page_file = flags.html.as_deref().filter(|_| !prints_page);
    if let Some(folder) = page_file.and_then(Path::parent) {
        ensure!(
            Path::new(".").join(folder).is_dir(),
            "there is no folder {}; check --html",
            folder.display()
        );
    }
    let mut printer = (!prints_page && flags.client.output == Output::Text)
        .then(|| Printer::new(style(), flags.all));
    let mut timeline = Timeline::default();
    let cluster = flags.client.connect().await?;
    let work = async {
        if let Some(subject) = Subject::parse(&flags.object)? {
            timeline = skiff_diagnose::trace(&cluster, &subject).await?;
            return Ok(());
        }
        let manifests = Manifests::read(&flags.filename, flags.client.namespace.as_deref())?;
        let conflicts = if flags.force_conflicts {
            Conflicts::Force
        } else {
            Conflicts::Refuse
        };
        let grown = |timeline: &Timeline| {
            printer
                .iter_mut()
                .for_each(|printer| _ = print(&printer.more(timeline)))
        };
        Follower {
            cluster: &cluster,
            conflicts,
            timeout: flags.timeout,
        }
        .follow(&manifests, &mut timeline, grown)
        .await
    };
    let outcome = stop.run_until_cancelled(work).await;
    // What was seen before an interruption or a failure is worth having.
    if !timeline.is_empty() {
        print(&match &mut printer {
            Some(printer) => printer.rest(&timeline),
            None if prints_page => timeline.html(),
            None => timeline.json(),
        })?;
        if let Some(path) = page_file {
            std::fs::write(path, timeline.html())
                .map_err(|error| anyhow!("cannot write {}: {error}", path.display()))?;
        }
    }
    outcome.context("interrupted")??;
    Ok(if timeline.succeeded() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
