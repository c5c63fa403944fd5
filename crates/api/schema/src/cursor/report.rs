//! Collects findings, and spells out a cursor's path only when there is one.

use std::cell::{Cell, RefCell};
use std::fmt::Write;

use skiff_meta::{FieldError, Problem};

/// Further findings are dropped, so that a reply stays small whatever the request.
const MAX_FINDINGS: usize = 1000;

/// The findings of one validation.
#[derive(Default)]
pub struct Report {
    /// Paths are not being recorded; see [`Report::gather`].
    skips_steps: bool,
    /// A path was asked for, and there were no steps to spell it from.
    missed_steps: Cell<bool>,
    /// Each step with the place it was taken from. Place `n` is entry `n - 1`; place 0 is the root.
    steps: RefCell<Vec<(usize, Step)>>,
    findings: RefCell<Vec<FieldError>>,
    warnings: RefCell<Vec<String>>,
}

pub(super) enum Step {
    Field(&'static str),
    Label(Box<str>),
    Key(Box<str>),
    Index(usize),
}

#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    report: &'a Report,
    number: usize,
}

impl Report {
    /// Runs `checks`, which must have no other effect. Noting each step would double their cost and most objects need
    /// no path, so they run without that first.
    pub fn gather<T>(checks: impl Fn(&Report) -> T) -> (T, Vec<FieldError>) {
        let mut report = Report {
            skips_steps: true,
            ..Report::default()
        };
        let mut outcome = checks(&report);
        if report.missed_steps.get() {
            report = Report::default();
            outcome = checks(&report);
        }
        (outcome, report.into_findings())
    }

    #[inline]
    pub(super) fn root(&self) -> Place<'_> {
        Place {
            report: self,
            number: 0,
        }
    }

    /// What was given to [`Cursor::warn`](crate::Cursor::warn).
    pub fn take_warnings(&self) -> Vec<String> {
        self.warnings.take()
    }

    /// In the order in which they were made.
    pub fn into_findings(self) -> Vec<FieldError> {
        self.findings.into_inner()
    }
}

impl Place<'_> {
    #[inline]
    pub(super) fn root(self) -> Self {
        Self { number: 0, ..self }
    }

    #[inline]
    pub(super) fn skips_steps(self) -> bool {
        self.report.skips_steps
    }

    #[inline]
    pub(super) fn descend(self, step: impl FnOnce() -> Step) -> Self {
        if self.report.skips_steps {
            self
        } else {
            self.note(step())
        }
    }

    #[cold]
    fn note(self, step: Step) -> Self {
        let mut steps = self.report.steps.borrow_mut();
        steps.push((self.number, step));
        Self {
            number: steps.len(),
            ..self
        }
    }

    pub(super) fn path(self) -> String {
        self.report.missed_steps.set(self.report.skips_steps);
        let Some(index) = self.number.checked_sub(1) else {
            return String::new();
        };

        let (parent, step) = &self.report.steps.borrow()[index];
        let mut path = Self {
            number: *parent,
            ..self
        }
        .path();

        let dot = if path.is_empty() { "" } else { "." };
        let _ = match step {
            Step::Field(name) => write!(path, "{dot}{name}"),
            Step::Label(name) => write!(path, "{dot}{name}"),
            Step::Key(key) => write!(path, "[{key}]"),
            Step::Index(index) => write!(path, "[{index}]"),
        };
        path
    }

    #[inline]
    pub(super) fn findings(self) -> usize {
        self.report.findings.borrow().len()
    }

    pub(super) fn adopt(self, findings: Vec<FieldError>) {
        let room = MAX_FINDINGS.saturating_sub(self.findings());
        self.report
            .findings
            .borrow_mut()
            .extend(findings.into_iter().take(room));
    }

    pub(super) fn warn(self, warnings: Vec<String>) {
        self.report.warnings.borrow_mut().extend(warnings);
    }

    pub(super) fn add(self, finding: impl FnOnce() -> (Problem, String)) {
        if self.findings() < MAX_FINDINGS {
            let (problem, detail) = finding();
            self.report
                .findings
                .borrow_mut()
                .push(FieldError::new(self.path(), problem, detail));
        }
    }
}
