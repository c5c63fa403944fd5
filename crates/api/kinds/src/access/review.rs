//! The reviews: questions about identity and access, which are answered and not stored.

use skiff_meta::names;
use skiff_release::Release;

use super::changes;
use crate::engine::strategy::ValidateIn;
use crate::{Action, Backing, Cursor, Resource};

const EXACTLY_ONE: &str =
    "exactly one of nonResourceAttributes or resourceAttributes must be specified";

pub(super) fn resources() -> [Resource; 6] {
    let review = |group: &str, kind: &str, action, validate| {
        let plural = format!("{}s", kind.to_lowercase());
        Resource::new(
            &format!("{group}.k8s.io/v1"),
            kind,
            &plural,
            ValidateIn(validate),
        )
        .backed_by(Backing::Action(action))
    };

    [
        review(
            "authentication",
            "TokenReview",
            Action::ReviewToken,
            |_, _, _| {},
        )
        .cluster_scoped(),
        review(
            "authentication",
            "SelfSubjectReview",
            Action::ReviewSelf,
            |_, _, _| {},
        )
        .cluster_scoped(),
        review(
            "authorization",
            "SelfSubjectRulesReview",
            Action::ReviewSelfRules,
            |_, _, _| {},
        )
        .cluster_scoped(),
        review(
            "authorization",
            "SelfSubjectAccessReview",
            Action::ReviewSelfAccess,
            validate_attributes,
        )
        .cluster_scoped(),
        review(
            "authorization",
            "SubjectAccessReview",
            Action::ReviewAccess,
            validate_with_subject,
        )
        .cluster_scoped(),
        review(
            "authorization",
            "LocalSubjectAccessReview",
            Action::ReviewAccess,
            validate_local,
        ),
    ]
}

fn validate_local(review: Cursor, _: Option<Cursor>, release: Release) {
    validate_with_subject(review, None, release);
    let resource = review.at("spec.resourceAttributes");
    let path = review.at("spec.nonResourceAttributes");
    if resource.is_set()
        && !resource
            .get("namespace")
            .same(review.at("metadata.namespace"))
    {
        resource
            .get("namespace")
            .invalid("must match metadata.namespace");
    }
    if path.is_set() {
        path.invalid("disallowed on this kind of request");
    }
}

fn validate_with_subject(review: Cursor, _: Option<Cursor>, release: Release) {
    validate_attributes(review, None, release);
    if !review.at("spec.user").is_set() && !review.at("spec.groups").is_set() {
        review
            .at("spec.user")
            .invalid_as("", "at least one of user or group must be specified");
    }
}

fn validate_attributes(review: Cursor, _: Option<Cursor>, release: Release) {
    let resource = review.at("spec.resourceAttributes");
    let path = review.at("spec.nonResourceAttributes");
    match (resource.is_set(), path.is_set()) {
        (true, false) | (false, true) => {}
        _ if release.has(changes::ATTRIBUTES_CAUSE_AT_SPEC) => {
            review.get("spec").invalid(EXACTLY_ONE)
        }
        (true, true) => path.invalid("cannot be specified in combination with resourceAttributes"),
        (false, false) => resource.invalid(EXACTLY_ONE),
    }

    if review
        .get("metadata")
        .keys()
        .any(|field| !matches!(field, "namespace" | "managedFields"))
    {
        review
            .get("metadata")
            .invalid("must be empty, but for the namespace of a local review");
    }

    validate_selector(resource.get("fieldSelector"), |requirement| {
        _ = requirement.get("key").require()
    });
    validate_selector(resource.get("labelSelector"), |requirement| {
        requirement.get("key").check(names::qualified_name);
        requirement
            .get("values")
            .items()
            .for_each(|value| _ = value.check(names::label_value));
    });
}

/// Unknown operators pass: they may come from a newer server, and the authorizer ignores them.
fn validate_selector(selector: Cursor, validate_operands: fn(Cursor)) {
    let raw = selector.get("rawSelector");
    let requirements = selector.get("requirements");
    if raw.is_set() && requirements.is_set() {
        raw.invalid("may not be specified together with requirements");
    } else if selector.is_set() && !raw.is_set() {
        requirements.require();
    }

    for requirement in requirements.items() {
        validate_operands(requirement);
        let values = requirement.get("values");
        match requirement.get("operator").str() {
            "In" | "NotIn" => _ = values.require(),
            "Exists" | "DoesNotExist" if values.is_set() => {
                values.forbidden("this operator takes no values")
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use super::*;
    use skiff_schema::Report;

    #[test]
    fn a_local_review_asks_one_question_about_its_own_namespace() {
        let cases: [(_, &[&str]); 4] = [
            (json!({}), &[]),
            (
                json!({"metadata": {"name": "a"}, "spec": {"user": null}}),
                &["metadata", "spec.user"],
            ),
            (
                json!({"spec": {"resourceAttributes": null, "nonResourceAttributes": {}}}),
                &["spec.nonResourceAttributes"],
            ),
            (
                json!({"spec": {"resourceAttributes": {"namespace": "b", "labelSelector": {}}}}),
                &[
                    "spec.resourceAttributes.labelSelector.requirements",
                    "spec.resourceAttributes.namespace",
                ],
            ),
        ];
        for (patch, want) in cases {
            let mut review = json!({"metadata": {"namespace": "a"}, "spec": {"user": "u", "resourceAttributes": {"namespace": "a"}}});
            skiff_merge::merge_patch(&mut review, &patch);
            let ty = crate::builtin("authorization.v1.LocalSubjectAccessReview");
            let report = Report::default();
            validate_local(
                Cursor::reporting(&review, ty, &report),
                None,
                Release::default(),
            );
            assert_eq!(
                report
                    .into_findings()
                    .into_iter()
                    .map(|finding| finding.path)
                    .collect::<Vec<_>>(),
                want,
                "{patch}"
            );
        }
    }
}
