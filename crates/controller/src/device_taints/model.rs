//! ResourceSlices and DeviceTaintRules, and when their taints evict a claim's pods.

use std::sync::Arc;

use serde::Deserialize;
use skiff_devices::{AllocatedDevice, SliceSpec, TaintRuleSpec};
use skiff_runtime::{Condition, Informer, Key, Meta, NoAnnotations, Resource, Term, Time};

use crate::manager::watched;
use crate::model::{Pod, ResourceClaim};

#[derive(Deserialize)]
pub(super) struct Slice {
    metadata: Meta,
    pub(super) spec: SliceSpec,
}

impl Slice {
    /// With a `NoExecute` taint.
    pub(super) const EVICTING: Term = Term::Is("evicting");

    pub(super) fn evicts(&self) -> bool {
        self.spec
            .device_taints()
            .any(|(_, taints)| taints.iter().any(|it| it.evicts()))
    }

    pub(super) fn pool(&self) -> Key {
        let (driver, pool) = self.spec.pool();
        Key::new(driver.clone(), pool.clone())
    }
}

watched!(
    Slice,
    NoAnnotations,
    Resource::new("resource.k8s.io/v1", "ResourceSlice", "resourceslices"),
    terms: |slice: &Slice| {
        let evicting = slice.evicts().then_some(Slice::EVICTING);
        evicting.into_iter().chain([Term::Refers("pool", slice.pool())]).collect()
    },
);

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Rule {
    pub(super) metadata: Meta,
    pub(super) spec: TaintRuleSpec,
    pub(super) status: RuleStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct RuleStatus {
    pub(super) conditions: Vec<Condition>,
}

impl Rule {
    pub(super) fn selects(&self, device: &AllocatedDevice) -> bool {
        self.spec
            .selects(&device.driver, &device.pool, &device.device)
    }

    /// As if its effect were `NoExecute`.
    pub(super) fn eviction_time(&self, claim: &ResourceClaim) -> Option<Time> {
        let selected = devices_of(claim).filter(|device| self.selects(device));
        selected
            .filter_map(|device| device.eviction_time(&self.spec.taint))
            .min()
            .map(Time)
    }
}

watched!(
    Rule,
    NoAnnotations,
    Resource::new("resource.k8s.io/v1", "DeviceTaintRule", "devicetaintrules"),
);

/// The caches that say which pods have tainted devices.
#[derive(Clone)]
pub(super) struct Caches {
    pub(super) pods: Informer<Pod>,
    pub(super) claims: Informer<ResourceClaim>,
    pub(super) slices: Informer<Slice>,
    /// If the release has rules.
    pub(super) rules: Option<Informer<Rule>>,
}

pub(super) fn devices_of(claim: &ResourceClaim) -> impl Iterator<Item = &AllocatedDevice> {
    claim
        .status
        .allocation
        .iter()
        .flat_map(|it| &it.devices.results)
}

impl Caches {
    pub(super) async fn synced(&self) {
        self.pods.synced().await;
        self.claims.synced().await;
        self.slices.synced().await;
        if let Some(rules) = &self.rules {
            rules.synced().await;
        }
    }

    pub(super) fn evicting_rules(&self) -> Vec<Arc<Rule>> {
        let all = self.rules.iter().flat_map(Informer::all);
        all.filter(|rule| rule.spec.taint.evicts()).collect()
    }

    /// Whether any taint in the cluster evicts.
    pub(super) fn has_evicting_taints(&self) -> bool {
        self.slices.count(&Slice::EVICTING) > 0 || !self.evicting_rules().is_empty()
    }

    /// Those of the pool's newest generation.
    pub(super) fn current_slices(&self, pool: Key) -> Vec<Arc<Slice>> {
        let mut slices = self.slices.find(&Term::Refers("pool", pool));
        let newest = slices.iter().map(|it| it.spec.generation()).max();
        slices.retain(|it| Some(it.spec.generation()) == newest);
        slices
    }

    /// The running pods for which the claim is reserved.
    pub(super) fn users_of(&self, claim: &ResourceClaim) -> Vec<Arc<Pod>> {
        let mut pods = self.pods.find(&Pod::using_devices(claim.metadata.key()));
        pods.retain(|pod| is_running_with(pod, claim));
        pods
    }

    /// The running pods that have a device which `is_concerned` picks.
    pub(super) fn users_of_any(
        &self,
        is_concerned: impl Fn(&AllocatedDevice) -> bool,
    ) -> Vec<Arc<Pod>> {
        let claims = self.claims.all();
        let concerned = claims
            .iter()
            .filter(|claim| devices_of(claim).any(&is_concerned));
        concerned.flat_map(|claim| self.users_of(claim)).collect()
    }

    /// The claims that are reserved for a running pod.
    pub(super) fn claims_of(&self, pod: &Pod) -> Vec<Arc<ResourceClaim>> {
        let names = pod.devices.iter().filter_map(|used| used.claim.clone());
        names
            .filter_map(|name| {
                self.claims
                    .get(&Key::new(pod.metadata.namespace.clone(), name))
            })
            .filter(|claim| is_running_with(pod, claim))
            .collect()
    }

    /// By the taints that the drivers have published.
    pub(super) fn eviction_time(&self, claim: &ResourceClaim) -> Option<Time> {
        let mut times = Vec::new();
        for device in devices_of(claim) {
            for slice in self.current_slices(Key::new(device.driver.clone(), device.pool.clone())) {
                let own = slice
                    .spec
                    .device_taints()
                    .filter(|(name, _)| **name == *device.device);
                let evicting = own
                    .flat_map(|(_, taints)| taints)
                    .filter(|taint| taint.evicts());
                times.extend(evicting.filter_map(|taint| device.eviction_time(taint)));
            }
        }
        times.into_iter().min().map(Time)
    }
}

fn is_running_with(pod: &Pod, claim: &ResourceClaim) -> bool {
    let group = pod.devices.first().and_then(|used| used.group.as_ref());
    let is_reserved = (claim.status.reserved_for.iter())
        .any(|it| it.uid == pod.metadata.uid || it.is_pod_group() && Some(&it.name) == group);
    is_reserved && pod.node.is_some() && !pod.metadata.is_deleting()
}
