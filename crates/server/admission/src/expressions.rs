//! What the CEL expressions of webhooks and policies see of a request, and their match conditions.

use std::fmt;

use skiff_auth::{Attributes, Decision, Selectors, Target, User};
use skiff_cel::{AdmissionCompiler, Authorizer, CompileError, EvalError, Program, Purpose, Scope};
use skiff_schema::Cursor;
use skiff_value::Value;

use crate::request::{Request, namespace_of};
use crate::versioned::{self, VersionedObjects};

const CONDITIONS_BUDGET: usize = 2_500_000;

/// Why an expression has no value, in the words that the user sees.
pub(crate) enum ExpressionError {
    /// The cost budget is spent, which ends the evaluation of the whole scope.
    OutOfBudget(String),
    /// This expression alone has failed.
    Failed(String),
}

impl fmt::Display for ExpressionError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::OutOfBudget(why) | Self::Failed(why)) = self;
        out.write_str(why)
    }
}

/// Lets the runtime hand this thread's other tasks to another while a slow expression runs.
pub(crate) fn run_blocking(evaluate: &mut dyn FnMut()) {
    use tokio::runtime::{Handle, RuntimeFlavor};

    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(evaluate),
        _ => evaluate(),
    }
}

/// One that does not compile is kept, and fails when it is evaluated.
pub(crate) struct Expression {
    pub(crate) source: String,
    program: Result<Program, CompileError>,
}

impl Expression {
    pub(crate) fn new(source: Cursor, purpose: Purpose, compiler: &AdmissionCompiler) -> Self {
        Expression {
            source: source.str().trim().to_owned(),
            program: compiler.compile(purpose, source.str()),
        }
    }

    pub(crate) fn evaluate<'a>(
        &'a self,
        scope: &Scope<'a>,
    ) -> Result<skiff_cel::Value<'a>, ExpressionError> {
        let program = self
            .program
            .as_ref()
            .map_err(|error| ExpressionError::Failed(format!("compilation error: {error}")))?;

        scope.evaluate(program).map_err(|error| match error {
            EvalError::Budget => ExpressionError::OutOfBudget(error.to_string()),
            _ => ExpressionError::Failed(format!(
                "expression '{}' resulted in error: {error}",
                self.source
            )),
        })
    }
}

/// The `matchConditions` of a webhook or a policy.
pub(crate) struct Conditions(Vec<Expression>);

impl Conditions {
    pub(crate) fn new(conditions: Cursor, compiler: &AdmissionCompiler) -> Self {
        let compile = |condition: Cursor| {
            Expression::new(
                condition.get("expression"),
                Purpose::MatchCondition,
                compiler,
            )
        };
        Conditions(conditions.items().map(compile).collect())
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
            match condition.evaluate(&scope) {
                Ok(value) if value.as_bool() == Some(false) => return Ok(false),
                Ok(_) => {}
                Err(ExpressionError::Failed(why)) => errors.push(why),
                Err(ExpressionError::OutOfBudget(why)) => return Err(why),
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
    view: &'a VersionedObjects<'a>,
    described: Value,
}

impl<'a> Inputs<'a> {
    pub(crate) fn new(request: &'a Request<'a>, view: &'a VersionedObjects<'a>) -> Self {
        Inputs {
            request,
            view,
            described: versioned::describe(request, view),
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
        scope.count_time_from(request.started);
        scope.bind("object", &*self.view.object);
        scope.bind("oldObject", &*self.view.old);
        scope.bind("request", &self.described);
        scope.bind("params", params);
        scope.bind("namespaceObject", namespace);

        let resource = skiff_cel::Attributes {
            group: request.names.group.into(),
            resource: request.names.resource.into(),
            subresource: request.subresource.into(),
            namespace: namespace_of(request).into(),
            name: request.name.into(),
            ..skiff_cel::Attributes::default()
        };
        scope.bind_authorizer(self, resource);
        scope
    }
}

impl Authorizer for Inputs<'_> {
    fn check(&self, asked: &skiff_cel::Attributes) -> skiff_cel::Decision {
        let skiff_cel::Attributes {
            verb,
            path,
            group,
            resource,
            subresource,
            namespace,
            name,
            ..
        } = asked;
        let account = asked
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
            fields: &asked.field_selector,
            labels: &asked.label_selector,
        };

        match self.request.cluster.decide(&attributes, &selectors) {
            Decision::Allow(reason) => skiff_cel::Decision {
                allowed: true,
                reason,
                error: None,
            },
            Decision::Deny(reason) | Decision::NoOpinion(reason) => skiff_cel::Decision {
                reason,
                ..skiff_cel::Decision::default()
            },
            Decision::Failed(error) | Decision::FailedClosed(error) => skiff_cel::Decision {
                error: Some(error),
                ..skiff_cel::Decision::default()
            },
        }
    }
}
