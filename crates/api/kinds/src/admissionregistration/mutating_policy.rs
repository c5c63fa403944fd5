//! MutatingAdmissionPolicy and its binding.

use skiff_cel::Purpose;
use skiff_release::{Gate, Release};

use super::expressions::Expressions;
use super::{REINVOCATION_POLICIES, policy, resource};
use crate::engine::strategy::{Validate, ValidateIn};
use crate::{Column, Cursor, Resource};

/// A delete has no object to change.
const OPERATIONS: &[&str] = &["*", "CONNECT", "CREATE", "UPDATE"];

/// Each patch type, with the field that holds its expression.
const PATCH_TYPES: [(&str, &str, Purpose); 2] = [
    (
        "ApplyConfiguration",
        "applyConfiguration",
        Purpose::ApplyConfiguration,
    ),
    ("JSONPatch", "jsonPatch", Purpose::JsonPatch),
];

pub(super) fn resources(release: Release) -> impl Iterator<Item = Resource> {
    let is_served = release.on(Gate::MutatingAdmissionPolicy);
    let all = ["v1", "v1beta1", "v1alpha1"]
        .into_iter()
        .flat_map(in_version);
    all.map(move |resource| resource.generation(&["spec"]).served_if(is_served))
}

fn in_version(version: &str) -> [Resource; 2] {
    let count = Column::new("Mutations", "The number of mutations.", |policy| {
        policy.at("spec.mutations").len()
    });
    let policies = resource(
        version,
        "MutatingAdmissionPolicy",
        "mutatingadmissionpolicies",
        ValidateIn(validate_policy),
    );
    let bindings = resource(
        version,
        "MutatingAdmissionPolicyBinding",
        "mutatingadmissionpolicybindings",
        Validate(validate_binding),
    );

    [
        policies.columns(policy::columns(count)),
        bindings.columns(policy::binding_columns()),
    ]
}

fn validate_policy(new: Cursor, old: Option<Cursor>, release: Release) {
    let spec = new.get("spec");
    let mut expressions = policy::validate_spec(spec, old, release);
    validate_operations(spec.at("matchConstraints.resourceRules"));

    let mutations = spec.get("mutations");
    mutations.require_because("mutations must contain at least one item");
    for mutation in mutations.items() {
        validate_mutation(mutation, &mut expressions);
    }

    spec.get("reinvocationPolicy")
        .require_one_of(REINVOCATION_POLICIES);
}

fn validate_mutation(mutation: Cursor, expressions: &mut Expressions) {
    let chosen = mutation.get("patchType");
    if !chosen.require_one_of(&PATCH_TYPES.map(|(name, ..)| name)) {
        return;
    }

    let chosen = chosen.str();
    for (name, field, purpose) in PATCH_TYPES {
        let patch = mutation.get(field);
        match (name == chosen, patch.is_set()) {
            (true, true) => expressions.validate(patch.get("expression"), purpose),
            (true, false) => {
                patch.required(format_args!("must be specified when patchType is {chosen}"))
            }
            (false, true) => patch.invalid_as(
                format!("{{{field}}}"),
                format_args!("must not be specified when patchType is {chosen}"),
            ),
            (false, false) => {}
        }
    }
}

/// Kubernetes reports these without the index of the rule.
fn validate_operations(rules: Cursor) {
    let reported_at = rules.child("operations");
    for operation in rules
        .items()
        .flat_map(|rule| rule.get("operations").items())
    {
        operation.placed(reported_at).one_of(OPERATIONS);
    }
}

fn validate_binding(binding: Cursor, _: Option<Cursor>) {
    policy::validate_binding_spec(binding.get("spec"));
    validate_operations(binding.at("spec.matchResources.resourceRules"));
}

#[cfg(test)]
mod tests {
    use skiff_release::{Release, Version};
    use skiff_value::{Value, json};

    use crate::engine::testing::Sample;

    const POLICIES: &str = "admissionregistration.k8s.io/v1 mutatingadmissionpolicies";

    fn rules(operation: &str) -> Value {
        json!({"resourceRules": [{"operations": [operation], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"]}]})
    }

    fn policy(mutation: Value) -> Value {
        json!({"spec": {"matchConstraints": rules("*"), "reinvocationPolicy": "Never", "mutations": [mutation]}})
    }

    fn patching(expression: &str) -> Value {
        policy(json!({"patchType": "JSONPatch", "jsonPatch": {"expression": expression}}))
    }

    #[test]
    fn a_mutation_has_the_one_expression_of_its_patch_type() {
        let sample = Sample::in_release(
            Release::of(Version::V1_36),
            POLICIES,
            patching("[JSONPatch{op: 'test'}]"),
        );
        assert_eq!(sample.created()["spec"]["failurePolicy"], "Fail");

        sample.check_creates(&[
            (
                patching("Object{}"),
                &["spec.mutations[0].jsonPatch.expression: Invalid"],
            ),
            (
                patching("[JSONPatch{op: 1}]"),
                &["spec.mutations[0].jsonPatch.expression: Invalid"],
            ),
            (
                policy(json!({"patchType": "ApplyConfiguration", "jsonPatch": {}})),
                &[
                    "spec.mutations[0].applyConfiguration: Required",
                    "spec.mutations[0].jsonPatch: Invalid",
                ],
            ),
            (
                json!({"spec": {"reinvocationPolicy": null}}),
                &["spec.reinvocationPolicy: Required"],
            ),
            (
                json!({"spec": {"matchConstraints": rules("DELETE")}}),
                &["spec.matchConstraints.resourceRules.operations: NotSupported"],
            ),
        ]);
    }
}
