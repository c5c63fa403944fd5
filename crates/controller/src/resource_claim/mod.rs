//! Makes the ResourceClaims of pods and PodGroups from their templates, and frees a claim once
//! nothing needs it.

mod templates;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use skiff_devices::{Consumer, FINALIZER};
use skiff_release::Gate;
use skiff_runtime::resources::PODS;
use skiff_runtime::{
    ApiError, Informer, Key, Meta, NoAnnotations, Object, Queue, Resource, Text, if_found,
};

use self::templates::{Owner, Templates};
use crate::manager::{DONE, Manager, Outcome, Reconcile, Watched, keys, watched};
use crate::model::{Pod, PodResourceClaim, ResourceClaim};
use crate::writes;

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodGroup {
    metadata: Meta,
    spec: Entries,
    status: Entries,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entries {
    #[serde(rename = "resourceClaims", alias = "resourceClaimStatuses")]
    entries: Vec<PodResourceClaim>,
}

watched!(
    PodGroup,
    NoAnnotations,
    Resource::new("scheduling.k8s.io/v1beta1", "PodGroup", "podgroups"),
);

pub(crate) fn start(manager: &mut Manager) {
    if !manager.release.on(Gate::DynamicResourceAllocation) {
        return tracing::warn!(
            "resourceclaim-controller is left out, because DynamicResourceAllocation is off"
        );
    }

    let has_groups = manager.release.on(Gate::DRAWorkloadResourceClaims);
    let controller = Arc::new(Controller {
        pods: manager.informer(),
        claims: manager.informer(),
        groups: has_groups.then(|| manager.informer()),
        templates: Templates::new(manager),
    });

    let pod_queue = Queue::default();
    let pods = controller.pods.clone();
    manager.watch(&pod_queue, |pod: &Pod| {
        (!pod.devices.is_empty()).then(|| pod.metadata.key())
    });
    manager.watch(&pod_queue, move |claim: &ResourceClaim| {
        keys(pods.find(&Pod::using_devices(claim.metadata.key())))
    });

    let claim_queue = manager.queue_for::<ResourceClaim>();
    let claims = controller.claims.clone();
    manager.watch_if(
        &claim_queue,
        |old: &Pod, new| is_done(old) != is_done(new),
        move |pod| keys(claims.find(&ResourceClaim::of_pod(pod.metadata.key()))),
    );

    if has_groups {
        watch_groups(manager, &controller, &pod_queue, &claim_queue);
    }
    manager.run_workers(
        "ResourceClaims of",
        32,
        pod_queue,
        PodReconciler(controller.clone()),
    );
    manager.run_workers(
        "ResourceClaim",
        32,
        claim_queue,
        ClaimReconciler(controller),
    );
}

fn watch_groups(
    manager: &mut Manager,
    controller: &Arc<Controller>,
    pod_queue: &Queue,
    claim_queue: &Queue,
) {
    let pods = controller.pods.clone();
    manager.watch(pod_queue, move |group: &PodGroup| {
        keys(pods.find(&Pod::claiming_in_group(group.metadata.key())))
    });

    let claims = controller.claims.clone();
    manager.watch_existence(claim_queue, move |group: &PodGroup| {
        keys(claims.find(&ResourceClaim::of_group(group.metadata.key())))
    });

    let queue = manager.queue_for::<PodGroup>();
    manager.watch_existence(&queue, |claim: &ResourceClaim| {
        let group = claim.parent().filter(Consumer::is_pod_group)?;
        Some(Key::new(claim.metadata.namespace.clone(), group.name))
    });
    manager.run_workers(
        "ResourceClaims of PodGroup",
        4,
        queue,
        GroupReconciler(controller.clone()),
    );
}

fn is_done(pod: &Pod) -> bool {
    pod.has_ended() || pod.metadata.is_deleting() && pod.node.is_none()
}

struct Controller {
    pods: Informer<Pod>,
    claims: Informer<ResourceClaim>,
    /// If they can have claims.
    groups: Option<Informer<PodGroup>>,
    templates: Templates,
}

struct PodReconciler(Arc<Controller>);
struct GroupReconciler(Arc<Controller>);
struct ClaimReconciler(Arc<Controller>);

impl Reconcile for PodReconciler {
    async fn reconcile(&self, key: Key) -> Outcome {
        let Controller {
            pods,
            claims,
            groups,
            templates,
        } = &*self.0;
        pods.caught_up().await?;
        claims.caught_up().await?;
        let Some(pod) = pods.get(&key).filter(|pod| pod.is_active()) else {
            return DONE;
        };
        let owner = Owner {
            resource: &PODS,
            api: pods.api(),
            metadata: &pod.metadata,
        };

        for used in &pod.devices {
            // Only the pod's group can tell whose claim this is, so the pod waits for that.
            let group = groups.as_ref().zip(used.group.clone());
            let group = match group
                .map(|(groups, name)| groups.get(&Key::new(key.namespace.clone(), name)))
            {
                Some(None) => return DONE,
                group => group.flatten().filter(|group| group.shares(used)),
            };

            match (
                self.0.claim(&key.namespace, &used.claim),
                &used.template,
                group,
            ) {
                (None, Some(template), None) => {
                    templates.ensure(&owner, &used.entry, template).await?
                }
                (None, Some(_), Some(group)) => {
                    if let Some(claim) = templates.find(&group.metadata, &used.entry) {
                        owner.note(&used.entry, &claim.metadata.name).await?;
                    }
                }
                (Some(claim), _, group)
                    if pod.node.is_some() && claim.status.allocation.is_some() =>
                {
                    let consumer = match group {
                        Some(group) => {
                            Consumer::pod_group(&group.metadata.name, &group.metadata.uid)
                        }
                        None => Consumer::pod(&pod.metadata.name, &pod.metadata.uid),
                    };
                    self.0.reserve(consumer, &claim).await?;
                }
                _ => {}
            }
        }

        DONE
    }
}

impl PodGroup {
    /// Whether it lists the same claim or template under the same name as a pod does.
    fn shares(&self, used: &PodResourceClaim) -> bool {
        self.spec.entries.iter().any(|own| {
            own.entry == used.entry
                && own.template == used.template
                && (own.template.is_some() || own.claim == used.claim)
        })
    }
}

impl Reconcile for GroupReconciler {
    async fn reconcile(&self, key: Key) -> Outcome {
        let Controller {
            claims,
            groups: Some(groups),
            templates,
            ..
        } = &*self.0
        else {
            return DONE;
        };
        groups.caught_up().await?;
        claims.caught_up().await?;
        let Some(group) = groups.get(&key).filter(|it| !it.metadata.is_deleting()) else {
            return DONE;
        };
        let owner = Owner {
            resource: &PodGroup::RESOURCE,
            api: groups.api(),
            metadata: &group.metadata,
        };

        for used in &group.spec.entries {
            let status = group
                .status
                .entries
                .iter()
                .find(|it| it.entry == used.entry);
            let claim = status.and_then(|it| self.0.claim(&key.namespace, &it.claim));
            if let (None, Some(template)) = (claim, &used.template) {
                templates.ensure(&owner, &used.entry, template).await?;
            }
        }

        DONE
    }
}

impl Reconcile for ClaimReconciler {
    async fn reconcile(&self, key: Key) -> Outcome {
        let Controller { pods, claims, .. } = &*self.0;
        pods.synced().await;
        claims.caught_up().await?;
        let Some(claim) = claims.get(&key) else {
            return DONE;
        };

        let api = claims.api();
        let ResourceClaim { metadata, status } = &*claim;
        let mut kept = Vec::new();
        for consumer in &status.reserved_for {
            if self.0.needs_devices(&key.namespace, consumer).await? {
                kept.push(consumer);
            }
        }

        let shrinks = kept.len() < status.reserved_for.len();
        let is_ours = writes::has_finalizer(metadata, FINALIZER);
        let has_ended = |parent: Consumer| {
            pods.get(&Key::new(key.namespace.clone(), parent.name))
                .is_some_and(|pod| pod.metadata.uid == parent.uid && is_done(&pod))
        };

        // Only a claim that the scheduler has allocated is deallocated here.
        if kept.is_empty() && is_ours && (shrinks || metadata.is_deleting()) {
            let deallocated =
                json!({"status": {"reservedFor": null, "allocation": null, "devices": null}});
            let written = api
                .patch_status(&key, &writes::guarded(metadata, deallocated))
                .await?;
            self.0
                .remove_finalizer(&key, &written.resource_version)
                .await?;
        } else if shrinks {
            writes::status(api, metadata, &json!({"reservedFor": kept})).await?;
        } else if kept.is_empty()
            && !metadata.is_deleting()
            && claim.parent().is_some_and(has_ended)
        {
            writes::delete(api, metadata).await?;
        }

        DONE
    }
}

impl Controller {
    fn claim(&self, namespace: &Text, name: &Option<Text>) -> Option<Arc<ResourceClaim>> {
        self.claims.get(&Key::new(namespace.clone(), name.clone()?))
    }

    /// For a pod that no scheduler has placed.
    async fn reserve(&self, consumer: Consumer, claim: &ResourceClaim) -> Result<(), ApiError> {
        let mut reserved = claim.status.reserved_for.clone();
        if reserved.iter().any(|it| it.uid == consumer.uid) {
            return Ok(());
        }

        reserved.push(consumer);
        writes::status(
            self.claims.api(),
            &claim.metadata,
            &json!({"reservedFor": reserved}),
        )
        .await
    }

    /// The version keeps the finalizer on a claim that the scheduler has allocated again.
    async fn remove_finalizer(&self, key: &Key, version: &str) -> Result<(), ApiError> {
        let metadata =
            json!({"resourceVersion": version, "$deleteFromPrimitiveList/finalizers": [FINALIZER]});
        if_found(
            self.claims
                .api()
                .merge(key, &json!({"metadata": metadata}))
                .await,
        )
        .map(drop)
    }

    /// A consumer of an unknown kind is left to its own controller.
    async fn needs_devices(&self, namespace: &Text, consumer: &Consumer) -> Result<bool, ApiError> {
        Ok(match &self.groups {
            _ if consumer.is_pod() => look_up(&self.pods, namespace, consumer)
                .await?
                .is_some_and(|pod| !is_done(&pod)),
            Some(groups) if consumer.is_pod_group() => {
                look_up(groups, namespace, consumer).await?.is_some()
            }
            _ => true,
        })
    }
}

async fn look_up<T: Object>(
    informer: &Informer<T>,
    namespace: &Text,
    consumer: &Consumer,
) -> Result<Option<Arc<T>>, ApiError> {
    let key = Key::new(namespace.clone(), consumer.name.clone());
    let is_it = |object: &Arc<T>| object.meta().uid == consumer.uid;

    match informer.get(&key).filter(is_it) {
        // It may be newer than the cache.
        None => Ok(if_found(informer.api().get(&key).await)?.filter(is_it)),
        cached => Ok(cached),
    }
}
