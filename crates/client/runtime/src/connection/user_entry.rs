//! Reads and changes a user's auth-provider in the kubeconfig file that defines it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use kube::config::{AuthProviderConfig, Kubeconfig};

use crate::ClientConfig;
use crate::connection::kubeconfig::read_as_written;

const LOCK_ATTEMPTS: u32 = 100;
const LOCK_PAUSE: Duration = Duration::from_millis(20);

pub(crate) struct UserEntry {
    path: PathBuf,
    name: String,
    /// As the file had them when the entry was found.
    pub(crate) provider_settings: HashMap<String, String>,
}

impl UserEntry {
    /// In the first file that has it. `None` if the configuration came from no file.
    pub(crate) fn find(config: &ClientConfig) -> Result<Option<Self>, String> {
        for path in &config.files {
            if let Some(provider) = provider_of(&mut read_as_written(path)?, &config.user_name) {
                let provider_settings = provider.config.clone();
                return Ok(Some(Self {
                    path: path.clone(),
                    name: config.user_name.clone(),
                    provider_settings,
                }));
            }
        }
        Ok(None)
    }

    /// To be asked before a refresh token is spent.
    pub(crate) fn check_writable(&self) -> Result<(), String> {
        File::options()
            .write(true)
            .open(&self.path)
            .map(drop)
            .map_err(|why| self.cannot_save(why))
    }

    /// Like kubectl, it writes the file anew, without its comments.
    pub(crate) async fn save_provider_settings(
        &self,
        news: HashMap<String, String>,
    ) -> Result<(), String> {
        let _lock = Lock::take(&self.path).await;

        let mut kubeconfig = read_as_written(&self.path)?;
        let provider = provider_of(&mut kubeconfig, &self.name)
            .ok_or_else(|| self.cannot_save("the user is gone"))?;
        provider.config.extend(news);

        let text = serde_saphyr::to_string(&kubeconfig).map_err(|why| self.cannot_save(why))?;
        overwrite(&self.path, &text).map_err(|why| self.cannot_save(why))
    }

    fn cannot_save(&self, why: impl std::fmt::Display) -> String {
        format!("cannot save new tokens in {}: {why}", self.path.display())
    }
}

fn provider_of<'k>(
    kubeconfig: &'k mut Kubeconfig,
    user: &str,
) -> Option<&'k mut AuthProviderConfig> {
    kubeconfig
        .auth_infos
        .iter_mut()
        .find(|it| it.name == user)?
        .auth_info
        .as_mut()?
        .auth_provider
        .as_mut()
}

/// In place, so that a link, a mount, the owner and the mode all stay.
fn overwrite(path: &Path, text: &str) -> io::Result<()> {
    let mut file = File::options().write(true).open(path)?;
    file.write_all(text.as_bytes())?;
    file.set_len(text.len() as u64)?;
    file.sync_all()
}

/// The file `NAME.lock`, which kubectl makes while it changes `NAME`.
struct Lock(PathBuf);

impl Lock {
    /// `None` if it cannot be had, such as after a crash of its holder. A token is then saved all the same.
    async fn take(kubeconfig: &Path) -> Option<Self> {
        let mut path = kubeconfig.as_os_str().to_owned();
        path.push(".lock");

        for _ in 0..LOCK_ATTEMPTS {
            match File::create_new(&path) {
                Ok(_) => return Some(Self(path.into())),
                Err(why) if why.kind() == ErrorKind::AlreadyExists => {
                    tokio::time::sleep(LOCK_PAUSE).await
                }
                Err(_) => break,
            }
        }
        None
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
