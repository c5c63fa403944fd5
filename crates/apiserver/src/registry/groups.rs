//! The built-in API groups, with their priorities in discovery.

/// A group and a version, with the priority of the group and that of the version.
pub(crate) struct GroupVersion {
    /// The core group is `""`.
    pub(crate) group: &'static str,
    pub(crate) version: &'static str,
    pub(crate) priorities: (i64, i64),
}

/// Those of every release.
pub(super) fn all() -> impl Iterator<Item = GroupVersion> {
    GROUPS
        .iter()
        .flat_map(|&(group, group_priority, versions)| {
            versions
                .iter()
                .map(move |&(version, priority)| GroupVersion {
                    group,
                    version,
                    priorities: (group_priority, priority),
                })
        })
}

/// A name and its priority, then the same for each of its versions.
type Group = (&'static str, i64, &'static [(&'static str, i64)]);

/// Best first. Clients resolve a bare resource name in this order.
const GROUPS: &[Group] = &[
    ("", 18000, &[("v1", 1)]),
    ("apiregistration.k8s.io", 18000, &[("v1", 15)]),
    ("apps", 17800, &[("v1", 15)]),
    ("events.k8s.io", 17750, &[("v1", 15)]),
    ("authentication.k8s.io", 17700, &[("v1", 15)]),
    ("authorization.k8s.io", 17600, &[("v1", 15)]),
    ("autoscaling", 17500, &[("v2", 30), ("v1", 15)]),
    ("batch", 17400, &[("v1", 15)]),
    (
        "certificates.k8s.io",
        17300,
        &[("v1", 15), ("v1beta1", 9), ("v1alpha1", 1)],
    ),
    ("networking.k8s.io", 17200, &[("v1", 15), ("v1beta1", 9)]),
    ("policy", 17100, &[("v1", 15)]),
    ("rbac.authorization.k8s.io", 17000, &[("v1", 15)]),
    (
        "storage.k8s.io",
        16800,
        &[("v1", 15), ("v1beta1", 9), ("v1alpha1", 1)],
    ),
    (
        "admissionregistration.k8s.io",
        16700,
        &[("v1", 15), ("v1beta1", 12), ("v1alpha1", 9)],
    ),
    ("apiextensions.k8s.io", 16700, &[("v1", 15)]),
    (
        "scheduling.k8s.io",
        16600,
        &[("v1", 15), ("v1beta1", 9), ("v1alpha3", 3)],
    ),
    (
        "coordination.k8s.io",
        16500,
        &[("v1", 15), ("v1beta1", 13), ("v1alpha2", 12)],
    ),
    ("node.k8s.io", 16300, &[("v1", 15)]),
    ("discovery.k8s.io", 16200, &[("v1", 15)]),
    (
        "resource.k8s.io",
        16200,
        &[("v1", 21), ("v1beta2", 15), ("v1beta1", 9), ("v1alpha3", 1)],
    ),
    ("flowcontrol.apiserver.k8s.io", 16100, &[("v1", 21)]),
    (
        "storagemigration.k8s.io",
        15800,
        &[("v1", 15), ("v1beta1", 9)],
    ),
];
