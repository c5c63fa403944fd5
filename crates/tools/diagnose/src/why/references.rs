//! Checks that the ConfigMaps and Secrets which a pod needs are there now, whatever its kubelet
//! last said.

use serde_json::Value;
use skiff_runtime::Resource;
use skiff_runtime::resources::{CONFIG_MAPS, SECRETS};

use super::analyzer::Analyzer;
use super::cache::ReadError;
use super::diagnosis::{Cause, Phase};
use super::model::{Pod, items, text};

struct Reference<'p> {
    resource: Resource,
    name: &'p str,
    keys: Vec<&'p str>,
    /// `volume` or `container`, and its name.
    user: (&'static str, &'p str),
}

impl Analyzer<'_> {
    pub(super) fn references(&mut self, pod: &Pod) {
        let mut reported = Vec::new();
        for reference in required(pod) {
            let name = reference.name;
            let Some(cause) = self.broken_reference(pod, reference) else {
                continue;
            };

            let key = format!("{} {}/{name}", cause.reason, pod.metadata.namespace);
            if !reported.contains(&key) {
                reported.push(key.clone());
                self.report_shared(key, || cause);
            }
        }
    }

    /// The cause, if the object or one of its keys is missing.
    fn broken_reference(&self, pod: &Pod, reference: Reference) -> Option<Cause> {
        let Reference {
            resource,
            name,
            keys,
            user: (role, user),
        } = reference;
        let cache = self.cache;
        let namespace = &*pod.metadata.namespace;
        let kind = &resource.kind;
        let lower = resource.kind.to_lowercase();

        // Where the object may not be read, the kubelet has often said what it lacks.
        let kubelet_says = |words: &[String]| {
            let waits = pod
                .containers()
                .filter_map(|it| it.state.waiting.as_ref())
                .map(|it| &it.message);
            let mounts = cache
                .warnings(&pod.metadata)
                .iter()
                .filter(|it| it.reason == "FailedMount");
            waits
                .chain(mounts.map(|it| &it.message))
                .any(|said| words.iter().any(|words| said.contains(words)))
        };

        let read = if keys.is_empty() {
            cache.find(&resource, namespace, name)
        } else {
            cache.get(&resource, namespace, name)
        };
        let lacks = |key: &&str| match read {
            Ok(found) => found["data"]
                .get(key)
                .or(found["binaryData"].get(key))
                .is_none(),
            Err(_) => kubelet_says(&[
                format!("key {key} in {kind} {namespace}/{name}"),
                format!(" key: {key}"),
            ]),
        };

        let is_missing = read.is_err_and(|error| {
            error == ReadError::NotFound || kubelet_says(&[format!("{lower} \"{name}\" not found")])
        });

        Some(if is_missing {
            let generic = if resource == SECRETS { " generic" } else { "" };
            let fix = format!(
                "correct the name, or create it: kubectl create {lower}{generic} {name} -n {namespace} --from-file=..."
            );
            Phase::Kubelet.cause(
                &format!("{kind}Missing"),
                format!("{role} {user} needs {kind} {name}, which does not exist"),
                fix,
            )
        } else if let Some(key) = keys.iter().copied().find(lacks) {
            let fix =
                format!("correct the key, or add it: kubectl edit {lower}/{name} -n {namespace}");
            Phase::Kubelet.cause(
                &format!("{kind}KeyMissing"),
                format!("{role} {user} needs the key {key}, which {kind} {name} lacks"),
                fix,
            )
        } else {
            return None;
        })
    }
}

fn required(pod: &Pod) -> Vec<Reference<'_>> {
    let mut sources: Vec<(Resource, &Value, _)> = Vec::new();
    let mounts = || {
        pod.container_specs()
            .flat_map(|container| items(&container["volumeMounts"]))
    };

    // A kubelet leaves a volume alone that no container mounts.
    let mounted = items(&pod.spec()["volumes"])
        .iter()
        .filter(|it| mounts().any(|mount| mount["name"] == it["name"]));
    for volume in mounted {
        let holders = [volume]
            .into_iter()
            .chain(items(&volume["projected"]["sources"]));
        for holder in holders {
            let user = ("volume", text(&volume["name"]));
            sources.extend([
                (CONFIG_MAPS, &holder["configMap"], user),
                (SECRETS, &holder["secret"], user),
            ]);
        }
    }

    for container in pod.container_specs() {
        let user = ("container", text(&container["name"]));
        for from in items(&container["envFrom"]) {
            sources.extend([
                (CONFIG_MAPS, &from["configMapRef"], user),
                (SECRETS, &from["secretRef"], user),
            ]);
        }

        let value_sources = items(&container["env"])
            .iter()
            .map(|variable| &variable["valueFrom"]);
        for from in value_sources {
            sources.extend([
                (CONFIG_MAPS, &from["configMapKeyRef"], user),
                (SECRETS, &from["secretKeyRef"], user),
            ]);
        }
    }

    let needed = sources
        .into_iter()
        .filter(|(_, source, _)| source["optional"] != true);
    needed
        .filter_map(|(resource, source, user)| {
            let name = source["name"].as_str().or(source["secretName"].as_str())?;
            let keys = [source]
                .into_iter()
                .chain(items(&source["items"]))
                .filter_map(|it| it["key"].as_str())
                .collect();
            Some(Reference {
                resource,
                name,
                keys,
                user,
            })
        })
        .collect()
}
