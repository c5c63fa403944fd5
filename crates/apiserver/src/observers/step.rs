//! What the request path tells its observers.

use std::fmt;
use std::time::Duration;

use skiff_admission::Operation;
use skiff_auth::{Decision, User};
use skiff_meta::Status;
use skiff_value::Value;

use crate::registry::ServedResource;

/// Something that has happened to a request. They are listed in the order in which they come.
pub(crate) enum Step<'a> {
    /// With the caller, unless the credentials were refused.
    Authenticated(Option<&'a User>),
    Impersonated {
        caller: &'a User,
        user: &'a User,
        constraint: Option<&'a str>,
    },
    Authorized {
        user: &'a User,
        decision: &'a Decision,
    },
    /// The request is for this resource of this server.
    ResourceFound(&'a ServedResource),
    /// The body is this object.
    Decoded(&'a Value),
    /// The body is a patch, which this parses.
    PatchRead(&'a dyn Fn() -> Value),
    AdmissionStarted {
        phase: Phase,
        kind: &'a str,
        object: Option<&'a Value>,
        old: Option<&'a Value>,
    },
    PluginStarted {
        phase: Phase,
        plugin: &'static str,
    },
    /// The built-in plugin at work has set the field of this path.
    FieldSet(fmt::Arguments<'a>),
    WebhookCalled {
        webhook: &'a str,
        outcome: AdmissionOutcome,
    },
    /// A mutating policy has run.
    PolicyApplied {
        policy: &'a str,
        took: Duration,
        passed: bool,
    },
    /// The webhook or the policy that ran last has changed the object.
    Patched {
        before: &'a Value,
        after: &'a Value,
    },
    /// Admission has an audit annotation.
    Annotated {
        key: &'a str,
        value: &'a str,
    },
    AdmissionEnded(AdmissionOutcome),
}

/// Which half of admission runs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Phase {
    Mutating,
    Validating,
}

/// How a phase of admission ended, or one webhook in it.
#[derive(Clone, Copy)]
pub(crate) struct AdmissionOutcome {
    pub(crate) phase: Phase,
    pub(crate) operation: Operation,
    pub(crate) took: Duration,
    pub(crate) passed: bool,
}

/// A point at which an observer may delay a request, or make it fail.
pub(crate) enum Checkpoint<'a> {
    /// The route is known.
    Routed { is_proxied: bool },
    /// The body of a write has been read. `name` decodes the name of the object in it.
    BodyRead {
        name: &'a (dyn Fn() -> Result<String, Status> + Sync),
    },
}
