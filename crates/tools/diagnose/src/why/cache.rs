//! What has been read of the cluster. The rules ask it and never wait: it notes what they lacked,
//! reads all of that at once, and they run again.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::Value;
use skiff_runtime::{ApiError, Meta, Resource, Text, Time};

use super::model::{Event, Object, Pod};
use crate::cluster::{JSON, with_query};
use crate::kinds::{self, EVENTS, Kind, PODS, object_path};
use crate::wording::some;
use crate::{Cluster, Error};

const IN_FLIGHT: usize = 64;
const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// Why there is no answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ReadError {
    /// The server says that there is no such thing.
    NotFound,
    /// It may not be read, or has not been yet.
    Unknown,
}

pub(super) type Read<T> = Result<T, ReadError>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Form {
    Object,
    Name,
    Objects,
    Names,
    Pod,
    Pods,
    Events,
    Log,
    Kinds,
}

enum Answer {
    Objects(Vec<Object>),
    Pods(Pods),
    Events(HashMap<Text, Vec<Event>>),
    Log(String),
    Kinds(Vec<Kind>),
}

pub(super) struct Pods {
    pub(super) all: Vec<Pod>,
    by_owner: HashMap<Text, Vec<usize>>,
}

impl Pods {
    pub(super) fn owned_by(&self, uid: &str) -> Vec<&Pod> {
        self.by_owner
            .get(uid)
            .into_iter()
            .flatten()
            .map(|index| &self.all[*index])
            .collect()
    }
}

#[derive(Default)]
pub(super) struct ReadCache {
    pub(super) now: Time,
    /// The whole namespace is read, so that a selector would only mean more requests.
    pub(super) is_broad: bool,
    answers: HashMap<(Form, String), Result<Answer, ApiError>>,
    wanted: RefCell<BTreeMap<(Form, String), Resource>>,
    /// By the reason, the resources that the rules asked for in vain.
    gaps: RefCell<BTreeMap<String, BTreeSet<String>>>,
}

impl ReadCache {
    pub(super) fn new(is_broad: bool) -> Self {
        Self {
            is_broad,
            ..Self::default()
        }
    }

    pub(super) fn get(&self, resource: &Resource, namespace: &str, name: &str) -> Read<&Object> {
        self.one(Form::Object, resource, namespace, name)
    }

    /// Reads the metadata alone, so that a Secret's data does not travel.
    pub(super) fn find(&self, resource: &Resource, namespace: &str, name: &str) -> Read<&Object> {
        self.one(Form::Name, resource, namespace, name)
    }

    pub(super) fn list(&self, resource: &Resource, namespace: &str) -> Read<&[Object]> {
        self.objects(Form::Objects, resource, resource.collection_path(namespace))
    }

    pub(super) fn list_metadata(&self, resource: &Resource, namespace: &str) -> Read<&[Object]> {
        self.objects(Form::Names, resource, resource.collection_path(namespace))
    }

    /// At least those that have the labels.
    pub(super) fn list_labelled(
        &self,
        resource: &Resource,
        namespace: &str,
        labels: &str,
    ) -> Read<&[Object]> {
        self.objects(
            Form::Objects,
            resource,
            self.narrowed(resource, namespace, labels),
        )
    }

    pub(super) fn pod(&self, namespace: &str, name: &str) -> Read<&Pod> {
        self.pods_at(Form::Pod, object_path(&PODS, namespace, name))?
            .all
            .first()
            .ok_or(ReadError::NotFound)
    }

    /// At least those that have the labels.
    pub(super) fn pods(&self, namespace: &str, labels: &str) -> Read<&Pods> {
        self.pods_at(Form::Pods, self.narrowed(&PODS, namespace, labels))
    }

    /// The pods of every namespace that take room on a node.
    pub(super) fn bound_pods(&self) -> Read<&Pods> {
        let fields = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed";
        self.pods_at(
            Form::Pods,
            with_query(&PODS.collection_path(""), &[("fieldSelector", fields)]),
        )
    }

