//! Starts and stops an apiserver.

mod assemble;
mod in_memory;

use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use futures::TryFutureExt;
use futures::future::BoxFuture;
use http_body_util::Either;
use skiff_meta::Status;
use skiff_release::{Release, Settings, Version};
use skiff_serving::{InMemoryServer, Listener, Stop};
use skiff_store::Backend;
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::DropGuard;

use self::assemble::{Components, Security, Shutdown};
use crate::cache::Cache;
use crate::config::Config;
use crate::controllers::Controllers;
use crate::error::StartError;
use crate::registry::Registry;
use crate::restore_lock::{InProcessClients, RestoreLock};
use crate::snapshots;
use crate::storage::{self, ObjectCodec, Store, Wanted};

/// The server goes by what these say without looking them up, so it could not tell which requests one would concern.
/// kube-apiserver does not become ready without them either.
const NEEDED_TO_START: [(&str, &str); 8] = [
    ("apiextensions.k8s.io", "customresourcedefinitions"),
    ("apiregistration.k8s.io", "apiservices"),
    ("admissionregistration.k8s.io", "mutatingadmissionpolicies"),
    (
        "admissionregistration.k8s.io",
        "mutatingadmissionpolicybindings",
    ),
    (
        "admissionregistration.k8s.io",
        "mutatingwebhookconfigurations",
    ),
    (
        "admissionregistration.k8s.io",
        "validatingwebhookconfigurations",
    ),
    (
        "admissionregistration.k8s.io",
        "validatingadmissionpolicies",
    ),
    (
        "admissionregistration.k8s.io",
        "validatingadmissionpolicybindings",
    ),
];

/// A running apiserver. Dropping it stops it in the background.
pub struct Server {
    address: SocketAddr,
    release: Release,
    restore_lock: Arc<RestoreLock>,
    in_memory: InMemoryServer,
    stop: DropGuard,
    task: JoinHandle<()>,
}

