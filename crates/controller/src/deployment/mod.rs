//! Rolls Deployments out: carries out, one step at a time, what `plan` decides.

mod plan;
mod revision;
mod scaling;
mod status;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde_json::{Value, json};
use skiff_release::{Gate, Release};
use skiff_runtime::resources::DEPLOYMENTS;
use skiff_runtime::{ApiError, Event, Informer, Key, Recorder, Term, Time};

use self::plan::{DesiredSet, Plan};
use self::revision::REVISION_ANNOTATION;
use crate::manager::{DONE, Outcome, Reconcile};
use crate::model::{Deployment, DeploymentStatus, HASH_LABEL, Pod, ReplicaSet};
use crate::{Manager, ownership, writes};

pub(crate) fn start(manager: &mut Manager) {
    let queue = manager.queue_for::<Deployment>();
    ownership::watch::<Deployment, ReplicaSet>(manager, &queue);

    let controller = Arc::new(Controller {
        release: manager.release,
        deployments: manager.informer(),
        sets: manager.informer(),
        pods: manager.informer(),
        recorder: manager.recorder.named("deployment-controller"),
    });

    let handler_queue = queue.clone();
    let lookup = controller.clone();
    manager.shared_informer::<Pod>().on_change(move |old, new| {
        let stopped = old.filter(|_| new.is_none_or(|new| new.has_ended()));
        if let Some(key) = stopped.and_then(|pod| lookup.recreating_owner(pod)) {
            handler_queue.add(key);
        }
    });

    manager.run_workers("Deployment", 16, queue, controller);
}

struct Controller {
    release: Release,
    deployments: Informer<Deployment>,
    sets: Informer<ReplicaSet>,
    pods: Informer<Pod>,
    recorder: Recorder,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.pods.caught_up().await?;
        self.sets.caught_up().await?;
        self.deployments.caught_up().await?;
        let Some(deployment) = self.deployments.get(&key) else {
            return DONE;
        };
        let Some(sets) =
            ownership::claim(&*deployment, &self.deployments, &self.sets, |_| true).await?
        else {
            return DONE;
        };

        let has_pods = |set: &ReplicaSet| {
            self.pods
                .any(&Term::Controller(set.metadata.uid.clone()), |pod| {
                    !pod.has_ended()
                })
        };
        let Plan {
            desired_sets,
            prune,
            mut status,
            revision,
            recheck,
        } = plan::plan(&deployment, &sets, has_pods, Time::now());
        status.terminating_replicas = status::terminating_replicas(&sets).filter(|_| {
            self.release
                .on(Gate::DeploymentReplicaSetTerminatingReplicas)
        });

        for desired_set in &desired_sets {
            match desired_set.observed {
                Some(set) => self.update(&deployment, set, desired_set).await?,
                None => self.create(&deployment, desired_set).await?,
            }
        }

        self.write_status(&deployment, &status, revision).await?;
        for set in prune {
            writes::delete(self.sets.api(), &set.metadata).await?;
        }
        Ok(recheck.into())
    }
}

impl Controller {
    /// No ReplicaSet's status tells when a terminating pod is gone, and Recreate waits for just
    /// that.
    fn recreating_owner(&self, pod: &Pod) -> Option<Key> {
        let set = self
            .sets
            .get(&ownership::controller_key::<ReplicaSet, _>(&pod.metadata)?)?;
        let key = ownership::controller_key::<Deployment, _>(&set.metadata)?;
        self.deployments.get(&key)?.spec.recreates().then_some(key)
    }

    async fn update(
        &self,
        deployment: &Deployment,
        set: &ReplicaSet,
        desired_set: &DesiredSet<'_>,
    ) -> Result<(), ApiError> {
        let patch = json!({
            "metadata": {"uid": set.metadata.uid, "annotations": desired_set.annotations},
            "spec": {"replicas": desired_set.replicas, "minReadySeconds": desired_set.min_ready_seconds},
        });
        self.sets.api().patch(&set.metadata.key(), &patch).await?;
        self.record_scaling(deployment, desired_set, set.spec.replicas);
        Ok(())
    }

