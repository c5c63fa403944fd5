//! What every page has in common: its frame, its colours, and text that stays text.
//!
//! A page has no script and loads nothing, so it is the same in a mail, as an artifact of CI and
//! under `skiff view`.

use crate::{Diagnosis, Health, Style, plain};

/// The Content-Security-Policy of every page.
pub(crate) const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";

/// A whole page. `title` is text, and `body` is markup.
pub(crate) fn document(title: &str, style: &str, body: &str) -> String {
    let title = escaped(title);
    let common = include_str!("html.css");
    format!(
        "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <meta name=\"viewport\" content=\"width=device-width\"><title>{title}</title>\n\
         <style>{common}{style}</style>\n<body><h1>{title}</h1>\n{body}</body></html>\n"
    )
}

/// Text that stays text, also inside an attribute.
pub(crate) fn escaped(text: &str) -> String {
    plain(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

pub(crate) fn note(text: &str) -> String {
    format!("<p class=\"note\">Note: {}</p>\n", escaped(text))
}

/// What `skiff why` prints.
pub(crate) fn diagnosis(diagnosis: &Diagnosis) -> String {
    let text = diagnosis.text(Style::Plain);
    let lines: Vec<_> = text.lines().map(escaped).collect();
    let class = match diagnosis.health {
        Health::Healthy => " class=\"healthy\"",
        _ => "",
    };
    format!("<pre{class}>{}</pre>\n", lines.join("\n"))
}

/// The least of 1, 2, 5, 10, 20 and so on, or of their tenths, that is at least `rough`.
pub(crate) fn round_step(rough: f64) -> f64 {
    let power = 10f64.powf(rough.log10().floor());
    [1.0, 2.0, 5.0]
        .map(|factor| factor * power)
        .into_iter()
        .find(|step| *step >= rough)
        .unwrap_or(10.0 * power)
}
