//! Counts what an evaluation costs, as Kubernetes does, and the time and the memory that it really takes.
//!
//! Kubernetes charges little or nothing for some things that are slow, and leaves those to the request's time-out. So
//! does this, but an expression that turns out slow is interrupted, and starts over where it holds up no other request.

use std::cell::Cell;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use skiff_release::{Release, Span, Version};

use crate::error::{EvalError, Outcome};

/// The cost that one expression may have.
pub(crate) const COST_LIMIT: usize = 1_000_000;
/// kube-apiserver's default for a whole request.
const TIME_LIMIT: Duration = Duration::from_secs(60);
const MAX_HELD_BYTES: usize = 256 << 20;

/// A unit of work is about one step of the evaluator. An expression that needs more than this counts as slow.
const QUICK_WORK: usize = 2_000_000;
/// Once the expressions of a scope have needed this much together, all further ones count as slow.
const QUICK_WORK_OF_SCOPE: usize = 10_000_000;
/// How often a slow expression looks at the clock.
const WORK_PER_CLOCK_CHECK: usize = 500_000;

const BYTES_READ_PER_UNIT: usize = 10;
const BYTES_BUILT_PER_UNIT: usize = 10;
const BYTES_PER_ITEM: usize = 32;

type BlockingRunner = fn(&mut dyn FnMut());

static BLOCKING_RUNNER: OnceLock<BlockingRunner> = OnceLock::new();

/// Gives the process a way to run a slow expression, such as `block_in_place`. Without one it is simply called.
pub fn set_blocking_runner(runner: fn(&mut dyn FnMut())) {
    BLOCKING_RUNNER.get_or_init(|| runner);
}

#[derive(Clone, Copy, PartialEq)]
enum Pace {
    /// On the caller's thread, for a short time.
    Quick,
    /// That time is over, and the evaluation is unwinding.
    Interrupted,
    /// Inside the blocking runner, until the deadline.
    Slow,
}

pub(crate) struct Meter {
    /// What the running expression may still cost.
    allowed: Cell<usize>,
    /// What all expressions together may still cost.
    budget: Cell<usize>,

    pace: Cell<Pace>,
    /// Until a quick expression is interrupted, or a slow one looks at the clock.
    work_left: Cell<usize>,
    quick_work_left: Cell<usize>,
    /// Unless it is given, it is set when the first expression turns out slow.
    deadline: Cell<Option<Instant>>,

    /// Of the values that the running expressions have built and may still hold.
    held_bytes: Cell<usize>,
    /// Of the values of lazy variables, which last as long as the scope.
    kept_bytes: Cell<usize>,

    /// That of the running program.
    version: Cell<Version>,
}

impl Meter {
    pub(crate) fn new(budget: usize) -> Self {
        Meter {
            allowed: Cell::new(COST_LIMIT),
            budget: Cell::new(budget),
            pace: Cell::new(Pace::Quick),
            work_left: Cell::new(0),
            quick_work_left: Cell::new(QUICK_WORK_OF_SCOPE),
            deadline: Cell::new(None),
            held_bytes: Cell::new(0),
            kept_bytes: Cell::new(0),
            version: Cell::new(Version::NEWEST),
        }
    }

    pub(crate) fn count_time_from(&self, start: Instant) {
        self.deadline.set(Some(start + TIME_LIMIT));
    }

    pub(crate) fn set_release(&self, release: Release) {
        self.version.set(release.version());
    }

    /// Whether the release of the running program has this change.
    pub(crate) fn has(&self, change: Span) -> bool {
        change.contains(self.version.get())
    }

    /// Runs one expression, which has a cost limit of its own. `run` may be called twice.
    pub(crate) fn expression<T>(&self, run: impl Fn() -> Outcome<T>) -> Outcome<T> {
        let outer = self.allowed.replace(COST_LIMIT);

        let result = match self.pace.get() {
            Pace::Quick => self
                .run_quickly(&run)
                .unwrap_or_else(|| self.run_slowly(&run)),
            Pace::Interrupted | Pace::Slow => run(),
        };
        self.allowed.set(outer);
        result
    }

