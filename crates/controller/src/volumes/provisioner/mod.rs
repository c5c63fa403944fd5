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

/// As a label it says what kind of stand-in an object is, and as an annotation why it was made.
const STAND_IN: &str = "skiff/stand-in";

/// What else the simulated provisioner serves than its own classes.
#[derive(Clone, Debug, Default)]
pub struct StorageStandIns {
    /// The names of the classes that it makes when a claim asks for one.
    pub classes: Vec<String>,
    /// Whether it serves the classes of every other provisioner too.
    pub other_provisioners: bool,
}

pub(crate) fn start(manager: &mut Manager, stand_ins: StorageStandIns) {
    let provisioner = Provisioner {
        stand_ins,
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
    stand_ins: StorageStandIns,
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
            None if claim.spec.volume_name.is_empty() => {
                match claim.metadata.annotations.provisioner.as_deref() {
                    Some(name) if name == NAME || self.stand_ins.other_provisioners => {
                        self.provision(&claim).await?
                    }
                    Some(_) => None,
                    None => self.make_class(&claim).await?,
                }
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
    /// A class is made only when it is missed, so that a chart can still bring its own of that name.
    async fn make_class(&self, claim: &Claim) -> Result<Option<Event>, ApiError> {
        let name = claim.class_name();
        if !self.stand_ins.classes.iter().any(|known| **known == *name) {
            return Ok(None);
        }

        self.classes.caught_up().await?;
        if self.classes.get(&Key::cluster(name.clone())).is_some() {
            return Ok(None);
        }

        let explanation =
            format!("skiff made the StorageClass {name}, which the profile lists as a common one");
        let mut class =
            json!({"metadata": {"name": name}, "provisioner": NAME, "allowVolumeExpansion": true});
        mark(&mut class, "storage-class", &explanation);
        writes::ensure(self.classes.api(), "", &class).await?;
        Ok(Some(Event::normal("StandInStorage", explanation)))
    }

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
        let mut volume = volume_for(claim, &class, &name, &terms);
        if &*class.provisioner != NAME {
            let explanation = format!(
                "skiff stands in for the provisioner {}, and the volume holds nothing",
                class.provisioner
            );
            mark(&mut volume, "volume", &explanation);
            self.recorder.record(
                &Claim::RESOURCE,
                &claim.metadata,
                Event::normal("StandInStorage", explanation),
            );
        }
        writes::ensure(self.volumes.api(), "", &volume).await?;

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

fn mark(object: &mut Value, kind: &str, explanation: &str) {
    object["metadata"]["labels"][STAND_IN] = json!(kind);
    object["metadata"]["annotations"][STAND_IN] = json!(explanation);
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
