//! `skiff trace`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use skiff_diagnose::{Cluster, Conflicts, Follower, Manifests, Printer, Subject, Timeline};
use tokio_util::sync::CancellationToken;

use crate::flags::target::Client;
use crate::flags::{check_folder_of, duration};
use crate::terminal::{Output, print, style};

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
    let wants_text = flags.client.output == Output::Text;
    ensure!(
        !prints_page || wants_text,
        "-o json and --html both want to print; give --html a file"
    );
    let page_file = flags.html.as_deref().filter(|_| !prints_page);
    check_folder_of("html", page_file)?;

    let cluster = flags.client.connect().await?;
    let mut printer = (wants_text && !prints_page).then(|| Printer::new(style(), flags.all));
    let mut timeline = Timeline::default();
    let work = trace(&flags, &cluster, &mut timeline, printer.as_mut());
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

/// Fills `timeline` with an object's latest change, or with what follows from applying files.
async fn trace(
    flags: &Flags,
    cluster: &Cluster,
    timeline: &mut Timeline,
    mut printer: Option<&mut Printer>,
) -> Result<()> {
    if let Some(subject) = Subject::parse(&flags.object)? {
        *timeline = skiff_diagnose::trace(cluster, &subject).await?;
        return Ok(());
    }

    let manifests = Manifests::read(&flags.filename, flags.client.namespace.as_deref())?;
    let conflicts = if flags.force_conflicts {
        Conflicts::Force
    } else {
        Conflicts::Refuse
    };
    let follower = Follower {
        cluster,
        conflicts,
        timeout: flags.timeout,
    };
    let print_news = |timeline: &Timeline| {
        if let Some(printer) = &mut printer {
            let _ = print(&printer.more(timeline));
        }
    };
    Ok(follower.follow(&manifests, timeline, print_news).await?)
}
