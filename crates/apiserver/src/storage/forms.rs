//! What one stored custom object looks like in each version, worked out once for each state of its definition.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Entry;

/// One version of one state of a definition.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct FormId {
    pub(crate) family: u64,
    pub(crate) version: usize,
}

#[derive(Clone)]
pub(crate) enum Form {
    /// Pruning, defaults and conversion leave it as it is.
    AsStored,
    Other(Arc<Entry>),
}

/// Holds the forms of one state only, so at most one for each version.
#[derive(Default)]
pub(crate) struct Forms(Mutex<Vec<(FormId, Form)>>);

impl Forms {
    pub(crate) fn get(&self, id: FormId) -> Option<Form> {
        self.0
            .lock()
            .iter()
            .find(|known| known.0 == id)
            .map(|known| known.1.clone())
    }

    pub(super) fn footprint(&self) -> usize {
        let size = |(_, form): &(FormId, Form)| match form {
            Form::AsStored => 0,
            Form::Other(entry) => size_of::<Entry>() + entry.object.footprint(),
        };
        self.0.lock().iter().map(size).sum()
    }

    pub(crate) fn keep(&self, id: FormId, form: Form) {
        let mut forms = self.0.lock();
        forms.retain(|(known, _)| known.family == id.family && known.version != id.version);
        forms.reserve_exact(1);
        forms.push((id, form));
    }
}
