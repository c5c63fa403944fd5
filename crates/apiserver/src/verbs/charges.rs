//! Keeps a write's quota charges alive until the write ends, and refuses the write if they have expired.
//!
//! A quota is charged before the object is stored. Its controller takes a charge without an object for that of a
//! failed write, and gives it back once the quota has not changed for two seconds. So a write that is held up, by a
//! conversion webhook or by the store, keeps changing the quota's version.
//!
//! An apiserver that is frozen or cut off cannot do that, and its write may arrive at any later time. So the controller
//! first has the quota's *fence* touched, a key that the store checks with each charged write, and only then counts.
//! The quota's own key would not do as the fence: each charge changes it, so concurrent writes would refuse each other.

use std::convert::Infallible;
use std::time::Duration;

use parking_lot::Mutex;
use skiff_meta::Status;
use skiff_store::{Error, Guard, Revision};
use tokio::sync::Notify;

use crate::cache::Cache;
use crate::registry::ServedResource;
use crate::storage::{self, Entry, MODIFIED, Store, store_error_to_status};

const RENEWAL_INTERVAL: Duration = Duration::from_millis(500);
/// Quotas share this many fences, so that none has to be removed with its quota. A write that is refused for the sake
/// of another quota goes through admission again.
const FENCES: u32 = 4096;

/// The quotas that one request was charged to.
#[derive(Default)]
pub(crate) struct Charges {
    quotas: Mutex<Vec<String>>,
    /// One for each charge of the present attempt.
    guards: Mutex<Vec<Guard>>,
    first: Notify,
}

impl Charges {
    /// `revision` is that of the write that charged the quota.
    pub(crate) fn add(&self, namespace: &str, quota: &str, revision: Revision) {
        self.guards.lock().push(Guard::NotWrittenSince(
            fence(namespace, quota).into(),
            revision,
        ));

        let mut quotas = self.quotas.lock();
        if !quotas.iter().any(|known| known == quota) {
            quotas.push(quota.to_owned());
            self.first.notify_one();
        }
    }

    /// What holds for as long as the charges do. A further attempt at the write is charged anew.
    pub(super) fn take_guards(&self) -> Vec<Guard> {
        std::mem::take(&mut self.guards.lock())
    }

    /// Runs `write`, and renews the charges that it makes.
    pub(super) async fn renew_during<T>(
        &self,
        cache: &Cache,
        namespace: &str,
        write: impl Future<Output = T>,
    ) -> T {
        let renewals = async {
            self.first.notified().await;
            Box::pin(self.keep_renewing(cache, namespace)).await
        };

        tokio::select! {
            biased;
            outcome = write => outcome,
            never = renewals => match never {},
        }
    }

    async fn keep_renewing(&self, cache: &Cache, namespace: &str) -> Infallible {
        loop {
            tokio::time::sleep(RENEWAL_INTERVAL).await;

            let quotas = self.quotas.lock().clone();
            for name in quotas {
                // A conflict is someone else's change, which does as well.
                if let Err(status) = rewrite(cache, namespace, &name).await {
                    tracing::debug!(
                        "cannot renew a charge to the quota {namespace}/{name}: {status}"
                    );
                }
            }
        }
    }
}

/// Stores a quota again as it is.
async fn rewrite(cache: &Cache, namespace: &str, name: &str) -> Result<(), Status> {
    let served = cache.builtin("", "resourcequotas")?;
    let Some(quota) = cache.store.get(&served.key(namespace, name)) else {
        return Ok(());
    };

    let unchanged = served.encode(storage::parse(&quota));
    cache
        .store
        .update(&quota.key, quota.revision, unchanged)
        .await
        .map(drop)
        .map_err(store_error_to_status)
}

/// From here on, no write is stored on a charge that `quota` holds. It is a conflict if the quota has changed since.
pub(super) async fn expire(
    store: &Store,
    quotas: &ServedResource,
    quota: &Entry,
) -> Result<(), Status> {
    let (namespace, name) = quotas.split_key(&quota.key);
    let is_unchanged = Guard::At(quota.key.clone(), quota.revision);

    match store
        .touch(&fence(namespace, name), vec![is_unchanged])
        .await
    {
        Ok(_) => Ok(()),
        Err(Error::Conflict) => Err(Status::conflict(quotas.qualified(), name, MODIFIED)),
        Err(error) => Err(store_error_to_status(error)),
    }
}

/// Every apiserver of a cluster must choose the same key, whatever its release.
fn fence(namespace: &str, quota: &str) -> String {
    let mut checksum = flate2::Crc::new();
    for part in [namespace, "/", quota] {
        checksum.update(part.as_bytes());
    }
    format!("skiff/quota-fences/{}", checksum.sum() % FENCES)
}
