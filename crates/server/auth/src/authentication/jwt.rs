//! Signs and verifies JSON Web Tokens. The key decides the algorithm; a token never does.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::digest::{SHA256, digest};
use ring::signature::{self, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey};
use rustls::SignatureScheme;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, SubjectPublicKeyInfoDer};
use skiff_value::{Value, json};
use x509_parser::oid_registry::{OID_EC_P256, OID_NIST_EC_P384};
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo, X509Certificate};
use x509_parser::signature_value::EcdsaSigValue;

const UNSUPPORTED: &str = "the key must be RSA of 2048 bits or more, or ECDSA on P-256 or P-384";
const MALFORMED: &str = "malformed PEM";

#[derive(Clone)]
pub(crate) struct PublicKey {
    /// Empty for a published key that has none.
    id: String,
    algorithm: &'static str,
    material: Material,
}

#[derive(Clone)]
enum Material {
    Rsa(RsaPublicKeyComponents<Vec<u8>>),
    /// An uncompressed point.
    Curve(Vec<u8>),
}

static RSA_ALGORITHMS: [(&str, &RsaParameters); 6] = [
    ("RS256", &signature::RSA_PKCS1_2048_8192_SHA256),
    ("RS384", &signature::RSA_PKCS1_2048_8192_SHA384),
    ("RS512", &signature::RSA_PKCS1_2048_8192_SHA512),
    ("PS256", &signature::RSA_PSS_2048_8192_SHA256),
    ("PS384", &signature::RSA_PSS_2048_8192_SHA384),
    ("PS512", &signature::RSA_PSS_2048_8192_SHA512),
];

/// Each with its curve.
static CURVE_ALGORITHMS: [(&str, &str, &signature::EcdsaVerificationAlgorithm); 2] = [
    ("ES256", "P-256", &signature::ECDSA_P256_SHA256_FIXED),
    ("ES384", "P-384", &signature::ECDSA_P384_SHA384_FIXED),
];

/// The names of all that can be verified.
pub(crate) fn algorithms() -> impl Iterator<Item = &'static str> {
    let rsa = RSA_ALGORITHMS.iter().map(|algorithm| algorithm.0);
    rsa.chain(CURVE_ALGORITHMS.iter().map(|algorithm| algorithm.0))
}

pub(crate) fn is_algorithm(name: &str) -> bool {
    algorithms().any(|known| known == name)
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
            let (_, certificate) =
                X509Certificate::from_der(&der).map_err(|_| "malformed certificate")?;
            keys.push(PublicKey::new(certificate.public_key().raw)?);
        }

        for der in PrivateKeyDer::pem_slice_iter(pem) {
            keys.push(Signer::from_der(&der.map_err(|_| MALFORMED)?)?.public);
        }

        if keys.is_empty() {
            Err("it holds no PEM key or certificate")
        } else {
            Ok(keys)
        }
    }

    fn new(der: &[u8]) -> Result<PublicKey, &'static str> {
        let (_, info) = SubjectPublicKeyInfo::from_der(der).map_err(|_| "malformed public key")?;
        let curve = info
            .algorithm
            .parameters
            .as_ref()
            .and_then(|parameters| parameters.as_oid().ok());

        let point = || Material::Curve(info.subject_public_key.data.to_vec());
        let (algorithm, material) = match info.parsed() {
            Ok(x509_parser::public_key::PublicKey::RSA(key)) if key.key_size() >= 2048 => {
                ("RS256", rsa(key.modulus, key.exponent))
            }
            _ if curve == Some(OID_EC_P256) => ("ES256", point()),
            _ if curve == Some(OID_NIST_EC_P384) => ("ES384", point()),
            _ => return Err(UNSUPPORTED),
        };
        Ok(PublicKey {
            id: BASE64.encode(digest(&SHA256, der)),
            algorithm,
            material,
        })
    }

    /// A published key, if it signs with this algorithm.
    pub(crate) fn from_jwk(key: &Value, algorithm: &str) -> Option<PublicKey> {
        let number = |name: &str| {
            BASE64
                .decode(key[name].as_str()?.trim_end_matches('='))
                .ok()
        };

        let (algorithm, material) = match key["kty"].as_str()? {
            "RSA" => (
                RSA_ALGORITHMS.iter().find(|known| known.0 == algorithm)?.0,
                rsa(&number("n")?, &number("e")?),
            ),
            "EC" => {
                let known = CURVE_ALGORITHMS
                    .iter()
                    .find(|known| known.0 == algorithm && key["crv"] == known.1)?;
                (
                    known.0,
                    Material::Curve([vec![4], number("x")?, number("y")?].concat()),
                )
            }
            _ => return None,
        };

        let signs = key.get("use").is_none_or(|purpose| purpose == "sig");
        signs.then(|| PublicKey {
            id: key["kid"].as_str().unwrap_or_default().into(),
            algorithm,
            material,
        })
    }

    pub(crate) fn to_jwk(&self) -> Value {
        let mut key = match &self.material {
            Material::Rsa(key) => {
                json!({"kty": "RSA", "n": BASE64.encode(&key.n), "e": BASE64.encode(&key.e)})
            }
            Material::Curve(point) => {
                let coordinates = point.get(1..).unwrap_or_default();
                let (x, y) = coordinates.split_at(coordinates.len() / 2);
                json!({"kty": "EC", "crv": format!("P-{}", x.len() * 8), "x": BASE64.encode(x), "y": BASE64.encode(y)})
            }
        };

        key["use"] = "sig".into();
        key["kid"] = self.id.as_str().into();
        key["alg"] = self.algorithm.into();
        key
    }

    fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        match &self.material {
            Material::Rsa(key) => RSA_ALGORITHMS.iter().any(|known| {
                known.0 == self.algorithm && key.verify(known.1, message, signature).is_ok()
            }),
            Material::Curve(point) => CURVE_ALGORITHMS.iter().any(|known| {
                known.0 == self.algorithm
                    && UnparsedPublicKey::new(known.2, point)
                        .verify(message, signature)
                        .is_ok()
            }),
        }
    }
}

