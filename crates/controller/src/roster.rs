//! The controllers by their Kubernetes names, and the `--controllers` list that chooses among them.

use crate::manager::Manager;
use crate::model::{ReplicaSet, ReplicationController};
use crate::{
    aggregation, autoscaler, certificates, cron_job, daemon_set, deployment, devices, disruption,
    endpoints, garbage, job, namespace, nodes, policy_status, quota, replica_set, service_account,
    service_cidr, stateful_set, volumes,
};

type Start = fn(&mut Manager);

const SIMULATED_PROVISIONER: &str = "simulated-provisioner-controller";

/// Each with its name and its older alias. The namespace controller comes before the garbage collector, which tells it
/// of removals.
const ROSTER: &[(&str, &str, Start)] = &[
    (
        "serviceaccount-controller",
        "serviceaccount",
        service_account::start,
    ),
    (
        "serviceaccount-token-controller",
        "serviceaccount-token",
        service_account::tokens::start,
    ),
    (
        "root-ca-certificate-publisher-controller",
        "root-ca-cert-publisher",
        service_account::root_ca::start,
    ),
    (
        "clusterrole-aggregation-controller",
        "clusterrole-aggregation",
        aggregation::start,
    ),
    (
        "validatingadmissionpolicy-status-controller",
        "",
        policy_status::start,
    ),
    ("resourcequota-controller", "resourcequota", quota::start),
    ("namespace-controller", "namespace", namespace::start),
    (
        "garbage-collector-controller",
        "garbagecollector",
        garbage::start,
    ),
    (
        "replicaset-controller",
        "replicaset",
        replica_set::start::<ReplicaSet>,
    ),
    (
        "replicationcontroller-controller",
        "replicationcontroller",
        replica_set::start::<ReplicationController>,
    ),
    ("deployment-controller", "deployment", deployment::start),
    ("statefulset-controller", "statefulset", stateful_set::start),
    ("daemonset-controller", "daemonset", daemon_set::start),
    ("job-controller", "job", job::start),
    (
        "ttl-after-finished-controller",
        "ttl-after-finished",
        job::ttl::start,
    ),
    ("cronjob-controller", "cronjob", cron_job::start),
    (
        "horizontal-pod-autoscaler-controller",
        "horizontalpodautoscaling",
        autoscaler::start,
    ),
    ("disruption-controller", "disruption", disruption::start),
    ("endpoints-controller", "endpoint", endpoints::legacy::start),
    (
        "endpointslice-controller",
        "endpointslice",
        endpoints::slices::start,
    ),
    (
        "endpointslice-mirroring-controller",
        "endpointslicemirroring",
        endpoints::mirroring::start,
    ),
    ("service-cidr-controller", "", service_cidr::start),
    (
        "node-lifecycle-controller",
        "nodelifecycle",
        nodes::lifecycle::start,
    ),
    ("taint-eviction-controller", "", nodes::eviction::start),
    (
        "pod-garbage-collector-controller",
        "podgc",
        nodes::pod_collection::start,
    ),
    ("ttl-controller", "ttl", nodes::cache_ttl::start),
    (
        "persistentvolume-binder-controller",
        "persistentvolume-binder",
        volumes::binder::start,
    ),
    (
        "persistentvolume-expander-controller",
        "persistentvolume-expander",
        volumes::expander::start,
    ),
    (
        "persistentvolume-protection-controller",
        "pv-protection",
        volumes::protection::start_for_volumes,
    ),
    (
        "persistentvolumeclaim-protection-controller",
        "pvc-protection",
        volumes::protection::start_for_claims,
    ),
    (
        "volumeattributesclass-protection-controller",
        "",
        volumes::protection::start_for_attribute_classes,
    ),
    (
        "ephemeral-volume-controller",
        "ephemeral-volume",
        volumes::ephemeral::start,
    ),
    (
        "resourceclaim-controller",
        "resource-claim-controller",
        devices::start,
    ),
    (
        SIMULATED_PROVISIONER,
        "simulated-provisioner",
        volumes::provisioner::start,
    ),
    (
        "certificatesigningrequest-approving-controller",
        "csrapproving",
        certificates::approver::start,
    ),
    (
        "certificatesigningrequest-signing-controller",
        "csrsigning",
        certificates::signer::start,
    ),
    (
        "certificatesigningrequest-cleaner-controller",
        "csrcleaner",
        certificates::cleaner::start,
    ),
];

