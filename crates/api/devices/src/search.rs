//! Finds devices for all requests on one node.
//!
//! Requests are met in their order, each by its first alternative and its first devices that leave
//! a way to meet the rest. That is the allocation which Kubernetes arrives at.

use skiff_rules::node_affinity::Node;

use crate::changes;
use crate::choice::{Choice, Pick};
use crate::demand::{Alternative, Available, Demand, Mismatch};
use crate::error::AllocationError;
use crate::pool::{Fault, Pool};
use crate::spec::Constraint;
use crate::text::Text;

/// The most devices that one claim can have.
const MAX_DEVICES: usize = 32;

/// Why a device that suits a request cannot be added to those picked so far.
pub(crate) enum Conflict<'a> {
    Picked,
    /// By its place among the pool's counters.
    Counter(usize),
    Capacity(&'a Text),
    Constraint(&'a Constraint),
}

/// The devices from which one alternative picks.
#[derive(Default)]
struct Shortlist<'a> {
    devices: Vec<Available<'a>>,
    needed: usize,
    /// What ended the list early. It counts only if the devices before it do not suffice.
    error: Option<AllocationError>,
}

impl Shortlist<'_> {
    fn is_hopeless(&self) -> bool {
        self.error.is_none() && self.devices.len() < self.needed.max(1)
    }
}

struct Search<'d, 'a> {
    demand: &'d Demand<'a>,
    /// For each alternative.
    shortlists: &'d [Shortlist<'a>],
    picks: Vec<Pick<'a>>,
    steps_left: &'d mut u64,
}

impl<'a> Demand<'a> {
    /// The devices that the claims get on the node, or `None` if it has too few.
    ///
    /// Each device that is tried uses up one of `steps_left`.
    pub fn choose(
        &self,
        node: &impl Node,
        steps_left: &mut u64,
    ) -> Result<Option<Choice<'_, 'a>>, AllocationError> {
        let pools = self.inventory.pools_on(node);
        let shortlists = (self.alternatives.iter())
            .map(|wanted| self.shortlist(wanted, &pools, node))
            .collect::<Result<Vec<_>, _>>()?;
        self.check_sizes(&shortlists)?;

        let mut search = Search {
            demand: self,
            shortlists: &shortlists,
            picks: Vec::new(),
            steps_left,
        };
        if !search.is_hopeless() && search.meet_requests(0)? {
            return Ok(Some(Choice {
                demand: self,
                picks: search.picks,
            }));
        }

        let is_invalid = |pool: &&Pool| matches!(pool.fault, Some(Fault::Invalid(_)));
        if pools.iter().any(is_invalid) {
            return Err(AllocationError::InvalidPools);
        }
        Ok(None)
    }

    fn shortlist(
        &self,
        wanted: &Alternative<'a>,
        pools: &[&'a Pool],
        node: &impl Node,
    ) -> Result<Shortlist<'a>, AllocationError> {
        if wanted.spec.wants_all() {
            return self.list_all(wanted, pools, node);
        }

        let mut list = Shortlist {
            needed: wanted.spec.count,
            ..Shortlist::default()
        };
        for &pool in pools {
            match &pool.fault {
                Some(_)
                    if self
                        .inventory
                        .release
                        .has(changes::FAULTY_POOLS_ARE_SKIPPED) =>
                {
                    continue;
                }
                Some(Fault::Invalid(why)) => {
                    let error =
                        AllocationError::Failed(format!("pool {} is invalid: {why}", pool.id.1));
                    list.error = Some(error);
                    return Ok(list);
                }
                _ => {}
            }

            let free = pool
                .offers
                .iter()
                .filter(|it| wanted.spec.is_admin() || !it.is_taken());
            for offer in free.filter(|it| it.reach().includes(node)) {
                match self
                    .selects(wanted, offer)
                    .and_then(|()| self.may_have(wanted, offer))
                {
                    Ok(()) => list.devices.push(Available { pool, offer }),
                    Err(Mismatch::SelectorError(position, error)) => {
                        let error = self.selector_error(wanted, offer, position, &error);
                        list.error = Some(error);
                        return Ok(list);
                    }
                    Err(_) => {}
                }
            }
        }
        Ok(list)
    }

