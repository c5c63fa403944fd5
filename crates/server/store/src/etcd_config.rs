//! How to reach etcd.

use std::path::PathBuf;
use std::time::Duration;

/// How to reach etcd.
#[derive(Debug, Clone)]
pub struct EtcdConfig {
    /// The members' client URLs. One is used at a time.
    pub endpoints: Vec<String>,
    /// What every key starts with in etcd, such as `/registry`.
    pub prefix: String,
    /// The authority that signed etcd's certificate, in PEM.
    pub ca_file: Option<PathBuf>,
    /// The client certificate, in PEM.
    pub cert_file: Option<PathBuf>,
    /// The client certificate's key, in PEM.
    pub key_file: Option<PathBuf>,
    /// How often etcd's history is compacted. Zero: never.
    pub compaction_interval: Duration,
}

impl EtcdConfig {
    /// What stands before the store's keys in etcd: the prefix, with a slash at each end.
    pub fn key_prefix(&self) -> String {
        match self.prefix.trim_matches('/') {
            "" => "/".to_owned(),
            inner => format!("/{inner}/"),
        }
    }
}
