//! The Node authorizer: a kubelet may reach what it needs to run its own pods, and no more.

use std::sync::{Arc, LazyLock};

use skiff_value::Value;

use crate::attributes::{Attributes, Selectors, Target};
use crate::authorizer::Opinion;
use crate::json::{items, text};
use crate::rule::Rule;

/// What the Node authorizer reads from the server's cache.
pub trait NodeObjects: Send + Sync {
    /// The pods bound to a node.
    fn pods_on(&self, node: &str) -> Vec<Arc<Value>>;
    /// One object. The namespace is empty at the cluster scope.
    fn get(&self, group: &str, resource: &str, namespace: &str, name: &str) -> Option<Arc<Value>>;
}

/// For resources that are not tied to a node.
static GENERAL_RULES: LazyLock<Vec<Rule>> =
    LazyLock::new(|| crate::bootstrap::rules_of("system:node"));

pub(crate) fn opinion(
    attributes: &Attributes,
    selectors: &Selectors,
    objects: &dyn NodeObjects,
) -> Opinion {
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
        return Opinion::Abstain(String::new());
    };
    if node.is_empty() {
        return Opinion::Abstain(format!("unknown node for user {:?}", user.name));
    }
    let is = |verbs: &[&str]| verbs.contains(&verb);
    let reads = is(&["get", "list", "watch"]);
    let edits = is(&["update", "patch"]);
    let is_bound = || {
        objects
            .get(group, resource, namespace, name)
            .is_some_and(|object| object["spec"]["nodeName"] == node)
    };
    let selects_own = || selectors.pins("spec.nodeName", node);
    let is_needed = || {
        !name.is_empty()
            && needs(node, objects)
                .any(|need| need == (resource, namespace.to_owned(), name.to_owned()))
    };
    let manages_own = || verb == "create" || (edits || is(&["get", "delete"])) && name == node;
    let allowed = match (group, resource, subresource) {
        ("", "secrets" | "configmaps", "") => reads && is_needed(),
        ("", "persistentvolumeclaims", "status") => edits && is_needed(),
        ("", "persistentvolumeclaims" | "persistentvolumes" | "serviceaccounts", "")
        | ("resource.k8s.io", "resourceclaims", "") => verb == "get" && is_needed(),
        ("", "serviceaccounts", "token") => verb == "create" && is_needed(),
        ("storage.k8s.io", "volumeattachments", "") => verb == "get" && is_bound(),
        ("coordination.k8s.io", "leases", "") => namespace == "kube-node-lease" && manages_own(),
        ("storage.k8s.io", "csinodes", "") => manages_own(),
        ("resource.k8s.io", "resourceslices", "") if is(&["list", "watch", "deletecollection"]) => {
            selects_own()
        }
        ("resource.k8s.io", "resourceslices", "") => {
            verb == "create" || (edits || is(&["get", "delete"])) && is_bound()
        }
        // Admission's NodeRestriction limits these writes to the node's own objects.
        ("", "nodes", "") => verb == "create" || edits || reads && name == node,
        ("", "nodes" | "pods", "status") => edits,
        ("", "pods", "") => {
            is(&["create", "delete"])
                || reads && is_bound()
                || is(&["list", "watch"]) && selects_own()
        }
        _ => {
            return if GENERAL_RULES.iter().any(|rule| rule.allows(verb, &target))
                && subresource != "status"
            {
                Opinion::Allow(String::new())
            } else {
                Opinion::Abstain(String::new())
            };
        }
    };
    if allowed {
        Opinion::Allow(String::new())
    } else {
        Opinion::Abstain(format!(
            "no relationship found between node '{node}' and this object"
        ))
    }
}

