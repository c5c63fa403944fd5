//! A picture that is kept up to date, for `skiff view`. `routes.rs` answers the browser.

mod routes;

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use skiff_runtime::{ApiError, Time};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::page::moment;
use super::{Amounts, Mark, Picture, Sample, Tracker, Verdict};
use crate::{Cluster, Diagnosis, Error};

const SAMPLE_INTERVAL: Duration = Duration::from_secs(2);
/// An hour's worth. The oldest makes way for the newest.
const MOST_SAMPLES: usize = 1800;
/// metrics-server has nothing newer any sooner.
const USAGE_INTERVAL: Duration = Duration::from_secs(15);
/// A server that takes longer over one pod counts as lost.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// Older causes come with their time.
const FRESH_SECONDS: i64 = 15;

/// Follows a cluster, and answers a browser's requests for its picture. It only ever reads.
pub struct Live {
    secret: String,
    tracker: Tracker,
    state: Mutex<State>,
    /// Somebody has asked for the picture.
    looked: Notify,
}

#[derive(Default)]
struct State {
    samples: VecDeque<Sample>,
    marks: Vec<Mark>,
    used: Amounts,
    /// Since when the cluster has not answered, and the latest reason.
    outage: Option<(Time, String)>,
    /// The latest that `why` has said, and when.
    diagnosis: Option<(Time, Diagnosis)>,
}

impl Live {
    /// Returns once it has listed the nodes and the pods.
    pub async fn start(cluster: &Cluster) -> Result<Self, Error> {
        let tracker = Tracker::start(cluster).await?;
        tracker.access.check_watches(cluster).await?;

        let mut state = State::default();
        state.add(tracker.sample(cluster.now()));

        Ok(Self {
            secret: uuid::Uuid::new_v4().simple().to_string(),
            tracker,
            state: Mutex::new(state),
            looked: Notify::new(),
        })
    }

    /// The path of the picture. Whoever knows it sees what the cluster's user may see.
    pub fn path(&self) -> String {
        format!("/{}/", self.secret)
    }

    /// Takes samples and finds causes until it is dropped.
    pub async fn follow(&self) {
        tokio::join!(
            self.take_samples(),
            self.measure_usage(),
            self.find_causes()
        );
    }

    async fn take_samples(&self) {
        let cluster = &self.tracker.cluster;
        loop {
            // Informers keep quiet about an outage. The answer also tells the cluster's time.
            let answer = timeout(PROBE_TIMEOUT, self.tracker.access.probe(cluster)).await;
            let late = || ApiError::Interrupted(format!("no answer in {PROBE_TIMEOUT:?}"));

            match answer.unwrap_or_else(|_| Err(late())) {
                Ok(()) => self.state.lock().add(self.tracker.sample(cluster.now())),
                Err(error) => self.state.lock().lose(cluster.now(), &error),
            }
            sleep(SAMPLE_INTERVAL).await;
        }
    }

    async fn measure_usage(&self) {
        loop {
            // Many clusters have no metrics, and the charts then have one line fewer.
            let used = self.tracker.usage().await.unwrap_or_default();
            self.state.lock().used = used;
            sleep(USAGE_INTERVAL).await;
        }
    }

    /// A diagnosis lists most of the cluster. So it runs only while somebody looks, and for at most
    /// a tenth of the time.
    async fn find_causes(&self) {
        loop {
            let started = Instant::now();
            // It fails only if the cluster is out of reach, which the samples report.
            if let Ok(diagnosis) = self.tracker.diagnose().await {
                self.state.lock().diagnosis = Some((self.tracker.cluster.now(), diagnosis));
            }

            sleep(SAMPLE_INTERVAL.max(started.elapsed() * 9)).await;
            self.looked.notified().await;
        }
    }

    fn picture(&self) -> Picture {
        self.looked.notify_one();
        let mut picture = self.tracker.picture(self.tracker.cluster.now());

        let state = self.state.lock();
        picture.samples = state.samples.iter().cloned().collect();
        picture.marks = state.marks.clone();

        match &state.diagnosis {
            None => picture.notes.push("the causes are still being read".into()),
            Some((time, diagnosis)) => {
                if picture.time.0 - time.0 > FRESH_SECONDS {
                    picture
                        .notes
                        .push(format!("the causes are those of {}", moment(*time)));
                }
                picture.explain(diagnosis);
            }
        }

        if let Some((since, why)) = &state.outage {
            picture.time = *since;
            picture.verdict = Some(Verdict {
                is_good: false,
                text: format!("This picture is out of date: {why}. Still trying."),
            });
        }
        picture
    }
}

impl State {
    fn add(&mut self, mut sample: Sample) {
        self.outage = None;
        sample.used = self.used.clone();

        if self.samples.len() == MOST_SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back(sample);

        let start = self.samples[0].time;
        self.marks.retain(|mark| mark.time >= start);
    }

    fn lose(&mut self, now: Time, error: &ApiError) {
        if self.outage.is_none() {
            self.marks.push(Mark {
                time: now,
                label: "lost the apiserver".into(),
            });
        }

        let since = self.outage.as_ref().map_or(now, |(since, _)| *since);
        self.outage = Some((since, error.to_string()));
    }
}
