//! Tells the store which keys are ours, and reads the values of other writers, Kubernetes' among them.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use skiff_encryption::{Decrypted, Encryption};
use skiff_formats::{Layout, RANGES, RELEASE_KEY, Unreadable};
use skiff_meta::GroupResource;
use skiff_schema::raw;
use skiff_store::{Backend, Codec, Header, Revision};

use super::Stored;
use super::release::{Opened, Wanted};
use crate::error::StartError;

pub(crate) type Store = skiff_store::Store<ObjectCodec>;

#[derive(Clone)]
pub(crate) struct ObjectCodec {
    wanted: Arc<Wanted>,
    opened: Arc<OnceLock<Opened>>,
    encryption: Encryption,
}

impl ObjectCodec {
    pub(crate) fn new(
        wanted: Wanted,
        encryption_file: Option<&Path>,
        backend: &Backend,
    ) -> Result<Self, StartError> {
        let etcd_prefix = match backend {
            Backend::Etcd(etcd) => Some(etcd.key_prefix()),
            Backend::Embedded { .. } | Backend::Memory(_) => None,
        };
        let encryption = match encryption_file {
            Some(path) => Encryption::load(path, etcd_prefix).map_err(StartError::Encryption)?,
            None => Encryption::default(),
        };
        Ok(Self {
            wanted: Arc::new(wanted),
            opened: Arc::default(),
            encryption,
        })
    }

    fn opened(&self) -> &Opened {
        self.opened.get().expect("the store reads its header first")
    }

    /// Once the store is open.
    pub(crate) fn layout(&self) -> &Layout {
        &self.opened().layout
    }

    /// Names a value that was read so far, and that only a later release could keep whole.
    pub(crate) fn later_value(&self) -> Option<String> {
        self.opened().later_value.get().cloned()
    }

    /// Writes the release into the store, if that has another. It must come before any other write.
    pub(crate) async fn record_release(&self, store: &Store) -> Result<(), skiff_store::Error> {
        let Some((value, is_unchanged)) = self.opened().new_header.clone() else {
            return Ok(());
        };
        match store.set(RELEASE_KEY, value, vec![is_unchanged]).await {
            // Another server on this etcd was quicker, or a snapshot has brought the record.
            Ok(_) | Err(skiff_store::Error::Conflict) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// For the values in a snapshot, which are bound to no etcd prefix.
    pub(crate) fn portable(&self) -> Self {
        Self {
            encryption: self.encryption.portable(),
            ..self.clone()
        }
    }

    pub(crate) fn encrypt(&self, key: &str, plain: &Bytes) -> Result<Bytes, String> {
        self.encryption.encrypt(|| self.resource(key), key, plain)
    }

    /// Takes a plain value even where no `identity` provider would.
    pub(crate) fn decrypt_if_encrypted(&self, key: &str, value: Bytes) -> Result<Bytes, String> {
        if !value.starts_with(skiff_encryption::MARKER) {
            return Ok(value);
        }
        Ok(self
            .encryption
            .decrypt(|| self.resource(key), key, value)?
            .plain)
    }

    /// Whose encryption providers apply to `key`.
    fn resource<'a>(&'a self, key: &'a str) -> GroupResource<'a> {
        let collection = self.collection(key).unwrap_or_default();
        match (
            self.layout().stored_in(collection),
            collection.trim_end_matches('/').split_once('/'),
        ) {
            (Some(builtin), _) => builtin.stored.qualified(),
            (None, Some((group, plural))) => GroupResource(group, plural),
            (None, None) => GroupResource("", ""),
        }
    }

    pub(crate) fn decode_plain(&self, key: &str, value: &[u8]) -> Result<Stored, String> {
        let decoded = self.layout().decode(key, value).map_err(|why| {
            if matches!(why, Unreadable::LaterField(_)) {
                let _ = self.opened().later_value.set(format!("{key}: {why}"));
            }
            why.to_string()
        })?;

        Ok(Stored::encode(
            &decoded.object,
            decoded.builtin,
            decoded.selectable,
        ))
    }

    /// Indexes a value that this server wrote, without decoding all of it. `None` if it must be decoded after all.
    fn index_only(&self, key: &str, value: &Bytes) -> Option<Stored> {
        let collection = self.collection(key).filter(|name| *name != RANGES)?;
        match self
            .layout()
            .stored_in(collection)
            .map(|builtin| &builtin.stored)
        {
            // Their JSON may lack the escapes that decoding adds.
            Some(resource) if raw::is_in(&resource.kind.ty) => None,
            Some(resource) => Stored::restore(value, Some(&resource.kind.ty), &resource.selectable),
            None => Stored::restore(value, None, &[]),
        }
    }

    /// Decrypts `value`, and decodes it unless `shortcut` knows a quicker way.
    fn read(
        &self,
        key: &str,
        value: Bytes,
        shortcut: impl Fn(&Bytes) -> Option<Stored>,
    ) -> Result<Stored, String> {
        let Decrypted { plain, is_stale } =
            self.encryption.decrypt(|| self.resource(key), key, value)?;
        let mut stored = shortcut(&plain).map_or_else(|| self.decode_plain(key, &plain), Ok)?;
        stored.is_stale = is_stale;
        Ok(stored)
    }
}

impl Codec for ObjectCodec {
    type Object = Stored;

    fn header_key(&self) -> &str {
        RELEASE_KEY
    }

    fn open(&self, header: Header) -> Result<(), String> {
        let _ = self.opened.set(self.wanted.open(header)?);
        Ok(())
    }

    fn collection<'k>(&self, key: &'k str) -> Option<&'k str> {
        self.layout().collection_of(key)
    }

    fn decode(&self, key: &str, value: Bytes) -> Result<Stored, String> {
        self.read(key, value, |_| None)
    }

    fn restore(&self, key: &str, written: Revision, value: Bytes) -> Result<Stored, String> {
        if written <= self.opened().current_after {
            return self.decode(key, value);
        }
        self.read(key, value, |plain| self.index_only(key, plain))
    }

    fn value(&self, object: &Stored) -> Bytes {
        object.value().clone()
    }

    fn footprint(&self, object: &Stored) -> usize {
        object.footprint()
    }

    fn seal(&self, key: &str, object: &Stored) -> Result<Bytes, String> {
        self.encrypt(key, object.value())
    }

    fn terms<'o>(&self, object: &'o Stored) -> &'o [u64] {
        object.terms()
    }
}
