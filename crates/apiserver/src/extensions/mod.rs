//! The APIs that users add: CustomResourceDefinitions and APIServices, kept in step with the cache.

mod api_service;
mod definition;
mod proxy;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, RwLock};
use skiff_serving::KeyPair;
use skiff_store::Guard;
use tokio::sync::Notify;

use self::api_service::ApiService;
use crate::cache::Cache;
use crate::registry::{Registry, ServedResource};
use crate::storage::{self, Entry, Store};
use crate::web::{Request, Verb};

pub(crate) use proxy::proxy;

pub(crate) use self::api_service::{CUSTOM_PRIORITIES, ExtensionServer, MANAGED, RemoteDiscovery};
pub(crate) use self::definition::Definition;

pub(crate) const DEFINITIONS: (&str, &str) = ("apiextensions.k8s.io", "customresourcedefinitions");
pub(crate) const SERVICES: (&str, &str) = ("apiregistration.k8s.io", "apiservices");

pub(crate) struct Extensions {
    builtin: Arc<Registry>,
    proxy_client: Option<KeyPair>,
    /// By group, then plural.
    definitions: RwLock<BTreeMap<String, BTreeMap<String, Arc<Definition>>>>,
    /// By name, leaving out those of built-in APIs.
    services: RwLock<BTreeMap<String, Arc<ApiService>>>,
    /// Rises with every change that discovery may show.
    epoch: AtomicU64,
    /// Rises with every restore, after which a uid and a generation may stand for another schema.
    restore_count: AtomicU64,
    /// The groups whose definitions need looking at.
    pub(crate) dirty_groups: Mutex<BTreeSet<String>>,
    pub(crate) definitions_changed: Notify,
    pub(crate) services_changed: Notify,
}

/// Where a request goes that no built-in resource takes.
pub(crate) enum Location {
    Custom(Arc<ServedResource>),
    Remote(Arc<ExtensionServer>),
}

impl Extensions {
    pub(crate) fn new(builtin: Arc<Registry>, proxy_client: Option<KeyPair>) -> Self {
        Self {
            builtin,
            proxy_client,
            definitions: RwLock::default(),
            services: RwLock::default(),
            epoch: AtomicU64::default(),
            restore_count: AtomicU64::default(),
            dirty_groups: Mutex::default(),
            definitions_changed: Notify::new(),
            services_changed: Notify::new(),
        }
    }

    /// From here on, a change shows before its write is acknowledged.
    pub(crate) fn follow(self: &Arc<Self>, cache: &Cache) {
        let this = self.clone();
        cache.follow(DEFINITIONS.0, DEFINITIONS.1, move |_, name, entry| {
            this.note_definition(name, entry)
        });
        let this = self.clone();
        cache.follow(SERVICES.0, SERVICES.1, move |_, name, entry| {
            this.note_service(name, entry)
        });

        for (group, plural) in [
            ("", "services"),
            ("", "endpoints"),
            ("discovery.k8s.io", "endpointslices"),
        ] {
            let this = self.clone();
            cache.follow(group, plural, move |namespace, name, _| {
                for remote in this
                    .services
                    .read()
                    .values()
                    .filter_map(|service| service.remote.as_ref())
                {
                    remote.note_endpoints_changed(namespace, name);
                }
            });
        }
    }

    /// Before saying that there is no such API, this catches up with what other apiservers have stored.
    pub(crate) async fn locate(&self, cache: &Cache, request: &Request<'_>) -> Option<Location> {
        if !request.path.starts_with("/apis") && !request.path.starts_with("/openapi") {
            return None;
        }
        if let Some(found) = self.locate_now(request) {
            return Some(found);
        }

        cache.catch_up_briefly().await;
        self.locate_now(request)
    }

    fn locate_now(&self, request: &Request) -> Option<Location> {
        let path = request
            .path
            .strip_prefix("/openapi/v3")
            .unwrap_or(request.path);
        let mut segments = path.strip_prefix("/apis/")?.split('/');
        let group = segments.next()?;
        let version = segments.next()?;

        let service_name = format!("{version}.{group}");
        if let Some(remote) = self
            .services
            .read()
            .get(&service_name)
            .and_then(|service| service.remote.clone())
        {
            let is_discovery = request.info.is_none();
            let is_local = remote.leaves_metrics_to_skiff() || is_discovery && remote.is_stood_in();
            return (!is_local).then_some(Location::Remote(remote));
        }

        let info = request.info.as_ref()?;
        let served = self.definition(group, info.resource)?.served(version)?;
        let spans_namespaces = served.namespaced
            && info.name.is_empty()
            && matches!(info.verb, Verb::List | Verb::Watch);
        (served.namespaced == info.in_namespace || spans_namespaces)
            .then_some(Location::Custom(served))
    }

