//! Registers this kubelet's nodes, keeps their status fresh, and removes those that are no longer wanted.

mod fleet;
mod heartbeat;
mod manifest;
mod model;

use std::collections::BTreeSet;
use std::sync::{Arc, Once, OnceLock};
use std::time::Duration;

use foldhash::HashSet;
use parking_lot::Mutex;
use serde_json::json;
use skiff_runtime::resources::NODES;
use skiff_runtime::{
    Api, ApiError, Backoff, Condition, Connection, Event, Feed, Informer, Key, Next, Queue,
    Recorder, Tasks, Text, Time, if_found,
};
use tokio::sync::watch;

pub(crate) use self::fleet::{Fleet, Member, Pool, Shape};
use self::fleet::{IMPORTED, SIMULATED_LABEL};
pub(crate) use self::model::Node;
use self::model::SILENT;
use crate::Error;
use crate::runtime::{Machine, Runtime};

/// Between two of these, only the Lease is renewed.
const STATUS_PERIOD_SECONDS: i64 = 300;
/// How often a real runtime is asked how it is.
const CHECK_PERIOD: Duration = Duration::from_secs(2);

/// The returned future ends when every node has been Ready, or when a name turns out to be taken.
pub(crate) fn start<R: Runtime>(
    connection: &Connection,
    fleet: &Fleet,
    runtime: Arc<R>,
    recorder: Recorder,
    nodes: &mut Feed<Node>,
    tasks: &mut Tasks,
) -> impl Future<Output = Result<(), Error>> + use<R> {
    let queue = Queue::default();
    fleet.names().for_each(|name| queue.add(Key::cluster(name)));
    let wake = queue.clone();
    let own = fleet.clone();
    nodes.on_change(move |old, new| {
        old.or(new).into_iter().for_each(|node| wake.add(node.metadata.key()));
        let wish = |node: &Node| node.metadata.annotations.simulate.clone();
        if let Some(node) = new.filter(|new| own.speaks_for(new) && old.and_then(|old| wish(old)) != wish(new))
            && let Some(value) = wish(node)
        {
            let message = format!(
                "skiff/simulate is {value:?}, but all that a node can be is {SILENT:?}, and only a simulated one"
            );
            recorder.record(&NODES, &node.metadata, Event::warning("InvalidSimulation", message));
        }
    });
    heartbeat::start(connection, fleet, nodes, tasks);

    let (progress, mut observer) = watch::channel(Progress {
        unready: fleet.names().collect(),
        taken: None,
    });
    let registrar = Arc::new(Registrar {
        fleet: fleet.clone(),
        runtime,
        nodes: nodes.informer(),
        progress,
        told: Mutex::default(),
        inherited: OnceLock::new(),
        rival_warning: Once::new(),
    });
    let worker = registrar.clone();
    tasks.spawn(async move { queue.work("node", 32, |key| worker.reconcile(key)).await });
    async move {
        registrar.nodes.synced().await;
        let progress = observer
            .wait_for(|progress| progress.unready.is_empty() || progress.taken.is_some())
            .await;
        let taken = progress.ok().and_then(|progress| progress.taken.clone());
        taken.map_or(Ok(()), |name| Err(Error::NameTaken(name.to_string())))
    }
}

/// Asks until the server answers.
pub(crate) async fn imported_names(connection: &Connection) -> BTreeSet<Text> {
    let nodes = Api::new(connection, NODES);
    let selector = format!("{SIMULATED_LABEL}={IMPORTED}");
    let mut failures = 0;
    loop {
        match nodes.list::<Node>("", &selector).await {
            Ok(nodes) => return nodes.into_iter().map(|node| node.metadata.name).collect(),
            Err(error) if failures == 8 => {
                tracing::warn!("cannot list the imported nodes: {error}; still trying")
            }
            Err(_) => {}
        }
        failures += 1;
        tokio::time::sleep(Backoff::OUTAGE.after(failures)).await;
    }
}

struct Progress {
    unready: HashSet<Text>,
    taken: Option<Text>,
}

