//! Keeps requests and clients from meeting half a restore of a snapshot.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use futures::future::BoxFuture;
use http::{HeaderMap, HeaderName};
use skiff_meta::Status;
use skiff_meta::well_known::LAST_RESTORE_HEADER;
use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

const HEADER: HeaderName = HeaderName::from_static(LAST_RESTORE_HEADER);

/// Clients in the server's own process. They are stopped for a restore, so that none acts on what it knew before.
pub trait InProcessClients: Send + Sync {
    /// Returns once they have ended.
    fn stop(&self) -> BoxFuture<'_, ()>;

    /// Starts them afresh.
    fn start(&self) -> BoxFuture<'_, ()>;
}

#[derive(Default)]
pub(crate) struct RestoreLock {
    clients: OnceLock<Weak<dyn InProcessClients>>,
    /// Shared by the writes in flight, so that none is checked against one state and stored in the other.
    writes: RwLock<()>,
    /// Taken while the cache changes over, which it does a collection at a time.
    requests: RwLock<()>,
    /// The revision at which it began, or 0.
    last_restore: AtomicU64,
}

impl RestoreLock {
    /// Returns when the cache shows one state.
    pub(crate) async fn wait_for_restore(&self) {
        drop(self.requests.read().await);
    }

    /// While a write keeps what this returns, no restore begins.
    pub(crate) async fn block_restores(&self) -> RwLockReadGuard<'_, ()> {
        self.writes.read().await
    }

    /// Waits for the writes in flight, and holds up new ones.
    pub(crate) async fn block_writes(&self) -> RwLockWriteGuard<'_, ()> {
        self.writes.write().await
    }

    /// Holds up all requests, for a restore that begins at `revision`.
    pub(crate) async fn begin_restore(&self, revision: u64) -> RwLockWriteGuard<'_, ()> {
        let no_requests = self.requests.write().await;
        self.last_restore.store(revision, Ordering::Relaxed);
        no_requests
    }

    /// Tells components in other processes of restores, after which they start afresh.
    pub(crate) fn add_header(&self, answer: &mut HeaderMap) {
        let last = self.last_restore.load(Ordering::Relaxed);
        if last > 0 {
            answer.insert(HEADER, last.into());
        }
    }

    /// Refuses the write of a component that has yet to learn of the last restore.
    pub(crate) fn check_is_current(&self, request: &HeaderMap) -> Result<(), Status> {
        let last = self.last_restore.load(Ordering::Relaxed);
        let known = request
            .get(HEADER)
            .and_then(|known| known.to_str().ok()?.parse::<u64>().ok());

        match known {
            Some(known) if known < last => Err(Status::unavailable(
                "a snapshot was restored after this write was decided on",
            )),
            _ => Ok(()),
        }
    }

    /// The first to be set stay.
    pub(crate) fn set_clients(&self, clients: Weak<dyn InProcessClients>) {
        let _ = self.clients.set(clients);
    }

    pub(crate) fn clients(&self) -> Option<Arc<dyn InProcessClients>> {
        self.clients.get()?.upgrade()
    }
}
