//! The bytes of a snapshot, and their way to and from a file.

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use bytes::Bytes;
use ring::digest::{SHA256, SHA256_OUTPUT_LEN, digest};
use skiff_store::Revision;

use super::SnapshotError;

const MAGIC: &[u8] = b"skiff snapshot\n\0";
pub(super) const FORMAT: u32 = 1;
/// Leaves room to count on in etcd's signed numbers.
const HIGHEST_REVISION: Revision = 1 << 62;

/// Every object of a cluster at one revision. It has passed its checksum, and is cheap to clone.
#[derive(Clone)]
pub struct Snapshot {
    bytes: Bytes,
    count: usize,
    pub(super) revision: Revision,
    records: Bytes,
}

impl Snapshot {
    /// Where a running apiserver gives and takes one. It names no resource, and is in no discovery document.
    #[doc(hidden)]
    pub const PATH: &str = "/snapshot.skiff/v1";

    /// Takes the keys and values, the least recently written first.
    pub(super) fn new(revision: Revision, records: &[(impl AsRef<str>, Bytes)]) -> Self {
        let mut bytes = [MAGIC, &FORMAT.to_le_bytes(), &revision.to_le_bytes()].concat();
        let start = bytes.len();
        for part in records
            .iter()
            .flat_map(|(key, value)| [key.as_ref().as_bytes(), value])
        {
            // No store takes a value anywhere near 4 GiB.
            bytes.extend_from_slice(&(part.len() as u32).to_le_bytes());
            bytes.extend_from_slice(part);
        }
        let end = bytes.len();
        let checksum = digest(&SHA256, &bytes);
        bytes.extend_from_slice(checksum.as_ref());
        let bytes = Bytes::from(bytes);
        Self {
            records: bytes.slice(start..end),
            count: records.len(),
            revision,
            bytes,
        }
    }

    /// Checks what [`Self::to_bytes`] gave.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Result<Self, SnapshotError> {
        let bytes: Bytes = bytes.into();
        let rest = bytes.strip_prefix(MAGIC).ok_or(SnapshotError::Foreign)?;
        let (format, rest) = rest.split_first_chunk().ok_or(SnapshotError::Damaged)?;
        let format = u32::from_le_bytes(*format);
        if format > FORMAT {
            return Err(SnapshotError::Newer(format));
        }
        let (revision, rest) = rest.split_first_chunk().ok_or(SnapshotError::Damaged)?;
        let (records, checksum) = rest
            .split_last_chunk::<SHA256_OUTPUT_LEN>()
            .ok_or(SnapshotError::Damaged)?;
        let revision = Revision::from_le_bytes(*revision);
        if digest(&SHA256, &bytes[..bytes.len() - checksum.len()]).as_ref() != checksum
            || revision > HIGHEST_REVISION
        {
            return Err(SnapshotError::Damaged);
        }
        let mut rest = records;
        let mut keys = foldhash::HashSet::default();
        while !rest.is_empty() {
            next_record(&mut rest)
                .filter(|(key, _)| keys.insert(*key))
                .ok_or(SnapshotError::Damaged)?;
        }
        Ok(Self {
            count: keys.len(),
            revision,
            records: bytes.slice_ref(records),
            bytes: bytes.clone(),
        })
    }

    /// The content of its file.
    pub fn to_bytes(&self) -> Bytes {
        self.bytes.clone()
    }

    /// Reads and checks a file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, SnapshotError> {
        let path = path.as_ref();
        Self::from_bytes(
            std::fs::read(path).map_err(|cause| SnapshotError::File(path.into(), cause))?,
        )
    }

    /// Writes a file that only its owner can read. One that is there stays whole until the new one is.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), SnapshotError> {
        let path = path.as_ref();
        let write = || {
            if path.metadata().is_ok_and(|found| !found.is_file()) {
                return Err(io::Error::other("it is not a regular file"));
            }
            let folder = path
                .parent()
                .filter(|folder| !folder.as_os_str().is_empty())
                .unwrap_or(".".as_ref());
            let mut draft = tempfile::Builder::new()
                .prefix(".snapshot-")
                .tempfile_in(folder)?;
            draft.write_all(&self.bytes)?;
            draft.as_file().sync_all()?;
            draft.persist(path)?;
            File::open(folder)?.sync_all()
        };
        write().map_err(|cause| SnapshotError::File(path.into(), cause))
    }

    /// How many objects it holds.
    pub fn object_count(&self) -> usize {
        self.count
    }

    pub(super) fn records(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let mut rest = &self.records[..];
        std::iter::from_fn(move || next_record(&mut rest))
    }
}

/// It may hold Secrets.
impl fmt::Debug for Snapshot {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Snapshot")
            .field("revision", &self.revision)
            .field("objects", &self.count)
            .finish()
    }
}

fn next_record<'b>(rest: &mut &'b [u8]) -> Option<(&'b str, &'b [u8])> {
    let mut part = || {
        let length = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
        rest.split_off(..length as usize)
    };
    Some((std::str::from_utf8(part()?).ok()?, part()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_changed_bit_or_cut_is_noticed() {
        let records = [
            ("pods/default/a", Bytes::from("one")),
            ("minions/b", Bytes::new()),
        ];
        let bytes = Snapshot::new(7, &records).to_bytes().to_vec();
        let read = Snapshot::from_bytes(bytes.clone()).unwrap();
        assert_eq!(
            read.records().collect::<Vec<_>>(),
            [("pods/default/a", &b"one"[..]), ("minions/b", b"")]
        );
        for place in 0..bytes.len() {
            assert!(
                Snapshot::from_bytes(bytes[..place].to_vec()).is_err(),
                "cut at {place}"
            );
            for bit in 0..8 {
                let mut changed = bytes.clone();
                changed[place] ^= 1 << bit;
                assert!(
                    Snapshot::from_bytes(changed).is_err(),
                    "bit {bit} of byte {place}"
                );
            }
        }
        let twice = Snapshot::new(7, &[records[0].clone(), records[0].clone()]);
        for senseless in [twice, Snapshot::new(Revision::MAX, &records)] {
            assert!(matches!(
                Snapshot::from_bytes(senseless.to_bytes()),
                Err(SnapshotError::Damaged)
            ));
        }
    }
}
