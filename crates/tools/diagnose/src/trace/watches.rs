//! Follows a change through watches, on a cluster that has no journal.

use std::collections::{HashMap, HashSet};

use futures::future::join_all;
use serde_json::Value;
use skiff_runtime::{ApiError, Body, Resource};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::apply::Applied;
use super::timeline::{Entry, Timeline, now};
use crate::Cluster;
use crate::cluster::with_query;
use crate::kinds::{EVENTS, KNOWN, label};

/// So many watch events wait to be read. Beyond that, a watch is not read on until there is room.
const QUEUE: usize = 10_000;
/// An event whose owner has not been seen in so many microseconds belongs to something else.
const OWNER_TIMEOUT: i64 = 2_000_000;

pub(super) struct Watches<'w> {
    cluster: &'w Cluster,
    covered: HashSet<(Resource, String)>,
    sender: mpsc::Sender<Result<WatchEvent, String>>,
    events: mpsc::Receiver<Result<WatchEvent, String>>,
    /// Watches of different kinds overtake each other, so a pod may be seen before its owner.
    unattributed: Vec<WatchEvent>,
    /// The owner of each object that was there before.
    owners: HashMap<String, String>,
    family: HashSet<String>,
    /// The versions that the requests themselves wrote.
    applied: HashSet<(String, String)>,
    requests: Vec<Entry>,
    tasks: JoinSet<()>,
}

struct WatchEvent {
    uid: String,
    version: String,
    owner: String,
    entry: Entry,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn owner(object: &Value) -> String {
    text(
        &object
            .get("involvedObject")
            .unwrap_or(&object["metadata"]["ownerReferences"][0])["uid"],
    )
}

impl<'w> Watches<'w> {
    pub(super) fn new(cluster: &'w Cluster) -> Self {
        let (sender, events) = mpsc::channel(QUEUE);
        Self {
            cluster,
            covered: HashSet::new(),
            sender,
            events,
            unattributed: Vec::new(),
            owners: HashMap::new(),
            family: HashSet::new(),
            applied: HashSet::new(),
            requests: Vec::new(),
            tasks: JoinSet::new(),
        }
    }

    /// Watches the workloads and Events of a namespace, and this resource besides.
    pub(super) async fn cover(
        &mut self,
        resource: Option<&Resource>,
        namespace: &str,
        timeline: &mut Timeline,
    ) {
        let events = EVENTS;
        let beside = KNOWN
            .iter()
            .map(|(known, _)| known)
            .chain([&events])
            .filter(|_| !namespace.is_empty());
        let new: Vec<_> = beside
            .chain(resource)
            .filter(|it| self.covered.insert(((*it).clone(), namespace.into())))
            .collect();

        let opened = join_all(
            new.iter()
                .map(|resource| open(self.cluster, resource, namespace)),
        )
        .await;
        for (resource, opened) in new.into_iter().zip(opened) {
            match opened {
                Err(error) => timeline.note(format!("{} are left out: {error}", resource.plural)),
                Ok((objects, body)) => {
                    self.owners.extend(
                        objects
                            .iter()
                            .map(|(uid, object)| (uid.clone(), owner(object))),
                    );

                    let resource = resource.clone();
                    let sender = self.sender.clone();
                    self.tasks.spawn(async move {
                        let why = read(&resource, objects, body, &sender)
                            .await
                            .map_or_else(|it| it.to_string(), |()| "it ended".into());
                        let _ = sender
                            .send(Err(format!(
                                "the watch of {} stopped early: {why}",
                                resource.plural
                            )))
                            .await;
                    });
                }
            }
        }
    }

    pub(super) fn add(&mut self, applied: Applied) {
        self.family
            .extend(Some(applied.uid.clone()).filter(|uid| !uid.is_empty()));
        self.applied.insert((applied.uid, applied.version));
        self.requests.push(applied.entry);
    }

    /// Adds what has been seen since the last call.
    pub(super) fn poll(&mut self, timeline: &mut Timeline) {
        while let Ok(event) = self.events.try_recv() {
            match event {
                Ok(event) => self.unattributed.push(event),
                Err(why) => timeline.note(why),
            }
        }

        let mut entries = std::mem::take(&mut self.requests);
        self.extend_family();

        let own = self
            .unattributed
            .extract_if(.., |event| self.family.contains(&event.uid));
        entries.extend(
            own.filter(|it| !self.applied.contains(&(it.uid.clone(), it.version.clone())))
                .map(|it| it.entry),
        );

        self.unattributed
            .retain(|event| now() - event.entry.start < OWNER_TIMEOUT);
        timeline.extend(entries);
    }

