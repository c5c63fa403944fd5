//! The server's TLS settings.

use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use skiff_auth::Authenticator;
use tokio_rustls::TlsAcceptor;

use crate::{KeyPair, StartError};

pub(crate) fn acceptor(serving: &KeyPair, authenticator: &Authenticator) -> Result<TlsAcceptor, StartError> {
    let unusable = |why: &dyn ToString| StartError::Certificate(why.to_string());
    let chain: Vec<_> = CertificateDer::pem_slice_iter(&serving.certificate_pem)
        .collect::<Result<_, _>>()
        .map_err(|why| unusable(&why))?;
    if chain.is_empty() {
        return Err(unusable(&"no PEM certificate found"));
    }
    let key = PrivateKeyDer::from_pem_slice(&serving.key_pem).map_err(|_| unusable(&"no PEM private key found"))?;
    let mut config = ServerConfig::builder_with_provider(skiff_auth::crypto_provider())
        .with_safe_default_protocol_versions()
        .and_then(|builder| {
            builder.with_client_cert_verifier(authenticator.client_verifier()).with_single_cert(chain, key)
        })
        .map_err(|why| unusable(&why))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(TlsAcceptor::from(Arc::new(config)))
}
