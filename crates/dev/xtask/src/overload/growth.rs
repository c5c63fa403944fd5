//! How the CPU time of a request grows with its size.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::{JSON, Row, call};
use crate::plane::Plane;

const SIZES: [usize; 3] = [40, 400, 4000];
/// For ten times the input. Sorting and cold caches account for what is over ten; a quadratic step gives a hundred.
const MAX_GROWTH: f64 = 20.0;
const CORE: &str = "/api/v1/namespaces/default";
const WIDGETS: &str = "/apis/example.com/v1/namespaces/default/widgets";
const MERGE: &str = "application/merge-patch+json";
const STRATEGIC: &str = "application/strategic-merge-patch+json";
const APPLY: &str = "application/apply-patch+yaml";

/// An object of some size, in a collection. Its values differ with the word that it is given.
struct Shape {
    name: &'static str,
    collection: String,
    object: fn(usize, &str) -> Value,
}

pub(super) async fn measure(plane: &Plane) -> Result<Vec<Row>> {
    let definitions = "POST /apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    call(&plane.admin, definitions, JSON, &definition().to_string()).await?;

    let mut rows = Vec::new();
    for (number, shape) in shapes().iter().enumerate() {
        let collection = &shape.collection;
        let mut costs = Vec::new();
        for size in SIZES {
            let name = format!("shape-{number}-{size}");

            let object = |name: &str, word| {
                let mut object = (shape.object)(size, word);
                object["metadata"]["name"] = json!(name);
                object.to_string()
            };
            let new = object("new", "b");
            let changed = object(&name, "b");
            let target =
                |verb| format!("{verb} {collection}/{name}?fieldManager=second&dryRun=All");

            call(
                &plane.admin,
                &format!("PATCH {collection}/{name}?fieldManager=first"),
                APPLY,
                &object(&name, "a"),
            )
            .await?;

            let mut requests = vec![
                (
                    "create",
                    format!("POST {collection}?dryRun=All"),
                    JSON,
                    new.clone(),
                ),
                (
                    "create from YAML",
                    format!("POST {collection}?dryRun=All"),
                    "application/yaml",
                    format!("#\n{new}"),
                ),
                ("merge patch", target("PATCH"), MERGE, changed.clone()),
                (
                    "apply",
                    target("PATCH") + "&force=true",
                    APPLY,
                    changed.clone(),
                ),
            ];
            requests.extend(
                (collection != WIDGETS)
                    .then(|| ("strategic patch", target("PATCH"), STRATEGIC, changed)),
            );
            costs.push(costs_of(plane, requests).await?);
        }

        rows.extend(steepest(shape.name, &costs));
    }

    let mut costs = Vec::new();
    for size in SIZES {
        let operation = |n| json!({"op": "add", "path": format!("/data/new-{n}"), "value": "a"});
        let patch = each(size, operation).to_string();
        let maps = format!("{CORE}/configmaps");
        let joined = |count, word: &str| {
            (0..count)
                .map(|n| format!("{word}{n}"))
                .collect::<Vec<_>>()
                .join(",")
        };
        let list = |selector| format!("GET {CORE}/secrets?labelSelector={selector}");
        let requests = vec![
            (
                "JSON patch",
                format!("PATCH {maps}/shape-0-40?dryRun=All"),
                "application/json-patch+json",
                patch,
            ),
            (
                "selector requirements",
                list(joined(size / 10, "!a")),
                JSON,
                String::new(),
            ),
            (
                "selector values",
                list(format!("a+in+({})", joined(size, "a"))),
                JSON,
                String::new(),
            ),
        ];
        costs.push(costs_of(plane, requests).await?);
    }

    Ok(rows
        .into_iter()
        .chain(steepest("Operations", &costs))
        .collect())
}

