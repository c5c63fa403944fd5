//! Lease.

use skiff_meta::names;

use crate::engine::strategy::Validate;
use crate::{Column, Cursor, Property, Resource};

pub(super) fn resource() -> Resource {
    Resource::new(
        "coordination.k8s.io/v1",
        "Lease",
        "leases",
        Validate(validate),
    )
    .properties(&[
        Property::CreateOnUpdate,
        Property::UpdateNeedsVersion,
        Property::AnyFinalizerName,
        Property::NameUncheckedOnUpdate,
    ])
    .columns([
        Column::name(),
        Column::text("Holder", "Who holds it.", "spec.holderIdentity", ""),
        Column::age(),
    ])
}

fn validate(new: Cursor, _: Option<Cursor>) {
    let duration = new.at("spec.leaseDurationSeconds");
    if duration.opt_int().is_some_and(|seconds| seconds <= 0) {
        duration.invalid("must be greater than 0");
    }
    new.at("spec.leaseTransitions").non_negative();

    let strategy = new.at("spec.strategy");
    let preferred = new.at("spec.preferredHolder");
    validate_lease_strategy(strategy);
    if !preferred.is_zero() && strategy.is_zero() {
        preferred.forbidden("may only be specified if `strategy` is defined");
    }
}

/// How a leader is chosen: in Kubernetes' own way, or in one that is named with a domain.
pub(crate) fn validate_lease_strategy(strategy: Cursor) {
    // Kubernetes doubles the last step of this path.
    let strategy = strategy.child("strategy");
    if strategy.str().contains('/') {
        strategy.check(names::qualified_name);
    } else {
        strategy.one_of_if_set(&["OldestEmulationVersion"]);
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn counts_are_checked_and_coordination_is_dropped() {
        let sample = Sample::new(
            "coordination.k8s.io/v1 leases",
            json!({"spec": {"preferredHolder": "b"}}),
        );
        assert_eq!(sample.created()["spec"], json!({}));
        sample.check_creates(&[(
            json!({"spec": {"leaseDurationSeconds": 0, "leaseTransitions": -1}}),
            &[
                "spec.leaseDurationSeconds: Invalid",
                "spec.leaseTransitions: Invalid",
            ],
        )]);
    }
}
