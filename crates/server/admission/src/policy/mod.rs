//! ValidatingAdmissionPolicy: which policies are bound, and what their findings mean for a request.

mod binding;
mod definition;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;
use skiff_meta::Status;
use skiff_schema::Cursor;
use skiff_value::{Value, json};

use self::binding::{Binding, ParamKind};
use self::definition::{Failure, Findings, Policy};
use crate::criteria::Criteria;
use crate::expressions::Inputs;
use crate::request::{NAMESPACES, Request, add_warning};
use crate::versioned::VersionedObjects;

pub(crate) const NAME: &str = "ValidatingAdmissionPolicy";

/// A broken policy must stay removable, and reviews store nothing.
const EXEMPT: [(&str, &str); 8] = [
    (
        "admissionregistration.k8s.io",
        "validatingadmissionpolicies",
    ),
    (
        "admissionregistration.k8s.io",
        "validatingadmissionpolicybindings",
    ),
    ("authentication.k8s.io", "selfsubjectreviews"),
    ("authentication.k8s.io", "tokenreviews"),
    ("authorization.k8s.io", "localsubjectaccessreviews"),
    ("authorization.k8s.io", "selfsubjectaccessreviews"),
    ("authorization.k8s.io", "selfsubjectrulesreviews"),
    ("authorization.k8s.io", "subjectaccessreviews"),
];
const FAILURE_ANNOTATION: &str = "validation.policy.admission.k8s.io/validation_failure";

#[derive(Default)]
pub(crate) struct Policies(RwLock<Registered>);

#[derive(Default)]
struct Registered {
    policies: BTreeMap<String, Arc<Policy>>,
    bindings: BTreeMap<String, Arc<Binding>>,
    /// The policies that have bindings, by name.
    bound: Arc<[BoundPolicy]>,
}

struct BoundPolicy(Arc<Policy>, Vec<Arc<Binding>>);

impl Policies {
    pub(crate) fn set_policy(&self, name: &str, object: Option<&Value>) {
        let policy = object.map(|object| {
            let object = Cursor::of(object, "admissionregistration.v1.ValidatingAdmissionPolicy");
            Policy::new(name, object.get("spec"))
        });
        self.change(|registered| set(&mut registered.policies, name, policy));
    }

    pub(crate) fn set_binding(&self, name: &str, object: Option<&Value>) {
        let binding = object.map(|object| {
            let object = Cursor::of(
                object,
                "admissionregistration.v1.ValidatingAdmissionPolicyBinding",
            );
            Binding::new(name, object.get("spec"))
        });
        self.change(|registered| set(&mut registered.bindings, name, binding));
    }

    fn change(&self, edit: impl FnOnce(&mut Registered)) {
        let registered = &mut *self.0.write();
        edit(registered);

        let mut by_policy = BTreeMap::<_, Vec<_>>::new();
        for binding in registered.bindings.values() {
            by_policy
                .entry(&binding.policy)
                .or_default()
                .push(binding.clone());
        }
        let bound = |(name, bindings)| {
            Some(BoundPolicy(
                registered.policies.get::<String>(name)?.clone(),
                bindings,
            ))
        };
        registered.bound = by_policy.into_iter().filter_map(bound).collect();
    }

    pub(crate) async fn validate(
        &self,
        request: &Request<'_>,
        object: &Value,
        warnings: &mut Vec<String>,
    ) -> Result<(), Status> {
        if self.0.read().bound.is_empty()
            || EXEMPT.contains(&(request.names.group, request.names.resource))
        {
            return Ok(());
        }

        request.begins(NAME);
        let mut evaluation = Box::pin(self.evaluate(request, object)).await;
        // The refusal may rest on parameters or permissions that the cache has yet to see.
        if evaluation.refusal.is_some() {
            request.cluster.catch_up().await?;
            evaluation = Box::pin(self.evaluate(request, object)).await;
        }

        evaluation
            .warnings
            .into_iter()
            .for_each(|warning| add_warning(warnings, warning));
        evaluation
            .annotations
            .into_iter()
            .for_each(|(key, values)| (request.annotate)(&key, values.join(", ")));
        evaluation.refusal.map_or(Ok(()), Err)
    }

    async fn evaluate<'a>(&self, request: &'a Request<'a>, object: &'a Value) -> Evaluation<'a> {
        let mut evaluation = Evaluation {
            request,
            object,
            refusal: None,
            warnings: Vec::new(),
            annotations: BTreeMap::new(),
        };

        let bound = self.0.read().bound.clone();
        for BoundPolicy(policy, bindings) in bound.iter() {
            if let Err(why) = evaluation.apply(policy, bindings).await {
                evaluation.misconfigured(policy, None, &why);
            }
        }
        evaluation
    }
}

