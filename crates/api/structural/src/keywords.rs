//! OpenAPI's validation keywords, with ratcheting.

use std::cmp::Ordering;
use std::fmt::{self, Display};
use std::sync::Arc;

use foldhash::HashSet;
use skiff_meta::Problem;
use skiff_schema::FieldPath;
use skiff_value::{Map, Number, Value};

use crate::correlation::{OldItems, is_unchanged};
use crate::node::{Keyword, Kind, Node, keyword};
use crate::number_format::NumberFormat;
use crate::report::{ROOT, Report, shown};

/// Errors in a value that equals the old one are forgiven. Messages name their field from `base` on.
pub(crate) fn validate(
    node: &Node,
    new: &Value,
    old: Option<&Value>,
    base: &FieldPath,
    report: &mut Report,
) {
    let run = |old| {
        let mut check = Check::default();
        check.value(node, new, old, &FieldPath::Root);
        check.report
    };

    // Most writes are valid, and need not look at the old object.
    let mut found = run(None);
    if !found.is_empty() && old.is_some() {
        found = run(old);
    }

    let mut seen = HashSet::default();
    found.errors.retain(|error| seen.insert(error.to_string()));
    for error in found
        .errors
        .iter_mut()
        .filter(|_| !matches!(base, FieldPath::Root))
    {
        error.path = if error.path == ROOT {
            base.to_string()
        } else {
            format!("{base}.{}", error.path)
        };
    }
    report.append(found);
}

#[derive(Default)]
struct Check {
    report: Report,
    /// Of failed alternatives, the one that got furthest by this count is explained.
    passed: usize,
}

impl Check {
    fn value(&mut self, node: &Node, value: &Value, old: Option<&Value>, at: &FieldPath) {
        let before = self.report.errors.len();
        let fits = self.kind(node, value, at);
        self.passed += usize::from(fits);
        if !value.is_null() {
            // The weights make the same alternative come out best as in Kubernetes.
            self.passed += 3 + usize::from(node.kind != Kind::Any || node.format.is_some())
                * (1 + usize::from(fits));
            node.keywords
                .iter()
                .for_each(|keyword| self.combination(keyword, value, at));
        }

        match value {
            Value::String(text) => self.string(node, text, value, at),
            Value::Number(number) => self.number(node, number, value, at),
            Value::Array(items) => self.array(node, items, old, at),
            Value::Object(fields) => self.object(node, fields, old, at),
            Value::Null | Value::Bool(_) => {}
        }

        if let Some(members) =
            keyword!(node, Enum).filter(|members| !members.iter().any(|it| is_member(value, it)))
        {
            let quoted = |it: &Value| {
                if it.is_string() {
                    it.to_string()
                } else {
                    format!("{:?}", it.to_string())
                }
            };
            let listed = members.iter().map(quoted).collect::<Vec<_>>().join(", ");
            self.report.add(
                at,
                Problem::NotSupported(shown(value)),
                format_args!("supported values: {listed}"),
            );
        }

        if self.report.errors.len() > before
            && old.is_some_and(|old| is_unchanged(node, value, old))
        {
            self.report.errors.truncate(before);
        }
    }

    fn should(&mut self, at: &FieldPath, value: &Value, what: impl Display) {
        self.report
            .invalid(at, value, format_args!("{at} in body should {what}"));
    }

    fn wrong_type(&mut self, at: &FieldPath, wanted: &str, found: Value) {
        let why = format!("{at} in body must be of type {wanted}: {found}");
        self.report.add(at, Problem::TypeInvalid(found), why);
    }

    fn kind(&mut self, node: &Node, value: &Value, at: &FieldPath) -> bool {
        let is_numeric = matches!(node.kind, Kind::Integer | Kind::IntOrString | Kind::Number);
        // With a format, Kubernetes lets a string and a list stand for each other, and even for an object.
        let by_format = node.format.is_some() && !is_numeric;

        let (found, fits) = match value {
            Value::Null => ("null", node.nullable || node.kind == Kind::Any),
            Value::Bool(_) => ("boolean", node.kind == Kind::Boolean),
            Value::String(_) => (
                "string",
                matches!(node.kind, Kind::String | Kind::IntOrString) || by_format,
            ),
            Value::Array(_) => ("array", node.kind == Kind::Array || by_format),
            Value::Object(_) => ("object", node.kind == Kind::Object),
            Value::Number(number) if number.is_i64() => ("integer", is_numeric),
            Value::Number(number) => (
                "number",
                node.kind == Kind::Number
                    || is_numeric && number.as_f64().is_some_and(is_nearly_whole),
            ),
        };

        let fits = fits || node.kind == Kind::Any && node.format.is_none();
        if fits {
            return true;
        }

        let number_format = node.number_format.and_then(NumberFormat::name);
        match (number_format, value) {
            // Kubernetes compares formats here, and only numbers have one.
            (Some(wanted), Value::Number(_)) => self.wrong_type(at, wanted, "float64".into()),
            (Some(wanted), Value::Bool(_) | Value::Object(_)) => {
                self.wrong_type(at, wanted, "".into())
            }
            _ => {
                let format = node.format.filter(|_| node.kind == Kind::Any);
                let wanted = format.map_or(node.kind.name(), |format| format.name());
                self.wrong_type(at, wanted, found.into());
            }
        }
        false
    }

