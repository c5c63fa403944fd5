//! Node.

use std::collections::{BTreeSet, HashSet};

use skiff_meta::{Problem, names};
use skiff_release::{Gate, Release};
use skiff_value::Value;

use super::changes;
use crate::engine::column::{join, or};
use crate::engine::defaults::Defaulter;
use crate::engine::gated::drop_unless_used;
use crate::network::formats;
use crate::{Column, Context, Cursor, Editor, Property, Resource, Strategy, Subresource, pod};

pub(super) const DEFAULTS: &[Defaulter] = &[
    Defaulter::Rule("core.v1.NodeSpec", align_pod_ranges),
    Defaulter::Rule("core.v1.NodeStatus", default_amounts),
];

const TAINTS: &str = "scheduler.alpha.kubernetes.io/taints";
const AVOIDED_PODS: &str = "scheduler.alpha.kubernetes.io/preferAvoidPods";

/// What is left of dynamic kubelet configuration.
const DISABLED: [&str; 2] = ["spec.configSource", "status.config"];

pub(super) fn resource(release: Release) -> Resource {
    let info = |name, description, path| Column::text(name, description, path, "<unknown>").wide();

    Resource::new("v1", "Node", "nodes", Node::Whole)
        .cluster_scoped()
        .short_names(&["no"])
        .stored_under("minions")
        .properties(&[Property::KeepsStatusOnCreate])
        .status(Node::Status, &["spec"])
        .with(Subresource::proxy("NodeProxyOptions"))
        .selectable(&["spec.unschedulable"])
        .columns([
            Column::name(),
            Column::new("Status", "Whether it is ready and takes pods.", readiness),
            Column::new("Roles", "The roles in its labels.", roles),
            Column::age(),
            Column::text(
                "Version",
                "The kubelet's version.",
                "status.nodeInfo.kubeletVersion",
                "",
            ),
            Column::new("Internal-IP", "Its address inside the cluster.", |node| {
                address(node, "InternalIP")
            })
            .wide(),
            Column::new("External-IP", "Its address outside the cluster.", |node| {
                address(node, "ExternalIP")
            })
            .wide(),
            info(
                "OS-Image",
                "Its operating system.",
                "status.nodeInfo.osImage",
            ),
            Column::computed("Kernel-Version", "Its kernel.", move |node| {
                kernel(node, release)
            })
            .wide(),
            info(
                "Container-Runtime",
                "Its runtime and version.",
                "status.nodeInfo.containerRuntimeVersion",
            ),
        ])
}

/// Where the two fields disagree the singular wins, since old clients know no other.
fn align_pod_ranges(spec: &mut Editor) {
    let single = spec.at("podCIDR").value().clone();
    let first = spec.at("podCIDRs").index(0).value().clone();
    if single.is_null() {
        spec.set("podCIDR", first);
    } else if single != first {
        spec.set("podCIDRs", vec![single]);
    }
}

fn default_amounts(status: &mut Editor) {
    pod::round_resource_list(status, "capacity");
    pod::round_resource_list(status, "allocatable");
    if !status.at("allocatable").is_set() {
        let capacity = status.at("capacity").value().clone();
        status.set("allocatable", capacity);
    }
}

/// The two endpoints differ in little but their warnings.
enum Node {
    Whole,
    Status,
}

impl Strategy for Node {
    fn prepare_create(&self, new: &mut Editor, context: &Context) {
        DISABLED.into_iter().for_each(|path| new.clear(path));
        if !context.release.on(Gate::NodeDeclaredFeatures) {
            new.clear("status.declaredFeatures");
        }
    }

    fn prepare_update(&self, new: &mut Editor, old: Cursor, context: &Context) {
        for path in DISABLED {
            drop_unless_used(new, Some(old), path);
        }

        if !context.release.on(Gate::KubeletInUserNamespace) {
            drop_unless_used(new, Some(old), "status.nodeInfo.runningInUserNamespace");
        }
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        // Kubernetes reports taints under `metadata`, where they were once an annotation.
        validate_taints(new.at("spec.taints").rooted("metadata.taints"));
        validate_annotations(new);
        for list in [new.at("status.capacity"), new.at("status.allocatable")] {
            for (name, amount) in list.entries() {
                pod::validate_resource_quantity(name, amount.placed(list).child(name));
            }
        }

        let swap = new
            .at("status.nodeInfo.swap")
            .rooted("metadata.nodeSwapStatus")
            .get("capacity");
        if old.is_none() && swap.opt_int().is_some_and(|bytes| bytes <= 0) {
            swap.invalid("must be greater than 0");
        }

        validate_declared_features(new.at("status.declaredFeatures"));
        validate_pod_ranges(new.at("spec.podCIDRs"), old, context.release);
        if let Some(old) = old {
            validate_update(new, old, context.release);
        }
    }

