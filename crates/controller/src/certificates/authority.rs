//! Issues X.509 certificates. It writes the DER itself, so that a subject with several groups and a
//! key of any type pass through untouched.

use jiff::Timestamp;
use ring::rand::{SecureRandom, SystemRandom};
use rustls::SignatureScheme;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use skiff_runtime::Time;
use x509_parser::prelude::{FromDer, ParsedExtension, X509Certificate};

use super::rules::ParsedRequest;
use crate::keys::certificate_pem;
use crate::{BadKey, SigningKey};

/// In seconds, for clocks that lag.
const BACKDATE: i64 = 300;
/// A certificate that lives no longer than this gets its backdating on top.
const SHORT_LIFE: i64 = 8 * 3600;
/// In the order of their bits.
const KEY_USAGES: [&[&str]; 9] = [
    &["signing", "digital signature"],
    &["content commitment"],
    &["key encipherment"],
    &["data encipherment"],
    &["key agreement"],
    &["cert sign"],
    &["crl sign"],
    &["encipher only"],
    &["decipher only"],
];
/// With their encoded object identifiers.
const PURPOSES: [(&str, &[u8]); 13] = [
    ("any", b"\x55\x1d\x25\x00"),
    ("server auth", b"\x2b\x06\x01\x05\x05\x07\x03\x01"),
    ("client auth", b"\x2b\x06\x01\x05\x05\x07\x03\x02"),
    ("code signing", b"\x2b\x06\x01\x05\x05\x07\x03\x03"),
    ("email protection", b"\x2b\x06\x01\x05\x05\x07\x03\x04"),
    ("s/mime", b"\x2b\x06\x01\x05\x05\x07\x03\x04"),
    ("ipsec end system", b"\x2b\x06\x01\x05\x05\x07\x03\x05"),
    ("ipsec tunnel", b"\x2b\x06\x01\x05\x05\x07\x03\x06"),
    ("ipsec user", b"\x2b\x06\x01\x05\x05\x07\x03\x07"),
    ("timestamping", b"\x2b\x06\x01\x05\x05\x07\x03\x08"),
    ("ocsp signing", b"\x2b\x06\x01\x05\x05\x07\x03\x09"),
    ("microsoft sgc", b"\x2b\x06\x01\x04\x01\x82\x37\x0a\x03\x03"),
    ("netscape sgc", b"\x60\x86\x48\x01\x86\xf8\x42\x04\x01"),
];
const BOOLEAN: u8 = 1;
const INTEGER: u8 = 2;
const BITS: u8 = 3;
const OCTETS: u8 = 4;
const IDENTIFIER: u8 = 6;
const SEQUENCE: u8 = 0x30;

// The last number in the object identifier of each extension.
const KEY_USAGE: u8 = 15;
const SUBJECT_ALT_NAME: u8 = 17;
const BASIC_CONSTRAINTS: u8 = 19;
const AUTHORITY_KEY_ID: u8 = 35;
const EXTENDED_KEY_USAGE: u8 = 37;

/// A certificate authority.
#[derive(Clone)]
pub struct Authority {
    key: SigningKey,
    subject: Vec<u8>,
    key_id: Option<Vec<u8>>,
    expiry: Time,
}

impl Authority {
    /// From its certificate and its key.
    pub fn new(pem: &[u8], key: SigningKey) -> Result<Self, BadKey> {
        let der = CertificateDer::from_pem_slice(pem)
            .map_err(|_| BadKey("it holds no PEM certificate"))?;
        let (_, certificate) =
            X509Certificate::from_der(&der).map_err(|_| BadKey("its certificate is malformed"))?;
        if certificate.public_key().raw != key.public {
            return Err(BadKey("its certificate does not belong to the key"));
        }

        let key_id = certificate.extensions().iter().find_map(|extension| {
            match extension.parsed_extension() {
                ParsedExtension::SubjectKeyIdentifier(id) => Some(id.0.to_vec()),
                _ => None,
            }
        });

        Ok(Self {
            key,
            subject: certificate.subject().as_raw().into(),
            key_id,
            expiry: Time(certificate.validity().not_after.timestamp()),
        })
    }

