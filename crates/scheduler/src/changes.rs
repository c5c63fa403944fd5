//! What kube-scheduler changed without a feature gate.

use skiff_release::{Span, Version};

/// A node that lacks a declared feature is explained by the feature's name.
pub(crate) const MISSING_FEATURE_IS_NAMED: Span = Span::until(Version::V1_35);
/// Balanced allocation scores how much a pod improves the balance, not the balance itself.
pub(crate) const BALANCE_SCORES_THE_CHANGE: Span = Span::since(Version::V1_36);
/// The message of a pod that fits nowhere says that it has no claims to deallocate.
pub(crate) const NO_CLAIMS_REMARK: Span = Span::until(Version::V1_36);
/// A PodGroup's condition is `PodGroupInitiallyScheduled`, and no longer `PodGroupScheduled`.
pub(crate) const INITIALLY_SCHEDULED: Span = Span::since(Version::V1_37);
/// A node scores by how early the subrequests that it can meet stand in their lists.
pub(crate) const SUBREQUESTS_ARE_SCORED: Span = Span::since(Version::V1_35);
/// A search for devices that takes too long is an error, and no longer just rules out its node.
pub(crate) const SEARCH_TIMEOUT_IS_AN_ERROR: Span = Span::since(Version::V1_36);
/// The claim for a pod's extended resources does not hold up the pod's deletion.
pub(crate) const CLAIMS_DO_NOT_BLOCK_PODS: Span = Span::since(Version::V1_35);
/// There are the plugins NodeDeclaredFeatures and GangScheduling.
pub(crate) const LATER_PLUGINS: Span = Span::since(Version::V1_35);
/// NodeName, NodeUnschedulable and TaintToleration extend `preFilter`.
pub(crate) const ALL_FILTERS_PREPARE: Span = Span::since(Version::V1_37);
/// There is the extension point `podGroupPostFilter`.
pub(crate) const POD_GROUP_POST_FILTER: Span = Span::since(Version::V1_37);
/// `requestedToCapacityRatio` may not be set beside another scoring strategy.
pub(crate) const UNUSED_RATIO_IS_REFUSED: Span = Span::since(Version::V1_36);
/// There are the extension points `placementGenerate` and `placementScore`.
pub(crate) const PLACEMENT_POINTS: Span = Span::since(Version::V1_36);
