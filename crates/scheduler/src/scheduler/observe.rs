//! Takes each watched change into the state, and wakes the pods that it may help.

use std::cmp::Reverse;
use std::sync::Arc;

use skiff_chance::HashMap;
use skiff_runtime::{Key, MetadataOnly, Object, Text};

use super::{PodState, QueuedPod, Refusal, Scheduler};
use crate::model::{
    Attachment, Budget, Capacity, Claim, Class, CsiDriver, CsiNode, Group, Node, Pod, Volume,
};
use crate::plugins::Dependencies;
use crate::preemption::Nomination;
use crate::snapshot::{Storage, set};

/// An object before or after a change.
pub(super) type State<'a, T> = Option<&'a Arc<T>>;

/// What to take out, and then what to put in.
fn removal_then_addition<'a, T>(
    old: State<'a, T>,
    new: State<'a, T>,
) -> impl Iterator<Item = (&'a Arc<T>, bool)> {
    old.map(|old| (old, false))
        .into_iter()
        .chain(new.map(|new| (new, true)))
}

impl Scheduler {
    pub(crate) fn pod_changed(&mut self, old: State<'_, Pod>, new: State<'_, Pod>) {
        let Some(pod) = new.or(old) else { return };
        let pod = &pod.in_release(self.snapshot.release);
        let key = pod.metadata.key();
        let is_ours = new.is_some() && self.snapshot.is_ours_to_place(pod);
        self.snapshot
            .groups
            .set_member(pod, is_ours || new.is_some() && pod.node.is_some());

        match (new, &pod.node) {
            (Some(_), None) if is_ours => self.enqueue(key, pod),
            (Some(_), Some(node)) => {
                self.dequeue(&key);
                if self.snapshot.place(pod, node) {
                    self.ask_review(|changed| changed.pods = true);
                }
            }
            _ => {
                self.dequeue(&key);
                self.unplace(pod);
            }
        }
    }

    pub(crate) fn node_changed(&mut self, old: State<'_, Node>, new: State<'_, Node>) {
        let Some(name) = new.or(old).map(|node| &node.metadata.name) else {
            return;
        };

        if let Some(candidate) = self.snapshot.named(name).filter(|_| new.is_none()) {
            let assumed = candidate
                .info
                .pods
                .values()
                .filter(|pod| pod.node.is_none());
            self.decided.extend(assumed.map(|pod| pod.metadata.key()));
        }

        if self.snapshot.set_node(name, new.cloned()) {
            self.ask_review(|changed| changed.nodes = true);
        }
    }

    pub(crate) fn namespace_changed(
        &mut self,
        old: State<'_, MetadataOnly>,
        new: State<'_, MetadataOnly>,
    ) {
        let Some(name) = new.or(old).map(|namespace| namespace.metadata.name.clone()) else {
            return;
        };
        set(
            &mut self.snapshot.pod_index.namespaces,
            name,
            new.map(|new| new.metadata.labels.clone()),
        );
        self.ask_review(|changed| changed.pods = true);
    }

    pub(crate) fn service_changed(&mut self, old: State<'_, Group>, new: State<'_, Group>) {
        removal_then_addition(old, new)
            .for_each(|(service, exists)| self.snapshot.pod_index.set_service(service, exists));
    }

    pub(crate) fn controller_changed(
        &mut self,
        kind: &str,
        old: State<'_, Group>,
        new: State<'_, Group>,
    ) {
        if let Some(controller) = new.or(old) {
            self.snapshot
                .pod_index
                .set_controller(kind, controller.metadata.key(), new.cloned());
        }
    }

    pub(crate) fn budget_changed(&mut self, old: State<'_, Budget>, new: State<'_, Budget>) {
        if let Some(Key { namespace, name }) = new.or(old).map(|budget| budget.metadata.key()) {
            self.snapshot.budgets.set(namespace, name, new.cloned());
        }
    }

    pub(crate) fn claim_changed(&mut self, old: State<'_, Claim>, new: State<'_, Claim>) {
        let Some(key) = new.or(old).map(|claim| claim.metadata.key()) else {
            return;
        };
        self.wake_users_of(&key);
        set(&mut self.snapshot.storage.claims, key, new.cloned());
    }

    pub(crate) fn volume_changed(&mut self, old: State<'_, Volume>, new: State<'_, Volume>) {
        for (volume, exists) in removal_then_addition(old, new) {
            self.snapshot.storage.set_volume(volume, exists);
            volume.claim().inspect(|claim| self.wake_users_of(claim));
        }
        self.ask_review(|changed| changed.storage = true);
    }

