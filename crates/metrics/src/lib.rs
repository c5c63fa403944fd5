//! Prometheus metrics with bounded labels and no process globals.

use std::any::Any;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use prometheus::core::{Collector, MetricVec, MetricVecBuilder};
pub use prometheus::{Histogram, IntCounter as Counter, IntGauge as Gauge};
use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder};

/// The media type of [`Metrics::render`].
pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
/// Further combinations of a metric's labels are counted together, with `other` for every label.
const MAX_SERIES: usize = 2000;
const STATIC: &str = "names and buckets are written in the source";

/// The metrics of one process, or of one cluster in it. Clones share them.
#[derive(Clone, Default)]
pub struct Metrics(Arc<Inner>);

#[derive(Default)]
struct Inner {
    registry: Registry,
    families: Mutex<HashMap<&'static str, Arc<dyn Any + Send + Sync>>>,
    samplers: Mutex<Vec<Box<dyn Fn() + Send>>>,
}

/// One metric, with a series for each combination of its labels' values.
pub struct Family<M>(Arc<Series<M>>);

type Make<M> = Box<dyn Fn(&[&str]) -> M + Send + Sync>;

struct Series<M> {
    known: RwLock<HashMap<u64, M>>,
    make: Make<M>,
    reset: Box<dyn Fn() + Send + Sync>,
}

impl Metrics {
    /// The counter of this name, which is made if it is new. `labels` are separated by spaces.
    pub fn counter(&self, name: &'static str, help: &str, labels: &str) -> Family<Counter> {
        self.family(name, labels, |labels| IntCounterVec::new(Opts::new(name, help), labels))
    }

    /// The same for a gauge.
    pub fn gauge(&self, name: &'static str, help: &str, labels: &str) -> Family<Gauge> {
        self.family(name, labels, |labels| IntGaugeVec::new(Opts::new(name, help), labels))
    }

    /// The same for a histogram.
    pub fn histogram(&self, name: &'static str, help: &str, labels: &str, buckets: &[f64]) -> Family<Histogram> {
        self.family(name, labels, |labels| {
            HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets.into()), labels)
        })
    }

    /// Calls `sample` before each scrape, to set gauges that would be costly to keep current. It is kept for as
    /// long as the metrics are, so it should hold what it looks at weakly.
    pub fn on_scrape(&self, sample: impl Fn() + Send + 'static) {
        self.0.samplers.lock().push(Box::new(sample));
    }

    /// Everything, and the process's own figures, in Prometheus' text format.
    pub fn render(&self) -> String {
        let samplers = self.0.samplers.lock();
        samplers.iter().for_each(|sample| sample());
        let mut families = self.0.registry.gather();
        drop(samplers);
        #[cfg(target_os = "linux")]
        families.extend(prometheus::process_collector::ProcessCollector::for_self().collect());
        TextEncoder::new().encode_to_string(&families).unwrap_or_else(|error| format!("# cannot encode: {error}\n"))
    }

    fn family<B>(
        &self,
        name: &'static str,
        labels: &str,
        new: impl Fn(&[&str]) -> prometheus::Result<MetricVec<B>>,
    ) -> Family<B::M>
    where
        B: MetricVecBuilder + 'static,
    {
        let mut families = self.0.families.lock();
        let any = families.entry(name).or_insert_with(|| {
            let all = new(&labels.split_whitespace().collect::<Vec<_>>()).expect(STATIC);
            self.0.registry.register(Box::new(all.clone())).expect(STATIC);
            let same = all.clone();
            let (make, reset) =
                (Box::new(move |values: &[&str]| all.with_label_values(values)), Box::new(move || same.reset()));
            Arc::new(Series { known: RwLock::default(), make, reset })
        });
        Family(any.clone().downcast().expect(STATIC))
    }
}

impl<M: Clone> Family<M> {
    /// The series with these values, in the order of the labels.
    pub fn with(&self, values: &[&str]) -> M {
        let hash = foldhash::quality::FixedState::default().hash_one(values);
        if let Some(series) = self.0.known.read().get(&hash) {
            return series.clone();
        }
        let mut known = self.0.known.write();
        if known.len() >= MAX_SERIES {
            return (self.0.make)(&vec!["other"; values.len()]);
        }
        known.entry(hash).or_insert_with(|| (self.0.make)(values)).clone()
    }

    /// Forgets every series, so that a sampler reports only what still exists.
    pub fn clear(&self) {
        let mut known = self.0.known.write();
        known.clear();
        (self.0.reset)();
    }
}

impl<M> Clone for Family<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Counts on a gauge for as long as it lives.
pub struct Occupant(Gauge);

impl Occupant {
    /// Raises the gauge by one.
    pub fn of(gauge: Gauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Occupant {
    fn drop(&mut self) {
        self.0.dec();
    }
}

/// `count` bucket bounds, each `factor` times the one before.
pub fn exponential(first: f64, factor: f64, count: i32) -> Vec<f64> {
    (0..count).map(|step| first * factor.powi(step)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_are_bounded_and_nothing_goes_uncounted() {
        let metrics = Metrics::default();
        for number in 0..MAX_SERIES + 50 {
            metrics.counter("things_total", "Things.", "name").with(&[&format!("a\"\n{number}")]).inc();
        }
        let text = metrics.render();
        assert_eq!(text.lines().filter(|line| line.starts_with("things_total")).count(), MAX_SERIES + 1);
        assert!(
            text.contains("things_total{name=\"other\"} 50\n") && text.contains(r#"things_total{name="a\"\n7"} 1"#)
        );
    }
}
