//! Finds a server's certificate as kube-apiserver does: by flag, in a folder, or newly made there.

use std::fs::{self, File};
use std::io::Write;
use std::net::IpAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Result, anyhow};
use skiff_serving::{Certificate, KeyPair};

use crate::flags::read;

pub(crate) fn from_files(certificate: &Path, key: &Path) -> Result<Certificate> {
    followed([
        ("tls-cert-file", certificate),
        ("tls-private-key-file", key),
    ])
}

/// `apiserver.crt` and `apiserver.key`, which are made if neither exists.
pub(crate) fn from_folder(
    folder: &Path,
    addresses: impl Iterator<Item = IpAddr>,
) -> Result<Certificate> {
    let certificate = folder.join("apiserver.crt");
    let key = folder.join("apiserver.key");

    if !certificate.exists() && !key.exists() {
        let made = self_signed(addresses)?;
        let write = || {
            fs::create_dir_all(folder)?;
            File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(&key)?
                .write_all(&made.key_pem)?;
            fs::write(&certificate, made.certificate_pem)
        };
        write().map_err(|error| {
            anyhow!(
                "cannot write a certificate to {}: {error}; check --cert-dir",
                folder.display()
            )
        })?;
    }

    followed([("cert-dir", &certificate), ("cert-dir", &key)])
}

/// For loopback and `addresses`.
pub(crate) fn self_signed(addresses: impl Iterator<Item = IpAddr>) -> Result<KeyPair> {
    let hosts = ["localhost", "127.0.0.1", "::1"]
        .map(String::from)
        .into_iter()
        .chain(addresses.map(|it| it.to_string()));

    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    let certificate =
        rcgen::CertificateParams::new(hosts.collect::<Vec<_>>())?.self_signed(&key)?;
    Ok(KeyPair {
        certificate_pem: certificate.pem().into(),
        key_pem: key.serialize_pem().into(),
    })
}

/// Each file comes with the flag that names it.
fn followed([certificate, key]: [(&str, &Path); 2]) -> Result<Certificate> {
    let pair = KeyPair {
        certificate_pem: read(certificate.0, certificate.1)?,
        key_pem: read(key.0, key.1)?,
    };
    Ok(Certificate {
        pair,
        files: Some([certificate.1.into(), key.1.into()]),
    })
}
