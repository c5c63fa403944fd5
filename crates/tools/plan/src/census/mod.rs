//! Follows the cluster, and says at any moment which workloads lack a place for their pods.

mod history;
mod model;
mod workloads;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use parking_lot::Mutex;
use skiff_runtime::resources::{NODES, PODS};
use skiff_runtime::{
    Connection, Informer, Key, Meta, Object, Resource, SharedInformer, Tasks, Term, Time, View,
};
use tokio::sync::Notify;

pub(crate) use self::history::Scaling;
use self::history::{History, Loss};
use self::model::{Autoscaler, LOST, MOVABLE, Node, Pod, UNREADY, WAITING};
use self::workloads::Workloads;

/// For how many seconds without any progress a plan waits for a pod that starts or stops, or for an eviction.
pub(crate) const PATIENCE: i64 = 15 * 60;

const AUTOSCALERS: Resource = Resource::new(
    "autoscaling/v2",
    "HorizontalPodAutoscaler",
    "horizontalpodautoscalers",
);

pub(crate) struct Census {
    pods: Informer<Pod>,
    nodes: Informer<Node>,
    autoscalers: Informer<Autoscaler>,
    workloads: Workloads,
    history: Arc<Mutex<History>>,
    watches: Watches,
    start: Time,
    /// In seconds.
    max_wait: i64,
    /// How many pods each workload lacked at the last look, and since when that has not shrunk.
    shortfalls: BTreeMap<String, (usize, Time)>,
}

/// What one look finds. The counts are of pods, by the names of their workloads.
#[derive(Default)]
pub(crate) struct Findings {
    /// Without a node, for however long.
    pub(crate) waiting: BTreeMap<String, usize>,
    /// Whether any of those has waited too long.
    pub(crate) has_overdue: bool,
    /// Whether any of those is a Job's, and so may be gone before its time is up.
    pub(crate) has_waiting_tasks: bool,
    /// Not created for too long.
    pub(crate) missing: BTreeMap<String, usize>,
    /// Since the last look.
    pub(crate) evicted: BTreeMap<String, usize>,
    /// Since the last look, and not replaced.
    pub(crate) removed: BTreeMap<String, usize>,
    /// When the next wait becomes too long.
    pub(crate) next_due: Option<Time>,
}

/// The pods on nodes that are not Ready, without those that belong to their nodes.
#[derive(Default)]
pub(crate) struct Stranded {
    /// Not evicted yet, by the names of their workloads.
    pub(crate) active: BTreeMap<String, usize>,
    /// Evicted, but their owners make no new pod while the old one exists.
    pub(crate) blocking: usize,
}

/// The running informers.
struct Watches {
    connection: Connection,
    tasks: Tasks,
    changed: Arc<Notify>,
}

impl Watches {
    async fn add<T: Object>(
        &mut self,
        resource: Resource,
        view: View,
        on_change: impl Fn(Option<&Arc<T>>, Option<&Arc<T>>) + Send + Sync + 'static,
    ) -> Informer<T> {
        let mut shared = SharedInformer::new(&self.connection, resource, view);
        let changed = self.changed.clone();
        shared.allow_unserved();
        shared.on_change(on_change);
        shared.on_change(move |_, _| changed.notify_one());

        let informer = shared.informer();
        self.tasks.spawn(shared.run());
        informer.synced().await;
        informer
    }
}

impl Census {
    pub(crate) async fn start(connection: &Connection, max_wait: i64) -> Self {
        let mut watches = Watches {
            connection: connection.clone(),
            tasks: Tasks::default(),
            changed: Arc::default(),
        };
        let history = Arc::<Mutex<History>>::default();

        let of_pods = history.clone();
        let pods = watches.add(PODS, View::All, move |old, new| {
            of_pods.lock().note_pod(old, new, Time::now());
        });
        let pods = pods.await;

        let of_autoscalers = history.clone();
        let autoscalers = watches.add(AUTOSCALERS, View::All, move |_, new| {
            if let Some(new) = new {
                of_autoscalers.lock().note_autoscaler(new);
            }
        });

        Self {
            pods,
            autoscalers: autoscalers.await,
            nodes: watches.add(NODES, View::All, |_, _| {}).await,
            workloads: Workloads::watch(&mut watches).await,
            history,
            watches,
            start: Time::now(),
            max_wait,
            shortfalls: BTreeMap::new(),
        }
    }

    /// Returns once anything has changed since the last look.
    pub(crate) async fn changed(&self) {
        self.watches.changed.notified().await;
    }

