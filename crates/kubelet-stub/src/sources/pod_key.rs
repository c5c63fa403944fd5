//! The key of a `podCertificate`, and the two ways in which a kubelet shows that it holds one.

use std::convert::Infallible;

use p521::ecdsa::signature::hazmat::PrehashSigner;
use p521::elliptic_curve::Generate;
use ring::digest::{self, SHA256};
use ring::rand::{SecureRandom, SystemRandom};
use ring::signature::{Ed25519KeyPair, KeyPair};
use rsa::pkcs8::{EncodePrivateKey, EncodePublicKey};
use rsa::rand_core::{TryCryptoRng, TryRng};
use rsa::sha2::Sha256;
use serde::Deserialize;

// The DER tags that keys and signing requests use.
const INTEGER: u8 = 0x02;
const BIT_STRING: u8 = 0x03;
const OCTET_STRING: u8 = 0x04;
const OBJECT_IDENTIFIER: u8 = 0x06;
const SEQUENCE: u8 = 0x30;
const ATTRIBUTES: u8 = 0xa0;
const NULL: &[u8] = &[0x05, 0x00];

const ED25519: &[u8] = &[0x2b, 0x65, 0x70];
const EC_PUBLIC_KEY: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 0x02, 0x01];
const P256: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 0x03, 0x01, 0x07];
const P384: &[u8] = &[0x2b, 0x81, 0x04, 0x00, 0x22];
const P521: &[u8] = &[0x2b, 0x81, 0x04, 0x00, 0x23];
const ECDSA_WITH_SHA256: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 0x04, 0x03, 0x02];
const RSA_WITH_SHA256: &[u8] = &[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 0x01, 0x01, 0x0b];

#[derive(Clone, Copy, Debug, PartialEq, Hash, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum KeyType {
    Ed25519,
    EcdsaP256,
    EcdsaP384,
    EcdsaP521,
    Rsa3072,
    Rsa4096,
}

pub(super) enum PodKey {
    /// With its seed, which ring does not give back.
    Ed25519(Ed25519KeyPair, [u8; 32]),
    P256(p256::ecdsa::SigningKey),
    P384(p384::ecdsa::SigningKey),
    P521(p521::ecdsa::SigningKey),
    Rsa(rsa::PrivateKey),
}

impl PodKey {
    pub(super) fn generate(key_type: KeyType) -> Option<Self> {
        let random = &mut Random(SystemRandom::new());
        Some(match key_type {
            KeyType::Ed25519 => {
                let mut seed = [0; 32];
                random.0.fill(&mut seed).ok()?;
                Self::Ed25519(Ed25519KeyPair::from_seed_unchecked(&seed).ok()?, seed)
            }
            KeyType::EcdsaP256 => Self::P256(Generate::generate_from_rng(random)),
            KeyType::EcdsaP384 => Self::P384(Generate::generate_from_rng(random)),
            KeyType::EcdsaP521 => Self::P521(Generate::generate_from_rng(random)),
            KeyType::Rsa3072 => Self::Rsa(rsa::PrivateKey::new(random, 3072).ok()?),
            KeyType::Rsa4096 => Self::Rsa(rsa::PrivateKey::new(random, 4096).ok()?),
        })
    }

    /// In PKCS#8 and DER.
    pub(super) fn private_key_info(&self) -> Option<Vec<u8>> {
        let info = |algorithm: &[u8], key: &[u8]| {
            sequence(&[
                &der(INTEGER, &[0]),
                &sequence(&[algorithm]),
                &der(OCTET_STRING, key),
            ])
        };
        let on_curve = |curve, scalar: &[u8]| {
            let key = sequence(&[&der(INTEGER, &[1]), &der(OCTET_STRING, scalar)]);
            info(
                &[identifier(EC_PUBLIC_KEY), identifier(curve)].concat(),
                &key,
            )
        };

        Some(match self {
            Self::Ed25519(_, seed) => info(&identifier(ED25519), &der(OCTET_STRING, seed)),
            Self::P256(key) => on_curve(P256, &key.to_bytes()),
            Self::P384(key) => on_curve(P384, &key.to_bytes()),
            Self::P521(key) => on_curve(P521, &key.to_bytes()),
            Self::Rsa(key) => key.to_pkcs8_der().ok()?.as_bytes().into(),
        })
    }

    /// A SubjectPublicKeyInfo, in DER.
    pub(super) fn public_key_info(&self) -> Option<Vec<u8>> {
        let info =
            |algorithm: &[u8], key: &[u8]| sequence(&[&sequence(&[algorithm]), &bit_string(key)]);
        let on_curve = |curve, point: &[u8]| {
            info(
                &[identifier(EC_PUBLIC_KEY), identifier(curve)].concat(),
                point,
            )
        };

        Some(match self {
            Self::Ed25519(key, _) => info(&identifier(ED25519), key.public_key().as_ref()),
            Self::P256(key) => on_curve(P256, key.verifying_key().to_sec1_point(false).as_bytes()),
            Self::P384(key) => on_curve(P384, key.verifying_key().to_sec1_point(false).as_bytes()),
            Self::P521(key) => on_curve(P521, key.verifying_key().to_sec1_point(false).as_bytes()),
            Self::Rsa(key) => key.to_public_key().to_public_key_der().ok()?.into_vec(),
        })
    }

