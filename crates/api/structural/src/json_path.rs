//! kubectl's JSONPath, as printer columns use it.

use std::borrow::Cow;

use skiff_value::Value;

/// Unions and recursive descent multiply their matches, so a search stops at this many.
const MAX_MATCHES: usize = 100_000;
const MAX_NESTING: usize = 8;

/// A path such as `.status.conditions[?(@.type=="Ready")].status`.
#[derive(Clone, Debug)]
pub struct JsonPath(Vec<Step>);

#[derive(Clone, Debug)]
enum Step {
    Field(String),
    Wildcard,
    Descend,
    Index(i64),
    Slice([Option<i64>; 3]),
    Union(Vec<JsonPath>),
    /// Without a comparison, the operand must exist.
    Filter(JsonPath, Option<(String, JsonPath)>),
    Literal(Value),
}

impl JsonPath {
    /// Reads a path, without the braces that kubectl wants around it.
    pub fn parse(text: &str) -> Result<JsonPath, String> {
        parse(text, 0).map_err(|why| format!("invalid JSONPath {text:?}: {why}"))
    }

    /// The first match. A missing field is no match; an index out of range or a comparison of unlike types voids all.
    pub fn first<'a>(&self, object: &'a Value) -> Option<Cow<'a, Value>> {
        if let Some(Step::Literal(literal)) = self.0.last() {
            return Some(Cow::Owned(literal.clone()));
        }
        self.find(object, &mut { MAX_MATCHES })?
            .first()
            .copied()
            .map(Cow::Borrowed)
    }

    fn find<'a>(&self, start: &'a Value, budget: &mut usize) -> Option<Vec<&'a Value>> {
        self.0.iter().try_fold(vec![start], |values, step| {
            let mut found = Vec::new();
            for value in values {
                let before = found.len();
                step.follow(value, &mut found, budget)?;
                *budget = budget.checked_sub(1 + found.len() - before)?;
            }
            Some(found)
        })
    }

    /// An operand of a comparison, which may be missing but not ambiguous.
    fn operand<'a>(&'a self, item: &'a Value, budget: &mut usize) -> Option<Option<&'a Value>> {
        match self.0.last() {
            Some(Step::Literal(literal)) => Some(Some(literal)),
            _ => self
                .find(item, budget)
                .filter(|found| found.len() < 2)
                .map(|found| found.first().copied()),
        }
    }
}

fn parts(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().chain(
        value
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.values()),
    )
}

impl Step {
    fn follow<'a>(
        &self,
        value: &'a Value,
        found: &mut Vec<&'a Value>,
        budget: &mut usize,
    ) -> Option<()> {
        let length = value.as_array().map_or(0, Vec::len) as i64;
        let position =
            |index: i64| usize::try_from(if index < 0 { index + length } else { index }).ok();

        match self {
            Step::Field(name) => found.extend(value.get(name)),
            Step::Wildcard => found.extend(parts(value)),
            Step::Descend => {
                found.extend(parts(value).next().map(|_| value));
                parts(value).try_for_each(|part| self.follow(part, found, budget))?;
            }
            Step::Index(_) | Step::Slice(_) if value.is_null() => {}
            Step::Index(index) => found.push(value.as_array()?.get(position(*index)?)?),
            Step::Slice([start, end, stride]) => {
                let items = value
                    .as_array()?
                    .get(position(start.unwrap_or(0))?..position(end.unwrap_or(length))?)?;
                let stride = usize::try_from(stride.unwrap_or(1))
                    .ok()
                    .filter(|stride| *stride > 0)?;
                found.extend(items.iter().step_by(stride));
            }
            Step::Union(paths) => {
                for path in paths {
                    found.extend(path.find(value, budget)?);
                }
            }
            Step::Filter(left, comparison) => {
                for item in value.as_array()? {
                    let holds = match comparison {
                        None => left
                            .find(item, budget)
                            .is_some_and(|found| !found.is_empty()),
                        Some((operator, right)) => {
                            match left
                                .operand(item, budget)?
                                .zip(right.operand(item, budget)?)
                            {
                                Some((left, right)) => compare(left, operator, right)?,
                                None => false,
                            }
                        }
                    };
                    found.extend(holds.then_some(item));
                }
            }
            Step::Literal(_) => {}
        }
        Some(())
    }
}

fn compare(left: &Value, operator: &str, right: &Value) -> Option<bool> {
    let order = match (left, right) {
        (Value::String(left), Value::String(right)) => left.cmp(right),
        (Value::Bool(left), Value::Bool(right)) if matches!(operator, "==" | "!=") => {
            left.cmp(right)
        }
        _ if left.is_f64() && right.is_f64() => left.as_f64()?.total_cmp(&right.as_f64()?),
        _ => left.as_i64()?.cmp(&right.as_i64()?),
    };
    Some(match operator {
        "==" => order.is_eq(),
        "!=" => order.is_ne(),
        "<" => order.is_lt(),
        "<=" => order.is_le(),
        ">" => order.is_gt(),
        ">=" => order.is_ge(),
        _ => return None,
    })
}

