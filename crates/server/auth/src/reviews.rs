//! Answers the reviews that ask what a user may do.

use skiff_identity::User;
use skiff_value::{Value, json};

use crate::attributes::{Attributes, Selectors, Target};
use crate::authorizer::{Authorizer, Explain, Link, Opinion};
use crate::json::{items, strings, text};
use crate::rule::Rule;

impl Authorizer {
    /// The status of an access review with this valid spec. A self review passes its `user`; the others name one.
    pub fn review_access(&self, spec: &Value, user: Option<&User>) -> Value {
        let extra = spec["extra"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, values)| (key.to_string(), strings(values)))
            .collect();
        let named = User {
            name: text(&spec["user"]).into(),
            uid: text(&spec["uid"]).into(),
            groups: strings(&spec["groups"]),
            extra,
        };
        let (asked, target) = match &spec["resourceAttributes"] {
            Value::Null => (
                &spec["nonResourceAttributes"],
                Target::Path(text(&spec["nonResourceAttributes"]["path"])),
            ),
            asked => {
                let [group, version, resource, subresource, namespace, name] = [
                    "group",
                    "version",
                    "resource",
                    "subresource",
                    "namespace",
                    "name",
                ]
                .map(|key| text(&asked[key]));
                let version = if version.is_empty() { "*" } else { version };
                (
                    asked,
                    Target::Resource {
                        group,
                        version,
                        resource,
                        subresource,
                        namespace,
                        name,
                    },
                )
            }
        };
        let attributes = Attributes {
            user: user.unwrap_or(&named),
            verb: text(&asked["verb"]),
            target,
        };
        let fields = field_selector(&asked["fieldSelector"]);
        let labels = label_selector(&asked["labelSelector"]);
        let opinion = self.decide_now(
            &attributes,
            &Selectors {
                fields: &fields,
                labels: &labels,
            },
            Explain::Everything,
        );
        let mut status = json!({"allowed": matches!(opinion, Opinion::Allow(_))});
        if !opinion.reason().is_empty() {
            status[if matches!(opinion, Opinion::Failed(_)) {
                "evaluationError"
            } else {
                "reason"
            }] = opinion.reason().into();
        }
        if matches!(opinion, Opinion::Deny(_)) {
            status["denied"] = true.into();
        }
        status
    }

    /// The status of a SelfSubjectRulesReview.
    pub fn review_rules(&self, user: &User, namespace: &str) -> Value {
        let mut rules = Vec::new();
        let mut errors = Vec::new();
        let mut incomplete = false;
        for link in &self.chain {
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
            status["evaluationError"] = errors.join(", ").into();
        }
        status
    }
}

/// A review's selector as query text. Leaving out a requirement that has no such form only asks for more.
fn field_selector(selector: &Value) -> String {
    let terms = items(&selector["requirements"])
        .iter()
        .filter_map(|requirement| {
            let [Value::String(value)] = items(&requirement["values"]) else {
                return None;
            };
            let operator = [("In", "="), ("NotIn", "!=")]
                .into_iter()
                .find(|known| requirement["operator"] == known.0)?
                .1;
            let key = requirement["key"]
                .as_str()
                .filter(|key| !key.contains([',', '=', '!', '\\']))?;
            Some(format!(
                "{key}{operator}{}",
                value
                    .replace('\\', r"\\")
                    .replace(',', r"\,")
                    .replace('=', r"\=")
            ))
        });
    selector["rawSelector"]
        .as_str()
        .map_or_else(|| terms.collect::<Vec<_>>().join(","), String::from)
}

fn label_selector(selector: &Value) -> String {
    let from_requirements = || {
        skiff_meta::LabelSelector::from_value(
            &json!({"matchExpressions": selector["requirements"]}),
        )
    };
    selector["rawSelector"].as_str().map_or_else(
        || from_requirements().unwrap_or_default().to_string(),
        String::from,
    )
}
