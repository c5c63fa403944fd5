//! The Node authorizer: a kubelet may reach what it needs to run its own pods, and no more.

use std::sync::Arc;

use skiff_release::{Gate, Release};
use skiff_schema::Cursor;
use skiff_value::Value;

use super::attributes::{Attributes, Selectors, Target};
use super::decision::Decision;
use super::rbac::rule::Rule;
use crate::pod_references::{self, SOURCES_WITH_SECRET_REF};

/// What the Node authorizer reads from the server's cache.
pub trait NodeObjects: Send + Sync {
    /// The pods bound to a node.
    fn pods_on(&self, node: &str) -> Vec<Arc<Value>>;
    /// One object. The namespace is empty at the cluster scope.
    fn get(&self, group: &str, resource: &str, namespace: &str, name: &str) -> Option<Arc<Value>>;
}

/// `general_rules` are for resources that are not tied to a node.
pub(crate) fn authorize(
    attributes: &Attributes,
    selectors: &Selectors,
    objects: &dyn NodeObjects,
    general_rules: &[Rule],
    release: Release,
) -> Decision {
    let Attributes { user, verb, target } = *attributes;
    let (
        Some(node),
        Target::Resource {
            group,
            resource,
            subresource,
            namespace,
            name,
            ..
        },
    ) = (user.node_name(), target)
    else {
        return Decision::NoOpinion(String::new());
    };
    if node.is_empty() {
        return Decision::NoOpinion(format!("unknown node for user {:?}", user.name));
    }

    let is = |verbs: &[&str]| verbs.contains(&verb);
    let reads = is(&["get", "list", "watch"]);
    let edits = is(&["update", "patch"]);
    let is_bound = |type_name| {
        let object = objects.get(group, resource, namespace, name);
        object
            .is_some_and(|object| Cursor::of(&object, type_name).at("spec.nodeName").str() == node)
    };

    let selects_own = || selectors.requires("spec.nodeName", node);
    let is_needed = || {
        let is_requested = |reference: Reference| {
            reference.resource == resource
                && reference.namespace == namespace
                && reference.name == name
        };
        !name.is_empty() && references(node, objects).any(is_requested)
    };
    let manages_own = || verb == "create" || (edits || is(&["get", "delete"])) && name == node;

    let allowed = match (group, resource, subresource) {
        ("", "secrets" | "configmaps", "") => reads && is_needed(),
        ("", "persistentvolumeclaims", "status") => edits && is_needed(),
        ("", "serviceaccounts", "") => {
            let may_read = release.on(Gate::KubeletServiceAccountTokenForCredentialProviders)
                || release.on(Gate::PodCertificateRequest);
            may_read && verb == "get" && is_needed()
        }
        ("", "persistentvolumeclaims" | "persistentvolumes", "")
        | ("resource.k8s.io", "resourceclaims", "") => verb == "get" && is_needed(),
        ("", "serviceaccounts", "token") => verb == "create" && is_needed(),
        ("storage.k8s.io", "volumeattachments", "") => {
            verb == "get" && is_bound("storage.v1.VolumeAttachment")
        }
        ("coordination.k8s.io", "leases", "") => namespace == "kube-node-lease" && manages_own(),
        ("storage.k8s.io", "csinodes", "") => manages_own(),
        ("resource.k8s.io", "resourceslices", "") if is(&["list", "watch", "deletecollection"]) => {
            selects_own()
        }
        ("resource.k8s.io", "resourceslices", "") => {
            verb == "create"
                || (edits || is(&["get", "delete"])) && is_bound("resource.v1.ResourceSlice")
        }
        ("certificates.k8s.io", "podcertificaterequests", "")
            if release.on(Gate::PodCertificateRequest) =>
        {
            verb == "create"
                || verb == "get" && is_bound("certificates.v1.PodCertificateRequest")
                || is(&["list", "watch"]) && selects_own()
        }
        // Admission's NodeRestriction limits these writes to the node's own objects.
        ("", "nodes", "") => verb == "create" || edits || reads && name == node,
        ("", "nodes" | "pods", "status") => edits,
        ("", "pods", "") => {
            is(&["create", "delete"])
                || reads && is_bound("core.v1.Pod")
                || is(&["list", "watch"]) && selects_own()
        }
        _ => {
            return if general_rules.iter().any(|rule| rule.allows(verb, &target))
                && subresource != "status"
            {
                Decision::Allow(String::new())
            } else {
                Decision::NoOpinion(String::new())
            };
        }
    };

    if allowed {
        Decision::Allow(String::new())
    } else {
        Decision::NoOpinion(format!(
            "no relationship found between node '{node}' and this object"
        ))
    }
}

/// An object that a pod needs.
struct Reference {
    resource: &'static str,
    namespace: String,
    name: String,
}