/// The names and aliases of Kubernetes' other controllers.
const LACKING: &str = "bootstrap-signer-controller bootstrapsigner token-cleaner-controller tokencleaner \
    cloud-node-lifecycle-controller cloud-node-lifecycle node-route-controller route service-lb-controller service \
    node-ipam-controller nodeipam persistentvolume-attach-detach-controller attachdetach selinux-warning-controller \
    device-taint-eviction-controller \
    kube-apiserver-serving-clustertrustbundle-publisher-controller podcertificaterequest-cleaner-controller \
    legacy-serviceaccount-token-cleaner-controller legacy-service-account-token-cleaner \
    storage-version-migrator-controller storageversion-garbage-collector-controller storage-version-gc";

/// A set of controllers. The default is all but the simulated provisioner.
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
            ROSTER
                .iter()
                .map(|(name, ..)| *name)
                .filter(|name| *name != SIMULATED_PROVISIONER)
                .collect(),
        )
    }
}

impl Selection {
    /// Reads `*`, `NAME` and `-NAME`. The first mention of a name counts, and `*` stands for those not mentioned.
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
        let mut mentions = Vec::new();
        for item in items
            .iter()
            .filter(|item| !matches!(item.as_str(), "*" | ""))
        {
            let (name, wanted) = item
                .strip_prefix('-')
                .map_or((item.as_str(), true), |name| (name, false));
            match full_name(name) {
                Some(name) => mentions.push((name, wanted)),
                None if !LACKING.split(' ').any(|lacking| lacking == name) => {
                    return Err(BadSelection::Unknown(name.into()));
                }
                None if wanted => return Err(BadSelection::Lacking(name.into())),
                None => {}
            }
        }
        let others = items.iter().any(|item| item == "*");
        let is_on = |name: &&str| {
            mentions
                .iter()
                .find(|(known, _)| known == name)
                .map_or(others, |(_, wanted)| *wanted)
        };
        Ok(Self(
            ROSTER
                .iter()
                .map(|(name, ..)| *name)
                .filter(is_on)
                .collect(),
        ))
    }

    /// Whether the controller with this name or alias is on.
    pub fn has(&self, name: &str) -> bool {
        full_name(name).is_some_and(|name| self.0.contains(&name))
    }

    pub(crate) fn starts(&self) -> Vec<Start> {
        ROSTER
            .iter()
            .filter(|(name, ..)| self.0.contains(name))
            .map(|(.., start)| *start)
            .collect()
    }
}

fn full_name(given: &str) -> Option<&'static str> {
    ROSTER
        .iter()
        .find(|(name, alias, _)| !given.is_empty() && [*name, *alias].contains(&given))
        .map(|(name, ..)| *name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_chooses_as_in_kubernetes() {
        for (list, expected) in [
            ("*", "job deployment"),
            ("*,-job-controller", "deployment"),
            ("-deployment,*,-nodeipam", "job"),
            ("job", "job"),
            ("-job,job-controller", ""),
            ("", ""),
            ("*,-jobs", "there is no controller named \"jobs\""),
            ("*,-", "there is no controller named \"\""),
            (
                "*,nodeipam",
                "skiff does not have the controller \"nodeipam\"",
            ),
            (
                "simulated-provisioner",
                "the controller \"simulated-provisioner\" runs only under `skiff up`",
            ),
        ] {
            let outcome =
                match Selection::parse(&list.split(',').map(String::from).collect::<Vec<_>>()) {
                    Ok(chosen) => ["job", "deployment", "simulated-provisioner"]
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
