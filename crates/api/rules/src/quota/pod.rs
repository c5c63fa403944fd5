//! A pod's compute resources and scopes.

use std::collections::BTreeSet;

use skiff_meta::BigQuantity;
use skiff_value::Value;

use super::names::{COMPUTE, is_extended, is_huge_pages};
use super::{Amounts, items, non_empty, quantity};
use crate::requests::{self, Amount, Comparison, Lifetime, Reported};

pub(super) fn usage(pod: &Value, comparison: Comparison) -> Amounts {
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
            let Some(total) = total(pod, side, resource, comparison) else {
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

/// The pod's effective request or limit for one resource. `side` is `requests` or `limits`.
fn total(pod: &Value, side: &str, resource: &str, comparison: Comparison) -> Option<BigQuantity> {
    let spec = &pod["spec"];
    let amount_in = |list: &Value| list.is_object().then(|| quantity(&list[resource]));
    let reported = |(lifetime, container): (Lifetime, &Value)| {
        let report = report_of(container, &pod["status"]);
        let actual = &report["resources"];
        Reported {
            lifetime,
            desired: quantity(&container["resources"][side][resource]),
            actual: actual
                .is_object()
                .then(|| quantity(&actual[side][resource])),
            allocated: amount_in(&report["allocatedResources"]).filter(|_| side == "requests"),
        }
    };
    let containers: Vec<_> = requests::containers_of(spec).map(reported).collect();

    // Unlike the scheduler, a quota overlooks what the status says of pod-level resources.
    let mut total = comparison.peak(&containers, is_infeasible(pod));
    total.override_with(&quantity(&spec["resources"][side][resource]));

    // Overhead does not put a limit on a pod that has none.
    if side == "requests" || total.as_ref().is_some_and(|limit| limit.sign() != 0) {
        total.add(&quantity(&spec["overhead"][resource]));
    }
    total
}

/// Whether the status has other amounts for a container than the spec.
pub(super) fn is_resizing(pod: &Value) -> bool {
    let differs = |reported: &Value, desired: &Value| !reported.is_null() && reported != desired;
    containers(&pod["spec"]).any(|container| {
        let report = report_of(container, &pod["status"]);
        let desired = &container["resources"];
        differs(&report["resources"], desired)
            || differs(&report["allocatedResources"], &desired["requests"])
    }) || is_infeasible(pod)
}

fn report_of<'a>(container: &Value, status: &'a Value) -> &'a Value {
    static NONE: Value = Value::Null;

    items(&status["containerStatuses"])
        .iter()
        .chain(items(&status["initContainerStatuses"]))
        .find(|report| report["name"] == container["name"])
        .unwrap_or(&NONE)
}

fn is_infeasible(pod: &Value) -> bool {
    items(&pod["status"]["conditions"]).iter().any(|condition| {
        let text = |field| condition[field].as_str().unwrap_or_default();
        requests::is_infeasible_resize(text("type"), text("reason"))
    })
}

fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    items(&spec["containers"])
        .iter()
        .chain(items(&spec["initContainers"]))
}

pub(super) fn has_ended(pod: &Value) -> bool {
    matches!(
        pod["status"]["phase"].as_str(),
        Some("Succeeded" | "Failed")
    )
}

pub(super) fn is_terminating(pod: &Value) -> bool {
    !pod["spec"]["activeDeadlineSeconds"].is_null()
}

pub(super) fn scopes(pod: &Value) -> Vec<(&'static str, Vec<String>)> {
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

/// The containers that leave `name` open. Only CPU and memory must be given, and a pod can give
/// them for all.
pub(super) fn containers_without<'a>(pod: &'a Value, name: &str) -> BTreeSet<&'a str> {
    let (side, resource) = name.split_once('.').unwrap_or(("requests", name));
    if !matches!(resource, "cpu" | "memory") || cpu_and_memory(&pod["spec"]).next().is_some() {
        return BTreeSet::new();
    }
    let open = containers(&pod["spec"])
        .filter(|container| container["resources"][side][resource].is_null());
    open.filter_map(|container| container["name"].as_str())
        .collect()
}
