//! Which children belong to which owner: indexes, adoption and release, for any owner with a
//! selector.

use std::sync::Arc;

use serde_json::{Value, json};
use skiff_runtime::{Api, ApiError, Informer, Key, Meta, Object, OwnerReference, Queue, Term};

use crate::manager::{Manager, Watched};
use crate::matching::{self, Selects};
use crate::writes;

pub(crate) trait Owner: Watched + Selects {}

impl<T: Watched + Selects> Owner for T {}

/// Wakes an owner when one of its children changes, and when an orphan matches its selector.
pub(crate) fn watch<O: Owner, C: Watched>(manager: &mut Manager, queue: &Queue) {
    let owners = manager.informer::<O>();
    manager.watch(queue, move |child: &C| match child.meta().controller() {
        Some(_) => controller_key::<O, _>(child.meta()).into_iter().collect(),
        None => matching::selecting(&owners, child.meta()),
    });
}

/// The child's controller, if it is an `O`.
pub(crate) fn controller_key<O: Watched, A>(child: &Meta<A>) -> Option<Key> {
    let controller = child
        .controller()
        .filter(|controller| *controller.kind == *O::RESOURCE.kind)?;
    Some(Key::new(child.namespace.clone(), controller.name.clone()))
}

/// The owner's children among those that `count`, or `None` after adopting or releasing some: that
/// wakes it again.
pub(crate) async fn claim<O: Owner, C: Object>(
    owner: &O,
    owners: &Informer<O>,
    children: &Informer<C>,
    count: impl Fn(&C) -> bool,
) -> Result<Option<Vec<Arc<C>>>, ApiError> {
    let meta = owner.meta();
    let mut candidates = children.find(&Term::Controller(meta.uid.clone()));
    candidates.extend(children.find(&Term::Orphan(
        meta.namespace.clone(),
        matching::anchor(owner.selector()),
    )));

    candidates.retain(|child| count(child));
    let Classified {
        keep,
        adopt,
        release,
    } = classify(owner, candidates);
    if adopt.is_empty() && release.is_empty() {
        return Ok(Some(keep));
    }

    if !adopt.is_empty() {
        // An owner that is being deleted with `--cascade=orphan` must not take its children back.
        let current = owners.api().get_metadata(&meta.key()).await?;
        if current.uid != meta.uid || current.is_deleting() {
            return Err(ApiError::Stale);
        }
    }

    let reference = meta.as_controller(&O::RESOURCE);
    let changes = adopt
        .iter()
        .map(|child| (child, Some(&reference)))
        .chain(release.iter().map(|child| (child, None)));
    for (child, added) in changes.collect::<Vec<_>>() {
        let patch = owners_patch::<O, _>(meta, child.meta(), added);
        writes::patch(children.api(), child.meta(), patch).await?;
    }

    Ok(None)
}

/// The patch that adopts a child with the reference `added`, or without one releases it.
fn owners_patch<O: Owner, A>(
    owner: &Meta<O::Annotations>,
    child: &Meta<A>,
    added: Option<&OwnerReference>,
) -> Value {
    let others = child
        .owner_references
        .iter()
        .filter(|other| other.uid != owner.uid);
    let owners: Vec<_> = others.chain(added).collect();
    let mut patch =
        json!({"metadata": {"ownerReferences": (!owners.is_empty()).then_some(owners)}});

    if let Some(finalizer) = O::FINALIZER
        && added.is_some()
        && !writes::has_finalizer(child, finalizer)
    {
        let held = child.finalizers.iter().map(|held| &**held);
        patch["metadata"]["finalizers"] = held.chain([finalizer]).collect();
    }

    patch
}

/// Replaces an object's owners, unless the object has changed meanwhile.
pub(crate) async fn set_owners<A>(
    api: &Api,
    object: &Meta<A>,
    owners: Vec<OwnerReference>,
) -> Result<(), ApiError> {
    let owners = Some(owners).filter(|owners| !owners.is_empty());
    writes::patch(
        api,
        object,
        json!({"metadata": {"ownerReferences": owners}}),
    )
    .await
}

struct Classified<C> {
    keep: Vec<Arc<C>>,
    adopt: Vec<Arc<C>>,
    release: Vec<Arc<C>>,
}

fn classify<O: Owner, C: Object>(owner: &O, candidates: Vec<Arc<C>>) -> Classified<C> {
    let mut classified = Classified {
        keep: Vec::new(),
        adopt: Vec::new(),
        release: Vec::new(),
    };

    let in_namespace = candidates
        .into_iter()
        .filter(|child| child.meta().namespace == owner.meta().namespace);
    for child in in_namespace {
        let selected = owner.selector().matches(&child.meta().labels);
        match (child.meta().controller().is_some(), selected) {
            (true, true) => classified.keep.push(child),
            _ if owner.meta().is_deleting() => {}
            (true, false) => classified.release.push(child),
            (false, true) if !child.meta().is_deleting() => classified.adopt.push(child),
            (false, _) => {}
        }
    }

    classified
}

/// The index keys of an object that can be owned: its controller, or else the labels by which a
/// selector may adopt it.
pub(crate) fn child_terms<A>(child: &Meta<A>) -> Vec<Term> {
    match child.controller() {
        Some(controller) => vec![Term::Controller(controller.uid.clone())],
        None => matching::anchors(child)
            .map(|anchor| Term::Orphan(child.namespace.clone(), anchor))
            .collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;
    use crate::model::{Pod, ReplicaSet};

    #[test]
    fn children_are_kept_adopted_or_released() {
        let deleting = json!({"deletionTimestamp": "2030-01-01T00:00:00Z"});
        let owned = json!([{"uid": "set", "controller": true}]);
        for (owner, child, expected) in [
            (json!({}), json!({"ownerReferences": owned}), [1, 0, 0]),
            (json!({}), json!({}), [0, 1, 0]),
            (
                json!({}),
                json!({"ownerReferences": owned, "labels": {"app": "db"}}),
                [0, 0, 1],
            ),
            (json!({}), json!({"labels": {"app": "db"}}), [0, 0, 0]),
            (
                json!({}),
                json!({"ownerReferences": owned, "namespace": "elsewhere"}),
                [0, 0, 0],
            ),
            (json!({}), deleting.clone(), [0, 0, 0]),
            (deleting.clone(), json!({}), [0, 0, 0]),
            (
                deleting.clone(),
                json!({"ownerReferences": owned}),
                [1, 0, 0],
            ),
        ] {
            let base = json!({"metadata": {"uid": "set"}, "spec": {"selector": {"matchLabels": {"app": "web"}}}});
            let set: ReplicaSet = fixture(base, json!({"metadata": owner}));
            let pod: Pod = fixture(
                json!({"metadata": {"labels": {"app": "web"}}}),
                json!({"metadata": child}),
            );
            let classified = classify(&set, vec![Arc::new(pod)]);

            assert_eq!(
                [
                    classified.keep.len(),
                    classified.adopt.len(),
                    classified.release.len()
                ],
                expected,
                "{owner} {child}"
            );
        }
    }
}