    async fn create(
        &self,
        deployment: &Deployment,
        desired_set: &DesiredSet<'_>,
    ) -> Result<(), ApiError> {
        let namespace = &deployment.metadata.namespace;
        let manifest = replica_set_of(deployment, desired_set);
        let Err(error) = self.sets.api().create(namespace, &manifest).await else {
            self.record_scaling(deployment, desired_set, 0);
            return Ok(());
        };

        if error.is_already_exists() {
            self.count_collision(deployment, &desired_set.name).await?;
        } else if !error.is_outage() && !error.is_namespace_terminating() {
            let name = &desired_set.name;
            let message = format!("Failed to create new replica set {name:?}: {error}");
            let status = status::after_refusal(deployment, &message, Time::now());
            self.write_status(deployment, &status, None).await?;

            let event = Event::warning("ReplicaSetCreateError", message);
            self.recorder
                .record(&DEPLOYMENTS, &deployment.metadata, event);
        }

        Err(error)
    }

    /// A set's name holds a hash of the template. If another template has taken it, a higher count
    /// gives a new hash.
    async fn count_collision(&self, deployment: &Deployment, name: &str) -> Result<(), ApiError> {
        let key = Key::new(deployment.metadata.namespace.clone(), name);
        let holder: ReplicaSet = self.sets.api().get(&key).await?;
        if !plan::collides(deployment, &holder) {
            return Ok(());
        }

        let mut status = deployment.status.clone();
        status.collision_count = Some(status.collision_count.unwrap_or(0).saturating_add(1));
        self.write_status(deployment, &status, None).await
    }

    /// The revision goes through the status subresource, because elsewhere a new annotation is a
    /// new generation.
    async fn write_status(
        &self,
        deployment: &Deployment,
        status: &DeploymentStatus,
        revision: Option<String>,
    ) -> Result<(), ApiError> {
        let revision = revision.filter(|revision| {
            deployment.metadata.annotations.get(REVISION_ANNOTATION) != Some(revision)
        });
        if *status == deployment.status && revision.is_none() {
            return Ok(());
        }

        let mut patch = json!({"metadata": {"uid": deployment.metadata.uid}, "status": status});
        if let Some(revision) = revision {
            patch["metadata"]["annotations"][REVISION_ANNOTATION] = revision.into();
        }

        self.deployments
            .api()
            .patch_status(&deployment.metadata.key(), &patch)
            .await
            .map(drop)
    }

    fn record_scaling(&self, deployment: &Deployment, desired_set: &DesiredSet<'_>, from: i64) {
        let DesiredSet {
            name, replicas: to, ..
        } = desired_set;
        if *to != from {
            let way = if *to > from { "up" } else { "down" };
            let message = format!("Scaled {way} replica set {name} from {from} to {to}");
            self.recorder.record(
                &DEPLOYMENTS,
                &deployment.metadata,
                Event::normal("ScalingReplicaSet", message),
            );
        }
    }
}

fn replica_set_of(deployment: &Deployment, desired_set: &DesiredSet<'_>) -> Value {
    let hash = plan::template_hash(deployment);
    let mut template = deployment.spec.template.to_value();
    let mut selector = deployment.spec.selector.to_value();
    template["metadata"]["labels"][HASH_LABEL] = json!(hash);
    selector["matchLabels"][HASH_LABEL] = json!(hash);

    json!({
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": {
            "name": desired_set.name,
            "labels": template["metadata"]["labels"],
            "annotations": desired_set.annotations,
            "ownerReferences": [deployment.metadata.as_controller(&DEPLOYMENTS)],
        },
        "spec": {
            "replicas": desired_set.replicas,
            "minReadySeconds": desired_set.min_ready_seconds,
            "selector": selector,
            "template": template,
        },
    })
}
