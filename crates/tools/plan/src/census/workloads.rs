//! Names the workload of a pod, and finds the workloads that lack pods.

use std::collections::BTreeMap;

use skiff_runtime::resources::{
    CRON_JOBS, DAEMON_SETS, DEPLOYMENTS, EVENTS, JOBS, REPLICA_SETS, REPLICATION_CONTROLLERS,
    STATEFUL_SETS,
};
use skiff_runtime::{Informer, Key, Meta, Resource, Term, Time, View};

use super::Watches;
use super::model::{Event, SHORT, Workload};

const KINDS: [Resource; 7] = [
    CRON_JOBS,
    DAEMON_SETS,
    DEPLOYMENTS,
    JOBS,
    REPLICA_SETS,
    REPLICATION_CONTROLLERS,
    STATEFUL_SETS,
];

pub(super) struct Workloads {
    by_kind: BTreeMap<String, Informer<Workload>>,
    /// A Job's or a CronJob's status does not tell that it was refused something.
    refusals: Informer<Event>,
}

/// The pods that a workload lacks.
#[derive(Clone, Copy, Default)]
pub(super) struct Shortfall {
    pub(super) pods: usize,
    /// It makes its pods one by one, and the last is not ready yet.
    pub(super) is_in_turn: bool,
}

impl Workloads {
    pub(super) async fn watch(watches: &mut Watches) -> Self {
        let mut by_kind = BTreeMap::new();
        for resource in KINDS {
            let kind = resource.kind.to_string();
            by_kind.insert(kind, watches.add(resource, View::All, |_, _| {}).await);
        }

        let refusals = View::Fields("reason=FailedCreate");
        Self {
            by_kind,
            refusals: watches.add(EVENTS, refusals, |_, _| {}).await,
        }
    }

    /// Its topmost controller, or else itself, as kubectl takes it: `deployment/web -n shop`.
    pub(super) fn name_of(&self, kind: &str, object: &Meta) -> String {
        let Some(owner) = object.controller() else {
            return label(kind, &object.name, &object.namespace);
        };

        let key = Key::new(object.namespace.clone(), owner.name.clone());
        let parent = self.by_kind.get(&*owner.kind).and_then(|all| all.get(&key));
        let top = parent.as_ref().and_then(|it| it.metadata.controller());
        let top = top.unwrap_or(owner);
        label(&top.kind, &top.name, &object.namespace)
    }

    /// By the names of workloads.
    pub(super) fn shortfalls(&self) -> BTreeMap<String, Shortfall> {
        let mut found = BTreeMap::<_, Shortfall>::new();
        for (kind, all) in &self.by_kind {
            for workload in all.find(&SHORT) {
                // A Job also has fewer pods while it backs off after a failure.
                if kind == "Job" && self.last_refusal(&workload).is_none() {
                    continue;
                }

                // A Deployment and its ReplicaSet lack the same pods.
                let entry = found.entry(self.name_of(kind, &workload.metadata));
                let shortfall = entry.or_default();
                shortfall.pods = shortfall.pods.max(workload.shortfall());
                shortfall.is_in_turn = kind == "StatefulSet"
                    && workload.status.ready_replicas < workload.status.replicas;
            }
        }

        for cron_job in self.by_kind["CronJob"].all() {
            if self.lacks_its_job(&cron_job) {
                let entry = found.entry(self.name_of("CronJob", &cron_job.metadata));
                entry.or_default().pods += 1;
            }
        }
        found
    }

    /// How many CronJobs have started no run since `start`, though they are not suspended.
    pub(super) fn idle_cron_jobs(&self, start: Time) -> usize {
        let cron_jobs = self.by_kind["CronJob"].all().into_iter();
        let idle = cron_jobs.filter(|it| it.status.last_schedule_time < Some(start));
        idle.filter(|it| !it.spec.suspend).count()
    }

    /// Whether it has been refused a Job, and has made none since.
    fn lacks_its_job(&self, cron_job: &Workload) -> bool {
        let Some(refused) = self.last_refusal(cron_job) else {
            return false;
        };

        let own = Term::Controller(cron_job.metadata.uid.clone());
        let is_later = |job: &Workload| job.metadata.creation_timestamp >= Some(refused);
        cron_job.status.last_successful_time < Some(refused)
            && !self.by_kind["Job"].any(&own, is_later)
    }

    fn last_refusal(&self, workload: &Workload) -> Option<Time> {
        let about = Term::Controller(workload.metadata.uid.clone());
        let events = self.refusals.find(&about);
        events.iter().filter_map(|it| it.last_timestamp).max()
    }
}

pub(super) fn label(kind: &str, name: &str, namespace: &str) -> String {
    let kind = kind.to_lowercase();
    match namespace {
        "default" => format!("{kind}/{name}"),
        _ => format!("{kind}/{name} -n {namespace}"),
    }
}
