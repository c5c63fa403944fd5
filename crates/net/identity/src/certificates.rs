//! Client certificates: the TLS server's side of the handshake, and the user that a chain names.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, ProtocolVersion, SignatureScheme};
use skiff_callout::x509::{self, Roots, Untrusted, Usage};
use skiff_meta::time::Timestamp;
use x509_parser::asn1_rs::Tag;
use x509_parser::prelude::{AttributeTypeAndValue, FromDer, X509Certificate};

use crate::user::{CREDENTIAL_ID, User};

/// The subject attribute that Kubernetes reads as the user's UID.
const UID_ATTRIBUTE: &str = "1.3.6.1.4.1.57683.2";

/// When so many certificates are remembered, all are forgotten.
const MOST_REMEMBERED: usize = 256;

/// Why a bundle of authorities is unusable.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ClientCaError {
    #[error("client CA file: it holds no PEM certificate")]
    Empty,
    #[error("client CA file: one of its certificates is malformed")]
    Malformed,
}

/// Why a client's certificate names no user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum CertificateError {
    #[error(transparent)]
    Untrusted(#[from] Untrusted),
    #[error("it or its issuer has expired")]
    Expired,
    #[error("its subject may have one UID, which may not be empty")]
    InvalidUid,
    #[error("its subject holds a name that is no text")]
    InvalidName,
}

/// A connection's certificate, as one set of authorities judged it. The default is a connection without one.
#[derive(Clone, Debug, Default)]
pub struct ClientCertificate(Option<Result<Verified, CertificateError>>);

#[derive(Clone, Debug)]
struct Verified {
    user: Arc<User>,
    /// The last second in which the whole chain is valid. A connection can outlive it.
    valid_until: i64,
}

impl ClientCertificate {
    /// The user that it names now, or `None` if there is no certificate.
    pub fn user(&self) -> Option<Result<Arc<User>, CertificateError>> {
        self.0.as_ref().map(|outcome| match outcome {
            Ok(verified) if Timestamp::now().as_second() <= verified.valid_until => {
                Ok(verified.user.clone())
            }
            Ok(_) => Err(CertificateError::Expired),
            Err(error) => Err(error.clone()),
        })
    }
}

/// The authorities whose client certificates count.
///
/// In a handshake it checks that the client holds its key, but lets any chain through, so that a
/// bad one is a 401 and not a broken connection.
#[derive(Debug)]
pub struct ClientCa {
    roots: Roots,
    /// Tells clients which of their certificates to send.
    subjects: Vec<DistinguishedName>,
    reads_uids: bool,
    /// Each run of kubectl shows the same certificate again. The handshake still proves that it has the key.
    verified: Mutex<HashMap<Vec<CertificateDer<'static>>, Verified>>,
}

impl ClientCa {
    /// Reads a PEM bundle.
    pub fn new(pem: &[u8]) -> Result<ClientCa, ClientCaError> {
        let roots = Roots::from_pem(pem).ok_or(ClientCaError::Empty)?;
        let subjects: Vec<_> = roots
            .subjects()
            .map(|subject| subject.to_vec().into())
            .collect();

        // Passing over a damaged authority would lock its users out without a word.
        if subjects.len() != CertificateDer::pem_slice_iter(pem).count() {
            return Err(ClientCaError::Malformed);
        }
        Ok(ClientCa {
            roots,
            subjects,
            reads_uids: true,
            verified: Mutex::default(),
        })
    }

    /// Sets whether the UID in a certificate's subject counts. It does by default.
    pub fn reading_uids(self, reads_uids: bool) -> Self {
        Self { reads_uids, ..self }
    }

    /// Verifies the chain that a client presented, once for its connection.
    pub fn identify(&self, chain: &[CertificateDer]) -> ClientCertificate {
        let Some((leaf, intermediates)) = chain.split_first() else {
            return ClientCertificate(None);
        };

        match self.verify_once(chain, || self.verify(leaf, intermediates)) {
            // A certificate without a common name names nobody, and the request goes on without it.
            Ok(verified) if verified.user.name.is_empty() => ClientCertificate(None),
            outcome => ClientCertificate(Some(outcome)),
        }
    }

    fn verify_once(
        &self,
        chain: &[CertificateDer],
        verify: impl FnOnce() -> Result<Verified, CertificateError>,
    ) -> Result<Verified, CertificateError> {
        let chain: Vec<_> = chain.iter().map(|der| der.clone().into_owned()).collect();
        let known = self.verified.lock().get(&chain).cloned();
        if let Some(known) = known.filter(|it| Timestamp::now().as_second() <= it.valid_until) {
            return Ok(known);
        }

        let verified = verify()?;
        let mut all = self.verified.lock();
        if all.len() >= MOST_REMEMBERED {
            all.clear();
        }
        all.insert(chain, verified.clone());
        Ok(verified)
    }

    fn verify(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
    ) -> Result<Verified, CertificateError> {
        let valid_until = self.roots.verify(leaf, intermediates, Usage::Client)?;
        Ok(Verified {
            user: Arc::new(user(leaf, self.reads_uids)?),
            valid_until,
        })
    }
}

fn user(der: &[u8], reads_uid: bool) -> Result<User, CertificateError> {
    let (_, certificate) = X509Certificate::from_der(der).map_err(|_| Untrusted::Malformed)?;
    let subject = certificate.subject();

    let uids = subject
        .iter_attributes()
        .filter(|attribute| reads_uid && attribute.attr_type().to_id_string() == UID_ATTRIBUTE);
    let uid = match &texts(uids)?[..] {
        [] => String::new(),
        [uid] if !uid.is_empty() => uid.clone(),
        _ => return Err(CertificateError::InvalidUid),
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
    Ok(user.with_authentication_group())
}

fn texts<'a>(
    attributes: impl Iterator<Item = &'a AttributeTypeAndValue<'a>>,
) -> Result<Vec<String>, CertificateError> {
    let text = |attribute: &AttributeTypeAndValue| {
        let value = attribute.attr_value();
        // Older tools write names in these two types.
        let text = match value.tag() {
            Tag::BmpString => value.as_bmpstring().ok().map(|text| text.string()),
            Tag::T61String => Some(String::from_utf8_lossy(value.data).into_owned()),
            _ => attribute.as_str().ok().map(String::from),
        };
        text.ok_or(CertificateError::InvalidName)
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