fn parse(mut rest: &str, depth: usize) -> Result<JsonPath, &'static str> {
    if depth > MAX_NESTING {
        return Err("it nests too deeply");
    }

    let mut steps = Vec::new();
    while let Some(first) = rest.chars().next().filter(|first| *first != '}') {
        let after = &rest[first.len_utf8()..];
        let step;
        (step, rest) = match first {
            ' ' | '@' | '$' => (None, after),
            '.' if after.starts_with('.') => {
                steps.push(Step::Descend);
                let is_named = after[1..].starts_with(|c: char| c == '_' || c.is_alphanumeric());
                (None, if is_named { after } else { &after[1..] })
            }
            '.' => match word(after) {
                ("*", rest) => (Some(Step::Wildcard), rest),
                (name, rest) => (Some(Step::Field(name.replace('\\', ""))), rest),
            },
            '[' if after.starts_with("?(") => {
                filter(&after[2..], depth).map(|(step, rest)| (Some(step), rest))?
            }
            '[' => {
                let (inside, rest) = after.split_once(']').ok_or("unterminated array")?;
                (Some(subscript(inside, depth)?), rest)
            }
            '"' | '\'' => {
                let (text, rest) = after.split_at(
                    unescaped(after, |c| c == first).ok_or("unterminated quoted string")?,
                );

                let text = serde_json::from_str(&format!("\"{text}\""))
                    .unwrap_or_else(|_| text.replace("\\'", "'"));
                (Some(Step::Literal(text.into())), &rest[1..])
            }
            _ => {
                let is_number = matches!(first, '+' | '-' | '0'..='9');
                let end = after.trim_start_matches(|c: char| c == '.' || c.is_ascii_digit());
                let (text, rest) = if is_number {
                    rest.split_at(rest.len() - end.len())
                } else {
                    word(rest)
                };

                let number = || {
                    text.parse::<i64>()
                        .map(Value::from)
                        .or(text.parse::<f64>().map(Value::from))
                        .ok()
                };

                let literal = if is_number {
                    number()
                } else {
                    text.parse::<bool>().map(Value::from).ok()
                };
                (
                    Some(Step::Literal(
                        literal.ok_or("expected a field, an index or a literal")?,
                    )),
                    rest,
                )
            }
        };

        steps.extend(step);
    }
    Ok(JsonPath(steps))
}

/// The first position of such a character that no backslash precedes.
fn unescaped(text: &str, mut is_wanted: impl FnMut(char) -> bool) -> Option<usize> {
    let mut is_escaped = false;
    text.find(|c| {
        !std::mem::replace(&mut is_escaped, false) && {
            is_escaped = c == '\\';
            is_wanted(c)
        }
    })
}

fn word(text: &str) -> (&str, &str) {
    text.split_at(unescaped(text, |c| " \t\r\n.,[]$@{}".contains(c)).unwrap_or(text.len()))
}

fn subscript(inside: &str, depth: usize) -> Result<Step, &'static str> {
    if inside.contains(',') {
        let paths = inside
            .split(',')
            .map(|part| parse(&format!("[{}]", part.trim()), depth + 1));
        return Ok(Step::Union(paths.collect::<Result<_, _>>()?));
    }

    // A quoted key is read as a path, so its dots need escapes too.
    if let Some(key) = inside
        .strip_prefix('\'')
        .and_then(|rest| rest.strip_suffix('\''))
    {
        return Ok(Step::Union(vec![parse(&format!(".{key}"), depth + 1)?]));
    }

    let bound = |text: &str| {
        (!text.is_empty())
            .then(|| text.parse().map_err(|_| "invalid array index"))
            .transpose()
    };
    let bounds: Vec<_> = if inside == "*" { ":" } else { inside }
        .split(':')
        .map(bound)
        .collect::<Result<_, _>>()?;
    match bounds[..] {
        [index] => Ok(Step::Index(index.unwrap_or(0))),
        [start, end] => Ok(Step::Slice([start, end, None])),
        [start, end, stride] => Ok(Step::Slice([start, end, stride])),
        _ => Err("invalid array index"),
    }
}

fn filter(text: &str, depth: usize) -> Result<(Step, &str), &'static str> {
    let mut quote = None;
    let end = unescaped(text, |c| {
        if matches!(c, '"' | '\'') && quote.is_none_or(|open| open == c) {
            quote = quote.xor(Some(c));
        }
        c == ')' && quote.is_none()
    });

    let (inside, rest) = text.split_at(end.ok_or("unterminated filter")?);
    let rest = rest.strip_prefix(")]").ok_or("unclosed array expect ]")?;

    let marks = ['!', '<', '>', '='];
    let (left, comparison) = inside.split_at(inside.find(marks).unwrap_or(inside.len()));
    let right = comparison.trim_start_matches(marks);
    let operator = &comparison[..comparison.len() - right.len()];
    let comparison = if operator.is_empty() {
        None
    } else {
        Some((operator.to_owned(), parse(right, depth + 1)?))
    };
    Ok((Step::Filter(parse(left, depth + 1)?, comparison), rest))
}
