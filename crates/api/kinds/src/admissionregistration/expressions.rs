//! Checks the CEL expressions of a policy or a webhook.

use std::collections::HashSet;

use skiff_cel::{AdmissionCompiler, CompileError, Dialect, Program, Purpose};
use skiff_meta::names;
use skiff_release::Release;
use skiff_value::Value;

use crate::Cursor;
use crate::engine::expressions::report_compile_error;

const MAX_CONDITIONS: usize = 64;

#[rustfmt::skip]
const CEL_KEYWORDS: &[&str] = &[
    "true", "false", "null", "in", "as", "break", "const", "continue", "else", "for", "function", "if", "import", "let",
    "loop", "package", "namespace", "return", "var", "void", "while",
];

pub(super) struct Expressions<'a> {
    compiler: AdmissionCompiler,
    release: Release,
    /// Those of the old object, which may keep libraries that a new expression does not get yet.
    stored: HashSet<&'a str>,
}

impl<'a> Expressions<'a> {
    pub(super) fn new(has_params: bool, old: Option<Cursor<'a>>, release: Release) -> Self {
        let mut stored = HashSet::new();
        if let Some(old) = old {
            collect_expressions(old.value(), &mut stored);
        }

        Self {
            compiler: AdmissionCompiler::new(Dialect::of_new(release), has_params),
            release,
            stored,
        }
    }

    pub(super) fn validate(&mut self, expression: Cursor, purpose: Purpose) {
        self.compile(expression, |compiler, source| {
            compiler.compile(purpose, source)
        });
    }

    pub(super) fn validate_conditions(&mut self, conditions: Cursor) {
        conditions.at_most(MAX_CONDITIONS);

        let mut seen = HashSet::new();
        for condition in conditions.items() {
            self.validate(condition.get("expression"), Purpose::MatchCondition);
            if condition.get("name").require() {
                condition.get("name").check(names::qualified_name);
                condition.get("name").unique(&mut seen);
            }
        }
    }

    /// It is known to the expressions that are checked after it.
    pub(super) fn validate_variable(&mut self, variable: Cursor) {
        let name = variable.get("name");
        if name.str().trim().is_empty() {
            name.required("");
        } else if !is_identifier(name.str()) {
            name.invalid("must be a valid CEL identifier");
        }

        self.compile(variable.get("expression"), |compiler, source| {
            compiler.variable(name.str(), source)
        });
    }

    fn compile(
        &mut self,
        expression: Cursor,
        compile: impl FnOnce(&mut AdmissionCompiler, &str) -> Result<Program, CompileError>,
    ) {
        let source = expression.str();
        if source.trim().is_empty() {
            return expression.required("expression is not specified");
        }

        self.compiler.set_dialect(if self.stored.contains(source) {
            Dialect::of_stored(self.release)
        } else {
            Dialect::of_new(self.release)
        });
        if let Err(error) = compile(&mut self.compiler, source) {
            report_compile_error(expression, &error);
        }
    }
}

fn is_identifier(name: &str) -> bool {
    !name.starts_with(|c: char| c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !CEL_KEYWORDS.contains(&name)
}

fn collect_expressions<'a>(value: &'a Value, found: &mut HashSet<&'a str>) {
    for item in value.as_array().into_iter().flatten() {
        collect_expressions(item, found);
    }

    for (name, field) in value.as_object().into_iter().flatten() {
        match name.as_str() {
            "metadata" => {}
            "expression" | "messageExpression" | "valueExpression" => found.extend(field.as_str()),
            _ => collect_expressions(field, found),
        }
    }
}