    fn combination(&mut self, keyword: &Keyword, value: &Value, at: &FieldPath) {
        let attempt = |node: &Arc<Node>| {
            let mut check = Check::default();
            check.value(node, value, None, at);
            check
        };

        let (Keyword::AllOf(nodes) | Keyword::AnyOf(nodes) | Keyword::OneOf(nodes)) = keyword
        else {
            if matches!(keyword, Keyword::Not(node) if attempt(node).report.is_empty()) {
                self.refuse(at, "not validate the schema (not)");
            }
            return;
        };

        let mut valid = 0;
        let mut best = None::<Check>;
        for tried in nodes.iter().map(attempt) {
            let is_valid = tried.report.is_empty();
            if matches!(keyword, Keyword::AllOf(_)) {
                self.absorb(tried);
            } else if valid == 0
                && (is_valid || best.as_ref().is_none_or(|best| tried.passed > best.passed))
            {
                best = Some(tried);
            }
            valid += usize::from(is_valid);
            if is_valid && matches!(keyword, Keyword::AnyOf(_)) {
                break;
            }
        }

        match (keyword, valid) {
            (Keyword::AllOf(_), 0) if !nodes.is_empty() => {
                self.refuse(at, "validate all the schemas (allOf). None validated")
            }
            (Keyword::AllOf(_), _) if valid < nodes.len() => {
                self.refuse(at, "validate all the schemas (allOf)")
            }
            (Keyword::AnyOf(_), 0) => self.refuse(at, "validate at least one schema (anyOf)"),
            (Keyword::OneOf(_), 0) => self.refuse(
                at,
                "validate one and only one schema (oneOf). Found none valid",
            ),
            (Keyword::OneOf(_), 2..) => {
                let why = format_args!(
                    "validate one and only one schema (oneOf). Found {valid} valid alternatives"
                );
                return self.refuse(at, why);
            }
            _ => {}
        }
        best.into_iter().for_each(|best| self.absorb(best));
    }

    fn refuse(&mut self, at: &FieldPath, must: impl Display) {
        self.report.invalid(
            &FieldPath::Root,
            &"".into(),
            format_args!("\"{at}\" must {must}"),
        );
    }

    fn absorb(&mut self, other: Check) {
        self.passed += other.passed;
        self.report.append(other.report);
    }

    fn string(&mut self, node: &Node, text: &str, value: &Value, at: &FieldPath) {
        self.passed += 1 + usize::from(node.format.is_some());

        let length = || text.chars().count() as i64;
        if let Some(most) = keyword!(node, MaxLength).filter(|most| length() > **most) {
            self.report.add(
                at,
                Problem::TooLong,
                format_args!("may not be more than {}", counted(*most, "byte")),
            );
        } else if let Some(least) = keyword!(node, MinLength).filter(|least| length() < **least) {
            self.should(at, value, format_args!("be at least {least} chars long"));
        } else if let Some(pattern) = keyword!(node, Pattern) {
            match pattern.is_match(text) {
                Ok(true) => {}
                Ok(false) => self.should(at, value, format_args!("match '{}'", pattern.source())),
                Err(why) => self.should(
                    at,
                    value,
                    format_args!("match '{}', which is unusable: {why}", pattern.source()),
                ),
            }
        }

        if let Some(format) = node.format.filter(|format| !format.admits(text)) {
            self.wrong_type(at, format.name(), shown(value));
        }
    }

    /// For an integer, Kubernetes drops the fractions of bounds and factors.
    fn number(&mut self, node: &Node, number: &Number, value: &Value, at: &FieldPath) {
        self.passed += 2;
        self.number_format(node, number, at);

        // A bound that the format does not admit is compared as it is.
        let whole_beside = |bound| {
            let is_admitted = node.number_format.is_none_or(|it| it.admits(bound));
            number.as_i64().filter(|_| is_admitted)
        };
        let real = number.as_f64().unwrap_or_default();
        let compare = |bound: f64| {
            whole_beside(bound).map_or(real.partial_cmp(&bound), |it| {
                Some(it.cmp(&truncated(bound)))
            })
        };

        for keyword in &node.keywords {
            let (bound, exclusive, beyond, side) = match *keyword {
                Keyword::Minimum { bound, exclusive } => {
                    (bound, exclusive, Ordering::Less, "greater")
                }
                Keyword::Maximum { bound, exclusive } => {
                    (bound, exclusive, Ordering::Greater, "less")
                }
                _ => continue,
            };
            if compare(bound).is_some_and(|order| order == beyond || exclusive && order.is_eq()) {
                let or_equal = if exclusive { "" } else { " or equal to" };
                self.should(at, value, format_args!("be {side} than{or_equal} {bound}"));
            }
        }

        let Some(&factor) = keyword!(node, MultipleOf) else {
            return;
        };
        let divides = match whole_beside(factor) {
            Some(whole) => truncated(factor) > 0 && whole % truncated(factor) == 0,
            None => {
                factor > 0.0
                    && is_nearly_whole(if factor < 1.0 {
                        1.0 / factor * real
                    } else {
                        real / factor
                    })
            }
        };
        if !divides {
            self.should(at, value, format_args!("be a multiple of {factor}"));
        }
    }

