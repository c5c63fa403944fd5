//! RoleBinding and ClusterRoleBinding.

use skiff_meta::names;
use skiff_release::Release;

use super::changes;
use super::role::rbac;
use crate::engine::column::join;
use crate::engine::defaults::Defaulter;
use crate::{Column, Cursor, Resource};

const GROUP: &str = "rbac.authorization.k8s.io";

pub(super) const DEFAULTS: &[Defaulter] = &[
    Defaulter::Rule("rbac.v1.RoleRef", |role| role.default("apiGroup", GROUP)),
    Defaulter::Rule("rbac.v1.Subject", |subject| {
        if matches!(subject.at("kind").str(), "User" | "Group") {
            subject.default("apiGroup", GROUP);
        }
    }),
];

pub(super) fn resources() -> [Resource; 2] {
    [
        rbac("RoleBinding", "rolebindings", |new, old, release| {
            validate(new, old, &["Role", "ClusterRole"], release)
        }),
        rbac(
            "ClusterRoleBinding",
            "clusterrolebindings",
            validate_cluster_binding,
        )
        .cluster_scoped(),
    ]
    .map(|resource| {
        resource.columns([
            Column::name(),
            Column::new("Role", "The role that it grants.", |binding| {
                format!(
                    "{}/{}",
                    binding.at("roleRef.kind").str(),
                    binding.at("roleRef.name").str()
                )
            }),
            Column::age(),
            Column::new("Users", "The users that it names.", |binding| {
                subjects(binding, "User")
            })
            .wide(),
            Column::new("Groups", "The groups that it names.", |binding| {
                subjects(binding, "Group")
            })
            .wide(),
            Column::new(
                "ServiceAccounts",
                "The accounts that it names.",
                |binding| subjects(binding, "ServiceAccount"),
            )
            .wide(),
        ])
    })
}

fn subjects(binding: Cursor, kind: &str) -> String {
    let shown = |subject: Cursor| match kind {
        "ServiceAccount" => format!(
            "{}/{}",
            subject.get("namespace").str(),
            subject.get("name").str()
        ),
        _ => subject.get("name").str().into(),
    };
    join(
        binding
            .get("subjects")
            .items()
            .filter(|subject| subject.get("kind").str() == kind)
            .map(shown),
        ", ",
    )
}

fn validate_cluster_binding(new: Cursor, old: Option<Cursor>, release: Release) {
    validate(new, old, &["ClusterRole"], release);
    let accounts = new
        .get("subjects")
        .items()
        .filter(|subject| subject.get("kind").str() == "ServiceAccount");
    accounts.for_each(|account| _ = account.get("namespace").require());
}

fn validate(new: Cursor, old: Option<Cursor>, role_kinds: &[&str], release: Release) {
    let role = new.get("roleRef");
    role.get("apiGroup").one_of(&[GROUP]);
    role.get("kind").one_of(role_kinds);
    role.get("name").require_valid(names::path_segment);
    if old.is_some_and(|old| !role.same(old.get("roleRef"))) {
        role.invalid(if release.has(changes::ROLE_IMMUTABLE) {
            "field is immutable"
        } else {
            "cannot change roleRef"
        });
    }

    for subject in new.get("subjects").items() {
        subject.get("name").require();
        if subject.get("kind").str() == "ServiceAccount" {
            subject.get("name").check_if_given(names::dns_subdomain);
            subject.get("apiGroup").one_of(&[""]);
        } else if subject
            .get("kind")
            .one_of(&["ServiceAccount", "User", "Group"])
        {
            subject.get("apiGroup").one_of(&[GROUP]);
        }
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn subjects_are_checked_by_kind_and_the_role_stays() {
        let binding = json!({"roleRef": {"kind": "ClusterRole", "name": "view"}, "subjects": [{"kind": "User", "name": "A b"}]});
        let sample = Sample::new("rbac.authorization.k8s.io/v1 clusterrolebindings", binding);
        assert_eq!(sample.created()["subjects"][0]["apiGroup"], super::GROUP);
        sample.check_creates(&[
            (
                json!({"roleRef": {"kind": "Role"}}),
                &["roleRef.kind: NotSupported"],
            ),
            (
                json!({"subjects": [{"kind": "ServiceAccount", "name": "A"}]}),
                &[
                    "subjects[0].name: Invalid",
                    "subjects[0].namespace: Required",
                ],
            ),
        ]);
        sample.check_updates(&[(json!({"roleRef": {"name": "edit"}}), &["roleRef: Invalid"])]);
    }
}
