//! Finds the fewest nodes of a pool that suffice, by running the scenario with several counts.

use std::collections::BTreeMap;

use crate::plan::Size;
use crate::{Error, Extent, Plan};

/// As many as Kubernetes supports. The search goes further only if the profile does.
const MOST_NODES: usize = 5000;

/// A pool of a profile.
#[derive(Clone, Debug)]
pub struct Pool {
    /// Its name.
    pub name: String,
    /// How many nodes the profile gives it.
    pub count: usize,
    /// How many zones those take in turn.
    pub zones: usize,
}

/// The plan with the fewest nodes in `pool` that fits, or else the one with the most that were tried.
///
/// `attempt` runs the scenario with so many nodes.
pub fn fewest_nodes(
    pool: &Pool,
    attempt: impl FnMut(usize, Extent) -> Result<Plan, Error>,
) -> Result<Plan, Error> {
    let mut search = Search {
        attempt,
        zones: pool.zones.max(1),
        tried: BTreeMap::new(),
        best: None,
    };

    let most = search.grow(pool.count)?;
    search.shrink()?;

    let (nodes, mut plan) = match search.best {
        Some((nodes, plan)) => (Some(nodes), plan),
        None => (None, (search.attempt)(most, Extent::Whole)?),
    };
    plan.size = Some(Size {
        pool: pool.name.clone(),
        nodes,
        in_profile: pool.count,
        tried: search.tried,
    });
    Ok(plan)
}

struct Search<F> {
    attempt: F,
    zones: usize,
    /// Whether each count sufficed.
    tried: BTreeMap<usize, bool>,
    /// The fewest nodes that have, and their plan.
    best: Option<(usize, Plan)>,
}

impl<F: FnMut(usize, Extent) -> Result<Plan, Error>> Search<F> {
    /// Doubles the nodes until they suffice, or more cannot help. Returns the last count.
    fn grow(&mut self, first: usize) -> Result<usize, Error> {
        // With a node in each zone, a label that none has is a mistake in the input.
        let mut count = first.max(self.zones);
        loop {
            let plan = (self.attempt)(count, Extent::UntilFailure)?;

            // Each zone then has a node for every pod, and one to lose.
            let ample = self.zones * (plan.movable_pods + plan.missing + 1);
            let limit = ample.min(MOST_NODES);
            if self.note(count, plan) || count >= limit {
                return Ok(count);
            }
            count = limit.min(2 * count);
        }
    }

    /// Halves the gap between the best count and the next below it that failed.
    fn shrink(&mut self) -> Result<(), Error> {
        // The pool itself may be the trouble, as when a daemon is too large for its nodes.
        if self.best.is_none() {
            return self.try_count(0);
        }

        while let Some(count) = self.next_count() {
            self.try_count(count)?;
        }
        Ok(())
    }

    fn next_count(&self) -> Option<usize> {
        let (best, _) = *self.best.as_ref()?;
        let failed = self.tried.range(..best).next_back();
        let least = failed.map_or(0, |(count, _)| count + 1);
        if least < best {
            return Some(least.midpoint(best));
        }

        // One more node can also do harm, as it upsets the balance of zones and changes every placement. So the counts
        // down to a whole round of zones below must fail too.
        let mut below = (best.saturating_sub(self.zones + 1)..best).rev();
        below.find(|count| !self.tried.contains_key(count))
    }

    fn try_count(&mut self, count: usize) -> Result<(), Error> {
        match (self.attempt)(count, Extent::UntilFailure) {
            Ok(plan) => drop(self.note(count, plan)),
            // Too few nodes to have the zone that is to be lost are no answer to that question.
            Err(Error::NoSuchNode { .. }) => drop(self.tried.insert(count, false)),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Returns whether the count suffices. No count is tried above one that does.
    fn note(&mut self, count: usize, plan: Plan) -> bool {
        let fits = plan.fits;
        self.tried.insert(count, fits);
        if fits {
            self.best = Some((count, plan));
        }
        fits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fewest_nodes_are_found_in_few_runs() {
        type Fits = fn(usize) -> bool;
        let cases: [(&str, usize, usize, Fits, Option<usize>); 8] = [
            ("too many", 500, 0, |count| count >= 37, Some(37)),
            ("too few", 1, 3, |count| count >= 200, Some(200)),
            ("just right", 6, 3, |count| count >= 6, Some(6)),
            ("none needed", 9, 0, |_| true, Some(0)),
            ("none given", 0, 0, |count| count >= 1, Some(1)),
            ("a gap", 24, 3, |count| count == 9 || count >= 12, Some(9)),
            ("only without it", 3, 0, |count| count == 0, Some(0)),
            ("hopeless", 3, 3, |_| false, None),
        ];

        for (case, count, zones, fits, expected) in cases {
            let name = "a".into();
            let plan = fewest_nodes(&Pool { name, count, zones }, |count, _| {
                Ok(Plan {
                    fits: fits(count),
                    movable_pods: 100,
                    ..Plan::default()
                })
            });

            let size = plan.unwrap().size.unwrap();
            assert_eq!(size.nodes, expected, "{case}");
            assert!(size.tried.len() <= 18, "{case}: {:?}", size.tried);
        }
    }
}
