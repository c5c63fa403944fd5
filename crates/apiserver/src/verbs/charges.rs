//! Keeps a write's quota charges alive until the write ends.
//!
//! A quota is charged before the object is stored. Its controller takes a charge without an object for that of a
//! failed write, and gives it back once the quota has not changed for two seconds. So a write that is held up, by a
//! conversion webhook or by the store, keeps changing the quota's version.

use std::convert::Infallible;
use std::time::Duration;

use parking_lot::Mutex;
use skiff_meta::Status;
use tokio::sync::Notify;

use crate::api::Api;
use crate::storage::{self, store_failure};

const RENEWAL_INTERVAL: Duration = Duration::from_millis(500);

/// The names of the quotas that one request was charged to.
#[derive(Default)]
pub(crate) struct Charges {
    quotas: Mutex<Vec<String>>,
    first: Notify,
}

impl Charges {
    pub(crate) fn add(&self, quota: &str) {
        let mut quotas = self.quotas.lock();
        if !quotas.iter().any(|known| known == quota) {
            quotas.push(quota.to_owned());
            self.first.notify_one();
        }
    }

    /// Runs `write`, and renews the charges that it makes.
    pub(super) async fn renew_during<T>(&self, api: &Api, namespace: &str, write: impl Future<Output = T>) -> T {
        let renewals = async {
            self.first.notified().await;
            Box::pin(self.keep_renewing(api, namespace)).await
        };

        tokio::select! {
            biased;
            outcome = write => outcome,
            never = renewals => match never {},
        }
    }

    async fn keep_renewing(&self, api: &Api, namespace: &str) -> Infallible {
        loop {
            tokio::time::sleep(RENEWAL_INTERVAL).await;

            let quotas = self.quotas.lock().clone();
            for name in quotas {
                // A conflict is someone else's change, which does as well.
                if let Err(status) = rewrite(api, namespace, &name).await {
                    tracing::debug!("cannot renew a charge to the quota {namespace}/{name}: {status}");
                }
            }
        }
    }
}

/// Stores a quota again as it is.
async fn rewrite(api: &Api, namespace: &str, name: &str) -> Result<(), Status> {
    let served = api.builtin("", "resourcequotas")?;
    let Some(quota) = api.store.get(&served.key(namespace, name)) else { return Ok(()) };

    let unchanged = served.encode(storage::parse(&quota));
    api.store.update(&quota.key, quota.revision, unchanged).await.map(drop).map_err(store_failure)
}
