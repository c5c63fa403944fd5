//! Notes one half of admission in a request's draft.

use std::fmt;
use std::time::Duration;

use parking_lot::Mutex;
use skiff_admission::Observer;
use skiff_value::Value;

use super::Draft;
use super::record::Stage;
use crate::notes::Notes;

pub(crate) struct Admission<'a> {
    draft: &'a Mutex<Draft>,
    stage: Stage,
}

impl<'a> Admission<'a> {
    /// `None` if the request does not go into the journal.
    pub(crate) fn mutating(
        notes: &'a Notes,
        kind: &str,
        object: Option<&Value>,
        old: Option<&Value>,
    ) -> Option<Self> {
        Self::new(notes, Stage::Mutating).inspect(|it| it.draft.lock().admitting(kind, object, old))
    }

    pub(crate) fn validating(
        notes: &'a Notes,
        object: Option<&Value>,
        old: Option<&Value>,
    ) -> Option<Self> {
        Self::new(notes, Stage::Validating)
            .inspect(|it| object.map_or((), |new| it.draft.lock().validated(new, old)))
    }

    fn new(notes: &'a Notes, stage: Stage) -> Option<Self> {
        notes
            .draft
            .as_ref()
            .filter(|draft| draft.lock().is_single())
            .map(|draft| Self { draft, stage })
    }

    pub(crate) fn called(&self, webhook: &str, took: Duration, passed: bool) {
        self.draft.lock().called(webhook, took, passed);
    }

    /// The write goes on to what follows this half.
    pub(crate) fn passed(&self) {
        self.draft.lock().enter(
            if self.stage == Stage::Mutating {
                Stage::Validation
            } else {
                Stage::Store
            },
            "",
        );
    }
}

impl Observer for Admission<'_> {
    fn begins(&self, plugin: &'static str) {
        self.draft.lock().enter(self.stage, plugin);
    }

    fn sets(&self, path: fmt::Arguments) {
        self.draft.lock().changed(path);
    }

    fn patched(&self, before: &Value, after: &Value) {
        self.draft.lock().patched(before, after);
    }
}
