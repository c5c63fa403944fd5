//! The versions of one resource, and the conversion of an object between them.

use std::sync::Arc;

use skiff_admission::Cluster;
use skiff_kinds::Resource;
use skiff_meta::Status;
use skiff_schema::Findings;
use skiff_value::Value;
use tokio_util::sync::CancellationToken;

use super::ConversionWebhook;
use crate::storage::ConversionKey;

/// The versions of one set of stored objects.
pub(crate) struct VersionSet {
    pub(crate) versions: Vec<Arc<Resource>>,
    pub(crate) custom: Option<CustomVersions>,
}

/// What a custom resource has from one state of its CustomResourceDefinition.
pub(crate) struct CustomVersions {
    /// Differs for each state.
    pub(crate) id: u64,
    pub(crate) definition_uid: String,
    pub(crate) webhook: Option<ConversionWebhook>,
    /// Cancelled when the definition changes or goes.
    pub(crate) retired: CancellationToken,
}

impl VersionSet {
    pub(crate) fn version(&self, api_version: &str) -> Option<&Arc<Resource>> {
        self.versions
            .iter()
            .find(|version| version.kind.api_version == api_version)
    }

    pub(crate) async fn retired(&self) {
        match &self.custom {
            Some(custom) => custom.retired.cancelled().await,
            None => std::future::pending().await,
        }
    }

    /// The webhook, if it takes one to convert this object.
    pub(crate) fn webhook_for(&self, object: &Value, to: &Resource) -> Option<&ConversionWebhook> {
        self.custom
            .as_ref()?
            .webhook
            .as_ref()
            .filter(|_| object["apiVersion"] != *to.kind.api_version)
    }

    pub(crate) async fn convert(
        &self,
        cluster: &dyn Cluster,
        object: Value,
        to: &Resource,
    ) -> Result<Value, Status> {
        if object["apiVersion"] == *to.kind.api_version {
            return Ok(object);
        }
        Ok(pruned(
            self.convert_unpruned(cluster, object, to).await?,
            to,
        ))
    }

    /// As admission and field management see it: a custom object keeps the fields that the other version lacks.
    pub(crate) async fn convert_unpruned(
        &self,
        cluster: &dyn Cluster,
        object: Value,
        to: &Resource,
    ) -> Result<Value, Status> {
        match self.webhook_for(&object, to) {
            Some(webhook) => Ok(Box::pin(webhook.convert(cluster, vec![object], &to.kind))
                .await?
                .pop()
                .unwrap_or_default()),
            None => Ok(self.convert_locally_unpruned(object, to)),
        }
    }

    /// For an object that needs no webhook.
    pub(crate) fn convert_locally(&self, object: Value, to: &Resource) -> Value {
        if object["apiVersion"] == *to.kind.api_version {
            return object;
        }
        pruned(self.convert_locally_unpruned(object, to), to)
    }

    pub(crate) fn convert_locally_unpruned(&self, object: Value, to: &Resource) -> Value {
        skiff_formats::convert_locally(&self.versions, object, to)
    }

    pub(super) fn version_of(&self, object: &Value) -> Option<&Arc<Resource>> {
        self.version(object["apiVersion"].as_str()?)
    }

    pub(super) fn conversion_key(&self, resource: &Arc<Resource>) -> Option<ConversionKey> {
        let version_set = self.custom.as_ref()?.id;
        Some(ConversionKey {
            version_set,
            version: self
                .versions
                .iter()
                .position(|version| Arc::ptr_eq(version, resource))?,
        })
    }
}

pub(super) fn pruned(mut object: Value, version: &Resource) -> Value {
    if version.kind.is_custom() {
        // Only metadata can fail to conform, and what is stored must stay readable.
        let _ = version.kind.conform(&mut object, &mut Findings::default());
    }
    object
}
