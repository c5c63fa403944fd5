//! Sends one request that may take long.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request};
use skiff_runtime::{ApiError, Connection};

/// Longer than a server takes by default to give up by itself.
const TIMEOUT: Duration = Duration::from_secs(300);

pub(crate) async fn send(
    connection: &Connection,
    method: Method,
    url: &str,
    body: Bytes,
) -> Result<Vec<u8>, ApiError> {
    let request = Request::builder()
        .method(method)
        .uri(url)
        .body(body.into())?;
    Ok(connection.fetch(request, TIMEOUT).await?.into_body())
}