    /// Kubernetes holds the schema's own bounds to the format too, and reports all this at the root.
    fn number_format(&mut self, node: &Node, number: &Number, at: &FieldPath) {
        let Some(format) = node.number_format else {
            return;
        };
        let mut refuse = |what: &str| {
            let ty = format.description();
            let why = format_args!("{what} value must be of type {ty} in {at}");
            self.report.invalid(&FieldPath::Root, &"".into(), why);
        };

        let fits = match number.as_i64() {
            Some(whole) => format.admits_whole(whole),
            None => format.admits(number.as_f64().unwrap_or_default()),
        };
        if !fits {
            refuse("Checked");
        }

        for keyword in &node.keywords {
            let (what, bound) = match *keyword {
                Keyword::Minimum { bound, .. } => ("Minimum boundary", bound),
                Keyword::Maximum { bound, .. } => ("Maximum boundary", bound),
                Keyword::MultipleOf(factor) => ("MultipleOf", factor),
                _ => continue,
            };
            if !format.admits(bound) {
                refuse(what);
            }
        }
    }

    fn array(&mut self, node: &Node, items: &[Value], old: Option<&Value>, at: &FieldPath) {
        self.passed += 2;
        if let Some(schema) = &node.items {
            let old = OldItems::new(node, old);
            for (index, item) in items.iter().enumerate() {
                self.value(schema, item, old.find(item), &FieldPath::Index(at, index));
            }
        }
        self.size(
            items.len(),
            keyword!(node, MinItems),
            keyword!(node, MaxItems),
            "items",
            at,
        );
    }

    fn size(
        &mut self,
        size: usize,
        least: Option<&i64>,
        most: Option<&i64>,
        parts: &str,
        at: &FieldPath,
    ) {
        if let Some(least) = least.filter(|least| (size as i64) < **least) {
            self.should(
                at,
                &size.into(),
                format_args!("have at least {least} {parts}"),
            );
        }
        if let Some(most) = most.filter(|most| size as i64 > **most) {
            self.report.add(
                at,
                Problem::TooMany(size),
                format_args!("must have at most {}", counted(*most, "item")),
            );
        }
    }

    fn object(&mut self, node: &Node, fields: &Map, old: Option<&Value>, at: &FieldPath) {
        self.passed += 1;
        self.size(
            fields.len(),
            keyword!(node, MinProperties),
            keyword!(node, MaxProperties),
            "properties",
            at,
        );

        for (name, value) in fields {
            if let Some(entry) = node.entry(name) {
                let is_type = matches!(
                    (at, name.as_str()),
                    (FieldPath::Root, "apiVersion" | "kind")
                );
                self.value(
                    entry,
                    value,
                    old.filter(|_| !is_type).and_then(|old| old.get(name)),
                    &FieldPath::Key(at, name),
                );
            } else if node.allows_others == Some(false) {
                self.report.invalid(
                    at,
                    &name.as_str().into(),
                    format_args!("{at}.{name} in body is a forbidden property"),
                );
            }
        }

        for name in keyword!(node, Required)
            .into_iter()
            .flatten()
            .filter(|name| !fields.contains_key(name))
        {
            self.report.required(&FieldPath::Key(at, name), "");
        }
    }
}

fn counted(count: i64, unit: &str) -> impl Display {
    fmt::from_fn(move |out| write!(out, "{count} {unit}{}", if count == 1 { "" } else { "s" }))
}

/// Beyond the range of integers, Go on x86-64 gives the least.
fn truncated(real: f64) -> i64 {
    if real < i64::MAX as f64 {
        real as i64
    } else {
        i64::MIN
    }
}

/// A number is read as the member's type. Null is never a member.
fn is_member(value: &Value, member: &Value) -> bool {
    match (value.as_f64(), member.as_i64()) {
        (Some(real), Some(whole)) => value.as_i64().unwrap_or(real as i64) == whole,
        (Some(real), None) => member.as_f64() == Some(real),
        (None, _) => !value.is_null() && value == member,
    }
}

/// Within the range where doubles are exact, and but for a rounding error.
fn is_nearly_whole(real: f64) -> bool {
    let error = (real - real.trunc()).abs();
    real.abs() < 9_007_199_254_740_992.0
        && (error == 0.0 || real >= 1.0 && error / (real + real.trunc()) < 1e-9)
}
