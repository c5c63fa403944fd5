//! Makes a pod's ResourceClaims from their templates, and frees a claim once no pod needs it.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use skiff_release::{Gate, Release};
use skiff_runtime::resources::PODS;
use skiff_runtime::{
    Api, ApiError, Event, Informer, Key, Meta, Queue, Recorder, Resource, Term, Text, if_found,
};

use crate::manager::{DONE, Manager, Outcome, Reconcile, keys, watched};
use crate::model::{Pod, PodResourceClaim};
use crate::{changes, writes};

const TEMPLATES: Resource = Resource::new(
    "resource.k8s.io/v1",
    "ResourceClaimTemplate",
    "resourceclaimtemplates",
);
/// The scheduler sets it on the claims that it allocates.
const FINALIZER: &str = "resource.kubernetes.io/delete-protection";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Claim {
    metadata: Meta<ClaimAnnotations>,
    status: Status,
}

#[derive(Default, Deserialize)]
struct ClaimAnnotations {
    #[serde(rename = "resource.kubernetes.io/pod-claim-name")]
    entry: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    allocation: Option<IgnoredAny>,
    reserved_for: Vec<Value>,
}

/// A pod's name and uid.
type Consumer<'a> = (&'a str, &'a str);

fn consumer(reference: &Value) -> Option<Consumer<'_>> {
    let is_pod =
        reference["resource"] == "pods" && reference["apiGroup"].as_str().is_none_or(str::is_empty);
    reference["name"]
        .as_str()
        .zip(reference["uid"].as_str())
        .filter(|_| is_pod)
}

impl Claim {
    /// The pod that it was made for.
    fn parent(&self) -> Option<Consumer<'_>> {
        self.metadata
            .controller()
            .filter(|owner| (&*owner.api_version, &*owner.kind) == ("v1", "Pod"))
            .map(|owner| (&*owner.name, &*owner.uid))
    }

    fn pods(&self) -> Vec<Key> {
        let pods = self
            .status
            .reserved_for
            .iter()
            .filter_map(consumer)
            .chain(self.parent());
        pods.map(|(name, _)| Key::new(self.metadata.namespace.clone(), name))
            .collect()
    }
}

watched!(
    Claim,
    ClaimAnnotations,
    Resource::new("resource.k8s.io/v1", "ResourceClaim", "resourceclaims"),
    terms: claim_terms,
);

fn claim_terms(claim: &Claim) -> Vec<Term> {
    claim
        .pods()
        .into_iter()
        .map(|pod| Term::Refers("pod", pod))
        .collect()
}

pub(crate) fn start(manager: &mut Manager) {
    if !manager.release.on(Gate::DynamicResourceAllocation) {
        return tracing::warn!(
            "resourceclaim-controller is left out, because DynamicResourceAllocation is off"
        );
    }

    let controller = Arc::new(Controller {
        release: manager.release,
        pods: manager.informer(),
        claims: manager.informer(),
        templates: Api::new(&manager.connection, TEMPLATES),
        recorder: manager.recorder.named("resource_claim"),
    });

    let queue = Queue::default();
    let pods = controller.pods.clone();
    manager.watch(&queue, |pod: &Pod| {
        (!pod.devices.is_empty()).then(|| pod.metadata.key())
    });
    manager.watch(&queue, move |claim: &Claim| {
        keys(pods.find(&Pod::using_devices(claim.metadata.key())))
    });

    manager.run_workers(
        "ResourceClaims of",
        8,
        queue,
        PodReconciler(controller.clone()),
    );

    let queue = manager.queue_for::<Claim>();
    let claims = controller.claims.clone();
    manager.watch_if(
        &queue,
        |old: &Pod, new| is_done(old) != is_done(new),
        move |pod| keys(claims.find(&Term::Refers("pod", pod.metadata.key()))),
    );

    manager.run_workers("ResourceClaim", 8, queue, ClaimReconciler(controller));
}

fn is_done(pod: &Pod) -> bool {
    pod.has_ended() || pod.metadata.is_deleting() && pod.node.is_none()
}

struct Controller {
    release: Release,
    pods: Informer<Pod>,
    claims: Informer<Claim>,
    templates: Api,
    recorder: Recorder,
}

struct PodReconciler(Arc<Controller>);
struct ClaimReconciler(Arc<Controller>);

