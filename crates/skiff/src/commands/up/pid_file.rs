//! How `skiff down` finds the `skiff up` of a data folder.
//!
//! The number in a file outlives a killed process, and may by then be another's. So `up` holds a POSIX lock on the
//! file, and `down` asks the kernel who the holder is.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::{Flock, FlockType, fcntl_getlk};

const NAME: &str = "skiff.pid";

/// The lock lasts until the file is dropped. The caller must already have the folder to itself.
pub(super) fn hold(data_dir: &Path) -> io::Result<File> {
    let mut file = File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(data_dir.join(NAME))?;

    // A predecessor that has just released the folder may hold it a moment longer.
    fcntl_lock(&file, FlockOperation::LockExclusive)?;
    writeln!(file, "{}", std::process::id())?;
    Ok(file)
}

/// The lock of the `skiff up` that runs there. It has no `pid` if that one is in another container.
pub(crate) fn holder(data_dir: &Path) -> io::Result<Option<Flock>> {
    match File::open(data_dir.join(NAME)) {
        Ok(file) => Ok(fcntl_getlk(file, &FlockType::WriteLock.into())?),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
