//! The rules for a pod without a node: which constraint ruled out how many nodes, and which node
//! came nearest.

use std::rc::Rc;

use serde_json::{Value, json};
use skiff_release::Gate;
use skiff_rules::node_affinity::NodeSelector;
use skiff_rules::requests::Amount;
use skiff_runtime::Condition;

use super::advice::Origin;
use super::analyzer::Analyzer;
use super::cache::ReadCache;
use super::diagnosis::{Cause, Phase, Recovery};
use super::model::{Object, Pod, items, text};
use super::nodes::outage;
use super::placement::{Miss, Placement, Survey, Usage, soften_spread};
use crate::kinds::{NODES, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES};
use crate::wording::{between, count, some};

/// The scheduler's phrases for what is checked again here, against the nodes as they are now.
const CHECKED: [&str; 7] = [
    "Insufficient",
    "Too many pods",
    "untolerated taint",
    "node affinity/selector",
    "were unschedulable",
    "plugin(s) [NodeAffinity]",
    "no nodes available",
];
/// A change to a pod spec.
type Edit = fn(&mut Value);

/// Its other phrases, and what to do about each. Relaxing an anti-affinity has no command, since
/// the pods that run go on repelling the new ones.
const OTHERS: [(&str, &str, Edit); 6] = [
    (
        "anti-affinity",
        "run fewer replicas, add nodes, or make the podAntiAffinity preferred",
        |_| {},
    ),
    (
        "pod affinity",
        "start the pods that its podAffinity asks for, or drop the rule",
        drop_pod_affinity,
    ),
    (
        "topology spread",
        "add room in the emptiest domain, or spread with ScheduleAnyway",
        soften_spread,
    ),
    (
        "free ports",
        "add nodes, or drop the hostPort",
        drop_host_ports,
    ),
    (
        "persistent volumes to bind",
        "create a PersistentVolume that fits its claim",
        |_| {},
    ),
    (
        "olume",
        "make room on a node that its volumes can reach",
        |_| {},
    ),
];

impl<'f> Analyzer<'f> {
    pub(super) fn unscheduled(&mut self, pod: &'f Pod) {
        let scheduled = Condition::find(&pod.status.conditions, "PodScheduled");
        let scheduled = scheduled.filter(|scheduled| &*scheduled.reason != "SchedulingGated");
        let gates = items(&pod.spec()["schedulingGates"]);
        if !gates.is_empty() {
            let gates = some(gates.iter().map(|gate| text(&gate["name"])), 5);
            let fix = "check the controller that should lift the gate, or remove it from spec.schedulingGates";
            let cause = Phase::Scheduling.cause(
                "SchedulingGated",
                format!("it waits for the scheduling gate {gates}"),
                fix,
            );
            return self.report_shared(format!("gated {gates}"), || {
                cause.with_recovery(Recovery::Maybe)
            });
        }

        let message = scheduled.map_or("", |it| &it.message);
        let awaited = |analyzer: &mut Self| {
            if scheduled.is_none() {
                analyzer.group_of(pod);
            }
            analyzer.devices_of(pod, message);
        };
        if self.count_findings(awaited).all > 0 {
            return;
        }

        let Some(Condition { message, .. }) = scheduled else {
            return self.unseen(pod);
        };
        if self.count_findings(|analyzer| analyzer.claims_of(pod)).all > 0 {
            return;
        }

        // Pods with the same constraints are told different things as the cluster changes, so the
        // message cannot group them.
        let constraints = match pod.controller_uid() {
            "" => {
                let rules = [
                    "nodeSelector",
                    "affinity",
                    "tolerations",
                    "topologySpreadConstraints",
                ]
                .map(|it| pod.spec()[it].to_string());
                format!("{:?}{}", pod.requests(self.cache.release()), rules.concat())
            }
            owner => format!(
                "{owner} {:?}",
                pod.metadata.labels.get("controller-revision-hash")
            ),
        };

        // A pod's volumes and a DaemonSet's choice of node are its own, whatever its template.
        let is_nominated = !pod.status.nominated_node_name.is_empty();
        let key = format!(
            "unschedulable {} {constraints} {is_nominated}",
            pod.metadata.namespace
        );
        let volumes = self.volume_affinities(pod);
        let case = format!(
            "{key} {:?} {}",
            volumes.iter().map(|(_, nodes)| nodes).collect::<Vec<_>>(),
            pod.spec()["affinity"]
        );

        let known = self.memo.unschedulable.get(&case).cloned();
        let mut cause = known.unwrap_or_else(|| self.unschedulable(pod, message, volumes));
        if cause.key.is_empty() {
            cause.key = format!("{key} {}", cause.reason);
        }
        self.memo.unschedulable.insert(case, cause.clone());
        self.report(cause);
    }

