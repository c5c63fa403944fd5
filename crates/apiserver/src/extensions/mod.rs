//! The APIs that users add: CustomResourceDefinitions and APIServices, kept in step with the cache.

mod api_service;
mod availability;
mod cleanup;
mod definition;
mod establish;
mod leftovers;
mod naming;
mod proxy;
mod webhook;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) use api_service::Remote;
pub(crate) use availability::keep_availability;
pub(crate) use establish::{CUSTOM_PRIORITIES, edit_status, keep_definitions};
pub(crate) use leftovers::{Leftovers, drop_dead_series};
pub(crate) use naming::set_condition;
use parking_lot::{Mutex, RwLock};
pub(crate) use proxy::proxy;
use skiff_store::Guard;
use tokio::sync::Notify;
pub(crate) use webhook::ConversionWebhook;

use self::api_service::ApiService;
use self::definition::Definition;
use crate::KeyPair;
use crate::api::Api;
use crate::registry::{Registry, Served};
use crate::storage::{self, Entry};
use crate::web::Head;
use crate::web::route::{Route, Verb};

const DEFINITIONS: (&str, &str) = ("apiextensions.k8s.io", "customresourcedefinitions");
const SERVICES: (&str, &str) = ("apiregistration.k8s.io", "apiservices");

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
    era: AtomicU64,
    /// The groups whose definitions need looking at.
    unsettled: Mutex<BTreeSet<String>>,
    definitions_changed: Notify,
    services_changed: Notify,
}

/// Where a request goes that no built-in resource takes.
pub(crate) enum Location {
    Custom(Arc<Served>),
    Remote(Arc<Remote>),
}

/// Before saying that there is no such API, this catches up with what other apiservers have stored.
pub(crate) async fn locate(
    api: &Api,
    head: &Head<'_>,
    route: Option<&Route<'_>>,
) -> Option<Location> {
    let path = head.path.strip_prefix("/openapi/v3").unwrap_or(head.path);
    if !path.starts_with("/apis") && !head.path.starts_with("/openapi") {
        return None;
    }
    let find = || {
        let mut segments = path.strip_prefix("/apis/")?.split('/');
        let group = segments.next()?;
        let version = segments.next()?;
        if let Some(remote) = api
            .extensions
            .services
            .read()
            .get(&format!("{version}.{group}"))
            .and_then(|it| it.remote.clone())
        {
            return Some(Location::Remote(remote));
        }
        let route = route?;
        let served = api
            .extensions
            .definition(group, route.resource)?
            .served(version)?;
        let spans_namespaces = served.namespaced
            && route.name.is_empty()
            && matches!(route.verb, Verb::List | Verb::Watch);
        (served.namespaced == route.in_namespace || spans_namespaces)
            .then_some(Location::Custom(served))
    };
    if let found @ Some(_) = find() {
        return found;
    }
    api.catch_up_briefly().await;
    find()
}

impl Extensions {
    pub(crate) fn new(builtin: Arc<Registry>, proxy_client: Option<KeyPair>) -> Self {
        Self {
            builtin,
            proxy_client,
            definitions: RwLock::default(),
            services: RwLock::default(),
            epoch: AtomicU64::default(),
            era: AtomicU64::default(),
            unsettled: Mutex::default(),
            definitions_changed: Notify::new(),
            services_changed: Notify::new(),
        }
    }

    /// From here on, a change shows before its write is acknowledged.
    pub(crate) fn connect(api: &Api) {
        let follow = |(group, plural), note: fn(&Self, &str, Option<&Arc<Entry>>)| {
            let (extensions, Some(served)) = (
                api.extensions.clone(),
                api.registry.find_stored(group, plural),
            ) else {
                return;
            };
            let skipped = served.collection().len();
            api.store.observe(served.collection(), move |old, new| {
                new.or(old).into_iter().for_each(|entry| {
                    note(
                        &extensions,
                        entry.key.get(skipped..).unwrap_or_default(),
                        new,
                    )
                });
            });
        };
        follow(DEFINITIONS, Self::note_definition);
        follow(SERVICES, Self::note_service);
        for backing in [
            ("", "services"),
            ("", "endpoints"),
            ("discovery.k8s.io", "endpointslices"),
        ] {
            follow(backing, |extensions, key, _| {
                let services = extensions.services.read();
                services
                    .values()
                    .filter_map(|service| service.remote.as_ref())
                    .for_each(|remote| remote.note_backing(key));
            });
        }
    }

    fn note_definition(&self, name: &str, entry: Option<&Arc<Entry>>) {
        let Some((plural, group)) = name.split_once('.') else {
            return;
        };
        let old = self.definition(group, plural);
        let era = self.era.load(Ordering::Acquire);
        let new = entry
            .and_then(|entry| Definition::read(entry, old.as_deref(), &self.builtin, era))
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
            .for_each(|old| old.hand_over_to(new.as_deref()));
        self.unsettle(group);
    }

    fn note_service(&self, name: &str, entry: Option<&Arc<Entry>>) {
        let Some((_, group)) = name
            .split_once('.')
            .filter(|(version, group)| !crate::paths::is_builtin(group, version))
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
        self.unsettle(group);
    }

    fn unsettle(&self, group: &str) {
        self.advance();
        self.unsettled.lock().insert(group.into());
        self.definitions_changed.notify_one();
    }

    pub(crate) fn begin_era(&self) {
        self.era.fetch_add(1, Ordering::AcqRel);
    }

    pub(crate) fn advance(&self) {
        self.epoch.fetch_add(1, Ordering::AcqRel);
    }

    pub(crate) fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Acquire)
    }

    fn definition(&self, group: &str, plural: &str) -> Option<Arc<Definition>> {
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

    pub(crate) fn find_kind(&self, api_version: &str, kind: &str) -> Option<Arc<Served>> {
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
    pub(crate) fn is_withdrawn(&self, served: &Served) -> bool {
        served.family.custom.is_some() && self.definition_in_force(served).is_none()
    }

    fn definition_in_force(&self, served: &Served) -> Option<Arc<Definition>> {
        let uid = &served.family.custom.as_ref()?.definition_uid;
        let current = self.definition(&served.kind.group, &served.plural);
        current.filter(|current| !current.is_terminating() && current.uid() == uid)
    }
}

/// A custom resource's definition is being deleted, or is gone.
pub(crate) struct Withdrawn;

/// What the store must check when it creates an object of `served`: that its definition is still as this server
/// knows it. The clean-up of a definition would miss an object that is stored after it has looked.
pub(crate) fn creation_guard(api: &Api, served: &Served) -> Result<Option<Guard>, Withdrawn> {
    if served.family.custom.is_none() {
        return Ok(None);
    }
    let seen = api.store.revision();
    let definition = api
        .extensions
        .definition_in_force(served)
        .ok_or(Withdrawn)?;

    let key = definition.key().clone();
    Ok(Some(match api.store.try_get(&key) {
        Ok(_) => Guard::At(key, definition.revision()),
        // A definition stays in force when its stored value is damaged, which gave the key another revision.
        Err(_) => Guard::NotWrittenSince(key, seen),
    }))
}
