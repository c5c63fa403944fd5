//! Rewrites the links in a proxied page, so that they lead through the proxy too.

use std::io::Read;
use std::ops::Range;

use flate2::read::GzDecoder;
use futures::{StreamExt, stream};
use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, Tokenizer};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http_body_util::{BodyExt, Either, Full};

use crate::web::reply::{self, Response};

/// A longer page is passed on as it is.
const MAX_PAGE_BYTES: usize = 4 << 20;

/// Each attribute that holds a URL, and the elements in which it does.
const LINKS: [(&str, &str); 15] = [
    ("action", "form"),
    ("background", "body"),
    ("cite", "blockquote del ins q"),
    ("classid", "object"),
    ("codebase", "applet object"),
    ("data", "object"),
    ("formaction", "button input"),
    ("href", "a area base link"),
    ("icon", "command"),
    ("longdesc", "frame iframe img"),
    ("manifest", "html"),
    ("poster", "video"),
    ("profile", "head"),
    (
        "src",
        "audio embed frame iframe img input script source video",
    ),
    ("usemap", "img input object"),
];

/// `relocate` gives a link's new text, if it needs one.
pub(super) async fn rewrite(
    response: Response,
    relocate: impl Fn(&str) -> Option<String>,
) -> Response {
    let headers = response.headers();
    let header = |name| {
        let value = headers.get(name);
        value.and_then(|it| it.to_str().ok()).unwrap_or_default()
    };
    let is_page = header(CONTENT_TYPE).split(';').next().map(str::trim) == Some("text/html");
    let is_gzipped = match header(CONTENT_ENCODING) {
        "" if is_page => false,
        "gzip" if is_page => true,
        _ => return response,
    };

    let (mut parts, body) = response.into_parts();
    let mut rest = body.into_data_stream();
    let mut received = Vec::new();
    while let Some(chunk) = rest.next().await {
        match chunk {
            Ok(chunk) if received.len() + chunk.len() <= MAX_PAGE_BYTES => received.extend(chunk),
            chunk => {
                let so_far = stream::iter([Ok(received.into()), chunk]);
                return Response::from_parts(parts, reply::try_streamed(so_far.chain(rest)));
            }
        }
    }

    let page = if is_gzipped {
        gunzip(&received)
    } else {
        Some(received.clone())
    };
    // The answer to HEAD has the headers of a page, and no body.
    if let Some(page) = page.filter(|page| !page.is_empty()) {
        received = with_links_replaced(&page, relocate);
        parts.headers.remove(CONTENT_ENCODING);
        parts.headers.remove(CONTENT_LENGTH);
    }
    Response::from_parts(parts, Either::Left(Full::from(received)))
}

fn gunzip(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut page = Vec::new();
    let mut limited = GzDecoder::new(bytes).take(MAX_PAGE_BYTES as u64);
    limited.read_to_end(&mut page).ok()?;
    (page.len() < MAX_PAGE_BYTES).then_some(page)
}

fn with_links_replaced(page: &[u8], relocate: impl Fn(&str) -> Option<String>) -> Vec<u8> {
    let mut rewritten = Vec::with_capacity(page.len());
    let mut copied = 0;
    for link in links(page) {
        let text = page.get(link.clone()).map(str::from_utf8);
        if let Some(Ok(text)) = text
            && let Some(before) = page.get(copied..link.start)
            && let Some(new) = relocate(text)
        {
            rewritten.extend(before);
            rewritten.extend(new.as_bytes());
            copied = link.end;
        }
    }

    rewritten.extend(&page[copied..]);
    rewritten
}

/// Where they stand in the page.
fn links(page: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut element = Vec::new();
    let mut is_link = false;
    let mut emitter = CallbackEmitter::new(move |event: CallbackEvent<'_>, span: Span<usize>| {
        match event {
            CallbackEvent::OpenStartTag { name } => element = name.to_vec(),
            CallbackEvent::AttributeName { name } => is_link = holds_url(&element, name),
            CallbackEvent::AttributeValue { .. } if is_link => return Some(span.start..span.end),
            _ => {}
        }
        None
    });

    // So that what looks like a tag inside a script is none.
    emitter.naively_switch_states(true);
    Tokenizer::new_with_emitter(page, emitter).flatten()
}

fn holds_url(element: &[u8], attribute: &[u8]) -> bool {
    LINKS.iter().any(|(name, elements)| {
        name.as_bytes() == attribute && elements.split(' ').any(|it| it.as_bytes() == element)
    })
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    async fn rewritten(response: Response) -> Vec<u8> {
        let response = rewrite(response, |link| Some(format!("/p{link}"))).await;
        let body = response.into_body().collect().await.unwrap();
        body.to_bytes().into()
    }

    #[tokio::test]
    async fn only_the_links_of_a_page_change() {
        let page = r#"<A title="/a" HREF="/b?c&amp;d">/e</A><img src=/f><p src='/g'><q cite='/h'>
            <script>"<a href='/i'>"</script><!-- <a href="/j"> -->"#;
        let expected = page
            .replace("/b", "/p/b")
            .replace("/f", "/p/f")
            .replace("/h", "/p/h");

        let plain = reply::bytes(200, "text/html; charset=utf-8", page);
        assert_eq!(String::from_utf8(rewritten(plain).await).unwrap(), expected);

        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        encoder.write_all(page.as_bytes()).unwrap();
        let mut gzipped = reply::bytes(200, "text/html", encoder.finish().unwrap());
        let gzip = "gzip".try_into().unwrap();
        gzipped.headers_mut().insert(CONTENT_ENCODING, gzip);
        assert_eq!(rewritten(gzipped).await, expected.as_bytes());
    }

    #[tokio::test]
    async fn other_text_and_a_very_long_page_are_passed_on() {
        let link = r#"<a href="/a">"#;
        let long = link.repeat(MAX_PAGE_BYTES / 10);

        for (media_type, body) in [("text/plain", link), ("text/html", &long)] {
            let response = reply::bytes(200, media_type, body.to_owned());
            assert!(rewritten(response).await == body.as_bytes(), "{media_type}");
        }
    }
}
