//! Compares the two sides' results, and prints them as a Markdown table.

use std::time::Duration;

use super::reports::Outcome;
use super::sides::Results;

const HEADING: &str = "\
| Suite | Pass on Kubernetes | Pass on skiff | Differ | Fail on both | Kubernetes | skiff | Ratio |
|---|--:|--:|--:|--:|--:|--:|--:|
";

#[derive(Default)]
pub(super) struct Comparison {
    suite: String,
    passed_on_both: usize,
    only_on_kubernetes: Vec<String>,
    only_on_skiff: Vec<String>,
    /// Most expect another release of Kubernetes, or a network.
    failed_on_both: usize,
    kubernetes_time: Duration,
    skiff_time: Duration,
}

impl Comparison {
    pub(super) fn new(suite: &str, kubernetes: &Results, skiff: &Results) -> Self {
        // A spec that one side never reported, as after a crash, has not passed there.
        let passed_only = |one: &Results, other: &Results| {
            one.specs
                .with(Outcome::Passed)
                .filter(|name| !other.specs.has_passed(name))
                .map(String::from)
                .collect()
        };

        Self {
            suite: suite.into(),
            passed_on_both: kubernetes
                .specs
                .with(Outcome::Passed)
                .filter(|name| skiff.specs.has_passed(name))
                .count(),
            only_on_kubernetes: passed_only(kubernetes, skiff),
            only_on_skiff: passed_only(skiff, kubernetes),
            failed_on_both: kubernetes
                .specs
                .with(Outcome::Failed)
                .filter(|name| !skiff.specs.has_passed(name))
                .count(),
            kubernetes_time: kubernetes.time,
            skiff_time: skiff.time,
        }
    }

    pub(super) fn suite(&self) -> &str {
        &self.suite
    }

    /// A suite that passes nowhere has shown nothing, and so does not hold.
    pub(super) fn holds(&self) -> bool {
        self.only_on_kubernetes.is_empty() && self.passed_on_both > 0
    }

    /// A line for each spec that differs.
    pub(super) fn details(&self) -> String {
        let kubernetes = self
            .only_on_kubernetes
            .iter()
            .map(|name| format!("  passes only on Kubernetes: {name}\n"));
        let skiff = self
            .only_on_skiff
            .iter()
            .map(|name| format!("  passes only on skiff: {name}\n"));
        let nothing =
            (self.passed_on_both == 0).then(|| "  no spec passes on both sides\n".to_owned());
        kubernetes.chain(skiff).chain(nothing).collect()
    }

    fn add(mut self, other: &Self) -> Self {
        self.passed_on_both += other.passed_on_both;
        self.only_on_kubernetes
            .extend_from_slice(&other.only_on_kubernetes);
        self.only_on_skiff.extend_from_slice(&other.only_on_skiff);
        self.failed_on_both += other.failed_on_both;
        self.kubernetes_time += other.kubernetes_time;
        self.skiff_time += other.skiff_time;
        self
    }

    fn row(&self) -> String {
        format!(
            "| {} | {} | {} | {} | {} | {:.1} s | {:.1} s | {:.1} |\n",
            self.suite,
            self.passed_on_both + self.only_on_kubernetes.len(),
            self.passed_on_both + self.only_on_skiff.len(),
            self.only_on_kubernetes.len() + self.only_on_skiff.len(),
            self.failed_on_both,
            self.kubernetes_time.as_secs_f64(),
            self.skiff_time.as_secs_f64(),
            self.kubernetes_time.div_duration_f64(self.skiff_time),
        )
    }
}

pub(super) fn render(comparisons: &[Comparison]) -> String {
    let total = comparisons.iter().fold(
        Comparison {
            suite: "All".into(),
            ..Default::default()
        },
        Comparison::add,
    );
    let rows: String = comparisons
        .iter()
        .chain([&total])
        .map(Comparison::row)
        .collect();
    format!("{HEADING}{rows}")
}

#[cfg(test)]
mod tests {
    use super::Outcome::{Failed, Passed, Skipped};
    use super::*;
    use crate::suites::reports::Specs;

    fn results(outcomes: &[Outcome], seconds: u64) -> Results {
        let mut specs = Specs::default();
        for (index, outcome) in outcomes.iter().enumerate() {
            specs.add(&index.to_string(), *outcome);
        }
        Results {
            specs,
            time: Duration::from_secs(seconds),
        }
    }

    #[test]
    fn a_suite_holds_if_skiff_passes_all_that_kubernetes_passes() {
        let cases: [(&[Outcome], &[Outcome], bool); 7] = [
            (&[Passed, Failed], &[Passed, Failed], true),
            (&[Passed, Failed], &[Passed, Passed], true),
            (&[Passed, Passed], &[Passed, Failed], false),
            (&[Passed, Passed], &[Passed, Skipped], false),
            (&[Passed, Passed], &[Passed], false),
            (&[Failed], &[Failed], false),
            (&[], &[Passed], false),
        ];
        for (kubernetes, skiff, holds) in cases {
            let comparison = Comparison::new("cache", &results(kubernetes, 1), &results(skiff, 1));
            assert_eq!(comparison.holds(), holds, "{kubernetes:?} and {skiff:?}");
        }
    }

    #[test]
    fn the_table_counts_differences_in_both_directions() {
        let kubernetes = results(&[Passed, Passed, Failed, Failed, Skipped], 9);
        let skiff = results(&[Passed, Failed, Passed, Failed, Skipped], 2);
        let comparisons = ["a", "b"].map(|suite| Comparison::new(suite, &kubernetes, &skiff));

        let table = render(&comparisons);

        assert!(
            table.contains("| a | 2 | 2 | 2 | 1 | 9.0 s | 2.0 s | 4.5 |\n"),
            "{table}"
        );
        assert!(
            table.ends_with("| All | 4 | 4 | 4 | 2 | 18.0 s | 4.0 s | 4.5 |\n"),
            "{table}"
        );
    }
}
