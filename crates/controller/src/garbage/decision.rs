//! Decides what the collector does with one object.

use skiff_runtime::{Meta, OwnerReference};

use crate::writes::has_finalizer;

pub(super) const FOREGROUND: &str = "foregroundDeletion";
pub(super) const ORPHAN: &str = "orphan";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum OwnerState {
    Present,
    /// On the server, but no watch has shown it.
    Unseen,
    /// The reference cannot be looked up, which is no proof that the owner is gone.
    Unresolvable,
    /// Being deleted in the foreground.
    Waiting,
    Gone,
}

#[derive(Debug, PartialEq)]
pub(super) enum Action {
    Leave,
    /// Drop every other reference.
    KeepOwners(Vec<OwnerReference>),
    /// Replace the references by these, which block nothing.
    Unblock(Vec<OwnerReference>),
    /// With this propagation policy.
    Delete(&'static str),
    FinishForeground,
    OrphanDependents,
}

/// `owners` has the state of each of the object's references, unless the object is being deleted.
pub(super) fn decide<'a>(
    object: &Meta,
    owners: &[OwnerState],
    dependents: impl Iterator<Item = &'a Meta>,
) -> Action {
    let mut dependents = dependents.peekable();
    if is_finalizing(object, ORPHAN) {
        return Action::OrphanDependents;
    }

    if is_finalizing(object, FOREGROUND) {
        let blocked =
            dependents.any(|dependent| blocking(dependent).any(|owner| owner.uid == object.uid));
        return if blocked {
            Action::Leave
        } else {
            Action::FinishForeground
        };
    }

    let holds = |state: &OwnerState| !matches!(state, OwnerState::Waiting | OwnerState::Gone);
    if owners.iter().all(holds) {
        return Action::Leave;
    }
    if owners.iter().any(holds) {
        let kept = object
            .owner_references
            .iter()
            .zip(owners)
            .filter(|(_, state)| holds(state));
        return Action::KeepOwners(kept.map(|(reference, _)| reference.clone()).collect());
    }

    if owners.contains(&OwnerState::Waiting) && dependents.peek().is_some() {
        // A dependent that itself waits may be our owner too, and then each would wait for the
        // other.
        if blocking(object).next().is_some()
            && dependents.any(|dependent| is_finalizing(dependent, FOREGROUND))
        {
            let unblock = |owner: &OwnerReference| OwnerReference {
                block_owner_deletion: Some(false),
                ..owner.clone()
            };
            return Action::Unblock(object.owner_references.iter().map(unblock).collect());
        }
        return Action::Delete("Foreground");
    }

    let policies = [(ORPHAN, "Orphan"), (FOREGROUND, "Foreground")];
    let asked = policies
        .into_iter()
        .find(|(finalizer, _)| has_finalizer(object, finalizer));
    Action::Delete(asked.map_or("Background", |(_, policy)| policy))
}

pub(super) fn is_finalizing(object: &Meta, finalizer: &str) -> bool {
    object.is_deleting() && has_finalizer(object, finalizer)
}

fn blocking(object: &Meta) -> impl Iterator<Item = &OwnerReference> {
    object
        .owner_references
        .iter()
        .filter(|owner| owner.block_owner_deletion == Some(true))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::OwnerState::*;
    use super::*;
    use crate::fixture;

    #[test]
    fn an_object_goes_only_when_no_owner_holds_it() {
        let deleting = |finalizer| json!({"deletionTimestamp": "2030-01-01T00:00:00Z", "finalizers": [finalizer]});
        let dependent =
            |blocks| json!({"ownerReferences": [{"uid": "it", "blockOwnerDeletion": blocks}]});
        let owner = |uid: &str, blocks| OwnerReference {
            uid: uid.into(),
            block_owner_deletion: Some(blocks),
            ..<_>::default()
        };
        let unblocked = Action::Unblock(vec![owner("a", false), owner("b", false)]);
        let cases: [(Value, &[_], Option<Value>, Action); 12] = [
            (json!({}), &[Present, Unseen], None, Action::Leave),
            (
                json!({}),
                &[Gone, Unresolvable],
                None,
                Action::KeepOwners(vec![owner("b", true)]),
            ),
            (
                json!({}),
                &[Present, Waiting],
                None,
                Action::KeepOwners(vec![owner("a", true)]),
            ),
            (
                json!({}),
                &[Gone, Gone],
                Some(dependent(true)),
                Action::Delete("Background"),
            ),
            (
                json!({"finalizers": [ORPHAN]}),
                &[Gone, Gone],
                None,
                Action::Delete("Orphan"),
            ),
            (
                json!({}),
                &[Gone, Waiting],
                None,
                Action::Delete("Background"),
            ),
            (
                json!({}),
                &[Gone, Waiting],
                Some(dependent(true)),
                Action::Delete("Foreground"),
            ),
            (
                json!({}),
                &[Gone, Waiting],
                Some(deleting(FOREGROUND)),
                unblocked,
            ),
            (
                deleting(FOREGROUND),
                &[],
                Some(dependent(true)),
                Action::Leave,
            ),
            (
                deleting(FOREGROUND),
                &[],
                Some(dependent(false)),
                Action::FinishForeground,
            ),
            (
                deleting(ORPHAN),
                &[],
                Some(dependent(true)),
                Action::OrphanDependents,
            ),
            (deleting("example.com/hold"), &[], None, Action::Leave),
        ];

        for (changes, owners, dependent, expected) in cases {
            let base =
                json!({"uid": "it", "ownerReferences": [owner("a", true), owner("b", true)]});
            let dependent: Option<Meta> = dependent.map(|dependent| fixture(json!({}), dependent));
            let decision = decide(&fixture(base, changes.clone()), owners, dependent.iter());
            assert_eq!(decision, expected, "{changes} {owners:?}");
        }
    }
}
