//! Signs and verifies JSON Web Tokens with RS256, ES256 and ES384. The key decides the algorithm; a token never does.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::digest::{SHA256, digest};
use ring::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P384_SHA384_FIXED, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey,
    VerificationAlgorithm,
};
use rustls::SignatureScheme;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, SubjectPublicKeyInfoDer};
use serde_json::{Value, json};
use x509_parser::oid_registry::{OID_EC_P256, OID_NIST_EC_P384, OID_PKCS1_RSAENCRYPTION};
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo, X509Certificate};
use x509_parser::signature_value::EcdsaSigValue;

const UNSUPPORTED: &str = "the key must be RSA of 2048 bits or more, or ECDSA on P-256 or P-384";
const MALFORMED: &str = "malformed PEM";

#[derive(Clone)]
pub(crate) struct PublicKey {
    id: String,
    algorithm: &'static str,
    key: UnparsedPublicKey<Vec<u8>>,
}

impl PublicKey {
    /// The keys of every public key, certificate and private key in a PEM file.
    pub(crate) fn all_in(pem: &[u8]) -> Result<Vec<PublicKey>, &'static str> {
        let mut keys = Vec::new();
        for info in SubjectPublicKeyInfoDer::pem_slice_iter(pem) {
            keys.push(PublicKey::new(&info.map_err(|_| MALFORMED)?)?);
        }
        for der in CertificateDer::pem_slice_iter(pem) {
            let der = der.map_err(|_| MALFORMED)?;
            let (_, certificate) = X509Certificate::from_der(&der).map_err(|_| "malformed certificate")?;
            keys.push(PublicKey::new(certificate.public_key().raw)?);
        }
        for der in PrivateKeyDer::pem_slice_iter(pem) {
            keys.push(Signer::from_der(&der.map_err(|_| MALFORMED)?)?.public);
        }
        if keys.is_empty() { Err("it holds no PEM key or certificate") } else { Ok(keys) }
    }

    fn new(der: &[u8]) -> Result<PublicKey, &'static str> {
        let (_, info) = SubjectPublicKeyInfo::from_der(der).map_err(|_| "malformed public key")?;
        let curve = info.algorithm.parameters.as_ref().and_then(|parameters| parameters.as_oid().ok());
        let is_rsa = info.algorithm.algorithm == OID_PKCS1_RSAENCRYPTION;
        let (algorithm, verifier): (_, &dyn VerificationAlgorithm) = match info.parsed() {
            Ok(key) if is_rsa && key.key_size() >= 2048 => ("RS256", &RSA_PKCS1_2048_8192_SHA256),
            _ if curve == Some(OID_EC_P256) => ("ES256", &ECDSA_P256_SHA256_FIXED),
            _ if curve == Some(OID_NIST_EC_P384) => ("ES384", &ECDSA_P384_SHA384_FIXED),
            _ => return Err(UNSUPPORTED),
        };
        let key = UnparsedPublicKey::new(verifier, info.subject_public_key.data.to_vec());
        Ok(PublicKey { id: BASE64.encode(digest(&SHA256, der)), algorithm, key })
    }
}

/// The claims of a token that one of these keys signed.
pub(crate) fn verify(token: &[u8], keys: &[PublicKey]) -> Option<Value> {
    let decode = |part: &str| serde_json::from_slice::<Value>(&BASE64.decode(part).ok()?).ok();
    let (signed, signature) = std::str::from_utf8(token).ok()?.rsplit_once('.')?;
    let (header, claims) = signed.split_once('.')?;
    let (header, signature) = (decode(header)?, BASE64.decode(signature).ok()?);
    let is_named =
        |key: &&PublicKey| header["alg"] == key.algorithm && header.get("kid").is_none_or(|id| *id == *key.id);
    keys.iter().filter(is_named).find(|key| key.key.verify(signed.as_bytes(), &signature).is_ok())?;
    decode(claims)
}

pub(crate) struct Signer {
    signer: Box<dyn rustls::sign::Signer>,
    pub(crate) public: PublicKey,
}

impl Signer {
    /// From the first private key in a PEM file: PKCS#8, PKCS#1 or SEC1.
    pub(crate) fn new(pem: &[u8]) -> Result<Signer, &'static str> {
        Signer::from_der(&PrivateKeyDer::from_pem_slice(pem).map_err(|_| "it holds no unencrypted PEM private key")?)
    }

    fn from_der(der: &PrivateKeyDer) -> Result<Signer, &'static str> {
        let key = rustls::crypto::ring::sign::any_supported_type(der).map_err(|_| UNSUPPORTED)?;
        let schemes = [
            SignatureScheme::RSA_PKCS1_SHA256,
            SignatureScheme::ECDSA_NISTP256_SHA256,
            SignatureScheme::ECDSA_NISTP384_SHA384,
        ];
        let signer = key.choose_scheme(&schemes).ok_or(UNSUPPORTED)?;
        Ok(Signer { signer, public: PublicKey::new(&key.public_key().ok_or(UNSUPPORTED)?)? })
    }

    pub(crate) fn sign(&self, claims: &Value) -> Option<String> {
        let header = json!({"alg": self.public.algorithm, "kid": self.public.id});
        let signed = format!("{}.{}", BASE64.encode(header.to_string()), BASE64.encode(claims.to_string()));
        let signature = self.signer.sign(signed.as_bytes()).ok()?;
        let signature = match self.signer.scheme() {
            SignatureScheme::ECDSA_NISTP256_SHA256 => fixed_width(&signature, 32)?,
            SignatureScheme::ECDSA_NISTP384_SHA384 => fixed_width(&signature, 48)?,
            _ => signature,
        };
        Some(format!("{signed}.{}", BASE64.encode(signature)))
    }
}

/// TLS writes an ECDSA signature in ASN.1, and JWS as two numbers of `width` bytes.
fn fixed_width(der: &[u8], width: usize) -> Option<Vec<u8>> {
    let (_, EcdsaSigValue { r, s }) = EcdsaSigValue::from_der(der).ok()?;
    let mut fixed = vec![0; 2 * width];
    for (half, number) in fixed.chunks_mut(width).zip([r, s]) {
        half.iter_mut().rev().zip(number.as_ref().iter().rev()).for_each(|(slot, byte)| *slot = *byte);
    }
    Some(fixed)
}
