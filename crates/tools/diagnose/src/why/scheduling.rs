//! The rules for a pod without a node: which constraint ruled out how many nodes, and which node
//! came nearest.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::Value;
use skiff_meta::Quantity;
use skiff_rules::node_affinity::NodeSelector;
use skiff_rules::taints::{Taint, Toleration};
use skiff_runtime::Condition;

use super::analyzer::Analyzer;
use super::cache::ReadCache;
use super::diagnosis::{Cause, Phase, Recovery};
use super::model::{Object, Pod, items, quantity, text};
use crate::kinds::{NODES, PERSISTENT_VOLUME_CLAIMS};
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
/// Its other phrases, and what to do about each.
const OTHERS: [(&str, &str); 7] = [
    (
        "anti-affinity",
        "add nodes, run fewer replicas, or make the podAntiAffinity preferred",
    ),
    (
        "pod affinity",
        "start the pods that its podAffinity asks for, or make the rule preferred",
    ),
    (
        "missing required label",
        "give the nodes the label that topologyKey names",
    ),
    (
        "topology spread",
        "add room in the emptiest domain, raise maxSkew, or use ScheduleAnyway",
    ),
    ("free ports", "drop the hostPort, or add nodes"),
    (
        "persistent volumes to bind",
        "create a PersistentVolume that fits its claim",
    ),
    ("olume", "make room on a node that its volumes can reach"),
];

