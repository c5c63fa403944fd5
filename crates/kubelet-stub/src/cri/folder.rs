//! Where a pod's files are on the node, and the mounts among them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use percent_encoding::{NON_ALPHANUMERIC, percent_decode, utf8_percent_encode};

/// All that one pod keeps on the node.
#[derive(Clone)]
pub(super) struct PodFolder(pub(super) PathBuf);

impl PodFolder {
    pub(super) fn new(root: &Path, uid: &str) -> Self {
        Self(root.join("pods").join(file_name(uid)))
    }

    /// Of all pods that have a folder.
    pub(super) fn uids(root: &Path) -> io::Result<Vec<String>> {
        let uid = |entry: fs::DirEntry| percent_decode(entry.file_name().as_bytes()).decode_utf8_lossy().into();
        root.join("pods").read_dir()?.map(|entry| entry.map(uid)).collect()
    }

    /// The volume itself, or a link to it.
    pub(super) fn volume(&self, name: &str) -> PathBuf {
        self.0.join("volumes").join(file_name(name))
    }

    /// Holds what comes from the API, so that no Secret reaches a disk.
    pub(super) fn memory(&self) -> PathBuf {
        self.0.join("memory")
    }

    pub(super) fn sub_path(&self, container: &str, mount: usize) -> PathBuf {
        self.0.join("sub-paths").join(format!("{}.{mount}", file_name(container)))
    }

    pub(super) fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    pub(super) fn log(&self, container: &str, run: u32) -> PathBuf {
        self.logs().join(log_name(container, run))
    }

    pub(super) fn termination_message(&self, container: &str, run: u32) -> PathBuf {
        self.log(container, run).with_extension("message")
    }

    /// Removes nothing through a mount, which might show a folder of the node's.
    pub(super) fn remove(&self) -> io::Result<()> {
        mounts_under(&self.0)?.iter().rev().try_for_each(|mount| unmount(mount))?;
        if let Some(left) = mounts_under(&self.0)?.first() {
            return Err(io::Error::other(format!("{} is still mounted", left.display())));
        }
        unless_missing(fs::remove_dir_all(&self.0))
    }
}

pub(super) fn log_name(container: &str, run: u32) -> String {
    format!("{}.{run}.log", file_name(container))
}

/// Whatever the text, it names one entry of a folder.
pub(super) fn file_name(text: &str) -> String {
    const ESCAPED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-');
    if text.is_empty() { "%".into() } else { utf8_percent_encode(text, ESCAPED).to_string() }
}

pub(super) fn unless_missing(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Whatever the umask.
pub(super) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(mode))
}

pub(super) fn is_mounted(path: &Path) -> io::Result<bool> {
    Ok(mounts_under(path)?.iter().any(|mount| mount == path))
}

/// Unless it is there already. Without a size, it may take half of the node's memory.
pub(super) fn mount_memory(path: &Path, bytes: Option<i64>) -> io::Result<bool> {
    if is_mounted(path)? {
        return Ok(false);
    }
    fs::create_dir_all(path)?;
    let size = bytes.map_or("size=50%".into(), |bytes| format!("size={bytes}"));
    run(Command::new("mount").args(["-t", "tmpfs", "-o", &size, "tmpfs"]).arg(path)).map(|()| true)
}

/// Mounts the very file or folder that is open, whatever its path leads to by now.
pub(super) fn bind(source: std::os::fd::OwnedFd, target: &Path) -> io::Result<()> {
    run(Command::new("mount")
        .args(["--no-canonicalize", "--bind", "/proc/self/fd/0"])
        .arg(target)
        .stdin(Stdio::from(source)))
}

pub(super) fn unmount(path: &Path) -> io::Result<()> {
    run(Command::new("umount").arg("--no-canonicalize").arg(path))
}

fn run(command: &mut Command) -> io::Result<()> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|why| io::Error::other(format!("cannot run {program}: {why}")))?;
    if output.status.success() { Ok(()) } else { Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim())) }
}

/// With the folder itself, and each before those inside it.
fn mounts_under(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let table = fs::read("/proc/self/mountinfo")?;
    let points = table.split(|byte| *byte == b'\n').filter_map(|line| line.split(|byte| *byte == b' ').nth(4));
    let mut found: Vec<_> = points.map(unescape).filter(|point| point.starts_with(folder)).collect();
    found.sort();
    Ok(found)
}

/// The kernel writes a space as `\040`.
fn unescape(escaped: &[u8]) -> PathBuf {
    let mut parts = escaped.split(|byte| *byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        bytes.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
        bytes.extend(rest);
    }
    OsStr::from_bytes(&bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_in_their_folder_and_mount_points_are_read_whole() {
        assert_eq!(["a-1", "..", "/a", ""].map(file_name), ["a-1", "%2E%2E", "%2Fa", "%"]);
        assert_eq!(unescape(br"/a\040b\134c"), Path::new(r"/a b\c"));
    }
}
