//! What CSI drivers publish: CSIDriver, CSINode and CSIStorageCapacity.

use std::collections::{HashMap, HashSet};

use skiff_meta::names;
use skiff_release::{Gate, Release};

use super::changes;
use super::source::validate_driver_name;
use crate::engine::column::{join, or};
use crate::engine::defaults::Defaulter;
use crate::engine::metadata::validate_selector;
use crate::engine::strategy::{Plain, ValidateIn};
use crate::{Column, Context, Cursor, Editor, Property, Resource, Strategy};

const API_VERSION: &str = "storage.k8s.io/v1";

pub(super) const DEFAULTS: &[Defaulter] = &[
    Defaulter::Value("storage.v1.CSIDriverSpec", "attachRequired", "true"),
    Defaulter::Value("storage.v1.CSIDriverSpec", "podInfoOnMount", "false"),
    Defaulter::Value("storage.v1.CSIDriverSpec", "storageCapacity", "false"),
    Defaulter::Value(
        "storage.v1.CSIDriverSpec",
        "fsGroupPolicy",
        r#""ReadWriteOnceWithFSType""#,
    ),
    Defaulter::Value(
        "storage.v1.CSIDriverSpec",
        "volumeLifecycleModes",
        r#"["Persistent"]"#,
    ),
    Defaulter::Value("storage.v1.CSIDriverSpec", "requiresRepublish", "false"),
    Defaulter::ByRelease("storage.v1.CSIDriverSpec", |spec, release| {
        if release.on(Gate::SELinuxMountReadWriteOncePod) {
            spec.default("seLinuxMount", false);
        }
        if release.on(Gate::VolumeLimitScaling) {
            spec.default("preventPodSchedulingIfMissing", false);
        }
    }),
];

pub(super) fn drivers() -> Resource {
    let flag = |name, description, path| {
        Column::computed(name, description, move |driver| driver.at(path).bool()).typed("boolean")
    };

    Resource::new(API_VERSION, "CSIDriver", "csidrivers", Driver)
        .cluster_scoped()
        .properties(&[
            Property::ReturnsDeleted,
            Property::UpdateNeedsVersion,
            Property::NameUncheckedOnUpdate,
        ])
        .columns([
            Column::name(),
            flag(
                "AttachRequired",
                "Whether volumes are attached before they are mounted.",
                "spec.attachRequired",
            ),
            flag(
                "PodInfoOnMount",
                "Whether a mount is told about the pod.",
                "spec.podInfoOnMount",
            ),
            flag(
                "StorageCapacity",
                "Whether scheduling heeds the driver's capacity.",
                "spec.storageCapacity",
            ),
            Column::new(
                "TokenRequests",
                "The audiences of the tokens that it gets.",
                |driver| match driver.at("spec.tokenRequests") {
                    requests if requests.is_set() => join(
                        requests
                            .items()
                            .map(|request| request.get("audience").str()),
                        ",",
                    ),
                    _ => "<unset>".into(),
                },
            ),
            flag(
                "RequiresRepublish",
                "Whether mounts are refreshed.",
                "spec.requiresRepublish",
            ),
            Column::new("Modes", "The sorts of volume that it serves.", |driver| {
                or(
                    join(driver.at("spec.volumeLifecycleModes").strings(), ","),
                    "<none>",
                )
            }),
            Column::age(),
        ])
}

pub(super) fn nodes(release: Release) -> Resource {
    let nodes = Resource::new(
        API_VERSION,
        "CSINode",
        "csinodes",
        ValidateIn(validate_node),
    )
    .cluster_scoped()
    .properties(&[Property::ReturnsDeleted, Property::UpdateNeedsVersion])
    .columns([
        Column::name(),
        Column::new("Drivers", "The number of drivers on the node.", |node| {
            node.at("spec.drivers").len()
        })
        .typed("integer"),
        Column::age(),
    ]);

    if !release.has(changes::CSI_NODE_STATUS) {
        return nodes;
    }
    nodes.status(Plain, &["metadata", "spec"])
}

pub(super) fn capacities() -> Resource {
    Resource::new(
        API_VERSION,
        "CSIStorageCapacity",
        "csistoragecapacities",
        Capacity,
    )
    .properties(&[Property::UpdateNeedsVersion])
}

struct Driver;