/// A resource, a namespace and a name.
type Need = (&'static str, String, String);

/// What the node's pods refer to. A mirror pod is the node's own making, so it earns nothing.
fn needs(node: &str, objects: &dyn NodeObjects) -> impl Iterator<Item = Need> {
    let pods = objects.pods_on(node).into_iter().filter(|pod| {
        pod["metadata"]["annotations"]
            .get("kubernetes.io/config.mirror")
            .is_none()
    });
    pods.flat_map(move |pod| {
        let mut needs = needs_of_pod(&pod);
        let claims = needs
            .iter()
            .filter(|need| need.0 == "persistentvolumeclaims");
        let of_volumes: Vec<_> = claims
            .flat_map(|(_, namespace, claim)| needs_of_claim(namespace, claim, objects))
            .collect();
        needs.extend(of_volumes);
        needs
    })
}

fn needs_of_pod(pod: &Value) -> Vec<Need> {
    let spec = &pod["spec"];
    let namespace = text(&pod["metadata"]["namespace"]);
    let mut needs = Vec::new();
    let mut add = |resource, name: &Value| {
        needs.extend(
            name.as_str()
                .map(|name| (resource, namespace.to_owned(), name.to_owned())),
        )
    };
    add("serviceaccounts", &spec["serviceAccountName"]);
    items(&spec["imagePullSecrets"])
        .iter()
        .for_each(|secret| add("secrets", &secret["name"]));
    for container in ["initContainers", "containers", "ephemeralContainers"]
        .iter()
        .flat_map(|list| items(&spec[list]))
    {
        let variables = items(&container["env"])
            .iter()
            .map(|variable| (&variable["valueFrom"], "secretKeyRef", "configMapKeyRef"));
        for (source, secret, config_map) in variables.chain(
            items(&container["envFrom"])
                .iter()
                .map(|source| (source, "secretRef", "configMapRef")),
        ) {
            add("secrets", &source[secret]["name"]);
            add("configmaps", &source[config_map]["name"]);
        }
    }
    for volume in items(&spec["volumes"]) {
        for source in volume
            .as_object()
            .into_iter()
            .flat_map(|sources| sources.values())
        {
            [
                &source["secretName"],
                &source["secretRef"]["name"],
                &source["nodePublishSecretRef"]["name"],
            ]
            .into_iter()
            .for_each(|name| add("secrets", name));
        }
        for source in items(&volume["projected"]["sources"])
            .iter()
            .chain([volume])
        {
            add("secrets", &source["secret"]["name"]);
            add("configmaps", &source["configMap"]["name"]);
        }
        add(
            "persistentvolumeclaims",
            &volume["persistentVolumeClaim"]["claimName"],
        );
        if volume.get("ephemeral").is_some() {
            add(
                "persistentvolumeclaims",
                &format!(
                    "{}-{}",
                    text(&pod["metadata"]["name"]),
                    text(&volume["name"])
                )
                .into(),
            );
        }
    }
    let claims = items(&spec["resourceClaims"])
        .iter()
        .chain(items(&pod["status"]["resourceClaimStatuses"]));
    claims.for_each(|claim| add("resourceclaims", &claim["resourceClaimName"]));
    needs
}

/// The volume that is bound to a claim, and the Secrets that a node needs to mount it.
fn needs_of_claim(namespace: &str, claim: &str, objects: &dyn NodeObjects) -> Vec<Need> {
    let volume = objects
        .get("", "persistentvolumeclaims", namespace, claim)
        .and_then(|claim| {
            objects.get(
                "",
                "persistentvolumes",
                "",
                claim["spec"]["volumeName"].as_str()?,
            )
        });
    // Anybody can write a volume's name into a claim; it is the volume's reference that counts.
    let is_bound = |volume: &Arc<Value>| {
        volume["spec"]["claimRef"]["namespace"] == namespace
            && volume["spec"]["claimRef"]["name"] == claim
    };
    let Some(volume) = volume.filter(is_bound) else {
        return Vec::new();
    };
    let mut needs = vec![(
        "persistentvolumes",
        String::new(),
        text(&volume["metadata"]["name"]).to_owned(),
    )];
    for source in volume["spec"]
        .as_object()
        .into_iter()
        .flat_map(|sources| sources.values())
    {
        let references = [
            "secretRef",
            "nodePublishSecretRef",
            "nodeStageSecretRef",
            "nodeExpandSecretRef",
        ]
        .map(|key| (&source[key]["namespace"], &source[key]["name"]));
        for (home, name) in references
            .into_iter()
            .chain([(&source["secretNamespace"], &source["secretName"])])
        {
            needs.extend(name.as_str().map(|name| {
                (
                    "secrets",
                    home.as_str().unwrap_or(namespace).to_owned(),
                    name.to_owned(),
                )
            }));
        }
    }
    needs
}