type Costs = Vec<(&'static str, f64)>;

/// CPU microseconds for each, repeated until the clock's hundredths no longer matter.
async fn costs_of(
    plane: &Plane,
    requests: Vec<(&'static str, String, &str, String)>,
) -> Result<Costs> {
    let mut costs = Vec::new();
    for (verb, request, content_type, body) in requests {
        let before = plane.apiserver().cpu()?;
        let mut count = 0;
        while plane.apiserver().cpu()? - before < Duration::from_millis(120) {
            call(&plane.admin, &request, content_type, &body).await?;
            count += 1;
        }
        costs.push((
            verb,
            (plane.apiserver().cpu()? - before).as_secs_f64() * 1e6 / f64::from(count),
        ));
    }
    Ok(costs)
}

/// The worst step from one size to the next, and every other that misses the target.
fn steepest(name: &str, costs: &[Costs]) -> Vec<Row> {
    let steps = costs.windows(2).zip(SIZES).flat_map(|(pair, size)| {
        pair[0]
            .iter()
            .zip(&pair[1])
            .map(move |((verb, small), (_, large))| {
                let what = format!(
                    "{name}, {size} then {}: {verb} in {small:.0} us, then {large:.0} us",
                    10 * size
                );
                (what, large / small, MAX_GROWTH)
            })
    });

    let mut steps: Vec<_> = steps.collect();
    steps.sort_by(|a, b| b.1.total_cmp(&a.1));
    steps.truncate(
        steps
            .iter()
            .filter(|step| step.1 >= MAX_GROWTH)
            .count()
            .max(1),
    );
    steps
}

fn each(size: usize, item: impl Fn(usize) -> Value) -> Value {
    (1..=size).map(item).collect()
}

fn keys(size: usize, word: &str) -> Value {
    (0..size).map(|n| (format!("key-{n}"), word)).collect()
}

fn core(kind: &str, field: &str, content: Value) -> Value {
    json!({"apiVersion": "v1", "kind": kind, field: content})
}

fn deployment(pod: Value) -> Value {
    let labels = json!({"app": "web"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": spec})
}

fn container(field: &str, content: Value) -> Value {
    json!({"containers": [{"name": "web", "image": "web", field: content}]})
}

fn shapes() -> Vec<Shape> {
    let shape = |name, collection: &str, object| Shape {
        name,
        collection: collection.into(),
        object,
    };
    let maps = &format!("{CORE}/configmaps");
    let deployments = "/apis/apps/v1/namespaces/default/deployments";
    vec![
        shape("Keys", maps, |size, word| {
            core("ConfigMap", "data", keys(size, word))
        }),
        shape("Labels", maps, |size, word| {
            core("ConfigMap", "metadata", json!({"labels": keys(size, word)}))
        }),
        shape("Finalizers", maps, |size, word| {
            core(
                "ConfigMap",
                "metadata",
                json!({"finalizers": each(size, |n| json!(format!("a.io/{word}{n}")))}),
            )
        }),
        shape("Owners", maps, |size, word| {
            let owner =
                |n| json!({"apiVersion": "v1", "kind": "A", "name": word, "uid": format!("{n}")});
            core(
                "ConfigMap",
                "metadata",
                json!({"ownerReferences": each(size, owner)}),
            )
        }),
        shape("Variables", deployments, |size, word| {
            deployment(container(
                "env",
                each(size, |n| json!({"name": format!("V{n}"), "value": word})),
            ))
        }),
        shape("Container ports", deployments, |size, word| {
            deployment(container(
                "ports",
                each(
                    size,
                    |n| json!({"containerPort": n, "name": format!("{word}{n}")}),
                ),
            ))
        }),
        shape("Containers", deployments, |size, word| {
            deployment(
                json!({"containers": each(size / 2, |n| json!({"name": format!("c{n}"), "image": word}))}),
            )
        }),
        shape("Volumes", deployments, |size, word| {
            let mount =
                |n| json!({"name": format!("v{n}"), "mountPath": format!("/{n}"), "subPath": word});
            let mut pod = container("volumeMounts", each(size, mount));
            pod["volumes"] = each(size, |n| json!({"name": format!("v{n}"), "emptyDir": {}}));
            deployment(pod)
        }),
        shape(
            "A Pod's tolerations",
            &format!("{CORE}/pods"),
            |size, word| {
                let mut pod = json!({"containers": [{"name": "web", "image": word}], "automountServiceAccountToken": false});
                let toleration = |key| json!({"key": key, "operator": "Exists"});
                let own =
                    ["not-ready", "unreachable"].map(|state| format!("node.kubernetes.io/{state}"));
                pod["tolerations"] = (0..size)
                    .map(|n| format!("k{n}"))
                    .chain(own)
                    .map(toleration)
                    .collect();
                core("Pod", "spec", pod)
            },
        ),
        shape(
            "Service ports",
            &format!("{CORE}/services"),
            |size, word| {
                let port = |n| json!({"port": n, "name": format!("{word}{n}")});
                core("Service", "spec", json!({"ports": each(size, port)}))
            },
        ),
        shape("Addresses", &format!("{CORE}/endpoints"), |size, word| {
            let address =
                |n| json!({"ip": format!("10.0.{}.{}", n / 256, n % 256), "hostname": word});
            core(
                "Endpoints",
                "subsets",
                json!([{"addresses": each(size, address), "ports": [{"port": 80}]}]),
            )
        }),
        shape(
            "Rules",
            "/apis/rbac.authorization.k8s.io/v1/clusterroles",
            |size, word| {
                let rule =
                    |n| json!({"apiGroups": [""], "resources": [format!("r{n}")], "verbs": [word]});
                json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "rules": each(size, rule)})
            },
        ),
        shape("Custom items under CEL", WIDGETS, |size, word| {
            let parts = each(size, |n| json!({"name": format!("p{n}"), "value": word}));
            let tags = each(size, |n| json!(format!("{word}{n}")));
            json!({"apiVersion": "example.com/v1", "kind": "Widget", "spec": {"parts": parts, "tags": tags}})
        }),
    ]
}

fn definition() -> Value {
    let text = json!({"type": "string", "maxLength": 20});
    let part = json!({"type": "object", "required": ["name"], "properties": {"name": text, "value": text},
        "x-kubernetes-validations": [{"rule": "self.name == oldSelf.name"}, {"rule": "self.value != ''"}]});
    let lists = json!({
        "parts": {"type": "array", "maxItems": 5000, "items": part,
            "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
        "tags": {"type": "array", "items": text, "x-kubernetes-list-type": "set"},
    });
    let schema =
        json!({"type": "object", "properties": {"spec": {"type": "object", "properties": lists}}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let names = json!({"plural": "widgets", "kind": "Widget"});
    json!({"metadata": {"name": "widgets.example.com"},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": names, "versions": [version]}})
}