impl Reconcile for PodReconciler {
    async fn reconcile(&self, key: Key) -> Outcome {
        let Controller { pods, claims, .. } = &*self.0;
        pods.caught_up().await?;
        claims.caught_up().await?;
        let Some(pod) = pods.get(&key).filter(|pod| pod.is_active()) else {
            return DONE;
        };

        for used in &pod.devices {
            let claim = used
                .claim
                .clone()
                .and_then(|name| claims.get(&Key::new(key.namespace.clone(), name)));
            match (claim, &used.template) {
                (None, Some(template)) => self.0.ensure_claim(&pod, used, template).await?,
                (Some(claim), _) if pod.node.is_some() && claim.status.allocation.is_some() => {
                    self.0.reserve(&pod, &claim).await?
                }
                _ => {}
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
        let Claim { metadata, status } = &*claim;
        let mut kept = Vec::new();
        for reference in &status.reserved_for {
            match consumer(reference) {
                Some(pod) if !self.0.needs_devices(&key.namespace, pod).await? => {}
                _ => kept.push(reference),
            }
        }

        let shrinks = kept.len() < status.reserved_for.len();
        let is_ours = writes::has_finalizer(metadata, FINALIZER);
        let has_ended = |(name, uid): Consumer<'_>| {
            pods.get(&Key::new(key.namespace.clone(), name))
                .is_some_and(|pod| *pod.metadata.uid == *uid && is_done(&pod))
        };

        // Only a claim that the scheduler has allocated is deallocated here.
        if kept.is_empty() && is_ours && (shrinks || metadata.is_deleting()) {
            let deallocated =
                json!({"status": {"reservedFor": null, "allocation": null, "devices": null}});
            api.patch_status(&key, &writes::guarded(metadata, deallocated))
                .await?;
            writes::remove_finalizer(api, metadata, FINALIZER).await?;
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
    /// A claim that was made but not yet noted in the pod is found again, so that none is made
    /// twice.
    async fn ensure_claim(
        &self,
        pod: &Pod,
        used: &PodResourceClaim,
        template: &Text,
    ) -> Result<(), ApiError> {
        let is_it = |claim: &Claim| {
            claim
                .parent()
                .is_some_and(|(_, uid)| *uid == *pod.metadata.uid)
                && claim.metadata.annotations.entry.as_ref() == Some(&used.entry)
        };

        let claims = self.claims.find(&Term::Refers("pod", pod.metadata.key()));
        let name = match claims.iter().find(|claim| is_it(claim)) {
            Some(claim) => claim.metadata.name.to_string(),
            None => self
                .create(pod, &used.entry, template)
                .await
                .inspect_err(|error| {
                    let event = Event::warning(
                        "FailedResourceClaimCreation",
                        format!("PodResourceClaim {}: {error}", used.entry),
                    );
                    self.recorder.record(&PODS, &pod.metadata, event);
                })?,
        };

        let status =
            json!({"resourceClaimStatuses": [{"name": used.entry, "resourceClaimName": name}]});
        self.pods
            .api()
            .merge_status(
                &pod.metadata.key(),
                &json!({"metadata": {"uid": pod.metadata.uid}, "status": status}),
            )
            .await
            .map(drop)
    }

    async fn create(
        &self,
        Pod { metadata: pod, .. }: &Pod,
        entry: &str,
        template: &Text,
    ) -> Result<String, ApiError> {
        let template: Value = self
            .templates
            .get(&Key::new(pod.namespace.clone(), template.clone()))
            .await?;
        let given = &template["spec"]["metadata"];
        let prefix = format!("{}-{entry}", pod.name)
            .chars()
            .take(56)
            .collect::<String>();
        let prefix = format!("{}-", prefix.trim_end_matches('.'));

        let mut owner = json!(pod.as_controller(&PODS));
        if self.release.has(changes::CLAIMS_DO_NOT_BLOCK_PODS) {
            owner["blockOwnerDeletion"] = Value::Null;
        }

        let mut metadata = json!({
            "generateName": prefix,
            "labels": given["labels"],
            "annotations": given["annotations"],
            "ownerReferences": [owner],
        });
        metadata["annotations"]["resource.kubernetes.io/pod-claim-name"] = json!(entry);

        Ok(self
            .claims
            .api()
            .create(
                &pod.namespace,
                &json!({"metadata": metadata, "spec": template["spec"]["spec"]}),
            )
            .await?
            .name)
    }

    /// For a pod that no scheduler has placed.
    async fn reserve(
        &self,
        Pod { metadata: pod, .. }: &Pod,
        claim: &Claim,
    ) -> Result<(), ApiError> {
        let mut reserved = claim.status.reserved_for.clone();
        if reserved
            .iter()
            .any(|reference| reference["uid"] == *pod.uid)
        {
            return Ok(());
        }

        reserved.push(json!({"resource": "pods", "name": pod.name, "uid": pod.uid}));
        writes::status(
            self.claims.api(),
            &claim.metadata,
            &json!({"reservedFor": reserved}),
        )
        .await
    }

    async fn needs_devices(
        &self,
        namespace: &Text,
        (name, uid): Consumer<'_>,
    ) -> Result<bool, ApiError> {
        let key = Key::new(namespace.clone(), name);
        let is_it = |pod: &Arc<Pod>| *pod.metadata.uid == *uid;
        let pod = match self.pods.get(&key).filter(is_it) {
            // The pod may be newer than the cache.
            None => if_found(self.pods.api().get(&key).await)?.filter(is_it),
            cached => cached,
        };
        Ok(pod.is_some_and(|pod| !is_done(&pod)))
    }
}
