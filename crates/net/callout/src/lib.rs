//! The apiserver's own HTTP calls: to webhooks, extension servers, kubelets and token issuers.
//!
//! An [`Endpoint`] is one URL with its [`Credentials`], and keeps its connections for the next call.
//! [`Endpoint::post`] and [`Endpoint::get`] redirect, retry and word their errors as client-go does;
//! [`Endpoint::forward`] passes a request on unchanged. [`x509`] verifies certificates by Go's rules,
//! for every part of skiff.
//!
//! Start reading in `call.rs`, then `endpoint.rs`.

mod call;
mod endpoint;
mod failure;
mod kubeconfig;
mod redirect;
mod reply;
mod trust;
mod urls;
pub mod x509;

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::kx_group;

pub use self::endpoint::{Endpoint, tunnel};
pub use self::redirect::{MAX_REDIRECTS, Redirect};
pub use self::reply::decode_reply;
pub use self::trust::client_config;

/// Why a call gave no answer.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The URL or a credential is unusable.
    #[error("{0}")]
    Configuration(String),
    /// The connection failed.
    #[error("{0}")]
    Transport(String),
    /// It took too long.
    #[error("no answer within {0:?}: context deadline exceeded")]
    Timeout(Duration),
    /// The answer is not a success.
    #[error("{1}")]
    Http(StatusCode, String),
}

/// Whom a caller trusts, and who it says it is.
#[derive(Clone, Default)]
pub struct Credentials {
    /// The authorities of the server's certificate; the system's if empty.
    pub ca_pem: Vec<u8>,
    /// Whether any serving certificate will do.
    pub trusts_anyone: bool,
    /// A client certificate and its key, in PEM.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
    /// A bearer token.
    pub token: Option<String>,
}

/// A host and a port.
pub type Address = (String, u16);

/// The cryptography for every TLS configuration.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is the provider that the workspace links"
)]
pub fn crypto_provider() -> Arc<CryptoProvider> {
    // As in Go, AES-128 comes first. Its hash, SHA-256, is the one that processors have instructions for.
    let mut ring = rustls::crypto::ring::default_provider();
    let is_aes_128 = |suite: &rustls::SupportedCipherSuite| {
        suite
            .suite()
            .as_str()
            .is_some_and(|name| name.contains("AES_128"))
    };
    ring.cipher_suites.sort_by_key(|suite| !is_aes_128(suite));

    Arc::new(CryptoProvider {
        // A client makes a key for the first of these, and one of P-384 is by far the dearest.
        kx_groups: vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1],
        ..ring
    })
}
