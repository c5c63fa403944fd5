//! Turns the configuration into one lazily connected client for each endpoint.

use std::path::Path;
use std::time::Duration;

use etcd_client::{Certificate, Client, ConnectOptions, Identity, TlsOptions};

use super::failure;
use crate::EtcdConfig;
use crate::OpenError;

/// etcd hangs up on clients that ping more often than every five seconds.
const PING_INTERVAL: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(5);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Endpoint {
    pub(super) url: String,
    pub(super) client: Client,
}

pub(super) async fn endpoints(config: &EtcdConfig) -> Result<Vec<Endpoint>, OpenError> {
    if config.endpoints.is_empty() {
        return Err(OpenError::EtcdConfig(
            "--etcd-servers is empty: give a URL such as http://127.0.0.1:2379".into(),
        ));
    }

    let tls = tls(config)?;
    let mut endpoints = Vec::new();
    for url in &config.endpoints {
        let refuse = |advice: &str| {
            OpenError::EtcdConfig(format!("cannot use the etcd endpoint {url:?}: {advice}"))
        };
        let mut options = ConnectOptions::new()
            .with_require_leader(true)
            .with_connect_timeout(CONNECT_TIMEOUT)
            .with_keep_alive(PING_INTERVAL, PING_TIMEOUT)
            .with_keep_alive_while_idle(false);

        match (url.split_once("://").map(|(scheme, _)| scheme), &tls) {
            (Some("https") | None, Some(tls)) if config.ca_file.is_some() => {
                options = options.with_tls(tls.clone())
            }
            (Some("https"), _) | (None, Some(_)) => return Err(refuse("TLS needs --etcd-cafile")),
            (Some("http"), Some(_)) => {
                return Err(refuse("use https://, or leave out the --etcd-*file flags"));
            }
            (Some("http") | None, None) => {}
            (Some(_), _) => return Err(refuse("start it with http:// or https://")),
        }

        let client = Client::connect([url], Some(options))
            .await
            .map_err(|error| {
                refuse(&format!(
                    "{}; check --etcd-servers and the --etcd-*file flags",
                    failure::describe(&error)
                ))
            })?;

        endpoints.push(Endpoint {
            url: url.clone(),
            client,
        });
    }
    Ok(endpoints)
}

fn tls(config: &EtcdConfig) -> Result<Option<TlsOptions>, OpenError> {
    let mut tls = None;
    if let Some(ca_file) = &config.ca_file {
        let authority = Certificate::from_pem(read_pem("--etcd-cafile", ca_file, "CERTIFICATE")?);
        tls = Some(TlsOptions::new().ca_certificate(authority));
    }

    match (&config.cert_file, &config.key_file) {
        (Some(cert_file), Some(key_file)) => {
            let certificate = read_pem("--etcd-certfile", cert_file, "CERTIFICATE")?;
            let key = read_pem("--etcd-keyfile", key_file, "PRIVATE KEY")?;
            Ok(Some(
                tls.unwrap_or_default()
                    .identity(Identity::from_pem(certificate, key)),
            ))
        }
        (None, None) => Ok(tls),
        _ => Err(OpenError::EtcdConfig(
            "give both --etcd-certfile and --etcd-keyfile, or neither".into(),
        )),
    }
}

fn read_pem(flag: &str, path: &Path, label: &str) -> Result<String, OpenError> {
    let refuse = |cause: &dyn std::fmt::Display| {
        OpenError::EtcdConfig(format!(
            "cannot use {}: {cause}; give {flag} a PEM file with a {label}",
            path.display()
        ))
    };
    let text = std::fs::read_to_string(path).map_err(|cause| refuse(&cause))?;
    if !text.contains(&format!("{label}-----")) {
        return Err(refuse(&"it holds something else"));
    }
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
