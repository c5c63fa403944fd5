//! Tells, for each Service, which pods stand behind it: in EndpointSlices, and in the older
//! Endpoints.

mod hints;
pub(crate) mod legacy;
pub(crate) mod mirroring;
mod model;
mod reconciler;
pub(crate) mod slices;

use std::sync::Arc;

use serde_json::{Value, json};
use skiff_runtime::{Queue, Time};

use self::model::{Port, Service};
use crate::manager::Manager;
use crate::matching;
use crate::model::{Annotations, Pod};

const HEADLESS: &str = "service.kubernetes.io/headless";
const TRIGGER_TIME: &str = "endpoints.kubernetes.io/last-change-trigger-time";

/// A queue that gets each Service that changes, or whose pods change in a way that endpoints show.
fn queue_of_services(manager: &mut Manager) -> Queue {
    let queue = manager.queue_for::<Service>();
    let services = manager.informer::<Service>();
    let shows = |old: &Pod, new: &Pod| {
        let state = |pod: &Pod| (pod.is_ready(), pod.has_ended(), pod.metadata.is_deleting());
        let changed = state(old) != state(new)
            || old.addresses != new.addresses
            || old.metadata.labels != new.metadata.labels;
        changed && !(old.addresses.is_empty() && new.addresses.is_empty())
    };
    manager.watch_if(&queue, shows, move |pod| {
        matching::selecting(&services, &pod.metadata)
    });

    queue
}

/// Those of the Service, and the mark of a headless one.
fn labels(service: &Service) -> Annotations {
    let own = service
        .metadata
        .labels
        .iter()
        .filter(|(key, _)| *key != HEADLESS);
    own.chain(service.is_headless().then_some((HEADLESS, "")))
        .map(|(key, value)| (key.into(), value.into()))
        .collect()
}

/// The Service's ports that the pod offers, by the pod's numbers.
fn ports(service: &Service, pod: &Pod) -> Vec<Port> {
    let resolve = |wanted: &model::ServicePort| {
        let port = match &wanted.target_port {
            Value::String(name) => {
                pod.named_ports
                    .iter()
                    .find(|it| *it.name == **name && it.protocol == wanted.port.protocol)?
                    .container_port
            }
            number => i32::try_from(number.as_i64()?).ok()?,
        };
        Some(Port {
            port,
            ..wanted.port.clone()
        })
    };
    service.spec.ports.iter().filter_map(resolve).collect()
}

/// The annotation by which proxies measure how long a change takes to reach them.
fn trigger_time(service: &Service, pods: &[Arc<Pod>]) -> Value {
    let latest: Option<Time> = pods
        .iter()
        .map(|pod| pod.ready_since)
        .fold(service.metadata.creation_timestamp, Ord::max);
    json!({TRIGGER_TIME: latest})
}
