//! The rules for PersistentVolumeClaims, their volumes and their attachments.

use serde_json::Value;
use skiff_meta::Quantity;
use skiff_meta::time::human_duration;
use skiff_rules::volumes::{ClaimRef, Mismatch, Storage};
use skiff_runtime::Selector;
use skiff_runtime::resources::{PERSISTENT_VOLUMES, STORAGE_CLASSES};

use super::advice::Origin;
use super::analyzer::{Analyzer, FindingCount};
use super::cache::ReadError;
use super::components::GRACE_SECONDS;
use super::diagnosis::{Cause, Phase, Recovery};
use super::links::Reference;
use super::model::{Object, Pod, items, quantity, text};
use crate::kinds::PERSISTENT_VOLUME_CLAIMS;

impl<'f> Analyzer<'f> {
    pub(super) fn claims_of(&mut self, pod: &'f Pod) {
        let namespace = &pod.metadata.namespace;
        for name in pod.claims() {
            match self.cache.get(&PERSISTENT_VOLUME_CLAIMS, namespace, &name) {
                Ok(claim) => self.examine(claim),
                Err(ReadError::Unknown) => {}
                Err(ReadError::NotFound) => {
                    let detail =
                        format!("it mounts PersistentVolumeClaim {name}, which does not exist");
                    let cause = Phase::Scheduling.cause("ClaimMissing", detail, "create the claim");
                    let cause = cause.shared_as(format!("{namespace}/{name}"));

                    // Unless the claim is an ephemeral volume's, there may be a better name for it.
                    let mut named = self.missing_objects(Origin::Pod(pod)).into_iter();
                    let better = named.find(|it| it.key == cause.key);
                    self.report(better.unwrap_or(cause));
                }
            }
        }
    }

