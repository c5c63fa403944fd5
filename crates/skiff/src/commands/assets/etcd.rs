//! The `etcd` entry: it answers health checks, and tells the `kube-apiserver` entry how to keep its store.

use std::ffi::OsStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use bytes::Bytes;
use http::request::Parts;
use http::{Response, StatusCode, Uri};
use skiff_apiserver::Fsync;
use skiff_callout::{Credentials, Endpoint};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::flags::boolean;
use crate::plain_http::{self, Answer};

/// Answers with one of the two lines below, and then the data folder.
const STORE_PATH: &str = "/skiff/v1/store";
const FSYNC: &[u8] = b"fsync\n";
const NO_FSYNC: &[u8] = b"no-fsync\n";
/// Some launchers start the apiserver without waiting for etcd.
const START_PATIENCE: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The folder in which the kube-apiserver entry keeps skiff's embedded store.
    #[arg(long, default_value = "default.etcd", value_name = "DIR")]
    data_dir: PathBuf,
    /// Where it answers. Only this machine has a use for that, so 0.0.0.0 stands for loopback.
    #[arg(long, value_delimiter = ',', default_value = "http://localhost:2379", value_parser = address, value_name = "URLS")]
    listen_client_urls: Vec<(String, u16)>,
    /// Do not wait for the disk. Writes still survive kill -9, but a power cut may damage the store.
    #[arg(long, action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", value_parser = boolean, value_name = "BOOL")]
    unsafe_no_fsync: bool,
}

pub(crate) async fn run(
    flags: Flags,
    stop: CancellationToken,
    accepted: impl FnOnce(),
) -> Result<()> {
    let folder = std::path::absolute(&flags.data_dir)?;
    ensure!(
        !folder.join("member").exists(),
        "{} holds a real etcd's data; choose another --data-dir",
        folder.display()
    );
    skiff_pki::Folder::open(&folder, None)?;

    let fsync = if flags.unsafe_no_fsync {
        NO_FSYNC
    } else {
        FSYNC
    };
    let store = Bytes::from([fsync, folder.as_os_str().as_bytes()].concat());
    let mut ports = JoinSet::new();
    for (host, port) in flags.listen_client_urls {
        let bound = TcpListener::bind((host.as_str(), port)).await;
        let listener = bound.map_err(|error| {
            anyhow!("cannot listen on {host}:{port}: {error}; choose another port")
        })?;
        let store = store.clone();
        let handler = move |request: Parts| -> Answer {
            Box::pin(std::future::ready(answer(request.uri.path(), &store)))
        };
        ports.spawn(plain_http::serve(listener, Arc::new(handler)));
    }

    accepted();
    tracing::info!(
        "standing in for etcd; the apiserver will keep its objects in {}",
        folder.display()
    );
    stop.cancelled().await;
    Ok(())
}

fn answer(path: &str, store: &Bytes) -> Response<Bytes> {
    let (code, body) = match path {
        "/health" => (StatusCode::OK, r#"{"health":"true"}"#.into()),
        STORE_PATH => (StatusCode::OK, store.clone()),
        _ => (
            StatusCode::NOT_FOUND,
            "this is skiff's stand-in for etcd, and serves none of etcd's API\n".into(),
        ),
    };
    let mut response = Response::new(body);
    *response.status_mut() = code;
    response
}

/// What the entry at `url` was told about its data. `None` if that is no entry on this machine, and so a real etcd.
pub(super) async fn store_of(url: &str) -> Option<(PathBuf, Fsync)> {
    let (host, port) = address(url).ok()?;
    if host != "localhost"
        && !host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
    {
        return None;
    }
    let host = if host.contains(':') {
        format!("[{host}]")
    } else {
        host
    };
    let endpoint = Endpoint::new(
        &format!("http://{host}:{port}{STORE_PATH}"),
        &Credentials::default(),
    )
    .ok()?;

    let start = Instant::now();
    loop {
        match endpoint.get(START_PATIENCE).await {
            Ok(answer) => return parse_store(&answer),
            Err(skiff_callout::Error::Transport(_)) if start.elapsed() < START_PATIENCE => {}
            Err(_) => return None,
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

fn parse_store(answer: &[u8]) -> Option<(PathBuf, Fsync)> {
    [(FSYNC, Fsync::Always), (NO_FSYNC, Fsync::Never)]
        .into_iter()
        .find_map(|(line, fsync)| {
            Some((OsStr::from_bytes(answer.strip_prefix(line)?).into(), fsync))
        })
}

fn address(url: &str) -> Result<(String, u16), &'static str> {
    let url = url
        .parse::<Uri>()
        .ok()
        .filter(|url| url.scheme_str() == Some("http"));
    let parts = url.as_ref().and_then(|url| url.host().zip(url.port_u16()));
    let (host, port) = parts.ok_or("write http://HOST:PORT; this stand-in for etcd has no TLS")?;
    let host = match host.trim_matches(['[', ']']) {
        "0.0.0.0" => Ipv4Addr::LOCALHOST.to_string(),
        "::" => Ipv6Addr::LOCALHOST.to_string(),
        host => host.into(),
    };
    Ok((host, port))
}
