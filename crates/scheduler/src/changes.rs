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
