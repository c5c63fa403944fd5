//! Checks a signature, on a certificate or in a handshake, with any pairing of key and hash that Go takes.

use p256::ecdsa::signature::hazmat::PrehashVerifier;
use ring::signature::{self as ring_signature, UnparsedPublicKey, VerificationAlgorithm};
use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::CertificateDer;
use rustls::{CertificateError, DigitallySignedStruct, ProtocolVersion, SignatureScheme};
use x509_parser::oid_registry::{self as oids, Oid};
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo, X509Certificate};
use x509_parser::signature_algorithm::RsaSsaPssParams;

#[derive(Clone, Copy)]
enum Hash {
    Sha256,
    Sha384,
    Sha512,
}

/// SHA-1 and MD5 are missing on purpose.
#[derive(Clone, Copy)]
enum Algorithm {
    Ecdsa(Hash),
    Ed25519,
    RsaPss(Hash),
    RsaPkcs1(Hash),
}

/// In the order of preference.
const SCHEMES: [(SignatureScheme, Algorithm); 10] = [
    (
        SignatureScheme::ECDSA_NISTP256_SHA256,
        Algorithm::Ecdsa(Hash::Sha256),
    ),
    (
        SignatureScheme::ECDSA_NISTP384_SHA384,
        Algorithm::Ecdsa(Hash::Sha384),
    ),
    (
        SignatureScheme::ECDSA_NISTP521_SHA512,
        Algorithm::Ecdsa(Hash::Sha512),
    ),
    (SignatureScheme::ED25519, Algorithm::Ed25519),
    (
        SignatureScheme::RSA_PSS_SHA256,
        Algorithm::RsaPss(Hash::Sha256),
    ),
    (
        SignatureScheme::RSA_PSS_SHA384,
        Algorithm::RsaPss(Hash::Sha384),
    ),
    (
        SignatureScheme::RSA_PSS_SHA512,
        Algorithm::RsaPss(Hash::Sha512),
    ),
    (
        SignatureScheme::RSA_PKCS1_SHA256,
        Algorithm::RsaPkcs1(Hash::Sha256),
    ),
    (
        SignatureScheme::RSA_PKCS1_SHA384,
        Algorithm::RsaPkcs1(Hash::Sha384),
    ),
    (
        SignatureScheme::RSA_PKCS1_SHA512,
        Algorithm::RsaPkcs1(Hash::Sha512),
    ),
];

/// The schemes that [`verify_handshake`] takes.
pub fn handshake_schemes() -> Vec<SignatureScheme> {
    SCHEMES.iter().map(|(scheme, _)| *scheme).collect()
}

/// Checks that the peer of a TLS handshake holds the key of `leaf`.
pub fn verify_handshake(
    version: ProtocolVersion,
    message: &[u8],
    leaf: &CertificateDer,
    signed: &DigitallySignedStruct,
) -> Result<HandshakeSignatureValid, rustls::Error> {
    let (_, leaf) = X509Certificate::from_der(leaf).map_err(|_| CertificateError::BadEncoding)?;
    let algorithm = SCHEMES
        .iter()
        .find(|(scheme, _)| *scheme == signed.scheme)
        .map(|(_, algorithm)| *algorithm);

    match algorithm {
        Some(Algorithm::RsaPkcs1(_)) if version != ProtocolVersion::TLSv1_2 => {
            Err(rustls::PeerMisbehaved::SignedHandshakeWithUnadvertisedSigScheme.into())
        }
        Some(algorithm) if verify(leaf.public_key(), algorithm, message, signed.signature()) => {
            Ok(HandshakeSignatureValid::assertion())
        }
        _ => Err(CertificateError::BadSignature.into()),
    }
}

pub(super) fn is_signed_by(certificate: &X509Certificate, issuer: &X509Certificate) -> bool {
    let message = certificate.tbs_certificate.as_ref();
    algorithm_of(certificate).is_some_and(|algorithm| {
        verify(
            issuer.public_key(),
            algorithm,
            message,
            &certificate.signature_value.data,
        )
    })
}

fn algorithm_of(certificate: &X509Certificate) -> Option<Algorithm> {
    let named = &certificate.signature_algorithm;

    if named.algorithm == oids::OID_PKCS1_RSASSAPSS {
        let hashes = [
            (oids::OID_NIST_HASH_SHA256, Hash::Sha256),
            (oids::OID_NIST_HASH_SHA384, Hash::Sha384),
            (oids::OID_NIST_HASH_SHA512, Hash::Sha512),
        ];
        let parameters = RsaSsaPssParams::try_from(named.parameters.as_ref()?).ok()?;
        return look_up(&hashes, parameters.hash_algorithm_oid()).map(Algorithm::RsaPss);
    }

    let algorithms = [
        (
            oids::OID_SIG_ECDSA_WITH_SHA256,
            Algorithm::Ecdsa(Hash::Sha256),
        ),
        (
            oids::OID_SIG_ECDSA_WITH_SHA384,
            Algorithm::Ecdsa(Hash::Sha384),
        ),
        (
            oids::OID_SIG_ECDSA_WITH_SHA512,
            Algorithm::Ecdsa(Hash::Sha512),
        ),
        (oids::OID_SIG_ED25519, Algorithm::Ed25519),
        (
            oids::OID_PKCS1_SHA256WITHRSA,
            Algorithm::RsaPkcs1(Hash::Sha256),
        ),
        (
            oids::OID_PKCS1_SHA384WITHRSA,
            Algorithm::RsaPkcs1(Hash::Sha384),
        ),
        (
            oids::OID_PKCS1_SHA512WITHRSA,
            Algorithm::RsaPkcs1(Hash::Sha512),
        ),
    ];
    look_up(&algorithms, &named.algorithm)
}

