//! What every policy has: the requests that it is for, its parameters, its conditions and its variables.

use std::sync::Arc;

use skiff_cel::{AdmissionCompiler, Dialect, Program, Scope};
use skiff_meta::Status;
use skiff_release::Release;
use skiff_schema::Cursor;
use skiff_value::Value;

use super::binding::{Binding, ParamKind};
use crate::criteria::Criteria;
use crate::expressions::{Conditions, Inputs};
use crate::request::{NAMESPACES, Request, ResourceNames};

/// For a policy's validations with their messages, for its audit annotations, and for each mutation.
pub(super) const BUDGET: usize = 10_000_000;

pub(super) struct Spec {
    pub(super) name: String,
    pub(super) fails_open: bool,
    pub(super) conditions: Conditions,
    pub(super) variables: Vec<(String, Program)>,
    criteria: Criteria,
    param_kind: Value,
}

/// One run of a policy: for one of its bindings, with one of that binding's parameters.
pub(super) struct Invocation<'a> {
    /// The API through which the request matches.
    pub(super) names: ResourceNames<'a>,
    pub(super) binding: &'a Binding,
    pub(super) params: Value,
}

/// Why a policy, or one binding of it, cannot be applied to a request.
pub(super) struct Misconfiguration<'a> {
    pub(super) binding: Option<&'a Binding>,
    pub(super) message: String,
}

impl<'a> Misconfiguration<'a> {
    pub(super) fn new(binding: Option<&'a Binding>, why: &str) -> Self {
        let what = if binding.is_some() {
            "binding"
        } else {
            "policy"
        };
        let message = format!("failed to configure {what}: {why}");
        Self { binding, message }
    }
}

impl Spec {
    /// With the compiler for the policy's other expressions.
    pub(super) fn new(name: &str, spec: Cursor, release: Release) -> (Self, AdmissionCompiler) {
        let mut compiler =
            AdmissionCompiler::new(Dialect::of_stored(release), spec.get("paramKind").is_set());

        // A variable that does not compile stays unbound, so what reads it fails.
        let mut variables = Vec::new();
        for variable in spec.get("variables").items() {
            let name = variable.get("name").str();
            if let Ok(program) = compiler.variable(name, variable.get("expression").str()) {
                variables.push((format!("variables.{name}"), program));
            }
        }

        let spec = Spec {
            name: name.to_owned(),
            fails_open: spec.get("failurePolicy").str() == "Ignore",
            conditions: Conditions::new(spec.get("matchConditions"), &compiler),
            variables,
            criteria: Criteria::of_match_resources(spec.get("matchConstraints")),
            param_kind: spec.get("paramKind").value().clone(),
        };
        (spec, compiler)
    }

    /// The runs that a request calls for, in order, and in their place what keeps some from being made.
    pub(super) async fn invocations<'a>(
        &self,
        bindings: &'a [Arc<Binding>],
        request: &Request<'a>,
        object: &Value,
    ) -> Vec<Result<Invocation<'a>, Misconfiguration<'a>>> {
        let select = |criteria: &Criteria| {
            criteria
                .select(request, object)
                .map_err(|status| status.message)
        };
        let unusable = |why: String| vec![Err(Misconfiguration::new(None, &why))];

        let names = match select(&self.criteria) {
            Ok(Some(names)) => names,
            Ok(None) => return Vec::new(),
            Err(why) => return unusable(why),
        };
        let kind = match ParamKind::find(&self.param_kind, request) {
            Ok(kind) => kind,
            Err(why) => return unusable(why),
        };

        let mut invocations = Vec::new();
        for binding in bindings {
            let all_params = match select(&binding.criteria) {
                Ok(Some(_)) => binding.params(kind.as_ref(), request).await,
                other => other.map(|_| Vec::new()),
            };

            let invocation = |params| {
                Ok(Invocation {
                    names,
                    binding,
                    params,
                })
            };
            match all_params {
                Ok(all_params) => invocations.extend(all_params.into_iter().map(invocation)),
                Err(why) => invocations.push(Err(Misconfiguration::new(Some(binding), &why))),
            }
        }
        invocations
    }

    /// The request's variables, and the policy's own.
    pub(super) fn scope<'s>(
        &'s self,
        inputs: &'s Inputs,
        budget: usize,
        params: &'s Value,
        namespace: &'s Value,
    ) -> Scope<'s> {
        let mut scope = inputs.scope(budget, params, namespace);
        for (name, program) in &self.variables {
            scope.bind_lazily(name, program);
        }
        scope
    }
}

/// The value of `namespaceObject`, which is null at the cluster scope.
pub(super) fn namespace_object(request: &Request) -> Result<Arc<Value>, Status> {
    if request.namespace.is_empty() || request.is_for(NAMESPACES) {
        return Ok(Arc::default());
    }

    let found = request
        .cluster
        .try_get("", "namespaces", "", request.namespace)?;
    found.ok_or_else(|| Status::not_found(NAMESPACES, request.namespace))
}
