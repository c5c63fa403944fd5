//! Label selectors, from query text or from a `LabelSelector` object.

use std::fmt;
use std::iter::Peekable;

use skiff_value::Value;

use crate::names;

/// Requirements that must all hold. The default matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct LabelSelector {
    /// Ordered by key.
    pub requirements: Vec<Requirement>,
}

/// A condition on one label.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    pub values: Vec<String>,
}

/// How a label is compared with a requirement's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Operator {
    Equals,
    NotEquals,
    In,
    NotIn,
    Exists,
    DoesNotExist,
    GreaterThan,
    LessThan,
}

/// Why a selector cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SelectorError(pub(crate) String);

impl LabelSelector {
    /// Reads the `labelSelector` syntax, such as `tier=web,env in (dev, prod),!canary`.
    pub fn parse(text: &str) -> Result<Self, SelectorError> {
        let mut tokens = tokens(text).peekable();
        let mut requirements = Vec::new();
        while tokens.peek().is_some() || !requirements.is_empty() {
            let requirement = read_requirement(&mut tokens);
            requirements.push(
                requirement
                    .map_err(|why| SelectorError(format!("unable to parse requirement: {why}")))?,
            );
            match tokens.next() {
                None => break,
                Some(",") => {}
                other => return Err(unexpected(other, "',' or the end")),
            }
        }
        Ok(Self::sorted(requirements))
    }

    /// Reads an object with `matchLabels` and `matchExpressions`. What a missing selector means is the caller's rule.
    pub fn from_value(selector: &Value) -> Result<Self, SelectorError> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let mut requirements = Vec::new();
        for (key, value) in selector["matchLabels"].as_object().into_iter().flatten() {
            requirements.push(Requirement::new(
                key.to_string(),
                Operator::Equals,
                vec![text(value)],
            )?);
        }

        for expression in selector["matchExpressions"]
            .as_array()
            .into_iter()
            .flatten()
        {
            let operator = match expression["operator"].as_str().unwrap_or_default() {
                "In" => Operator::In,
                "NotIn" => Operator::NotIn,
                "Exists" => Operator::Exists,
                "DoesNotExist" => Operator::DoesNotExist,
                other => {
                    return Err(SelectorError(format!(
                        "{other:?} is not a valid label selector operator"
                    )));
                }
            };

            let values = expression["values"]
                .as_array()
                .into_iter()
                .flatten()
                .map(text)
                .collect();
            requirements.push(Requirement::new(
                text(&expression["key"]),
                operator,
                values,
            )?);
        }
        Ok(Self::sorted(requirements))
    }

    /// Whether it matches everything.
    pub fn is_empty(&self) -> bool {
        self.requirements.is_empty()
    }

    /// Whether the labels that `label` looks up meet every requirement.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.requirements
            .iter()
            .all(|requirement| requirement.matches(label(&requirement.key)))
    }

    /// The same for a JSON object of labels, which may be null.
    pub fn matches_value(&self, labels: &Value) -> bool {
        self.matches(|key| labels.get(key)?.as_str())
    }

    /// The label pairs that every match has, for use with an index.
    pub fn exact_pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.requirements.iter().filter_map(|requirement| {
            match (requirement.operator, &requirement.values[..]) {
                (Operator::Equals | Operator::In, [value]) => {
                    Some((requirement.key.as_str(), value.as_str()))
                }
                _ => None,
            }
        })
    }

    fn sorted(mut requirements: Vec<Requirement>) -> Self {
        requirements.sort_by(|a, b| a.key.cmp(&b.key));
        Self { requirements }
    }
}

impl Requirement {
    /// Checks the key, the values and their count.
    pub fn new(
        key: String,
        operator: Operator,
        mut values: Vec<String>,
    ) -> Result<Self, SelectorError> {
        let count_fits = match operator {
            Operator::In | Operator::NotIn => !values.is_empty(),
            Operator::Exists | Operator::DoesNotExist => values.is_empty(),
            Operator::Equals | Operator::NotEquals => values.len() == 1,
            Operator::GreaterThan | Operator::LessThan => {
                matches!(&values[..], [one] if one.parse::<i64>().is_ok())
            }
        };
        if !count_fits {
            return Err(SelectorError(format!(
                "values: Invalid value: {values:?}: does not suit {operator:?}"
            )));
        }

        let key_flaw = names::qualified_name(&key)
            .pop()
            .map(|flaw| ("key", &key, flaw));
        let value_flaw = || {
            values
                .iter()
                .find_map(|value| Some(("values", value, names::label_value(value).pop()?)))
        };
        if let Some((part, text, flaw)) = key_flaw.or_else(value_flaw) {
            return Err(SelectorError(format!(
                "{part}: Invalid value: {text:?}: {flaw}"
            )));
        }

        values.sort();
        Ok(Self {
            key,
            operator,
            values,
        })
    }

