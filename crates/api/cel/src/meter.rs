//! Counts what an evaluation costs, as Kubernetes does, and the work that it really takes. Each has its limits.

use std::cell::Cell;

use crate::error::{EvalError, Outcome};

const EXPRESSION_LIMIT: usize = 1_000_000;
/// Kubernetes charges little or nothing for some things that take time or memory, so work is bounded too. A unit of
/// it is about one step of the evaluator. With this many for each unit of cost, an ordinary expression runs out of
/// cost first.
pub(crate) const WORK_PER_COST: usize = 10;
const BYTES_READ_PER_UNIT: usize = 10;
const BYTES_BUILT_PER_UNIT: usize = 2;
const UNITS_PER_ITEM_BUILT: usize = 4;

pub(crate) struct Meter {
    cost: Account,
    work: Account,
}

struct Account {
    /// Of one expression.
    limit: usize,
    /// What is left of the limit, to the expression that is running.
    allowed: Cell<usize>,
    /// What is left to all expressions together.
    budget: Cell<usize>,
}

impl Meter {
    pub(crate) fn new(budget: usize) -> Self {
        Meter {
            cost: Account::new(EXPRESSION_LIMIT, budget),
            work: Account::new(
                EXPRESSION_LIMIT * WORK_PER_COST,
                budget.saturating_mul(WORK_PER_COST),
            ),
        }
    }

    /// Runs one expression, which has limits of its own.
    pub(crate) fn apart<T>(&self, run: impl FnOnce() -> T) -> T {
        self.cost.apart(|| self.work.apart(run))
    }

    /// What is left of the budget of cost.
    pub(crate) fn budget(&self) -> usize {
        self.cost.budget.get()
    }

    /// What the expression that is running may still cost.
    pub(crate) fn allowed(&self) -> usize {
        self.cost.allowed.get()
    }

    /// Whether this many more expressions fit the budget, whatever they cost.
    pub(crate) fn can_afford(&self, expressions: usize) -> bool {
        expressions.saturating_mul(EXPRESSION_LIMIT + 1) <= self.budget()
    }

    /// Counts cost.
    pub(crate) fn charge(&self, units: usize) -> Outcome<()> {
        self.cost.take(units)
    }

    /// Takes back one unit of cost.
    pub(crate) fn refund(&self) {
        for left in [&self.cost.allowed, &self.cost.budget] {
            left.set(left.get().saturating_add(1));
        }
    }

    /// Counts work.
    pub(crate) fn work(&self, units: usize) -> Outcome<()> {
        self.work.take(units)
    }

    /// Counts the work of reading text.
    pub(crate) fn read(&self, bytes: usize) -> Outcome<()> {
        self.work(bytes / BYTES_READ_PER_UNIT)
    }

    /// Counts the work of making text, which is more because it takes memory.
    pub(crate) fn build_text(&self, bytes: usize) -> Outcome<()> {
        self.work(bytes / BYTES_BUILT_PER_UNIT)
    }

    /// Counts the work of adding to a list or a map.
    pub(crate) fn build_items(&self, count: usize) -> Outcome<()> {
        self.work(count.saturating_mul(UNITS_PER_ITEM_BUILT))
    }
}

impl Account {
    fn new(limit: usize, budget: usize) -> Self {
        Account {
            limit,
            allowed: Cell::new(limit),
            budget: Cell::new(budget),
        }
    }

    fn apart<T>(&self, run: impl FnOnce() -> T) -> T {
        let outer = self.allowed.replace(self.limit);
        let result = run();
        self.allowed.set(outer);
        result
    }

    fn take(&self, units: usize) -> Outcome<()> {
        let allowed = self.allowed.get();
        let budget = self.budget.get();
        self.allowed.set(allowed.saturating_sub(units));

        if units <= allowed.min(budget) {
            self.budget.set(budget - units);
            return Ok(());
        }

        // What is refused beforehand is not done, so it takes no more from the budget than the limit.
        let left = budget.checked_sub(units.min(allowed + 1));
        self.budget.set(left.unwrap_or(0));
        Err(if left.is_some() {
            EvalError::CostLimit
        } else {
            EvalError::Budget
        })
    }
}
