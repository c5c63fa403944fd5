//! A pod's rules about where it runs: node selector, affinities and spread.

use std::sync::Arc;

use serde::Deserialize;
use skiff_meta::{Operator, Requirement};
use skiff_rules::node_affinity::{NodeSelector, NodeTerm};
use skiff_runtime::{Labels, Meta, Selector, Text};

use super::Node;

#[derive(Clone, PartialEq)]
pub(crate) struct Rules {
    node_selector: Option<Labels>,
    pub(crate) required_nodes: Option<NodeSelector>,
    pub(crate) preferred_nodes: Vec<PreferredNodes>,
    /// Pod affinity and anti-affinity, required and preferred.
    pub(crate) terms: Vec<Arc<PodTerm>>,
    /// With `DoNotSchedule`.
    pub(crate) required_spread: Vec<Spread>,
    /// With `ScheduleAnyway`.
    pub(crate) preferred_spread: Vec<Spread>,
}

impl Rules {
    pub(super) const NONE: Self = Self {
        node_selector: None,
        required_nodes: None,
        preferred_nodes: Vec::new(),
        terms: Vec::new(),
        required_spread: Vec::new(),
        preferred_spread: Vec::new(),
    };

    pub(super) fn gather(
        pod: &Meta,
        selector: Labels,
        affinity: Affinity,
        spread: Vec<Spread>,
    ) -> Option<Box<Self>> {
        let mut terms = Vec::new();
        let sides = [
            (affinity.pod_affinity, TermKind::RequiredAffinity, 1),
            (
                affinity.pod_anti_affinity,
                TermKind::RequiredAntiAffinity,
                -1,
            ),
        ];

        for (
            PodAffinity {
                required,
                preferred,
            },
            kind,
            sign,
        ) in sides
        {
            let preferred = preferred.into_iter().map(|it| {
                (
                    it.pod_affinity_term,
                    TermKind::Preferred(sign * i64::from(it.weight)),
                )
            });

            let all = required
                .into_iter()
                .map(|term| (term, kind))
                .chain(preferred);
            for (term, kind) in all {
                let is_local = term.namespaces.is_empty() && term.namespace_selector.0.is_none();
                let namespaces = if is_local {
                    vec![pod.namespace.clone()]
                } else {
                    term.namespaces
                };
                terms.push(Arc::new(PodTerm {
                    kind,
                    namespaces,
                    ..term
                }));
            }
        }

        let spread = spread.into_iter().map(|rule| rule.narrowed_to(&pod.labels));
        let (required_spread, preferred_spread) = spread.partition(Spread::is_required);
        let rules = Self {
            node_selector: Some(selector).filter(|labels| *labels != Labels::default()),
            required_nodes: affinity.node_affinity.required,
            preferred_nodes: affinity.node_affinity.preferred,
            terms,
            required_spread,
            preferred_spread,
        };
        (rules != Self::NONE).then(|| Box::new(rules))
    }

    pub(super) fn with_spread(&self, defaults: &[Spread], selector: &Selector) -> Option<Self> {
        let has_own = !self.required_spread.is_empty() || !self.preferred_spread.is_empty();
        if has_own || selector.0.is_none() {
            return None;
        }

        let selecting = defaults.iter().map(|rule| Spread {
            label_selector: selector.clone(),
            ..rule.clone()
        });
        let (required_spread, preferred_spread) = selecting.partition(Spread::is_required);
        Some(Self {
            required_spread,
            preferred_spread,
            ..self.clone()
        })
    }

    /// Whether the node meets the node selector and the required node affinity.
    pub(crate) fn accepts(&self, node: &Node) -> bool {
        self.node_selector
            .as_ref()
            .is_none_or(|wanted| node.metadata.labels.contains_all(wanted))
            && self
                .required_nodes
                .as_ref()
                .is_none_or(|selector| selector.matches(&node.metadata))
    }

    pub(crate) fn accepts_any_node(&self) -> bool {
        self.node_selector.is_none() && self.required_nodes.is_none()
    }

    pub(crate) fn terms_that(&self, kind: TermKind) -> impl Iterator<Item = &PodTerm> {
        self.terms
            .iter()
            .map(|term| &**term)
            .filter(move |term| term.kind == kind)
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
    preferred: Vec<PreferredNodes>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<PodTerm>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<PreferredPods>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct PreferredNodes {
    pub(crate) weight: i32,
    pub(crate) preference: NodeTerm,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PreferredPods {
    weight: i32,
    pod_affinity_term: PodTerm,
}

/// Whether a term is one of affinity or anti-affinity, and whether it is required.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) enum TermKind {
    #[default]
    RequiredAffinity,
    RequiredAntiAffinity,
    /// With this weight, which is negative for anti-affinity.
    Preferred(i64),
}

#[derive(Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodTerm {
    /// The server has already folded `matchLabelKeys` and `mismatchLabelKeys` into it.
    pub(crate) label_selector: Selector,
    pub(crate) topology_key: Box<str>,
    #[serde(skip)]
    pub(crate) kind: TermKind,
    namespaces: Vec<Text>,
    namespace_selector: Selector,
}

impl PodTerm {
    /// Whether it looks into a namespace that has these labels.
    pub(crate) fn covers(&self, namespace: &str, labels: Option<&Labels>) -> bool {
        self.namespaces.iter().any(|named| **named == *namespace)
            || self
                .namespace_selector
                .matches(labels.unwrap_or(&Labels::default()))
    }
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spread {
    pub(crate) topology_key: Box<str>,
    pub(crate) max_skew: i32,
    pub(crate) min_domains: usize,
    pub(crate) node_affinity_policy: Box<str>,
    pub(crate) node_taints_policy: Box<str>,
    pub(crate) label_selector: Selector,
    match_label_keys: Vec<String>,
    when_unsatisfiable: Box<str>,
}

impl Spread {
    fn is_required(&self) -> bool {
        &*self.when_unsatisfiable == "DoNotSchedule"
    }

    fn narrowed_to(mut self, own: &Labels) -> Self {
        for key in std::mem::take(&mut self.match_label_keys) {
            if let (Some(selector), Some(value)) = (&mut self.label_selector.0, own.get(&key)) {
                selector.requirements.push(Requirement {
                    key,
                    operator: Operator::In,
                    values: vec![value.into()],
                });
            }
        }

        // Here, unlike elsewhere, an empty selector picks nothing.
        self.label_selector
            .0
            .take_if(|selector| selector.is_empty());
        self
    }
}
