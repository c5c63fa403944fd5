//! An indexed cache of one resource, shared by the loops of a component.

mod decoder;
mod reflector;
mod store;

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::RwLock;

use self::decoder::Decoder;
use self::reflector::{IfUnserved, Reflector};
use self::store::{Change, Shared, Store};
use crate::expectations::Expectations;
use crate::{Api, ApiError, Connection, Key, Object, Resource, Term};

/// Which objects, and how much of them, an informer asks for.
#[derive(Clone, Copy, Debug)]
pub enum View {
    /// Every object, whole.
    All,
    /// The objects that match this field selector.
    Fields(&'static str),
    /// The metadata of every object.
    Metadata,
    /// Every Secret, without its values. skiff's apiserver authorizes that as `secrets/keys`; Kubernetes' sends all.
    SecretKeys,
}

/// A cache of one resource. Clones share it; its [`SharedInformer`] fills it.
pub struct Informer<T> {
    api: Api,
    store: Arc<RwLock<Store>>,
    expectations: Arc<Expectations>,
    objects: PhantomData<fn() -> T>,
}

impl<T> Clone for Informer<T> {
    fn clone(&self) -> Self {
        Self {
            api: self.api.clone(),
            store: self.store.clone(),
            expectations: self.expectations.clone(),
            objects: PhantomData,
        }
    }
}

impl<T: Object> Informer<T> {
    /// Writes made through this are awaited by [`Self::caught_up`]. They must concern objects within the view.
    pub fn api(&self) -> &Api {
        &self.api
    }

    /// The cached object.
    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.store.read().get(key).cloned().map(typed)
    }

    /// The cached objects under an index term.
    pub fn find(&self, term: &Term) -> Vec<Arc<T>> {
        self.store.read().under(term).cloned().map(typed).collect()
    }

    /// Whether `test` holds for any cached object under an index term.
    pub fn any(&self, term: &Term, test: impl Fn(&T) -> bool) -> bool {
        self.store
            .read()
            .under(term)
            .any(|object| test(typed_ref(object)))
    }

    /// How many cached objects there are under an index term.
    pub fn count(&self, term: &Term) -> usize {
        self.store.read().count(term)
    }

    /// For how many cached objects under an index term `test` holds.
    pub fn count_if(&self, term: &Term, test: impl Fn(&T) -> bool) -> usize {
        self.store
            .read()
            .under(term)
            .filter(|object| test(typed_ref(object)))
            .count()
    }

    /// Whether nothing is cached.
    pub fn is_empty(&self) -> bool {
        self.store.read().is_empty()
    }

    /// Every cached object.
    pub fn all(&self) -> Vec<Arc<T>> {
        self.store.read().all().cloned().map(typed).collect()
    }

    /// Waits until the first list has reached the cache and its handlers.
    pub async fn synced(&self) {
        self.expectations.first_list().await;
    }

    /// Waits until the cache is synced and shows every write made so far through [`Self::api`].
    pub async fn caught_up(&self) -> Result<(), ApiError> {
        self.expectations.met().await
    }
}

const ONE_TYPE: &str = "an informer's store has only what its decoder has made";

fn typed<T: Object>(object: Shared) -> Arc<T> {
    let object: Arc<dyn Any + Send + Sync> = object;
    object.downcast().expect(ONE_TYPE)
}

fn typed_ref<T: Object>(object: &Shared) -> &T {
    let object: &dyn Any = &**object;
    object.downcast_ref().expect(ONE_TYPE)
}

type Handler<T> = Box<dyn Fn(Option<&Arc<T>>, Option<&Arc<T>>) + Send + Sync>;

/// Keeps an [`Informer`] up to date and tells handlers of each change.
pub struct SharedInformer<T> {
    informer: Informer<T>,
    view: View,
    namespace: String,
    handlers: Vec<Handler<T>>,
    if_unserved: IfUnserved,
}

impl<T: Object> SharedInformer<T> {
    /// Nothing is fetched before [`Self::run`].
    pub fn new(connection: &Connection, resource: Resource, view: View) -> Self {
        let expectations = Arc::<Expectations>::default();
        let api = Api {
            expectations: Some(expectations.clone()),
            ..Api::new(connection, resource)
        };
        Self {
            informer: Informer {
                api,
                store: Arc::default(),
                expectations,
                objects: PhantomData,
            },
            view,
            namespace: String::new(),
            handlers: Vec::new(),
            if_unserved: IfUnserved::Warn,
        }
    }

    /// A handle on the cache.
    pub fn informer(&self) -> Informer<T> {
        self.informer.clone()
    }

    /// Calls `handler` with an object's old and new state, once the cache shows the new one. It must not block.
    pub fn on_change(
        &mut self,
        handler: impl Fn(Option<&Arc<T>>, Option<&Arc<T>>) + Send + Sync + 'static,
    ) {
        self.handlers.push(Box::new(handler));
    }

    /// Calls `handler` with each side of a change that exists.
    pub fn on_touch(&mut self, handler: impl Fn(&T) + Send + Sync + 'static) {
        self.on_change(move |old, new| {
            old.into_iter()
                .chain(new)
                .for_each(|object| handler(object))
        });
    }

    /// If the server does not serve the resource, the cache counts as synced, and is empty.
    pub fn allow_unserved(&mut self) {
        self.if_unserved = IfUnserved::BeEmpty;
    }

    /// If the server does not serve the resource, [`Self::run`] calls `handler` and returns. The
    /// cache is then never synced.
    pub fn end_if_unserved(&mut self, handler: impl Fn() + Send + Sync + 'static) {
        self.if_unserved = IfUnserved::End(Box::new(handler));
    }

    /// Asks for the objects of one namespace only. An empty name stands for all.
    pub fn confine_to(&mut self, namespace: &str) {
        self.namespace = namespace.into();
    }

    /// Lists and watches until it is dropped.
    pub fn run(self) -> BoxFuture<'static, ()> {
        let handlers = self.handlers;
        let notify = move |(old, new): Change| {
            let old = old.map(typed);
            let new = new.map(typed);
            for handler in &handlers {
                handler(old.as_ref(), new.as_ref());
            }
        };

        let reflector = Reflector {
            store: self.informer.store,
            api: self.informer.api,
            view: self.view,
            namespace: self.namespace,
            if_unserved: self.if_unserved,
            expectations: self.informer.expectations,
            decoder: Decoder::of::<T>(),
            notify: Box::new(notify),
        };
        reflector.run()
    }
}
