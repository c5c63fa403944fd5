//! Checks each ValidatingAdmissionPolicy's expressions against the types that it matches, and notes
//! what does not fit.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use skiff_cel::{AdmissionCompiler, Dialect, PublishedSchema, Purpose};
use skiff_runtime::{ApiError, Connection, Informer, Key, Meta, NoAnnotations, Resource, if_found};
use skiff_value::Value;

use crate::manager::{DONE, Manager, Outcome, Reconcile, watched};
use crate::writes;

const POLICIES: Resource = Resource::new(
    "admissionregistration.k8s.io/v1",
    "ValidatingAdmissionPolicy",
    "validatingadmissionpolicies",
);
/// Kubernetes checks a policy against this many kinds, and no more.
const MAX_KINDS: usize = 10;
/// Of the combinations that a policy's rules name, this many are looked up.
const MAX_RESOURCES: usize = 1000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Policy {
    metadata: Meta,
    spec: Value,
    status: Value,
}

watched!(Policy, NoAnnotations, POLICIES);

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct ExpressionWarning {
    field_ref: String,
    warning: String,
}

pub(crate) fn start(manager: &mut Manager) {
    let queue = manager.queue_for::<Policy>();
    let controller = Controller {
        connection: manager.connection.clone(),
        policies: manager.informer(),
    };
    manager.run_workers("ValidatingAdmissionPolicy", 2, queue, controller);
}

struct Controller {
    connection: Connection,
    policies: Informer<Policy>,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        let Some(policy) = self.policies.get(&key) else {
            return DONE;
        };
        if policy.status["observedGeneration"].as_i64() >= Some(policy.metadata.generation) {
            return DONE;
        }

        let mut schemas = Schemas {
            connection: &self.connection,
            documents: BTreeMap::new(),
        };
        let kinds = schemas.of_matched_kinds(&policy.spec).await?;
        let params = schemas.of_params(&policy.spec["paramKind"]).await?;

        let warnings = type_check(&policy.spec, &kinds, params.as_ref());
        let status = serde_json::json!({
            "observedGeneration": policy.metadata.generation,
            "typeChecking": {"expressionWarnings": warnings},
        });
        writes::status(self.policies.api(), &policy.metadata, &status)
            .await
            .and(DONE)
    }
}

/// The published schemas that one policy needs. What is not served, or not published, goes
/// unchecked.
struct Schemas<'a> {
    connection: &'a Connection,
    documents: BTreeMap<String, Value>,
}

impl Schemas<'_> {
    /// Each with its name as warnings spell it.
    async fn of_matched_kinds(
        &mut self,
        spec: &Value,
    ) -> Result<Vec<(String, PublishedSchema)>, ApiError> {
        let mut kinds = BTreeSet::new();
        for (group, version, resource) in named_resources(spec) {
            let discovered = self.document(group_path(group, version)).await?;
            let served = items(&discovered["resources"]).find(|served| served["name"] == *resource);
            kinds.extend(served.map(|served| (group, version, text(&served["kind"]).to_owned())));
            if kinds.len() == MAX_KINDS {
                break;
            }
        }

        let mut schemas = Vec::new();
        for (group, version, kind) in kinds {
            let schema = self.of_kind(group, version, &kind).await?;
            schemas
                .extend(schema.map(|schema| (format!("{group}/{version}, Kind={kind}"), schema)));
        }

        Ok(schemas)
    }

    async fn of_params(&mut self, param_kind: &Value) -> Result<Option<PublishedSchema>, ApiError> {
        let Some(api_version) = param_kind["apiVersion"].as_str() else {
            return Ok(None);
        };
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        self.of_kind(group, version, text(&param_kind["kind"]))
            .await
    }

    async fn of_kind(
        &mut self,
        group: &str,
        version: &str,
        kind: &str,
    ) -> Result<Option<PublishedSchema>, ApiError> {
        if !could_be_served(group, version) {
            return Ok(None);
        }
        let document = self
            .document(format!("/openapi/v3{}", group_path(group, version)))
            .await?;
        Ok(PublishedSchema::of_kind(document, group, version, kind))
    }

    /// Null if there is none.
    async fn document(&mut self, path: String) -> Result<&Value, ApiError> {
        if !self.documents.contains_key(&path) {
            let document = if_found(self.connection.get_json(&path).await)?;
            self.documents
                .insert(path.clone(), document.unwrap_or_default());
        }
        Ok(&self.documents[&path])
    }
}

