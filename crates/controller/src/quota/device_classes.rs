//! Watches DeviceClasses, which say under which extended resource a ResourceClaim is counted.

use serde::Deserialize;
use skiff_rules::quota::Accounting;
use skiff_runtime::{Informer, Meta, NoAnnotations, Object, Queue, Resource, SharedInformer, View};

use super::Quota;
use super::monitors::wake_all;
use crate::Manager;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct DeviceClass {
    pub(super) metadata: Meta,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    extended_resource_name: String,
}

impl DeviceClass {
    pub(super) fn extended_resource(&self) -> &str {
        &self.spec.extended_resource_name
    }
}

impl Object for DeviceClass {
    type Annotations = NoAnnotations;

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

/// Starts no watch if the release does not count claims in that way.
pub(super) fn watch(
    manager: &mut Manager,
    quotas: &Informer<Quota>,
    queue: &Queue,
) -> Option<Informer<DeviceClass>> {
    if !Accounting::new(manager.release).counts_devices_as_extended() {
        return None;
    }

    let resource = Resource::new("resource.k8s.io/v1", "DeviceClass", "deviceclasses");
    let mut classes = SharedInformer::<DeviceClass>::new(&manager.connection, resource, View::All);
    let quotas = quotas.clone();
    let queue = queue.clone();
    classes.on_change(move |_, _| wake_all(&quotas, &queue));

    let informer = classes.informer();
    manager.tasks.spawn(classes.run());
    Some(informer)
}