    /// What the store must check when it creates an object of `served`: that its definition is still as this server
    /// knows it. The clean-up of a definition would miss an object that is stored after it has looked.
    pub(crate) fn creation_guard(
        &self,
        store: &Store,
        served: &ServedResource,
    ) -> Result<Option<Guard>, Terminating> {
        if served.version_set.custom.is_none() {
            return Ok(None);
        }
        let seen = store.revision();
        let definition = self.definition_in_force(served).ok_or(Terminating)?;

        let key = definition.key().clone();
        Ok(Some(match store.try_get(&key) {
            Ok(_) => Guard::At(key, definition.revision()),
            // A definition stays in force when its stored value is damaged, which gave the key another revision.
            Err(_) => Guard::NotWrittenSince(key, seen),
        }))
    }

    /// Whether a built-in or a custom resource has this plural.
    pub(crate) fn knows_plural(&self, plural: &str) -> bool {
        let definitions = self.definitions(None);
        let custom = definitions
            .iter()
            .flat_map(|definition| definition.outlines());
        self.builtin
            .all()
            .iter()
            .chain(custom)
            .any(|served| served.plural == plural)
    }

    fn note_definition(&self, name: &str, entry: Option<&Arc<Entry>>) {
        let Some((plural, group)) = name.split_once('.') else {
            return;
        };

        let old = self.definition(group, plural);
        let restore_count = self.restore_count.load(Ordering::Acquire);
        let new = entry
            .and_then(|entry| Definition::read(entry, old.as_deref(), &self.builtin, restore_count))
            .map(Arc::new);
        let mut definitions = self.definitions.write();
        let members = definitions.entry(group.into()).or_default();
        match &new {
            Some(new) => members.insert(plural.into(), new.clone()),
            None => members.remove(plural),
        };

        if members.is_empty() {
            definitions.remove(group);
        }
        drop(definitions);
        old.into_iter()
            .for_each(|old| old.retire_unless_kept_by(new.as_deref()));
        self.mark_dirty(group);
    }

    fn note_service(&self, name: &str, entry: Option<&Arc<Entry>>) {
        let Some((_, group)) = name
            .split_once('.')
            .filter(|(version, group)| !self.builtin.is_builtin(group, version))
        else {
            return;
        };

        let old = self.services.read().get(name).cloned();
        match entry.map(|entry| {
            ApiService::read(
                &storage::parse(entry),
                old.as_deref(),
                self.proxy_client.as_ref(),
            )
        }) {
            Some(new) => self.services.write().insert(name.into(), Arc::new(new)),
            None => self.services.write().remove(name),
        };

        self.services_changed.notify_one();
        self.mark_dirty(group);
    }

    fn mark_dirty(&self, group: &str) {
        self.invalidate_discovery();
        self.dirty_groups.lock().insert(group.into());
        self.definitions_changed.notify_one();
    }

    pub(crate) fn note_restore(&self) {
        self.restore_count.fetch_add(1, Ordering::AcqRel);
    }

    pub(crate) fn invalidate_discovery(&self) {
        self.epoch.fetch_add(1, Ordering::AcqRel);
    }

    pub(crate) fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Acquire)
    }

    pub(crate) fn definition(&self, group: &str, plural: &str) -> Option<Arc<Definition>> {
        self.definitions.read().get(group)?.get(plural).cloned()
    }

    /// Those of one group, or all.
    pub(crate) fn definitions(&self, group: Option<&str>) -> Vec<Arc<Definition>> {
        let definitions = self.definitions.read();
        match group {
            Some(group) => definitions
                .get(group)
                .into_iter()
                .flat_map(BTreeMap::values)
                .cloned()
                .collect(),
            None => definitions
                .values()
                .flat_map(BTreeMap::values)
                .cloned()
                .collect(),
        }
    }

    pub(crate) fn services(&self) -> Vec<Arc<ApiService>> {
        self.services.read().values().cloned().collect()
    }

    pub(crate) fn find_kind(&self, api_version: &str, kind: &str) -> Option<Arc<ServedResource>> {
        let (group, version) = api_version.split_once('/')?;
        let has_kind = |definition: &&Arc<Definition>| {
            definition
                .outlines()
                .iter()
                .any(|served| served.kind.name == kind)
        };
        self.definitions(Some(group))
            .iter()
            .find(has_kind)?
            .served(version)
    }

    /// Whether this is a custom resource whose definition is being deleted, or is gone.
    pub(crate) fn is_terminating(&self, served: &ServedResource) -> bool {
        served.version_set.custom.is_some() && self.definition_in_force(served).is_none()
    }

    fn definition_in_force(&self, served: &ServedResource) -> Option<Arc<Definition>> {
        let uid = &served.version_set.custom.as_ref()?.definition_uid;
        let current = self.definition(&served.kind.group, &served.plural);
        current.filter(|current| !current.is_terminating() && current.uid() == uid)
    }
}

/// A custom resource's definition is being deleted, or is gone.
pub(crate) struct Terminating;