    /// A PKCS#10 request without a subject, in DER. rcgen cannot make one for P-521.
    pub(super) fn signing_request(&self) -> Option<Vec<u8>> {
        let version = der(INTEGER, &[0]);
        let info = sequence(&[
            &version,
            &sequence(&[]),
            &self.public_key_info()?,
            &der(ATTRIBUTES, &[]),
        ]);

        let algorithm = match self {
            Self::Ed25519(..) => sequence(&[&identifier(ED25519)]),
            Self::Rsa(_) => sequence(&[&identifier(RSA_WITH_SHA256), NULL]),
            _ => sequence(&[&identifier(ECDSA_WITH_SHA256)]),
        };
        Some(sequence(&[
            &info,
            &algorithm,
            &bit_string(&self.sign(&info)?),
        ]))
    }

    /// A `proofOfPossession`, for which RSA uses another padding than in a signing request.
    pub(super) fn prove(&self, message: &[u8]) -> Option<Vec<u8>> {
        let random = &mut Random(SystemRandom::new());
        match self {
            Self::Rsa(key) => key.pss_sign_with_rng::<Sha256, _>(random, message).ok(),
            _ => self.sign(message),
        }
    }

    fn sign(&self, message: &[u8]) -> Option<Vec<u8>> {
        let random = &mut Random(SystemRandom::new());

        // A signer takes no hash that is much shorter than its curve. Leading zeros keep the value.
        let hash = digest::digest(&SHA256, message);
        let padded =
            |length: usize| [&vec![0; length - hash.as_ref().len()], hash.as_ref()].concat();

        Some(match self {
            Self::Ed25519(key, _) => key.sign(message).as_ref().into(),
            Self::P256(key) => {
                let signature: p256::ecdsa::Signature = key.sign_prehash(&padded(32)).ok()?;
                signature.to_der().as_bytes().into()
            }
            Self::P384(key) => {
                let signature: p384::ecdsa::Signature = key.sign_prehash(&padded(48)).ok()?;
                signature.to_der().as_bytes().into()
            }
            Self::P521(key) => {
                let signature: p521::ecdsa::Signature = key.sign_prehash(&padded(64)).ok()?;
                signature.to_der().as_bytes().into()
            }
            Self::Rsa(key) => key
                .pkcs1v15_sign_with_rng::<Sha256, _>(random, message)
                .ok()?,
        })
    }
}

/// Nothing here is longer than 65,535 bytes.
fn der(tag: u8, content: &[u8]) -> Vec<u8> {
    let [high, low] = (content.len() as u16).to_be_bytes();
    let head: &[u8] = match content.len() {
        0..0x80 => &[tag, low],
        0x80..0x100 => &[tag, 0x81, low],
        _ => &[tag, 0x82, high, low],
    };
    [head, content].concat()
}

fn sequence(parts: &[&[u8]]) -> Vec<u8> {
    der(SEQUENCE, &parts.concat())
}

fn identifier(content: &[u8]) -> Vec<u8> {
    der(OBJECT_IDENTIFIER, content)
}

fn bit_string(bytes: &[u8]) -> Vec<u8> {
    der(BIT_STRING, &[&[0], bytes].concat())
}

/// The system's randomness, in the form that the key generators take.
struct Random(SystemRandom);

impl TryRng for Random {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.try_next_u64().map(|number| number as u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        let mut bytes = [0; 8];
        self.try_fill_bytes(&mut bytes)?;
        Ok(u64::from_ne_bytes(bytes))
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.0
            .fill(bytes)
            .expect("the system has randomness, or TLS would not work");
        Ok(())
    }
}

impl TryCryptoRng for Random {}

#[cfg(test)]
mod tests {
    use rsa::pkcs8::{DecodePrivateKey, EncodePublicKey};

    use super::*;

    #[test]
    fn a_private_key_is_written_so_that_others_can_read_it() {
        let key = PodKey::generate(KeyType::EcdsaP256).unwrap();
        let read = p256::SecretKey::from_pkcs8_der(&key.private_key_info().unwrap()).unwrap();
        let public = read.public_key().to_public_key_der().unwrap();
        assert_eq!(public.as_bytes(), key.public_key_info().unwrap());

        let key = PodKey::generate(KeyType::Ed25519).unwrap();
        let read =
            Ed25519KeyPair::from_pkcs8_maybe_unchecked(&key.private_key_info().unwrap()).unwrap();
        assert!(
            key.public_key_info()
                .unwrap()
                .ends_with(read.public_key().as_ref())
        );
    }
}
