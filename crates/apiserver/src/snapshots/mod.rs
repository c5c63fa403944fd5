//! Takes a snapshot of a store, and puts one back.

mod draft;
mod file;
mod live;

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use skiff_store::Backend;

pub use self::draft::{Keeping, SnapshotDraft};
pub use self::file::Snapshot;
pub use self::live::Companions;
pub(crate) use self::live::{Restores, serve};
use crate::StartError;
use crate::registry::Registry;
use crate::storage::{self, ObjectCodec, Store};

/// Fewer values are not worth a thread.
const LEAST_SHARE: usize = 200;

/// Why a snapshot was not read, taken or restored, in one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SnapshotError {
    /// The operating system refused.
    #[error("cannot use {path}: {1}", path = .0.display())]
    File(PathBuf, std::io::Error),
    /// The bytes are something else.
    #[error("this is not a skiff snapshot")]
    Foreign,
    /// They fail their checksum.
    #[error("the snapshot is damaged or incomplete")]
    Damaged,
    /// They are from a later release.
    #[error("the snapshot has format version {0} and this skiff reads up to {known}: upgrade skiff", known = file::FORMAT)]
    Newer(u32),
    /// The store holds a value that cannot be read.
    #[error("{0}; pass --skip-unreadable to save the rest")]
    Incomplete(String),
    /// The snapshot holds one, at this key.
    #[error("the snapshot's value at {0:?} cannot be read: {1}; nothing was changed")]
    Unreadable(String, String),
    /// The store is an etcd with keys under its prefix.
    #[error(
        "etcd has keys under this prefix: restore with --etcd-servers and an --etcd-prefix that is empty"
    )]
    Occupied,
    /// The store or the server failed.
    #[error("{0}")]
    Failed(String),
}

impl From<skiff_store::Error> for SnapshotError {
    fn from(error: skiff_store::Error) -> Self {
        match error {
            skiff_store::Error::Exists => Self::Occupied,
            other => Self::Failed(storage::store_failure(other).message),
        }
    }
}

/// What a save does about stored values that cannot be read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IfUnreadable {
    /// It names one and saves nothing.
    Fail,
    /// It leaves them out.
    Skip,
}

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
            Arc::new(Registry::new(skiff_kinds::resources())),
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
        let outcome = outcome.await;
        self.store.close().await;
        outcome
    }

    /// Replaces the store's content, and releases it.
    pub async fn restore(self, snapshot: &Snapshot) -> Result<(), SnapshotError> {
        let outcome = restore(&self.store, &self.codec, snapshot).await;
        self.store.close().await;
        outcome
    }
}

/// Makes a store fit to be served, from `snapshot` if there is one.
pub(crate) async fn begin(
    store: &Store,
    codec: &ObjectCodec,
    snapshot: Option<&Snapshot>,
) -> Result<(), StartError> {
    match snapshot {
        Some(_) if store.revision() > 1 => Err(StartError::NotEmpty),
        Some(snapshot) => Ok(restore(store, codec, snapshot).await?),
        None => Ok(check_whole(store).await?),
    }
}

async fn check_whole(store: &Store) -> Result<(), SnapshotError> {
    if store.is_half_replaced().await? {
        let why =
            "a restore into this etcd prefix has not finished: run `skiff snapshot restore` again";
        return Err(SnapshotError::Failed(why.into()));
    }
    Ok(())
}

/// What the store encrypts is encrypted in the snapshot too.
async fn save(
    store: &Store,
    codec: &ObjectCodec,
    unreadable: IfUnreadable,
) -> Result<Snapshot, SnapshotError> {
    store.barrier().await?;
    let store = store.clone();
    let portable = codec.portable();
    aside(move || {
        let mut all = store.list_everything()?;
        if let Some(why) =
            storage::any_unreadable(&store, "").filter(|_| unreadable == IfUnreadable::Fail)
        {
            return Err(SnapshotError::Incomplete(why));
        }
        all.items.sort_by_key(|entry| entry.revision);
        let sealed = all.items.iter().map(|entry| {
            Ok((
                &entry.key,
                portable.seal_plain(&entry.key, entry.object.value())?,
            ))
        });
        Ok(Snapshot::new(
            all.revision,
            &sealed
                .collect::<Result<Vec<_>, _>>()
                .map_err(SnapshotError::Failed)?,
        ))
    })
    .await
}

async fn restore(
    store: &Store,
    codec: &ObjectCodec,
    snapshot: &Snapshot,
) -> Result<(), SnapshotError> {
    Ok(store
        .replace(prepare(store, codec, snapshot).await?, snapshot.revision)
        .await?)
}

/// Checks every value, on every core, and gives it the form that this store writes.
async fn prepare(
    store: &Store,
    codec: &ObjectCodec,
    snapshot: &Snapshot,
) -> Result<Vec<(Arc<str>, Bytes)>, SnapshotError> {
    let (store, codec, portable, snapshot) = (
        store.clone(),
        codec.clone(),
        codec.portable(),
        snapshot.clone(),
    );
    aside(move || {
        let convert = |key: &str, value: &[u8]| {
            let plain = portable.open_if_sealed(key, Bytes::copy_from_slice(value))?;
            // After a reset, most objects are ones that the cache has decoded already.
            match store
                .get(key)
                .filter(|entry| *entry.object.value() == plain)
            {
                Some(entry) => codec.seal_plain(key, entry.object.value()),
                None => codec.seal_plain(key, codec.decode_plain(key, &plain)?.value()),
            }
        };
        let record = |&(key, value): &(&str, &[u8])| match convert(key, value) {
            Ok(value) => Ok((key.into(), value)),
            Err(why) => Err(SnapshotError::Unreadable(key.into(), why)),
        };
        let records: Vec<_> = snapshot.records().collect();
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        std::thread::scope(|scope| {
            let shares = records.chunks(records.len().div_ceil(cores).max(LEAST_SHARE));
            let workers: Vec<_> = shares
                .map(|share| scope.spawn(move || share.iter().map(record).collect::<Vec<_>>()))
                .collect();
            workers
                .into_iter()
                .flat_map(|it| {
                    it.join()
                        .unwrap_or_else(|why| std::panic::resume_unwind(why))
                })
                .collect()
        })
    })
    .await
}

/// Off the threads that serve requests.
async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, SnapshotError> + Send + 'static,
) -> Result<T, SnapshotError> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|crash| SnapshotError::Failed(crash.to_string()))?
}
