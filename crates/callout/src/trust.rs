//! Which serving certificates a called server may present: those that its CA bundle, or else the system, vouches for.

use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme, crypto};
use tokio_rustls::TlsConnector;
use x509_parser::prelude::{FromDer, X509Certificate};

use crate::{Credentials, crypto_provider};

const SYSTEM_BUNDLES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

pub(crate) fn connector(credentials: &Credentials) -> Result<TlsConnector, String> {
    static SYSTEM: LazyLock<Option<Arc<BundleVerifier>>> = LazyLock::new(|| {
        let mut files = std::env::var_os("SSL_CERT_FILE").into_iter().chain(SYSTEM_BUNDLES.map(Into::into));
        trusting(&files.find_map(|file| std::fs::read(file).ok())?)
    });
    let verifier = match &credentials.ca_pem[..] {
        _ if credentials.trusts_anyone => Arc::new(BundleVerifier { bundle: Vec::new(), chains: None }),
        [] => SYSTEM.clone().ok_or("no certificate authority is given, and the system has no root certificates")?,
        pem => trusting(pem).ok_or("unable to load root certificates: the bundle holds no PEM certificate")?,
    };
    let builder = ClientConfig::builder_with_provider(crypto_provider()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|why| why.to_string())?.dangerous().with_custom_certificate_verifier(verifier);
    let Some((certificate, key)) = &credentials.identity else {
        return Ok(Arc::new(builder.with_no_client_auth()).into());
    };
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| "the client key is no PEM private key")?;
    let config =
        builder.with_client_auth_cert(CertificateDer::pem_slice_iter(certificate).map_while(Result::ok).collect(), key);
    Ok(Arc::new(config.map_err(|why| format!("the client certificate is unusable: {why}"))?).into())
}

fn trusting(pem: &[u8]) -> Option<Arc<BundleVerifier>> {
    let bundle: Vec<_> = CertificateDer::pem_slice_iter(pem).map_while(Result::ok).collect();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(bundle.iter().cloned());
    let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), crypto_provider()).build().ok()?;
    Some(Arc::new(BundleVerifier { bundle, chains: Some(chains) }))
}

/// Kubernetes also accepts a serving certificate that is itself in the bundle, as `openssl req -x509` makes them.
/// webpki would refuse it for being a CA.
#[derive(Debug)]
struct BundleVerifier {
    bundle: Vec<CertificateDer<'static>>,
    /// Without it, every certificate passes.
    chains: Option<Arc<WebPkiServerVerifier>>,
}

impl ServerCertVerifier for BundleVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(chains) = &self.chains else { return Ok(ServerCertVerified::assertion()) };
        let is_current = || X509Certificate::from_der(leaf).is_ok_and(|(_, parsed)| parsed.validity().is_valid());
        if self.bundle.iter().any(|trusted| trusted == leaf) && is_current() {
            return verify_server_name(&ParsedCertificate::try_from(leaf)?, name)
                .map(|()| ServerCertVerified::assertion());
        }
        chains.verify_server_cert(leaf, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, leaf, signature, &crypto_provider().signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, leaf, signature, &crypto_provider().signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        crypto_provider().signature_verification_algorithms.supported_schemes()
    }
}
