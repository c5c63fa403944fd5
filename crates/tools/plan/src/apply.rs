//! Applies the manifests in stages, so that each workload meets the rules and the neighbours that it would meet in a
//! cluster that has long had them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::json;
use skiff_diagnose::picture::Cause;
use skiff_diagnose::{Applier, Cluster, Refusal};
use skiff_files::Manifest;
use skiff_runtime::Api;
use skiff_runtime::resources::NAMESPACES;

use crate::Error;

/// Enough for a new quota to be counted, which it must be before anything can be charged to it.
const PAUSE_AFTER_STAGE: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Prerequisites,
    /// Among them are the parameters of policies.
    Others,
    /// A quota or a policy does nothing about the pods that came before it.
    Rules,
    /// A node's daemons are there before it takes other pods.
    DaemonsAndClaims,
    Workloads,
}

/// What became of the manifests.
#[derive(Default)]
pub(crate) struct Applied {
    /// The objects that are valid, but were not admitted.
    pub(crate) refused: Vec<Cause>,
    /// Those that the manifests use, but neither they nor the cluster had.
    pub(crate) created_namespaces: Vec<String>,
}

pub(crate) async fn all(cluster: &Cluster, manifests: &[Manifest]) -> Result<Applied, Error> {
    let mut stages = BTreeMap::<_, Vec<_>>::new();
    for manifest in manifests.iter().filter(|it| !needs_a_server(it)) {
        stages.entry(stage(manifest)).or_default().push(manifest);
    }

    let mut applied = Applied {
        created_namespaces: create_namespaces(cluster, manifests).await,
        refused: Vec::new(),
    };
    let mut applier = Applier::new(cluster);

    for mut stage in stages.into_values() {
        // The default ServiceAccounts of new namespaces appear meanwhile.
        skiff_clock::sleep(PAUSE_AFTER_STAGE).await;
        skiff_clock::idle().await;

        stage.sort_by_key(|manifest| manifest.prerequisite_rank());
        for manifest in stage {
            if let Some(refusal) = applier.apply(manifest).await? {
                applied.refused.push(explain(manifest, refusal)?);
            }
        }
    }
    Ok(applied)
}

/// Nothing could answer for these in a simulation, so they would refuse whatever they apply to.
pub(crate) fn needs_a_server(manifest: &Manifest) -> bool {
    let admission = "admissionregistration.k8s.io";
    manifest.is(admission, "MutatingWebhookConfiguration")
        || manifest.is(admission, "ValidatingWebhookConfiguration")
        || manifest.is("apiregistration.k8s.io", "APIService")
}

fn stage(manifest: &Manifest) -> Stage {
    let group = skiff_runtime::group_of(manifest.text("/apiVersion"));
    match (group, manifest.text("/kind")) {
        _ if manifest.prerequisite_rank().is_some() => Stage::Prerequisites,
        ("", "ResourceQuota") | ("admissionregistration.k8s.io", _) => Stage::Rules,
        ("", "PersistentVolumeClaim" | "Service")
        | ("apps", "DaemonSet")
        | ("resource.k8s.io", "ResourceClaim") => Stage::DaemonsAndClaims,
        ("", "Pod" | "ReplicationController") | ("apps" | "batch" | "autoscaling", _) => {
            Stage::Workloads
        }
        _ => Stage::Others,
    }
}

/// `helm template` and most kustomizations name a namespace without defining it.
async fn create_namespaces(cluster: &Cluster, manifests: &[Manifest]) -> Vec<String> {
    let mut names: BTreeSet<_> = manifests.iter().filter_map(Manifest::namespace).collect();
    for namespace in manifests.iter().filter(|it| it.is("", "Namespace")) {
        names.remove(namespace.text("/metadata/name"));
    }

    let api = Api::new(cluster.connection(), NAMESPACES);
    let mut created = Vec::new();
    for name in names {
        // If the name is not valid, the manifest that has it fails later, with its file and line.
        let namespace = json!({"metadata": {"name": name}});
        if api.create("", &namespace).await.is_ok() {
            created.push(name.to_owned());
        }
    }
    created
}

/// A pod that admission refuses does not fit, whether it is a controller's or stands alone. Nor does anything that
/// exceeds a quota. Any other refusal is a mistake in the input.
fn explain(manifest: &Manifest, refusal: Refusal) -> Result<Cause, Error> {
    let is_over_quota = refusal.message.contains("exceeded quota");
    if refusal.code != 403 || !is_over_quota && !manifest.is("", "Pod") {
        return Err(manifest.error(refusal.message).into());
    }

    Ok(Cause {
        phase: "admission".into(),
        reason: if is_over_quota {
            "QuotaExceeded"
        } else {
            "Refused"
        }
        .into(),
        at: format!("{}:{}", manifest.file, manifest.line),
        detail: refusal.message,
        fix: None,
        count: 1,
        symptom: false,
        underway: false,
    })
}
