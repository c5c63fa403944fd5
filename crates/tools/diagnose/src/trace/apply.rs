//! Sends one manifest, as `kubectl apply --server-side` would.

use std::collections::HashMap;
use std::time::Duration;

use http::Request;
use http::header::{ACCEPT, CONTENT_TYPE};
use serde_json::Value;
use skiff_files::Manifest;
use skiff_runtime::{ApiError, Resource, if_found};

use super::manifests::Manifests;
use super::timeline::{Entry, milliseconds, now};
use crate::cluster::{JSON, with_query};
use crate::kinds::{Kind, label, object_path, served_in};
use crate::wording;
use crate::{Cluster, Error};

/// How often, a tenth of a second apart, a kind is looked for whose definition has just been
/// applied.
const LOOKS: usize = 100;

/// What an apply does about a field that somebody else has set to something else.
#[derive(Clone, Copy, PartialEq)]
#[allow(missing_docs)]
pub enum Conflicts {
    Refuse,
    Force,
}

/// Applies manifests one by one, in the order that its caller chooses, and takes over fields that others have set.
pub struct Applier<'c> {
    cluster: &'c Cluster,
    kinds: Kinds,
}

/// Why the server did not take an object.
#[allow(missing_docs)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

impl<'c> Applier<'c> {
    /// An object that names no namespace goes to the cluster's.
    pub fn new(cluster: &'c Cluster) -> Self {
        Self {
            cluster,
            kinds: Kinds::default(),
        }
    }

    /// Its kind must be served already.
    pub async fn apply(&mut self, manifest: &Manifest) -> Result<Option<Refusal>, Error> {
        let cluster = self.cluster;
        let no_definitions = Manifests(Vec::new());
        let kind = self.kinds.find(cluster, manifest, &no_definitions).await?;
        let namespace = kind.scope(manifest.namespace().unwrap_or(&cluster.namespace));

        let applied = apply(cluster, &kind, namespace, manifest, Conflicts::Force).await;
        let entry = applied.map_err(|error| manifest.error(error))?.entry;
        Ok(entry.code.filter(|_| entry.refused).map(|code| Refusal {
            code,
            message: entry.detail,
        }))
    }
}

/// The kind of each API version and kind that has been asked for.
#[derive(Default)]
pub(super) struct Kinds(HashMap<String, Vec<Kind>>);

impl Kinds {
    /// So that a misspelt kind stops everything before anything is applied.
    pub(super) async fn check(&mut self, cluster: &Cluster, all: &Manifests) -> Result<(), Error> {
        for manifest in all.0.iter().filter(|manifest| !all.define(manifest)) {
            self.find(cluster, manifest, all).await?;
        }
        Ok(())
    }

    pub(super) async fn find(
        &mut self,
        cluster: &Cluster,
        manifest: &Manifest,
        all: &Manifests,
    ) -> Result<Kind, Error> {
        let api_version = manifest.text("/apiVersion");
        let name = manifest.text("/kind");
        let pick = |kinds: &[Kind]| {
            kinds
                .iter()
                .find(|kind| kind.resource.kind == name)
                .cloned()
        };

        for look in 0..if all.define(manifest) { LOOKS } else { 1 } {
            if let Some(kind) = self.0.get(api_version).and_then(|kinds| pick(kinds)) {
                return Ok(kind);
            } else if look > 0 {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            self.0.insert(
                api_version.into(),
                if_found(served_in(cluster, api_version).await)?.unwrap_or_default(),
            );
        }

        let unknown = format!(
            "the server has no kind {name} in {api_version}; correct it, or install its definition"
        );
        self.0
            .get(api_version)
            .and_then(|kinds| pick(kinds))
            .ok_or_else(|| manifest.error(unknown).into())
    }
}

/// A request that has been answered, one way or the other.
pub(super) struct Applied {
    pub(super) entry: Entry,
    pub(super) name: String,
    pub(super) uid: String,
    pub(super) version: String,
    pub(super) warnings: Vec<String>,
}

pub(super) async fn apply(
    cluster: &Cluster,
    kind: &Kind,
    namespace: &str,
    manifest: &Manifest,
    conflicts: Conflicts,
) -> Result<Applied, ApiError> {
    let resource = &kind.resource;
    let name = manifest.text("/metadata/name");
    let (verb, request) = request(resource, namespace, name, conflicts);
    let start = now();

    let body = serde_json::to_vec(&manifest.object)?;
    let Reply {
        code,
        object,
        detail,
        warnings,
    } = Reply::of(cluster.fetch(request.header(ACCEPT, JSON), body).await)?;

    let [stored, uid, version] = ["name", "uid", "resourceVersion"].map(|it| {
        object["metadata"][it]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    });
    let name = if stored.is_empty() {
        name.to_owned()
    } else {
        stored
    };

    let shown = if name.is_empty() {
        format!("{}*", manifest.text("/metadata/generateName"))
    } else {
        name.clone()
    };
    let entry = Entry {
        start,
        took_ms: Some(milliseconds(now() - start)),
        actor: "skiff".into(),
        verb: verb.into(),
        object: label(&resource.kind, &shown),
        code: Some(code),
        refused: code >= 300,
        detail,
        is_request: true,
        ..Entry::default()
    };

    Ok(Applied {
        entry,
        name,
        uid,
        version,
        warnings,
    })
}

/// What the server made of an apply, whether it took it or not.
struct Reply {
    code: u16,
    /// Null after a refusal.
    object: Value,
    detail: String,
    warnings: Vec<String>,
}

impl Reply {
    fn of(outcome: Result<http::Response<Vec<u8>>, ApiError>) -> Result<Self, ApiError> {
        let response = match outcome {
            Ok(response) => response,
            Err(ApiError::Refused(status)) => return Ok(Self::refused(status)),
            Err(error) => return Err(error),
        };

        let code = response.status().as_u16();
        Ok(Self {
            code,
            object: skiff_runtime::from_json(response.body())?,
            detail: if code == 201 { "created" } else { "applied" }.into(),
            warnings: wording::warnings(response.headers()),
        })
    }

    fn refused(status: skiff_meta::Status) -> Self {
        let mut detail = status.message;
        if detail.starts_with("Apply failed") {
            detail.push_str("; --force-conflicts takes them over");
        }

        Self {
            code: status.code,
            object: Value::Null,
            detail,
            warnings: Vec::new(),
        }
    }
}

/// The verb and the request. An object that has only a `generateName` cannot be applied, and is
/// created.
fn request(
    resource: &Resource,
    namespace: &str,
    name: &str,
    conflicts: Conflicts,
) -> (&'static str, http::request::Builder) {
    let force = if conflicts == Conflicts::Force {
        "true"
    } else {
        ""
    };

    // Under kubectl's name, the server hands over the fields that a plain `kubectl apply` has set.
    let options = [
        ("fieldManager", "kubectl"),
        ("fieldValidation", "Strict"),
        ("force", force),
    ];

    if name.is_empty() {
        let path = with_query(&resource.collection_path(namespace), &options[..2]);
        return ("create", Request::post(path).header(CONTENT_TYPE, JSON));
    }

    let path = with_query(&object_path(resource, namespace, name), &options);
    (
        "apply",
        Request::patch(path).header(CONTENT_TYPE, "application/apply-patch+yaml"),
    )
}