    /// The warnings about this very object, and not about an earlier one of its name. The latest is
    /// first.
    pub(super) fn warnings(&self, about: &Meta) -> &[Event] {
        self.events(about, "type=Warning")
    }

    pub(super) fn events(&self, about: &Meta, fields: &str) -> &[Event] {
        let namespace = if about.namespace.is_empty() {
            "default"
        } else {
            &about.namespace
        };
        let path = with_query(
            &EVENTS.collection_path(namespace),
            &[("fieldSelector", fields)],
        );
        let Ok(Answer::Events(events)) = self.ask(Form::Events, &EVENTS, path) else {
            return &[];
        };

        events.get(&about.uid).map_or(&[], Vec::as_slice)
    }

    pub(super) fn log(&self, pod: &Meta, parameters: &[(&str, &str)]) -> &str {
        let path = with_query(
            &format!("{}/log", object_path(&PODS, &pod.namespace, &pod.name)),
            parameters,
        );
        if let Ok(Answer::Log(log)) =
            self.ask(Form::Log, &Resource::new("v1", "", "pods/log"), path)
        {
            log
        } else {
            ""
        }
    }

    pub(super) fn kinds(&self) -> &[Kind] {
        let answer = self.ask(
            Form::Kinds,
            &Resource::new("v1", "", "discovery"),
            String::new(),
        );
        if let Ok(Answer::Kinds(kinds)) = answer {
            kinds
        } else {
            &[]
        }
    }

    /// What the rules could not read in their last run, in words.
    pub(super) fn gaps(&self) -> Vec<String> {
        self.gaps
            .borrow()
            .iter()
            .map(|(why, what)| format!("cannot read {}: {why}", some(what, 8)))
            .collect()
    }

    /// Whether a read of this resource has failed, as opposed to not having been made yet.
    pub(super) fn is_closed(&self, resource: &Resource) -> bool {
        self.gaps
            .borrow()
            .values()
            .any(|closed| closed.contains(&*resource.plural))
    }

    fn narrowed(&self, resource: &Resource, namespace: &str, labels: &str) -> String {
        with_query(
            &resource.collection_path(namespace),
            &[("labelSelector", if self.is_broad { "" } else { labels })],
        )
    }

    fn one(&self, form: Form, resource: &Resource, namespace: &str, name: &str) -> Read<&Object> {
        if name.is_empty() {
            return Err(ReadError::Unknown);
        }
        self.objects(form, resource, object_path(resource, namespace, name))?
            .first()
            .ok_or(ReadError::NotFound)
    }

    fn objects(&self, form: Form, resource: &Resource, path: String) -> Read<&[Object]> {
        if let Answer::Objects(objects) = self.ask(form, resource, path)? {
            Ok(objects)
        } else {
            Err(ReadError::Unknown)
        }
    }

    fn pods_at(&self, form: Form, path: String) -> Read<&Pods> {
        if let Answer::Pods(pods) = self.ask(form, &PODS, path)? {
            Ok(pods)
        } else {
            Err(ReadError::Unknown)
        }
    }

    fn ask(&self, form: Form, resource: &Resource, path: String) -> Read<&Answer> {
        let key = (form, path);
        match self.answers.get(&key) {
            Some(Ok(answer)) => return Ok(answer),
            Some(Err(error)) if error.is_not_found() => return Err(ReadError::NotFound),
            Some(Err(error)) => {
                let why = if error.code() == Some(403) {
                    "forbidden".into()
                } else {
                    error.to_string()
                };
                let is_everywhere = form == Form::Pods && !key.1.contains("/namespaces/");
                let what = if is_everywhere {
                    "the pods of other namespaces"
                } else {
                    &resource.plural
                };

                self.gaps
                    .borrow_mut()
                    .entry(why)
                    .or_default()
                    .insert(what.into());
            }
            None => drop(self.wanted.borrow_mut().insert(key, resource.clone())),
        }

        Err(ReadError::Unknown)
    }

