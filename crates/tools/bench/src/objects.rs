//! The objects that a run writes.

use serde_json::{Value, json};
use skiff_runtime::Resource;
use skiff_runtime::resources::{DEPLOYMENTS, PODS};
use skiff_schema::Type;

use crate::Kind;

/// The annotation that holds the number of the last write, so that its answer and its events can be recognised.
pub(crate) const STAMP: &str = "skiff-bench/stamp";
/// Starts the name of each object that is made before a workload.
pub(crate) const ITEM_PREFIX: &str = "item-";

impl Kind {
    /// A custom resource's group is named after the namespace, so that runs share nothing.
    pub(crate) fn resource(self, namespace: &str) -> Resource {
        match self {
            Self::ConfigMap => Resource::new("v1", "ConfigMap", "configmaps"),
            Self::Pod => PODS,
            Self::Deployment => DEPLOYMENTS,
            Self::Custom => Resource {
                api_version: format!("{namespace}.test/v1").into(),
                ..Resource::new("", "Widget", "widgets")
            },
        }
    }

    pub(crate) fn schema(self) -> Option<&'static Type> {
        skiff_schema::builtin(match self {
            Self::ConfigMap => "core.v1.ConfigMap",
            Self::Pod => "core.v1.Pod",
            Self::Deployment => "apps.v1.Deployment",
            Self::Custom => return None,
        })
    }

    /// An object of this kind, yet to be named.
    pub(crate) fn template(self, namespace: &str, image: &str) -> Value {
        let Resource {
            api_version, kind, ..
        } = self.resource(namespace);
        let mut object = json!({"apiVersion": api_version, "kind": kind});

        match self {
            Self::ConfigMap => object["data"] = json!({"settings": "0123456789abcdef".repeat(64)}),
            Self::Pod => {
                object["spec"] = pod_spec(image);
                // Nothing runs it, and nobody else writes to it.
                object["spec"]["schedulerName"] = json!("skiff-bench-never");
            }
            Self::Deployment => object["spec"] = json!({"template": {"spec": pod_spec(image)}}),
            Self::Custom => {
                let parts: Vec<_> = (0..16)
                    .map(|n| json!({"name": format!("part-{n}"), "weight": n}))
                    .collect();
                object["spec"] = json!({"size": 3, "parts": parts});
            }
        }
        object
    }
}

/// Meets the restricted Pod Security level.
fn pod_spec(image: &str) -> Value {
    let environment: Vec<_> = (0..8)
        .map(|n| json!({"name": format!("SETTING_{n}"), "value": "a value"}))
        .collect();
    json!({
        "automountServiceAccountToken": false,
        "terminationGracePeriodSeconds": 1,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 65535, "seccompProfile": {"type": "RuntimeDefault"}},
        "volumes": [{"name": "scratch", "emptyDir": {}}],
        "containers": [{
            "name": "main",
            "image": image,
            "env": environment,
            "ports": [{"name": "http", "containerPort": 8080}],
            "resources": {"requests": {"cpu": "1m", "memory": "8Mi"}},
            "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        }],
    })
}

/// Metadata with the label by which a killed run's remains can be found.
pub(crate) fn metadata(name: &str) -> Value {
    json!({"name": name, "labels": {"app.kubernetes.io/managed-by": "skiff-bench"}})
}

pub(crate) fn stamped(template: &Value, name: &str, stamp: u64) -> Value {
    let mut object = template.clone();
    object["metadata"] = metadata(name);
    object["metadata"]["annotations"] = json!({STAMP: stamp.to_string()});
    object
}

/// Has a schema with bounds, a default and a keyed list, as an operator's would.
pub(crate) fn definition(name: &str, resource: &Resource) -> Value {
    let part = json!({"type": "object", "required": ["name"], "properties": {
        "name": {"type": "string", "maxLength": 63},
        "weight": {"type": "integer", "minimum": 0},
    }});
    let spec = json!({"type": "object", "required": ["size"], "properties": {
        "size": {"type": "integer", "minimum": 1},
        "colour": {"type": "string", "enum": ["red", "blue"], "default": "red"},
        "parts": {"type": "array", "items": part, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
    }});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    json!({"metadata": metadata(name), "spec": {
        "group": resource.group(),
        "scope": "Namespaced",
        "names": {"kind": resource.kind, "plural": resource.plural},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    }})
}
