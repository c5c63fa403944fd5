//! Client certificates: the TLS server's side of the handshake, and the user that a chain names.

use std::fmt::{Display, Write};
use std::sync::Arc;

use ring::digest::{SHA256, digest};
use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, ProtocolVersion, SignatureScheme};
use skiff_callout::x509::{self, Roots, Usage};
use skiff_meta::time::Timestamp;
use x509_parser::asn1_rs::Tag;
use x509_parser::prelude::{AttributeTypeAndValue, FromDer, X509Certificate};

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
            Ok(verified) if Timestamp::now().as_second() <= verified.valid_until => {
                Ok(verified.user.clone())
            }
            Ok(_) => Err(refusal("it or its issuer has expired")),
            Err(refusal) => Err(refusal.clone()),
        })
    }
}

fn refusal(why: impl Display) -> Unauthenticated {
    Unauthenticated::Certificate(why.to_string())
}

#[derive(Debug)]
pub(crate) struct ClientCa {
    roots: Roots,
    /// Tells clients which of their certificates to send.
    subjects: Vec<DistinguishedName>,
}

impl ClientCa {
    pub(crate) fn new(pem: &[u8]) -> Result<ClientCa, ConfigError> {
        let roots = Roots::from_pem(pem)
            .ok_or_else(|| ConfigError::ClientCa("it holds no PEM certificate".into()))?;
        let subjects: Vec<_> = roots
            .subjects()
            .map(|subject| subject.to_vec().into())
            .collect();

        // Passing over a damaged authority would lock its users out without a word.
        if subjects.len() != CertificateDer::pem_slice_iter(pem).count() {
            return Err(ConfigError::ClientCa(
                "one of its certificates is malformed".into(),
            ));
        }
        Ok(ClientCa { roots, subjects })
    }

    pub(crate) fn identify(&self, chain: &[CertificateDer]) -> Proof {
        let verdict = chain
            .split_first()
            .map(|(leaf, intermediates)| self.verify(leaf, intermediates));
        // A certificate without a common name names nobody, and the request goes on without it.
        Proof(verdict.filter(|verdict| {
            !verdict
                .as_ref()
                .is_ok_and(|verified| verified.user.name.is_empty())
        }))
    }

    fn verify(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
    ) -> Result<Verified, Unauthenticated> {
        let valid_until = self
            .roots
            .verify(leaf, intermediates, Usage::Client)
            .map_err(refusal)?;
        Ok(Verified {
            user: Arc::new(user(leaf)?),
            valid_until,
        })
    }
}

fn user(der: &[u8]) -> Result<User, Unauthenticated> {
    let (_, certificate) = X509Certificate::from_der(der).map_err(refusal)?;
    let subject = certificate.subject();

    let uids = subject
        .iter_attributes()
        .filter(|attribute| attribute.attr_type().to_id_string() == UID_ATTRIBUTE);
    let uid = match &texts(uids)?[..] {
        [] => String::new(),
        [uid] if !uid.is_empty() => uid.clone(),
        _ => {
            return Err(refusal(
                "its subject may have one UID, which may not be empty",
            ));
        }
    };

    let mut id = String::from("X509SHA256=");
    for byte in digest(&SHA256, der).as_ref() {
        let _ = write!(id, "{byte:02x}");
    }

    let user = User {
        name: texts(subject.iter_common_name())?.pop().unwrap_or_default(),
        uid,
        groups: texts(subject.iter_organization())?,
        extra: [(CREDENTIAL_ID.to_owned(), vec![id])].into(),
    };
    Ok(user.with_standing())
}

fn texts<'a>(
    attributes: impl Iterator<Item = &'a AttributeTypeAndValue<'a>>,
) -> Result<Vec<String>, Unauthenticated> {
    let text = |attribute: &AttributeTypeAndValue| {
        let value = attribute.attr_value();
        // Older tools write names in these two types.
        let text = match value.tag() {
            Tag::BmpString => value.as_bmpstring().ok().map(|text| text.string()),
            Tag::T61String => Some(String::from_utf8_lossy(value.data).into_owned()),
            _ => attribute.as_str().ok().map(String::from),
        };
        text.ok_or_else(|| refusal("its subject holds a name that is no text"))
    };
    attributes.map(text).collect()
}

impl ClientCertVerifier for ClientCa {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.subjects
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
        x509::verify_handshake(ProtocolVersion::TLSv1_2, message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        x509::verify_handshake(ProtocolVersion::TLSv1_3, message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        x509::handshake_schemes()
    }
}
