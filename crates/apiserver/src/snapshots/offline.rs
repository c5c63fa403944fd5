//! Saves and restores a store that no server has open.

use std::path::Path;

use skiff_formats::IfUnreadable;
use skiff_store::Backend;

use super::file::Snapshot;
use super::store::{check_whole, restore, save};
use crate::error::StartError;
use crate::storage::{ObjectCodec, Store, Wanted};

/// A store that is opened without a server, for one save or restore.
pub struct Offline<'a> {
    /// Where it is.
    pub backend: Backend,
    /// Its [`Config::encryption_file`](crate::Config::encryption_file).
    pub encryption_file: Option<&'a Path>,
}

impl Offline<'_> {
    /// Takes a snapshot, which is of the store's release.
    pub async fn save(self, unreadable: IfUnreadable) -> Result<Snapshot, StartError> {
        let (store, codec) = self
            .open(Wanted::Resolved(Default::default(), None))
            .await?;
        let outcome = async {
            check_whole(&store).await?;
            save(&store, &codec, unreadable).await
        };

        let outcome = outcome.await;
        store.close().await;
        Ok(Snapshot(outcome?))
    }

    /// Replaces the store's content, and so its release.
    pub async fn restore(self, snapshot: &Snapshot) -> Result<(), StartError> {
        let (store, codec) = self
            .open(Wanted::Exactly(snapshot.kubernetes_version()))
            .await?;
        let outcome = restore(&store, &codec, &snapshot.0).await;
        store.close().await;
        Ok(outcome?)
    }

    async fn open(self, wanted: Wanted) -> Result<(Store, ObjectCodec), StartError> {
        let codec = ObjectCodec::new(wanted, self.encryption_file, &self.backend)?;
        Ok((Store::open(self.backend, codec.clone()).await?, codec))
    }
}
