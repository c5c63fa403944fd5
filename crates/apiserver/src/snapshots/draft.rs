//! Puts a snapshot together from objects that no store of skiff's has held.

use std::sync::Arc;

use bytes::Bytes;
use skiff_kinds::Backing;

use super::Snapshot;
use crate::encryption::Encryption;
use crate::registry::Registry;
use crate::storage::ObjectCodec;

/// A snapshot in the making. Its objects are pruned and defaulted like stored ones, but not validated.
pub struct SnapshotDraft {
    codec: ObjectCodec,
    records: Vec<(String, Bytes)>,
}

/// What skiff does with a resource.
#[derive(Debug, PartialEq)]
pub enum Keeping {
    /// It stores it in this API version.
    As(String),
    /// It works it out from others.
    Derived,
    /// It is not built in.
    Unknown,
}

impl SnapshotDraft {
    /// What skiff does with this resource.
    pub fn keeping(&self, group: &str, plural: &str) -> Keeping {
        let mut versions = self
            .codec
            .registry
            .all()
            .iter()
            .filter(|it| it.kind.group == group && it.plural == plural);
        match versions
            .clone()
            .find(|served| matches!(served.backing, Backing::Stored(_)))
        {
            Some(served) => Keeping::As(served.kind.api_version.to_string()),
            None => versions
                .next()
                .map_or(Keeping::Unknown, |_| Keeping::Derived),
        }
    }

    /// Adds a built-in or a custom object after those that were written before it. Fails with why it cannot be read.
    pub fn add(
        &mut self,
        [group, plural, namespace, name]: [&str; 4],
        json: &[u8],
    ) -> Result<(), String> {
        let key = match self.codec.registry.find_stored(group, plural) {
            Some(served) => served.key(namespace, name),
            None if namespace.is_empty() => [group, plural, name].join("/"),
            None => [group, plural, namespace, name].join("/"),
        };
        let value = self.codec.decode_plain(&key, json)?.value().clone();
        self.records.push((key, value));
        Ok(())
    }

    /// It has no revision, since the objects were not read at one.
    pub fn finish(self) -> Snapshot {
        Snapshot::new(0, &self.records)
    }
}

impl Default for SnapshotDraft {
    fn default() -> Self {
        let registry = Arc::new(Registry::new(skiff_kinds::resources()));
        Self {
            codec: ObjectCodec {
                registry,
                encryption: Encryption::default(),
            },
            records: Vec::new(),
        }
    }
}
