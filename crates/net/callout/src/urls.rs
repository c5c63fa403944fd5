//! Reads URLs, and makes request paths of them, as Go does.

use http::Uri;
use percent_encoding::{
    AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, percent_encode, utf8_percent_encode,
};

/// Go takes these unescaped in a URL, and [`Uri`] does not.
const UNESCAPED_BY_PEOPLE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

const ESCAPED_IN_A_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~')
    .remove(b'$')
    .remove(b'&')
    .remove(b'+')
    .remove(b',')
    .remove(b':')
    .remove(b';')
    .remove(b'=')
    .remove(b'@');

pub(crate) fn parse(url: &str) -> Option<Uri> {
    utf8_percent_encode(url, UNESCAPED_BY_PEOPLE)
        .to_string()
        .parse()
        .ok()
}

/// Without empty segments, `.`, `..` or a final slash. envtest depends on this: it registers `https://host//path`.
pub(crate) fn clean_path(path: &str) -> String {
    let decoded: Vec<u8> = percent_decode_str(path).collect();
    let segments = decoded
        .split(|byte| *byte == b'/')
        .filter(|segment| !segment.is_empty())
        .map(|segment| percent_encode(segment, ESCAPED_IN_A_SEGMENT).to_string());

    format!("/{}", without_dots(segments).join("/"))
}

/// Where a `Location` leads that answered a request for `target` on `server`.
pub(crate) fn resolve(server: &Uri, target: &str, location: &str) -> Option<Uri> {
    let scheme = server.scheme_str()?;
    let authority = server.authority()?;
    let path = target.split('?').next()?;
    let has_scheme = location.split(['/', '?', '#']).next()?.contains(':');

    let url = parse(&match location.as_bytes() {
        _ if has_scheme => location.to_owned(),
        [b'/', b'/', ..] => format!("{scheme}:{location}"),
        [b'/', ..] => format!("{scheme}://{authority}{location}"),
        [b'?', ..] => format!("{scheme}://{authority}{path}{location}"),
        _ => format!(
            "{scheme}://{authority}{}/{location}",
            path.rsplit_once('/')?.0
        ),
    })?;

    let path = without_dots(url.path().split('/').skip(1)).join("/");
    let query = url
        .query()
        .map(|query| format!("?{query}"))
        .unwrap_or_default();
    parse(&format!(
        "{}://{}/{path}{query}",
        url.scheme_str()?,
        url.authority()?
    ))
}

fn without_dots<S: AsRef<str>>(segments: impl Iterator<Item = S>) -> Vec<S> {
    let mut kept = Vec::new();
    for segment in segments {
        match segment.as_ref() {
            "." => {}
            ".." => drop(kept.pop()),
            _ => kept.push(segment),
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_cleaned_and_escaped_anew() {
        let cases = [
            ("https://h", "/"),
            ("https://h//mutate-x", "/mutate-x"),
            ("https://h/a//b/", "/a/b"),
            ("https://h/a/./b/../c", "/a/c"),
            ("https://h/../../a", "/a"),
            ("https://h/a%20b/c d/é", "/a%20b/c%20d/%C3%A9"),
            ("https://h/a%2Fb/%41:b%3F", "/a/b/A:b%3F"),
        ];
        for (url, want) in cases {
            assert_eq!(clean_path(parse(url).unwrap().path()), want, "{url}");
        }
    }

    #[test]
    fn a_location_is_read_from_where_the_request_went() {
        let cases = [
            ("/c/", "https://h:1/c/"),
            ("c?x=a:b", "https://h:1/a/c?x=a:b"),
            ("../c", "https://h:1/c"),
            ("?x=1", "https://h:1/a/b?x=1"),
            ("//other/c", "https://other/c"),
            ("http://other:2", "http://other:2/"),
        ];
        for (location, want) in cases {
            let url = resolve(
                &parse("https://h:1/first").unwrap(),
                "/a/b?timeout=1s",
                location,
            );
            assert_eq!(url.unwrap().to_string(), want, "{location}");
        }
    }
}
