//! What the controllers share: one informer for each type, and the means to connect informers to
//! work queues.
//!
//! An informer runs only if some controller asks for it. If its first list shows that the server
//! does not serve its resource, the controllers that asked are left out.

use std::any::{Any, TypeId};
use std::fmt::Display;
use std::hash::Hash;
use std::sync::Arc;

use skiff_chance::HashMap;
use skiff_release::Release;
use skiff_runtime::{
    ApiError, Connection, Informer, Key, Meta, Next, Object, Queue, Recorder, Resource,
    SharedInformer, Tasks, View,
};
use tokio_util::sync::CancellationToken;

/// When to sync the key again, or an error, after which that happens with back-off.
pub(crate) type Outcome = Result<Next, ApiError>;
/// Nothing is left to do until something changes.
pub(crate) const DONE: Outcome = Ok(Next::OnChange);

/// A struct with the fields of one kind that controllers read. [`watched!`] implements it.
pub(crate) trait Watched: Object {
    const RESOURCE: Resource;
    const VIEW: View = View::All;
}

/// Implements [`Object`] and [`Watched`] for a struct with a `metadata` field.
///
/// It takes the struct, the type of its annotations and its resource. `view` narrows what is
/// watched, and `terms` is a function that gives the index keys under which `Informer::find` finds
/// an object.
macro_rules! watched {
    ($type:ty, $annotations:ty, $resource:expr $(, view: $view:expr)? $(, terms: $terms:expr)? $(,)?) => {
        impl skiff_runtime::Object for $type {
            type Annotations = $annotations;

            fn meta(&self) -> &skiff_runtime::Meta<$annotations> {
                &self.metadata
            }

            $(fn terms(&self) -> Vec<skiff_runtime::Term> {
                $terms(self)
            })?
        }

        impl $crate::manager::Watched for $type {
            const RESOURCE: skiff_runtime::Resource = $resource;
            $(const VIEW: skiff_runtime::View = $view;)?
        }
    };
}
pub(crate) use watched;

/// Syncs one key. No key is synced by two workers at once.
pub(crate) trait Reconcile<K = Key>: Send + Sync + 'static {
    fn reconcile(&self, key: K) -> impl Future<Output = Outcome> + Send;
}

pub(crate) type RemovalHook = Box<dyn Fn(&Meta) + Send + Sync>;
/// Sets ranges of pod addresses aside for a node that lacks them, and returns them.
pub(crate) type RangeHook = Box<dyn Fn(&Key) -> Option<Vec<String>> + Send + Sync>;

/// A controller, as the informers that it needs know it.
#[derive(Clone, Default)]
struct Dependent {
    name: &'static str,
    left_out: CancellationToken,
}

/// A [`SharedInformer`] of any type that has not been started.
struct Registration {
    shared_informer: Box<dyn Any + Send>,
    resource: Resource,
    dependents: Vec<Dependent>,
    start: fn(Self, &mut Tasks),
}

impl Registration {
    fn new<T: Watched>(connection: &Connection, resource: Resource) -> Self {
        Self {
            shared_informer: Box::new(SharedInformer::<T>::new(
                connection,
                resource.clone(),
                T::VIEW,
            )),
            resource,
            dependents: Vec::new(),
            start: Self::start_as::<T>,
        }
    }

    fn start_as<T: Watched>(self, tasks: &mut Tasks) {
        if let Ok(mut shared_informer) = self.shared_informer.downcast::<SharedInformer<T>>() {
            shared_informer.end_if_unserved(move || leave_out(&self.dependents, &self.resource));
            tasks.spawn(shared_informer.run());
        }
    }
}

fn leave_out(dependents: &[Dependent], resource: &Resource) {
    let Resource {
        api_version,
        plural,
        ..
    } = resource;
    for Dependent { name, left_out } in dependents {
        if !left_out.is_cancelled() {
            tracing::warn!(
                "{name} is left out, because the server does not serve {api_version} {plural}"
            );
            left_out.cancel();
        }
    }
}

pub(crate) struct Manager {
    pub(crate) connection: Connection,
    pub(crate) release: Release,
    pub(crate) tasks: Tasks,
    pub(crate) recorder: Recorder,
    /// The garbage collector calls it for every object that leaves the cluster.
    pub(crate) on_removed: RemovalHook,
    /// The node lifecycle controller calls it when it writes to a node anyway.
    pub(crate) ranges_for: Option<RangeHook>,
    shared_informers: HashMap<TypeId, Registration>,
    /// The controller that is being set up.
    current: Dependent,
}

impl Manager {
    pub(crate) fn new(connection: Connection, release: Release) -> Self {
        let mut tasks = Tasks::default();
        let recorder = Recorder::start(&connection, "kube-controller-manager", &mut tasks);
        Self {
            connection,
            release,
            tasks,
            recorder,
            on_removed: Box::new(|_| {}),
            ranges_for: None,
            shared_informers: HashMap::default(),
            current: Dependent::default(),
        }
    }

    /// The informers and workers that are asked for from now on are this controller's.
    pub(crate) fn begin_controller(&mut self, name: &'static str) {
        self.current = Dependent {
            name,
            left_out: CancellationToken::new(),
        };
    }

