//! Kubernetes' plugins by name: where each extends the scheduler, and which are on by default.

use skiff_release::{Gate, Release};

use self::Plugin::*;
use self::Point::*;
use crate::changes;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Plugin {
    SchedulingGates,
    PrioritySort,
    NodeName,
    NodeUnschedulable,
    TaintToleration,
    NodeAffinity,
    NodePorts,
    NodeResourcesFit,
    VolumeRestrictions,
    NodeVolumeLimits,
    VolumeBinding,
    VolumeZone,
    PodTopologySpread,
    InterPodAffinity,
    DynamicResources,
    DefaultPreemption,
    NodeResourcesBalancedAllocation,
    ImageLocality,
    DefaultBinder,
    NodeDeclaredFeatures,
    GangScheduling,
}

/// An extension point.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Point {
    PreEnqueue,
    QueueSort,
    PreFilter,
    Filter,
    PostFilter,
    PreScore,
    Score,
    Reserve,
    Permit,
    PreBind,
    Bind,
    PostBind,
    PodGroupPostFilter,
    /// These two run only under an alpha gate, but every configuration that kube-scheduler writes has them.
    PlacementGenerate,
    PlacementScore,
}

/// Each with its key under `plugins`.
const POINTS: [(Point, &str); 15] = [
    (PreEnqueue, "preEnqueue"),
    (QueueSort, "queueSort"),
    (PreFilter, "preFilter"),
    (Filter, "filter"),
    (PostFilter, "postFilter"),
    (PreScore, "preScore"),
    (Score, "score"),
    (Reserve, "reserve"),
    (Permit, "permit"),
    (PreBind, "preBind"),
    (Bind, "bind"),
    (PostBind, "postBind"),
    (PodGroupPostFilter, "podGroupPostFilter"),
    (PlacementGenerate, "placementGenerate"),
    (PlacementScore, "placementScore"),
];

/// In their default order, with their default weights and their extension points.
const PLUGINS: [(Plugin, i64, &[Point]); 21] = [
    (SchedulingGates, 1, &[PreEnqueue]),
    (PrioritySort, 1, &[QueueSort]),
    (NodeName, 1, &[PreFilter, Filter]),
    (NodeUnschedulable, 1, &[PreFilter, Filter]),
    (TaintToleration, 3, &[PreFilter, Filter, PreScore, Score]),
    (NodeAffinity, 2, &[PreFilter, Filter, PreScore, Score]),
    (NodePorts, 1, &[PreFilter, Filter]),
    (
        NodeResourcesFit,
        1,
        &[PreFilter, Filter, PreScore, Score, PlacementScore],
    ),
    (VolumeRestrictions, 1, &[PreFilter, Filter]),
    (NodeVolumeLimits, 1, &[PreFilter, Filter]),
    (
        VolumeBinding,
        1,
        &[PreFilter, Filter, PreScore, Score, Reserve, PreBind],
    ),
    (VolumeZone, 1, &[PreFilter, Filter]),
    (PodTopologySpread, 2, &[PreFilter, Filter, PreScore, Score]),
    (InterPodAffinity, 2, &[PreFilter, Filter, PreScore, Score]),
    (
        DynamicResources,
        2,
        &[
            PreEnqueue,
            PreFilter,
            Filter,
            PostFilter,
            PodGroupPostFilter,
            Score,
            Reserve,
            PreBind,
        ],
    ),
    (
        DefaultPreemption,
        1,
        &[PreEnqueue, PostFilter, PodGroupPostFilter],
    ),
    (NodeResourcesBalancedAllocation, 1, &[PreScore, Score]),
    (ImageLocality, 1, &[Score]),
    (DefaultBinder, 1, &[Bind]),
    (NodeDeclaredFeatures, 1, &[PreFilter, Filter]),
    (GangScheduling, 1, &[PreEnqueue, Permit]),
];

impl Point {
    /// Those that the release has, with their keys.
    pub(super) fn all(release: Release) -> impl Iterator<Item = (Self, &'static str)> {
        let exists = move |(point, _): &(Self, _)| match point {
            PodGroupPostFilter => release.has(changes::POD_GROUP_POST_FILTER),
            PlacementGenerate | PlacementScore => release.has(changes::PLACEMENT_POINTS),
            _ => true,
        };
        POINTS.into_iter().filter(exists)
    }
}

impl Plugin {
    /// Those that the release has.
    pub(super) fn all(release: Release) -> impl Iterator<Item = Self> {
        let exists = move |plugin: &Self| {
            !matches!(plugin, NodeDeclaredFeatures | GangScheduling)
                || release.has(changes::LATER_PLUGINS)
        };
        PLUGINS
            .into_iter()
            .map(|(plugin, ..)| plugin)
            .filter(exists)
    }

    /// The default `multiPoint`, with the weights.
    pub(super) fn defaults(release: Release) -> Vec<(Self, i64)> {
        let each = PLUGINS
            .into_iter()
            .map(|(plugin, weight, _)| (plugin, weight));
        each.filter(|(plugin, _)| plugin.is_gated_on(release))
            .collect()
    }

    /// One whose gate is off does nothing, even if it is enabled.
    pub(super) fn is_gated_on(self, release: Release) -> bool {
        match self {
            DynamicResources => release.on(Gate::DynamicResourceAllocation),
            NodeDeclaredFeatures => release.on(Gate::NodeDeclaredFeatures),
            GangScheduling => release.on(Gate::GenericWorkload),
            _ => true,
        }
    }

    pub(super) fn name(self) -> String {
        format!("{self:?}")
    }

    pub(super) fn extends(self, point: Point, release: Release) -> bool {
        match (self, point) {
            (DynamicResources, Score) => release.has(changes::SUBREQUESTS_ARE_SCORED),
            (NodeName | NodeUnschedulable | TaintToleration, PreFilter) => {
                release.has(changes::ALL_FILTERS_PREPARE)
            }
            _ => PLUGINS
                .iter()
                .any(|(plugin, _, points)| *plugin == self && points.contains(&point)),
        }
    }

    /// The other points at which it must be enabled to work at this one.
    pub(super) fn needs_for(self, point: Point) -> &'static [Point] {
        match (self, point) {
            (VolumeBinding | DynamicResources, Filter) => &[PreFilter, Reserve, PreBind],
            (
                NodePorts | NodeResourcesFit | VolumeRestrictions | PodTopologySpread
                | InterPodAffinity,
                Filter,
            ) => &[PreFilter],
            (TaintToleration | PodTopologySpread | InterPodAffinity, Score) => &[PreScore],
            _ => &[],
        }
    }
}
