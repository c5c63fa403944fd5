//! Where a cluster keeps its store, keys and kubeconfig: in a data folder that it alone holds, or in memory.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use skiff_apiserver::{Backend, KeyPair};
use skiff_pki::{Authority, Credential, Folder, Identity, Purpose};
use skiff_platform::TransientFile;

use crate::error::Error;

/// What the cluster and `skiff up` keep in a data folder.
const OWN_FILES: [&str; 8] = [
    "kubeconfig",
    "kubelet",
    "lock",
    "pki",
    "skiff.log",
    "skiff.pid",
    "store.acknowledged",
    "store.redb",
];

pub(crate) struct DataDir {
    pub(crate) authority: Authority,
    pub(crate) front_proxy: Authority,
    pub(crate) token_key: String,
    folder: Option<Folder>,
    _lock: Option<File>,
    /// Without a folder, the published kubeconfig.
    transient: Option<TransientFile>,
}

impl DataDir {
    pub(crate) fn open(path: Option<&Path>) -> Result<Self, Error> {
        let Some(path) = path else {
            return Ok(Self {
                authority: Authority::create(Purpose::Cluster)?,
                front_proxy: Authority::create(Purpose::FrontProxy)?,
                token_key: skiff_pki::new_key()?,
                folder: None,
                _lock: None,
                transient: None,
            });
        };

        let failed = |error| Error::File(path.into(), error);
        let folder = Folder::open(std::path::absolute(path).map_err(failed)?, None)?;
        let lock = folder.lock_file()?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Locked(path.into()),
            TryLockError::Error(error) => failed(error),
        })?;
        hide_from_git(&folder)?;

        let keys = Folder::open(folder.path().join("pki"), None)?;
        Ok(Self {
            authority: Authority::load_or_create(&keys, Purpose::Cluster)?,
            front_proxy: Authority::load_or_create(&keys, Purpose::FrontProxy)?,
            token_key: skiff_pki::token_key(&keys)?,
            folder: Some(folder),
            _lock: Some(lock),
            transient: None,
        })
    }

    pub(crate) fn backend(&self) -> Backend {
        match &self.folder {
            Some(folder) => Backend::embedded(folder.path()),
            None => Backend::Memory(Default::default()),
        }
    }

    /// Gives a kubeconfig a path. Without a folder it lasts as long as the cluster.
    pub(crate) fn publish(&mut self, kubeconfig: &str) -> Result<PathBuf, Error> {
        if let Some(folder) = &self.folder {
            return Ok(folder.write("kubeconfig", kubeconfig)?);
        }

        let file = TransientFile::new("kubeconfig", kubeconfig).map_err(Error::component)?;
        Ok(self.transient.insert(file).path().into())
    }

    /// With a new client certificate.
    pub(crate) fn kubeconfig(&self, url: &str, user: &Identity) -> Result<String, Error> {
        Ok(self
            .authority
            .kubeconfig(url, &user.name, &self.authority.issue(user)?))
    }
}

/// The folder holds private keys. If it holds other people's files too, git goes on seeing those.
fn hide_from_git(folder: &Folder) -> Result<(), Error> {
    if folder.path().join(".gitignore").exists() {
        return Ok(());
    }

    let entries = folder.path().read_dir();
    let is_all_ours = entries
        .map_err(|error| Error::File(folder.path().into(), error))?
        .flatten()
        .all(|entry| OWN_FILES.iter().any(|name| entry.file_name() == *name));
    let patterns = if is_all_ours {
        "*".into()
    } else {
        format!("/.gitignore\n/{}", OWN_FILES.join("\n/"))
    };

    let text = format!("# skiff keeps private keys here.\n{patterns}\n");
    folder.write(".gitignore", &text)?;
    Ok(())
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
