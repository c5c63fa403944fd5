//! What the CEL expressions of webhooks and policies see of a request, and their match conditions.

use skiff_auth::json::{items, text};
use skiff_auth::{Attributes, Opinion, Selectors, Target, User};
use skiff_cel::{
    AdmissionCompiler, Authorizer, CompileError, Decision, EvalError, Program, Purpose, Question,
    Scope,
};
use skiff_value::Value;

use crate::criteria::namespace_of;
use crate::request::Request;
use crate::webhook::{self, View};

const CONDITIONS_BUDGET: usize = 2_500_000;

/// One that does not compile is kept, and fails when it is evaluated.
pub(crate) struct Expression {
    pub(crate) source: String,
    program: Result<Program, CompileError>,
}

impl Expression {
    pub(crate) fn new(source: &Value, purpose: Purpose, compiler: &AdmissionCompiler) -> Self {
        Expression {
            source: text(source).trim().to_owned(),
            program: compiler.compile(purpose, text(source)),
        }
    }

    /// The outer error ends the evaluation of the whole scope.
    pub(crate) fn evaluate<'a>(
        &'a self,
        scope: &Scope<'a>,
    ) -> Result<Result<skiff_cel::Value<'a>, String>, String> {
        match self.program.as_ref().map(|program| scope.evaluate(program)) {
            Ok(Ok(value)) => Ok(Ok(value)),
            Ok(Err(error @ EvalError::Budget)) => Err(error.to_string()),
            Ok(Err(error)) => Ok(Err(format!(
                "expression '{}' resulted in error: {error}",
                self.source
            ))),
            Err(error) => Ok(Err(format!("compilation error: {error}"))),
        }
    }
}

pub(crate) struct Conditions(Vec<Expression>);

impl Conditions {
    pub(crate) fn new(conditions: &Value, compiler: &AdmissionCompiler) -> Self {
        let compile = |condition: &Value| {
            Expression::new(&condition["expression"], Purpose::MatchCondition, compiler)
        };
        Conditions(items(conditions).iter().map(compile).collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One that is false outweighs those that fail.
    pub(crate) fn hold(&self, inputs: &Inputs, params: &Value) -> Result<bool, String> {
        if self.is_empty() {
            return Ok(true);
        }
        let scope = inputs.scope(CONDITIONS_BUDGET, params, &Value::Null);
        let mut errors = Vec::new();
        for condition in &self.0 {
            match condition.evaluate(&scope)? {
                Ok(value) if value.as_bool() == Some(false) => return Ok(false),
                Ok(_) => {}
                Err(error) => errors.push(error),
            }
        }
        match errors.as_slice() {
            [] => Ok(true),
            [error] => Err(error.clone()),
            _ => Err(format!("[{}]", errors.join(", "))),
        }
    }
}

/// A request in the API that was matched.
pub(crate) struct Inputs<'a> {
    request: &'a Request<'a>,
    view: &'a View<'a>,
    described: Value,
}

impl<'a> Inputs<'a> {
    pub(crate) fn new(request: &'a Request<'a>, view: &'a View<'a>) -> Self {
        Inputs {
            request,
            view,
            described: webhook::describe(request, view),
        }
    }

    pub(crate) fn scope<'s>(
        &'s self,
        budget: usize,
        params: &'s Value,
        namespace: &'s Value,
    ) -> Scope<'s> {
        let mut scope = Scope::new(budget);
        let request = self.request;
        scope.bind("object", &*self.view.object);
        scope.bind("oldObject", &*self.view.old);
        scope.bind("request", &self.described);
        scope.bind("params", params);
        scope.bind("namespaceObject", namespace);
        let resource = Question {
            group: request.names.group.into(),
            resource: request.names.resource.into(),
            subresource: request.subresource.into(),
            namespace: namespace_of(request).into(),
            name: request.name.into(),
            ..Question::default()
        };
        scope.bind_authorizer(self, resource);
        scope
    }
}

impl Authorizer for Inputs<'_> {
    fn check(&self, question: &Question) -> Decision {
        let Question {
            verb,
            path,
            group,
            resource,
            subresource,
            namespace,
            name,
            ..
        } = question;
        let account = question
            .service_account
            .as_ref()
            .map(|(namespace, name)| User::service_account(namespace, name));
        let target = match path.as_str() {
            "" => Target::Resource {
                group,
                version: "*",
                resource,
                subresource,
                namespace,
                name,
            },
            path => Target::Path(path),
        };
        let attributes = Attributes {
            user: account.as_ref().unwrap_or(self.request.user),
            verb,
            target,
        };
        let selectors = Selectors {
            fields: &question.field_selector,
            labels: &question.label_selector,
        };
        match self.request.cluster.decide(&attributes, &selectors) {
            Opinion::Allow(reason) => Decision {
                allowed: true,
                reason,
                error: None,
            },
            Opinion::Deny(reason) | Opinion::Abstain(reason) => Decision {
                reason,
                ..Decision::default()
            },
            Opinion::Failed(error) => Decision {
                error: Some(error),
                ..Decision::default()
            },
        }
    }
}
