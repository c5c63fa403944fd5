//! Keeps requests and clients from meeting half a restore of a snapshot.

use std::sync::{Arc, OnceLock, Weak};

use futures::future::BoxFuture;
use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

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

    pub(crate) async fn block_requests(&self) -> RwLockWriteGuard<'_, ()> {
        self.requests.write().await
    }

    /// The first to be set stay.
    pub(crate) fn set_clients(&self, clients: Weak<dyn InProcessClients>) {
        let _ = self.clients.set(clients);
    }

    pub(crate) fn clients(&self) -> Option<Arc<dyn InProcessClients>> {
        self.clients.get()?.upgrade()
    }
}
