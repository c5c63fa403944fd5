//! What commands print.

use std::io::{IsTerminal, Write};

use skiff_diagnose::Style;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Output {
    Text,
    Json,
}

pub(crate) fn style() -> Style {
    let is_wanted = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    if is_wanted && std::io::stdout().is_terminal() {
        Style::Coloured
    } else {
        Style::Plain
    }
}

/// A reader that has had enough, such as `head`, is no error.
pub(crate) fn print(text: &str) -> std::io::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// Quotes a path for a line that is meant to be pasted into a shell.
pub(crate) fn shell_word(text: &str) -> String {
    if text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
    {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}
