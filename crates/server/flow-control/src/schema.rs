//! A FlowSchema, compiled: which requests it takes, and which flow each belongs to.

use skiff_auth::json::{items, text};
use skiff_auth::{Attributes, Target, User};
use skiff_value::{Text, Value};

pub(crate) struct FlowSchema {
    pub(crate) precedence: i64,
    pub(crate) level: Text,
    distinguisher: Text,
    rules: Vec<Rule>,
}

struct Rule {
    users: Names,
    groups: Names,
    /// Namespace and name.
    accounts: Vec<(Text, Text)>,
    resources: Vec<ResourceRule>,
    /// Verbs and URLs.
    paths: Vec<(Names, Names)>,
}

struct ResourceRule {
    verbs: Names,
    groups: Names,
    resources: Names,
    namespaces: Names,
    cluster_scope: bool,
}

/// `*` stands for any.
struct Names(Vec<Text>);

impl FlowSchema {
    pub(crate) fn new(spec: &Value) -> Self {
        Self {
            precedence: spec["matchingPrecedence"].as_i64().unwrap_or_default(),
            level: text(&spec["priorityLevelConfiguration"]["name"]).into(),
            distinguisher: text(&spec["distinguisherMethod"]["type"]).into(),
            rules: items(&spec["rules"]).iter().map(Rule::new).collect(),
        }
    }

    pub(crate) fn matches(&self, request: &Attributes) -> bool {
        self.rules
            .iter()
            .any(|rule| rule.matches_user(request.user) && rule.matches_request(request))
    }

    /// What tells the request's flow from the schema's other flows.
    pub(crate) fn flow<'r>(&self, request: &Attributes<'r>) -> &'r str {
        match (&*self.distinguisher, request.target) {
            ("ByUser", _) => &request.user.name,
            ("ByNamespace", Target::Resource { namespace, .. }) => namespace,
            _ => "",
        }
    }
}

impl Rule {
    fn new(rule: &Value) -> Self {
        let subjects = |field| {
            items(&rule["subjects"])
                .iter()
                .filter_map(move |subject| subject.get(field))
        };
        let names = |field| {
            Names(
                subjects(field)
                    .map(|subject| text(&subject["name"]).into())
                    .collect(),
            )
        };

        let resource_rule = |rule: &Value| ResourceRule {
            verbs: Names::of(&rule["verbs"]),
            groups: Names::of(&rule["apiGroups"]),
            resources: Names::of(&rule["resources"]),
            namespaces: Names::of(&rule["namespaces"]),
            cluster_scope: rule["clusterScope"] == true,
        };

        let account = |account: &Value| {
            (
                text(&account["namespace"]).into(),
                text(&account["name"]).into(),
            )
        };

        let path_rule = |rule: &Value| {
            (
                Names::of(&rule["verbs"]),
                Names::of(&rule["nonResourceURLs"]),
            )
        };

        Self {
            users: names("user"),
            groups: names("group"),
            accounts: subjects("serviceAccount").map(account).collect(),
            resources: items(&rule["resourceRules"])
                .iter()
                .map(resource_rule)
                .collect(),
            paths: items(&rule["nonResourceRules"])
                .iter()
                .map(path_rule)
                .collect(),
        }
    }

    fn matches_user(&self, user: &User) -> bool {
        let is_account = |(namespace, name): &(Text, Text)| {
            let own = user
                .name
                .strip_prefix("system:serviceaccount:")
                .and_then(|rest| rest.split_once(':'));
            own.is_some_and(|own| own.0 == namespace && (name == "*" || own.1 == name))
        };
        self.users.has(&user.name)
            || self
                .groups
                .any(|wanted| user.groups.iter().any(|group| group == wanted))
            || self.accounts.iter().any(is_account)
    }

    fn matches_request(&self, request: &Attributes) -> bool {
        match request.target {
            Target::Path(path) => {
                let is_below = |url: &str| {
                    let rest = path.strip_prefix(url.trim_end_matches('*').trim_end_matches('/'));
                    url == path || rest.is_some_and(|rest| rest.starts_with('/'))
                };
                self.paths
                    .iter()
                    .any(|(verbs, urls)| verbs.has(request.verb) && urls.any(is_below))
            }
            Target::Resource {
                group,
                resource,
                subresource,
                namespace,
                ..
            } => self.resources.iter().any(|rule| {
                rule.verbs.has(request.verb)
                    && rule.groups.has(group)
                    && rule.resources.any(|name| {
                        name.split_once('/').unwrap_or((name, "")) == (resource, subresource)
                    })
                    && if namespace.is_empty() {
                        rule.cluster_scope
                    } else {
                        rule.namespaces.has(namespace)
                    }
            }),
        }
    }
}

impl Names {
    fn of(list: &Value) -> Self {
        Self(items(list).iter().map(|name| text(name).into()).collect())
    }

    fn has(&self, wanted: &str) -> bool {
        self.any(|name| name == wanted)
    }

    fn any(&self, fits: impl Fn(&str) -> bool) -> bool {
        self.0.iter().any(|name| name == "*" || fits(name))
    }
}
