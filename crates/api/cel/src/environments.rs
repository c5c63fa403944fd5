//! The variables that Kubernetes declares for admission and for the rules of schemas.

use std::sync::LazyLock;

use crate::dialect::{Dialect, Library};
use crate::environment::{Environment, VARIABLES_TYPE};
use crate::error::CompileError;
use crate::mutation;
use crate::openapi::PublishedSchema;
use crate::program::Program;
use crate::schema::Schema;
use crate::types::Type;

/// What an expression of a policy or a webhook is for. That sets its variables and its result.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Purpose {
    MatchCondition,
    Validation,
    Message,
    AuditAnnotation,
    ApplyConfiguration,
    JsonPatch,
}

/// Compiles the expressions of one policy or webhook.
pub struct AdmissionCompiler {
    conditions: Environment,
    validations: Environment,
    messages: Environment,
    mutations: Environment,
    /// Has a property for each variable with a known type.
    schema: Option<PublishedSchema>,
}

impl AdmissionCompiler {
    /// Only a policy with a `paramKind` has `params`.
    pub fn new(dialect: Dialect, has_params: bool) -> Self {
        static SHARED: LazyLock<Environment> = LazyLock::new(admission);
        let mut messages = SHARED.clone();
        messages.dialect = dialect;
        if has_params {
            messages.declare("params", Type::Dyn);
        }

        let mut conditions = messages.clone();
        conditions.declare("authorizer", Type::Named("Authorizer"));
        conditions.declare("authorizer.requestResource", Type::Named("ResourceCheck"));

        let mut compiler = AdmissionCompiler {
            validations: conditions.clone(),
            mutations: Environment {
                own_library: Some(Library::Patches),
                ..conditions.clone()
            },
            conditions,
            messages,
            schema: None,
        };
        compiler.declare("variables", Type::object(VARIABLES_TYPE, []));
        compiler
    }

    /// Gives `object`, `oldObject` and perhaps `params` the types of their kinds, in place of `dyn`.
    pub fn with_types(
        mut self,
        object: &PublishedSchema,
        params: Option<&PublishedSchema>,
    ) -> Self {
        let params = params.map(|params| ("params".to_owned(), params.clone()));
        let schema = PublishedSchema::object(
            params
                .into_iter()
                .chain([("object".to_owned(), object.clone())]),
        );

        for (variable, property) in [
            ("object", "object"),
            ("oldObject", "object"),
            ("params", "params"),
        ] {
            if let Some(ty) = <dyn Schema>::field_type(&schema, "self", property) {
                self.declare(variable, ty);
            }
        }
        Self {
            schema: Some(schema),
            ..self
        }
    }

    /// For what is compiled from now on. An update may keep some expressions and add others.
    pub fn set_dialect(&mut self, dialect: Dialect) {
        self.conditions.dialect = dialect;
        self.validations.dialect = dialect;
        self.messages.dialect = dialect;
        self.mutations.dialect = dialect;
    }

    /// Compiles a variable, and declares it as `variables.NAME` for what is compiled after it.
    pub fn variable(&mut self, name: &str, source: &str) -> Result<Program, CompileError> {
        let program = self
            .validations
            .compile_for(self.schema(), source.trim(), &[]);
        let ty = program
            .as_ref()
            .map_or(Type::Dyn, |program| plain(&program.root.ty));
        self.declare(&format!("variables.{name}"), ty);
        program
    }

    /// Compiles any other expression.
    pub fn compile(&self, purpose: Purpose, source: &str) -> Result<Program, CompileError> {
        let results: &[Type] = match purpose {
            Purpose::MatchCondition | Purpose::Validation => &[Type::BOOL],
            Purpose::Message => &[Type::STRING],
            Purpose::AuditAnnotation => &[Type::STRING, Type::NULL],
            Purpose::ApplyConfiguration => &[Type::Struct(mutation::OBJECT.into())],
            Purpose::JsonPatch => &[Type::list(mutation::json_patch_type())],
        };
        self.environment(purpose)
            .compile_for(self.schema(), source.trim(), results)
    }

    /// Why an expression does not fit [the types](Self::with_types), whatever its result.
    pub fn type_error(&self, purpose: Purpose, source: &str) -> Option<String> {
        match self
            .environment(purpose)
            .compile_for(self.schema(), source, &[])
        {
            Err(CompileError::Malformed(errors)) => Some(errors),
            _ => None,
        }
    }

    fn environment(&self, purpose: Purpose) -> &Environment {
        match purpose {
            Purpose::MatchCondition => &self.conditions,
            Purpose::Validation | Purpose::AuditAnnotation => &self.validations,
            Purpose::Message => &self.messages,
            Purpose::ApplyConfiguration | Purpose::JsonPatch => &self.mutations,
        }
    }

