//! Judges a history. No I/O, and no search: the trails tell in which order the writes happened.

mod linearizable;
mod model;
mod pages;
#[cfg(test)]
mod tests;
mod timeline;
mod watches;

use std::fmt;

use self::timeline::Timeline;
use crate::history::{Answer, History, KEYS};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rule {
    /// Every answer is one that the API defines for the request or for an outage.
    Answers,
    /// A write happens at most once.
    Once,
    /// A write that was refused did not happen.
    Refusal,
    /// All that was seen of an object fits one sequence of changes: none is lost or undone.
    OneHistory,
    /// A list's pages show the objects of one revision.
    Snapshot,
    /// Each call and list takes effect at one moment between its request and its answer.
    Linearizable,
    /// A watch has every change once and in order, or ends with 410.
    Watch,
}

#[derive(Debug)]
pub(crate) struct Violation {
    pub(crate) rule: Rule,
    evidence: String,
}

/// Returns the first violation.
pub(crate) fn check(history: &History) -> Result<(), Violation> {
    let wrong = history
        .calls
        .iter()
        .filter(|call| matches!(call.answer, Answer::Wrong(_)));
    if let Some(wrong) = wrong
        .map(|call| format!("{call:?}"))
        .chain(history.wrong.iter().cloned())
        .next()
    {
        return Err(Rule::Answers.broken(wrong));
    }

    let timelines: Vec<_> = (0..KEYS)
        .map(|key| Timeline::of(history, key))
        .collect::<Result<_, _>>()?;
    timeline::check_revisions_differ(&timelines)?;
    history
        .lists
        .iter()
        .try_for_each(|list| pages::check(list, &timelines))?;

    linearizable::check(history, &timelines)?;
    history
        .watches
        .iter()
        .try_for_each(|watch| watches::check(watch, &timelines))
}

impl Rule {
    fn broken(self, evidence: String) -> Violation {
        Violation {
            rule: self,
            evidence,
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "the rule {:?} is broken: {}",
            self.rule, self.evidence
        )
    }
}

impl std::error::Error for Violation {}
