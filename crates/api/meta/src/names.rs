//! The rules for names, label keys and label values. Each check returns what is wrong, or nothing.

use std::borrow::Cow;

/// What a check found; empty when the text is fine.
pub type Flaws = Vec<Cow<'static, str>>;

/// A check of one piece of text.
pub type Rule = fn(&str) -> Flaws;

/// Has no vowels, so that no random name spells a word.
const RANDOM_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

// Tests everywhere quote these flaws whole, with their examples and their doubled spaces.
const BAD_LABEL: &str = "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', \
    and must start and end with an alphanumeric character \
    (e.g. 'my-name',  or '123-abc', regex used for validation is '[a-z0-9]([-a-z0-9]*[a-z0-9])?')";
const BAD_SUBDOMAIN: &str = "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, \
    '-' or '.', and must start and end with an alphanumeric character (e.g. 'example.com', \
    regex used for validation is '[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*')";
const BAD_1035_LABEL: &str = "a DNS-1035 label must consist of lower case alphanumeric characters or '-', \
    start with an alphabetic character, and end with an alphanumeric character \
    (e.g. 'my-name',  or 'abc-123', regex used for validation is '[a-z]([-a-z0-9]*[a-z0-9])?')";
const BAD_NAME_PART: &str = "must consist of alphanumeric characters, '-', '_' or '.', \
    and must start and end with an alphanumeric character (e.g. 'MyName',  or 'my.name',  or '123-abc', \
    regex used for validation is '([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]')";
const BAD_LABEL_VALUE: &str = "a valid label must be an empty string or consist of alphanumeric characters, \
    '-', '_' or '.', and must start and end with an alphanumeric character \
    (e.g. 'MyValue',  or 'my_value',  or '12345', \
    regex used for validation is '(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?')";

/// An RFC 1123 label: at most 63 lower-case letters, digits and inner dashes.
pub fn dns_label(text: &str) -> Flaws {
    let flaw = if is_subdomain(text) {
        "must not contain dots"
    } else {
        BAD_LABEL
    };
    flaws(text, 63, is_label(text), flaw)
}

/// An RFC 1123 subdomain: labels joined by dots, at most 253 characters.
pub fn dns_subdomain(text: &str) -> Flaws {
    flaws(text, 253, is_subdomain(text), BAD_SUBDOMAIN)
}

