//! Rules must compile, stand where their old value can be found, and have a bounded cost.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use skiff_cel::CompileError;
use skiff_meta::Problem;
use skiff_schema::FieldPath::{self, Entry, Index, Key};
use skiff_value::Value;

use crate::node::{Kind, Node, keyword};
use crate::reading::{MAX_REQUEST_BYTES, bound};
use crate::report::Report;
use crate::rule::Rule;

const EXPRESSION_LIMIT: u64 = 10_000_000;
const SCHEMA_LIMIT: u64 = 100_000_000;
/// Of the expressions that are named when a schema goes over its limit.
const MAX_BLAMED: usize = 4;

pub(super) fn check(root: &Node, at: &FieldPath, stored: &BTreeSet<&str>, report: &mut Report) {
    let mut costs = Costs {
        stored,
        earlier: report,
        report: Report::default(),
        total: 0,
        costliest: Vec::new(),
    };
    costs.visit(
        root,
        at,
        Place {
            repeats: Some(1),
            unkeyed_list: None,
            is_typed: None,
        },
    );

    let Costs {
        report: found,
        total,
        mut costliest,
        ..
    } = costs;
    report.append(found);

    if total > SCHEMA_LIMIT {
        costliest.sort_by_key(|(cost, _)| Reverse(*cost));
        for (_, path) in costliest.iter().take(MAX_BLAMED) {
            let why = "contributed to estimated rule cost total exceeding cost limit for entire OpenAPIv3 schema";
            report.forbidden(&Key(&FieldPath::Root, path), why);
        }
        let what = "x-kubernetes-validations estimated rule cost total for entire OpenAPIv3 schema";
        report.forbidden(at, excess(what, total, SCHEMA_LIMIT));
    }
}

fn excess(what: &str, cost: u64, limit: u64) -> String {
    let factor = match cost as f64 / limit as f64 {
        factor if factor > 100.0 => "more than 100".into(),
        factor if factor < 1.5 => format!("{factor:.6}"),
        factor => format!("{factor:.1}"),
    };
    format!(
        "{what} exceeds budget by factor of {factor}x (try simplifying the rule, or adding maxItems, maxProperties, \
         and maxLength where arrays, maps, and strings are declared)"
    )
}

#[derive(Clone, Copy)]
struct Place<'a> {
    /// How many values of one object can stand here, if the schema bounds that.
    repeats: Option<u64>,
    /// The outermost list around it whose items have no old counterparts.
    unkeyed_list: Option<&'a FieldPath<'a>>,
    /// Whether every node has a type, from the outermost with rules down to here.
    is_typed: Option<bool>,
}

struct Costs<'a> {
    /// The expressions that the definition had before.
    stored: &'a BTreeSet<&'a str>,
    earlier: &'a Report,
    report: Report,
    total: u64,
    costliest: Vec<(u64, String)>,
}

impl Costs<'_> {
    fn visit(&mut self, node: &Node, at: &FieldPath, place: Place) {
        if !node.holds.rules {
            return;
        }
        let is_typed = place
            .is_typed
            .or(keyword!(node, Rules).map(|_| true))
            .map(|above| above && node.is_typed());
        let place = Place { is_typed, ..place };

        let width = match node.kind {
            Kind::Array => bound(keyword!(node, MaxItems)),
            Kind::Object if node.values.is_some() || node.allows_others.is_some() => {
                bound(keyword!(node, MaxProperties))
            }
            _ => Some(1),
        };
        let inside = Place {
            repeats: place.repeats.zip(width).map(|(a, b)| a.saturating_mul(b)),
            ..place
        };

        for (name, property) in &node.properties {
            self.visit(property, &Entry(&Key(at, "properties"), name), inside);
        }
        if let Some(values) = &node.values {
            self.visit(values, &Key(at, "additionalProperties"), inside);
        }
        if let Some(items) = &node.items {
            let unkeyed_list = place
                .unkeyed_list
                .or(node.list_keys().is_none().then_some(at));
            self.visit(
                items,
                &Key(at, "items"),
                Place {
                    unkeyed_list,
                    ..inside
                },
            );
        }

        let Some(rules) = keyword!(node, Rules).filter(|_| !self.is_flawed(at)) else {
            return;
        };
        let at = &Key(at, "x-kubernetes-validations");
        if is_typed == Some(false) {
            return self.report.add(
                at,
                Problem::Internal,
                "failed to construct type information for x-kubernetes-validations rules: \
                 a rule needs a schema with a type, down to the items of lists",
            );
        }

        let repeats = place
            .repeats
            .unwrap_or_else(|| MAX_REQUEST_BYTES / (node.min_json_bytes() + 1));
        for (index, rule) in rules.iter().enumerate() {
            self.rule(
                rule,
                node,
                &Index(at, index),
                Place {
                    repeats: Some(repeats),
                    ..place
                },
            );
        }
    }

    /// Whether the schema at this path has errors already, which its rules would only repeat.
    fn is_flawed(&self, at: &FieldPath) -> bool {
        if self.earlier.is_empty() {
            return false;
        }
        let prefix = format!("{at}.");
        self.earlier
            .errors
            .iter()
            .any(|error| error.path.starts_with(&prefix))
    }

    fn rule(&mut self, rule: &Rule, node: &Node, at: &FieldPath, place: Place) {
        let compiled = rule.compile(node, |source| self.stored.contains(source));
        let rule_at = &Key(at, "rule");
        let message_at = &Key(at, "messageExpression");
        let source = || Value::from(rule.source());

        match &compiled.rule {
            Ok(it) => self.charge(
                "rule",
                rule_at,
                it.estimate(node).saturating_mul(place.repeats.unwrap_or(1)),
            ),
            Err(CompileError::WrongResult { .. }) => {
                self.report
                    .invalid(rule_at, &source(), "cel expression must evaluate to a bool")
            }
            Err(why) => self.report.invalid(rule_at, &source(), why),
        }

        match &compiled.message {
            None => {}
            Some(Ok(it)) => self.charge("messageExpression", message_at, it.estimate(node)),
            Some(Err(CompileError::WrongResult { .. })) => {
                self.report.invalid(
                    message_at,
                    &source(),
                    "messageExpression must evaluate to a string",
                );
            }
            Some(Err(why)) => self.report.invalid(
                message_at,
                &source(),
                format_args!("messageExpression {why}"),
            ),
        }

        match (
            compiled.rule.as_ref().is_ok_and(|it| it.is_transition),
            place.unkeyed_list,
            rule.optional_old,
        ) {
            (true, Some(list), _) => {
                let why = format_args!(
                    "oldSelf cannot be used on the uncorrelatable portion of the schema within {list}"
                );
                self.report.invalid(rule_at, &source(), why);
            }
            (false, _, Some(flag)) => {
                let why = "may not be set if oldSelf is not used in rule";
                self.report
                    .invalid(&Key(at, "optionalOldSelf"), &flag.into(), why);
            }
            _ => {}
        }
    }

    fn charge(&mut self, what: &str, at: &FieldPath, cost: u64) {
        self.total = self.total.saturating_add(cost);
        if cost >= SCHEMA_LIMIT / 100 {
            self.costliest.push((cost, at.to_string()));
        }
        if cost > EXPRESSION_LIMIT {
            self.report.forbidden(
                at,
                excess(&format!("estimated {what} cost"), cost, EXPRESSION_LIMIT),
            );
        }
    }
}
