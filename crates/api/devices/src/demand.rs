//! The claims of one pod, prepared once for all nodes, and whether one device suits one request.

use std::ops::Range;
use std::sync::Arc;

use skiff_meta::Quantity;
use skiff_release::Gate;

use crate::changes;
use crate::error::AllocationError;
use crate::inventory::Inventory;
use crate::pool::{Offer, Pool};
use crate::selectors::Selector;
use crate::spec::{ClaimSpec, ClassSpec, Constraint, ExactRequest, Request};
use crate::taints::DeviceTaint;
use crate::text::Text;

/// Claims that are to be allocated together.
pub struct Demand<'a> {
    pub(crate) inventory: &'a Inventory,
    /// Each as `NAMESPACE/NAME`.
    pub(crate) claims: Vec<(Text, &'a ClaimSpec)>,
    /// For each request of each claim, where its alternatives are.
    pub(crate) requests: Vec<Range<usize>>,
    pub(crate) alternatives: Vec<Alternative<'a>>,
}

/// One way to meet a request: its `exactly`, or one of its `firstAvailable`.
pub(crate) struct Alternative<'a> {
    /// Its place in [`Demand::claims`].
    pub(crate) claim: usize,
    pub(crate) request: &'a Request,
    /// `REQUEST` or `REQUEST/SUBREQUEST`.
    pub(crate) name: Text,
    pub(crate) spec: &'a ExactRequest,
    pub(crate) class: &'a ClassSpec,
    /// The class's, and then its own.
    pub(crate) selectors: Vec<Arc<Selector>>,
    pub(crate) constraints: Vec<&'a Constraint>,
}

/// A device that a node can use.
#[derive(Clone, Copy)]
pub(crate) struct Available<'a> {
    pub(crate) pool: &'a Pool,
    pub(crate) offer: &'a Offer,
}

/// Why a device does not suit a request, whatever else the pod gets.
pub(crate) enum Mismatch<'a> {
    /// By its place in [`Alternative::selectors`].
    Selector(usize),
    SelectorError(usize, Text),
    /// It needs a gate that is off.
    Gated(Gate),
    /// Even the unused device has too little of this.
    Capacity(&'a Text),
    Taken,
    Tainted(&'a DeviceTaint),
}

impl Alternative<'_> {
    /// Whether a constraint or a configuration that lists `names` lists this.
    pub(crate) fn is_among(&self, names: &[Text]) -> bool {
        names.contains(&self.name) || names.contains(&self.request.name)
    }
}

impl<'a> Demand<'a> {
    /// Each claim comes with its `NAMESPACE/NAME`.
    pub fn new(
        inventory: &'a Inventory,
        claims: impl IntoIterator<Item = (Text, &'a ClaimSpec)>,
    ) -> Result<Self, AllocationError> {
        let mut demand = Self {
            inventory,
            claims: claims.into_iter().collect(),
            requests: Vec::new(),
            alternatives: Vec::new(),
        };

        for claim in 0..demand.claims.len() {
            let (_, spec) = demand.claims[claim];
            for request in &spec.devices.requests {
                let first = demand.alternatives.len();
                for exact in request.exactly.iter().chain(&request.first_available) {
                    let alternative = demand.prepare(claim, request, exact)?;
                    demand.alternatives.push(alternative);
                }
                demand.requests.push(first..demand.alternatives.len());
            }
        }
        Ok(demand)
    }

    /// Whether some nodes can meet it better than others.
    pub fn has_preferences(&self) -> bool {
        self.requests.len() < self.alternatives.len()
    }

    fn prepare(
        &self,
        claim: usize,
        request: &'a Request,
        spec: &'a ExactRequest,
    ) -> Result<Alternative<'a>, AllocationError> {
        let (claim_name, claim_spec) = &self.claims[claim];
        self.check_gates(claim_name, request, spec)?;

        let name: Text = match &spec.name {
            Some(own) => format!("{}/{own}", request.name).into(),
            None => request.name.clone(),
        };
        let class = self.inventory.class(&spec.device_class_name);
        let class = class.ok_or_else(|| AllocationError::NoClass {
            request: name.to_string(),
            class: spec.device_class_name.clone(),
        })?;

        let mut selectors = self.inventory.compile(&class.selectors);
        selectors.extend(self.inventory.compile(&spec.selectors));

        let mut alternative = Alternative {
            claim,
            request,
            name,
            spec,
            class,
            selectors,
            constraints: Vec::new(),
        };
        alternative.constraints = (claim_spec.devices.constraints.iter())
            .filter(|it| it.requests.is_empty() || alternative.is_among(&it.requests))
            .collect();
        Ok(alternative)
    }

