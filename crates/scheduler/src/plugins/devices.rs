//! DynamicResources: whether a pod's ResourceClaims can have devices on a node, and which.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use skiff_devices::{
    Allocation, AllocationError, BindingProgress, Choice, Consumer, Demand, ExtendedClaim,
};
use skiff_meta::names;
use skiff_meta::time::{self, Timestamp};
use skiff_release::Gate;
use skiff_runtime::{Key, Text};

use super::Reason;
use super::subject::Subject;
use crate::changes;
use crate::model::{ClaimEntry, ClaimName, Node, Pod, ResourceClaim};
use crate::snapshot::{Reservation, Snapshot, Source};

/// `filterTimeout` is counted in steps of the search, so that the outcome does not depend on the
/// machine.
const STEPS_A_SECOND: f64 = 100_000.0;
/// What each further node gets once hard ones have used up the pod's steps.
const LEAST_STEPS: u64 = 1000;
/// A pod that has failed after this many is not tried again at once.
const COSTLY_STEPS: u64 = 50_000;

/// A write that may let a pod in which fits nowhere.
#[derive(Clone)]
pub(crate) enum Cleanup {
    /// The claim's devices are where the pod cannot go, and nobody else uses them.
    Deallocate(Arc<ResourceClaim>),
    /// An earlier attempt has made the claim for the pod's extended resources.
    Delete(Arc<ResourceClaim>),
}

/// One of the pod's claims.
struct Used<'a> {
    claim: &'a Arc<ResourceClaim>,
    consumer: Consumer,
    /// With whether it is only assumed.
    allocation: Option<(&'a Arc<Allocation>, bool)>,
}

pub(super) struct Claims<'a> {
    subject: Subject<'a>,
    used: Vec<Used<'a>>,
    /// Of those that have no allocation.
    demand: Option<Demand<'a>>,
    /// Whether some class serves an extended resource of the pod.
    has_extended: bool,
    leftover: Option<&'a Arc<ResourceClaim>>,
    steps_left: Cell<u64>,
    /// By place in `used`, the allocated claims that have kept the pod off a node.
    in_the_way: RefCell<BTreeSet<usize>>,
    /// The first error, which ends the attempt.
    error: OnceCell<String>,
}

/// The pod's claims, or why it cannot be tried yet.
pub(crate) fn claims_of<'a>(
    pod: &'a Pod,
    snapshot: &'a Snapshot,
) -> Result<Vec<(&'a ClaimEntry, &'a Arc<ResourceClaim>)>, String> {
    let mut claims = Vec::<(_, &Arc<ResourceClaim>)>::new();
    let Some(devices) = &pod.unbound().devices else {
        return Ok(claims);
    };

    for entry in &devices.entries {
        let name = devices.claim_of(entry);
        let key = match name {
            ClaimName::Given(name) | ClaimName::FromTemplate(name) => {
                Key::new(pod.metadata.namespace.clone(), name.clone())
            }
            ClaimName::Unneeded => continue,
            ClaimName::NotCreatedYet => {
                return Err(format!(
                    "pod \"{}\": ResourceClaim not created yet",
                    pod.metadata.key()
                ));
            }
        };

        let claim = snapshot.devices.claims.get(&key);
        let claim = claim.ok_or_else(|| format!("could not find ResourceClaim \"{key}\""))?;
        if claim.metadata.is_deleting() {
            return Err(format!("resourceclaim {:?} is being deleted", key.name));
        }

        let owner = claim.metadata.controller().map(|owner| &owner.uid);
        let is_own = || {
            owner == Some(&pod.metadata.uid) || owner == Some(&consumer(pod, entry, snapshot).uid)
        };
        if matches!(name, ClaimName::FromTemplate(_)) && !is_own() {
            let pod = pod.metadata.key();
            return Err(format!(
                "ResourceClaim {key} was not created for Pod {pod} (Pod is not owner)"
            ));
        }

        // Two entries may name one claim.
        if !claims.iter().any(|(_, known)| Arc::ptr_eq(known, claim)) {
            claims.push((entry, claim));
        }
    }
    Ok(claims)
}

/// A claim that the pod's group lists too is reserved for the group.
fn consumer(pod: &Pod, entry: &ClaimEntry, snapshot: &Snapshot) -> Consumer {
    let group = snapshot.groups.group_of(pod);
    match group.filter(|it| snapshot.release.on(Gate::DRAWorkloadResourceClaims) && it.lists(entry))
    {
        Some(group) => Consumer::pod_group(&group.metadata.name, &group.metadata.uid),
        None => Consumer::pod(&pod.metadata.name, &pod.metadata.uid),
    }
}

