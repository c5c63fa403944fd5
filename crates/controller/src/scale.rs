//! Reaches the `scale` subresource of any kind.

use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use skiff_clock::Instant;
use skiff_runtime::{Api, ApiError, Catalog, Connection, Key, Meta, Resource, group_of, if_found};

/// A 404 may mean that a kind has moved to another version. Discovery is read for that no more
/// often than this.
const FRESH: Duration = Duration::from_secs(30);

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
    /// Each with the time at which discovery showed it.
    known: Mutex<Vec<(Resource, Instant)>>,
}

impl Scales {
    pub(crate) fn new(connection: &Connection) -> Self {
        Self {
            connection: connection.clone(),
            known: Mutex::default(),
        }
    }

    /// Where a kind is served, in whichever version.
    pub(crate) async fn resource(
        &self,
        api_version: &str,
        kind: &str,
    ) -> Result<Option<Resource>, ApiError> {
        let is_it = |it: &Resource| it.group() == group_of(api_version) && it.kind == kind;
        let find = || {
            self.known
                .lock()
                .iter()
                .map(|(known, _)| known)
                .find(|known| is_it(known))
                .cloned()
        };

        if find().is_none() {
            let served = Catalog::discover(&self.connection).await?.served;
            *self.known.lock() = served
                .into_iter()
                .map(|served| (served.resource, Instant::now()))
                .collect();
        }
        Ok(find())
    }

    /// The scale, and where to write it. `None` if the kind, its subresource or the object does not
    /// exist.
    pub(crate) async fn get(
        &self,
        api_version: &str,
        kind: &str,
        key: &Key,
    ) -> Result<Option<(Scale, Api)>, ApiError> {
        let Some(resource) = self.resource(api_version, kind).await? else {
            return Ok(None);
        };

        let api = Api::new(&self.connection, resource.clone());
        let scale = if_found(api.get_subresource(key, "scale").await)?;
        if scale.is_none() {
            self.known
                .lock()
                .retain(|(known, seen)| *known != resource || seen.elapsed() < FRESH);
        }

        Ok(scale.map(|scale| (scale, api)))
    }
}
