//! The rules for PersistentVolumeClaims.

use serde::Deserialize;
use skiff_meta::time::human_duration;
use skiff_runtime::{Resource, Selector};

use super::diagnosis::{Cause, Mends, Phase};
use super::facts::Lack;
use super::inquiry::Inquiry;
use super::model::{Object, Pod, items, quantity, text};
use super::workloads::SILENCE;
use crate::kinds::CLAIMS;

const VOLUMES: Resource = Resource::new("v1", "PersistentVolume", "persistentvolumes");
const CLASSES: Resource = Resource::new("storage.k8s.io/v1", "StorageClass", "storageclasses");

impl<'f> Inquiry<'f> {
    pub(super) fn claims_of(&mut self, pod: &Pod) {
        let namespace = &pod.metadata.namespace;
        for name in pod.claims() {
            match self.facts.get(&CLAIMS, namespace, &name) {
                Ok(claim) => self.examine(claim),
                Err(Lack::Unknown) => {}
                Err(Lack::Missing) => {
                    let detail =
                        format!("it mounts PersistentVolumeClaim {name}, which does not exist");
                    let cause = Phase::Scheduling.cause(
                        "ClaimMissing",
                        detail,
                        "create the claim, or correct claimName",
                    );
                    self.report_shared(format!("claim {namespace}/{name}"), || cause);
                }
            }
        }
    }

    pub(super) fn claim(&mut self, claim: &Object) {
        let (spec, volume) = (&claim["spec"], text(&claim["spec"]["volumeName"]));
        let cause = match text(&claim["status"]["phase"]) {
            "Bound" => return,
            "Lost" => {
                let detail =
                    format!("its PersistentVolume {volume} is gone, or bound to another claim");
                Phase::Scheduling.cause(
                    "ClaimLost",
                    detail,
                    "restore the volume, or delete the claim and create it again",
                )
            }
            _ if !volume.is_empty() || text(&spec["storageClassName"]).is_empty() => {
                self.unmatched(claim)
            }
            _ => match self.unprovisioned(claim) {
                Some(cause) => cause,
                None => return,
            },
        };
        self.report_shared(format!("{} {}", cause.reason, cause.fix), || cause);
    }

    fn unprovisioned(&mut self, claim: &Object) -> Option<Cause> {
        let name = text(&claim["spec"]["storageClassName"]);
        let class = match self.facts.get(&CLASSES, "", name) {
            Ok(class) => &class.value,
            Err(Lack::Unknown) => &serde_json::Value::Null,
            Err(Lack::Missing) => {
                let volumes = self.facts.list(&VOLUMES, "").unwrap_or_default();
                if volumes
                    .iter()
                    .any(|volume| volume["spec"]["storageClassName"] == name)
                {
                    return Some(self.unmatched(claim));
                }
                let fix = format!(
                    "create StorageClass {name}, or make the claim again with one that `kubectl get storageclass` lists"
                );
                let detail = format!("it asks for StorageClass {name}, which does not exist");
                return Some(Phase::Scheduling.cause("StorageClassMissing", detail, fix));
            }
        };
        if class["volumeBindingMode"] == "WaitForFirstConsumer"
            && claim
                .annotation("volume.kubernetes.io/selected-node")
                .is_empty()
        {
            if self.is_named() {
                let pods = self
                    .facts
                    .pods(&claim.metadata.namespace, "")
                    .map_or(&[][..], |pods| &pods.all);
                let users = pods.iter().filter(|pod| {
                    pod.is_active() && pod.claims().any(|it| *it == *claim.metadata.name)
                });
                users.for_each(|pod| self.pod(pod));
                self.note("gets its volume when a pod that mounts it is scheduled");
            }
            return None;
        }
        let provisioner = class["provisioner"]
            .as_str()
            .unwrap_or(claim.annotation("volume.kubernetes.io/storage-provisioner"));
        if provisioner == "kubernetes.io/no-provisioner" {
            return Some(self.unmatched(claim));
        }
        let fix = format!(
            "check that the provisioner {provisioner} of StorageClass {name} runs, and read its log"
        );
        let is_current = |message: &str| !message.contains(&format!("\"{name}\" not found"));
        let mut warnings = self.facts.warnings(&claim.metadata).iter();
        if let Some(event) = warnings
            .find(|event| event.reason == "ProvisioningFailed" && is_current(&event.message))
        {
            return Some(
                Phase::Scheduling
                    .cause("ProvisioningFailed", &event.message, fix)
                    .mends(Mends::Unlikely),
            );
        }
        let waited = self.age(claim.metadata.creation_timestamp);
        let detail = format!(
            "it has waited {} for the provisioner {provisioner} to make a volume",
            human_duration(waited)
        );
        Some(match waited < SILENCE {
            true => Phase::Scheduling.underway("Provisioning", detail),
            false => Phase::Scheduling
                .cause("NotProvisioned", detail, fix)
                .mends(Mends::Maybe),
        })
    }

