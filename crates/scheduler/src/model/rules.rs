//! A pod's rules about where it runs: node selector, affinities and spread.

use serde::Deserialize;
use skiff_meta::{Operator, Requirement};
use skiff_runtime::{Labels, Selector};

use super::Node;

#[derive(PartialEq)]
pub(crate) struct Rules {
    node_selector: Option<Labels>,
    /// One of them must match.
    required_nodes: Option<Vec<NodeTerm>>,
    pub(crate) preferred_nodes: Vec<PreferredTerm>,
    pub(crate) pod_affinity: Vec<PodTerm>,
    pub(crate) pod_anti_affinity: Vec<PodTerm>,
    /// Only those with `DoNotSchedule`.
    pub(crate) spread: Vec<Spread>,
}

impl Rules {
    pub(super) const NONE: Self = Self {
        node_selector: None,
        required_nodes: None,
        preferred_nodes: Vec::new(),
        pod_affinity: Vec::new(),
        pod_anti_affinity: Vec::new(),
        spread: Vec::new(),
    };

    pub(super) fn gather(node_selector: Labels, affinity: Affinity, mut spread: Vec<Spread>) -> Option<Box<Self>> {
        spread.retain(|rule| &*rule.when_unsatisfiable == "DoNotSchedule");
        let rules = Self {
            node_selector: Some(node_selector).filter(|labels| *labels != Labels::default()),
            required_nodes: affinity.node_affinity.required.map(|required| required.node_selector_terms),
            preferred_nodes: affinity.node_affinity.preferred,
            pod_affinity: affinity.pod_affinity.required,
            pod_anti_affinity: affinity.pod_anti_affinity.required,
            spread,
        };
        (rules != Self::NONE).then(|| Box::new(rules))
    }

    /// Whether the node meets the node selector and the required node affinity.
    pub(crate) fn accepts(&self, node: &Node) -> bool {
        self.node_selector.as_ref().is_none_or(|wanted| node.metadata.labels.contains_all(wanted))
            && self.required_nodes.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(node)))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Affinity {
    node_affinity: NodeAffinity,
    pod_affinity: PodAffinity,
    pod_anti_affinity: PodAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<NodeSelector>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<PreferredTerm>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeSelector {
    node_selector_terms: Vec<NodeTerm>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<PodTerm>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct PreferredTerm {
    pub(crate) weight: i32,
    pub(crate) preference: NodeTerm,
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
            && labels.iter().all(|Expression(rule)| rule.matches(node.metadata.labels.get(&rule.key)))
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

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodTerm {
    /// The server has already folded `matchLabelKeys` into it.
    pub(crate) label_selector: Selector,
    pub(crate) topology_key: Box<str>,
    namespaces: Vec<Box<str>>,
    namespace_selector: Selector,
}

impl PodTerm {
    /// Whether a term of a pod in `home` looks into a namespace.
    pub(crate) fn covers(&self, home: &str, namespace: &str, labels: Option<&Labels>) -> bool {
        if self.namespaces.is_empty() && self.namespace_selector.0.is_none() {
            return namespace == home;
        }
        self.namespaces.iter().any(|named| **named == *namespace)
            || self.namespace_selector.matches(labels.unwrap_or(&Labels::default()))
    }
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spread {
    pub(crate) topology_key: Box<str>,
    pub(crate) max_skew: i32,
    pub(crate) min_domains: usize,
    pub(crate) match_label_keys: Vec<Box<str>>,
    pub(crate) node_affinity_policy: Box<str>,
    pub(crate) node_taints_policy: Box<str>,
    label_selector: Selector,
    when_unsatisfiable: Box<str>,
}

impl Spread {
    /// Here, unlike elsewhere, an empty selector picks nothing.
    pub(crate) fn picks(&self, labels: &Labels) -> bool {
        self.label_selector.0.as_ref().is_some_and(|selector| !selector.is_empty())
            && self.label_selector.matches(labels)
    }
}
