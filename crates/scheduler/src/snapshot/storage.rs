//! The storage objects, and the bindings that have been decided on but may not show in them yet.

use std::sync::Arc;

use skiff_chance::HashMap;
use skiff_runtime::{Key, Text};

use super::index::{Index, set, tally};
use crate::model::{Attachment, Capacity, Claim, Class, CsiDriver, CsiNode, Node, Volume};

/// How a claim that has waited for a pod gets its volume. Both objects are as they were when that
/// was decided.
#[derive(Clone)]
pub(crate) struct Binding {
    pub(crate) claim: Arc<Claim>,
    /// `None` if one is to be provisioned.
    pub(crate) volume: Option<Arc<Volume>>,
}

#[derive(Default)]
pub(crate) struct Storage {
    pub(crate) claims: HashMap<Key, Arc<Claim>>,
    pub(crate) volumes: HashMap<Text, Arc<Volume>>,
    pub(crate) classes: HashMap<Text, Arc<Class>>,
    pub(crate) drivers: HashMap<Text, Arc<CsiDriver>>,
    pub(crate) nodes: HashMap<Text, Arc<CsiNode>>,
    /// By class.
    pub(crate) capacities: Index<Text, Key, Arc<Capacity>>,
    /// By node.
    pub(crate) attachments: Index<Text, Key, Arc<Attachment>>,
    /// The placed pods that use a claim.
    pub(super) users: HashMap<Key, i64>,
    /// The volumes without a claim, by class.
    unclaimed: Index<Text, Text, Arc<Volume>>,
    /// The others, by claim.
    claimed: Index<Key, Text, Arc<Volume>>,
    /// By claim, then by the uid of the pod that it is for: the node, and the volume if one exists.
    assumed: Index<Key, Text, (Text, Option<Text>)>,
    assumed_volumes: HashMap<Text, i64>,
}

impl Storage {
    pub(crate) fn set_volume(&mut self, volume: &Arc<Volume>, exists: bool) {
        let name = volume.metadata.name.clone();
        let value = exists.then(|| volume.clone());
        set(&mut self.volumes, name.clone(), value.clone());
        match volume.claim() {
            Some(claim) => self.claimed.set(claim, name, value),
            None => self.unclaimed.set(volume.class().clone(), name, value),
        }
    }

    pub(crate) fn users(&self, claim: &Key) -> i64 {
        self.users.get(claim).copied().unwrap_or(0)
    }

    /// The node for which a volume is being provisioned.
    pub(crate) fn selected_node<'a>(&'a self, claim: &'a Claim) -> Option<&'a Text> {
        let assumed_binding = self
            .assumed
            .under(&claim.metadata.key())
            .find(|(_, (_, volume))| volume.is_none());
        claim
            .metadata
            .annotations
            .selected_node
            .as_ref()
            .or(assumed_binding.map(|(_, (node, _))| node))
    }

    /// The volumes that the claim could take, smallest first. One that is meant for it rules out
    /// the others.
    pub(crate) fn matching_volumes(&self, claim: &Claim) -> Vec<&Arc<Volume>> {
        let key = claim.metadata.key();
        let assumed_binding = self
            .assumed
            .under(&key)
            .filter_map(|(_, (_, volume))| self.volumes.get(volume.as_ref()?));
        if let Some(own) = self
            .claimed
            .under(&key)
            .map(|(_, it)| it)
            .chain(assumed_binding)
            .find(|it| it.suits(claim))
        {
            return vec![own];
        }

        let free = self
            .unclaimed
            .under(claim.class())
            .filter(|(name, _)| !self.assumed_volumes.contains_key(*name));
        let mut matching_volumes: Vec<_> = free
            .map(|(_, volume)| volume)
            .filter(|volume| volume.suits(claim))
            .collect();
        matching_volumes.sort_by_key(|volume| (volume.size(), &volume.metadata.name));

        matching_volumes
    }

    /// Keeps other pods from deciding otherwise, or with a `sign` of -1 no longer does.
    pub(crate) fn assume(&mut self, pod: &Text, node: &Text, bindings: &[Binding], sign: i64) {
        for Binding { claim, volume } in bindings {
            let volume = volume.as_ref().map(|volume| volume.metadata.name.clone());
            if let Some(name) = &volume {
                tally(&mut self.assumed_volumes, name.clone(), sign);
            }
            self.assumed.set(
                claim.metadata.key(),
                pod.clone(),
                (sign > 0).then(|| (node.clone(), volume)),
            );
        }
    }

    /// Whether a binding that has been written is complete, or why it never will be.
    pub(crate) fn is_complete(&self, binding: &Binding, node: &Node) -> Result<bool, String> {
        let planned = &binding.claim.metadata;
        let node_name = &node.metadata.name;
        let claim = self
            .claims
            .get(&planned.key())
            .filter(|claim| claim.metadata.uid == planned.uid);

        let claim =
            claim.ok_or_else(|| format!("persistentvolumeclaim {:?} not found", planned.name))?;
        if let Some(volume) = self
            .volumes
            .get(&claim.spec.volume_name)
            .filter(|_| claim.is_bound())
        {
            let name = &volume.metadata.name;
            let complaint =
                || format!("pv {name:?} node affinity doesn't match node {node_name:?}");
            return volume
                .is_reachable_from(node)
                .then_some(true)
                .ok_or_else(complaint);
        }

        // The write named the planned version, so any other version comes after it.
        match binding.volume.as_ref().map(|volume| &volume.metadata) {
            Some(planned) => match self.volumes.get(&planned.name) {
                None => Err(format!("persistentvolume {:?} not found", planned.name)),
                Some(it)
                    if it.metadata.resource_version == planned.resource_version
                        || it.is_reserved_for(claim) =>
                {
                    Ok(false)
                }
                Some(_) => Err(format!("ClaimRef got reset for pv {:?}", planned.name)),
            },
            None if claim.metadata.resource_version == planned.resource_version => Ok(false),
            None if claim.metadata.annotations.selected_node.as_ref() == Some(node_name) => {
                Ok(false)
            }
            None => Err(format!(
                "selectedNode annotation reset for PVC {:?}",
                planned.name
            )),
        }
    }
}
