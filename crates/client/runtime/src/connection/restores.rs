//! Keeps a component in another process from acting on what it knew before a snapshot was restored.
//!
//! Restored objects keep their UIDs, so a precondition does not stop a write that was meant for the
//! state before: a pod that was being deleted would be ended, and a namespace emptied.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use http::{HeaderMap, HeaderName};
use skiff_meta::well_known::LAST_RESTORE_HEADER;
use tokio_util::sync::CancellationToken;

use super::Connection;

const HEADER: HeaderName = HeaderName::from_static(LAST_RESTORE_HEADER);

/// One run of a component, which ends with the next restore.
pub(super) struct Run {
    /// The last restore that the server has reported, or 0.
    last_restore: AtomicU64,
    stop: CancellationToken,
}

impl Run {
    pub(super) fn note(&self, answer: &HeaderMap) {
        let reported = answer
            .get(HEADER)
            .and_then(|revision| revision.to_str().ok()?.parse().ok());

        if let Some(revision) = reported
            && self.last_restore.fetch_max(revision, Ordering::Relaxed) < revision
        {
            self.stop.cancel();
        }
    }
}

impl Connection {
    /// Runs a component until `stop`, and starts it afresh after each restore. `work` must heed the token that it gets.
    /// The server refuses the writes of a run that has not noticed a restore yet.
    pub async fn restarting_after_restores<E>(
        &self,
        stop: &CancellationToken,
        mut work: impl AsyncFnMut(Self, CancellationToken) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut known = 0;
        loop {
            let run = Arc::new(Run {
                last_restore: known.into(),
                stop: stop.child_token(),
            });
            let mut connection = self.clone();
            connection.headers.push((HEADER, known.into()));
            connection.run = Some(run.clone());

            let outcome = work(connection, run.stop.clone()).await;

            let latest = run.last_restore.load(Ordering::Relaxed);
            if latest == known || stop.is_cancelled() {
                return outcome;
            }
            known = latest;
            tracing::info!("a snapshot was restored, so this component starts afresh");
        }
    }
}
