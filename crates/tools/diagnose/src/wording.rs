//! Makes text from the cluster fit to print, and words counts and lists.

use std::fmt::{Display, Write};

/// The text with every character that a terminal would act on, or that would reorder its line,
/// spelt out.
pub fn plain(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' | '\t' => out.push(' '),
            '\u{61c}'
            | '\u{200e}'
            | '\u{200f}'
            | '\u{2028}'..='\u{202e}'
            | '\u{2066}'..='\u{2069}' => {
                out.extend(c.escape_unicode());
            }
            _ if c.is_control() => out.extend(c.escape_default()),
            _ => out.push(c),
        }
    }

    out
}

/// Indented JSON in which the same characters are escapes.
pub fn json(value: &impl serde::Serialize) -> String {
    let mut out = String::new();
    let pretty = serde_json::to_string_pretty(value).unwrap_or_default();
    for c in pretty.chars() {
        if c < '\u{7f}' || plain(c.encode_utf8(&mut [0; 4])).starts_with(c) {
            out.push(c);
        } else {
            let _ = write!(out, "\\u{:04x}", c as u32);
        }
    }

    out + "\n"
}

/// Whether text is coloured.
#[derive(Clone, Copy, PartialEq)]
#[allow(missing_docs)]
pub enum Style {
    Plain,
    Coloured,
}

/// A colour or a weight.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Colour {
    Bold = 1,
    Faint = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
}

impl Style {
    /// The text as [`plain`] gives it, in that colour if text is coloured.
    pub fn paint(self, colour: Colour, text: &str) -> String {
        match self {
            Style::Plain => plain(text),
            Style::Coloured => format!("\x1b[{}m{}\x1b[0m", colour as u8, plain(text)),
        }
    }
}

/// Rows of equally many cells, in columns. The first row is the head.
pub fn table(rows: &[Vec<String>], style: Style) -> String {
    let plain_row = |row: &Vec<String>| row.iter().map(|cell| plain(cell)).collect();
    let rows: Vec<Vec<_>> = rows.iter().map(plain_row).collect();

    let columns = rows.first().map_or(0, Vec::len);
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..columns).filter_map(width).collect();

    let mut out = String::new();
    for (index, row) in rows.iter().enumerate() {
        let cells = row.iter().zip(&widths);
        let line: String = cells
            .map(|(cell, width)| format!("{cell:width$}   "))
            .collect();
        match index {
            0 => out += &style.paint(Colour::Faint, line.trim_end()),
            _ => out += line.trim_end(),
        }
        out += "\n";
    }
    out
}

/// Such as `1 pod` or `3 pods`.
pub fn count<N: Display>(number: N, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// The first few, and how many more there are.
pub fn some(items: impl IntoIterator<Item = impl Display>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<_> = items
        .by_ref()
        .take(most)
        .map(|item| item.to_string())
        .collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// At most `most` characters of it.
pub(crate) fn clipped(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

/// The texts of an answer's `Warning` headers, each of which is `299 - "TEXT"`.
pub(crate) fn warnings(headers: &http::HeaderMap) -> Vec<String> {
    let text = |header: &http::HeaderValue| {
        skiff_runtime::from_json(header.as_bytes().strip_prefix(b"299 - ")?).ok()
    };
    headers
        .get_all(http::header::WARNING)
        .iter()
        .filter_map(text)
        .collect()
}

/// What stands between the first `before` and the next `after`, or the end.
pub(crate) fn between<'t>(text: &'t str, before: &str, after: &str) -> Option<&'t str> {
    text.split_once(before)?.1.split(after).next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_terminal_would_act_on_is_spelt_out() {
        let text = "a\x1b[2J\u{9b}\r\n\u{202e}é\x7f";
        assert_eq!(plain(text), r"a\u{1b}[2J\u{9b}\r \u{202e}é\u{7f}");
        assert_eq!(json(&text), "\"a\\u001b[2J\\u009b\\r\\n\\u202eé\\u007f\"\n");
    }
}
