//! Removes objects, Events in practice, that have not been written for `--event-ttl`.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use skiff_kinds::{Backing, Trait};
use skiff_meta::time::Timestamp;

use crate::api::Api;

pub(super) async fn run(api: Arc<Api>, ttl: Duration) {
    let expiring: Vec<_> = api
        .registry
        .all()
        .iter()
        .filter(|served| served.has(Trait::Expires) && matches!(served.backing, Backing::Stored(_)))
        .collect();
    loop {
        // The age is in each object, so it survives a restart and every apiserver agrees on it.
        tokio::time::sleep((ttl / 10).clamp(Duration::from_millis(100), Duration::from_secs(60))).await;
        let now = Timestamp::now();
        for served in &expiring {
            let mut entries = api.cached(served, "").unwrap_or_default();
            // Revisions rise with time, so the first object that is still young ends the search.
            entries.sort_unstable_by_key(|entry| entry.revision);
            let is_young =
                |written: Timestamp| Duration::try_from(now.duration_since(written)).is_ok_and(|age| age <= ttl);
            let expired = entries.into_iter().take_while(|entry| {
                entry.object.last_written().is_none_or(|written| written > now || !is_young(written))
            });
            let expired: Vec<_> =
                expired.filter(|entry| entry.object.last_written().is_none_or(|written| written <= now)).collect();
            let store = &api.store;
            // A failure means that the object was written again, or will be tried in the next round.
            futures::stream::iter(expired)
                .for_each_concurrent(32, |entry| async move { _ = store.delete(&entry.key, entry.revision).await })
                .await;
        }
    }
}
