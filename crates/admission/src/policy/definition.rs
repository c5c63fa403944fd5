//! A compiled policy, and what it finds in one request with one set of parameters.

use skiff_auth::json::{items, text};
use skiff_cel::{AdmissionCompiler, Program, Purpose, Scope};
use skiff_value::Value;

use crate::criteria::Criteria;
use crate::expressions::{Conditions, Expression, Inputs};

/// For the validations with their messages, and again for the audit annotations.
const BUDGET: usize = 10_000_000;
const MAX_MESSAGE_BYTES: usize = 5 * 1024;
const MAX_ANNOTATION_BYTES: usize = 10 * 1024;

pub(super) struct Policy {
    pub(super) name: String,
    pub(super) criteria: Criteria,
    pub(super) param_kind: Value,
    pub(super) fails_open: bool,
    conditions: Conditions,
    variables: Vec<(String, Program)>,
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
    pub(super) fn new(name: &str, spec: &Value) -> Self {
        let mut compiler = AdmissionCompiler::new(!spec["paramKind"].is_null());
        // A variable that does not compile stays unbound, so what reads it fails.
        let variables = items(&spec["variables"]).iter().filter_map(|variable| {
            let name = text(&variable["name"]);
            Some((format!("variables.{name}"), compiler.variable(name, text(&variable["expression"])).ok()?))
        });
        let variables = variables.collect();
        let validation = |validation: &Value| Validation {
            test: Expression::new(&validation["expression"], Purpose::Validation, &compiler),
            reason: validation["reason"].as_str().unwrap_or("Invalid").to_owned(),
            message: text(&validation["message"]).trim().to_owned(),
            message_expression: validation
                .get("messageExpression")
                .map(|source| Expression::new(source, Purpose::Message, &compiler)),
        };
        let annotation = |annotation: &Value| {
            let value = Expression::new(&annotation["valueExpression"], Purpose::AuditAnnotation, &compiler);
            (text(&annotation["key"]).to_owned(), value)
        };
        Policy {
            name: name.to_owned(),
            criteria: Criteria::of_match_resources(&spec["matchConstraints"]),
            param_kind: spec["paramKind"].clone(),
            fails_open: spec["failurePolicy"] == "Ignore",
            conditions: Conditions::new(&spec["matchConditions"], &compiler),
            variables,
            validations: items(&spec["validations"]).iter().map(validation).collect(),
            annotations: items(&spec["auditAnnotations"]).iter().map(annotation).collect(),
        }
    }

    /// The failure policy has been applied to the errors.
    pub(super) fn evaluate(&self, inputs: &Inputs, params: &Value, namespace: &Value) -> Findings<'_> {
        self.run(inputs, params, namespace).unwrap_or_else(|why| Findings {
            failures: self.error(0, why).into_iter().collect(),
            annotations: Vec::new(),
        })
    }

    fn run(&self, inputs: &Inputs, params: &Value, namespace: &Value) -> Result<Findings<'_>, String> {
        let mut findings = Findings::default();
        if !self.conditions.hold(inputs, params)? {
            return Ok(findings);
        }
        let new_scope = || {
            let mut scope = inputs.scope(BUDGET, params, namespace);
            self.variables.iter().for_each(|(name, program)| scope.bind_lazily(name, program));
            scope
        };
        let scope = new_scope();
        for (index, validation) in self.validations.iter().enumerate() {
            findings.failures.extend(match validation.test.evaluate(&scope)? {
                Ok(value) if value.as_bool() == Some(true) => None,
                Ok(_) => Some(Failure { index, reason: &validation.reason, message: validation.message(&scope) }),
                Err(why) => self.error(index, why),
            });
        }
        if self.annotations.is_empty() {
            return Ok(findings);
        }

        // Kubernetes compiles annotations with the authorizer, and runs them without it.
        let mut scope = new_scope();
        scope.unbind("authorizer");
        scope.unbind("authorizer.requestResource");
        for (key, expression) in &self.annotations {
            findings.annotations.extend(match expression.evaluate(&scope)? {
                Ok(value) => {
                    let value = value.as_str().map(str::trim).filter(|value| !value.is_empty());
                    value.map(|value| Ok((&**key, value[..value.floor_char_boundary(MAX_ANNOTATION_BYTES)].into())))
                }
                Err(why) => (!self.fails_open).then_some(Err(why)),
            });
        }
        Ok(findings)
    }

    fn error(&self, index: usize, message: String) -> Option<Failure<'_>> {
        (!self.fails_open).then_some(Failure { index, reason: "Invalid", message })
    }
}

impl Validation {
    /// A message expression that fails, or gives unusable text, yields to the fixed message.
    fn message<'a>(&'a self, scope: &Scope<'a>) -> String {
        let value = self.message_expression.as_ref().and_then(|expression| expression.evaluate(scope).ok()?.ok());
        let computed = value.as_ref().and_then(|value| value.as_str()).map(str::trim);
        match computed.filter(|text| (1..=MAX_MESSAGE_BYTES).contains(&text.len()) && !text.contains('\n')) {
            Some(text) => text.to_owned(),
            None if self.message.is_empty() => format!("failed expression: {}", self.test.source),
            None => self.message.clone(),
        }
    }
}
