//! The fields of each kind that several controllers read.

mod cluster;
mod devices;
mod int_or_percent;
mod job;
mod pod;
mod pod_wire;
mod stateful_set;
mod storage;
mod template;
mod workloads;

pub(crate) use cluster::{
    AttachedVolume, NOT_READY_TAINT, Namespace, Node, UNREACHABLE, ZONE_LABEL,
};
pub(crate) use devices::ResourceClaim;
pub(crate) use int_or_percent::{IntOrPercent, UpdateStrategy};
pub(crate) use job::{COMPLETE, FAILED, FailureAction, JOB_FINALIZER, Job, JobStatus, Uncounted};
pub(crate) use pod::{DISRUPTION_TARGET, Phase, Pod, PodResourceClaim};
pub(crate) use pod_wire::Affinity;
pub(crate) use stateful_set::{StatefulSet, StatefulSetStatus};
pub(crate) use storage::{
    Claim, ClaimReference, Class, CsiSource, UNUSED, Volume, annotations as storage_annotations,
};
pub(crate) use template::{HASH_LABEL, Template};
pub(crate) use workloads::{
    Annotations, Deployment, DeploymentStatus, ReplicaSet, ReplicaSetStatus, ReplicationController,
};
