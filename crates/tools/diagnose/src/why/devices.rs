//! The rules for ResourceClaims: which request cannot be met, and which node comes nearest.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;
use skiff_devices::{
    AllocationError, BindingProgress, ClaimSpec, ClaimStatus, ContainerRequests, Demand,
    ExtendedClaim, Inventory, Obstacle, Shortfall, Text,
};
use skiff_release::Release;
use skiff_runtime::Resource;

use super::analyzer::Analyzer;
use super::cache::{ReadCache, ReadError};
use super::diagnosis::{Cause, Phase};
use super::model::{Object, Pod, items, quantity, text};
use super::placement::{Placement, Usage};
use crate::kinds::NODES;
use crate::wording::{count, some};

const fn devices(kind: &'static str, plural: &'static str) -> Resource {
    Resource::new("resource.k8s.io/v1", kind, plural)
}

const CLAIMS: Resource = devices("ResourceClaim", "resourceclaims");
const TEMPLATES: Resource = devices("ResourceClaimTemplate", "resourceclaimtemplates");
const CLASSES: Resource = devices("DeviceClass", "deviceclasses");
const SLICES: Resource = devices("ResourceSlice", "resourceslices");
const RULES: Resource = devices("DeviceTaintRule", "devicetaintrules");

/// The scheduler's phrases for a lack of devices.
const PHRASES: [&str; 5] = [
    "allocate all claims",
    "resource pools",
    "allocate devices",
    "device class",
    "DynamicResources",
];

impl<'f> Analyzer<'f> {
    /// For a pod without a node. `message` is the scheduler's.
    pub(super) fn devices_of(&mut self, pod: &'f Pod, message: &str) {
        let mut unallocated = Vec::new();
        for entry in items(&pod.spec()["resourceClaims"]) {
            let Some(claim) = self.claim_behind(pod, entry) else {
                continue;
            };
            if claim["status"]["allocation"].is_null() && !claim.metadata.is_deleting() {
                unallocated.push(claim);
            } else {
                self.examine(claim);
            }
        }

        if !PHRASES.iter().any(|phrase| message.contains(phrase)) {
            return;
        }

        let placement = Placement::new(pod.spec());
        let suits = |node: &Object| {
            let survey = placement.survey(std::slice::from_ref(node), &Usage::new());
            survey
                .nearest()
                .is_some_and(|(_, misses)| misses.is_empty())
        };

        // The claims of a workload's pods differ only in their names, so the first speaks for all.
        let key = match pod.controller_uid() {
            "" => format!("devices {}", pod.metadata.uid),
            owner => format!("devices {owner}"),
        };
        let known = self.memo.unschedulable.get(&key).cloned();
        if let Some(cause) =
            known.or_else(|| unmet(self.cache, &unallocated, &containers(pod), suits))
        {
            self.memo.unschedulable.insert(key.clone(), cause.clone());
            self.report_shared(key, || cause);
        }
    }

    pub(super) fn resource_claim(&mut self, claim: &'f Object) {
        let status: ClaimStatus = parse(&claim["status"]);
        if status.allocation.is_none() {
            // In a whole namespace, its pod speaks for it.
            if self.is_survey() {
                return;
            }

            return match unmet(self.cache, &[claim], &[], |_| true) {
                Some(cause) => self.report(cause),
                None => self.note(
                    "is not allocated; it gets its devices when a pod that uses it is scheduled",
                ),
            };
        }

        match status.binding_progress() {
            BindingProgress::Ready => {}
            BindingProgress::Pending { device, condition } => {
                let detail = format!(
                    "it waits for the driver of device {device} to report the condition {condition}"
                );
                self.report(Phase::Scheduling.underway("BindingConditionsPending", detail));
            }
            BindingProgress::Failed { reason, message } => {
                let detail = format!("its driver could not prepare a device: {reason}: {message}");
                self.report(Phase::Scheduling.cause(
                    "DeviceBindingFailed",
                    detail,
                    "check the driver's log",
                ));
            }
        }
    }

    /// Reports it if the claim, or the template for it, does not exist.
    fn claim_behind(&mut self, pod: &Pod, entry: &Value) -> Option<&'f Object> {
        let namespace = &pod.metadata.namespace;
        let made = pod
            .status
            .resource_claim_statuses
            .iter()
            .find(|it| it["name"] == entry["name"]);

        let (resource, name) = match made.unwrap_or(entry)["resourceClaimName"].as_str() {
            Some(name) => (&CLAIMS, name),
            None => (&TEMPLATES, text(&entry["resourceClaimTemplateName"])),
        };
        match self.cache.get(resource, namespace, name) {
            Ok(claim) if *resource == CLAIMS => return Some(claim),
            Err(ReadError::NotFound) => {
                let kind = &resource.kind;
                let detail = format!("its {kind} {name} does not exist");
                let fix =
                    format!("create it in namespace {namespace}, or correct spec.resourceClaims");
                let cause = Phase::Scheduling.cause(&format!("{kind}Missing"), detail, fix);
                self.report(cause.shared_as(format!("{namespace}/{name}")));
            }
            _ => {}
        }
        None
    }
}