impl<'a> Claims<'a> {
    /// `None` for a pod that has no use for devices. The error says why no node can take it.
    pub(super) fn pre_filter(subject: Subject<'a>) -> Result<Option<Self>, String> {
        let Subject { pod, snapshot, .. } = subject;
        let Some(wanted) = &pod.unbound().devices else {
            return Ok(None);
        };

        let devices = &snapshot.devices;
        let used: Vec<_> = claims_of(pod, snapshot)?
            .into_iter()
            .map(|(entry, claim)| Used {
                claim,
                consumer: consumer(pod, entry, snapshot),
                allocation: devices.allocation(&claim.metadata.key()),
            })
            .collect();

        let mut amounts = wanted.containers.iter().flat_map(|it| &it.amounts);
        let has_extended = amounts
            .any(|(name, count)| *count > 0 && devices.inventory.class_behind(name).is_some());
        if used.is_empty() && !has_extended {
            return Ok(None);
        }

        let mut claims = Self {
            subject,
            used,
            demand: None,
            has_extended,
            leftover: devices
                .leftover_of(&pod.metadata.uid)
                .filter(|_| has_extended),
            steps_left: Cell::new(steps(subject)),
            in_the_way: RefCell::default(),
            error: OnceCell::new(),
        };
        if claims.unallocated().next().is_some() {
            match Demand::new(&devices.inventory, claims.unallocated()) {
                Ok(demand) => claims.demand = Some(demand),
                Err(AllocationError::Failed(error)) => claims.error = error.into(),
                Err(refusal) => return Err(refusal.to_string()),
            }
        }
        Ok(Some(claims))
    }

    pub(super) fn filter(&self, node: &Node) -> Option<Reason<'static>> {
        if self.error.get().is_some() {
            return Some(Reason::NoDevices);
        }
        if self.leftover.is_some() {
            return Some(Reason::LeftoverClaim);
        }

        let mut steps = self.steps_left.get().max(LEAST_STEPS);
        let outcome = self.choose(node, &self.extended_claim(node), &mut steps, |_| ());
        self.steps_left.set(steps);

        let is_fatal = self
            .subject
            .snapshot
            .release
            .has(changes::SEARCH_TIMEOUT_IS_AN_ERROR);
        let error = match outcome {
            Ok(Some(())) => return self.check_allocated(node),
            Ok(None) => return Some(Reason::NoDevices),
            Err(AllocationError::InvalidPools) => return Some(Reason::InvalidPools),
            Err(AllocationError::TimedOut) if !is_fatal => return Some(Reason::SearchTimedOut),
            Err(error @ AllocationError::TimedOut) => {
                format!("node {}: {error}", node.metadata.name)
            }
            Err(error) => error.to_string(),
        };

