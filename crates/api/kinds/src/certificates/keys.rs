//! The public keys that pods may use, the signatures that prove their possession, and PEM in text fields.

use base64::prelude::{BASE64_STANDARD, Engine};
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use ring::digest::{self, SHA256, SHA384, SHA512};
use ring::signature::{self, UnparsedPublicKey};
use x509_parser::num_bigint::BigUint;
use x509_parser::oid_registry as oid;
use x509_parser::pem::Pem;
use x509_parser::prelude::{SubjectPublicKeyInfo, X509CertificationRequest, X509Error};
use x509_parser::public_key::PublicKey;

use crate::Cursor;

const SHA256_BYTES: usize = 32;

pub(super) enum Key<'a> {
    Ed25519(&'a [u8]),
    P256(&'a [u8]),
    P384(&'a [u8]),
    P521(&'a [u8]),
    Rsa { modulus: BigUint, exponent: BigUint },
}

impl<'a> Key<'a> {
    /// The error says why a pod may not use the key.
    pub(super) fn of(info: &'a SubjectPublicKeyInfo) -> Result<Self, &'static str> {
        let bytes = &*info.subject_public_key.data;
        if info.algorithm.algorithm == oid::OID_SIG_ED25519 {
            return Ok(Self::Ed25519(bytes));
        }

        match info.parsed() {
            Ok(PublicKey::EC(_)) => {
                let curve = info.algorithm.parameters.as_ref();
                match curve.and_then(|curve| curve.as_oid().ok()) {
                    Some(curve) if curve == oid::OID_EC_P256 => Ok(Self::P256(bytes)),
                    Some(curve) if curve == oid::OID_NIST_EC_P384 => Ok(Self::P384(bytes)),
                    Some(curve) if curve == oid::OID_NIST_EC_P521 => Ok(Self::P521(bytes)),
                    _ => Err("the curve must be P-256, P-384 or P-521"),
                }
            }
            Ok(PublicKey::RSA(key)) => {
                let modulus = BigUint::from_bytes_be(key.modulus);
                let exponent = BigUint::from_bytes_be(key.exponent);
                // The bound on the exponent also bounds the work of a verification.
                if matches!(modulus.bits().div_ceil(8), 384 | 512) && exponent.bits() <= 31 {
                    Ok(Self::Rsa { modulus, exponent })
                } else {
                    Err("an RSA key must have 3072 or 4096 bits, and an exponent below 2^31")
                }
            }
            _ => Err("the key must be Ed25519, ECDSA or RSA"),
        }
    }

    /// Whether `proof` is this key's signature of `message`, with SHA-256 where the scheme takes a hash.
    pub(super) fn has_signed(&self, message: &[u8], proof: &[u8]) -> bool {
        let verify = |algorithm: &'static dyn signature::VerificationAlgorithm, key: &[u8]| {
            let key = UnparsedPublicKey::new(algorithm, key);
            key.verify(message, proof).is_ok()
        };
        let hash = digest::digest(&SHA256, message);

        match self {
            Self::Ed25519(key) => verify(&signature::ED25519, key),
            Self::P256(key) => verify(&signature::ECDSA_P256_SHA256_ASN1, key),
            Self::P384(key) => verify(&signature::ECDSA_P384_SHA256_ASN1, key),
            Self::P521(key) => verify_p521(key, hash.as_ref(), proof),
            Self::Rsa { modulus, exponent } => verify_pss(modulus, exponent, hash.as_ref(), proof),
        }
    }
}

/// x509-parser verifies with ring, which lacks P-521.
pub(crate) fn verify_request_signature(
    request: &X509CertificationRequest,
) -> Result<(), X509Error> {
    let info = &request.certification_request_info;
    let Ok(Key::P521(key)) = Key::of(&info.subject_pki) else {
        return request.verify_signature();
    };

    let hashes = [
        (oid::OID_SIG_ECDSA_WITH_SHA256, &SHA256),
        (oid::OID_SIG_ECDSA_WITH_SHA384, &SHA384),
        (oid::OID_SIG_ECDSA_WITH_SHA512, &SHA512),
    ];
    let (_, algorithm) = hashes
        .into_iter()
        .find(|(name, _)| *name == request.signature_algorithm.algorithm)
        .ok_or(X509Error::SignatureUnsupportedAlgorithm)?;

    let hash = digest::digest(algorithm, info.raw);
    if verify_p521(key, hash.as_ref(), &request.signature_value.data) {
        Ok(())
    } else {
        Err(X509Error::SignatureVerificationError)
    }
}

fn verify_p521(key: &[u8], hash: &[u8], proof: &[u8]) -> bool {
    let key = p521::ecdsa::VerifyingKey::from_sec1_bytes(key);
    let proof = p521::ecdsa::Signature::from_der(proof);
    let (Ok(key), Ok(proof)) = (key, proof) else {
        return false;
    };

    // The library refuses a hash that is much shorter than the curve. Leading zeros keep its value.
    key.verify_prehash(&left_padded(hash, 64), &proof).is_ok()
}

/// RFC 8017, section 9.1.2. Kubelets use the longest salt that fits, and ring takes only one as long as the hash.
fn verify_pss(modulus: &BigUint, exponent: &BigUint, hash: &[u8], proof: &[u8]) -> bool {
    let bits = modulus.bits() as usize - 1;
    let length = bits.div_ceil(8);
    let unused_bits = 8 * length - bits;

    let number = BigUint::from_bytes_be(proof);
    if proof.len() != (bits + 1).div_ceil(8) || number >= *modulus {
        return false;
    }
    let opened = number.modpow(exponent, modulus);
    if opened.bits() as usize > bits {
        return false;
    }

    let encoded = left_padded(&opened.to_bytes_be(), length);
    let (masked, rest) = encoded.split_at(length - SHA256_BYTES - 1);
    let (seed, trailer) = rest.split_at(SHA256_BYTES);

    let sha256 = |parts: &[&[u8]]| digest::digest(&SHA256, &parts.concat()).as_ref().to_vec();
    let mask = (0u32..).flat_map(|counter| sha256(&[seed, &counter.to_be_bytes()]));
    let mut block: Vec<u8> = masked.iter().zip(mask).map(|(a, b)| a ^ b).collect();
    block[0] &= 0xff >> unused_bits;

    let padding = block.iter().take_while(|byte| **byte == 0).count();
    let [1, salt @ ..] = &block[padding..] else {
        return false;
    };
    trailer == [0xbc] && sha256(&[&[0; 8], hash, salt]) == seed
}

fn left_padded(bytes: &[u8], length: usize) -> Vec<u8> {
    let mut padded = vec![0; length.saturating_sub(bytes.len())];
    padded.extend_from_slice(bytes);
    padded
}

/// The PEM blocks of a text field. As in Go, a malformed one is passed over, and one with headers has no contents.
pub(super) fn blocks(field: Cursor) -> Vec<Pem> {
    let block = |text: &str| {
        let (label, rest) = text.split_once("-----")?;
        let (body, _) = rest.split_once(&format!("\n-----END {label}-----"))?;

        let body: String = body.split_whitespace().collect();
        let contents = if body.contains(':') {
            Vec::new()
        } else {
            BASE64_STANDARD.decode(body).ok()?
        };
        Some(Pem {
            label: label.into(),
            contents,
        })
    };

    let text = format!("\n{}", field.str());
    text.split("\n-----BEGIN ")
        .skip(1)
        .filter_map(block)
        .collect()
}
