//! The flags that name a store, for `apiserver` and `snapshot`.

use std::path::PathBuf;
use std::time::Duration;

use skiff_apiserver::{Backend, EtcdConfig};

const USUAL_PREFIX: &str = "/registry";

#[derive(clap::Args)]
#[group(id = "store")]
pub(crate) struct Flags {
    /// The folder of the embedded store.
    #[arg(long, conflicts_with_all = ["etcd_servers", "etcd_cafile", "etcd_certfile", "etcd_keyfile"], value_name = "DIR")]
    pub(crate) data_dir: Option<PathBuf>,
    /// The etcd members to store in, in place of --data-dir.
    #[arg(long, value_delimiter = ',', value_name = "URLS")]
    etcd_servers: Vec<String>,
    /// What all keys in etcd start with.
    #[arg(long, default_value = USUAL_PREFIX, value_name = "PREFIX")]
    etcd_prefix: String,
    /// The authority that signed etcd's certificate.
    #[arg(long, value_name = "FILE")]
    etcd_cafile: Option<PathBuf>,
    /// The client certificate for etcd.
    #[arg(long, value_name = "FILE")]
    etcd_certfile: Option<PathBuf>,
    /// Its private key.
    #[arg(long, value_name = "FILE")]
    etcd_keyfile: Option<PathBuf>,
    /// An EncryptionConfiguration: which resources are stored encrypted, and with which keys.
    #[arg(long, value_name = "FILE")]
    pub(crate) encryption_provider_config: Option<PathBuf>,
}

impl Flags {
    /// Whether those that only say more about a store are all left out.
    pub(crate) fn is_unused(&self) -> bool {
        let files = [
            &self.etcd_cafile,
            &self.etcd_certfile,
            &self.etcd_keyfile,
            &self.encryption_provider_config,
        ];
        files.iter().all(|file| file.is_none()) && self.etcd_prefix == USUAL_PREFIX
    }

    /// `None` if they name none.
    pub(crate) fn backend(&self, compaction_interval: Duration) -> Option<Backend> {
        if let Some(directory) = self.data_dir.clone() {
            return Some(Backend::embedded(directory));
        }
        (!self.etcd_servers.is_empty()).then(|| {
            Backend::Etcd(EtcdConfig {
                endpoints: self.etcd_servers.clone(),
                prefix: self.etcd_prefix.clone(),
                ca_file: self.etcd_cafile.clone(),
                cert_file: self.etcd_certfile.clone(),
                key_file: self.etcd_keyfile.clone(),
                compaction_interval,
            })
        })
    }
}
