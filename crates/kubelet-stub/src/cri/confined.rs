//! Works inside a volume whose containers may be planting links at that very moment.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Component, Path};

use rustix::fs::{
    AtFlags, Dir, FileType, Gid, Mode, OFlags, chownat, fchmod, fchown, fstat, mkdirat, open,
    openat, statat,
};
use rustix::io::Errno;

const UNFOLLOWED: OFlags = OFlags::NOFOLLOW
    .union(OFlags::CLOEXEC)
    .union(OFlags::NONBLOCK);
/// Opens anything, a socket too, without touching it.
const HANDLE: OFlags = UNFOLLOWED.union(OFlags::PATH);
const MAX_DEPTH: usize = 256;

/// Opens a path inside a volume, and tells whether it is a folder. What is missing is made, as
/// folders. Links are followed only as far as they stay inside.
pub(super) fn open_inside(volume: &Path, path: &str) -> io::Result<(OwnedFd, bool)> {
    let outside = || io::Error::other(format!("{path:?} leads outside of the volume"));
    if !Path::new(path)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    {
        return Err(outside());
    }

    let volume = volume.canonicalize()?;
    let whole = volume.join(path);
    let resolve = |start: &Path| {
        Some(
            start
                .canonicalize()
                .ok()?
                .join(whole.strip_prefix(start).ok()?),
        )
    };

    let resolved = whole.ancestors().find_map(resolve).ok_or_else(outside)?;
    // The resolved path has no links, so one that is met now was made since.
    let mut at = open(&volume, HANDLE, Mode::empty())?;

    let mode = Mode::from_raw_mode(fstat(&at)?.st_mode);
    for part in resolved.strip_prefix(&volume).map_err(|_| outside())? {
        match openat(&at, part, HANDLE, Mode::empty()) {
            Err(Errno::NOENT) => {
                mkdirat(&at, part, mode)?;
                at = openat(&at, part, UNFOLLOWED | OFlags::DIRECTORY, Mode::empty())?;
                fchmod(&at, mode)?;
            }
            other => at = other?,
        }
        if kind(&at)? == FileType::Symlink {
            return Err(outside());
        }
    }

    let is_folder = kind(&at)? == FileType::Directory;
    Ok((at, is_folder))
}

/// Lets a group read and write everything in a volume, and own what is made there later.
pub(super) fn share(volume: &Path, group: u32) -> io::Result<()> {
    share_open(
        &open(volume.canonicalize()?, UNFOLLOWED, Mode::empty())?,
        Gid::from_raw(group),
        0,
    )
}

fn share_open(entry: &OwnedFd, group: Gid, depth: usize) -> io::Result<()> {
    let mode = fstat(entry)?.st_mode;
    let is_folder = kind(entry)? == FileType::Directory;
    fchown(entry, None, Some(group))?;

    // As after any change of owner, a program no longer runs as its user or group.
    fchmod(
        entry,
        Mode::from_raw_mode(if is_folder {
            mode | 0o2770
        } else {
            mode & 0o777 | 0o660
        }),
    )?;

    if !is_folder {
        return Ok(());
    }

    if depth == MAX_DEPTH {
        return Err(io::Error::other(format!(
            "the volume is more than {MAX_DEPTH} folders deep"
        )));
    }

    for child in Dir::read_from(entry)? {
        let child = child?;
        let name = child.file_name();
        match FileType::from_raw_mode(statat(entry, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode) {
            _ if name == c"." || name == c".." => {}
            FileType::Directory | FileType::RegularFile => share_open(
                &openat(entry, name, UNFOLLOWED, Mode::empty())?,
                group,
                depth + 1,
            )?,
            _ => chownat(entry, name, None, Some(group), AtFlags::SYMLINK_NOFOLLOW)?,
        }
    }

    Ok(())
}

fn kind(entry: &OwnedFd) -> io::Result<FileType> {
    Ok(FileType::from_raw_mode(fstat(entry)?.st_mode))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{MetadataExt, symlink};

    use super::*;

    #[test]
    fn nothing_outside_the_volume_is_opened_made_or_shared() {
        let folder = tempfile::tempdir().unwrap();
        let volume = folder.path().join("volume");
        let beside = folder.path().join("beside");
        fs::create_dir_all(volume.join("a")).unwrap();
        fs::create_dir(&beside).unwrap();
        fs::write(volume.join("a/file"), "").unwrap();

        for (link, target) in [
            ("in", "a"),
            ("out", "../beside"),
            ("dangling", "../beside/new"),
        ] {
            symlink(target, volume.join(link)).unwrap();
        }

        for (path, want) in [
            ("in/file", Some(false)),
            ("in/new/deep", Some(true)),
            (".", Some(true)),
            ("out", None),
            ("out/new", None),
            ("dangling", None),
            ("dangling/new", None),
            ("a/../../beside", None),
            (&beside.to_string_lossy(), None),
        ] {
            assert_eq!(
                open_inside(&volume, path)
                    .ok()
                    .map(|(_, is_folder)| is_folder),
                want,
                "{path}"
            );
        }

        let before = beside.metadata().unwrap();
        share(&volume, before.gid()).unwrap();
        assert_eq!(
            volume.join("a/new/deep").metadata().unwrap().mode() & 0o2070,
            0o2070
        );

        assert_eq!(
            (
                beside.metadata().unwrap().mode(),
                beside.read_dir().unwrap().count()
            ),
            (before.mode(), 0)
        );
    }
}
