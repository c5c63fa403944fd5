//! The rules and selectors by which a webhook, a policy or a binding picks its requests.

use skiff_auth::json::{items, strings, text};
use skiff_meta::{LabelSelector, SelectorError, Status};
use skiff_value::Value;

use crate::plugins::NAMESPACES;
use crate::request::{Names, Operation, Request};

pub(crate) struct Criteria {
    /// Nothing stands for every request.
    rules: Option<Vec<Rule>>,
    exclusions: Vec<Rule>,
    matches_equivalents: bool,
    namespace_selector: Result<LabelSelector, SelectorError>,
    object_selector: Result<LabelSelector, SelectorError>,
}

struct Rule {
    operations: Vec<String>,
    groups: Vec<String>,
    versions: Vec<String>,
    resources: Vec<String>,
    names: Vec<String>,
    scope: String,
}

impl Criteria {
    /// A webhook without rules matches nothing.
    pub(crate) fn of_webhook(webhook: &Value) -> Criteria {
        Criteria {
            rules: Some(Rule::all(&webhook["rules"])),
            ..Criteria::of_match_resources(webhook)
        }
    }

    /// A malformed selector is kept, and reported to the requests that the rules match.
    pub(crate) fn of_match_resources(owner: &Value) -> Criteria {
        let selector = |key| {
            LabelSelector::from_value(owner.get(key).unwrap_or(&Value::Object(Default::default())))
        };
        Criteria {
            rules: Some(Rule::all(&owner["resourceRules"])).filter(|rules| !rules.is_empty()),
            exclusions: Rule::all(&owner["excludeResourceRules"]),
            matches_equivalents: owner["matchPolicy"] != "Exact",
            namespace_selector: selector("namespaceSelector"),
            object_selector: selector("objectSelector"),
        }
    }

    /// The API through which the request matches, if it does.
    pub(crate) fn select<'a>(
        &self,
        request: &Request<'a>,
        object: &Value,
    ) -> Result<Option<Names<'a>>, Status> {
        let names = self.rules.as_ref().map_or(Some(request.names), |rules| {
            self.matching_api(rules, request)
        });
        let is_selected = names.is_some()
            && self.matching_api(&self.exclusions, request).is_none()
            && self.selects_object(request, object)?
            && self.selects_namespace(request, object)?;
        Ok(names.filter(|_| is_selected))
    }

    fn matching_api<'a>(&self, rules: &[Rule], request: &Request<'a>) -> Option<Names<'a>> {
        if rules
            .iter()
            .any(|rule| rule.matches(request, &request.names))
        {
            return Some(request.names);
        }
        let equivalents = if self.matches_equivalents && !rules.is_empty() {
            request.versions.equivalents()
        } else {
            Vec::new()
        };
        rules.iter().find_map(|rule| {
            equivalents
                .iter()
                .find(|names| rule.matches(request, names))
                .copied()
        })
    }

    /// Either version counts, so that removing a label does not slip past.
    fn selects_object(&self, request: &Request, object: &Value) -> Result<bool, Status> {
        let selector = self.object_selector.as_ref().map_err(Status::internal)?;
        let selects = |object: &Value| {
            object
                .get("metadata")
                .is_some_and(|metadata| selector.matches_value(&metadata["labels"]))
        };
        Ok(selector.is_empty() || selects(object) || selects(request.old()))
    }

    fn selects_namespace(&self, request: &Request, object: &Value) -> Result<bool, Status> {
        let selector = self.namespace_selector.as_ref().map_err(Status::internal)?;
        let selects = |namespace: &Value| selector.matches_value(&namespace["metadata"]["labels"]);
        let name = namespace_of(request);
        if request.is_for(NAMESPACES)
            && request.subresource.is_empty()
            && request.operation != Operation::Delete
        {
            return Ok(selects(object));
        }
        if name.is_empty() || selector.is_empty() {
            return Ok(true);
        }
        let namespace = request.cluster.try_get("", "namespaces", "", name)?;
        namespace
            .as_deref()
            .map(selects)
            .ok_or_else(|| Status::not_found(NAMESPACES, name))
    }
}

/// To a webhook or a policy, a Namespace is in itself.
pub(crate) fn namespace_of<'a>(request: &Request<'a>) -> &'a str {
    if request.is_for(NAMESPACES) {
        request.name
    } else {
        request.namespace
    }
}

/// As rules and reviews write it.
pub fn operation_name(operation: Operation) -> &'static str {
    match operation {
        Operation::Create => "CREATE",
        Operation::Update => "UPDATE",
        Operation::Delete => "DELETE",
        Operation::Connect => "CONNECT",
    }
}

impl Rule {
    fn all(rules: &Value) -> Vec<Rule> {
        let rule = |rule: &Value| Rule {
            operations: strings(&rule["operations"]),
            groups: strings(&rule["apiGroups"]),
            versions: strings(&rule["apiVersions"]),
            resources: strings(&rule["resources"]),
            names: strings(&rule["resourceNames"]),
            scope: text(&rule["scope"]).to_owned(),
        };
        items(rules).iter().map(rule).collect()
    }

    fn matches(&self, request: &Request, names: &Names) -> bool {
        let fits = |pattern: &str, name: &str| pattern == "*" || pattern == name;
        let lists = |patterns: &[String], name| patterns.iter().any(|pattern| fits(pattern, name));
        let names_resource = |pattern: &String| {
            let (resource, subresource) = pattern.split_once('/').unwrap_or((pattern, ""));
            fits(resource, names.resource) && fits(subresource, request.subresource)
        };
        let scope = if request.namespace.is_empty() || request.is_for(NAMESPACES) {
            "Cluster"
        } else {
            "Namespaced"
        };
        self.resources.iter().any(names_resource)
            && lists(&self.operations, operation_name(request.operation))
            && lists(&self.groups, names.group)
            && lists(&self.versions, names.version)
            && (self.names.is_empty() || self.names.iter().any(|name| name == request.name))
            && (self.scope.is_empty() || fits(&self.scope, scope))
    }
}