    fn warnings(&self, new: Cursor, _: Option<Cursor>, _: &Context, warnings: &mut Vec<String>) {
        // A heartbeat should not be told about the spec.
        if matches!(self, Node::Status) {
            return;
        }
        if new.at("spec.externalID").is_set() {
            warnings.push("spec.externalID: this field is deprecated, and nothing reads it".into());
        }
        new.at("spec.podCIDRs")
            .items()
            .for_each(|range| formats::cidr_warnings(range, warnings));
    }
}

fn validate_taints(taints: Cursor) {
    let mut seen = HashSet::new();
    for taint in taints.items() {
        taint.get("key").check(names::qualified_name);
        taint.get("value").check(names::label_value);
        taint
            .get("effect")
            .require_one_of(&["NoSchedule", "PreferNoSchedule", "NoExecute"]);
        if !seen.insert((taint.get("key").str(), taint.get("effect").str())) {
            taint.duplicate();
        }
    }
}

/// Two annotations that predate the fields of the spec hold JSON.
fn validate_annotations(node: Cursor) {
    let annotations = node.at("metadata.annotations");
    let text = annotations.key(TAINTS);
    if !text.is_zero() {
        let ty = crate::builtin("core.v1.NodeSpec");
        let mut spec = serde_json::from_str::<Value>(text.str())
            .map(|taints| skiff_value::json!({"taints": taints}))
            .ok();

        match spec.as_mut().and_then(|spec| {
            skiff_schema::canonicalize(spec, ty)
                .is_ok()
                .then_some(&*spec)
        }) {
            Some(spec) => validate_taints(
                Cursor::new(spec, ty)
                    .get("taints")
                    .placed(annotations)
                    .child(TAINTS),
            ),
            None => text
                .placed(annotations)
                .invalid("must be a JSON list of taints"),
        }
    }

    if !annotations.key(AVOIDED_PODS).is_zero() {
        validate_avoided_pods(annotations);
    }
}

fn validate_avoided_pods(annotations: Cursor) {
    let text = annotations.key(AVOIDED_PODS).placed(annotations);
    let Ok(parsed @ (Value::Object(_) | Value::Null)) = serde_json::from_str(text.str()) else {
        return text.child("AvoidPods").invalid("must be a JSON object");
    };

    for (index, entry) in parsed["preferAvoidPods"]
        .as_array()
        .into_iter()
        .flatten()
        .enumerate()
    {
        let signature = text.child(&format!("{AVOIDED_PODS}[{index}].PodSignature"));
        match &entry["podSignature"]["podController"] {
            Value::Null => signature.required(""),
            owner if owner["controller"] != true => signature
                .child("PodController.Controller")
                .invalid_as(false, "must point to a controller"),
            _ => {}
        }
    }
}

fn validate_declared_features(features: Cursor) {
    let is_word = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphabetic())
            && part.chars().all(|c| c.is_ascii_alphanumeric())
    };

    for feature in features.items() {
        let name = feature.str();
        let is_capitalized = name.starts_with(|c: char| c.is_ascii_uppercase());
        if name.len() > 253 || !is_capitalized || !name.split('/').all(is_word) {
            feature
                .invalid("must look like MyFeature or MyFeature/myPart, in at most 253 characters");
        }
    }

    for (previous, feature) in features.strings().zip(features.items().skip(1)) {
        if feature.str() == previous {
            feature.duplicate();
        } else if feature.str() < previous {
            feature.invalid("list must be sorted alphabetically");
        }
    }
}

fn validate_pod_ranges(ranges: Cursor, old: Option<Cursor>, release: Release) {
    let stored = old
        .into_iter()
        .flat_map(|old| old.at("spec.podCIDRs").strings());
    formats::check_new(ranges.items(), stored, formats::legacy_cidr(release));

    if ranges.len() > 1
        && ranges
            .strings()
            .any(|range| formats::parse_cidr(range).is_none())
    {
        ranges.report(
            || Problem::Internal,
            "the IP families of malformed ranges cannot be compared",
        );
    }
    if ranges.len() > 1
        && !formats::one_of_each_family(
            ranges
                .strings()
                .map(|range| Some(formats::parse_cidr(range)?.addr())),
        )
    {
        ranges.invalid("may specify no more than one CIDR for each IP family");
    }
}

