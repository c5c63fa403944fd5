//! Keeps each claim's `Unused` condition, which tells since when no pod has needed it.

use serde_json::json;
use skiff_release::{Gate, Release};
use skiff_runtime::{Condition, Informer, Key, Time, if_found};

use crate::changes;
use crate::manager::{DONE, Manager, Outcome, Reconcile};
use crate::model::{Claim, Phase, Pod, UNUSED};

pub(super) fn start(manager: &mut Manager) {
    if !manager
        .release
        .on(Gate::PersistentVolumeClaimUnusedSinceTime)
    {
        return;
    }

    let queue = manager.queue_for::<Claim>();
    manager.watch_if(
        &queue,
        |old: &Pod, new| is_done(old) != is_done(new),
        Pod::claim_keys,
    );

    let controller = Controller {
        release: manager.release,
        claims: manager.informer(),
        pods: manager.informer(),
    };
    manager.run_workers("Unused condition of", 8, queue, controller);
}

struct Controller {
    release: Release,
    claims: Informer<Claim>,
    pods: Informer<Pod>,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.pods.synced().await;
        self.claims.caught_up().await?;
        let Some(claim) = self.claims.get(&key).filter(|claim| self.tracks(claim)) else {
            return DONE;
        };

        let is_unused = !self
            .pods
            .any(&Pod::using_claim(key.clone()), |pod| needs(pod, &claim));
        if claim.status.is_unused == Some(is_unused) {
            return DONE;
        }

        let condition = if is_unused {
            Condition::new(
                UNUSED,
                true,
                "NoPodsUsingPVC",
                "No pod refers to this claim",
            )
        } else {
            Condition::new(UNUSED, false, "PodUsingPVC", "A pod refers to this claim")
        };
        let patch = json!({
            "metadata": {"uid": claim.metadata.uid},
            "status": {"conditions": [condition.following(&[], Time::now())]},
        });
        if_found(self.claims.api().merge_status(&key, &patch).await)?;
        DONE
    }
}

impl Controller {
    fn tracks(&self, claim: &Claim) -> bool {
        let is_bound = &*claim.status.phase == "Bound";
        !claim.metadata.is_deleting()
            && (is_bound || !self.release.has(changes::UNUSED_ONLY_IF_BOUND))
    }
}

fn is_done(pod: &Pod) -> bool {
    pod.has_ended() || pod.metadata.is_deleting() && pod.phase != Phase::Running
}

/// Unlike for protection, a pod that waits for a node counts, and one that has ended does not.
fn needs(pod: &Pod, claim: &Claim) -> bool {
    let is_its_own = claim
        .metadata
        .controller()
        .is_some_and(|owner| owner.uid == pod.metadata.uid);
    let mut mentions = pod
        .claims
        .iter()
        .filter(|used| used.name == claim.metadata.name);
    !is_done(pod) && mentions.any(|used| used.ephemeral.is_none() || is_its_own)
}
