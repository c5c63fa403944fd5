//! Encryption at rest, in kube-apiserver's format: which providers a resource has, and which of them reads a value.

mod cipher;
mod file;

use std::path::Path;

use bytes::Bytes;
use skiff_meta::GroupResource;
use skiff_store::Backend;

use self::cipher::Cipher;

/// What every encrypted value starts with, and no plain one.
pub(crate) const MARK: &[u8] = b"k8s:enc:";
/// Stands in where there is no etcd.
const USUAL_PREFIX: &str = "/registry/";
/// A real prefix is shorter. What follows it must not reach a log.
const LONGEST_PREFIX: usize = 100;

/// Without rules, everything is stored plain.
#[derive(Clone, Default)]
pub(crate) struct Encryption {
    /// No rule comes after a wider one that covers it.
    rules: Vec<Rule>,
    /// What precedes the store's keys in etcd. aesgcm binds a value to its whole key.
    key_prefix: String,
}

#[derive(Clone)]
struct Rule {
    /// Either may be `*`.
    group: String,
    resource: String,
    /// The first writes.
    providers: Vec<Provider>,
}

/// A provider with several keys counts once for each.
#[derive(Clone)]
enum Provider {
    Identity,
    Key { prefix: String, cipher: Cipher },
}

/// A value as it was before it was sealed.
pub(crate) struct Opened {
    pub(crate) plain: Bytes,
    /// Whether a write would use another key or provider.
    pub(crate) is_stale: bool,
}

impl Encryption {
    pub(crate) fn load(path: &Path, backend: &Backend) -> Result<Self, String> {
        let rules = std::fs::read(path)
            .map_err(|why| why.to_string())
            .and_then(|bytes| file::parse(&bytes));
        let rules = rules.map_err(|why| format!("{}: {why}", path.display()))?;
        let key_prefix = match backend {
            Backend::Embedded { .. } | Backend::Memory(_) => USUAL_PREFIX.into(),
            Backend::Etcd(etcd) => etcd.key_prefix(),
        };
        Ok(Self { rules, key_prefix })
    }

    /// The same for values that may move to another store.
    pub(crate) fn portable(&self) -> Self {
        Self {
            rules: self.rules.clone(),
            key_prefix: USUAL_PREFIX.into(),
        }
    }

    pub(crate) fn seal<'r>(
        &self,
        resource: impl Fn() -> GroupResource<'r>,
        key: &str,
        plain: &Bytes,
    ) -> Result<Bytes, String> {
        match self.providers(resource).first() {
            Some(Provider::Key { prefix, cipher }) => {
                let sealed = cipher.encrypt(&[&self.key_prefix, key].concat(), plain);
                Ok([
                    prefix.as_bytes(),
                    &sealed.ok_or("the value cannot be encrypted")?,
                ]
                .concat()
                .into())
            }
            _ => Ok(plain.clone()),
        }
    }

    pub(crate) fn open<'r>(
        &self,
        resource: impl Fn() -> GroupResource<'r>,
        key: &str,
        value: Bytes,
    ) -> Result<Opened, String> {
        let is_encrypted = value.starts_with(MARK);
        let mut is_named = false;
        for (number, provider) in self.providers(&resource).iter().enumerate() {
            let is_stale = number > 0;
            match provider {
                Provider::Identity if is_encrypted => {}
                Provider::Identity => {
                    return Ok(Opened {
                        plain: value,
                        is_stale,
                    });
                }
                Provider::Key { prefix, cipher } => {
                    let Some(sealed) = value.strip_prefix(prefix.as_bytes()) else {
                        continue;
                    };
                    is_named = true;
                    if let Some(plain) = cipher.decrypt(&[&self.key_prefix, key].concat(), sealed) {
                        return Ok(Opened {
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
        Err(if is_named {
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

impl Rule {
    fn covers(&self, group: &str, resource: &str) -> bool {
        (self.group == "*" || self.group == group)
            && (self.resource == "*" || self.resource == resource)
    }
}

/// From `k8s:enc:PROVIDER:VERSION:NAME:`.
fn name_of_key(value: &[u8]) -> String {
    let head = String::from_utf8_lossy(&value[..value.len().min(LONGEST_PREFIX)]);
    match head.splitn(6, ':').collect::<Vec<_>>()[..] {
        [_, _, provider, _, name, _] => format!("the {} key {name:?}", provider.escape_debug()),
        _ => "an unknown key".into(),
    }
}