    /// Whether a label with this value, or a missing one, meets the requirement.
    pub fn matches(&self, label: Option<&str>) -> bool {
        let listed = || label.is_some_and(|label| self.values.iter().any(|value| value == label));
        let order = || {
            Some(
                label?
                    .parse::<i64>()
                    .ok()?
                    .cmp(&self.values.first()?.parse().ok()?),
            )
        };
        match self.operator {
            Operator::Equals | Operator::In => listed(),
            Operator::NotEquals | Operator::NotIn => !listed(),
            Operator::Exists => label.is_some(),
            Operator::DoesNotExist => label.is_none(),
            Operator::GreaterThan => order().is_some_and(|order| order.is_gt()),
            Operator::LessThan => order().is_some_and(|order| order.is_lt()),
        }
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (
            index,
            Requirement {
                key,
                operator,
                values,
            },
        ) in self.requirements.iter().enumerate()
        {
            let comma = if index == 0 { "" } else { "," };
            let values = values.join(",");
            match operator {
                Operator::Equals => write!(out, "{comma}{key}={values}"),
                Operator::NotEquals => write!(out, "{comma}{key}!={values}"),
                Operator::In => write!(out, "{comma}{key} in ({values})"),
                Operator::NotIn => write!(out, "{comma}{key} notin ({values})"),
                Operator::Exists => write!(out, "{comma}{key}"),
                Operator::DoesNotExist => write!(out, "{comma}!{key}"),
                Operator::GreaterThan => write!(out, "{comma}{key}>{values}"),
                Operator::LessThan => write!(out, "{comma}{key}<{values}"),
            }?;
        }
        Ok(())
    }
}

const SYMBOLS: [char; 7] = ['=', '!', '(', ')', ',', '>', '<'];
const BLANKS: [char; 4] = [' ', '\t', '\r', '\n'];

fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_start_matches(BLANKS);
        let length = match text.find(|c| SYMBOLS.contains(&c) || BLANKS.contains(&c)) {
            Some(0) if text.starts_with("==") || text.starts_with("!=") => 2,
            Some(end) => end.max(1),
            None => text.len(),
        };
        let token;
        (token, text) = text.split_at(length);
        (!token.is_empty()).then_some(token)
    })
}

fn read_requirement<'a>(
    tokens: &mut Peekable<impl Iterator<Item = &'a str>>,
) -> Result<Requirement, SelectorError> {
    let is_word = |token: &&str| !token.starts_with(SYMBOLS);
    let negated = tokens.next_if_eq(&"!").is_some();
    let key = tokens
        .next_if(is_word)
        .ok_or_else(|| unexpected(tokens.peek().copied(), "identifier"))?
        .to_owned();
    if negated || matches!(tokens.peek(), None | Some(&",")) {
        return Requirement::new(
            key,
            if negated {
                Operator::DoesNotExist
            } else {
                Operator::Exists
            },
            Vec::new(),
        );
    }

    let operator = match tokens.next() {
        Some("=" | "==") => Operator::Equals,
        Some("!=") => Operator::NotEquals,
        Some("in") => Operator::In,
        Some("notin") => Operator::NotIn,
        Some(">") => Operator::GreaterThan,
        Some("<") => Operator::LessThan,
        other => return Err(unexpected(other, "in, notin, =, ==, !=, gt, lt")),
    };
    if !matches!(operator, Operator::In | Operator::NotIn) {
        return Requirement::new(
            key,
            operator,
            vec![tokens.next_if(is_word).unwrap_or_default().to_owned()],
        );
    }

    tokens
        .next_if_eq(&"(")
        .ok_or_else(|| unexpected(tokens.peek().copied(), "'('"))?;
    let mut values = Vec::new();
    loop {
        values.push(tokens.next_if(is_word).unwrap_or_default().to_owned());
        match tokens.next() {
            Some(",") => {}
            Some(")") => return Requirement::new(key, operator, values),
            other => return Err(unexpected(other, "',' or ')'")),
        }
    }
}

fn unexpected(found: Option<&str>, expected: &str) -> SelectorError {
    SelectorError(format!(
        "found '{}', expected: {expected}",
        found.unwrap_or_default()
    ))
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use super::*;

    #[test]
    fn text_selects_and_prints_back() {
        let labels = json!({"env": "prod", "size": "3", "empty": ""});
        let cases = [
            ("", true),
            (" env == prod , size", true),
            ("env!=prod", false),
            ("tier!=web,!tier", true),
            ("env in (dev, prod)", true),
            ("env notin (prod)", false),
            ("empty=,empty in ()", true),
            ("size>2,size<4", true),
            ("env>2", false),
        ];
        for (text, want) in cases {
            let selector = LabelSelector::parse(text).unwrap();
            assert_eq!(selector.matches_value(&labels), want, "{text}");
            assert_eq!(LabelSelector::parse(&selector.to_string()), Ok(selector));
        }
    }

    #[test]
    fn malformed_text_is_refused() {
        for text in [
            "env in prod",
            "env=a b",
            "a/b/c=d",
            "a,",
            ",a",
            "!a=b",
            "a in (b",
            "a>b",
            "=",
            "a=é",
        ] {
            assert!(LabelSelector::parse(text).is_err(), "{text}");
        }
    }
}
