//! Refuses the YAML that our parser, which knows YAML 1.2, reads and Kubernetes' older one does not.

use granit_parser::{Marker, ScalarStyle, Scanner, Span, StrInput, TokenType};

use super::{error_at, options};
use crate::DecodeError;

/// The most characters from the start of a key to its colon.
pub(super) const MAX_KEY_LENGTH: usize = 1024;
/// Line breaks to Kubernetes, and ordinary characters to our parser.
pub(super) const SEPARATORS: [char; 2] = ['\u{2028}', '\u{2029}'];

/// Checks the first document of `text`.
pub(super) fn check(text: &str) -> Result<(), DecodeError> {
    let mut checker = Checker {
        text,
        ..Checker::default()
    };
    let mut has_begun = false;

    for token in Scanner::with_options(StrInput::new(text), options()) {
        // The parser reports what is no YAML at all.
        let Ok(token) = token else { break };
        let (span, token) = token.into_parts();
        let is_last = matches!(token, TokenType::DocumentEnd)
            || has_begun && token == TokenType::DocumentStart;
        has_begun |= matches!(token, TokenType::DocumentStart | TokenType::Scalar(..));

        checker
            .token(span, &token)
            .map_err(|why| error_at(span.start.line(), why))?;
        if is_last {
            break;
        }
    }
    Ok(())
}

/// Whether `text` has an escape that JSON allows and Kubernetes' YAML does not: `\/`, or half of a surrogate pair.
pub(super) fn has_json_only_escape(mut text: &str) -> bool {
    while let Some((_, escape)) = text.split_once('\\') {
        let unit = escape
            .strip_prefix('u')
            .and_then(|digits| u16::from_str_radix(digits.get(..4)?, 16).ok());
        if escape.starts_with('/') || matches!(unit, Some(0xd800..0xe000)) {
            return true;
        }
        text = escape.strip_prefix('\\').unwrap_or(escape);
    }
    false
}

#[derive(Default)]
struct Checker<'a> {
    text: &'a str,
    /// How many `[` and `{` are open.
    flow_depth: usize,
    /// The column of each open block collection.
    indents: Vec<usize>,
    /// Where the last content ended. What follows it is white space, comments and indicators.
    content_end: usize,
    /// If that content was a plain scalar, the column of its collection.
    plain_indent: Option<usize>,
    /// Where the last token started, if it was a scalar.
    scalar_start: Option<Marker>,
}

impl Checker<'_> {
    fn token(&mut self, span: Span, token: &TokenType) -> Result<(), &'static str> {
        let scalar_start = self.scalar_start.take();

        match token {
            TokenType::VersionDirective(1, 1) => {}
            TokenType::VersionDirective(..) => return Err("found incompatible YAML document"),
            TokenType::ReservedDirective(..) => return Err("found unknown directive name"),
            TokenType::BlockMappingStart | TokenType::BlockSequenceStart => {
                self.indents.push(span.start.col())
            }
            TokenType::BlockEnd => drop(self.indents.pop()),
            TokenType::FlowMappingStart | TokenType::FlowSequenceStart => {
                self.content(span)?;
                self.flow_depth += 1;
            }
            TokenType::FlowMappingEnd | TokenType::FlowSequenceEnd => {
                self.content(span)?;
                self.flow_depth = self.flow_depth.saturating_sub(1);
            }
            TokenType::Anchor(name) | TokenType::Alias(name) => {
                if !name
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
                {
                    return Err("the name of an anchor may hold only letters, digits, '-' and '_'");
                }
                self.content(span)?;
            }
            TokenType::Value if self.flow_depth > 0 => {
                let is_far = |key: Marker| {
                    key.line() != span.start.line()
                        || span.start.index() > key.index() + MAX_KEY_LENGTH
                };
                if scalar_start.is_some_and(is_far) {
                    return Err("a key and its ':' must be on one line, within 1024 characters");
                }
            }
            TokenType::Scalar(style, value) => self.scalar(span, *style, value)?,
            TokenType::Tag(..) | TokenType::DocumentEnd | TokenType::StreamEnd => {
                self.content(span)?
            }
            _ => {}
        }
        Ok(())
    }

    fn scalar(&mut self, span: Span, style: ScalarStyle, value: &str) -> Result<(), &'static str> {
        let is_quoted = matches!(style, ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted);
        if !is_quoted && value.contains(SEPARATORS) {
            return Err("a line or paragraph separator must be inside quotes");
        }

        if matches!(style, ScalarStyle::Literal | ScalarStyle::Folded) {
            // Its first lines may lie before its span, and a tab in them is text.
            self.content_end = span.start.byte_offset().unwrap_or_default();
        }
        self.content(span)?;
        self.scalar_start = Some(span.start);

        match style {
            ScalarStyle::DoubleQuoted
                if span.slice(self.text).is_some_and(has_json_only_escape) =>
            {
                Err("found unknown escape character")
            }
            ScalarStyle::Plain
                if self.flow_depth > 0 && (value.contains('?') || value.starts_with(':')) =>
            {
                Err("inside brackets, text that has a '?' or starts with ':' must be quoted")
            }
            ScalarStyle::Plain => {
                self.plain_indent = self.indents.last().copied();
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Outside brackets, no tab may come before a line's content, even if the line has none.
    fn content(&mut self, span: Span) -> Result<(), &'static str> {
        let Some(range) = span.byte_range() else {
            return Ok(());
        };
        let gap = self
            .text
            .get(self.content_end..range.start)
            .unwrap_or_default();
        let starts_mid_line = self.content_end > 0;
        let mut plain_indent = self.plain_indent.take();
        self.content_end = range.end;
        if self.flow_depth > 0 {
            return Ok(());
        }

        for (number, line) in gap.split('\n').enumerate() {
            let (blanks, comment) = line
                .split_once('#')
                .map_or((line, None), |(blanks, rest)| (blanks, Some(rest)));
            if let Some((before, _)) = blanks
                .split_once('\t')
                .filter(|_| number > 0 || !starts_mid_line)
            {
                // Where a plain scalar could go on, the tab counts as a part of it.
                let could_go_on = before.trim().is_empty()
                    && plain_indent.is_some_and(|indent| before.len() > indent);
                if !could_go_on {
                    return Err("found a tab character before it, where only spaces may indent");
                }
            }
            plain_indent = plain_indent.filter(|_| comment.is_none());
        }
        Ok(())
    }
}