impl Strategy for Driver {
    fn prepare_update(&self, new: &mut Editor, old: Cursor, _: &Context) {
        // Unlike other kinds, a driver has no generation until its spec first changes.
        if !new.at("spec").same(old.get("spec")) {
            new.set(
                "metadata.generation",
                old.at("metadata.generation").int().saturating_add(1),
            );
        }
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, _: &Context) {
        let spec = new.get("spec");
        spec.get("fsGroupPolicy")
            .one_of(&["File", "None", "ReadWriteOnceWithFSType"]);
        let modes = spec.get("volumeLifecycleModes");
        modes
            .items()
            .for_each(|mode| _ = mode.placed(modes).one_of(&["Persistent", "Ephemeral"]));

        let mut audiences = HashSet::new();
        for request in spec.get("tokenRequests").items() {
            if request.get("audience").unique(&mut audiences)
                && request.get("expirationSeconds").is_set()
            {
                request.get("expirationSeconds").between(600, 1 << 32);
            }
        }

        let in_secrets = spec.get("serviceAccountTokenInSecrets");
        if in_secrets.is_set() && !spec.get("tokenRequests").is_set() {
            in_secrets
                .invalid("serviceAccountTokenInSecrets is set but no tokenRequests are specified");
        }

        let period = spec.get("nodeAllocatableUpdatePeriodSeconds");
        if period.is_set() && period.int() < 10 {
            period.invalid("must be greater than or equal to 10 seconds");
        }

        if let Some(old) = old {
            // The typo in this path is Kubernetes'.
            spec.get("attachRequired")
                .placed(spec)
                .child("attachedRequired")
                .immutable(old.at("spec.attachRequired"));
            modes.immutable(old.at("spec.volumeLifecycleModes"));
        }
    }

    fn warnings(
        &self,
        new: Cursor,
        old: Option<Cursor>,
        context: &Context,
        warnings: &mut Vec<String>,
    ) {
        let requests = new.at("spec.tokenRequests");
        let are_new =
            requests.is_set() && old.is_none_or(|old| !requests.same(old.at("spec.tokenRequests")));
        let is_undecided = !new.at("spec.serviceAccountTokenInSecrets").is_set();

        if are_new && is_undecided && context.release.on(Gate::CSIServiceAccountTokenSecrets) {
            warnings.push("spec.serviceAccountTokenInSecrets is unset; set it to true if the driver supports that, so that tokens stay out of logs".into());
        }
    }
}

fn validate_node(new: Cursor, old: Option<Cursor>, release: Release) {
    let drivers = new.at("spec.drivers");
    let mut seen = HashSet::new();
    for driver in drivers.items() {
        let id = driver.get("nodeID");
        validate_driver_name(driver.get("name"), release);
        driver.get("name").unique(&mut seen);
        if id.require() && id.len() > 256 {
            id.invalid("must be 256 characters or less");
        }
        driver.at("allocatable.count").non_negative();

        let mut keys = HashSet::new();
        for key in driver
            .get("topologyKeys")
            .items()
            .map(|key| key.placed(driver))
        {
            key.require();
            key.check(names::qualified_name);
            key.unique(&mut keys);
        }
    }

    let Some(old) = old else { return };
    let before: HashMap<_, _> = old
        .at("spec.drivers")
        .items()
        .map(|driver| (driver.get("name").str(), driver))
        .collect();

    let may_change =
        |field| field == "allocatable" && release.on(Gate::MutableCSINodeAllocatableCount);
    for driver in drivers.items() {
        let Some(&before) = before.get(driver.get("name").str()) else {
            continue;
        };

        let mut fields = driver.keys().chain(before.keys());
        if fields.any(|field| !driver.same_field(before, field) && !may_change(field)) {
            driver.placed(drivers).invalid("field is immutable");
        }
    }
}

struct Capacity;

impl Strategy for Capacity {
    fn validate(&self, new: Cursor, old: Option<Cursor>, _: &Context) {
        validate_selector(new.get("nodeTopology"));
        new.get("storageClassName").check(names::dns_subdomain);
        new.get("capacity").non_negative();
        if let Some(old) = old {
            new.get("nodeTopology").immutable(old.get("nodeTopology"));
            new.get("storageClassName")
                .immutable(old.get("storageClassName"));
        }
    }

    fn warnings(&self, new: Cursor, _: Option<Cursor>, _: &Context, warnings: &mut Vec<String>) {
        let topology = new.get("nodeTopology");
        topology
            .get("matchExpressions")
            .items()
            .for_each(|it| crate::pod::node_label_warnings(it.get("key"), warnings));
        for key in topology.get("matchLabels").keys() {
            let advice = crate::pod::deprecated_node_label(key);
            warnings
                .extend(advice.map(|advice| format!("nodeTopology.matchLabels.{key}: {advice}")));
        }
    }
}
