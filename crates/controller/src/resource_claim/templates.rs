//! Makes a claim from a template, for a pod or a PodGroup.

use std::sync::Arc;

use serde_json::{Value, json};
use skiff_release::Release;
use skiff_runtime::{Api, ApiError, Event, Informer, Key, Meta, Recorder, Resource, Text};

use crate::changes;
use crate::manager::Manager;
use crate::model::ResourceClaim;

const TEMPLATES: Resource = Resource::new(
    "resource.k8s.io/v1",
    "ResourceClaimTemplate",
    "resourceclaimtemplates",
);

pub(super) struct Templates {
    release: Release,
    api: Api,
    claims: Informer<ResourceClaim>,
    recorder: Recorder,
}

/// The pod or PodGroup that claims are made for.
pub(super) struct Owner<'a, A> {
    pub(super) resource: &'a Resource,
    pub(super) api: &'a Api,
    pub(super) metadata: &'a Meta<A>,
}

impl Templates {
    pub(super) fn new(manager: &mut Manager) -> Self {
        Self {
            release: manager.release,
            api: Api::new(&manager.connection, TEMPLATES),
            claims: manager.informer(),
            recorder: manager.recorder.named("resource_claim"),
        }
    }

    /// A claim that was made but not yet noted in its owner's status is found again, so that none is
    /// made twice.
    pub(super) fn find<A>(&self, owner: &Meta<A>, entry: &Text) -> Option<Arc<ResourceClaim>> {
        let is_it = |claim: &Arc<ResourceClaim>| {
            claim
                .metadata
                .controller()
                .is_some_and(|it| it.uid == owner.uid)
                && claim.metadata.annotations.entry.as_ref() == Some(entry)
        };

        let terms = [
            ResourceClaim::of_pod(owner.key()),
            ResourceClaim::of_group(owner.key()),
        ];
        terms
            .iter()
            .flat_map(|term| self.claims.find(term))
            .find(is_it)
    }

    /// Makes the claim for an entry of `spec.resourceClaims`, and names it in the owner's status.
    pub(super) async fn ensure<A>(
        &self,
        owner: &Owner<'_, A>,
        entry: &Text,
        template: &Text,
    ) -> Result<(), ApiError> {
        let complain = |error: &ApiError| {
            let message = format!("{}ResourceClaim {entry}: {error}", owner.resource.kind);
            let event = Event::warning("FailedResourceClaimCreation", message);
            self.recorder.record(owner.resource, owner.metadata, event);
        };

        let name = match self.find(owner.metadata, entry) {
            Some(claim) => claim.metadata.name.to_string(),
            None => self
                .create(owner, entry, template)
                .await
                .inspect_err(complain)?,
        };
        owner.note(entry, &name).await
    }

    async fn create<A>(
        &self,
        owner: &Owner<'_, A>,
        entry: &str,
        template: &Text,
    ) -> Result<String, ApiError> {
        let Meta {
            namespace, name, ..
        } = owner.metadata;
        let template: Value = self
            .api
            .get(&Key::new(namespace.clone(), template.clone()))
            .await?;
        let given = &template["spec"]["metadata"];

        let prefix: String = format!("{name}-{entry}").chars().take(56).collect();
        let prefix = format!("{}-", prefix.trim_end_matches('.'));

        let mut reference = json!(owner.metadata.as_controller(owner.resource));
        if self.release.has(changes::CLAIMS_DO_NOT_BLOCK_PODS) {
            reference["blockOwnerDeletion"] = Value::Null;
        }

        let mut metadata = json!({
            "generateName": prefix,
            "labels": given["labels"],
            "annotations": given["annotations"],
            "ownerReferences": [reference],
        });
        metadata["annotations"]["resource.kubernetes.io/pod-claim-name"] = json!(entry);

        let claim = json!({"metadata": metadata, "spec": template["spec"]["spec"]});
        Ok(self.claims.api().create(namespace, &claim).await?.name)
    }
}

impl<A> Owner<'_, A> {
    pub(super) async fn note(&self, entry: &str, claim: &str) -> Result<(), ApiError> {
        let status =
            json!({"resourceClaimStatuses": [{"name": entry, "resourceClaimName": claim}]});
        let patch = json!({"metadata": {"uid": self.metadata.uid}, "status": status});
        self.api
            .merge_status(&self.metadata.key(), &patch)
            .await
            .map(drop)
    }
}
