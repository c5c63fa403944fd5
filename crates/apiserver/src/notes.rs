//! What the steps of a request have to say besides its answer: warnings for the client, and facts for the audit log, the journal and the metrics.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use crate::audit::Record;
use crate::journal::Draft;
use crate::verbs::Charges;

#[derive(Default)]
pub(crate) struct Notes {
    warnings: Mutex<Vec<String>>,
    record: Mutex<Option<Box<Record>>>,
    pub(crate) draft: Option<Mutex<Draft>>,
    pub(crate) in_webhooks: Mutex<Duration>,
    pub(crate) charges: Charges,
    loses_reply: AtomicBool,
}

impl Notes {
    pub(crate) fn warn(&self, warnings: impl IntoIterator<Item = String>) {
        self.warnings.lock().extend(warnings);
    }

    pub(crate) fn keep_record(&self, record: Option<Record>) {
        *self.record.lock() = record.map(Box::new);
    }

    /// Runs `add` only if the request is audited.
    pub(crate) fn audit(&self, add: impl FnOnce(&mut Record)) {
        if let Some(record) = &mut *self.record.lock() {
            add(record);
        }
    }

    /// Runs `add` only if the request goes into the journal.
    pub(crate) fn journal(&self, add: impl FnOnce(&mut Draft)) {
        if let Some(draft) = &self.draft {
            add(&mut draft.lock());
        }
    }

    /// The client is to get no answer.
    pub(crate) fn lose_reply(&self) {
        self.loses_reply.store(true, Ordering::Relaxed);
    }

    pub(crate) fn loses_reply(&self) -> bool {
        self.loses_reply.load(Ordering::Relaxed)
    }

    pub(crate) fn into_parts(self) -> (Vec<String>, Option<Box<Record>>) {
        (self.warnings.into_inner(), self.record.into_inner())
    }
}
