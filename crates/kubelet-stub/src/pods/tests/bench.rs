//! Runs one pod's state machine on the simulated runtime and a paused clock.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use skiff_runtime::resources::NODES;
use skiff_runtime::{ClientOptions, Connection, SharedInformer, Text, Time, View};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::Profile;
use crate::clock::Moment;
use crate::nodes::NodeSet;
use crate::pods::worker::{AdmittedPod, Dependencies, PodWorker};
use crate::pods::{Pod, Watched};
use crate::runtime::Runtime;
use crate::simulated::Simulated;
use crate::sources::Sources;

pub(super) const EPOCH: i64 = 1_000_000;
/// These pods refer to nothing, so it is never dialled.
pub(super) const KUBECONFIG: &str =
    "{current-context: c, contexts: [{name: c, context: {cluster: c}}],
  clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1', insecure-skip-tls-verify: true}}]}";

pub(super) fn clock() -> Moment {
    thread_local!(static START: Instant = Instant::now());
    Moment::from(Time(EPOCH)) + START.with(Instant::elapsed)
}

/// A kubelet with one pod at a time, which stands in for the server.
pub(super) struct Bench {
    pub(super) dependencies: Arc<Dependencies<Simulated>>,
    pub(super) worker: PodWorker,
    pub(super) woken: Arc<(Notify, Mutex<Option<Moment>>)>,
    pub(super) events: Arc<Mutex<Vec<&'static str>>>,
    pub(super) turns: usize,
}

impl Bench {
    pub(super) async fn new(profile: &str) -> Self {
        let options = ClientOptions {
            component: "test",
            qps: None,
            burst: None,
        };
        let connection = Connection::from_yaml(KUBECONFIG, options).await.unwrap();

        let nodes = SharedInformer::new(&connection, NODES, View::All).informer();
        let runtime = Simulated::new(
            &NodeSet::simulated("node", 1, &[]),
            nodes.clone(),
            Profile::parse("test", profile).unwrap(),
            clock,
        );
        let woken = Arc::<(Notify, Mutex<Option<Moment>>)>::default();

        let events = Arc::<Mutex<Vec<_>>>::default();
        let alarm = woken.clone();
        let reported = events.clone();
        let wake = Arc::new(move |_: &Text, delay: Duration| {
            let mut due = alarm.1.lock();
            *due = Some(due.map_or(clock() + delay, |due| due.min(clock() + delay)));
            alarm.0.notify_one();
        });
        runtime.watch(wake.clone()).now_or_never();

        let sources = Sources::by_name(&connection, nodes, Default::default());
        let record = Box::new(move |_: &Pod, event: skiff_runtime::Event| {
            reported.lock().push(event.reason)
        });
        let dependencies = Arc::new(Dependencies {
            release: Default::default(),
            runtime: Arc::new(runtime),
            sources,
            stand_ins: None,
            record,
            wake,
            clock,
        });

        Self {
            dependencies,
            worker: PodWorker::default(),
            woken,
            events,
            turns: 0,
        }
    }

    /// Lets so many seconds pass. Returns each status that was written, with its second.
    pub(super) async fn live(&mut self, pod: &mut Value, seconds: u64) -> String {
        let begun = clock();
        let mut story = Vec::new();
        let end = begun + Duration::from_secs(seconds);
        loop {
            let seen = decode(pod);
            let start_time = seen.status.start_time.unwrap_or(clock().time());
            let allocated = seen.spec.clone();
            let host_address = [172, 30, 0, 1].into();
            let admitted = AdmittedPod {
                pod: seen,
                start_time,
                allocated,
                resize_refusal: None,
                is_resized: false,
                host_address,
                pod_range: "10.128.0.0/22".parse().ok(),
                is_gone: false,
                eviction: None,
            };

            *self.woken.1.lock() = None;
            let sync = self
                .worker
                .sync(&self.dependencies, &admitted)
                .await
                .unwrap();

            self.turns += 1;
            if self.worker.is_at_rest() {
                self.worker = PodWorker::default();
            }

            if let Some(status) = sync.patch {
                pod["status"] = serde_json::from_str(status.get()).unwrap();
                story.push(format!(
                    "{}: {}",
                    begun.until(clock()).as_secs(),
                    summary(&pod["status"])
                ));
                story.dedup();
                continue;
            }

            sync.resync_after
                .into_iter()
                .for_each(|rest| (self.dependencies.wake)(&Text::default(), rest));

            while self.woken.1.lock().is_none_or(|due| due > clock()) {
                if clock() >= end {
                    return story.join("; ");
                }
                let due = self.woken.1.lock().map_or(end, |due| due.min(end));
                drop(tokio::time::timeout(clock().until(due), self.woken.0.notified()).await);
            }
        }
    }
}

