//! Holds claims, volumes and VolumeAttributesClasses back from deletion while something uses them.

use futures::future::{BoxFuture, FutureExt};
use serde::Deserialize;
use skiff_runtime::{ApiError, Informer, Key, Meta, NoAnnotations, Queue, Resource, View};

use crate::manager::{DONE, Manager, Outcome, Reconcile, Watched, watched};
use crate::model::{Claim, Pod, Volume};
use crate::writes;

pub(crate) fn start_for_volumes(manager: &mut Manager) {
    protect(
        manager,
        "kubernetes.io/pv-protection",
        (),
        |(), volume: &Volume| async { Ok(&*volume.status.phase == "Bound") }.boxed(),
    );
}

pub(crate) fn start_for_claims(manager: &mut Manager) {
    let pods = manager.informer::<Pod>();
    let queue = protect(
        manager,
        "kubernetes.io/pvc-protection",
        pods,
        |pods, claim| is_held(pods, claim).boxed(),
    );
    manager.watch(&queue, Pod::claim_keys);

    super::unused::start(manager);
}

async fn is_held(pods: &Informer<Pod>, claim: &Claim) -> Result<bool, ApiError> {
    pods.synced().await;
    if pods.any(&Pod::using_claim(claim.metadata.key()), |pod| {
        uses(pod, claim)
    }) {
        return Ok(true);
    }

    // The cache may not have a pod yet that was bound a moment ago.
    let stored: Vec<Pod> = pods.api().list(&claim.metadata.namespace, "").await?;
    Ok(stored.iter().any(|pod| uses(pod, claim)))
}

/// A pod that has ended still holds its claims, except those that were made for it once it is shut
/// down.
fn uses(pod: &Pod, claim: &Claim) -> bool {
    let is_shut_down =
        pod.metadata.is_deleting() && pod.metadata.deletion_grace_period_seconds == Some(0);
    let is_its_own = claim
        .metadata
        .controller()
        .is_some_and(|owner| owner.uid == pod.metadata.uid);

    let mut mentions = pod
        .claims
        .iter()
        .filter(|used| used.name == claim.metadata.name);
    pod.node.is_some()
        && mentions.any(|used| used.ephemeral.is_none() || is_its_own && !is_shut_down)
}

#[derive(Deserialize)]
struct AttributesClass {
    metadata: Meta,
}

watched!(
    AttributesClass,
    NoAnnotations,
    Resource::new("storage.k8s.io/v1", "VolumeAttributesClass", "volumeattributesclasses"),
    view: View::Metadata,
);

pub(crate) fn start_for_attribute_classes(manager: &mut Manager) {
    let users = (manager.informer::<Claim>(), manager.informer::<Volume>());
    let queue = protect(
        manager,
        "kubernetes.io/vac-protection",
        users,
        |(claims, volumes), class: &AttributesClass| {
            async {
                tokio::join!(claims.synced(), volumes.synced());
                let term = Volume::with_attributes(class.metadata.key());
                Ok(claims.count(&term) + volumes.count(&term) > 0)
            }
            .boxed()
        },
    );

    manager.watch(&queue, Claim::attribute_classes);
    manager.watch(&queue, Volume::attribute_class);
}

type IsUsed<U, T> = for<'a> fn(&'a U, &'a T) -> BoxFuture<'a, Result<bool, ApiError>>;

struct Protection<U, T> {
    objects: Informer<T>,
    finalizer: &'static str,
    users: U,
    is_used: IsUsed<U, T>,
}

fn protect<U: Send + Sync + 'static, T: Watched>(
    manager: &mut Manager,
    finalizer: &'static str,
    users: U,
    is_used: IsUsed<U, T>,
) -> Queue {
    let queue = manager.queue_for::<T>();
    let objects = manager.informer();
    manager.run_workers(
        finalizer,
        8,
        queue.clone(),
        Protection {
            objects,
            finalizer,
            users,
            is_used,
        },
    );

    queue
}

impl<U: Send + Sync + 'static, T: Watched> Reconcile for Protection<U, T> {
    async fn reconcile(&self, key: Key) -> Outcome {
        let Some(object) = self.objects.get(&key) else {
            return DONE;
        };

        let api = self.objects.api();
        let meta = object.meta();
        if !meta.is_deleting() {
            writes::add_finalizer(api, meta, self.finalizer).await?;
        } else if writes::has_finalizer(meta, self.finalizer)
            && !(self.is_used)(&self.users, &object).await?
        {
            writes::remove_finalizer(api, meta, self.finalizer).await?;
        }

        DONE
    }
}
