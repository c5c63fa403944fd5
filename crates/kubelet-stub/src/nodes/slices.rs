//! Publishes the devices of simulated nodes, as their driver would: ResourceSlices for each node,
//! and a DeviceClass for each driver.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use skiff_chance::HashSet;
use skiff_runtime::resources::NODES;
use skiff_runtime::{
    Api, ApiError, Backoff, Connection, Informer, Key, Meta, Next, Object, OwnerReference, Queue,
    Resource, SharedInformer, Tasks, Term, Text, View, if_found,
};
use tokio::sync::watch;

use super::model::SIMULATED_LABEL;
use super::{Node, NodeSet};
use crate::Error;
use crate::profile::Devices;
use crate::sharing::fingerprint;

const SLICES: Resource = Resource::new("resource.k8s.io/v1", "ResourceSlice", "resourceslices");
const CLASSES: Resource = Resource::new("resource.k8s.io/v1", "DeviceClass", "deviceclasses");
/// The API's limit for a slice in which devices have taints.
const DEVICES_PER_SLICE: usize = 64;

#[derive(Deserialize)]
struct Slice {
    metadata: Meta<SliceAnnotations>,
}

#[derive(Default, Deserialize)]
struct SliceAnnotations {
    /// A fingerprint of its node and all that node's devices. A user's edit does not change it, and
    /// so stays.
    #[serde(rename = "skiff/devices", default)]
    devices: Box<str>,
}

impl Slice {
    /// Only a slice that a simulating kubelet has made has one.
    fn node(&self) -> Option<&Text> {
        self.metadata.labels.get(SIMULATED_LABEL)?;
        Some(&self.metadata.controller()?.name)
    }

    /// That of its pool of devices. The name ends in it.
    fn generation(&self) -> u64 {
        let (_, digits) = self.metadata.name.rsplit_once('-').unwrap_or_default();
        digits.parse().unwrap_or_default()
    }
}

impl Object for Slice {
    type Annotations = SliceAnnotations;

    fn meta(&self) -> &Meta<SliceAnnotations> {
        &self.metadata
    }

    fn terms(&self) -> Vec<Term> {
        self.node().cloned().map(Term::Node).into_iter().collect()
    }
}

/// The returned future ends when all devices are published, or when the server refuses some.
pub(crate) fn start(
    connection: &Connection,
    node_set: &NodeSet,
    nodes: &mut SharedInformer<Node>,
    tasks: &mut Tasks,
) -> impl Future<Output = Result<(), Error>> + use<> {
    let queue = Queue::default();
    let mut slices = SharedInformer::<Slice>::new(connection, SLICES, View::Metadata);
    slices.allow_unserved();

    let wake = queue.clone();
    slices.on_touch(move |slice| {
        if let Some(node) = slice.node() {
            wake.add(Key::cluster(node.clone()));
        }
    });

    let wake = queue.clone();
    let known = slices.informer();
    let own = node_set.clone();
    nodes.on_touch(move |node| {
        let name = &node.metadata.name;
        if !own.devices(name).is_empty() || known.count(&Term::Node(name.clone())) > 0 {
            wake.add(node.metadata.key());
        }
    });

    let with_devices = node_set
        .names()
        .filter(|name| !node_set.devices(name).is_empty());
    let (progress, mut observer) = watch::channel(Ok(with_devices.collect()));
    let publisher = Arc::new(Publisher {
        node_set: node_set.clone(),
        nodes: nodes.informer(),
        slices: slices.informer(),
        classes: Api::new(connection, CLASSES),
        progress,
    });

    let worker = publisher.clone();
    tasks.spawn(slices.run());
    tasks.spawn(async move {
        queue
            .work("devices of node", 16, |key| worker.reconcile(key))
            .await
    });

    async move {
        publisher.publish_classes().await?;

        let is_over = |progress: &Progress| !progress.as_ref().is_ok_and(|left| !left.is_empty());
        let progress = observer.wait_for(is_over).await;
        let refusal = progress
            .ok()
            .and_then(|progress| progress.as_ref().err().cloned());
        refusal.map_or(Ok(()), |refusal| Err(Error::Devices(refusal)))
    }
}

/// The nodes whose devices are still to be published, or the server's refusal.
type Progress = Result<HashSet<Text>, ApiError>;

struct Publisher {
    node_set: NodeSet,
    nodes: Informer<Node>,
    slices: Informer<Slice>,
    classes: Api,
    progress: watch::Sender<Progress>,
}

impl Publisher {
    async fn reconcile(&self, key: Key) -> Result<Next, ApiError> {
        self.nodes.synced().await;
        self.slices.caught_up().await?;

        let mut existing = self.slices.find(&Term::Node(key.name.clone()));
        existing.retain(|it| it.metadata.labels.get(SIMULATED_LABEL) == Some(&self.node_set.name));

        match self.nodes.get(&key) {
            None => self.delete(existing).await?,
            Some(node) if self.node_set.manages(&node) => {
                self.publish(&node, existing).await.inspect_err(|error| {
                    if is_final(error) {
                        self.progress
                            .send_modify(|progress| *progress = Err(error.clone()));
                    }
                })?;
                self.note_done(&key);
            }
            Some(node) if node.is_silent() => self.note_done(&key),
            Some(_) => {}
        }
        Ok(Next::OnChange)
    }

