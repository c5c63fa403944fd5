//! Finds what pods refer to in the API.
//!
//! Simulated nodes share watches that keep the names of keys, and never ask for a Secret's values.
//! A real node asks for each object by name when it needs it, which is all that the Node authorizer
//! allows.

mod certificates;
mod devices;
mod downward;
mod environment;
mod keys;
pub(crate) mod needs;
mod pem;
mod pod_certificate;
mod pod_key;
pub(crate) mod projections;
mod volumes;

use std::collections::BTreeMap;
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde_json::Value;
use skiff_release::Release;
use skiff_runtime::{
    Api, ApiError, Connection, Informer, Key, SharedInformer, Tasks, Term, Time, View, if_found,
};

use self::keys::SourceKeys;
use self::needs::Need;
pub(crate) use self::needs::{Consumer, Source};
use crate::nodes::Node;
use crate::pods::Pod;
use crate::sharing::fingerprint;

/// A pod this young may have overtaken, on its own watch, an object that was created before it.
const YOUNG_SECONDS: i64 = 5;

/// Stands for a value that a simulated node cannot read.
const UNKNOWN: &str = "unknown";

pub(crate) struct Sources {
    connection: Connection,
    nodes: Informer<Node>,
    /// By `Source`. Empty on a real node.
    caches: Vec<Informer<SourceKeys>>,
    tokens: volumes::Tokens,
    credentials: pod_certificate::Credentials,
    release: Release,
}

/// The addresses that the downward API tells.
pub(crate) struct PodAddresses {
    pub(crate) host_address: IpAddr,
    pub(crate) pod_address: Option<IpAddr>,
}

/// Whether a check takes the cache's word that something is missing.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Trust {
    Cache,
    ServerOnly,
}

impl Sources {
    pub(crate) fn by_name(
        connection: &Connection,
        nodes: Informer<Node>,
        release: Release,
    ) -> Self {
        Self {
            connection: connection.clone(),
            nodes,
            caches: Vec::new(),
            tokens: Default::default(),
            credentials: Default::default(),
            release,
        }
    }

    fn is_simulated(&self) -> bool {
        !self.caches.is_empty()
    }

    /// Starts the watches. `wake` is told of each object whose keys have changed.
    pub(crate) fn watch(
        &mut self,
        wake: impl Fn(Term) + Clone + Send + Sync + 'static,
        tasks: &mut Tasks,
    ) {
        for source in Source::ALL {
            let view = if source == Source::Secret {
                View::SecretKeys
            } else {
                View::All
            };
            let mut shared_informer =
                SharedInformer::<SourceKeys>::new(&self.connection, source.resource(), view);

            let wake = wake.clone();
            shared_informer.on_change(move |old, new| {
                if let Some(new) =
                    new.filter(|new| old.is_none_or(|old| old.fingerprint() != new.fingerprint()))
                {
                    wake(Term::Refers(source.noun(), new.metadata.key()));
                }
            });

            self.caches.push(shared_informer.informer());
            tasks.spawn(shared_informer.run());
        }
    }

    /// Changes when a pod that is blocked should try again, or its volumes are out of date.
    pub(crate) fn fingerprint(&self, pod: &Pod) -> u64 {
        let cached = |need: &Need| {
            Some(
                self.caches
                    .get(need.source as usize)?
                    .get(&need.key(&pod.metadata))?
                    .fingerprint(),
            )
        };
        let cached_keys: Vec<_> = pod.spec.needs.iter().map(cached).collect();

        fingerprint((
            cached_keys,
            &pod.metadata.labels,
            &pod.manifest()["metadata"]["annotations"],
            &pod.spec.containers,
        ))
    }

    /// Fails with the first thing that is missing.
    pub(crate) async fn check(
        &self,
        pod: &Pod,
        consumer: Consumer<'_>,
        trust: Trust,
    ) -> Result<(), String> {
        for need in pod.spec.needs.iter().filter(|need| need.is_of(consumer)) {
            let key = need.key(&pod.metadata);
            if let Some(cache) = self.caches.get(need.source as usize) {
                let is_young = pod
                    .metadata
                    .creation_timestamp
                    .is_some_and(|born| born.plus(YOUNG_SECONDS) > Time::now());

                match need.lack(&key, cache.get(&key).as_deref()) {
                    None => continue,
                    Some(lack)
                        if !is_young
                            && trust == Trust::Cache
                            && futures::FutureExt::now_or_never(cache.synced()).is_some() =>
                    {
                        return Err(lack);
                    }
                    Some(_) => {}
                }
            }

            let found = if_found(self.read::<SourceKeys>(need.source, &key).await);
            let found = found.map_err(|error| need.failure(&key, &error.to_string()))?;
            need.lack(&key, found.as_ref()).map_or(Ok(()), Err)?;
        }

        Ok(())
    }

    async fn read<T: DeserializeOwned>(&self, source: Source, key: &Key) -> Result<T, ApiError> {
        let api = Api::new(&self.connection, source.resource());
        if self.is_simulated() && source == Source::Secret {
            api.get_secret_keys(key).await
        } else {
            api.get(key).await
        }
    }

    /// The JSON of the pod's pull secrets, each a map by registry, and the names of those that
    /// cannot be read.
    pub(crate) async fn pull_secrets(&self, pod: &Pod) -> (Vec<Value>, Vec<String>) {
        let mut secrets = Vec::new();
        let mut missing = Vec::new();
        for reference in items(&pod.manifest()["spec"]["imagePullSecrets"]) {
            let data = self
                .data(pod, Source::Secret, reference)
                .await
                .unwrap_or_default();
            let json = |key: &str| skiff_runtime::from_json::<Value>(data.get(key)?).ok();
            match json(".dockerconfigjson")
                .and_then(|config| config.get("auths").cloned())
                .or_else(|| json(".dockercfg"))
            {
                Some(secret) => secrets.push(secret),
                None => missing.push(text(&reference["name"]).to_owned()),
            }
        }

        (secrets, missing)
    }

    /// What a ConfigMap or Secret holds. An optional one that is missing holds nothing.
    async fn data(
        &self,
        pod: &Pod,
        source: Source,
        reference: &Value,
    ) -> Result<BTreeMap<String, Vec<u8>>, String> {
        let name = text(reference.get("secretName").unwrap_or(&reference["name"]));
        let key = Key::new(pod.metadata.namespace.clone(), name);

        let object = match if_found(self.read::<Value>(source, &key).await)
            .map_err(|error| error.to_string())?
        {
            Some(object) => object,
            None if reference["optional"] == true => Value::Null,
            None => return Err(format!("{} {name:?} not found", source.noun())),
        };

        let mut entries = BTreeMap::new();
        for (field, is_encoded) in [("data", source == Source::Secret), ("binaryData", true)] {
            for (key, value) in object[field].as_object().into_iter().flatten() {
                let flaw = |_| format!("key {key} of {} {name:?} is not base64", source.noun());
                let bytes = if self.is_simulated() && source == Source::Secret {
                    UNKNOWN.into()
                } else if is_encoded {
                    BASE64_STANDARD.decode(text(value)).map_err(flaw)?
                } else {
                    text(value).into()
                };
                entries.insert(key.clone(), bytes);
            }
        }

        Ok(entries)
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