    /// A request for all devices needs each one that it selects, free or not.
    fn list_all(
        &self,
        wanted: &Alternative<'a>,
        pools: &[&'a Pool],
        node: &impl Node,
    ) -> Result<Shortlist<'a>, AllocationError> {
        let mut list = Shortlist::default();
        for &pool in pools {
            if let Some(fault) = &pool.fault {
                let state = match fault {
                    Fault::Incomplete => "being updated",
                    Fault::Invalid(_) => "invalid",
                };
                let (driver, name) = &pool.id;
                return Err(self.request_error(
                    wanted,
                    &format!("asks for all devices, but resource pool {driver}/{name} is currently {state}"),
                ));
            }

            for offer in pool.offers.iter().filter(|it| it.reach().includes(node)) {
                match self.selects(wanted, offer) {
                    Ok(()) => list.needed += 1,
                    Err(Mismatch::SelectorError(position, error)) => {
                        return Err(self.selector_error(wanted, offer, position, &error));
                    }
                    Err(_) => continue,
                }
                if self.may_have(wanted, offer).is_ok() {
                    list.devices.push(Available { pool, offer });
                }
            }
        }
        Ok(list)
    }

    /// Refuses a claim that has too many devices even with its smallest alternatives.
    fn check_sizes(&self, shortlists: &[Shortlist<'_>]) -> Result<(), AllocationError> {
        let claim_of =
            |range: &std::ops::Range<usize>| self.alternatives.get(range.start).map(|it| it.claim);
        let least = |range: &std::ops::Range<usize>| {
            shortlists[range.clone()]
                .iter()
                .map(|it| it.needed)
                .min()
                .unwrap_or(0)
        };

        for requests in self
            .requests
            .chunk_by(|one, other| claim_of(one) == claim_of(other))
        {
            let mut counted = 0;
            for request in requests {
                let added = least(request);
                if added <= MAX_DEVICES - counted {
                    counted += added;
                    continue;
                }

                let wanted = &self.alternatives[request.start];
                let claim = &self.claims[wanted.claim].0;
                let total = requests.iter().map(least).fold(0, usize::saturating_add);
                let why = if self.inventory.release.has(changes::ERRORS_ARE_DETAILED) {
                    format!(
                        "claim {claim}, request {}: adding {added} devices exceeds the claim limit of {MAX_DEVICES}, with {counted} already accounted for",
                        wanted.request.name
                    )
                } else {
                    format!(
                        "claim {claim}: number of requested devices {total} exceeds the claim limit of {MAX_DEVICES}"
                    )
                };
                return Err(AllocationError::Failed(why));
            }
        }
        Ok(())
    }

    fn request_error(&self, wanted: &Alternative<'_>, why: &str) -> AllocationError {
        let request = wanted.spec.name.as_ref().unwrap_or(&wanted.request.name);
        AllocationError::Failed(format!(
            "claim {}, request {request}: {why}",
            self.claims[wanted.claim].0
        ))
    }

    /// What keeps `new` from joining `picks`.
    pub(crate) fn conflict(&self, picks: &[Pick<'a>], new: Pick<'a>) -> Option<Conflict<'a>> {
        let wanted = &self.alternatives[new.alternative];
        let offer = new.device.offer;
        let same_device = || {
            picks
                .iter()
                .filter(|it| std::ptr::eq(it.device.offer, offer))
        };

        if self.is_shared(offer) {
            for (name, capacity) in &offer.device().capacity {
                let shares = same_device()
                    .chain([&new])
                    .map(|pick| self.share(&self.alternatives[pick.alternative], offer, name));
                if shares.fold(offer.shared_out(name), |sum, share| sum + share) > capacity.value.0
                {
                    return Some(Conflict::Capacity(name));
                }
            }
        } else {
            // Admin access may have a device that another of the pod's claims has.
            let excludes = |pick: &Pick<'_>| {
                !wanted.spec.is_admin() || self.alternatives[pick.alternative].claim == wanted.claim
            };
            if same_device().any(excludes) {
                return Some(Conflict::Picked);
            }
        }

        let broken = || {
            wanted
                .constraints
                .iter()
                .find(|it| self.breaks(it, picks, new))
        };
        self.overdrawn_counter(picks, new)
            .map(Conflict::Counter)
            .or_else(|| broken().map(|it| Conflict::Constraint(it)))
    }

    fn overdrawn_counter(&self, picks: &[Pick<'a>], new: Pick<'a>) -> Option<usize> {
        let Available { pool, offer } = new.device;

        // A shared device draws on the counters once, with its first share.
        let draws = |pick: &Pick<'_>, earlier: &[Pick<'_>]| {
            let offer = pick.device.offer;
            !self.is_shared(offer)
                || offer.holders.is_empty()
                    && !earlier
                        .iter()
                        .any(|it| std::ptr::eq(it.device.offer, offer))
        };
        if offer.draws.is_empty() || !draws(&new, picks) {
            return None;
        }

        let overdraws = |&(counter, own): &(usize, _)| {
            let others = (picks.iter().enumerate())
                .filter(|(position, it)| {
                    std::ptr::eq(it.device.pool, pool) && draws(it, &picks[..*position])
                })
                .flat_map(|(_, it)| &it.device.offer.draws)
                .filter(|(other, _)| *other == counter);
            let total = others.fold(own, |sum, (_, amount)| sum + *amount);
            (total > pool.counters[counter].left).then_some(counter)
        };
        offer.draws.iter().find_map(overdraws)
    }

