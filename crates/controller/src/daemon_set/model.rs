//! DaemonSets, the nodes that they want, and the pods that they put there.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skiff_release::Release;
use skiff_rules::taints::Toleration;
use skiff_runtime::resources::DAEMON_SETS;
use skiff_runtime::{Labels, Meta, Selector, Term, Text};

use crate::history::{HasRevisions, REVISION_LABEL};
use crate::manager::watched;
use crate::matching::Selects;
use crate::model::{
    Affinity, Annotations, NOT_READY_TAINT, Node, Pod, Template, UNREACHABLE, UpdateStrategy,
};
use crate::pod_control::{self, take_list};

const GENERATION: &str = "deprecated.daemonset.template.generation";
const GENERATION_LABEL: &str = "pod-template-generation";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct DaemonSet {
    pub(super) metadata: Meta<Annotations>,
    pub(super) spec: Spec,
    pub(super) status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) min_ready_seconds: i64,
    pub(super) revision_history_limit: usize,
    pub(super) update_strategy: UpdateStrategy,
    selector: Selector,
    template: Template,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub(super) observed_generation: i64,
    pub(super) desired_number_scheduled: i64,
    pub(super) current_number_scheduled: i64,
    pub(super) updated_number_scheduled: i64,
    pub(super) number_misscheduled: i64,
    pub(super) number_ready: i64,
    pub(super) number_available: i64,
    pub(super) number_unavailable: i64,
    pub(super) collision_count: Option<u32>,
}

watched!(DaemonSet, Annotations, DAEMON_SETS, terms: daemon_set_terms);

fn daemon_set_terms(set: &DaemonSet) -> Vec<Term> {
    vec![set.selector_term()]
}

impl Selects for DaemonSet {
    fn selector(&self) -> &Selector {
        &self.spec.selector
    }
}

impl HasRevisions for DaemonSet {
    const HASH_LABEL: &str = REVISION_LABEL;

    fn template(&self) -> &Template {
        &self.spec.template
    }

    fn collisions(&self) -> u32 {
        self.status.collision_count.unwrap_or(0)
    }
}

impl DaemonSet {
    pub(super) fn is_updated(&self, pod: &Pod, hash: &str) -> bool {
        let labels = &pod.metadata.labels;
        let generation = self.metadata.annotations.get(GENERATION);
        labels.get(REVISION_LABEL) == Some(hash)
            || generation.is_some_and(|it| labels.get(GENERATION_LABEL) == Some(it))
    }

    pub(super) fn placement(&self, release: Release) -> Placement {
        let mut placement: Placement = self.spec.template.spec();
        placement.tolerations.retain(|it| it.works_in(release));

        let implied = implied_tolerations(placement.host_network);
        placement.tolerations.extend(
            implied
                .into_iter()
                .filter_map(|it| skiff_runtime::from_serde(&it).ok()),
        );
        placement
    }

    /// The scheduler binds it; its affinity leaves one node to choose.
    pub(super) fn pod(&self, hash: &str, node: &str) -> Value {
        let mut pod = pod_control::pod_from_template(self, &self.spec.template);
        pod["metadata"]["labels"][REVISION_LABEL] = json!(hash);
        if let Some(generation) = self.metadata.annotations.get(GENERATION) {
            pod["metadata"]["labels"][GENERATION_LABEL] = json!(generation);
        }

        let spec = &mut pod["spec"];
        let mut tolerations = take_list(&mut spec["tolerations"]);
        for implied in implied_tolerations(spec["hostNetwork"] == true) {
            match tolerations.iter_mut().find(|given| {
                ["key", "operator", "effect"]
                    .iter()
                    .all(|field| given[field] == implied[field])
            }) {
                Some(given) => *given = implied,
                None => tolerations.push(implied),
            }
        }

        spec["tolerations"] = tolerations.into();
        let term =
            json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
        spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
            json!({"nodeSelectorTerms": [term]});
        pod
    }
}

