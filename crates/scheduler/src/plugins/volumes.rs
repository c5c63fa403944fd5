//! Whether a pod's claims can be served on a node, and with which volumes.

use std::collections::BTreeMap;
use std::sync::Arc;

use skiff_release::Gate;
use skiff_runtime::{Key, Text};

use super::simulation::{Report, Simulation, passes};
use super::subject::Subject;
use super::{Reason, attachments};
use crate::config::{Plugin, Shape};
use crate::model::{Capacity, Claim, Class, Node, Pod, Volume, ZONE_LABEL};
use crate::snapshot::{Binding, Candidate, Storage};

const REGION: &str = "topology.kubernetes.io/region";
/// Each label, with the one that stands in for it on a node.
const ZONE_LABELS: [[&str; 2]; 4] = [
    [ZONE_LABEL, ZONE_LABEL],
    [REGION, REGION],
    ["failure-domain.beta.kubernetes.io/zone", ZONE_LABEL],
    ["failure-domain.beta.kubernetes.io/region", REGION],
];

pub(super) struct Volumes<'a> {
    pod: &'a Pod,
    storage: &'a Storage,
    bound: Vec<&'a Volume>,
    /// Smallest first, so that a small claim does not take the only volume for a large one.
    unbound: Vec<Unbound<'a>>,
    /// Those with `ReadWriteOncePod`.
    exclusive: Vec<&'a Key>,
    required_drivers: Vec<&'a str>,
}

/// A claim that has waited for its first pod.
struct Unbound<'a> {
    claim: &'a Arc<Claim>,
    class: &'a Class,
    selected_node: Option<&'a Text>,
    matching_volumes: Vec<&'a Arc<Volume>>,
}

impl<'a> Unbound<'a> {
    fn new(claim: &'a Arc<Claim>, class: &'a Class, storage: &'a Storage) -> Self {
        let selected_node = storage.selected_node(claim);
        let matching_volumes = if selected_node.is_some() {
            Vec::new()
        } else {
            storage.matching_volumes(claim)
        };

        Self {
            claim,
            class,
            selected_node,
            matching_volumes,
        }
    }
}

