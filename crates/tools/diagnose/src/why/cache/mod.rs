//! What has been read of the cluster. The rules ask it and never wait: it notes what they lacked,
//! reads all of that at once, and they run again.

mod answer;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::{StreamExt, stream};
use skiff_release::Release;
use skiff_runtime::{ApiError, Meta, Resource, Text, Time};

pub(super) use self::answer::Form;
use self::answer::{Answer, read};
use super::model::{Event, Object, Pod, SIMULATED};
use super::pod_list::Pods;
use crate::cluster::with_query;
use crate::kinds::{COMMON, EVENTS, Kind, NODES, PODS, object_path};
use crate::wording::some;
use crate::{Cluster, Error};

const IN_FLIGHT: usize = 64;

/// Why there is no answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ReadError {
    /// The server says that there is no such thing.
    NotFound,
    /// It may not be read, or has not been yet.
    Unknown,
}

pub(super) type Read<T> = Result<T, ReadError>;

/// How much is going to be read. Where that is much, one list takes the place of many requests.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Breadth {
    #[default]
    Object,
    Namespace,
    Cluster,
}

/// What a simulated node says of the simulation.
#[derive(Clone, Copy)]
pub(super) struct Simulation<'s>(&'s Object);

impl Simulation<'_> {
    pub(super) fn stands_in_for(self, setting: &str) -> bool {
        self.0
            .annotation("skiff/stand-ins")
            .split(',')
            .any(|it| it == setting)
    }

    /// Whether calls to the Service, given as `NAMESPACE/NAME`, go to an address of the user's.
    pub(super) fn routes(self, service: &str) -> bool {
        self.0
            .annotation("skiff/service-routes")
            .split(',')
            .any(|it| it == service)
    }
}

#[derive(Default)]
pub(super) struct ReadCache {
    pub(super) now: Time,
    breadth: Breadth,
    no_pods: Pods,
    answers: HashMap<(Form, String), Result<Answer, ApiError>>,
    wanted: RefCell<BTreeMap<(Form, String), Resource>>,
    /// By the reason, the resources that the rules asked for in vain.
    gaps: RefCell<BTreeMap<String, BTreeSet<String>>>,
}

impl ReadCache {
    pub(super) fn new(breadth: Breadth) -> Self {
        Self {
            breadth,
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
        self.list_labelled(resource, namespace, "")
    }

    pub(super) fn list_metadata(&self, resource: &Resource, namespace: &str) -> Read<&[Object]> {
        let all = self.objects(
            Form::Names,
            resource,
            self.narrowed(resource, namespace, ""),
        )?;
        Ok(within(all, namespace))
    }

    /// At least those that have the labels.
    pub(super) fn list_labelled(
        &self,
        resource: &Resource,
        namespace: &str,
        labels: &str,
    ) -> Read<&[Object]> {
        let all = self.objects(
            Form::Objects,
            resource,
            self.narrowed(resource, namespace, labels),
        )?;
        Ok(within(all, namespace))
    }

    pub(super) fn pod(&self, namespace: &str, name: &str) -> Read<&Pod> {
        let found = self.pods_at(Form::Pod, object_path(&PODS, namespace, name))?;
        found
            .values()
            .flat_map(|pods| &pods.all)
            .next()
            .ok_or(ReadError::NotFound)
    }

    /// At least those that have the labels.
    pub(super) fn pods(&self, namespace: &str, labels: &str) -> Read<&Pods> {
        let all = self.pods_at(Form::Pods, self.narrowed(&PODS, namespace, labels))?;
        Ok(all.get(namespace).unwrap_or(&self.no_pods))
    }

    /// The pods of a namespace, or with an empty name those of each.
    pub(super) fn pod_lists(&self, namespace: &str) -> Read<Vec<&Pods>> {
        match namespace {
            "" => Ok(self
                .pods_at(Form::Pods, PODS.collection_path(""))?
                .values()
                .collect()),
            _ => Ok(vec![self.pods(namespace, "")?]),
        }
    }

    pub(super) fn every_pod(&self, namespace: &str) -> Read<Vec<&Pod>> {
        let lists = self.pod_lists(namespace)?;
        Ok(lists.into_iter().flat_map(|pods| &pods.all).collect())
    }

    pub(super) fn pods_on(&self, node: &str) -> Read<impl Iterator<Item = &Pod> + use<'_>> {
        self.pods_with(&format!("spec.nodeName={node}"))
    }

    /// The pods of every namespace that take room on a node.
    pub(super) fn bound_pods(&self) -> Read<impl Iterator<Item = &Pod>> {
        let fields = match self.breadth {
            Breadth::Cluster => "",
            _ => "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed",
        };
        Ok(self.pods_with(fields)?.filter(|pod| !pod.has_ended()))
    }

