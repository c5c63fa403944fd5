//! Writes keys and certificates as PEM.

use base64::prelude::{BASE64_STANDARD, Engine};

pub(super) fn encode(label: &str, der: &[u8]) -> String {
    // 48 bytes make a line of 64 characters.
    let lines: String = der
        .chunks(48)
        .map(|bytes| BASE64_STANDARD.encode(bytes) + "\n")
        .collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}

/// The certificates in a text that the apiserver has validated, in DER.
pub(super) fn certificates(text: &str) -> impl Iterator<Item = Vec<u8>> {
    let blocks = text.split("-----BEGIN CERTIFICATE-----").skip(1);
    blocks.filter_map(|block| {
        let (body, _) = block.split_once("-----END")?;
        BASE64_STANDARD
            .decode(body.split_whitespace().collect::<String>())
            .ok()
    })
}
