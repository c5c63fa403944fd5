//! ValidatingAdmissionPolicy and its binding.

use std::collections::HashSet;

use skiff_cel::Purpose;
use skiff_meta::names;
use skiff_release::Release;

use super::expressions::Expressions;
use super::{policy, resource};
use crate::engine::metadata::validate_conditions;
use crate::engine::strategy::{Validate, ValidateIn};
use crate::{Column, Cursor, Resource};

pub(super) fn resources() -> [Resource; 2] {
    let count = Column::new("Validations", "The number of validations.", |policy| {
        policy.at("spec.validations").len()
    });
    let policies = resource(
        "v1",
        "ValidatingAdmissionPolicy",
        "validatingadmissionpolicies",
        ValidateIn(validate_policy),
    )
    .status(ValidateIn(validate_status), &["spec", "metadata"])
    .columns(policy::columns(count));

    let bindings = resource(
        "v1",
        "ValidatingAdmissionPolicyBinding",
        "validatingadmissionpolicybindings",
        Validate(validate_binding),
    )
    .columns(policy::binding_columns());
    [policies, bindings].map(|resource| resource.generation(&["spec"]))
}

fn validate_policy(new: Cursor, old: Option<Cursor>, release: Release) {
    let spec = new.get("spec");
    let mut expressions = policy::validate_spec(spec, old, release);

    let validations = spec.get("validations");
    let annotations = spec.get("auditAnnotations");
    if !validations.is_set() && !annotations.is_set() {
        for list in [validations, annotations] {
            list.required("validations or auditAnnotations must contain at least one item");
        }
    }

    for validation in validations.items() {
        validate_validation(validation, &mut expressions);
    }
    validate_audit_annotations(annotations, new.at("metadata.name").str(), &mut expressions);
}

fn validate_validation(validation: Cursor, expressions: &mut Expressions) {
    expressions.validate(validation.get("expression"), Purpose::Validation);
    if !validation.get("messageExpression").str().trim().is_empty() {
        expressions.validate(validation.get("messageExpression"), Purpose::Message);
    }

    let message = validation.get("message");
    for field in [message, validation.get("messageExpression")] {
        if field.is_set() && field.str().trim().is_empty() {
            field.invalid("must be non-empty if specified");
        }
    }
    if message.str().trim().contains(['\n', '\r']) {
        message.invalid("must not contain line breaks");
    }
    validation
        .get("reason")
        .one_of_if_set(&["Forbidden", "Invalid", "RequestEntityTooLarge"]);
}

fn validate_audit_annotations(
    annotations: Cursor,
    policy_name: &str,
    expressions: &mut Expressions,
) {
    if annotations.len() > 20 {
        annotations.invalid("must not have more than 20 auditAnnotations");
    }

    let mut seen = HashSet::new();
    for annotation in annotations.items() {
        let key = annotation.get("key");
        let value = annotation.get("valueExpression");
        key.check_text(
            &format!("{policy_name}/{}", key.str()),
            names::qualified_name,
        );
        key.unique(&mut seen);
        if value.str().trim().len() > 5 * 1024 {
            value.required("must not exceed 5120 bytes in length");
        } else {
            expressions.validate(value, Purpose::AuditAnnotation);
        }
    }
}

fn validate_status(policy: Cursor, _: Option<Cursor>, release: Release) {
    validate_conditions(policy.at("status.conditions"), release);
    for warning in policy.at("status.typeChecking.expressionWarnings").items() {
        warning.get("warning").require();
        if warning.get("fieldRef").str().trim().is_empty() {
            warning.get("fieldRef").required("");
        } else {
            warning
                .get("fieldRef")
                .check(|text| super::json_path::json_path(text.trim()));
        }
    }
}

fn validate_binding(binding: Cursor, _: Option<Cursor>) {
    let spec = binding.get("spec");
    policy::validate_binding_spec(spec);

    let actions = spec.get("validationActions");
    let mut seen = HashSet::new();
    actions.require();
    for action in actions.items() {
        action.one_of(&["Audit", "Deny", "Warn"]);
        action.unique(&mut seen);
    }

    if seen.contains("Deny") && seen.contains("Warn") {
        actions
            .invalid("must not contain both Deny and Warn, which would say the same thing twice");
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn a_policy_needs_rules_and_something_to_evaluate() {
        let rule = json!({"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"]});
        let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "true"}]});
        Sample::new(
            "admissionregistration.k8s.io/v1 validatingadmissionpolicies",
            json!({"spec": spec}),
        )
        .check_creates(&[
            (
                json!({"spec": {"validations": null}}),
                &[
                    "spec.validations: Required",
                    "spec.auditAnnotations: Required",
                ],
            ),
            (
                json!({"spec": {"matchConstraints": {"resourceRules": null}}}),
                &["spec.matchConstraints.resourceRules: Required"],
            ),
            (
                json!({"spec": {"variables": [{"name": "a-b", "expression": "1"}]}}),
                &["spec.variables[0].name: Invalid"],
            ),
        ]);
    }

    #[test]
    fn a_binding_picks_its_parameters_one_way() {
        let binding = json!({"spec": {"policyName": "a", "validationActions": ["Deny"]}});
        Sample::new(
            "admissionregistration.k8s.io/v1 validatingadmissionpolicybindings",
            binding,
        )
        .check_creates(&[
            (
                json!({"spec": {"validationActions": ["Deny", "Warn"]}}),
                &["spec.validationActions: Invalid"],
            ),
            (
                json!({"spec": {"paramRef": {}}}),
                &[
                    "spec.paramRef: Required",
                    "spec.paramRef.parameterNotFoundAction: Required",
                ],
            ),
        ]);
    }
}
