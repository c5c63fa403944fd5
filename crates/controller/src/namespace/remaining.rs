//! What deleting the content of a namespace left behind, and the conditions that tell it.

use std::collections::BTreeMap;

use skiff_runtime::resources::PODS;
use skiff_runtime::{ApiError, Condition, Meta, Resource, Time};

#[derive(Default)]
pub(super) struct RemainingContent {
    /// Group versions that could not be asked.
    pub(super) unavailable: Vec<String>,
    pub(super) failures: Vec<(String, ApiError)>,
    /// How many objects are left, by resource.
    pub(super) content: BTreeMap<String, usize>,
    /// The same by finalizer.
    pub(super) finalizers: BTreeMap<String, usize>,
    /// Pods are left, so nothing else has been touched. As in Kubernetes, the conditions do not
    /// count them.
    pub(super) awaits_pods: bool,
}

impl RemainingContent {
    pub(super) fn add(&mut self, resource: &Resource, left: Result<Vec<Meta>, ApiError>) {
        let name = format!("{}.{}", resource.plural, resource.group());
        match left {
            Err(error) => self.failures.push((name, error)),
            Ok(left) if left.is_empty() => {}
            Ok(_) if *resource == PODS => self.awaits_pods = true,
            Ok(left) => {
                for finalizer in left.iter().flat_map(|object| &object.finalizers) {
                    *self.finalizers.entry(finalizer.to_string()).or_default() += 1;
                }
                self.content.insert(name, left.len());
            }
        }
    }

    pub(super) fn has_content(&self) -> bool {
        self.awaits_pods || !self.content.is_empty() || !self.failures.is_empty()
    }

    /// Only then may the namespace go: what could not be looked at may hold content.
    pub(super) fn is_clean(&self) -> bool {
        !self.has_content() && self.unavailable.is_empty()
    }

    /// Other writers' conditions among `old` stay.
    pub(super) fn conditions(&self, old: &[Condition], now: Time) -> Vec<Condition> {
        let counted = |counts: &BTreeMap<String, usize>, verb: &str| -> Vec<String> {
            counts
                .iter()
                .map(|(name, count)| format!("{name} {verb} {count} resource instances"))
                .collect()
        };

        let failures = self
            .failures
            .iter()
            .map(|(resource, error)| format!("{resource}: {error}"))
            .collect();

        // Each condition has a type, a reason and message for when all is well, and the same for
        // when it lists problems.
        let condition = |kind, fine: (&str, &str), failing: (&str, &str), problems: Vec<String>| {
            let new = if problems.is_empty() {
                Condition::new(kind, false, fine.0, fine.1)
            } else {
                let message = format!("{}: {}", failing.1, problems.join(", "));
                Condition::new(kind, true, failing.0, &message)
            };
            new.following(old, now)
        };

        let ours = [
            condition(
                "NamespaceDeletionDiscoveryFailure",
                (
                    "ResourcesDiscovered",
                    "All resources successfully discovered",
                ),
                ("DiscoveryFailed", "Discovery failed for some groups"),
                self.unavailable.clone(),
            ),
            condition(
                "NamespaceDeletionGroupVersionParsingFailure",
                (
                    "ParsedGroupVersions",
                    "All legacy kube types successfully parsed",
                ),
                ("", ""),
                Vec::new(),
            ),
            condition(
                "NamespaceDeletionContentFailure",
                (
                    "ContentDeleted",
                    "All content successfully deleted, may be waiting on finalization",
                ),
                (
                    "ContentDeletionFailed",
                    "Failed to delete all resource types",
                ),
                failures,
            ),
            condition(
                "NamespaceContentRemaining",
                ("ContentRemoved", "All content successfully removed"),
                ("SomeResourcesRemain", "Some resources are remaining"),
                counted(&self.content, "has"),
            ),
            condition(
                "NamespaceFinalizersRemaining",
                (
                    "ContentHasNoFinalizers",
                    "All content-preserving finalizers finished",
                ),
                (
                    "SomeFinalizersRemain",
                    "Some content in the namespace has finalizers remaining",
                ),
                counted(&self.finalizers, "in"),
            ),
        ];

        let others = old
            .iter()
            .filter(|old| Condition::find(&ours, &old.kind).is_none());
        others.chain(&ours).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use skiff_runtime::ConditionStatus;
    use skiff_runtime::resources::DEPLOYMENTS;

    use super::*;
    use crate::fixture;

    #[test]
    fn a_namespace_goes_only_when_nothing_can_be_left() {
        let held = || fixture(json!({}), json!({"finalizers": ["example.com/hold"]}));
        let cases: [(_, &[&str], &[&str]); 4] = [
            (Ok(vec![]), &[], &[]),
            (Ok(vec![]), &["metrics/v1"], &["groups: metrics/v1"]),
            (Err(ApiError::Stale), &[], &["types: deployments.apps"]),
            (
                Ok(vec![held(), held()]),
                &[],
                &["deployments.apps has 2 ", "example.com/hold in 2 "],
            ),
        ];

        for (left, unavailable, says) in cases {
            let mut remaining = RemainingContent {
                unavailable: unavailable.iter().map(|it| it.to_string()).collect(),
                ..<_>::default()
            };
            remaining.add(&DEPLOYMENTS, left);

            let conditions = remaining.conditions(&[], Time(1));
            let raised: Vec<_> = conditions
                .iter()
                .filter(|condition| condition.status == ConditionStatus::True)
                .collect();
            assert_eq!(
                (remaining.is_clean(), raised.len()),
                (says.is_empty(), says.len())
            );

            assert!(
                raised
                    .iter()
                    .zip(says)
                    .all(|(condition, text)| condition.message.contains(text)),
                "{raised:?}"
            );

            assert_eq!(
                remaining.conditions(&conditions, Time(2)),
                conditions,
                "a second sweep changes nothing"
            );
        }
    }
}
