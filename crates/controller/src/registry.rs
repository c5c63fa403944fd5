//! The controllers by their Kubernetes names, and the `--controllers` list that chooses among them.

use crate::manager::Manager;
use crate::model::{ReplicaSet, ReplicationController};
use crate::{
    Options, aggregation, autoscaler, bootstrap, certificates, cron_job, daemon_set, deployment,
    device_taints, disruption, endpoints, garbage, job, migration, namespace, nodes, pod_group,
    policy_status, quota, replica_set, resource_claim, service_account, service_cidr, stateful_set,
    volumes,
};

/// An entry of [`CONTROLLERS`].
struct Controller {
    /// As `--controllers` and kube-controller-manager spell it.
    name: &'static str,
    /// Its older name, or empty.
    alias: &'static str,
    /// Registers its event handlers and workers. No watch runs until every controller has done so.
    start: fn(&mut Manager, &Options),
}

const SIMULATED_PROVISIONER: &str = "simulated-provisioner-controller";

/// As in Kubernetes, `*` does not stand for these.
const ONLY_IF_NAMED: [&str; 2] = ["bootstrap-signer-controller", "token-cleaner-controller"];

/// Every controller, in the order in which they start. The namespace controller must come before
/// the garbage collector, which takes over the hook that it sets, and so must node IPAM before
/// the node lifecycle controller.
const CONTROLLERS: &[Controller] = &[
    Controller {
        name: "serviceaccount-controller",
        alias: "serviceaccount",
        start: |manager, _| service_account::start(manager),
    },
    Controller {
        name: "serviceaccount-token-controller",
        alias: "serviceaccount-token",
        start: |manager, options| {
            service_account::tokens::start(
                manager,
                options.token_key.clone(),
                options.root_ca_pem.as_deref(),
            )
        },
    },
    Controller {
        name: "root-ca-certificate-publisher-controller",
        alias: "root-ca-cert-publisher",
        start: |manager, options| {
            service_account::root_ca::start(manager, options.root_ca_pem.clone())
        },
    },
    Controller {
        name: "bootstrap-signer-controller",
        alias: "bootstrapsigner",
        start: |manager, _| bootstrap::start_signer(manager),
    },
    Controller {
        name: "token-cleaner-controller",
        alias: "tokencleaner",
        start: |manager, _| bootstrap::start_cleaner(manager),
    },
    Controller {
        name: "clusterrole-aggregation-controller",
        alias: "clusterrole-aggregation",
        start: |manager, _| aggregation::start(manager),
    },
    Controller {
        name: "validatingadmissionpolicy-status-controller",
        alias: "",
        start: |manager, _| policy_status::start(manager),
    },
    Controller {
        name: "resourcequota-controller",
        alias: "resourcequota",
        start: |manager, _| quota::start(manager),
    },
    Controller {
        name: "namespace-controller",
        alias: "namespace",
        start: |manager, options| {
            namespace::start(manager, options.controllers.has("garbagecollector"))
        },
    },
    Controller {
        name: "garbage-collector-controller",
        alias: "garbagecollector",
        start: |manager, _| garbage::start(manager),
    },
    Controller {
        name: "replicaset-controller",
        alias: "replicaset",
        start: |manager, _| replica_set::start::<ReplicaSet>(manager),
    },
    Controller {
        name: "replicationcontroller-controller",
        alias: "replicationcontroller",
        start: |manager, _| replica_set::start::<ReplicationController>(manager),
    },
    Controller {
        name: "deployment-controller",
        alias: "deployment",
        start: |manager, _| deployment::start(manager),
    },
    Controller {
        name: "statefulset-controller",
        alias: "statefulset",
        start: |manager, _| stateful_set::start(manager),
    },
    Controller {
        name: "daemonset-controller",
        alias: "daemonset",
        start: |manager, _| daemon_set::start(manager),
    },
    Controller {
        name: "job-controller",
        alias: "job",
        start: |manager, _| job::start(manager),
    },
    Controller {
        name: "ttl-after-finished-controller",
        alias: "ttl-after-finished",
        start: |manager, _| job::ttl::start(manager),
    },
    Controller {
        name: "cronjob-controller",
        alias: "cronjob",
        start: |manager, _| cron_job::start(manager),
    },
    Controller {
        name: "horizontal-pod-autoscaler-controller",
        alias: "horizontalpodautoscaling",
        start: |manager, options| autoscaler::start(manager, options.autoscaling),
    },
    Controller {
        name: "disruption-controller",
        alias: "disruption",
        start: |manager, _| disruption::start(manager),
    },
    Controller {
        name: "endpoints-controller",
        alias: "endpoint",
        start: |manager, _| endpoints::legacy::start(manager),
    },
    Controller {
        name: "endpointslice-controller",
        alias: "endpointslice",
        start: |manager, _| endpoints::slices::start(manager),
    },
    Controller {
        name: "endpointslice-mirroring-controller",
        alias: "endpointslicemirroring",
        start: |manager, _| endpoints::mirroring::start(manager),
    },
    Controller {
        name: "service-cidr-controller",
        alias: "",
        start: |manager, _| service_cidr::start(manager),
    },
    Controller {
        name: "node-ipam-controller",
        alias: "nodeipam",
        start: |manager, options| {
            nodes::ipam::start(
                manager,
                &options.node_cidrs,
                options.controllers.has("nodelifecycle"),
            )
        },
    },
    Controller {
        name: "node-lifecycle-controller",
        alias: "nodelifecycle",
        start: |manager, options| nodes::lifecycle::start(manager, options.nodes),
    },
    Controller {
        name: "taint-eviction-controller",
        alias: "",
        start: |manager, _| nodes::eviction::start(manager),
    },
    Controller {
        name: "pod-garbage-collector-controller",
        alias: "podgc",
        start: |manager, options| nodes::pod_gc::start(manager, options.terminated_pod_threshold),
    },
    Controller {
        name: "ttl-controller",
        alias: "ttl",
        start: |manager, _| nodes::ttl::start(manager),
    },
    Controller {
        name: "persistentvolume-binder-controller",
        alias: "persistentvolume-binder",
        start: |manager, _| volumes::binder::start(manager),
    },
    Controller {
        name: "persistentvolume-attach-detach-controller",
        alias: "attachdetach",
        start: |manager, options| {
            volumes::attachment::start(manager, options.force_detach_on_timeout)
        },
    },
    Controller {
        name: "persistentvolume-expander-controller",
        alias: "persistentvolume-expander",
        start: |manager, _| volumes::expander::start(manager),
    },
    Controller {
        name: "persistentvolume-protection-controller",
        alias: "pv-protection",
        start: |manager, _| volumes::protection::start_for_volumes(manager),
    },
    Controller {
        name: "persistentvolumeclaim-protection-controller",
        alias: "pvc-protection",
        start: |manager, _| volumes::protection::start_for_claims(manager),
    },
    Controller {
        name: "volumeattributesclass-protection-controller",
        alias: "",
        start: |manager, _| volumes::protection::start_for_attribute_classes(manager),
    },
    Controller {
        name: "ephemeral-volume-controller",
        alias: "ephemeral-volume",
        start: |manager, _| volumes::ephemeral::start(manager),
    },
    Controller {
        name: "resourceclaim-controller",
        alias: "resource-claim-controller",
        start: |manager, _| resource_claim::start(manager),
    },
    Controller {
        name: "device-taint-eviction-controller",
        alias: "",
        start: |manager, _| device_taints::start(manager),
    },
    Controller {
        name: SIMULATED_PROVISIONER,
        alias: "simulated-provisioner",
        start: |manager, options| {
            volumes::provisioner::start(manager, options.storage_stand_ins.clone())
        },
    },
    Controller {
        name: "certificatesigningrequest-approving-controller",
        alias: "csrapproving",
        start: |manager, _| certificates::approver::start(manager),
    },
    Controller {
        name: "certificatesigningrequest-signing-controller",
        alias: "csrsigning",
        start: |manager, options| certificates::signer::start(manager, options.signers.clone()),
    },
    Controller {
        name: "certificatesigningrequest-cleaner-controller",
        alias: "csrcleaner",
        start: |manager, _| certificates::cleaner::start(manager),
    },
    Controller {
        name: "podcertificaterequest-cleaner-controller",
        alias: "",
        start: |manager, _| certificates::pod_requests::start(manager),
    },
    Controller {
        name: "kube-apiserver-serving-clustertrustbundle-publisher-controller",
        alias: "",
        start: |manager, options| {
            certificates::trust_bundle::start(manager, options.root_ca_pem.as_deref())
        },
    },
    Controller {
        name: "storage-version-migrator-controller",
        alias: "",
        start: |manager, _| migration::start(manager),
    },
    Controller {
        name: "podgroup-protection-controller",
        alias: "",
        start: |manager, _| pod_group::start(manager),
    },
];

