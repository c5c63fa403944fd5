//! Tells the store which keys are ours, and reads the values of other writers, Kubernetes' among them.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use serde_json::Value;
use skiff_kinds::Kind;
use skiff_schema::protobuf::{self, Envelope};

use super::Stored;
use crate::registry::Registry;

/// Allocation bitmaps, which are stored but not served.
pub(crate) const RANGES: &str = "ranges/";

pub(crate) fn range_kind() -> &'static Kind {
    static KIND: LazyLock<Kind> = LazyLock::new(|| Kind::builtin("v1", "RangeAllocation"));
    &KIND
}

pub(crate) struct ObjectCodec(pub(crate) Arc<Registry>);

impl skiff_store::Codec for ObjectCodec {
    type Object = Stored;

    fn collection<'k>(&self, key: &'k str) -> Option<&'k str> {
        let mut prefixes = key.match_indices('/').take(2).map(|(slash, _)| &key[..=slash]);
        prefixes.find(|prefix| *prefix == RANGES || self.0.stored_in(prefix).is_some())
    }

    fn decode(&self, key: &str, value: Bytes) -> Result<Stored, String> {
        let Some(served) = self.collection(key).and_then(|collection| self.0.stored_in(collection)) else {
            return read(&value, |_| Some(range_kind())).map(|range| Stored::new(&range, range_kind(), &[]));
        };
        let version =
            |api_version: &str| self.0.versions_of(served).find(|other| other.kind.api_version == api_version);
        let object = read(&value, |api_version| version(api_version).map(|other| &other.kind))?;
        if object["metadata"]["name"].as_str().is_none() {
            return Err("it has no metadata.name".into());
        }
        let written_as = version(object["apiVersion"].as_str().unwrap_or_default()).unwrap_or(served);
        Ok(written_as.encode(object))
    }

    fn value(&self, object: &Stored) -> Bytes {
        object.value().clone()
    }

    fn terms<'o>(&self, object: &'o Stored) -> &'o [u64] {
        object.terms()
    }
}

fn read<'k>(bytes: &[u8], kind_in: impl Fn(&str) -> Option<&'k Kind>) -> Result<Value, String> {
    let kind = |api_version: &str| kind_in(api_version).ok_or(format!("version {api_version:?} is not served"));
    // The decoders' own messages could quote a Secret.
    let damaged = "it is neither JSON nor Kubernetes protobuf of its kind; it may be encrypted";
    let mut object = if bytes.starts_with(protobuf::MAGIC) {
        let envelope = Envelope::open(bytes).map_err(|_| damaged)?;
        let ty = &kind(&envelope.api_version)?.ty;
        envelope.decode(ty).map_err(|_| damaged)?
    } else {
        serde_json::from_slice(bytes).map_err(|_| damaged)?
    };
    let ty = &kind(object["apiVersion"].as_str().unwrap_or_default())?.ty;
    skiff_schema::canonicalize(&mut object, ty).map_err(|_| damaged)?;
    // Kubernetes leaves some defaults to the reader.
    skiff_kinds::apply_defaults(&mut object, ty);
    Ok(object)
}
