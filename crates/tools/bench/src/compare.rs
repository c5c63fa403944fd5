//! Sets two reports side by side.

use crate::Report;
use crate::report::{Figures, HEADLINE};
use crate::table::{figure, lay_out, plain};

/// Two runs, A and B.
pub struct Comparison(pub [Report; 2]);

/// One series, in each report that has it.
pub(crate) struct Pair<'a> {
    pub(crate) name: String,
    pub(crate) sides: [Option<&'a Figures>; 2],
}

impl Pair<'_> {
    /// By its place in [`HEADLINE`].
    pub(crate) fn values(&self, measure: usize) -> [Option<f64>; 2] {
        self.sides.map(|side| *side?.headline().get(measure)?)
    }
}

impl Comparison {
    /// For a terminal.
    pub fn table(&self) -> String {
        let mut rows = vec![["workload", "", "A", "B", "B is"].map(String::from)];
        for pair in self.pairs() {
            for (measure, title) in HEADLINE.into_iter().enumerate() {
                let name = if measure == 0 { &pair.name } else { "" };
                let [a, b] = pair.values(measure);
                let gain = if measure == 0 {
                    verdict(b, a)
                } else {
                    verdict(a, b)
                };
                rows.push([name.into(), title.into(), figure(a), figure(b), gain]);
            }

            let [a, b] = pair
                .sides
                .map(|side| side.map_or("-".into(), Figures::errors_by_code));
            rows.push([String::new(), "errors".into(), a, b, String::new()]);
        }

        let notes: String = self.notes().iter().map(|note| plain(note) + "\n").collect();
        format!(
            "A: {}\nB: {}\n{}{notes}",
            self.0[0].title(),
            self.0[1].title(),
            lay_out(&rows, 2)
        )
    }

    pub(crate) fn pairs(&self) -> Vec<Pair<'_>> {
        let mut pairs: Vec<Pair> = Vec::new();
        for (side, report) in self.0.iter().enumerate() {
            for (name, figures) in report.series() {
                match pairs.iter_mut().find(|pair| pair.name == name) {
                    Some(pair) => pair.sides[side] = Some(figures),
                    None => pairs.push(Pair {
                        name,
                        sides: [0, 1].map(|place| (place == side).then_some(figures)),
                    }),
                }
            }
        }
        pairs
    }

    /// Whatever makes the figures less comparable than they look.
    pub(crate) fn notes(&self) -> Vec<String> {
        let [a, b] = &self.0;
        let unlike = a.results.iter().filter(|ours| {
            b.results
                .iter()
                .any(|theirs| theirs.name == ours.name && theirs.settings != ours.settings)
        });

        let unlike = unlike.map(|result| {
            format!(
                "{}: warning: A and B ran with different settings",
                result.name
            )
        });
        unlike
            .chain(a.notes().map(|note| format!("A: {note}")))
            .chain(b.notes().map(|note| format!("B: {note}")))
            .collect()
    }
}

/// B is better if `above` is the larger.
fn verdict(above: Option<f64>, below: Option<f64>) -> String {
    match above
        .zip(below)
        .map(|(above, below)| above / below)
        .filter(|ratio| ratio.is_finite() && *ratio > 0.0)
    {
        None => "-".into(),
        Some(0.95..=1.05) => "within 5%".into(),
        Some(ratio @ 1.0..) => format!("{ratio:.2}x better"),
        Some(ratio) => format!("{:.2}x worse", ratio.recip()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn result(name: &str, concurrency: u32, per_second: f64, [p50, p99, p999]: [f64; 3]) -> Value {
        json!({
            "name": name, "warnings": [],
            "settings": {"concurrency": concurrency, "connections": 1, "warmUpSeconds": 0, "durationSeconds": 1,
                "timeoutSeconds": 1, "objects": 1, "watchers": 0},
            "requests": {"successes": 9, "perSecond": per_second, "errors": {"429": {"count": 2, "example": ""}},
                "latencyMs": {"p50": p50, "p99": p99, "p999": p999, "max": p999}},
        })
    }

    fn report(label: &str, results: &[Value]) -> Report {
        let report = json!({"version": 1, "label": label, "target": "t", "serverVersion": "v", "results": results, "skipped": []});
        Report::parse(report.to_string().as_bytes()).unwrap()
    }

    #[test]
    fn series_are_paired_by_name_and_unlike_settings_are_named() {
        let a = report("a", &[result("get", 1, 100.0, [4.0, 8.0, 9.0])]);
        let b = report(
            "b",
            &[
                result("list", 1, 0.0, [1.0; 3]),
                result("get", 2, 300.0, [2.0, 8.1, 18.0]),
            ],
        );
        let table = Comparison([a, b])
            .table()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        for expected in [
            "get per second 100 300 3.00x better",
            "p50 ms 4.00 2.00 2.00x better p99 ms 8.00 8.10 within 5% p99.9 ms 9.00 18.0 2.00x worse errors 429: 2 429: 2",
            "list per second - 0 -",
            "get: warning: A and B ran with different settings",
        ] {
            assert!(table.contains(expected), "{expected} in {table}");
        }
    }

    #[test]
    fn names_stay_text() {
        let name = "<b>&\"\u{1b}[2J\n";
        let comparison =
            Comparison([1, 2].map(|n| report(name, &[result(name, n, 0.0, [-1.0, 0.0, 1e300])])));
        let table = comparison.table();
        let plot = comparison.plot();
        assert!(
            !table.contains('\u{1b}') && table.contains("<b>&\"\u{fffd}[2J\u{fffd}"),
            "{table}"
        );
        assert!(plot.contains("&lt;b&gt;&amp;\""), "{plot}");
        assert_eq!(
            ["<b>", "\u{1b}", "NaN", "width=\"-"]
                .into_iter()
                .find(|bad| plot.contains(bad)),
            None
        );
    }

    #[test]
    fn other_files_are_refused_with_the_reason() {
        for (text, says) in [
            ("{", "EOF"),
            ("[]", "no version"),
            (r#"{"version": 2}"#, "version 2"),
            (r#"{"version": 1}"#, "missing field"),
        ] {
            assert!(
                Report::parse(text.as_bytes()).unwrap_err().contains(says),
                "{text}"
            );
        }
    }
}
