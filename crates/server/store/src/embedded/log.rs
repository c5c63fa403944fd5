//! The store as a log of segments in one redb table: appended to at one end, cleaned at the other.
//!
//! A group of writes is a row or two at the end of the table, whatever its keys, so it dirties few pages.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use redb::{ReadableDatabase, ReadableTable, Table, WriteTransaction};
use skiff_chance::{HashMap, HashSet};

use super::file::{self, SEGMENTS, StoreFile};
use super::segment::{self, RecordRef, SegmentWriter};
use crate::driver::{CacheWriter, Content, Load, Outcome, Record, Replacement, Write, Writers};
use crate::{Fsync, Header, OpenError, Revision};

/// The log is cleaned while it is longer than one and a half times its live records, plus this.
const SLACK_BYTES: usize = 1 << 20;
/// A commit cleans up to this many times the bytes that it adds or frees, so that cleaning outpaces writing.
const CLEANING_PACE: usize = 4;

pub(super) struct Log {
    file: StoreFile,
    index: Index,
}

/// What the log holds, without the values.
#[derive(Default)]
struct Index {
    live: HashMap<Arc<str>, Live>,
    revision: Revision,
    next_segment: u64,
    live_bytes: usize,
    log_bytes: usize,
}

struct Live {
    revision: Revision,
    size: usize,
}

impl Log {
    /// Opens the file and loads it into `feed`.
    pub(super) fn open(
        directory: &Path,
        fsync: Fsync,
        feed: &dyn CacheWriter,
    ) -> Result<Self, OpenError> {
        let mut load = feed.load(Writers::ThisServer);
        let (file, index) = StoreFile::open(directory, fsync, |database| {
            let unusable = |error| file::open_error(&directory.join(file::NAME), error);
            feed.open(read_header(database, feed.header_key()).map_err(unusable)?)?;

            let index = Index::read(database, &mut *load).map_err(unusable)?;
            let revision = index.revision;
            Ok((index, revision))
        })?;
        load.finish(index.revision);
        Ok(Self { file, index })
    }

    /// Decides each write in turn and makes those that pass durable. After an error the log must not be used.
    pub(super) fn commit(
        &mut self,
        writes: Vec<Write>,
    ) -> Result<(Vec<Record>, Vec<Outcome>), redb::Error> {
        let live_before = self.index.live_bytes;
        let mut records = Vec::with_capacity(writes.len());
        let outcomes = writes
            .into_iter()
            .map(|write| self.index.decide(write, &mut records))
            .collect();
        if records.is_empty() {
            return Ok((records, outcomes));
        }
        crate::sparse::shrink_if_sparse(&mut self.index.live);

        let mut writer = SegmentWriter::new(self.index.revision);
        records
            .iter()
            .for_each(|record| writer.push(record_ref(record)));
        let added: usize = writer.segments.iter().map(Vec::len).sum();
        let freed = live_before.saturating_sub(self.index.live_bytes);

        let transaction = self.file.database.begin_write()?;
        let mut table = transaction.open_table(SEGMENTS)?;
        self.index
            .clean(&mut table, (added + freed) * CLEANING_PACE, &mut writer)?;
        self.index.append(&mut table, writer)?;
        drop(table);
        self.finish(transaction)?;
        Ok((records, outcomes))
    }

    /// Starts the log anew, in one transaction. After an error it must not be used.
    pub(super) fn replace(
        &mut self,
        content: Content,
        above: Revision,
    ) -> Result<Replacement, redb::Error> {
        let new = Replacement::after(self.index.revision.max(above), content);
        let mut writer = SegmentWriter::with_empty_segment(new.revision);
        self.index = Index {
            revision: new.revision,
            ..Index::default()
        };

        for (key, revision, value) in &new.entries {
            let record = RecordRef {
                key,
                revision: *revision,
                value: Some(value),
            };
            self.index.live.insert(
                key.clone(),
                Live {
                    revision: *revision,
                    size: record.size(),
                },
            );
            self.index.live_bytes += record.size();
            writer.push(record);
        }

        let transaction = self.file.database.begin_write()?;
        transaction.delete_table(SEGMENTS)?;
        self.index
            .append(&mut transaction.open_table(SEGMENTS)?, writer)?;
        self.finish(transaction)?;
        Ok(new)
    }

    fn finish(&self, transaction: WriteTransaction) -> Result<(), redb::Error> {
        transaction.commit()?;
        Ok(self.file.acknowledged.write(self.index.revision)?)
    }
}

