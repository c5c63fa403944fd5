//! Takes a cluster through a scenario: apply, settle, lose nodes, settle again, and let time pass.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use skiff_diagnose::Cluster;
use skiff_diagnose::picture::Tracker;
use skiff_diagnose::wording::{count, some};
use skiff_meta::time::human_duration;
use skiff_runtime::resources::NODES;
use skiff_runtime::{Api, Connection, Key, Meta, Time};

use crate::census::{Census, Findings, PATIENCE};
use crate::notes::Circumstances;
use crate::record::{Moment, Record};
use crate::{Error, Extent, Label, Plan, Scenario, apply};

/// Longer than any scenario.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 86_400);
/// In seconds, like the other spans. A cluster whose pods keep failing and being replaced never settles.
const LONGEST_SETTLING: i64 = 2 * 3600;
/// A node without a kubelet is NotReady by then.
const NODE_GRACE: i64 = 60;
/// What pods use is read so many times in the course of `--for`, but at most once a minute.
const USAGE_READINGS: i64 = 96;

/// Runs on the thread of a cluster whose clock can be advanced. `progress` is told what is going on, often.
pub async fn run(
    connection: Connection,
    scenario: &Scenario,
    progress: &dyn Fn(String),
) -> Result<Plan, Error> {
    // With one advance for the whole run, nodes need not prove again and again that they are alive.
    tokio::select! {
        biased;
        plan = steps(connection.into(), scenario, progress) => plan,
        () = skiff_clock::advance(FOREVER) => unreachable!("every step has a limit"),
    }
}

async fn steps(
    cluster: Cluster,
    scenario: &Scenario,
    progress: &dyn Fn(String),
) -> Result<Plan, Error> {
    let census = Census::start(cluster.connection(), seconds(scenario.max_wait)).await;
    let doomed = nodes_with(&scenario.lose, &census.nodes())?;

    progress(format!(
        "applying {}",
        count(scenario.manifests.len(), "object")
    ));
    let applied = apply::all(&cluster, &scenario.manifests).await?;
    skiff_clock::idle().await;

    let mut run = Run {
        scenario,
        progress,
        nodes: Api::new(cluster.connection(), NODES),
        census,
        record: Record::new(Tracker::start(&cluster).await?, applied.refused),
        findings: Findings::default(),
        circumstances: Circumstances {
            created_namespaces: applied.created_namespaces,
            ..Circumstances::default()
        },
    };

    if scenario.has_snapshot {
        run.check_nodes().await?;
    }
    run.settle().await?;

    if !doomed.is_empty() && !run.is_decided() {
        run.silence(&doomed).await?;
        run.evacuate().await?;
        run.settle().await?;
    }

    if let Some(duration) = scenario.duration {
        run.pass(seconds(duration)).await?;
    }

    let mut plan = run.record.finish(&run.census).await?;
    plan.duration = scenario.duration.map(seconds);
    plan.lost_nodes = Vec::from_iter(doomed);
    plan.picture.notes = run.circumstances.notes(scenario, &run.census, &plan);
    Ok(plan)
}

struct Run<'a> {
    scenario: &'a Scenario,
    progress: &'a dyn Fn(String),
    nodes: Api,
    census: Census,
    record: Record,
    /// Of the last look.
    findings: Findings,
    circumstances: Circumstances,
}

