//! What admission and the allocator may ask of the server, which includes writes of their own.

use std::sync::Arc;

use futures::future::BoxFuture;
use skiff_admission::Cluster;
use skiff_auth::{Attributes, Decision, Explain, Selectors};
use skiff_meta::Status;
use skiff_value::Value;

use super::create::create_boxed;
use super::update::{Change, update};
use super::{RequestScope, RestStorage};
use crate::allocation::{Allocator, ObjectCreator};
use crate::present::Answer;
use crate::registry::ServedResource;
use crate::storage;

fn find_kind(rest: &RestStorage, api_version: &str, kind: &str) -> Option<Arc<ServedResource>> {
    let builtin = rest
        .cache
        .registry
        .served()
        .find(|served| served.kind.name == kind && served.kind.api_version == api_version);
    builtin
        .cloned()
        .or_else(|| rest.extensions.find_kind(api_version, kind))
}

impl Cluster for RestStorage {
    fn try_get(
        &self,
        group: &str,
        resource: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Arc<Value>>, Status> {
        self.cache.object(group, resource, namespace, name)
    }

    fn node_labels<'k>(
        &self,
        node: &str,
        keys: &[&'k str],
    ) -> Result<Vec<(&'k str, String)>, Status> {
        // The cache has the labels apart, so that binding a pod does not parse its node.
        let nodes = self.cache.builtin("", "nodes")?;
        let entry = self.cache.store.try_get(&nodes.key("", node));
        let entry = entry.map_err(Status::internal)?;

        let label = |key: &&'k str| Some((*key, entry.as_ref()?.object.label(key)?.into()));
        Ok(keys.iter().filter_map(label).collect())
    }

    fn try_list(
        &self,
        group: &str,
        resource: &str,
        namespace: &str,
    ) -> Result<Vec<Arc<Value>>, Status> {
        self.cache.objects(group, resource, namespace)
    }

    fn catch_up(&self) -> BoxFuture<'_, Result<(), Status>> {
        Box::pin(self.cache.barrier())
    }

    fn swap_quota_usage<'a>(
        &'a self,
        namespace: &'a str,
        name: &'a str,
        version: &'a str,
        used: Value,
    ) -> BoxFuture<'a, Result<u64, Status>> {
        Box::pin(async move {
            let quotas = self.cache.builtin("", "resourcequotas")?;
            let scope = RequestScope::internal(self, quotas, namespace, name).for_status();
            let edit = |quota: &mut Value| {
                quota["metadata"]["resourceVersion"] = version.into();
                quota["status"]["used"] = used.clone();
            };

            match update(&scope, &Change::Edit(&edit)).await? {
                (_, Answer::Entry(_, revision)) => Ok(revision),
                _ => Err(Status::internal("the quota's usage was not stored")),
            }
        })
    }

    fn authorize(&self, attributes: &Attributes) -> bool {
        self.authorizer.allows(attributes)
    }

    fn decide(&self, attributes: &Attributes, selectors: &Selectors) -> Decision {
        self.authorizer
            .decide_now(attributes, selectors, Explain::Everything)
    }

    fn is_namespaced(&self, api_version: &str, kind: &str) -> Option<bool> {
        find_kind(self, api_version, kind).map(|served| served.namespaced)
    }

    fn resource_of(&self, api_version: &str, kind: &str) -> Option<String> {
        find_kind(self, api_version, kind).map(|served| served.plural.to_string())
    }

    fn of_kind<'a>(
        &'a self,
        (api_version, kind): (&'a str, &'a str),
        namespace: &'a str,
        name: &'a str,
    ) -> BoxFuture<'a, Result<Vec<Value>, Status>> {
        Box::pin(async move {
            let Some(served) = find_kind(self, api_version, kind) else {
                return Ok(Vec::new());
            };

            let mut entries = match name {
                "" => self.cache.entries(&served, namespace)?,
                name => self
                    .cache
                    .store
                    .try_get(&served.key(namespace, name))
                    .map_err(Status::internal)?
                    .into_iter()
                    .collect(),
            };
            served.present(self, &mut entries).await?;
            Ok(entries.iter().map(|entry| storage::parse(entry)).collect())
        })
    }

    fn note_stand_in<'a>(
        &'a self,
        subject: &'a Value,
        reason: &'static str,
        message: &'a str,
    ) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            if let Err(status) =
                super::stand_ins::record_event(self, subject, reason, message).await
            {
                tracing::debug!("dropping the Event {reason}: {status}");
            }
        })
    }

    fn service_route(&self, namespace: &str, name: &str) -> Option<(String, u16)> {
        self.service_routes
            .get(&format!("{namespace}/{name}"))
            .cloned()
    }
}

impl RestStorage {
    pub(crate) fn allocator(&self) -> Allocator<'_> {
        Allocator {
            cache: &self.cache,
            ranges: &self.ranges,
            creator: self,
        }
    }
}

impl ObjectCreator for RestStorage {
    fn create<'a>(
        &'a self,
        served: &'a ServedResource,
        object: &'a Value,
    ) -> BoxFuture<'a, Result<(), Status>> {
        Box::pin(async move {
            create_boxed(&RequestScope::internal(self, served, "", ""), object).await
        })
    }
}
