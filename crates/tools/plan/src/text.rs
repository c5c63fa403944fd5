//! Plans as text for a terminal.

use std::fmt::Write;

use skiff_diagnose::picture::{Cause, amount};
use skiff_diagnose::wording::{Colour, count, some, table};
use skiff_diagnose::{Style, plain};
use skiff_meta::time::human_duration;
use skiff_runtime::Time;

use crate::plan::Peak;
use crate::{Plan, Report};

/// Of each list. JSON has them all.
const MOST_ROWS: usize = 20;
const DAY: i64 = 86_400;

impl Report {
    /// With several plans, a table compares them first.
    pub fn text(&self, style: Style) -> String {
        let mut parts = Vec::new();
        if self.plans.len() > 1 {
            parts.push(self.comparison(style));
        }

        for plan in &self.plans {
            if self.plans.len() > 1 {
                parts.push(style.paint(Colour::Bold, &format!("== {}", plan.title)) + "\n");
            }
            parts.extend(plan.paragraphs(style));
        }

        parts.retain(|part| !part.is_empty());
        parts.join("\n")
    }

    /// A column for each plan.
    fn comparison(&self, style: Style) -> String {
        let row = |name: &str, cell: &dyn Fn(&Plan) -> String| {
            let cells = self.plans.iter().map(cell);
            [name.to_owned()].into_iter().chain(cells).collect()
        };

        let mut rows = vec![
            row("SCHEDULER", &|plan| plan.title.clone()),
            row("fits", &|plan| if plan.fits { "yes" } else { "no" }.into()),
            row("Pending", &|plan| plan.pending.to_string()),
            row("missing", &|plan| plan.missing.to_string()),
            row("nodes", &|plan| plan.picture.nodes.len().to_string()),
            row("nodes with pods", &|plan| {
                let used = plan.picture.nodes.iter().filter(|it| !it.pods.is_empty());
                used.count().to_string()
            }),
        ];

        for resource in self.plans[0].picture.headroom.resources() {
            rows.push(row(&format!("most {resource} free on a node"), &|plan| {
                let room = plan.picture.headroom.cluster.resources.get(resource);
                amount(resource, room.map_or(0, |room| room.largest_free))
            }));
        }
        table(&rows, style)
    }
}

impl Plan {
    fn paragraphs(&self, style: Style) -> Vec<String> {
        let colour = if self.fits {
            Colour::Green
        } else {
            Colour::Red
        };
        let mut paragraphs = vec![
            style.paint(colour, &self.verdict()) + "\n" + &self.course(),
            self.picture.headroom_table(style),
            self.shortage_table(style),
        ];

        let causes = self.picture.causes.iter().take(MOST_ROWS);
        paragraphs.extend(causes.map(|cause| cause_text(cause, style)));
        paragraphs.extend([
            self.peak_table(style),
            self.wait_table(style),
            self.autoscaler_table(style),
            self.note_lines(style),
        ]);
        paragraphs
    }

    /// What was done, and which moment is shown.
    fn course(&self) -> String {
        let mut out = String::new();
        if let Some(mark) = self.picture.marks.first() {
            let nodes = count(self.lost_nodes.len(), "node");
            let names = plain(&some(&self.lost_nodes, 4));
            let _ = writeln!(
                out,
                "At {}, {nodes} fell silent: {names}.",
                self.clock(mark.time)
            );
        }

        let moment = match self.duration {
            Some(seconds) => format!(", the tightest moment of {}", human_duration(seconds)),
            None => String::new(),
        };
        let time = self.clock(self.picture.time);
        let _ = writeln!(out, "At {time}{moment}: {}.", self.picture.summary());
        out
    }

    fn shortage_table(&self, style: Style) -> String {
        let rows = self.shortages.iter().map(|it| {
            [
                it.workload.clone(),
                it.pending.to_string(),
                it.missing.to_string(),
                it.evicted.to_string(),
                self.clock(it.from),
                self.clock(it.until),
            ]
        });

        // Without `--for`, the times are only those of the plan's own looks.
        let head = [
            "WITHOUT A PLACE",
            "PENDING",
            "MISSING",
            "EVICTED",
            "FROM",
            "UNTIL",
        ];
        let columns = if self.duration.is_some() { 6 } else { 4 };
        listed(&head[..columns], rows, style)
    }

