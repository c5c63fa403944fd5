//! Saves and restores a running skiff.

use bytes::Bytes;
use http::Method;
use serde_json::Value;
use skiff_formats::{IfUnreadable, Snapshot};
use skiff_runtime::{ApiError, Connection};

use crate::Error;
use crate::request::send;

/// Takes a snapshot of a running skiff.
pub async fn save(connection: &Connection, unreadable: IfUnreadable) -> Result<Snapshot, Error> {
    check_is_skiff(connection).await?;
    let url = format!(
        "{}?skipUnreadable={}",
        Snapshot::PATH,
        unreadable == IfUnreadable::Skip
    );
    let bytes = send(connection, Method::GET, &url, Bytes::new()).await?;
    Ok(Snapshot::from_bytes(bytes)?)
}

/// Replaces all that a running skiff holds.
pub async fn restore(connection: &Connection, snapshot: &Snapshot) -> Result<(), Error> {
    check_is_skiff(connection).await?;
    send(connection, Method::PUT, Snapshot::PATH, snapshot.to_bytes()).await?;
    Ok(())
}

/// A snapshot's Secrets are not sent to whatever cluster the current context happens to name.
async fn check_is_skiff(connection: &Connection) -> Result<(), Error> {
    let version = send(connection, Method::GET, "/version", Bytes::new()).await?;
    let version: Value = skiff_runtime::from_json(&version).map_err(ApiError::from)?;
    version["compiler"]
        .as_str()
        .filter(|compiler| compiler.starts_with("skiff"))
        .map(drop)
        .ok_or(Error::NotSkiff)
}