    /// For a kind that is newer than some releases: has `T` watched in its own API version if the
    /// release has that, and else in `older`.
    pub(crate) fn fall_back_to<T: Watched>(&mut self, older: &'static str) {
        let mut resource = T::RESOURCE;
        if self
            .release
            .api(&resource.api_version, &resource.plural)
            .is_none()
        {
            resource.api_version = older.into();
        }

        let registration = Registration::new::<T>(&self.connection, resource);
        self.shared_informers
            .entry(TypeId::of::<T>())
            .or_insert(registration);
    }

    /// The watch of `T`, for a handler that needs more than [`Self::watch`] offers.
    pub(crate) fn shared_informer<T: Watched>(&mut self) -> &mut SharedInformer<T> {
        let registration = self
            .shared_informers
            .entry(TypeId::of::<T>())
            .or_insert_with(|| Registration::new::<T>(&self.connection, T::RESOURCE));

        let dependents = &mut registration.dependents;
        if dependents
            .iter()
            .all(|known| known.name != self.current.name)
        {
            dependents.push(self.current.clone());
        }

        registration
            .shared_informer
            .downcast_mut()
            .expect("a shared informer is filed under its own type")
    }

    /// The shared cache of `T`.
    pub(crate) fn informer<T: Watched>(&mut self) -> Informer<T> {
        self.shared_informer().informer()
    }

    /// A queue that gets the key of every `T` that changes.
    pub(crate) fn queue_for<T: Watched>(&mut self) -> Queue {
        let queue = Queue::default();
        self.watch(&queue, |object: &T| Some(object.meta().key()));
        queue
    }

    /// Whenever a `T` changes, queues the `keys` of both its old and its new state.
    pub(crate) fn watch<T: Watched, I: IntoIterator<Item = Key>>(
        &mut self,
        queue: &Queue,
        keys: impl Fn(&T) -> I + Send + Sync + 'static,
    ) {
        self.watch_if(queue, |_, _| true, keys);
    }

    /// The same, but an update counts only if it `matters`.
    pub(crate) fn watch_if<T: Watched, I: IntoIterator<Item = Key>>(
        &mut self,
        queue: &Queue,
        matters: fn(&T, &T) -> bool,
        keys: impl Fn(&T) -> I + Send + Sync + 'static,
    ) {
        let queue = queue.clone();
        self.shared_informer::<T>().on_change(move |old, new| {
            if old.zip(new).is_none_or(|(old, new)| matters(old, new)) {
                old.into_iter()
                    .chain(new)
                    .flat_map(|object| keys(object))
                    .for_each(|key| queue.add(key));
            }
        });
    }

    /// The same for creations and deletions only.
    pub(crate) fn watch_existence<T: Watched, I: IntoIterator<Item = Key>>(
        &mut self,
        queue: &Queue,
        keys: impl Fn(&T) -> I + Send + Sync + 'static,
    ) {
        self.watch_if(queue, |_, _| false, keys);
    }

    /// For a queue that is not run by [`Self::run_workers`].
    pub(crate) fn measure<K: Clone + Eq + Hash + Display>(&self, queue: &Queue<K>, what: &str) {
        queue.measure(self.connection.metrics(), &queue_name(what));
    }

    /// Runs a controller on its queue, with up to `concurrency` keys at a time. `what` names the
    /// work in the log, and gives the queue its name in metrics.
    pub(crate) fn run_workers<K>(
        &mut self,
        what: &'static str,
        concurrency: usize,
        queue: Queue<K>,
        controller: impl Reconcile<K>,
    ) where
        K: Clone + Eq + Hash + Display + Send + Sync + 'static,
    {
        self.measure(&queue, what);

        let left_out = self.current.left_out.clone();
        self.tasks.spawn(async move {
            let work = queue.work(what, concurrency, |key| controller.reconcile(key));
            left_out.run_until_cancelled(work).await;

            // The informers that it shares with others go on adding keys.
            queue.work(what, 1, |_| async { DONE }).await;
        });
    }

    /// Starts the watches, once every controller has added its handlers.
    pub(crate) fn start_informers(mut self) -> Tasks {
        self.shared_informers
            .into_values()
            .for_each(|registration| (registration.start)(registration, &mut self.tasks));
        self.tasks
    }
}

impl<K, R: Reconcile<K>> Reconcile<K> for Arc<R> {
    fn reconcile(&self, key: K) -> impl Future<Output = Outcome> + Send {
        R::reconcile(self, key)
    }
}

pub(crate) fn keys<T: Object>(objects: Vec<Arc<T>>) -> Vec<Key> {
    objects.iter().map(|object| object.meta().key()).collect()
}

/// Kubernetes' name for the queue, where dashboards know one.
fn queue_name(what: &str) -> String {
    let known = match what {
        "replicaset-controller" => "replicaset",
        "replication-controller" => "replicationmanager",
        "garbage collection of" => "garbage_collector_attempt_to_delete",
        "deletion of namespace" => "namespace",
        "default ServiceAccount of" => "serviceaccount",
        "Endpoints" => "endpoint",
        "EndpointSlices of" => "endpoint_slice",
        "PodDisruptionBudget" => "disruption",
        "usage of quota" => "resource_quota_controller_resource_changes",
        "node" => "node_lifecycle_controller",
        other => other.trim_end_matches(" of").trim_end_matches(" in"),
    };

    known
        .to_lowercase()
        .replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
}
