//! Follows a cluster's nodes and pods, so that a sample costs no request.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skiff_release::Release;
use skiff_runtime::{Informer, SharedInformer, Tasks, Time, View};

use super::access::Access;
use super::amounts::{self, Amounts};
use super::node::CachedNode;
use super::{Headroom, Node, NodeState, Picture, Pod, PodState, Sample};
use crate::kinds::{NODES, PODS};
use crate::why::model::{self, ResourceList, thousandths};
use crate::{Cluster, Diagnosis, Error, Scope, why};

/// A pod that has ended holds nothing of its node.
const NOT_ENDED: &str = "status.phase!=Succeeded,status.phase!=Failed";
const NODE_METRICS: &str = "/apis/metrics.k8s.io/v1beta1/nodes";
const PROBE_INTERVAL: Duration = Duration::from_secs(5);
const MOST_WAITS: usize = 20;

/// Follows a cluster until it is dropped.
pub struct Tracker {
    pub(super) cluster: Cluster,
    pub(super) access: Access,
    release: Release,
    nodes: Informer<CachedNode>,
    pods: Informer<model::Pod>,
    totals: Arc<Mutex<Totals>>,
    informers: Tasks,
}

/// Kept up to date with each change of a pod, so that a sample need not visit the pods.
#[derive(Default)]
struct Totals {
    pods: usize,
    pending: usize,
    /// By the names of the nodes that have pods.
    requested: HashMap<String, Amounts>,
    waits: Waits,
}

/// How long pods waited for the node that they got. Those that are still Pending are not counted.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Waits {
    /// How many waited for a second or more.
    pub count: usize,
    /// The twenty that waited longest, the longest first.
    pub longest: Vec<Wait>,
}

/// The time from a pod's creation to its binding.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Wait {
    pub namespace: String,
    pub name: String,
    pub seconds: i64,
}

impl Tracker {
    /// Returns once it has listed the nodes and the pods. A user who may not list all pods gets
    /// those of the cluster's namespace.
    pub async fn start(cluster: &Cluster) -> Result<Self, Error> {
        let connection = cluster.connection();
        let access = Access::of(cluster).await?;
        let release = Release::of(connection.version().await?);
        let totals = Arc::<Mutex<Totals>>::default();

        let nodes = SharedInformer::new(connection, NODES, View::All);
        let mut pods = SharedInformer::<model::Pod>::new(connection, PODS, View::Fields(NOT_ENDED));
        pods.confine_to(&access.namespace);
        pods.on_change({
            let totals = totals.clone();
            move |old, new| {
                let mut totals = totals.lock();
                totals.change(old.map(Arc::as_ref), new.map(Arc::as_ref), release);
            }
        });

        let mut tracker = Self {
            cluster: cluster.clone(),
            access,
            release,
            nodes: nodes.informer(),
            pods: pods.informer(),
            totals,
            informers: Tasks::default(),
        };
        tracker.informers.spawn(pods.run());
        if tracker.access.has_nodes {
            tracker.informers.spawn(nodes.run());
        }

        tracker.synced().await?;
        Ok(tracker)
    }

    /// Informers would wait for ever for a cluster that goes away meanwhile.
    async fn synced(&self) -> Result<(), Error> {
        let mut lists = pin!(async {
            self.pods.synced().await;
            if self.access.has_nodes {
                self.nodes.synced().await;
            }
        });

        while tokio::time::timeout(PROBE_INTERVAL, &mut lists)
            .await
            .is_err()
        {
            self.access.probe(&self.cluster).await?;
        }
        Ok(())
    }

    /// The totals as the informers have them. Its cost grows with the nodes, not with the pods.
    pub fn sample(&self, time: Time) -> Sample {
        let nodes = self.nodes.all();
        let totals = self.totals.lock();
        let mut sample = Sample {
            time,
            pods: totals.pods,
            pending: totals.pending,
            ..Sample::default()
        };

        let nodes = nodes.iter().map(|cached| &cached.node);
        for node in nodes.filter(|node| node.state == NodeState::Ready) {
            sample.ready_nodes += 1;
            amounts::add(&mut sample.allocatable, &node.allocatable, 1);
            if let Some(requested) = totals.requested.get(&node.name) {
                amounts::add(&mut sample.requested, requested, 1);
            }
        }

        // What a pod once requested must leave no trace.
        sample.requested.retain(|_, amount| *amount != 0);
        sample
    }

