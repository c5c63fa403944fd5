//! A compiled policy, and what it finds in one request with one set of parameters.

use skiff_cel::{Purpose, Scope};
use skiff_release::Release;
use skiff_schema::Cursor;
use skiff_value::Value;

use crate::expressions::{Expression, ExpressionError, Inputs};
use crate::policy::spec::{BUDGET, Spec};

const MAX_MESSAGE_BYTES: usize = 5 * 1024;
const MAX_ANNOTATION_BYTES: usize = 10 * 1024;

pub(crate) struct Policy {
    pub(super) spec: Spec,
    validations: Vec<Validation>,
    annotations: Vec<(String, Expression)>,
}

struct Validation {
    test: Expression,
    reason: String,
    message: String,
    message_expression: Option<Expression>,
}

#[derive(Default)]
pub(super) struct Findings<'p> {
    pub(super) failures: Vec<Failure<'p>>,
    /// Each a key with its value, or why it has none.
    pub(super) annotations: Vec<Result<(&'p str, String), String>>,
}

pub(super) struct Failure<'p> {
    pub(super) index: usize,
    pub(super) reason: &'p str,
    pub(super) message: String,
}

impl Policy {
    pub(crate) fn new(name: &str, object: &Value, release: Release) -> Self {
        let spec =
            Cursor::of(object, "admissionregistration.v1.ValidatingAdmissionPolicy").get("spec");
        let (shared, compiler) = Spec::new(name, spec, release);

        let validation = |validation: Cursor| Validation {
            test: Expression::new(validation.get("expression"), Purpose::Validation, &compiler),
            reason: validation
                .get("reason")
                .opt_str()
                .unwrap_or("Invalid")
                .to_owned(),
            message: validation.get("message").str().trim().to_owned(),
            message_expression: validation
                .get("messageExpression")
                .if_set()
                .map(|source| Expression::new(source, Purpose::Message, &compiler)),
        };
        let annotation = |annotation: Cursor| {
            let value = Expression::new(
                annotation.get("valueExpression"),
                Purpose::AuditAnnotation,
                &compiler,
            );
            (annotation.get("key").str().to_owned(), value)
        };

        Policy {
            spec: shared,
            validations: spec.get("validations").items().map(validation).collect(),
            annotations: spec
                .get("auditAnnotations")
                .items()
                .map(annotation)
                .collect(),
        }
    }

    /// The failure policy has been applied to the errors.
    pub(super) fn evaluate(
        &self,
        inputs: &Inputs,
        params: &Value,
        namespace: &Value,
    ) -> Findings<'_> {
        self.run(inputs, params, namespace)
            .unwrap_or_else(|why| Findings {
                failures: self.error(0, why).into_iter().collect(),
                annotations: Vec::new(),
            })
    }

    fn run(
        &self,
        inputs: &Inputs,
        params: &Value,
        namespace: &Value,
    ) -> Result<Findings<'_>, String> {
        let mut findings = Findings::default();
        if !self.spec.conditions.hold(inputs, params)? {
            return Ok(findings);
        }

        let new_scope = |budget| self.spec.scope(inputs, budget, params, namespace);
        let scope = new_scope(BUDGET);
        let mut unmet = Vec::new();
        for (index, validation) in self.validations.iter().enumerate() {
            match validation.test.evaluate(&scope) {
                Ok(value) if value.as_bool() == Some(true) => {}
                Ok(_) => unmet.push((index, Ok(()))),
                Err(ExpressionError::Failed(why)) => unmet.push((index, Err(why))),
                Err(ExpressionError::OutOfBudget(why)) => return Err(why),
            }
        }

        // Kubernetes runs every message expression, with the variables anew, on what the validations left of the
        // budget. Where nothing has failed, that matters only if they could spend it.
        let count = self
            .validations
            .iter()
            .filter(|validation| validation.message_expression.is_some())
            .count();
        if !unmet.is_empty() || count > 0 && !scope.can_afford(count + self.spec.variables.len()) {
            findings.failures = self.failures(unmet, &new_scope(scope.budget()));
        }

        if self.annotations.is_empty() {
            return Ok(findings);
        }

        // Kubernetes compiles annotations with the authorizer, and runs them without it.
        let mut scope = new_scope(BUDGET);
        scope.unbind("authorizer");
        scope.unbind("authorizer.requestResource");
        for (key, expression) in &self.annotations {
            match expression.evaluate(&scope) {
                Ok(value) => {
                    let text = value.as_str().unwrap_or_default().trim();
                    if !text.is_empty() {
                        let text = &text[..text.floor_char_boundary(MAX_ANNOTATION_BYTES)];
                        findings.annotations.push(Ok((key, text.into())));
                    }
                }
                Err(ExpressionError::Failed(_)) if self.spec.fails_open => {}
                Err(ExpressionError::Failed(why)) => findings.annotations.push(Err(why)),
                Err(ExpressionError::OutOfBudget(why)) => return Err(why),
            }
        }
        Ok(findings)
    }

    /// `unmet` has each validation that is false, or its error.
    fn failures<'p: 's, 's>(
        &'p self,
        unmet: Vec<(usize, Result<(), String>)>,
        scope: &Scope<'s>,
    ) -> Vec<Failure<'p>> {
        let messages: Result<Vec<_>, _> = self
            .validations
            .iter()
            .map(|it| it.computed_message(scope))
            .collect();
        let mut unmet = unmet.into_iter().peekable();

        let failure = |(index, validation): (usize, &'p Validation)| {
            let result = unmet
                .next_if(|(next, _)| *next == index)
                .map(|(_, result)| result);
            match (result, &messages) {
                (Some(Err(why)), _) => self.error(index, why),
                (_, Err(why)) => self.error(index, format!("failed messageExpression: {why}")),
                (Some(Ok(())), Ok(messages)) => {
                    let message = messages[index]
                        .clone()
                        .unwrap_or_else(|| validation.fixed_message());
                    Some(Failure {
                        index,
                        reason: &validation.reason,
                        message,
                    })
                }
                (None, Ok(_)) => None,
            }
        };
        self.validations
            .iter()
            .enumerate()
            .filter_map(failure)
            .collect()
    }

    fn error(&self, index: usize, message: String) -> Option<Failure<'_>> {
        (!self.spec.fails_open).then_some(Failure {
            index,
            reason: "Invalid",
            message,
        })
    }
}

impl Validation {
    /// None if there is no expression, or it fails, or it gives unusable text. An error if the budget is spent.
    fn computed_message<'a>(&'a self, scope: &Scope<'a>) -> Result<Option<String>, String> {
        let Some(expression) = &self.message_expression else {
            return Ok(None);
        };
        let value = match expression.evaluate(scope) {
            Ok(value) => value,
            Err(ExpressionError::Failed(_)) => return Ok(None),
            Err(ExpressionError::OutOfBudget(why)) => return Err(why),
        };

        let text = value.as_str().map(str::trim);
        Ok(text
            .filter(|text| (1..=MAX_MESSAGE_BYTES).contains(&text.len()) && !text.contains('\n'))
            .map(str::to_owned))
    }

    fn fixed_message(&self) -> String {
        if self.message.is_empty() {
            format!("failed expression: {}", self.test.source)
        } else {
            self.message.clone()
        }
    }
}