    /// Nothing if it is interrupted. Its cost is then given back.
    fn run_quickly<T>(&self, run: impl Fn() -> Outcome<T>) -> Option<Outcome<T>> {
        let held = self.held_bytes.get();
        let granted = QUICK_WORK.min(self.quick_work_left.get());
        let outer = self.work_left.replace(granted);

        let result = run();
        let done = granted - self.work_left.replace(outer);
        self.quick_work_left
            .update(|left| left.saturating_sub(done));
        if self.pace.replace(Pace::Quick) == Pace::Quick {
            return Some(result);
        }

        let spent = COST_LIMIT.saturating_sub(self.allowed.replace(COST_LIMIT));
        self.budget.update(|left| left.saturating_add(spent));
        self.held_bytes.set(held);
        None
    }

    #[cold]
    fn run_slowly<T>(&self, run: impl Fn() -> Outcome<T>) -> Outcome<T> {
        if self.deadline.get().is_none() {
            self.count_time_from(Instant::now());
        }
        self.pace.set(Pace::Slow);
        let outer = self.work_left.replace(0);

        let mut result = Err(EvalError::Deadline);
        match BLOCKING_RUNNER.get() {
            Some(runner) => runner(&mut || result = run()),
            None => result = run(),
        }

        self.work_left.set(outer);
        self.pace.set(Pace::Quick);
        result
    }

    /// What is left of the budget of cost.
    pub(crate) fn budget(&self) -> usize {
        self.budget.get()
    }

    /// What the expression that is running may still cost.
    pub(crate) fn allowed(&self) -> usize {
        self.allowed.get()
    }

    /// Whether this many more expressions fit the budget, whatever they cost.
    pub(crate) fn can_afford(&self, expressions: usize) -> bool {
        expressions.saturating_mul(COST_LIMIT + 1) <= self.budget()
    }

    /// Counts cost.
    pub(crate) fn charge(&self, units: usize) -> Outcome<()> {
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

    /// Takes back one unit of cost.
    pub(crate) fn refund(&self) {
        for left in [&self.allowed, &self.budget] {
            left.set(left.get().saturating_add(1));
        }
    }

    /// Counts work that is about to be done.
    pub(crate) fn work(&self, units: usize) -> Outcome<()> {
        match self.work_left.get().checked_sub(units) {
            Some(left) => self.work_left.set(left),
            None => self.check_pace()?,
        }
        Ok(())
    }

    #[cold]
    fn check_pace(&self) -> Outcome<()> {
        self.work_left.set(0);
        if self.pace.get() != Pace::Slow {
            self.pace.set(Pace::Interrupted);
            return Err(EvalError::Deadline);
        }
        if self.deadline.get() < Some(Instant::now()) {
            return Err(EvalError::Deadline);
        }

        self.work_left.set(WORK_PER_CLOCK_CHECK);
        Ok(())
    }

    /// Counts the work of reading text.
    pub(crate) fn read(&self, bytes: usize) -> Outcome<()> {
        self.work(bytes / BYTES_READ_PER_UNIT)
    }

    /// Counts the work and the memory of text that is about to be made.
    pub(crate) fn build_text(&self, bytes: usize) -> Outcome<()> {
        let held = self.held_bytes.get().saturating_add(bytes);
        if held.saturating_add(self.kept_bytes.get()) > MAX_HELD_BYTES {
            return Err(EvalError::Memory);
        }

        self.held_bytes.set(held);
        self.work(bytes / BYTES_BUILT_PER_UNIT)
    }

    /// The same for items of a list or a map.
    pub(crate) fn build_items(&self, count: usize) -> Outcome<()> {
        self.build_text(count.saturating_mul(BYTES_PER_ITEM))
    }

    /// A mark for [`Self::release_to`] and [`Self::keep_since`].
    pub(crate) fn held_bytes(&self) -> usize {
        self.held_bytes.get()
    }

    /// Notes that no more than this is still held.
    pub(crate) fn release_to(&self, bytes: usize) {
        self.held_bytes.update(|held| held.min(bytes));
    }

    /// Notes that what was built since the mark stays until the scope ends.
    pub(crate) fn keep_since(&self, mark: usize) {
        let built = self.held_bytes.replace(mark).saturating_sub(mark);
        self.kept_bytes.update(|kept| kept + built);
    }
}
