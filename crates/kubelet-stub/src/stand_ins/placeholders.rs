//! Makes a placeholder for a missing Secret or ConfigMap that a simulated pod may have meant to
//! create.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::{Value, json};
use skiff_runtime::resources::NAMESPACES;
use skiff_runtime::{Api, ApiError, Event, Key, Text, if_found};

use super::{MARK, StandIns, mark};
use crate::pods::Pod;
use crate::sources::{Consumer, Source};

const KIND: &str = "placeholder";
const SOURCES: [Source; 2] = [Source::ConfigMap, Source::Secret];

/// The real object may be a few lines further down in the file that is being applied.
const GRACE: Duration = Duration::from_millis(500);

/// Every namespace gets it from a controller.
const ROOT_CA: &str = "kube-root-ca.crt";

/// The simulated pods that have run, and so may have created something.
#[derive(Default)]
pub(super) struct Creators {
    /// The names of those that are still there, by their ServiceAccount.
    present: BTreeMap<Key, BTreeSet<Text>>,
    /// What tasks were allowed to create, by namespace; an empty one stands for all. A hook's pod
    /// and roles are gone by the time that its Secret is missed.
    grants: BTreeMap<(Source, Text), Grant>,
    /// The uids of the pods that have found no creator.
    waiting: BTreeSet<Text>,
    /// Rises with each new creator.
    epoch: u64,
}

#[derive(Clone)]
struct Grant {
    pod: Key,
    /// It lapses with the pod's namespace.
    namespace_uid: Text,
}

impl StandIns {
    /// Changes when a pod that has found no creator should try again.
    pub(crate) fn epoch(&self) -> u64 {
        self.creators.as_ref().map_or(0, |it| it.lock().epoch)
    }

    pub(crate) fn observe(&self, pod: &Pod, is_gone: bool) {
        let Some(creators) = &self.creators else {
            return;
        };
        let mut creators = creators.lock();
        if is_gone {
            creators.waiting.remove(&pod.metadata.uid);
        }

        let Some(account) = pod.account().filter(|_| pod.has_run()) else {
            return;
        };
        let pods = creators.present.entry(account.clone()).or_default();
        let is_new = pods.is_empty();
        if is_gone {
            pods.remove(&pod.metadata.name);
        } else {
            pods.insert(pod.metadata.name.clone());
        }

        if pods.is_empty() {
            creators.present.remove(&account);
        } else if is_new {
            self.wake_waiting(&mut creators);
        }
    }

    fn wake_waiting(&self, creators: &mut Creators) {
        creators.epoch += 1;
        for uid in std::mem::take(&mut creators.waiting) {
            (self.wake)(&uid, Duration::ZERO);
        }
    }

    /// Notes what a task that is about to run may create.
    pub(crate) async fn remember_rights(&self, pod: &Pod) -> Result<(), ApiError> {
        let (Some(creators), Some(account)) = (&self.creators, pod.account()) else {
            return Ok(());
        };

        let mut allowed = Vec::new();
        for namespace in self.scopes_of(&account).await? {
            for source in SOURCES {
                if self
                    .may_create(&account, &source.resource(), &namespace)
                    .await?
                {
                    allowed.push((source, namespace.clone()));
                }
            }
        }
        if allowed.is_empty() {
            return Ok(());
        }

        let grant = Grant {
            pod: pod.metadata.key(),
            namespace_uid: self
                .namespace_uid(&account.namespace)
                .await?
                .unwrap_or_default(),
        };
        let mut creators = creators.lock();
        creators
            .grants
            .extend(allowed.into_iter().map(|scope| (scope, grant.clone())));
        self.wake_waiting(&mut creators);
        Ok(())
    }

    async fn namespace_uid(&self, name: &Text) -> Result<Option<Text>, ApiError> {
        let namespaces = Api::new(&self.connection, NAMESPACES);
        let found = if_found(namespaces.get_metadata(&Key::cluster(name.clone())).await)?;
        Ok(found.map(|namespace| namespace.uid))
    }

