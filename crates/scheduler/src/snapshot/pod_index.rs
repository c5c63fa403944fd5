//! Finds placed pods by selector, and the selectors that pick a pod, without a look at all the
//! others.

use std::sync::Arc;

use skiff_chance::HashMap;
use skiff_meta::LabelSelector;
use skiff_runtime::{Key, Labels, Selector, Text};

use super::Slot;
use super::index::{Anchor, Index, anchors_of_labels, anchors_of_selector, edit, set, tally};
use crate::model::{Group, Node, Pod, PodTerm};

/// Pods that no selector can tell apart, as those of one ReplicaSet: a selector is tried once for
/// all of them.
#[derive(PartialEq, Eq, Hash)]
struct PodGroup {
    namespace: Text,
    labels: Labels,
    terminating: bool,
}

/// Where the pods of a group run.
#[derive(Default)]
pub(crate) struct PodCounts {
    pub(crate) by_slot: HashMap<Slot, i64>,
    pub(crate) by_zone: HashMap<Text, i64>,
}

/// Counts by domain, which is a value of a topology key.
pub(crate) type Domains = HashMap<Text, i64>;

#[derive(Default)]
pub(crate) struct PodIndex {
    groups: HashMap<Arc<PodGroup>, PodCounts>,
    groups_by_label: Index<Anchor, Arc<PodGroup>>,
    /// The affinity terms of placed pods, with where those pods are.
    terms: Index<Anchor, Arc<PodTerm>, Domains>,
    /// By namespace and label, then by uid.
    services: Index<(Text, Anchor), Text, Arc<Group>>,
    /// By kind and key.
    controllers: HashMap<(Text, Key), Arc<Group>>,
    pub(crate) namespaces: HashMap<Text, Labels>,
}

impl PodIndex {
    pub(crate) fn picks(&self, term: &PodTerm, pod: &Pod) -> bool {
        self.picks_labels(term, &pod.metadata.namespace, &pod.metadata.labels)
    }

    /// The placed pods that all of the terms pick.
    pub(crate) fn picked_by(&self, terms: &[&PodTerm]) -> Vec<&PodCounts> {
        let picks = |it: &PodGroup| {
            terms
                .iter()
                .all(|term| self.picks_labels(term, &it.namespace, &it.labels))
        };
        terms
            .first()
            .map(|first| self.find(&first.label_selector, picks))
            .unwrap_or_default()
    }

    /// The placed pods that count for spreading.
    pub(crate) fn peers(&self, namespace: &str, selector: &Selector) -> Vec<&PodCounts> {
        self.find(selector, |it| {
            *it.namespace == *namespace && !it.terminating && selector.matches(&it.labels)
        })
    }

    /// The terms of placed pods that pick this one.
    pub(crate) fn terms_picking(&self, pod: &Pod) -> Vec<(&PodTerm, &Domains)> {
        if self.terms.is_empty() {
            return Vec::new();
        }
        let near =
            anchors_of_labels(&pod.metadata.labels).flat_map(|anchor| self.terms.under(&anchor));
        near.map(|(term, domains)| (&**term, domains))
            .filter(|(term, _)| self.picks(term, pod))
            .collect()
    }

    /// Picks the pods that share the pod's controller and all of its Services. It is absent if
    /// there are none.
    pub(crate) fn default_spread_selector(&self, pod: &Pod) -> Selector {
        let namespace = &pod.metadata.namespace;
        let labels = &pod.metadata.labels;
        let near = anchors_of_labels(labels)
            .flat_map(|anchor| self.services.under(&(namespace.clone(), anchor)));
        let services = near
            .map(|(_, service)| service)
            .filter(|service| service.selector.matches(labels));

        let controller = pod
            .metadata
            .controller()
            .filter(|owner| matches!(&*owner.api_version, "v1" | "apps/v1"));
        let controller = controller.map(|it| {
            (
                it.kind.clone(),
                Key::new(namespace.clone(), it.name.clone()),
            )
        });

        let groups = services.chain(controller.and_then(|owner| self.controllers.get(&owner)));
        let requirements = groups
            .flat_map(|group| &group.selector.0)
            .flat_map(|it| it.requirements.clone())
            .collect();
        Selector(Some(LabelSelector { requirements }).filter(|selector| !selector.is_empty()))
    }

    pub(crate) fn set_service(&mut self, service: &Arc<Group>, exists: bool) {
        for anchor in anchors_of_selector(&service.selector, |_| 0) {
            let namespace = service.metadata.namespace.clone();
            let uid = service.metadata.uid.clone();
            self.services
                .set((namespace, anchor), uid, exists.then(|| service.clone()));
        }
    }

    pub(crate) fn set_controller(&mut self, kind: &str, key: Key, controller: Option<Arc<Group>>) {
        set(&mut self.controllers, (kind.into(), key), controller);
    }

    /// Adds a pod, or with a `sign` of -1 takes it out.
    pub(super) fn count(&mut self, pod: &Pod, slot: Slot, node: &Node, sign: i64) {
        let namespace = pod.metadata.namespace.clone();
        let labels = pod.metadata.labels.clone();
        let group = Arc::new(PodGroup {
            namespace,
            labels,
            terminating: pod.metadata.is_deleting(),
        });

        let groups_before = self.groups.len();
        edit(&mut self.groups, group.clone(), |pod_counts| {
            if let Some(zone) = &node.zone {
                tally(&mut pod_counts.by_zone, zone.clone(), sign);
            }
            tally(&mut pod_counts.by_slot, slot, sign)
        });

        if self.groups.len() != groups_before {
            for anchor in anchors_of_labels(&group.labels) {
                self.groups_by_label
                    .set(anchor, group.clone(), (sign > 0).then_some(()));
            }
        }

        for term in &pod.needs.rules().terms {
            let Some(domain) = node.label(&term.topology_key) else {
                continue;
            };
            for anchor in anchors_of_selector(&term.label_selector, |_| 0) {
                self.terms.edit(anchor, |terms| {
                    edit(terms, term.clone(), |counts| {
                        tally(counts, domain.into(), sign)
                    })
                });
            }
        }
    }

    fn picks_labels(&self, term: &PodTerm, namespace: &str, labels: &Labels) -> bool {
        term.label_selector.matches(labels)
            && term.covers(namespace, self.namespaces.get(namespace))
    }

    fn find(&self, selector: &Selector, keep: impl Fn(&PodGroup) -> bool) -> Vec<&PodCounts> {
        let anchors = anchors_of_selector(selector, |anchor| self.groups_by_label.count(anchor));
        let near = anchors
            .iter()
            .flat_map(|anchor| self.groups_by_label.under(anchor));
        near.filter(|(group, ())| keep(group))
            .filter_map(|(group, ())| self.groups.get(group))
            .collect()
    }

    #[cfg(test)]
    pub(super) fn is_empty(&self) -> bool {
        self.groups.is_empty() && self.groups_by_label.is_empty() && self.terms.is_empty()
    }
}
