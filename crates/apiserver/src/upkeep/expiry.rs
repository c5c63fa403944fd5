//! Removes what has had its time: history, and Events that have not been written for `--event-ttl` or are too many.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use skiff_kinds::{Backing, Trait};
use skiff_meta::time::Timestamp;
use skiff_store::{Page, Scope};
use tokio::time::Instant;

use super::series::DeadSeries;
use crate::api::Api;
use crate::extensions::Leftovers;
use crate::registry::Served;
use crate::storage::Entry;

/// Counting is cheap, and a busy cluster writes thousands of Events a second.
const COUNT_INTERVAL: Duration = Duration::from_secs(2);

/// Zero turns either limit on Events off.
pub(super) fn run(api: Arc<Api>, ttl: Duration, most: usize) -> impl Future<Output = ()> {
    let leftovers = Leftovers::new(&api);
    async move {
        // Apart, because deleting Events waits for the store.
        tokio::join!(
            expire_history(&api, leftovers),
            expire_objects(&api, ttl, most)
        );
    }
}

async fn expire_history(api: &Api, mut leftovers: Leftovers) {
    let mut series = DeadSeries::default();
    loop {
        tokio::time::sleep(COUNT_INTERVAL).await;
        leftovers.sweep(api);
        series.sweep(api);
    }
}

async fn expire_objects(api: &Arc<Api>, ttl: Duration, most: usize) {
    let is_expiring = |served: &&Arc<Served>| {
        served.has(Trait::Expires) && matches!(served.backing, Backing::Stored(_))
    };
    let interval = if ttl.is_zero() {
        Duration::MAX
    } else {
        ttl / 10
    };
    let interval = interval.clamp(Duration::from_millis(100), Duration::from_secs(60));
    let mut swept = Instant::now();
    loop {
        tokio::time::sleep(interval.min(COUNT_INTERVAL)).await;
        let is_due = !ttl.is_zero() && swept.elapsed() >= interval;
        for served in api.registry.all().iter().filter(is_expiring) {
            let count = api.store.usage(served.collection()).entries;
            // Going a tenth below the limit keeps sweeps rare.
            let excess = if most > 0 && count > most {
                count - most + most / 10
            } else {
                0
            };
            if is_due || excess > 0 {
                sweep(api, served, ttl, excess).await;
            }
        }
        if is_due {
            swept = Instant::now();
        }
    }
}

async fn sweep(api: &Arc<Api>, served: &Arc<Served>, ttl: Duration, excess: usize) {
    let store = api.store.clone();
    let scope = Scope::all(served.collection());
    let page = Page {
        skip_unreadable: true,
        ..Page::default()
    };

    // Going through 200,000 would hold up the requests that share the thread.
    let choose = move || {
        store
            .list(&scope, page, |_| true)
            .map_or(Vec::new(), |all| doomed(all.items, ttl, excess))
    };
    let doomed = tokio::task::spawn_blocking(choose)
        .await
        .unwrap_or_default();
    let store = &api.store;
    // A failure means that the object was written again, or will be tried in the next round.
    futures::stream::iter(doomed)
        .for_each_concurrent(64, |entry| async move {
            _ = store.delete(&entry.key, entry.revision).await
        })
        .await;
}

/// The `excess` that were written first, and those that are too old.
fn doomed(mut entries: Vec<Arc<Entry>>, ttl: Duration, excess: usize) -> Vec<Arc<Entry>> {
    // Revisions rise with time, so the first object that is still young ends the search.
    entries.sort_by_cached_key(|entry| entry.revision);
    let rest = entries.split_off(excess.min(entries.len()));
    let now = Timestamp::now();
    // The age is in each object, so it survives a restart and every apiserver agrees on it.
    for entry in rest.into_iter().take_while(|_| !ttl.is_zero()) {
        match entry
            .object
            .last_written()
            .map(|written| Duration::try_from(now.duration_since(written)))
        {
            Some(Ok(age)) if age <= ttl => break,
            // It claims to be from the future.
            Some(Err(_)) => {}
            _ => entries.push(entry),
        }
    }
    entries
}
