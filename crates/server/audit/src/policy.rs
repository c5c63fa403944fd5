//! The audit policy: which requests are logged, at which stages and in how much detail.

use serde::Deserialize;
use skiff_auth::{Attributes, Target};
use skiff_schema::yaml;

#[derive(Clone, Copy, Debug, Deserialize, serde::Serialize, PartialEq, PartialOrd)]
pub(crate) enum Level {
    None,
    Metadata,
    Request,
    RequestResponse,
}

#[derive(Clone, Copy, Debug, Deserialize, serde::Serialize, PartialEq)]
pub(crate) enum Stage {
    RequestReceived,
    ResponseStarted,
    ResponseComplete,
    Panic,
}

/// A misspelt key is refused: ignoring it could widen a `None` rule, and hide requests.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Policy {
    api_version: String,
    kind: String,
    #[serde(default, rename = "metadata")]
    _metadata: serde::de::IgnoredAny,
    rules: List<Rule>,
    omit_stages: List<Stage>,
    omit_managed_fields: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Rule {
    level: Level,
    users: List<String>,
    user_groups: List<String>,
    verbs: List<String>,
    resources: List<GroupResources>,
    namespaces: List<String>,
    #[serde(rename = "nonResourceURLs")]
    paths: List<String>,
    omit_stages: List<Stage>,
    omit_managed_fields: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct GroupResources {
    group: Option<String>,
    resources: List<String>,
    resource_names: List<String>,
}

/// Its key may be missing, or have nothing after it.
#[derive(Deserialize)]
#[serde(transparent)]
struct List<T>(Option<Vec<T>>);

impl<T> std::ops::Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.0.as_deref().unwrap_or_default()
    }
}

/// What the first matching rule asks for.
pub(crate) struct Detail {
    pub(crate) level: Level,
    pub(crate) omitted_stages: Vec<Stage>,
    pub(crate) omit_managed_fields: bool,
}

impl Policy {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let policy: Self = yaml::parse_settings(bytes)?;
        if (&*policy.api_version, &*policy.kind) != ("audit.k8s.io/v1", "Policy")
            || policy.rules.is_empty()
        {
            return Err("it must be an audit.k8s.io/v1 Policy with at least one rule".into());
        }

        match policy
            .rules
            .iter()
            .position(|rule| !rule.paths.is_empty() && rule.is_for_resources())
        {
            Some(index) => Err(format!(
                "rules[{index}] names both resources and nonResourceURLs"
            )),
            None => Ok(policy),
        }
    }

    /// `None` if the request is not logged.
    pub(crate) fn detail(&self, attributes: &Attributes) -> Option<Detail> {
        let rule = self
            .rules
            .iter()
            .find(|rule| rule.matches(attributes))
            .filter(|rule| rule.level != Level::None)?;
        Some(Detail {
            level: rule.level,
            omitted_stages: [&*self.omit_stages, &*rule.omit_stages].concat(),
            omit_managed_fields: rule
                .omit_managed_fields
                .or(self.omit_managed_fields)
                .unwrap_or_default(),
        })
    }
}

/// An empty list stands for everything.
fn is_listed(list: &[String], fits: impl Fn(&str) -> bool) -> bool {
    list.is_empty() || list.iter().any(|entry| fits(entry))
}

impl Rule {
    fn is_for_resources(&self) -> bool {
        !self.resources.is_empty() || !self.namespaces.is_empty()
    }

    fn matches(&self, Attributes { user, verb, target }: &Attributes) -> bool {
        let fits_target = match *target {
            Target::Path(path) => {
                !self.is_for_resources()
                    && is_listed(&self.paths, |entry| {
                        entry
                            .strip_suffix('*')
                            .map_or(entry == path, |prefix| path.starts_with(prefix))
                    })
            }
            Target::Resource {
                group,
                resource,
                subresource,
                namespace,
                name,
                ..
            } => {
                let fits = |entry: &str| match entry.split_once('/') {
                    Some((parent, "*")) => parent == resource,
                    Some((parent, part)) => {
                        part == subresource && (parent == "*" || parent == resource)
                    }
                    None => entry == "*" || entry == resource && subresource.is_empty(),
                };
                let covers = |entry: &GroupResources| {
                    entry.group.as_deref().unwrap_or_default() == group
                        && is_listed(&entry.resources, fits)
                        && is_listed(&entry.resource_names, |entry| entry == name)
                };
                self.paths.is_empty()
                    && is_listed(&self.namespaces, |entry| entry == namespace)
                    && (self.resources.is_empty() || self.resources.iter().any(covers))
            }
        };

        fits_target
            && is_listed(&self.users, |entry| entry == user.name)
            && is_listed(&self.user_groups, |entry| user.is_in(entry))
            && is_listed(&self.verbs, |entry| entry == *verb)
    }
}

#[cfg(test)]
mod tests {
    use skiff_auth::User;

    use super::*;

    #[test]
    fn the_first_matching_rule_sets_the_level() {
        let policy = "apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages:\nrules:
- {level: None, nonResourceURLs: [/healthz*]}
- {level: None, users: [robot], verbs: [watch]}
- {level: Request, resources: [{resources: [pods/*, '*/scale']}], namespaces: [a]}
- {level: RequestResponse, resources: [{resources: [configmaps], resourceNames: [x]}]}
- {level: Metadata, userGroups: [staff]}";

        let policy = Policy::parse(policy.as_bytes()).unwrap();
        let on = |resource, subresource, namespace| Target::Resource {
            group: "",
            version: "v1",
            resource,
            subresource,
            namespace,
            name: "x",
        };

        let cases = [
            ("get", Target::Path("/healthz/ping"), None),
            ("get", Target::Path("/version"), Some(Level::Metadata)),
            ("watch", on("pods", "", "a"), None),
            ("get", on("pods", "log", "a"), Some(Level::Request)),
            (
                "get",
                on("replicationcontrollers", "scale", "a"),
                Some(Level::Request),
            ),
            ("get", on("pods", "log", "b"), Some(Level::Metadata)),
            (
                "get",
                on("configmaps", "", "b"),
                Some(Level::RequestResponse),
            ),
        ];

        let user = User {
            name: "robot".into(),
            groups: vec!["staff".into()],
            ..User::default()
        };

        for (verb, target, want) in cases {
            assert_eq!(
                policy
                    .detail(&Attributes {
                        user: &user,
                        verb,
                        target
                    })
                    .map(|detail| detail.level),
                want,
                "{verb} {target:?}"
            );
        }

        let misspelt = Policy::parse(
            b"{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: None, user: [a]}]}",
        );
        assert!(misspelt.err().unwrap().contains("`user`"));
    }
}
