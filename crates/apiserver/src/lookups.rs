//! What authentication and admission may ask of the server.

use std::sync::Arc;

use futures::future::BoxFuture;
use skiff_admission::Cluster;
use skiff_auth::{Attributes, BoundObjects, Explain, NodeObjects, Opinion, Selectors};
use skiff_kinds::Trait;
use skiff_meta::Status;
use skiff_store::{Page, Scope};
use skiff_value::Value;

use crate::api::Api;
use crate::notes::Notes;
use crate::present::Answer;
use crate::registry::Served;
use crate::storage::{self, Entry};
use crate::verbs::{self, Call, Change};

fn shared(served: &Served, entry: &Entry) -> Arc<Value> {
    if served.has(Trait::KeptParsed) {
        storage::parse_shared(entry)
    } else {
        Arc::new(storage::parse(entry))
    }
}

fn serving(api: &Api, api_version: &str, kind: &str) -> Option<Arc<Served>> {
    let builtin = api
        .registry
        .all()
        .iter()
        .find(|served| served.kind.name == kind && served.kind.api_version == api_version);
    builtin
        .cloned()
        .or_else(|| api.extensions.find_kind(api_version, kind))
}

impl BoundObjects for Api {
    fn find(&self, resource: &str, namespace: &str, name: &str) -> Option<Value> {
        Cluster::get(self, "", resource, namespace, name).map(Arc::unwrap_or_clone)
    }
}

impl NodeObjects for Api {
    fn pods_on(&self, node: &str) -> Vec<Arc<Value>> {
        const FIELD: &str = "spec.nodeName";
        let Some(pods) = self.registry.find_stored("", "pods") else {
            return Vec::new();
        };
        let scope = Scope {
            terms: vec![storage::field_term(FIELD, node)],
            ..Scope::all(pods.collection())
        };
        let number = pods.selectable_number(FIELD);
        // A pod that cannot be read grants its node nothing, and takes nothing from the others.
        let page = Page {
            skip_unreadable: true,
            ..Page::default()
        };
        let listing = self.store.list(&scope, page, |entry| {
            number.is_some_and(|number| entry.object.field(number) == node)
        });
        listing
            .into_iter()
            .flat_map(|listing| listing.items)
            .map(|entry| shared(pods, &entry))
            .collect()
    }

    fn get(&self, group: &str, resource: &str, namespace: &str, name: &str) -> Option<Arc<Value>> {
        Cluster::get(self, group, resource, namespace, name)
    }
}

impl Cluster for Api {
    fn try_get(
        &self,
        group: &str,
        resource: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Arc<Value>>, Status> {
        let Some(served) = self.registry.find_stored(group, resource) else {
            return Ok(None);
        };
        let entry = self
            .store
            .try_get(&served.key(namespace, name))
            .map_err(Status::internal)?;
        Ok(entry.map(|entry| shared(served, &entry)))
    }

    fn try_list(
        &self,
        group: &str,
        resource: &str,
        namespace: &str,
    ) -> Result<Vec<Arc<Value>>, Status> {
        let Some(served) = self.registry.find_stored(group, resource) else {
            return Ok(Vec::new());
        };
        Ok(self
            .cached(served, namespace)?
            .iter()
            .map(|entry| shared(served, entry))
            .collect())
    }

    fn catch_up(&self) -> BoxFuture<'_, Result<(), Status>> {
        Box::pin(self.barrier())
    }

    fn swap_quota_usage<'a>(
        &'a self,
        namespace: &'a str,
        name: &'a str,
        version: &'a str,
        used: Value,
    ) -> BoxFuture<'a, Result<u64, Status>> {
        Box::pin(async move {
            let served = self.registry.find_stored("", "resourcequotas");
            let served = served.ok_or_else(|| Status::internal("ResourceQuotas are not served"))?;
            let notes = Notes::default();
            let call = Call::internal(self, served, namespace, name, &notes);
            let edit = |quota: &mut Value| {
                quota["metadata"]["resourceVersion"] = version.into();
                quota["status"]["used"] = used.clone();
            };
            let call = Call {
                subresource: served.subresource("status"),
                ..call
            };
            match verbs::update(&call, &Change::Edit(&edit)).await? {
                (_, Answer::Entry(_, revision)) => Ok(revision),
                _ => Err(Status::internal("the quota's usage was not stored")),
            }
        })
    }

    fn authorize(&self, attributes: &Attributes) -> bool {
        self.authorizer.allows(attributes)
    }

    fn decide(&self, attributes: &Attributes, selectors: &Selectors) -> Opinion {
        self.authorizer
            .decide_now(attributes, selectors, Explain::Everything)
    }

    fn is_namespaced(&self, api_version: &str, kind: &str) -> Option<bool> {
        serving(self, api_version, kind).map(|served| served.namespaced)
    }

    fn of_kind<'a>(
        &'a self,
        (api_version, kind): (&'a str, &'a str),
        namespace: &'a str,
        name: &'a str,
    ) -> BoxFuture<'a, Result<Vec<Value>, Status>> {
        Box::pin(async move {
            let Some(served) = serving(self, api_version, kind) else {
                return Ok(Vec::new());
            };
            let mut entries = match name {
                "" => self.cached(&served, namespace)?,
                name => self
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

    fn service_route(&self, namespace: &str, name: &str) -> Option<(String, u16)> {
        self.service_routes
            .get(&format!("{namespace}/{name}"))
            .cloned()
    }
}
