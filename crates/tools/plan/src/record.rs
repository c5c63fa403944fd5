//! Keeps what a plan reports of all its looks: the tightest moment, the peaks, the samples and the causes.

use std::collections::{BTreeMap, BTreeSet};

use skiff_diagnose::picture::{Amounts, Cause, Mark, Sample, Tracker};
use skiff_runtime::Time;

use crate::census::{Census, Findings};
use crate::plan::{Peak, Shortage};
use crate::{Error, Plan};

/// While a shortage grows, `why` is asked again after so many seconds. It reads the whole cluster each time.
const BETWEEN_DIAGNOSES: i64 = 15 * 60;
/// More samples than this are thinned out to half as many.
const MOST_SAMPLES: usize = 1200;

/// What sort of moment a look is at.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Moment {
    /// The cluster is on its way somewhere. Only a shortage makes this the moment to show.
    Passing,
    /// It has got there.
    Settled,
    /// It is running for the time that was asked.
    Running,
}

/// What makes one moment tighter than another.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Tightness {
    /// Pending and missing together.
    pods_without_place: usize,
    /// In percent, of the resource of which most is requested.
    fullness: i64,
}

pub(crate) struct Record {
    tracker: Tracker,
    /// All but the picture's samples, marks and causes.
    plan: Plan,
    /// Of the moment that the plan shows.
    tightness: Tightness,
    shortages: BTreeMap<String, Shortage>,
    /// The workloads whose shortage still held at the last look.
    ongoing: Vec<String>,
    removed: usize,
    samples: Vec<Sample>,
    marks: Vec<Mark>,
    /// At the last reading.
    used: Amounts,
    causes: Vec<Cause>,
    /// The workloads that were in trouble at some diagnosis.
    explained: BTreeSet<String>,
    /// When the last diagnosis was, and how many pods had no place then.
    diagnosed: (Time, usize),
}

impl Record {
    pub(crate) fn new(tracker: Tracker, refused: Vec<Cause>) -> Self {
        // A snapshot's pods have done their waiting elsewhere.
        tracker.forget_waits();
        Self {
            tracker,
            plan: Plan {
                refused: refused.len(),
                start: Time::now(),
                ..Plan::default()
            },
            tightness: Tightness::default(),
            shortages: BTreeMap::new(),
            ongoing: Vec::new(),
            removed: 0,
            samples: Vec::new(),
            marks: Vec::new(),
            used: Amounts::new(),
            causes: refused,
            explained: BTreeSet::new(),
            diagnosed: Default::default(),
        }
    }

    pub(crate) fn has_failures(&self) -> bool {
        !self.shortages.is_empty() || self.plan.refused > 0
    }

    pub(crate) fn mark(&mut self, label: String) {
        let time = Time::now();
        self.marks.push(Mark { time, label });
    }

    /// Without any node there is no metrics API, and nothing is used.
    pub(crate) async fn read_usage(&mut self) {
        self.used = self.tracker.usage().await.unwrap_or_default();
    }

    pub(crate) async fn add(&mut self, findings: &Findings, moment: Moment) -> Result<(), Error> {
        let now = Time::now();
        let mut sample = self.tracker.sample(now);
        sample.used = self.used.clone();

        // Short waits are no shortage. Beside one that is too long, they are part of it.
        let no_pods = BTreeMap::new();
        let pending = match findings.has_overdue {
            true => &findings.waiting,
            false => &no_pods,
        };
        self.add_shortages(pending, findings, now);

        let counts = [pending, &findings.missing].map(|pods| pods.values().sum());
        let tightness = Tightness {
            pods_without_place: counts.iter().sum(),
            fullness: fullness(&sample),
        };
        if self.is_to_be_shown(tightness, moment) {
            self.tightness = tightness;
            [self.plan.pending, self.plan.missing] = counts;
            self.plan.picture = self.tracker.picture(now);
        }

        let troubled = [&findings.missing, &findings.evicted, pending];
        let tasks = findings.has_waiting_tasks.then_some(&findings.waiting);
        let troubled = troubled.into_iter().chain(tasks).flat_map(BTreeMap::keys);
        let known = self.explained.len();
        self.explained.extend(troubled.cloned());

        let (last_time, last_pods) = self.diagnosed;
        let has_grown = tightness.pods_without_place > last_pods
            && (moment == Moment::Settled || last_time.plus(BETWEEN_DIAGNOSES) <= now);
        if self.explained.len() > known || has_grown {
            self.diagnosed = (now, last_pods.max(tightness.pods_without_place));
            self.diagnose().await?;
        }

        self.add_sample(sample);
        Ok(())
    }

    pub(crate) async fn finish(mut self, census: &Census) -> Result<Plan, Error> {
        if census.unready_pods() > 0 {
            self.diagnose().await?;
        }

        let fits = !self.has_failures();
        let mut plan = self.plan;
        plan.fits = fits;
        plan.end = Time::now();
        plan.missing += self.removed;
        plan.movable_pods = census.movable_pods();
        plan.shortages = self.shortages.into_values().collect();
        plan.autoscalers = census.scalings();
        plan.waits = self.tracker.waits();

        // The charts go on to the end, even if nothing has changed.
        let last = self
            .samples
            .last()
            .filter(|last| last.time < plan.end)
            .cloned();
        self.samples.extend(last.map(|last| Sample {
            time: plan.end,
            ..last
        }));

        plan.picture.samples = self.samples;
        plan.picture.marks = self.marks;
        plan.picture.causes = self.causes;
        Ok(plan)
    }

