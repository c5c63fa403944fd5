//! Gives a new pod its service account, that account's pull secrets and a volume with its token.

use std::sync::Arc;

use skiff_auth::pod_references::{
    containers, driver_secrets, environment_secrets, is_mirror, pull_secrets,
};
use skiff_meta::well_known::ENFORCE_MOUNTABLE_SECRETS_ANNOTATION;
use skiff_meta::{Status, names};
use skiff_schema::{Cursor, PlainEditor};
use skiff_value::{Value, json};

use super::{AdmissionResult, PODS, Plugin};
use crate::types::{POD, SERVICE_ACCOUNT};
use crate::{Config, Operation, Request};

pub(super) const PLUGIN: Plugin = Plugin {
    mutate: Some(mutate),
    validate: Some(validate),
    ..Plugin::new("ServiceAccount", &[PODS])
};

const MOUNT_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const VOLUME_PREFIX: &str = "kube-api-access-";

fn mutate(request: &Request, pod: &mut Value, config: &Config) -> AdmissionResult {
    if !request.is(Operation::Create, "") {
        return Ok(());
    }
    let mut pod = PlainEditor::of(pod, POD);
    if is_mirror(pod.view()) {
        return check_mirror(request, pod.view());
    }

    if pod.at("spec.serviceAccountName").is_zero() {
        pod.set("spec.serviceAccountName", "default");
        pod.set("spec.serviceAccount", "default");
        request.sets(format_args!("spec.serviceAccountName"));
    }
    let account = account(request, pod.view())?;
    let account = Cursor::of(&account, SERVICE_ACCOUNT);

    let mut spec = pod.ensure("spec");
    let automount = |holder: Cursor| holder.get("automountServiceAccountToken").opt_bool();
    if automount(spec.view())
        .or(automount(account))
        .unwrap_or(config.mounts_tokens_by_default)
    {
        mount_token(request, &mut spec);
    }
    if !spec.at("imagePullSecrets").is_set()
        && let Some(secrets) = account.get("imagePullSecrets").if_set()
    {
        spec.set("imagePullSecrets", secrets.value().clone());
        request.sets(format_args!("spec.imagePullSecrets"));
    }

    check_mountable(request, pod.view(), account)
}

fn validate(request: &Request, pod: &Value) -> AdmissionResult {
    if !request.is(Operation::Create, "") && !request.is(Operation::Update, "ephemeralcontainers") {
        return Ok(());
    }

    let pod = Cursor::of(pod, POD);
    if is_mirror(pod) {
        return check_mirror(request, pod);
    }
    let account = account(request, pod)?;
    check_mountable(request, pod, Cursor::of(&account, SERVICE_ACCOUNT))
}

fn account(request: &Request, pod: Cursor) -> Result<Arc<Value>, Status> {
    let namespace = request.namespace;
    let name = pod.at("spec.serviceAccountName").str();
    if let Some(account) = request
        .cluster
        .try_get("", "serviceaccounts", namespace, name)?
    {
        return Ok(account);
    }

    let why = match name {
        "" => "no service account specified for pod".to_owned(),
        _ => format!(
            "error looking up service account {namespace}/{name}: serviceaccount {name:?} not found"
        ),
    };
    Err(request.forbidden(pod.value(), why))
}

fn mount_token(request: &Request, spec: &mut PlainEditor) {
    let existing = spec
        .at("volumes")
        .items()
        .map(|volume| volume.get("name").str())
        .find(|name| name.starts_with(VOLUME_PREFIX));
    let has_volume = existing.is_some();
    let name = existing.map_or_else(
        || names::generate(VOLUME_PREFIX, &mut fastrand::Rng::new()),
        str::to_owned,
    );

    let is_token = |mount: Cursor| mount.get("mountPath").str() == MOUNT_PATH;
    let mut mounted = false;
    for list in ["initContainers", "containers"] {
        for (index, mut container) in spec.items(list).enumerate() {
            if !container.at("volumeMounts").items().any(is_token) {
                let mount = json!({"name": name, "readOnly": true, "mountPath": MOUNT_PATH});
                container.push("volumeMounts", mount);
                request.sets(format_args!("spec.{list}[{index}].volumeMounts"));
                mounted = true;
            }
        }
    }

    if mounted && !has_volume {
        spec.push("volumes", token_volume(&name));
        request.sets(format_args!("spec.volumes"));
    }
}

/// Kubernetes uses the odd lifetime of 3607 seconds to recognize the tokens of this volume.
fn token_volume(name: &str) -> Value {
    json!({"name": name, "projected": {"defaultMode": 0o644, "sources": [
        {"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [
            {"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}},
        ]}},
    ]}})
}

/// A kubelet creates mirror pods, and must not gain credentials by doing so.
fn check_mirror(request: &Request, pod: Cursor) -> AdmissionResult {
    let volumes = || pod.at("spec.volumes").items();
    let projects = |what| {
        volumes()
            .flat_map(|volume| volume.at("projected.sources").items())
            .any(|source| source.get(what).is_set())
    };
    let has_secrets = mounted_secrets(pod).next().is_some()
        || pull_secrets(pod.get("spec")).next().is_some()
        || projects("secret")
        || volumes()
            .flat_map(driver_secrets)
            .any(|name| !name.is_empty());

    let what = if !pod.at("spec.serviceAccountName").is_zero() {
        "reference service accounts"
    } else if has_secrets {
        "reference secrets"
    } else if projects("serviceAccountToken") {
        "use ServiceAccountToken volume projections"
    } else {
        return Ok(());
    };
    Err(request.forbidden(pod.value(), format!("a mirror pod may not {what}")))
}

/// An account can limit its pods to the secrets that it lists.
fn check_mountable(request: &Request, pod: Cursor, account: Cursor) -> AdmissionResult {
    // These are the texts that Go's `ParseBool` takes for true.
    let annotation = account
        .at("metadata.annotations")
        .key(ENFORCE_MOUNTABLE_SECRETS_ANNOTATION);
    if !["1", "t", "T", "true", "True", "TRUE"].contains(&annotation.str()) {
        return Ok(());
    }

    let may_mount = |name: &str| {
        account
            .get("secrets")
            .items()
            .any(|listed| listed.get("name").opt_str() == Some(name))
    };
    let may_pull_with = |name: &str| pull_secrets(account).any(|listed| listed == name);
    let unlisted = mounted_secrets(pod)
        .find(|name| !may_mount(name))
        .or_else(|| pull_secrets(pod.get("spec")).find(|name| !may_pull_with(name)));
    let Some(secret) = unlisted else {
        return Ok(());
    };

    let account = account.at("metadata.name").str();
    let why = format!(
        "secret {secret:?} is not allowed because service account {account} \
         does not reference that secret"
    );
    Err(request.forbidden(pod.value(), why))
}

/// The secrets in a pod's secret volumes and environment.
fn mounted_secrets(pod: Cursor<'_>) -> impl Iterator<Item = &str> {
    let volumes = pod.at("spec.volumes").items();
    volumes
        .filter_map(|volume| volume.at("secret.secretName").opt_str())
        .chain(containers(pod).flat_map(environment_secrets))
}
