//! ResourceClaims and devices, with the allocations that have been decided on but do not show yet.

use std::sync::Arc;

use skiff_chance::HashMap;
use skiff_devices::{Allocation, BindingProgress, Consumer, ExtendedClaim, Freed, Inventory};
use skiff_release::Release;
use skiff_runtime::{Key, Text};

use super::index::{Index, set};
use crate::model::{Node, ResourceClaim};

/// What one claim must say before its pod is bound.
#[derive(Clone)]
pub(crate) struct Reservation {
    pub(crate) key: Key,
    pub(crate) source: Source,
    pub(crate) consumer: Consumer,
    pub(crate) allocation: Arc<Allocation>,
    /// Whether the allocation is only assumed.
    pub(crate) is_new: bool,
}

#[derive(Clone)]
pub(crate) enum Source {
    /// As it was when the pod was placed.
    Existing(Arc<ResourceClaim>),
    /// It is to be created, for the pod's extended resources.
    Extended(Arc<ExtendedClaim>),
}

struct Assumed {
    allocation: Arc<Allocation>,
    /// The placements that rely on it, and the writes of it that are under way.
    users: usize,
    /// Once it is written it stays, whoever uses it, until the watch has reached this version.
    written: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Devices {
    pub(crate) inventory: Inventory,
    pub(crate) claims: HashMap<Key, Arc<ResourceClaim>>,
    /// The claims for extended resources, by the uid of their pod.
    extended: Index<Text, Key>,
    assumed: HashMap<Key, Assumed>,
}

impl Devices {
    pub(super) fn new(release: Release) -> Self {
        Self {
            inventory: Inventory::new(release),
            ..Self::default()
        }
    }

    pub(crate) fn set_claim(&mut self, key: &Key, claim: Option<&Arc<ResourceClaim>>) -> Freed {
        if let Some(old) = self.claims.get(key) {
            if let Some(pod) = old.served_pod() {
                self.extended.set(pod.clone(), key.clone(), None);
            }
            if claim.is_none_or(|new| new.metadata.uid != old.metadata.uid) {
                self.assumed.remove(key);
            }
        }

        if let Some(pod) = claim.and_then(|claim| claim.served_pod()) {
            self.extended.set(pod.clone(), key.clone(), Some(()));
        }
        set(&mut self.claims, key.clone(), claim.cloned());
        self.settle(key)
    }

    /// As observed or assumed, and whether it is the latter.
    pub(crate) fn allocation(&self, key: &Key) -> Option<(&Arc<Allocation>, bool)> {
        let observed = self
            .claims
            .get(key)
            .and_then(|it| it.status.allocation.as_ref());
        let assumed = || self.assumed.get(key).map(|it| (&it.allocation, true));
        observed.map(|it| (it, false)).or_else(assumed)
    }

    /// A claim that an earlier attempt has made for the pod's extended resources.
    pub(crate) fn leftover_of(&self, pod: &Text) -> Option<&Arc<ResourceClaim>> {
        let key = self.extended.under(pod).map(|(key, ())| key).min()?;
        self.claims.get(key)
    }

    /// Keeps the devices of a new allocation from others, until it is given up as often.
    pub(crate) fn assume(&mut self, reservation: &Reservation) {
        if !reservation.is_new {
            return;
        }

        let assumed = self
            .assumed
            .entry(reservation.key.clone())
            .or_insert_with(|| Assumed {
                allocation: reservation.allocation.clone(),
                users: 0,
                written: None,
            });
        assumed.users += 1;
        if assumed.users == 1 {
            self.settle(&reservation.key);
        }
    }

    /// `written` is the version of the claim that has the allocation, if there is one now.
    pub(crate) fn give_up(
        &mut self,
        reservation: &Reservation,
        written: Option<&str>,
    ) -> Option<Freed> {
        let assumed = self.assumed.get_mut(&reservation.key);
        let assumed = assumed.filter(|it| Arc::ptr_eq(&it.allocation, &reservation.allocation))?;

        assumed.users -= 1;
        assumed.written = assumed.written.or(written.map(version));
        self.is_over(&reservation.key)
            .then(|| self.settle(&reservation.key))
    }

    /// The reservation as things are now, or `None` if its claim has lost its devices since.
    pub(crate) fn refresh(&self, reservation: &Reservation, node: &Node) -> Option<Reservation> {
        let (allocation, is_new) = self.allocation(&reservation.key)?;
        allocation
            .is_available_on(&node.metadata)
            .then(|| Reservation {
                allocation: allocation.clone(),
                is_new,
                ..reservation.clone()
            })
    }

    /// Whether the drivers have prepared a claim that has been written, or why they never will.
    pub(crate) fn is_prepared(&self, reservation: &Reservation) -> Result<bool, String> {
        let key = &reservation.key;
        if !reservation.allocation.has_binding_conditions() {
            return Ok(true);
        }
        if self.assumed.contains_key(key) {
            return Ok(false);
        }

        let claim = self
            .claims
            .get(key)
            .filter(|it| it.status.allocation.is_some());
        let claim = claim
            .ok_or_else(|| format!("claim {key} got deallocated elsewhere in the meantime"))?;
        match claim.status.binding_progress() {
            BindingProgress::Ready => Ok(true),
            BindingProgress::Pending { .. } => Ok(false),
            BindingProgress::Failed { reason, message } => Err(format!(
                "device binding failed: claim={}, reason={reason}, message={message:?}",
                key.name
            )),
        }
    }

    /// Whether the claim has an assumed allocation that is no longer needed.
    fn is_over(&self, key: &Key) -> bool {
        let claim = self.claims.get(key);
        let seen = claim.map(|it| version(&it.metadata.resource_version));

        self.assumed.get(key).is_some_and(|assumed| {
            claim.is_some_and(|it| it.status.allocation.is_some())
                || assumed
                    .written
                    .map_or(assumed.users == 0, |written| seen >= Some(written))
        })
    }

    /// Tells the inventory which devices the claim holds now.
    fn settle(&mut self, key: &Key) -> Freed {
        if self.is_over(key) {
            self.assumed.remove(key);
        }

        let allocation = self
            .allocation(key)
            .map(|(allocation, _)| allocation.clone());
        self.inventory
            .set_allocation(&key.to_string().into(), allocation)
    }
}

fn version(resource_version: &str) -> u64 {
    resource_version.parse().unwrap_or(u64::MAX)
}
