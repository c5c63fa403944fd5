//! A picture in a few lines for a terminal, or as JSON.

use std::fmt::Write;

use super::{Cause, Group, NodeState, Picture, PodState, amount};
use crate::wording::{self, Colour, Style, clipped, count, plain};

const MOST_CAUSES: usize = 5;
const MOST_NOTES: usize = 5;
const LONGEST_DETAIL: usize = 200;

impl Picture {
    /// One JSON object.
    pub fn json(&self) -> String {
        wording::json(self)
    }

    /// The counts, the headroom, and the first causes.
    pub fn text(&self, style: Style) -> String {
        let mut out = style.paint(Colour::Bold, &self.summary()) + "\n";
        if self.headroom.cluster.ready_nodes > 0 {
            out += "\n";
            out += &self.headroom_table(style);
        }

        for cause in self.causes.iter().take(MOST_CAUSES) {
            cause.write(style, &mut out);
        }

        let mut notes: Vec<_> = self.notes.iter().take(MOST_NOTES).cloned().collect();
        for (length, most, what) in [
            (self.causes.len(), MOST_CAUSES, "more cause"),
            (self.notes.len(), MOST_NOTES, "more note"),
        ] {
            if length > most {
                notes.push(format!("-o json shows {}", count(length - most, what)));
            }
        }

        if !notes.is_empty() {
            out += "\n";
        }
        for note in notes {
            out += &style.paint(Colour::Faint, &format!("note: {note}"));
            out += "\n";
        }
        out
    }

    /// Such as `3 nodes (1 not ready), 12 pods (2 Pending)`.
    pub fn summary(&self) -> String {
        let nodes = |state| self.nodes.iter().filter(|it| it.state == state).count();
        let pods = |state| self.pods().filter(|it| it.state == state).count();

        let nodes = [
            (nodes(NodeState::NotReady), "not ready"),
            (nodes(NodeState::Cordoned), "cordoned"),
            (nodes(NodeState::Unknown), "unknown"),
        ];
        let pods = [
            (pods(PodState::Pending), "Pending"),
            (pods(PodState::NotReady), "not ready"),
            (pods(PodState::Terminating), "terminating"),
        ];
        format!(
            "{}{}, {}{}",
            count(self.nodes.len(), "node"),
            exceptions(&nodes),
            count(self.pods().count(), "pod"),
            exceptions(&pods),
        )
    }

    /// A row for the cluster and for each pool and zone, and a column for each resource.
    pub fn headroom_table(&self, style: Style) -> String {
        let resources = self.headroom.resources();
        let mut head = vec!["REQUESTED".to_owned(), "NODES".to_owned()];
        head.extend(resources.iter().map(|name| name.to_uppercase()));

        let mut rows = vec![head];
        for (name, group) in self.headroom.rows() {
            let nodes = format!("{}/{}", group.ready_nodes, group.nodes);
            let mut row = vec![name, nodes];
            row.extend(resources.iter().map(|resource| cell(group, resource)));
            rows.push(row);
        }
        wording::table(&rows, style)
    }
}

fn cell(group: &Group, resource: &str) -> String {
    match group.resources.get(resource) {
        Some(room) => format!(
            "{:>3}%, {} free",
            room.percent(),
            amount(resource, room.free)
        ),
        None => "   -".into(),
    }
}

/// Those counts that are not 0, in brackets.
fn exceptions(counts: &[(usize, &str)]) -> String {
    let counts = counts.iter().filter(|(number, _)| *number > 0);
    let words: Vec<_> = counts
        .map(|(number, what)| format!("{number} {what}"))
        .collect();
    match words.is_empty() {
        true => String::new(),
        false => format!(" ({})", words.join(", ")),
    }
}

impl Cause {
    fn write(&self, style: Style, out: &mut String) {
        let colour = if self.underway {
            Colour::Yellow
        } else {
            Colour::Red
        };
        let reason = style.paint(colour, &self.reason);
        let _ = writeln!(out, "\n{reason} {}", plain(&self.at));
        let _ = writeln!(out, "  {}", plain(&clipped(&self.detail, LONGEST_DETAIL)));
    }
}
