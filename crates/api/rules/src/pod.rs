//! A pod's compute resources and scopes.

use std::collections::BTreeSet;

use skiff_meta::BigQuantity;
use skiff_value::Value;

use crate::names::{COMPUTE, is_extended, is_huge_pages};
use crate::{Amounts, items, non_empty, quantity};

pub(crate) fn usage(pod: &Value) -> Amounts {
    let spec = &pod["spec"];
    let mut usage = Amounts::new();
    for side in ["requests", "limits"] {
        let lists = containers(spec)
            .chain([spec])
            .map(|holder| &holder["resources"][side])
            .chain([&spec["overhead"]]);
        let resources: BTreeSet<_> = lists
            .filter_map(Value::as_object)
            .flat_map(|list| list.keys())
            .collect();
        for resource in resources {
            let Some(total) = total(pod, side, resource) else {
                continue;
            };
            let is_request = side == "requests";
            let is_compute = COMPUTE.contains(&resource.as_str());
            if is_request && (is_compute || is_huge_pages(resource)) {
                usage.insert(resource.to_string(), total.clone());
            }
            if is_compute || is_request && (is_huge_pages(resource) || is_extended(resource)) {
                usage.insert(format!("{side}.{resource}"), total);
            }
        }
    }
    usage
}

fn total(pod: &Value, side: &str, resource: &str) -> Option<BigQuantity> {
    let spec = &pod["spec"];
    let own = quantity(&spec["resources"][side][resource])
        .or_else(|| peak_of_containers(spec, |container| held(pod, container, side, resource)));
    // Overhead does not put a limit on a pod that has none.
    let has_overhead = side == "requests" || own.as_ref().is_some_and(|limit| limit.sign() != 0);
    add(
        own,
        quantity(&spec["overhead"][resource]).filter(|_| has_overhead),
    )
}

/// During a resize, a container holds the larger of what it has and what it asks for.
fn held(pod: &Value, container: &Value, side: &str, resource: &str) -> Option<BigQuantity> {
    let status = &pod["status"];
    let wanted = quantity(&container["resources"][side][resource]);
    let init_statuses = if container["restartPolicy"] == "Always" {
        items(&status["initContainerStatuses"])
    } else {
        &[]
    };
    let mut statuses = items(&status["containerStatuses"])
        .iter()
        .chain(init_statuses);
    let Some(report) = statuses
        .find(|report| report["name"] == container["name"] && report["resources"].is_object())
    else {
        return wanted;
    };
    let allocated =
        quantity(&report["allocatedResources"][resource]).filter(|_| side == "requests");
    let is_infeasible = items(&status["conditions"]).iter().any(|condition| {
        condition["type"] == "PodResizePending" && condition["reason"] == "Infeasible"
    });
    quantity(&report["resources"][side][resource])
        .max(allocated)
        .max(wanted.filter(|_| !is_infeasible))
}

/// The most that the containers of a pod spec use at any one time, given what each uses.
pub fn peak_of_containers(
    spec: &Value,
    own: impl Fn(&Value) -> Option<BigQuantity>,
) -> Option<BigQuantity> {
    let mut sidecars = None;
    let mut peak = None;
    for container in items(&spec["initContainers"]) {
        let running = add(sidecars.clone(), own(container));
        peak = peak.max(running.clone());
        if container["restartPolicy"] == "Always" {
            sidecars = running;
        }
    }
    items(&spec["containers"])
        .iter()
        .map(own)
        .fold(sidecars, add)
        .max(peak)
}

fn add(a: Option<BigQuantity>, b: Option<BigQuantity>) -> Option<BigQuantity> {
    a.as_ref().zip(b.as_ref()).map(|(a, b)| a + b).or(a).or(b)
}

fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    items(&spec["containers"])
        .iter()
        .chain(items(&spec["initContainers"]))
}

pub(crate) fn has_ended(pod: &Value) -> bool {
    matches!(
        pod["status"]["phase"].as_str(),
        Some("Succeeded" | "Failed")
    )
}

pub(crate) fn is_terminating(pod: &Value) -> bool {
    !pod["spec"]["activeDeadlineSeconds"].is_null()
}

pub(crate) fn scopes(pod: &Value) -> Vec<(&'static str, Vec<String>)> {
    let spec = &pod["spec"];
    let reserves = containers(spec)
        .chain([spec])
        .flat_map(cpu_and_memory)
        .any(|amount| amount.sign() > 0);
    let plain = [
        Some(if is_terminating(pod) {
            "Terminating"
        } else {
            "NotTerminating"
        }),
        Some(if reserves {
            "NotBestEffort"
        } else {
            "BestEffort"
        }),
        crosses_namespaces(&spec["affinity"]).then_some("CrossNamespacePodAffinity"),
    ];
    let class = non_empty(&spec["priorityClassName"]).map(str::to_owned);
    let plain = plain
        .into_iter()
        .flatten()
        .map(|name| (name, vec![String::new()]));
    plain
        .chain([("PriorityClass", class.into_iter().collect())])
        .collect()
}

fn cpu_and_memory(holder: &Value) -> impl Iterator<Item = BigQuantity> {
    let sides = ["requests", "limits"].map(|side| &holder["resources"][side]);
    sides
        .into_iter()
        .flat_map(|side| [&side["cpu"], &side["memory"]])
        .filter_map(quantity)
}

fn crosses_namespaces(affinity: &Value) -> bool {
    let mut terms = [&affinity["podAffinity"], &affinity["podAntiAffinity"]]
        .into_iter()
        .flat_map(|rules| {
            let preferred = items(&rules["preferredDuringSchedulingIgnoredDuringExecution"]).iter();
            let required = items(&rules["requiredDuringSchedulingIgnoredDuringExecution"]);
            preferred
                .map(|weighted| &weighted["podAffinityTerm"])
                .chain(required)
        });
    terms.any(|term| !items(&term["namespaces"]).is_empty() || !term["namespaceSelector"].is_null())
}

/// The containers that leave `name` open. Only CPU and memory must be given, and a pod can give them for all.
pub(crate) fn containers_without<'a>(pod: &'a Value, name: &str) -> BTreeSet<&'a str> {
    let (side, resource) = name.split_once('.').unwrap_or(("requests", name));
    if !matches!(resource, "cpu" | "memory") || cpu_and_memory(&pod["spec"]).next().is_some() {
        return BTreeSet::new();
    }
    let open = containers(&pod["spec"])
        .filter(|container| container["resources"][side][resource].is_null());
    open.filter_map(|container| container["name"].as_str())
        .collect()
}
