//! ValidatingAdmissionPolicy: runs the bound policies, and says what their findings mean for a request.

mod definition;

use std::collections::BTreeMap;

use skiff_meta::Status;
use skiff_value::{Value, json};

pub(crate) use self::definition::Policy;
use self::definition::{Failure, Findings};
use super::binding::Binding;
use super::registry::{BoundPolicy, Registry};
use super::spec::{Misconfiguration, Spec, namespace_object};
use crate::changes::ALL_AUDITED_FAILURES;
use crate::expressions::Inputs;
use crate::request::{Request, add_warning};
use crate::versioned::VersionedObjects;

pub(crate) const NAME: &str = "ValidatingAdmissionPolicy";

const FAILURE_ANNOTATION: &str = "validation.policy.admission.k8s.io/validation_failure";
const MAX_AUDITED_FAILURES: usize = 50;

pub(crate) type Policies = Registry<Policy>;

pub(crate) async fn validate(
    bound: &[BoundPolicy<Policy>],
    request: &Request<'_>,
    object: &Value,
    warnings: &mut Vec<String>,
) -> Result<(), Status> {
    request.begins(NAME);
    let mut evaluation = Evaluation::of(bound, request, object).await;

    // The refusal may rest on parameters or permissions that the cache has yet to see.
    if evaluation.refusal.is_some() {
        request.cluster.catch_up().await?;
        evaluation = Evaluation::of(bound, request, object).await;
    }

    for warning in evaluation.warnings {
        add_warning(warnings, warning);
    }
    for (key, values) in evaluation.annotations {
        (request.annotate)(&key, values.join(", "));
    }

    let mut audited = evaluation.audited;
    audited.truncate(if request.release.has(ALL_AUDITED_FAILURES) {
        MAX_AUDITED_FAILURES
    } else {
        1
    });
    if !audited.is_empty() {
        (request.annotate)(FAILURE_ANNOTATION, Value::from(audited).to_string());
    }
    evaluation.refusal.map_or(Ok(()), Err)
}

/// What the policies have come to so far. The first refusal is the one reported.
struct Evaluation<'a> {
    request: &'a Request<'a>,
    object: &'a Value,
    refusal: Option<Status>,
    warnings: Vec<String>,
    /// The failures for the audit event.
    audited: Vec<Value>,
    annotations: BTreeMap<String, Vec<String>>,
}

impl<'a> Evaluation<'a> {
    async fn of(
        bound: &[BoundPolicy<Policy>],
        request: &'a Request<'a>,
        object: &'a Value,
    ) -> Self {
        let mut evaluation = Evaluation {
            request,
            object,
            refusal: None,
            warnings: Vec::new(),
            audited: Vec::new(),
            annotations: BTreeMap::new(),
        };

        for policy in bound {
            evaluation.apply(policy).await;
        }
        evaluation
    }

    async fn apply(&mut self, BoundPolicy { policy, bindings }: &BoundPolicy<Policy>) {
        let request = self.request;
        let spec = &policy.spec;

        let mut invocations = Vec::new();
        for found in spec.invocations(bindings, request, self.object).await {
            match found {
                Ok(invocation) => invocations.push(invocation),
                Err(problem) => self.misconfigured(spec, &problem),
            }
        }
        let Some(first) = invocations.first() else {
            return;
        };

        let namespace = match namespace_object(request) {
            Ok(namespace) => namespace,
            Err(status) if status.code == 404 => {
                self.refusal.get_or_insert(status);
                return;
            }
            Err(status) => {
                return self.misconfigured(spec, &Misconfiguration::new(None, &status.message));
            }
        };
        let view = match VersionedObjects::new(request, self.object, first.names).await {
            Ok(view) => view,
            Err(status) => {
                return self.misconfigured(spec, &Misconfiguration::new(None, &status.message));
            }
        };

        let inputs = Inputs::new(request, &view);
        for invocation in &invocations {
            let findings = policy.evaluate(&inputs, &invocation.params, &namespace);
            self.record(spec, invocation.binding, findings);
        }
    }

    fn record(&mut self, policy: &Spec, binding: &Binding, findings: Findings) {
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
                    "Audit" => self.audited.push(json!({
                        "message": message, "policy": policy.name, "binding": binding.name,
                        "expressionIndex": index, "validationActions": binding.actions,
                    })),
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
    fn misconfigured(&mut self, policy: &Spec, problem: &Misconfiguration) {
        if !policy.fails_open {
            self.deny(policy, problem.binding, "Invalid", &problem.message);
        }
    }

    fn deny(&mut self, policy: &Spec, binding: Option<&Binding>, reason: &str, why: &str) {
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

fn title(policy: &Spec, binding: Option<&Binding>) -> String {
    let binding = binding.map(|binding| format!(" with binding '{}'", binding.name));
    format!(
        "ValidatingAdmissionPolicy '{}'{}",
        policy.name,
        binding.unwrap_or_default()
    )
}
