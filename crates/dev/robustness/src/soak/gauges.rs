//! Samples of what the processes use, and whether each series is flat.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result};

use crate::site::Process;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Unit {
    Megabytes,
    Descriptors,
}

#[derive(Default)]
pub(super) struct Gauges(BTreeMap<(String, Unit), Vec<f64>>);

/// The medians of a series' first and last quarter.
pub(super) struct Trend {
    name: String,
    unit: Unit,
    early: f64,
    late: f64,
}

impl Gauges {
    /// Memory is what the process has allocated: mapped code comes and goes with the machine's other work.
    pub(super) fn read_process(&mut self, process: &Process) -> Result<()> {
        let folder = format!("/proc/{}", process.id()?);
        let status = std::fs::read_to_string(format!("{folder}/status"))
            .context("the soak needs Linux's /proc")?;
        let kibibytes = status
            .lines()
            .find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
        let kibibytes: f64 = kibibytes.context("no RssAnon in /proc")?.trim().parse()?;

        self.push(&process.name, Unit::Megabytes, kibibytes * 1024.0 / 1e6);
        self.push(
            &process.name,
            Unit::Descriptors,
            std::fs::read_dir(format!("{folder}/fd"))?.count() as f64,
        );
        Ok(())
    }

    pub(super) fn push(&mut self, name: &str, unit: Unit, value: f64) {
        self.0
            .entry((name.to_owned(), unit))
            .or_default()
            .push(value);
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    pub(super) fn latest(&self) -> String {
        let last = |((name, unit), values): (&(String, Unit), &Vec<f64>)| {
            Some(format!("{name} {}", unit.show(*values.last()?)))
        };
        self.0
            .iter()
            .filter_map(last)
            .collect::<Vec<_>>()
            .join(", ")
    }

    pub(super) fn trends(&self) -> Vec<Trend> {
        let trend = |((name, unit), values): (&(String, Unit), &Vec<f64>)| {
            let quarter = values.len().div_ceil(4);
            let early = median(&values[..quarter]);
            let late = median(&values[values.len() - quarter..]);
            Trend {
                name: name.clone(),
                unit: *unit,
                early,
                late,
            }
        };
        self.0.iter().map(trend).collect()
    }
}

fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

impl Unit {
    fn show(self, value: f64) -> String {
        match self {
            Self::Megabytes => format!("{value:.1} MB"),
            Self::Descriptors => format!("{value:.0} descriptors"),
        }
    }
}

impl Trend {
    pub(super) fn is_flat(&self) -> bool {
        let noise = match self.unit {
            Unit::Megabytes => self.early * 0.05 + 1.0,
            Unit::Descriptors => 2.0,
        };
        self.late <= self.early + noise
    }
}

impl fmt::Display for Trend {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let early = self.unit.show(self.early);
        let late = self.unit.show(self.late);
        write!(
            formatter,
            "{} {early}, then {late}: {}",
            self.name,
            if self.is_flat() { "flat" } else { "GROWS" }
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_leak_is_told_from_noise_and_spikes() {
        type Series = fn(f64) -> f64;
        let cases: [(&str, Unit, Series, bool); 5] = [
            (
                "a saw",
                Unit::Megabytes,
                |sample| 50.0 + sample % 10.0,
                true,
            ),
            (
                "a late spike",
                Unit::Megabytes,
                |sample| if sample > 350.0 { 500.0 } else { 50.0 },
                true,
            ),
            (
                "a saw that leaks 10 kB a second",
                Unit::Megabytes,
                |sample| 50.0 + sample % 10.0 + sample / 50.0,
                false,
            ),
            (
                "connections that come and go",
                Unit::Descriptors,
                |sample| 20.0 + sample % 3.0,
                true,
            ),
            (
                "a descriptor every two minutes",
                Unit::Descriptors,
                |sample| 20.0 + (sample / 60.0).floor(),
                false,
            ),
        ];
        for (name, unit, series, flat) in cases {
            let mut gauges = Gauges::default();
            (0..360).for_each(|sample| gauges.push(name, unit, series(sample.into())));
            assert_eq!(gauges.trends()[0].is_flat(), flat, "{name}");
        }
    }
}
