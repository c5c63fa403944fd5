//! The reasons for which a node does not suit a pod, in Kubernetes' phrases: tools and people
//! search for them.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reason<'a> {
    NotNamed,
    Unschedulable,
    Taint,
    NodeAffinity,
    /// That which the profile adds.
    AddedAffinity,
    Ports,
    TooManyPods,
    Insufficient(&'a str),
    /// Even the empty node would have too little of this.
    TooSmall(&'a str),
    Disk,
    ClaimInUse,
    /// The node lacks this CSI driver.
    NoDriver(&'a str),
    VolumeCount,
    VolumeAffinity,
    NoVolume,
    NoCapacity,
    VolumeZone,
    SpreadLabel,
    Spread,
    PodAffinity,
    PodAntiAffinity,
    ExistingAntiAffinity,
    /// The node does not declare a feature, which some releases name.
    NoFeature(Option<&'a str>),
    NoDevices,
    InvalidPools,
    SearchTimedOut,
    /// A claim has devices that the node cannot use.
    ClaimElsewhere,
    LeftoverClaim,
    NoVictims,
    PreemptionNotHelpful,
}

/// What, beside the pod and the nodes that it was tried on, can change an answer.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Dependencies {
    /// Pods anywhere, and their namespaces.
    pub(crate) pods: bool,
    pub(crate) storage: bool,
    pub(crate) devices: bool,
}

impl Dependencies {
    pub(crate) const CLAIMS: Self = Self {
        pods: false,
        storage: true,
        devices: true,
    };
    pub(crate) const ALL: Self = Self {
        pods: true,
        ..Self::CLAIMS
    };
}

impl Reason<'_> {
    pub(crate) fn yields_to_preemption(self) -> bool {
        matches!(
            self,
            Self::Ports
                | Self::TooManyPods
                | Self::Insufficient(_)
                | Self::Disk
                | Self::NoDriver(_)
                | Self::VolumeCount
        ) || (self.depends_on_pods() && self != Self::PodAffinity)
    }

    fn depends_on_pods(self) -> bool {
        matches!(
            self,
            Self::Spread
                | Self::PodAffinity
                | Self::PodAntiAffinity
                | Self::ExistingAntiAffinity
                | Self::ClaimInUse
        )
    }

    fn depends_on_devices(self) -> bool {
        matches!(
            self,
            Self::NoDevices | Self::InvalidPools | Self::SearchTimedOut
        )
    }

    fn depends_on_storage(self) -> bool {
        matches!(
            self,
            Self::VolumeCount
                | Self::NoDriver(_)
                | Self::VolumeAffinity
                | Self::NoVolume
                | Self::NoCapacity
                | Self::VolumeZone
        )
    }
}

impl fmt::Display for Reason<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Insufficient(resource) | Self::TooSmall(resource) => return write!(out, "Insufficient {resource}"),
            Self::NoDriver(driver) => return write!(out, "{driver} CSI driver is not installed on the node"),
            Self::NoFeature(Some(feature)) => {
                return write!(out, "node declared features check failed - unsatisfied requirements: {feature}");
            }
            Self::NoFeature(None) => "node(s) didn't match Pod's required features",
            Self::NotNamed => "node(s) didn't satisfy plugin(s) [NodeAffinity]",
            Self::Unschedulable => "node(s) were unschedulable",
            Self::Taint => "node(s) had untolerated taint(s)",
            Self::NodeAffinity => "node(s) didn't match Pod's node affinity/selector",
            Self::Ports => "node(s) didn't have free ports for the requested pod ports",
            Self::TooManyPods => "Too many pods",
            Self::Disk => "node(s) had no available disk",
            Self::ClaimInUse => {
                "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
            }
            Self::VolumeCount => "node(s) exceed max volume count",
            Self::VolumeAffinity => "node(s) didn't match PersistentVolume's node affinity",
            Self::NoVolume => "node(s) didn't find available persistent volumes to bind",
            Self::NoCapacity => "node(s) did not have enough free storage",
            Self::VolumeZone => "node(s) had no available volume zone",
            Self::SpreadLabel => "node(s) didn't match pod topology spread constraints (missing required label)",
            Self::Spread => "node(s) didn't match pod topology spread constraints",
            Self::PodAffinity => "node(s) didn't match pod affinity rules",
            Self::PodAntiAffinity => "node(s) didn't match pod anti-affinity rules",
            Self::ExistingAntiAffinity => "node(s) didn't satisfy existing pods anti-affinity rules",
            Self::AddedAffinity => "node(s) didn't match scheduler-enforced node affinity",
            Self::NoDevices => "cannot allocate all claims",
            Self::InvalidPools => "invalid resource pools were encountered",
            Self::SearchTimedOut => "timed out trying to allocate devices",
            Self::ClaimElsewhere => "resourceclaim not available on the node",
            Self::LeftoverClaim => "cannot schedule extended resource claim",
            Self::NoVictims => "No preemption victims found for incoming pod",
            Self::PreemptionNotHelpful => "Preemption is not helpful for scheduling",
        })
    }
}

/// How many nodes have each reason.
#[derive(Default)]
pub(crate) struct Diagnosis<'a>(BTreeMap<Reason<'a>, usize>);

impl<'a> Diagnosis<'a> {
    pub(crate) fn add(&mut self, reason: Reason<'a>, nodes: usize) {
        let reason = if let Reason::TooSmall(resource) = reason {
            Reason::Insufficient(resource)
        } else {
            reason
        };
        if nodes > 0 {
            *self.0.entry(reason).or_default() += nodes;
        }
    }

    pub(crate) fn note_in(&self, dependencies: &mut Dependencies) {
        for reason in self.0.keys() {
            dependencies.pods |= reason.depends_on_pods();
            dependencies.storage |= reason.depends_on_storage();
            dependencies.devices |= reason.depends_on_devices();
        }
    }

    pub(crate) fn explain(&self, total: usize) -> String {
        let mut reasons: Vec<_> = self
            .0
            .iter()
            .map(|(reason, nodes)| format!("{nodes} {reason}"))
            .collect();
        reasons.sort();
        format!("0/{total} nodes are available: {}.", reasons.join(", "))
    }
}
