//! Prometheus metrics with bounded labels and no process globals.
//!
//! [`Metrics`] is the registry of one process or cluster. It hands out a [`Family`] for each metric, whose
//! [`Family::with`] finds the series for some label values, and [`Metrics::render`] answers a scrape.

use std::any::Any;
use std::hash::BuildHasher;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
#[cfg(target_os = "linux")]
use prometheus::core::Collector;
use prometheus::core::{MetricVec, MetricVecBuilder};
pub use prometheus::{Histogram, IntCounter as Counter, IntGauge as Gauge};
use prometheus::{
    HistogramOpts, HistogramVec, IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder,
};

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
    families: Mutex<HashMap<&'static str, Arc<dyn AnyFamily>>>,
    samplers: Mutex<Vec<Sampler>>,
}

struct Sampler {
    /// Once this is gone, so is the sampler.
    subject: Weak<dyn Any + Send + Sync>,
    sample: Box<dyn Fn() + Send>,
}

/// One metric, with a series for each combination of its labels' values.
pub struct Family<M>(Arc<Series<M>>);

type ByValues<T> = Box<dyn Fn(&[&str]) -> T + Send + Sync>;

struct Series<M> {
    labels: Vec<String>,
    /// By the hash of the labels' values.
    known: RwLock<HashMap<u64, (M, Vec<String>)>>,
    make: ByValues<M>,
    remove: ByValues<()>,
    reset: Box<dyn Fn() + Send + Sync>,
}

trait AnyFamily: Any + Send + Sync {
    fn retain(&self, labels: [&str; 2], keeps: &dyn Fn([&str; 2]) -> bool);
}

impl Metrics {
    /// The counter of this name, which is made if it is new. `labels` are separated by spaces.
    pub fn counter(&self, name: &'static str, help: &str, labels: &str) -> Family<Counter> {
        self.family(name, labels, |labels| {
            IntCounterVec::new(Opts::new(name, help), labels)
        })
    }

    /// The same for a gauge.
    pub fn gauge(&self, name: &'static str, help: &str, labels: &str) -> Family<Gauge> {
        self.family(name, labels, |labels| {
            IntGaugeVec::new(Opts::new(name, help), labels)
        })
    }

    /// The same for a histogram.
    pub fn histogram(
        &self,
        name: &'static str,
        help: &str,
        labels: &str,
        buckets: &[f64],
    ) -> Family<Histogram> {
        self.family(name, labels, |labels| {
            HistogramVec::new(
                HistogramOpts::new(name, help).buckets(buckets.into()),
                labels,
            )
        })
    }

    /// Calls `sample` before each scrape for as long as `subject` lives, to set gauges that would be costly to keep
    /// current.
    pub fn sample<T: Send + Sync + 'static>(
        &self,
        subject: &Arc<T>,
        sample: impl Fn(&T) + Send + 'static,
    ) {
        let subject = Arc::downgrade(subject);
        let sampled = subject.clone();
        let sample = Box::new(move || sampled.upgrade().iter().for_each(|subject| sample(subject)));

        let mut samplers = self.0.samplers.lock();
        samplers.retain(|sampler| sampler.subject.strong_count() > 0);
        samplers.push(Sampler { subject, sample });
    }

    /// In every metric that has both `labels`, drops the series whose values for them `keeps` refuses.
    pub fn retain(&self, labels: [&str; 2], keeps: impl Fn([&str; 2]) -> bool) {
        self.0
            .families
            .lock()
            .values()
            .for_each(|family| family.retain(labels, &keeps));
    }

    /// Everything, and the process's own figures, in Prometheus' text format.
    pub fn render(&self) -> String {
        let samplers = self.0.samplers.lock();
        samplers.iter().for_each(|sampler| (sampler.sample)());
        #[cfg_attr(not(target_os = "linux"), allow(unused_mut))]
        let mut families = self.0.registry.gather();
        drop(samplers);

        #[cfg(target_os = "linux")]
        families.extend(prometheus::process_collector::ProcessCollector::for_self().collect());
        TextEncoder::new()
            .encode_to_string(&families)
            .unwrap_or_else(|error| format!("# cannot encode: {error}\n"))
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
            let labels: Vec<_> = labels.split_whitespace().collect();
            let all = new(&labels).expect(STATIC);
            self.0
                .registry
                .register(Box::new(all.clone()))
                .expect(STATIC);

            let [for_make, for_remove] = [all.clone(), all.clone()];
            Arc::new(Series {
                labels: labels.into_iter().map(str::to_owned).collect(),
                known: RwLock::default(),
                make: Box::new(move |values| for_make.with_label_values(values)),
                remove: Box::new(move |values| drop(for_remove.remove_label_values(values))),
                reset: Box::new(move || all.reset()),
            })
        });
        let any: Arc<dyn Any + Send + Sync> = any.clone();
        Family(any.downcast().expect(STATIC))
    }
}

