//! Gives new volumes, claims and attribute classes the finalizer that holds them while they are in use.

use skiff_meta::GroupResource;
use skiff_value::{Value, json};

use super::{CLAIMS, Plugin, Verdict, append, items_mut};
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

fn mutate(request: &Request, object: &mut Value, _: &Config) -> Verdict {
    let finalizer = json!(
        match GroupResource(request.names.group, request.names.resource) {
            CLAIMS => "kubernetes.io/pvc-protection",
            VOLUMES => "kubernetes.io/pv-protection",
            _ => "kubernetes.io/vac-protection",
        }
    );
    if request.is(Operation::Create, "")
        && !items_mut(&mut object["metadata"], "finalizers").contains(&finalizer)
    {
        append(&mut object["metadata"]["finalizers"], finalizer);
        request.sets(format_args!("metadata.finalizers"));
    }
    Ok(())
}
