//! Lease.

use crate::{Column, Context, Cursor, Editor, Property, Resource, Strategy};

pub(super) fn resource() -> Resource {
    Resource::new("coordination.k8s.io/v1", "Lease", "leases", Lease)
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

/// The fields of coordinated leader election, which is off.
const DISABLED: [&str; 2] = ["spec.strategy", "spec.preferredHolder"];

struct Lease;

impl Strategy for Lease {
    fn prepare_create(&self, new: &mut Editor, _: &Context) {
        DISABLED.into_iter().for_each(|path| new.clear(path));
    }

    fn prepare_update(&self, new: &mut Editor, old: Cursor, _: &Context) {
        DISABLED
            .into_iter()
            .filter(|path| !old.at(path).is_set())
            .for_each(|path| new.clear(path));
    }

    fn validate(&self, new: Cursor, _: Option<Cursor>, _: &Context) {
        let duration = new.at("spec.leaseDurationSeconds");
        if duration.opt_int().is_some_and(|seconds| seconds <= 0) {
            duration.invalid("must be greater than 0");
        }
        new.at("spec.leaseTransitions").non_negative();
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
