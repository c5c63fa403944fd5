//! Reaches the `scale` subresource of any kind.

use parking_lot::Mutex;
use serde::Deserialize;
use skiff_runtime::{Api, ApiError, Catalog, Connection, Key, Meta, Resource, group_of, if_found};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Scale {
    pub(crate) metadata: Meta,
    pub(crate) spec: Size,
    pub(crate) status: Size,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Size {
    pub(crate) replicas: i64,
    /// In the status only.
    pub(crate) selector: String,
}

pub(crate) struct Scales {
    connection: Connection,
    /// As of the last reading of discovery.
    known: Mutex<Vec<Resource>>,
}

impl Scales {
    pub(crate) fn new(connection: &Connection) -> Self {
        Self { connection: connection.clone(), known: Mutex::default() }
    }

    /// The scale, and where to write it. `None` if the kind, its subresource or the object does not exist.
    pub(crate) async fn get(&self, api_version: &str, kind: &str, key: &Key) -> Result<Option<(Scale, Api)>, ApiError> {
        let find =
            || self.known.lock().iter().find(|it| it.group() == group_of(api_version) && it.kind == kind).cloned();
        if find().is_none() {
            let served = Catalog::discover(&self.connection).await?.served;
            *self.known.lock() = served.into_iter().map(|served| served.resource).collect();
        }
        let Some(resource) = find() else { return Ok(None) };
        let api = Api::new(&self.connection, resource.clone());
        let scale = if_found(api.get_subresource(key, "scale").await)?;
        if scale.is_none() {
            // Its version may no longer be served.
            self.known.lock().retain(|known| *known != resource);
        }
        Ok(scale.map(|scale| (scale, api)))
    }
}
