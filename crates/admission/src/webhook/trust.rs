//! Which serving certificates a webhook may present: those that its `caBundle`, or else the system, vouches for.

use std::sync::{Arc, LazyLock};

use base64::Engine;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use skiff_auth::crypto_provider;
use tokio_rustls::TlsConnector;
use x509_parser::prelude::{FromDer, X509Certificate};

const SYSTEM_BUNDLES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

/// `ca_bundle` is PEM in base64, or empty.
pub(super) fn connector(ca_bundle: &str) -> Result<TlsConnector, String> {
    static SYSTEM: LazyLock<Option<TlsConnector>> = LazyLock::new(|| {
        let mut files = std::env::var_os("SSL_CERT_FILE").into_iter().chain(SYSTEM_BUNDLES.map(Into::into));
        trusting(&files.find_map(|file| std::fs::read(file).ok())?)
    });
    if ca_bundle.is_empty() {
        return SYSTEM
            .clone()
            .ok_or_else(|| "there is no caBundle, and the system has no root certificates".to_owned());
    }
    let pem = base64::engine::general_purpose::STANDARD.decode(ca_bundle).unwrap_or_default();
    trusting(&pem).ok_or_else(|| "unable to load root certificates: caBundle holds no PEM certificate".to_owned())
}

fn trusting(pem: &[u8]) -> Option<TlsConnector> {
    let bundle: Vec<_> = CertificateDer::pem_slice_iter(pem).map_while(Result::ok).collect();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(bundle.iter().cloned());
    let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), crypto_provider()).build().ok()?;
    let builder = ClientConfig::builder_with_provider(crypto_provider()).with_safe_default_protocol_versions().ok()?;
    let verifier = Arc::new(BundleVerifier { bundle, chains });
    Some(Arc::new(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth()).into())
}

/// Kubernetes also accepts a serving certificate that is itself in the bundle, as `openssl req -x509` makes them.
/// webpki would refuse it for being a CA.
#[derive(Debug)]
struct BundleVerifier {
    bundle: Vec<CertificateDer<'static>>,
    chains: Arc<WebPkiServerVerifier>,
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
        let is_current = || X509Certificate::from_der(leaf).is_ok_and(|(_, parsed)| parsed.validity().is_valid());
        if self.bundle.iter().any(|trusted| trusted == leaf) && is_current() {
            return verify_server_name(&ParsedCertificate::try_from(leaf)?, name)
                .map(|()| ServerCertVerified::assertion());
        }
        self.chains.verify_server_cert(leaf, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
