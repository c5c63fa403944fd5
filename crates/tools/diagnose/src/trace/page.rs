//! A timeline as one HTML page with a waterfall. It has no script and loads nothing.

use std::collections::HashMap;
use std::fmt::Write;

use super::text::short;
use super::timeline::{Entry, Timeline, duration};
use crate::html::{self, escaped, round_step};
use crate::wording::{count, some};

/// Further objects are only counted, so that the page stays quick.
const MOST_OBJECTS: usize = 200;
/// For each object. Its last row is always among them.
const MOST_ROWS: usize = 60;
const ACTORS: [&str; 3] = ["controller", "scheduler", "kubelet"];

impl Timeline {
    /// The whole page.
    pub fn html(&self) -> String {
        let title = format!("Trace of {}", some(&self.objects, 4));
        let (step, ticks) = axis(self.end());
        let span = step * ticks as f64;
        let mut out = format!(
            "<p class=\"summary\">{}</p>\n<p class=\"legend\">{} <b class=\"client\">request</b>",
            escaped(&self.summary()),
            escaped(&self.started),
        );

        out.extend(ACTORS.map(|actor| format!(" <b class=\"{actor}\">{actor}</b>")));
        out += " <b class=\"ready\">Ready</b> <b class=\"fault\">refusal or warning</b> Open a row for its steps.</p>\n";
        out.extend(self.refusals.iter().map(|it| {
            format!(
                "<p class=\"note fault\">The server said: {}</p>\n",
                escaped(it)
            )
        }));

        out.extend(self.notes.iter().map(|it| html::note(it)));
        out.extend(self.diagnosis.iter().map(html::diagnosis));

        write_axis(step, ticks, &mut out);
        let groups = self.by_object();
        groups
            .iter()
            .take(MOST_OBJECTS)
            .for_each(|entries| section(entries, span, &mut out));

        if groups.len() > MOST_OBJECTS {
            let _ = writeln!(
                out,
                "<p class=\"note\">-o json has {}.</p>",
                count(groups.len() - MOST_OBJECTS, "more object")
            );
        }

        out += "</main>";
        html::document(&title, include_str!("page.css"), &out)
    }

    /// In the order in which the objects came up.
    fn by_object(&self) -> Vec<Vec<&Entry>> {
        let mut groups = Vec::<Vec<_>>::new();
        let mut places = HashMap::new();
        for entry in &self.entries {
            let place = *places.entry(&entry.object).or_insert(groups.len());
            groups.resize_with(groups.len().max(place + 1), Vec::new);
            groups[place].push(entry);
        }
        groups
    }
}

/// A round distance between ticks, and how many of them cover `end`.
fn axis(end: f64) -> (f64, usize) {
    let step = round_step(end.max(0.01) / 6.0);
    (step, (end / step) as usize + 1)
}

/// The head of the table, with the scale.
fn write_axis(step: f64, ticks: usize, out: &mut String) {
    let _ = write!(out, "<main style=\"--ticks:{ticks}\">");
    *out += "<div class=\"row head\"><span>At, ms</span><span>Took</span><span>Who</span><span>What</span><span class=\"axis\">";
    let label = |ms: f64| {
        if step < 1000.0 {
            format!("{} ms", (ms * 1000.0).round() / 1000.0)
        } else {
            format!("{} s", ms / 1000.0)
        }
    };
    out.extend((0..ticks).map(|tick| format!("<i>{}</i>", label(step * tick as f64))));
    *out += "</span></div>\n";
}

fn bar(from: f64, took: f64, span: f64) -> String {
    format!(
        "<i class=\"bar\" style=\"left:{:.2}%;width:{:.2}%\"></i>",
        100.0 * from / span,
        100.0 * took / span
    )
}

fn section(entries: &[&Entry], span: f64, out: &mut String) {
    let from = entries[0].at_ms;
    let to = entries.iter().map(|entry| entry.end()).fold(0.0, f64::max);
    let _ = writeln!(
        out,
        "<section><div class=\"row object\"><h2>{} <small>{}</small></h2><span class=\"lane\">{}</span></div>",
        escaped(&entries[0].object),
        duration(to - from),
        bar(from, to - from, span)
    );

    for (index, entry) in entries.iter().enumerate() {
        if index < MOST_ROWS - 1 || index + 1 == entries.len() {
            row(entry, span, out);
        } else if index == MOST_ROWS - 1 {
            let _ = writeln!(
                out,
                "<p class=\"note\">-o json has {}.</p>",
                count(entries.len() - MOST_ROWS, "more row")
            );
        }
    }

    *out += "</section>\n";
}

fn row(entry: &Entry, span: f64, out: &mut String) {
    let actor = short(&entry.actor);
    let class = match ACTORS.into_iter().find(|known| *known == actor) {
        _ if entry.is_fault() => "fault",
        _ if entry.makes_ready() => "ready",
        Some(known) => known,
        None => {
            if entry.is_request {
                "client"
            } else {
                "other"
            }
        }
    };

    let cells = format!(
        "<span>{:.3}</span><span>{}</span><span title=\"{}\">{}</span><span><em>{}</em> {}</span><span class=\"lane\">{}</span>",
        entry.at_ms,
        entry
            .took_ms
            .map(|took| format!("{took:.3}"))
            .unwrap_or_default(),
        escaped(&entry.user),
        escaped(actor),
        escaped(entry.action()),
        escaped(&entry.detail),
        bar(entry.at_ms, entry.took_ms.unwrap_or(0.0), span)
    );

    if entry.steps.is_empty() && entry.fields.is_empty() {
        let _ = writeln!(out, "<div class=\"row {class}\">{cells}</div>");
        return;
    }

    let open = if entry.is_request { " open" } else { "" };
    let _ = writeln!(
        out,
        "<details class=\"{class}\"{open}><summary class=\"row\">{cells}</summary>"
    );
    for step in &entry.steps {
        let mood = if step.refused {
            " fault"
        } else if step.fields.is_empty() {
            ""
        } else {
            " changed"
        };

        let _ = writeln!(
            out,
            "<div class=\"row step{mood}\"><span>{:.3}</span><span>{:.3}</span><span></span><span><em>{}</em> {}</span><span class=\"lane\">{}</span></div>",
            entry.at_ms + step.after_ms,
            step.took_ms,
            escaped(&step.title()),
            escaped(&step.detail),
            bar(entry.at_ms + step.after_ms, step.took_ms, span)
        );
    }

    if !entry.fields.is_empty() {
        let fields: Vec<_> = entry
            .fields
            .iter()
            .map(|field| format!("<code>{}</code>", escaped(field)))
            .collect();
        let _ = writeln!(
            out,
            "<div class=\"row step fields\"><span>{}</span></div>",
            fields.join(" ")
        );
    }

    *out += "</details>\n";
}
