//! Keeps one metadata watch on every resource that the server offers.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::{AbortHandle, Abortable, BoxFuture, join_all};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use skiff_chance::HashMap;
use skiff_runtime::{Backoff, Catalog, Informer, Resource, Served, SharedInformer, View};

use super::Collector;
use super::graph::{GraphNode, ObjectMeta};

/// A change to one of these can change what is served.
const SOURCES_OF_TYPES: [&str; 2] = ["apiextensions.k8s.io", "apiregistration.k8s.io"];
/// Discovery follows such a change a little later, so it is read again after each of these pauses.
const REDISCOVERY_DELAYS: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(2)];
/// A burst of changes shares one reading.
const MIN_PAUSE: Duration = Duration::from_millis(100);
/// A resource that cannot be listed holds up the collection of the others for no longer than this.
const SYNC_TIMEOUT: Duration = Duration::from_secs(10);

struct Monitor {
    informer: Informer<ObjectMeta>,
    stop: AbortHandle,
}

type Watch = BoxFuture<'static, ()>;

/// The watches run inside this future, so that none outlives it.
pub(super) async fn run(collector: Arc<Collector>) {
    let (started, mut starting) = tokio::sync::mpsc::channel::<Watch>(1);
    let drive = async {
        let mut watches = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                Some(watch) = starting.recv() => watches.push(watch),
                Some(()) = watches.next() => {}
            }
        }
    };

    tokio::join!(drive, follow_discovery(collector, started));
}

/// Reads discovery whenever it may have changed, and hands the watch of each new resource to
/// `started`.
async fn follow_discovery(collector: Arc<Collector>, started: tokio::sync::mpsc::Sender<Watch>) {
    let mut monitors = HashMap::default();
    let mut failures = 0;
    let mut delays = [].iter();
    loop {
        let complete = match Catalog::discover(&collector.connection).await {
            Ok(catalog) => {
                let complete = catalog.unavailable.is_empty();
                for watch in adjust(&collector, &mut monitors, catalog) {
                    drop(started.send(watch).await);
                }
                await_first_lists(&collector, &monitors).await;
                Ok(complete)
            }
            Err(error) => Err(error),
        };

        failures = if matches!(complete, Ok(true)) {
            0
        } else {
            failures + 1
        };

        let pause = match complete {
            Ok(true) => delays.next().copied(),
            Err(error) if error.is_outage() => Some(Backoff::OUTAGE.after(failures)),
            Err(error) if failures == 8 => {
                tracing::warn!(
                    "the garbage collector cannot read discovery: {error}; still trying"
                );
                Some(Backoff::REFUSAL.after(failures))
            }
            _ => Some(Backoff::REFUSAL.after(failures)),
        };

        tokio::select! {
            biased;
            () = skiff_clock::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
            () = collector.rediscover.notified() => {
                delays = REDISCOVERY_DELAYS.iter();
                skiff_clock::sleep(MIN_PAUSE).await;
            }
        }
    }
}

/// Stops the monitors of resources that are gone, and returns the watches of new ones.
fn adjust(
    collector: &Arc<Collector>,
    monitors: &mut HashMap<Resource, Monitor>,
    catalog: Catalog,
) -> Vec<Watch> {
    let served: Vec<_> = catalog.served.into_iter().map(Arc::new).collect();
    let wanted: HashMap<_, _> = served
        .iter()
        .filter(|it| is_collectable(it))
        .map(|it| (&it.resource, it))
        .collect();

    let new: Vec<_> = wanted
        .values()
        .filter(|served| !monitors.contains_key(&served.resource))
        .collect();
    if !new.is_empty() {
        collector.is_watching.store(false, Ordering::SeqCst);
    }

    let mut affected = collector.graph.lock().set_kinds(&served);
    for (_, monitor) in monitors.extract_if(|resource, _| !wanted.contains_key(resource)) {
        monitor.stop.abort();
        affected.extend(
            monitor
                .informer
                .all()
                .iter()
                .flat_map(|object| collector.graph.lock().forget(&object.0.uid)),
        );
    }

    for uid in affected {
        collector.queue.add(uid);
    }

    let start = |served: &&Arc<Served>| {
        let shared_informer = shared_informer(collector.clone(), Arc::clone(served));
        let (stop, registration) = AbortHandle::new_pair();
        monitors.insert(
            served.resource.clone(),
            Monitor {
                informer: shared_informer.informer(),
                stop,
            },
        );
        Abortable::new(shared_informer.run(), registration)
            .map(|_| ())
            .boxed()
    };
    new.into_iter().map(start).collect()
}

async fn await_first_lists(collector: &Collector, monitors: &HashMap<Resource, Monitor>) {
    if !collector.is_watching.load(Ordering::SeqCst) {
        let lists = join_all(monitors.values().map(|monitor| monitor.informer.synced()));
        if skiff_clock::timeout(SYNC_TIMEOUT, lists).await.is_none() {
            tracing::warn!("some resources cannot be listed; collecting garbage among the others");
        }
        collector.is_watching.store(true, Ordering::SeqCst);
        collector.began_watching.notify_waiters();
    }
}

/// Events are many, own nothing and expire by themselves.
fn is_collectable(served: &Served) -> bool {
    let is_event = served.resource.plural == "events"
        && matches!(served.resource.group(), "" | "events.k8s.io");
    served.offers(&["list", "watch", "delete"]) && !is_event
}

fn shared_informer(collector: Arc<Collector>, served: Arc<Served>) -> SharedInformer<ObjectMeta> {
    let mut shared_informer = SharedInformer::<ObjectMeta>::new(
        &collector.connection,
        served.resource.clone(),
        View::Metadata,
    );
    let defines_types = SOURCES_OF_TYPES.contains(&served.resource.group());
    shared_informer.on_change(move |old, new| {
        match (old, new) {
            (_, Some(object)) => collector.observe(GraphNode {
                served: served.clone(),
                object: object.clone(),
            }),
            (Some(gone), None) => collector.observe_removal(&gone.0),
            (None, None) => {}
        }
        if defines_types {
            collector.rediscover.notify_one();
        }
    });

    shared_informer
}
