//! One stored CustomResourceDefinition. Its outline is read at once; its schemas are compiled on first use.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use skiff_auth::json::text;
use skiff_release::Release;
use skiff_value::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::conditions::is_condition_true;
use crate::registry::{ConversionWebhook, CustomVersions, Registry, ServedResource, VersionSet};
use crate::storage::{self, Entry};

pub(crate) struct Definition {
    entry: Arc<Entry>,
    /// The object without its schemas, and with little metadata.
    pub(crate) outline: Value,
    /// Nothing is served until the names have been accepted.
    serving: Option<Arc<Serving>>,
}

/// What outlasts changes to the metadata and the conditions.
struct Serving {
    release: Release,
    stamp: String,
    retired: CancellationToken,
    outlines: OnceLock<Versions>,
    compiled: OnceLock<Versions>,
}

#[derive(Default)]
struct Versions {
    served: Vec<Arc<ServedResource>>,
    storage: Option<Arc<ServedResource>>,
}

impl Definition {
    pub(super) fn read(
        entry: &Arc<Entry>,
        old: Option<&Self>,
        builtin: &Registry,
        restore_count: u64,
    ) -> Option<Self> {
        let outline = json!(skiff_value::from_json::<Outline>(entry.object.json()).ok()?);
        let metadata = &outline["metadata"];
        let spec = &outline["spec"];
        let stamp = json!([
            metadata["uid"],
            metadata["generation"],
            outline["status"]["acceptedNames"],
            restore_count
        ])
        .to_string();

        // Its objects would be another resource's.
        let overlaps = builtin
            .stored_in(&format!(
                "{}/{}/",
                text(&spec["group"]),
                text(&spec["names"]["plural"])
            ))
            .is_some();

        let is_served = !overlaps
            && (is_condition_true(&outline, "NamesAccepted")
                || is_condition_true(&outline, "Established"));
        let kept = old
            .and_then(|old| old.serving.clone())
            .filter(|serving| serving.stamp == stamp);
        let fresh = || Serving {
            release: builtin.release,
            stamp,
            retired: CancellationToken::new(),
            outlines: OnceLock::new(),
            compiled: OnceLock::new(),
        };

        let serving = is_served.then(|| kept.unwrap_or_else(|| Arc::new(fresh())));
        Some(Self {
            entry: entry.clone(),
            outline,
            serving,
        })
    }

    /// Ends the watches that `successor` would serve differently.
    pub(super) fn retire_unless_kept_by(&self, successor: Option<&Self>) {
        let next = successor.and_then(|successor| successor.serving.as_ref());
        if let Some(serving) = self
            .serving
            .as_ref()
            .filter(|own| next.is_none_or(|next| !Arc::ptr_eq(own, next)))
        {
            serving.retired.cancel();
        }
    }

    pub(crate) fn name(&self) -> &str {
        text(&self.outline["metadata"]["name"])
    }

    pub(crate) fn uid(&self) -> &str {
        text(&self.outline["metadata"]["uid"])
    }

    pub(super) fn key(&self) -> &Arc<str> {
        &self.entry.key
    }

    pub(crate) fn revision(&self) -> u64 {
        self.entry.revision
    }

    pub(crate) fn is_established(&self) -> bool {
        is_condition_true(&self.outline, "Established")
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.outline["metadata"]["deletionTimestamp"].is_string()
    }

    /// Changes whenever what is served does.
    pub(crate) fn stamp(&self) -> &str {
        self.serving.as_ref().map_or("", |serving| &serving.stamp)
    }

    /// The whole object.
    pub(crate) fn parse(&self) -> Value {
        storage::parse(&self.entry)
    }

    /// The served versions with their names and subresources, but without schemas: enough to describe them.
    pub(crate) fn outlines(&self) -> &[Arc<ServedResource>] {
        let Some(serving) = &self.serving else {
            return &[];
        };
        &serving
            .outlines
            .get_or_init(|| Versions::new(&self.outline, None, serving.release))
            .served
    }

    pub(super) fn served(&self, version: &str) -> Option<Arc<ServedResource>> {
        self.compiled()?
            .served
            .iter()
            .find(|served| served.kind.version == version)
            .cloned()
    }

    /// The storage version, which need not be served.
    pub(crate) fn storage(&self) -> Option<Arc<ServedResource>> {
        self.compiled()?.storage.clone()
    }

    fn compiled(&self) -> Option<&Versions> {
        static STATES: AtomicU64 = AtomicU64::new(0);
        let serving = self.serving.as_ref()?;
        Some(serving.compiled.get_or_init(|| {
            let custom = CustomVersions {
                id: STATES.fetch_add(1, Ordering::Relaxed),
                definition_uid: self.uid().into(),
                webhook: ConversionWebhook::of(&self.outline["spec"]["conversion"]),
                retired: serving.retired.clone(),
            };
            Versions::new(&self.parse(), Some(custom), serving.release)
        }))
    }
}

impl Versions {
    fn new(definition: &Value, custom: Option<CustomVersions>, release: Release) -> Self {
        let declared = skiff_kinds::custom_versions(definition, release).into_iter();
        let declared: Vec<_> = declared
            .map(|version| (Arc::new(version.resource), version.served, version.storage))
            .collect();
        let Some((stored, ..)) = declared.iter().find(|version| version.2) else {
            return Self::default();
        };

        let version_set = Arc::new(VersionSet {
            versions: declared.iter().map(|version| version.0.clone()).collect(),
            custom,
        });
        let serve = |resource: &Arc<skiff_kinds::Resource>| {
            Arc::new(ServedResource {
                resource: resource.clone(),
                stored: stored.clone(),
                version_set: version_set.clone(),
            })
        };

        let served = declared
            .iter()
            .filter(|version| version.1)
            .map(|version| serve(&version.0));
        Self {
            served: served.collect(),
            storage: Some(serve(stored)),
        }
    }
}

/// Skipping the schemas is many times quicker than parsing them.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Outline {
    metadata: Metadata,
    spec: Spec,
    status: Value,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: Value,
    uid: Value,
    generation: Value,
    deletion_timestamp: Value,
    finalizers: Value,
    annotations: Annotations,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Annotations {
    #[serde(rename = "api-approved.kubernetes.io")]
    approval: Value,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Spec {
    group: Value,
    names: Value,
    scope: Value,
    conversion: Value,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Version {
    name: Value,
    served: bool,
    storage: bool,
    subresources: Value,
}
