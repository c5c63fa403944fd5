//! Decides a definition's accepted names and its conditions. No I/O.

use std::collections::HashSet;

use skiff_admission::WebhookClient;
use skiff_auth::json::{items, text};
use skiff_value::{Value, json};

use crate::conditions::{is_condition_true, set_condition};

/// The names that the definitions of one group have been granted.
#[derive(Default)]
pub(super) struct TakenNames {
    resources: HashSet<String>,
    kinds: HashSet<String>,
}

impl TakenNames {
    pub(super) fn by<'d>(definitions: impl Iterator<Item = &'d Value>) -> Self {
        let mut taken = Self::default();
        for names in definitions.map(|definition| &definition["status"]["acceptedNames"]) {
            let resources = [&names["plural"], &names["singular"]]
                .into_iter()
                .chain(items(&names["shortNames"]));
            taken
                .resources
                .extend(resources.map(|name| text(name).to_owned()));
            taken
                .kinds
                .extend([&names["kind"], &names["listKind"]].map(|name| text(name).to_owned()));
        }
        taken
    }
}

/// The status that a definition should have.
pub(super) fn status(definition: &Value, taken: &TakenNames, now: &str) -> Value {
    let mut status = definition["status"].clone();
    if let Some((is_approved, reason, message)) = approval(definition) {
        set_condition(
            &mut status,
            "KubernetesAPIApprovalPolicyConformant",
            (is_approved, reason, &message),
            now,
        );
    }

    let conflict = grant(
        &definition["spec"]["names"],
        &mut status["acceptedNames"],
        taken,
    );
    let accepted = conflict.as_ref().map_or(
        (true, "NoConflicts", "no conflicts found"),
        |(reason, why)| (false, *reason, why),
    );

    set_condition(&mut status, "NamesAccepted", accepted, now);
    if !is_condition_true(definition, "Established") {
        let client = &definition["spec"]["conversion"]["webhook"]["clientConfig"];
        let established = match conflict {
            Some(_) => (false, "NotAccepted", "not all names are accepted"),
            None if client.get("caBundle").is_some() && !WebhookClient::new(client).is_usable() => {
                (
                    false,
                    "InvalidCABundle",
                    "the conversion webhook's caBundle holds no usable certificate",
                )
            }
            None => (
                true,
                "InitialNamesAccepted",
                "the initial names have been accepted",
            ),
        };
        set_condition(&mut status, "Established", established, now);
    }
    status
}

/// Grants each name that is free. Returns the last conflict.
fn grant(
    wanted: &Value,
    granted: &mut Value,
    taken: &TakenNames,
) -> Option<(&'static str, String)> {
    let mut conflict = None;
    for (field, reason, pool) in [
        ("plural", "PluralConflict", Some(&taken.resources)),
        ("singular", "SingularConflict", Some(&taken.resources)),
        ("shortNames", "ShortNamesConflict", Some(&taken.resources)),
        ("kind", "KindConflict", Some(&taken.kinds)),
        ("listKind", "ListKindConflict", Some(&taken.kinds)),
        ("categories", "", None),
    ] {
        let is_others = |name: &&Value| {
            !each(&granted[field]).contains(name)
                && pool.is_some_and(|pool| pool.contains(text(name)))
        };
        match each(&wanted[field]).iter().find(is_others) {
            Some(name) => conflict = Some((reason, format!("{name} is already in use"))),
            None => skiff_merge::merge_patch(granted, &json!({field: wanted[field]})),
        }
    }
    conflict
}

/// A list's items, or the one value.
fn each(value: &Value) -> &[Value] {
    if value.is_string() {
        std::slice::from_ref(value)
    } else {
        items(value)
    }
}

/// Only groups that belong to the Kubernetes project need it.
fn approval(definition: &Value) -> Option<(bool, &'static str, String)> {
    let group = format!(".{}", text(&definition["spec"]["group"]));
    let given = text(&definition["metadata"]["annotations"]["api-approved.kubernetes.io"]);
    (group.ends_with(".k8s.io") || group.ends_with(".kubernetes.io")).then(|| match given {
        "" => (
            false,
            "MissingAnnotation",
            "protected groups must have approval annotation".into(),
        ),
        _ if given.starts_with("unapproved") => (
            false,
            "UnapprovedAnnotation",
            format!("not approved: {given:?}"),
        ),
        _ if given.contains("://") => (true, "ApprovedAnnotation", format!("approved in {given}")),
        _ => (
            false,
            "InvalidAnnotation",
            "the approval annotation must be a URL or start with \"unapproved\"".into(),
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn free_names_are_granted_and_an_established_definition_stays_so() {
        let names = |plural: &str, kind: &str, short: &[&str]| {
            json!({
                "plural": plural,
                "singular": &plural[..3],
                "kind": kind,
                "listKind": format!("{plural}List"),
                "shortNames": short,
            })
        };

        let rival = json!({"status": {"acceptedNames": names("caps", "Cap", &["c"])}});
        let established = json!({
            "acceptedNames": names("hats", "Hat", &["h"]),
            "conditions": [{"type": "Established", "status": "True"}],
        });

        for (wanted, before, reason, is_established, short_names) in [
            (
                names("hats", "Hat", &["h"]),
                json!({}),
                "NoConflicts",
                true,
                json!(["h"]),
            ),
            (
                names("hats", "Cap", &["h"]),
                json!({}),
                "KindConflict",
                false,
                json!(["h"]),
            ),
            (
                names("hats", "Hat", &["h", "cap"]),
                json!({}),
                "ShortNamesConflict",
                false,
                json!(null),
            ),
            (
                names("hats", "Hat", &["h", "c"]),
                established.clone(),
                "ShortNamesConflict",
                true,
                json!(["h"]),
            ),
            (
                names("hats", "Hat", &["h", "x"]),
                established,
                "NoConflicts",
                true,
                json!(["h", "x"]),
            ),
        ] {
            let mut definition =
                json!({"spec": {"group": "a.io", "names": wanted}, "status": before});
            definition["status"] = status(
                &definition,
                &TakenNames::by([&rival, &definition].into_iter()),
                "first",
            );

            let accepted = items(&definition["status"]["conditions"])
                .iter()
                .find(|it| it["type"] == "NamesAccepted");
            assert_eq!(accepted.unwrap()["reason"], reason, "{wanted}");
            assert_eq!(
                is_condition_true(&definition, "Established"),
                is_established,
                "{wanted}"
            );

            assert_eq!(
                definition["status"]["acceptedNames"]["shortNames"], short_names,
                "{wanted}"
            );
            assert_eq!(
                status(
                    &definition,
                    &TakenNames::by([&rival, &definition].into_iter()),
                    "later"
                ),
                definition["status"]
            );
        }
    }
}