impl<'a> Volumes<'a> {
    pub(super) fn pre_filter(
        Subject {
            pod,
            profile,
            snapshot,
        }: Subject<'a>,
    ) -> Result<Self, String> {
        let storage = &snapshot.storage;
        let mut volumes = Self {
            pod,
            storage,
            bound: Vec::new(),
            unbound: Vec::new(),
            exclusive: Vec::new(),
            required_drivers: Vec::new(),
        };

        let reads_claims = |plugin: &Plugin| {
            use Plugin::{NodeVolumeLimits, VolumeBinding, VolumeRestrictions, VolumeZone};
            matches!(
                plugin,
                VolumeRestrictions | NodeVolumeLimits | VolumeBinding | VolumeZone
            )
        };
        if pod.needs.mounts().claims.is_empty()
            || !profile
                .pre_filters
                .iter()
                .chain(&profile.filters)
                .any(reads_claims)
        {
            return Ok(volumes);
        }

        if snapshot.release.on(Gate::VolumeLimitScaling) {
            volumes.required_drivers = attachments::required_drivers(pod, storage);
        }

        let mut missing_volume = None;
        for (key, claim) in usable_claims(pod, storage)? {
            volumes
                .exclusive
                .extend(claim.is_for_one_pod().then_some(key));

            let name = &claim.spec.volume_name;
            match (
                storage.volumes.get(name),
                storage.classes.get(claim.class()),
            ) {
                (Some(volume), _) if claim.is_bound() => volumes.bound.push(volume),
                (None, _) if claim.is_bound() => missing_volume = missing_volume.or(Some(name)),
                (_, Some(class)) if name.is_empty() && class.waits_for_a_pod() => {
                    volumes.unbound.push(Unbound::new(claim, class, storage));
                }
                _ if !profile.pre_filters.contains(&Plugin::VolumeBinding) => {}
                _ => return Err("pod has unbound immediate PersistentVolumeClaims".into()),
            }
        }

        volumes.unbound.sort_by_key(|unbound| unbound.claim.size());
        missing_volume.map_or(Ok(volumes), |name| {
            Err(format!("persistentvolume {name:?} not found"))
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bound.is_empty() && self.unbound.is_empty()
    }

    pub(super) fn restriction(&self, simulation: Simulation<'_>) -> Option<Reason<'a>> {
        let is_in_use = |claim: &&Key| {
            let uses = |other: &Pod| {
                other
                    .needs
                    .mounts()
                    .claims
                    .iter()
                    .any(|mount| mount.claim == **claim)
            };
            self.storage.users(claim) + simulation.count_change(|other| uses(other).into()) > 0
        };
        self.exclusive
            .iter()
            .any(is_in_use)
            .then_some(Reason::ClaimInUse)
    }

    pub(super) fn limit(&self, simulation: Simulation<'_>) -> Option<Reason<'a>> {
        let is_missing = |driver: &&str| {
            let csi_node = self
                .storage
                .nodes
                .get(&simulation.candidate.node.metadata.name);
            csi_node.is_none_or(|csi_node| !csi_node.has_driver(driver))
        };
        if let Some(driver) = self.required_drivers.iter().copied().find(is_missing) {
            return Some(Reason::NoDriver(driver));
        }
        attachments::exceed_limit(self.pod, simulation, self.storage).then_some(Reason::VolumeCount)
    }

    /// A node can be reported for both its bound and its unbound claims.
    pub(super) fn can_bind(&self, node: &Node, report: Report<'_, 'a>) -> bool {
        let is_out_of_reach = self
            .bound
            .iter()
            .any(|volume| !volume.is_reachable_from(node));
        let bound_pass = passes(is_out_of_reach.then_some(Reason::VolumeAffinity), report);
        let unbound_pass = passes(self.bindings(node).err(), report);
        bound_pass && unbound_pass
    }

    pub(super) fn other_zone(&self, node: &Node) -> Option<Reason<'a>> {
        let is_in_other_zone = self.bound.iter().any(|volume| !shares_zone(volume, node));
        is_in_other_zone.then_some(Reason::VolumeZone)
    }

    /// By how much of each class's storage the unbound claims would take.
    pub(super) fn score(&self, shape: &Shape, candidates: &[Candidate<'_>]) -> Vec<i64> {
        let mean = |candidate: &Candidate<'_>| {
            let by_class = self.use_by_class(candidate.node);
            let sum: i64 = by_class
                .values()
                .map(|(used, size)| shape.points(*used, *size))
                .sum();
            let classes = by_class.len() as i64;
            (sum + classes / 2) / classes.max(1)
        };
        candidates
            .iter()
            .filter(|_| !self.unbound.is_empty())
            .map(mean)
            .collect()
    }

    /// What the claims request, and the size of the volumes that they get. Only if they get none,
    /// it is the capacity that the driver has left.
    fn use_by_class(&self, node: &Node) -> BTreeMap<&Text, (i64, i64)> {
        let bindings = self.bindings(node).unwrap_or_default();
        let has_volumes = bindings.iter().any(|binding| binding.volume.is_some());

        let mut by_class = BTreeMap::<_, (i64, i64)>::new();
        for (unbound, Binding { claim, volume }) in self.unbound.iter().zip(&bindings) {
            let left = self.capacity_for(unbound, node).and_then(|it| it.capacity);
            let Some(offered) = volume
                .as_ref()
                .map(|it| it.size())
                .or(left.filter(|_| !has_volumes))
            else {
                continue;
            };

            let (used, size) = by_class.entry(&unbound.class.metadata.name).or_default();
            *used = used.saturating_add(claim.size().0);
            *size = if has_volumes {
                size.saturating_add(offered.0)
            } else {
                offered.0
            };
        }
        by_class
    }

    fn is_tracked(&self, class: &Class) -> bool {
        let driver = self.storage.drivers.get(&class.provisioner);
        driver.is_some_and(|it| it.spec.storage_capacity)
    }

    /// The largest from which the node can have a volume for the claim.
    fn capacity_for(
        &self,
        Unbound { claim, class, .. }: &Unbound<'_>,
        node: &Node,
    ) -> Option<&'a Capacity> {
        let capacities = self.storage.capacities.under(&class.metadata.name);
        capacities
            .map(|(_, capacity)| &**capacity)
            .filter(|capacity| self.is_tracked(class) && capacity.has_room(claim, node))
            .max_by_key(|it| it.capacity)
    }

    /// An existing volume for each unbound claim where there is one, else a new one.
    pub(super) fn bindings(&self, node: &Node) -> Result<Vec<Binding>, Reason<'static>> {
        let mut bindings = Vec::<Binding>::new();
        for unbound in &self.unbound {
            let is_taken = |offer| {
                bindings
                    .iter()
                    .flat_map(|it| &it.volume)
                    .any(|taken| Arc::ptr_eq(taken, offer))
            };
            let volume = unbound
                .matching_volumes
                .iter()
                .copied()
                .find(|offer| offer.is_reachable_from(node) && !is_taken(offer))
                .cloned();

            if volume.is_none() {
                self.check_provisioning(unbound, node)?;
            }

            bindings.push(Binding {
                claim: Arc::clone(unbound.claim),
                volume,
            });
        }

        Ok(bindings)
    }

    /// Whether a new volume can be made for the claim where the node reaches it.
    fn check_provisioning(
        &self,
        unbound: &Unbound<'_>,
        node: &Node,
    ) -> Result<(), Reason<'static>> {
        let Unbound {
            class,
            selected_node,
            ..
        } = unbound;
        if selected_node.is_some_and(|name| *name != node.metadata.name)
            || !class.provisions_for(node)
        {
            return Err(Reason::NoVolume);
        }

        if self.is_tracked(class) && self.capacity_for(unbound, node).is_none() {
            return Err(Reason::NoCapacity);
        }

        Ok(())
    }
}