    /// Makes the placeholders that the consumer lacks and may have.
    pub(crate) async fn provide(&self, pod: &Pod, consumer: Consumer<'_>) {
        let Some(creators) = &self.creators else {
            return;
        };
        creators.lock().waiting.insert(pod.metadata.uid.clone());

        let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
        for need in pod.spec.needs.iter().filter(|need| need.is_of(consumer)) {
            let key = need.key(&pod.metadata);
            if SOURCES.contains(&need.source) && &*key.name != ROOT_CA {
                wanted
                    .entry((need.source, key))
                    .or_default()
                    .extend(&need.keys);
            }
        }

        let attempts = wanted
            .iter()
            .map(|((source, key), keys)| self.provide_one(creators, pod, *source, key, keys));
        for outcome in futures::future::join_all(attempts).await {
            if let Err(error) = outcome {
                self.record(
                    pod,
                    Event::warning(
                        "StandInFailed",
                        format!("cannot make a placeholder: {error}"),
                    ),
                );
            }
        }
    }

    async fn provide_one(
        &self,
        creators: &Mutex<Creators>,
        pod: &Pod,
        source: Source,
        key: &Key,
        keys: &BTreeSet<&Text>,
    ) -> Result<(), ApiError> {
        let api = Api::new(&self.connection, source.resource());
        let mut placeholder = json!({"metadata": {"name": key.name}, "data": data(source, keys)});

        if if_found(api.get_metadata(key).await)?.is_none() {
            let Some(creator) = self.find_creator(creators, source, &key.namespace).await? else {
                return Ok(());
            };
            let explanation = format!(
                "{} {} is a placeholder that skiff made, because the simulated pod {creator} was allowed to create it",
                source.resource().kind,
                key.name
            );
            mark(&mut placeholder, KIND, &explanation);

            skiff_clock::sleep(GRACE).await;
            match api.create(&key.namespace, &placeholder).await {
                Ok(_) => {
                    self.record(pod, Event::normal("StandInPlaceholder", explanation));
                    return Ok(());
                }
                Err(error) if error.is_already_exists() => {}
                Err(error) => return Err(error),
            }
        }

        add_keys(&api, key, &placeholder["data"]).await
    }

    async fn find_creator(
        &self,
        creators: &Mutex<Creators>,
        source: Source,
        namespace: &Text,
    ) -> Result<Option<Key>, ApiError> {
        for scope in [namespace.clone(), Text::default()].map(|scope| (source, scope)) {
            let Some(grant) = creators.lock().grants.get(&scope).cloned() else {
                continue;
            };
            if self.namespace_uid(&grant.pod.namespace).await? == Some(grant.namespace_uid) {
                return Ok(Some(grant.pod));
            }
            creators.lock().grants.remove(&scope);
        }

        // A neighbour is the likelier creator.
        let mut present: Vec<_> = (creators.lock().present.iter())
            .filter_map(|(account, pods)| Some((account.clone(), pods.first()?.clone())))
            .collect();
        present.sort_by_key(|(account, _)| account.namespace != *namespace);

        for (account, pod) in present {
            if self
                .may_create(&account, &source.resource(), namespace)
                .await?
            {
                return Ok(Some(Key::new(account.namespace, pod)));
            }
        }
        Ok(None)
    }
}

/// A placeholder gets the keys of each pod that needs it. In any other object, a missing key is a
/// mistake.
async fn add_keys(api: &Api, key: &Key, data: &Value) -> Result<(), ApiError> {
    let known: Value = api.get(key).await?;
    if known["metadata"]["labels"][MARK] != KIND {
        return Ok(());
    }

    let mut missing = data.as_object().cloned().unwrap_or_default();
    missing.retain(|name, _| known["data"].get(name).is_none());
    if !missing.is_empty() {
        api.patch(
            key,
            &json!({"metadata": {"uid": known["metadata"]["uid"]}, "data": missing}),
        )
        .await?;
    }
    Ok(())
}

fn data(source: Source, keys: &BTreeSet<&Text>) -> Value {
    let value = match source {
        Source::Secret => BASE64_STANDARD.encode(KIND),
        _ => KIND.into(),
    };
    keys.iter().map(|key| (&***key, value.clone())).collect()
}
