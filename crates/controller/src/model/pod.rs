//! Pods, reduced to what the controllers decide on.

use std::sync::Arc;

use serde::Deserialize;
use skiff_rules::taints::Toleration;
use skiff_runtime::resources::PODS;
use skiff_runtime::{ConditionStatus, Key, Meta, Term, Text, Time};

use crate::manager::watched;
use crate::{matching, ownership};

pub(crate) const DISRUPTION_TARGET: &str = "DisruptionTarget";

pub(crate) struct Pod {
    pub(crate) metadata: Meta<PodAnnotations>,
    pub(crate) node: Option<Text>,
    /// The node that an unbound pod's affinity names.
    pub(crate) pinned_to: Option<Text>,
    pub(crate) phase: Phase,
    /// `None` while it is not ready.
    pub(crate) ready_since: Option<Time>,
    /// Since when somebody other than its kubelet has marked it for removal.
    pub(crate) disruption_target_since: Option<Time>,
    /// Of the container that restarted most.
    pub(crate) restarts: u32,
    pub(crate) total_restarts: u32,
    pub(crate) addresses: Box<[Text]>,
    /// Its hostname and subdomain.
    pub(crate) host: Option<Box<(Text, Text)>>,
    pub(crate) named_ports: Box<[Port]>,
    pub(crate) claims: Box<[PodVolumeClaim]>,
    pub(crate) devices: Box<[PodResourceClaim]>,
    pub(crate) tolerations: Arc<[Toleration]>,
    /// Once it has ended or is being deleted.
    pub(crate) termination: Option<Box<Termination>>,
}

#[derive(Default, Deserialize)]
pub(crate) struct PodAnnotations {
    #[serde(rename = "controller.kubernetes.io/pod-deletion-cost")]
    deletion_cost: Option<Box<str>>,
    #[serde(rename = "batch.kubernetes.io/job-completion-index")]
    pub(crate) index: Option<Box<str>>,
    #[serde(rename = "batch.kubernetes.io/job-index-failure-count")]
    pub(crate) index_failures: Option<Box<str>>,
    #[serde(rename = "batch.kubernetes.io/job-index-ignored-failure-count")]
    pub(crate) ignored_index_failures: Option<Box<str>>,
}

/// The first three are in the order in which surplus pods are deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(crate) enum Phase {
    #[default]
    Pending,
    Unknown,
    Running,
    Succeeded,
    Failed,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Port {
    pub(crate) name: Box<str>,
    pub(crate) protocol: Box<str>,
    pub(crate) container_port: i32,
}

pub(crate) struct PodVolumeClaim {
    pub(crate) name: Text,
    /// The volume's name, if the claim is to be made from its template.
    pub(crate) ephemeral: Option<Box<str>>,
}

/// An entry of `spec.resourceClaims`, or of the status that goes with it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct PodResourceClaim {
    #[serde(rename = "name")]
    pub(crate) entry: Text,
    /// As given, or as made from the template.
    #[serde(rename = "resourceClaimName")]
    pub(crate) claim: Option<Text>,
    #[serde(rename = "resourceClaimTemplateName")]
    pub(crate) template: Option<Text>,
    /// The pod's PodGroup, which may have the same entry.
    #[serde(skip)]
    pub(crate) group: Option<Text>,
}

pub(crate) struct Termination {
    pub(crate) time: Time,
    pub(crate) evicted: bool,
    /// By container name.
    pub(crate) exit_codes: Vec<(Box<str>, i32)>,
    pub(crate) conditions: Vec<(Box<str>, ConditionStatus)>,
}

impl Pod {
    pub(crate) const ENDED: Term = Term::Is("ended");

    pub(crate) fn using_claim(claim: Key) -> Term {
        Term::Refers("claim", claim)
    }

    pub(crate) fn using_devices(claim: Key) -> Term {
        Term::Refers("devices", claim)
    }

    /// With ResourceClaims, and in this PodGroup.
    pub(crate) fn claiming_in_group(group: Key) -> Term {
        Term::Refers("claiming group", group)
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Whether it counts as a replica.
    pub(crate) fn is_active(&self) -> bool {
        !self.has_ended() && !self.metadata.is_deleting()
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.ready_since.is_some()
    }

    /// When it will have been ready for `min_ready_seconds`, if that is still to come. Without a
    /// wait, a node's clock that runs ahead does not matter.
    pub(crate) fn available_at(&self, min_ready_seconds: i64, now: Time) -> Option<Time> {
        self.ready_since
            .map(|since| since.plus(min_ready_seconds))
            .filter(|due| min_ready_seconds > 0 && *due > now)
    }

    pub(crate) fn is_available(&self, min_ready_seconds: i64, now: Time) -> bool {
        self.is_ready() && self.available_at(min_ready_seconds, now).is_none()
    }

    pub(crate) fn deletion_cost(&self) -> i32 {
        self.metadata
            .annotations
            .deletion_cost
            .as_deref()
            .and_then(|cost| cost.parse().ok())
            .unwrap_or(0)
    }

    pub(crate) fn claim_keys(&self) -> Vec<Key> {
        self.claims
            .iter()
            .map(|claim| Key::new(self.metadata.namespace.clone(), claim.name.clone()))
            .collect()
    }
}

watched!(Pod, PodAnnotations, PODS, terms: pod_terms);

fn pod_terms(pod: &Pod) -> Vec<Term> {
    let mut terms = ownership::child_terms(&pod.metadata);
    terms.extend(matching::label_terms(&pod.metadata));
    terms.extend(pod.node.clone().map(Term::Node));
    terms.extend(pod.claim_keys().into_iter().map(Pod::using_claim));
    let devices = pod.devices.iter().filter_map(|used| used.claim.clone());
    terms.extend(
        devices.map(|name| Pod::using_devices(Key::new(pod.metadata.namespace.clone(), name))),
    );
    let group = pod.devices.first().and_then(|used| used.group.clone());
    terms.extend(
        group.map(|name| Pod::claiming_in_group(Key::new(pod.metadata.namespace.clone(), name))),
    );
    terms.extend(pod.has_ended().then_some(Pod::ENDED));
    terms
}
