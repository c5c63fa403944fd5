//! `skiff why` finds each fault of `data/faults.yaml`, on skiff and on Kubernetes' own control plane.

use std::path::Path;

use bytes::Bytes;
use futures::StreamExt;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::client::Client;
use crate::peers::Peer;
use crate::programs::{Site, Store, eventually, up};
use crate::why::{administrator, diagnose};

const CLUSTER_SCOPED: [&str; 5] = [
    "APIService",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
];
const GATEWAY_KINDS: &str = "Gateway HTTPRoute ReferenceGrant";
const KINDS: &[(&str, &str)] = &[
    (
        "v1",
        "ConfigMap LimitRange Namespace Node PersistentVolume PersistentVolumeClaim Pod ResourceQuota Secret Service ServiceAccount",
    ),
    ("apps/v1", "DaemonSet Deployment StatefulSet"),
    ("batch/v1", "CronJob Job"),
    ("scheduling.k8s.io/v1", "PriorityClass"),
    ("example.com/v1", "Widget"),
    ("apiregistration.k8s.io/v1", "APIService"),
    ("autoscaling/v2", "HorizontalPodAutoscaler"),
    ("gateway.networking.k8s.io/v1", GATEWAY_KINDS),
    ("networking.k8s.io/v1", "Ingress NetworkPolicy"),
    ("coordination.k8s.io/v1", "Lease"),
    ("policy/v1", "PodDisruptionBudget"),
    ("rbac.authorization.k8s.io/v1", "RoleBinding"),
    (
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration ValidatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding MutatingAdmissionPolicy MutatingAdmissionPolicyBinding",
    ),
];

/// The API version, the kind and the collection that a kind in lower case stands for.
fn locate(word: &str, namespace: &str) -> (&'static str, &'static str, String) {
    let all = KINDS
        .iter()
        .flat_map(|(version, kinds)| kinds.split(' ').map(move |kind| (*version, kind)));
    let (version, kind) = all
        .into_iter()
        .find(|(_, kind)| kind.eq_ignore_ascii_case(word))
        .expect(word);
    let is_global = CLUSTER_SCOPED.contains(&kind) || version.starts_with("admission");
    let scope = if is_global {
        String::new()
    } else {
        format!("namespaces/{namespace}/")
    };
    let plural = format!("{word}s")
        .replace("sss", "sses")
        .replace("cys", "cies");
    (
        version,
        kind,
        format!(
            "/{}/{version}/{scope}{plural}",
            if version == "v1" { "api" } else { "apis" }
        ),
    )
}

fn merged(mut base: Value, more: &Value) -> Value {
    for (key, value) in more.as_object().into_iter().flatten() {
        base[key] = if base[key].is_object() {
            merged(base[key].take(), value)
        } else {
            value.clone()
        };
    }
    base
}

fn object(version: &str, kind: &str, name: &str, mut body: Value) -> Value {
    let [pod, container, fault] = ["pod", "container", "simulate"].map(|key| {
        body.as_object_mut()
            .unwrap()
            .remove(key)
            .unwrap_or_default()
    });
    let mut template = json!({"metadata": {"labels": {"app": name}},
        "spec": merged(json!({"containers": [merged(json!({"name": "main", "image": "app:1"}), &container)]}), &pod)});
    if !fault.is_null() {
        template["metadata"]["annotations"]["skiff/simulate"] = fault;
    }
    let job = json!({"spec": {"template": merged(template.clone(), &json!({"spec": {"restartPolicy": "Never"}}))}});
    let base = match kind {
        "Pod" => template,
        "Job" => job,
        "CronJob" => json!({"spec": {"schedule": "@yearly", "jobTemplate": job}}),
        _ if version == "apps/v1" => {
            json!({"spec": {"selector": {"matchLabels": {"app": name}}, "template": template}})
        }
        _ => json!({}),
    };
    merged(
        merged(
            base,
            &json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}}),
        ),
        &body,
    )
}

