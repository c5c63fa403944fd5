//! The PodGroups and their pods.

use std::sync::Arc;

use skiff_chance::HashMap;
use skiff_runtime::Key;

use super::index::Index;
use crate::model::{Pod, PodGroup};

#[derive(Default)]
pub(crate) struct PodGroups {
    pub(crate) by_key: HashMap<Key, Arc<PodGroup>>,
    /// The pods that are bound or wait, by their group.
    members: Index<Key, Key, Arc<Pod>>,
}

impl PodGroups {
    pub(crate) fn set_member(&mut self, pod: &Arc<Pod>, counts: bool) {
        if let Some(group) = pod.group.as_deref() {
            self.members.set(
                group.clone(),
                pod.metadata.key(),
                counts.then(|| pod.clone()),
            );
        }
    }

    pub(crate) fn group_of(&self, pod: &Pod) -> Option<&Arc<PodGroup>> {
        self.by_key.get(pod.group.as_deref()?)
    }

    pub(crate) fn member_count(&self, group: &Key) -> usize {
        self.members.count(group)
    }

    /// In the order of their names.
    pub(crate) fn members_of(&self, group: &Key) -> Vec<&Arc<Pod>> {
        let mut members: Vec<_> = self.members.under(group).map(|(_, pod)| pod).collect();
        members.sort_by_key(|pod| &pod.metadata.name);
        members
    }
}
