//! The answer of `why`, and its two forms: text and JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Display, Write};

use serde::{Serialize, Serializer};

use crate::picture;
use crate::wording::{self, Colour, Style, clipped, plain, some};

/// More causes or notes than this are only counted in the text.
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
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) namespace: String,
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
    /// The object, with its namespace unless that is the one that was asked about.
    #[serde(skip)]
    pub(super) place: String,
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
            namespace: String::new(),
            place: String::new(),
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

    /// Causes with the same reason and the same `subject` are one finding.
    pub(super) fn shared_as(self, subject: impl Display) -> Self {
        let key = format!("{} {subject}", self.reason);
        Self { key, ..self }
    }
}

/// An object of which no rule can say whether it works.
#[derive(Debug, Serialize)]
pub(super) struct Unjudged {
    pub(super) object: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) namespace: String,
    pub(super) why: String,
    /// As [`Cause::place`].
    #[serde(skip)]
    pub(super) place: String,
}

/// The verdict.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    /// It does what its spec asks for.
    Healthy,
    /// It does not, or not yet.
    Unhealthy,
    /// Too little could be read to tell, or no rule can.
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
    pub(super) unjudged: Vec<Unjudged>,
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

    /// The causes as a picture shows them, the root cause first.
    pub fn causes(&self) -> Vec<picture::Cause> {
        let shown = |cause: &Cause| picture::Cause {
            phase: cause.phase_name(),
            reason: cause.reason.clone(),
            at: cause.places(),
            detail: cause.detail.clone(),
            fix: cause.needs_own_fix().then(|| cause.fix.clone()),
            count: cause.count,
            symptom: cause.symptom,
            underway: cause.recovery == Recovery::Underway,
        };
        self.causes.iter().map(shown).collect()
    }

    /// What could not be read, and what is worth knowing though it is no fault.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Why there is no verdict, if that is for want of a rule and not of access.
    pub(crate) fn lack_of_rule(&self) -> Option<String> {
        let own = self.unjudged.iter().find(|it| it.object == self.object);
        own.filter(|_| self.health == Health::Unknown)
            .map(|it| format!("cannot judge {}: {}", it.object, it.why))
    }

    /// A few lines for each cause.
    pub fn text(&self, style: Style) -> String {
        let (colour, verdict) = self.verdict();
        let mut out = style.paint(colour, &format!("{}{verdict}", self.object)) + "\n";

        // Beside their cause, consequences get a line each.
        let has_root = self.causes.iter().any(|cause| !cause.symptom);
        let shown = self.causes.iter().take(SHOWN);
        let (consequences, causes): (Vec<_>, Vec<_>) = shown.partition(|it| it.symptom && has_root);
        for cause in causes {
            cause.write(style, &mut out);
        }
        if !consequences.is_empty() {
            let _ = writeln!(out, "\n{}", style.paint(Colour::Bold, "as a consequence:"));
        }
        for cause in consequences {
            cause.write_briefly(style, &mut out);
        }

        let remarks = self.remarks();
        if !remarks.is_empty() && !self.causes.is_empty() {
            out.push('\n');
        }
        for remark in remarks {
            let _ = writeln!(out, "{}", style.paint(Colour::Faint, &remark));
        }
        out
    }

    fn verdict(&self) -> (Colour, &'static str) {
        let is_underway = self
            .causes
            .iter()
            .all(|it| it.recovery == Recovery::Underway);
        match self.health {
            Health::Healthy if self.unjudged.is_empty() => (Colour::Green, " is healthy"),
            Health::Healthy => (
                Colour::Yellow,
                ": no fault found, but not all of it can be judged",
            ),
            Health::Unknown if self.is_missing => (Colour::Yellow, " does not exist"),
            Health::Unknown => (Colour::Yellow, ": cannot tell"),
            Health::Unhealthy if is_underway => (Colour::Yellow, " is not healthy yet"),
            Health::Unhealthy => (Colour::Red, " is not healthy"),
        }
    }

    /// The lines after the causes.
    fn remarks(&self) -> Vec<String> {
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        for unjudged in &self.unjudged {
            by_reason
                .entry(&unjudged.why)
                .or_default()
                .push(&unjudged.place);
        }

        let unjudged = by_reason.iter().take(SHOWN);
        let unjudged =
            unjudged.map(|(why, places)| format!("cannot judge {}: {why}", some(places, 4)));
        let notes = self
            .notes
            .iter()
            .take(SHOWN)
            .map(|note| format!("note: {note}"));

        let lengths = [
            (self.causes.len(), "more cause"),
            (by_reason.len(), "more doubt"),
            (self.notes.len(), "more note"),
        ];
        let hidden = lengths.into_iter().filter(|(length, _)| *length > SHOWN);
        let hidden = hidden.map(|(length, what)| {
            format!(
                "note: -o json shows {}",
                wording::count(length - SHOWN, what)
            )
        });
        unjudged.chain(notes).chain(hidden).collect()
    }
}

impl Cause {
    pub(super) fn headline(&self) -> String {
        format!("{}: {}", self.phase_name(), self.reason)
    }

    fn phase_name(&self) -> String {
        format!("{:?}", self.phase).to_lowercase()
    }

    /// The objects that it is at.
    fn places(&self) -> String {
        let steps: Vec<_> = self.chain.iter().chain([&self.place]).cloned().collect();
        let mut place = steps.join(" > ");
        if self.count > 1 {
            let _ = write!(place, " and {} more", self.count - 1);
        }
        if self.tops.len() > 1 && self.chain.is_empty() && self.tops.len() == self.count {
            place = some(&self.tops, 4);
        } else if self.tops.len() > 1 {
            let _ = write!(place, ", of {}", some(&self.tops, 4));
        }
        place
    }

    fn write(&self, style: Style, out: &mut String) {
        let role = if self.symptom { " (a consequence)" } else { "" };
        let _ = writeln!(
            out,
            "\n{}{role}",
            style.paint(Colour::Bold, &self.headline())
        );
        let _ = writeln!(out, "  at:  {}", plain(&self.places()));
        let _ = writeln!(out, "  why: {}", plain(&self.detail));

        for (index, line) in self.log.iter().enumerate() {
            let heading = if index == 0 { "log:" } else { "    " };
            let _ = writeln!(out, "  {heading} {}", style.paint(Colour::Faint, line));
        }
        if self.needs_own_fix() {
            let _ = writeln!(out, "  fix: {}", style.paint(Colour::Green, &self.fix));
        }
    }

    fn write_briefly(&self, style: Style, out: &mut String) {
        let line = format!("{} {}: {}", self.reason, self.place, self.detail);
        let _ = writeln!(out, "  {}", plain(&line));
        if self.needs_own_fix() {
            let _ = writeln!(out, "    fix: {}", style.paint(Colour::Green, &self.fix));
        }
    }

    fn needs_own_fix(&self) -> bool {
        self.recovery == Recovery::Never || self.recovery != Recovery::Underway && !self.symptom
    }
}
