//! What validating and mutating policies have in common, and what their bindings have.

use skiff_meta::names;
use skiff_release::Release;

use super::expressions::Expressions;
use super::{FAILURE_POLICIES, matching};
use crate::engine::column;
use crate::engine::defaults::Defaulter;
use crate::engine::metadata::validate_selector;
use crate::{Column, Cursor};

pub(super) const DEFAULTS: &[Defaulter] = &[
    fails_closed("admissionregistration.v1.ValidatingAdmissionPolicySpec"),
    fails_closed("admissionregistration.v1.MutatingAdmissionPolicySpec"),
    fails_closed("admissionregistration.v1beta1.MutatingAdmissionPolicySpec"),
    fails_closed("admissionregistration.v1alpha1.MutatingAdmissionPolicySpec"),
    Defaulter::Value(
        "admissionregistration.v1alpha1.ParamRef",
        "parameterNotFoundAction",
        r#""Deny""#,
    ),
];

const fn fails_closed(spec: &'static str) -> Defaulter {
    Defaulter::Value(spec, "failurePolicy", r#""Fail""#)
}

/// `count` is the number of validations or mutations.
pub(super) fn columns(count: Column) -> [Column; 4] {
    [
        Column::name(),
        count.typed("integer"),
        Column::new("ParamKind", "The kind of its parameters.", parameter_kind),
        Column::age(),
    ]
}

pub(super) fn binding_columns() -> [Column; 4] {
    [
        Column::name(),
        Column::text(
            "PolicyName",
            "The policy that it puts into force.",
            "spec.policyName",
            "",
        ),
        Column::new("ParamRef", "The parameters that it supplies.", parameters),
        Column::age(),
    ]
}

fn parameter_kind(policy: Cursor) -> String {
    match policy.at("spec.paramKind").if_set() {
        Some(kind) => format!(
            "{}/{}",
            kind.get("apiVersion").str(),
            kind.get("kind").str()
        ),
        None => "<unset>".into(),
    }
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

/// Returns what checks the policy's other expressions, which may use its variables.
pub(super) fn validate_spec<'a>(
    spec: Cursor,
    old: Option<Cursor<'a>>,
    release: Release,
) -> Expressions<'a> {
    spec.get("failurePolicy").one_of(FAILURE_POLICIES);
    if spec.get("paramKind").is_set() {
        validate_parameter_kind(spec.get("paramKind"));
    }

    let constraints = spec.get("matchConstraints");
    _ = constraints.require() && constraints.get("resourceRules").require();
    matching::validate_match_resources(constraints);

    let mut expressions = Expressions::new(spec.get("paramKind").is_set(), old, release);
    expressions.validate_conditions(spec.get("matchConditions"));
    for variable in spec.get("variables").items() {
        expressions.validate_variable(variable);
    }
    expressions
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

pub(super) fn validate_binding_spec(spec: Cursor) {
    spec.get("policyName").require_valid(names::dns_subdomain);
    matching::validate_match_resources(spec.get("matchResources"));
    if spec.get("paramRef").is_set() {
        validate_parameter_reference(spec.get("paramRef"));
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
