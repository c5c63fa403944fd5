//! Subresources as data.

use skiff_meta::Status;
use skiff_schema::{Cursor, Editor};
use skiff_value::Value;

use super::kind::Kind;
use super::rules::Rules;
use super::scaling::Scaling;
use super::strategy::Strategy;

/// A path below an object.
pub struct Subresource {
    /// The last segment of its URL.
    pub name: &'static str,
    /// The kind of its bodies, if not the parent's.
    pub kind: Option<Kind>,
    /// What it does.
    pub handler: Handler,
    /// The verbs that discovery lists.
    pub verbs: &'static [&'static str],
}

/// What a subresource does.
pub enum Handler {
    /// Reads the object, and writes it under other rules.
    Update(Rules),
    /// Reads and writes the replica count.
    Scale(Scaling),
    /// Takes a create, checked by this strategy alone, and carries it out.
    Action(Action, Box<dyn Strategy>),
    /// Streams to or from a node.
    Connect,
}

/// A create that stores nothing of its own.
#[derive(Clone, Copy)]
pub enum Action {
    /// Changes the object that the body names, in this resource of the same API version, and answers with a `Status`.
    Amend(
        &'static str,
        fn(Cursor, &mut Editor, &crate::Context) -> Result<(), Status>,
    ),
    /// Deletes the parent if disruption budgets allow it.
    Evict(fn(EvictionFacts) -> Result<EvictionPlan, Status>),
    /// Issues a token for the parent.
    IssueToken,
    /// Says whose a token is.
    ReviewToken,
    /// Says who the caller is.
    ReviewSelf,
    /// Says whether the named user may do something.
    ReviewAccess,
    /// Says whether the caller may do something.
    ReviewSelfAccess,
    /// Lists what the caller may do.
    ReviewSelfRules,
}

/// What an eviction is decided on.
pub struct EvictionFacts<'a> {
    /// The pod to evict.
    pub pod: Cursor<'a>,
    /// Every PodDisruptionBudget of its namespace.
    pub budgets: &'a [Cursor<'a>],
    /// The time.
    pub now: skiff_meta::time::Timestamp,
    /// The release that the server plays.
    pub release: skiff_release::Release,
}

/// The writes that an allowed eviction makes before it deletes the pod.
pub struct EvictionPlan {
    /// The budget to store with one disruption spent, if one is.
    pub budget: Option<Value>,
    /// The pod to store with its `DisruptionTarget` condition.
    pub pod: Value,
}

impl Subresource {
    /// Whether its bodies hold credentials.
    pub fn is_confidential(&self) -> bool {
        matches!(self.handler, Handler::Action(Action::IssueToken, _))
    }

    pub(crate) fn new(name: &'static str, handler: Handler) -> Self {
        let verbs: &[_] = match handler {
            Handler::Update(_) | Handler::Scale(_) => &["get", "patch", "update"],
            Handler::Action(..) => &["create"],
            Handler::Connect => &["create", "get"],
        };
        Self {
            name,
            kind: None,
            handler,
            verbs,
        }
    }

    /// `spec.replicas` and `status.replicas`, with the selector that this function prints.
    pub(crate) fn scale(selector: fn(Cursor) -> String) -> Self {
        Self::scaled_by(Scaling::builtin(selector))
    }

    pub(crate) fn scaled_by(scaling: Scaling) -> Self {
        Self::new("scale", Handler::Scale(scaling)).of_kind("autoscaling/v1", "Scale")
    }

    /// The `proxy` subresource, whose options have this kind.
    pub(crate) fn proxy(options: &str) -> Self {
        Self::new("proxy", Handler::Connect)
            .of_kind("v1", options)
            .verbs(&["create", "delete", "get", "patch", "update"])
    }

    pub(crate) fn of_kind(self, api_version: &str, kind: &str) -> Self {
        Self {
            kind: Some(Kind::builtin(api_version, kind)),
            ..self
        }
    }

    pub(crate) fn verbs(self, verbs: &'static [&'static str]) -> Self {
        Self { verbs, ..self }
    }
}