    fn unschedulable(
        &mut self,
        pod: &'f Pod,
        message: &str,
        volumes: Vec<(String, NodeSelector)>,
    ) -> Cause {
        let cache = self.cache;
        let reasons = reasons(message);
        if let Some(progress) = progress(cache, pod, &reasons) {
            return progress;
        }

        let mut cause = as_reported(cache, pod, message, &reasons);
        let nodes = cache.list(&NODES, "").unwrap_or_default();
        let lacks_room = message.contains("Insufficient") || message.contains("Too many");
        let usage = if lacks_room {
            self.usage(nodes)
        } else {
            Some(Rc::default())
        };

        // The scheduler's message may be out of date, so each node is checked again as it is now.
        // That takes long in a large cluster, and so waits until all is read.
        if cache.is_waiting() {
            return cause;
        }

        let requests = pod.requests(cache.release());
        let mut placement = Placement::new(pod.spec());
        placement.requests = requests
            .iter()
            .map(|(name, amount)| (&**name, *amount))
            .collect();
        placement.volumes = volumes;

        let knows_room = usage.is_some();
        let (usage, is_freeing) = &*usage.unwrap_or_default();
        if *is_freeing {
            cause.recovery = Recovery::Maybe;
        }

        let ignored = message.contains("untolerated taint")
            && ignore_comparisons(cache, &mut placement, nodes, usage);
        if ignored {
            cause.detail +=
                "; Gt and Lt tolerate nothing without the gate TaintTolerationComparisonOperators";
        }

        let survey = placement.survey(nodes, usage);
        let is_checked = |reason: &&str| CHECKED.iter().any(|it| reason.contains(it));
        let is_checked = reasons.iter().all(is_checked);

        // Any other rule, such as a spread, may be at a loss only for want of a node that is down.
        let lost = survey
            .lost_node()
            .filter(|_| !message.contains("pod affinity"));
        match (survey.nearest(), lost) {
            (Some((node, [])), _) if is_checked && knows_room => {
                retrying(&format!("node {} fits now", node.metadata.name))
            }
            (Some((node, [Miss::Down])), _) => outage(cache, node),
            (Some((_, [])), Some(lost)) if !is_checked => outage(cache, lost),
            (Some((_, [])), _) if is_checked => cause,
            (Some(nearest), _) => self.with_nearest_miss(cause, pod, &survey, nearest),
            (None, _) => cause,
        }
    }

    fn with_nearest_miss(
        &self,
        mut cause: Cause,
        pod: &Pod,
        survey: &Survey,
        (node, misses): (&Object, &[Miss]),
    ) -> Cause {
        if misses.is_empty() {
            let name = &node.metadata.name;
            cause.detail +=
                &format!("; nearest miss: {name} suits its selectors, tolerations and requests");
            return cause;
        }

        let (miss, fix) = survey.describe(self.cache, Origin::Pod(pod), node, misses);
        cause.detail += &format!("; {miss}");
        cause.fix = fix;

        // With no change to a pod of its own, every pod that waits for this has one cause.
        if !cause.fix.contains("kubectl patch") && misses.iter().all(Miss::is_passing) {
            cause.key = format!("Unschedulable {}", cause.fix);
        }
        cause
    }

    /// What the pods on each node request, and whether any of them is leaving.
    fn usage(&mut self, nodes: &[Object]) -> Option<Rc<(Usage<'f>, bool)>> {
        let cache = self.cache;
        let release = cache.release();
        let pods = cache.bound_pods().ok().filter(|_| !cache.is_waiting())?;

        let count = || {
            let mut usage = Usage::new();
            let mut is_freeing = false;
            for pod in pods {
                // On a node that is down such a pod stays, but would go if the node came back.
                if pod.metadata.is_deleting() {
                    let node = nodes.binary_search_by_key(&("", pod.node()), Object::key);
                    if !node.is_ok_and(|index| nodes[index].is_ready()) {
                        continue;
                    }
                    is_freeing = true;
                }
                usage
                    .entry(pod.node())
                    .or_default()
                    .add(&pod.requests(release));
            }
            Rc::new((usage, is_freeing))
        };
        Some(self.memo.usage.get_or_insert_with(count).clone())
    }

    /// By claim, the nodes that can reach the pod's volumes.
    fn volume_affinities(&self, pod: &Pod) -> Vec<(String, NodeSelector)> {
        let reach = |name: String| {
            let claim = self
                .cache
                .get(&PERSISTENT_VOLUME_CLAIMS, &pod.metadata.namespace, &name)
                .ok()?;
            let volume = self
                .cache
                .get(&PERSISTENT_VOLUMES, "", text(&claim["spec"]["volumeName"]))
                .ok()?;
            Some((
                name,
                skiff_runtime::from_serde::<NodeSelector>(
                    &volume["spec"]["nodeAffinity"]["required"],
                )
                .ok()?,
            ))
        };
        pod.claims().filter_map(reach).collect()
    }

    /// No scheduler has said anything about it.
    fn unseen(&mut self, pod: &'f Pod) {
        // The scheduler says nothing while it waits for a volume to be made.
        if self.count_findings(|analyzer| analyzer.claims_of(pod)).all > 0 {
            return;
        }

        let name = text(&pod.spec()["schedulerName"]);
        let is_usual = matches!(name, "default-scheduler" | "");
        let lease = if is_usual { "kube-scheduler" } else { name };
        let mut cause = self.inactive_component(
            Phase::Scheduling,
            lease,
            pod.metadata.creation_timestamp,
            "looked at it",
        );

        if !is_usual {
            cause.detail = format!("it asks for the scheduler {name}; {}", cause.detail);
            let words = format!("start {name}, or use the default scheduler");
            let edit = |spec: &mut Value| spec["schedulerName"] = json!("default-scheduler");
            cause.fix = Origin::Pod(pod).advise(self.cache, &words, &edit);
        }
        self.report_shared(format!("{} {name}", cause.reason), || cause);
    }

