//! What can keep a port from being served.

/// Why a port cannot be served, in one line.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The address cannot be bound.
    #[error("cannot listen on {0}: {1}; stop what uses it, or choose another port")]
    Listen(std::net::SocketAddr, std::io::Error),
    /// The serving certificate or its key is unusable.
    #[error("cannot use the serving certificate: {0}; give a PEM certificate and its private key")]
    Certificate(String),
}