/// The pod's claims, or why one of them keeps it off every node.
fn usable_claims<'a>(
    pod: &'a Pod,
    storage: &'a Storage,
) -> Result<Vec<(&'a Key, &'a Arc<Claim>)>, String> {
    let mut claims = Vec::new();
    for mount in &pod.needs.mounts().claims {
        let key = &mount.claim;
        let name = &key.name;
        let Some(claim) = storage.claims.get(key) else {
            return Err(if mount.is_ephemeral {
                format!(
                    "waiting for ephemeral volume controller to create the persistentvolumeclaim {name:?}"
                )
            } else {
                format!("persistentvolumeclaim {name:?} not found")
            });
        };

        if claim.is_lost() {
            return Err(format!(
                "persistentvolumeclaim {name:?} bound to non-existent persistentvolume {:?}",
                claim.spec.volume_name
            ));
        }
        if claim.metadata.is_deleting() {
            return Err(format!("persistentvolumeclaim {name:?} is being deleted"));
        }

        let owner = claim.metadata.controller();
        if mount.is_ephemeral && owner.is_none_or(|owner| owner.uid != pod.metadata.uid) {
            return Err(format!(
                "PVC {key} was not created for pod {} (pod is not owner)",
                pod.metadata.key()
            ));
        }

        claims.push((key, claim));
    }

    Ok(claims)
}

/// A node without any zone label is taken to be in a cluster of one zone.
fn shares_zone(volume: &Volume, node: &Node) -> bool {
    let agrees = |[key, successor]: &[&str; 2]| {
        let zones = volume
            .metadata
            .labels
            .get(key)
            .map(|zones| zones.split("__"));
        let own = node.label(key).or_else(|| node.label(successor));
        zones.is_none_or(|mut zones| {
            zones.clone().any(str::is_empty) || zones.any(|zone| Some(zone) == own)
        })
    };
    ZONE_LABELS.iter().all(agrees) || ZONE_LABELS.iter().all(|[key, _]| node.label(key).is_none())
}
