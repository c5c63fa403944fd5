//! A file for redb that keeps writes in memory until it is released.
//!
//! redb writes to any file that it opens, and its read-only mode refuses one that a crash left behind. Holding the
//! writes back lets it recover a file that we may then refuse, without changing a byte.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

use crate::Fsync;

#[derive(Debug, Clone)]
pub(super) struct DeferredFile(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    file: File,
    fsync: Fsync,
    /// `None` once released.
    held: Mutex<Option<Held>>,
}

#[derive(Debug)]
struct Held {
    length_on_disk: u64,
    length: u64,
    steps: Vec<Step>,
}

#[derive(Debug)]
enum Step {
    Write(u64, Vec<u8>),
    Resize(u64),
    Sync,
}

impl DeferredFile {
    pub(super) fn new(file: File, fsync: Fsync) -> io::Result<Self> {
        let length = file.metadata()?.len();
        let held = Held {
            length_on_disk: length,
            length,
            steps: Vec::new(),
        };
        Ok(Self(Arc::new(Shared {
            file,
            fsync,
            held: Mutex::new(Some(held)),
        })))
    }

    /// Carries out the held steps with each of their syncs, which makes a crash midway safe.
    pub(super) fn release_in_order(&self) -> io::Result<()> {
        self.take_steps().try_for_each(|step| self.carry_out(step))
    }

    /// Carries out the held steps with one sync, for a file that nobody will open if this fails.
    pub(super) fn release_at_once(&self) -> io::Result<()> {
        let steps = self.take_steps().filter(|step| !matches!(step, Step::Sync));
        steps
            .chain([Step::Sync])
            .try_for_each(|step| self.carry_out(step))
    }

    fn take_steps(&self) -> impl Iterator<Item = Step> {
        self.0
            .held
            .lock()
            .take()
            .map(|held| held.steps)
            .unwrap_or_default()
            .into_iter()
    }

    fn carry_out(&self, step: Step) -> io::Result<()> {
        match step {
            Step::Write(offset, data) => self.0.file.write_all_at(&data, offset),
            Step::Resize(length) => self.0.file.set_len(length),
            Step::Sync if self.0.fsync == Fsync::Never => Ok(()),
            Step::Sync => self.0.file.sync_data(),
        }
    }
}

impl StorageBackend for DeferredFile {
    fn len(&self) -> Result<u64, BackendError> {
        match &*self.0.held.lock() {
            Some(held) => Ok(held.length),
            None => Ok(self.0.file.metadata()?.len()),
        }
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        match &*self.0.held.lock() {
            Some(held) => Ok(held.read(&self.0.file, offset, out)?),
            None => Ok(self.0.file.read_exact_at(out, offset)?),
        }
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        match &mut *self.0.held.lock() {
            Some(held) => {
                held.length = length;
                held.steps.push(Step::Resize(length));
            }
            None => self.0.file.set_len(length)?,
        }
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        match &mut *self.0.held.lock() {
            Some(held) => held.steps.push(Step::Sync),
            None => self.carry_out(Step::Sync)?,
        }
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        match &mut *self.0.held.lock() {
            Some(held) => held.steps.push(Step::Write(offset, data.to_vec())),
            None => self.0.file.write_all_at(data, offset)?,
        }
        Ok(())
    }
}

impl Held {
    /// Reads the file as it will be after the held steps.
    fn read(&self, file: &File, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let end = offset
            .checked_add(out.len() as u64)
            .filter(|end| *end <= self.length);
        let end = end.ok_or(io::ErrorKind::UnexpectedEof)?;
        let index = |position: u64| (position.clamp(offset, end) - offset) as usize;
        let (on_disk, beyond) = out.split_at_mut(index(self.length_on_disk));
        file.read_exact_at(on_disk, offset)?;
        beyond.fill(0);

        for step in &self.steps {
            match step {
                Step::Write(start, data) => {
                    let overlap = &mut out[index(*start)..index(start + data.len() as u64)];
                    let source = data.iter().skip(offset.saturating_sub(*start) as usize);
                    overlap
                        .iter_mut()
                        .zip(source)
                        .for_each(|(byte, new)| *byte = *new);
                }
                Step::Resize(length) => out[index(*length)..].fill(0),
                Step::Sync => {}
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_is_synced_unless_that_is_switched_off() {
        for (fsync, is_synced) in [(Fsync::Always, true), (Fsync::Never, false)] {
            // This file refuses an fsync, which shows whether one was made.
            let deferred = DeferredFile::new(File::open("/dev/null").unwrap(), fsync).unwrap();
            assert_eq!(deferred.release_at_once().is_err(), is_synced);
            assert_eq!(deferred.sync_data().is_err(), is_synced);
        }
    }
}