    /// Adds everything that is owned, at any depth, by what has been applied.
    fn extend_family(&mut self) {
        loop {
            let before = self.family.len();
            let links = self
                .owners
                .iter()
                .chain(self.unattributed.iter().map(|it| (&it.uid, &it.owner)));
            let members: Vec<_> = links
                .filter(|(_, owner)| self.family.contains(*owner))
                .map(|(uid, _)| uid.clone())
                .collect();
            self.family.extend(members);
            if self.family.len() == before {
                break;
            }
        }
    }
}

/// The objects that are there, by uid, and a watch from then on.
async fn open(
    cluster: &Cluster,
    resource: &Resource,
    namespace: &str,
) -> Result<(HashMap<String, Value>, Body), ApiError> {
    let path = resource.collection_path(namespace);
    let mut list: Value = cluster
        .get(&with_query(
            &path,
            &[("limit", if *resource == EVENTS { "1" } else { "" })],
        ))
        .await?;
    let watch = with_query(
        &path,
        &[
            ("watch", "true"),
            (
                "resourceVersion",
                &text(&list["metadata"]["resourceVersion"]),
            ),
        ],
    );

    let body = cluster.watch(&watch).await?;
    let objects = list
        .get_mut("items")
        .and_then(Value::as_array_mut)
        .map(std::mem::take)
        .unwrap_or_default();

    Ok((
        objects
            .into_iter()
            .map(|object| (text(&object["metadata"]["uid"]), object))
            .collect(),
        body,
    ))
}

async fn read(
    resource: &Resource,
    mut objects: HashMap<String, Value>,
    mut body: Body,
    sender: &mpsc::Sender<Result<WatchEvent, String>>,
) -> Result<(), ApiError> {
    let mut buffer = Vec::new();
    while let Some(chunk) = body.chunk().await? {
        let at = now();
        buffer.extend_from_slice(&chunk);

        let whole = buffer
            .iter()
            .rposition(|byte| *byte == b'\n')
            .map_or(0, |last| last + 1);
        for notice in serde_json::Deserializer::from_slice(&buffer[..whole]).into_iter::<Value>() {
            let notice = notice?;
            let kind = text(&notice["type"]);
            let object = &notice["object"];
            if kind == "ERROR" {
                return Err(ApiError::Interrupted(text(&object["message"])));
            }

            let uid = text(&object["metadata"]["uid"]);
            let version = text(&object["metadata"]["resourceVersion"]);
            let keeps = kind != "DELETED" && *resource != EVENTS;

            let old = if keeps {
                objects.insert(uid.clone(), object.clone())
            } else {
                objects.remove(&uid)
            };
            if let Some(entry) = entry(resource, &kind, old.as_ref(), object) {
                let _ = sender
                    .send(Ok(WatchEvent {
                        uid,
                        version,
                        owner: owner(object),
                        entry: Entry { start: at, ..entry },
                    }))
                    .await;
            }
        }

        buffer.drain(..whole);
    }

    Ok(())
}

fn entry(resource: &Resource, kind: &str, old: Option<&Value>, new: &Value) -> Option<Entry> {
    let mut entry = Entry {
        object: label(&resource.kind, &text(&new["metadata"]["name"])),
        ..Entry::default()
    };
    if *resource == EVENTS {
        entry.describe_event(new);
        entry.actor = text(
            new["source"]
                .get("component")
                .unwrap_or(&new["reportingComponent"]),
        );
        return (kind != "DELETED" && super::events::adds_something(new)).then_some(entry);
    }

    let Some(old) = old.filter(|_| kind == "MODIFIED") else {
        let (verb, detail) = if kind == "DELETED" {
            ("delete", "gone")
        } else {
            ("create", "")
        };
        return Some(Entry {
            verb: verb.into(),
            detail: detail.into(),
            ..entry
        });
    };

    // The items of a list lack their kind.
    skiff_schema::changes(
        &old.clone().into(),
        &new.clone().into(),
        &mut |change, path| {
            entry.fields.extend(
                (!matches!(path, "kind" | "apiVersion"))
                    .then(|| format!("{}{path}", change.mark())),
            );
        },
    );

    entry.verb = "update".into();
    if entry
        .fields
        .iter()
        .all(|field| field[1..].starts_with("status"))
    {
        entry.subresource = "status".into();
    }

    entry.describe_fields();
    if entry.fields.iter().any(|field| field == "+spec.nodeName") {
        entry.subresource = "binding".into();
        entry.detail = format!("to {}", text(&new["spec"]["nodeName"]));
    }
    Some(entry)
}
