//! Validates a pod's volumes, and the sources that only pods have.

use std::collections::{HashMap, HashSet};

use skiff_meta::names;
use skiff_release::Release;

use super::common::Allowances;
use super::environment::{
    FILE_FIELDS, validate_divisor, validate_field_reference, validate_resource_reference,
};
use super::{changes, projection};
use crate::Cursor;
use crate::engine::metadata::{validate_annotations, validate_labels};
use crate::storage::{paths, source, validate_claim_spec};

/// Of several sources, the first in this order counts.
const SOURCES: &[&str] = &[
    "emptyDir",
    "hostPath",
    "gitRepo",
    "gcePersistentDisk",
    "awsElasticBlockStore",
    "secret",
    "nfs",
    "iscsi",
    "glusterfs",
    "flocker",
    "persistentVolumeClaim",
    "rbd",
    "cinder",
    "cephfs",
    "quobyte",
    "downwardAPI",
    "fc",
    "flexVolume",
    "configMap",
    "azureFile",
    "vsphereVolume",
    "photonPersistentDisk",
    "portworxVolume",
    "azureDisk",
    "storageos",
    "projected",
    "scaleIO",
    "csi",
    "ephemeral",
    "image",
];

/// Returns the valid volumes by name. `pod` is the pod's name, which a template lacks.
pub(super) fn validate<'a>(
    volumes: Cursor<'a>,
    pod: Option<&str>,
    allowances: Allowances,
) -> HashMap<&'a str, Cursor<'a>> {
    let needs_reference = if allowances
        .release
        .has(changes::TEMPLATE_NEEDS_IMAGE_REFERENCE)
    {
        !allowances.was_used(|old| old.get("volumes").items().any(lacks_image_reference))
    } else {
        pod.is_some()
    };

    let pod = pod.unwrap_or_default();
    let claim_for = |volume: Cursor| {
        let name = volume.get("name").str();
        (volume.get("ephemeral").is_set() && !pod.is_empty() && !name.is_empty())
            .then(|| format!("{pod}-{name}"))
    };
    let created: HashSet<_> = volumes.items().filter_map(claim_for).collect();

    let mut valid = HashMap::new();
    for volume in volumes.items() {
        let name = volume.get("name");
        let passed = volume.passes(|| {
            name.require_valid(names::dns_label);
            if valid.contains_key(name.str()) {
                name.duplicate();
            }
            if let Some((field, source)) = source::choose(volume, SOURCES) {
                validate_source(field, source, allowances.release);
                if field == "image" && needs_reference {
                    source.get("reference").require();
                }
            }
            source::validate_iscsi_name(volume.get("iscsi"), name.str(), name);
            if let Some(claim) = claim_for(volume) {
                name.check_text(&claim, names::dns_subdomain);
            }
        });

        if passed {
            valid.insert(name.str(), volume);
        }

        let claim = volume.at("persistentVolumeClaim.claimName");
        if created.contains(claim.str()) {
            claim.invalid("must not reference a PVC that gets created for an ephemeral volume");
        }
    }
    valid
}

fn lacks_image_reference(volume: Cursor) -> bool {
    volume.get("image").is_set() && volume.at("image.reference").is_zero()
}

fn validate_source(field: &str, source: Cursor, release: Release) {
    match field {
        "emptyDir" if source.get("sizeLimit").str().starts_with('-') => {
            source
                .get("sizeLimit")
                .forbidden("SizeLimit field must be a valid resource quantity");
        }
        "gitRepo" => {
            source.get("repository").require();
            source.get("directory").check(paths::descending);
        }
        "secret" | "configMap" => {
            source
                .get(if field == "secret" {
                    "secretName"
                } else {
                    "name"
                })
                .require();
            validate_mode(source.get("defaultMode"));
            source.get("items").items().for_each(validate_key_file);
        }
        "downwardAPI" => {
            validate_mode(source.get("defaultMode"));
            source
                .get("items")
                .items()
                .for_each(|file| validate_field_file(file.placed(source)));
        }
        "projected" => validate_projected(source),
        "persistentVolumeClaim" => _ = source.get("claimName").require(),
        "csi" => {
            source::validate_driver_name(source.get("driver"), release);
            let secret = source.get("nodePublishSecretRef");
            if secret.is_set() && secret.get("name").require() {
                secret
                    .placed(source)
                    .get("name")
                    .check(names::dns_subdomain);
            }
        }
        "ephemeral" => validate_claim_template(source.get("volumeClaimTemplate"), release),
        "image" => {
            _ = source
                .get("pullPolicy")
                .require_one_of(&["Always", "IfNotPresent", "Never"])
        }
        _ => source::validate_inline(field, source),
    }
}

fn validate_claim_template(template: Cursor, release: Release) {
    if !template.require() {
        return;
    }

    let metadata = template.get("metadata");
    validate_labels(metadata.get("labels"));
    validate_annotations(metadata.get("annotations"));
    for field in metadata
        .keys()
        .filter(|field| !matches!(*field, "labels" | "annotations"))
    {
        metadata.child(field).forbidden("cannot be set");
    }
    validate_claim_spec(template.get("spec"), release);
}

fn validate_projected(projected: Cursor) {
    validate_mode(projected.get("defaultMode"));

    let mut taken = HashSet::new();
    for source in projected.get("sources").items() {
        if source.len() > 1 {
            source.forbidden("may not specify more than 1 volume type per source");
        }

        for field in ["secret", "configMap", "downwardAPI"]
            .into_iter()
            .filter(|field| source.get(field).is_set())
        {
            let projection = source.get(field);
            if field != "downwardAPI" {
                projection.get("name").require();
            }

            for file in projection.get("items").items() {
                if field == "downwardAPI" {
                    validate_field_file(file.placed(projection))
                } else {
                    validate_key_file(file)
                }

                let path = file.get("path");
                if !path.is_zero() && !taken.insert(path.str()) {
                    path.placed(projected)
                        .invalid("conflicting duplicate paths");
                }
            }
        }

        projection::validate_trust_bundle(source.get("clusterTrustBundle"));
        projection::validate_certificate(source.get("podCertificate"));
        for path in projection::paths(source).filter(|path| !taken.insert(path.str())) {
            path.placed(projected)
                .invalid("conflicting duplicate paths");
        }

        let token = source.get("serviceAccountToken");
        if token.is_set() {
            // Ten minutes is the shortest life that a TokenRequest may ask for.
            token.get("expirationSeconds").between(600, 1 << 32);
            token
                .placed(projected)
                .get("path")
                .require_valid(paths::unreserved);
        }
    }
}

fn validate_key_file(file: Cursor) {
    file.get("key").require();
    file.get("path").require_valid(paths::unreserved);
    validate_mode(file.get("mode"));
}

fn validate_field_file(file: Cursor) {
    file.get("path").require_valid(paths::unreserved);
    validate_mode(file.get("mode"));

    let field = file.get("fieldRef");
    let resource = file.get("resourceFieldRef");
    if field.is_set() {
        validate_field_reference(field, FILE_FIELDS);
        if resource.is_set() {
            file.invalid_as(
                "resource",
                "fieldRef and resourceFieldRef can not be specified simultaneously",
            );
        }
    } else if !resource.is_set() {
        file.required("one of fieldRef and resourceFieldRef is required");
    } else if resource.get("containerName").require() {
        validate_resource_reference(resource);
    } else {
        validate_divisor(resource);
    }
}

fn validate_mode(mode: Cursor) {
    if !(0..=0o777).contains(&mode.int()) {
        mode.invalid("must be a number between 0 and 0777 (octal), both inclusive");
    }
}