struct Registrar<R> {
    fleet: Fleet,
    runtime: Arc<R>,
    nodes: Informer<Node>,
    progress: watch::Sender<Progress>,
    /// What this process has last said of a real machine.
    told: Mutex<Option<Result<Machine, String>>>,
    /// The uids of the nodes that were there at the start.
    inherited: OnceLock<HashSet<Text>>,
    rival_warning: Once,
}

#[derive(Debug, PartialEq)]
enum Duty {
    None,
    Register,
    /// Its pool, or this process's endpoint, has changed.
    Reshape,
    PostStatus,
    /// Its status is right, and due again after this long.
    Rest(Duration),
    KeepSilent,
    Remove,
    NameTaken,
}

fn shape(fleet: &Fleet, name: &str) -> Shape {
    match fleet.member(name) {
        Some(Member::Wanted(Some(place))) => place.shape(),
        _ => Shape::default(),
    }
}

fn duty(fleet: &Fleet, name: &str, node: Option<&Node>, is_well: bool, now: Time) -> Duty {
    let is_outdated = |node: &Node| {
        node.metadata.annotations.endpoint != fleet.endpoint
            || manifest::shape_of(node) != shape(fleet, name)
    };
    match (fleet.member(name), node) {
        // Nothing is known from which to make it again.
        (_, None) if fleet.imported.contains(name) => Duty::None,
        (Some(Member::Wanted(_)), None) => Duty::Register,
        (Some(Member::Wanted(_)), Some(node)) if !fleet.made(node) => Duty::NameTaken,
        (Some(Member::Wanted(_)), Some(node)) if !fleet.is_real() && is_outdated(node) => {
            Duty::Reshape
        }
        (Some(Member::Wanted(_)), Some(node)) if node.is_silent() => Duty::KeepSilent,
        (Some(Member::Wanted(_)), Some(node)) => {
            let ready = Condition::find(&node.status.conditions, "Ready")
                .filter(|ready| ready.status == is_well.into());
            let rest = ready.and_then(|ready| {
                now.until(ready.last_heartbeat_time?.plus(STATUS_PERIOD_SECONDS))
            });
            rest.map_or(Duty::PostStatus, Duty::Rest)
        }
        (_, Some(node))
            if node.is_simulated() && fleet.made(node) && !node.metadata.is_deleting() =>
        {
            Duty::Remove
        }
        _ => Duty::None,
    }
}

impl<R: Runtime> Registrar<R> {
    /// Of two processes with the same names the later one has its way, so that they do not undo each other for ever.
    fn yields(&self, duty: &Duty, node: &Node) -> bool {
        let yields = match duty {
            Duty::Remove => self
                .inherited
                .get()
                .is_some_and(|inherited| !inherited.contains(&node.metadata.uid)),
            Duty::Reshape => {
                self.fleet.is_rivalled(node)
                    && !self.progress.borrow().unready.contains(&node.metadata.name)
            }
            _ => false,
        };
        if yields {
            let name = &node.metadata.name;
            let advice = "give each kubelet its own --node-prefix and pool names";
            self.rival_warning
                .call_once(|| tracing::warn!("leaving node {name} to another kubelet; {advice}"));
        }
        yields
    }

