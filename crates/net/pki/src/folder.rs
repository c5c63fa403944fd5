//! A folder whose files only their owner can read.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use crate::Error;

/// A user and a group, by number.
pub type Owner = (u32, u32);

/// Files in it have mode 0600.
pub struct Folder {
    path: PathBuf,
    owner: Option<Owner>,
}

impl Folder {
    /// Makes it, with mode 0700, if it is missing. With an `owner`, the folder and what is written belong to that one.
    pub fn open(path: impl Into<PathBuf>, owner: Option<Owner>) -> Result<Self, Error> {
        let folder = Self {
            path: path.into(),
            owner,
        };
        let made = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder.path);
        made.and_then(|()| folder.hand_over(&folder.path))
            .map_err(|error| Error::File(folder.path.clone(), error))?;
        Ok(folder)
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A file to lock, so that one process at a time uses the folder.
    pub fn lock_file(&self) -> Result<File, Error> {
        let path = self.path.join("lock");
        File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(&path)
            .map_err(|error| Error::File(path, error))
    }

    pub(crate) fn read(&self, name: &str) -> Result<Option<String>, Error> {
        match fs::read(self.path.join(name)) {
            Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).into_owned())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::File(self.path.join(name), error)),
        }
    }

    /// Replaces the file whole, so that neither a reader nor a crash meets half of it. The same text is not written again.
    pub fn write(&self, name: &str, text: &str) -> Result<PathBuf, Error> {
        let path = self.path.join(name);
        let draft = self.path.join(format!("{name}.new"));
        let is_there = self.read(name)?.is_some_and(|old| old == text);

        let write = || {
            if is_there {
                fs::set_permissions(&path, Permissions::from_mode(0o600))?;
                return self.hand_over(&path);
            }

            // A draft that was left behind may have any mode.
            let _ = fs::remove_file(&draft);
            let mut file = File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(&draft)?;
            file.write_all(text.as_bytes())?;
            file.sync_data()?;
            self.hand_over(&draft)?;
            fs::rename(&draft, &path)
        };

        write().map_err(|error| Error::File(path.clone(), error))?;
        Ok(path)
    }

    fn hand_over(&self, path: &Path) -> io::Result<()> {
        self.owner
            .map_or(Ok(()), |(user, group)| chown(path, Some(user), Some(group)))
    }
}
