//! Checks that what a pod spec names is there now, whatever a kubelet or a controller last said.

use serde_json::Value;
use skiff_runtime::Resource;
use skiff_runtime::resources::{CONFIG_MAPS, SECRETS};

use super::advice::{Origin, meant};
use super::analyzer::Analyzer;
use super::cache::ReadError;
use super::diagnosis::{Cause, Phase};
use super::links::Reference;
use super::model::{Object, Pod, items, text};
use super::paths::rename;

/// What a pod spec names besides ConfigMaps and Secrets, and where a pod stops without it.
#[rustfmt::skip]
const NAMED: [(&str, &str, Phase); 7] = [
    ("serviceAccountName", "ServiceAccount", Phase::Admission),
    ("priorityClassName", "PriorityClass.scheduling.k8s.io", Phase::Admission),
    ("runtimeClassName", "RuntimeClass.node.k8s.io", Phase::Admission),
    ("volumes[].persistentVolumeClaim.claimName", "PersistentVolumeClaim", Phase::Scheduling),
    ("resourceClaims[].resourceClaimName", "ResourceClaim.resource.k8s.io", Phase::Scheduling),
    ("resourceClaims[].resourceClaimTemplateName", "ResourceClaimTemplate.resource.k8s.io", Phase::Scheduling),
    ("volumes[].csi.nodePublishSecretRef", "Secret", Phase::Kubelet),
];

/// A ConfigMap or a Secret that a pod cannot start without.
struct Source<'p> {
    resource: Resource,
    name: &'p str,
    keys: Vec<&'p str>,
    /// `volume` or `container`, and its name.
    user: (&'static str, &'p str),
}

impl<'f> Analyzer<'f> {
    /// For a pod that is stuck before its containers.
    pub(super) fn references(&mut self, pod: &'f Pod) {
        for cause in self.missing_sources(Origin::Pod(pod), Some(pod)) {
            self.report(cause);
        }
    }

    /// For a workload whose pods show no fault: the next pod may still be unable to start.
    pub(super) fn template(&mut self, workload: &'f Object) {
        let spec = &workload["spec"];
        let is_idle = spec["replicas"] == 0
            || spec["suspend"] == true
            || workload["status"]["desiredNumberScheduled"] == 0;

        for mut cause in self.dangling_names(Origin::Workload(workload)) {
            cause.detail += ", so no new pod can start";
            match is_idle {
                true => self.report_if_named(cause),
                false => self.report(cause),
            }
        }
    }

    /// For a pod that runs without an owner.
    pub(super) fn running_pod(&mut self, pod: &'f Pod) {
        // A pod that runs is past admission and scheduling.
        let matters =
            |it: &Cause| it.phase == Phase::Kubelet || it.reason == "ServiceAccountMissing";
        for cause in self
            .dangling_names(Origin::Pod(pod))
            .into_iter()
            .filter(matters)
        {
            self.report_if_named(cause);
        }
    }

    fn dangling_names(&mut self, origin: Origin<'f>) -> Vec<Cause> {
        let namespace = &origin.metadata().namespace;
        for secret in items(&origin.spec()["imagePullSecrets"]) {
            let name = text(&secret["name"]);
            if self.cache.find(&SECRETS, namespace, name).err() == Some(ReadError::NotFound) {
                self.note(format!(
                    "names the pull Secret {name}, which does not exist"
                ));
            }
        }

        let mut causes = self.missing_objects(origin);
        causes.extend(self.missing_sources(origin, None));
        causes
    }

    /// Accounts, classes and claims.
    pub(super) fn missing_objects(&mut self, origin: Origin<'f>) -> Vec<Cause> {
        let cache = self.cache;
        let mut causes = Vec::new();
        for (path, kind, phase) in NAMED {
            let all = Reference::all(origin.spec(), path, kind, &origin.metadata().namespace);
            for reference in all.iter().filter(|it| !is_made_for_it(origin, it)) {
                let field = path.rsplit('.').next().unwrap_or(path);
                let correct = |words: &str, right: &str| {
                    let is_place = |pointer: &str| pointer.contains(field);
                    origin.advise(cache, words, &|spec| {
                        rename(spec, &is_place, reference.name, right)
                    })
                };
                causes.extend(
                    self.missing(phase, reference, "the pods need", &correct)
                        .ok()
                        .flatten(),
                );
            }
        }
        causes
    }

    fn missing_sources(&mut self, origin: Origin<'f>, stuck: Option<&Pod>) -> Vec<Cause> {
        let mut causes: Vec<Cause> = Vec::new();
        for mut source in required(origin.spec()) {
            // A Secret's data is fetched only for a pod that is stuck.
            if stuck.is_none() && source.resource == SECRETS {
                source.keys.clear();
            }

            let cause = self.missing_source(origin, stuck, &source);
            causes.extend(cause.filter(|new| causes.iter().all(|it| it.key != new.key)));
        }
        causes
    }