    /// In PEM. It lives for `seconds`, but never longer than the authority.
    pub(super) fn issue(
        &self,
        parsed: &ParsedRequest,
        usages: &[String],
        seconds: i64,
        now: Time,
    ) -> Result<String, BadKey> {
        if self.expiry <= now {
            return Err(BadKey("the signing certificate has expired"));
        }

        let end = now
            .plus(if seconds < SHORT_LIFE {
                seconds
            } else {
                seconds - BACKDATE
            })
            .min(self.expiry);

        let mut serial = [0; 16];
        SystemRandom::new()
            .fill(&mut serial)
            .map_err(|_| BadKey("there is no source of randomness"))?;

        // Positive and without a leading zero, so that the 16 bytes are valid DER as they are.
        serial[0] = serial[0] & 0x3f | 0x40;

        let algorithm = self.signature_algorithm();
        let version = der(0xa0, &[&der(INTEGER, &[&[2]])]);
        let validity = der(SEQUENCE, &[&time(now.plus(-BACKDATE)), &time(end)]);
        let extensions = der(0xa3, &[&der(SEQUENCE, &[&self.extensions(parsed, usages)])]);
        let body = der(
            SEQUENCE,
            &[
                &version,
                &der(INTEGER, &[&serial]),
                &algorithm,
                &self.subject,
                &validity,
                &parsed.subject,
                &parsed.key,
                &extensions,
            ],
        );

        let signature = der(BITS, &[&[0], &self.key.sign(&body)?]);
        Ok(certificate_pem(&der(
            SEQUENCE,
            &[&body, &algorithm, &signature],
        )))
    }

    /// As an AlgorithmIdentifier.
    fn signature_algorithm(&self) -> Vec<u8> {
        let identifier: &[u8] = match self.key.scheme() {
            SignatureScheme::ECDSA_NISTP256_SHA256 => b"\x06\x08\x2a\x86\x48\xce\x3d\x04\x03\x02",
            SignatureScheme::ECDSA_NISTP384_SHA384 => b"\x06\x08\x2a\x86\x48\xce\x3d\x04\x03\x03",
            SignatureScheme::ED25519 => b"\x06\x03\x2b\x65\x70",
            _ => b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0b\x05\x00",
        };
        der(SEQUENCE, &[identifier])
    }

    fn extensions(&self, parsed: &ParsedRequest, usages: &[String]) -> Vec<u8> {
        let mut all = Vec::new();
        let mut add = |number: u8, critical: bool, value: Vec<u8>| {
            let critical = if critical {
                der(BOOLEAN, &[&[0xff]])
            } else {
                Vec::new()
            };
            all.extend(der(
                SEQUENCE,
                &[
                    &der(IDENTIFIER, &[&[0x55, 0x1d, number]]),
                    &critical,
                    &der(OCTETS, &[&value]),
                ],
            ));
        };

        let asked = |name: &&str| usages.iter().any(|usage| usage == name);
        let bits = (0..)
            .zip(KEY_USAGES)
            .filter(|(_, names)| names.iter().any(asked))
            .fold(0_u16, |bits, (bit, _)| bits | 0x8000 >> bit);
        if bits != 0 {
            let unused = bits.trailing_zeros() as u8;
            add(
                KEY_USAGE,
                true,
                der(
                    BITS,
                    &[
                        &[unused % 8],
                        &bits.to_be_bytes()[..if unused < 8 { 2 } else { 1 }],
                    ],
                ),
            );
        }

        let purposes: Vec<_> = PURPOSES
            .iter()
            .filter(|(name, _)| asked(name))
            .flat_map(|(_, id)| der(IDENTIFIER, &[id]))
            .collect();
        if !purposes.is_empty() {
            add(EXTENDED_KEY_USAGE, false, der(SEQUENCE, &[&purposes]));
        }

        // Empty constraints say that it is no authority.
        add(BASIC_CONSTRAINTS, true, der(SEQUENCE, &[]));
        if let Some(id) = &self.key_id {
            add(AUTHORITY_KEY_ID, false, der(SEQUENCE, &[&der(0x80, &[id])]));
        }

        let names: Vec<_> = parsed
            .names
            .iter()
            .flat_map(|(tag, name)| der(*tag, &[name]))
            .collect();
        if !names.is_empty() {
            add(
                SUBJECT_ALT_NAME,
                parsed.subject == der(SEQUENCE, &[]),
                der(SEQUENCE, &[&names]),
            );
        }

        all
    }
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let digits: Vec<_> = content
        .len()
        .to_be_bytes()
        .into_iter()
        .skip_while(|digit| *digit == 0)
        .collect();
    let length = if content.len() < 128 {
        vec![content.len() as u8]
    } else {
        [vec![0x80 | digits.len() as u8], digits].concat()
    };
    [vec![tag], length, content].concat()
}

