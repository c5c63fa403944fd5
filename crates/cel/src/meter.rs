//! Counts the work of an evaluation, in units close to Kubernetes', and stops it at the limits.

use std::cell::Cell;

use crate::error::{EvalError, Outcome};

const EXPRESSION_LIMIT: usize = 1_000_000;
const BYTES_PER_UNIT: usize = 10;

/// The units for reading a text once.
pub(crate) fn pass(bytes: usize) -> usize {
    bytes.div_ceil(BYTES_PER_UNIT)
}

pub(crate) struct Meter {
    budget: Cell<usize>,
    spent: Cell<usize>,
}

impl Meter {
    pub(crate) fn new(budget: usize) -> Self {
        Meter { budget: Cell::new(budget), spent: Cell::new(0) }
    }

    /// Runs one expression, which has a limit of its own.
    pub(crate) fn apart<T>(&self, run: impl FnOnce() -> T) -> T {
        let outer = self.spent.replace(0);
        let result = run();
        self.spent.set(outer);
        result
    }

    pub(crate) fn charge(&self, units: usize) -> Outcome<()> {
        let allowed = EXPRESSION_LIMIT.saturating_sub(self.spent.get());
        // Work that is refused beforehand is not done, so it takes no more from the budget than the limit.
        let left = self.budget.get().checked_sub(units.min(allowed + 1));
        self.budget.set(left.unwrap_or(0));
        self.spent.set(self.spent.get().saturating_add(units));
        match left {
            None => Err(EvalError::Budget),
            Some(_) if units > allowed => Err(EvalError::CostLimit),
            Some(_) => Ok(()),
        }
    }

    pub(crate) fn charge_bytes(&self, bytes: usize) -> Outcome<()> {
        self.charge(bytes / BYTES_PER_UNIT)
    }
}