fn rsa(modulus: &[u8], exponent: &[u8]) -> Material {
    let [n, e] = [modulus, exponent].map(|number| {
        number
            .iter()
            .copied()
            .skip_while(|byte| *byte == 0)
            .collect()
    });
    Material::Rsa(RsaPublicKeyComponents { n, e })
}

fn decode(part: &str) -> Option<Value> {
    serde_json::from_slice(&BASE64.decode(part).ok()?).ok()
}

/// What a token claims. Nothing vouches for it.
pub(crate) fn unverified_claims(token: &[u8]) -> Option<Value> {
    decode(std::str::from_utf8(token).ok()?.split('.').nth(1)?)
}

/// The claims of a token that one of these keys signed.
pub(crate) fn verify(token: &[u8], keys: &[PublicKey]) -> Option<Value> {
    let (signed, signature) = std::str::from_utf8(token).ok()?.rsplit_once('.')?;
    let (header, claims) = signed.split_once('.')?;
    let header = decode(header)?;
    let signature = BASE64.decode(signature).ok()?;

    let is_named = |key: &&PublicKey| {
        header["alg"] == key.algorithm && header.get("kid").is_none_or(|id| *id == *key.id)
    };
    keys.iter()
        .filter(is_named)
        .find(|key| key.verifies(signed.as_bytes(), &signature))?;
    decode(claims)
}

pub(crate) struct Signer {
    signer: Box<dyn rustls::sign::Signer>,
    pub(crate) public: PublicKey,
}

impl Signer {
    /// From the first private key in a PEM file: PKCS#8, PKCS#1 or SEC1.
    pub(crate) fn new(pem: &[u8]) -> Result<Signer, &'static str> {
        Signer::from_der(
            &PrivateKeyDer::from_pem_slice(pem)
                .map_err(|_| "it holds no unencrypted PEM private key")?,
        )
    }

    fn from_der(der: &PrivateKeyDer) -> Result<Signer, &'static str> {
        let key = rustls::crypto::ring::sign::any_supported_type(der).map_err(|_| UNSUPPORTED)?;
        let schemes = [
            SignatureScheme::RSA_PKCS1_SHA256,
            SignatureScheme::ECDSA_NISTP256_SHA256,
            SignatureScheme::ECDSA_NISTP384_SHA384,
        ];
        let signer = key.choose_scheme(&schemes).ok_or(UNSUPPORTED)?;
        Ok(Signer {
            signer,
            public: PublicKey::new(&key.public_key().ok_or(UNSUPPORTED)?)?,
        })
    }

    pub(crate) fn sign(&self, claims: &Value) -> Option<String> {
        let header = json!({"alg": self.public.algorithm, "kid": self.public.id});
        let signed = format!(
            "{}.{}",
            BASE64.encode(header.to_string()),
            BASE64.encode(claims.to_string())
        );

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
        half.iter_mut()
            .rev()
            .zip(number.as_ref().iter().rev())
            .for_each(|(slot, byte)| *slot = *byte);
    }
    Some(fixed)
}