    fn note_done(&self, node: &Key) {
        self.progress.send_if_modified(|progress| {
            let left = progress.as_mut();
            left.is_ok_and(|left| left.remove(&node.name) && left.is_empty())
        });
    }

    /// Changed devices get a new generation of slices, which is complete before the old one goes.
    async fn publish(&self, node: &Node, existing: Vec<Arc<Slice>>) -> Result<(), ApiError> {
        let by_driver = by_driver(self.node_set.devices(&node.metadata.name));
        let mark = format!("{:x}", fingerprint((&node.metadata.uid, &by_driver)));

        let (current, stale): (Vec<_>, Vec<_>) = existing
            .into_iter()
            .partition(|slice| *slice.metadata.annotations.devices == *mark);
        let newest = |slices: &[Arc<Slice>]| slices.iter().map(|it| it.generation()).max();
        let generation = newest(&current).unwrap_or(newest(&stale).unwrap_or(0) + 1);

        for mut slice in slices(node, &by_driver, generation) {
            let name = &slice["metadata"]["name"];
            if current.iter().all(|known| *name != *known.metadata.name) {
                slice["metadata"]["labels"] = json!({SIMULATED_LABEL: self.node_set.name});
                slice["metadata"]["annotations"] = json!({"skiff/devices": mark});
                self.slices.api().create("", &slice).await?;
            }
        }

        self.delete(stale).await
    }

    async fn delete(&self, slices: Vec<Arc<Slice>>) -> Result<(), ApiError> {
        for slice in slices {
            if_found(self.slices.api().delete(&slice.metadata, json!({})).await)?;
        }
        Ok(())
    }

    async fn publish_classes(&self) -> Result<(), Error> {
        let mut extended_resources = BTreeMap::new();
        for devices in self.node_set.all_devices() {
            let name = devices.extended_resource_name.as_ref().map(|name| &*name.0);
            let known = extended_resources.entry(&*devices.driver.0).or_insert(name);
            *known = known.or(name);
        }

        for (driver, extended_resource) in extended_resources {
            for failures in 1.. {
                match self.publish_class(driver, extended_resource).await {
                    Ok(()) => break,
                    Err(error) if is_final(&error) => return Err(Error::Devices(error)),
                    Err(_) => skiff_clock::sleep(Backoff::OUTAGE.after(failures)).await,
                }
            }
        }
        Ok(())
    }

    /// A user's own class of that name is left alone.
    async fn publish_class(
        &self,
        driver: &str,
        extended_resource: Option<&str>,
    ) -> Result<(), ApiError> {
        let class = json!({
            "metadata": {"name": driver, "labels": {SIMULATED_LABEL: self.node_set.name}},
            "spec": {
                "selectors": [{"cel": {"expression": format!("device.driver == '{driver}'")}}],
                "extendedResourceName": extended_resource,
            },
        });

        let key = Key::cluster(driver);
        match if_found(self.classes.get_metadata(&key).await)? {
            None => self.classes.create("", &class).await.map(drop),
            Some(known) if known.labels.get(SIMULATED_LABEL) == Some(&self.node_set.name) => {
                self.classes.patch(&key, &class).await.map(drop)
            }
            Some(_) => Ok(()),
        }
    }
}

/// Whether trying again is pointless.
fn is_final(error: &ApiError) -> bool {
    matches!(error.code(), Some(400 | 403 | 404 | 422))
}

fn by_driver(all: &[Devices]) -> BTreeMap<&str, Vec<Value>> {
    let mut by_driver = BTreeMap::<_, Vec<_>>::new();
    for devices in all {
        let known = by_driver.entry(&*devices.driver.0).or_default();
        known.extend(devices.manifests());
    }
    by_driver
}

fn slices(node: &Node, by_driver: &BTreeMap<&str, Vec<Value>>, generation: u64) -> Vec<Value> {
    let name = &node.metadata.name;
    let owner = OwnerReference {
        block_owner_deletion: None,
        ..node.metadata.as_controller(&NODES)
    };

    let mut slices = Vec::new();
    for (driver, devices) in by_driver {
        let parts = devices.chunks(DEVICES_PER_SLICE);
        let pool =
            json!({"name": name, "generation": generation, "resourceSliceCount": parts.len()});

        slices.extend(parts.enumerate().map(|(index, devices)| {
            json!({
                "metadata": {"name": format!("{name}-{driver}-{index}-{generation}"), "ownerReferences": [owner]},
                "spec": {"driver": driver, "nodeName": name, "pool": pool, "devices": devices},
            })
        }));
    }
    slices
}
