//! Removes objects, Events in practice, that have not been written for `--event-ttl`, or that are too many.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use skiff_kinds::{Backing, Trait};
use skiff_meta::time::Timestamp;
use skiff_store::{Page, Scope, Within};
use tokio::time::Instant;

use crate::api::Api;
use crate::registry::Served;
use crate::storage::Entry;

/// Counting is cheap, and a busy cluster writes thousands of Events a second.
const COUNT_INTERVAL: Duration = Duration::from_secs(2);

/// Zero turns either limit off.
pub(super) async fn run(api: Arc<Api>, ttl: Duration, most: usize) {
    let is_expiring =
        |served: &&Arc<Served>| served.has(Trait::Expires) && matches!(served.backing, Backing::Stored(_));
    let interval = if ttl.is_zero() { Duration::MAX } else { ttl / 10 };
    let (interval, mut swept) = (interval.clamp(Duration::from_millis(100), Duration::from_secs(60)), Instant::now());
    loop {
        tokio::time::sleep(interval.min(COUNT_INTERVAL)).await;
        let is_due = !ttl.is_zero() && swept.elapsed() >= interval;
        for served in api.registry.all().iter().filter(is_expiring) {
            let count = count(&api, served);
            // Going a tenth below the limit keeps sweeps rare.
            let excess = if most > 0 && count > most { count - most + most / 10 } else { 0 };
            if is_due || excess > 0 {
                sweep(&api, served, ttl, excess).await;
            }
        }
        if is_due {
            swept = Instant::now();
        }
    }
}

fn count(api: &Api, served: &Served) -> usize {
    let scope = Scope { collection: served.collection().into(), within: Within::All, terms: Vec::new() };
    let first = api.store.list(&scope, Page { limit: Some(1), count_remaining: true, ..Page::default() }, |_| true);
    first.map_or(0, |first| first.items.len() + first.remaining.unwrap_or(0))
}

async fn sweep(api: &Arc<Api>, served: &Arc<Served>, ttl: Duration, excess: usize) {
    let (own_api, served) = (api.clone(), served.clone());
    // Going through 200,000 would hold up the requests that share the thread.
    let choose = move || doomed(own_api.cached(&served, "").unwrap_or_default(), ttl, excess);
    let (doomed, store) = (tokio::task::spawn_blocking(choose).await.unwrap_or_default(), &api.store);
    // A failure means that the object was written again, or will be tried in the next round.
    futures::stream::iter(doomed)
        .for_each_concurrent(64, |entry| async move { _ = store.delete(&entry.key, entry.revision).await })
        .await;
}

/// The `excess` that were written first, and those that are too old.
fn doomed(mut entries: Vec<Arc<Entry>>, ttl: Duration, excess: usize) -> Vec<Arc<Entry>> {
    // Revisions rise with time, so the first object that is still young ends the search.
    entries.sort_by_cached_key(|entry| entry.revision);
    let (rest, now) = (entries.split_off(excess.min(entries.len())), Timestamp::now());
    // The age is in each object, so it survives a restart and every apiserver agrees on it.
    for entry in rest.into_iter().take_while(|_| !ttl.is_zero()) {
        match entry.object.last_written().map(|written| Duration::try_from(now.duration_since(written))) {
            Some(Ok(age)) if age <= ttl => break,
            // It claims to be from the future.
            Some(Err(_)) => {}
            _ => entries.push(entry),
        }
    }
    entries
}