    /// The cause, if the object or one of its keys is missing.
    fn missing_source(
        &mut self,
        origin: Origin,
        stuck: Option<&Pod>,
        source: &Source,
    ) -> Option<Cause> {
        let Source {
            resource,
            name,
            keys,
            ..
        } = source;
        let cache = self.cache;
        let namespace = &*origin.metadata().namespace;
        let kind = &resource.kind;

        let read = match keys.is_empty() {
            true => cache.find(resource, namespace, name),
            false => cache.get(resource, namespace, name),
        };

        // Where the object may not be read, the kubelet has often said what it lacks.
        let kubelet_says = |words: String| {
            stuck.is_some_and(|pod| {
                let waits = pod.containers().filter_map(|it| it.state.waiting.as_ref());
                let warnings = cache.warnings(&pod.metadata).iter();
                let mounts = warnings.filter(|it| it.reason == "FailedMount");
                let mut said = waits
                    .map(|it| &it.message)
                    .chain(mounts.map(|it| &it.message));
                said.any(|said| said.contains(&words))
            })
        };
        let lacks = |key: &&str| match read {
            Ok(found) => found["data"]
                .get(key)
                .or(found["binaryData"].get(key))
                .is_none(),
            Err(_) => {
                kubelet_says(format!("key {key} in {kind} {namespace}/{name}"))
                    || kubelet_says(format!(" key: {key}"))
            }
        };

        let not_found = format!("{} \"{name}\" not found", kind.to_lowercase());
        let cause = match read {
            Err(error) if error == ReadError::NotFound || kubelet_says(not_found) => {
                self.absent_source(origin, source)
            }
            _ => {
                read.into_iter().for_each(|found| self.note_stand_in(found));
                let key = keys.iter().copied().find(lacks)?;
                self.absent_key(origin, source, key, read.ok())
            }
        };
        Some(cause.shared_as(format!("{namespace}/{name}")))
    }

    fn absent_source(&mut self, origin: Origin, source: &Source) -> Cause {
        let Source {
            resource,
            name,
            user: (role, user),
            ..
        } = source;
        let namespace = &*origin.metadata().namespace;
        let kind = &resource.kind;
        let lower = kind.to_lowercase();

        let fix = if let Some(right) = self.meant_name(resource, namespace, name) {
            let is_place = |pointer: &str| {
                let pointer = pointer.to_lowercase();
                pointer.contains(&format!("/{lower}")) && pointer.ends_with("name")
            };
            let words = format!("correct the name to {right}");
            origin.advise(self.cache, &words, &|spec| {
                rename(spec, &is_place, name, right)
            })
        } else {
            self.suggest_profile(
                "placeholders",
                "a Secret or ConfigMap that a simulated Job or operator would have made",
            );
            let generic = if *resource == SECRETS { " generic" } else { "" };
            format!(
                "correct the name, or create it: kubectl create {lower}{generic} {name} -n {namespace} --from-file=..."
            )
        };

        let detail = format!("{role} {user} needs {kind} {name}, which does not exist");
        Phase::Kubelet.cause(&format!("{kind}Missing"), detail, fix)
    }

    fn absent_key(
        &self,
        origin: Origin,
        source: &Source,
        key: &str,
        found: Option<&Object>,
    ) -> Cause {
        let Source {
            resource,
            name,
            user: (role, user),
            ..
        } = source;
        let kind = &resource.kind;
        let lower = kind.to_lowercase();

        let data = found.and_then(|found| found["data"].as_object());
        let fix = if let Some(right) = meant(key, data.into_iter().flatten().map(|(key, _)| &**key))
        {
            let is_place = |pointer: &str| {
                pointer.to_lowercase().contains(&format!("/{lower}")) && pointer.ends_with("/key")
            };
            let words = format!("correct the key to {right}");
            origin.advise(self.cache, &words, &|spec| {
                rename(spec, &is_place, key, right)
            })
        } else {
            let namespace = &origin.metadata().namespace;
            format!("correct the key, or add it: kubectl edit {lower}/{name} -n {namespace}")
        };

        let detail = format!("{role} {user} needs the key {key}, which {kind} {name} lacks");
        Phase::Kubelet.cause(&format!("{kind}KeyMissing"), detail, fix)
    }
}

/// Whether a controller makes the object, or puts another in its place.
fn is_made_for_it(origin: Origin, reference: &Reference) -> bool {
    match (reference.kind, origin) {
        ("ServiceAccount", _) => reference.name == "default",
        ("PersistentVolumeClaim", Origin::Workload(set)) => {
            let name = reference
                .pointer
                .replace("persistentVolumeClaim/claimName", "name");
            let mut templates = items(&set["spec"]["volumeClaimTemplates"]).iter();
            templates.any(|it| origin.spec().pointer(&name) == Some(&it["metadata"]["name"]))
        }
        _ => false,
    }
}

fn required(spec: &Value) -> Vec<Source<'_>> {
    let containers = || {
        items(&spec["initContainers"])
            .iter()
            .chain(items(&spec["containers"]))
    };
    let mounts = || containers().flat_map(|container| items(&container["volumeMounts"]));
    let mut sources: Vec<(Resource, &Value, _)> = Vec::new();

    // A kubelet leaves a volume alone that no container mounts.
    let mounted = items(&spec["volumes"])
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

    for container in containers() {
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
            Some(Source {
                resource,
                name,
                keys,
                user,
            })
        })
        .collect()
}
