//! Who is calling an HTTPS port. The apiserver shares this with the ports of the controller, the
//! scheduler and the kubelet.
//!
//! A [`ClientCa`] takes part in the TLS handshake, and then turns the client's chain into a
//! [`ClientCertificate`], which names a [`User`]. [`bearer_token`] only reads a token out of its
//! header: whose it is, the apiserver decides. Start reading in `certificates.rs`.

mod certificates;
pub mod user;

pub use certificates::{CertificateError, ClientCa, ClientCaError, ClientCertificate};
pub use user::User;

/// The token of an `Authorization` header. Other schemes count as no credential.
pub fn bearer_token(header: &[u8]) -> Option<&[u8]> {
    let mut words = header.trim_ascii().split(|byte| *byte == b' ');
    words
        .next()
        .filter(|scheme| scheme.eq_ignore_ascii_case(b"bearer"))?;
    words.next().filter(|token| !token.is_empty())
}
