//! The log, on standard error.

use std::io::{IsTerminal, Write};
use std::sync::OnceLock;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Flags {
    /// Log more: debug messages from 4 up.
    #[arg(
        short = 'v',
        long = "v",
        global = true,
        default_value_t = 0,
        value_name = "LEVEL"
    )]
    verbosity: u32,
    /// Log lines of text, or a JSON object on each line.
    #[arg(long, global = true, value_enum, default_value_t = Format::Text, value_name = "FORMAT")]
    logging_format: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

static FORMAT: OnceLock<Format> = OnceLock::new();

/// Words for a person, without a log line's time and level. In a JSON log they are one entry.
pub(crate) fn tell(text: &str) {
    match FORMAT.get() {
        Some(Format::Json) => tracing::info!("{text}"),
        _ => _ = writeln!(std::io::stderr(), "{text}"),
    }
}

impl Flags {
    pub(crate) fn start(&self, usual: Level) {
        FORMAT.get_or_init(|| self.logging_format);
        let level = match self.verbosity {
            0 => usual,
            1..4 => Level::INFO,
            4.. => Level::DEBUG,
        };

        let log = tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_target(false);
        let log = match self.logging_format {
            Format::Text => log.with_ansi(std::io::stderr().is_terminal()).boxed(),
            Format::Json => log.json().flatten_event(true).boxed(),
        };

        tracing_subscriber::registry()
            .with(log)
            .with(
                Targets::new()
                    .with_target("skiff", level)
                    .with_default(Level::ERROR),
            )
            .init();
    }

    /// Says why the process ends.
    #[allow(clippy::print_stderr)]
    pub(crate) fn fail(&self, error: &anyhow::Error) {
        match self.logging_format {
            Format::Text => eprintln!("skiff: {error}"),
            Format::Json => tracing::error!("{error}"),
        }
    }
}
