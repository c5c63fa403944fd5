//! Compresses large replies for clients that accept gzip.

use std::io::Write;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures::{Stream, StreamExt};
use http::HeaderValue;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, VARY};
use http_body_util::BodyDataStream;
use hyper::body::Body;

use super::Request;
use super::reply::{self, Response};

/// Kubernetes' threshold for objects and lists.
pub(crate) const LARGE_REPLY_BYTES: u64 = 128 * 1024;
/// Other requests get a turn after each piece of this size.
const PIECE_BYTES: usize = 256 * 1024;

/// Among a response's extensions, it lets the body be compressed.
#[derive(Clone)]
struct Compressible;

/// Allows compression if the body has more than `threshold` bytes. A body that streams counts as large.
pub(crate) fn allow_above(threshold: u64, mut response: Response) -> Response {
    if response
        .body()
        .size_hint()
        .exact()
        .is_none_or(|length| length > threshold)
    {
        response.extensions_mut().insert(Compressible);
    }
    response
}

/// Comes last, so that the audit log and the journal see the plain body.
pub(crate) fn compress_if_allowed(request: &Request, mut response: Response) -> Response {
    let accepts_gzip = || {
        request
            .header(ACCEPT_ENCODING)
            .split(',')
            .any(|coding| coding.trim() == "gzip")
    };
    if response.extensions().get::<Compressible>().is_none() || !accepts_gzip() {
        return response;
    }

    response
        .headers_mut()
        .insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    response
        .headers_mut()
        .append(VARY, HeaderValue::from_static("Accept-Encoding"));
    response.map(|body| {
        reply::streamed(compress(
            BodyDataStream::new(body).map(Result::unwrap_or_default),
        ))
    })
}

struct Compressor<S> {
    plain: S,
    /// What is left of the chunk that came last.
    pending: Bytes,
    encoder: GzEncoder<Vec<u8>>,
}

/// Writing to a `Vec` cannot fail.
fn compress(plain: impl Stream<Item = Bytes> + Unpin) -> impl Stream<Item = Bytes> {
    let encoder = GzEncoder::new(Vec::new(), Compression::fast());
    let compressor = Compressor {
        plain,
        pending: Bytes::new(),
        encoder,
    };

    futures::stream::unfold(Some(compressor), async |compressor| {
        let mut compressor = compressor?;
        Some(match compressor.next_piece().await {
            Some(piece) => (piece, Some(compressor)),
            None => (compressor.encoder.finish().ok()?.into(), None),
        })
    })
}

impl<S: Stream<Item = Bytes> + Unpin> Compressor<S> {
    async fn next_piece(&mut self) -> Option<Bytes> {
        while self.encoder.get_ref().is_empty() {
            if self.pending.is_empty() {
                self.pending = self.plain.next().await?;
            } else {
                tokio::task::yield_now().await;
            }

            let piece = self.pending.split_to(self.pending.len().min(PIECE_BYTES));
            self.encoder.write_all(&piece).ok()?;
        }
        Some(std::mem::take(self.encoder.get_mut()).into())
    }
}
