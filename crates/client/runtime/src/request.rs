//! One request to the apiserver.

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request};
use http_body_util::Full;

pub(crate) const JSON: &str = "application/json";

/// One request; the body comes with its content type.
pub(crate) struct Call<'a> {
    pub(crate) method: Method,
    pub(crate) path: &'a str,
    pub(crate) accept: &'static str,
    pub(crate) body: Option<(&'static str, Vec<u8>)>,
}

impl<'a> Call<'a> {
    pub(crate) fn get(path: &'a str, accept: &'static str) -> Self {
        Self {
            method: Method::GET,
            path,
            accept,
            body: None,
        }
    }

    pub(crate) fn into_request(self) -> Result<Request<Full<Bytes>>, http::Error> {
        let request = Request::builder()
            .method(self.method)
            .uri(self.path)
            .header(ACCEPT, self.accept);
        match self.body {
            Some((content_type, body)) => {
                request.header(CONTENT_TYPE, content_type).body(body.into())
            }
            None => request.body(Full::default()),
        }
    }
}
