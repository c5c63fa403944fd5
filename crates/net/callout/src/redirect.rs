//! Reads a redirect as Go's HTTP client does.

use http::header::LOCATION;
use http::{Response, StatusCode, Uri};

use crate::{Error, urls};

/// A call gives up when this many of its requests have been redirected.
pub const MAX_REDIRECTS: usize = 10;

/// Where an answer sends its client.
pub struct Redirect {
    /// With a scheme and a host.
    pub url: Uri,
    /// Whether the method and the body stay. Otherwise the next request is a GET.
    pub keeps_request: bool,
}

impl Redirect {
    /// For the answer to a request for `target`, a path and a query, on `server`. `None` if it is no redirect.
    pub fn of<B>(
        response: &Response<B>,
        server: &Uri,
        target: &str,
    ) -> Result<Option<Self>, Error> {
        let keeps_request = match response.status() {
            StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND | StatusCode::SEE_OTHER => false,
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => true,
            _ => return Ok(None),
        };
        let Some(location) = response
            .headers()
            .get(LOCATION)
            .and_then(|it| it.to_str().ok())
        else {
            return Ok(None);
        };

        let url = urls::resolve(server, target, location).ok_or_else(|| {
            Error::Transport(format!("it redirects to {location:?}, which is no URL"))
        })?;
        Ok(Some(Self { url, keeps_request }))
    }
}