fn validate_update(new: Cursor, old: Cursor, release: Release) {
    let mut seen = HashSet::new();
    for address in new.at("status.addresses").items() {
        if !seen.insert((address.get("type").str(), address.get("address").str())) {
            address.duplicate();
        }
    }

    let is_changed = |path| old.at(path).is_set() && !new.at(path).same(old.at(path));
    if is_changed("spec.podCIDRs") {
        new.at("spec.podCIDRs")
            .forbidden(r#"node updates may not change podCIDR except from "" to valid"#);
    }

    let provider = new.at("spec.providerID");
    if is_changed("spec.providerID") && release.has(changes::PROVIDER_CHANGE_INVALID) {
        let change = if provider.is_set() {
            "modified"
        } else {
            "cleared"
        };
        provider.invalid(format_args!("field cannot be {change} once set"));
    } else if is_changed("spec.providerID") {
        provider.forbidden(r#"node updates may not change providerID except from "" to valid"#);
    }

    if !new.at("spec.externalID").same(old.at("spec.externalID")) {
        new.at("spec.externalID").forbidden("may not be updated");
    }
}

fn readiness(node: Cursor) -> String {
    let ready = node
        .at("status.conditions")
        .items()
        .rfind(|condition| condition.get("type").str() == "Ready");
    let state = ready.map_or("Unknown", |ready| {
        if ready.get("status").str() == "True" {
            "Ready"
        } else {
            "NotReady"
        }
    });
    [
        state,
        if node.at("spec.unschedulable").bool() {
            ",SchedulingDisabled"
        } else {
            ""
        },
    ]
    .concat()
}

fn kernel(node: Cursor, release: Release) -> String {
    let version = or(node.at("status.nodeInfo.kernelVersion").str(), "<unknown>");
    let architecture = node.at("status.nodeInfo.architecture").str();
    if architecture.is_empty() || !release.has(changes::KERNEL_SHOWS_ARCHITECTURE) {
        return version;
    }
    format!("{version} ({architecture})")
}

fn roles(node: Cursor) -> String {
    let labels = node.at("metadata.labels");
    let roles = labels
        .keys()
        .filter_map(|key| key.strip_prefix("node-role.kubernetes.io/"));
    let roles: BTreeSet<_> = roles
        .chain([labels.key("kubernetes.io/role").str()])
        .filter(|role| !role.is_empty())
        .collect();
    or(join(roles, ","), "<none>")
}

fn address(node: Cursor, ty: &str) -> String {
    let found = node
        .at("status.addresses")
        .items()
        .find(|address| address.get("type").str() == ty);
    found
        .map_or("<none>", |address| address.get("address").str())
        .into()
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn ranges_are_set_once_and_taints_are_unique() {
        let sample = Sample::new(
            "v1 nodes",
            json!({"spec": {"podCIDR": "10.1.0.0/24"}, "status": {"capacity": {"cpu": "4"}}}),
        );
        let created = sample.created();
        assert_eq!(
            json!([
                created["spec"]["podCIDRs"],
                created["status"]["allocatable"]
            ]),
            json!([["10.1.0.0/24"], {"cpu": "4"}])
        );
        let taint = json!({"key": "a", "effect": "NoSchedule"});
        sample.check_creates(&[
            (
                json!({"spec": {"taints": [taint, taint]}}),
                &["metadata.taints[1]: Duplicate"],
            ),
            (
                json!({"spec": {"podCIDRs": ["10.1.0.0/24", "fd00::/64"]}}),
                &[],
            ),
            (
                json!({"spec": {"podCIDRs": ["10.1.0.0/24", "10.2.0.0/24"]}}),
                &["spec.podCIDRs: Invalid"],
            ),
            (
                json!({"status": {"allocatable": {"pods": "0.5"}}}),
                &["status.allocatable.pods: Invalid"],
            ),
        ]);
        sample.check_updates(&[
            (json!({"spec": {"providerID": "a"}}), &[]),
            (
                json!({"spec": {"podCIDR": "10.2.0.0/24"}}),
                &["spec.podCIDRs: Forbidden"],
            ),
        ]);
    }
}
