//! The data folder: held by one cluster at a time, with the keys that last across restarts.

use std::fs::{File, TryLockError};
use std::path::Path;

use skiff_apiserver::KeyPair;
use skiff_pki::{Authority, Credential, Folder, Identity, Purpose};

use crate::Error;

pub(crate) struct DataFolder {
    pub(crate) files: Folder,
    pub(crate) authority: Authority,
    pub(crate) front_proxy: Authority,
    pub(crate) token_key: String,
    _lock: File,
}

impl DataFolder {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let failed = |error| Error::File(path.into(), error);
        let files = Folder::open(std::path::absolute(path).map_err(failed)?, None)?;
        let lock = files.lock_file()?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Locked(path.into()),
            TryLockError::Error(error) => failed(error),
        })?;
        let keys = Folder::open(files.path().join("pki"), None)?;
        Ok(Self {
            authority: Authority::load_or_create(&keys, Purpose::Cluster)?,
            front_proxy: Authority::load_or_create(&keys, Purpose::FrontProxy)?,
            token_key: skiff_pki::token_key(&keys)?,
            files,
            _lock: lock,
        })
    }

    /// With a new client certificate.
    pub(crate) fn kubeconfig(&self, url: &str, user: &Identity) -> Result<String, Error> {
        Ok(self.authority.kubeconfig(url, &user.name, &self.authority.issue(user)?))
    }
}

pub(crate) fn key_pair(credential: Credential) -> KeyPair {
    KeyPair { certificate_pem: credential.certificate.into(), key_pem: credential.key.into() }
}

impl From<skiff_pki::Error> for Error {
    fn from(error: skiff_pki::Error) -> Self {
        match error {
            skiff_pki::Error::File(path, cause) => Error::File(path, cause),
            skiff_pki::Error::Damaged(path, why) => Error::Certificates(format!("{}: {why}", path.display())),
            skiff_pki::Error::Issue(cause) => Error::Certificates(cause.to_string()),
        }
    }
}

impl From<skiff_controller::BadKey> for Error {
    fn from(error: skiff_controller::BadKey) -> Self {
        Error::Certificates(error.to_string())
    }
}
