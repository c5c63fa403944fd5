//! Writes allocations and reservations into ResourceClaims, and takes them out again.

use serde_json::{Value, json};
use skiff_devices::{ExtendedClaim, FINALIZER};
use skiff_runtime::resources::PODS;
use skiff_runtime::{ApiError, if_found};

use super::Binder;
use crate::changes;
use crate::model::{Pod, ResourceClaim};
use crate::plugins::Cleanup;
use crate::snapshot::{Reservation, Source};

/// Pods that share a new allocation conflict until the watch shows it.
const CONFLICT_RETRIES: usize = 5;

/// A write that failed, and what it was for.
pub(super) struct Failure {
    pub(super) doing: String,
    pub(super) error: ApiError,
}

impl Binder {
    /// It can be repeated: each write leaves a claim as it is if that has been done before.
    pub(super) async fn reserve_all(
        &self,
        pod: &Pod,
        reservations: &[Reservation],
    ) -> Result<(), Failure> {
        for planned in reservations {
            let mut outcome = self.reserve_if_valid(pod, planned).await;
            for _ in 0..CONFLICT_RETRIES {
                if outcome
                    .as_ref()
                    .is_err_and(|it| it.error.code() == Some(409))
                {
                    outcome = self.reserve_if_valid(pod, planned).await;
                }
            }
            outcome?;

            if let Source::Extended(claim) = &planned.source {
                self.name_in_status(pod, &planned.key.name, claim)
                    .await
                    .map_err(|error| Failure {
                        doing: format!(
                            "update pod {} ExtendedResourceClaimStatus",
                            pod.metadata.key()
                        ),
                        error,
                    })?;
            }
        }
        Ok(())
    }

    async fn reserve_if_valid(&self, pod: &Pod, planned: &Reservation) -> Result<(), Failure> {
        let current = self.shared.scheduler.lock().begin_reserving(pod, planned);
        let reservation = current.ok_or_else(|| Failure {
            doing: format!(
                "claim {} got deallocated elsewhere in the meantime",
                planned.key
            ),
            error: ApiError::Stale,
        })?;

        let outcome = self.reserve(pod, &reservation).await;
        let written = outcome.as_ref().ok().and_then(Option::as_deref);
        self.shared
            .change(|scheduler| scheduler.end_reserving(&reservation, written));
        outcome.map(drop)
    }

    /// Returns the claim's new version, if it needed a write.
    async fn reserve(
        &self,
        pod: &Pod,
        reservation: &Reservation,
    ) -> Result<Option<String>, Failure> {
        let Reservation {
            key,
            consumer,
            is_new,
            ..
        } = reservation;
        let while_it = |what: &str| {
            let doing = format!("{what} {key}");
            |error| Failure { doing, error }
        };

        // A write of the status cannot change the metadata, so the finalizer takes one of its own.
        let mut metadata = json!({});
        match &reservation.source {
            Source::Existing(claim) => {
                metadata["uid"] = json!(claim.metadata.uid);
                if !is_new && claim.status.reserved_for.contains(consumer) {
                    return Ok(None);
                }
                if *is_new {
                    let patch =
                        json!({"metadata": {"uid": claim.metadata.uid, "finalizers": [FINALIZER]}});
                    let written = self.device_claims.merge(key, &patch).await;

                    // The controller may be about to remove the finalizer of the last allocation, and
                    // it never frees the devices of a claim without one.
                    let written = written.map_err(while_it("add finalizer to claim"))?;
                    metadata["resourceVersion"] = json!(written.resource_version);
                }
            }
            Source::Extended(claim) if *is_new => {
                let creation = self.create_extended(pod, &key.name, claim).await;
                creation.map_err(while_it("create claim for extended resources"))?;
            }
            Source::Extended(_) => {}
        }

        // The server merges the entries of pods that share a claim, and refuses an allocation that
        // differs from one that is there.
        let mut patch = json!({"metadata": metadata, "status": {"reservedFor": [consumer]}});
        let mut what = "add reservation to claim";
        if *is_new {
            patch["status"]["allocation"] = json!(reservation.allocation);
            what = "add allocation and reservation to claim";
        }

        let written = self
            .device_claims
            .merge_status(key, &patch)
            .await
            .map_err(while_it(what))?;
        Ok(Some(written.resource_version))
    }