    pub(crate) fn look(&mut self, now: Time) -> Findings {
        self.watches.changed.notified().now_or_never();
        let mut findings = Findings::default();

        for pod in self.pods.find(&WAITING) {
            // A snapshot's pods have waited for other nodes than these.
            let since = pod
                .metadata
                .creation_timestamp
                .unwrap_or(now)
                .max(self.start);
            findings.has_overdue |= findings.is_due(since.plus(self.max_wait + 1), now);
            findings.has_waiting_tasks |= pod.owner_kind() == "Job";
            self.count(&pod, &mut findings.waiting);
        }

        let earlier = std::mem::take(&mut self.shortfalls);
        for (name, shortfall) in self.workloads.shortfalls() {
            let lasting = earlier
                .get(&name)
                .filter(|(pods, _)| *pods <= shortfall.pods);
            let since = lasting.map_or(now, |(_, since)| *since);
            let allowed = match shortfall.is_in_turn {
                true => self.max_wait.max(PATIENCE),
                false => self.max_wait,
            };

            if findings.is_due(since.plus(allowed + 1), now) {
                findings.missing.insert(name.clone(), shortfall.pods);
            }
            self.shortfalls.insert(name, (shortfall.pods, since));
        }

        let losses = std::mem::take(&mut self.history.lock().losses);
        for (pod, loss) in losses {
            match loss {
                Loss::Evicted => self.count(&pod, &mut findings.evicted),
                Loss::Removed => self.count(&pod, &mut findings.removed),
            }
        }
        findings
    }

    /// How long nothing must have happened, in seconds, for the cluster to count as settled.
    pub(crate) fn quiet_needed(&self) -> i64 {
        let autoscalers = self.autoscalers.all();
        if self.unready_pods() > 0 || autoscalers.iter().any(|it| it.is_rising()) {
            PATIENCE
        } else if autoscalers.is_empty() {
            // Longer than the scheduler's back-off.
            15
        } else {
            // Four of an autoscaler's periods.
            60
        }
    }

    pub(crate) fn last_progress(&self) -> Time {
        self.history.lock().last_progress
    }

    /// Those that start, fail or stop on a node that is Ready.
    pub(crate) fn unready_pods(&self) -> usize {
        self.pods.count_if(&UNREADY, |pod| {
            let node = pod.spec.node_name.as_deref();
            !node.is_some_and(|node| self.is_lost(node))
        })
    }

    /// Those that could each do with a node of their own.
    pub(crate) fn movable_pods(&self) -> usize {
        self.pods.count(&MOVABLE)
    }

    pub(crate) fn is_lost(&self, node: &str) -> bool {
        let node = self.nodes.get(&Key::cluster(node));
        node.is_some_and(|node| !node.is_ready())
    }

    /// By name.
    pub(crate) fn nodes(&self) -> Vec<Meta> {
        let nodes = self.nodes.all().into_iter();
        let mut nodes: Vec<_> = nodes.map(|node| node.metadata.clone()).collect();
        nodes.sort_by_key(Meta::key);
        nodes
    }

    pub(crate) fn stranded(&self) -> Stranded {
        let mut stranded = Stranded::default();
        for node in self.nodes.find(&LOST) {
            for pod in self.pods.find(&Term::Node(node.metadata.name.clone())) {
                if pod.is_active() && !pod.belongs_to_its_node() {
                    self.count(&pod, &mut stranded.active);
                } else if matches!(pod.owner_kind(), "StatefulSet" | "Job") {
                    stranded.blocking += 1;
                }
            }
        }
        stranded
    }

    /// By name.
    pub(crate) fn scalings(&self) -> Vec<Scaling> {
        self.history.lock().autoscalers.values().cloned().collect()
    }

    pub(crate) fn has_instant_jobs(&self) -> bool {
        self.history.lock().has_instant_jobs
    }

    pub(crate) fn idle_cron_jobs(&self) -> usize {
        self.workloads.idle_cron_jobs(self.start)
    }

    fn count(&self, pod: &Pod, counts: &mut BTreeMap<String, usize>) {
        let workload = self.workloads.name_of("Pod", &pod.metadata);
        *counts.entry(workload).or_default() += 1;
    }
}

impl Findings {
    /// If it is not, that is a time to look again.
    fn is_due(&mut self, due: Time, now: Time) -> bool {
        if due > now {
            self.next_due = Some(self.next_due.map_or(due, |next| next.min(due)));
        }
        due <= now
    }
}
