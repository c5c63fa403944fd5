//! How a request can fail, and what that says about trying again.

use std::time::Duration;

use skiff_meta::Status;

/// A failed request.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    /// The server answered with an error.
    #[error(transparent)]
    Refused(Status),
    /// The request was never sent.
    #[error("cannot reach the apiserver: {0}")]
    Unreachable(String),
    /// The request was sent, but no whole answer came.
    #[error("lost the apiserver: {0}")]
    Interrupted(String),
    /// A token file or credential plugin failed.
    #[error("cannot get credentials: {0}")]
    Credentials(String),
    /// The request or the answer makes no sense.
    #[error("malformed message: {0}")]
    Malformed(String),
    /// A cache is known to be behind the server.
    #[error("the cache is behind the server")]
    Stale,
}

impl ApiError {
    /// The HTTP status code, if the server answered.
    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// Whether the object, or its resource, does not exist.
    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// Whether the name is taken.
    pub fn is_already_exists(&self) -> bool {
        self.status()
            .is_some_and(|status| status.reason == "AlreadyExists")
    }

    /// Whether a create failed because its namespace is being deleted.
    pub fn is_namespace_terminating(&self) -> bool {
        self.has_cause("NamespaceTerminating")
    }

    /// Whether the trouble lies with the server or the way there, and not with the request.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Interrupted(_))
            || matches!(self.code(), Some(429 | 503 | 504))
    }

    /// Whether this is part of normal running: an outage, or a decision that events have overtaken.
    pub fn is_routine(&self) -> bool {
        self.is_outage() || matches!(self, Self::Stale) || matches!(self.code(), Some(404 | 409))
    }

    /// How long the server has asked its client to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        Some(Duration::from_secs(
            self.status()?.details.as_ref()?.retry_after_seconds?.into(),
        ))
    }

    /// Whether a write may have happened in spite of the error.
    pub(crate) fn leaves_doubt(&self) -> bool {
        matches!(self, Self::Interrupted(_)) || self.code() == Some(504)
    }

    /// Whether a watch cannot resume from the version that it asked for.
    pub(crate) fn needs_relist(&self) -> bool {
        self.code() == Some(410) || self.has_cause("ResourceVersionTooLarge")
    }

    fn has_cause(&self, reason: &str) -> bool {
        let details = self.status().and_then(|status| status.details.as_ref());
        details.is_some_and(|details| details.causes.iter().any(|cause| cause.reason == reason))
    }

    fn status(&self) -> Option<&Status> {
        match self {
            Self::Refused(status) => Some(status),
            _ => None,
        }
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}

impl From<http::Error> for ApiError {
    fn from(error: http::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}

/// Turns "404" into `None`.
pub fn if_found<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