    pub(crate) fn class_changed(&mut self, old: State<'_, Class>, new: State<'_, Class>) {
        self.store(|storage| &mut storage.classes, old, new);
    }

    pub(crate) fn driver_changed(&mut self, old: State<'_, CsiDriver>, new: State<'_, CsiDriver>) {
        self.store(|storage| &mut storage.drivers, old, new);
    }

    pub(crate) fn csi_node_changed(&mut self, old: State<'_, CsiNode>, new: State<'_, CsiNode>) {
        self.store(|storage| &mut storage.nodes, old, new);
    }

    pub(crate) fn capacity_changed(&mut self, old: State<'_, Capacity>, new: State<'_, Capacity>) {
        for (it, exists) in removal_then_addition(old, new) {
            let capacities = &mut self.snapshot.storage.capacities;
            capacities.set(
                it.storage_class_name.clone(),
                it.metadata.key(),
                exists.then(|| it.clone()),
            );
        }
        self.ask_review(|changed| changed.storage = true);
    }

    pub(crate) fn attachment_changed(
        &mut self,
        old: State<'_, Attachment>,
        new: State<'_, Attachment>,
    ) {
        for (it, exists) in removal_then_addition(old, new) {
            let attachments = &mut self.snapshot.storage.attachments;
            attachments.set(
                it.spec.node_name.clone(),
                it.metadata.key(),
                exists.then(|| it.clone()),
            );
        }
        self.ask_review(|changed| changed.storage |= new.is_none());
    }

    fn store<T: Object>(
        &mut self,
        map: fn(&mut Storage) -> &mut HashMap<Text, Arc<T>>,
        old: State<'_, T>,
        new: State<'_, T>,
    ) {
        if let Some(object) = new.or(old) {
            set(
                map(&mut self.snapshot.storage),
                object.meta().name.clone(),
                new.cloned(),
            );
            self.ask_review(|changed| changed.storage = true);
        }
    }

    fn wake_users_of(&mut self, claim: &Key) {
        let pods: Vec<_> = self
            .pods_by_claim
            .under(claim)
            .map(|(pod, ())| pod.clone())
            .collect();
        for pod in pods.iter() {
            self.wake(pod);
        }
    }

    fn enqueue(&mut self, key: Key, pod: &Arc<Pod>) {
        if let Some(waiting) = self.waiting.get_mut(&key) {
            let old = std::mem::replace(&mut waiting.pod, pod.clone());
            if let Some(nomination) = &waiting.nomination {
                self.snapshot.nominate(pod, &nomination.node);
            }
            // A report may have been made against, or compared with, a state of the pod that was
            // out of date.
            if matches!(waiting.state, PodState::Unschedulable(_)) {
                self.decided.insert(key.clone());
            }
            if !old.is_like(pod) {
                self.index_device_claims(&old, false);
                self.index_device_claims(pod, true);
                self.wake(&key);
            }
            return;
        }

        self.arrivals += 1;
        let waiting = QueuedPod {
            pod: pod.clone(),
            rank: (
                Reverse(pod.needs.priority),
                pod.metadata.creation_timestamp,
                self.arrivals,
            ),
            state: PodState::Queued,
            placement: None,
            nomination: None,
            evictions: Vec::new(),
            refused_at: None,
            dependencies: Dependencies::default(),
            refusal: Refusal::default(),
            bind_failures: 0,
        };

        self.active.insert(waiting.rank, key.clone());
        self.waiting.insert(key.clone(), Box::new(waiting));
        self.index_device_claims(pod, true);
        for mount in &pod.needs.mounts().claims {
            self.pods_by_claim
                .set(mount.claim.clone(), key.clone(), Some(()));
        }

        // The room that an earlier run of the scheduler made for it is still its own.
        if let Some(node) = pod.unbound().nominated.clone() {
            self.nominate(
                &key,
                Some(Nomination {
                    node,
                    victims: Vec::new(),
                }),
            );
        }
    }

    fn dequeue(&mut self, key: &Key) {
        self.nominate(key, None);
        self.forget_claims(key);
        let Some(waiting) = self.waiting.remove(key) else {
            return;
        };
        self.active.remove(&waiting.rank);
        self.unschedulable.remove(&waiting.rank);
        self.index_device_claims(&waiting.pod, false);
        for mount in &waiting.pod.needs.mounts().claims {
            self.pods_by_claim
                .set(mount.claim.clone(), key.clone(), None);
        }
    }
}
