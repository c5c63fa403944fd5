//! Writes the files of a ConfigMap, Secret, downward API or projected volume, so that all change at
//! once.
//!
//! The layout is Kubernetes' own, which programs watch: each name is a link through `..data`,
//! itself a link to a version.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{chown, symlink};
use std::path::{Component, Path};
use std::{fs, io};

use skiff_files::remove_tree;

use super::folder::{set_mode, unless_missing};
use crate::runtime::File;

const DATA: &str = "..data";

/// `group` may read them all.
pub(super) fn write(volume: &Path, files: &[File], group: Option<u32>) -> io::Result<()> {
    let mut tops = files
        .iter()
        .map(|file| top(&file.path))
        .collect::<io::Result<BTreeSet<_>>>()?;
    let mut digest = DefaultHasher::new();
    files.hash(&mut digest);

    let version = format!("..{:016x}", digest.finish());
    if !fs::read_link(volume.join(DATA)).is_ok_and(|current| current == *version) {
        write_version(volume, &version, files, group)?;
    }

    // Older versions go, and the links of names that are no longer wanted.
    for entry in fs::read_dir(volume)? {
        let entry = entry?;
        let name = entry.file_name();
        let is_link = entry.file_type()?.is_symlink();
        if tops.remove(&*name) || name == DATA || name == *version {
            continue;
        }
        // Any other folder is the mount point of another volume.
        if is_link || name.as_encoded_bytes().starts_with(b"..") {
            remove_tree(&entry.path())?;
        }
    }

    tops.into_iter()
        .try_for_each(|top| symlink(Path::new(DATA).join(top), volume.join(top)))
}

/// Writes the files into a folder of their own, and then points `..data` at it in one step.
fn write_version(
    volume: &Path,
    version: &str,
    files: &[File],
    group: Option<u32>,
) -> io::Result<()> {
    let version_folder = volume.join(version);
    remove_tree(&version_folder)?;
    fs::create_dir_all(&version_folder)?;
    [volume, &version_folder]
        .into_iter()
        .try_for_each(|folder| set_mode(folder, 0o755))?;

    for file in files {
        let path = version_folder.join(&file.path);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        path.ancestors()
            .skip(1)
            .take_while(|folder| *folder != version_folder)
            .try_for_each(|folder| set_mode(folder, 0o755))?;
        fs::write(&path, &file.data)?;
        chown(&path, None, group)?;
        set_mode(&path, file.mode & 0o777 | group.map_or(0, |_| 0o440))?;
    }

    let link = volume.join("..data_tmp");
    unless_missing(fs::remove_file(&link))?;
    symlink(version, &link)?;
    fs::rename(link, volume.join(DATA))
}

/// The first part of a path that stays inside the volume and clear of its own entries.
fn top(path: &str) -> io::Result<&OsStr> {
    let mut parts = Path::new(path)
        .components()
        .filter(|part| *part != Component::CurDir);
    match parts.next() {
        Some(Component::Normal(top))
            if !top.as_encoded_bytes().starts_with(b"..")
                && parts.all(|part| matches!(part, Component::Normal(_))) =>
        {
            Ok(top)
        }
        _ => Err(io::Error::other(format!(
            "{path:?} is no path inside a volume"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_replaces_the_last_and_no_path_leaves_the_volume() {
        let folder = tempfile::tempdir().unwrap();
        let volume = folder.path().join("volume");
        let file = |path: &str, data: &str| File {
            path: path.into(),
            mode: 0o644,
            data: data.into(),
        };
        write(&volume, &[file("a", "1"), file("b/c", "2")], None).unwrap();

        write(&volume, &[file("./b/c", "3")], None).unwrap();
        for path in [
            "../x",
            "b/../../x",
            &folder.path().join("x").to_string_lossy(),
            "..data",
            "",
            ".",
        ] {
            assert!(write(&volume, &[file(path, "4")], None).is_err(), "{path}");
        }

        assert_eq!(fs::read_to_string(volume.join("b/c")).unwrap(), "3");
        assert_eq!(
            [&volume, folder.path()].map(|it| it.read_dir().unwrap().count()),
            [3, 1]
        );
    }
}
