//! The built-in resources that the components use by name.
#![allow(missing_docs)]

use crate::Resource;

pub const DEPLOYMENTS: Resource = Resource::new("apps/v1", "Deployment", "deployments");
pub const EVENTS: Resource = Resource::new("v1", "Event", "events");
pub const LEASES: Resource = Resource::new("coordination.k8s.io/v1", "Lease", "leases");
pub const NAMESPACES: Resource = Resource::new("v1", "Namespace", "namespaces");
pub const NODES: Resource = Resource::new("v1", "Node", "nodes");
pub const PODS: Resource = Resource::new("v1", "Pod", "pods");
pub const REPLICA_SETS: Resource = Resource::new("apps/v1", "ReplicaSet", "replicasets");
pub const SERVICE_ACCOUNTS: Resource = Resource::new("v1", "ServiceAccount", "serviceaccounts");