/// The names and aliases of Kubernetes' other controllers.
const UNIMPLEMENTED: &str = "\
    cloud-node-lifecycle-controller cloud-node-lifecycle node-route-controller route service-lb-controller service \
    selinux-warning-controller \
    resourcepoolstatusrequest-controller \
    legacy-serviceaccount-token-cleaner-controller legacy-service-account-token-cleaner \
    storageversion-garbage-collector-controller storage-version-gc";

/// A set of controllers. The default is what `*` stands for, without the simulated provisioner.
#[derive(Clone, Debug)]
pub struct Selection(Vec<&'static str>);

/// A `--controllers` list that cannot be followed.
#[derive(Debug, thiserror::Error)]
pub enum BadSelection {
    /// Not a controller of Kubernetes.
    #[error("there is no controller named {0:?}; check --controllers")]
    Unknown(String),
    /// A controller of Kubernetes that skiff does not have.
    #[error("skiff does not have the controller {0:?}; take it out of --controllers")]
    Lacking(String),
    /// The simulated provisioner, outside a simulated cluster.
    #[error("the controller {0:?} runs only under `skiff up`; take it out of --controllers")]
    Simulated(String),
}

impl Default for Selection {
    fn default() -> Self {
        Self(
            CONTROLLERS
                .iter()
                .map(|controller| controller.name)
                .filter(|name| *name != SIMULATED_PROVISIONER && !ONLY_IF_NAMED.contains(name))
                .collect(),
        )
    }
}

impl Selection {
    /// Reads `*`, `NAME` and `-NAME`. The first mention of a name counts, and `*` stands for those
    /// not mentioned.
    pub fn parse(items: &[String]) -> Result<Self, BadSelection> {
        let mut selection = Self::parse_simulated(items)?;
        match items
            .iter()
            .find(|item| full_name(item) == Some(SIMULATED_PROVISIONER))
        {
            Some(item) => return Err(BadSelection::Simulated(item.clone())),
            None => selection.0.retain(|name| *name != SIMULATED_PROVISIONER),
        }
        Ok(selection)
    }

    /// The same for a cluster with simulated storage.
    pub fn parse_simulated(items: &[String]) -> Result<Self, BadSelection> {
        let mut mentioned = Vec::new();
        let named = items
            .iter()
            .filter(|item| !matches!(item.as_str(), "*" | ""));
        for item in named {
            let (name, wanted) = item
                .strip_prefix('-')
                .map_or((item.as_str(), true), |name| (name, false));
            match full_name(name) {
                Some(name) => mentioned.push((name, wanted)),
                None if !UNIMPLEMENTED.split(' ').any(|lacking| lacking == name) => {
                    return Err(BadSelection::Unknown(name.into()));
                }
                None if wanted => return Err(BadSelection::Lacking(name.into())),
                None => {}
            }
        }

        let others = items.iter().any(|item| item == "*");
        let is_on = |name: &&str| {
            mentioned
                .iter()
                .find(|(known, _)| known == name)
                .map_or(others && !ONLY_IF_NAMED.contains(name), |(_, wanted)| {
                    *wanted
                })
        };

        Ok(Self(
            CONTROLLERS
                .iter()
                .map(|controller| controller.name)
                .filter(is_on)
                .collect(),
        ))
    }

    /// Whether the controller with this name or alias is on.
    pub fn has(&self, name: &str) -> bool {
        full_name(name).is_some_and(|name| self.0.contains(&name))
    }

    /// Starts the controllers that are on.
    pub(crate) fn start(&self, manager: &mut Manager, options: &Options) {
        for controller in CONTROLLERS {
            if self.0.contains(&controller.name) {
                manager.begin_controller(controller.name);
                (controller.start)(manager, options);
            }
        }
    }
}

fn full_name(given: &str) -> Option<&'static str> {
    let is_named = |controller: &&Controller| {
        !given.is_empty() && [controller.name, controller.alias].contains(&given)
    };
    CONTROLLERS
        .iter()
        .find(is_named)
        .map(|controller| controller.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_chooses_as_in_kubernetes() {
        for (list, expected) in [
            ("*", "job deployment"),
            ("*,-job-controller", "deployment"),
            ("-deployment,*,-route", "job"),
            ("job", "job"),
            ("*,tokencleaner", "job deployment tokencleaner"),
            (
                "job,podgroup-protection-controller,-resourcepoolstatusrequest-controller",
                "job",
            ),
            ("-job,job-controller", ""),
            ("", ""),
            ("*,-jobs", "there is no controller named \"jobs\""),
            ("*,-", "there is no controller named \"\""),
            ("*,route", "skiff does not have the controller \"route\""),
            (
                "simulated-provisioner",
                "the controller \"simulated-provisioner\" runs only under `skiff up`",
            ),
        ] {
            let outcome =
                match Selection::parse(&list.split(',').map(String::from).collect::<Vec<_>>()) {
                    Ok(chosen) => ["job", "deployment", "simulated-provisioner", "tokencleaner"]
                        .into_iter()
                        .filter(|name| chosen.has(name))
                        .collect::<Vec<_>>()
                        .join(" "),
                    Err(error) => error.to_string(),
                };
            assert_eq!(outcome.split(';').next(), Some(expected), "{list}");
        }
    }
}
