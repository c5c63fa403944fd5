//! Stands in for a storage driver in a simulated cluster: makes, grows and deletes volumes that
//! hold nothing.

mod topology;

use serde_json::{Value, json};
use skiff_runtime::{ApiError, Event, Informer, Key, Queue, Recorder};

use crate::manager::{DONE, Manager, Outcome, Reconcile, Watched, keys};
use crate::model::storage_annotations::{DEFAULT_CLASS, PROVISIONED_BY};
use crate::model::{Claim, ClaimReference, Class, Node, Volume};
use crate::writes;

const NAME: &str = "simulated.skiff";

pub(crate) fn start(manager: &mut Manager) {
    let provisioner = Provisioner {
        claims: manager.informer(),
        volumes: manager.informer(),
        classes: manager.informer(),
        nodes: manager.informer(),
        recorder: manager.recorder.named(NAME),
    };

    let once = Queue::default();
    once.add(Key::cluster("standard"));
    manager.run_workers(
        "default StorageClass",
        1,
        once,
        DefaultClassCreator(provisioner.classes.clone()),
    );

    let queue = manager.queue_for::<Volume>();
    manager.run_workers(
        "deletion of volume",
        8,
        queue,
        Deleter(provisioner.volumes.clone()),
    );

    let queue = manager.queue_for::<Claim>();
    let claims = provisioner.claims.clone();
    manager.watch(&queue, move |class: &Class| {
        keys(claims.find(&Class::unbound(class.metadata.name.clone())))
    });
    manager.watch(&queue, Volume::claim);

    manager.run_workers("provisioning of", 16, queue, provisioner);
}

fn is_ours(volume: &Volume) -> bool {
    volume.metadata.annotations.provisioned_by.as_deref() == Some(NAME)
}

/// Runs once, and only in a cluster without classes, so that what a user makes of the default
/// stays.
struct DefaultClassCreator(Informer<Class>);

impl Reconcile for DefaultClassCreator {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.0.synced().await;
        if self.0.all().is_empty() {
            let metadata = json!({"name": key.name, "annotations": {DEFAULT_CLASS: "true"}});
            writes::ensure(
                self.0.api(),
                "",
                &json!({"metadata": metadata, "provisioner": NAME, "allowVolumeExpansion": true}),
            )
            .await?;
        }
        DONE
    }
}

struct Deleter(Informer<Volume>);

impl Reconcile for Deleter {
    async fn reconcile(&self, key: Key) -> Outcome {
        if let Some(volume) = self
            .0
            .get(&key)
            .filter(|volume| is_ours(volume) && !volume.metadata.is_deleting())
            && (&*volume.status.phase, &*volume.spec.reclaim_policy) == ("Released", "Delete")
        {
            writes::delete(self.0.api(), &volume.metadata).await?;
        }
        DONE
    }
}

struct Provisioner {
    claims: Informer<Claim>,
    volumes: Informer<Volume>,
    classes: Informer<Class>,
    nodes: Informer<Node>,
    recorder: Recorder,
}

impl Reconcile for Provisioner {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.volumes.caught_up().await?;
        self.claims.caught_up().await?;
        let Some(claim) = self
            .claims
            .get(&key)
            .filter(|claim| !claim.metadata.is_deleting())
        else {
            return DONE;
        };

        let event = match self
            .volumes
            .find(&Volume::naming(key))
            .iter()
            .find(|volume| volume.is_for(&claim) && is_ours(volume))
        {
            Some(volume) if &*claim.status.phase == "Bound" => self.adjust(&claim, volume).await?,
            None if claim.spec.volume_name.is_empty()
                && claim.metadata.annotations.provisioner.as_deref() == Some(NAME) =>
            {
                self.provision(&claim).await?
            }
            _ => None,
        };

        if let Some(event) = event {
            self.recorder
                .record(&Claim::RESOURCE, &claim.metadata, event)
        }
        DONE
    }
}

impl Provisioner {
    async fn provision(&self, claim: &Claim) -> Result<Option<Event>, ApiError> {
        let Some(class) = self.classes.get(&Key::cluster(claim.class_name())) else {
            return Ok(None);
        };

        if claim.spec.selector.0.is_some() {
            return Ok(Some(Event::warning(
                "ProvisioningFailed",
                "a claim with a selector cannot be provisioned",
            )));
        }

        self.nodes.synced().await;
        let terms = match &claim.metadata.annotations.selected_node {
            None if class.waits_for_consumer() => return Ok(None),
            None => topology::anywhere(claim, &class, &self.nodes.all()),
            Some(name) => {
                let node = self.nodes.get(&Key::cluster(name.clone()));
                topology::near(claim, &class, node.as_deref().ok_or(ApiError::Stale)?)
            }
        };

        let name = format!("pvc-{}", claim.metadata.uid);
        writes::ensure(
            self.volumes.api(),
            "",
            &volume_for(claim, &class, &name, &terms),
        )
        .await?;

        Ok(Some(Event::normal(
            "ProvisioningSucceeded",
            format!("Successfully provisioned volume {name}"),
        )))
    }

    /// Follows a larger request or another VolumeAttributesClass.
    async fn adjust(&self, claim: &Claim, volume: &Volume) -> Result<Option<Event>, ApiError> {
        let size = &claim.spec.resources.requests;
        let attributes = &claim.spec.attributes;

        let (spec, status, event) = if size.bytes() > claim.status.capacity.bytes() {
            (
                json!({"capacity": size}),
                json!({"capacity": size}),
                Event::normal("VolumeResizeSuccessful", "Resize volume succeeded"),
            )
        } else if *attributes != claim.status.attributes && !attributes.is_empty() {
            let event = Event::normal(
                "VolumeModifySuccessful",
                format!("The volume now has the attributes {attributes}"),
            );
            (
                json!({"volumeAttributesClassName": attributes}),
                json!({"currentVolumeAttributesClassName": attributes}),
                event,
            )
        } else {
            return Ok(None);
        };

        writes::patch(self.volumes.api(), &volume.metadata, json!({"spec": spec})).await?;
        writes::status(self.claims.api(), &claim.metadata, &status)
            .await
            .map(|()| Some(event))
    }
}

fn volume_for(claim: &Claim, class: &Class, name: &str, terms: &[Value]) -> Value {
    json!({
        "metadata": {"name": name, "annotations": {PROVISIONED_BY: NAME}},
        "spec": {
            "accessModes": claim.spec.access_modes,
            "capacity": claim.spec.resources.requests,
            "claimRef": ClaimReference::to(claim),
            "csi": {"driver": NAME, "volumeHandle": name},
            "mountOptions": class.mount_options,
            "nodeAffinity": (!terms.is_empty()).then(|| json!({
                "required": {"nodeSelectorTerms": terms},
            })),
            "persistentVolumeReclaimPolicy": class.reclaim_policy,
            "storageClassName": class.metadata.name,
            "volumeAttributesClassName": Some(&claim.spec.attributes).filter(|name| !name.is_empty()),
            "volumeMode": claim.spec.volume_mode,
        },
    })
}
