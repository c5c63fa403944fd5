//! Private keys, and the signatures that tokens and certificates need.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ring::digest::{SHA256, digest};
use rustls::SignatureScheme::{
    self, ECDSA_NISTP256_SHA256, ECDSA_NISTP384_SHA384, ED25519, RSA_PKCS1_SHA256,
};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use x509_parser::prelude::FromDer;
use x509_parser::signature_value::EcdsaSigValue;

const UNSUPPORTED: BadKey =
    BadKey("its key is neither RSA of 2048 bits or more, nor ECDSA on P-256 or P-384, nor Ed25519");

/// A key or certificate that cannot be used.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadKey(pub(crate) &'static str);

/// A private key.
#[derive(Clone)]
pub struct SigningKey {
    signer: Arc<dyn rustls::sign::Signer>,
    /// As a SubjectPublicKeyInfo.
    pub(crate) public: Vec<u8>,
}

impl SigningKey {
    /// The first private key in a PEM file.
    pub fn from_pem(pem: &[u8]) -> Result<Self, BadKey> {
        let der = PrivateKeyDer::from_pem_slice(pem)
            .map_err(|_| BadKey("it holds no unencrypted PEM private key"))?;
        let key = rustls::crypto::ring::sign::any_supported_type(&der).map_err(|_| UNSUPPORTED)?;
        let signer = key.choose_scheme(&[
            RSA_PKCS1_SHA256,
            ECDSA_NISTP256_SHA256,
            ECDSA_NISTP384_SHA384,
            ED25519,
        ]);

        Ok(Self {
            signer: signer.ok_or(UNSUPPORTED)?.into(),
            public: key.public_key().ok_or(UNSUPPORTED)?.to_vec(),
        })
    }

    pub(crate) fn scheme(&self) -> SignatureScheme {
        self.signer.scheme()
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Result<Vec<u8>, BadKey> {
        self.signer
            .sign(message)
            .map_err(|_| BadKey("signing failed"))
    }

    /// A JSON Web Token with these claims.
    pub(crate) fn token(&self, claims: &Value) -> Result<String, BadKey> {
        let (algorithm, width) = match self.scheme() {
            RSA_PKCS1_SHA256 => ("RS256", None),
            ECDSA_NISTP256_SHA256 => ("ES256", Some(32)),
            ECDSA_NISTP384_SHA384 => ("ES384", Some(48)),
            _ => return Err(BadKey("tokens need an RSA or ECDSA key")),
        };
        let header = json!({"alg": algorithm, "kid": BASE64.encode(digest(&SHA256, &self.public))});
        let signed = [&header, claims]
            .map(|part| BASE64.encode(part.to_string()))
            .join(".");

        let mut signature = self.sign(signed.as_bytes())?;
        if let Some(width) = width {
            // A token has the two numbers side by side, at a fixed width.
            let (_, EcdsaSigValue { r, s }) =
                EcdsaSigValue::from_der(&signature).map_err(|_| UNSUPPORTED)?;
            let padded = [r, s].map(|number| [&vec![0; width], number.as_ref()].concat());
            signature = padded
                .iter()
                .flat_map(|number| &number[number.len() - width..])
                .copied()
                .collect();
        }

        Ok(format!("{signed}.{}", BASE64.encode(signature)))
    }
}

/// A certificate in DER, as a PEM block.
pub(crate) fn certificate_pem(der: &[u8]) -> String {
    let lines: String = der
        .chunks(48)
        .map(|line| BASE64_STANDARD.encode(line) + "\n")
        .collect();
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}
