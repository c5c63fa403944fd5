//! What pods are configured with: ConfigMaps, Secrets and ServiceAccounts.

mod changes;
mod config_map;
pub(crate) mod pem;
mod secret;
mod service_account;
pub(crate) mod signer;

use skiff_meta::names::Flaws;

use crate::engine::flaws::flaws_of;
use crate::{Cursor, Family};

const BAD_KEY: &str = "a valid config key must consist of alphanumeric characters, '-', '_' or '.' \
    (e.g. 'key.name',  or 'KEY_NAME',  or 'key-name', regex used for validation is '[-._a-zA-Z0-9]+')";

pub(crate) const FAMILY: Family = Family {
    resources: |release| {
        vec![
            config_map::resource(),
            secret::resource(),
            service_account::resource(release),
        ]
    },
    defaults: &[secret::DEFAULTS, service_account::DEFAULTS],
    gated: &[],
};

const MAX_DATA_BYTES: usize = 1024 * 1024;

/// A key of a ConfigMap or Secret, which becomes a file name.
pub(crate) fn data_key(key: &str) -> Flaws {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let flaws = [
        (key.len() > 253, "must be no more than 253 characters"),
        (key.is_empty() || !key.chars().all(is_allowed), BAD_KEY),
        (key == ".", "must not be '.'"),
        (key.starts_with(".."), "must not start with '..'"),
    ];
    flaws_of(flaws)
}

/// The size of canonical base64 once decoded.
fn decoded_len(bytes: Cursor) -> usize {
    bytes.str().trim_end_matches('=').len() * 3 / 4
}

fn validate_immutable(new: Cursor, old: Option<Cursor>, fields: &[&'static str]) {
    let Some(old) = old.filter(|old| old.get("immutable").bool()) else {
        return;
    };
    for field in ["immutable"]
        .iter()
        .chain(fields)
        .filter(|field| !new.get(field).same(old.get(field)))
    {
        new.get(field)
            .forbidden("field is immutable when `immutable` is set");
    }
}
