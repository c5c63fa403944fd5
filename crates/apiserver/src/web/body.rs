//! The body of a request: read within a limit, or cleared away so that its connection can be used again.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONNECTION, EXPECT};
use http::{HeaderValue, Version};
use http_body_util::{BodyExt, Either, Full, LengthLimitError, Limited};
use hyper::body::Body;
use skiff_meta::Status;

use super::Request;
use super::reply::Response;

const MAX_BODY_BYTES: usize = 3 * 1024 * 1024;
/// A connection is closed rather than kept by reading more than this, or for longer.
const MAX_DISCARDED_BYTES: usize = 4 * MAX_BODY_BYTES;
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

/// From a connection, or from a client in this process.
pub(crate) type Incoming = Either<hyper::body::Incoming, Full<Bytes>>;

pub(crate) struct RequestBody {
    incoming: Incoming,
    progress: Progress,
}

#[derive(PartialEq)]
enum Progress {
    Untouched,
    Begun,
    Read,
}

impl RequestBody {
    pub(crate) fn new(incoming: Incoming) -> Self {
        let progress = if incoming.is_end_stream() {
            Progress::Read
        } else {
            Progress::Untouched
        };
        Self { incoming, progress }
    }

    pub(crate) async fn read(&mut self) -> Result<Bytes, Status> {
        self.read_up_to(MAX_BODY_BYTES).await
    }

    pub(crate) async fn read_up_to(&mut self, limit: usize) -> Result<Bytes, Status> {
        self.progress = Progress::Begun;

        match Limited::new(&mut self.incoming, limit).collect().await {
            Ok(collected) => {
                self.progress = Progress::Read;
                Ok(collected.to_bytes())
            }
            Err(error) if error.is::<LengthLimitError>() => {
                Err(Status::too_large(format!("limit is {limit}")))
            }
            Err(error) => Err(Status::bad_request(format!(
                "cannot read the request body: {error}"
            ))),
        }
    }

    /// Reads what a refusal left unread. On HTTP/1.1 the next request comes behind it, and a client that is still
    /// sending would see a reset connection in place of its answer.
    pub(crate) async fn finish(self, request: &Request<'_>, response: &mut Response) {
        let is_http2 = request.parts.version == Version::HTTP_2;
        let is_untouched = self.progress == Progress::Untouched;
        if self.progress == Progress::Read || is_http2 && is_untouched {
            return;
        }

        // Such a client waits for permission to send, and reading would give it.
        let is_withheld = is_untouched && request.parts.headers.contains_key(EXPECT);
        let is_cleared = !is_withheld && Box::pin(discard(self.incoming)).await;
        if !is_cleared && !is_http2 {
            response
                .headers_mut()
                .insert(CONNECTION, HeaderValue::from_static("close"));
        }
    }
}

/// Says whether it reached the end.
async fn discard(incoming: Incoming) -> bool {
    let mut rest = Limited::new(incoming, MAX_DISCARDED_BYTES);
    let to_the_end = async {
        while rest.frame().await.transpose().ok()?.is_some() {}
        Some(())
    };
    matches!(
        tokio::time::timeout(DISCARD_TIMEOUT, to_the_end).await,
        Ok(Some(()))
    )
}