impl Reference {
    fn new(resource: &'static str, namespace: &str, name: &str) -> Self {
        Self {
            resource,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }
}

/// What the node's pods refer to, directly or through their claims.
fn references(node: &str, objects: &dyn NodeObjects) -> impl Iterator<Item = Reference> {
    objects.pods_on(node).into_iter().flat_map(move |pod| {
        let pod = Cursor::of(&pod, "core.v1.Pod");
        // A node writes its mirror pods itself, so they must not give it access to anything.
        if pod_references::is_mirror(pod) {
            return Vec::new();
        }

        let mut references = references_of_pod(pod);
        let claims = references
            .iter()
            .filter(|it| it.resource == "persistentvolumeclaims");
        let through_claims: Vec<_> = claims
            .flat_map(|claim| references_of_claim(claim, objects))
            .collect();
        references.extend(through_claims);
        references
    })
}

fn references_of_pod(pod: Cursor) -> Vec<Reference> {
    let spec = pod.get("spec");
    let namespace = pod.at("metadata.namespace").str();
    let mut references = Vec::new();
    let mut add = |resource, name: Option<&str>| {
        references.extend(name.map(|name| Reference::new(resource, namespace, name)));
    };

    add("serviceaccounts", spec.get("serviceAccountName").opt_str());
    pod_references::pull_secrets(spec).for_each(|name| add("secrets", Some(name)));
    for container in pod_references::containers(pod) {
        pod_references::environment_secrets(container).for_each(|name| add("secrets", Some(name)));
        pod_references::environment_config_maps(container)
            .for_each(|name| add("configmaps", Some(name)));
    }

    for volume in spec.get("volumes").items() {
        add("secrets", volume.at("secret.secretName").opt_str());
        add("configmaps", volume.at("configMap.name").opt_str());
        add(
            "persistentvolumeclaims",
            pod_references::claim_name(pod, volume).as_deref(),
        );
        pod_references::driver_secrets(volume).for_each(|name| add("secrets", Some(name)));
        for source in volume.at("projected.sources").items() {
            add("secrets", source.at("secret.name").opt_str());
            add("configmaps", source.at("configMap.name").opt_str());
        }
    }

    let generated = pod.at("status.resourceClaimStatuses").items();
    for claim in spec.get("resourceClaims").items().chain(generated) {
        add("resourceclaims", claim.get("resourceClaimName").opt_str());
    }
    let for_extended_resources = pod.at("status.extendedResourceClaimStatus.resourceClaimName");
    add("resourceclaims", for_extended_resources.opt_str());
    references
}

/// The volume that is bound to a claim, and the Secrets that a node needs to mount it.
fn references_of_claim(claim: &Reference, objects: &dyn NodeObjects) -> Vec<Reference> {
    let Some(volume) = bound_volume(claim, objects) else {
        return Vec::new();
    };
    let volume = Cursor::of(&volume, "core.v1.PersistentVolume");
    let spec = volume.get("spec");

    let mut references = vec![Reference::new(
        "persistentvolumes",
        "",
        volume.at("metadata.name").str(),
    )];
    let mut add_secret = |namespace: Cursor, name: Cursor| {
        let namespace = namespace.opt_str().unwrap_or(&claim.namespace);
        references.extend(
            name.opt_str()
                .map(|name| Reference::new("secrets", namespace, name)),
        );
    };

    let of_drivers = SOURCES_WITH_SECRET_REF.map(|source| spec.get(source).get("secretRef"));
    let of_csi = [
        "nodePublishSecretRef",
        "nodeStageSecretRef",
        "nodeExpandSecretRef",
    ]
    .map(|field| spec.get("csi").get(field));
    for secret in of_drivers.into_iter().chain(of_csi) {
        add_secret(secret.get("namespace"), secret.get("name"));
    }
    add_secret(
        spec.at("azureFile.secretNamespace"),
        spec.at("azureFile.secretName"),
    );
    references
}

fn bound_volume(claim: &Reference, objects: &dyn NodeObjects) -> Option<Arc<Value>> {
    let stored = objects.get("", claim.resource, &claim.namespace, &claim.name)?;
    let name = Cursor::of(&stored, "core.v1.PersistentVolumeClaim").at("spec.volumeName");
    let volume = objects.get("", "persistentvolumes", "", name.opt_str()?)?;

    // Anybody can write a volume's name into a claim; it is the volume's reference that counts.
    let bound_to = Cursor::of(&volume, "core.v1.PersistentVolume").at("spec.claimRef");
    let is_bound = bound_to.get("namespace").opt_str() == Some(&claim.namespace)
        && bound_to.get("name").opt_str() == Some(&claim.name);
    is_bound.then_some(volume)
}
