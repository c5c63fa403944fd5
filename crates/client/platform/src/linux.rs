//! Linux's ways.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{
    Pid, Signal, WaitOptions, getpid, set_child_subreaper, set_parent_process_death_signal, waitpid,
};

/// The `si_code` of a signal that no process sent.
const SI_KERNEL: i32 = 0x80;

/// A file that other programs can read until it is dropped. It is on no disk, so not even a killed process leaves it behind.
pub struct TransientFile {
    path: PathBuf,
    _file: File,
}

impl TransientFile {
    /// `name` shows in lists of open files.
    pub fn new(name: &str, text: &str) -> io::Result<Self> {
        let mut file = File::from(memfd_create(name, MemfdFlags::CLOEXEC)?);
        file.write_all(text.as_bytes())?;

        let descriptors = fs::canonicalize("/proc/self/fd").map_err(|error| {
            io::Error::other(format!("a cluster in memory needs /proc: {error}"))
        })?;
        Ok(Self {
            path: descriptors.join(file.as_raw_fd().to_string()),
            _file: file,
        })
    }

    /// Where to read it.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// Starts this very program, even if its file has been replaced meanwhile.
pub fn own_executable() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

/// Makes this process the parent of the orphans among its descendants.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(set_child_subreaper(Some(getpid()))?)
}

/// Lets [`left_running`] find what a command starts. Adopted orphans need no mark.
pub fn mark_descendants(_command: &mut Command, _mark: &str) {}

/// The children that still run. Until a child has been waited for, no other process can have its id.
pub fn left_running(_mark: &str) -> Vec<Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let all = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    all.filter(|pid| matches!(waitpid(Some(*pid), WaitOptions::NOHANG), Ok(None)))
        .collect()
}

/// Sends this process a signal when its parent ends.
pub fn signal_when_orphaned(signal: Signal) -> io::Result<()> {
    Ok(set_parent_process_death_signal(Some(signal))?)
}

/// Whether this process ignores a signal, as under nohup.
pub fn ignores(signal: Signal) -> bool {
    let mask = own_status("SigIgn").and_then(|mask| u64::from_str_radix(&mask, 16).ok());
    mask.is_some_and(|mask| mask & (1 << (signal.as_raw() - 1)) != 0)
}

/// Whether the SIGINT or SIGQUIT with this `si_code` came from a key on the terminal.
pub fn is_from_terminal(code: i32) -> bool {
    code == SI_KERNEL
}

/// This process's group; `None` if its leader is outside this process's namespace.
pub fn own_group() -> Option<i32> {
    own_status("NSpgid")?
        .split_whitespace()
        .last()?
        .parse()
        .ok()
        .filter(|group| *group > 0)
}

fn own_status(field: &str) -> Option<String> {
    let text = fs::read_to_string("/proc/self/status").ok()?;
    text.lines()
        .find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().into()))
}
