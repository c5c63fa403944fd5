//! The fields of each kind that the controllers read.

mod cluster;
mod pod;
mod template;
mod workloads;

pub(crate) use cluster::{Namespace, Node};
pub(crate) use pod::Pod;
pub(crate) use template::{HASH_LABEL, Template};
pub(crate) use workloads::{Annotations, Deployment, DeploymentStatus, ReplicaSet, ReplicaSetStatus};
