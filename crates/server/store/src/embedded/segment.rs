//! The bytes of one row of the log.
//!
//! A segment is the store's revision counter, then records. A record is its revision, the lengths of its key and
//! its value, then both. Revisions take eight bytes and lengths four, little-endian.

use crate::Revision;

/// Stands for the value's length in the record of a deletion.
const DELETED: u32 = u32::MAX;
const RECORD_HEADER: usize = 16;
/// redb rounds a row up to a power of two, so a full segment stays just under one.
const MAX_SEGMENT_BYTES: usize = 64 * 1024 - 64;

#[derive(Clone, Copy)]
pub(super) struct RecordRef<'a> {
    pub(super) key: &'a str,
    pub(super) revision: Revision,
    pub(super) value: Option<&'a [u8]>,
}

impl RecordRef<'_> {
    pub(super) fn size(&self) -> usize {
        RECORD_HEADER + self.key.len() + self.value.map_or(0, <[u8]>::len)
    }
}

/// The revision counter and the records, or `None` if the bytes are not a segment.
pub(super) fn parse(segment: &[u8]) -> Option<(Revision, Vec<RecordRef<'_>>)> {
    let (counter, mut rest) = segment.split_first_chunk()?;
    let mut records = Vec::new();
    while !rest.is_empty() {
        let revision = Revision::from_le_bytes(rest.split_off(..8)?.try_into().ok()?);
        let key_length = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
        let value_length = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
        let key = std::str::from_utf8(rest.split_off(..key_length as usize)?).ok()?;
        let value = if value_length == DELETED {
            None
        } else {
            Some(rest.split_off(..value_length as usize)?)
        };

        records.push(RecordRef {
            key,
            revision,
            value,
        });
    }
    Some((Revision::from_le_bytes(*counter), records))
}

/// Packs the records of one commit.
pub(super) struct SegmentWriter {
    counter: Revision,
    pub(super) segments: Vec<Vec<u8>>,
}

impl SegmentWriter {
    pub(super) fn new(counter: Revision) -> Self {
        Self {
            counter,
            segments: Vec::new(),
        }
    }

    /// With one segment even if it gets no record, so that the counter is kept.
    pub(super) fn with_empty_segment(counter: Revision) -> Self {
        Self {
            counter,
            segments: vec![counter.to_le_bytes().into()],
        }
    }

    pub(super) fn push(&mut self, record: RecordRef<'_>) {
        let mut segment = self
            .segments
            .pop_if(|last| last.len() + record.size() <= MAX_SEGMENT_BYTES)
            .unwrap_or_else(|| {
                let mut fresh = Vec::with_capacity(MAX_SEGMENT_BYTES);
                fresh.extend_from_slice(&self.counter.to_le_bytes());
                fresh
            });

        // The limit on a write keeps both lengths far below `DELETED`.
        segment.extend_from_slice(&record.revision.to_le_bytes());
        segment.extend_from_slice(&(record.key.len() as u32).to_le_bytes());
        segment.extend_from_slice(
            &record
                .value
                .map_or(DELETED, |value| value.len() as u32)
                .to_le_bytes(),
        );
        segment.extend_from_slice(record.key.as_bytes());
        segment.extend_from_slice(record.value.unwrap_or_default());
        self.segments.push(segment);
    }
}