impl Run<'_> {
    /// Gives a snapshot's nodes the time to show whether they are alive.
    async fn check_nodes(&mut self) -> Result<(), Error> {
        let end = Time::now().plus(NODE_GRACE);
        while Time::now() < end {
            self.look_by(end, Moment::Passing).await?;
        }

        self.circumstances.dead_nodes = self.lost_nodes().len();
        self.evacuate().await
    }

    /// Waits until pods have stopped coming and going, and each wait has ended or become too long.
    async fn settle(&mut self) -> Result<(), Error> {
        let start = Time::now();
        let limit = start.plus(LONGEST_SETTLING + seconds(self.scenario.max_wait));
        self.look(Moment::Passing).await?;

        while !self.is_decided() {
            let now = Time::now();
            self.report("settling", start);

            let quiet_since = self.census.last_progress().max(start);
            let quiet_until = quiet_since.plus(self.census.quiet_needed());
            let end = quiet_until.max(self.findings.next_due.unwrap_or(now));
            if end <= now || limit <= now {
                self.circumstances.is_restless |= end > now;
                break;
            }
            self.look_by(end.min(limit), Moment::Passing).await?;
        }

        self.record.read_usage().await;
        self.look(Moment::Settled).await
    }

    /// Has the nodes fall silent, and waits until the cluster has noticed.
    async fn silence(&mut self, nodes: &BTreeSet<String>) -> Result<(), Error> {
        let labels = some(&self.scenario.lose, 3);
        self.record.mark(format!("lost {labels}"));

        let patch = json!({"metadata": {"annotations": {"skiff/simulate": "silent"}}});
        for node in nodes {
            self.nodes.patch(&Key::cluster(&**node), &patch).await?;
        }

        let limit = Time::now().plus(PATIENCE);
        while Time::now() < limit && !nodes.iter().all(|node| self.census.is_lost(node)) {
            self.look_by(limit, Moment::Passing).await?;
        }
        Ok(())
    }

    /// Waits for the evictions from nodes that are not Ready, for as long as they go on.
    async fn evacuate(&mut self) -> Result<(), Error> {
        let start = Time::now();
        let mut limit = start;
        let mut fewest = usize::MAX;

        while !self.is_decided() {
            self.report("waiting for evictions", start);
            let stranded = self.census.stranded();
            let left = stranded.active.values().sum();
            if left < fewest {
                fewest = left;
                limit = Time::now().plus(PATIENCE);
            }

            if left == 0 || limit <= Time::now() {
                return self.put_out_of_service(left + stranded.blocking).await;
            }
            self.look_by(limit, Moment::Passing).await?;
        }
        Ok(())
    }

    /// Kubernetes replaces some pods of a silent node only when it is told that the node is dead. Without that, a plan
    /// could not say whether there is room for them.
    async fn put_out_of_service(&mut self, stuck_pods: usize) -> Result<(), Error> {
        if stuck_pods == 0 {
            return Ok(());
        }
        self.circumstances.stuck_pods += stuck_pods;

        let taint = json!({"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"});
        for key in self.lost_nodes() {
            let node: Value = self.nodes.get(&key).await?;
            let mut taints = node["spec"]["taints"]
                .as_array()
                .cloned()
                .unwrap_or_default();
            taints.retain(|it| it["key"] != taint["key"]);
            taints.push(taint.clone());
            self.nodes
                .patch(&key, &json!({"spec": {"taints": taints}}))
                .await?;
        }

        // The pod garbage collector has had its turn by then.
        let end = Time::now().plus(NODE_GRACE);
        while Time::now() < end {
            self.look_by(end, Moment::Passing).await?;
        }
        Ok(())
    }

    /// Lets so many seconds pass, and then sees out the waits that began in them.
    async fn pass(&mut self, span: i64) -> Result<(), Error> {
        let start = Time::now();
        let end = start.plus(span);
        let what = format!("running for {}", human_duration(span));
        let mut next_reading = start;

        while Time::now() < end && !self.is_decided() {
            self.report(&what, start);
            if next_reading <= Time::now() {
                next_reading = next_reading.plus((span / USAGE_READINGS).max(60));
                self.record.read_usage().await;
                self.look(Moment::Running).await?;
            }
            self.look_by(end.min(next_reading), Moment::Running).await?;
        }

        let limit = end.plus(seconds(self.scenario.max_wait) + 1);
        while self.findings.next_due.is_some() && Time::now() < limit && !self.is_decided() {
            self.look_by(limit, Moment::Running).await?;
        }
        Ok(())
    }

    /// Looks at the next change, or when a wait becomes too long, but at `latest` at the latest.
    async fn look_by(&mut self, latest: Time, moment: Moment) -> Result<(), Error> {
        let due = self.findings.next_due.map_or(latest, |due| due.min(latest));
        tokio::select! {
            biased;
            () = self.census.changed() => {}
            () = skiff_clock::sleep(Time::now().until(due).unwrap_or_default()) => {}
        }
        self.look(moment).await
    }

    async fn look(&mut self, moment: Moment) -> Result<(), Error> {
        skiff_clock::idle().await;
        self.findings = self.census.look(Time::now());

        // What still sits on a dead node tolerates everything, and will never run.
        if moment != Moment::Passing {
            for (workload, pods) in self.census.stranded().active {
                *self.findings.missing.entry(workload).or_default() += pods;
            }
        }
        self.record.add(&self.findings, moment).await
    }

    fn is_decided(&self) -> bool {
        self.scenario.extent == Extent::UntilFailure && self.record.has_failures()
    }

    fn lost_nodes(&self) -> Vec<Key> {
        let nodes = self.census.nodes().into_iter();
        let lost = nodes.filter(|node| self.census.is_lost(&node.name));
        lost.map(|node| node.key()).collect()
    }

    fn report(&self, what: &str, start: Time) {
        let passed = human_duration(Time::now().0 - start.0);
        let waiting: usize = self.findings.waiting.values().sum();
        (self.progress)(format!("{what}: {passed} have passed, {waiting} Pending"));
    }
}

/// The names of the nodes that have any of the labels. Each label must be that of some node.
fn nodes_with(labels: &[Label], nodes: &[Meta]) -> Result<BTreeSet<String>, Error> {
    let mut names = BTreeSet::new();
    for label in labels {
        let has_it = |node: &&Meta| node.labels.get(&label.key) == Some(&label.value);
        if !nodes.iter().any(|node| has_it(&node)) {
            return Err(Error::NoSuchNode {
                label: label.clone(),
                hint: hint(label, nodes),
            });
        }
        names.extend(
            nodes
                .iter()
                .filter(has_it)
                .map(|node| node.name.to_string()),
        );
    }
    Ok(names)
}

/// The labels that may have been meant.
fn hint(wanted: &Label, nodes: &[Meta]) -> String {
    let all = || nodes.iter().flat_map(|node| node.labels.iter());
    let near: BTreeSet<_> = all()
        .filter(|(key, value)| key.ends_with(&wanted.key) || *value == wanted.value)
        .map(|(key, value)| format!("{key}={value}"))
        .collect();

    let keys: BTreeSet<_> = all().map(|(key, _)| key).collect();
    match (near.is_empty(), keys.is_empty()) {
        (false, _) => format!("the nodes have {}", some(near, 6)),
        (true, false) => format!("the nodes have the keys {}", some(keys, 12)),
        (true, true) => "there are no nodes".into(),
    }
}

fn seconds(span: Duration) -> i64 {
    i64::try_from(span.as_secs()).unwrap_or(i64::MAX)
}