/// Takes one step, such as `create deployment/web`.
pub(crate) async fn step(admin: &Client, namespace: &str, step: &str, mut body: Value) {
    let (verb, (word, name)) = step
        .split_once(' ')
        .map(|(verb, rest)| (verb, rest.split_once('/').unwrap()))
        .unwrap();
    let elsewhere = body
        .as_object_mut()
        .unwrap()
        .remove("in")
        .unwrap_or_default();
    let (version, kind, collection) = locate(word, elsewhere.as_str().unwrap_or(namespace));
    if let Some(owner) = body.as_object_mut().unwrap().remove("owner") {
        let (word, name) = owner.as_str().unwrap().split_once('/').unwrap();
        let (version, kind, collection) = locate(word, namespace);
        let uid = admin.get(&format!("{collection}/{name}")).await["metadata"]["uid"].take();
        body["metadata"]["ownerReferences"] = json!([{"apiVersion": version, "kind": kind, "name": name, "uid": uid, "controller": true}]);
    }
    let (request, body) = match verb {
        "create" => (
            format!("POST {collection}"),
            object(version, kind, name, body),
        ),
        "refused" => (
            format!("POST {collection}?dryRun=All"),
            object(version, kind, name, body),
        ),
        "patch" => (format!("PATCH {collection}/{name}"), body),
        "status" => (format!("PATCH {collection}/{name}/status"), body),
        _ => (format!("DELETE {collection}/{name}"), Value::Null),
    };
    // Kubernetes takes a moment to serve a new kind, and to heed a new webhook or policy.
    eventually(async || match admin.call(&request, body.clone()).await {
        (code, _) if (code < 300) != (verb == "refused") => Ok(()),
        (code, answer) => Err(format!("{request}: {code} {answer}")),
    })
    .await;
}

async fn steps(admin: &Client, namespace: &str, steps: &Value) {
    for (name, body) in steps
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|it| it.as_object().unwrap())
    {
        step(admin, namespace, name, body.clone()).await;
    }
}

/// A webhook that gives every review this response, and its `clientConfig`.
pub(crate) async fn webhook(response: Value) -> (Peer, Value) {
    let peer =
        Peer::start("127.0.0.1", move |request: http::Request<Bytes>| {
            let uid = serde_json::from_slice::<Value>(request.body()).unwrap()["request"]["uid"].take();
            let response = merged(json!({"uid": uid}), &response);
            let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
            async move {
                http::Response::builder().header("content-type", "application/json").body(review.to_string()).unwrap()
            }
        })
        .await;
    let config =
        json!({"url": format!("https://127.0.0.1:{}", peer.port), "caBundle": peer.ca_bundle});
    (peer, config)
}

pub(crate) fn table(yaml: &str) -> Vec<Value> {
    let table = skiff_schema::yaml::parse(yaml.as_bytes(), &mut Default::default());
    let table: Value = table.unwrap().parse_as().unwrap();
    table["faults"].as_array().unwrap().clone()
}

/// Widgets, and the kinds of Gateway API without their schemas.
pub(crate) async fn define_kinds(admin: &Client) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    let annotations = json!({"api-approved.kubernetes.io": "unapproved, for a test"});

    let gateway = GATEWAY_KINDS
        .split(' ')
        .map(|kind| ("gateway.networking.k8s.io", kind, None));
    for (group, kind, short_names) in gateway.chain([("example.com", "Widget", Some(["wd"]))]) {
        let plural = kind.to_lowercase() + "s";
        let names = json!({"kind": kind, "plural": plural, "shortNames": short_names});
        let definition = json!({
            "metadata": {"name": format!("{plural}.{group}"), "annotations": annotations},
            "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [version]},
        });
        admin
            .ok(
                "POST /apis/apiextensions.k8s.io/v1/customresourcedefinitions",
                definition,
            )
            .await;
    }
}

