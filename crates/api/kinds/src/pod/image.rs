//! Reads an image reference far enough to choose its pull policy.

/// Whether the reference is well formed and means the tag `latest`.
pub(super) fn uses_latest_tag(reference: &str) -> bool {
    let (named, digest) = reference
        .split_once('@')
        .map_or((reference, None), |(named, digest)| (named, Some(digest)));
    let name = match named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')) {
        Some((name, "latest")) => name,
        None if digest.is_none() && !is_hex(named, 64) => named,
        _ => return false,
    };
    digest.is_none_or(is_digest) && is_name(name)
}

fn is_name(name: &str) -> bool {
    let names_host = |first: &str| {
        first.contains(['.', ':']) || first == "localhost" || first.contains(char::is_uppercase)
    };
    let path = name
        .split_once('/')
        .filter(|(first, _)| names_host(first) && is_host(first))
        .map_or(name, |(_, path)| path);

    // A bare name lives under `library/`, which counts towards the limit.
    let longest = if name.contains('/') {
        255
    } else {
        255 - "library/".len()
    };
    path.len() <= longest && path.split('/').all(is_path_component)
}

fn is_host(text: &str) -> bool {
    let is_port = |port: &str| !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit());
    let host = text
        .rsplit_once(':')
        .filter(|(_, port)| is_port(port))
        .map_or(text, |(host, _)| host);
    match host
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
    {
        Some(address) => {
            !address.is_empty() && address.chars().all(|c| c.is_ascii_hexdigit() || c == ':')
        }
        None => host
            .split('.')
            .all(|part| is_joined(part, |c| c.is_ascii_alphanumeric(), |_| false)),
    }
}

fn is_path_component(text: &str) -> bool {
    is_joined(
        text,
        |c| c.is_ascii_lowercase() || c.is_ascii_digit(),
        |joint| matches!(joint, "." | "_" | "__"),
    )
}

/// Words joined by dashes or by another joint.
fn is_joined(text: &str, in_word: fn(char) -> bool, is_joint: fn(&str) -> bool) -> bool {
    text.starts_with(in_word)
        && text.ends_with(in_word)
        && text
            .split(in_word)
            .all(|joint| joint.bytes().all(|byte| byte == b'-') || is_joint(joint))
}

fn is_digest(digest: &str) -> bool {
    [("sha256:", 64), ("sha384:", 96), ("sha512:", 128)]
        .iter()
        .any(|(algorithm, length)| {
            digest
                .strip_prefix(algorithm)
                .is_some_and(|hex| is_hex(hex, *length))
        })
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length
        && text
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

#[cfg(test)]
mod tests {
    use super::uses_latest_tag;

    #[test]
    fn only_well_formed_references_to_latest_float() {
        let digest = format!("@sha256:{}", "a".repeat(64));
        for reference in [
            "a",
            "a:latest",
            "Host:5000/a__b/c",
            "[::1]:5000/a",
            &format!("a:latest{digest}"),
        ] {
            assert!(uses_latest_tag(reference), "{reference}");
        }
        for reference in [
            "",
            "a:1",
            "A",
            "a b",
            "a/",
            "a..b",
            "a:latest@sha256:0",
            &format!("a{digest}"),
        ] {
            assert!(!uses_latest_tag(reference), "{reference}");
        }
    }
}
