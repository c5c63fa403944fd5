//! `skiff clock`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use http::{Method, Request};
use serde_json::Value;
use skiff_apiserver::CLOCK_PATH;
use skiff_runtime::Connection;

use crate::flags::duration;
use crate::terminal::{Output, print};

/// An answer starts at once, unless it waits for another advance, and the server gives that a minute.
const PATIENCE: Duration = Duration::from_secs(70);

/// Why no command that runs one component takes `--enable-clock`.
pub(crate) const NEEDS_ONE_PROCESS: &str = "the clock can be advanced only where all components run in one process, because it must see their timers; use `skiff up --enable-clock` or `skiff run --enable-clock`";

#[derive(clap::Args)]
pub(crate) struct Flags {
    #[command(subcommand)]
    command: Option<Command>,
    /// The form of the output.
    #[arg(
        short,
        long,
        global = true,
        default_value = "text",
        value_name = "FORMAT"
    )]
    output: Output,
    #[command(flatten)]
    cluster: super::fault::Cluster,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Let time pass, and return when all that is due has happened, in order.
    #[command(after_help = "Example:\n  skiff clock advance 24h")]
    Advance {
        /// Such as 90s, 1h30m or 168h.
        #[arg(value_parser = duration)]
        duration: Duration,
    },
    /// Wait until the controllers, the scheduler and the nodes have nothing left to do.
    #[command(after_help = "Example:\n  skiff clock settle")]
    Settle,
}

pub(crate) async fn run(flags: Flags) -> Result<()> {
    let connection = flags.cluster.connect().await?;
    let (method, path) = match flags.command {
        None => (Method::GET, CLOCK_PATH.into()),
        Some(Command::Settle) => (Method::POST, CLOCK_PATH.into()),
        Some(Command::Advance { duration }) => (
            Method::POST,
            format!("{CLOCK_PATH}?advance={}s", duration.as_secs_f64()),
        ),
    };
    let reading = call(&connection, method, &path).await?;

    let now = reading["now"].as_str().context("the answer has no time")?;
    let text = match flags.output {
        Output::Json => format!("{reading:#}\n"),
        Output::Text => format!("{now}\n"),
    };
    Ok(print(&text)?)
}

async fn call(connection: &Connection, method: Method, path: &str) -> Result<Value> {
    let request = Request::builder()
        .method(method)
        .uri(path)
        .body(Default::default())?;
    let response = match connection.open(request, PATIENCE).await {
        Err(error) if matches!(error.code(), Some(404 | 405)) => {
            bail!("this cluster's clock is off: {NEEDS_ONE_PROCESS}")
        }
        response => response?,
    };

    let body = response.into_body().read_all().await;
    let body = body.context("the cluster stopped before it had settled")?;
    serde_json::from_slice(&body).context("the answer has no time")
}
