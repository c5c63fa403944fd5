//! ValidatingAdmissionPolicy and its binding.

use std::collections::HashSet;

use skiff_cel::{AdmissionCompiler, Purpose};
use skiff_meta::names;
use skiff_release::Release;

use super::matching::{self, validate_expression};
use super::{FAILURE_POLICIES, resource};
use crate::engine::column;
use crate::engine::defaults::Defaulter;
use crate::engine::metadata::{validate_conditions, validate_selector};
use crate::engine::strategy::{Validate, ValidateIn};
use crate::{Column, Cursor, Resource};

pub(super) const DEFAULTS: &[Defaulter] = &[Defaulter::Value(
    "admissionregistration.v1.ValidatingAdmissionPolicySpec",
    "failurePolicy",
    r#""Fail""#,
)];

#[rustfmt::skip]
const CEL_KEYWORDS: &[&str] = &[
    "true", "false", "null", "in", "as", "break", "const", "continue", "else", "for", "function", "if", "import", "let",
    "loop", "package", "namespace", "return", "var", "void", "while",
];

pub(super) fn resources() -> [Resource; 2] {
    let policy = resource(
        "ValidatingAdmissionPolicy",
        "validatingadmissionpolicies",
        Validate(validate_policy),
    )
    .status(ValidateIn(validate_status), &["spec", "metadata"])
    .columns([
        Column::name(),
        Column::new("Validations", "The number of validations.", |policy| {
            policy.at("spec.validations").len()
        })
        .typed("integer"),
        Column::new(
            "ParamKind",
            "The kind of its parameters.",
            |policy| match policy.at("spec.paramKind") {
                kind if kind.is_set() => format!(
                    "{}/{}",
                    kind.get("apiVersion").str(),
                    kind.get("kind").str()
                ),
                _ => "<unset>".into(),
            },
        ),
        Column::age(),
    ]);

    let binding = resource(
        "ValidatingAdmissionPolicyBinding",
        "validatingadmissionpolicybindings",
        Validate(validate_binding),
    )
    .columns([
        Column::name(),
        Column::text(
            "PolicyName",
            "The policy that it puts into force.",
            "spec.policyName",
            "",
        ),
        Column::new("ParamRef", "The parameters that it supplies.", parameters),
        Column::age(),
    ]);
    [policy, binding].map(|resource| resource.generation(&["spec"]))
}

fn parameters(binding: Cursor) -> String {
    let reference = binding.at("spec.paramRef");
    match reference.get("name").str() {
        "" if reference.get("selector").is_set() => spelled_out(reference.get("selector")),
        "" => "<unset>".into(),
        name => format!(
            "{}/{name}",
            column::or(reference.get("namespace").str(), "*")
        ),
    }
}

/// Kubernetes prints this one selector as a Go value.
fn spelled_out(selector: Cursor) -> String {
    let labels = column::join(
        selector
            .get("matchLabels")
            .entries()
            .map(|(key, value)| format!("{key}: {},", value.str())),
        "",
    );
    let expressions = selector.get("matchExpressions").items().map(|expression| {
        let key = expression.get("key").str();
        let operator = expression.get("operator").str();
        let values = column::join(expression.get("values").strings(), " ");
        format!("LabelSelectorRequirement{{Key:{key},Operator:{operator},Values:[{values}],}},")
    });
    let expressions = column::join(expressions, "");
    format!(
        "&LabelSelector{{MatchLabels:map[string]string{{{labels}}},MatchExpressions:[]LabelSelectorRequirement{{{expressions}}},}}"
    )
}

fn validate_policy(policy: Cursor, _: Option<Cursor>) {
    let spec = policy.get("spec");
    spec.get("failurePolicy").one_of(FAILURE_POLICIES);
    if spec.get("paramKind").is_set() {
        validate_parameter_kind(spec.get("paramKind"));
    }
    _ = spec.get("matchConstraints").require()
        && spec.at("matchConstraints.resourceRules").require();
    matching::validate_match_resources(spec.get("matchConstraints"));

    let mut compiler = AdmissionCompiler::new(spec.get("paramKind").is_set());
    matching::validate_conditions(spec.get("matchConditions"), &compiler);
    spec.get("variables")
        .items()
        .for_each(|variable| validate_variable(variable, &mut compiler));

    let validations = spec.get("validations");
    let annotations = spec.get("auditAnnotations");
    if !validations.is_set() && !annotations.is_set() {
        [validations, annotations].iter().for_each(|list| {
            list.required("validations or auditAnnotations must contain at least one item")
        });
    }
    validations
        .items()
        .for_each(|validation| validate_validation(validation, &compiler));
    validate_audit_annotations(annotations, policy.at("metadata.name").str(), &compiler);
}

fn validate_parameter_kind(parameters: Cursor) {
    let api_version = parameters.get("apiVersion");
    let kind = parameters.get("kind");

    if api_version.require() {
        let (group, version) = api_version
            .str()
            .split_once('/')
            .unwrap_or(("", api_version.str()));
        _ = group.is_empty() || api_version.check_text(group, names::dns_subdomain);
        api_version.check_text(version, names::dns_1035_label);
    }
    kind.require_valid(names::kind);
}

fn validate_variable(variable: Cursor, compiler: &mut AdmissionCompiler) {
    let name = variable.get("name");
    let is_identifier = !name.str().starts_with(|c: char| c.is_ascii_digit())
        && name
            .str()
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !CEL_KEYWORDS.contains(&name.str());

    if name.str().trim().is_empty() {
        name.required("");
    } else if !is_identifier {
        name.invalid("must be a valid CEL identifier");
    }
    validate_expression(variable.get("expression"), |source| {
        compiler.variable(name.str(), source)
    });
}

fn validate_validation(validation: Cursor, compiler: &AdmissionCompiler) {
    validate_expression(validation.get("expression"), |source| {
        compiler.compile(Purpose::Validation, source)
    });
    if !validation.get("messageExpression").str().trim().is_empty() {
        validate_expression(validation.get("messageExpression"), |source| {
            compiler.compile(Purpose::Message, source)
        });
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
    compiler: &AdmissionCompiler,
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
            validate_expression(value, |source| {
                compiler.compile(Purpose::AuditAnnotation, source)
            });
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
    spec.get("policyName").require_valid(names::dns_subdomain);
    matching::validate_match_resources(spec.get("matchResources"));
    if spec.get("paramRef").is_set() {
        validate_parameter_reference(spec.get("paramRef"));
    }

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

fn validate_parameter_reference(reference: Cursor) {
    let name = reference.get("name");
    let selector = reference.get("selector");
    name.check(names::path_segment);
    validate_selector(selector);
    match (name.is_set(), selector.is_set()) {
        (true, true) => [name, selector]
            .iter()
            .for_each(|field| field.forbidden("name and selector are mutually exclusive")),
        (false, false) => reference.required("one of name or selector must be specified"),
        _ => {}
    }
    reference
        .get("parameterNotFoundAction")
        .require_one_of(&["Deny", "Allow"]);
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
