//! Finishes the deletions that were interrupted between their two writes.
//!
//! A pod without a grace period is first marked, so that watchers see its end, and then removed. A stop, a snapshot,
//! a failure of the store or a client that hangs up can come in between, on this server or on another.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use skiff_chance::HashSet;
use tokio::sync::Notify;

use crate::registry::ServedResource;
use crate::storage::Entry;
use crate::verbs::{self, RequestScope, RestStorage};

/// By then the request that marked a pod has nearly always removed it. If not, either removal will do.
const DELAY: Duration = Duration::from_millis(500);
const CONCURRENT_REMOVALS: usize = 32;

/// The keys of the pods whose grace period is over.
#[derive(Default)]
struct Marked {
    keys: Mutex<HashSet<Arc<str>>>,
    added: Notify,
}

impl Marked {
    fn add(&self, key: Arc<str>) {
        self.keys.lock().insert(key);
        self.added.notify_one();
    }
}

pub(super) async fn finish(rest: Arc<RestStorage>, pods: Arc<ServedResource>) {
    let marked = Arc::new(Marked::default());
    let observed = marked.clone();
    rest.cache
        .store
        .observe(pods.collection(), move |old, new| match (old, new) {
            (_, Some(new)) if may_be_marked(new) => observed.add(new.key.clone()),
            (Some(old), None) => drop(observed.keys.lock().remove(&old.key)),
            _ => {}
        });

    loop {
        marked.added.notified().await;
        skiff_clock::sleep(DELAY).await;

        let keys = Vec::from_iter(std::mem::take(&mut *marked.keys.lock()));
        for batch in keys.chunks(CONCURRENT_REMOVALS) {
            let _no_restore = rest.restore_lock.block_restores().await;
            futures::future::join_all(batch.iter().map(|key| remove(&rest, &pods, key, &marked)))
                .await;
        }
    }
}

/// This runs on every write of a pod, so it does not parse.
fn may_be_marked(pod: &Entry) -> bool {
    memchr::memmem::find(pod.object.json(), br#""deletionGracePeriodSeconds":0"#).is_some()
}

async fn remove(rest: &RestStorage, pods: &ServedResource, key: &Arc<str>, marked: &Marked) {
    let (namespace, name) = pods.split_key(key);

    if let Err(status) =
        verbs::finish_interrupted(&RequestScope::internal(rest, pods, namespace, name)).await
    {
        tracing::debug!("cannot finish the deletion of pod {namespace}/{name} yet: {status}");
        marked.add(key.clone());
    }
}