/// One thing that keeps a pod off a node.
struct Miss {
    what: String,
    fix: String,
    /// From 0 to 1.
    size: f64,
}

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

        let Some(Condition { message, .. }) = scheduled else {
            return self.unseen(pod);
        };
        if self.count_findings(|analyzer| analyzer.claims_of(pod)).all > 0 {
            return;
        }

        let cache = self.cache;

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
                format!("{:?}{}", pod.requests().amounts, rules.concat())
            }
            owner => format!(
                "{owner} {:?}",
                pod.metadata.labels.get("controller-revision-hash")
            ),
        };

        let key = format!(
            "unschedulable {constraints} {}",
            pod.status.nominated_node_name.is_empty()
        );
        self.report_shared(key, || unschedulable(cache, pod, message));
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
            cause.fix = format!("start {name}, or remove spec.schedulerName");
        }
        self.report_shared(format!("{} {name}", cause.reason), || cause);
    }

    /// A DaemonSet that wants no pod at all.
    pub(super) fn unwanted_daemon(&mut self, set: &Object) {
        let spec = &set["spec"]["template"]["spec"];
        let nodes = self.cache.list(&NODES, "").unwrap_or_default();

        // One for a kind of node that this cluster lacks is common, and no fault of the namespace.
        match nearest(
            nodes
                .iter()
                .map(|node| (node, placement_misses(spec, node))),
        ) {
            Some((node, misses)) if self.is_named() && !misses.is_empty() => {
                let (miss, fix) = describe(node, &misses);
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

fn unschedulable(cache: &ReadCache, pod: &Pod, message: &str) -> Cause {
    if !pod.status.nominated_node_name.is_empty() {
        let detail = format!(
            "pods of lower priority are leaving node {} for it",
            pod.status.nominated_node_name
        );
        return Phase::Scheduling.underway("Preempting", detail);
    }

    let reasons = reasons(message);
    let mut detail = match between(message, "0/", " nodes are available") {
        Some(total) => format!("0/{total} nodes are available: {}", reasons.join(", ")),
        None => message.into(),
    };
    let other = OTHERS
        .iter()
        .find(|(phrase, _)| reasons.iter().any(|reason| reason.contains(phrase)));
    let mut fix = other
        .map_or(
            "add a node that fits, or relax the pod's constraints",
            |(_, fix)| fix,
        )
        .to_owned();

    let bound_pods = if message.contains("Insufficient") || message.contains("Too many") {
        cache.bound_pods().map(Some)
    } else {
        Ok(None)
    };
    let used = requested_by_node(bound_pods.iter().flatten().flat_map(|pods| &pods.all));

    // The scheduler's message may be out of date, so each node is checked again as it is now.
    let judged = cache
        .list(&NODES, "")
        .unwrap_or_default()
        .iter()
        .map(|node| {
            let mut misses = placement_misses(pod.spec(), node);
            misses.extend(room_misses(pod, node, used.get(&*node.metadata.name)));
            (node, misses)
        });

    let is_checked = |reason: &&str| CHECKED.iter().any(|phrase| reason.contains(phrase));
    let is_about_claims = reasons
        .iter()
        .all(|it| it.contains("persistentvolumeclaim") || it.contains("PersistentVolumeClaims"));
    match nearest(judged) {
        _ if is_about_claims
            && pod.claims().all(|name| {
                cache
                    .get(&PERSISTENT_VOLUME_CLAIMS, &pod.metadata.namespace, &name)
                    .is_ok()
            }) =>
        {
            return Phase::Scheduling.underway(
                "Retrying",
                "its claims are in order now; the scheduler will try again",
            );
        }

        Some((node, misses))
            if misses.is_empty() && bound_pods.is_ok() && reasons.iter().all(is_checked) =>
        {
            let detail = format!(
                "node {} fits now; the scheduler will try again",
                node.metadata.name
            );
            return Phase::Scheduling.underway("Retrying", detail);
        }

        Some((node, misses)) if misses.is_empty() && !reasons.iter().all(is_checked) => {
            detail += &format!(
                "; nearest miss: {} suits its selectors, tolerations and requests",
                node.metadata.name
            );
        }

        Some((node, misses)) if !misses.is_empty() => {
            let (miss, remedy) = describe(node, &misses);
            detail = format!("{detail}; {miss}");
            fix = remedy;
        }
        _ => {}
    }

    let is_growing = ["TriggeredScaleUp", "Nominated"].iter().any(|it| {
        !cache
            .events(&pod.metadata, &format!("reason={it}"))
            .is_empty()
    });
    let is_freeing = bound_pods
        .iter()
        .flatten()
        .any(|pods| pods.all.iter().any(|pod| pod.metadata.is_deleting()));

    if is_growing {
        detail += "; an autoscaler is adding a node";
    }

    Phase::Scheduling
        .cause("Unschedulable", detail, fix)
        .with_recovery(if is_growing || is_freeing {
            Recovery::Maybe
        } else {
            Recovery::Unlikely
        })
}

/// By node, then by resource.
fn requested_by_node<'p>(
    pods: impl Iterator<Item = &'p Pod>,
) -> HashMap<&'p str, BTreeMap<&'p str, i64>> {
    let mut used = HashMap::<&str, BTreeMap<&str, i64>>::new();
    for requests in pods.map(Pod::requests) {
        let on_node = used.entry(&requests.node).or_default();
        for (resource, amount) in &requests.amounts {
            let sum = on_node.entry(resource).or_default();
            *sum = sum.saturating_add(*amount);
        }
    }
    used
}

fn nearest<'n>(
    judged: impl Iterator<Item = (&'n Object, Vec<Miss>)>,
) -> Option<(&'n Object, Vec<Miss>)> {
    let distance = |misses: &[Miss]| misses.iter().map(|miss| 1.0 + miss.size).sum::<f64>();
    judged.min_by(|(_, one), (_, other)| distance(one).total_cmp(&distance(other)))
}

/// The nearest miss in words, and its remedy.
fn describe(node: &Object, misses: &[Miss]) -> (String, String) {
    let join =
        |part: fn(&Miss) -> &str, by| misses.iter().take(3).map(part).collect::<Vec<_>>().join(by);
    (
        format!(
            "nearest miss: {} {}",
            node.metadata.name,
            join(|miss| &miss.what, " and ")
        ),
        join(|miss| &miss.fix, "; and "),
    )
}

/// What keeps a pod with this spec off the node, whatever runs there.
fn placement_misses(spec: &Value, node: &Object) -> Vec<Miss> {
    let name = &node.metadata.name;
    let mut misses = Vec::new();
    let mut miss = |size, what: String, fix: String| misses.push(Miss { what, fix, size });
    for (key, wanted) in spec["nodeSelector"].as_object().into_iter().flatten() {
        let wanted = text(wanted);
        let fix = || {
            format!(
                "correct the nodeSelector, or: kubectl label node {name} {key}={wanted} --overwrite"
            )
        };
        match node.metadata.labels.get(key) {
            None => miss(1.0, format!("lacks the label {key}={wanted}"), fix()),
            Some(value) if value != wanted => {
                miss(0.9, format!("has {key}={value}, not {wanted}"), fix())
            }
            Some(_) => {}
        }
    }

    let affinity = NodeSelector::deserialize(
        &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"],
    );
    if let Some(affinity) = affinity
        .ok()
        .filter(|affinity| !affinity.matches(&node.metadata))
    {
        // A pod that names its node, as a DaemonSet's does, is nowhere near any other.
        let size = if affinity.named_node().is_some() {
            100.0
        } else {
            1.0
        };
        miss(
            size,
            "does not match the required nodeAffinity".into(),
            "correct the nodeAffinity, or label a node to match".into(),
        );
    }

    let tolerations = Vec::<Toleration>::deserialize(&spec["tolerations"]).unwrap_or_default();
    if node["spec"]["unschedulable"] == true
        && !Taint::no_schedule(Taint::UNSCHEDULABLE).is_tolerated(&tolerations)
    {
        miss(
            0.5,
            "is cordoned".into(),
            format!("kubectl uncordon {name}"),
        );
    }

    let mut taints = Vec::<Taint>::deserialize(&node["spec"]["taints"]).unwrap_or_default();
    taints.retain(|it| &*it.key != Taint::UNSCHEDULABLE && it.forbids_scheduling(&tolerations));
    taints.dedup_by(|one, other| one.key == other.key);

    for Taint {
        key, value, effect, ..
    } in taints
    {
        let what = format!(
            "has the taint {key}{}{value}:{effect}",
            if value.is_empty() { "" } else { "=" }
        );
        match key.starts_with("node.kubernetes.io/") {
            true => miss(0.8, what, format!("mend the node: skiff why node/{name}")),
            false => miss(
                1.0,
                what,
                format!("add a toleration for {key}, or: kubectl taint node {name} {key}-"),
            ),
        }
    }

    misses
}

/// The resources of which the node has too little free.
fn room_misses(pod: &Pod, node: &Object, used: Option<&BTreeMap<&str, i64>>) -> Vec<Miss> {
    let miss = |(resource, &wanted): (&String, &i64)| {
        let all = quantity(&node["status"]["allocatable"][resource]).map_or(0, Quantity::milli);
        let free = all
            .saturating_sub(
                used.and_then(|used| used.get(&**resource))
                    .copied()
                    .unwrap_or(0),
            )
            .max(0);
        let has = amount(resource, free);

        let needs = amount(resource, wanted);
        let (what, fix) = match &**resource {
            _ if wanted <= free => return None,
            "pods" => (
                format!("is full with its {} pods", all / 1000),
                "add a node".into(),
            ),
            _ if free == 0 => (
                format!("has no {resource} free, and the pod requests {needs}"),
                format!("add a node with {needs} {resource} free"),
            ),
            _ => (
                format!("has {has} {resource} free, and the pod requests {needs}"),
                format!("request at most {has} {resource}, or add a node with {needs} free"),
            ),
        };

        Some(Miss {
            what,
            fix,
            size: 0.5 * (wanted - free) as f64 / wanted as f64,
        })
    };
    pod.requests().amounts.iter().filter_map(miss).collect()
}

/// Rounded down to a unit that people use.
fn amount(resource: &str, milli: i64) -> String {
    let is_bytes =
        matches!(resource, "memory" | "ephemeral-storage") || resource.starts_with("hugepages");
    match milli / 1000 {
        bytes if is_bytes && bytes >= 1 << 30 && bytes % (1 << 30) == 0 => {
            format!("{}Gi", bytes >> 30)
        }
        bytes if is_bytes && bytes >= 1 << 20 => format!("{}Mi", bytes >> 20),
        _ => Quantity::from_milli(milli).to_string(),
    }
}