    /// Reads what the rules lacked. Says whether there was anything.
    pub(super) async fn complete(&mut self, cluster: &Cluster) -> Result<bool, Error> {
        let wanted = self.wanted.take();
        if wanted.is_empty() {
            return Ok(false);
        }

        self.gaps.take();
        let reads = stream::iter(wanted).map(|((form, path), resource)| {
            let cluster = cluster.clone();
            let key = (form, path.clone());
            // A task each, so that large lists are parsed side by side.
            let task = tokio::spawn(async move { read(&cluster, form, &resource, &path).await });
            async {
                (
                    key,
                    task.await
                        .unwrap_or_else(|crash| Err(ApiError::Malformed(crash.to_string()))),
                )
            }
        });

        for (key, answer) in reads.buffer_unordered(IN_FLIGHT).collect::<Vec<_>>().await {
            match answer {
                Err(error @ (ApiError::Unreachable(_) | ApiError::Credentials(_))) => {
                    return Err(error.into());
                }
                Err(error) if error.code() == Some(401) => return Err(error.into()),
                _ => drop(self.answers.insert(key, answer)),
            }
        }

        self.now = cluster.now();
        Ok(true)
    }

    /// Answers what the rules lacked with `serve`, in place of a cluster.
    #[cfg(test)]
    pub(super) fn complete_with(
        &mut self,
        serve: impl Fn(Form, &Resource, &str) -> Result<String, ApiError>,
    ) -> bool {
        let wanted = self.wanted.take();
        for ((form, path), resource) in &wanted {
            let answer = serve(*form, resource, path)
                .and_then(|body| parse(*form, resource, body.as_bytes()));
            self.answers.insert((*form, path.clone()), answer);
        }
        !wanted.is_empty()
    }
}

async fn read(
    cluster: &Cluster,
    form: Form,
    resource: &Resource,
    path: &str,
) -> Result<Answer, ApiError> {
    let accept = match form {
        Form::Kinds => return kinds::discover(cluster).await.map(Answer::Kinds),
        Form::Name => METADATA,
        Form::Names => METADATA_LIST,
        Form::Log => "*/*",
        _ => JSON,
    };
    parse(form, resource, &cluster.bytes(path, accept).await?)
}

fn parse(form: Form, resource: &Resource, body: &[u8]) -> Result<Answer, ApiError> {
    #[derive(Deserialize)]
    struct List<T> {
        items: Option<Vec<T>>,
    }
    fn list<'b, T: Deserialize<'b>>(body: &'b [u8]) -> Result<Vec<T>, ApiError> {
        Ok(serde_json::from_slice::<List<T>>(body)?
            .items
            .unwrap_or_default())
    }

    let pods = |all: Vec<Pod>| {
        let mut by_owner = HashMap::<_, Vec<_>>::new();
        for (index, pod) in all.iter().enumerate() {
            for it in &pod.metadata.owner_references {
                by_owner.entry(it.uid.clone()).or_default().push(index);
            }
        }
        Answer::Pods(Pods { all, by_owner })
    };

    let object = |value: Value| Object::new(resource, value);
    Ok(match form {
        Form::Object | Form::Name => Answer::Objects(vec![object(serde_json::from_slice(body)?)]),
        Form::Objects | Form::Names => {
            Answer::Objects(list(body)?.into_iter().map(object).collect())
        }
        Form::Pod => pods(vec![serde_json::from_slice(body)?]),
        Form::Pods => pods(list(body)?),

        Form::Events => {
            let mut events = list::<Event>(body)?;
            let mut by_object = HashMap::<_, Vec<_>>::new();
            events.sort_by_key(Event::last_seen);
            events.into_iter().rev().for_each(|it| {
                by_object
                    .entry(it.involved_object.uid.clone())
                    .or_default()
                    .push(it)
            });
            Answer::Events(by_object)
        }

        Form::Log => Answer::Log(String::from_utf8_lossy(body).into()),
        Form::Kinds => Answer::Kinds(Vec::new()),
    })
}
