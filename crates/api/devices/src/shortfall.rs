//! Says which request a node cannot meet, and what stands in the way of each of its devices.

use std::collections::BTreeMap;

use skiff_rules::node_affinity::Node;

use crate::changes;
use crate::choice::Pick;
use crate::demand::{Alternative, Available, Demand, Mismatch};
use crate::pool::{Fault, Offer};
use crate::search::Conflict;
use crate::spec::Constraint;
use crate::text::Text;

/// Steps for each search for the first request that cannot be met.
const STEPS: u64 = 10_000;

/// A request that a node cannot meet. Of a request with subrequests, the one that comes nearest.
#[derive(Debug)]
pub struct Shortfall {
    /// As `NAMESPACE/NAME`.
    pub claim: Text,
    /// `REQUEST` or `REQUEST/SUBREQUEST`.
    pub request: Text,
    /// The name of its DeviceClass.
    pub class: Text,
    /// How many devices it needs there.
    pub needed: usize,
    /// How many it could have, beside those of the requests before it.
    pub usable: usize,
    /// The names of the node's other devices, by what keeps them from the request.
    pub obstacles: BTreeMap<Obstacle, Vec<Text>>,
    /// The claims that hold devices which it could otherwise have.
    pub holders: Vec<Text>,
}

/// What keeps a device from a request. The later it is listed, the less the device has to do with
/// the request.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Obstacle {
    Held,
    /// By an earlier request of the same pod.
    Picked,
    /// Other claims have used up this capacity of a shared device.
    CapacityUsed(Text),
    /// As `SET/NAME`.
    Counter(String),
    MatchAttribute(Text),
    DistinctAttribute(Text),
    Taint(String),
    /// It needs this feature gate.
    Gate(&'static str),
    IncompletePool(Text),
    InvalidPool {
        pool: Text,
        why: String,
    },
    /// The device is too small in this capacity, or its policy does not allow the amount.
    Capacity(Text),
    SelectorError {
        expression: Text,
        error: Text,
    },
    /// `values` are those of the device's attributes that the expression names, as `NAME=VALUE`.
    Selector {
        expression: Text,
        values: Vec<String>,
    },
    OtherClass,
}

impl Shortfall {
    /// Orders nodes, the nearest miss first.
    pub fn distance(&self) -> impl Ord + use<> {
        let nearest = self.obstacles.keys().next().cloned();
        (
            self.needed.saturating_sub(self.usable),
            nearest.unwrap_or(Obstacle::OtherClass),
        )
    }
}

impl<'a> Demand<'a> {
    /// How many requests the node can meet, and why not the next. `None` if it can meet all.
    pub fn shortfall(mut self, node: &impl Node) -> Option<(usize, Shortfall)> {
        let requests = std::mem::take(&mut self.requests);
        let alternatives = std::mem::take(&mut self.alternatives);
        let mut alternatives = alternatives.into_iter();

        let mut picks = Vec::new();
        for (met, request) in requests.into_iter().enumerate() {
            self.alternatives
                .extend(alternatives.by_ref().take(request.len()));
            self.requests.push(request.clone());

            if let Ok(Some(choice)) = self.choose(node, &mut { STEPS }) {
                picks = choice.picks;
                continue;
            }

            let each = request.map(|alternative| self.examine(alternative, &picks, node));
            return each.min_by_key(Shortfall::distance).map(|it| (met, it));
        }
        None
    }

