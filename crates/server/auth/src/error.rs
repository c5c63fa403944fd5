//! Why the server cannot start, and why a credential is refused. Neither ever quotes a token or a key.

use std::path::PathBuf;

use skiff_identity::{CertificateError, ClientCaError};
use skiff_meta::Status;

/// An authentication setting that cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ConfigError {
    /// The token file cannot be read.
    #[error("cannot read token file {}: {why}", .path.display())]
    UnreadableTokenFile { path: PathBuf, why: std::io::Error },
    /// A line of the token file is malformed.
    #[error("token file {}, line {line}: {why}", .path.display())]
    BadTokenLine {
        path: PathBuf,
        line: usize,
        why: &'static str,
    },
    /// The client CA bundle is unusable.
    #[error(transparent)]
    ClientCa(#[from] ClientCaError),
    /// The key that signs service-account tokens is unusable.
    #[error("service-account signing key: {0}")]
    SigningKey(&'static str),
    /// One of the files of keys that verify service-account tokens is unusable. They count from 1.
    #[error("service-account key file number {file}: {why}")]
    VerificationKey { file: usize, why: &'static str },
    /// Tokens need an issuer.
    #[error("service-account tokens need an issuer: set --service-account-issuer")]
    NoIssuer,
    /// A webhook's kubeconfig file is unusable.
    #[error("webhook configuration {0}")]
    Webhook(skiff_callout::Error),
    /// The OIDC settings are unusable.
    #[error("OIDC: {0}")]
    Oidc(String),
    /// The authentication or the authorization configuration is unusable.
    #[error("{kind} {}: {why}", .path.display())]
    ConfigFile {
        kind: &'static str,
        path: PathBuf,
        why: String,
    },
    /// Front proxies may not name UIDs.
    #[error("--requestheader-uid-headers requires the feature gate RemoteRequestHeaderUID")]
    UidHeaders,
    /// The ABAC policy file is unusable.
    #[error("authorization policy file {}: {why}", .path.display())]
    PolicyFile { path: PathBuf, why: String },
}

/// Why a request has no user. The client only learns "Unauthorized"; the cause is for logs and token reviews.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unauthenticated {
    /// There is no credential, and anonymous requests are off.
    #[error("no credentials, and anonymous requests are disabled")]
    NoCredentials,
    /// The client certificate is not one that the client CA vouches for now.
    #[error("client certificate: {0}")]
    Certificate(CertificateError),
    /// Nobody knows the token, or its signature is wrong.
    #[error("invalid bearer token")]
    UnknownToken,
    /// The token is outside its time of validity.
    #[error("the token has expired or is not valid yet")]
    Expired,
    /// The token is for someone else.
    #[error("token audiences are invalid for the target audiences")]
    WrongAudience,
    /// The token's service account, or the object it is bound to, is not there. A stale cache can cause this too.
    #[error(
        "service account token has been invalidated: its object in {0} is gone or was replaced"
    )]
    Invalidated(&'static str),
    /// An ID token lacks a claim, or has the wrong value in it.
    #[error("oidc: claim {0:?} is missing or not acceptable")]
    Claim(String),
    /// An expression of the authentication configuration fails, or refuses the token.
    #[error("oidc: {0}")]
    Expression(String),
    /// The token webhook gave no answer.
    #[error("the token webhook failed: {0}")]
    Unreachable(String),
}

impl From<Unauthenticated> for Status {
    fn from(_: Unauthenticated) -> Status {
        Status::unauthorized()
    }
}
