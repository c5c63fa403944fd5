//! Locks the data folder, and creates or checks the file in it.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};

use super::acknowledged::{self, Acknowledged};
use super::deferred::DeferredFile;
use crate::{Fsync, OpenError, Revision};

pub(super) const NAME: &str = "store.redb";
/// A new file has this name until it is whole.
const TEMPORARY_NAME: &str = "store.redb.new";
const FORMAT: u64 = 1;
const FORMAT_KEY: &str = "format";
const META: TableDefinition<&str, u64> = TableDefinition::new("meta");
pub(super) const SEGMENTS: TableDefinition<u64, &[u8]> = TableDefinition::new("segments");
/// The watch cache holds every value, so redb needs room only for the pages of one commit.
const PAGE_CACHE: usize = 2 << 20;

pub(super) struct StoreFile {
    pub(super) database: Database,
    pub(super) acknowledged: Acknowledged,
    /// Last, so that it is released after the database has closed.
    _lock: Lock,
}

impl StoreFile {
    /// Opens the file and runs `read` on it, which also gives its revision. An existing file is not written to unless
    /// that succeeds and no acknowledged write is missing.
    pub(super) fn open<T>(
        directory: &Path,
        fsync: Fsync,
        read: impl FnOnce(&Database) -> Result<(T, Revision), OpenError>,
    ) -> Result<(Self, T), OpenError> {
        let lock = Lock::take(directory)?;
        let path = directory.join(NAME);
        let temporary = directory.join(TEMPORARY_NAME);
        let record = directory.join(acknowledged::NAME);

        let is_new = !path.try_exists().map_err(io_error(&path))?;
        if is_new && record.try_exists().map_err(io_error(&record))? {
            // It is about a file that was moved away, and must not outlast a power cut that the new one does.
            std::fs::remove_file(&record).map_err(io_error(&record))?;
            lock.0.sync_all().map_err(io_error(&record))?;
        }

        let file = open_file(if is_new { &temporary } else { &path }, is_new);
        let deferred = file
            .and_then(|file| DeferredFile::new(file, fsync))
            .map_err(io_error(&path))?;
        let database =
            open_database(&deferred, is_new).map_err(|error| open_error(&path, error))?;
        check_format(&database, &path)?;

        let (content, revision) = read(&database)?;
        let acknowledged = Acknowledged::read(&record).map_err(io_error(&record))?;
        if let Some(acknowledged) = acknowledged
            && acknowledged > revision
        {
            return Err(OpenError::LostWrites {
                path,
                record,
                revision,
                acknowledged,
            });
        }

        if is_new {
            deferred.release_at_once().map_err(io_error(&path))?;
            std::fs::rename(&temporary, &path).map_err(io_error(&path))?;
            lock.0.sync_all().map_err(io_error(&path))?;
        } else {
            deferred.release_in_order().map_err(io_error(&path))?;
        }

        let acknowledged = Acknowledged::create(&record, revision).map_err(io_error(&record))?;
        let file = Self {
            database,
            acknowledged,
            _lock: lock,
        };
        Ok((file, content))
    }
}

fn open_file(path: &Path, is_new: bool) -> io::Result<File> {
    OpenOptions::new()
        .read(true)
        .write(true)
        .create(is_new)
        .truncate(is_new)
        .mode(0o600)
        .open(path)
}

fn open_database(file: &DeferredFile, is_new: bool) -> Result<Database, redb::Error> {
    let database = Database::builder()
        .set_cache_size(PAGE_CACHE)
        .set_check_integrity_on_open(true)
        .create_with_backend(file.clone())?;
    if is_new {
        initialize(&database)?;
    }
    Ok(database)
}

fn check_format(database: &Database, path: &Path) -> Result<(), OpenError> {
    let found = format(database).map_err(|error| open_error(path, error))?;
    if found > FORMAT {
        return Err(OpenError::NewerFormat {
            path: path.to_owned(),
            found,
            known: FORMAT,
        });
    }
    Ok(())
}

fn io_error(path: &Path) -> impl Fn(io::Error) -> OpenError {
    |cause| OpenError::Io {
        path: path.to_owned(),
        cause,
    }
}

fn initialize(database: &Database) -> Result<(), redb::Error> {
    let transaction = database.begin_write()?;
    transaction.open_table(META)?.insert(FORMAT_KEY, FORMAT)?;
    transaction.open_table(SEGMENTS)?;
    Ok(transaction.commit()?)
}

fn format(database: &Database) -> Result<u64, redb::Error> {
    let meta = database.begin_read()?.open_table(META)?;
    let version = meta.get(FORMAT_KEY)?.map(|version| version.value());
    version.ok_or_else(|| redb::Error::Corrupted("it has no format version".to_owned()))
}

pub(super) fn open_error(path: &Path, error: redb::Error) -> OpenError {
    match error {
        redb::Error::Io(cause) if cause.raw_os_error().is_some() => OpenError::Io {
            path: path.to_owned(),
            cause,
        },
        other => OpenError::Damaged {
            path: path.to_owned(),
            cause: other.to_string().replace('\n', " "),
        },
    }
}

/// An advisory lock on the folder itself, which the kernel releases if the process dies.
struct Lock(File);

impl Lock {
    fn take(directory: &Path) -> Result<Self, OpenError> {
        let io_error = io_error(directory);
        create_directory(directory).map_err(&io_error)?;
        let folder = File::open(directory).map_err(&io_error)?;
        match folder.try_lock() {
            Ok(()) => Ok(Self(folder)),
            Err(TryLockError::WouldBlock) => Err(OpenError::Locked {
                directory: directory.to_owned(),
            }),
            Err(TryLockError::Error(cause)) => Err(io_error(cause)),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a freshly forked child shares the descriptor.
        let _ = self.0.unlock();
    }
}

/// Creates the folder and its missing parents so that they survive a power cut.
fn create_directory(directory: &Path) -> io::Result<()> {
    let directory = std::path::absolute(directory)?;
    let missing = directory
        .ancestors()
        .take_while(|ancestor| !ancestor.exists())
        .count();
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&directory)?;

    directory
        .ancestors()
        .skip(1)
        .take(missing)
        .try_for_each(|parent| File::open(parent)?.sync_all())
}
