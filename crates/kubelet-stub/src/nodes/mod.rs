//! Registers this kubelet's nodes, keeps their status fresh, and removes those that are no longer
//! wanted.

pub(crate) mod addresses;
mod heartbeat;
mod manifest;
mod model;
mod node_set;
mod plan;
pub(crate) mod slices;

use std::collections::BTreeSet;
use std::sync::{Arc, Once, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use skiff_chance::HashSet;
use skiff_runtime::resources::NODES;
use skiff_runtime::{
    Api, ApiError, Backoff, Connection, Event, Informer, Key, Next, Queue, Recorder,
    SharedInformer, Tasks, Text, Time, if_found,
};
use tokio::sync::watch;

use self::addresses::NodeAddresses;
pub(crate) use self::manifest::memory_pressure;
pub(crate) use self::model::{Node, SPARE_RANGES_ANNOTATION};
use self::model::{SILENT, SIMULATED_LABEL};
use self::node_set::IMPORTED;
pub(crate) use self::node_set::{Membership, NodeSet, NodeTemplate, Pool};
use self::plan::{NodeAction, action, template};
use crate::Error;
use crate::runtime::{MachineInfo, Runtime, RuntimeError};

/// How often a real runtime is asked how it is.
const CHECK_PERIOD: Duration = Duration::from_secs(2);

/// The returned future ends when every node has been Ready, or when a name turns out to be taken.
pub(crate) fn start<R: Runtime>(
    connection: &Connection,
    node_set: &NodeSet,
    runtime: Arc<R>,
    recorder: Recorder,
    nodes: &mut SharedInformer<Node>,
    tasks: &mut Tasks,
) -> impl Future<Output = Result<(), Error>> + use<R> {
    let queue = Queue::default();
    node_set
        .names()
        .for_each(|name| queue.add(Key::cluster(name)));

    let wake = queue.clone();
    let all = nodes.informer();
    nodes.on_change(move |old, new| {
        let Some(node) = new.or(old) else { return };
        wake.add(node.metadata.key());

        // A node that has the same address may have to give way.
        if old.is_none_or(|old| old.address() != node.address()) && !node.address().is_unspecified()
        {
            for other in all.find(&Node::with_address(node.address())) {
                wake.add(other.metadata.key());
            }
        }
    });

    warn_of_bad_annotations(node_set, recorder, nodes);
    heartbeat::start(connection, node_set, nodes, tasks);

    let (progress, mut observer) = watch::channel(Progress {
        unready: node_set.names().collect(),
        taken: None,
    });
    let manager = Arc::new(NodeManager {
        node_set: node_set.clone(),
        runtime,
        nodes: nodes.informer(),
        progress,
        last_reported: Mutex::default(),
        inherited: OnceLock::new(),
        other_kubelet_warning: Once::new(),
        addresses: Mutex::default(),
        silent: Arc::default(),
    });

    let silent = manager.silent.clone();
    let own = node_set.clone();
    nodes.on_change(move |_, new| {
        let Some(node) = new else { return };
        if node.is_silent() && own.made(node) {
            silent.lock().insert(node.metadata.name.clone());
        } else {
            silent.lock().remove(&node.metadata.name);
        }
    });

    let worker = manager.clone();
    tasks.spawn(async move { queue.work("node", 32, |key| worker.reconcile(key)).await });
    async move {
        manager.nodes.synced().await;
        let progress = observer
            .wait_for(|progress| progress.unready.is_empty() || progress.taken.is_some())
            .await;
        let taken = progress.ok().and_then(|progress| progress.taken.clone());
        taken.map_or(Ok(()), |name| Err(Error::NameTaken(name.to_string())))
    }
}

fn warn_of_bad_annotations(
    node_set: &NodeSet,
    recorder: Recorder,
    nodes: &mut SharedInformer<Node>,
) {
    let own = node_set.clone();
    nodes.on_change(move |old, new| {
        let old_value = old.and_then(|old| old.metadata.annotations.simulate.as_ref());
        let Some(node) = new.filter(|node| own.manages(node)) else {
            return;
        };

        let value = node.metadata.annotations.simulate.as_ref();
        if let Some(value) = value.filter(|_| value != old_value) {
            let message = format!(
                "skiff/simulate is {value:?}, but all that a node can be is {SILENT:?}, and only a simulated one"
            );
            recorder.record(&NODES, &node.metadata, Event::warning("InvalidSimulation", message));
        }
    });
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
        skiff_clock::sleep(Backoff::OUTAGE.after(failures)).await;
    }
}

/// How far the start has come.
struct Progress {
    unready: HashSet<Text>,
    taken: Option<Text>,
}

struct NodeManager<R> {
    node_set: NodeSet,
    runtime: Arc<R>,
    nodes: Informer<Node>,
    progress: watch::Sender<Progress>,
    /// What this process has last said of a real machine.
    last_reported: Mutex<Option<Result<MachineInfo, String>>>,
    /// The uids of the nodes that were there at the start.
    inherited: OnceLock<HashSet<Text>>,
    other_kubelet_warning: Once,
    addresses: Mutex<NodeAddresses>,
    /// The nodes that were silent when they were last seen. A lost machine does not register again.
    silent: Arc<Mutex<HashSet<Text>>>,
}

