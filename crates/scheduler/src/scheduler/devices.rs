//! Takes changes of claims and devices into the state, and follows allocations until they show.

use std::sync::Arc;

use skiff_devices::{ClassSpec, Freed, SliceSpec, TaintRuleSpec};
use skiff_runtime::Key;

use super::Scheduler;
use super::observe::State;
use crate::model::{Pod, ResourceClaim, WithSpec};
use crate::snapshot::Reservation;

impl Scheduler {
    pub(crate) fn resource_claim_changed(
        &mut self,
        old: State<'_, ResourceClaim>,
        new: State<'_, ResourceClaim>,
    ) {
        let Some(claim) = new.or(old) else { return };
        let key = claim.metadata.key();

        let freed = self.snapshot.devices.set_claim(&key, new);
        self.devices_freed(freed);

        let users = self
            .pods_by_device_claim
            .under(&key)
            .map(|(pod, ())| pod.clone());
        let served = claim.served_pod().and(claim.metadata.controller());
        let served = served.map(|owner| Key::new(key.namespace.clone(), owner.name.clone()));
        for pod in users.chain(served).collect::<Vec<_>>() {
            self.wake(&pod);
        }
    }

    pub(crate) fn device_class_changed(
        &mut self,
        old: State<'_, WithSpec<ClassSpec>>,
        new: State<'_, WithSpec<ClassSpec>>,
    ) {
        let Some(class) = new.or(old) else { return };
        let created = class.metadata.creation_timestamp.unwrap_or_default();

        let inventory = &mut self.snapshot.devices.inventory;
        inventory.set_class(
            &class.metadata.name,
            new.map(|it| (created.0, it.spec.clone())),
        );

        // It may also serve an extended resource that pods have found too little of.
        self.ask_review(|changed| changed.nodes = true);
    }

    pub(crate) fn slice_changed(
        &mut self,
        old: State<'_, WithSpec<SliceSpec>>,
        new: State<'_, WithSpec<SliceSpec>>,
    ) {
        let Some(slice) = new.or(old) else { return };
        let inventory = &mut self.snapshot.devices.inventory;
        inventory.set_slice(&slice.metadata.name, new.map(|it| it.spec.clone()));
        self.ask_review(|changed| changed.devices = true);
    }

    pub(crate) fn taint_rule_changed(
        &mut self,
        old: State<'_, WithSpec<TaintRuleSpec>>,
        new: State<'_, WithSpec<TaintRuleSpec>>,
    ) {
        let Some(rule) = new.or(old) else { return };
        if old.map(|it| &it.spec) == new.map(|it| &it.spec) {
            return;
        }

        let inventory = &mut self.snapshot.devices.inventory;
        inventory.set_taint_rule(&rule.metadata.name, new.map(|it| it.spec.clone()));
        self.ask_review(|changed| changed.devices = true);
    }

    /// The reservation as it is to be written now, if it still holds. Its devices then stay taken
    /// until [`Self::end_reserving`], even if the pod goes.
    pub(crate) fn begin_reserving(
        &mut self,
        pod: &Pod,
        planned: &Reservation,
    ) -> Option<Reservation> {
        let node = self.entry(pod)?.placement.as_ref()?.node.clone();
        let candidate = self.snapshot.named(&node)?;

        let reservation = self.snapshot.devices.refresh(planned, candidate.node)?;
        self.snapshot.devices.assume(&reservation);
        Some(reservation)
    }

    /// `written` is the version of the claim that the write has made.
    pub(crate) fn end_reserving(&mut self, reservation: &Reservation, written: Option<&str>) {
        if let Some(freed) = self.snapshot.devices.give_up(reservation, written) {
            self.devices_freed(freed);
        }
    }

    /// Whether the drivers have prepared all of the pod's devices, or why they never will.
    pub(crate) fn has_prepared_devices(&self, key: &Key) -> Result<bool, String> {
        let placement = self.waiting.get(key).and_then(|it| it.placement.as_ref());

        let mut is_prepared = true;
        for reservation in placement.iter().flat_map(|it| &it.reservations) {
            is_prepared &= self.snapshot.devices.is_prepared(reservation)?;
        }
        Ok(is_prepared)
    }

    /// Notes, or no longer notes, which ResourceClaims a waiting pod names.
    pub(super) fn index_device_claims(&mut self, pod: &Arc<Pod>, waits: bool) {
        for name in pod.unbound().devices.iter().flat_map(|it| it.claim_names()) {
            let claim = Key::new(pod.metadata.namespace.clone(), name.clone());
            self.pods_by_device_claim
                .set(claim, pod.metadata.key(), waits.then_some(()));
        }
    }

    fn devices_freed(&mut self, freed: Freed) {
        match freed {
            Freed::OnNodes(nodes) => nodes
                .iter()
                .for_each(|node| self.snapshot.loosen_node(node)),
            Freed::Anywhere => self.ask_review(|changed| changed.devices = true),
        }
    }
}
