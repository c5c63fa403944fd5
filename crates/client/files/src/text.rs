//! Turns the bytes of a file into text.

use std::io;
use std::path::Path;

/// The text of a file, as [`decode_text`] gives it.
pub fn read_text(path: &Path) -> io::Result<String> {
    decode_text(&std::fs::read(path)?)
}

/// UTF-8, or after a byte order mark UTF-16, which PowerShell's `>` writes and kubectl reads. The mark is dropped.
pub fn decode_text(bytes: &[u8]) -> io::Result<String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, encoding, true) => Err(io::Error::new(
            io::ErrorKind::InvalidData,
            format!("it is not valid {} text", encoding.name()),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_chooses_the_encoding_and_damage_is_refused() {
        let cases: [(&[u8], _); 6] = [
            (b"Zo\xc3\xab", Ok("Zoë")),
            (b"\xef\xbb\xbfZo\xc3\xab", Ok("Zoë")),
            (b"\xff\xfeZ\0o\0\xeb\0", Ok("Zoë")),
            (b"\xfe\xff\0Z\0o\0\xeb", Ok("Zoë")),
            (b"Zo\xeb", Err("it is not valid UTF-8 text")),
            (b"\xff\xfeZ\0o", Err("it is not valid UTF-16LE text")),
        ];
        for (bytes, expected) in cases {
            let decoded = decode_text(bytes).map_err(|error| error.to_string());
            assert_eq!(decoded.as_deref().map_err(String::as_str), expected);
        }
    }
}
