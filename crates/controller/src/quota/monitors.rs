//! Watches a resource for as long as some quota counts it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use skiff_chance::HashMap;
use skiff_meta::GroupResource;
use skiff_release::Release;
use skiff_rules::quota::{CLAIMS, DEVICE_CLAIMS, Footprint, PODS, SERVICES};
use skiff_runtime::{
    Api, ApiError, Backoff, Catalog, Connection, Informer, Meta, MetadataOnly, Object, Queue,
    Resource, SharedInformer, Term, Text, View,
};
use skiff_value::{Value, json};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::recount::Entry;
use super::{BATCH_DELAY, Quota, Wire};

/// The resources whose objects are measured, and not only counted.
const MEASURED: [GroupResource; 4] = [PODS, SERVICES, CLAIMS, DEVICE_CLAIMS];
/// Discovery is read this often while a quota names a resource that is not served.
const WHILE_MISSING: Duration = Duration::from_secs(3);
/// And this often while there are quotas, since a resource can go or change its version.
const WHILE_SERVED: Duration = Duration::from_secs(60);

/// By uid.
pub(super) type Objects = HashMap<Text, Arc<Entry>>;

pub(super) struct Monitors {
    connection: Connection,
    release: Release,
    quotas: Informer<Quota>,
    queue: Queue,
    /// By `plural.group`. `None` for a resource that is not served.
    watches: Mutex<HashMap<String, Option<Watch>>>,
    changed: Notify,
}

struct Watch {
    resource: Resource,
    monitor: Arc<Monitor>,
    _task: AbortOnDropHandle<()>,
}

pub(super) struct Monitor {
    api: Api,
    /// `None` for a resource that is only counted.
    measured: Option<GroupResource<'static>>,
    listed: AtomicBool,
    by_namespace: Mutex<HashMap<Text, Objects>>,
}

pub(super) enum MonitorState {
    Watched(Arc<Monitor>),
    Awaited,
    NotServed,
}

impl Monitors {
    pub(super) fn new(
        connection: &Connection,
        release: Release,
        quotas: &Informer<Quota>,
        queue: &Queue,
    ) -> Self {
        let connection = connection.clone();
        let quotas = quotas.clone();
        let queue = queue.clone();
        Self {
            connection,
            release,
            quotas,
            queue,
            watches: Mutex::default(),
            changed: Notify::new(),
        }
    }

    /// Says that what the quotas count may have changed.
    pub(super) fn resync(&self) {
        self.changed.notify_one();
    }

    pub(super) fn state_of(&self, resource: &str) -> MonitorState {
        match self.watches.lock().get(resource) {
            Some(Some(watch)) if watch.monitor.listed.load(Ordering::Acquire) => {
                MonitorState::Watched(watch.monitor.clone())
            }
            Some(None) => MonitorState::NotServed,
            _ => MonitorState::Awaited,
        }
    }

    pub(super) async fn run(self: Arc<Self>) {
        let mut pause = None;
        let mut failures = 0;
        loop {
            let is_due = tokio::select! {
                biased;
                () = skiff_clock::sleep(pause.unwrap_or_default()), if pause.is_some() => true,
                () = self.changed.notified() => false,
            };
            let wanted: BTreeSet<_> = self
                .quotas
                .all()
                .iter()
                .flat_map(|quota| quota.resources(self.release))
                .collect();

            self.watches
                .lock()
                .retain(|resource, _| wanted.contains(resource));

            let lacks_some = || self.watches.lock().values().flatten().count() < wanted.len();
            if is_due || lacks_some() {
                let Ok(catalog) = Catalog::discover(&self.connection).await else {
                    failures += 1;
                    pause = Some(Backoff::OUTAGE.after(failures));
                    continue;
                };
                failures = 0;
                for resource in wanted.iter() {
                    self.adjust(resource, &catalog);
                }
            }

            pause = (!wanted.is_empty()).then(|| {
                if lacks_some() {
                    WHILE_MISSING
                } else {
                    WHILE_SERVED
                }
            });
        }
    }

    fn adjust(&self, name: &str, catalog: &Catalog) {
        let countable = catalog
            .served
            .iter()
            .filter(|served| served.namespaced && served.offers(&["list", "watch"]));
        let served = countable
            .map(|served| &served.resource)
            .find(|resource| qualified(resource).to_string() == name);

        let mut watches = self.watches.lock();
        if watches
            .get(name)
            .map(|watch| watch.as_ref().map(|watch| &watch.resource))
            != Some(served)
        {
            watches.insert(name.to_owned(), served.map(|resource| self.watch(resource)));
            wake_all(&self.quotas, &self.queue);
        }
    }

    fn watch(&self, resource: &Resource) -> Watch {
        match MEASURED
            .iter()
            .position(|measured| *measured == qualified(resource))
        {
            Some(0) => self.start(resource, View::All, Measured::<0>::entry),
            Some(1) => self.start(resource, View::All, Measured::<1>::entry),
            Some(2) => self.start(resource, View::All, Measured::<2>::entry),
            Some(3) => self.start(resource, View::All, Measured::<3>::entry),
            _ => {
                let one = Arc::new(Entry {
                    footprint: Footprint::of(qualified(resource), &Value::Null),
                    expires: None,
                });
                self.start(resource, View::Metadata, move |_: &MetadataOnly| {
                    one.clone()
                })
            }
        }
    }

