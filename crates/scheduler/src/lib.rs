//! The scheduler: picks a node for each waiting pod, assumes the choice, and binds it in the background.

mod binder;
mod feeds;
mod measures;
mod model;
mod placement;
mod plugins;
mod preemption;
mod scheduler;
mod snapshot;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use skiff_runtime::resources::PODS;
use skiff_runtime::{Api, Connection, Queue, Recorder, Tasks};
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::binder::Binder;
use crate::scheduler::Scheduler;

pub use skiff_runtime::Crashed as Error;

/// The `schedulerName` of the pods that it places.
const NAME: &str = "default-scheduler";
/// Attempts between two chances for watch events to get in.
const BATCH: usize = 32;
/// A burst of changes shares one review of the pods that did not fit.
const REVIEW_DELAY: Duration = Duration::from_millis(200);

/// Schedules until `stop` is cancelled. While the apiserver is away, it waits for it.
pub async fn run(connection: Connection, stop: CancellationToken) -> Result<(), Error> {
    let mut scheduler = Scheduler::new(fastrand::u64(..));
    scheduler.measures = Some(measures::Measures::new(connection.metrics()));
    let shared = Arc::new(Shared {
        scheduler: Mutex::new(scheduler),
        changed: Notify::new(),
    });
    let mut tasks = Tasks::default();
    let outbox = Queue::default();
    measures::sample_queues(connection.metrics(), &shared);
    outbox.measure(connection.metrics(), "binding");
    let recorder = Recorder::start(&connection, NAME, &mut tasks);
    let [pods, claims, volumes] =
        [PODS, feeds::CLAIMS, feeds::VOLUMES].map(|resource| Api::new(&connection, resource));
    tasks.spawn(
        Binder {
            shared: shared.clone(),
            connection: connection.clone(),
            pods,
            claims,
            volumes,
            recorder,
        }
        .run(outbox.clone()),
    );
    let synced = feeds::start(&connection, &shared, &mut tasks);
    tasks.spawn(async move {
        // Until every bound pod is known, a node looks emptier than it is.
        synced.await;
        schedule(&shared, &outbox, &connection).await;
    });
    tasks.run_until(&stop).await
}

struct Shared {
    scheduler: Mutex<Scheduler>,
    changed: Notify,
}

impl Shared {
    fn change<R>(&self, change: impl FnOnce(&mut Scheduler) -> R) -> R {
        let mut scheduler = self.scheduler.lock();
        let result = change(&mut scheduler);
        if scheduler.has_work() || scheduler.wants_review() {
            self.changed.notify_one();
        }
        result
    }
}

/// Hands each pod whose fate has changed to `outbox`.
async fn schedule(shared: &Shared, outbox: &Queue, connection: &Connection) {
    let mut review_at = None;
    loop {
        let (decided, has_work) = {
            let mut scheduler = shared.scheduler.lock();
            if review_at.take_if(|due| *due <= Instant::now()).is_some() {
                scheduler.review();
            }
            scheduler.explains = connection.is_journaled();
            let decided = scheduler.attempt(BATCH);
            if scheduler.wants_review() {
                review_at.get_or_insert_with(|| Instant::now() + REVIEW_DELAY);
            }
            (decided, scheduler.has_work())
        };
        decided.into_iter().for_each(|key| outbox.add(key));
        tokio::select! {
            () = tokio::task::yield_now(), if has_work => {}
            () = shared.changed.notified() => {}
            () = tokio::time::sleep_until(review_at.unwrap_or_else(Instant::now)), if review_at.is_some() => {}
        }
    }
}
