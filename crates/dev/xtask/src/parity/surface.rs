//! Compares what two new servers publish: discovery, OpenAPI, and the objects that a cluster begins with.

use std::collections::BTreeSet;

use anyhow::Result;
use skiff_value::{Map, Value};

use super::server::Server;

const FIRST_OBJECTS: [&str; 8] = [
    "/apis/apiregistration.k8s.io/v1/apiservices",
    "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas",
    "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations",
    "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
    "/apis/rbac.authorization.k8s.io/v1/clusterroles",
    "/apis/rbac.authorization.k8s.io/v1/rolebindings",
    "/apis/rbac.authorization.k8s.io/v1/roles",
    "/apis/scheduling.k8s.io/v1/priorityclasses",
];

/// Prose, what each server chooses, and what `docs/reference/differences.md` lists.
const IGNORED: [&str; 11] = [
    "creationTimestamp",
    "description",
    "generation",
    "lastTransitionTime",
    "managedFields",
    "message",
    "resourceVersion",
    "serverAddressByClientCIDRs",
    "storageVersionHash",
    "uid",
    "x-kubernetes-unions",
];

/// Where Kubernetes' OpenAPI has markers that are accidents of its generator.
const IGNORED_PATHS: [&str; 11] = [
    ".DeleteOptions x-kubernetes-group-version-kind",
    ".Status x-kubernetes-group-version-kind",
    ".PersistentVolumeClaim x-kubernetes-group-version-kind",
    " allocatedResourceStatuses x-kubernetes-map-type",
    " caBundle x-kubernetes-list-type",
    " certificate x-kubernetes-list-type",
    " details x-kubernetes-list-type",
    " request x-kubernetes-list-type",
    ".IngressRule properties http",
    " reinvocationPolicy enum",
    " scope enum",
];

/// How many documents were compared, and a line for each difference.
pub(super) async fn compare(servers: &[Server; 2]) -> Result<(usize, Vec<String>)> {
    let both = async |url: &str| -> Result<[Value; 2]> {
        let [real, ours] = servers
            .each_ref()
            .map(|it| it.call("GET", url, &Value::Null));
        let (real, ours) = tokio::try_join!(real, ours)?;
        Ok([real.1, ours.1])
    };

    let groups = both("/apis").await?;
    let mut documents = vec![("/apis".to_owned(), groups.clone())];
    for root in roots(&groups[0]) {
        let resources = both(&root).await?.map(|list| by_name(&list["resources"]));
        documents.push((root.clone(), resources));

        let url = format!("/openapi/v3{root}");
        let [real, ours] = both(&url)
            .await?
            .map(|it| it["components"]["schemas"].clone());
        documents.push((url, shared_types([real, ours])));
    }
    for url in FIRST_OBJECTS {
        documents.push((
            url.into(),
            both(url).await?.map(|list| by_name(&list["items"])),
        ));
    }

    let mut lines = Vec::new();
    for (url, [real, ours]) in &documents {
        differences(real, ours, url, &mut lines);
    }
    Ok((documents.len(), lines))
}

/// Such as `/apis/apps/v1`.
fn roots(groups: &Value) -> Vec<String> {
    let versions = items(&groups["groups"]).flat_map(|group| items(&group["versions"]));
    let roots = versions.filter_map(|version| version["groupVersion"].as_str());
    let roots = roots.map(|version| format!("/apis/{version}"));
    roots.chain(["/api/v1".into()]).collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Without the roles of skiff's own components.
fn by_name(list: &Value) -> Value {
    let name = |item: &Value| {
        let metadata = item.get("metadata").unwrap_or(item);
        let text = |field| metadata[field].as_str().unwrap_or_default();
        format!("{}/{}", text("namespace"), text("name"))
    };
    let named = items(list).map(|item| (name(item).into(), item.clone()));
    let named: Map = named
        .filter(|(name, _): &(skiff_value::Text, _)| !name.contains("/skiff:"))
        .collect();
    named.into()
}

/// A missing type that matters shows in the type that refers to it. The others belong to paths that skiff leaves out.
fn shared_types([mut real, ours]: [Value; 2]) -> [Value; 2] {
    if let Some(schemas) = real.as_object_mut() {
        schemas.retain(|name, _| !name.contains(".apimachinery.") || ours.get(name).is_some());
    }
    [real, ours]
}

fn differences(real: &Value, ours: &Value, path: &str, lines: &mut Vec<String>) {
    match (real, ours) {
        _ if IGNORED_PATHS.iter().any(|end| path.ends_with(end)) => {}
        // A reference is wrapped if it has a description, which a field that the newest release dropped lacks here.
        _ if ours.get("$ref").is_some() && real["allOf"][0] == *ours => {}
        (Value::Object(a), Value::Object(b)) => {
            let keys: BTreeSet<_> = a.keys().chain(b.keys()).collect();
            for key in keys
                .into_iter()
                .filter(|key| !IGNORED.contains(&key.as_str()))
            {
                differences(&real[key], &ours[key], &format!("{path} {key}"), lines);
            }
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            for (index, (real, ours)) in a.iter().zip(b).enumerate() {
                differences(real, ours, &format!("{path}[{index}]"), lines);
            }
        }
        _ if real == ours => {}
        _ => lines.push(format!(
            "{path}: Kubernetes {:.200} | skiff {:.200}",
            real.to_string(),
            ours.to_string()
        )),
    }
}
