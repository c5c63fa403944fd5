//! Records Events without ever making a loop wait.

mod correlator;

use std::hash::BuildHasher;
use std::sync::Arc;

use serde::Serialize;
use serde_json::json;
use skiff_meta::time::{self, Timestamp};
use tokio::sync::mpsc;

use self::correlator::{Correlator, Entry};
use crate::resources::EVENTS;
use crate::{Api, ApiError, Backoff, Connection, Key, Meta, Resource, Tasks, Text, Time, if_found};

/// The Events of one object share a lane and so keep their order. Few lanes leave the server to the real work.
const LANES: usize = 4;
/// An Event that finds its lane full is dropped.
const LANE_CAPACITY: usize = 2048;
/// About five seconds of an outage.
const ATTEMPTS: u32 = 15;

/// Something that happened to an object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    kind: &'static str,
    /// Such as `SuccessfulCreate`.
    pub reason: &'static str,
    /// For people.
    pub message: String,
    action: Option<&'static str>,
    field_path: Option<String>,
    host: Option<Text>,
    related: Option<Box<Subject>>,
}

impl Event {
    /// An Event of type `Normal`.
    pub fn normal(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            kind: "Normal",
            reason,
            message: message.into(),
            action: None,
            field_path: None,
            host: None,
            related: None,
        }
    }

    /// An Event of type `Warning`.
    pub fn warning(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            kind: "Warning",
            ..Self::normal(reason, message)
        }
    }

    /// Names what the component was doing, as `events.k8s.io` Events do.
    pub fn action(self, action: &'static str) -> Self {
        Self {
            action: Some(action),
            ..self
        }
    }

    /// Names a second object that had a part in it.
    pub fn related<A>(self, resource: &Resource, object: &Meta<A>) -> Self {
        Self {
            related: Some(Box::new(Subject::new(resource, object))),
            ..self
        }
    }

    /// Says on which node it happened, and to which part of the object.
    pub fn at(self, host: Text, field_path: String) -> Self {
        Self {
            host: Some(host),
            field_path: Some(field_path),
            ..self
        }
    }
}

/// The `involvedObject` of an Event.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
struct Subject {
    api_version: String,
    kind: String,
    namespace: Text,
    name: Text,
    uid: Text,
    resource_version: Box<str>,
    field_path: Option<String>,
}

impl Subject {
    fn new<A>(resource: &Resource, object: &Meta<A>) -> Self {
        Self {
            api_version: resource.api_version.to_string(),
            kind: resource.kind.to_string(),
            namespace: object.namespace.clone(),
            name: object.name.clone(),
            uid: object.uid.clone(),
            resource_version: object.resource_version.clone(),
            field_path: None,
        }
    }
}

struct Occurrence {
    component: Arc<str>,
    subject: Subject,
    event: Event,
    time: Timestamp,
}

/// Hands Events to background writers. Clones share them.
#[derive(Clone)]
pub struct Recorder {
    component: Arc<str>,
    lanes: Arc<[mpsc::Sender<Box<Occurrence>>]>,
    records_normal: bool,
}

impl Recorder {
    /// Starts the writers among `tasks`. `component` is shown as the source.
    pub fn start(connection: &Connection, component: &'static str, tasks: &mut Tasks) -> Self {
        let lane = |_| {
            let (sender, receiver) = mpsc::channel(LANE_CAPACITY);
            tasks.spawn(write_lane(Api::new(connection, EVENTS), receiver));
            sender
        };
        Self {
            component: component.into(),
            lanes: (0..LANES).map(lane).collect(),
            records_normal: connection.records_normal_events,
        }
    }

    /// The same writers, under another source.
    pub fn named(&self, component: &str) -> Self {
        Self {
            component: component.into(),
            ..self.clone()
        }
    }

    /// Records an Event about an object of `resource`.
    pub fn record<A>(&self, resource: &Resource, object: &Meta<A>, event: Event) {
        self.record_at(skiff_clock::now(), resource, object, event);
    }

    /// The same for something that happened earlier.
    pub fn record_at<A>(
        &self,
        time: Timestamp,
        resource: &Resource,
        object: &Meta<A>,
        event: Event,
    ) {
        if event.kind == "Normal" && !self.records_normal {
            return;
        }

        let lane = &self.lanes
            [foldhash::fast::FixedState::default().hash_one(&object.uid) as usize % LANES];
        let Ok(slot) = lane.try_reserve() else {
            return tracing::debug!(
                "too many Events are waiting; dropping {} of {}",
                event.reason,
                object.key()
            );
        };

        let subject = Subject {
            field_path: event.field_path.clone(),
            ..Subject::new(resource, object)
        };
        slot.send(Box::new(Occurrence {
            component: self.component.clone(),
            subject,
            event,
            time,
        }));
    }
}

async fn write_lane(api: Api, mut lane: mpsc::Receiver<Box<Occurrence>>) {
    let mut correlator = Correlator::default();
    while let Some(occurrence) = lane.recv().await {
        let Some(entry) = correlator.observe(&occurrence) else {
            continue;
        };

        for attempt in 1..=ATTEMPTS {
            match write(&api, &occurrence, &entry).await {
                Err(error) if error.is_outage() => {
                    skiff_clock::sleep(Backoff::OUTAGE.after(attempt)).await
                }
                Err(error) => {
                    tracing::debug!("dropping Event {}: {error}", entry.name);
                    break;
                }
                Ok(()) => break,
            }
        }
    }
}

async fn write(api: &Api, occurrence: &Occurrence, entry: &Entry) -> Result<(), ApiError> {
    let Occurrence {
        component,
        subject,
        event,
        time,
    } = occurrence;
    let namespace = if subject.namespace.is_empty() {
        "default"
    } else {
        &subject.namespace
    };
    let mut body = json!({"count": entry.count, "lastTimestamp": Time(time.as_second()), "message": entry.message});

    if entry.count > 1
        && if_found(
            api.patch(&Key::new(namespace, entry.name.as_str()), &body)
                .await,
        )?
        .is_some()
    {
        return Ok(());
    }

    body["metadata"] = json!({"name": entry.name});
    body["involvedObject"] = json!(subject);
    body["related"] = json!(event.related);
    body["type"] = json!(event.kind);
    body["reason"] = json!(event.reason);
    body["firstTimestamp"] = json!(entry.first);
    body["source"] = json!({"component": component, "host": event.host});
    body["reportingComponent"] = json!(component);
    body["reportingInstance"] = json!(event.host);

    if let Some(action) = event.action {
        body["action"] = json!(action);
        body["eventTime"] = json!(time::format_micro(*time));
        body["reportingInstance"] = json!(component);
    }

    api.create(namespace, &body).await.map(drop)
}