impl<R: Runtime> NodeManager<R> {
    /// Of two processes with the same names the later one has its way, so that they do not undo
    /// each other for ever.
    fn yields(&self, action: &NodeAction, node: &Node) -> bool {
        let yields = match action {
            NodeAction::Remove => self
                .inherited
                .get()
                .is_some_and(|inherited| !inherited.contains(&node.metadata.uid)),
            NodeAction::ApplyTemplate => {
                self.node_set.has_other_kubelet(node)
                    && !self.progress.borrow().unready.contains(&node.metadata.name)
            }
            _ => false,
        };

        if yields {
            let name = &node.metadata.name;
            let advice = "give each kubelet its own --node-prefix and pool names";
            self.other_kubelet_warning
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

        let node_set = &self.node_set;
        let node = self.nodes.get(&key);
        let machine = self.machine(&key.name, node.as_deref()).await;
        let api = self.nodes.api();
        let now = Time::now();

        // What a real machine says of itself, if that differs from what was last reported.
        let news = R::REAL
            .then(|| machine.clone().map_err(|error| error.to_string()))
            .filter(|info| self.last_reported.lock().as_ref() != Some(info));
        if let Some(Err(error)) = &news {
            tracing::warn!("node {key} is not ready: {error}");
        }

        let has_moved = node
            .as_ref()
            .zip(machine.as_ref().ok())
            .is_some_and(|(node, machine)| {
                !R::REAL
                    && !machine.address.is_unspecified()
                    && node.address() != machine.address
                    && node_set.manages(node)
            });
        let is_outdated = |node: &Node| machine.is_ok() && manifest::is_outdated(node_set, node);
        let action = match action(node_set, &key.name, node.as_deref(), machine.is_ok(), now) {
            NodeAction::Wait(_) if news.is_some() || has_moved => NodeAction::PostStatus,
            NodeAction::Register if self.silent.lock().contains(&key.name) => {
                NodeAction::KeepSilent
            }
            action if node.as_ref().is_some_and(|node| self.yields(&action, node)) => {
                NodeAction::None
            }
            action => action,
        };

        // Only at the start, so that two kubelets with the same nodes do not keep undoing each
        // other's word.
        let is_starting = self.progress.borrow().unready.contains(&key.name);
        let action = match action {
            NodeAction::Wait(_) if is_starting && node.as_deref().is_some_and(is_outdated) => {
                NodeAction::PostStatus
            }
            action => action,
        };

        let is_settled =
            matches!(action, NodeAction::Wait(_) | NodeAction::KeepSilent) && machine.is_ok();
        self.progress.send_if_modified(|progress| {
            is_settled && progress.unready.remove(&key.name) && progress.unready.is_empty()
        });

        match (action, node, &machine) {
            (NodeAction::Register, _, Ok(machine)) => {
                api.create(
                    "",
                    &manifest::node(
                        node_set,
                        &key.name,
                        &template(node_set, &key.name),
                        machine,
                        now,
                    ),
                )
                .await?;
            }
            (NodeAction::ApplyTemplate, Some(node), Ok(machine)) => {
                self.apply_template(&node, machine, now).await?
            }
            (NodeAction::PostStatus, Some(node), _) => {
                self.post_status(&node, machine.as_ref(), now).await?
            }
            // An unchanged status is not posted again and again while the clock skips time.
            (NodeAction::Wait(rest), ..) if !R::REAL => {
                return Ok(Next::After(rest.max(skiff_clock::skipping())));
            }
            // Its Lease goes with it, and its pods once it is gone.
            (NodeAction::Remove, Some(node), _) => {
                drop(if_found(api.delete(&node.metadata, json!({})).await)?)
            }
            (NodeAction::NameTaken, ..) => self
                .progress
                .send_modify(|progress| progress.taken = Some(key.name.clone())),
            _ => {}
        }

        if news.is_some() {
            *self.last_reported.lock() = news;
        }
        Ok(R::REAL.then_some(CHECK_PERIOD).into())
    }

    /// A simulated node gets another address than its runtime proposes if that one is taken.
    async fn machine(&self, name: &Text, node: Option<&Node>) -> Result<MachineInfo, RuntimeError> {
        let mut machine = self.runtime.machine(name).await?;
        if !R::REAL && !machine.address.is_unspecified() {
            let mut addresses = self.addresses.lock();
            machine.address = addresses.choose(&self.nodes, name, node, machine.address);
        }
        Ok(machine)
    }

    async fn post_status(
        &self,
        node: &Node,
        machine: Result<&MachineInfo, &RuntimeError>,
        now: Time,
    ) -> Result<(), ApiError> {
        let key = node.metadata.key();
        let status = manifest::node_status(
            &self.node_set,
            &key.name,
            machine,
            &node.status.conditions,
            now,
        );
        let patch = json!({"metadata": {"uid": node.metadata.uid}, "status": status});
        self.nodes.api().merge_status(&key, &patch).await.map(drop)
    }

    /// Gives a simulated node the size, labels and taints that its pool has now.
    async fn apply_template(
        &self,
        node: &Node,
        machine: &MachineInfo,
        now: Time,
    ) -> Result<(), ApiError> {
        let api = self.nodes.api();
        let key = node.metadata.key();
        let template = template(&self.node_set, &key.name);

        let old = manifest::template_of(node);
        if old.size != template.size || old.reserved != template.reserved {
            api.patch_status(&key, &manifest::size_patch(node, &template, machine))
                .await?;
        }

        if !node.is_silent() {
            self.post_status(node, Ok(machine), now).await?;
        }

        // The annotation goes last, so that a change that was cut short is made again.
        let current = api.get(&key).await?;
        let patch = manifest::template_patch(&self.node_set, &current, &template);
        api.patch(&key, &patch).await.map(drop)
    }
}
