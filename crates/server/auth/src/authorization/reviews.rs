//! Answers the reviews that ask what a user may do.

use skiff_identity::User;
use skiff_schema::{Cursor, PlainEditor};
use skiff_value::{Value, json};

use super::attributes::{Attributes, Selectors, Target};
use super::authorizer::{Authorizer, Explain};
use super::decision::Decision;
use super::link::Link;
use super::rbac::rule::Rule;

impl Authorizer {
    /// The status of an access review with this valid spec. A self review passes its `user`; the others name one.
    pub fn review_access(&self, spec: &Value, user: Option<&User>) -> Value {
        let spec = Cursor::of(spec, "authorization.v1.SubjectAccessReviewSpec");
        let named = crate::user_info::read(spec, "user");
        let (verb, target) = verb_and_target(spec);
        let attributes = Attributes {
            user: user.unwrap_or(&named),
            verb,
            target,
        };
        let selectors = Selectors {
            fields: &field_selector(spec.at("resourceAttributes.fieldSelector")),
            labels: &label_selector(spec.at("resourceAttributes.labelSelector")),
        };

        access_status(&self.decide_now(&attributes, &selectors, Explain::Everything))
    }

    /// The status of a SelfSubjectRulesReview.
    pub fn review_rules(&self, user: &User, namespace: &str) -> Value {
        let mut rules = Vec::new();
        let mut errors = Vec::new();
        let mut incomplete = false;

        let mut loaded = None;
        for link in self.links(&mut loaded) {
            match link {
                Link::AlwaysAllow => rules.extend(Rule::everything()),
                Link::AlwaysDeny => {}
                Link::Abac(policies) => rules.extend(policies.rules(user, namespace)),
                Link::Node if user.node_name().is_none() => {}
                Link::Node | Link::Webhook(_) => {
                    let name = if matches!(link, Link::Node) {
                        "node"
                    } else {
                        "webhook"
                    };
                    errors.push(format!(
                        "{name} authorizer does not support user rule resolution"
                    ));
                    incomplete = true;
                }
                Link::Rbac => {
                    let policy = self.policy.read();
                    rules.extend(
                        policy
                            .grants(user, namespace)
                            .flat_map(|grant| grant.rules())
                            .cloned(),
                    );
                    errors.extend(
                        Some(policy.missing_roles(user, namespace))
                            .filter(|missing| !missing.is_empty()),
                    );
                }
            }
        }

        let (resources, paths): (Vec<_>, Vec<_>) =
            rules.into_iter().partition(|rule| rule.paths.is_empty());
        let mut status = json!({"resourceRules": resources, "nonResourceRules": paths, "incomplete": incomplete});
        if !errors.is_empty() {
            PlainEditor::of(&mut status, "authorization.v1.SubjectRulesReviewStatus")
                .set("evaluationError", errors.join(", "));
        }
        status
    }
}

fn verb_and_target(spec: Cursor<'_>) -> (&str, Target<'_>) {
    let Some(asked) = spec.get("resourceAttributes").if_set() else {
        let asked = spec.get("nonResourceAttributes");
        return (
            asked.get("verb").str(),
            Target::Path(asked.get("path").str()),
        );
    };

    let version = asked.get("version").str();
    let target = Target::Resource {
        group: asked.get("group").str(),
        version: if version.is_empty() { "*" } else { version },
        resource: asked.get("resource").str(),
        subresource: asked.get("subresource").str(),
        namespace: asked.get("namespace").str(),
        name: asked.get("name").str(),
    };
    (asked.get("verb").str(), target)
}

fn access_status(decision: &Decision) -> Value {
    let mut status = json!({"allowed": matches!(decision, Decision::Allow(_))});
    let mut editor = PlainEditor::of(&mut status, "authorization.v1.SubjectAccessReviewStatus");

    match decision {
        _ if decision.reason().is_empty() => {}
        Decision::Failed(error) | Decision::FailedClosed(error) => {
            editor.set("evaluationError", error.as_str())
        }
        _ => editor.set("reason", decision.reason()),
    }
    if matches!(decision, Decision::Deny(_) | Decision::FailedClosed(_)) {
        editor.set("denied", true);
    }
    status
}

/// A review's selector as query text. Leaving out a requirement that has no such form only asks for more.
fn field_selector(selector: Cursor) -> String {
    if let Some(raw) = selector.get("rawSelector").opt_str() {
        return raw.to_owned();
    }

    let terms = selector.get("requirements").items().filter_map(field_term);
    terms.collect::<Vec<_>>().join(",")
}

fn field_term(requirement: Cursor) -> Option<String> {
    let key = requirement.get("key").opt_str()?;
    let values = requirement.get("values");
    if values.len() != 1 || key.contains([',', '=', '!', '\\']) {
        return None;
    }

    let operator = match requirement.get("operator").str() {
        "In" => "=",
        "NotIn" => "!=",
        _ => return None,
    };
    let value = values.index(0).opt_str()?;
    let escaped = value
        .replace('\\', r"\\")
        .replace(',', r"\,")
        .replace('=', r"\=");
    Some(format!("{key}{operator}{escaped}"))
}

fn label_selector(selector: Cursor) -> String {
    if let Some(raw) = selector.get("rawSelector").opt_str() {
        return raw.to_owned();
    }

    let selector = json!({"matchExpressions": selector.get("requirements").value()});
    skiff_meta::LabelSelector::from_value(&selector)
        .unwrap_or_default()
        .to_string()
}
