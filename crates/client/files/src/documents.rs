//! Finds where each document of a JSON or YAML file stands.

use serde::de::IgnoredAny;

pub(crate) type Span = std::ops::Range<usize>;

/// Values that follow one another, as jq writes them.
pub(crate) fn json_documents(text: &str) -> serde_json::Result<Vec<Span>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut spans = Vec::new();
    loop {
        let start = text.len() - text[values.byte_offset()..].trim_start().len();
        let Some(IgnoredAny) = values.next().transpose()? else {
            return Ok(spans);
        };
        spans.push(start..values.byte_offset());
    }
}

/// Each begins at its first line that is neither blank nor a comment.
pub(crate) fn yaml_documents(text: &str) -> Vec<Span> {
    let mut spans = Vec::new();
    let mut start = None;
    let mut offset = 0;

    for line in text.split_inclusive('\n') {
        // Files that were joined keep their byte order marks.
        let mut rest = line.trim_start_matches('\u{feff}');
        let after_marker = rest.strip_prefix("---").or(rest.strip_prefix("..."));
        if let Some(after) =
            after_marker.filter(|after| after.chars().next().is_none_or(char::is_whitespace))
        {
            spans.extend(start.take().map(|start| start..offset));
            rest = after;
        }

        offset += line.len();
        if !rest.starts_with('%')
            && rest
                .trim_start()
                .chars()
                .next()
                .is_some_and(|first| first != '#')
        {
            start.get_or_insert(offset - rest.len());
        }
    }

    spans.extend(start.map(|start| start..offset));
    spans
}
