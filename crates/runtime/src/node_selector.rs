//! A required node affinity, as pods and volumes state it.

use serde::Deserialize;
use skiff_meta::{Operator, Requirement};

use crate::Meta;

/// Terms of which one must hold.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelector {
    node_selector_terms: Vec<NodeTerm>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeTerm {
    match_expressions: Vec<Expression>,
    /// The only field allowed is `metadata.name`.
    match_fields: Vec<Expression>,
}

impl NodeSelector {
    /// Whether it picks the node. An empty term picks none.
    pub fn matches<A>(&self, node: &Meta<A>) -> bool {
        self.node_selector_terms.iter().any(|NodeTerm { match_expressions, match_fields }| {
            let labels = match_expressions.iter().map(|Expression(rule)| (rule, node.labels.get(&rule.key)));
            let mut rules =
                labels.chain(match_fields.iter().map(|Expression(rule)| (rule, Some(&*node.name)))).peekable();
            rules.peek().is_some() && rules.all(|(rule, value)| rule.matches(value))
        })
    }

    /// The one node that it names, as the pods of a DaemonSet do.
    pub fn named_node(&self) -> Option<&str> {
        let Expression(rule) = self.node_selector_terms.iter().flat_map(|term| &term.match_fields).next()?;
        rule.values.first().filter(|_| rule.operator == Operator::In).map(String::as_str)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Written")]
struct Expression(Requirement);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    key: String,
    operator: String,
    values: Vec<String>,
}

const OPERATORS: [(&str, Operator); 6] = [
    ("In", Operator::In),
    ("NotIn", Operator::NotIn),
    ("Exists", Operator::Exists),
    ("DoesNotExist", Operator::DoesNotExist),
    ("Gt", Operator::GreaterThan),
    ("Lt", Operator::LessThan),
];

impl From<Written> for Expression {
    fn from(Written { key, operator, values }: Written) -> Self {
        Self(match OPERATORS.iter().find(|(name, _)| *name == operator) {
            Some(&(_, operator)) => Requirement { key, operator, values },
            None => Requirement { key, operator: Operator::In, values: Vec::new() },
        })
    }
}
