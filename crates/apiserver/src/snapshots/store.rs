//! Takes a snapshot of a store, and puts one back.

use std::num::NonZero;
use std::sync::Arc;

use bytes::Bytes;
use skiff_formats::{IfUnreadable, RELEASE_KEY, Snapshot, release_value};

use crate::error::{SnapshotError, StartError};
use crate::storage::{self, ObjectCodec, Store};

/// Fewer values are not worth a thread.
const MIN_VALUES_PER_THREAD: usize = 200;

/// Makes a store fit to be served, from `snapshot` if there is one.
pub(crate) async fn initialize_store(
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

pub(super) async fn check_whole(store: &Store) -> Result<(), SnapshotError> {
    if store.is_half_replaced().await? {
        let why =
            "a restore into this etcd prefix has not finished: run `skiff snapshot restore` again";
        return Err(SnapshotError::Failed(why.into()));
    }
    Ok(())
}

/// What the store encrypts is encrypted in the snapshot too.
pub(super) async fn save(
    store: &Store,
    codec: &ObjectCodec,
    unreadable: IfUnreadable,
) -> Result<Snapshot, SnapshotError> {
    store.barrier().await?;
    let store = store.clone();
    let portable = codec.portable();
    run_blocking(move || {
        let mut all = store.list_everything()?;
        if let Some(why) =
            storage::any_unreadable(&store, "").filter(|_| unreadable == IfUnreadable::Fail)
        {
            return Err(SnapshotError::Incomplete(why));
        }

        all.items.sort_by_key(|entry| entry.revision);
        let mut records = Vec::with_capacity(all.items.len());
        for entry in &all.items {
            let value = portable.encrypt(&entry.key, entry.object.value());
            records.push((&entry.key, value.map_err(SnapshotError::Failed)?));
        }
        Ok(Snapshot::new(
            portable.layout().release().version(),
            all.revision,
            &records,
        ))
    })
    .await
}

pub(super) async fn restore(
    store: &Store,
    codec: &ObjectCodec,
    snapshot: &Snapshot,
) -> Result<(), SnapshotError> {
    Ok(store
        .replace(prepare(store, codec, snapshot).await?, snapshot.revision())
        .await?)
}

/// Checks every value, on every core, and gives it the form that this store writes.
pub(super) async fn prepare(
    store: &Store,
    codec: &ObjectCodec,
    snapshot: &Snapshot,
) -> Result<Vec<(Arc<str>, Bytes)>, SnapshotError> {
    let release = codec.layout().release();
    if snapshot.version() > release.version() {
        return Err(SnapshotError::LaterKubernetes {
            snapshot: snapshot.version(),
            cluster: release.version(),
        });
    }

    let store = store.clone();
    let codec = codec.clone();
    let portable = codec.portable();
    let snapshot = snapshot.clone();

    run_blocking(move || {
        let convert = |key: &str, value: &[u8]| {
            let plain = portable.decrypt_if_encrypted(key, Bytes::copy_from_slice(value))?;
            // After a reset, most objects are ones that the cache has decoded already.
            match store
                .get(key)
                .filter(|entry| *entry.object.value() == plain)
            {
                Some(entry) => codec.encrypt(key, entry.object.value()),
                None => codec.encrypt(key, codec.decode_plain(key, &plain)?.value()),
            }
        };

        let records: Vec<_> = snapshot.records().collect();
        let converted = map_in_parallel(&records, |&(key, value)| match convert(key, value) {
            Ok(value) => Ok((key.into(), value)),
            Err(why) => Err(SnapshotError::Unreadable(key.into(), why)),
        });

        let header = release_value(release).map(|value| Ok((RELEASE_KEY.into(), value)));
        header.into_iter().chain(converted).collect()
    })
    .await
}

fn map_in_parallel<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let shares = items.chunks(items.len().div_ceil(cores).max(MIN_VALUES_PER_THREAD));

    std::thread::scope(|scope| {
        let workers: Vec<_> = shares
            .map(|share| scope.spawn(|| share.iter().map(&work).collect::<Vec<_>>()))
            .collect();
        let results = workers.into_iter().map(|worker| worker.join());
        results
            .flat_map(|share| share.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

/// Off the threads that serve requests.
pub(super) async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, SnapshotError> + Send + 'static,
) -> Result<T, SnapshotError> {
    skiff_clock::blocking(work)
        .await
        .map_err(|crash| SnapshotError::Failed(crash.to_string()))?
}

impl From<skiff_store::Error> for SnapshotError {
    fn from(error: skiff_store::Error) -> Self {
        match error {
            skiff_store::Error::Exists => Self::Occupied,
            other => Self::Failed(storage::store_error_to_status(other).message),
        }
    }
}
