//! Which resource's objects each name in a quota counts.

use skiff_meta::GroupResource;

/// Counted by their compute resources.
pub const PODS: GroupResource = GroupResource("", "pods");
/// Counted by their load balancers and node ports.
pub const SERVICES: GroupResource = GroupResource("", "services");
/// Counted by their storage.
pub const CLAIMS: GroupResource = GroupResource("", "persistentvolumeclaims");
/// Counted by their devices.
pub const DEVICE_CLAIMS: GroupResource = GroupResource("resource.k8s.io", "resourceclaims");

pub(super) const OF_STORAGE_CLASS: &str = ".storageclass.storage.k8s.io/";
pub(super) const OF_DEVICE_CLASS: &str = ".deviceclass.resource.k8s.io/devices";
pub(super) const DEVICE_CLASS_PREFIX: &str = "deviceclass.resource.kubernetes.io/";
pub(super) const COMPUTE: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
/// The core resources that can be counted without `count/`.
pub(super) const BARE_COUNTS: [&str; 7] = [
    "configmaps",
    "persistentvolumeclaims",
    "pods",
    "replicationcontrollers",
    "resourcequotas",
    "secrets",
    "services",
];

/// The resource whose objects use `name`. Nothing for a name that a quota may hold but nobody
/// counts.
pub(super) fn counted_resource(name: &str) -> Option<GroupResource<'_>> {
    if let Some(counted) = name.strip_prefix("count/") {
        let (resource, group) = counted.split_once('.').unwrap_or((counted, ""));
        return (!matches!(counted, "events" | "events.events.k8s.io"))
            .then_some(GroupResource(group, resource));
    }

    let of_class = name.split_once(OF_STORAGE_CLASS).map(|(_, rest)| rest);
    let requested = name.strip_prefix("requests.");
    match name {
        _ if BARE_COUNTS.contains(&name) => Some(GroupResource("", name)),
        "services.loadbalancers" | "services.nodeports" => Some(SERVICES),
        "requests.storage" => Some(CLAIMS),
        _ if matches!(
            of_class,
            Some("requests.storage" | "persistentvolumeclaims")
        ) =>
        {
            Some(CLAIMS)
        }
        _ if name.ends_with(OF_DEVICE_CLASS) => Some(DEVICE_CLAIMS),
        _ if COMPUTE.contains(&requested.or(name.strip_prefix("limits.")).unwrap_or(name)) => {
            Some(PODS)
        }
        _ if is_huge_pages(requested.unwrap_or(name)) || requested.is_some_and(is_extended) => {
            Some(PODS)
        }
        _ => None,
    }
}

pub(super) fn is_huge_pages(resource: &str) -> bool {
    resource.starts_with("hugepages-")
}

/// Every device class is an extended resource too, under a name made from its own.
pub(super) fn is_extended(resource: &str) -> bool {
    resource.contains('/') && !resource.contains("kubernetes.io/")
        || resource.starts_with(DEVICE_CLASS_PREFIX)
}
