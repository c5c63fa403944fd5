//! Certificates and keys in PEM, as bytes fields hold them.

use base64::prelude::{BASE64_STANDARD, Engine};
use x509_parser::pem::Pem;
use x509_parser::public_key::PublicKey;

use crate::Cursor;

/// The blocks of a field with their whole labels, or nothing if one is malformed.
pub(crate) fn blocks(field: Cursor) -> Vec<Pem> {
    let bytes = BASE64_STANDARD.decode(field.str()).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let block = |text: &str| {
        let (label, rest) = text.split_once("-----")?;
        let (body, _) = rest.split_once(&format!("-----END {label}-----"))?;
        let contents = BASE64_STANDARD
            .decode(body.split_whitespace().collect::<String>())
            .ok()?;
        Some(Pem {
            label: label.into(),
            contents,
        })
    };
    text.split("-----BEGIN ")
        .skip(1)
        .map(block)
        .collect::<Option<_>>()
        .unwrap_or_default()
}

/// Why these are evidently not a certificate and its key.
pub(super) fn check_key_pair(certificate: Cursor, key: Cursor) -> Result<(), &'static str> {
    let certificate = blocks(certificate)
        .into_iter()
        .find(|block| block.label == "CERTIFICATE");
    let certificate = certificate.ok_or("failed to find any PEM data in certificate input")?;

    let key = blocks(key)
        .into_iter()
        .find(|block| block.label.ends_with("PRIVATE KEY"));
    let key = key
        .ok_or("failed to find any PEM data in key input")?
        .contents;
    let certificate = certificate
        .parse_x509()
        .map_err(|_| "malformed certificate")?;

    // A private key holds a copy of its public part: always with RSA, and with a curve if it is long enough to.
    let public = certificate.public_key().parsed();
    let public = match &public {
        Ok(PublicKey::RSA(rsa)) => rsa.modulus,
        Ok(PublicKey::EC(point)) if key.len() > point.data().len() * 3 / 2 => point.data(),
        _ => return Ok(()),
    };

    let sample = public.last_chunk::<32>().ok_or("malformed certificate")?;
    if key.windows(sample.len()).any(|window| window == sample) {
        Ok(())
    } else {
        Err("private key does not match public key")
    }
}

#[cfg(test)]
mod tests {
    use skiff_schema::{Scalar, Type};
    use skiff_value::Value;

    use super::*;

    #[test]
    fn a_key_must_belong_to_its_certificate() {
        let [own, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed([]).unwrap());
        let cases = [
            (own.signing_key.serialize_pem(), true),
            (other.signing_key.serialize_pem(), false),
            (own.cert.pem(), false),
        ];
        for (key, matches) in cases {
            let fields =
                [own.cert.pem(), key].map(|text| Value::from(BASE64_STANDARD.encode(text)));
            let [certificate, key] = fields
                .each_ref()
                .map(|field| Cursor::new(field, &Type::Scalar(Scalar::Bytes)));
            assert_eq!(check_key_pair(certificate, key).is_ok(), matches);
        }
    }
}
