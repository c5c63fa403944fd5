//! Runs the CEL rules of `x-kubernetes-validations`.

use std::cell::OnceCell;

use skiff_cel::{EvalError, Scope};
use skiff_meta::Problem;
use skiff_schema::FieldPath;
use skiff_value::Value;

use crate::correlation::{OldItems, is_unchanged};
use crate::node::{Kind, Node, keyword};
use crate::report::Report;
use crate::rule::Rule;

/// For all the rules of one object.
const BUDGET: usize = 10_000_000;
const MAX_MESSAGE_BYTES: usize = 5 * 1024;
const NOT_CHECKED: &str = "some validation rules were not checked because the object was invalid; \
    correct the existing errors to complete validation";

/// Rules may count on types, bounds and required fields, so they do not run if `report` has an error about those.
/// Returns the rules that an update breaks only where it changes nothing.
pub(crate) fn validate(
    root: &Node,
    new: &Value,
    old: Option<&Value>,
    report: &mut Report,
) -> Vec<String> {
    use Problem::{NotSupported, Required, TooLong, TooMany, TypeInvalid};
    let blocks = |problem: &Problem| {
        matches!(
            problem,
            NotSupported(_) | Required | TooLong | TooMany(_) | TypeInvalid(_)
        )
    };

    if !root.holds.live_rules {
        return Vec::new();
    }
    if report.errors.iter().any(|error| blocks(&error.problem)) {
        report.invalid(&FieldPath::Root, &Value::Null, NOT_CHECKED);
        return Vec::new();
    }

    let run = Run::over(root, new, old, &FieldPath::Root, true);
    report.append(run.errors);
    run.forgiven
        .errors
        .iter()
        .map(ToString::to_string)
        .collect()
}

/// A default must pass as an update of itself and as a new value.
pub(crate) fn validate_default(node: &Node, default: &Value, at: &FieldPath, report: &mut Report) {
    let runs = [Some(default), None]
        .into_iter()
        .map(|old| Run::over(node, default, old, at, false).errors);
    runs.filter(|errors| !errors.is_empty())
        .take(1)
        .for_each(|errors| report.append(errors));
}

struct Run<'a> {
    scope: Scope<'a>,
    ratchets: bool,
    errors: Report,
    forgiven: Report,
}

/// A limit is spent, and no further rule runs.
struct Stop;

/// The nearest value that has an old counterpart. If it is unchanged, broken rules at and below it are forgiven.
struct Anchor<'a> {
    node: &'a Node,
    new: &'a Value,
    old: &'a Value,
    is_unchanged: OnceCell<bool>,
}

impl<'a> Run<'a> {
    fn over(
        node: &'a Node,
        new: &'a Value,
        old: Option<&'a Value>,
        at: &FieldPath,
        ratchets: bool,
    ) -> Self {
        let mut run = Run {
            scope: Scope::new(BUDGET),
            ratchets,
            errors: Report::default(),
            forgiven: Report::default(),
        };
        let _ = run.visit(node, new, old, None, at);
        run
    }

    fn visit(
        &mut self,
        node: &'a Node,
        new: &'a Value,
        old: Option<&'a Value>,
        anchor: Option<&Anchor>,
        at: &FieldPath,
    ) -> Result<(), Stop> {
        if !node.holds.live_rules || new.is_null() || !node.is_typed() {
            return Ok(());
        }

        let is_type = matches!(at, FieldPath::Key(FieldPath::Root, "apiVersion" | "kind"));
        let own = old.map(|old| Anchor {
            node,
            new,
            old,
            is_unchanged: OnceCell::new(),
        });
        let anchor = own
            .as_ref()
            .or(anchor)
            .filter(|_| self.ratchets && !is_type);

        for rule in keyword!(node, Rules).into_iter().flatten() {
            self.rule(
                rule,
                node,
                new,
                old.filter(|old| !old.is_null()),
                anchor,
                at,
            )?;
        }

        for (name, value) in new.as_object().into_iter().flatten() {
            if let Some(entry) = node.entry(name) {
                self.visit(
                    entry,
                    value,
                    old.and_then(|old| old.get(name)),
                    anchor,
                    &node.step(at, name),
                )?;
            }
        }

        if let Some((schema, items)) = node
            .items
            .as_ref()
            .filter(|items| items.holds.live_rules)
            .zip(new.as_array())
        {
            let old = OldItems::new(node, old);
            for (index, item) in items.iter().enumerate() {
                self.visit(
                    schema,
                    item,
                    old.find(item),
                    anchor,
                    &FieldPath::Index(at, index),
                )?;
            }
        }
        Ok(())
    }

