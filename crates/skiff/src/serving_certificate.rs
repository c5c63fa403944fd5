//! Finds the apiserver's certificate as kube-apiserver does: by flag, in a folder, or newly made there.

use std::fs::{self, File};
use std::io::Write;
use std::net::IpAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Result, anyhow};
use skiff_apiserver::KeyPair;

use crate::flags::read;

pub(crate) fn from_files(certificate: &Path, key: &Path) -> Result<KeyPair> {
    Ok(KeyPair { certificate_pem: read("tls-cert-file", certificate)?, key_pem: read("tls-private-key-file", key)? })
}

/// `apiserver.crt` and `apiserver.key`, self-signed for loopback and `addresses` if neither exists.
pub(crate) fn from_folder(folder: &Path, addresses: impl Iterator<Item = IpAddr>) -> Result<KeyPair> {
    let (certificate, key) = (folder.join("apiserver.crt"), folder.join("apiserver.key"));
    if !certificate.exists() && !key.exists() {
        let hosts = ["localhost", "127.0.0.1", "::1"]
            .map(String::from)
            .into_iter()
            .chain(addresses.map(|address| address.to_string()));
        let made = rcgen::generate_simple_self_signed(hosts.collect::<Vec<_>>())?;
        let write = || {
            fs::create_dir_all(folder)?;
            File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(&key)?
                .write_all(made.signing_key.serialize_pem().as_bytes())?;
            fs::write(&certificate, made.cert.pem())
        };
        write().map_err(|error| {
            anyhow!("cannot write a certificate to {}: {error}; check --cert-dir", folder.display())
        })?;
    }
    Ok(KeyPair { certificate_pem: read("cert-dir", &certificate)?, key_pem: read("cert-dir", &key)? })
}