        self.error.get_or_init(|| error);
        Some(Reason::NoDevices)
    }

    /// False only if a short search shows that the node will not do.
    pub(super) fn might_fit(&self, node: &Node) -> bool {
        match self.choose(
            node,
            &self.extended_claim(node),
            &mut { LEAST_STEPS },
            |_| (),
        ) {
            Ok(Some(())) => self.check_allocated(node).is_none(),
            Err(AllocationError::TimedOut) => true,
            _ => false,
        }
    }

    pub(super) fn was_costly(&self) -> bool {
        steps(self.subject).saturating_sub(self.steps_left.get()) >= COSTLY_STEPS
    }

    pub(super) fn error(&self) -> Option<String> {
        let error = self.error.get()?;
        Some(format!(
            "running \"DynamicResources\" filter plugin: {error}"
        ))
    }

    pub(super) fn has_preferences(&self) -> bool {
        self.demand.as_ref().is_some_and(Demand::has_preferences)
    }

    /// For a node that has passed the filter.
    pub(super) fn score(&self, node: &Node) -> i64 {
        let extended = self.extended_claim(node);
        let score = self.choose(node, &extended, &mut { u64::MAX }, |it| {
            it.map_or(0, Choice::score)
        });
        score.ok().flatten().unwrap_or(0)
    }

    /// For a node that has passed the filter.
    pub(super) fn reservations(&self, node: &Node) -> Vec<Reservation> {
        let Subject { pod, snapshot, .. } = self.subject;
        let seed = foldhash::quality::FixedState::default().hash_one((
            &pod.metadata.uid,
            snapshot.now,
            snapshot.clock(),
        ));
        let mut random = fastrand::Rng::with_seed(seed);

        let extended = self.extended_claim(node);
        let allocations = self.choose(node, &extended, &mut { u64::MAX }, |choice| {
            let mut new_share_id = || {
                uuid::Builder::from_random_bytes(random.u128(..).to_le_bytes())
                    .into_uuid()
                    .to_string()
            };
            choice.map(|it| it.allocations(&node.metadata.name, &mut new_share_id))
        });
        let allocations = allocations.ok().flatten().flatten().unwrap_or_default();
        let mut new = allocations.into_iter().map(|it| (self.stamped(it), true));

        let mut reservations = Vec::new();
        for used in &self.used {
            let known = used
                .allocation
                .map(|(allocation, is_new)| (allocation.clone(), is_new));
            reservations.extend(known.or_else(|| new.next()).map(|(allocation, is_new)| {
                Reservation {
                    key: used.claim.metadata.key(),
                    source: Source::Existing(used.claim.clone()),
                    consumer: used.consumer.clone(),
                    allocation,
                    is_new,
                }
            }));
        }

        if let Some((extended, (allocation, is_new))) = extended.zip(new.next()) {
            let name = names::generate(
                &format!("{}-extended-resources-", pod.metadata.name),
                &mut random,
            );
            reservations.push(Reservation {
                key: Key::new(pod.metadata.namespace.clone(), name),
                source: Source::Extended(Arc::new(extended)),
                consumer: Consumer::pod(&pod.metadata.name, &pod.metadata.uid),
                allocation,
                is_new,
            });
        }
        reservations
    }

    /// For a pod that has fitted nowhere. `is_free_of` says whose reservation does not keep a claim.
    pub(super) fn cleanup(&self, is_free_of: impl Fn(&Consumer) -> bool) -> Option<Cleanup> {
        let in_the_way = self.in_the_way.borrow();
        let unused = in_the_way
            .iter()
            .map(|position| self.used[*position].claim)
            .find(|claim| {
                claim.status.allocation.is_some()
                    && claim.status.reserved_for.iter().all(&is_free_of)
            });

        let deallocation = unused.cloned().map(Cleanup::Deallocate);
        deallocation.or_else(|| self.leftover.cloned().map(Cleanup::Delete))
    }

    fn unallocated(&self) -> impl Iterator<Item = (Text, &'a skiff_devices::ClaimSpec)> {
        let claims = self
            .used
            .iter()
            .filter(|it| it.allocation.is_none())
            .map(|it| it.claim);
        claims.map(|claim| (claim.metadata.key().to_string().into(), &claim.spec))
    }

    /// For the extended resources that the node has no device plugin for.
    fn extended_claim(&self, node: &Node) -> Option<ExtendedClaim> {
        let Subject { pod, snapshot, .. } = self.subject;
        let wanted = pod
            .unbound()
            .devices
            .as_ref()
            .filter(|_| self.has_extended)?;

        let is_from_devices = |resource: &str| node.allocatable.amount_of(resource) == 0;
        let claim = ExtendedClaim::new(
            &wanted.containers,
            &snapshot.devices.inventory,
            is_from_devices,
        );
        (!claim.mappings.is_empty()).then_some(claim)
    }

    /// `None` if the node has too few devices. `read` is given no choice if none are needed.
    fn choose<R>(
        &self,
        node: &Node,
        extended: &Option<ExtendedClaim>,
        steps_left: &mut u64,
        read: impl FnOnce(Option<&Choice<'_, '_>>) -> R,
    ) -> Result<Option<R>, AllocationError> {
        let Subject { pod, snapshot, .. } = self.subject;
        let with_extended;

        let demand = match (extended, &self.demand) {
            (Some(extended), _) => {
                let name = format!("{}/<extended-resources>", pod.metadata.namespace);
                let mut claims: Vec<_> = self.unallocated().collect();
                claims.push((name.into(), &extended.spec));
                with_extended = Demand::new(&snapshot.devices.inventory, claims)?;
                &with_extended
            }
            (None, Some(demand)) => demand,
            (None, None) => return Ok(Some(read(None))),
        };

        let choice = demand.choose(&node.metadata, steps_left)?;
        Ok(choice.map(|choice| read(Some(&choice))))
    }

    fn check_allocated(&self, node: &Node) -> Option<Reason<'static>> {
        let mut reason = None;
        for (position, used) in self.used.iter().enumerate() {
            if let Some((allocation, _)) = used.allocation
                && (!allocation.is_available_on(&node.metadata)
                    || self.has_failed_to_bind(used.claim, allocation))
            {
                self.in_the_way.borrow_mut().insert(position);
                reason = Some(Reason::ClaimElsewhere);
            }
        }
        reason
    }

    fn has_failed_to_bind(&self, claim: &ResourceClaim, allocation: &Allocation) -> bool {
        let Subject {
            profile, snapshot, ..
        } = self.subject;
        let timeout = profile.args.device_binding_timeout.as_secs() as i64;

        match claim.status.binding_progress() {
            BindingProgress::Ready => false,
            BindingProgress::Failed { .. } => true,
            BindingProgress::Pending { .. } => allocation
                .time()
                .is_some_and(|time| time + timeout <= snapshot.now.0),
        }
    }

    fn stamped(&self, mut allocation: Allocation) -> Arc<Allocation> {
        let Snapshot { release, now, .. } = *self.subject.snapshot;
        if release.on(Gate::DRADeviceBindingConditions)
            && release.on(Gate::DRAResourceClaimDeviceStatus)
        {
            allocation.allocation_timestamp = Timestamp::from_second(now.0).ok().map(time::format);
        }
        Arc::new(allocation)
    }
}

fn steps(subject: Subject<'_>) -> u64 {
    match subject.profile.args.device_search_timeout {
        timeout if timeout.is_zero() => u64::MAX,
        timeout => (timeout.as_secs_f64() * STEPS_A_SECOND) as u64,
    }
}
