//! Snapshots of a running server: who may ask, and how requests are kept from meeting half a restore.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use futures::future::BoxFuture;
use http::Method;
use skiff_auth::{Attributes, Explain, Selectors, Target, User};
use skiff_meta::{GroupResource, Status};
use skiff_store::Backend;
use tokio::sync::{Mutex, RwLock, RwLockReadGuard};

use super::{IfUnreadable, Snapshot, SnapshotError};
use crate::api::Api;
use crate::storage::ObjectCodec;
use crate::web::reply::{self, Response};
use crate::web::{Head, RequestBody};
use crate::{Config, upkeep};

/// As much as skiff's clients read.
const MAX_BYTES: usize = 1 << 30;
/// How long a restore waits for the writes in flight, and holds up new ones meanwhile.
const PATIENCE: Duration = Duration::from_secs(5);

/// Clients in the server's own process. They sit out a restore, so that none acts on what it knew before.
pub trait Companions: Send + Sync {
    /// Returns once they have ended.
    fn stop(&self) -> BoxFuture<'_, ()>;

    /// Starts them afresh.
    fn start(&self) -> BoxFuture<'_, ()>;
}

pub(crate) struct Restores {
    pub(crate) companions: OnceLock<Weak<dyn Companions>>,
    codec: ObjectCodec,
    client_ca_pem: Option<Vec<u8>>,
    is_on_etcd: bool,
    /// One save or restore at a time.
    turn: Mutex<()>,
    /// Shared by the writes in flight, so that none is checked against one state and stored in the other.
    writes: RwLock<()>,
    /// Taken while the cache changes over, which it does a collection at a time.
    door: RwLock<()>,
}

impl Restores {
    pub(crate) fn new(codec: ObjectCodec, config: &Config) -> Self {
        Self {
            companions: OnceLock::new(),
            codec,
            client_ca_pem: config.client_ca_pem.clone(),
            is_on_etcd: matches!(config.store, Backend::Etcd(_)),
            turn: Mutex::default(),
            writes: RwLock::default(),
            door: RwLock::default(),
        }
    }

    /// Returns when the cache shows one state.
    pub(crate) async fn wait_out(&self) {
        drop(self.door.read().await);
    }

    /// While a write keeps what this returns, no restore begins.
    pub(crate) async fn hold_off(&self) -> RwLockReadGuard<'_, ()> {
        self.writes.read().await
    }
}

/// Roles that grant every URL are common, and must not hand out every Secret. So this also takes every right to
/// every resource.
pub(crate) async fn serve(
    api: &Arc<Api>,
    user: &User,
    head: &Head<'_>,
    body: &mut RequestBody,
) -> Result<Response, Status> {
    let target = Target::object(GroupResource("*", "*"), "", "");
    let everything = Attributes {
        user,
        verb: "*",
        target,
    };
    api.authorizer
        .decide(&everything, &Selectors::default(), Explain::Refusals)
        .await
        .enforce(&everything)?;
    match head.parts.method {
        Method::GET => {
            let skips = head.query.flag("skipUnreadable") == Some(true);
            let snapshot = save_live(
                api,
                if skips {
                    IfUnreadable::Skip
                } else {
                    IfUnreadable::Fail
                },
            )
            .await?;
            Ok(reply::bytes(
                200,
                "application/octet-stream",
                snapshot.to_bytes(),
            ))
        }
        Method::PUT => {
            let bytes = body
                .read_up_to(MAX_BYTES)
                .await
                .map_err(|status| match status.code {
                    413 => Status::too_large(
                        "a running server takes up to 1 GiB; stop it, and restore with --data-dir",
                    ),
                    _ => status,
                })?;
            restore_live(api, super::aside(|| Snapshot::from_bytes(bytes)).await?).await?;
            Ok(reply::text(200, "restored\n"))
        }
        _ => Err(reply::method_not_allowed()),
    }
}

async fn save_live(api: &Api, unreadable: IfUnreadable) -> Result<Snapshot, SnapshotError> {
    let _turn = api.restores.turn.lock().await;
    super::save(&api.store, &api.restores.codec, unreadable).await
}

/// It runs to its end even if the caller gives up, and so never leaves the companions stopped.
async fn restore_live(api: &Arc<Api>, snapshot: Snapshot) -> Result<(), SnapshotError> {
    if api.restores.is_on_etcd {
        return Err(SnapshotError::Occupied);
    }
    let api = api.clone();
    let restore = tokio::spawn(async move {
        let _turn = api.restores.turn.lock().await;
        let content = super::prepare(&api.store, &api.restores.codec, &snapshot).await?;
        let companions = api.restores.companions.get().and_then(Weak::upgrade);
        if let Some(companions) = &companions {
            companions.stop().await;
        }
        if let Some(faults) = &api.faults {
            faults.clear_for_restore();
        }
        let outcome = async {
            let busy = |_| {
                SnapshotError::Failed(
                    "a write in flight did not end in time; nothing was changed".into(),
                )
            };
            let _writes = tokio::time::timeout(PATIENCE, api.restores.writes.write())
                .await
                .map_err(busy)?;
            let door = api.restores.door.write().await;
            api.extensions.begin_era();
            api.store.replace(content, snapshot.revision).await?;
            drop(door);
            let completed =
                upkeep::complete_alone(&api, api.restores.client_ca_pem.as_deref()).await;
            completed.map_err(|why| {
                SnapshotError::Failed(format!(
                    "restored, but without the server's own objects: {why}"
                ))
            })
        };
        let outcome = outcome.await;
        if let Some(companions) = &companions {
            companions.start().await;
        }
        outcome.inspect(|()| {
            tracing::info!("restored a snapshot of {} objects", snapshot.object_count())
        })
    });
    restore
        .await
        .map_err(|crash| SnapshotError::Failed(crash.to_string()))?
}

impl From<SnapshotError> for Status {
    fn from(error: SnapshotError) -> Self {
        match error {
            SnapshotError::Occupied => Status::new(409, "Conflict", error),
            SnapshotError::Failed(_) | SnapshotError::Incomplete(_) => {
                Status::new(500, "InternalError", error)
            }
            _ => Status::bad_request(error),
        }
    }
}
