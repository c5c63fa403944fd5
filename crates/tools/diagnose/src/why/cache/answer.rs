//! Makes one read, and parses as much of its answer as the rules need.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skiff_release::Version;
use skiff_runtime::{ApiError, Resource, Text};

use crate::Cluster;
use crate::cluster::JSON;
use crate::kinds::{self, DEFINITIONS, Kind};
use crate::why::model::{Event, Object, Pod};
use crate::why::pod_list::Pods;

const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::why) enum Form {
    Object,
    Name,
    Objects,
    Names,
    Pod,
    Pods,
    Events,
    Log,
    Kinds,
    Version,
}

pub(super) enum Answer {
    /// By namespace and name.
    Objects(Vec<Object>),
    /// By namespace.
    Pods(BTreeMap<Text, Pods>),
    /// By their object's uid, the latest first.
    Events(BTreeMap<Text, Vec<Event>>),
    Log(String),
    Kinds(Vec<Kind>),
    Version(Version),
}

/// A CustomResourceDefinition without its schemas, which can take megabytes.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Definition {
    metadata: Value,
    spec: DefinitionSpec,
    status: Value,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct DefinitionSpec {
    conversion: Value,
    versions: Vec<DefinedVersion>,
}

#[derive(Deserialize, Serialize)]
struct DefinedVersion {
    name: String,
}

pub(super) async fn read(
    cluster: &Cluster,
    form: Form,
    resource: &Resource,
    path: &str,
) -> Result<Answer, ApiError> {
    let accept = match form {
        Form::Kinds => return kinds::discover(cluster).await.map(Answer::Kinds),
        Form::Version => return cluster.connection().version().await.map(Answer::Version),
        Form::Name => METADATA,
        Form::Names => METADATA_LIST,
        Form::Log => "*/*",
        _ => JSON,
    };
    parse(form, resource, &cluster.bytes(path, accept).await?)
}

pub(super) fn parse(form: Form, resource: &Resource, body: &[u8]) -> Result<Answer, ApiError> {
    let objects = |values: Vec<Value>| {
        let mut all: Vec<_> = values
            .into_iter()
            .map(|it| Object::new(resource, it))
            .collect();
        all.sort_by(|one, other| one.key().cmp(&other.key()));
        Answer::Objects(all)
    };

    Ok(match form {
        Form::Object | Form::Name => objects(vec![skiff_runtime::from_json(body)?]),
        Form::Objects if *resource == DEFINITIONS => objects(
            list::<Definition>(body)?
                .iter()
                .map(|it| json!(it))
                .collect(),
        ),
        Form::Objects | Form::Names => objects(list(body)?),
        Form::Pod => pods(vec![skiff_runtime::from_json(body)?]),
        Form::Pods => pods(list(body)?),
        Form::Events => events(list(body)?),
        Form::Log => Answer::Log(String::from_utf8_lossy(body).into()),
        Form::Kinds | Form::Version => Answer::Kinds(Vec::new()),
    })
}

fn list<T: DeserializeOwned>(body: &[u8]) -> Result<Vec<T>, ApiError> {
    #[derive(Deserialize)]
    struct List<T> {
        items: Option<Vec<T>>,
    }
    Ok(skiff_runtime::from_json::<List<T>>(body)?
        .items
        .unwrap_or_default())
}

fn pods(all: Vec<Pod>) -> Answer {
    let mut by_namespace = BTreeMap::<_, Pods>::new();
    for pod in all {
        by_namespace
            .entry(pod.metadata.namespace.clone())
            .or_default()
            .push(pod);
    }
    Answer::Pods(by_namespace)
}

fn events(mut all: Vec<Event>) -> Answer {
    all.sort_by_key(Event::last_seen);

    let mut by_object = BTreeMap::<_, Vec<_>>::new();
    for event in all.into_iter().rev() {
        by_object
            .entry(event.involved_object.uid.clone())
            .or_default()
            .push(event);
    }
    Answer::Events(by_object)
}