    pub(super) fn claim(&mut self, claim: &Object) {
        let spec = &claim["spec"];
        let volume = text(&spec["volumeName"]);

        let cause = match text(&claim["status"]["phase"]) {
            "Bound" => return self.bound_claim(claim),
            _ if self.lacks_source(claim) => return,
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

    fn bound_claim(&mut self, claim: &Object) {
        self.simulated_volume(claim);
        if self.conditions(claim, &[&claim["status"]], FindingCount::default()) {
            return;
        }

        let wanted = &claim["spec"]["resources"]["requests"]["storage"];
        let size = &claim["status"]["capacity"]["storage"];
        if quantity(size).is_some_and(|size| Some(size) < quantity(wanted)) {
            let detail = format!("it asks for {} and has {}", text(wanted), text(size));
            let fix =
                "restart its pod if the driver resizes only offline, or read the driver's log";
            let recovery = if self.age(claim.changed()) < 120 {
                Recovery::Underway
            } else {
                Recovery::Maybe
            };
            self.report(
                Phase::Controller
                    .cause("NotResized", detail, fix)
                    .with_recovery(recovery),
            );
        }
    }

    /// Reports it if what the claim is to be filled from is missing.
    fn lacks_source(&mut self, claim: &Object) -> bool {
        let sources = Reference::within(claim, "spec.dataSourceRef", "");
        !sources.iter().all(|source| self.require(claim, source))
    }

    pub(super) fn volume(&mut self, volume: &Object) {
        let holder = &volume["spec"]["claimRef"];
        let claim = format!("{}/{}", text(&holder["namespace"]), text(&holder["name"]));
        match text(&volume["status"]["phase"]) {
            "Failed" => {
                let detail = format!(
                    "it could not be reclaimed: {}",
                    text(&volume["status"]["message"])
                );
                self.report(Phase::Deletion.cause(
                    "ReclaimFailed",
                    detail,
                    "clean up its storage, and delete it",
                ));
            }
            "Released" => {
                let detail = format!("its claim {claim} is gone, and no other can have it");
                let fix = "remove spec.claimRef to offer it again with its data, or delete it";
                self.report_if_named(Phase::Controller.cause("Released", detail, fix));
            }
            _ => {}
        }
    }

    pub(super) fn attachment(&mut self, attachment: &Object) {
        let status = &attachment["status"];
        if status["attached"] == true {
            return;
        }

        let attacher = text(&attachment["spec"]["attacher"]);
        let error = status["attachError"]["message"].as_str();
        let is_young = error.is_none() && self.age(attachment.metadata.creation_timestamp) < 60;
        let detail = format!(
            "{attacher} has not attached it: {}",
            error.unwrap_or_default()
        );
        let cause = Phase::Kubelet.cause(
            "FailedAttachVolume",
            detail,
            format!("read the log of the attacher of {attacher}"),
        );
        self.report(cause.with_recovery(if is_young {
            Recovery::Underway
        } else {
            Recovery::Maybe
        }));
    }

    fn unprovisioned(&mut self, claim: &Object) -> Option<Cause> {
        let name = text(&claim["spec"]["storageClassName"]);
        let class = match self.cache.get(&STORAGE_CLASSES, "", name) {
            Ok(class) => &class.value,
            Err(ReadError::Unknown) => &Value::Null,
            Err(ReadError::NotFound) => {
                let volumes = self.cache.list(&PERSISTENT_VOLUMES, "").unwrap_or_default();
                if volumes
                    .iter()
                    .any(|volume| volume["spec"]["storageClassName"] == name)
                {
                    return Some(self.unmatched(claim));
                }

                let fix = match self.meant_name(&STORAGE_CLASSES, "", name) {
                    Some(right) => format!("make the claim again with the class {right}"),
                    None => {
                        self.suggest_profile("placeholders", "the common storage classes");
                        format!(
                            "make the claim again with a class that `kubectl get storageclass` lists, \
                             or create StorageClass {name}"
                        )
                    }
                };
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
                    .cache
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

        let mut warnings = self.cache.warnings(&claim.metadata).iter();
        if let Some(event) = warnings
            .find(|event| event.reason == "ProvisioningFailed" && is_current(&event.message))
        {
            return Some(
                Phase::Scheduling
                    .cause("ProvisioningFailed", &event.message, fix)
                    .with_recovery(Recovery::Unlikely),
            );
        }

        let waited = self.age(claim.metadata.creation_timestamp);
        let detail = format!(
            "it has waited {} for the provisioner {provisioner} to make a volume",
            human_duration(waited)
        );

        if waited >= GRACE_SECONDS {
            self.suggest_profile("placeholders", "other provisioners");
        }
        Some(match waited < GRACE_SECONDS {
            true => Phase::Scheduling.underway("Provisioning", detail),
            false => Phase::Scheduling
                .cause("NotProvisioned", detail, fix)
                .with_recovery(Recovery::Maybe),
        })
    }

    /// A claim that only an existing volume can serve.
    fn unmatched(&self, claim: &Object) -> Cause {
        let (spec, named) = (&claim["spec"], text(&claim["spec"]["volumeName"]));
        let volumes = self
            .cache
            .list(&PERSISTENT_VOLUMES, "")
            .unwrap_or_default()
            .iter();
        let volumes = volumes.filter(|volume| named.is_empty() || *volume.metadata.name == *named);

        let size = text(&spec["resources"]["requests"]["storage"]);
        let nearest = volumes
            .map(|volume| (volume, misses(claim, volume)))
            .min_by_key(|(_, misses)| misses.len());
        let miss = match nearest {
            Some((_, misses)) if misses.is_empty() => {
                return self.inactive_component(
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

        let (error, fix) = match text(&spec["storageClassName"]) {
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
            .cause("NoMatchingVolume", error + &miss, fix)
            .with_recovery(Recovery::Unlikely)
    }
}

/// Each reason why the volume does not suit the claim, in words that follow the volume's name.
fn misses(claim: &Object, volume: &Object) -> Vec<String> {
    let mut misses = Vec::new();

    let holder = &volume["spec"]["claimRef"];
    let reference = ClaimRef {
        namespace: text(&holder["namespace"]),
        name: text(&holder["name"]),
        uid: text(&holder["uid"]),
    };

    let meta = &claim.metadata;
    if !holder.is_null() && !reference.refers_to(&meta.namespace, &meta.name, &meta.uid) {
        misses.push(format!("is held for claim {}", reference.name));
    }

    let capacity = &volume["spec"]["capacity"]["storage"];
    let wanted = storage(claim, &claim["spec"]["resources"]["requests"]["storage"]);
    let offered = storage(volume, capacity);
    let mut mismatches: Vec<_> = wanted.mismatches(&offered).collect();
    mismatches.sort_by_key(|mismatch| {
        (
            *mismatch != Mismatch::Class,
            *mismatch == Mismatch::VolumeMode,
        )
    });

    misses.extend(mismatches.into_iter().map(|mismatch| match mismatch {
        Mismatch::Class => format!("is of class {:?}", offered.class),
        Mismatch::Deleting => "is being deleted".into(),
        Mismatch::TooSmall => format!("has only {}", text(capacity)),
        Mismatch::AttributesClass => format!(
            "has volumeAttributesClassName {:?}",
            offered.attributes_class
        ),
        Mismatch::AccessMode => format!(
            "lacks {}",
            wanted.missing_access_mode(&offered).map_or("", text)
        ),
        Mismatch::VolumeMode => format!("has volumeMode {}", offered.volume_mode),
    }));

    if let Ok(Selector(Some(selector))) =
        skiff_runtime::from_serde::<Selector>(&claim["spec"]["selector"])
        && !selector.matches(|key| volume.metadata.labels.get(key))
    {
        misses.push(format!("lacks the labels {selector}"));
    }
    misses
}

/// Of a claim or a volume.
fn storage<'a>(object: &'a Object, size: &Value) -> Storage<'a, Value> {
    let spec = &object["spec"];
    let annotated =
        object["metadata"]["annotations"].get("volume.beta.kubernetes.io/storage-class");
    Storage {
        class: text(annotated.unwrap_or(&spec["storageClassName"])),
        attributes_class: text(&spec["volumeAttributesClassName"]),
        volume_mode: text(&spec["volumeMode"]),
        access_modes: items(&spec["accessModes"]),
        bytes: quantity(size).map_or(0, Quantity::whole),
        is_deleting: object.metadata.is_deleting(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_volume_misses_for_each_reason_that_the_binder_has() {
        let claim = json!({"metadata": {"namespace": "a", "name": "data"}, "spec": {}});
        let claim = Object::new(&PERSISTENT_VOLUME_CLAIMS, claim);
        let deleting = json!({"deletionTimestamp": "2025-01-01T00:00:00Z"});
        let of_class = json!({"annotations": {"volume.beta.kubernetes.io/storage-class": "slow"}});
        let held = |namespace| json!({"claimRef": {"namespace": namespace, "name": "data"}});

        for (metadata, spec, expected) in [
            (json!({}), held("a"), ""),
            (json!({}), held("b"), "is held for claim data"),
            (deleting, json!({}), "is being deleted"),
            (of_class, json!({}), r#"is of class "slow""#),
            (
                json!({}),
                json!({"volumeAttributesClassName": "gold"}),
                r#"has volumeAttributesClassName "gold""#,
            ),
        ] {
            let volume = json!({"metadata": metadata, "spec": spec});
            let volume = Object::new(&PERSISTENT_VOLUMES, volume);
            assert_eq!(misses(&claim, &volume).join(" and "), expected);
        }
    }
}