fn look_up<T: Copy>(table: &[(Oid, T)], wanted: &Oid) -> Option<T> {
    table
        .iter()
        .find(|(oid, _)| oid == wanted)
        .map(|(_, value)| *value)
}

#[derive(Clone, Copy)]
enum KeyType {
    P256,
    P384,
    P521,
    Ed25519,
    Rsa,
}

fn key_type(key: &SubjectPublicKeyInfo) -> Option<KeyType> {
    let named = &key.algorithm;
    if named.algorithm != oids::OID_KEY_TYPE_EC_PUBLIC_KEY {
        let others = [
            (oids::OID_PKCS1_RSAENCRYPTION, KeyType::Rsa),
            (oids::OID_SIG_ED25519, KeyType::Ed25519),
        ];
        return look_up(&others, &named.algorithm);
    }

    let curves = [
        (oids::OID_EC_P256, KeyType::P256),
        (oids::OID_NIST_EC_P384, KeyType::P384),
        (oids::OID_NIST_EC_P521, KeyType::P521),
    ];
    look_up(&curves, &named.parameters.as_ref()?.as_oid().ok()?)
}

fn verify(
    key: &SubjectPublicKeyInfo,
    algorithm: Algorithm,
    message: &[u8],
    signature: &[u8],
) -> bool {
    use Algorithm::{Ecdsa, RsaPkcs1, RsaPss};
    use Hash::{Sha256, Sha384, Sha512};

    let Some(key_type) = key_type(key) else {
        return false;
    };
    let key = &*key.subject_public_key.data;

    let in_ring: &dyn VerificationAlgorithm = match (key_type, algorithm) {
        (KeyType::P256, Ecdsa(Sha256)) => &ring_signature::ECDSA_P256_SHA256_ASN1,
        (KeyType::P256, Ecdsa(Sha384)) => &ring_signature::ECDSA_P256_SHA384_ASN1,
        (KeyType::P384, Ecdsa(Sha256)) => &ring_signature::ECDSA_P384_SHA256_ASN1,
        (KeyType::P384, Ecdsa(Sha384)) => &ring_signature::ECDSA_P384_SHA384_ASN1,
        (KeyType::Ed25519, Algorithm::Ed25519) => &ring_signature::ED25519,
        (KeyType::Rsa, RsaPss(Sha256)) => &ring_signature::RSA_PSS_2048_8192_SHA256,
        (KeyType::Rsa, RsaPss(Sha384)) => &ring_signature::RSA_PSS_2048_8192_SHA384,
        (KeyType::Rsa, RsaPss(Sha512)) => &ring_signature::RSA_PSS_2048_8192_SHA512,
        (KeyType::Rsa, RsaPkcs1(Sha256)) => {
            &ring_signature::RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY
        }
        (KeyType::Rsa, RsaPkcs1(Sha384)) => &ring_signature::RSA_PKCS1_2048_8192_SHA384,
        (KeyType::Rsa, RsaPkcs1(Sha512)) => {
            &ring_signature::RSA_PKCS1_1024_8192_SHA512_FOR_LEGACY_USE_ONLY
        }
        (_, Ecdsa(hash)) => {
            return verify_rare_ecdsa(key_type, key, hash, message, signature).is_ok();
        }
        _ => return false,
    };
    UnparsedPublicKey::new(in_ring, key)
        .verify(message, signature)
        .is_ok()
}

/// ring is faster, but has neither P-521 nor ECDSA with SHA-512.
fn verify_rare_ecdsa(
    curve: KeyType,
    key: &[u8],
    hash: Hash,
    message: &[u8],
    signature: &[u8],
) -> Result<(), p256::ecdsa::Error> {
    let hash = match hash {
        Hash::Sha256 => &ring::digest::SHA256,
        Hash::Sha384 => &ring::digest::SHA384,
        Hash::Sha512 => &ring::digest::SHA512,
    };
    let digest = ring::digest::digest(hash, message);

    macro_rules! verify_on {
        ($curve:ident) => {
            $curve::ecdsa::VerifyingKey::from_sec1_bytes(key)?.verify_prehash(
                digest.as_ref(),
                &$curve::ecdsa::Signature::from_der(signature)?,
            )
        };
    }
    match curve {
        KeyType::P256 => verify_on!(p256),
        KeyType::P384 => verify_on!(p384),
        KeyType::P521 => verify_on!(p521),
        KeyType::Ed25519 | KeyType::Rsa => Err(p256::ecdsa::Error::new()),
    }
}
