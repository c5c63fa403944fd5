//! Removes Events that have not been written for `--event-ttl`, or are too many.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use skiff_clock::Instant;
use skiff_kinds::{Backing, Property};
use skiff_store::{Page, Scope};

use crate::cache::Cache;
use crate::registry::ServedResource;
use crate::storage::Entry;

/// Counting is cheap, and a busy cluster writes thousands of Events a second.
const COUNT_INTERVAL: Duration = Duration::from_secs(2);

/// Zero turns either limit off.
pub(super) async fn run(cache: Arc<Cache>, ttl: Duration, limit: usize) {
    let is_expiring = |served: &&Arc<ServedResource>| {
        served.has(Property::Expires) && matches!(served.backing, Backing::Stored(_))
    };
    let interval = if ttl.is_zero() {
        Duration::MAX
    } else {
        ttl / 10
    };

    let interval = interval.clamp(Duration::from_millis(100), Duration::from_secs(60));
    let mut swept = Instant::now();
    loop {
        // While the clock is advanced, seconds pass faster than Events come.
        let pause = interval.min(COUNT_INTERVAL.max(skiff_clock::skipping()));
        skiff_clock::sleep_until(Instant::now() + pause).await;

        let is_due = !ttl.is_zero() && swept.elapsed() >= interval;
        for served in cache.registry.all().iter().filter(is_expiring) {
            let count = cache.store.usage(served.collection()).entries;
            // Going a tenth below the limit keeps sweeps rare.
            let excess = if limit > 0 && count > limit {
                count - limit + limit / 10
            } else {
                0
            };
            if is_due || excess > 0 {
                sweep(&cache, served, ttl, excess).await;
            }
        }

        if is_due {
            swept = Instant::now();
        }
    }
}

async fn sweep(cache: &Cache, served: &Arc<ServedResource>, ttl: Duration, excess: usize) {
    let store = cache.store.clone();
    let scope = Scope::all(served.collection());
    let page = Page {
        skip_unreadable: true,
        ..Page::default()
    };

    // Going through 200,000 would hold up the requests that share the thread.
    let choose = move || {
        store
            .list(&scope, page, |_| true)
            .map_or(Vec::new(), |all| expired(all.items, ttl, excess))
    };

    let expired = skiff_clock::blocking(choose).await.unwrap_or_default();
    let store = &cache.store;
    // A failure means that the object was written again, or will be tried in the next round.
    futures::stream::iter(expired)
        .for_each_concurrent(64, |entry| async move {
            _ = store.delete(&entry.key, entry.revision).await
        })
        .await;
}

/// The `excess` that were written first, and those that are too old.
fn expired(mut entries: Vec<Arc<Entry>>, ttl: Duration, excess: usize) -> Vec<Arc<Entry>> {
    // Revisions rise with time, so the first object that is still young ends the search.
    entries.sort_by_cached_key(|entry| entry.revision);
    let rest = entries.split_off(excess.min(entries.len()));
    let now = skiff_clock::now();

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
