//! The built-in resources that the components use by name.
#![allow(missing_docs)]

use crate::Resource;

pub const CONFIG_MAPS: Resource = Resource::new("v1", "ConfigMap", "configmaps");
pub const CRON_JOBS: Resource = Resource::new("batch/v1", "CronJob", "cronjobs");
pub const DAEMON_SETS: Resource = Resource::new("apps/v1", "DaemonSet", "daemonsets");
pub const DEPLOYMENTS: Resource = Resource::new("apps/v1", "Deployment", "deployments");
pub const ENDPOINT_SLICES: Resource =
    Resource::new("discovery.k8s.io/v1", "EndpointSlice", "endpointslices");
pub const EVENTS: Resource = Resource::new("v1", "Event", "events");
pub const JOBS: Resource = Resource::new("batch/v1", "Job", "jobs");
pub const LEASES: Resource = Resource::new("coordination.k8s.io/v1", "Lease", "leases");
pub const NAMESPACES: Resource = Resource::new("v1", "Namespace", "namespaces");
pub const NODES: Resource = Resource::new("v1", "Node", "nodes");
pub const PERSISTENT_VOLUMES: Resource =
    Resource::new("v1", "PersistentVolume", "persistentvolumes");
pub const PERSISTENT_VOLUME_CLAIMS: Resource =
    Resource::new("v1", "PersistentVolumeClaim", "persistentvolumeclaims");
pub const PODS: Resource = Resource::new("v1", "Pod", "pods");
pub const POD_DISRUPTION_BUDGETS: Resource =
    Resource::new("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");
pub const REPLICATION_CONTROLLERS: Resource =
    Resource::new("v1", "ReplicationController", "replicationcontrollers");
pub const REPLICA_SETS: Resource = Resource::new("apps/v1", "ReplicaSet", "replicasets");
pub const RESOURCE_QUOTAS: Resource = Resource::new("v1", "ResourceQuota", "resourcequotas");
pub const SECRETS: Resource = Resource::new("v1", "Secret", "secrets");
pub const SERVICES: Resource = Resource::new("v1", "Service", "services");
pub const SERVICE_ACCOUNTS: Resource = Resource::new("v1", "ServiceAccount", "serviceaccounts");
pub const STATEFUL_SETS: Resource = Resource::new("apps/v1", "StatefulSet", "statefulsets");
pub const STORAGE_CLASSES: Resource =
    Resource::new("storage.k8s.io/v1", "StorageClass", "storageclasses");
