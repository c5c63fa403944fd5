//! Whether a mutating webhook or policy runs again, after others have changed what it saw.

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Round {
    First,
    Second,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Reinvocation {
    /// It has not run, or has not asked to run again.
    #[default]
    No,
    /// It runs again if the object changes.
    OnChange,
    /// The object has changed since it ran.
    Due,
}

impl Reinvocation {
    pub(crate) fn runs_in(self, round: Round) -> bool {
        round == Round::First || self == Self::Due
    }

    pub(crate) fn note_change(&mut self) {
        if *self == Self::OnChange {
            *self = Self::Due;
        }
    }
}
