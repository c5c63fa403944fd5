//! Subresources as data, and the `Scale` view that several kinds share.

use std::sync::LazyLock;

use serde_json::{Value, json};
use skiff_meta::{FieldError, Status};

use super::column::Column;
use super::cursor::Cursor;
use super::editor::Editor;
use super::report::Report;
use super::resource::Kind;
use super::rules::Rules;
use super::strategy::Strategy;

/// A path below an object.
pub struct Subresource {
    /// The last segment of its URL.
    pub name: &'static str,
    /// The kind of its bodies, if not the parent's.
    pub kind: Option<Kind>,
    /// What it does.
    pub behaviour: Behaviour,
    /// The verbs that discovery lists.
    pub verbs: &'static [&'static str],
}

/// What a subresource does.
pub enum Behaviour {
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
    Amend(&'static str, fn(Cursor, &mut Editor, &crate::Context) -> Result<(), Status>),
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
        matches!(self.behaviour, Behaviour::Action(Action::IssueToken, _))
    }

    pub(crate) fn new(name: &'static str, behaviour: Behaviour) -> Self {
        let verbs: &[_] = match behaviour {
            Behaviour::Update(_) | Behaviour::Scale(_) => &["get", "patch", "update"],
            Behaviour::Action(..) => &["create"],
            Behaviour::Connect => &["create", "get"],
        };
        Self { name, kind: None, behaviour, verbs }
    }

    /// `spec.replicas` and `status.replicas`, with the selector that this function prints.
    pub(crate) fn scale(selector: fn(Cursor) -> String) -> Self {
        Self::new("scale", Behaviour::Scale(Scaling { selector })).of_kind("autoscaling/v1", "Scale")
    }

    /// The `proxy` subresource, whose options have this kind.
    pub(crate) fn proxy(options: &str) -> Self {
        Self::new("proxy", Behaviour::Connect)
            .of_kind("v1", options)
            .verbs(&["create", "delete", "get", "patch", "update"])
    }

    pub(crate) fn of_kind(self, api_version: &str, kind: &str) -> Self {
        Self { kind: Some(Kind::builtin(api_version, kind)), ..self }
    }

    pub(crate) fn verbs(self, verbs: &'static [&'static str]) -> Self {
        Self { verbs, ..self }
    }
}

/// How a kind maps to a `Scale`.
pub struct Scaling {
    selector: fn(Cursor) -> String,
}

impl Scaling {
    /// Where the parent keeps the wanted count.
    pub const REPLICAS: &[&str] = &["spec", "replicas"];

    /// The table columns of a subresource's own kind, of which only `Scale` has more than a name.
    pub fn columns(kind: &Kind) -> &'static [Column] {
        static COLUMNS: LazyLock<[Column; 4]> = LazyLock::new(|| {
            let desired = Column::integer("Desired", "The wanted number of replicas.", "spec.replicas");
            [
                Column::name().formatted(""),
                desired,
                Column::integer("Available", "The number of replicas seen.", "status.replicas"),
                Column::age(),
            ]
        });
        if kind.name == "Scale" { &*COLUMNS } else { &COLUMNS[..1] }
    }

    /// The `Scale` of `parent`.
    pub fn read(&self, parent: Cursor, scale: &Kind) -> Value {
        let mut value = scale.empty();
        let mut editor = Editor::new(&mut value, &scale.ty);
        for path in [
            "metadata.name",
            "metadata.namespace",
            "metadata.uid",
            "metadata.resourceVersion",
            "metadata.creationTimestamp",
            "spec.replicas",
            "status.replicas",
        ] {
            editor.copy(path, parent);
        }
        editor.set("status.selector", (self.selector)(parent));
        value
    }

    /// What is wrong with a `Scale`.
    pub fn validate(&self, scale: &Value, kind: &Kind) -> Vec<FieldError> {
        let report = Report::default();
        let scale = Cursor::reporting(scale, &kind.ty, &report);
        super::metadata::validate_common(scale.get("metadata"), true, skiff_meta::names::dns_subdomain);
        scale.at("spec.replicas").non_negative();
        report.into_findings()
    }

    /// Gives `parent` the count that `scale` asks for.
    pub fn write(&self, scale: &Value, parent: &mut Editor) {
        parent.set("spec.replicas", json!(scale["spec"]["replicas"].as_i64().unwrap_or_default()));
    }
}
