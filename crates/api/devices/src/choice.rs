//! The devices that a search has picked, and the allocations that say so.

use serde_json::{Value, json};
use skiff_release::Gate;

use crate::allocation::{AllocatedDevice, AllocatedDevices, Allocation};
use crate::capacity::Amount;
use crate::changes;
use crate::demand::{Alternative, Available, Demand};
use crate::slice::{Reach, WrittenSelector};
use crate::spec::Config;

/// The most subrequests that a request can have.
const MAX_SUBREQUESTS: i64 = 8;

/// One device for one request.
#[derive(Clone, Copy)]
pub(crate) struct Pick<'a> {
    /// Its place in [`Demand::alternatives`].
    pub(crate) alternative: usize,
    pub(crate) device: Available<'a>,
}

/// Devices on one node that meet all of a [`Demand`].
pub struct Choice<'d, 'a> {
    pub(crate) demand: &'d Demand<'a>,
    /// In the order of the requests.
    pub(crate) picks: Vec<Pick<'a>>,
}

impl Choice<'_, '_> {
    /// The earlier the chosen subrequests stand in their lists, the higher.
    pub fn score(&self) -> i64 {
        let points = |range: &std::ops::Range<usize>| {
            let pick = self
                .picks
                .iter()
                .find(|it| range.contains(&it.alternative))?;
            self.demand.alternatives[pick.alternative]
                .spec
                .name
                .as_ref()?;
            Some(MAX_SUBREQUESTS - (pick.alternative - range.start) as i64)
        };
        self.demand.requests.iter().filter_map(points).sum()
    }

    /// One for each claim. `new_share_id` gives a UUID for each share of a shared device.
    pub fn allocations(
        &self,
        node: &str,
        new_share_id: &mut dyn FnMut() -> String,
    ) -> Vec<Allocation> {
        let demand = self.demand;
        let mut allocations = Vec::new();

        for claim in 0..demand.claims.len() {
            let mut picks = self.picks.clone();
            picks.retain(|it| demand.alternatives[it.alternative].claim == claim);

            allocations.push(Allocation {
                devices: AllocatedDevices {
                    results: picks
                        .iter()
                        .map(|it| self.result(it, new_share_id))
                        .collect(),
                    config: self.config(claim, &picks),
                },
                node_selector: node_selector(&picks, node),
                allocation_timestamp: None,
            });
        }
        allocations
    }

    fn result(&self, pick: &Pick<'_>, new_share_id: &mut dyn FnMut() -> String) -> AllocatedDevice {
        let demand = self.demand;
        let wanted = &demand.alternatives[pick.alternative];
        let offer = pick.device.offer;
        let device = offer.device();
        let (driver, pool) = offer.slice.pool();

        let mut result = AllocatedDevice {
            request: wanted.name.clone(),
            driver: driver.clone(),
            pool: pool.clone(),
            device: device.name.clone(),
            admin_access: wanted.spec.is_admin().then_some(true),
            binding_conditions: device.binding_conditions.clone(),
            binding_failure_conditions: device.binding_failure_conditions.clone(),
            ..AllocatedDevice::default()
        };
        if demand.inventory.release.on(Gate::DRADeviceTaints) {
            result.tolerations = wanted.spec.tolerations.clone();
        }

        if demand.is_shared(offer) {
            result.share_id = Some(new_share_id());
            result.consumed_capacity = (device.capacity.keys())
                .map(|name| (name.clone(), Amount(demand.share(wanted, offer, name))))
                .collect();
        }
        result
    }

    /// That of the chosen classes, and then the claim's own, which overrides it.
    fn config(&self, claim: usize, picks: &[Pick<'_>]) -> Vec<Config> {
        let demand = self.demand;
        let is_condensed = demand.inventory.release.has(changes::CONFIG_IS_CONDENSED);
        let chosen: Vec<&Alternative<'_>> = picks
            .chunk_by(|one, other| one.alternative == other.alternative)
            .map(|same| &demand.alternatives[same[0].alternative])
            .collect();

        let mut all = Vec::new();
        for (position, wanted) in chosen.iter().enumerate() {
            let has_class = |other: &&&Alternative<'_>| std::ptr::eq(other.class, wanted.class);
            if chosen[..position].iter().any(|it| has_class(&it)) {
                continue;
            }

            all.extend(wanted.class.config.iter().map(|config| {
                Config {
                    source: "FromClass".into(),
                    requests: chosen
                        .iter()
                        .filter(has_class)
                        .map(|it| it.name.clone())
                        .collect(),
                    opaque: config.opaque.clone(),
                }
            }));
        }

        for config in &demand.claims[claim].1.devices.config {
            let copies = match chosen
                .iter()
                .filter(|it| it.is_among(&config.requests))
                .count()
            {
                _ if config.requests.is_empty() => 1,
                users if is_condensed => users.min(1),
                users => users,
            };
            let config = Config {
                source: "FromClaim".into(),
                ..config.clone()
            };
            all.extend(std::iter::repeat_n(config, copies));
        }

        for config in all.iter_mut().filter(|_| is_condensed) {
            if chosen.iter().all(|it| it.is_among(&config.requests)) {
                config.requests.clear();
            }
        }
        all
    }
}

/// The nodes from which all of the devices can be used. `None` for every node.
fn node_selector(picks: &[Pick<'_>], node: &str) -> Option<WrittenSelector> {
    let offers = || picks.iter().map(|pick| pick.device.offer);
    if offers().any(|it| it.device().binds_to_node || matches!(it.reach(), Reach::Node(_))) {
        let named = json!({"key": "metadata.name", "operator": "In", "values": [node]});
        return Some(json!({"nodeSelectorTerms": [{"matchFields": [named]}]}).into());
    }

    let mut term = serde_json::Map::new();
    for part in ["matchExpressions", "matchFields"] {
        let mut rules = Vec::<Value>::new();
        for offer in offers() {
            // A slice's selector has exactly one term.
            let Reach::Selected(selector) = offer.reach() else {
                continue;
            };
            for rule in selector.written["nodeSelectorTerms"][0][part]
                .as_array()
                .into_iter()
                .flatten()
            {
                if !rules.contains(rule) {
                    rules.push(rule.clone());
                }
            }
        }
        term.extend((!rules.is_empty()).then(|| (part.to_owned(), rules.into())));
    }

    (!term.is_empty()).then(|| json!({"nodeSelectorTerms": [term]}).into())
}