pub(super) fn decode(pod: &Value) -> Arc<Pod> {
    serde_json::from_value::<Watched<Simulated>>(pod.clone())
        .unwrap()
        .0
}

/// Such as `Running ready Completed up*1`: phase, readiness, and each container's state and
/// restarts.
pub(super) fn summary(status: &Value) -> String {
    let lists = [
        "initContainerStatuses",
        "containerStatuses",
        "ephemeralContainerStatuses",
    ];
    let containers = lists
        .iter()
        .filter_map(|list| status[list].as_array())
        .flatten()
        .map(|container| {
            let waiting = &container["state"]["waiting"];
            let ended = &container["state"]["terminated"];
            let code = ended["exitCode"]
                .as_i64()
                .filter(|code| *code > 0)
                .map(|code| format!("({code})"));

            let restarts = container["restartCount"]
                .as_u64()
                .filter(|count| *count > 0)
                .map(|count| format!("*{count}"));
            let state = waiting["reason"]
                .as_str()
                .or(ended["reason"].as_str())
                .unwrap_or("up");

            format!(
                "{state}{}{}",
                code.unwrap_or_default(),
                restarts.unwrap_or_default()
            )
        });

    let ready = (status["conditions"][2]["status"] == "True").then_some("ready");
    let heads = [status["phase"].as_str(), status["reason"].as_str(), ready]
        .into_iter()
        .flatten();

    heads
        .filter(|word| !word.is_empty())
        .map(String::from)
        .chain(containers)
        .collect::<Vec<_>>()
        .join(" ")
}

/// A pod with the container `web`, changed by YAML such as `web.image: a, simulate: crash, delete:
/// 30`.
pub(super) fn pod(changes: &str) -> Value {
    let mut pod = json!({"metadata": {"name": "a", "uid": "a"}, "spec": {"containers": [{"name": "web", "image": "web"}]}});
    change(&mut pod, changes);
    pod
}

pub(super) fn change(pod: &mut Value, changes: &str) {
    for (path, value) in
        serde_saphyr::from_str::<serde_json::Map<_, _>>(&format!("{{{changes}}}")).unwrap()
    {
        match path.split_once('.') {
            Some(("web", field)) => pod["spec"]["containers"][0][field] = value,
            Some((part, field)) => pod[part][field] = value,
            None if path == "delete" => {
                pod["metadata"]["deletionTimestamp"] = json!(clock().time());
                pod["metadata"]["deletionGracePeriodSeconds"] = value;
            }
            None if value.is_null() => pod["metadata"]["annotations"] = json!({}),
            None => pod["metadata"]["annotations"] = json!({"skiff/simulate": value}),
        }
    }
}

pub(super) const INIT: &str = "spec.initContainers: [{name: setup, image: a}, {name: proxy, image: b, restartPolicy: Always}]";
pub(super) const JOB: &str =
    "spec.restartPolicy: Never, metadata.ownerReferences: [{kind: Job, controller: true}]";

/// Each act changes the pod, lets seconds pass, and expects these statuses.
pub(super) type Act<'a> = (&'a str, u64, &'a str);

pub(super) async fn check(profile: &str, acts: &[Act<'_>]) -> Bench {
    let mut bench = Bench::new(profile).await;
    let mut pod = pod("");

    // Each story begins on a whole second.
    tokio::time::sleep(clock().until(clock().time().plus(1).into())).await;
    for (changes, seconds, expected) in acts {
        change(&mut pod, changes);
        assert_eq!(
            bench.live(&mut pod, *seconds).await,
            *expected,
            "after {changes:?} in {acts:?}"
        );
    }

    bench
}
