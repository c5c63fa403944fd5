//! One RBAC rule, and what it allows.

use serde::Serialize;
use skiff_schema::Cursor;
use skiff_value::Value;

use crate::authorization::attributes::Target;

/// A `PolicyRule`.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Rule {
    pub(crate) verbs: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) api_groups: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) resources: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) resource_names: Vec<String>,
    #[serde(rename = "nonResourceURLs", skip_serializing_if = "Vec::is_empty")]
    pub(crate) paths: Vec<String>,
}

impl Rule {
    pub(crate) fn all_of(role: &Value) -> Vec<Rule> {
        let read = |rule: Cursor| Rule {
            verbs: rule.get("verbs").to_strings(),
            api_groups: rule.get("apiGroups").to_strings(),
            resources: rule.get("resources").to_strings(),
            resource_names: rule.get("resourceNames").to_strings(),
            paths: rule.get("nonResourceURLs").to_strings(),
        };
        Cursor::of(role, "rbac.v1.Role")
            .get("rules")
            .items()
            .map(read)
            .collect()
    }

    /// Every verb on every resource, and on every path.
    pub(crate) fn everything() -> [Rule; 2] {
        let any = || vec!["*".to_owned()];
        [
            Rule {
                verbs: any(),
                api_groups: any(),
                resources: any(),
                ..Rule::default()
            },
            Rule {
                verbs: any(),
                paths: any(),
                ..Rule::default()
            },
        ]
    }

    pub(crate) fn allows(&self, verb: &str, target: &Target) -> bool {
        self.has_verb(verb)
            && match *target {
                Target::Path(path) => self.has_path(path),
                Target::Resource {
                    group,
                    resource,
                    subresource,
                    name,
                    ..
                } => {
                    self.has_group(group)
                        && self.has_resource(resource, subresource)
                        && self.has_name(Some(name))
                }
            }
    }

    pub(crate) fn has_verb(&self, verb: &str) -> bool {
        self.verbs.iter().any(|own| own == "*" || own == verb)
    }

    pub(crate) fn has_group(&self, group: &str) -> bool {
        self.api_groups.iter().any(|own| own == "*" || own == group)
    }

    /// `*/scale` is a wildcard, and `pods/*` is not.
    pub(crate) fn has_resource(&self, resource: &str, subresource: &str) -> bool {
        self.resources.iter().any(|own| match own.split_once('/') {
            Some((parent, part)) if !subresource.is_empty() => {
                part == subresource && (parent == "*" || parent == resource)
            }
            _ => own == "*" || (subresource.is_empty() && own == resource),
        })
    }

    /// `None` asks for all names.
    pub(crate) fn has_name(&self, name: Option<&str>) -> bool {
        self.resource_names.is_empty()
            || self
                .resource_names
                .iter()
                .any(|own| Some(own.as_str()) == name)
    }

    pub(crate) fn has_path(&self, path: &str) -> bool {
        self.paths.iter().any(|own| {
            own == path || (own.ends_with('*') && path.starts_with(own.trim_end_matches('*')))
        })
    }
}
