//! How the store learns what its keys and values mean.

use std::sync::Arc;

use bytes::Bytes;

use crate::{Entry, Revision, Scope};

/// What a codec is told before it decodes any value.
pub struct Header {
    /// The value at [`Codec::header_key`], with the revision of its last write.
    pub entry: Option<(Revision, Bytes)>,
    /// That of the whole store.
    pub revision: Revision,
    /// Whether the store has no key at all.
    pub is_empty: bool,
}

/// What the store needs to know about keys and values.
pub trait Codec: Send + Sync + 'static {
    /// A value as the cache holds it. Objects with the same key and bytes must be interchangeable.
    type Object: Send + Sync + 'static;

    /// A key, of no collection, whose value says how to read the others.
    fn header_key(&self) -> &str {
        "header"
    }

    /// Called once, before all that follows. An error leaves the store as it is, and closed.
    fn open(&self, _header: Header) -> Result<(), String> {
        Ok(())
    }

    /// The collection that `key` belongs to. `None`: it is not ours, and is not cached.
    fn collection<'k>(&self, key: &'k str) -> Option<&'k str>;

    /// Decodes a loaded value, or another server's write. `value` owns an allocation of exactly its size.
    /// A failure is logged, and fails the lists and watches that would include the key.
    fn decode(&self, key: &str, value: Bytes) -> Result<Self::Object, String>;

    /// The same for bytes that are known to come from [`Codec::seal`], which allows for a quicker way.
    fn restore(&self, key: &str, _written: Revision, value: Bytes) -> Result<Self::Object, String> {
        self.decode(key, value)
    }

    /// The object's bytes. This must be cheap.
    fn value(&self, object: &Self::Object) -> Bytes;

    /// About how much memory the object owns, with whatever has been derived from it. This must be cheap.
    fn footprint(&self, object: &Self::Object) -> usize {
        self.value(object).len()
    }

    /// What to store at `key`, if not those bytes as they are. It is called once a write, and may differ each time.
    fn seal(&self, _key: &str, object: &Self::Object) -> Result<Bytes, String> {
        Ok(self.value(object))
    }

    /// Hashes of the object's indexed terms, such as label pairs. They may collide: filters decide.
    fn terms<'o>(&self, object: &'o Self::Object) -> &'o [u64];
}

pub(crate) type SharedCodec<O> = Arc<dyn Codec<Object = O>>;

pub(crate) fn has_terms<O: Send + Sync + 'static>(
    codec: &dyn Codec<Object = O>,
    entry: &Entry<O>,
    scope: &Scope,
) -> bool {
    scope
        .terms
        .iter()
        .all(|term| codec.terms(&entry.object).contains(term))
}