    async fn reconcile(&self, key: Key) -> Result<Next, ApiError> {
        self.nodes.caught_up().await?;
        self.inherited.get_or_init(|| {
            self.nodes
                .all()
                .iter()
                .map(|node| node.metadata.uid.clone())
                .collect()
        });
        let fleet = &self.fleet;
        let machine = self.runtime.machine(&key.name).await;
        let node = self.nodes.get(&key);
        let api = self.nodes.api();
        let now = Time::now();
        let news = R::REAL
            .then(|| machine.clone().map_err(|error| error.to_string()))
            .filter(|facts| self.told.lock().as_ref() != Some(facts));
        if let Some(Err(error)) = &news {
            tracing::warn!("node {key} is not ready: {error}");
        }
        let duty = match duty(fleet, &key.name, node.as_deref(), machine.is_ok(), now) {
            Duty::Rest(_) if news.is_some() => Duty::PostStatus,
            duty if node.as_ref().is_some_and(|node| self.yields(&duty, node)) => Duty::None,
            duty => duty,
        };
        let post_status = async |node: &Node| {
            let status = manifest::vital_signs(
                fleet,
                &key.name,
                machine.as_ref(),
                &node.status.conditions,
                now,
            );
            api.merge_status(
                &key,
                &json!({"metadata": {"uid": node.metadata.uid}, "status": status}),
            )
            .await
        };
        let is_settled = matches!(duty, Duty::Rest(_) | Duty::KeepSilent) && machine.is_ok();
        self.progress.send_if_modified(|progress| {
            is_settled && progress.unready.remove(&key.name) && progress.unready.is_empty()
        });
        match (duty, node, &machine) {
            (Duty::Register, _, Ok(machine)) => {
                api.create(
                    "",
                    &manifest::node(fleet, &key.name, &shape(fleet, &key.name), machine, now),
                )
                .await?;
            }
            (Duty::Reshape, Some(node), Ok(machine)) => {
                let shape = shape(fleet, &key.name);
                if manifest::shape_of(&node).size != shape.size {
                    api.patch_status(&key, &manifest::new_size(&node, machine))
                        .await?;
                }
                if !node.is_silent() {
                    post_status(&node).await?;
                }
                // The annotation goes last, so that a change that was cut short is made again.
                api.patch(
                    &key,
                    &manifest::new_shape(fleet, &api.get(&key).await?, &shape),
                )
                .await?;
            }
            (Duty::PostStatus, Some(node), _) => drop(post_status(&node).await?),
            (Duty::Rest(rest), ..) if !R::REAL => return Ok(Next::After(rest)),
            // Its Lease goes with it, and its pods once it is gone.
            (Duty::Remove, Some(node), _) => {
                drop(if_found(api.delete(&node.metadata, json!({})).await)?)
            }
            (Duty::NameTaken, ..) => self
                .progress
                .send_modify(|progress| progress.taken = Some(key.name.clone())),
            _ => {}
        }
        if news.is_some() {
            *self.told.lock() = news;
        }
        Ok(R::REAL.then_some(CHECK_PERIOD).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simulated::Simulated;

    #[tokio::test]
    async fn only_its_own_nodes_are_kept_up_or_removed() {
        let pool = Pool {
            name: "far".into(),
            count: 1,
            zones: vec!["a".into()],
            ..Pool::default()
        };
        let fleet = Fleet::simulated("node", 2, &[pool]);
        let machine = Simulated::new(&fleet, Default::default(), crate::clock::Moment::now)
            .machine("node-1")
            .await
            .unwrap();
        let made = |name, at| {
            serde_json::from_value::<Node>(manifest::node(
                &fleet,
                name,
                &Shape::default(),
                &machine,
                Time(at),
            ))
            .ok()
        };
        let unknown = made("node-1", 1000).map(|node| Node {
            status: Default::default(),
            ..node
        });
        let mut silent = made("node-1", 0);
        silent
            .iter_mut()
            .for_each(|node| node.metadata.annotations.simulate = Some(SILENT.into()));
        for (name, node, expected) in [
            ("node-2", None, Duty::Register),
            (
                "node-1",
                made("node-1", 900),
                Duty::Rest(Duration::from_secs(200)),
            ),
            ("node-1", made("node-1", 700), Duty::PostStatus),
            ("node-1", unknown, Duty::PostStatus),
            ("node-1", silent, Duty::KeepSilent),
            ("node-1", Some(Node::default()), Duty::NameTaken),
            ("far-1", made("far-1", 1000), Duty::Reshape),
            ("node-3", made("node-3", 1000), Duty::Remove),
            ("gone-1", made("gone-1", 1000), Duty::Remove),
            ("node-3", Some(Node::default()), Duty::None),
            ("node-01", None, Duty::None),
            ("node-0", None, Duty::None),
            ("other-1", None, Duty::None),
        ] {
            assert_eq!(
                duty(&fleet, name, node.as_ref(), true, Time(1000)),
                expected,
                "{name}"
            );
        }
    }
}
