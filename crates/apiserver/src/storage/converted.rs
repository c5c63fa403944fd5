//! What one stored custom object looks like in each version, worked out once for each state of its definition.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Entry;

/// One version of one state of a definition.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ConversionKey {
    pub(crate) version_set: u64,
    pub(crate) version: usize,
}

#[derive(Clone)]
pub(crate) enum Converted {
    /// Pruning, defaults and conversion leave it as it is.
    AsStored,
    Other(Arc<Entry>),
}

/// Holds the forms of one state only, so at most one for each version.
#[derive(Default)]
pub(crate) struct ConversionCache(Mutex<Vec<(ConversionKey, Converted)>>);

impl ConversionCache {
    pub(crate) fn get(&self, id: ConversionKey) -> Option<Converted> {
        self.0
            .lock()
            .iter()
            .find(|known| known.0 == id)
            .map(|known| known.1.clone())
    }

    pub(super) fn footprint(&self) -> usize {
        let size = |(_, converted): &(ConversionKey, Converted)| match converted {
            Converted::AsStored => 0,
            Converted::Other(entry) => size_of::<Entry>() + entry.object.footprint(),
        };
        self.0.lock().iter().map(size).sum()
    }

    pub(crate) fn keep(&self, id: ConversionKey, converted: Converted) {
        let mut conversions = self.0.lock();
        conversions.retain(|(known, _)| {
            known.version_set == id.version_set && known.version != id.version
        });
        conversions.reserve_exact(1);
        conversions.push((id, converted));
    }
}
