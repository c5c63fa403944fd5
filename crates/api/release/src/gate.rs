//! How far a feature gate has come in each version.

use crate::generated::gates::Gate;
use crate::version::Version;

/// How mature a feature is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Stage {
    Alpha,
    Beta,
    Stable,
    Deprecated,
    /// The version has no such gate, not yet or no more. The feature is on or off all the same.
    Absent,
}

/// A gate in one version.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct State {
    pub stage: Stage,
    pub default: bool,
    /// Whether it is refused to ask for anything but the default.
    pub is_locked: bool,
}

impl State {
    pub(crate) const fn on(stage: Stage) -> Self {
        Self {
            stage,
            default: true,
            is_locked: false,
        }
    }

    pub(crate) const fn off(stage: Stage) -> Self {
        Self {
            default: false,
            ..Self::on(stage)
        }
    }

    pub(crate) const fn locked(self) -> Self {
        Self {
            is_locked: true,
            ..self
        }
    }
}

/// Declares [`Gate`] from each gate's name and its [`State`] in each version.
macro_rules! gates {
    ($($name:ident: [$($default:ident($stage:ident) $($locked:ident)?),*],)*) => {
        /// A feature gate of some version of Kubernetes, spelt as `--feature-gates` spells it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[allow(missing_docs, clippy::upper_case_acronyms)]
        pub enum Gate {
            $($name,)*
        }

        impl Gate {
            /// Those of every version, by name.
            pub const ALL: &[Self] = &[$(Self::$name,)*];
            pub(crate) const NAMES: &[&str] = &[$(stringify!($name),)*];
            pub(crate) const STATES: &[&[$crate::State]] =
                &[$(&[$($crate::State::$default($crate::Stage::$stage)$(.$locked())?),*],)*];
        }
    };
}
pub(crate) use gates;

impl Gate {
    /// The gate of this name, in whichever version.
    pub fn named(name: &str) -> Option<Self> {
        let index = Self::NAMES.binary_search(&name).ok()?;
        Some(Self::ALL[index])
    }

    /// As `--feature-gates` spells it.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// How `version` has it.
    pub fn state(self, version: Version) -> State {
        // A version that is being added has no column until the table is generated again.
        let states = Self::STATES[self as usize];
        states[version.index().min(states.len() - 1)]
    }
}