    fn is_to_be_shown(&self, tightness: Tightness, moment: Moment) -> bool {
        let shown = self.tightness.pods_without_place;
        match moment {
            Moment::Passing => tightness.pods_without_place > shown,
            Moment::Settled => tightness.pods_without_place >= shown,
            Moment::Running => tightness > self.tightness,
        }
    }

    fn add_shortages(&mut self, pending: &BTreeMap<String, usize>, findings: &Findings, now: Time) {
        let ongoing = pending.keys().chain(findings.missing.keys()).cloned();
        for workload in std::mem::replace(&mut self.ongoing, ongoing.collect()) {
            self.shortages
                .entry(workload)
                .and_modify(|it| it.until = now);
        }

        type Update = fn(&mut Shortage, usize);
        let updates: [(_, Update); 4] = [
            (pending, |it, pods| it.pending = it.pending.max(pods)),
            (&findings.missing, |it, pods| {
                it.missing = it.missing.max(pods)
            }),
            (&findings.removed, |it, pods| it.missing += pods),
            (&findings.evicted, |it, pods| it.evicted += pods),
        ];

        for (counts, update) in updates {
            for (workload, pods) in counts {
                let entry = self.shortages.entry(workload.clone());
                let shortage = entry.or_insert_with(|| Shortage::new(workload, now));
                shortage.until = now;
                update(shortage, *pods);
            }
        }

        self.removed += findings.removed.values().sum::<usize>();
        self.plan.evicted += findings.evicted.values().sum::<usize>();
    }

    fn add_sample(&mut self, sample: Sample) {
        let peaks = &mut self.plan.peaks;
        let peak = |amount| Peak {
            amount,
            time: sample.time,
        };
        peaks.pending.raise(peak(sample.pending as i64));
        for (amounts, peaks) in [
            (&sample.requested, &mut peaks.requested),
            (&sample.used, &mut peaks.used),
        ] {
            for (resource, amount) in amounts {
                peaks
                    .entry(resource.clone())
                    .or_default()
                    .raise(peak(*amount));
            }
        }

        // Of one second only the last state counts, and a state that has not changed needs no sample.
        self.samples.pop_if(|last| last.time == sample.time);
        let is_same = |last: &Sample| {
            let time = sample.time;
            Sample {
                time,
                ..last.clone()
            } == sample
        };
        if !self.samples.last().is_some_and(is_same) {
            self.samples.push(sample);
        }

        if self.samples.len() > MOST_SAMPLES {
            self.samples = thinned(&self.samples, MOST_SAMPLES as i64 / 4);
        }
    }

    /// A cause stays when its trouble has passed, until a later one of the same sort replaces it.
    async fn diagnose(&mut self) -> Result<(), Error> {
        let mut causes = self.tracker.diagnose().await?.causes();
        causes.retain(concerns_pods);

        let sort = |cause: &Cause| {
            let top = cause.at.split([' ', ',']).next().unwrap_or_default();
            (cause.reason.clone(), top.to_owned())
        };
        let replaced: BTreeSet<_> = causes.iter().map(sort).collect();
        self.causes.retain(|old| !replaced.contains(&sort(old)));
        self.causes.extend(causes);

        // What keeps pods from their nodes comes before what happens to them there.
        let is_about_room = |cause: &Cause| matches!(&*cause.phase, "admission" | "scheduling");
        self.causes
            .sort_by_key(|cause| (cause.symptom, !is_about_room(cause)));
        Ok(())
    }
}

/// `why` also speaks of Services, of deletions, and of the nodes that the plan itself has silenced.
fn concerns_pods(cause: &Cause) -> bool {
    let is_elsewhere = match &*cause.phase {
        "controller" => !matches!(&*cause.reason, "FailedCreate" | "Paused"),
        "deletion" => true,
        _ => cause.reason == "NodeNotReady",
    };
    !cause.underway && !is_elsewhere
}

/// In percent, of the resource of which most is requested.
fn fullness(sample: &Sample) -> i64 {
    let percent = |(resource, requested): (&String, &i64)| {
        let allocatable = *sample.allocatable.get(resource)?;
        (i128::from(*requested) * 100).checked_div(allocatable.into())
    };
    let most = sample.requested.iter().filter_map(percent).max();
    most.unwrap_or_default() as i64
}

/// Cuts their time into so many `spans`, and keeps of each the tightest sample and the last. The very first stays too.
fn thinned(samples: &[Sample], spans: i64) -> Vec<Sample> {
    let [first, rest @ ..] = samples else {
        return Vec::new();
    };
    let length = rest.last().map_or(0, |last| last.time.0 - first.time.0) / spans + 1;
    let span_of = |sample: &Sample| (sample.time.0 - first.time.0) / length;

    let mut kept = vec![first.clone()];
    for span in rest.chunk_by(|a, b| span_of(a) == span_of(b)) {
        let tightest = span.iter().max_by_key(|it| (it.pending, fullness(it)));
        kept.extend(tightest.into_iter().chain(span.last()).cloned());
    }
    kept.dedup_by_key(|sample| sample.time);
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_a_brief_peak_and_both_ends() {
        let sample = |second| Sample {
            time: Time(second),
            pending: usize::from(second == 4321),
            ..Sample::default()
        };
        let samples: Vec<_> = (0..10_000).map(sample).collect();

        let kept = thinned(&samples, 4);
        let times: Vec<_> = kept.iter().map(|sample| sample.time.0).collect();
        assert_eq!(times, [0, 2499, 4321, 4999, 7499, 9999]);
    }
}
