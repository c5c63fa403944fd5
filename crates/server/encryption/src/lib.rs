//! Encryption at rest, in kube-apiserver's format.
//!
//! An [`Encryption`] is loaded from an `EncryptionConfiguration` file. It knows which providers each resource has:
//! [`Encryption::encrypt`] writes a value with the first, and [`Encryption::decrypt`] reads it with whichever fits.
//! `config.rs` checks the file, and `cipher.rs` holds AES-GCM and AES-CBC.

mod cipher;
mod config;
mod rule;

use std::path::Path;

use bytes::Bytes;
use skiff_meta::GroupResource;

use self::rule::{Provider, Rule};

/// What every encrypted value starts with, and no plain one.
pub const MARKER: &[u8] = b"k8s:enc:";
/// Stands in where there is no etcd.
const DEFAULT_PREFIX: &str = "/registry/";
/// A real prefix is shorter. What follows it must not reach a log.
const LONGEST_PREFIX: usize = 100;

/// Without rules, everything is stored plain.
#[derive(Clone, Default)]
pub struct Encryption {
    /// No rule comes after a wider one that covers it.
    rules: Vec<Rule>,
    /// What precedes the store's keys in etcd. aesgcm binds a value to its whole key.
    key_prefix: String,
}

/// A value as it was before it was encrypted.
pub struct Decrypted {
    /// The plain bytes.
    pub plain: Bytes,
    /// Whether a write would use another key or provider.
    pub is_stale: bool,
}

impl Encryption {
    /// Reads a configuration. `etcd_prefix` is what precedes the store's keys, if the store is an etcd.
    pub fn load(path: &Path, etcd_prefix: Option<String>) -> Result<Self, String> {
        let rules = std::fs::read(path)
            .map_err(|why| why.to_string())
            .and_then(|bytes| config::parse(&bytes))
            .map_err(|why| format!("{}: {why}", path.display()))?;
        let key_prefix = etcd_prefix.unwrap_or_else(|| DEFAULT_PREFIX.into());
        Ok(Self { rules, key_prefix })
    }

    /// The same for values that may move to another store.
    pub fn portable(&self) -> Self {
        Self {
            rules: self.rules.clone(),
            key_prefix: DEFAULT_PREFIX.into(),
        }
    }

    /// The value to store at `key`.
    pub fn encrypt<'r>(
        &self,
        resource: impl Fn() -> GroupResource<'r>,
        key: &str,
        plain: &Bytes,
    ) -> Result<Bytes, String> {
        match self.providers(resource).first() {
            Some(Provider::Key { prefix, cipher }) => {
                let ciphertext = cipher.encrypt(&[&self.key_prefix, key].concat(), plain);
                Ok([
                    prefix.as_bytes(),
                    &ciphertext.ok_or("the value cannot be encrypted")?,
                ]
                .concat()
                .into())
            }
            _ => Ok(plain.clone()),
        }
    }

    /// Reads the value that is stored at `key`, or says why no provider can.
    pub fn decrypt<'r>(
        &self,
        resource: impl Fn() -> GroupResource<'r>,
        key: &str,
        value: Bytes,
    ) -> Result<Decrypted, String> {
        let is_encrypted = value.starts_with(MARKER);
        let mut has_key_of_that_name = false;

        for (number, provider) in self.providers(&resource).iter().enumerate() {
            let is_stale = number > 0;
            match provider {
                Provider::Identity if is_encrypted => {}
                Provider::Identity => {
                    return Ok(Decrypted {
                        plain: value,
                        is_stale,
                    });
                }
                Provider::Key { prefix, cipher } => {
                    let Some(ciphertext) = value.strip_prefix(prefix.as_bytes()) else {
                        continue;
                    };

                    has_key_of_that_name = true;
                    if let Some(plain) =
                        cipher.decrypt(&[&self.key_prefix, key].concat(), ciphertext)
                    {
                        return Ok(Decrypted {
                            plain: Bytes::copy_from_slice(&plain),
                            is_stale,
                        });
                    }
                }
            }
        }

        let resource = resource();
        if !is_encrypted {
            return Err(format!(
                "it is not encrypted, and --encryption-provider-config gives {resource} no identity"
            ));
        }

        let key = name_of_key(&value);
        Err(if has_key_of_that_name {
            format!(
                "it does not decrypt with {key}: the secret differs, or the value was damaged or moved"
            )
        } else {
            format!(
                "it is encrypted with {key}, which no --encryption-provider-config gives for {resource}"
            )
        })
    }

    /// Without rules, the resource is not even worked out.
    fn providers<'r>(&self, resource: impl Fn() -> GroupResource<'r>) -> &[Provider] {
        static PLAIN: [Provider; 1] = [Provider::Identity];
        if self.rules.is_empty() {
            return &PLAIN;
        }
        let GroupResource(group, resource) = resource();
        // The allocation bitmaps are of no resource, and kube-apiserver encrypts them under no wildcard.
        let rule = self
            .rules
            .iter()
            .find(|rule| !resource.is_empty() && rule.covers(group, resource));
        rule.map_or(&PLAIN[..], |rule| &rule.providers[..])
    }
}

/// From `k8s:enc:PROVIDER:VERSION:NAME:`.
fn name_of_key(value: &[u8]) -> String {
    let start = String::from_utf8_lossy(&value[..value.len().min(LONGEST_PREFIX)]);
    match start.splitn(6, ':').collect::<Vec<_>>()[..] {
        [_, _, provider, _, name, _] => format!("the {} key {name:?}", provider.escape_debug()),
        _ => "an unknown key".into(),
    }
}
