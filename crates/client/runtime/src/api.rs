//! The verbs of one resource.

use std::borrow::Cow;
use std::sync::Arc;

use futures::future::BoxFuture;
use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::expectations::Expectations;
use crate::request::{Call, JSON};
use crate::{ApiError, Connection, Key, Meta};

pub(crate) const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
pub(crate) const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
pub(crate) const KEYS_ONLY: &str = "keysOnly";
const MERGE_PATCH: &str = "application/merge-patch+json";
const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

/// Where a kind of object is served.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    /// Such as `v1` or `apps/v1`.
    pub api_version: Cow<'static, str>,
    /// Such as `Deployment`.
    pub kind: Cow<'static, str>,
    /// Such as `deployments`.
    pub plural: Cow<'static, str>,
}

impl Resource {
    /// A built-in resource.
    pub const fn new(api_version: &'static str, kind: &'static str, plural: &'static str) -> Self {
        Self {
            api_version: Cow::Borrowed(api_version),
            kind: Cow::Borrowed(kind),
            plural: Cow::Borrowed(plural),
        }
    }

    /// The API group; empty for the core group.
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// An empty namespace stands for all of them, or for a cluster-scoped resource.
    pub fn collection_path(&self, namespace: &str) -> String {
        let Self {
            api_version,
            plural,
            ..
        } = self;
        let root = if self.group().is_empty() {
            "api"
        } else {
            "apis"
        };
        match namespace {
            "" => format!("/{root}/{api_version}/{plural}"),
            _ => format!(
                "/{root}/{api_version}/namespaces/{}/{plural}",
                utf8_percent_encode(namespace, SEGMENT)
            ),
        }
    }

    /// Whether its objects have fields that the server compares byte for byte.
    fn has_raw_json(&self) -> bool {
        matches!(
            (self.group(), &*self.plural),
            ("apps", "controllerrevisions") | ("resource.k8s.io", _)
        )
    }

    pub(crate) fn object_path(&self, key: &Key, suffix: &str) -> String {
        format!(
            "{}/{}{suffix}",
            self.collection_path(&key.namespace),
            utf8_percent_encode(&key.name, SEGMENT)
        )
    }
}

/// The group of an `apiVersion`.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Reads and writes one resource. The one that an informer hands out also tells it which writes to expect.
#[derive(Clone)]
pub struct Api {
    pub(crate) connection: Connection,
    pub(crate) resource: Resource,
    pub(crate) expectations: Option<Arc<Expectations>>,
}

/// What the server made of a write.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Written {
    /// The object's name, which matters if it was generated.
    pub name: String,
    /// The object's uid.
    pub uid: String,
    /// The version that the write made.
    pub resource_version: String,
}

/// One page of a list.
#[derive(Deserialize)]
pub(crate) struct Page<T> {
    #[serde(default)]
    pub(crate) metadata: PageMeta,
    pub(crate) items: Option<Vec<T>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PageMeta {
    pub(crate) resource_version: String,
    pub(crate) r#continue: String,
}

impl Api {
    /// For a resource that the component does not cache.
    pub fn new(connection: &Connection, resource: Resource) -> Self {
        Self {
            connection: connection.clone(),
            resource,
            expectations: None,
        }
    }

    /// Reads an object from the server.
    pub async fn get<T: DeserializeOwned>(&self, key: &Key) -> Result<T, ApiError> {
        self.read(&self.resource.object_path(key, ""), JSON).await
    }

    /// Reads a Secret from the server, as [`crate::View::SecretKeys`] shows it.
    pub async fn get_secret_keys<T: DeserializeOwned>(&self, key: &Key) -> Result<T, ApiError> {
        self.read(
            &self
                .resource
                .object_path(key, &format!("?{KEYS_ONLY}=true")),
            JSON,
        )
        .await
    }

    /// Reads an object's metadata from the server.
    pub async fn get_metadata(&self, key: &Key) -> Result<Meta, ApiError> {
        let object: Enveloped<Meta> = self
            .read(&self.resource.object_path(key, ""), METADATA)
            .await?;
        Ok(object.metadata)
    }