/// A subdomain and a path, as in the name of a controller: `acme.io/foo`.
pub fn domain_prefixed_path(text: &str) -> Flaws {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "/-._~%!$&'()*+,;=:".contains(c);
    match text.split_once('/') {
        Some((domain, path)) if !path.is_empty() && path.chars().all(is_allowed) => {
            dns_subdomain(domain)
        }
        _ => vec![r#"must be a domain-prefixed path (such as "acme.io/foo")"#.into()],
    }
}

/// An RFC 1035 label: an RFC 1123 label that starts with a letter.
pub fn dns_1035_label(text: &str) -> Flaws {
    flaws(
        text,
        63,
        is_label(text) && text.starts_with(|c: char| c.is_ascii_lowercase()),
        BAD_1035_LABEL,
    )
}

/// The name of a kind: an RFC 1035 label in any case.
pub fn kind(text: &str) -> Flaws {
    let flaws = dns_1035_label(&text.to_lowercase());
    if flaws.is_empty() {
        return flaws;
    }
    vec![
        format!(
            "may have mixed case, but should otherwise match: {}",
            flaws.join(",")
        )
        .into(),
    ]
}

/// A label or annotation key: a name of at most 63 characters, optionally behind a subdomain and a slash.
pub fn qualified_name(text: &str) -> Flaws {
    let (prefix, name) = text
        .split_once('/')
        .map_or((None, text), |(prefix, name)| (Some(prefix), name));
    if name.contains('/') {
        let prefix = "an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')";
        return vec![format!("a valid label key {BAD_NAME_PART} with {prefix}").into()];
    }

    let mut found = Flaws::new();
    match prefix {
        Some("") => found.push("prefix part must be non-empty".into()),
        Some(prefix) => found.extend(
            dns_subdomain(prefix)
                .iter()
                .map(|flaw| format!("prefix part {}", in_bytes(flaw)).into()),
        ),
        None => {}
    }
    if name.is_empty() {
        found.push("name part must be non-empty".into());
    }
    found.extend(
        flaws(name, 63, is_name(name), BAD_NAME_PART)
            .iter()
            .map(|flaw| format!("name part {}", in_bytes(flaw)).into()),
    );
    found
}

/// A label value: empty, or like the name part of a key.
pub fn label_value(text: &str) -> Flaws {
    let found = flaws(text, 63, text.is_empty() || is_name(text), BAD_LABEL_VALUE);
    found.iter().map(|flaw| in_bytes(flaw).into()).collect()
}

/// What is wrong with a label or its key, as Kubernetes 1.34 puts it. Any other text stays as it is.
pub fn in_older_words(flaw: &str) -> String {
    flaw.replace(
        "must be no more than 63 bytes",
        "must be no more than 63 characters",
    )
    .replace(
        "must be no more than 253 bytes",
        "must be no more than 253 characters",
    )
    .replace("a valid label key must", "a qualified name must")
}

/// Labels are measured in bytes, and other names in characters.
fn in_bytes(flaw: &str) -> String {
    match flaw.strip_prefix("must be no more than ") {
        Some(limit) => format!(
            "must be no more than {}",
            limit.replace("characters", "bytes")
        ),
        None => flaw.into(),
    }
}

/// Anything that can stand as one segment of a URL path.
pub fn path_segment(text: &str) -> Flaws {
    if matches!(text, "." | "..") {
        return vec![format!("may not be '{text}'").into()];
    }
    ['/', '%']
        .into_iter()
        .filter(|c| text.contains(*c))
        .map(|c| format!("may not contain '{c}'").into())
        .collect()
}

/// A name made from a `generateName` prefix, at most 63 characters long.
pub fn generate(prefix: &str, random: &mut fastrand::Rng) -> String {
    let mut name = String::with_capacity(prefix.len().min(58) + 5);
    name.push_str(&prefix[..prefix.floor_char_boundary(58)]);
    name.extend((0..5).map(|_| char::from(RANDOM_ALPHABET[random.usize(..RANDOM_ALPHABET.len())])));
    name
}

/// Maps each byte into the alphabet of random suffixes, as template hashes are written.
pub fn safe_encode(text: &str) -> String {
    text.bytes()
        .map(|byte| char::from(RANDOM_ALPHABET[usize::from(byte) % RANDOM_ALPHABET.len()]))
        .collect()
}

fn flaws(text: &str, longest: usize, well_formed: bool, flaw: &'static str) -> Flaws {
    let mut found = Flaws::new();
    if text.len() > longest {
        found.push(format!("must be no more than {longest} characters").into());
    }
    if !well_formed {
        found.push(flaw.into());
    }
    found
}

fn is_label(text: &str) -> bool {
    is_word(
        text,
        |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(),
        b"-",
    )
}

fn is_subdomain(text: &str) -> bool {
    text.split('.').all(is_label)
}

fn is_name(text: &str) -> bool {
    is_word(text, |byte| byte.is_ascii_alphanumeric(), b"-_.")
}

fn is_word(text: &str, anywhere: impl Fn(u8) -> bool, inside: &[u8]) -> bool {
    let bytes = text.as_bytes();
    [bytes.first(), bytes.last()]
        .into_iter()
        .all(|end| end.is_some_and(|byte| anywhere(*byte)))
        && bytes
            .iter()
            .all(|byte| anywhere(*byte) || inside.contains(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_takes_its_own_and_refuses_the_rest() {
        let long = "a".repeat(64);
        let cases: [(Rule, &[&str], &[&str]); 6] = [
            (
                dns_label,
                &["a", "0a", "a-b"],
                &["", "A", "a.b", "-a", "a-", "é", &long],
            ),
            (
                dns_subdomain,
                &["a.b-c.d", &long],
                &["", "a..b", ".a", "a_b"],
            ),
            (dns_1035_label, &["a0"], &["0a", ""]),
            (
                qualified_name,
                &["A_b.c", "example.com/Key"],
                &["", "/a", "a/", "a/b/c", "A/b", &long],
            ),
            (label_value, &["", "A_1"], &["a b", "_a", &long]),
            (
                path_segment,
                &["system:a b", "..."],
                &[".", "..", "a/b", "a%b"],
            ),
        ];
        for (rule, good, bad) in cases {
            good.iter()
                .for_each(|text| assert_eq!(rule(text), Flaws::new(), "{text}"));
            bad.iter()
                .for_each(|text| assert!(!rule(text).is_empty(), "{text}"));
        }
    }

    #[test]
    fn generated_names_fit_a_label() {
        let mut random = fastrand::Rng::with_seed(1);
        assert_eq!(generate(&"a".repeat(100), &mut random).len(), 63);
        assert_eq!(
            generate(&format!("a{}", "é".repeat(40)), &mut random).len(),
            62
        );
    }
}
