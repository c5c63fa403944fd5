//! Binds claims to volumes and releases them: carries out what `claim_steps` and `volume_steps`
//! decide.

use std::sync::Arc;

use skiff_runtime::{ApiError, Informer, Key, Recorder, Text, if_found};

use super::claim_steps::{self, Candidates};
use super::{Step, volume_steps};
use crate::manager::{DONE, Manager, Outcome, Reconcile, Watched, keys};
use crate::model::{Claim, Class, Pod, Volume};
use crate::writes;

pub(crate) fn start(manager: &mut Manager) {
    let binder = Arc::new(Binder {
        claims: manager.informer(),
        volumes: manager.informer(),
        classes: manager.informer(),
        pods: manager.informer(),
        recorder: manager.recorder.named("persistentvolume-controller"),
    });

    let queue = manager.queue_for::<Claim>();
    let claims = binder.claims.clone();
    manager.watch(&queue, move |volume: &Volume| {
        let mut interested = keys(claims.find(&Claim::naming(volume.metadata.key())));
        interested.extend(volume.claim());
        interested
    });

    let handler_queue = queue.clone();
    let claims = binder.claims.clone();
    manager
        .shared_informer::<Volume>()
        .on_change(move |_, new| {
            if let Some(free) = new
                .filter(|volume| volume.claim().is_none() && &*volume.status.phase == "Available")
            {
                keys(claims.find(&Class::unbound(free.class().clone())))
                    .into_iter()
                    .for_each(|key| handler_queue.add(key));
            }
        });

    let claims = binder.claims.clone();
    manager.watch(&queue, move |class: &Class| {
        [class.metadata.name.clone(), Text::default()]
            .map(|name| keys(claims.find(&Class::unbound(name))))
            .concat()
    });

    manager.watch_existence(&queue, Pod::claim_keys);
    manager.run_workers(
        "binding of claim",
        16,
        queue,
        ClaimReconciler(binder.clone()),
    );

    let queue = manager.queue_for::<Volume>();
    let volumes = binder.volumes.clone();
    manager.watch(&queue, move |claim: &Claim| {
        keys(volumes.find(&Volume::naming(claim.metadata.key())))
    });
    manager.run_workers("binding of volume", 16, queue, VolumeReconciler(binder));
}

struct Binder {
    claims: Informer<Claim>,
    volumes: Informer<Volume>,
    classes: Informer<Class>,
    pods: Informer<Pod>,
    recorder: Recorder,
}

struct ClaimReconciler(Arc<Binder>);
struct VolumeReconciler(Arc<Binder>);

impl Reconcile for ClaimReconciler {
    async fn reconcile(&self, key: Key) -> Outcome {
        let Binder {
            claims,
            volumes,
            classes,
            recorder,
            ..
        } = &*self.0;
        classes.synced().await;

        volumes.caught_up().await?;
        claims.caught_up().await?;
        let Some(claim) = claims.get(&key) else {
            return DONE;
        };

        let ((step, event), candidates) = if claim.spec.volume_name.is_empty() {
            let candidates = self.0.candidates_for(&claim);
            (
                claim_steps::sync_unbound_claim(&claim, &candidates),
                candidates.volumes,
            )
        } else {
            let key = Key::cluster(claim.spec.volume_name.clone());
            let volume = match volumes.get(&key) {
                // A claim is not lost just because the cache of volumes lags.
                cached if cached.as_ref().is_some_and(|volume| volume.is_for(&claim)) => cached,
                _ => if_found(volumes.api().get(&key).await)?,
            };
            (
                claim_steps::sync_bound_claim(&claim, volume.as_deref()),
                Vec::from_iter(volume),
            )
        };

        let volume = candidates.iter().find(
            |volume| matches!(&step, Step::PatchVolume(name, _) if *name == volume.metadata.name),
        );
        self.0
            .execute(step, Some(&claim), volume.map(|volume| &**volume))
            .await?;

        if let Some(event) = event {
            recorder.record(&Claim::RESOURCE, &claim.metadata, event);
        }
        DONE
    }
}

impl Reconcile for VolumeReconciler {
    async fn reconcile(&self, key: Key) -> Outcome {
        let Binder {
            claims,
            volumes,
            recorder,
            ..
        } = &*self.0;
        claims.synced().await;

        volumes.caught_up().await?;
        let Some(volume) = volumes.get(&key) else {
            return DONE;
        };

        let is_it = |claim: &Arc<Claim>| volume.is_for(claim);
        let mut claim = None;
        if let Some(key) = volume
            .spec
            .claim_ref
            .as_ref()
            .filter(|it| !it.uid.is_empty())
            .map(|it| it.key())
        {
            claim = claims.get(&key).filter(is_it);
            // Releasing can destroy data, so the cache is not trusted.
            if claim.is_none()
                && !key.name.is_empty()
                && !matches!(&*volume.status.phase, "Released" | "Failed")
            {
                claim = if_found(claims.api().get(&key).await)?.filter(is_it);
            }
        }

        let (step, event) = volume_steps::decide(&volume, claim.as_deref());
        self.0.execute(step, None, Some(&volume)).await?;
        if let Some(event) = event {
            recorder.record(&Volume::RESOURCE, &volume.metadata, event);
        }
        DONE
    }
}

impl Binder {
    fn candidates_for(&self, claim: &Claim) -> Candidates {
        let key = claim.metadata.key();
        let class = claim.class_name();
        let default = self
            .classes
            .find(&Class::DEFAULT)
            .into_iter()
            .max_by_key(|class| class.precedence());

        let mut users = self.pods.find(&Pod::using_claim(key.clone()));
        users.retain(|pod| pod.node.is_none() && !pod.has_ended());
        Candidates {
            volumes: [Volume::naming(key), Class::unbound(class.clone())]
                .map(|term| self.volumes.find(&term))
                .concat(),
            class: self.classes.get(&Key::cluster(class)),
            default_class: default.map(|class| class.metadata.name.clone()),
            waiting_pods: users.iter().map(|pod| pod.metadata.name.clone()).collect(),
        }
    }

    async fn execute(
        &self,
        step: Step,
        claim: Option<&Claim>,
        volume: Option<&Volume>,
    ) -> Result<(), ApiError> {
        let claims = self.claims.api();
        let volumes = self.volumes.api();
        match (step, claim, volume) {
            (Step::PatchClaim(patch), Some(claim), _) => {
                writes::patch(claims, &claim.metadata, patch).await
            }
            (Step::ClaimStatus(status), Some(claim), _) => {
                writes::status(claims, &claim.metadata, &status).await
            }
            (Step::PatchVolume(_, patch), _, Some(volume)) => {
                writes::patch(volumes, &volume.metadata, patch).await
            }
            (Step::VolumeStatus(status), _, Some(volume)) => {
                writes::status(volumes, &volume.metadata, &status).await
            }
            (Step::DeleteVolume, _, Some(volume)) => {
                writes::delete(volumes, &volume.metadata).await
            }
            _ => Ok(()),
        }
    }
}
