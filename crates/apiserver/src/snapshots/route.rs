//! The URL at which a running server gives and takes a snapshot.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Method;
use skiff_auth::{Attributes, Explain, Selectors, Target, User};
use skiff_formats::{IfUnreadable, Snapshot};
use skiff_meta::{GroupResource, Status};
use tokio::sync::Mutex;

use super::store::{self, run_blocking};
use crate::controllers::Bootstrap;
use crate::error::SnapshotError;
use crate::faults::Faults;
use crate::storage::ObjectCodec;
use crate::verbs::RestStorage;
use crate::web::reply::{self, Response};
use crate::web::{Request, RequestBody};

/// As much as skiff's clients read.
const MAX_BYTES: usize = 1 << 30;
/// How long a restore waits for the writes in flight, and holds up new ones meanwhile.
const WRITES_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct SnapshotRoute {
    pub(crate) rest: Arc<RestStorage>,
    pub(crate) codec: ObjectCodec,
    pub(crate) bootstrap: Arc<Bootstrap>,
    pub(crate) faults: Option<Arc<Faults>>,
    pub(crate) is_on_etcd: bool,
    /// Held by the one save, restore or advance of the clock that runs.
    pub(crate) exclusive: Arc<Mutex<()>>,
}

impl SnapshotRoute {
    pub(crate) async fn serve(
        self: &Arc<Self>,
        user: &User,
        request: &Request<'_>,
        body: &mut RequestBody,
    ) -> Result<Response, Status> {
        self.authorize(user).await?;

        match request.parts.method {
            Method::GET => {
                let unreadable = match request.query.flag("skipUnreadable") {
                    Some(true) => IfUnreadable::Skip,
                    _ => IfUnreadable::Fail,
                };
                let snapshot = self.save(unreadable).await?;
                Ok(reply::bytes(
                    200,
                    "application/octet-stream",
                    snapshot.to_bytes(),
                ))
            }
            Method::PUT => {
                let snapshot = read_snapshot(body).await?;
                // A task of its own runs to its end even if the caller gives up, and so never leaves clients stopped.
                let restore = tokio::spawn(self.clone().restore(snapshot));
                restore
                    .await
                    .map_err(|crash| SnapshotError::Failed(crash.to_string()))??;
                Ok(reply::text(200, "restored\n"))
            }
            _ => Err(reply::method_not_allowed()),
        }
    }

    /// Roles that grant every URL are common, and must not hand out every Secret. So this route also takes every right
    /// to every resource.
    async fn authorize(&self, user: &User) -> Result<(), Status> {
        let everything = Attributes {
            user,
            verb: "*",
            target: Target::object(GroupResource("*", "*"), "", ""),
        };
        let decision = self
            .rest
            .authorizer
            .decide(&everything, &Selectors::default(), Explain::Refusals)
            .await;
        decision.enforce(&everything)
    }

    async fn save(&self, unreadable: IfUnreadable) -> Result<Snapshot, SnapshotError> {
        let _exclusive = self.exclusive.lock().await;
        store::save(&self.rest.cache.store, &self.codec, unreadable).await
    }

    async fn restore(self: Arc<Self>, snapshot: Snapshot) -> Result<(), SnapshotError> {
        if self.is_on_etcd {
            return Err(SnapshotError::Occupied);
        }
        let _exclusive = self.exclusive.lock().await;
        let content = store::prepare(&self.rest.cache.store, &self.codec, &snapshot).await?;

        let clients = self.rest.restore_lock.clients();
        if let Some(clients) = &clients {
            clients.stop().await;
        }
        if let Some(faults) = &self.faults {
            faults.clear_for_restore();
        }

        let outcome = self.replace(content, snapshot.revision()).await;

        if let Some(clients) = &clients {
            clients.start().await;
        }
        outcome.inspect(|()| {
            tracing::info!("restored a snapshot of {} objects", snapshot.object_count())
        })
    }

    async fn replace(
        &self,
        content: Vec<(Arc<str>, Bytes)>,
        revision: u64,
    ) -> Result<(), SnapshotError> {
        let lock = &self.rest.restore_lock;
        let Ok(_no_writes) = tokio::time::timeout(WRITES_TIMEOUT, lock.block_writes()).await else {
            let why = "a write in flight did not end in time; nothing was changed";
            return Err(SnapshotError::Failed(why.into()));
        };

        let store = &self.rest.cache.store;
        let no_requests = lock.begin_restore(store.revision()).await;
        self.rest.extensions.note_restore();
        store.replace(content, revision).await?;
        drop(no_requests);

        self.bootstrap.run_alone().await.map_err(|why| {
            SnapshotError::Failed(format!(
                "restored, but without the server's own objects: {why}"
            ))
        })
    }
}

async fn read_snapshot(body: &mut RequestBody) -> Result<Snapshot, Status> {
    let bytes = body
        .read_up_to(MAX_BYTES)
        .await
        .map_err(|status| match status.code {
            413 => Status::too_large(
                "a running server takes up to 1 GiB; stop it, and restore with --data-dir",
            ),
            _ => status,
        })?;
    Ok(run_blocking(|| Ok(Snapshot::from_bytes(bytes)?)).await?)
}
