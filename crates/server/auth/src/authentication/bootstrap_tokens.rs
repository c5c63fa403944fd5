//! Bootstrap tokens, `ID.SECRET`, each of which a Secret in `kube-system` holds.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA256, digest};
use skiff_identity::User;
use skiff_meta::time::{self, Timestamp};
use skiff_schema::Cursor;

use super::service_accounts::BoundObjects;

const GROUP: &str = "system:bootstrappers";

/// Whether a token has the form of one.
pub(super) fn is_well_formed(token: &[u8]) -> bool {
    split(token).is_some()
}

pub(super) fn user(token: &[u8], objects: &dyn BoundObjects) -> Option<User> {
    let (id, token_secret) = split(token)?;
    let secret = objects.find("secrets", "kube-system", &format!("bootstrap-token-{id}"))?;
    let secret = Cursor::of(&secret, "core.v1.Secret");
    let entry = |key: &str| {
        let bytes = BASE64_STANDARD.decode(secret.get("data").key(key).str());
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
    };

    // Digests are compared, so that the time taken tells nothing about the token.
    let hashed = |text: &str| digest(&SHA256, text.as_bytes());
    let is_usable = hashed(&entry("token-secret")).as_ref() == hashed(token_secret).as_ref()
        && entry("token-id") == id
        && entry("usage-bootstrap-authentication") == "true"
        && secret.get("type").str() == "bootstrap.kubernetes.io/token"
        && !secret.at("metadata.deletionTimestamp").is_set()
        && !has_expired(&entry("expiration"));
    if !is_usable {
        return None;
    }

    let user = User {
        name: format!("system:bootstrap:{id}"),
        groups: groups(&entry("auth-extra-groups"))?,
        ..User::default()
    };
    Some(user.with_authentication_group())
}

fn split(token: &[u8]) -> Option<(&str, &str)> {
    let (id, secret) = std::str::from_utf8(token).ok()?.split_once('.')?;
    let fits = |part: &str, length| part.len() == length && part.chars().all(is_alphanumeric);
    (fits(id, 6) && fits(secret, 16)).then_some((id, secret))
}

/// A time that cannot be read counts as past.
fn has_expired(expiration: &str) -> bool {
    !expiration.is_empty() && time::parse(expiration).is_none_or(|end| end < Timestamp::now())
}

/// Nothing if one of the extra groups is outside the bootstrappers' own.
fn groups(extra: &str) -> Option<Vec<String>> {
    let mut groups = vec![GROUP.to_owned()];
    for group in extra.split(',').filter(|_| !extra.is_empty()) {
        let name = group.strip_prefix(GROUP)?.strip_prefix(':')?;
        let is_valid = name.len() <= 256
            && name.ends_with(is_alphanumeric)
            && name
                .chars()
                .all(|c| is_alphanumeric(c) || c == ':' || c == '-');
        groups.push(is_valid.then(|| group.to_owned())?);
    }

    groups.sort();
    groups.dedup();
    Some(groups)
}

fn is_alphanumeric(c: char) -> bool {
    c.is_ascii_lowercase() || c.is_ascii_digit()
}
