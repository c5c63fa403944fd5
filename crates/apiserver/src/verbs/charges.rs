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
use skiff_meta::{GroupResource, Status};
use skiff_store::{Error, Guard, Revision};
use tokio::sync::Notify;

use super::Call;
use super::update::MODIFIED;
use crate::api::Api;
use crate::present::Answer;
use crate::storage::{self, store_failure};
use crate::web::Head;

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
        api: &Api,
        namespace: &str,
        write: impl Future<Output = T>,
    ) -> T {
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
                    tracing::debug!(
                        "cannot renew a charge to the quota {namespace}/{name}: {status}"
                    );
                }
            }
        }
    }
}

/// Stores a quota again as it is.
async fn rewrite(api: &Api, namespace: &str, name: &str) -> Result<(), Status> {
    let served = api.builtin("", "resourcequotas")?;
    let Some(quota) = api.store.get(&served.key(namespace, name)) else {
        return Ok(());
    };

    let unchanged = served.encode(storage::parse(&quota));
    api.store
        .update(&quota.key, quota.revision, unchanged)
        .await
        .map(drop)
        .map_err(store_failure)
}

/// The quota controller asks with a patch of the status that changes nothing.
pub(super) fn asks_to_expire(call: &Call, head: &Head) -> bool {
    head.query.flag("expireCharges") == Some(true)
        && call.served.qualified() == GroupResource("", "resourcequotas")
        && call.subresource.is_some()
        && !call.options.dry_run
}

/// From here on, no write is stored on a charge that `quota` holds. It is a conflict if the quota has changed since.
pub(super) async fn expire(call: &Call<'_>, quota: &Answer) -> Result<(), Status> {
    let Answer::Entry(quota, _) = quota else {
        return Ok(());
    };

    let is_unchanged = Guard::At(quota.key.clone(), quota.revision);
    match call
        .api
        .store
        .touch(&fence(call.namespace, call.name), vec![is_unchanged])
        .await
    {
        Ok(_) => Ok(()),
        Err(Error::Conflict) => Err(Status::conflict(
            call.served.qualified(),
            call.name,
            MODIFIED,
        )),
        Err(error) => Err(store_failure(error)),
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