    async fn create_extended(
        &self,
        pod: &Pod,
        name: &str,
        claim: &ExtendedClaim,
    ) -> Result<(), ApiError> {
        let mut owner = json!(pod.metadata.as_controller(&PODS));
        if self.release.has(changes::CLAIMS_DO_NOT_BLOCK_PODS) {
            owner["blockOwnerDeletion"] = Value::Null;
        }

        let metadata = json!({
            "name": name,
            "generateName": format!("{}-extended-resources-", pod.metadata.name),
            "annotations": {"resource.kubernetes.io/extended-resource-claim": "true"},
            "finalizers": [FINALIZER],
            "ownerReferences": [owner],
        });
        let object = json!({"metadata": metadata, "spec": claim.written_spec()});

        match self
            .device_claims
            .create(&pod.metadata.namespace, &object)
            .await
        {
            Err(error) if !error.is_already_exists() => Err(error),
            _ => Ok(()),
        }
    }

    async fn name_in_status(
        &self,
        pod: &Pod,
        name: &str,
        claim: &ExtendedClaim,
    ) -> Result<(), ApiError> {
        let status = json!({"resourceClaimName": name, "requestMappings": claim.mappings});
        let patch = json!({"metadata": {"uid": pod.metadata.uid}, "status": {"extendedResourceClaimStatus": status}});
        self.pods
            .merge_status(&pod.metadata.key(), &patch)
            .await
            .map(drop)
    }

    /// Undoes what it can for a pod that will not be bound. The pod's next attempt sees to the rest.
    pub(super) async fn unreserve_all(&self, pod: &Pod, reservations: &[Reservation]) {
        for Reservation {
            key,
            source,
            consumer,
            ..
        } in reservations
        {
            let Ok(claim) = self.device_claims.get::<ResourceClaim>(key).await else {
                continue;
            };

            if matches!(source, Source::Extended(_)) {
                drop(self.delete_claim(&claim).await);
            } else if consumer.uid == pod.metadata.uid
                && claim.status.reserved_for.contains(consumer)
            {
                let removal = json!({"$patch": "delete", "uid": consumer.uid});
                let patch = json!({"metadata": {"uid": claim.metadata.uid}, "status": {"reservedFor": [removal]}});
                drop(self.device_claims.merge_status(key, &patch).await);
            }
        }
    }

    pub(super) async fn clean_up(&self, cleanup: &Cleanup) -> Result<(), ApiError> {
        let outcome = match cleanup {
            Cleanup::Delete(claim) => self.delete_claim(claim).await,
            Cleanup::Deallocate(claim) => {
                let patch = json!({
                    "metadata": {"resourceVersion": claim.metadata.resource_version},
                    "status": {"allocation": null, "reservedFor": null, "devices": null},
                });
                self.device_claims
                    .patch_status(&claim.metadata.key(), &patch)
                    .await
                    .map(drop)
            }
        };

        // A claim that has changed has the pod tried again anyway.
        match outcome {
            Err(error) if matches!(error.code(), Some(404 | 409)) => Ok(()),
            outcome => outcome,
        }
    }

    async fn delete_claim(&self, claim: &ResourceClaim) -> Result<(), ApiError> {
        let metadata =
            json!({"uid": claim.metadata.uid, "$deleteFromPrimitiveList/finalizers": [FINALIZER]});
        self.device_claims
            .merge(&claim.metadata.key(), &json!({"metadata": metadata}))
            .await?;
        if_found(self.device_claims.delete(&claim.metadata, json!({})).await).map(drop)
    }
}