    /// A claim can be older than the state of a gate.
    fn check_gates(
        &self,
        claim: &str,
        request: &Request,
        spec: &ExactRequest,
    ) -> Result<(), AllocationError> {
        let is_off = |gate| !self.inventory.release.on(gate);
        let about = |what| {
            format!(
                "claim {claim}, request {}: {what} feature is disabled",
                request.name
            )
        };

        if spec.name.is_some() && is_off(Gate::DRAPrioritizedList) {
            let why = about("has subrequests, but the DRAPrioritizedList");
            Err(AllocationError::Unsupported(format!("resource {why}")))
        } else if spec.capacity.is_some() && is_off(Gate::DRAConsumableCapacity) {
            Err(AllocationError::Failed(about(
                "has capacity requests, but the DRAConsumableCapacity",
            )))
        } else if spec.admin_access.is_some() && is_off(Gate::DRAAdminAccess) {
            Err(AllocationError::Failed(about(
                "admin access is requested, but the",
            )))
        } else {
            Ok(())
        }
    }

    /// Whether the device is of the kind that the request asks for, be it free or not.
    pub(crate) fn selects(
        &self,
        wanted: &Alternative<'a>,
        offer: &'a Offer,
    ) -> Result<(), Mismatch<'a>> {
        let release = self.inventory.release;
        let device = offer.device();

        let awaits_conditions = release.on(Gate::DRADeviceBindingConditions)
            && release.on(Gate::DRAResourceClaimDeviceStatus);
        if !device.binding_conditions.is_empty() && !awaits_conditions {
            return Err(Mismatch::Gated(Gate::DRADeviceBindingConditions));
        }

        for (position, selector) in wanted.selectors.iter().enumerate() {
            match offer.verdicts.of(selector, &offer.slice.driver, device) {
                Ok(true) => {}
                Ok(false) => return Err(Mismatch::Selector(position)),
                Err(error) => return Err(Mismatch::SelectorError(position, error)),
            }
        }

        for (name, amount) in wanted.spec.capacity.iter().flat_map(|it| &it.requests) {
            let has_enough = device.capacity.get(name).is_some_and(|capacity| {
                let consumed = capacity.consumed(Some(*amount), release);
                consumed.is_some_and(|it| it <= capacity.value.0)
            });
            if !has_enough {
                return Err(Mismatch::Capacity(name));
            }
        }
        Ok(())
    }

    /// Whether the request may have a device that it selects.
    pub(crate) fn may_have(
        &self,
        wanted: &Alternative<'a>,
        offer: &'a Offer,
    ) -> Result<(), Mismatch<'a>> {
        let release = self.inventory.release;
        if offer.is_taken() && !wanted.spec.is_admin() {
            return Err(Mismatch::Taken);
        }
        if !offer.device().consumes_counters.is_empty()
            && !release.on(Gate::DRAPartitionableDevices)
        {
            return Err(Mismatch::Gated(Gate::DRAPartitionableDevices));
        }

        let mut taints = offer
            .taints
            .iter()
            .filter(|_| release.on(Gate::DRADeviceTaints));
        let taint = taints.find(|it| it.forbids_allocation(&wanted.spec.tolerations));
        taint.map_or(Ok(()), |taint| Err(Mismatch::Tainted(taint)))
    }

    /// Whether several requests can have the device at once.
    pub(crate) fn is_shared(&self, offer: &Offer) -> bool {
        offer.device().allow_multiple_allocations
            && self.inventory.release.on(Gate::DRAConsumableCapacity)
    }

    /// What the request takes of one capacity of a shared device that it selects.
    pub(crate) fn share(
        &self,
        wanted: &Alternative<'_>,
        offer: &Offer,
        capacity: &str,
    ) -> Quantity {
        let requested = wanted
            .spec
            .capacity
            .as_ref()
            .and_then(|it| it.requests.get(capacity));
        let capacity = &offer.device().capacity[capacity];
        let consumed = capacity.consumed(requested.copied(), self.inventory.release);
        consumed.unwrap_or(capacity.value.0)
    }

    pub(crate) fn selector_error(
        &self,
        wanted: &Alternative<'_>,
        offer: &Offer,
        position: usize,
        error: &str,
    ) -> AllocationError {
        let selector = match position.checked_sub(wanted.class.selectors.len()) {
            Some(own) => format!("claim {}: selector #{own}", self.claims[wanted.claim].0),
            None => format!(
                "class {}: selector #{position}",
                wanted.spec.device_class_name
            ),
        };
        if !self.inventory.release.has(changes::ERRORS_ARE_DETAILED) {
            return AllocationError::Failed(format!("{selector}: {error}"));
        }

        let (driver, pool) = offer.slice.pool();
        let hint = if error.contains("no such key:") {
            ". consider using CEL optional chaining (.? followed by orValue()) or guarding the check with has() for optional fields"
        } else {
            ""
        };
        let device = &offer.device().name;
        AllocationError::Failed(format!(
            "{selector} on device {driver}/{pool}/{device}: {error}{hint}"
        ))
    }
}
