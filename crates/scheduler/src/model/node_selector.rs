//! Selectors of nodes, as pods and volumes have them.

use std::collections::BTreeSet;

use serde::Deserialize;
use skiff_meta::{Operator, Requirement};

use super::Node;

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NodeSelector {
    node_selector_terms: Vec<NodeTerm>,
}

impl NodeSelector {
    pub(crate) fn matches(&self, node: &Node) -> bool {
        self.node_selector_terms.iter().any(|term| term.matches(node))
    }

    /// The only nodes that can match, if every term names some, as that of a DaemonSet's pod does.
    pub(crate) fn names(&self) -> Option<BTreeSet<&str>> {
        let mut names = None::<BTreeSet<_>>;
        for term in &self.node_selector_terms {
            let lists = term.match_fields.iter().filter(|Expression(rule)| rule.operator == Operator::In);
            let sets = lists.map(|Expression(rule)| rule.values.iter().map(String::as_str).collect::<BTreeSet<_>>());
            names.get_or_insert_default().extend(sets.reduce(|some, others| &some & &others)?);
        }
        names
    }
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NodeTerm {
    match_expressions: Vec<Expression>,
    /// The only field allowed is `metadata.name`.
    match_fields: Vec<Expression>,
}

impl NodeTerm {
    /// An empty term matches nothing.
    pub(crate) fn matches(&self, node: &Node) -> bool {
        let Self { match_expressions: labels, match_fields: fields } = self;
        !(labels.is_empty() && fields.is_empty())
            && labels.iter().all(|Expression(rule)| rule.matches(node.label(&rule.key)))
            && fields.iter().all(|Expression(rule)| rule.matches(Some(&node.metadata.name)))
    }
}

#[derive(PartialEq, Deserialize)]
#[serde(from = "WireExpression")]
struct Expression(Requirement);

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireExpression {
    key: String,
    operator: String,
    values: Vec<String>,
}

impl From<WireExpression> for Expression {
    fn from(WireExpression { key, operator, values }: WireExpression) -> Self {
        let (operator, values) = match operator.as_str() {
            "In" => (Operator::In, values),
            "NotIn" => (Operator::NotIn, values),
            "Exists" => (Operator::Exists, values),
            "DoesNotExist" => (Operator::DoesNotExist, values),
            "Gt" => (Operator::GreaterThan, values),
            "Lt" => (Operator::LessThan, values),
            _ => (Operator::In, Vec::new()),
        };
        Self(Requirement { key, operator, values })
    }
}
