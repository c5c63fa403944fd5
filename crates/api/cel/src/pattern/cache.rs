//! Keeps the patterns that an expression builds at run time, so that a loop need not compile them again.

use std::cell::RefCell;
use std::collections::HashMap;

use super::{Checked, Compiled};
use crate::error::{Outcome, failure};
use crate::meter::Meter;

/// What compiling takes, beside what grows with the pattern. Kubernetes charges nothing for it, so it counts as work.
const COMPILE_COST: usize = 50;
const WEIGHT_PER_UNIT: usize = 10;
const WORK_PER_COST: usize = 50;
/// A scope forgets its patterns once they have cost this much.
const MAX_REMEMBERED_COST: usize = 50_000;

/// The patterns that one scope has compiled at run time.
#[derive(Default)]
pub(crate) struct Patterns(RefCell<Remembered>);

#[derive(Default)]
struct Remembered {
    by_source: HashMap<String, Compiled>,
    cost: usize,
}

impl Patterns {
    pub(crate) fn with_compiled<T>(
        &self,
        source: &str,
        meter: &Meter,
        run: impl FnOnce(&Compiled) -> Outcome<T>,
    ) -> Outcome<T> {
        let mut remembered = self.0.borrow_mut();
        if let Some(pattern) = remembered.by_source.get(source) {
            return run(pattern);
        }

        meter.work(source.len())?;
        let checked = Checked::new(source).map_err(failure)?;
        let cost = COMPILE_COST + checked.weight() / WEIGHT_PER_UNIT;
        meter.work(cost * WORK_PER_COST)?;
        let pattern = checked.compile().map_err(failure)?;

        if remembered.cost + cost > MAX_REMEMBERED_COST {
            *remembered = Remembered::default();
        }
        remembered.cost += cost;
        run(remembered
            .by_source
            .entry(source.to_owned())
            .or_insert(pattern))
    }
}
