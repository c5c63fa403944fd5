//! The resources that the scheduler watches, and who hears of their changes.

use std::pin::Pin;
use std::sync::Arc;

use skiff_release::{Gate, Release};
use skiff_runtime::resources::{
    NAMESPACES, NODES, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, POD_DISRUPTION_BUDGETS, PODS,
    REPLICA_SETS, REPLICATION_CONTROLLERS, SERVICES, STATEFUL_SETS, STORAGE_CLASSES,
};
use skiff_runtime::{Connection, Object, Resource, SharedInformer, Tasks, View};

use crate::pod_groups;
use crate::scheduler::Scheduler;
use crate::shared::Shared;

const fn storage(kind: &'static str, plural: &'static str) -> Resource {
    Resource::new("storage.k8s.io/v1", kind, plural)
}

const fn devices(kind: &'static str, plural: &'static str) -> Resource {
    Resource::new("resource.k8s.io/v1", kind, plural)
}

pub(crate) const RESOURCE_CLAIMS: Resource = devices("ResourceClaim", "resourceclaims");

/// Starts the watches. The future ends once each has delivered its first list.
pub(crate) fn start(
    connection: &Connection,
    release: Release,
    shared: &Arc<Shared>,
    tasks: &mut Tasks,
) -> impl Future<Output = ()> + use<> {
    let mut informers = Informers {
        connection,
        shared,
        tasks,
        synced: Vec::new(),
    };
    informers.add(
        PODS,
        View::Fields("status.phase!=Succeeded,status.phase!=Failed"),
        Scheduler::pod_changed,
    );

    informers.add(NODES, View::All, Scheduler::node_changed);
    informers.add(NAMESPACES, View::Metadata, Scheduler::namespace_changed);
    informers.add(SERVICES, View::All, Scheduler::service_changed);

    for resource in [REPLICATION_CONTROLLERS, REPLICA_SETS, STATEFUL_SETS] {
        let kind = resource.kind.clone();
        informers.add(resource, View::All, move |scheduler, old, new| {
            scheduler.controller_changed(&kind, old, new)
        });
    }

    informers.add(POD_DISRUPTION_BUDGETS, View::All, Scheduler::budget_changed);
    informers.add(
        PERSISTENT_VOLUME_CLAIMS,
        View::All,
        Scheduler::claim_changed,
    );

    informers.add(PERSISTENT_VOLUMES, View::All, Scheduler::volume_changed);
    informers.add(STORAGE_CLASSES, View::All, Scheduler::class_changed);

    informers.add(
        storage("CSIDriver", "csidrivers"),
        View::All,
        Scheduler::driver_changed,
    );
    informers.add(
        storage("CSINode", "csinodes"),
        View::All,
        Scheduler::csi_node_changed,
    );

    informers.add(
        storage("CSIStorageCapacity", "csistoragecapacities"),
        View::All,
        Scheduler::capacity_changed,
    );
    informers.add(
        storage("VolumeAttachment", "volumeattachments"),
        View::All,
        Scheduler::attachment_changed,
    );

    if release.on(Gate::DynamicResourceAllocation) {
        informers.add(
            RESOURCE_CLAIMS,
            View::All,
            Scheduler::resource_claim_changed,
        );
        informers.add(
            devices("DeviceClass", "deviceclasses"),
            View::All,
            Scheduler::device_class_changed,
        );
        informers.add(
            devices("ResourceSlice", "resourceslices"),
            View::All,
            Scheduler::slice_changed,
        );
    }
    if let Some(version) = skiff_devices::taint_rules_version(release) {
        let rules = Resource::new(version, "DeviceTaintRule", "devicetaintrules");
        informers.add(rules, View::All, Scheduler::taint_rule_changed);
    }

    if let Some(resource) = pod_groups::resource(release) {
        informers.add(resource, View::All, Scheduler::pod_group_changed);
    }

    let synced = informers.synced;
    async move {
        for first_list in synced {
            first_list.await;
        }
    }
}

struct Informers<'a> {
    connection: &'a Connection,
    shared: &'a Arc<Shared>,
    tasks: &'a mut Tasks,
    synced: Vec<Pin<Box<dyn Future<Output = ()> + Send>>>,
}

impl Informers<'_> {
    fn add<T: Object>(
        &mut self,
        resource: Resource,
        view: View,
        observe: impl Fn(&mut Scheduler, Option<&Arc<T>>, Option<&Arc<T>>) + Send + Sync + 'static,
    ) {
        // `--runtime-config` can switch off any group but the core one.
        let is_optional = resource.api_version.contains('/');
        let mut shared_informer = SharedInformer::new(self.connection, resource, view);
        if is_optional {
            shared_informer.allow_unserved();
        }

        let shared = self.shared.clone();
        shared_informer
            .on_change(move |old, new| shared.change(|scheduler| observe(scheduler, old, new)));
        let informer = shared_informer.informer();
        self.synced
            .push(Box::pin(async move { informer.synced().await }));
        self.tasks.spawn(shared_informer.run());
    }
}