/// Reads the log backwards, until it meets `key`.
fn read_header(database: &redb::Database, key: &str) -> Result<Header, redb::Error> {
    let mut header = Header {
        entry: None,
        revision: 1,
        is_empty: true,
    };

    let table = database.begin_read()?.open_table(SEGMENTS)?;
    for row in table.iter()?.rev() {
        let (_, segment) = row?;
        let (counter, records) = parse(segment.value())?;
        header.revision = header.revision.max(counter);
        header.is_empty &= records.is_empty();

        if let Some(record) = records.iter().rfind(|record| record.key == key) {
            let value = record.value.map(Bytes::copy_from_slice);
            header.entry = value.map(|value| (record.revision, value));
            break;
        }
    }
    Ok(header)
}

impl Index {
    fn append(
        &mut self,
        table: &mut Table<u64, &[u8]>,
        writer: SegmentWriter,
    ) -> Result<(), redb::Error> {
        for segment in writer.segments {
            table.insert(self.next_segment, segment.as_slice())?;
            self.next_segment += 1;
            self.log_bytes += segment.len();
        }
        Ok(())
    }

    /// Reads the log backwards, so that the first record of a key is its latest and nothing else is decoded.
    fn read(database: &redb::Database, load: &mut dyn Load) -> Result<Self, redb::Error> {
        let mut index = Self {
            revision: 1,
            ..Self::default()
        };
        let mut deleted: HashSet<Box<str>> = HashSet::default();
        let table = database.begin_read()?.open_table(SEGMENTS)?;

        for row in table.iter()?.rev() {
            let (number, segment) = row?;
            let (counter, records) = parse(segment.value())?;
            index.revision = index.revision.max(counter);
            index.next_segment = index.next_segment.max(number.value().saturating_add(1));
            index.log_bytes += segment.value().len();

            for record in records.into_iter().rev() {
                if index.live.contains_key(record.key) || deleted.contains(record.key) {
                    continue;
                }

                let Some(value) = record.value else {
                    deleted.insert(record.key.into());
                    continue;
                };

                let key: Arc<str> = record.key.into();
                index.live.insert(
                    key.clone(),
                    Live {
                        revision: record.revision,
                        size: record.size(),
                    },
                );
                index.live_bytes += record.size();
                load.add(key, record.revision, Bytes::copy_from_slice(value));
            }
        }
        Ok(index)
    }

    fn decide(&mut self, write: Write, records: &mut Vec<Record>) -> Outcome {
        if let Some(refusal) = write.refusal(self.revision, |key| {
            self.live.get(key).map(|live| live.revision)
        }) {
            return refusal;
        }

        self.revision += 1;
        let record = Record {
            key: write.key,
            revision: self.revision,
            value: write.value,
        };

        let old = if record.value.is_some() {
            let size = record_ref(&record).size();
            self.live_bytes += size;
            self.live.insert(
                record.key.clone(),
                Live {
                    revision: self.revision,
                    size,
                },
            )
        } else {
            self.live.remove(&record.key)
        };

        self.live_bytes -= old.map_or(0, |old| old.size);
        records.push(record);
        Outcome::Written(self.revision)
    }

    /// Drops the oldest segments and packs their live records again.
    /// A deletion can go with its segment, because whatever it deleted came before it.
    fn clean(
        &mut self,
        table: &mut Table<u64, &[u8]>,
        budget: usize,
        writer: &mut SegmentWriter,
    ) -> Result<(), redb::Error> {
        let mut excess = self
            .log_bytes
            .saturating_sub(self.live_bytes + self.live_bytes / 2 + SLACK_BYTES);
        let mut budget = budget;

        while excess > 0 && budget > 0 {
            let Some((_, segment)) = table.pop_first()? else {
                break;
            };

            let mut dropped = segment.value().len();
            self.log_bytes -= dropped;
            budget = budget.saturating_sub(dropped);

            for record in parse(segment.value())?.1 {
                if self
                    .live
                    .get(record.key)
                    .is_some_and(|live| live.revision == record.revision)
                {
                    dropped -= record.size();
                    writer.push(record);
                }
            }
            excess = excess.saturating_sub(dropped);
        }
        Ok(())
    }
}

fn record_ref(record: &Record) -> RecordRef<'_> {
    RecordRef {
        key: &record.key,
        revision: record.revision,
        value: record.value.as_deref(),
    }
}

fn parse(segment: &[u8]) -> Result<(Revision, Vec<RecordRef<'_>>), redb::Error> {
    segment::parse(segment)
        .ok_or_else(|| redb::Error::Corrupted("a segment is malformed".to_owned()))
}
