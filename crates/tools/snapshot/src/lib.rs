//! Snapshots over the network: saves and restores a running skiff, and imports any other cluster.

mod import;
mod source;
mod twin;

use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request};
use serde_json::Value;
use skiff_formats::{FormatError, IfUnreadable, Snapshot};
use skiff_runtime::{ApiError, Connection};

pub use crate::import::{Import, SecretValues, import};

/// Longer than a server takes by default to give up by itself.
const PATIENCE: Duration = Duration::from_secs(300);

/// Why a cluster was not saved, restored or imported, in one line.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A request failed.
    #[error(transparent)]
    Api(#[from] ApiError),
    /// The server is not skiff's.
    #[error(
        "the kubeconfig names a cluster that is not skiff's; `skiff snapshot import` copies any cluster"
    )]
    NotSkiff,
    /// What it sent is no whole snapshot.
    #[error(transparent)]
    Snapshot(#[from] FormatError),
    /// Every list was refused.
    #[error("the kubeconfig's user can list nothing")]
    NothingReadable,
}

/// Takes a snapshot of a running skiff.
pub async fn save(connection: &Connection, unreadable: IfUnreadable) -> Result<Snapshot, Error> {
    check_is_skiff(connection).await?;
    let url = format!(
        "{}?skipUnreadable={}",
        Snapshot::PATH,
        unreadable == IfUnreadable::Skip
    );
    Ok(Snapshot::from_bytes(
        call(connection, Method::GET, &url, Bytes::new()).await?,
    )?)
}

/// Replaces all that a running skiff holds.
pub async fn restore(connection: &Connection, snapshot: &Snapshot) -> Result<(), Error> {
    check_is_skiff(connection).await?;
    Ok(
        call(connection, Method::PUT, Snapshot::PATH, snapshot.to_bytes())
            .await
            .map(drop)?,
    )
}

/// A snapshot's Secrets are not sent to whatever cluster the current context happens to name.
async fn check_is_skiff(connection: &Connection) -> Result<(), Error> {
    let version = call(connection, Method::GET, "/version", Bytes::new()).await?;
    let version: Value = serde_json::from_slice(&version).map_err(ApiError::from)?;
    version["compiler"]
        .as_str()
        .filter(|compiler| compiler.starts_with("skiff"))
        .map(drop)
        .ok_or(Error::NotSkiff)
}

async fn call(
    connection: &Connection,
    method: Method,
    url: &str,
    body: Bytes,
) -> Result<Vec<u8>, ApiError> {
    let request = Request::builder()
        .method(method)
        .uri(url)
        .body(body.into())?;
    Ok(connection.fetch(request, PATIENCE).await?.into_body())
}