fn set<T>(map: &mut BTreeMap<String, Arc<T>>, name: &str, value: Option<T>) {
    match value {
        Some(value) => map.insert(name.to_owned(), Arc::new(value)),
        None => map.remove(name),
    };
}

/// What the policies have come to so far. The first refusal is the one reported.
struct Evaluation<'a> {
    request: &'a Request<'a>,
    object: &'a Value,
    refusal: Option<Status>,
    warnings: Vec<String>,
    annotations: BTreeMap<String, Vec<String>>,
}

impl Evaluation<'_> {
    async fn apply(&mut self, policy: &Policy, bindings: &[Arc<Binding>]) -> Result<(), String> {
        let request = self.request;
        let object = self.object;
        let select = |criteria: &Criteria| {
            criteria
                .select(request, object)
                .map_err(|status| status.message)
        };
        let Some(names) = select(&policy.criteria)? else {
            return Ok(());
        };

        let kind = ParamKind::find(&policy.param_kind, request)?;
        let mut runs = Vec::new();
        for binding in bindings {
            let params = match select(&binding.criteria) {
                Ok(Some(_)) => binding.params(kind.as_ref(), request).await,
                other => other.map(|_| Vec::new()),
            };
            match params {
                Ok(params) => runs.extend(params.into_iter().map(|params| (binding, params))),
                Err(why) => self.misconfigured(policy, Some(binding), &why),
            }
        }
        if runs.is_empty() {
            return Ok(());
        }

        let namespace = match request.namespace {
            name if name.is_empty() || request.is_for(NAMESPACES) => Some(Arc::default()),
            name => request
                .cluster
                .try_get("", "namespaces", "", name)
                .map_err(|status| status.message)?,
        };
        let Some(namespace) = namespace else {
            self.refusal
                .get_or_insert(Status::not_found(NAMESPACES, request.namespace));
            return Ok(());
        };

        let view = VersionedObjects::new(request, object, names)
            .await
            .map_err(|status| status.message)?;
        let inputs = Inputs::new(request, &view);
        for (binding, params) in runs {
            self.record(
                policy,
                binding,
                policy.evaluate(&inputs, &params, &namespace),
            );
        }
        Ok(())
    }

    fn record(&mut self, policy: &Policy, binding: &Binding, findings: Findings) {
        for Failure {
            index,
            reason,
            message,
        } in findings.failures
        {
            for action in &binding.actions {
                match action.as_str() {
                    "Warn" => self.warnings.push(format!(
                        "Validation failed for {}: {message}",
                        title(policy, Some(binding))
                    )),
                    "Audit" => {
                        let failure = json!([{
                            "message": message, "policy": policy.name, "binding": binding.name,
                            "expressionIndex": index, "validationActions": binding.actions,
                        }]);
                        // As in Kubernetes, an event has room for the first failure only.
                        self.annotations
                            .entry(FAILURE_ANNOTATION.into())
                            .or_insert(vec![failure.to_string()]);
                    }
                    _ => self.deny(policy, Some(binding), reason, &message),
                }
            }
        }

        for annotation in findings.annotations {
            match annotation {
                Ok((key, value)) => {
                    let values = self
                        .annotations
                        .entry(format!("{}/{key}", policy.name))
                        .or_default();
                    values.extend((!values.contains(&value)).then_some(value));
                }
                Err(why) => self.deny(policy, Some(binding), "Invalid", &why),
            }
        }
    }

    /// This refuses whatever the binding's actions are.
    fn misconfigured(&mut self, policy: &Policy, binding: Option<&Binding>, why: &str) {
        if !policy.fails_open {
            let what = if binding.is_some() {
                "binding"
            } else {
                "policy"
            };
            self.deny(
                policy,
                binding,
                "Invalid",
                &format!("failed to configure {what}: {why}"),
            );
        }
    }

    fn deny(&mut self, policy: &Policy, binding: Option<&Binding>, reason: &str, why: &str) {
        self.refusal.get_or_insert_with(|| {
            let message = format!("{} denied request: {why}", title(policy, binding));
            let code = match reason {
                "Forbidden" => 403,
                "RequestEntityTooLarge" => 413,
                _ => 422,
            };
            let status = self
                .request
                .forbidden(self.object, &message)
                .with_cause("", &message, "");
            Status {
                code,
                reason: reason.into(),
                ..status
            }
        });
    }
}

fn title(policy: &Policy, binding: Option<&Binding>) -> String {
    let binding = binding.map(|binding| format!(" with binding '{}'", binding.name));
    format!(
        "ValidatingAdmissionPolicy '{}'{}",
        policy.name,
        binding.unwrap_or_default()
    )
}
