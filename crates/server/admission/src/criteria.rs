//! The rules and selectors by which a webhook, a policy or a binding picks its requests.

use skiff_meta::{LabelSelector, SelectorError, Status};
use skiff_schema::Cursor;
use skiff_value::Value;

use crate::request::{NAMESPACES, Operation, Request, ResourceNames, namespace_of, operation_name};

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
    pub(crate) fn of_webhook(webhook: Cursor) -> Criteria {
        let rules = webhook.get("rules").items().map(Rule::new).collect();
        Criteria::new(webhook, Some(rules), Vec::new())
    }

    /// From the `MatchResources` of a policy or a binding, where no rules stand for every request.
    pub(crate) fn of_match_resources(owner: Cursor) -> Criteria {
        let read = |field| -> Vec<_> { owner.get(field).items().map(Rule::with_names).collect() };
        let rules = Some(read("resourceRules")).filter(|rules| !rules.is_empty());
        Criteria::new(owner, rules, read("excludeResourceRules"))
    }

    /// A malformed selector is kept, and reported to the requests that the rules match.
    fn new(owner: Cursor, rules: Option<Vec<Rule>>, exclusions: Vec<Rule>) -> Criteria {
        let everything = Value::Object(Default::default());
        let selector = |field| {
            LabelSelector::from_value(owner.get(field).if_set().map_or(&everything, Cursor::value))
        };

        Criteria {
            rules,
            exclusions,
            matches_equivalents: owner.get("matchPolicy").str() != "Exact",
            namespace_selector: selector("namespaceSelector"),
            object_selector: selector("objectSelector"),
        }
    }

    /// The API through which the request matches, if it does.
    pub(crate) fn select<'a>(
        &self,
        request: &Request<'a>,
        object: &Value,
    ) -> Result<Option<ResourceNames<'a>>, Status> {
        let names = self.rules.as_ref().map_or(Some(request.names), |rules| {
            self.matching_api(rules, request)
        });
        let is_selected = names.is_some()
            && self.matching_api(&self.exclusions, request).is_none()
            && self.selects_object(request, object)?
            && self.selects_namespace(request, object)?;
        Ok(names.filter(|_| is_selected))
    }

    fn matching_api<'a>(&self, rules: &[Rule], request: &Request<'a>) -> Option<ResourceNames<'a>> {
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
            let metadata = Cursor::metadata(object);
            metadata.is_set() && selector.matches_value(metadata.get("labels").value())
        };
        Ok(selector.is_empty() || selects(object) || selects(request.old()))
    }

    fn selects_namespace(&self, request: &Request, object: &Value) -> Result<bool, Status> {
        let selector = self.namespace_selector.as_ref().map_err(Status::internal)?;
        let selects = |namespace: &Value| {
            selector.matches_value(Cursor::metadata(namespace).get("labels").value())
        };
        let name = namespace_of(request);

        // A Namespace that is being written is matched by its new labels.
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

impl Rule {
    fn new(rule: Cursor) -> Rule {
        Rule {
            operations: rule.get("operations").to_strings(),
            groups: rule.get("apiGroups").to_strings(),
            versions: rule.get("apiVersions").to_strings(),
            resources: rule.get("resources").to_strings(),
            names: Vec::new(),
            scope: rule.get("scope").str().to_owned(),
        }
    }

    /// Only the rules of policies and bindings can name objects.
    fn with_names(rule: Cursor) -> Rule {
        Rule {
            names: rule.get("resourceNames").to_strings(),
            ..Rule::new(rule)
        }
    }

    fn matches(&self, request: &Request, names: &ResourceNames) -> bool {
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
