//! A required node affinity, as pods and volumes state it.

use std::collections::BTreeSet;

use serde::Deserialize;
use skiff_meta::{Operator, Requirement};

/// What a selector reads of a node.
pub trait Node {
    /// `metadata.name`.
    fn name(&self) -> &str;

    /// The value of a label.
    fn label(&self, key: &str) -> Option<&str>;
}

/// Terms of which one must hold.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelector {
    node_selector_terms: Vec<NodeTerm>,
}

/// Rules that must all hold.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerm {
    match_expressions: Vec<Expression>,
    /// The only field allowed is `metadata.name`.
    match_fields: Vec<Expression>,
}

impl NodeTerm {
    /// Whether it picks the node. An empty term picks none.
    pub fn matches(&self, node: &impl Node) -> bool {
        let Self {
            match_expressions: labels,
            match_fields: fields,
        } = self;
        !(labels.is_empty() && fields.is_empty())
            && labels
                .iter()
                .all(|Expression(rule)| rule.matches(node.label(&rule.key)))
            && fields
                .iter()
                .all(|Expression(rule)| rule.matches(Some(node.name())))
    }
}

impl NodeSelector {
    /// Whether it picks the node.
    pub fn matches(&self, node: &impl Node) -> bool {
        self.node_selector_terms
            .iter()
            .any(|term| term.matches(node))
    }

    /// The only nodes that can match, if every term names some.
    pub fn names(&self) -> Option<BTreeSet<&str>> {
        let mut names = None::<BTreeSet<_>>;
        for term in &self.node_selector_terms {
            let lists = term
                .match_fields
                .iter()
                .filter(|Expression(rule)| rule.operator == Operator::In);
            let sets = lists.map(|Expression(rule)| {
                rule.values
                    .iter()
                    .map(String::as_str)
                    .collect::<BTreeSet<_>>()
            });
            names
                .get_or_insert_default()
                .extend(sets.reduce(|some, others| &some & &others)?);
        }

        names
    }

    /// The one node that it names, as the pods of a DaemonSet do.
    pub fn named_node(&self) -> Option<&str> {
        let Expression(rule) = self
            .node_selector_terms
            .iter()
            .flat_map(|term| &term.match_fields)
            .next()?;
        rule.values
            .first()
            .filter(|_| rule.operator == Operator::In)
            .map(String::as_str)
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
    fn from(
        Written {
            key,
            operator,
            values,
        }: Written,
    ) -> Self {
        Self(match OPERATORS.iter().find(|(name, _)| *name == operator) {
            Some(&(_, operator)) => Requirement {
                key,
                operator,
                values,
            },
            None => Requirement {
                key,
                operator: Operator::In,
                values: Vec::new(),
            },
        })
    }
}