pub(crate) async fn plant(admin: &Client, fault: &Value) {
    let namespace = fault["name"].as_str().unwrap();
    step(
        admin,
        "",
        &format!("create namespace/{namespace}"),
        json!({}),
    )
    .await;
    step(admin, namespace, "patch serviceaccount/default", json!({})).await;
    steps(admin, namespace, &fault["plant"]).await;
}

async fn finds_every_fault(admin: &Client, kubeconfig: &Path, has_kubelet: bool) {
    let (_denier, deny) =
        webhook(json!({"allowed": false, "status": {"message": "not on a Friday"}})).await;
    let (_breaker, broken) = webhook(json!({"uid": "of another review"})).await;
    let yaml = include_str!("../data/faults.yaml")
        .replace("\"${deny}\"", &deny.to_string())
        .replace("\"${broken}\"", &broken.to_string());
    let mut faults = table(&yaml);
    faults.retain(|it| has_kubelet || it["kubelet"] != true);

    define_kinds(admin).await;
    futures::future::join_all(faults.iter().map(|fault| plant(admin, fault))).await;
    futures::stream::iter(&faults)
        .for_each_concurrent(3, |fault| finds(admin, kubeconfig, fault))
        .await;
}

async fn finds(admin: &Client, kubeconfig: &Path, fault: &Value) {
    let text = |key: &str| fault[key].as_str().unwrap_or_default();
    let arguments = format!(
        "{} -n {}",
        fault["ask"].as_str().unwrap_or("deploy/web"),
        text("name")
    );
    let is_it = |cause: &Value| {
        text("want").split_once(' ') == cause["phase"].as_str().zip(cause["reason"].as_str())
    };
    let first = eventually(async || {
        let (status, answer) = diagnose(kubeconfig, &arguments).await;
        let first = &answer["causes"][0];
        let is_whole = fault
            .get("count")
            .is_none_or(|count| first["count"] == *count);
        if !is_it(first) || !is_whole {
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            return Err(format!("{arguments}: {answer:#}"));
        }
        assert_eq!(
            (status, &answer["healthy"]),
            (1, &json!(false)),
            "{arguments}"
        );
        let rest = &answer["causes"].as_array().unwrap()[1..];
        assert!(
            rest.iter().all(|cause| cause["symptom"] == true),
            "{arguments}: {answer:#}"
        );
        Ok(first.clone())
    })
    .await;
    assert!(
        first["detail"].as_str().unwrap().contains(text("says")),
        "{arguments}: {first:#}"
    );
    assert!(
        first["object"].as_str().unwrap().contains('/') && first["fix"] != "",
        "{arguments}: {first:#}"
    );
    if let Some(mend) = fault.get("mend") {
        steps(admin, text("name"), mend).await;
        let (_, answer) = diagnose(kubeconfig, &arguments).await;
        assert!(
            !answer["causes"].as_array().unwrap().iter().any(is_it),
            "{arguments}, mended: {answer:#}"
        );
    }
}

#[tokio::test]
async fn why_finds_every_fault_on_skiff() {
    let folder = TempDir::new().unwrap();
    let (_cluster, kubeconfig) = up(folder.path(), &[]).await;
    finds_every_fault(
        &administrator(kubeconfig.as_ref()).await,
        kubeconfig.as_ref(),
        true,
    )
    .await;
}

#[tokio::test]
async fn why_finds_the_faults_that_need_no_kubelet_on_kubernetes_and_trace_follows_its_watches() {
    let site = Site::new(Store::Etcd).await;
    let (apiserver, _components) = site.kubernetes().await;
    let admin = &apiserver.admin;
    let kubeconfig = site.kubeconfig(&apiserver);
    let status = json!({"capacity": {"cpu": "32", "memory": "64Gi", "pods": "110"}, "conditions": [{"type": "Ready", "status": "True"}]});
    step(admin, "", "create node/node-1", json!({"status": status})).await;
    finds_every_fault(admin, &kubeconfig, false).await;
    crate::trace::follows_through_watches(&kubeconfig).await;
}
