//! Saves and restores a store that no server has open.

use std::path::Path;
use std::sync::Arc;

use skiff_formats::{IfUnreadable, Layout};
use skiff_store::Backend;

use super::file::Snapshot;
use super::store::{check_whole, restore, save};
use crate::error::{SnapshotError, StartError};
use crate::storage::{ObjectCodec, Store};

/// A store that is opened without a server.
pub struct Offline {
    store: Store,
    codec: ObjectCodec,
}

impl Offline {
    /// Takes the store's [`Config::encryption_file`](crate::Config::encryption_file).
    pub async fn open(
        backend: Backend,
        encryption_file: Option<&Path>,
    ) -> Result<Self, StartError> {
        let codec = ObjectCodec::new(
            Arc::new(Layout::new(Default::default())),
            encryption_file,
            &backend,
        )?;
        Ok(Self {
            store: Store::open(backend, codec.clone()).await?,
            codec,
        })
    }

    /// Takes a snapshot, and releases the store.
    pub async fn save(self, unreadable: IfUnreadable) -> Result<Snapshot, SnapshotError> {
        let outcome = async {
            check_whole(&self.store).await?;
            save(&self.store, &self.codec, unreadable).await
        };
        let outcome = outcome.await.map(Snapshot);
        self.store.close().await;
        outcome
    }

    /// Replaces the store's content, and releases it.
    pub async fn restore(self, snapshot: &Snapshot) -> Result<(), SnapshotError> {
        let outcome = restore(&self.store, &self.codec, &snapshot.0).await;
        self.store.close().await;
        outcome
    }
}