    /// Reads the metadata of every object in a namespace from the server.
    pub async fn list_metadata(&self, namespace: &str) -> Result<Vec<Meta>, ApiError> {
        let page: Page<Enveloped<Meta>> = self
            .read(&self.resource.collection_path(namespace), METADATA_LIST)
            .await?;
        Ok(page
            .items
            .into_iter()
            .flatten()
            .map(|object| object.metadata)
            .collect())
    }

    /// Reads from the server the objects in a namespace that match a label selector.
    pub async fn list<T: DeserializeOwned>(
        &self,
        namespace: &str,
        selector: &str,
    ) -> Result<Vec<T>, ApiError> {
        let path = self.resource.collection_path(namespace);
        let selector = utf8_percent_encode(selector, SEGMENT);
        let page: Page<T> = self
            .read(&format!("{path}?labelSelector={selector}"), JSON)
            .await?;
        Ok(page.items.unwrap_or_default())
    }

    /// Reads a subresource, such as `scale`.
    pub async fn get_subresource<T: DeserializeOwned>(
        &self,
        key: &Key,
        name: &str,
    ) -> Result<T, ApiError> {
        self.read(&self.resource.object_path(key, &format!("/{name}")), JSON)
            .await
    }

    /// Applies a JSON merge patch to a subresource.
    pub async fn patch_subresource(
        &self,
        key: &Key,
        name: &str,
        patch: &Value,
    ) -> Result<Written, ApiError> {
        self.write(
            Method::PATCH,
            &self.resource.object_path(key, &format!("/{name}")),
            MERGE_PATCH,
            patch,
        )
        .await
    }

    /// Posts a review, which is answered and not stored.
    pub async fn review(&self, review: &Value) -> Result<Value, ApiError> {
        let path = &self.resource.collection_path("");
        let body = Some((JSON, serde_json::to_vec(review)?));
        Ok(crate::from_json(
            &self
                .connection
                .call(Call {
                    method: Method::POST,
                    path,
                    accept: JSON,
                    body,
                })
                .await?,
        )?)
    }

    /// Applies a strategic merge patch.
    pub async fn merge(&self, key: &Key, patch: &Value) -> Result<Written, ApiError> {
        self.write(
            Method::PATCH,
            &self.resource.object_path(key, ""),
            STRATEGIC_PATCH,
            patch,
        )
        .await
    }

    /// Creates an object.
    pub async fn create(
        &self,
        namespace: &str,
        object: &impl Serialize,
    ) -> Result<Written, ApiError> {
        let result = self
            .write(
                Method::POST,
                &self.resource.collection_path(namespace),
                JSON,
                object,
            )
            .await;

        if let (Err(error), Some(expectations)) = (&result, &self.expectations)
            && error.leaves_doubt()
        {
            expectations.doubt();
        }
        result
    }

    /// Applies a JSON merge patch.
    pub async fn patch(&self, key: &Key, patch: &Value) -> Result<Written, ApiError> {
        self.write(
            Method::PATCH,
            &self.resource.object_path(key, ""),
            MERGE_PATCH,
            patch,
        )
        .await
    }

    /// Applies a JSON merge patch to the `status` subresource: lists are replaced.
    pub async fn patch_status(
        &self,
        key: &Key,
        patch: &impl Serialize,
    ) -> Result<Written, ApiError> {
        self.write(
            Method::PATCH,
            &self.resource.object_path(key, "/status"),
            MERGE_PATCH,
            patch,
        )
        .await
    }

    /// Has skiff's apiserver refuse the writes that are charged to this version of a ResourceQuota and not yet stored.
    /// To Kubernetes' own it is a patch that changes nothing.
    pub async fn expire_charges<A>(&self, quota: &Meta<A>) -> Result<Written, ApiError> {
        let path = self
            .resource
            .object_path(&quota.key(), "/status?expireCharges=true");
        let patch = json!({"metadata": {"resourceVersion": quota.resource_version}});
        self.write(Method::PATCH, &path, MERGE_PATCH, &patch).await
    }