    /// A claim that only an existing volume can serve.
    fn unmatched(&self, claim: &Object) -> Cause {
        let (spec, named) = (&claim["spec"], text(&claim["spec"]["volumeName"]));
        let volumes = self.facts.list(&VOLUMES, "").unwrap_or_default().iter();
        let volumes = volumes.filter(|volume| named.is_empty() || *volume.metadata.name == *named);
        let size = text(&spec["resources"]["requests"]["storage"]);
        let nearest = volumes
            .map(|volume| (volume, misses(claim, volume)))
            .min_by_key(|(_, misses)| misses.len());
        let miss = match nearest {
            Some((_, misses)) if misses.is_empty() => {
                return self.silence(
                    Phase::Controller,
                    "kube-controller-manager",
                    claim.changed(),
                    "bound it",
                );
            }
            Some((volume, misses)) => format!(
                "; nearest miss: {} {}",
                volume.label(),
                misses.join(" and ")
            ),
            None => String::new(),
        };
        let (lack, fix) = match text(&spec["storageClassName"]) {
            _ if !named.is_empty() => (
                format!("it names PersistentVolume {named}, which is missing or does not fit"),
                "create or free that volume",
            ),
            "" => (
                format!("it has no StorageClass, and no free volume fits its {size}"),
                "create a PersistentVolume, or a default StorageClass",
            ),
            class => (
                format!("no free volume of class {class} fits its {size}"),
                "create a PersistentVolume that fits",
            ),
        };
        Phase::Scheduling
            .cause("NoMatchingVolume", lack + &miss, fix)
            .mends(Mends::Unlikely)
    }
}

fn misses(claim: &Object, volume: &Object) -> Vec<String> {
    let wanted = &claim["spec"];
    let offered = &volume["spec"];
    let holder = &offered["claimRef"];
    let size = &offered["capacity"]["storage"];
    let is_ours = holder["name"] == *claim.metadata.name
        && holder
            .get("uid")
            .is_none_or(|uid| *uid == *claim.metadata.uid);
    let mode = items(&wanted["accessModes"])
        .iter()
        .find(|mode| !items(&offered["accessModes"]).contains(mode));
    let selector = Selector::deserialize(&wanted["selector"])
        .ok()
        .and_then(|selector| selector.0);
    let class = text(&offered["storageClassName"]);
    [
        (!holder.is_null() && !is_ours)
            .then(|| format!("is held for claim {}", text(&holder["name"]))),
        (class != text(&wanted["storageClassName"])).then(|| format!("is of class {class:?}")),
        (quantity(size) < quantity(&wanted["resources"]["requests"]["storage"]))
            .then(|| format!("has only {}", text(size))),
        mode.map(|mode| format!("lacks {}", text(mode))),
        (offered["volumeMode"] != wanted["volumeMode"])
            .then(|| format!("has volumeMode {}", text(&offered["volumeMode"]))),
        selector
            .filter(|it| !it.matches(|key| volume.metadata.labels.get(key)))
            .map(|it| format!("lacks the labels {it}")),
    ]
    .into_iter()
    .flatten()
    .collect()
}