    fn examine(&self, alternative: usize, earlier: &[Pick<'a>], node: &impl Node) -> Shortfall {
        let wanted = &self.alternatives[alternative];
        let mut shortfall = Shortfall {
            claim: self.claims[wanted.claim].0.clone(),
            request: wanted.name.clone(),
            class: wanted.spec.device_class_name.clone(),
            needed: wanted.spec.count,
            usable: 0,
            obstacles: BTreeMap::new(),
            holders: Vec::new(),
        };

        let mut suitable = Vec::new();
        let mut ruled_out = Vec::new();
        for pool in self.inventory.pools_on(node) {
            for offer in pool.offers.iter().filter(|it| it.reach().includes(node)) {
                let device = Available { pool, offer };
                shortfall.needed +=
                    usize::from(wanted.spec.wants_all() && self.selects(wanted, offer).is_ok());
                match self.mismatch(wanted, device) {
                    Some(obstacle) => ruled_out.push((offer, obstacle)),
                    None => suitable.push(Pick {
                        alternative,
                        device,
                    }),
                }
            }
        }

        // The device that comes first decides which others a constraint lets join it.
        let fewest_conflicts = (0..suitable.len())
            .map(|first| {
                self.conflicts(earlier, suitable[first..].iter().chain(&suitable[..first]))
            })
            .min_by_key(Vec::len)
            .unwrap_or_default();
        shortfall.usable = suitable.len() - fewest_conflicts.len();
        shortfall.needed = shortfall.needed.max(1);

        for (offer, obstacle) in ruled_out.into_iter().chain(fewest_conflicts) {
            if matches!(obstacle, Obstacle::Held | Obstacle::CapacityUsed(_)) {
                shortfall
                    .holders
                    .extend(offer.holders.iter().map(|it| it.claim.clone()));
            }
            shortfall
                .obstacles
                .entry(obstacle)
                .or_default()
                .push(offer.device().name.clone());
        }

        shortfall.holders.sort();
        shortfall.holders.dedup();
        shortfall
    }

    fn mismatch(
        &self,
        wanted: &Alternative<'a>,
        Available { pool, offer }: Available<'a>,
    ) -> Option<Obstacle> {
        let mismatch = self
            .selects(wanted, offer)
            .and_then(|()| self.may_have(wanted, offer));
        let expression = |position: usize| wanted.selectors[position].expression.clone();

        let is_strict = wanted.spec.wants_all()
            || self
                .inventory
                .release
                .has(changes::FAULTY_POOLS_ARE_SKIPPED);
        Some(match (mismatch, &pool.fault) {
            (Err(Mismatch::Selector(position)), _) if position < wanted.class.selectors.len() => {
                Obstacle::OtherClass
            }
            (Err(Mismatch::Selector(position)), _) => Obstacle::Selector {
                values: named_values(offer, &expression(position)),
                expression: expression(position),
            },
            (Err(Mismatch::SelectorError(position, error)), _) => Obstacle::SelectorError {
                expression: expression(position),
                error,
            },
            (_, Some(Fault::Incomplete)) if is_strict => {
                Obstacle::IncompletePool(pool.id.1.clone())
            }
            (_, Some(Fault::Invalid(why))) => Obstacle::InvalidPool {
                pool: pool.id.1.clone(),
                why: why.clone(),
            },
            (Err(Mismatch::Gated(gate)), _) => Obstacle::Gate(gate.name()),
            (Err(Mismatch::Capacity(name)), _) => Obstacle::Capacity(name.clone()),
            (Err(Mismatch::Taken), _) => Obstacle::Held,
            (Err(Mismatch::Tainted(taint)), _) => Obstacle::Taint(taint.to_string()),
            (Ok(()), _) => return None,
        })
    }

    /// Picks each of `suitable` that it can, and returns the others.
    fn conflicts<'s>(
        &self,
        earlier: &[Pick<'a>],
        suitable: impl Iterator<Item = &'s Pick<'a>>,
    ) -> Vec<(&'a Offer, Obstacle)>
    where
        'a: 's,
    {
        let mut picks = earlier.to_vec();
        let mut conflicts = Vec::new();

        for &new in suitable {
            let obstacle = match self.conflict(&picks, new) {
                None => {
                    picks.push(new);
                    continue;
                }
                Some(Conflict::Picked) => Obstacle::Picked,
                Some(Conflict::Capacity(name)) => Obstacle::CapacityUsed(name.clone()),
                Some(Conflict::Counter(position)) => {
                    let counter = &new.device.pool.counters[position];
                    Obstacle::Counter(format!("{}/{}", counter.set, counter.name))
                }
                Some(Conflict::Constraint(Constraint {
                    match_attribute: Some(name),
                    ..
                })) => Obstacle::MatchAttribute(name.clone()),
                Some(Conflict::Constraint(distinct)) => {
                    Obstacle::DistinctAttribute(distinct.attribute().into())
                }
            };
            conflicts.push((new.device.offer, obstacle));
        }
        conflicts
    }
}

fn named_values(offer: &Offer, expression: &str) -> Vec<String> {
    let words: Vec<_> = expression
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .collect();
    let fields = offer.device().fields(&offer.slice.driver);

    (fields.attributes.iter().chain(&fields.capacity))
        .map(|(name, value)| (name.rsplit('/').next().unwrap_or(name), value))
        .filter(|(name, _)| words.contains(name))
        .map(|(name, value)| format!("{name}={}", shown(value)))
        .collect()
}

fn shown(field: &skiff_cel::DeviceField<'_>) -> String {
    use skiff_cel::DeviceField::{Bool, Int, Quantity, String, Version};

    match field {
        Int(number) => number.to_string(),
        Bool(flag) => flag.to_string(),
        String(text) | Version(text) => text.to_string(),
        Quantity(amount) => amount.to_string(),
    }
}