    /// Asks `metrics.k8s.io` what the nodes that take pods use.
    pub async fn usage(&self) -> Result<Amounts, Error> {
        #[derive(Deserialize)]
        struct List {
            items: Option<Vec<NodeMetrics>>,
        }
        #[derive(Deserialize)]
        struct NodeMetrics {
            metadata: skiff_runtime::Meta,
            usage: ResourceList,
        }

        let list: List = self.cluster.get(NODE_METRICS).await?;
        let mut used = Amounts::new();
        for metrics in list.items.into_iter().flatten() {
            let cached = self.nodes.get(&metrics.metadata.key());
            if cached.is_some_and(|cached| cached.node.state == NodeState::Ready) {
                let usage = amounts::from_thousandths(thousandths(&metrics.usage));
                amounts::add(&mut used, &usage, 1);
            }
        }
        Ok(used)
    }

    /// Of all pods that it has seen with a node.
    pub fn waits(&self) -> Waits {
        self.totals.lock().waits.clone()
    }

    /// Leaves the pods that it has seen with a node so far out of [`Self::waits`].
    pub fn forget_waits(&self) {
        self.totals.lock().waits = Waits::default();
    }

    /// The nodes, the pods and the headroom as the informers have them, without samples or causes.
    pub fn picture(&self, time: Time) -> Picture {
        let cached = self.nodes.all();
        let mut by_name: BTreeMap<_, _> = cached
            .iter()
            .map(|cached| (cached.node.name.as_str(), cached.node.clone()))
            .collect();

        let mut pods = self.pods.all();
        pods.sort_by_cached_key(|pod| pod.metadata.key());

        let mut pending = Vec::new();
        for pod in &pods {
            let shown = Pod {
                namespace: pod.metadata.namespace.to_string(),
                name: pod.metadata.name.to_string(),
                state: state(pod),
                requests: requests(pod, self.release),
            };

            if shown.state == PodState::Pending {
                pending.push(shown);
            } else if !pod.node().is_empty() {
                let node = by_name.entry(pod.node()).or_insert_with(|| Node {
                    name: pod.node().into(),
                    ..Node::default()
                });
                amounts::add(&mut node.requested, &shown.requests, 1);
                node.pods.push(shown);
            }
        }

        let mut nodes: Vec<_> = by_name.into_values().collect();
        nodes.sort_by_cached_key(Node::order);
        Picture {
            time,
            headroom: Headroom::of(&nodes),
            nodes,
            pending,
            notes: self.access.notes(),
            ..Picture::default()
        }
    }

    /// Runs `why` on all that it follows. That lists most of the cluster anew.
    pub async fn diagnose(&self) -> Result<Diagnosis, Error> {
        let scope = match self.access.namespace.is_empty() {
            true => Scope::Cluster,
            false => Scope::Namespace,
        };
        why(&self.cluster, scope).await
    }
}

fn state(pod: &model::Pod) -> PodState {
    if pod.metadata.is_deleting() {
        PodState::Terminating
    } else if pod.node().is_empty() {
        PodState::Pending
    } else if pod.is_ready() {
        PodState::Ready
    } else {
        PodState::NotReady
    }
}

fn requests(pod: &model::Pod, release: Release) -> Amounts {
    amounts::from_thousandths(pod.requests(release))
}

impl Totals {
    fn change(&mut self, old: Option<&model::Pod>, new: Option<&model::Pod>, release: Release) {
        for (pod, times) in [(new, 1), (old, -1)] {
            if let Some(pod) = pod {
                self.count(pod, times, release);
            }
        }

        let was_bound = old.is_some_and(|pod| !pod.node().is_empty());
        if let Some(pod) = new.filter(|pod| !was_bound && !pod.node().is_empty()) {
            self.waits.add(pod);
        }
    }

    /// `times` is 1 for a pod that comes, and -1 for one that goes.
    fn count(&mut self, pod: &model::Pod, times: isize, release: Release) {
        if state(pod) == PodState::Pending {
            self.pods = self.pods.saturating_add_signed(times);
            self.pending = self.pending.saturating_add_signed(times);
        } else if !pod.node().is_empty() {
            self.pods = self.pods.saturating_add_signed(times);
            let requested = self.requested.entry(pod.node().into()).or_default();
            amounts::add(requested, &requests(pod, release), times as i64);
            if amounts::of(requested, "pods") == 0 {
                self.requested.remove(pod.node());
            }
        }
    }
}

impl Waits {
    fn add(&mut self, pod: &model::Pod) {
        let times = pod.scheduled_at().zip(pod.metadata.creation_timestamp);
        let seconds = times.map_or(0, |(bound, created)| bound.0 - created.0);
        if seconds <= 0 {
            return;
        }

        self.count += 1;
        let wait = Wait {
            namespace: pod.metadata.namespace.to_string(),
            name: pod.metadata.name.to_string(),
            seconds,
        };
        let place = self.longest.partition_point(|it| it.rank() < wait.rank());
        self.longest.insert(place, wait);
        self.longest.truncate(MOST_WAITS);
    }
}

impl Wait {
    fn rank(&self) -> (Reverse<i64>, &str, &str) {
        (Reverse(self.seconds), &self.namespace, &self.name)
    }
}
