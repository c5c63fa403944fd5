//! Decides whether a user may do something, and answers the reviews that ask the same.

use parking_lot::RwLock;
use serde_json::{Value, json};
use skiff_meta::Status;

use crate::attributes::{Attributes, Target};
use crate::json::{strings, text};
use crate::policy::{Grant, Policy};
use crate::rule::Rule;
use crate::user::User;

/// One entry of `--authorization-mode`. A request passes if any mode allows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Allows everything.
    AlwaysAllow,
    /// Allows nothing. As in Kubernetes, it does not overrule another mode.
    AlwaysDeny,
    /// Allows what roles and bindings grant.
    Rbac,
}

/// Decides what users may do. Members of `system:masters` may do everything.
pub struct Authorizer {
    modes: Vec<Mode>,
    pub(crate) policy: RwLock<Policy>,
}

impl Authorizer {
    /// An authorizer that knows no roles yet.
    pub fn new(modes: Vec<Mode>) -> Self {
        Authorizer { modes, policy: RwLock::default() }
    }

    /// Takes in a change to one of the four RBAC resources; `None` is a deletion. It holds for the next decision.
    pub fn observe(&self, resource: &str, namespace: &str, name: &str, object: Option<&Value>) {
        match (resource, namespace.is_empty()) {
            ("clusterroles", _) => self.policy.write().set_role("", name, object),
            ("clusterrolebindings", _) => self.policy.write().set_binding("", name, object),
            ("roles", false) => self.policy.write().set_role(namespace, name, object),
            ("rolebindings", false) => self.policy.write().set_binding(namespace, name, object),
            _ => {}
        }
    }

    /// Passes, or gives Kubernetes' 403.
    pub fn authorize(&self, attributes: &Attributes) -> Result<(), Status> {
        if self.allows(attributes) { Ok(()) } else { Err(attributes.forbidden(&self.refusal_reason(attributes))) }
    }

    /// [`Self::authorize`] without the wording.
    pub fn allows(&self, attributes: &Attributes) -> bool {
        self.decide(attributes, |_| ()).is_some()
    }

    /// If the request is allowed, what `explain` makes of the grant that allows it, if RBAC decided.
    fn decide<T>(&self, attributes: &Attributes, explain: impl Fn(Option<Grant>) -> T) -> Option<T> {
        let Attributes { user, verb, target } = attributes;
        if user.is_privileged() {
            return Some(explain(None));
        }
        self.modes.iter().find_map(|mode| match mode {
            Mode::AlwaysAllow => Some(explain(None)),
            Mode::AlwaysDeny => None,
            Mode::Rbac => {
                let policy = self.policy.read();
                let allows = |grant: &Grant| grant.rules().iter().any(|rule| rule.allows(verb, target));
                policy.grants(user, target.namespace()).find(allows).map(|grant| explain(Some(grant)))
            }
        })
    }

    fn refusal_reason(&self, attributes: &Attributes) -> String {
        let reasons = self.modes.iter().filter_map(|mode| match mode {
            Mode::AlwaysAllow => None,
            Mode::AlwaysDeny => Some("Everything is forbidden.".to_owned()),
            Mode::Rbac => {
                let missing = self.policy.read().missing_roles(attributes.user, attributes.target.namespace());
                (!missing.is_empty()).then(|| format!("RBAC: {missing}"))
            }
        });
        reasons.collect::<Vec<_>>().join("\n")
    }

    /// The status of an access review with this valid spec. A self review passes its `user`; the others name one.
    pub fn review_access(&self, spec: &Value, user: Option<&User>) -> Value {
        let named = User { name: text(&spec["user"]).to_owned(), groups: strings(&spec["groups"]), ..User::default() };
        let (asked, target) = match &spec["resourceAttributes"] {
            Value::Null => (&spec["nonResourceAttributes"], Target::Path(text(&spec["nonResourceAttributes"]["path"]))),
            asked => {
                let [group, version, resource, subresource, namespace, name] =
                    ["group", "version", "resource", "subresource", "namespace", "name"].map(|key| text(&asked[key]));
                (asked, Target::Resource { group, version, resource, subresource, namespace, name })
            }
        };
        let attributes = Attributes { user: user.unwrap_or(&named), verb: text(&asked["verb"]), target };
        let allowed = self.decide(&attributes, |grant| grant.map(|grant| format!("RBAC: allowed by {grant}")));
        let mut status = json!({"allowed": allowed.is_some()});
        let reason = allowed.map_or_else(|| self.refusal_reason(&attributes), Option::unwrap_or_default);
        if !reason.is_empty() {
            status["reason"] = json!(reason);
        }
        status
    }

    /// The status of a SelfSubjectRulesReview.
    pub fn review_rules(&self, user: &User, namespace: &str) -> Value {
        let (mut rules, mut missing) = (Vec::new(), String::new());
        for mode in &self.modes {
            match mode {
                Mode::AlwaysAllow => rules.extend(Rule::everything()),
                Mode::AlwaysDeny => {}
                Mode::Rbac => {
                    let policy = self.policy.read();
                    rules.extend(policy.grants(user, namespace).flat_map(|grant| grant.rules()).cloned());
                    missing = policy.missing_roles(user, namespace);
                }
            }
        }
        let (resources, paths): (Vec<_>, Vec<_>) = rules.into_iter().partition(|rule| rule.paths.is_empty());
        let mut status = json!({"resourceRules": resources, "nonResourceRules": paths, "incomplete": false});
        if !missing.is_empty() {
            status["evaluationError"] = json!(missing);
        }
        status
    }
}
