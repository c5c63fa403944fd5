//! The answer of `why`, and its two forms: text and JSON.

use std::collections::BTreeSet;
use std::fmt::{Display, Write};

use serde::{Serialize, Serializer};

use crate::wording::{self, Colour, Style, clipped, plain, some};

/// More causes than this are only counted in the text.
const SHOWN: usize = 20;
const LONGEST_DETAIL: usize = 900;

/// Where the chain from a request to a ready pod stopped, in the chain's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Phase {
    Authorization,
    Admission,
    Controller,
    Scheduling,
    Kubelet,
    Runtime,
    Probes,
    Deletion,
}

/// Whether a cause goes away if nobody acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Recovery {
    Never,
    Unlikely,
    Maybe,
    /// Nothing is wrong; a step is not done yet.
    Underway,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Cause {
    pub(super) phase: Phase,
    pub(super) object: String,
    pub(super) reason: String,
    pub(super) detail: String,
    pub(super) fix: String,
    #[serde(rename = "mends")]
    pub(super) recovery: Recovery,
    /// It follows from another cause.
    pub(super) symptom: bool,
    /// How many objects share it.
    pub(super) count: usize,
    /// What leads to the object, from the top.
    pub(super) chain: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) log: Vec<String>,
    /// The tops of the chains of all that share it.
    #[serde(skip)]
    pub(super) tops: BTreeSet<String>,
    /// What tells it from other causes, from one diagnosis to the next.
    #[serde(skip)]
    pub(super) key: String,
}

impl Phase {
    /// A cause that does not go away by itself.
    pub(super) fn cause(self, reason: &str, detail: impl Display, fix: impl Display) -> Cause {
        Cause {
            phase: self,
            object: String::new(),
            reason: reason.into(),
            detail: clipped(
                detail.to_string().trim_end_matches([' ', ':', '\n']),
                LONGEST_DETAIL,
            ),
            fix: fix.to_string(),
            recovery: Recovery::Never,
            symptom: false,
            count: 1,
            chain: Vec::new(),
            log: Vec::new(),
            tops: BTreeSet::new(),
            key: String::new(),
        }
    }

    pub(super) fn underway(self, reason: &str, detail: impl Display) -> Cause {
        self.cause(reason, detail, "wait")
            .with_recovery(Recovery::Underway)
    }
}

impl Cause {
    pub(super) fn with_recovery(self, recovery: Recovery) -> Self {
        Self { recovery, ..self }
    }

    pub(super) fn symptom(self, symptom: bool) -> Self {
        Self { symptom, ..self }
    }
}

/// The verdict.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    /// It does what its spec asks for.
    Healthy,
    /// It does not, or not yet.
    Unhealthy,
    /// Too little could be read to tell.
    Unknown,
}

impl Serialize for Health {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        (*self != Health::Unknown)
            .then_some(*self == Health::Healthy)
            .serialize(out)
    }
}

/// What is wrong with an object, the root cause first.
#[derive(Debug, Serialize)]
pub struct Diagnosis {
    /// The verdict.
    #[serde(rename = "healthy")]
    pub health: Health,
    pub(super) object: String,
    pub(super) causes: Vec<Cause>,
    /// What could not be read, and what is worth knowing though it is no fault.
    pub(super) notes: Vec<String>,
    #[serde(skip)]
    pub(super) is_missing: bool,
}

impl Diagnosis {
    /// One JSON object.
    pub fn json(&self) -> String {
        wording::json(self)
    }

    /// A few lines for each cause.
    pub fn text(&self, style: Style) -> String {
        let (colour, verdict) = match self.health {
            Health::Healthy => (Colour::Green, " is healthy"),
            Health::Unknown if self.is_missing => (Colour::Yellow, " does not exist"),
            Health::Unknown => (Colour::Yellow, ": cannot tell"),
            _ if self
                .causes
                .iter()
                .all(|cause| cause.recovery == Recovery::Underway) =>
            {
                (Colour::Yellow, " is not healthy yet")
            }
            Health::Unhealthy => (Colour::Red, " is not healthy"),
        };

        let mut out = style.paint(colour, &format!("{}{verdict}", self.object)) + "\n";
        for cause in self.causes.iter().take(SHOWN) {
            cause.write(style, &mut out);
        }

        let hidden = self
            .causes
            .len()
            .checked_sub(SHOWN)
            .filter(|more| *more > 0);

        let hidden =
            hidden.map(|more| format!("-o json shows {}", wording::count(more, "more cause")));
        for (index, note) in hidden.iter().chain(&self.notes).enumerate() {
            let gap = if index == 0 && !self.causes.is_empty() {
                "\n"
            } else {
                ""
            };
            let _ = writeln!(
                out,
                "{gap}{}",
                style.paint(Colour::Faint, &format!("note: {note}"))
            );
        }

        out
    }
}

impl Cause {
    pub(super) fn headline(&self) -> String {
        format!(
            "{}: {}",
            format!("{:?}", self.phase).to_lowercase(),
            self.reason
        )
    }

    fn write(&self, style: Style, out: &mut String) {
        let mut place = self
            .chain
            .iter()
            .chain([&self.object])
            .cloned()
            .collect::<Vec<_>>()
            .join(" > ");

        if self.count > 1 {
            let _ = write!(place, " and {} more", self.count - 1);
        }

        if self.tops.len() > 1 {
            let _ = write!(place, ", of {}", some(&self.tops, 4));
        }

        let role = if self.symptom { " (a consequence)" } else { "" };
        let _ = writeln!(
            out,
            "\n{}{role}",
            style.paint(Colour::Bold, &self.headline())
        );
        let _ = writeln!(
            out,
            "  at:  {}\n  why: {}",
            plain(&place),
            plain(&self.detail)
        );

        for (index, line) in self.log.iter().enumerate() {
            let _ = writeln!(
                out,
                "  {} {}",
                if index == 0 { "log:" } else { "    " },
                style.paint(Colour::Faint, line)
            );
        }

        if self.recovery == Recovery::Never || self.recovery != Recovery::Underway && !self.symptom
        {
            let _ = writeln!(out, "  fix: {}", style.paint(Colour::Green, &self.fix));
        }
    }
}
