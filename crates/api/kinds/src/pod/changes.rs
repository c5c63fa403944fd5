//! What Kubernetes changed about pods without a gate.

use skiff_release::{Span, Version};

/// An init container's restart rules need a policy, and its status is held to them.
pub(super) const INIT_RESTART_RULES_CHECKED: Span = Span::since(Version::V1_35);

/// `kubectl get` shows a container that failed rather than one that completed.
pub(super) const ERROR_BEATS_COMPLETED: Span = Span::since(Version::V1_35);

/// A resize notices what is added to an empty list of resources.
pub(super) const RESIZE_SEES_ADDED_RESOURCES: Span = Span::since(Version::V1_35);

/// A resize that is refused for its pod-level resources gets the other findings too.
pub(super) const POD_LEVEL_RESIZE_CHECKED_LATE: Span = Span::since(Version::V1_35);

/// One extended resource of a container may map to several requests.
pub(super) const MAPPINGS_KEYED_BY_REQUEST: Span = Span::since(Version::V1_35);

/// A refused eviction quotes the budget's condition.
pub(super) const BUDGET_SAYS_WHY: Span = Span::since(Version::V1_35);

/// Too many restart rules or exit codes are `TooMany`, not `TooLong`.
pub(super) const RESTART_RULES_TOO_MANY: Span = Span::since(Version::V1_36);

/// An ordinary init container may not ask to be restarted on a resize.
pub(super) const INIT_RESIZE_NEVER_RESTARTS: Span = Span::since(Version::V1_36);

/// What a resize may not change in an init container is reported at that container.
pub(super) const INIT_RESIZE_CAUSES_INDEXED: Span = Span::since(Version::V1_36);

/// A malformed claim name in the status is reported at its own field.
pub(super) const CLAIM_NAME_CAUSE_AT_FIELD: Span = Span::since(Version::V1_36);

/// A container that uses a resource claim can be resized.
pub(super) const RESIZE_KEEPS_CLAIMS: Span = Span::since(Version::V1_37);

/// `shareProcessNamespace` is no longer reported under `securityContext`.
pub(super) const SHARED_PROCESSES_CAUSE_AT_FIELD: Span = Span::since(Version::V1_37);

/// An image volume needs its reference in a template too.
pub(super) const TEMPLATE_NEEDS_IMAGE_REFERENCE: Span = Span::since(Version::V1_37);

/// `CAP_SYS_ADMIN` without privilege escalation may stay where it is stored.
pub(super) const STORED_SYS_ADMIN_MAY_STAY: Span = Span::since(Version::V1_37);

/// A binding must give a valid name for the node.
pub(super) const BINDING_CHECKS_NODE_NAME: Span = Span::since(Version::V1_37);

/// A status update that leaves out the pod's claims does not clear them.
pub(super) const STATUS_KEEPS_CLAIMS: Span = Span::since(Version::V1_37);

/// The user that a container reports may be any unsigned 32-bit number.
pub(super) const STATUS_UID_HAS_32_BITS: Span = Span::since(Version::V1_37);

/// Health may be reported for the claim that backs a pod's extended resources.
pub(super) const HEALTH_OF_EXTENDED_CLAIMS: Span = Span::since(Version::V1_37);

/// An eviction that a broken budget forbids has the cause `DisruptionBudget`.
pub(super) const FORBIDDEN_EVICTION_HAS_CAUSE: Span = Span::since(Version::V1_37);

/// `podIPs` without a `podIP` is a cause of its own.
pub(super) const POD_IP_PAIRED: Span = Span::since(Version::V1_37);
