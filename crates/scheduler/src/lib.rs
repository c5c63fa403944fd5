//! The scheduler: picks a node for each pending pod, assumes the choice, and binds it in the
//! background. It reaches the cluster through the API only, and [`run`] is its one entry point.
//! Its [`Options`] come from a [`SchedulerConfig`].
//!
//! All state is in one `Scheduler` (`scheduler/`), which does no I/O: the queue of pending pods,
//! and a `Snapshot` of the nodes with the pods on each. `informers.rs` feeds changes into it, the
//! loop in this file has it run scheduling cycles, and `binder/` writes each decision to the
//! server.
//!
//! Start reading at `cycle.rs`, which is one cycle for one pod: filter, score, or else preempt. The
//! filter and score plugins are run in `plugins/mod.rs`.

#![cfg_attr(not(test), warn(clippy::disallowed_methods))]

mod binder;
mod changes;
mod config;
mod cycle;
mod informers;
mod metrics;
mod model;
mod plugins;
mod pod_groups;
mod preemption;
mod scheduler;
mod shared;
mod snapshot;
#[cfg(test)]
mod tests;
mod victims;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use skiff_clock::Instant;
use skiff_metrics::Metrics;
use skiff_runtime::resources::{PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, PODS};
use skiff_runtime::{Api, Connection, Queue, Recorder, Tasks, Time};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::binder::Binder;
use crate::model::SCHEDULER_NAME;
use crate::scheduler::Scheduler;
use crate::shared::Shared;

pub use crate::config::{ClientSettings, ConfigError, Options, SchedulerConfig};
pub use skiff_runtime::Crashed as Error;

/// Attempts between two chances for watch events to get in.
const BATCH: usize = 32;
/// A burst of changes shares one review of the pods that did not fit.
const REVIEW_DELAY: Duration = Duration::from_millis(200);

/// Schedules until `stop` is cancelled. While the apiserver is away, it waits for it.
pub fn run(
    connection: Connection,
    options: Options,
    stop: CancellationToken,
) -> BoxFuture<'static, Result<(), Error>> {
    // An `async fn` would be compiled anew in each crate that awaits it.
    Box::pin(async move {
        if !options.inert.is_empty() {
            tracing::info!(
                "these keys of the scheduler's configuration have no effect in skiff: {}",
                options.inert.join(", ")
            );
        }

        let release = options.release;
        let mut scheduler = Scheduler::new(&options, fastrand::u64(..));
        scheduler.metrics = Some(metrics::SchedulerMetrics::new(connection.metrics()));

        let shared = Arc::new(Shared {
            scheduler: Mutex::new(scheduler),
            changed: Notify::new(),
        });
        let mut tasks = Tasks::default();
        let binding_queue = Queue::default();

        sample_queues(connection.metrics(), &shared);
        binding_queue.measure(connection.metrics(), "binding");

        let recorder = Recorder::start(&connection, SCHEDULER_NAME, &mut tasks);
        let recorders = options
            .profiles
            .iter()
            .map(|it| (it.name.clone(), recorder.named(&it.name)));
        let [pods, claims, volumes, device_claims] = [
            PODS,
            PERSISTENT_VOLUME_CLAIMS,
            PERSISTENT_VOLUMES,
            informers::RESOURCE_CLAIMS,
        ]
        .map(|resource| Api::new(&connection, resource));
        tasks.spawn(
            Binder {
                release,
                shared: shared.clone(),
                connection: connection.clone(),
                pods,
                claims,
                volumes,
                device_claims,
                recorders: recorders.collect(),
            }
            .run(binding_queue.clone()),
        );

        let synced = informers::start(&connection, release, &shared, &mut tasks);
        tasks.spawn(async move {
            // Until every bound pod is known, a node looks emptier than it is.
            synced.await;
            schedule(&shared, &binding_queue, &connection).await;
        });

        tasks.run_until(&stop).await
    })
}

/// Hands each pod whose state has changed to `binding_queue`.
async fn schedule(shared: &Shared, binding_queue: &Queue, connection: &Connection) {
    let mut review_at = None;
    loop {
        let (decided, has_work) = {
            let mut scheduler = shared.scheduler.lock();
            if review_at.take_if(|due| *due <= Instant::now()).is_some() {
                scheduler.review();
            }
            scheduler.explains = connection.is_journaled();
            scheduler.set_time(Time::now());
            let decided = scheduler.attempt(BATCH);
            if scheduler.wants_review() {
                review_at.get_or_insert_with(|| Instant::after(REVIEW_DELAY));
            }
            (decided, scheduler.has_work())
        };

        for key in decided {
            binding_queue.add(key);
        }

        tokio::select! {
            biased;
            () = tokio::task::yield_now(), if has_work => {}
            () = shared.changed.notified() => {}
            () = skiff_clock::sleep_until(review_at.unwrap_or_else(Instant::now)), if review_at.is_some() => {}
        }
    }
}

/// Reports the length of each queue whenever metrics are read.
fn sample_queues(all: &Metrics, shared: &Arc<Shared>) {
    let pending = all.gauge(
        "scheduler_pending_pods",
        "Pods that wait for a node.",
        "queue",
    );
    all.sample(shared, move |shared| {
        for (queue, count) in shared.scheduler.lock().pending() {
            pending.with(&[queue]).set(count as i64);
        }
    });
}
