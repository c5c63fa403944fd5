//! The bytes of a snapshot: a magic text, the format's number, a revision, the keys and values, and a SHA-256 of all that.
//!
//! Numbers are little-endian. Each key and each value follows its length in four bytes.

use std::fmt;

use bytes::Bytes;
use ring::digest::{SHA256, SHA256_OUTPUT_LEN, digest};
use skiff_release::{Release, UnknownVersion, Version};

use crate::header::{RELEASE_KEY, release_value, stored_version};

const MAGIC: &[u8] = b"skiff snapshot\n\0";
const FORMAT: u32 = 1;
/// Leaves room to count on in etcd's signed numbers.
const HIGHEST_REVISION: u64 = 1 << 62;

/// Why bytes are not a snapshot that can be read.
#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    /// They are something else.
    #[error("this is not a skiff snapshot")]
    Foreign,
    /// They fail their checksum.
    #[error("the snapshot is damaged or incomplete")]
    Damaged,
    /// They are from a later release.
    #[error(
        "the snapshot has format version {0} and this skiff reads up to {FORMAT}: upgrade skiff"
    )]
    Newer(u32),
    /// They are of a Kubernetes that only a later skiff plays.
    #[error("{0}: upgrade skiff")]
    Kubernetes(#[from] UnknownVersion),
}

/// What a save does about stored values that cannot be read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IfUnreadable {
    /// It names one and saves nothing.
    Fail,
    /// It leaves them out.
    Skip,
}

/// Every object of a cluster at one revision. It has passed its checksum, and is cheap to clone.
#[derive(Clone)]
pub struct Snapshot {
    bytes: Bytes,
    count: usize,
    version: Version,
    revision: u64,
    records: Bytes,
}

impl Snapshot {
    /// Where a running apiserver gives and takes one. It names no resource, and is in no discovery document.
    pub const PATH: &str = "/snapshot.skiff/v1";

    /// Takes the keys and values, the least recently written first.
    pub fn new(version: Version, revision: u64, records: &[(impl AsRef<str>, Bytes)]) -> Self {
        let mut bytes = [MAGIC, &FORMAT.to_le_bytes(), &revision.to_le_bytes()].concat();
        let start = bytes.len();

        let header = release_value(Release::of(version));
        let header = header.iter().map(|value| (RELEASE_KEY, value));
        let objects = records.iter().map(|(key, value)| (key.as_ref(), value));
        for part in header
            .chain(objects)
            .flat_map(|(key, value)| [key.as_bytes(), value])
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
            version,
            revision,
            bytes,
        }
    }

    /// Checks what [`Self::to_bytes`] gave.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Result<Self, FormatError> {
        let bytes: Bytes = bytes.into();
        let rest = bytes.strip_prefix(MAGIC).ok_or(FormatError::Foreign)?;
        let (format, rest) = rest.split_first_chunk().ok_or(FormatError::Damaged)?;
        let format = u32::from_le_bytes(*format);
        if format > FORMAT {
            return Err(FormatError::Newer(format));
        }

        let (revision, rest) = rest.split_first_chunk().ok_or(FormatError::Damaged)?;
        let (records, checksum) = rest
            .split_last_chunk::<SHA256_OUTPUT_LEN>()
            .ok_or(FormatError::Damaged)?;
        let revision = u64::from_le_bytes(*revision);
        if digest(&SHA256, &bytes[..bytes.len() - checksum.len()]).as_ref() != checksum
            || revision > HIGHEST_REVISION
        {
            return Err(FormatError::Damaged);
        }

        let mut rest = records;
        let mut keys = foldhash::HashSet::default();
        let mut header = None;
        while !rest.is_empty() {
            match next_record(&mut rest) {
                Some((RELEASE_KEY, value)) => header = Some(value),
                Some((key, _)) if keys.insert(key) => {}
                _ => return Err(FormatError::Damaged),
            }
        }

        Ok(Self {
            count: keys.len(),
            version: stored_version(header)?,
            revision,
            records: bytes.slice_ref(records),
            bytes: bytes.clone(),
        })
    }

    /// The content of its file.
    pub fn to_bytes(&self) -> Bytes {
        self.bytes.clone()
    }

    /// How many objects it holds.
    pub fn object_count(&self) -> usize {
        self.count
    }

    /// The release of Kubernetes that its objects are of.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The revision of the store that it was taken from, or 0.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The keys and values of its objects, the least recently written first.
    pub fn records(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let mut rest = &self.records[..];
        std::iter::from_fn(move || next_record(&mut rest)).filter(|(key, _)| *key != RELEASE_KEY)
    }
}

/// It may hold Secrets.
impl fmt::Debug for Snapshot {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Snapshot")
            .field("kubernetes", &self.version)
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
        let bytes = Snapshot::new(Version::V1_36, 7, &records)
            .to_bytes()
            .to_vec();
        let read = Snapshot::from_bytes(bytes.clone()).unwrap();
        assert_eq!((read.version(), read.object_count()), (Version::V1_36, 2));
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

        let twice = Snapshot::new(Version::V1_36, 7, &[records[0].clone(), records[0].clone()]);
        for senseless in [twice, Snapshot::new(Version::V1_36, u64::MAX, &records)] {
            assert!(matches!(
                Snapshot::from_bytes(senseless.to_bytes()),
                Err(FormatError::Damaged)
            ));
        }
    }
}
