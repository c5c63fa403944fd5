//! Removes a folder without following a link or entering a mount.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags, openat, unlinkat};
use rustix::io::Errno;

/// A folder that is being emptied.
struct Level {
    name: CString,
    folder: OwnedFd,
    remaining: Vec<CString>,
}

/// Removes all that it can, and fails with the first thing that it cannot. A path that is missing is no error.
///
/// Unlike `std::fs::remove_dir_all`, it leaves a mount and what is in it alone: those are somebody else's files.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    let mut failure = None;
    // A stack instead of recursion, since a container decides how deep its volume is.
    let mut levels: Vec<Level> = Vec::new();
    let mut next = Some(CString::new(path.as_os_str().as_bytes())?);

    loop {
        let outcome = match next {
            Some(name) => {
                remove_or_open(innermost(&levels), name).map(|level| levels.extend(level))
            }
            None => match levels.pop() {
                Some(emptied) => unlinkat(innermost(&levels), &emptied.name, AtFlags::REMOVEDIR),
                None => break,
            },
        };
        failure = failure.or(outcome.err().filter(|error| *error != Errno::NOENT));
        next = levels.last_mut().and_then(|level| level.remaining.pop());
    }

    match failure {
        None => Ok(()),
        Some(Errno::BUSY) => Err(io::Error::other(format!(
            "something is still mounted in {}",
            path.display()
        ))),
        Some(error) => Err(error.into()),
    }
}

fn innermost(levels: &[Level]) -> BorrowedFd<'_> {
    levels.last().map_or(CWD, |level| level.folder.as_fd())
}

/// Opens a folder that has to be emptied first.
fn remove_or_open(parent: BorrowedFd, name: CString) -> Result<Option<Level>, Errno> {
    // The kernel says "busy" of a mount point before it says "not empty", also of a bind mount on the same device.
    match unlinkat(parent, &name, AtFlags::REMOVEDIR) {
        Err(Errno::NOTEMPTY | Errno::EXIST) => {}
        Err(Errno::NOTDIR) => return unlinkat(parent, &name, AtFlags::empty()).map(|()| None),
        other => return other.map(|()| None),
    }

    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder = openat(parent, &name, flags, Mode::empty())?;
    let entries = Dir::read_from(&folder)?.map(|entry| Ok(entry?.file_name().to_owned()));
    let mut remaining = entries.collect::<Result<Vec<_>, Errno>>()?;
    remaining.retain(|name| !matches!(name.to_bytes(), b"." | b".."));
    Ok(Some(Level {
        name,
        folder,
        remaining,
    }))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_tree_goes_but_not_what_its_links_lead_to() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        fs::create_dir_all(path("tree/a/b/empty")).unwrap();
        fs::create_dir(path("kept")).unwrap();
        fs::write(path("tree/a/b/file"), "").unwrap();
        fs::write(path("kept/file"), "").unwrap();
        std::os::unix::fs::symlink(path("kept"), path("tree/a/link")).unwrap();

        remove_tree(&path("tree")).unwrap();
        remove_tree(&path("tree")).unwrap();

        assert!(!path("tree").exists());
        assert!(path("kept/file").exists());
    }
}
