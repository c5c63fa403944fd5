//! The built-in API groups, with their priorities in discovery.

/// The release of Kubernetes whose API this server speaks.
pub const KUBERNETES_VERSION: &str = "v1.34.3";

/// A name and its priority, then the same for each of its versions.
type Group = (&'static str, i64, &'static [(&'static str, i64)]);

/// Best first. Clients resolve a bare resource name in this order.
pub(crate) const GROUPS: &[Group] = &[
    ("", 18000, &[("v1", 1)]),
    ("apiregistration.k8s.io", 18000, &[("v1", 15)]),
    ("apps", 17800, &[("v1", 15)]),
    ("events.k8s.io", 17750, &[("v1", 15)]),
    ("authentication.k8s.io", 17700, &[("v1", 15)]),
    ("authorization.k8s.io", 17600, &[("v1", 15)]),
    ("autoscaling", 17500, &[("v2", 30), ("v1", 15)]),
    ("batch", 17400, &[("v1", 15)]),
    ("certificates.k8s.io", 17300, &[("v1", 15)]),
    ("networking.k8s.io", 17200, &[("v1", 15)]),
    ("policy", 17100, &[("v1", 15)]),
    ("rbac.authorization.k8s.io", 17000, &[("v1", 15)]),
    ("storage.k8s.io", 16800, &[("v1", 15)]),
    ("admissionregistration.k8s.io", 16700, &[("v1", 15)]),
    ("apiextensions.k8s.io", 16700, &[("v1", 15)]),
    ("scheduling.k8s.io", 16600, &[("v1", 15)]),
    ("coordination.k8s.io", 16500, &[("v1", 15)]),
    ("node.k8s.io", 16300, &[("v1", 15)]),
    ("discovery.k8s.io", 16200, &[("v1", 15)]),
    ("resource.k8s.io", 16200, &[("v1", 21)]),
    ("flowcontrol.apiserver.k8s.io", 16100, &[("v1", 21)]),
];

/// Whether every apiserver serves this version of a group. The core group is `""`.
pub fn is_builtin(group: &str, version: &str) -> bool {
    GROUPS
        .iter()
        .any(|known| known.0 == group && known.2.iter().any(|known| known.0 == version))
}