/// The groups, versions and resources that a policy names in full. A wildcard could match anything,
/// so it is left out.
fn named_resources(spec: &Value) -> Vec<(&str, &str, &str)> {
    let mut named = Vec::new();
    for rule in items(&spec["matchConstraints"]["resourceRules"]) {
        let sorted = |list: &str| items(&rule[list]).map(text).collect::<BTreeSet<_>>();
        let mut resources = sorted("resources");
        resources.retain(|resource| !resource.contains(['*', '/']));

        let versions = sorted("apiVersions");
        let groups = sorted("apiGroups").into_iter();
        let pairs = groups
            .flat_map(|group| versions.iter().map(move |version| (group, *version)))
            .take(MAX_RESOURCES);
        for (group, version) in pairs.filter(|(group, version)| could_be_served(group, version)) {
            let room = MAX_RESOURCES - named.len();
            named.extend(
                resources
                    .iter()
                    .take(room)
                    .map(|resource| (group, version, *resource)),
            );
        }
    }

    named
}

/// Whatever else a policy says must not get into a URL.
fn could_be_served(group: &str, version: &str) -> bool {
    use skiff_meta::names::{dns_label, dns_subdomain};
    (group.is_empty() || dns_subdomain(group).is_empty()) && dns_label(version).is_empty()
}

fn group_path(group: &str, version: &str) -> String {
    if group.is_empty() {
        format!("/api/{version}")
    } else {
        format!("/apis/{group}/{version}")
    }
}

/// One warning for each expression that does not compile for all of `kinds`.
fn type_check(
    spec: &Value,
    kinds: &[(String, PublishedSchema)],
    params: Option<&PublishedSchema>,
) -> Vec<ExpressionWarning> {
    let compiler_for = |schema| {
        // The apiserver has already refused the functions that its release lacks.
        let mut compiler =
            AdmissionCompiler::new(Dialect::default(), params.is_some()).with_types(schema, params);
        for variable in items(&spec["variables"]) {
            // Kubernetes reports nothing about variables. One that does not compile has no known
            // type.
            let _ = compiler.variable(text(&variable["name"]), text(&variable["expression"]));
        }
        compiler
    };
    let compilers: Vec<_> = kinds
        .iter()
        .map(|(kind, schema)| (kind, compiler_for(schema)))
        .collect();

    let mut warnings = Vec::new();
    for (index, validation) in items(&spec["validations"]).enumerate() {
        for (field, purpose) in [
            ("expression", Purpose::Validation),
            ("messageExpression", Purpose::Message),
        ] {
            let Some(source) = validation[field].as_str() else {
                continue;
            };

            let complaints: Vec<_> = compilers
                .iter()
                .filter_map(|(kind, compiler)| {
                    Some(format!(
                        "{kind}: {}\n",
                        compiler.type_error(purpose, source)?
                    ))
                })
                .collect();

            if !complaints.is_empty() {
                let field_ref = format!("spec.validations[{index}].{field}");
                warnings.push(ExpressionWarning {
                    field_ref,
                    warning: complaints.join("\n"),
                });
            }
        }
    }

    warnings
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use super::*;

    #[test]
    fn only_resources_that_are_named_in_full_are_checked() {
        let spec = json!({"matchConstraints": {"resourceRules": [
            {"apiGroups": ["apps", ""], "apiVersions": ["v1"], "resources": ["pods", "pods/log", "*/scale"]},
            {"apiGroups": ["*"], "apiVersions": ["v1"], "resources": ["jobs"]},
            {"apiGroups": ["batch"], "apiVersions": ["*", "../v1"], "resources": ["jobs"]},
        ]}});
        assert_eq!(
            named_resources(&spec),
            [("", "v1", "pods"), ("apps", "v1", "pods")]
        );
    }
}
