//! What one request is authenticated with.

use std::sync::Arc;

use http::HeaderValue;
use tokio::time::Instant;

#[derive(PartialEq)]
pub(crate) struct Certificate {
    pub(crate) chain_pem: Vec<u8>,
    pub(crate) key_pem: Vec<u8>,
}

/// What one request is sent with.
#[derive(Clone, Default)]
pub(crate) struct Credential {
    pub(crate) authorization: Option<HeaderValue>,
    pub(crate) certificate: Option<Arc<Certificate>>,
    /// When it has to be got again.
    pub(crate) expiry: Option<Instant>,
}

/// `None` for an empty token.
pub(crate) fn bearer(token: &str) -> Result<Option<HeaderValue>, String> {
    let token = token.trim();
    if token.is_empty() {
        return Ok(None);
    }
    let mut header = HeaderValue::try_from(format!("Bearer {token}"))
        .map_err(|_| "the token has a line end or the like in it")?;
    header.set_sensitive(true);
    Ok(Some(header))
}