    fn rule(
        &mut self,
        rule: &'a Rule,
        node: &'a Node,
        new: &'a Value,
        old: Option<&'a Value>,
        anchor: Option<&Anchor>,
        at: &FieldPath,
    ) -> Result<(), Stop> {
        let ty = || {
            Value::from(if node.kind == Kind::IntOrString {
                ""
            } else {
                node.kind.name()
            })
        };

        let expression = match &rule.compiled(node).rule {
            Ok(expression) => expression,
            Err(why) => {
                self.errors
                    .invalid(at, &ty(), format_args!("rule compile error: {why}"));
                return Ok(());
            }
        };

        let before = old.map(|old| skiff_cel::Value::typed(old, node));
        match before.clone() {
            _ if !expression.is_transition => {}
            before if rule.optional_old == Some(true) => {
                skiff_cel::Value::optional(before)
                    .into_iter()
                    .for_each(|it| self.scope.bind("oldSelf", it));
            }
            Some(before) => self.scope.bind("oldSelf", before),
            None => return Ok(()),
        }
        self.scope.bind("self", skiff_cel::Value::typed(new, node));

        match self.scope.evaluate(&expression.program) {
            Ok(holds) if holds.as_bool() == Some(true) => return Ok(()),
            Ok(_) => {}
            Err(error) => {
                self.errors.invalid(at, &ty(), explain(&error, rule.name()));
                return if matches!(error, EvalError::Failed(_)) {
                    Ok(())
                } else {
                    Err(Stop)
                };
            }
        }

        let message = self.message(rule, node, before);
        let is_forgiven = !expression.is_transition
            && anchor.is_some_and(|it| {
                *it.is_unchanged
                    .get_or_init(|| is_unchanged(it.node, it.new, it.old))
            });
        let report = if is_forgiven {
            &mut self.forgiven
        } else {
            &mut self.errors
        };
        let at = if rule.field_path.is_empty() {
            *at
        } else {
            FieldPath::Key(at, &rule.field_path)
        };

        let is_composite = matches!(node.kind, Kind::Object | Kind::Array);
        let shown = if rule.shows_value && !is_composite {
            new.clone()
        } else {
            ty()
        };
        let before = report.errors.len();
        match (&message, (rule.reason)(shown)) {
            (Err(error), _) => report.invalid(&at, &ty(), explain_message(error)),
            (_, problem @ Problem::Duplicate(_)) => report.add(&at, problem, ""),
            (Ok(message), problem) => report.add(&at, problem, message),
        }

        if let Some(error) = report.errors.get_mut(before) {
            error.omits_value = rule.shows_value && is_composite && message.is_ok();
        }
        message.map(drop).map_err(|_| Stop)
    }

    /// An expression that fails, or gives no short line of text, yields to the fixed message. Only a limit is an error.
    fn message(
        &mut self,
        rule: &'a Rule,
        node: &Node,
        old: Option<skiff_cel::Value<'a>>,
    ) -> Result<String, EvalError> {
        if let Some(Ok(expression)) = &rule.compiled(node).message {
            // Here `oldSelf` is never wrapped as an optional, and has a value only beside a transition rule.
            let is_transition = |rule: &Rule| {
                rule.compiled(node)
                    .rule
                    .as_ref()
                    .is_ok_and(|it| it.is_transition)
            };
            match old.filter(|_| {
                keyword!(node, Rules)
                    .into_iter()
                    .flatten()
                    .any(is_transition)
            }) {
                Some(old) => self.scope.bind("oldSelf", old),
                None => self.scope.unbind("oldSelf"),
            }

            match self.scope.evaluate(&expression.program) {
                Ok(value) => {
                    let text = value.as_str().unwrap_or_default().trim();
                    if (1..=MAX_MESSAGE_BYTES).contains(&text.len()) && !text.contains('\n') {
                        return Ok(text.into());
                    }
                }
                Err(EvalError::Failed(_)) => {}
                Err(limit) => return Err(limit),
            }
        }

        Ok(if rule.message.is_empty() {
            format!("failed rule: {}", rule.source())
        } else {
            rule.message.to_string()
        })
    }
}

fn explain(error: &EvalError, rule: &str) -> String {
    match error {
        EvalError::Budget => error.to_string(),
        EvalError::CostLimit => {
            format!(
                "'{error}': no further validation rules will be run due to call cost exceeds limit for rule: {rule}"
            )
        }
        EvalError::Failed(why) if why.starts_with("no such overload") => {
            format!(
                "'{why}': call arguments did not match a supported operator, function or macro signature for rule: {rule}"
            )
        }
        _ => format!("{error} evaluating rule: {rule}"),
    }
}

fn explain_message(limit: &EvalError) -> &'static str {
    if *limit == EvalError::Budget {
        "messageExpression evaluation failed due to running out of cost budget, no further validation rules will be run"
    } else {
        "no further validation rules will be run due to call cost exceeds limit for messageExpression"
    }
}
