//! Tells the store which keys are ours, and reads the values of other writers, Kubernetes' among them.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use skiff_kinds::Kind;
use skiff_meta::GroupResource;
use skiff_schema::protobuf::{self, Envelope};
use skiff_schema::raw;
use skiff_store::{Backend, Codec};
use skiff_value::Value;

use super::{Stored, legacy};
use crate::StartError;
use crate::encryption::{self, Encryption, Opened};
use crate::registry::Registry;

/// Allocation bitmaps, which are stored but not served.
pub(crate) const RANGES: &str = "ranges/";

/// The decoders' own messages could quote a Secret.
const DAMAGED: &str = "it is neither JSON nor Kubernetes protobuf of its kind";

pub(crate) fn range_kind() -> &'static Kind {
    static KIND: LazyLock<Kind> = LazyLock::new(|| Kind::builtin("v1", "RangeAllocation"));
    &KIND
}

#[derive(Clone)]
pub(crate) struct ObjectCodec {
    pub(crate) registry: Arc<Registry>,
    pub(crate) encryption: Encryption,
}

impl ObjectCodec {
    pub(crate) fn new(
        registry: Arc<Registry>,
        encryption_file: Option<&Path>,
        backend: &Backend,
    ) -> Result<Self, StartError> {
        let encryption = encryption_file
            .map(|path| Encryption::load(path, backend))
            .transpose();
        Ok(Self {
            registry,
            encryption: encryption
                .map_err(StartError::Encryption)?
                .unwrap_or_default(),
        })
    }

    /// For the values in a snapshot, which are bound to no etcd prefix.
    pub(crate) fn portable(&self) -> Self {
        Self {
            registry: self.registry.clone(),
            encryption: self.encryption.portable(),
        }
    }

    pub(crate) fn seal_plain(&self, key: &str, plain: &Bytes) -> Result<Bytes, String> {
        self.encryption.seal(|| self.resource(key), key, plain)
    }

    /// Takes a plain value even where no `identity` provider would.
    pub(crate) fn open_if_sealed(&self, key: &str, value: Bytes) -> Result<Bytes, String> {
        if !value.starts_with(encryption::MARK) {
            return Ok(value);
        }
        Ok(self
            .encryption
            .open(|| self.resource(key), key, value)?
            .plain)
    }

    /// Whose encryption providers apply to `key`.
    fn resource<'a>(&'a self, key: &'a str) -> GroupResource<'a> {
        let collection = self.collection(key).unwrap_or_default();
        match (
            self.registry.stored_in(collection),
            collection.trim_end_matches('/').split_once('/'),
        ) {
            (Some(served), _) => served.qualified(),
            (None, Some((group, plural))) => GroupResource(group, plural),
            (None, None) => GroupResource("", ""),
        }
    }

    pub(crate) fn decode_plain(&self, key: &str, value: &[u8]) -> Result<Stored, String> {
        let collection = self.collection(key).ok_or("its resource is not served")?;
        if collection == RANGES {
            return read(value, |_| Some(range_kind()))
                .map(|range| Stored::new(&range, range_kind(), &[]));
        }
        let served = self.registry.stored_in(collection);
        let object = match served {
            Some(served) => read(value, |api_version| {
                served.family.version(api_version).map(|other| &other.kind)
            })?,
            None => read_custom(value)?,
        };
        if object["metadata"]["name"].as_str().is_none() {
            return Err("it has no metadata.name".into());
        }
        Ok(match served {
            Some(served) => served.encode(object),
            None => Stored::custom(&object),
        })
    }

    fn skim(&self, key: &str, value: &Bytes) -> Option<Stored> {
        match self
            .registry
            .stored_in(self.collection(key).filter(|name| *name != RANGES)?)
        {
            // Their JSON may lack the escapes that `read` adds.
            Some(served) if raw::is_in(&served.kind.ty) => None,
            Some(served) => Stored::restore(value, Some(&served.kind.ty), &served.selectable),
            None => Stored::restore(value, None, &[]),
        }
    }

    /// Decrypts `value`, and decodes it unless `shortcut` knows a quicker way.
    fn open(
        &self,
        key: &str,
        value: Bytes,
        shortcut: impl Fn(&Bytes) -> Option<Stored>,
    ) -> Result<Stored, String> {
        let Opened { plain, is_stale } = self.encryption.open(|| self.resource(key), key, value)?;
        let mut stored = shortcut(&plain).map_or_else(|| self.decode_plain(key, &plain), Ok)?;
        stored.is_stale = is_stale;
        Ok(stored)
    }
}

impl Codec for ObjectCodec {
    type Object = Stored;

    fn collection<'k>(&self, key: &'k str) -> Option<&'k str> {
        let mut prefixes = key.match_indices('/').map(|(slash, _)| &key[..=slash]);
        let first = prefixes.next()?;
        if first == RANGES || self.registry.stored_in(first).is_some() {
            return Some(first);
        }
        // Custom objects lie under their group, which has a dot. They are cached before their definition is seen.
        prefixes
            .next()
            .filter(|second| first.contains('.') || self.registry.stored_in(second).is_some())
    }

    fn decode(&self, key: &str, value: Bytes) -> Result<Stored, String> {
        self.open(key, value, |_| None)
    }

    fn restore(&self, key: &str, value: Bytes) -> Result<Stored, String> {
        self.open(key, value, |plain| self.skim(key, plain))
    }

    fn value(&self, object: &Stored) -> Bytes {
        object.value().clone()
    }

    fn footprint(&self, object: &Stored) -> usize {
        object.footprint()
    }

    fn seal(&self, key: &str, object: &Stored) -> Result<Bytes, String> {
        self.seal_plain(key, object.value())
    }

    fn terms<'o>(&self, object: &'o Stored) -> &'o [u64] {
        object.terms()
    }
}

fn read<'k>(bytes: &[u8], kind_in: impl Fn(&str) -> Option<&'k Kind>) -> Result<Value, String> {
    let kind = |api_version: &str| {
        kind_in(api_version).ok_or(format!("version {api_version:?} is not served"))
    };
    let mut object = if bytes.starts_with(protobuf::MAGIC) {
        let envelope = Envelope::open(bytes).map_err(|_| DAMAGED)?;
        let ty = &kind(legacy::wire_version(&envelope.api_version))?.ty;
        envelope.decode(ty).map_err(|_| DAMAGED)?
    } else {
        serde_json::from_slice(bytes).map_err(|_| DAMAGED)?
    };
    legacy::upgrade(&mut object);
    let ty = &kind(object["apiVersion"].as_str().unwrap_or_default())?.ty;
    if raw::is_in(ty) && !bytes.starts_with(protobuf::MAGIC) {
        // With a bare `<` or `&` in a raw field, the object would refuse every patch.
        raw::keep_text(
            &mut object,
            &raw::shown(&String::from_utf8_lossy(bytes)),
            ty,
        );
    }
    skiff_schema::canonicalize(&mut object, ty).map_err(|_| DAMAGED)?;
    // Kubernetes leaves some defaults to the reader.
    skiff_kinds::apply_defaults(&mut object, ty);
    Ok(object)
}

fn read_custom(bytes: &[u8]) -> Result<Value, String> {
    let mut object: Value = serde_json::from_slice(bytes).map_err(|_| DAMAGED)?;
    let ty = Kind::custom_wire_type().child("metadata");
    let (metadata, ty) = object.get_mut("metadata").zip(ty).ok_or(DAMAGED)?;
    skiff_schema::canonicalize(metadata, ty).map_err(|_| DAMAGED)?;
    Ok(object)
}
