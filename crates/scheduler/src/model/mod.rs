//! API objects, reduced to what placing a pod needs.

mod demand;
mod devices;
mod groups;
mod mounts;
mod node;
mod pod;
mod pod_group;
mod resources;
mod rules;
mod storage;

pub(crate) use devices::{ClaimEntry, ClaimName, ResourceClaim, WithSpec};
pub(crate) use groups::{Budget, Group};
pub(crate) use node::{HOSTNAME_LABEL, Node, ZONE_LABEL};
pub(crate) use pod::{HostPort, Pod, SCHEDULER_NAME};
pub(crate) use pod_group::PodGroup;
pub(crate) use resources::Resources;
pub(crate) use rules::{PodTerm, PreferredNodes, Spread, TermKind};
pub(crate) use storage::{Attachment, Capacity, Claim, Class, CsiDriver, CsiNode, Volume};

/// Implements `Object` for types that keep their metadata in `metadata`.
macro_rules! objects {
    ($($kind:ty),* => $annotations:ty) => {$(
        impl skiff_runtime::Object for $kind {
            type Annotations = $annotations;

            fn meta(&self) -> &skiff_runtime::Meta<$annotations> {
                &self.metadata
            }
        }
    )*};
}

objects!(Pod, PodGroup, Node, Budget, Group, Attachment, Capacity, Class, CsiDriver, CsiNode => skiff_runtime::NoAnnotations);
objects!(Claim, Volume => storage::Annotations);
objects!(ResourceClaim => devices::Annotations);