    fn start<T: Object>(
        &self,
        resource: &Resource,
        view: View,
        entry: impl Fn(&T) -> Arc<Entry> + Send + Sync + 'static,
    ) -> Watch {
        let api = Api::new(&self.connection, resource.clone());
        let measured = MEASURED
            .into_iter()
            .find(|measured| *measured == qualified(resource));
        let monitor = Arc::new(Monitor {
            api,
            measured,
            listed: AtomicBool::new(false),
            by_namespace: Mutex::default(),
        });

        let mut shared_informer =
            SharedInformer::<T>::new(&self.connection, resource.clone(), view);
        let index = monitor.clone();
        let quotas = self.quotas.clone();
        let queue = self.queue.clone();
        shared_informer.on_change(move |old, new| {
            let Some(Meta { namespace, uid, .. }) = new.or(old).map(|object| object.meta()) else {
                return;
            };
            if index.put(namespace, uid, new.map(|object| entry(object))) {
                let affected = quotas.find(&Term::Selects(namespace.clone(), None));
                for quota in affected.iter() {
                    queue.add_after(quota.metadata.key(), BATCH_DELAY);
                }
            }
        });

        let index = monitor.clone();
        let quotas = self.quotas.clone();
        let queue = self.queue.clone();
        let objects = shared_informer.informer();
        let announce = async move {
            objects.synced().await;
            index.listed.store(true, Ordering::Release);
            wake_all(&quotas, &queue);
        };
        let task = tokio::spawn(async move {
            tokio::join!(shared_informer.run(), announce);
        });

        Watch {
            resource: resource.clone(),
            monitor,
            _task: AbortOnDropHandle::new(task),
        }
    }
}

pub(super) fn wake_all(quotas: &Informer<Quota>, queue: &Queue) {
    quotas
        .all()
        .iter()
        .for_each(|quota| queue.add(quota.metadata.key()));
}

fn qualified(resource: &Resource) -> GroupResource<'_> {
    GroupResource(resource.group(), &resource.plural)
}

impl Monitor {
    pub(super) fn objects_in(&self, namespace: &str) -> Objects {
        self.by_namespace
            .lock()
            .get(namespace)
            .cloned()
            .unwrap_or_default()
    }

    /// Asks the server whether it has no object beyond `counted`, and none that uses something else
    /// by now.
    pub(super) async fn covers_what_is_stored(
        &self,
        namespace: &str,
        counted: &Objects,
    ) -> Result<bool, ApiError> {
        let Some(resource) = self.measured else {
            let stored = self.api.list_metadata(namespace).await?;
            return Ok(stored
                .iter()
                .all(|object| counted.contains_key(&object.uid)));
        };

        let stored = self.api.list(namespace, "").await?;
        let mut stored = stored.into_iter().map(|object| measure(resource, object));
        Ok(stored.all(|(metadata, entry)| {
            counted
                .get(&metadata.uid)
                .is_some_and(|known| **known == entry)
        }))
    }

    /// Returns whether that changes a count. `None` removes the object.
    fn put(&self, namespace: &Text, uid: &Text, entry: Option<Arc<Entry>>) -> bool {
        let mut by_namespace = self.by_namespace.lock();
        let objects = by_namespace.entry(namespace.clone()).or_default();
        let old = match &entry {
            Some(entry) => objects.insert(uid.clone(), entry.clone()),
            None => objects.remove(uid),
        };
        if objects.is_empty() {
            by_namespace.remove(namespace);
        }
        old != entry
    }
}

/// An object of `MEASURED[N]`. The items of a list do not say their kind, so the type must.
#[derive(Deserialize)]
#[serde(from = "Wire<Value>")]
struct Measured<const N: usize>(Meta<Value>, Arc<Entry>);

impl<const N: usize> Measured<N> {
    fn entry(&self) -> Arc<Entry> {
        self.1.clone()
    }
}

impl<const N: usize> From<Wire<Value>> for Measured<N> {
    fn from(object: Wire<Value>) -> Self {
        let (metadata, entry) = measure(MEASURED[N], object);
        Self(metadata, Arc::new(entry))
    }
}

fn measure(
    resource: GroupResource,
    Wire {
        mut metadata,
        spec,
        status,
    }: Wire<Value>,
) -> (Meta<Value>, Entry) {
    let mut object = json!({"metadata": {
        "name": &*metadata.name,
        "uid": &*metadata.uid,
        "annotations": metadata.annotations.take(),
    }});
    if let Some(owner) = metadata
        .controller()
        .filter(|_| resource == skiff_rules::quota::DEVICE_CLAIMS)
    {
        object["metadata"]["ownerReferences"] = json!([{
            "apiVersion": &*owner.api_version,
            "kind": &*owner.kind,
            "uid": &*owner.uid,
            "controller": true,
        }]);
    }
    object["spec"] = spec;
    object["status"] = status;

    let deletion = metadata
        .deletion_timestamp
        .zip(metadata.deletion_grace_period_seconds);
    let expires = deletion
        .filter(|_| resource == PODS)
        .map(|(time, grace)| time.plus(grace));

    (
        metadata,
        Entry {
            footprint: Footprint::of(resource, &object),
            expires,
        },
    )
}

impl<const N: usize> Object for Measured<N> {
    type Annotations = Value;

    fn meta(&self) -> &Meta<Value> {
        &self.0
    }
}
