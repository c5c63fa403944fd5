//! Objects on their way to the back end, kept so that the cache need not decode this server's own writes.
//!
//! A change can arrive before the reply that names its revision, so writes are matched by key and bytes.

use std::collections::hash_map;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use skiff_chance::HashMap;

use crate::{Entry, Revision};

pub(crate) struct InFlightWrites<O> {
    by_key: Mutex<HashMap<Arc<str>, Vec<Slot<O>>>>,
}

struct Slot<O> {
    /// The writer's own allocation of the key, which also tells its slot from the others.
    key: Arc<str>,
    value: Bytes,
    object: Option<O>,
    taken_as: Option<Arc<Entry<O>>>,
}

/// One of them. Dropping it forgets its object.
pub(crate) struct InFlightWrite<'o, O> {
    in_flight: &'o InFlightWrites<O>,
    key: Option<Arc<str>>,
}

impl<O> InFlightWrites<O> {
    pub(super) fn new() -> Self {
        Self {
            by_key: Mutex::default(),
        }
    }

    /// `key` must be an allocation that no other write uses.
    pub(crate) fn register(&self, key: Arc<str>, value: Bytes, object: O) -> InFlightWrite<'_, O> {
        let slot = Slot {
            key: key.clone(),
            value,
            object: Some(object),
            taken_as: None,
        };

        self.by_key
            .lock()
            .entry(key.clone())
            .or_insert_with(|| Vec::with_capacity(1))
            .push(slot);
        InFlightWrite {
            in_flight: self,
            key: Some(key),
        }
    }

    /// Makes the entry for a change out of an object in flight, if there is one with these bytes.
    pub(super) fn take(
        &self,
        key: &str,
        value: &Bytes,
        revision: Revision,
    ) -> Option<Arc<Entry<O>>> {
        let mut by_key = self.by_key.lock();
        let slot = by_key
            .get_mut(key)?
            .iter_mut()
            .find(|slot| slot.object.is_some() && slot.value == value)?;
        let entry = Arc::new(Entry {
            key: slot.key.clone(),
            revision,
            object: slot.object.take()?,
        });
        slot.taken_as = Some(entry.clone());
        Some(entry)
    }
}

impl<O> InFlightWrite<'_, O> {
    /// The entry that was written at `revision`. `None` if the object went to somebody's identical write.
    pub(crate) fn finish(mut self, revision: Revision) -> Option<Arc<Entry<O>>> {
        let slot = self.unregister()?;
        match slot.object {
            Some(object) => Some(Arc::new(Entry {
                key: slot.key,
                revision,
                object,
            })),
            None => slot.taken_as.filter(|entry| entry.revision == revision),
        }
    }

    fn unregister(&mut self) -> Option<Slot<O>> {
        let key = self.key.take()?;
        let mut by_key = self.in_flight.by_key.lock();
        let hash_map::Entry::Occupied(mut slots) = by_key.entry(key.clone()) else {
            return None;
        };

        let position = slots
            .get()
            .iter()
            .position(|slot| Arc::ptr_eq(&slot.key, &key))?;
        let slot = slots.get_mut().remove(position);
        if slots.get().is_empty() {
            slots.remove();
        }
        Some(slot)
    }
}

impl<O> Drop for InFlightWrite<'_, O> {
    fn drop(&mut self) {
        self.unregister();
    }
}
