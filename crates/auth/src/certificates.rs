//! Client certificates: the TLS server's side of the handshake, and the user that a chain names.

use std::fmt::{Display, Write};
use std::sync::Arc;

use ring::digest::{SHA256, digest};
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, RootCertStore, SignatureScheme};
use skiff_callout::crypto_provider;
use skiff_meta::time::Timestamp;
use x509_parser::oid_registry::{OID_PKCS1_SHA1WITHRSA, OID_SHA1_WITH_RSA};
use x509_parser::prelude::{FromDer, X509Certificate, X509Version};

use crate::error::{ConfigError, Unauthenticated};
use crate::user::{CREDENTIAL_ID, User};

/// The subject attribute that Kubernetes reads as the user's UID.
const UID_ATTRIBUTE: &str = "1.3.6.1.4.1.57683.2";

/// What a connection's certificate proves. The default is a connection without one.
#[derive(Clone, Debug, Default)]
pub struct PeerIdentity {
    pub(crate) client: Proof,
    pub(crate) proxy: Proof,
}

/// What it proves to one set of authorities.
#[derive(Clone, Debug, Default)]
pub(crate) struct Proof(Option<Result<Verified, Unauthenticated>>);

#[derive(Clone, Debug)]
struct Verified {
    user: Arc<User>,
    /// The last second in which the whole chain is valid. A connection can outlive it.
    valid_until: i64,
}

impl Proof {
    pub(crate) fn user(&self) -> Option<Result<Arc<User>, Unauthenticated>> {
        self.0.as_ref().map(|verdict| match verdict {
            Ok(verified) if Timestamp::now().as_second() <= verified.valid_until => Ok(verified.user.clone()),
            Ok(_) => Err(refusal("it or its issuer has expired")),
            Err(refusal) => Err(refusal.clone()),
        })
    }
}

fn refusal(why: impl Display) -> Unauthenticated {
    Unauthenticated::Certificate(why.to_string())
}

fn parse<'a>(der: &'a CertificateDer) -> Option<X509Certificate<'a>> {
    X509Certificate::from_der(der).ok().map(|(_, certificate)| certificate)
}

#[derive(Debug)]
pub(crate) struct ClientCa {
    roots: Vec<CertificateDer<'static>>,
    chains: Arc<dyn ClientCertVerifier>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ClientCa {
    pub(crate) fn new(pem: &[u8]) -> Result<ClientCa, ConfigError> {
        let bad = |why: &dyn Display| ConfigError::ClientCa(why.to_string());
        let roots: Vec<_> =
            CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().map_err(|_| bad(&"malformed PEM"))?;
        if roots.is_empty() {
            return Err(bad(&"it holds no PEM certificate"));
        }
        let mut store = RootCertStore::empty();
        roots.iter().try_for_each(|root| store.add(root.clone())).map_err(|why| bad(&why))?;
        let provider = crypto_provider();
        let algorithms = provider.signature_verification_algorithms;
        let chains = WebPkiClientVerifier::builder_with_provider(store.into(), provider).build();
        Ok(ClientCa { roots, chains: chains.map_err(|why| bad(&why))?, algorithms })
    }

    pub(crate) fn identify(&self, chain: &[CertificateDer]) -> Proof {
        let verdict = chain.split_first().map(|(leaf, intermediates)| self.verify(leaf, intermediates));
        // A certificate without a common name names nobody, and the request goes on without it.
        Proof(verdict.filter(|verdict| !verdict.as_ref().is_ok_and(|verified| verified.user.name.is_empty())))
    }

    fn verify(&self, der: &CertificateDer, intermediates: &[CertificateDer]) -> Result<Verified, Unauthenticated> {
        let leaf = parse(der).ok_or_else(|| refusal("it is malformed"))?;
        let roots: Vec<_> = self.roots.iter().filter_map(parse).collect();
        if !(leaf.version() == X509Version::V1 && roots.iter().any(|root| vouches_for_version_1(root, &leaf))) {
            self.chains.verify_client_cert(der, intermediates, UnixTime::now()).map_err(refusal)?;
        }
        let user = Arc::new(user(&leaf, der));
        let mut chain: Vec<_> =
            intermediates.iter().filter_map(parse).filter(|link| link.validity().is_valid()).collect();
        chain.push(leaf);
        let end = |certificate: &X509Certificate| certificate.validity().not_after.timestamp();
        let issuers =
            roots.iter().filter(|root| chain.iter().any(|link| link.issuer().as_raw() == root.subject().as_raw()));
        let valid_until = chain.iter().map(end).chain(issuers.map(end).max()).min().unwrap_or_default();
        Ok(Verified { user, valid_until })
    }
}

/// `openssl x509 -req` without extensions makes a version 1 certificate. Kubernetes accepts those and webpki does
/// not. Having no extensions, one that a root signed directly needs no other check than these.
fn vouches_for_version_1(root: &X509Certificate, leaf: &X509Certificate) -> bool {
    leaf.issuer().as_raw() == root.subject().as_raw()
        && leaf.validity().is_valid()
        && leaf.extensions().is_empty()
        && ![OID_PKCS1_SHA1WITHRSA, OID_SHA1_WITH_RSA].contains(&leaf.signature_algorithm.algorithm)
        && leaf.verify_signature(Some(root.public_key())).is_ok()
}

fn user(certificate: &X509Certificate, der: &[u8]) -> User {
    let subject = certificate.subject();
    let text = |attribute: &x509_parser::x509::AttributeTypeAndValue| attribute.as_str().ok().map(str::to_owned);
    let uid = subject.iter_attributes().find(|attribute| attribute.attr_type().to_id_string() == UID_ATTRIBUTE);
    let mut id = String::from("X509SHA256=");
    for byte in digest(&SHA256, der).as_ref() {
        let _ = write!(id, "{byte:02x}");
    }
    let user = User {
        name: subject.iter_common_name().last().and_then(text).unwrap_or_default(),
        uid: uid.and_then(text).unwrap_or_default(),
        groups: subject.iter_organization().filter_map(text).collect(),
        extra: [(CREDENTIAL_ID.to_owned(), vec![id])].into(),
    };
    user.with_standing()
}

impl ClientCertVerifier for ClientCa {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.chains.root_hint_subjects()
    }

    /// The chain is judged after the handshake, by [`ClientCa::identify`].
    fn verify_client_cert(
        &self,
        _leaf: &CertificateDer,
        _intermediates: &[CertificateDer],
        _now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, leaf, signature, &self.algorithms)
    }

    /// By the bare key, which a version 1 certificate has too.
    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let leaf = parse(leaf).ok_or(CertificateError::BadEncoding)?;
        crypto::verify_tls13_signature_with_raw_key(message, &leaf.public_key().raw.into(), signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