    fn schema(&self) -> Option<&dyn Schema> {
        Some(self.schema.as_ref()?)
    }

    fn declare(&mut self, name: &str, ty: Type) {
        self.messages.declare(name, ty.clone());
        self.mutations.declare(name, ty.clone());
        self.validations.declare(name, ty);
    }
}

/// A variable keeps its type only as far as that is made of scalars, lists and maps.
fn plain(ty: &Type) -> Type {
    match ty.parts() {
        (name @ ("list" | "map"), parts) => {
            Type::container(name, &parts.iter().map(plain).collect::<Vec<_>>())
        }
        (
            "bool" | "bytes" | "double" | "duration" | "int" | "null_type" | "string" | "timestamp"
            | "uint",
            _,
        ) => ty.clone(),
        _ => Type::Dyn,
    }
}

/// An object with some string fields and some others.
fn object<const N: usize>(
    name: &str,
    strings: &'static str,
    others: [(&'static str, Type); N],
) -> Type {
    let strings = strings
        .split_whitespace()
        .map(|field| (field, Type::STRING));
    Type::object(&format!("kubernetes.{name}"), strings.chain(others))
}

fn admission() -> Environment {
    let mut environment = Environment::default();
    environment.declare("object", Type::Dyn);
    environment.declare("oldObject", Type::Dyn);
    environment.declare("namespaceObject", namespace_type());
    environment.declare("request", request_type());
    environment
}

fn request_type() -> Type {
    let strings = || Type::list(Type::STRING);
    let kind = object("GroupVersionKind", "group version kind", []);
    let resource = object("GroupVersionResource", "group version resource", []);
    let user = [
        ("groups", strings()),
        ("extra", Type::map(Type::STRING, strings())),
    ];

    let request = [
        ("kind", kind.clone()),
        ("requestKind", kind),
        ("resource", resource.clone()),
        ("requestResource", resource),
        ("userInfo", object("UserInfo", "username uid", user)),
        ("dryRun", Type::BOOL),
        ("options", Type::Dyn),
    ];
    object(
        "AdmissionRequest",
        "subResource requestSubResource name namespace operation",
        request,
    )
}

fn namespace_type() -> Type {
    let strings = || Type::list(Type::STRING);
    let time = || Type::Named("timestamp");

    let metadata = [
        ("labels", Type::map(Type::STRING, Type::STRING)),
        ("annotations", Type::map(Type::STRING, Type::STRING)),
        ("creationTimestamp", time()),
        ("deletionTimestamp", time()),
        ("deletionGracePeriodSeconds", Type::INT),
        ("generation", Type::INT),
        ("finalizers", strings()),
    ];

    let condition = object(
        "NamespaceCondition",
        "status type message reason",
        [("lastTransitionTime", time())],
    );
    let namespace = [
        (
            "metadata",
            object(
                "NamespaceMetadata",
                "name generateName namespace UID resourceVersion",
                metadata,
            ),
        ),
        (
            "spec",
            object("NamespaceSpec", "", [("finalizers", strings())]),
        ),
        (
            "status",
            object(
                "NamespaceStatus",
                "phase",
                [("conditions", Type::list(condition))],
            ),
        ),
    ];
    object("Namespace", "", namespace)
}

/// A rule or a message expression of a custom resource's schema.
pub struct SchemaRule {
    /// It reads `self` and `oldSelf`.
    pub program: Program,
    /// Whether it mentions `oldSelf`.
    pub is_transition: bool,
}

impl SchemaRule {
    /// Compiles an expression that stands at `schema` and must have the type `result`.
    pub fn compile(
        dialect: Dialect,
        schema: &dyn Schema,
        source: &str,
        result: Type,
        optional_old: bool,
    ) -> Result<Self, CompileError> {
        let ty = schema.ty(format_args!("selfType"));
        let mut environment = Environment::new(dialect);

        environment.declare(
            "oldSelf",
            if optional_old {
                Type::optional(ty.clone())
            } else {
                ty.clone()
            },
        );
        environment.declare("self", ty);

        let program = environment.compile_for(Some(schema), source, &[result])?;
        Ok(SchemaRule {
            is_transition: program.root.reads("oldSelf"),
            program,
        })
    }

    /// What one evaluation can cost at worst, by Kubernetes' reckoning.
    pub fn estimate(&self, schema: &dyn Schema) -> u64 {
        crate::estimate::cost(&self.program, schema)
    }
}
