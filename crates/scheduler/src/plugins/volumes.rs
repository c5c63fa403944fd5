//! Whether a pod's claims can be served on a node, and with which volumes.

use std::sync::Arc;

use skiff_release::{Gate, Release};
use skiff_runtime::{Key, Text};

use super::simulation::{Report, Simulation, passes};
use super::{Reason, attachments};
use crate::model::{Claim, Class, Node, Pod, Volume, ZONE_LABEL};
use crate::snapshot::{Binding, Storage};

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
        pod: &'a Pod,
        storage: &'a Storage,
        release: Release,
    ) -> Result<Self, String> {
        let mut volumes = Self {
            pod,
            storage,
            bound: Vec::new(),
            unbound: Vec::new(),
            exclusive: Vec::new(),
            required_drivers: Vec::new(),
        };
        if release.on(Gate::VolumeLimitScaling) {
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
                _ => return Err("pod has unbound immediate PersistentVolumeClaims".into()),
            }
        }

        volumes.unbound.sort_by_key(|unbound| unbound.claim.size());
        missing_volume.map_or(Ok(volumes), |name| {
            Err(format!("persistentvolume {name:?} not found"))
        })
    }

    pub(super) fn pass(&self, simulation: Simulation<'_>, report: Report<'_, 'a>) -> bool {
        if self.bound.is_empty() && self.unbound.is_empty() {
            return true;
        }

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

        let node = simulation.candidate.node;

        if self.exclusive.iter().any(is_in_use) {
            report(Reason::ClaimInUse);
            return false;
        }

        let is_missing = |driver: &&str| {
            let csi_node = self.storage.nodes.get(&node.metadata.name);
            csi_node.is_none_or(|csi_node| !csi_node.has_driver(driver))
        };
        if let Some(driver) = self.required_drivers.iter().copied().find(is_missing) {
            report(Reason::NoDriver(driver));
            return false;
        }
        if attachments::exceed_limit(self.pod, simulation, self.storage) {
            report(Reason::VolumeCount);
            return false;
        }

        // These two are one plugin in Kubernetes, so a node can be reported for both.
        let is_out_of_reach = self
            .bound
            .iter()
            .any(|volume| !volume.is_reachable_from(node));
        let bound_pass = passes(is_out_of_reach.then_some(Reason::VolumeAffinity), report);

        let unbound_pass = passes(self.bindings(node).err(), report);
        if !bound_pass || !unbound_pass {
            return false;
        }

        let is_in_other_zone = self.bound.iter().any(|volume| !shares_zone(volume, node));
        passes(is_in_other_zone.then_some(Reason::VolumeZone), report)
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
            claim,
            class,
            selected_node,
            ..
        } = unbound;
        if selected_node.is_some_and(|name| *name != node.metadata.name)
            || !class.provisions_for(node)
        {
            return Err(Reason::NoVolume);
        }

        let is_tracked = self
            .storage
            .drivers
            .get(&class.provisioner)
            .is_some_and(|it| it.spec.storage_capacity);
        let mut capacities = self.storage.capacities.under(&class.metadata.name);
        if is_tracked && !capacities.any(|(_, capacity)| capacity.has_room(claim, node)) {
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
