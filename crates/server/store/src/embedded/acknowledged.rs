//! A small file beside the store that holds the last revision that was acknowledged.
//!
//! After a crash, redb goes back one commit if the last one fails its checksums. That is right for a commit that the
//! crash tore and wrong for one that was damaged later, and only this record tells the two apart. It is written once a
//! commit is durable and before anyone hears of it. It needs no fsync of its own: a power cut can leave it behind the
//! store, which is harmless, but never ahead.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use crate::Revision;

pub(super) const NAME: &str = "store.acknowledged";

pub(super) struct Acknowledged(File);

impl Acknowledged {
    /// `None` if there is no whole record: the folder may be from a release without one, or have lost power as it got one.
    pub(super) fn read(path: &Path) -> io::Result<Option<Revision>> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read?,
        };
        let revision = bytes.first_chunk().copied().map(Revision::from_le_bytes);
        Ok(revision.filter(|revision| encode(*revision).as_flattened() == bytes))
    }

    /// Starts the record anew at `revision`, which must be durable.
    pub(super) fn create(path: &Path, revision: Revision) -> io::Result<Self> {
        let file = OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(path)?;
        let record = Self(file);
        record.write(revision)?;
        record.0.set_len(size_of_val(&encode(revision)) as u64)?;
        Ok(record)
    }

    pub(super) fn write(&self, revision: Revision) -> io::Result<()> {
        self.0.write_all_at(encode(revision).as_flattened(), 0)
    }
}

/// The revision, then its complement as a check.
fn encode(revision: Revision) -> [[u8; 8]; 2] {
    [revision.to_le_bytes(), (!revision).to_le_bytes()]
}