    fn pods_with(&self, fields: &str) -> Read<impl Iterator<Item = &Pod> + use<'_>> {
        let path = with_query(&PODS.collection_path(""), &[("fieldSelector", fields)]);
        Ok(self
            .pods_at(Form::Pods, path)?
            .values()
            .flat_map(|pods| &pods.all))
    }

    /// The warnings about this very object, and not about an earlier one of its name. The latest is
    /// first.
    pub(super) fn warnings(&self, about: &Meta) -> &[Event] {
        self.events(about, "type=Warning")
    }

    pub(super) fn events(&self, about: &Meta, fields: &str) -> &[Event] {
        let namespace = match &*about.namespace {
            _ if self.breadth == Breadth::Cluster => "",
            "" => "default",
            namespace => namespace,
        };
        match self.ask(Form::Events, &EVENTS, events_path(namespace, fields)) {
            Ok(Answer::Events(events)) => events.get(&about.uid).map_or(&[], Vec::as_slice),
            _ => &[],
        }
    }

    /// No rule depends on these, so it is no gap if they may not be read.
    pub(super) fn events_in(&self, namespace: &str, fields: &str) -> Vec<&Event> {
        match self.ask_quietly(Form::Events, &EVENTS, events_path(namespace, fields)) {
            Some(Answer::Events(events)) => events.values().flatten().collect(),
            _ => Vec::new(),
        }
    }

    /// `None` unless the cluster is known to have simulated nodes.
    pub(super) fn simulation(&self) -> Option<Simulation<'_>> {
        let query = [("labelSelector", SIMULATED), ("limit", "1")];
        let path = with_query(&NODES.collection_path(""), &query);
        match self.ask_quietly(Form::Names, &NODES, path)? {
            Answer::Objects(nodes) => nodes.first().map(Simulation),
            _ => None,
        }
    }

    /// With the default gates, since a server does not say which are on.
    pub(super) fn release(&self) -> Release {
        match self.ask_quietly(Form::Version, &NODES, String::new()) {
            Some(Answer::Version(version)) => Release::of(*version),
            _ => Release::default(),
        }
    }

    pub(super) fn kind(&self, group: &str, kind: &str) -> Read<&Kind> {
        let is_it = |it: &&Kind| it.resource.kind == kind && it.resource.group() == group;
        if let Some(common) = COMMON.iter().find(is_it) {
            return Ok(common);
        }

        match self.kinds() {
            [] => Err(ReadError::Unknown),
            kinds => kinds.iter().find(is_it).ok_or(ReadError::NotFound),
        }
    }

    /// Whether the rules have lacked something in this run, so that there will be another.
    pub(super) fn is_waiting(&self) -> bool {
        !self.wanted.borrow().is_empty()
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
        match self.breadth {
            Breadth::Object => with_query(
                &resource.collection_path(namespace),
                &[("labelSelector", labels)],
            ),
            Breadth::Namespace => resource.collection_path(namespace),
            Breadth::Cluster => resource.collection_path(""),
        }
    }

    fn one(&self, form: Form, resource: &Resource, namespace: &str, name: &str) -> Read<&Object> {
        if name.is_empty() {
            return Err(ReadError::Unknown);
        }

        // A list that has been read anyway saves the request.
        let path = self.narrowed(resource, namespace, "");
        let forms = [
            Form::Objects,
            if form == Form::Name {
                Form::Names
            } else {
                Form::Objects
            },
        ];
        for form in forms {
            if let Some(Ok(Answer::Objects(all))) = self.answers.get(&(form, path.clone())) {
                let found = all.binary_search_by_key(&(namespace, name), Object::key);
                return found.map(|index| &all[index]).or(Err(ReadError::NotFound));
            }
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

    fn pods_at(&self, form: Form, path: String) -> Read<&BTreeMap<Text, Pods>> {
        if let Answer::Pods(pods) = self.ask(form, &PODS, path)? {
            Ok(pods)
        } else {
            Err(ReadError::Unknown)
        }
    }

    fn ask_quietly(&self, form: Form, resource: &Resource, path: String) -> Option<&Answer> {
        match self.answers.get(&(form, path.clone())) {
            Some(answer) => answer.as_ref().ok(),
            None => self.ask(form, resource, path).ok(),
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
                .and_then(|body| answer::parse(*form, resource, body.as_bytes()));
            self.answers.insert((*form, path.clone()), answer);
        }
        !wanted.is_empty()
    }
}

fn events_path(namespace: &str, fields: &str) -> String {
    with_query(
        &EVENTS.collection_path(namespace),
        &[("fieldSelector", fields)],
    )
}

/// The part of a sorted list that lies in the namespace; all of it for an empty name.
fn within<'o>(all: &'o [Object], namespace: &str) -> &'o [Object] {
    if namespace.is_empty() {
        return all;
    }

    let start = all.partition_point(|it| *it.metadata.namespace < *namespace);
    let end = all.partition_point(|it| *it.metadata.namespace <= *namespace);
    &all[start..end]
}
