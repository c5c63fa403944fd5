//! Pictures as one HTML page. Each part is a row, in which each picture has a column.

mod charts;
mod nodes;
#[cfg(test)]
mod tests;

use std::fmt::Write;

use skiff_meta::time::{self, Timestamp};
use skiff_runtime::Time;

use self::charts::Scales;
pub(super) use self::nodes::card;
use super::{Cause, Group, Picture, amount};
use crate::html::{self, escaped};
use crate::wording::count;

pub(super) const STYLE: &str = include_str!("page.css");
/// Further ones are only counted, so that the page stays quick.
const MOST_CAUSES: usize = 20;
const MOST_NOTES: usize = 20;
/// The first notes say what the picture lacks, which a reader must know before its figures.
const NOTES_ON_TOP: usize = 2;

/// Whether pods and nodes lead to pages of their own, which only a server can give.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Links {
    None,
    /// The way from this page to the first one, such as `../`.
    Under(&'static str),
}

/// A heading, and what stands under it for one picture.
type Part<'p> = (&'p str, &'p dyn Fn(&Picture) -> String);

/// One self-contained page, with the pictures side by side.
pub fn page(title: &str, pictures: &[Picture]) -> String {
    html::document(title, STYLE, &body(pictures, Links::None))
}

pub(super) fn body(pictures: &[Picture], links: Links) -> String {
    let scales = Scales::of(pictures);
    let parts: [Part; 7] = [
        ("", &summary),
        ("Nodes", &|picture| nodes::by_zone(picture, links)),
        ("Pending pods", &|picture| nodes::pending(picture, links)),
        ("Causes", &causes),
        ("Over time", &|picture| charts::all(picture, &scales)),
        ("Headroom", &headroom),
        ("", &notes),
    ];

    let mut out = format!("<main style=\"--pictures:{}\">\n", pictures.len().max(1));
    for (heading, render) in parts {
        let columns: Vec<_> = pictures.iter().map(render).collect();
        if columns.iter().all(String::is_empty) {
            continue;
        }

        for (picture, column) in pictures.iter().zip(columns) {
            out += "<section>";
            if !heading.is_empty() {
                let title = escaped(&picture.title);
                let _ = writeln!(out, "<h2>{heading} <small>{title}</small></h2>");
            }
            match column.is_empty() && !heading.is_empty() {
                true => out += "<p class=\"note\">None.</p>",
                false => out += &column,
            }
            out += "</section>\n";
        }
    }
    out + "</main>\n"
}

fn summary(picture: &Picture) -> String {
    let mut out = String::new();
    if !picture.title.is_empty() {
        let _ = writeln!(out, "<h2 class=\"title\">{}</h2>", escaped(&picture.title));
    }
    if let Some(verdict) = &picture.verdict {
        let class = if verdict.is_good { "good" } else { "bad" };
        let text = escaped(&verdict.text);
        let _ = writeln!(out, "<p class=\"verdict {class}\">{text}</p>");
    }

    let _ = writeln!(
        out,
        "<p class=\"summary\">{} <small>at {}</small></p>",
        picture.summary(),
        moment(picture.time),
    );

    let notes = picture.notes.iter().take(NOTES_ON_TOP);
    out.extend(notes.map(|note| html::note(note)));
    out
}

/// As objects give it.
pub(super) fn moment(time: Time) -> String {
    Timestamp::from_second(time.0).map_or(String::new(), time::format)
}

fn causes(picture: &Picture) -> String {
    let shown = picture.causes.iter().take(MOST_CAUSES);
    shown.map(cause).collect::<String>() + &more(picture.causes.len(), MOST_CAUSES, "cause")
}

fn cause(cause: &Cause) -> String {
    let (class, role) = match cause {
        Cause { underway: true, .. } => ("warn", ", under way"),
        Cause { symptom: true, .. } => ("off", ", a consequence"),
        _ => ("bad", ""),
    };

    let mut out = format!(
        "<article class=\"cause {class}\"><h3>{} <small>{}{role}</small></h3>\
         <dl><dt>at<dd>{}<dt>why<dd>{}",
        escaped(&cause.reason),
        escaped(&cause.phase),
        escaped(&cause.at),
        escaped(&cause.detail),
    );
    if let Some(fix) = &cause.fix {
        let _ = write!(out, "<dt>fix<dd>{}", escaped(fix));
    }
    out + "</dl></article>\n"
}

fn headroom(picture: &Picture) -> String {
    if picture.headroom.cluster.ready_nodes == 0 {
        return String::new();
    }

    let resources = picture.headroom.resources();
    let mut out = String::from("<div class=\"wide\"><table><tr><th><th>nodes");
    out.extend(
        resources
            .iter()
            .map(|name| format!("<th>{}", escaped(name))),
    );

    for (name, group) in picture.headroom.rows() {
        let name = escaped(&name);
        let _ = write!(
            out,
            "\n<tr><th>{name}<td>{}/{}",
            group.ready_nodes, group.nodes
        );
        out.extend(resources.iter().map(|resource| room(group, resource)));
    }
    out + "</table></div>\n<p class=\"note\">What is requested and what is free, on the nodes that \
           are ready and not cordoned.</p>\n"
}

fn room(group: &Group, resource: &str) -> String {
    let Some(room) = group.resources.get(resource) else {
        return "<td>-".into();
    };

    format!(
        "<td title=\"{} of {} requested; at most {} free on one node\">{}{}% <small>{} free</small>",
        amount(resource, room.requested),
        amount(resource, room.allocatable),
        amount(resource, room.largest_free),
        gauge(room.percent()),
        room.percent(),
        amount(resource, room.free),
    )
}

/// The class that colours what is so many percent full.
fn level(percent: i64) -> &'static str {
    match percent {
        ..75 => "roomy",
        75..90 => "tight",
        90.. => "full",
    }
}

fn gauge(percent: i64) -> String {
    let level = level(percent);
    format!("<i class=\"gauge {level}\" style=\"--fill:{percent}%\"></i>")
}

fn notes(picture: &Picture) -> String {
    let shown = picture.notes.iter().take(MOST_NOTES).skip(NOTES_ON_TOP);
    let shown: String = shown.map(|note| html::note(note)).collect();
    shown + &more(picture.notes.len(), MOST_NOTES, "note")
}

/// Says how many of `length` things were left out.
fn more(length: usize, most: usize, noun: &str) -> String {
    match length.saturating_sub(most) {
        0 => String::new(),
        rest => format!(
            "<p class=\"note\">And {}.</p>\n",
            count(rest, &format!("more {noun}"))
        ),
    }
}
