//! Makes the claim of each generic ephemeral volume, owned by its pod.

use serde_json::{Value, json};
use skiff_runtime::resources::PODS;
use skiff_runtime::{ApiError, Event, Informer, Key, Queue, Recorder, if_found};

use crate::manager::{DONE, Manager, Outcome, Reconcile, keys};
use crate::model::{Claim, Pod};
use crate::writes;

pub(crate) fn start(manager: &mut Manager) {
    let queue = Queue::default();
    let pods = manager.informer::<Pod>();
    manager.watch_existence(&queue, |pod: &Pod| {
        pod.claims
            .iter()
            .any(|used| used.ephemeral.is_some())
            .then(|| pod.metadata.key())
    });

    let lookup = pods.clone();
    manager.watch_existence(&queue, move |claim: &Claim| {
        keys(lookup.find(&Pod::using_claim(claim.metadata.key())))
    });

    let controller = Controller {
        pods,
        claims: manager.informer(),
        recorder: manager.recorder.named("ephemeral_volume"),
    };
    manager.run_workers("ephemeral volumes of", 8, queue, controller);
}

struct Controller {
    pods: Informer<Pod>,
    claims: Informer<Claim>,
    recorder: Recorder,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.claims.caught_up().await?;
        let Some(pod) = self
            .pods
            .get(&key)
            .filter(|pod| !pod.metadata.is_deleting())
        else {
            return DONE;
        };

        for (used, claim) in pod.claims.iter().zip(pod.claim_keys()) {
            let Some(volume) = &used.ephemeral else {
                continue;
            };

            let complain = |why: String| {
                self.recorder.record(
                    &PODS,
                    &pod.metadata,
                    Event::warning("FailedBinding", format!("ephemeral volume {volume}: {why}")),
                )
            };

            match self.claims.get(&claim) {
                Some(found)
                    if found
                        .metadata
                        .controller()
                        .is_some_and(|owner| owner.uid == pod.metadata.uid) => {}
                Some(_) => complain(format!(
                    "PVC {claim} was not created for pod {key} (pod is not owner)"
                )),
                None => self
                    .create(&pod, volume, &claim)
                    .await
                    .inspect_err(|error| complain(format!("create PVC {}: {error}", claim.name)))?,
            }
        }

        DONE
    }
}

impl Controller {
    async fn create(&self, pod: &Pod, volume: &str, claim: &Key) -> Result<(), ApiError> {
        // Templates are too rare to keep in the cache.
        let whole: Value =
            if_found(self.pods.api().get(&pod.metadata.key()).await)?.unwrap_or_default();
        let volumes = whole["spec"]["volumes"]
            .as_array()
            .filter(|_| whole["metadata"]["uid"] == *pod.metadata.uid);
        let Some(source) = volumes
            .into_iter()
            .flatten()
            .find(|it| it["name"] == volume)
        else {
            return Ok(());
        };

        let template = &source["ephemeral"]["volumeClaimTemplate"];
        let owners = [pod.metadata.as_controller(&PODS)];
        let given = &template["metadata"];
        let metadata = json!({
            "name": claim.name,
            "labels": given["labels"],
            "annotations": given["annotations"],
            "ownerReferences": owners,
        });

        writes::ensure(
            self.claims.api(),
            &claim.namespace,
            &json!({"metadata": metadata, "spec": template["spec"]}),
        )
        .await
    }
}
