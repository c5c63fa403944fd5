//! The watch cache, read by resource and with failures that are ready to be sent.

use std::sync::Arc;
use std::time::Duration;

use skiff_auth::{BoundObjects, NodeObjects};
use skiff_kinds::Property;
use skiff_meta::Status;
use skiff_store::{Page, Revision, Scope, Within};
use skiff_value::Value;

use crate::registry::{Registry, ServedResource};
use crate::storage::{self, Entry, Store, store_error_to_status};

/// How long a read waits for a resource version that this server has not seen yet.
const FUTURE_VERSION_TIMEOUT: Duration = Duration::from_secs(3);
const BRIEF_BARRIER_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Cache {
    pub(crate) store: Store,
    pub(crate) registry: Arc<Registry>,
}

impl Cache {
    /// The read barrier: afterwards the cache shows every write that was acknowledged before the call.
    pub(crate) async fn barrier(&self) -> Result<(), Status> {
        self.store.barrier().await.map_err(store_error_to_status)
    }

    /// The barrier, for answers that are better stale than missing.
    pub(crate) async fn catch_up_briefly(&self) {
        if self.store.healthy() {
            let _ = tokio::time::timeout(BRIEF_BARRIER_TIMEOUT, self.barrier()).await;
        }
    }

    /// Waits until the cache is at least at `revision`, or for the barrier if none is given.
    pub(crate) async fn reach(&self, revision: Option<Revision>) -> Result<(), Status> {
        let Some(revision) = revision else {
            return self.barrier().await;
        };

        match tokio::time::timeout(FUTURE_VERSION_TIMEOUT, self.store.wait_for(revision)).await {
            Ok(reached) => reached.map_err(store_error_to_status),
            Err(_) => {
                let current = self.store.revision();
                let message = format!("Too large resource version: {revision}, current: {current}");
                Err(Status::timeout(message)
                    .with_cause("ResourceVersionTooLarge", "Too large resource version", "")
                    .retry_after(1))
            }
        }
    }

    /// A built-in resource that the server itself reads or writes.
    pub(crate) fn builtin(
        &self,
        group: &str,
        plural: &str,
    ) -> Result<&Arc<ServedResource>, Status> {
        self.registry
            .find_stored(group, plural)
            .ok_or_else(|| Status::internal(format!("{plural} are not served")))
    }

    /// The entries of a resource in one namespace, or in all if that is empty.
    pub(crate) fn entries(
        &self,
        served: &ServedResource,
        namespace: &str,
    ) -> Result<Vec<Arc<Entry>>, Status> {
        let within = if namespace.is_empty() {
            Within::All
        } else {
            Within::Prefix(served.key(namespace, ""))
        };
        let scope = Scope {
            within,
            ..Scope::all(served.collection())
        };

        let listing = self.store.list(&scope, Page::default(), |_| true);
        Ok(listing.map_err(store_error_to_status)?.items)
    }

    /// One built-in object. Fails if it is stored but unreadable.
    pub(crate) fn object(
        &self,
        group: &str,
        plural: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Arc<Value>>, Status> {
        let Some(served) = self.registry.find_stored(group, plural) else {
            return Ok(None);
        };
        let entry = self
            .store
            .try_get(&served.key(namespace, name))
            .map_err(Status::internal)?;
        Ok(entry.map(|entry| parse(served, &entry)))
    }

    /// [`Self::entries`] of a built-in resource, parsed.
    pub(crate) fn objects(
        &self,
        group: &str,
        plural: &str,
        namespace: &str,
    ) -> Result<Vec<Arc<Value>>, Status> {
        let Some(served) = self.registry.find_stored(group, plural) else {
            return Ok(Vec::new());
        };
        let entries = self.entries(served, namespace)?;
        Ok(entries.iter().map(|entry| parse(served, entry)).collect())
    }

    /// Calls `observer` with the namespace, the name and the entry of each object of a built-in resource, and then with
    /// each change before its write is acknowledged. A deletion has no entry.
    pub(crate) fn follow(
        &self,
        group: &str,
        plural: &str,
        observer: impl Fn(&str, &str, Option<&Arc<Entry>>) + Send + Sync + 'static,
    ) {
        let Some(resource) = self.registry.find_stored(group, plural) else {
            return;
        };

        let served = resource.clone();
        self.store.observe(resource.collection(), move |old, new| {
            if let Some(entry) = new.or(old) {
                let (namespace, name) = served.split_key(&entry.key);
                observer(namespace, name, new);
            }
        });
    }
}

fn parse(served: &ServedResource, entry: &Entry) -> Arc<Value> {
    if served.has(Property::KeptParsed) {
        storage::parse_shared(entry)
    } else {
        Arc::new(storage::parse(entry))
    }
}

impl BoundObjects for Cache {
    fn find(&self, resource: &str, namespace: &str, name: &str) -> Option<Value> {
        self.object("", resource, namespace, name)
            .ok()?
            .map(Arc::unwrap_or_clone)
    }
}

impl NodeObjects for Cache {
    fn pods_on(&self, node: &str) -> Vec<Arc<Value>> {
        const FIELD: &str = "spec.nodeName";
        let Some(pods) = self.registry.find_stored("", "pods") else {
            return Vec::new();
        };

        let scope = Scope {
            terms: vec![storage::field_term(FIELD, node)],
            ..Scope::all(pods.collection())
        };
        let field = pods.selectable_number(FIELD);
        let is_on_node =
            |entry: &Entry| field.is_some_and(|field| entry.object.field(field) == node);

        // A pod that cannot be read grants its node nothing, and takes nothing from the others.
        let page = Page {
            skip_unreadable: true,
            ..Page::default()
        };
        let entries = self
            .store
            .list(&scope, page, is_on_node)
            .into_iter()
            .flat_map(|listing| listing.items);
        entries.map(|entry| parse(pods, &entry)).collect()
    }

    fn get(&self, group: &str, resource: &str, namespace: &str, name: &str) -> Option<Arc<Value>> {
        self.object(group, resource, namespace, name).ok()?
    }
}
