//! What a run found, as JSON and as a table.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::plan::Case;
use crate::table::{figure, lay_out, plain};
use crate::{Error, Load, Plan, Target};

/// Raised when a field goes or changes its meaning.
const VERSION: u64 = 1;

/// The results of one run.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    version: u64,
    pub(crate) label: String,
    pub(crate) target: String,
    pub(crate) server_version: String,
    pub(crate) results: Vec<Measurement>,
    pub(crate) skipped: Vec<Skipped>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Measurement {
    pub(crate) name: String,
    pub(crate) settings: Settings,
    pub(crate) requests: Figures,
    pub(crate) events: Option<Figures>,
    pub(crate) tester_cores: Option<f64>,
    pub(crate) warnings: Vec<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Settings {
    #[serde(flatten)]
    load: Load,
    connections: usize,
    warm_up_seconds: f64,
    duration_seconds: f64,
    timeout_seconds: f64,
    objects: usize,
    watchers: usize,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Figures {
    pub(crate) successes: u64,
    pub(crate) per_second: f64,
    pub(crate) latency_ms: Option<Latency>,
    pub(crate) errors: BTreeMap<String, Errors>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Latency {
    pub(crate) p50: f64,
    pub(crate) p99: f64,
    pub(crate) p999: f64,
    pub(crate) max: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Errors {
    pub(crate) count: u64,
    pub(crate) example: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Skipped {
    pub(crate) name: String,
    pub(crate) reason: String,
}

/// The names of [`Figures::headline`]. Only for the first is more better.
pub(crate) const HEADLINE: [&str; 4] = ["per second", "p50 ms", "p99 ms", "p99.9 ms"];

impl Report {
    /// An empty one. Without a label, it goes by the target's address.
    pub fn new(target: &Target, label: Option<String>) -> Self {
        let target = target.address();
        let server_version = String::new();
        let label = label.unwrap_or_else(|| target.clone());
        Self {
            version: VERSION,
            label,
            target,
            server_version,
            results: Vec::new(),
            skipped: Vec::new(),
        }
    }

    /// Reads what [`Self::json`] wrote.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let parsed = skiff_files::read_text(path)
            .map_err(|error| error.to_string())
            .and_then(|text| Self::parse(text.as_bytes()));
        parsed.map_err(|why| {
            Error::Report(plain(&format!(
                "cannot read the report {}: {why}",
                path.display()
            )))
        })
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let value: Value = serde_json::from_slice(bytes).map_err(|error| error.to_string())?;
        match value["version"].as_u64() {
            Some(VERSION) => serde_json::from_value(value).map_err(|error| error.to_string()),
            Some(other) => Err(format!(
                "it has version {other}, and this skiff reads version {VERSION}"
            )),
            None => Err("it has no version; write one with `skiff bench --output`".into()),
        }
    }

    /// Whether no workload finished or was skipped.
    pub fn is_empty(&self) -> bool {
        self.results.is_empty() && self.skipped.is_empty()
    }

    /// The first series without a single success.
    pub fn total_failure(&self) -> Option<String> {
        self.series()
            .find(|(_, figures)| figures.successes == 0 && figures.failures() > 0)
            .map(|(name, _)| name)
    }

    /// For programs, and for [`crate::Comparison`].
    pub fn json(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }

    /// For people.
    pub fn table(&self) -> String {
        let [throughput, p50, p99, p999] = HEADLINE;
        let mut rows = vec![
            [
                "workload",
                "successes",
                throughput,
                p50,
                p99,
                p999,
                "errors",
            ]
            .map(String::from),
        ];
        let mut notes = Vec::new();

        for (name, figures) in self.series() {
            notes.extend(
                figures
                    .errors
                    .iter()
                    .map(|(code, errors)| format!("{name}: first {code}: {}", errors.example)),
            );
            let [throughput, p50, p99, p999] = figures.headline().map(figure);
            rows.push([
                name,
                figures.successes.to_string(),
                throughput,
                p50,
                p99,
                p999,
                figures.errors_by_code(),
            ]);
        }

        let notes: String = notes
            .into_iter()
            .chain(self.notes())
            .map(|note| plain(&note) + "\n")
            .collect();
        format!("{}\n{}{notes}", self.title(), lay_out(&rows, 1))
    }

    pub(crate) fn title(&self) -> String {
        let address = if self.label == self.target {
            String::new()
        } else {
            format!(" at {}", self.target)
        };
        plain(&format!("{}{address}, {}", self.label, self.server_version))
    }

    /// Each workload's requests, and its events if it has watchers.
    pub(crate) fn series(&self) -> impl Iterator<Item = (String, &Figures)> {
        self.results.iter().flat_map(|result| {
            let events = result
                .events
                .as_ref()
                .map(|events| (format!("{} events", result.name), events));
            [(result.name.clone(), &result.requests)]
                .into_iter()
                .chain(events)
        })
    }

    pub(crate) fn notes(&self) -> impl Iterator<Item = String> {
        let warnings = self.results.iter().flat_map(|result| {
            result
                .warnings
                .iter()
                .map(|warning| format!("{}: warning: {warning}", result.name))
        });
        warnings.chain(
            self.skipped
                .iter()
                .map(|skipped| format!("{}: not run: {}", skipped.name, skipped.reason)),
        )
    }
}

impl Settings {
    pub(crate) fn of(plan: &Plan, case: &Case) -> Self {
        Self {
            load: case.load,
            connections: plan.connections,
            warm_up_seconds: plan.warm_up.as_secs_f64(),
            duration_seconds: plan.duration.as_secs_f64(),
            timeout_seconds: plan.timeout.as_secs_f64(),
            objects: case.objects,
            watchers: case.watchers,
        }
    }
}

impl Figures {
    pub(crate) fn headline(&self) -> [Option<f64>; 4] {
        let latency = |pick: fn(Latency) -> f64| self.latency_ms.map(pick);
        [
            Some(self.per_second),
            latency(|all| all.p50),
            latency(|all| all.p99),
            latency(|all| all.p999),
        ]
    }

    pub(crate) fn failures(&self) -> u64 {
        self.errors
            .values()
            .fold(0, |sum, errors| sum.saturating_add(errors.count))
    }

    /// Such as `429: 3, timeout: 1`.
    pub(crate) fn errors_by_code(&self) -> String {
        let counts: Vec<_> = self
            .errors
            .iter()
            .map(|(code, errors)| format!("{code}: {}", errors.count))
            .collect();
        if counts.is_empty() {
            "0".into()
        } else {
            counts.join(", ")
        }
    }
}
