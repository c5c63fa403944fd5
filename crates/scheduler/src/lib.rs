//! The scheduler: picks a node for each waiting pod, assumes the choice, and binds it in the background.

mod binder;
mod model;
mod placement;
mod plugins;
mod scheduler;
mod snapshot;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use skiff_runtime::resources::{NAMESPACES, NODES, PODS};
use skiff_runtime::{Api, Connection, Feed, MetadataOnly, Queue, Recorder, Tasks, View};
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::binder::Binder;
use crate::model::{Node, Pod};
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
    let shared = Arc::new(Shared { scheduler: Mutex::new(Scheduler::new(fastrand::u64(..))), changed: Notify::new() });
    let mut pods = Feed::<Pod>::new(&connection, PODS, View::Fields("status.phase!=Succeeded,status.phase!=Failed"));
    let mut nodes = Feed::<Node>::new(&connection, NODES, View::All);
    let mut namespaces = Feed::<MetadataOnly>::new(&connection, NAMESPACES, View::Metadata);
    pods.on_change(shared.handler(Scheduler::pod_changed));
    nodes.on_change(shared.handler(Scheduler::node_changed));
    namespaces.on_change(shared.handler(Scheduler::namespace_changed));

    let (mut tasks, outbox) = (Tasks::default(), Queue::default());
    let recorder = Recorder::start(&connection, NAME, &mut tasks);
    let binder = Binder { shared: shared.clone(), pods: Api::new(&connection, PODS), recorder };
    tasks.spawn(binder.run(outbox.clone()));
    let informers = (pods.informer(), nodes.informer(), namespaces.informer());
    tasks.spawn(async move {
        // Until every bound pod is known, a node looks emptier than it is.
        tokio::join!(informers.0.synced(), informers.1.synced(), informers.2.synced());
        schedule(&shared, &outbox).await;
    });
    tasks.spawn(pods.run());
    tasks.spawn(nodes.run());
    tasks.spawn(namespaces.run());
    tasks.run_until(&stop).await
}

struct Shared {
    scheduler: Mutex<Scheduler>,
    changed: Notify,
}

type Observer<T> = fn(&mut Scheduler, Option<&Arc<T>>, Option<&Arc<T>>);

impl Shared {
    fn change<R>(&self, change: impl FnOnce(&mut Scheduler) -> R) -> R {
        let mut scheduler = self.scheduler.lock();
        let result = change(&mut scheduler);
        if scheduler.has_work() || scheduler.wants_review() {
            self.changed.notify_one();
        }
        result
    }

    fn handler<T>(self: &Arc<Self>, observe: Observer<T>) -> impl Fn(Option<&Arc<T>>, Option<&Arc<T>>) + use<T> {
        let shared = self.clone();
        move |old, new| shared.change(|scheduler| observe(scheduler, old, new))
    }
}

/// Hands each pod whose fate has changed to `outbox`.
async fn schedule(shared: &Shared, outbox: &Queue) {
    let mut review_at = None;
    loop {
        let (decided, has_work) = {
            let mut scheduler = shared.scheduler.lock();
            if review_at.take_if(|due| *due <= Instant::now()).is_some() {
                scheduler.review();
            }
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
