//! Which libraries an expression may use.

use skiff_release::{Gate, Release, Span};

/// The language as one release speaks it, to a new expression or to one that is stored already.
///
/// A new expression may use only what the release before had, so that it still works after a rollback.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub(crate) release: Release,
    is_stored: bool,
}

/// A set of functions and macros, by where it is offered.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Library {
    /// Everywhere, since before the oldest release.
    Base,
    /// Everywhere, in these releases.
    Added(Span),
    /// `cel.bind`, in device selectors.
    Bindings,
    /// `Object`, `JSONPatch` and `jsonpatch.escapeKey`, in mutations.
    Patches,
}

impl Dialect {
    /// For an expression that is being written for the first time.
    pub fn of_new(release: Release) -> Self {
        Self {
            release,
            is_stored: false,
        }
    }

    /// For an expression that is to run, or that an update keeps.
    pub fn of_stored(release: Release) -> Self {
        Self {
            release,
            is_stored: true,
        }
    }

    pub(crate) fn has_library(self, span: Span) -> bool {
        self.release.has(span) && (self.is_stored || span.since < self.release.version())
    }

    /// What is stored must go on working after its gate is switched off.
    pub(crate) fn has_feature(self, gate: Gate) -> bool {
        self.is_stored || self.release.on(gate)
    }
}

/// All that any release has.
impl Default for Dialect {
    fn default() -> Self {
        Self::of_stored(Release::default())
    }
}