impl Server {
    /// Returns once the server is ready.
    pub fn start(config: Config) -> BoxFuture<'static, Result<Self, StartError>> {
        // An `async fn` is compiled in the crate that awaits it, and with it the whole request path. That crate may be
        // optimized for size, or not at all.
        Box::pin(Self::open_and_start(config))
    }

    async fn open_and_start(config: Config) -> Result<Self, StartError> {
        skiff_meta::time::read_from(skiff_clock::now);

        let snapshot = config.snapshot.as_ref().map(|it| it.kubernetes_version());
        let wanted = Wanted::Resolved(config.release.clone(), snapshot);

        // Only the store can tell its release, but a mistake in the flags should not wait for it.
        let likely = likely_release(&config.release, snapshot)?;
        let security = Security::new(&config, likely)?;
        let codec = ObjectCodec::new(wanted, config.encryption_file.as_deref(), &config.store)?;

        // Before the port: of two servers on one folder, the second should hear about the folder.
        let store = Store::open(config.store.clone(), codec.clone()).await?;
        let registry = Arc::new(Registry::new(codec.layout()));
        let security = Some(security).filter(|_| registry.release == likely);
        let cache = Arc::new(Cache { store, registry });

        let started = Self::start_on(cache.clone(), codec, security, config).await;
        if started.is_err() {
            cache.store.close().await;
        }
        started
    }

    async fn start_on(
        cache: Arc<Cache>,
        codec: ObjectCodec,
        security: Option<Security>,
        mut config: Config,
    ) -> Result<Self, StartError> {
        check_readable(&cache, &codec)?;
        let release = cache.registry.release;
        let security = security.map_or_else(|| Security::new(&config, release), Ok)?;

        let verifier = security.authenticator.client_verifier();
        let listener = Listener::bind(config.bind, config.serving.clone(), verifier).await?;
        let address = listener.address();

        // After the port, so that a start that fails for it can be tried again.
        let snapshot = config.snapshot.take().map(Into::into);
        snapshots::initialize_store(&cache.store, &codec, snapshot.as_ref()).await?;
        drop(snapshot);

        let reloader = security.reloader(&config);
        let shutdown = Shutdown::default();
        let Components { chain, controllers } =
            Components::new(&config, security, &cache, codec.clone(), address, &shutdown);
        let mut tasks = write_first_objects(&cache, &codec, &controllers, &config)
            .await
            .map_err(StartError::Bootstrap)?;
        if let Some(reloader) = reloader {
            tasks.spawn(reloader);
        }

        let restore_lock = chain.restore_lock.clone();
        let chain = Arc::new(chain);
        let in_memory = in_memory::server(Arc::downgrade(&chain));
        let stop = Stop {
            token: shutdown.stopping.clone(),
            timeout: config.shutdown_timeout.min(config.request_timeout),
        };
        let serving = listener.serve(stop, move |certificates, address| {
            let peer = chain.peer(certificates, address);
            let chain = chain.clone();
            move |request: http::Request<_>| {
                chain.clone().serve(peer.clone(), request.map(Either::Left))
            }
        });

        let stop = shutdown.leaving.clone().drop_guard();
        let delay = config.shutdown_delay;
        let task = tokio::spawn(async move {
            let leave = async {
                shutdown.leaving.cancelled().await;
                tokio::join!(controllers.withdraw_endpoint(), tokio::time::sleep(delay));
                shutdown.stopping.cancel();
            };
            tokio::join!(serving, leave);

            tasks.shutdown().await;
            cache.store.close().await;
        });

        Ok(Self {
            address,
            release,
            restore_lock,
            in_memory,
            stop,
            task,
        })
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// What it plays.
    pub fn release(&self) -> Release {
        self.release
    }

    /// The way in for clients on the server's own runtime.
    pub fn in_memory(&self) -> InMemoryServer {
        self.in_memory.clone()
    }

    /// Has `clients` stopped for each restore, for as long as they live. The first to be set stay.
    pub fn set_in_process_clients(&self, clients: Weak<dyn InProcessClients>) {
        self.restore_lock.set_clients(clients);
    }

    /// Stops being ready, lets writes in flight finish, ends watches and releases the store.
    pub async fn stop(self) {
        drop(self.stop);
        let _ = self.task.await;
    }
}

/// Fails if the settings fit no store at all.
fn likely_release(settings: &Settings, snapshot: Option<Version>) -> Result<Release, StartError> {
    let error = match settings.resolve(snapshot) {
        Ok(release) => return Ok(release),
        Err(error) => error,
    };

    let mut stored = Version::ALL.iter().rev().filter(|_| snapshot.is_none());
    let fitting = stored.find_map(|version| settings.resolve(Some(*version)).ok());
    Ok(fitting.ok_or(error)?)
}

/// The release is recorded before them.
async fn write_first_objects(
    cache: &Cache,
    codec: &ObjectCodec,
    controllers: &Controllers,
    config: &Config,
) -> Result<JoinSet<()>, Status> {
    let record = codec
        .record_release(&cache.store)
        .map_err(storage::store_error_to_status);

    if matches!(config.store, Backend::Etcd(_)) {
        record.await?;
        return controllers.start(config).await;
    }

    // Our own stores keep the order in which writes are sent, so these can share a commit.
    let ((), tasks) = tokio::try_join!(biased; record, controllers.start(config))?;
    Ok(tasks)
}

/// Refuses a store from which the server would serve a cluster other than the stored one.
fn check_readable(cache: &Cache, codec: &ObjectCodec) -> Result<(), StartError> {
    if let Some(value) = codec.later_value() {
        return Err(StartError::LaterRelease(
            value,
            cache.registry.release.version(),
        ));
    }
    if let Some(why) = storage::why_all_is_unreadable(&cache.store) {
        return Err(StartError::Unreadable(why));
    }

    let unreadable = NEEDED_TO_START
        .into_iter()
        .filter_map(|(group, plural)| cache.registry.find_stored(group, plural))
        .find_map(|served| cache.store.first_unreadable(served.collection()));
    unreadable.map_or(Ok(()), |value| {
        Err(StartError::UnreadableConfiguration(value))
    })
}
