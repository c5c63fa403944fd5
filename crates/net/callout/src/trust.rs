//! Which serving certificates a called server may present: those that its CA bundle, or else the system, vouches for.

use std::fmt::Display;
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_name;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    ClientConfig, DigitallySignedStruct, Error, OtherError, ProtocolVersion, SignatureScheme,
};
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate};

use crate::x509::{self, Roots, Usage};
use crate::{Credentials, crypto_provider};

const SYSTEM_BUNDLES: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
];

/// TLS as a Go client with these credentials speaks it. It names no application protocol.
pub fn client_config(credentials: &Credentials) -> Result<ClientConfig, crate::Error> {
    let unusable = |why: &dyn Display| crate::Error::Configuration(why.to_string());
    let verifier = server_verifier(credentials).map_err(|why| unusable(&why))?;

    let builder = ClientConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions();
    let builder = builder
        .map_err(|why| unusable(&why))?
        .dangerous()
        .with_custom_certificate_verifier(verifier);

    let Some((chain, key)) = &credentials.identity else {
        return Ok(builder.with_no_client_auth());
    };
    let identity = identity(chain, key)
        .map_err(|why| unusable(&format!("the client certificate is unusable: {why}")))?;
    Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))))
}

/// rustls' own constructor refuses version 1 certificates, which `openssl x509 -req` makes.
fn identity(chain_pem: &[u8], key_pem: &[u8]) -> Result<CertifiedKey, String> {
    let key =
        PrivateKeyDer::from_pem_slice(key_pem).map_err(|_| "its key is no PEM private key")?;
    let key = crypto_provider()
        .key_provider
        .load_private_key(key)
        .map_err(|why| why.to_string())?;

    let chain: Vec<_> = CertificateDer::pem_slice_iter(chain_pem)
        .map_while(Result::ok)
        .collect();
    let leaf = chain
        .first()
        .and_then(|leaf| X509Certificate::from_der(leaf).ok());
    let (_, leaf) = leaf.ok_or("it is no PEM certificate")?;
    if key
        .public_key()
        .is_some_and(|public| *public != *leaf.public_key().raw)
    {
        return Err("the key is not the certificate's".into());
    }
    Ok(CertifiedKey::new(chain, key))
}

fn server_verifier(credentials: &Credentials) -> Result<Arc<BundleVerifier>, &'static str> {
    static SYSTEM: LazyLock<Option<Arc<BundleVerifier>>> = LazyLock::new(|| {
        let mut files = std::env::var_os("SSL_CERT_FILE")
            .into_iter()
            .chain(SYSTEM_BUNDLES.map(Into::into));
        trusting(&files.find_map(|file| std::fs::read(file).ok())?)
    });

    Ok(match &credentials.ca_pem[..] {
        _ if credentials.trusts_anyone => Arc::new(BundleVerifier { roots: None }),
        [] => SYSTEM
            .clone()
            .ok_or("no certificate authority is given, and the system has no root certificates")?,
        pem => trusting(pem)
            .ok_or("unable to load root certificates: the bundle holds no PEM certificate")?,
    })
}

fn trusting(pem: &[u8]) -> Option<Arc<BundleVerifier>> {
    Roots::from_pem(pem).map(|roots| Arc::new(BundleVerifier { roots: Some(roots) }))
}

#[derive(Debug)]
struct BundleVerifier {
    /// Without them, every certificate passes.
    roots: Option<Roots>,
}

impl ServerCertVerifier for BundleVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            roots
                .verify(leaf, intermediates, Usage::Server)
                .map_err(|why| Error::Other(OtherError(Arc::new(why))))?;
            verify_server_name(&ParsedCertificate::try_from(leaf)?, name)
                .map_err(|_| wrong_name(leaf, name))?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        x509::verify_handshake(ProtocolVersion::TLSv1_2, message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        x509::verify_handshake(ProtocolVersion::TLSv1_3, message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        x509::handshake_schemes()
    }
}

fn wrong_name(leaf: &CertificateDer, wanted: &ServerName) -> Error {
    let parsed = X509Certificate::from_der(leaf).ok();
    let alternatives = parsed
        .as_ref()
        .and_then(|(_, leaf)| leaf.subject_alternative_name().ok()?);
    let names = alternatives
        .iter()
        .flat_map(|extension| &extension.value.general_names)
        .filter_map(|name| match name {
            GeneralName::DNSName(name) => Some((*name).to_owned()),
            GeneralName::IPAddress(bytes) => {
                let address = <[u8; 4]>::try_from(*bytes)
                    .map(IpAddr::from)
                    .or(<[u8; 16]>::try_from(*bytes).map(IpAddr::from));
                address.ok().map(|address| address.to_string())
            }
            _ => None,
        });

    let wanted = wanted.to_str();
    let why = match names.collect::<Vec<_>>().join(", ").as_str() {
        "" => format!("x509: certificate is not valid for any names, but wanted to match {wanted}"),
        names => format!("x509: certificate is valid for {names}, not {wanted}"),
    };
    Error::Other(OtherError(Arc::new(std::io::Error::other(why))))
}
