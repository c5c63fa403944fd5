//! A snapshot's way to and from a file.

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use bytes::Bytes;
use skiff_meta::time::{self, Timestamp};

use crate::error::SnapshotError;

/// Every object of a cluster at one revision. It has passed its checksum, and is cheap to clone.
#[derive(Clone)]
pub struct Snapshot(pub(crate) skiff_formats::Snapshot);

impl Snapshot {
    /// Where a running apiserver gives and takes one.
    #[doc(hidden)]
    pub const PATH: &str = skiff_formats::Snapshot::PATH;

    /// Checks what [`Self::to_bytes`] gave.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Result<Self, SnapshotError> {
        Ok(Self(skiff_formats::Snapshot::from_bytes(bytes)?))
    }

    /// The content of its file.
    pub fn to_bytes(&self) -> Bytes {
        self.0.to_bytes()
    }

    /// Reads and checks a file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, SnapshotError> {
        let path = path.as_ref();
        let bytes = std::fs::read(path).map_err(|cause| SnapshotError::File(path.into(), cause))?;
        Self::from_bytes(bytes)
    }

    /// Writes a file that only its owner can read. One that is there stays whole until the new one is.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), SnapshotError> {
        let path = path.as_ref();
        replace_file(path, &self.to_bytes())
            .map_err(|cause| SnapshotError::File(path.into(), cause))
    }

    /// The release of Kubernetes that its objects are of.
    pub fn kubernetes_version(&self) -> skiff_release::Version {
        self.0.version()
    }

    /// How many objects it holds.
    pub fn object_count(&self) -> usize {
        self.0.object_count()
    }

    /// The last time at which, by its objects, something happened.
    #[doc(hidden)]
    pub fn latest_time(&self) -> Option<Timestamp> {
        let values = self.0.records().map(|(_, value)| value);
        let times = values.flat_map(|value| {
            times_in(value, br#""creationTimestamp":""#)
                .chain(times_in(value, br#""lastTransitionTime":""#))
        });
        times.max()
    }
}

/// The times that follow `field` in an object's JSON.
fn times_in<'a>(json: &'a [u8], field: &'a [u8]) -> impl Iterator<Item = Timestamp> + 'a {
    memchr::memmem::find_iter(json, field).filter_map(|start| {
        let text = json[start + field.len()..]
            .split(|&byte| byte == b'"')
            .next()?;
        time::parse(std::str::from_utf8(text).ok()?)
    })
}

impl From<skiff_formats::Snapshot> for Snapshot {
    fn from(snapshot: skiff_formats::Snapshot) -> Self {
        Self(snapshot)
    }
}

impl From<Snapshot> for skiff_formats::Snapshot {
    fn from(snapshot: Snapshot) -> Self {
        snapshot.0
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }

    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(".".as_ref());
    let mut temporary = tempfile::Builder::new()
        .prefix(".snapshot-")
        .tempfile_in(folder)?;
    temporary.write_all(bytes)?;
    temporary.as_file().sync_all()?;

    temporary.persist(path)?;
    File::open(folder)?.sync_all()
}
