//! Where a cluster keeps its store, keys and kubeconfig: in a data folder that it alone holds, or in memory.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::fs::{MemfdFlags, memfd_create};
use skiff_apiserver::{Backend, KeyPair};
use skiff_pki::{Authority, Credential, Folder, Identity, Purpose};

use crate::error::Error;

pub(crate) struct DataDir {
    pub(crate) authority: Authority,
    pub(crate) front_proxy: Authority,
    pub(crate) token_key: String,
    folder: Option<Folder>,
    /// The folder's lock; without a folder, the kubeconfig.
    held: File,
}

impl DataDir {
    pub(crate) fn open(path: Option<&Path>) -> Result<Self, Error> {
        let Some(path) = path else {
            return Ok(Self {
                authority: Authority::create(Purpose::Cluster)?,
                front_proxy: Authority::create(Purpose::FrontProxy)?,
                token_key: skiff_pki::new_key()?,
                folder: None,
                held: memfd_create("kubeconfig", MemfdFlags::CLOEXEC)
                    .map_err(Error::component)?
                    .into(),
            });
        };

        let failed = |error| Error::File(path.into(), error);
        let folder = Folder::open(std::path::absolute(path).map_err(failed)?, None)?;
        let lock = folder.lock_file()?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Locked(path.into()),
            TryLockError::Error(error) => failed(error),
        })?;

        let keys = Folder::open(folder.path().join("pki"), None)?;
        Ok(Self {
            authority: Authority::load_or_create(&keys, Purpose::Cluster)?,
            front_proxy: Authority::load_or_create(&keys, Purpose::FrontProxy)?,
            token_key: skiff_pki::token_key(&keys)?,
            folder: Some(folder),
            held: lock,
        })
    }

    pub(crate) fn backend(&self) -> Backend {
        match &self.folder {
            Some(folder) => Backend::embedded(folder.path()),
            None => Backend::Memory(Default::default()),
        }
    }

    /// Gives a kubeconfig a path. Without a folder it is on no disk, so that not even a killed test leaves it behind.
    pub(crate) fn publish(&mut self, kubeconfig: &str) -> Result<PathBuf, Error> {
        if let Some(folder) = &self.folder {
            return Ok(folder.write("kubeconfig", kubeconfig)?);
        }

        self.held
            .write_all(kubeconfig.as_bytes())
            .map_err(Error::component)?;
        let descriptors = std::fs::canonicalize("/proc/self/fd").map_err(|error| {
            Error::component(format!("a cluster in memory needs /proc: {error}"))
        })?;
        Ok(descriptors.join(self.held.as_raw_fd().to_string()))
    }

    /// With a new client certificate.
    pub(crate) fn kubeconfig(&self, url: &str, user: &Identity) -> Result<String, Error> {
        Ok(self
            .authority
            .kubeconfig(url, &user.name, &self.authority.issue(user)?))
    }
}

pub(crate) fn key_pair(credential: Credential) -> KeyPair {
    KeyPair {
        certificate_pem: credential.certificate.into(),
        key_pem: credential.key.into(),
    }
}

impl From<skiff_pki::Error> for Error {
    fn from(error: skiff_pki::Error) -> Self {
        match error {
            skiff_pki::Error::File(path, cause) => Error::File(path, cause),
            skiff_pki::Error::Damaged(path, why) => {
                Error::Certificates(format!("{}: {why}", path.display()))
            }
            skiff_pki::Error::Issue(cause) => Error::Certificates(cause.to_string()),
        }
    }
}

impl From<skiff_controller::BadKey> for Error {
    fn from(error: skiff_controller::BadKey) -> Self {
        Error::Certificates(error.to_string())
    }
}