    /// A DaemonSet that wants no pod at all.
    pub(super) fn unwanted_daemon(&mut self, set: &Object) {
        let spec = &set["spec"]["template"]["spec"];
        let nodes = self.cache.list(&NODES, "").unwrap_or_default();

        // One for a kind of node that this cluster lacks is common, and no fault of the namespace.
        let placement = Placement::new(spec);
        let survey = placement.survey(nodes, &Usage::new());
        match survey.nearest() {
            Some((node, misses)) if self.is_named() && !misses.is_empty() => {
                let (miss, fix) = survey.describe(self.cache, Origin::Workload(set), node, misses);
                let detail = format!("it fits none of {}; {miss}", count(nodes.len(), "node"));
                self.report(Phase::Scheduling.cause("NoMatchingNodes", detail, fix));
            }
            _ => self.note("fits no node, and so has no pods"),
        }
    }
}

/// The parts of a message such as `0/3 nodes are available: 1 Insufficient cpu, 2 Too many pods.
/// preemption: ...`.
fn reasons(message: &str) -> Vec<&str> {
    let list = between(message, "nodes are available: ", ". ").unwrap_or(message);
    list.trim_end_matches('.').split(", ").collect()
}

/// What the pod waits for, if its way is clear.
fn progress(cache: &ReadCache, pod: &Pod, reasons: &[&str]) -> Option<Cause> {
    let nominated = &pod.status.nominated_node_name;
    if !nominated.is_empty() {
        let detail = format!("pods of lower priority are leaving node {nominated} for it");
        return Some(Phase::Scheduling.underway("Preempting", detail));
    }

    let namespace = &pod.metadata.namespace;
    let is_about_claims =
        |it: &&str| it.contains("persistentvolumeclaim") || it.contains("PersistentVolumeClaims");
    let exists = |name: String| {
        cache
            .get(&PERSISTENT_VOLUME_CLAIMS, namespace, &name)
            .is_ok()
    };
    (reasons.iter().all(is_about_claims) && pod.claims().all(exists))
        .then(|| retrying("its claims are in order now"))
}

fn retrying(why: &str) -> Cause {
    Phase::Scheduling.underway("Retrying", format!("{why}; the scheduler will try again"))
}

/// The cause as far as the scheduler's message and the pod's Events tell it.
fn as_reported(cache: &ReadCache, pod: &Pod, message: &str, reasons: &[&str]) -> Cause {
    let mut detail = match between(message, "0/", " nodes are available") {
        Some(total) => format!("0/{total} nodes are available: {}", reasons.join(", ")),
        None => message.into(),
    };

    let other = OTHERS
        .iter()
        .find(|(phrase, ..)| reasons.iter().any(|it| it.contains(phrase)));
    let fix = match other {
        Some((_, words, edit)) => Origin::Pod(pod).advise(cache, words, edit),
        None => "add a node that fits, or relax the pod's constraints".into(),
    };

    let events =
        ["reason=TriggeredScaleUp", "reason=Nominated"].map(|it| cache.events(&pod.metadata, it));
    let mut recovery = Recovery::Unlikely;
    if events.iter().any(|events| !events.is_empty()) {
        detail += "; an autoscaler is adding a node";
        recovery = Recovery::Maybe;
    }
    Phase::Scheduling
        .cause("Unschedulable", detail, fix)
        .with_recovery(recovery)
}

/// Drops the tolerations with `Gt` and `Lt` if the scheduler evidently does: it objects to taints,
/// though with them a node would fit. A server does not say whether their gate is on.
fn ignore_comparisons(
    cache: &ReadCache,
    placement: &mut Placement,
    nodes: &[Object],
    usage: &Usage,
) -> bool {
    let without = cache
        .release()
        .with(Gate::TaintTolerationComparisonOperators, false);
    let is_ignored = placement.tolerations.iter().any(|it| !it.works_in(without))
        && placement
            .survey(nodes, usage)
            .nearest()
            .is_some_and(|(_, misses)| misses.is_empty());

    placement
        .tolerations
        .retain(|it| !is_ignored || it.works_in(without));
    is_ignored
}

fn drop_pod_affinity(spec: &mut Value) {
    if let Some(affinity) = spec.pointer_mut("/affinity/podAffinity") {
        affinity["requiredDuringSchedulingIgnoredDuringExecution"] = Value::Null;
    }
}

fn drop_host_ports(spec: &mut Value) {
    // On the host's network, every port is a host port.
    if spec["hostNetwork"] == true {
        return;
    }

    for container in spec["containers"].as_array_mut().into_iter().flatten() {
        for port in container["ports"].as_array_mut().into_iter().flatten() {
            port["hostPort"] = Value::Null;
        }
    }
}