    /// Applies a strategic merge patch to the `status` subresource: other writers' conditions stay.
    pub async fn merge_status(
        &self,
        key: &Key,
        patch: &impl Serialize,
    ) -> Result<Written, ApiError> {
        self.write(
            Method::PATCH,
            &self.resource.object_path(key, "/status"),
            STRATEGIC_PATCH,
            patch,
        )
        .await
    }

    /// Posts to a pod's `binding` subresource.
    pub async fn bind(&self, key: &Key, binding: &Value) -> Result<Written, ApiError> {
        self.write(
            Method::POST,
            &self.resource.object_path(key, "/binding"),
            JSON,
            binding,
        )
        .await
    }

    /// Puts a namespace to its `finalize` subresource.
    pub async fn finalize(&self, key: &Key, namespace: &Value) -> Result<Written, ApiError> {
        self.write(
            Method::PUT,
            &self.resource.object_path(key, "/finalize"),
            JSON,
            namespace,
        )
        .await
    }

    /// Deletes this very object and no successor of the same name. `options` are further `DeleteOptions`.
    pub async fn delete<A>(
        &self,
        object: &Meta<A>,
        mut options: Value,
    ) -> Result<Written, ApiError> {
        options["preconditions"]["uid"] = json!(object.uid);
        self.write(
            Method::DELETE,
            &self.resource.object_path(&object.key(), ""),
            JSON,
            &options,
        )
        .await
    }

    /// Deletes every object in a namespace.
    pub async fn delete_collection(
        &self,
        namespace: &str,
        options: &Value,
    ) -> Result<Written, ApiError> {
        self.write(
            Method::DELETE,
            &self.resource.collection_path(namespace),
            JSON,
            options,
        )
        .await
    }

    async fn read<T: DeserializeOwned>(
        &self,
        path: &str,
        accept: &'static str,
    ) -> Result<T, ApiError> {
        Ok(crate::from_json(
            &self.connection.call(Call::get(path, accept)).await?,
        )?)
    }

    fn write<'a>(
        &'a self,
        method: Method,
        path: &'a str,
        content_type: &'static str,
        body: &impl Serialize,
    ) -> BoxFuture<'a, Result<Written, ApiError>> {
        self.write_json(method, path, content_type, serde_json::to_string(body))
    }

    /// Boxed and not generic, so that it is compiled once and adds little to its caller's state.
    fn write_json<'a>(
        &'a self,
        method: Method,
        path: &'a str,
        content_type: &'static str,
        body: serde_json::Result<String>,
    ) -> BoxFuture<'a, Result<Written, ApiError>> {
        Box::pin(async move { self.send(method, path, content_type, body?).await })
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        content_type: &'static str,
        mut body: String,
    ) -> Result<Written, ApiError> {
        let mut path = Cow::Borrowed(path);
        if self.resource.has_raw_json() {
            // Raw JSON that is not escaped as Go does it makes an object refuse everybody's patches.
            for character in ['<', '>', '&', '\u{2028}', '\u{2029}'] {
                body = body.replace(character, &format!("\\u{:04x}", u32::from(character)));
            }
            // And our own must pass whatever others wrote there.
            if method == Method::PATCH {
                path += "?keepRawJSON=true";
            }
        }

        // Only the metadata is read. Deleting a collection answers with a list, which has no such form.
        let accept = if method == Method::DELETE {
            JSON
        } else {
            METADATA
        };
        let call = Call {
            method,
            path: &path,
            accept,
            body: Some((content_type, body.into_bytes())),
        };
        let written =
            crate::from_json::<Enveloped<Written>>(&self.connection.call(call).await?)?.metadata;

        if let Some(expectations) = &self.expectations {
            expectations.wrote(&written.resource_version);
        }
        Ok(written)
    }
}

/// Any object, reduced to its `metadata`.
#[derive(Deserialize)]
pub(crate) struct Enveloped<M: Default> {
    #[serde(default)]
    pub(crate) metadata: M,
}