fn parse<T: DeserializeOwned + Default>(value: &Value) -> T {
    T::deserialize(value).unwrap_or_default()
}

/// `None` if something could not be read.
fn inventory(cache: &ReadCache) -> Option<Inventory> {
    let [classes, slices, claims] =
        [&CLASSES, &SLICES, &CLAIMS].map(|resource| cache.list(resource, ""));
    let rules = cache.list(&RULES, "");

    // A server drops the fields whose gates are off, so the newest rules suit every release.
    let mut inventory = Inventory::new(Release::default());
    for class in classes.ok()? {
        let created = class.metadata.creation_timestamp.unwrap_or_default();
        inventory.set_class(
            &class.metadata.name,
            Some((created.0, Arc::new(parse(&class["spec"])))),
        );
    }
    for rule in rules.unwrap_or_default() {
        inventory.set_taint_rule(&rule.metadata.name, Some(Arc::new(parse(&rule["spec"]))));
    }
    for slice in slices.ok()? {
        inventory.set_slice(&slice.metadata.name, Some(Arc::new(parse(&slice["spec"]))));
    }
    for claim in claims.ok()? {
        inventory.set_allocation(
            &name_of(claim),
            parse::<ClaimStatus>(&claim["status"]).allocation,
        );
    }
    Some(inventory)
}

fn name_of(claim: &Object) -> Text {
    claim.metadata.key().to_string().into()
}

fn containers(pod: &Pod) -> Vec<ContainerRequests> {
    let init = items(&pod.spec()["initContainers"])
        .iter()
        .map(|it| (it, it["restartPolicy"] != "Always"));
    let regular = items(&pod.spec()["containers"])
        .iter()
        .map(|it| (it, false));

    let requests = |(container, is_brief): (&Value, bool)| {
        let listed = container["resources"]["requests"]
            .as_object()
            .into_iter()
            .flatten();
        let mut amounts: Vec<_> = listed
            .filter_map(|(name, amount)| Some((name.as_str().into(), quantity(amount)?.whole())))
            .collect();
        amounts.sort();

        ContainerRequests {
            name: text(&container["name"]).into(),
            is_brief,
            amounts,
        }
    };
    init.chain(regular).map(requests).collect()
}

/// Why no node that `suits` has devices for the claims and the containers' extended resources.
fn unmet(
    cache: &ReadCache,
    claims: &[&Object],
    containers: &[ContainerRequests],
    suits: impl Fn(&Object) -> bool,
) -> Option<Cause> {
    let nodes = cache.list(&NODES, "");
    let inventory = inventory(cache)?;
    let specs: Vec<(Text, ClaimSpec)> = claims
        .iter()
        .map(|it| (name_of(it), parse(&it["spec"])))
        .collect();

    let mut misses = Vec::new();
    for node in nodes.ok()?.iter().filter(|node| suits(node)) {
        let is_from_devices = |name: &str| {
            quantity(&node["status"]["allocatable"][name]).is_none_or(|it| it.sign() == 0)
        };
        let extended = ExtendedClaim::new(containers, &inventory, is_from_devices);
        let all = specs.iter().map(|(name, spec)| (name.clone(), spec));

        let demand = match Demand::new(&inventory, all.chain([(Text::default(), &extended.spec)])) {
            Ok(demand) => demand,
            Err(error) => return Some(refusal(cache, &error)),
        };
        let (met, shortfall) = demand.shortfall(&node.metadata)?;
        misses.push((met, shortfall, &node.metadata.name));
    }

    let total = misses.len();
    let (_, shortfall, node) = misses
        .into_iter()
        .min_by_key(|(met, it, _)| (usize::MAX - met, it.distance()))?;
    Some(nearest_miss(&shortfall, node, total))
}

fn refusal(cache: &ReadCache, error: &AllocationError) -> Cause {
    let AllocationError::NoClass { request, class } = error else {
        return Phase::Scheduling.cause(
            "InvalidResourceClaim",
            error.to_string(),
            "correct the claim",
        );
    };

    let classes = cache.list(&CLASSES, "").unwrap_or_default();
    let fix = match classes {
        [] => "install the driver that provides it; the cluster has no DeviceClass".to_owned(),
        _ => format!(
            "create it, or ask for one of {}",
            some(classes.iter().map(|it| &*it.metadata.name), 5)
        ),
    };
    let detail =
        format!("request {request} asks for the DeviceClass {class}, which does not exist");
    Phase::Scheduling.cause("DeviceClassMissing", detail, fix)
}