impl<M: Send + Sync + 'static> AnyFamily for Series<M> {
    fn retain(&self, labels: [&str; 2], keeps: &dyn Fn([&str; 2]) -> bool) {
        let place = |wanted| self.labels.iter().position(|label| label == wanted);
        let [Some(first), Some(second)] = labels.map(place) else {
            return;
        };

        self.retain_by_values(|values| keeps([&values[first], &values[second]]));
    }
}

impl<M> Series<M> {
    fn retain_by_values(&self, keeps: impl Fn(&[String]) -> bool) {
        let mut known = self.known.write();
        for (_, (_, values)) in known.extract_if(|_, (_, values)| !keeps(values)) {
            (self.remove)(&values.iter().map(String::as_str).collect::<Vec<_>>());
        }
    }
}

impl<M: Clone> Family<M> {
    /// The series with these values, in the order of the labels.
    pub fn with(&self, values: &[&str]) -> M {
        let hash = foldhash::quality::FixedState::default().hash_one(values);
        if let Some((series, _)) = self.0.known.read().get(&hash) {
            return series.clone();
        }

        let mut known = self.0.known.write();
        if known.len() >= MAX_SERIES {
            return (self.0.make)(&vec!["other"; values.len()]);
        }
        let new = || {
            (
                (self.0.make)(values),
                values.iter().copied().map(str::to_owned).collect(),
            )
        };
        known.entry(hash).or_insert_with(new).0.clone()
    }

    /// Drops the series whose values, in the order of the labels, `keeps` refuses.
    pub fn retain(&self, keeps: impl Fn(&[String]) -> bool) {
        self.0.retain_by_values(keeps);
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
    fn dropped_series_make_room_and_other_metrics_keep_theirs() {
        let metrics = Metrics::default();
        let requests = metrics.counter("requests_total", "Requests.", "resource verb group");
        metrics
            .gauge("objects", "Objects.", "resource")
            .with(&["gone"])
            .set(1);
        requests.with(&["kept", "GET", "a.io"]).inc();

        for number in 0..MAX_SERIES * 2 {
            requests.with(&["gone", "GET", &number.to_string()]).inc();
            metrics.retain(["group", "resource"], |names| names == ["a.io", "kept"]);
        }

        let text = metrics.render();
        let series: Vec<_> = text
            .lines()
            .filter(|line| line.contains("resource="))
            .collect();
        assert_eq!(
            series,
            [
                r#"objects{resource="gone"} 1"#,
                r#"requests_total{group="a.io",resource="kept",verb="GET"} 1"#
            ]
        );
    }

    #[test]
    fn a_sampler_goes_with_its_subject() {
        let metrics = Metrics::default();
        let start = |number: i64| {
            let subject = Arc::new(number);
            let gauge = metrics.gauge("latest", "The latest.", "").with(&[]);
            metrics.sample(&subject, move |number| gauge.set(*number));
            subject
        };

        (0..100).map(start).for_each(drop);
        let _running = start(100);
        assert_eq!(metrics.0.samplers.lock().len(), 1);
        assert!(metrics.render().contains("latest 100\n"));
    }

    #[test]
    fn series_are_bounded_and_nothing_goes_uncounted() {
        let metrics = Metrics::default();
        for number in 0..MAX_SERIES + 50 {
            metrics
                .counter("things_total", "Things.", "name")
                .with(&[&format!("a\"\n{number}")])
                .inc();
        }
        let text = metrics.render();
        assert_eq!(
            text.lines()
                .filter(|line| line.starts_with("things_total"))
                .count(),
            MAX_SERIES + 1
        );
        assert!(
            text.contains("things_total{name=\"other\"} 50\n")
                && text.contains(r#"things_total{name="a\"\n7"} 1"#)
        );
    }
}
