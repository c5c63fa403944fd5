//! A policy's binding, and the parameters that it supplies.

use skiff_meta::{LabelSelector, SelectorError};
use skiff_schema::Cursor;
use skiff_value::Value;

use crate::criteria::Criteria;
use crate::request::{Request, namespace_of};

pub(super) const BINDING: &str = "admissionregistration.v1.ValidatingAdmissionPolicyBinding";

pub(super) struct Binding {
    pub(super) name: String,
    pub(super) policy: String,
    pub(super) criteria: Criteria,
    pub(super) actions: Vec<String>,
    param_ref: Option<ParamRef>,
}

struct ParamRef {
    namespace: String,
    name: String,
    selector: Option<Result<LabelSelector, SelectorError>>,
    denies_if_not_found: bool,
}

impl ParamRef {
    fn new(reference: Cursor) -> Self {
        let selector = reference.get("selector").if_set();
        ParamRef {
            namespace: reference.get("namespace").str().to_owned(),
            name: reference.get("name").str().to_owned(),
            selector: selector.map(|selector| LabelSelector::from_value(selector.value())),
            denies_if_not_found: reference.get("parameterNotFoundAction").str() == "Deny",
        }
    }
}

pub(super) struct ParamKind<'p> {
    api_version: &'p str,
    kind: &'p str,
    is_namespaced: bool,
}

impl<'p> ParamKind<'p> {
    /// Looked up for each request, since a kind may come and go.
    pub(super) fn find(declared: &'p Value, request: &Request) -> Result<Option<Self>, String> {
        if declared.is_null() {
            return Ok(None);
        }

        let declared = Cursor::of(declared, "admissionregistration.v1.ParamKind");
        let api_version = declared.get("apiVersion").str();
        let kind = declared.get("kind").str();
        let unknown = || {
            format!("failed to find resource referenced by paramKind: '{api_version}, Kind={kind}'")
        };
        let is_namespaced = request
            .cluster
            .is_namespaced(api_version, kind)
            .ok_or_else(unknown)?;
        Ok(Some(ParamKind {
            api_version,
            kind,
            is_namespaced,
        }))
    }
}

impl Binding {
    pub(super) fn new(name: &str, object: &Value) -> Self {
        // That of a validating policy has every field of a mutating one's.
        let spec = Cursor::of(object, BINDING).get("spec");

        Binding {
            name: name.to_owned(),
            policy: spec.get("policyName").str().to_owned(),
            criteria: Criteria::of_match_resources(spec.get("matchResources")),
            actions: spec.get("validationActions").to_strings(),
            param_ref: spec.get("paramRef").if_set().map(ParamRef::new),
        }
    }

    /// The policy runs once for each. Without a kind or a reference it runs once, with null.
    pub(super) async fn params(
        &self,
        kind: Option<&ParamKind<'_>>,
        request: &Request<'_>,
    ) -> Result<Vec<Value>, String> {
        let Some((kind, reference)) = kind.zip(self.param_ref.as_ref()) else {
            return Ok(vec![Value::Null]);
        };

        let namespace = match (
            kind.is_namespaced,
            reference.namespace.as_str(),
            namespace_of(request),
        ) {
            (true, "", "") => {
                return Err(
                    "cannot use namespaced paramRef in policy binding that matches cluster-scoped resources".into()
                );
            }
            (true, "", namespace) | (true, namespace, _) | (false, namespace @ "", _) => namespace,
            (false, ..) => {
                return Err(
                    "paramRef.namespace must not be provided for a cluster-scoped `paramKind`"
                        .into(),
                );
            }
        };

        let found =
            request
                .cluster
                .of_kind((kind.api_version, kind.kind), namespace, &reference.name);
        let mut found = found.await.map_err(|status| status.message)?;
        if let Some(selector) = &reference.selector {
            let selector = selector.as_ref().map_err(ToString::to_string)?;
            found.retain(|object| {
                selector.matches_value(Cursor::metadata(object).get("labels").value())
            });
        }

        if found.is_empty() && reference.denies_if_not_found {
            return Err(
                "no params found for policy binding with `Deny` parameterNotFoundAction".into(),
            );
        }
        Ok(found)
    }
}
