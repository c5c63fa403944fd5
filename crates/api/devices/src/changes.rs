//! What Kubernetes' allocator changed without a feature gate.

use skiff_release::Span;
use skiff_release::Version::{V1_35, V1_37};

/// An incomplete or invalid pool is passed over. Before, the first was used and the second was an
/// error.
pub(crate) const FAULTY_POOLS_ARE_SKIPPED: Span = Span::since(V1_35);
/// An allocation has each configuration once, and names no requests if it is for all.
pub(crate) const CONFIG_IS_CONDENSED: Span = Span::since(V1_37);
/// Errors name the device that a selector failed on, and the request that exceeds a claim's limit.
pub(crate) const ERRORS_ARE_DETAILED: Span = Span::since(V1_37);
/// DeviceTaintRules have a gate of their own, beside that of taints.
pub(crate) const RULES_HAVE_A_GATE: Span = Span::since(V1_35);