    fn peak_table(&self, style: Style) -> String {
        if self.duration.is_none() {
            return String::new();
        }

        let cell = |resource: &str, peak: Option<&Peak>| match peak.filter(|it| it.amount > 0) {
            Some(peak) => format!(
                "{} at {}",
                amount(resource, peak.amount),
                self.clock(peak.time)
            ),
            None => "-".into(),
        };
        let resources = self.peaks.requested.iter().map(|(resource, requested)| {
            [
                resource.clone(),
                cell(resource, Some(requested)),
                cell(resource, self.peaks.used.get(resource)),
            ]
        });

        let pending = cell("pods", Some(&self.peaks.pending));
        let pending = ["Pending pods".into(), pending, "-".into()];
        listed(
            &["PEAK", "REQUESTED", "USED"],
            resources.chain([pending]),
            style,
        )
    }

    fn wait_table(&self, style: Style) -> String {
        if self.waits.count == 0 {
            return String::new();
        }

        let head = format!("LONGEST OF {}", count(self.waits.count, "wait")).to_uppercase();
        let rows = self.waits.longest.iter().take(5).map(|wait| {
            let pod = format!("{}/{}", wait.namespace, wait.name);
            [pod, human_duration(wait.seconds)]
        });
        listed(&[&head, "UNTIL IT GOT A NODE"], rows, style)
    }

    fn autoscaler_table(&self, style: Style) -> String {
        let working = self.autoscalers.iter().filter(|it| it.most > 0);
        let rows = working.map(|it| {
            let remark = if it.limited { ", and wanted more" } else { "" };
            [
                it.name.clone(),
                it.least.to_string(),
                it.most.to_string(),
                format!("{}{remark}", it.max_replicas),
            ]
        });
        listed(&["AUTOSCALER", "FEWEST", "MOST", "LIMIT"], rows, style)
    }

    fn note_lines(&self, style: Style) -> String {
        let hidden = self.picture.causes.len().saturating_sub(MOST_ROWS);
        let hidden = (hidden > 0).then(|| format!("-o json shows {}", count(hidden, "more cause")));

        let notes = self.picture.notes.iter().chain(&hidden);
        let line = |note| style.paint(Colour::Faint, &format!("note: {note}")) + "\n";
        notes.map(line).collect()
    }

    /// The time of day in UTC, with the day if that is not the plan's first.
    fn clock(&self, time: Time) -> String {
        let minutes = time.0.rem_euclid(DAY) / 60;
        let clock = format!("{:02}:{:02}", minutes / 60, minutes % 60);
        match time.0.div_euclid(DAY) - self.start.0.div_euclid(DAY) {
            0 => clock,
            days => format!("{clock} on day {}", days + 1),
        }
    }
}

/// As `why` prints it.
fn cause_text(cause: &Cause, style: Style) -> String {
    let headline = format!("{}: {}", cause.phase, cause.reason);
    let mut out = style.paint(Colour::Bold, &headline) + "\n";
    let _ = writeln!(out, "  at:  {}", plain(&cause.at));
    let _ = writeln!(out, "  why: {}", plain(&cause.detail));
    if let Some(fix) = &cause.fix {
        let _ = writeln!(out, "  fix: {}", style.paint(Colour::Green, fix));
    }
    out
}

/// A table of the first rows and of the columns that `head` names, or nothing if there are no rows.
fn listed<const N: usize>(
    head: &[&str],
    mut rows: impl Iterator<Item = [String; N]>,
    style: Style,
) -> String {
    let mut shown = vec![head.iter().map(|&name| name.to_owned()).collect()];
    shown.extend(
        rows.by_ref()
            .take(MOST_ROWS)
            .map(|row| row[..head.len()].to_vec()),
    );

    match (shown.len(), rows.count()) {
        (1, _) => String::new(),
        (_, 0) => table(&shown, style),
        (_, more) => format!(
            "{}and {more} more, which -o json shows\n",
            table(&shown, style)
        ),
    }
}
