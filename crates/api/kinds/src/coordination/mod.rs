//! LeaseCandidate, by which a component stands for a Lease in a coordinated leader election.

use semver::Version;

use crate::cluster::validate_lease_strategy;
use crate::config::data_key;
use crate::engine::strategy::Validate;
use crate::versions::in_versions;
use crate::{Column, Cursor, Family, Property, Resource};

/// Kubernetes serves them whatever their gate says; that only decides whether elections are held.
pub(crate) const FAMILY: Family = Family {
    resources: |_| in_versions(&[V1BETA1, V1ALPHA2], V1BETA1, resource),
    defaults: &[],
    gated: &[],
};

const V1BETA1: &str = "coordination.k8s.io/v1beta1";
const V1ALPHA2: &str = "coordination.k8s.io/v1alpha2";
const OLDEST_FIRST: &str = "OldestEmulationVersion";

fn resource(version: &'static str) -> Resource {
    Resource::new(
        version,
        "LeaseCandidate",
        "leasecandidates",
        Validate(validate),
    )
    .named_by(data_key)
    .properties(&[
        Property::CreateOnUpdate,
        Property::UpdateNeedsVersion,
        Property::AnyFinalizerName,
        Property::NameUncheckedOnUpdate,
    ])
    .columns([
        Column::name(),
        Column::text(
            "LeaseName",
            "The lease that it stands for.",
            "spec.leaseName",
            "",
        ),
        Column::text(
            "BinaryVersion",
            "The version of its program.",
            "spec.binaryVersion",
            "",
        ),
        Column::text(
            "EmulationVersion",
            "The version that it acts as.",
            "spec.emulationVersion",
            "",
        ),
        Column::age(),
    ])
}

fn validate(new: Cursor, old: Option<Cursor>) {
    let lease = new.at("spec.leaseName");
    lease.require();
    if let Some(old) = old {
        lease.immutable(old.at("spec.leaseName"));
    }

    let binary = new.at("spec.binaryVersion");
    let emulation = new.at("spec.emulationVersion");
    let emulated = version_in(emulation);
    if binary.require() && version_in(binary).cmp_precedence(&emulated).is_lt() {
        binary.invalid("must be greater than or equal to `emulationVersion`");
    }

    let strategy = new.at("spec.strategy");
    if strategy.str() == OLDEST_FIRST && emulated == Version::new(0, 0, 0) {
        emulation.required("must be given with this strategy");
    }

    if strategy.require() {
        validate_lease_strategy(strategy);
    }
}

/// An absent or malformed version counts as 0.0.0.
fn version_in(field: Cursor) -> Version {
    let parsed = Version::parse(field.str());
    if parsed.is_err() && !field.is_zero() {
        field.invalid("must be a valid semantic version");
    }
    parsed.unwrap_or(Version::new(0, 0, 0))
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn a_candidate_emulates_no_later_version_than_its_own() {
        let spec = json!({"leaseName": "a", "binaryVersion": "1.37.0", "emulationVersion": "1.36.0", "strategy": super::OLDEST_FIRST});
        let sample = Sample::new(
            "coordination.k8s.io/v1beta1 leasecandidates",
            json!({"spec": spec}),
        );

        sample.check_updates(&[
            (
                json!({"spec": {"emulationVersion": "1.38.0"}}),
                &["spec.binaryVersion: Invalid"],
            ),
            (
                json!({"spec": {"emulationVersion": null}}),
                &["spec.emulationVersion: Required"],
            ),
            (
                json!({"spec": {"emulationVersion": null, "strategy": "a.io/b"}}),
                &[],
            ),
            (
                json!({"spec": {"strategy": "Other"}}),
                &["spec.strategy.strategy: NotSupported"],
            ),
            (
                json!({"spec": {"leaseName": "b"}}),
                &["spec.leaseName: Invalid"],
            ),
        ]);
    }
}
