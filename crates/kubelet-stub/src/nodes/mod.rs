//! Registers the simulated nodes, keeps them Ready, and removes those that are no longer wanted.

mod fleet;
mod heartbeat;
mod manifest;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use serde::Deserialize;
use serde_json::json;
use skiff_runtime::{
    ApiError, Condition, Connection, Feed, Informer, Key, Meta, Next, NoAnnotations, Object, Queue, Tasks, Text, Time,
    if_found,
};
use tokio::sync::watch;

pub(crate) use self::fleet::{Fleet, Member};
use crate::Error;

/// Between two of these, only the Lease is renewed.
const STATUS_PERIOD_SECONDS: i64 = 300;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Node {
    pub(crate) metadata: Meta,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Box<[Condition]>,
}

impl Object for Node {
    type Annotations = NoAnnotations;

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

/// The returned future ends when every node has been Ready, or when a name turns out to be taken.
pub(crate) fn start(
    connection: &Connection,
    fleet: &Fleet,
    nodes: &mut Feed<Node>,
    tasks: &mut Tasks,
) -> impl Future<Output = Result<(), Error>> + use<> {
    let (queue, names) = (Queue::default(), (1..=fleet.size).map(|number| fleet.name(number)));
    names.clone().for_each(|name| queue.add(Key::cluster(name)));
    let wake = queue.clone();
    nodes.on_touch(move |node| wake.add(node.metadata.key()));
    heartbeat::start(connection, fleet, nodes, tasks);

    let (progress, mut observer) = watch::channel(Progress { unready: names.collect(), taken: None });
    let registrar = Arc::new(Registrar { fleet: fleet.clone(), nodes: nodes.informer(), progress });
    let worker = registrar.clone();
    tasks.spawn(async move { queue.work("node", 32, |key| worker.reconcile(key)).await });
    async move {
        registrar.nodes.synced().await;
        let progress = observer.wait_for(|progress| progress.unready.is_empty() || progress.taken.is_some()).await;
        let taken = progress.ok().and_then(|progress| progress.taken.clone());
        taken.map_or(Ok(()), |name| Err(Error::NameTaken(name.to_string())))
    }
}

struct Progress {
    unready: HashSet<Text>,
    taken: Option<Text>,
}

struct Registrar {
    fleet: Fleet,
    nodes: Informer<Node>,
    progress: watch::Sender<Progress>,
}

#[derive(Debug, PartialEq)]
enum Duty {
    None,
    Register(usize),
    PostStatus(usize),
    /// It is Ready, and its status is due again after this long.
    Rest(Duration),
    Remove,
    NameTaken,
}

fn duty(fleet: &Fleet, name: &str, node: Option<&Node>, now: Time) -> Duty {
    match (fleet.member(name), node) {
        (Some(Member::Wanted(number)), None) => Duty::Register(number),
        (Some(Member::Wanted(_)), Some(node)) if !fleet.made(node) => Duty::NameTaken,
        (Some(Member::Wanted(number)), Some(node)) => {
            let ready = Condition::find(&node.status.conditions, "Ready").filter(|ready| ready.status == true.into());
            let rest = ready.and_then(|ready| now.until(ready.last_heartbeat_time?.plus(STATUS_PERIOD_SECONDS)));
            rest.map_or(Duty::PostStatus(number), Duty::Rest)
        }
        (Some(Member::Surplus), Some(node)) if fleet.made(node) && !node.metadata.is_deleting() => Duty::Remove,
        _ => Duty::None,
    }
}

impl Registrar {
    async fn reconcile(&self, key: Key) -> Result<Next, ApiError> {
        self.nodes.caught_up().await?;
        let (node, api, now) = (self.nodes.get(&key), self.nodes.api(), Time::now());
        match (duty(&self.fleet, &key.name, node.as_deref(), now), node) {
            (Duty::Register(number), _) => drop(api.create("", &manifest::node(&self.fleet, number, now)).await?),
            (Duty::PostStatus(number), Some(node)) => {
                let status = manifest::vital_signs(number, &key.name, &node.status.conditions, now);
                api.merge_status(&key, &json!({"metadata": {"uid": node.metadata.uid}, "status": status})).await?;
            }
            (Duty::Rest(rest), _) => {
                self.progress
                    .send_if_modified(|progress| progress.unready.remove(&key.name) && progress.unready.is_empty());
                return Ok(Next::After(rest));
            }
            // Its Lease goes with it, and its pods once it is gone.
            (Duty::Remove, Some(node)) => drop(if_found(api.delete(&node.metadata, json!({})).await)?),
            (Duty::NameTaken, _) => self.progress.send_modify(|progress| progress.taken = Some(key.name)),
            _ => {}
        }
        Ok(Next::OnChange)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_own_nodes_are_kept_up_or_removed() {
        let fleet = Fleet { prefix: "node".into(), size: 2 };
        let made = |number, at| serde_json::from_value(manifest::node(&fleet, number, Time(at))).ok();
        let silent = made(1, 1000).map(|node| Node { status: Status::default(), ..node });
        for (name, node, expected) in [
            ("node-2", None, Duty::Register(2)),
            ("node-1", made(1, 900), Duty::Rest(Duration::from_secs(200))),
            ("node-1", made(1, 700), Duty::PostStatus(1)),
            ("node-1", silent, Duty::PostStatus(1)),
            ("node-1", Some(Node::default()), Duty::NameTaken),
            ("node-3", made(3, 1000), Duty::Remove),
            ("node-3", Some(Node::default()), Duty::None),
            ("node-01", None, Duty::None),
            ("node-0", None, Duty::None),
            ("other-1", None, Duty::None),
        ] {
            assert_eq!(duty(&fleet, name, node.as_ref(), Time(1000)), expected, "{name}");
        }
    }
}
