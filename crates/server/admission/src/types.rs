//! The names, in the facts table, of the types that cursors here read most.

pub(crate) const CLAIM: &str = "core.v1.PersistentVolumeClaim";
pub(crate) const NAMESPACE: &str = "core.v1.Namespace";
pub(crate) const NODE: &str = "core.v1.Node";
pub(crate) const POD: &str = "core.v1.Pod";
pub(crate) const PRIORITY_CLASS: &str = "scheduling.v1.PriorityClass";
pub(crate) const RUNTIME_CLASS: &str = "node.v1.RuntimeClass";
pub(crate) const SERVICE: &str = "core.v1.Service";
pub(crate) const SERVICE_ACCOUNT: &str = "core.v1.ServiceAccount";
pub(crate) const SIGNING_REQUEST: &str = "certificates.v1.CertificateSigningRequest";
