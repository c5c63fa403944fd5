//! One webhook as its configuration describes it, and the requests that it is for.

use std::time::Duration;

use serde_json::Value;
use skiff_auth::json::{items, strings, text};
use skiff_meta::{LabelSelector, SelectorError, Status};

use super::client::{CallError, Client};
use crate::chain::confirmed;
use crate::plugins::NAMESPACES;
use crate::request::{Names, Operation, Request};

pub(crate) struct Hook {
    pub(super) name: String,
    pub(super) client: Result<Client, CallError>,
    pub(super) timeout: Duration,
    pub(super) fails_open: bool,
    pub(super) reinvocable: bool,
    /// The first `AdmissionReview` version that both sides know.
    pub(super) review_version: Option<&'static str>,
    rules: Vec<Rule>,
    matches_equivalents: bool,
    namespace_selector: Result<LabelSelector, SelectorError>,
    object_selector: Result<LabelSelector, SelectorError>,
    has_conditions: bool,
    supports_dry_run: bool,
}

struct Rule {
    operations: Vec<String>,
    groups: Vec<String>,
    versions: Vec<String>,
    resources: Vec<String>,
    scope: String,
}

impl Hook {
    /// What is wrong with a configuration is kept, and reported to the requests that it matches.
    pub(super) fn new(webhook: &Value) -> Hook {
        let selector = |key| LabelSelector::from_value(webhook.get(key).unwrap_or(&Value::Object(Default::default())));
        let rule = |rule: &Value| Rule {
            operations: strings(&rule["operations"]),
            groups: strings(&rule["apiGroups"]),
            versions: strings(&rule["apiVersions"]),
            resources: strings(&rule["resources"]),
            scope: text(&rule["scope"]).to_owned(),
        };
        let known_version = |version: &Value| ["v1", "v1beta1"].into_iter().find(|known| version == known);
        Hook {
            name: text(&webhook["name"]).to_owned(),
            client: Client::new(&webhook["clientConfig"]),
            timeout: Duration::from_secs(webhook["timeoutSeconds"].as_u64().unwrap_or(10).clamp(1, 30)),
            fails_open: webhook["failurePolicy"] == "Ignore",
            reinvocable: webhook["reinvocationPolicy"] == "IfNeeded",
            review_version: items(&webhook["admissionReviewVersions"]).iter().find_map(known_version),
            rules: items(&webhook["rules"]).iter().map(rule).collect(),
            matches_equivalents: webhook["matchPolicy"] != "Exact",
            namespace_selector: selector("namespaceSelector"),
            object_selector: selector("objectSelector"),
            has_conditions: !items(&webhook["matchConditions"]).is_empty(),
            supports_dry_run: ["None", "NoneOnDryRun"].contains(&text(&webhook["sideEffects"])),
        }
    }

    /// The API in which to show this request to the webhook, if it is to be called.
    pub(super) async fn select<'a>(
        &self,
        request: &Request<'a>,
        object: &Value,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Names<'a>>, Status> {
        let Some(names) = self.matching_api(request) else { return Ok(None) };
        if !self.selects_object(request, object)?
            || !confirmed(request, || self.selects_namespace(request, object)).await?
        {
            return Ok(None);
        }
        if self.has_conditions {
            let why = format!(
                "the matchConditions of admission webhook {:?} cannot be evaluated: CEL is not implemented",
                self.name
            );
            if !self.fails_open {
                return Err(request.forbidden(object, why));
            }
            let warning = format!("{why}; it was skipped because its failurePolicy is Ignore");
            warnings.extend((!warnings.contains(&warning)).then_some(warning));
            return Ok(None);
        }
        if request.dry_run && !self.supports_dry_run {
            return Err(Status::bad_request(format_args!(
                "admission webhook {:?} does not support dry run",
                self.name
            )));
        }
        Ok(Some(names))
    }

    fn matching_api<'a>(&self, request: &Request<'a>) -> Option<Names<'a>> {
        if self.rules.iter().any(|rule| rule.matches(request, &request.names)) {
            return Some(request.names);
        }
        let equivalents =
            if self.matches_equivalents { request.cluster.equivalents(&request.names) } else { Vec::new() };
        self.rules.iter().find_map(|rule| equivalents.iter().find(|names| rule.matches(request, names)).copied())
    }

    /// Either version counts, so that removing a label does not slip past.
    fn selects_object(&self, request: &Request, object: &Value) -> Result<bool, Status> {
        let selector = self.object_selector.as_ref().map_err(Status::internal)?;
        let selects =
            |object: &Value| object.get("metadata").is_some_and(|metadata| selector.matches_value(&metadata["labels"]));
        Ok(selector.is_empty() || selects(object) || selects(request.old()))
    }

    fn selects_namespace(&self, request: &Request, object: &Value) -> Result<bool, Status> {
        let selector = self.namespace_selector.as_ref().map_err(Status::internal)?;
        let selects = |namespace: &Value| selector.matches_value(&namespace["metadata"]["labels"]);
        let name = namespace_of(request);
        if request.is_for(NAMESPACES) && request.subresource.is_empty() && request.operation != Operation::Delete {
            return Ok(selects(object));
        }
        if name.is_empty() || selector.is_empty() {
            return Ok(true);
        }
        let namespace = request.cluster.get("", "namespaces", "", name);
        namespace.as_deref().map(selects).ok_or_else(|| Status::not_found(NAMESPACES, name))
    }
}

/// To a webhook, a Namespace is in itself.
pub(super) fn namespace_of<'a>(request: &Request<'a>) -> &'a str {
    if request.is_for(NAMESPACES) { request.name } else { request.namespace }
}

pub(super) fn operation_name(operation: Operation) -> &'static str {
    match operation {
        Operation::Create => "CREATE",
        Operation::Update => "UPDATE",
        Operation::Delete => "DELETE",
        Operation::Connect => "CONNECT",
    }
}

impl Rule {
    fn matches(&self, request: &Request, names: &Names) -> bool {
        let fits = |pattern: &str, name: &str| pattern == "*" || pattern == name;
        let lists = |patterns: &[String], name| patterns.iter().any(|pattern| fits(pattern, name));
        let names_resource = |pattern: &String| {
            let (resource, subresource) = pattern.split_once('/').unwrap_or((pattern, ""));
            fits(resource, names.resource) && fits(subresource, request.subresource)
        };
        let scope = if request.namespace.is_empty() || request.is_for(NAMESPACES) { "Cluster" } else { "Namespaced" };
        self.resources.iter().any(names_resource)
            && lists(&self.operations, operation_name(request.operation))
            && lists(&self.groups, names.group)
            && lists(&self.versions, names.version)
            && (self.scope.is_empty() || fits(&self.scope, scope))
    }
}