/// Years before 2050 are written with two digits.
fn time(time: Time) -> Vec<u8> {
    let text = Timestamp::from_second(time.0)
        .unwrap_or(Timestamp::MAX)
        .strftime("%Y%m%d%H%M%SZ")
        .to_string();
    if text.as_str() < "2050" {
        der(0x17, &[&text.as_bytes()[2..]])
    } else {
        der(0x18, &[text.as_bytes()])
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use rcgen::{CertificateParams, KeyPair};

    use super::super::{Spec, rules};
    use super::*;

    #[test]
    fn a_certificate_verifies_and_has_only_what_was_granted() {
        for algorithm in [
            &rcgen::PKCS_ECDSA_P256_SHA256,
            &rcgen::PKCS_ECDSA_P384_SHA384,
            &rcgen::PKCS_ED25519,
        ] {
            let key = KeyPair::generate_for(algorithm).unwrap();
            let own = CertificateParams::default().self_signed(&key).unwrap();
            let authority = Authority::new(
                own.pem().as_bytes(),
                SigningKey::from_pem(key.serialize_pem().as_bytes()).unwrap(),
            )
            .unwrap();

            let mut wish =
                CertificateParams::new(["a.example".to_owned(), "192.0.2.1".into()]).unwrap();
            wish.key_usages.push(rcgen::KeyUsagePurpose::KeyCertSign);

            let request = wish
                .serialize_request(&KeyPair::generate().unwrap())
                .unwrap()
                .pem()
                .unwrap();
            let usages = vec![
                "client auth".into(),
                "digital signature".into(),
                "key encipherment".into(),
            ];

            let spec = Spec {
                request: BASE64_STANDARD.encode(request),
                signer_name: rules::APISERVER_CLIENT_SIGNER.into(),
                usages,
                ..Spec::default()
            };

            for (seconds, life) in [(600, 900), (86_400, 86_400), (4_000_000_000, 4_000_000_000)] {
                let pem = authority
                    .issue(
                        &rules::admit(&spec).unwrap(),
                        &spec.usages,
                        seconds,
                        Time(1_900_000_000),
                    )
                    .unwrap();
                let der = CertificateDer::from_pem_slice(pem.as_bytes()).unwrap();
                let [issued, issuer] =
                    [&der, own.der()].map(|der| X509Certificate::from_der(der).unwrap().1);

                issued.verify_signature(Some(issuer.public_key())).unwrap();
                assert_eq!(
                    issued.validity().not_after.timestamp()
                        - issued.validity().not_before.timestamp(),
                    life
                );

                assert_eq!(
                    (
                        issued.is_ca(),
                        issued.key_usage().unwrap().unwrap().value.flags
                    ),
                    (false, 0b101)
                );

                assert!(
                    issued
                        .extended_key_usage()
                        .unwrap()
                        .unwrap()
                        .value
                        .client_auth
                );

                assert_eq!(
                    issued
                        .subject_alternative_name()
                        .unwrap()
                        .unwrap()
                        .value
                        .general_names
                        .len(),
                    2
                );
            }
        }
    }
}
