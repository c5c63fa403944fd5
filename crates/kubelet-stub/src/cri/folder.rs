//! Where a pod's files are on the node.
//!
//! Users remove `--root-dir` with `rm -rf`, which enters mounts. So a mount that can show their
//! files is never made there, but under `/run`.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use percent_encoding::{NON_ALPHANUMERIC, percent_decode, utf8_percent_encode};
use skiff_files::remove_tree;

use super::mounts::unmount_under;

const MOUNTS: &str = "/run/skiff/mounts";

/// The two folders of one kubelet, without links.
pub(super) struct NodeFolders {
    pub(super) root: PathBuf,
    mounts: PathBuf,
}

/// All that one pod keeps on the node.
#[derive(Clone)]
pub(super) struct PodFolder {
    pub(super) files: PathBuf,
    mounts: PathBuf,
}

impl NodeFolders {
    pub(super) fn open(root: &Path) -> io::Result<Self> {
        let root = root.canonicalize()?;

        // Named after the root, so that a restarted kubelet finds it again and no two kubelets
        // share one.
        let digest = ring::digest::digest(&ring::digest::SHA256, root.as_os_str().as_bytes());
        let name: String = digest
            .as_ref()
            .iter()
            .take(8)
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let mounts = Path::new(MOUNTS).join(name);

        let made = fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&mounts);

        made.map_err(|why| io::Error::other(format!("cannot make {}: {why}", mounts.display())))?;

        Ok(Self {
            root,
            mounts: mounts.canonicalize()?,
        })
    }

    pub(super) fn pod(&self, uid: &str) -> PodFolder {
        let name = file_name(uid);
        PodFolder {
            files: self.root.join("pods").join(&name),
            mounts: self.mounts.join(name),
        }
    }

    /// Of all pods that have a folder. One that has both is named twice.
    pub(super) fn uids(&self) -> io::Result<Vec<String>> {
        let uid = |entry: fs::DirEntry| {
            percent_decode(entry.file_name().as_bytes())
                .decode_utf8_lossy()
                .into()
        };
        let entries = self
            .root
            .join("pods")
            .read_dir()?
            .chain(self.mounts.read_dir()?);
        entries.map(|entry| entry.map(uid)).collect()
    }

    /// Undoes the `subPath` mounts that an earlier kubelet has left. Running containers have their
    /// own.
    pub(super) fn release_sub_paths(&self) -> io::Result<()> {
        for uid in self.uids()? {
            let pod = self.pod(&uid);
            // skiff 0.1.0 kept them among the pod's files.
            for folder in [pod.files.join("sub-paths"), pod.mounts.join("sub-paths")] {
                if let Err(why) = unmount_and_remove(&folder) {
                    tracing::warn!("cannot undo the mounts in {}: {why}", folder.display());
                }
            }
        }
        Ok(())
    }
}

impl PodFolder {
    /// The volume itself, or a link to it.
    pub(super) fn volume(&self, name: &str) -> PathBuf {
        self.files.join("volumes").join(file_name(name))
    }

    /// Holds what comes from the API, so that no Secret reaches a disk.
    pub(super) fn memory(&self) -> PathBuf {
        self.files.join("memory")
    }

    /// Holds a mount for each `subPath` of a container, while that starts.
    pub(super) fn sub_paths(&self, container: &str) -> PathBuf {
        self.mounts.join("sub-paths").join(file_name(container))
    }

    /// A second way to a volume, which takes the mounts that containers make in it.
    pub(super) fn propagating(&self, volume: &str) -> PathBuf {
        self.mounts.join("propagating").join(file_name(volume))
    }

    pub(super) fn logs(&self) -> PathBuf {
        self.files.join("logs")
    }

    pub(super) fn log(&self, container: &str, run: u32) -> PathBuf {
        self.logs().join(log_name(container, run))
    }

    pub(super) fn termination_message(&self, container: &str, run: u32) -> PathBuf {
        self.log(container, run).with_extension("message")
    }

    pub(super) fn remove(&self) -> io::Result<()> {
        unmount_and_remove(&self.mounts)?;
        unmount_and_remove(&self.files)
    }
}

pub(super) fn unmount_and_remove(folder: &Path) -> io::Result<()> {
    unmount_under(folder)?;
    remove_tree(folder)
}

pub(super) fn log_name(container: &str, run: u32) -> String {
    format!("{}.{run}.log", file_name(container))
}

/// Whatever the text, it names one entry of a folder.
pub(super) fn file_name(text: &str) -> String {
    const ESCAPED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-');
    if text.is_empty() {
        "%".into()
    } else {
        utf8_percent_encode(text, ESCAPED).to_string()
    }
}

pub(super) fn unless_missing(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| {
        if error.kind() == io::ErrorKind::NotFound {
            Ok(())
        } else {
            Err(error)
        }
    })
}

/// Whatever the umask.
pub(super) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(mode))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_in_their_folder() {
        assert_eq!(
            ["a-1", "..", "/a", ""].map(file_name),
            ["a-1", "%2E%2E", "%2Fa", "%"]
        );
    }
}