    fn breaks(&self, constraint: &Constraint, picks: &[Pick<'a>], new: Pick<'a>) -> bool {
        let value = |pick: &Pick<'a>| {
            let offer = pick.device.offer;
            offer
                .device()
                .attribute(&offer.slice.driver, constraint.attribute())
        };
        let Some(own) = value(&new) else {
            return true;
        };

        let is_bound = |pick: &&Pick<'a>| {
            let constraints = &self.alternatives[pick.alternative].constraints;
            constraints.iter().any(|it| std::ptr::eq(*it, constraint))
        };
        let mut others = picks.iter().filter(is_bound).filter_map(value);
        if constraint.match_attribute.is_some() {
            others.next().is_some_and(|other| other != own)
        } else {
            others.any(|other| other == own)
        }
    }
}

impl<'a> Search<'_, 'a> {
    /// Whether counting alone shows that there are too few devices.
    fn is_hopeless(&self) -> bool {
        let Self {
            demand, shortlists, ..
        } = *self;
        if shortlists.iter().any(|list| list.error.is_some()) {
            return false;
        }

        let lists = || {
            demand
                .requests
                .iter()
                .map(|range| &shortlists[range.clone()])
        };
        if lists().any(|lists| lists.iter().all(Shortlist::is_hopeless)) {
            return true;
        }

        let devices = || shortlists.iter().flat_map(|list| &list.devices);
        if demand.requests.len() == 1
            || demand.alternatives.iter().any(|it| it.spec.is_admin())
            || devices().any(|it| demand.is_shared(it.offer))
        {
            return false;
        }

        let mut distinct: Vec<_> = devices().map(|it| std::ptr::from_ref(it.offer)).collect();
        distinct.sort_unstable();
        distinct.dedup();
        let least = lists().filter_map(|lists| lists.iter().map(|it| it.needed).min());
        least.sum::<usize>() > distinct.len()
    }

    /// Whether the requests from this one on can be met, beside the devices picked so far.
    fn meet_requests(&mut self, request: usize) -> Result<bool, AllocationError> {
        let Self {
            demand, shortlists, ..
        } = *self;
        let Some(alternatives) = demand.requests.get(request) else {
            return Ok(true);
        };

        for alternative in alternatives.clone() {
            let list = &shortlists[alternative];
            let claim = demand.alternatives[alternative].claim;
            let of_claim = self
                .picks
                .iter()
                .filter(|it| demand.alternatives[it.alternative].claim == claim);
            let room = MAX_DEVICES - of_claim.count();

            if !list.is_hopeless()
                && list.needed <= room
                && self.pick(request, alternative, 0, list.needed)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Picks `needed` more devices from the shortlist at `start` or after, and goes on to the next
    /// request.
    fn pick(
        &mut self,
        request: usize,
        alternative: usize,
        start: usize,
        needed: usize,
    ) -> Result<bool, AllocationError> {
        if needed == 0 {
            return self.meet_requests(request + 1);
        }

        let Self {
            demand, shortlists, ..
        } = *self;
        let list = &shortlists[alternative];
        let wanted = &demand.alternatives[alternative];
        let end = (list.devices.len() + 1).saturating_sub(needed);

        for position in start..end {
            *self.steps_left = self
                .steps_left
                .checked_sub(1)
                .ok_or(AllocationError::TimedOut)?;

            let new = Pick {
                alternative,
                device: list.devices[position],
            };
            match demand.conflict(&self.picks, new) {
                None => self.picks.push(new),
                Some(Conflict::Constraint(_)) if wanted.spec.wants_all() => {
                    let (driver, pool) = &new.device.pool.id;
                    let device = &new.device.offer.device().name;
                    let why = format!(
                        "cannot add device {driver}/{pool}/{device} because a claim constraint would not be satisfied"
                    );
                    return Err(demand.request_error(wanted, &why));
                }
                Some(_) => continue,
            }

            if self.pick(request, alternative, position + 1, needed - 1)? {
                return Ok(true);
            }
            self.picks.pop();
        }

        list.error.clone().map_or(Ok(false), Err)
    }
}
