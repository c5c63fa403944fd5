//! Makes, finds and undoes mounts.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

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
    run(Command::new("mount")
        .args(["-t", "tmpfs", "-o", &size, "tmpfs"])
        .arg(path))
    .map(|()| true)
}

/// Mounts the very file or folder that is open, whatever its path leads to by now.
pub(super) fn bind(source: std::os::fd::OwnedFd, target: &Path) -> io::Result<()> {
    run(Command::new("mount")
        .args(["--no-canonicalize", "--bind", "/proc/self/fd/0"])
        .arg(target)
        .stdin(Stdio::from(source)))
}

/// What is mounted under its source later shows under this bind mount too, but not the other way
/// round.
pub(super) fn make_one_way(path: &Path) -> io::Result<()> {
    run(Command::new("mount").arg("--make-slave").arg(path))?;
    // It starts a new group of peers, which the containers join.
    run(Command::new("mount").arg("--make-shared").arg(path))
}

/// Also the folder itself.
pub(super) fn unmount_under(folder: &Path) -> io::Result<()> {
    mounts_under(folder)?
        .iter()
        .rev()
        .try_for_each(|mount| unmount(mount))
}

pub(super) fn unmount(path: &Path) -> io::Result<()> {
    run(Command::new("umount").arg("--no-canonicalize").arg(path))
}

fn run(command: &mut Command) -> io::Result<()> {
    let program = command.get_program().display().to_string();
    let output = command
        .output()
        .map_err(|why| io::Error::other(format!("cannot run {program}: {why}")))?;
    if output.status.success() {
        Ok(())
    } else {
        Err(io::Error::other(
            String::from_utf8_lossy(&output.stderr).trim(),
        ))
    }
}

/// With the folder itself, and each before those inside it.
fn mounts_under(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let table = fs::read("/proc/self/mountinfo")?;
    let points = table
        .split(|byte| *byte == b'\n')
        .filter_map(|line| line.split(|byte| *byte == b' ').nth(4));
    let mut found: Vec<_> = points
        .map(unescape)
        .filter(|point| point.starts_with(folder))
        .collect();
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
    fn mount_points_are_read_whole() {
        assert_eq!(unescape(br"/a\040b\134c"), Path::new(r"/a b\c"));
    }
}
