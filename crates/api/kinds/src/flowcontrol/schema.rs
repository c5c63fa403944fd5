//! FlowSchema.

use skiff_meta::names::{self, Flaws};
use skiff_release::Release;

use crate::engine::defaults::Defaulter;
use crate::{Column, Cursor, Resource};

pub(super) const DEFAULTS: &[Defaulter] = &[Defaulter::Value(
    "flowcontrol.v1.FlowSchemaSpec",
    "matchingPrecedence",
    "1000",
)];

const VERBS: &[&str] = &[
    "create",
    "delete",
    "deletecollection",
    "get",
    "list",
    "patch",
    "proxy",
    "update",
    "watch",
];
const SUBJECTS: [(&str, &str); 3] = [
    ("Group", "group"),
    ("ServiceAccount", "serviceAccount"),
    ("User", "user"),
];

pub(super) fn resource() -> Resource {
    super::resource("FlowSchema", "flowschemas", validate).columns([
        Column::name(),
        Column::text(
            "PriorityLevel",
            "Where matching requests go.",
            "spec.priorityLevelConfiguration.name",
            "",
        ),
        Column::integer(
            "MatchingPrecedence",
            "The lowest match wins.",
            "spec.matchingPrecedence",
        )
        .typed("string"),
        Column::text(
            "DistinguisherMethod",
            "What tells flows apart.",
            "spec.distinguisherMethod.type",
            "<none>",
        ),
        Column::age(),
        Column::new(
            "MissingPL",
            "Whether the priority level is missing.",
            |schema| {
                let dangling = schema
                    .at("status.conditions")
                    .items()
                    .find(|it| it.get("type").str() == "Dangling");
                dangling
                    .map_or("?", |condition| condition.get("status").str())
                    .to_owned()
            },
        ),
    ])
}

fn validate(new: Cursor, _: Option<Cursor>, _: Release) {
    let spec = new.get("spec");
    spec.get("matchingPrecedence").between(
        if new.at("metadata.name").str() == "exempt" {
            1
        } else {
            2
        },
        10_000,
    );
    spec.at("distinguisherMethod.type")
        .one_of_if_set(&["ByNamespace", "ByUser"]);
    spec.at("priorityLevelConfiguration.name")
        .require_valid(names::dns_subdomain);
    spec.get("rules").items().for_each(validate_rule);

    let fields = [
        "priorityLevelConfiguration",
        "matchingPrecedence",
        "distinguisherMethod",
        "rules",
    ];
    super::validate_fixed(new, "FlowSchema", &fields);
}

fn validate_rule(rule: Cursor) {
    rule.get("subjects").require();
    rule.get("subjects").items().for_each(validate_subject);

    let resources = rule.get("resourceRules");
    let paths = rule.get("nonResourceRules");
    if !resources.is_set() && !paths.is_set() {
        rule.required("at least one of resourceRules and nonResourceRules has to be non-empty");
    }

    for verbs in resources
        .items()
        .chain(paths.items())
        .map(|rule| rule.get("verbs"))
    {
        if names_each(verbs) && !verbs.strings().all(|verb| VERBS.contains(&verb)) {
            verbs.unsupported(VERBS);
        }
    }

    for rule in resources.items() {
        names_each(rule.get("apiGroups"));
        names_each(rule.get("resources"));
        let namespaces = rule.get("namespaces");
        if (namespaces.is_set() || !rule.get("clusterScope").bool()) && names_each(namespaces) {
            namespaces
                .items()
                .for_each(|namespace| _ = namespace.check(names::dns_label));
        }
    }

    for urls in paths
        .items()
        .map(|rule| rule.get("nonResourceURLs"))
        .filter(|urls| names_each(*urls))
    {
        urls.items().for_each(|url| _ = url.check(url_pattern));
    }
}

/// Checks a list that is either `*` alone or some names, and says whether it is names.
fn names_each(list: Cursor) -> bool {
    let has_wildcard = list.strings().any(|item| item == "*");
    if has_wildcard && list.len() > 1 {
        list.invalid("if '*' is present, must not specify anything else");
    }
    list.require() && !has_wildcard
}

fn url_pattern(url: &str) -> Flaws {
    let stem = url.strip_suffix("/*").unwrap_or(url);
    if url.starts_with('/') && !url.contains("//") && !stem.contains([' ', '*']) {
        return Flaws::new();
    }
    vec!["must start with '/', hold no space or '//', and have '*' only as its last segment".into()]
}

fn validate_subject(subject: Cursor) {
    if !subject.get("kind").one_of(&SUBJECTS.map(|(kind, _)| kind)) {
        return;
    }
    for (kind, field) in SUBJECTS {
        let member = subject.get(field);
        if kind != subject.get("kind").str() {
            if member.is_set() {
                member.forbidden(format_args!("may be set only when the kind is '{kind}'"));
            }
        } else if member.require() {
            let name = member.get("name");
            if name.require() && kind == "ServiceAccount" && name.str() != "*" {
                name.check(names::dns_subdomain);
            }
            if kind == "ServiceAccount" {
                member.get("namespace").require_valid(names::dns_label);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn rules_name_subjects_and_requests() {
        let spec = json!({"spec": {"priorityLevelConfiguration": {"name": "a"}}});
        let paths = json!([{"verbs": ["*", "get"], "nonResourceURLs": ["/a/*", "/a*"]}]);
        let rule = json!({"subjects": [{"kind": "User", "group": {"name": "a"}}], "nonResourceRules": paths});
        Sample::new("flowcontrol.apiserver.k8s.io/v1 flowschemas", spec).check_creates(&[
            (json!({}), &[]),
            (
                json!({"spec": {"matchingPrecedence": 1}}),
                &["spec.matchingPrecedence: Invalid"],
            ),
            (
                json!({"metadata": {"name": "catch-all"}}),
                &["spec: Invalid"],
            ),
            (
                json!({"spec": {"rules": [rule]}}),
                &[
                    "spec.rules[0].subjects[0].user: Required",
                    "spec.rules[0].subjects[0].group: Forbidden",
                    "spec.rules[0].nonResourceRules[0].verbs: Invalid",
                    "spec.rules[0].nonResourceRules[0].nonResourceURLs[1]: Invalid",
                ],
            ),
        ]);
    }
}
