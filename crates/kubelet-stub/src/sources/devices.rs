//! Whether a simulated pod's ResourceClaims are allocated, and reserved for it.

use serde::Deserialize;
use serde::de::IgnoredAny;
use skiff_runtime::{Api, Key, Meta, Resource, Text};

use super::Sources;
use crate::pods::Pod;

const CLAIMS: Resource = Resource::new("resource.k8s.io/v1", "ResourceClaim", "resourceclaims");

#[derive(Default, Deserialize)]
#[serde(default)]
struct Claim {
    metadata: Meta,
    status: ClaimStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimStatus {
    allocation: Option<IgnoredAny>,
    reserved_for: Vec<ClaimConsumer>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimConsumer {
    uid: Text,
}

impl Sources {
    /// The error is what a `FailedPrepareDynamicResources` Event quotes.
    pub(crate) async fn check_devices(&self, pod: &Pod) -> Result<(), String> {
        for entry in &pod.spec.resource_claims {
            if let Some(name) = &entry.resource_claim_name {
                self.reserved_claim(pod, name).await?;
                continue;
            }

            let mut statuses = pod.status.resource_claim_statuses.iter();
            let status = statuses.find(|status| status.name == entry.name);
            let status = status.ok_or_else(|| {
                format!(
                    "pod \"{}\": ResourceClaim not created yet",
                    pod.metadata.key()
                )
            })?;

            // Without a name, the template has turned out to need no claim.
            if let Some(name) = &status.resource_claim_name {
                let claim = self.reserved_claim(pod, name).await?;
                if claim
                    .metadata
                    .controller()
                    .is_none_or(|owner| owner.uid != pod.metadata.uid)
                {
                    return Err(format!(
                        "ResourceClaim {} was not created for pod {} (pod is not owner)",
                        claim.metadata.key(),
                        pod.metadata.key()
                    ));
                }
            }
        }

        if let Some(extended) = &pod.status.extended_resource_claim_status {
            self.reserved_claim(pod, &extended.resource_claim_name)
                .await?;
        }
        Ok(())
    }

    async fn reserved_claim(&self, pod: &Pod, name: &Text) -> Result<Claim, String> {
        let key = Key::new(pod.metadata.namespace.clone(), name.clone());
        let claim = Api::new(&self.connection, CLAIMS).get::<Claim>(&key).await;
        let claim = claim.map_err(|error| format!("fetch ResourceClaim {name}: {error}"))?;

        let mut consumers = claim.status.reserved_for.iter();
        if claim.status.allocation.is_some() && consumers.any(|it| it.uid == pod.metadata.uid) {
            return Ok(claim);
        }

        Err(format!(
            "pod {} ({}) is not allowed to use ResourceClaim {name} ({})",
            pod.metadata.name, pod.metadata.uid, claim.metadata.uid
        ))
    }
}
