//! Gives a new pod its service account, that account's pull secrets and a volume with its token.

use std::sync::Arc;

use skiff_auth::json::{items, text};
use skiff_meta::{Status, names};
use skiff_value::{Value, json};

use super::{PODS, Plugin, Verdict, append, containers, items_mut};
use crate::{Config, Operation, Request};

pub(super) const PLUGIN: Plugin = Plugin {
    mutate: Some(mutate),
    validate: Some(validate),
    ..Plugin::new("ServiceAccount", &[PODS])
};

const MOUNT_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const VOLUME_PREFIX: &str = "kube-api-access-";
const MIRROR: &str = "kubernetes.io/config.mirror";
const ENFORCE_MOUNTABLE: &str = "kubernetes.io/enforce-mountable-secrets";
/// The volume sources that can name a secret in `secretRef`.
const SOURCES_WITH_SECRET_REF: [&str; 7] = [
    "cephfs",
    "cinder",
    "flexVolume",
    "iscsi",
    "rbd",
    "scaleIO",
    "storageos",
];

fn mutate(request: &Request, pod: &mut Value, _: &Config) -> Verdict {
    if !request.is(Operation::Create, "") {
        return Ok(());
    }
    if is_mirror(pod) {
        return check_mirror(request, pod);
    }
    if text(&pod["spec"]["serviceAccountName"]).is_empty() {
        pod["spec"]["serviceAccountName"] = json!("default");
        pod["spec"]["serviceAccount"] = json!("default");
        request.sets(format_args!("spec.serviceAccountName"));
    }
    let account = account(request, pod)?;
    let spec = &mut pod["spec"];
    let wish = |object: &Value| object["automountServiceAccountToken"].as_bool();
    if wish(spec).or(wish(&account)).unwrap_or(true) {
        mount_token(request, spec);
    }
    if spec.get("imagePullSecrets").is_none()
        && let Some(secrets) = account.get("imagePullSecrets")
    {
        spec["imagePullSecrets"] = secrets.clone();
        request.sets(format_args!("spec.imagePullSecrets"));
    }
    check_mountable(request, pod, &account)
}

fn validate(request: &Request, pod: &Value) -> Verdict {
    let applies =
        request.is(Operation::Create, "") || request.is(Operation::Update, "ephemeralcontainers");
    match (applies, is_mirror(pod)) {
        (false, _) => Ok(()),
        (true, true) => check_mirror(request, pod),
        (true, false) => check_mountable(request, pod, &*account(request, pod)?),
    }
}

fn is_mirror(pod: &Value) -> bool {
    pod["metadata"]["annotations"].get(MIRROR).is_some()
}

fn account(request: &Request, pod: &Value) -> Result<Arc<Value>, Status> {
    let namespace = request.namespace;
    let name = text(&pod["spec"]["serviceAccountName"]);
    request.cluster.try_get("", "serviceaccounts", namespace, name)?.ok_or_else(|| match name {
        "" => request.forbidden(pod, "no service account specified for pod"),
        _ => request.forbidden(
            pod,
            format!("error looking up service account {namespace}/{name}: serviceaccount {name:?} not found"),
        ),
    })
}

fn mount_token(request: &Request, spec: &mut Value) {
    let mut volume_names = spec
        .get("volumes")
        .map_or(&[][..], items)
        .iter()
        .map(|volume| text(&volume["name"]));
    let existing = volume_names
        .find(|name| name.starts_with(VOLUME_PREFIX))
        .map(str::to_owned);
    let name = existing
        .clone()
        .unwrap_or_else(|| names::generate(VOLUME_PREFIX, &mut fastrand::Rng::new()));
    let mut mounted = false;
    for list in ["initContainers", "containers"] {
        for (index, container) in items_mut(spec, list).iter_mut().enumerate() {
            if !items_mut(container, "volumeMounts")
                .iter()
                .any(|mount| mount["mountPath"] == MOUNT_PATH)
            {
                append(
                    &mut container["volumeMounts"],
                    json!({"name": name, "readOnly": true, "mountPath": MOUNT_PATH}),
                );
                request.sets(format_args!("spec.{list}[{index}].volumeMounts"));
                mounted = true;
            }
        }
    }
    if mounted && existing.is_none() {
        let volume = json!({"name": name, "projected": {"defaultMode": 0o644, "sources": [
            {"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}},
            {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
            {"downwardAPI": {"items": [
                {"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}},
            ]}},
        ]}});
        append(&mut spec["volumes"], volume);
        request.sets(format_args!("spec.volumes"));
    }
}

/// A kubelet creates mirror pods, and must not gain credentials by doing so.
fn check_mirror(request: &Request, pod: &Value) -> Verdict {
    let volumes = items(&pod["spec"]["volumes"]);
    let projects = |what: &str| {
        volumes
            .iter()
            .flat_map(|volume| items(&volume["projected"]["sources"]))
            .any(|source| source.get(what).is_some())
    };
    let driver_secret = |volume: &Value| {
        let references = SOURCES_WITH_SECRET_REF
            .iter()
            .map(|source| &volume[source]["secretRef"]["name"]);
        let others = [
            &volume["azureFile"]["secretName"],
            &volume["csi"]["nodePublishSecretRef"]["name"],
        ];
        references.chain(others).any(|name| !text(name).is_empty())
    };
    let has_secrets = mounted_secrets(pod).next().is_some()
        || pull_secrets(&pod["spec"]).next().is_some()
        || projects("secret")
        || volumes.iter().any(driver_secret);
    let what = match () {
        () if !text(&pod["spec"]["serviceAccountName"]).is_empty() => "reference service accounts",
        () if has_secrets => "reference secrets",
        () if projects("serviceAccountToken") => "use ServiceAccountToken volume projections",
        () => return Ok(()),
    };
    Err(request.forbidden(pod, format!("a mirror pod may not {what}")))
}

/// An account can limit its pods to the secrets that it lists.
fn check_mountable(request: &Request, pod: &Value, account: &Value) -> Verdict {
    let enforced = ["1", "t", "T", "true", "True", "TRUE"].contains(&text(
        &account["metadata"]["annotations"][ENFORCE_MOUNTABLE],
    ));
    if !enforced {
        return Ok(());
    }
    let unlisted = mounted_secrets(pod)
        .find(|name| {
            !items(&account["secrets"])
                .iter()
                .any(|listed| listed["name"] == *name)
        })
        .or_else(|| {
            pull_secrets(&pod["spec"])
                .find(|name| !pull_secrets(account).any(|listed| listed == *name))
        });
    let account = text(&account["metadata"]["name"]);
    unlisted.map_or(Ok(()), |secret| {
        let why = format!(
            "secret {secret:?} is not allowed because service account {account} does not reference that secret"
        );
        Err(request.forbidden(pod, why))
    })
}

/// The secrets in a pod's secret volumes and environment.
fn mounted_secrets(pod: &Value) -> impl Iterator<Item = &str> {
    let volumes = items(&pod["spec"]["volumes"])
        .iter()
        .map(|volume| &volume["secret"]["secretName"]);
    let environment = containers(pod).flat_map(|container| {
        let single = items(&container["env"])
            .iter()
            .map(|variable| &variable["valueFrom"]["secretKeyRef"]["name"]);
        single.chain(
            items(&container["envFrom"])
                .iter()
                .map(|source| &source["secretRef"]["name"]),
        )
    });
    volumes.chain(environment).filter_map(Value::as_str)
}

fn pull_secrets(holder: &Value) -> impl Iterator<Item = &str> {
    items(&holder["imagePullSecrets"])
        .iter()
        .filter_map(|secret| secret["name"].as_str())
}
