//! Gives new volumes, claims and attribute classes the finalizer that holds them while they are in use.

use skiff_meta::GroupResource;
use skiff_schema::PlainEditor;
use skiff_value::Value;

use super::{AdmissionResult, CLAIMS, Plugin};
use crate::types::CLAIM;
use crate::{Config, Operation, Request};

pub(super) const PLUGIN: Plugin = Plugin {
    mutate: Some(mutate),
    ..Plugin::new(
        "StorageObjectInUseProtection",
        &[CLAIMS, VOLUMES, ATTRIBUTE_CLASSES],
    )
};

const VOLUMES: GroupResource = GroupResource("", "persistentvolumes");
const ATTRIBUTE_CLASSES: GroupResource = GroupResource("storage.k8s.io", "volumeattributesclasses");

fn mutate(request: &Request, object: &mut Value, _: &Config) -> AdmissionResult {
    if !request.is(Operation::Create, "") {
        return Ok(());
    }

    let (type_name, finalizer) = match GroupResource(request.names.group, request.names.resource) {
        CLAIMS => (CLAIM, "kubernetes.io/pvc-protection"),
        VOLUMES => ("core.v1.PersistentVolume", "kubernetes.io/pv-protection"),
        _ => (
            "storage.v1.VolumeAttributesClass",
            "kubernetes.io/vac-protection",
        ),
    };
    let mut object = PlainEditor::of(object, type_name);
    if !object
        .at("metadata.finalizers")
        .strings()
        .any(|own| own == finalizer)
    {
        object.push("metadata.finalizers", finalizer);
        request.sets(format_args!("metadata.finalizers"));
    }
    Ok(())
}
