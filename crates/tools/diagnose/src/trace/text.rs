//! A timeline as aligned text, which can be printed while it grows.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use super::timeline::{Entry, Step, Timeline};
use crate::wording::{Colour, Style, clipped, count, plain};

/// So many pods are followed line by line.
const PODS: usize = 3;
const ACTOR: usize = 10;
const ACTION: usize = 7;

/// Prints each entry once. Unless it is to print all, it leaves out what repeats itself.
pub struct Printer {
    style: Style,
    all: bool,
    printed: usize,
    width: usize,
    /// In which order the pods came up.
    pods: HashMap<String, usize>,
    /// The lines that need not be said twice.
    said: HashSet<String>,
    /// The entry that made the last pod Ready, if it was left out.
    last_ready: Option<usize>,
    omitted: usize,
}

/// The names that people use for Kubernetes' programs.
pub(super) fn short(actor: &str) -> &str {
    match actor {
        "kube-controller-manager" => "controller",
        "kube-scheduler" | "default-scheduler" => "scheduler",
        _ if actor.ends_with("-controller") => "controller",
        _ => actor,
    }
}

impl Printer {
    /// With `all`, every write and every step gets a line.
    pub fn new(style: Style, all: bool) -> Self {
        Self {
            style,
            all,
            printed: 0,
            width: 0,
            pods: HashMap::new(),
            said: HashSet::new(),
            last_ready: None,
            omitted: 0,
        }
    }

    /// The lines of the entries that are new since the last call.
    pub fn more(&mut self, timeline: &Timeline) -> String {
        let mut out = String::new();
        let new = &timeline.entries[self.printed..];

        // A pod's name is mostly its workload's and 17 characters, so later lines seldom need a
        // wider column.
        let width = |entry: &Entry| {
            entry.object.len()
                + if entry.is_request && !entry.is_pod() && self.printed == 0 {
                    10
                } else {
                    0
                }
        };

        self.width = new.iter().map(width).fold(self.width, usize::max).min(60);

        if self.printed == 0 && !new.is_empty() {
            let head = self.line(["AT ms", "TOOK ms", "WHO", "DID", "OBJECT"]);
            let _ = writeln!(
                out,
                "{}",
                self.style.paint(Colour::Faint, &format!("{head}RESULT"))
            );
        }

        for (index, entry) in new.iter().enumerate() {
            if self.shows(entry) {
                self.entry(entry, &mut out);
            } else {
                self.omitted += 1;
                self.last_ready = if entry.makes_ready() {
                    Some(self.printed + index)
                } else {
                    self.last_ready
                };
            }
        }

        self.printed = timeline.entries.len();
        out
    }

    /// The remaining lines, and what they come to.
    pub fn rest(&mut self, timeline: &Timeline) -> String {
        let mut out = self.more(timeline);
        let last = timeline.entries.iter().rposition(Entry::makes_ready);
        if let Some(index) = self.last_ready.filter(|index| Some(*index) == last) {
            let _ = writeln!(
                out,
                "{}",
                self.style.paint(Colour::Faint, "the last pod to be Ready:")
            );
            self.entry(&timeline.entries[index], &mut out);
            self.omitted -= 1;
        }

        let _ = writeln!(
            out,
            "\n{}",
            self.style.paint(Colour::Bold, &timeline.summary())
        );
        for refusal in &timeline.refusals {
            let _ = writeln!(
                out,
                "{}",
                self.style
                    .paint(Colour::Red, &format!("the server said: {refusal}"))
            );
        }

        let omitted =
            (self.omitted > 0).then(|| format!("--all shows {}", count(self.omitted, "more line")));
        for note in timeline.notes.iter().chain(&omitted) {
            let _ = writeln!(
                out,
                "{}",
                self.style.paint(Colour::Faint, &format!("note: {note}"))
            );
        }

        out.extend(
            timeline
                .diagnosis
                .iter()
                .map(|diagnosis| format!("\n{}", diagnosis.text(self.style))),
        );

        out
    }

    fn shows(&mut self, entry: &Entry) -> bool {
        if self.all || entry.is_request {
            return true;
        }

        // A controller retries a refused write for as long as it takes.
        if entry.refused {
            let refusal = format!(
                "{:?} {:?} {}",
                entry.attempt(),
                entry.refused_step(),
                entry.detail
            );
            return entry.is_fault() && self.said.insert(refusal);
        }

        let next = self.pods.len();
        let is_followed =
            !entry.is_pod() || *self.pods.entry(entry.object.clone()).or_insert(next) < PODS;

        let Entry { object, detail, .. } = entry;
        match entry.is_fault() {
            _ if !is_followed => false,
            true => self
                .said
                .insert(format!("{object} {}", clipped(detail, 30))),
            // An owner counts its pods over and over.
            false => {
                entry.is_pod()
                    || entry.subresource != "status"
                    || self.said.insert(format!("{object} {detail}"))
            }
        }
    }

    fn entry(&mut self, entry: &Entry, out: &mut String) {
        let took = entry
            .took_ms
            .map(|took| format!("{took:.3}"))
            .unwrap_or_default();
        let line = self.line([
            &format!("{:.3}", entry.at_ms),
            &took,
            short(&entry.actor),
            entry.action(),
            &entry.object,
        ]);

        let colour = if entry.is_fault() {
            Some(Colour::Red)
        } else {
            entry.makes_ready().then_some(Colour::Green)
        };
        self.write(line, colour, &entry.detail, out);

        for step in &entry.steps {
            let is_news = |said: &mut HashSet<String>, step: &Step| {
                step.refused || said.insert(step.title() + &step.detail)
            };
            if self.all || entry.is_request || step.is_notable() && is_news(&mut self.said, step) {
                let at = entry.at_ms + step.after_ms;
                let width = ACTOR + ACTION + self.width + 2;
                let line = format!(
                    "{at:>10.3} {:>8.3}    {:width$}  ",
                    step.took_ms,
                    plain(&step.title())
                );

                let colour = if step.refused {
                    Some(Colour::Red)
                } else {
                    (!step.fields.is_empty()).then_some(Colour::Yellow)
                };

                self.write(
                    self.style.paint(Colour::Faint, &line),
                    colour,
                    &step.detail,
                    out,
                );
            }
        }
    }

    fn line(&self, cells: [&str; 5]) -> String {
        let [at, took, actor, action, object] = cells.map(plain);
        let width = self.width;
        format!("{at:>10} {took:>8}  {actor:ACTOR$}  {action:ACTION$}  {object:width$}  ")
    }

    fn write(&self, start: String, colour: Option<Colour>, detail: &str, out: &mut String) {
        let detail = clipped(detail, 400);
        let line = start
            + &colour.map_or_else(
                || plain(&detail),
                |colour| self.style.paint(colour, &detail),
            );
        let _ = writeln!(out, "{}", line.trim_end());
    }
}
