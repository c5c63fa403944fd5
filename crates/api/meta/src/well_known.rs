//! The labels, annotations, taints, signers and headers that several components use.

/// Marks the copy that a kubelet makes of a static pod.
pub const MIRROR_POD_ANNOTATION: &str = "kubernetes.io/config.mirror";

/// Limits pods to the Secrets that their ServiceAccount lists.
pub const ENFORCE_MOUNTABLE_SECRETS_ANNOTATION: &str = "kubernetes.io/enforce-mountable-secrets";

/// Numbers a Deployment's ReplicaSets.
pub const REVISION_ANNOTATION: &str = "deployment.kubernetes.io/revision";

/// A node's host name.
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";

/// The zone of a node or a volume.
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// The Service that an EndpointSlice belongs to.
pub const SERVICE_NAME_LABEL: &str = "kubernetes.io/service-name";

/// On a node that is not Ready.
pub const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";

/// Signs certificates for clients of the apiserver.
pub const APISERVER_CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client";

/// On the metrics of simulated pods. While it stays the same, so does the use of every pod that is not a Job's, in
/// whichever namespace. So one answer tells an autoscaler's controller that it need not ask for the others.
pub const USAGE_EPOCH_HEADER: &str = "skiff-usage-epoch";

/// On an answer, the revision at which the running server last restored a snapshot. On a write, the last that its
/// sender knows of.
pub const LAST_RESTORE_HEADER: &str = "skiff-last-restore";

/// What a kubelet's Lease lasts. One that says more belongs to a simulated node that rests while the clock advances.
pub const NODE_LEASE_DURATION: std::time::Duration = std::time::Duration::from_secs(40);
