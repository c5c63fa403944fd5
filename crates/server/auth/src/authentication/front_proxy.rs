//! Front proxies: a client that proves to be one may name the user in headers. The apiserver is one to extension servers.

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rustls::pki_types::CertificateDer;
use skiff_identity::User;
use skiff_identity::{ClientCa, ClientCertificate};

use crate::error::ConfigError;

const KEPT_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// The `--requestheader-*` flags. Header names are compared without regard to case.
#[derive(Clone, Debug, Default)]
pub struct FrontProxyConfig {
    /// The authorities of the proxies' client certificates.
    pub ca_pem: Vec<u8>,
    /// The common names that those may have; any, if this is empty.
    pub allowed_names: Vec<String>,
    /// The first of these with a value names the user.
    pub username_headers: Vec<String>,
    /// The same for the user's UID.
    pub uid_headers: Vec<String>,
    /// Each value of each is a group.
    pub group_headers: Vec<String>,
    /// The rest of a header's name that starts like this is a key of the user's extra fields.
    pub extra_prefixes: Vec<String>,
}

impl FrontProxyConfig {
    /// Whether a header of this name says something about the user.
    pub fn reads(&self, name: &HeaderName) -> bool {
        let mut exact = self
            .username_headers
            .iter()
            .chain(&self.uid_headers)
            .chain(&self.group_headers);
        exact.any(|known| known.eq_ignore_ascii_case(name.as_str()))
            || self.extra_key(name).is_some()
    }

    fn extra_key<'n>(&self, name: &'n HeaderName) -> Option<&'n str> {
        self.extra_prefixes.iter().find_map(|prefix| {
            let (start, key) = name.as_str().split_at_checked(prefix.len())?;
            start.eq_ignore_ascii_case(prefix).then_some(key)
        })
    }
}

pub(crate) struct FrontProxy {
    authorities: ClientCa,
    config: FrontProxyConfig,
}

impl FrontProxy {
    pub(crate) fn new(config: FrontProxyConfig) -> Result<Self, ConfigError> {
        Ok(Self {
            authorities: ClientCa::new(&config.ca_pem)?,
            config,
        })
    }

    pub(crate) fn identify(&self, chain: &[CertificateDer]) -> ClientCertificate {
        self.authorities.identify(chain)
    }

    pub(crate) fn user(
        &self,
        certificate: &ClientCertificate,
        headers: &HeaderMap,
    ) -> Option<User> {
        let proxy = certificate.user()?.ok()?;
        let config = &self.config;
        if !config.allowed_names.is_empty() && !config.allowed_names.contains(&proxy.name) {
            return None;
        }

        let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let values = |names: &[String]| -> Vec<_> {
            names
                .iter()
                .flat_map(|name| headers.get_all(name))
                .filter(|value| !value.is_empty())
                .map(text)
                .collect()
        };

        let mut user = User {
            name: values(&config.username_headers).into_iter().next()?,
            uid: values(&config.uid_headers)
                .into_iter()
                .next()
                .unwrap_or_default(),
            groups: values(&config.group_headers),
            ..User::default()
        };

        for (key, value) in headers
            .iter()
            .filter_map(|(name, value)| Some((config.extra_key(name)?, value)))
        {
            user.extra
                .entry(percent_decode_str(key).decode_utf8_lossy().into())
                .or_default()
                .push(text(value));
        }
        Some(user.with_authentication_group())
    }
}

/// The headers that name `user` to an extension server; `None` if a header cannot hold one of the texts.
pub fn identity_headers(user: &User) -> Option<HeaderMap> {
    let uid = Some(&user.uid).filter(|uid| !uid.is_empty());
    let named = [("x-remote-user", &user.name)]
        .into_iter()
        .chain(uid.map(|uid| ("x-remote-uid", uid)));
    let named = named
        .chain(user.groups.iter().map(|group| ("x-remote-group", group)))
        .map(|(name, value)| (name.to_owned(), value));
    let extra = user.extra.iter().flat_map(|(key, values)| {
        values.iter().map(move |value| {
            (
                format!("x-remote-extra-{}", utf8_percent_encode(key, KEPT_IN_NAMES)),
                value,
            )
        })
    });

    let mut headers = HeaderMap::new();
    for (name, value) in named.chain(extra) {
        headers
            .try_append(
                HeaderName::try_from(name).ok()?,
                HeaderValue::from_bytes(value.as_bytes()).ok()?,
            )
            .ok()?;
    }
    Some(headers)
}
