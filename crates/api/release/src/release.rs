//! The value that is handed to everything that differs between releases.

use std::fmt;

use parking_lot::Mutex;

use crate::api::Api;
use crate::gate::Stage;
use crate::generated::apis::APIS;
use crate::generated::gates::Gate;
use crate::version::{Span, Version};

/// A version of Kubernetes, with every gate and every API version decided.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Release(&'static Choices);

#[derive(PartialEq, Eq)]
pub(crate) struct Choices {
    pub(crate) version: Version,
    /// By gate.
    pub(crate) gates: [bool; Gate::ALL.len()],
    /// By row of [`APIS`].
    pub(crate) apis: [bool; APIS.len()],
}

impl Choices {
    pub(crate) fn defaults(version: Version) -> Self {
        Self {
            version,
            gates: std::array::from_fn(|index| Gate::ALL[index].state(version).default),
            apis: std::array::from_fn(|index| APIS[index].stage() == Stage::Stable),
        }
    }

    /// Equal choices share one copy that is never freed, so that a release is as cheap to pass as a number.
    pub(crate) fn into_release(self) -> Release {
        static MADE: Mutex<Vec<&'static Choices>> = Mutex::new(Vec::new());

        let mut made = MADE.lock();
        if let Some(same) = made.iter().find(|other| ***other == self) {
            return Release(same);
        }
        let choices = Box::leak(Box::new(self));
        made.push(choices);
        Release(choices)
    }
}

impl Release {
    /// With its default gates and API versions.
    pub fn of(version: Version) -> Self {
        Choices::defaults(version).into_release()
    }

    /// The same with one gate switched, whether or not a user could.
    pub fn with(self, gate: Gate, is_on: bool) -> Self {
        let mut choices = Choices { ..*self.0 };
        choices.gates[gate as usize] = is_on;
        choices.into_release()
    }

    /// For reports and for tables. A rule asks [`on`](Self::on) or [`has`](Self::has).
    #[inline]
    pub fn version(self) -> Version {
        self.0.version
    }

    /// Whether a feature is on. It is off before its gate comes, and stays as it last was once the gate is gone.
    #[inline]
    pub fn on(self, gate: Gate) -> bool {
        self.0.gates[gate as usize]
    }

    /// Whether it has something that came or went without a gate.
    #[inline]
    pub fn has(self, span: Span) -> bool {
        span.contains(self.version())
    }

    /// A resource, if this version of Kubernetes can serve it at all.
    pub fn api(self, api_version: &str, plural: &str) -> Option<&'static Api> {
        self.row(api_version, plural).map(|row| &APIS[row])
    }

    /// Whether `--runtime-config` leaves a resource on. It may need a gate too.
    pub fn enables(self, api_version: &str, plural: &str) -> bool {
        self.row(api_version, plural)
            .is_some_and(|row| self.0.apis[row])
    }

    fn row(self, api_version: &str, plural: &str) -> Option<usize> {
        APIS.iter().position(|api| {
            api.plural == plural && api.api_version == api_version && self.has(api.span)
        })
    }
}

/// The newest.
impl Default for Release {
    fn default() -> Self {
        Self::of(Version::NEWEST)
    }
}

/// The version, and the gates that are not at their defaults.
impl fmt::Display for Release {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.version())?;
        for &gate in Gate::ALL {
            if self.on(gate) != gate.state(self.version()).default {
                write!(out, " {}={}", gate.name(), self.on(gate))?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Release {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