/// Kubernetes adds these to every daemon pod, so that it runs on a node that is cordoned or in
/// trouble.
fn implied_tolerations(host_network: bool) -> Vec<Value> {
    let toleration =
        |key: &str, effect| json!({"key": key, "operator": "Exists", "effect": effect});
    let states = [
        "disk-pressure",
        "memory-pressure",
        "pid-pressure",
        "unschedulable",
    ]
    .into_iter();
    let states = states.chain(host_network.then_some("network-unavailable"));

    let no_schedule =
        states.map(|state| toleration(&format!("node.kubernetes.io/{state}"), "NoSchedule"));
    [NOT_READY_TAINT, UNREACHABLE]
        .map(|key| toleration(key, "NoExecute"))
        .into_iter()
        .chain(no_schedule)
        .collect()
}

/// The part of a pod's spec that says where it may run.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Placement {
    node_name: Option<Text>,
    node_selector: Labels,
    affinity: Affinity,
    tolerations: Vec<Toleration>,
    host_network: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Eligibility {
    ShouldRun,
    /// A pod that is there may stay.
    MayKeepRunning,
    MustNotRun,
}

impl Placement {
    pub(super) fn eligibility(&self, node: &Node) -> Eligibility {
        let is_chosen = self
            .node_name
            .as_ref()
            .is_none_or(|name| *name == node.metadata.name)
            && node.metadata.labels.contains_all(&self.node_selector)
            && self
                .affinity
                .node_affinity
                .required
                .as_ref()
                .is_none_or(|required| required.matches(&node.metadata));

        let has_untolerated_taint = |effect| {
            node.spec
                .taints
                .iter()
                .any(|taint| &*taint.effect == effect && !taint.is_tolerated(&self.tolerations))
        };

        if !is_chosen || has_untolerated_taint("NoExecute") {
            Eligibility::MustNotRun
        } else if has_untolerated_taint("NoSchedule") {
            Eligibility::MayKeepRunning
        } else {
            Eligibility::ShouldRun
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    #[test]
    fn a_node_fits_by_its_labels_and_taints() {
        let taint = |key: &str, effect| json!([{"key": key, "effect": effect}]);
        let cores = |operator| {
            let terms = json!([{"matchExpressions": [{"key": "cores", "operator": operator, "values": ["4"]}]}]);
            json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}})
        };

        let no_network = taint("node.kubernetes.io/network-unavailable", "NoSchedule");
        for (spec, taints, expected) in [
            (
                json!({}),
                taint(UNREACHABLE, "NoExecute"),
                Eligibility::ShouldRun,
            ),
            (
                json!({}),
                taint("mine", "PreferNoSchedule"),
                Eligibility::ShouldRun,
            ),
            (
                json!({}),
                taint("mine", "NoExecute"),
                Eligibility::MustNotRun,
            ),
            (json!({}), no_network.clone(), Eligibility::MayKeepRunning),
            (
                json!({"hostNetwork": true}),
                no_network,
                Eligibility::ShouldRun,
            ),
            (
                json!({"nodeName": "other"}),
                json!([]),
                Eligibility::MustNotRun,
            ),
            (
                json!({"nodeSelector": {"gpu": "yes"}}),
                json!([]),
                Eligibility::MustNotRun,
            ),
            (cores("Gt"), json!([]), Eligibility::ShouldRun),
            (cores("Lt"), json!([]), Eligibility::MustNotRun),
        ] {
            let set: DaemonSet = fixture(json!({}), json!({"spec": {"template": {"spec": spec}}}));
            let node = fixture(
                json!({"metadata": {"labels": {"cores": "8"}}}),
                json!({"spec": {"taints": taints}}),
            );
            assert_eq!(
                set.placement(Release::default()).eligibility(&node),
                expected,
                "{spec} {taints}"
            );
        }
    }
}