fn nearest_miss(shortfall: &Shortfall, node: &str, nodes: usize) -> Cause {
    let Shortfall {
        claim,
        request,
        class,
        needed,
        usable,
        obstacles,
        ..
    } = shortfall;
    let asker = match claim.split_once('/') {
        Some((_, claim)) => format!("request {request} of claim {claim}"),
        None => "its extended resource".into(),
    };
    let head = format!(
        "{asker} needs {} of class {class}, and",
        count(needed, "device")
    );

    let relevant = || {
        obstacles
            .iter()
            .filter(|(obstacle, _)| **obstacle != Obstacle::OtherClass)
    };
    if relevant().next().is_none() && *usable == 0 {
        let detail = format!(
            "{head} none of {} that it could use has any",
            count(nodes, "node")
        );
        let fix = "check that the driver publishes ResourceSlices, and that the class's selectors pick its devices";
        return Phase::Scheduling.cause("NoDevices", detail, fix);
    }

    let mut parts = vec![format!("{node} has {usable} free")];
    let mut fixes = Vec::new();
    for (obstacle, names) in merged(relevant()).into_iter().take(3) {
        let (what, fix) = describe(&obstacle, shortfall);
        let all = if *usable == 0
            && names.len() > 1
            && names.len() == relevant().map(|(_, it)| it.len()).sum::<usize>()
        {
            "all "
        } else {
            ""
        };
        parts.push(format!(
            "{all}{} ({}) {what}",
            count(names.len(), "device"),
            some(names, 3)
        ));
        fixes.push(fix);
    }

    let detail = format!(
        "{head} no node can meet it; nearest miss: {}",
        parts.join("; ")
    );
    let fix = fixes
        .into_iter()
        .next()
        .unwrap_or("ask for fewer devices, or add a node that has enough");
    Phase::Scheduling.cause("NoDevices", detail, fix)
}

/// Devices that one selector rules out are told of together, whatever their attributes are.
fn merged<'s>(
    obstacles: impl Iterator<Item = (&'s Obstacle, &'s Vec<Text>)>,
) -> Vec<(Obstacle, Vec<&'s str>)> {
    let mut merged = Vec::<(Obstacle, Vec<&str>)>::new();
    for (obstacle, names) in obstacles {
        let names = names.iter().map(|name| &**name);
        match (merged.last_mut(), obstacle) {
            (
                Some((Obstacle::Selector { expression, values }, known)),
                Obstacle::Selector {
                    expression: own,
                    values: more,
                },
            ) if expression == own => {
                let all: BTreeSet<_> = values.iter().chain(more).cloned().collect();
                *values = all.into_iter().collect();
                known.extend(names);
            }
            _ => merged.push((obstacle.clone(), names.collect())),
        }
    }
    merged
}

/// What is so of the devices, and what to do about it.
fn describe(obstacle: &Obstacle, shortfall: &Shortfall) -> (String, &'static str) {
    const WAIT: &str = "wait for the pods that hold them to end, ask for fewer, or add devices";
    const RELAX: &str = "relax the claim's constraints, or ask for fewer devices";
    const DRIVER: &str = "check the driver that publishes the pool's ResourceSlices";

    let holders = || some(shortfall.holders.iter().map(|it| &**it), 3);
    match obstacle {
        Obstacle::Held => (format!("held by {}", holders()), WAIT),
        Obstacle::Picked => (
            "needed by an earlier request".into(),
            "ask for fewer devices, or add a node that has enough",
        ),
        Obstacle::CapacityUsed(name) => (
            format!("with too little {name} left by {}", holders()),
            WAIT,
        ),
        Obstacle::Counter(name) => (
            format!("with too little left of the shared counter {name}"),
            WAIT,
        ),
        Obstacle::MatchAttribute(name) => (format!("without the same {name} as the others"), RELAX),
        Obstacle::DistinctAttribute(name) => (format!("without a distinct {name}"), RELAX),
        Obstacle::Taint(taint) => (
            format!("with the taint {taint}"),
            "add a toleration to the request, or remove the taint",
        ),
        Obstacle::Gate(gate) => (
            format!("in need of the feature gate {gate}"),
            "switch the gate on",
        ),
        Obstacle::IncompletePool(pool) => (
            format!("in the pool {pool}, which lacks some of its slices"),
            DRIVER,
        ),
        Obstacle::InvalidPool { pool, why } => (
            format!("in the pool {pool}, which is invalid: {why}"),
            DRIVER,
        ),
        Obstacle::Capacity(name) => (
            format!("unable to give that much {name}"),
            "ask for an amount that the devices offer",
        ),
        Obstacle::SelectorError { expression, error } => (
            format!("on which the selector `{expression}` fails: {error}"),
            "guard the attribute with has(), or correct its name",
        ),
        Obstacle::Selector { expression, values } => {
            let because = if values.is_empty() {
                ""
            } else {
                " because of "
            };
            let values = some(values.iter().map(String::as_str), 4);
            (
                format!("ruled out by the selector `{expression}`{because}{values}"),
                "correct the selector, or add such devices",
            )
        }
        Obstacle::OtherClass => ("of another class".into(), "ask for another class"),
    }
}
