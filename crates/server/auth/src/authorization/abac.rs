//! Attribute-based access control: a file with one policy on each line.

use std::path::Path;

use serde::Deserialize;
use skiff_identity::user::{AUTHENTICATED, User};
use skiff_value::Value;

use super::attributes::{Attributes, Target};
use super::rbac::rule::Rule;
use crate::error::ConfigError;

const VERSION: &str = "abac.authorization.kubernetes.io/v1beta1";

pub(crate) struct Policies(Vec<Policy>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Policy {
    user: String,
    group: String,
    readonly: bool,
    api_group: String,
    namespace: String,
    resource: String,
    non_resource_path: String,
}

impl Policies {
    pub(crate) fn read(path: &Path) -> Result<Self, ConfigError> {
        let blame = |why: String| ConfigError::PolicyFile {
            path: path.into(),
            why,
        };
        let text = std::fs::read_to_string(path).map_err(|why| blame(why.to_string()))?;
        crate::lines::numbered(&text)
            .map(|(number, line)| {
                Policy::parse(line).map_err(|why| blame(format!("line {number}: {why}")))
            })
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub(crate) fn allow(&self, attributes: &Attributes) -> bool {
        self.0.iter().any(|policy| policy.allows(attributes))
    }

    /// What the policies grant a user in a namespace, as a rules review lists it.
    pub(crate) fn rules(&self, user: &User, namespace: &str) -> Vec<Rule> {
        let mut rules = Vec::new();
        for policy in self.0.iter().filter(|policy| {
            policy.is_for(user) && (policy.namespace == "*" || policy.namespace == namespace)
        }) {
            let verbs: &[&str] = if policy.readonly {
                &["get", "list", "watch"]
            } else {
                &["*"]
            };
            let verbs: Vec<_> = verbs.iter().map(ToString::to_string).collect();

            let resources = Rule {
                verbs: verbs.clone(),
                api_groups: vec![policy.api_group.clone()],
                resources: vec![policy.resource.clone()],
                ..Rule::default()
            };
            rules.extend((!policy.resource.is_empty()).then_some(resources));
            rules.extend((!policy.non_resource_path.is_empty()).then(|| Rule {
                verbs,
                paths: vec![policy.non_resource_path.clone()],
                ..Rule::default()
            }));
        }
        rules
    }
}

impl Policy {
    /// Kubernetes' older form without a version, in which a missing key grants everything, is refused.
    fn parse(line: &str) -> Result<Self, String> {
        let document: Value =
            serde_json::from_str(line).map_err(|_| "each policy must be one line of JSON")?;
        if document["apiVersion"] != VERSION || document["kind"] != "Policy" {
            return Err(format!(
                "a policy needs apiVersion {VERSION} and kind Policy"
            ));
        }

        let mut policy: Self = document["spec"]
            .parse_as()
            .map_err(|why| format!("spec: {why}"))?;

        // The wildcard means anybody who is signed in.
        if policy.user == "*" || policy.group == "*" {
            policy.user = String::new();
            policy.group = AUTHENTICATED.into();
        }
        Ok(policy)
    }

    fn allows(&self, Attributes { user, verb, target }: &Attributes) -> bool {
        let covers = |own: &str, asked: &str| own == "*" || own == asked;
        self.is_for(user)
            && (!self.readonly || matches!(*verb, "get" | "list" | "watch"))
            && match *target {
                Target::Path(path) => match self.non_resource_path.strip_suffix('*') {
                    Some(prefix) => path.starts_with(prefix.trim_end_matches('*')),
                    None => self.non_resource_path == path,
                },
                Target::Resource {
                    group,
                    resource,
                    namespace,
                    ..
                } => {
                    covers(&self.namespace, namespace)
                        && covers(&self.resource, resource)
                        && covers(&self.api_group, group)
                }
            }
    }

    fn is_for(&self, user: &User) -> bool {
        !(self.user.is_empty() && self.group.is_empty())
            && (self.user.is_empty() || self.user == user.name)
            && (self.group.is_empty() || user.is_in(&self.group))
    }
}
