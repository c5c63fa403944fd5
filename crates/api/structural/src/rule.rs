//! One entry of `x-kubernetes-validations`, which is compiled on first use.

use std::sync::OnceLock;

use skiff_cel::{CompileError, Dialect, SchemaRule, Type};
use skiff_meta::Problem;
use skiff_release::Release;
use skiff_value::Value;

use crate::changes;
use crate::field_path::resolve_field_path;

pub(crate) struct Rule {
    /// See [`changes::RULES_SHOW_VALUES`].
    pub(crate) shows_value: bool,
    source: Box<str>,
    pub(crate) message: Box<str>,
    message_source: Box<str>,
    pub(crate) reason: fn(Value) -> Problem,
    /// As errors spell it.
    pub(crate) field_path: Box<str>,
    pub(crate) optional_old: Option<bool>,
    /// Decides which functions the rule may call.
    release: Release,
    compiled: OnceLock<Box<Compiled>>,
}

pub(crate) struct Compiled {
    pub(crate) rule: Result<SchemaRule, CompileError>,
    pub(crate) message: Option<Result<SchemaRule, CompileError>>,
}

impl Rule {
    pub(crate) fn read(rule: &Value, schema: &Value, release: Release) -> Rule {
        let text = |name: &str| rule[name].as_str().unwrap_or_default();
        Rule {
            shows_value: release.has(changes::RULES_SHOW_VALUES),
            source: text("rule").into(),
            message: text("message").trim().into(),
            message_source: text("messageExpression").into(),
            reason: match text("reason") {
                "FieldValueForbidden" => |_| Problem::Forbidden,
                "FieldValueRequired" => |_| Problem::Required,
                "FieldValueDuplicate" => Problem::Duplicate,
                _ => Problem::Invalid,
            },
            field_path: resolve_field_path(schema, text("fieldPath"))
                .map(|found| found.0)
                .unwrap_or_default()
                .into(),
            optional_old: rule["optionalOldSelf"].as_bool(),
            release,
            compiled: OnceLock::new(),
        }
    }

    pub(crate) fn source(&self) -> &str {
        self.source.trim()
    }

    /// As it runs. `node` is where the rule stands.
    pub(crate) fn compiled(&self, node: &dyn skiff_cel::Schema) -> &Compiled {
        self.compiled
            .get_or_init(|| Box::new(self.compile(node, |_| true)))
    }

    /// An expression that is not stored yet gets fewer libraries.
    pub(crate) fn compile(
        &self,
        node: &dyn skiff_cel::Schema,
        is_stored: impl Fn(&str) -> bool,
    ) -> Compiled {
        let compile = |source, ty| {
            let dialect = if is_stored(source) {
                Dialect::of_stored(self.release)
            } else {
                Dialect::of_new(self.release)
            };
            SchemaRule::compile(dialect, node, source, ty, self.optional_old == Some(true))
        };

        let rule = compile(&self.source, Type::BOOL);
        let has_message = rule.is_ok() && !self.message_source.is_empty();
        Compiled {
            rule,
            message: has_message.then(|| compile(&self.message_source, Type::STRING)),
        }
    }

    pub(crate) fn name(&self) -> &str {
        if self.message.is_empty() {
            self.source()
        } else {
            &self.message
        }
    }
}
