//! Attaches CSI volumes to the nodes whose pods need them, and detaches them afterwards.
//!
//! It only asks, with a VolumeAttachment; the driver's attacher does the work. A key is a volume's
//! unique name, since several PersistentVolumes may stand for one volume of a driver.

mod model;
mod plan;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use skiff_chance::HashMap;
use skiff_clock::Instant;
use skiff_runtime::{ApiError, Event, Informer, Key, Next, Queue, Recorder, Term, Text};

use self::model::{Attachment, Driver};
use self::plan::{Facts, Stage, Step, plan};
use crate::manager::{Manager, Outcome, Reconcile, Watched};
use crate::model::{AttachedVolume, Claim, CsiSource, Node, Pod, Volume};
use crate::{changes, writes};

pub(crate) fn start(manager: &mut Manager, forces_detach: bool) {
    let controller = Arc::new(Controller {
        pods: manager.informer(),
        nodes: manager.informer(),
        claims: manager.informer(),
        volumes: manager.informer(),
        attachments: manager.informer(),
        drivers: manager.informer(),
        recorder: manager.recorder.named("attachdetach-controller"),
        forces_detach,
        says_waiting: manager.release.has(changes::MULTI_ATTACH_SAYS_WAITING),
        progress: Mutex::default(),
        status_writes: tokio::sync::Mutex::default(),
    });

    let queue = Queue::default();
    manager.watch(&queue, Volume::attachable);

    let lookup = controller.clone();
    manager.watch_if(
        &queue,
        |old: &Pod, new| old.node != new.node || old.has_ended() != new.has_ended(),
        move |pod| lookup.volumes_of(pod),
    );

    let lookup = controller.clone();
    manager.watch(&queue, move |claim: &Claim| lookup.volume_of(claim));

    let lookup = controller.clone();
    manager.watch_if(&queue, affects_volumes, move |node| lookup.volumes_on(node));

    let lookup = controller.clone();
    manager.watch(&queue, move |attachment: &Attachment| {
        let volume = lookup.volumes.get(&attachment.volume());
        volume.and_then(|volume| volume.attachable())
    });

    let volumes = controller.volumes.clone();
    manager.watch(&queue, move |_: &Driver| {
        let all = volumes.all().into_iter();
        all.filter_map(|volume| volume.attachable())
    });

    manager.run_workers("attachment of", 8, queue, controller);
}

fn affects_volumes(old: &Node, new: &Node) -> bool {
    old.leaves_attaching_to_controller() != new.leaves_attaching_to_controller()
        || old.status.volumes_attached != new.status.volumes_attached
        || old.status.volumes_in_use != new.status.volumes_in_use
        || old.is_ready() != new.is_ready()
        || old.has_out_of_service_taint() != new.has_out_of_service_taint()
}

struct Controller {
    pods: Informer<Pod>,
    nodes: Informer<Node>,
    claims: Informer<Claim>,
    volumes: Informer<Volume>,
    attachments: Informer<Attachment>,
    drivers: Informer<Driver>,
    recorder: Recorder,
    forces_detach: bool,
    says_waiting: bool,
    /// By volume, and then by node. After a restart, the time-outs start again.
    progress: Mutex<HashMap<Key, BTreeMap<Text, Progress>>>,
    /// `volumesAttached` is replaced as a whole, so two volumes of one node must take turns.
    status_writes: tokio::sync::Mutex<()>,
}

/// What no object records about a volume on a node.
#[derive(Clone)]
struct Progress {
    is_wanted: bool,
    since: Instant,
    /// As the node last said, which still counts once the node is deleted.
    is_mounted: bool,
    last_warning: String,
}

/// One volume of a driver, and who has to do with it.
struct Usage {
    source: CsiSource,
    unique_name: Text,
    persistent_volumes: Vec<Arc<Volume>>,
    /// Every node that has or needs the volume, with the pods that need it there.
    nodes: BTreeMap<Text, Vec<Arc<Pod>>>,
}

impl Usage {
    fn volume_name(&self) -> &str {
        let first = self.persistent_volumes.first();
        first.map_or("", |volume| &volume.metadata.name)
    }

    fn is_exclusive(&self) -> bool {
        let mut modes = self
            .persistent_volumes
            .iter()
            .flat_map(|volume| &volume.spec.access_modes);
        !modes.any(|mode| mode.ends_with("Many"))
    }
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.pods.synced().await;
        self.claims.synced().await;
        self.volumes.synced().await;
        self.drivers.synced().await;
        self.nodes.caught_up().await?;
        self.attachments.caught_up().await?;

        let Some(source) = CsiSource::from_unique_name(&key.name) else {
            return Ok(Next::OnChange);
        };
        let usage = self.usage(&key, source);
        let known = self.progress.lock().remove(&key).unwrap_or_default();

        let mut progress = BTreeMap::new();
        let mut waits = Vec::new();
        let mut outcome = Ok(());
        for (node, pods) in &usage.nodes {
            let mut own = self.progress_on(node, &usage, known.get(node));
            let facts = self.facts(&usage, node, &own);
            let step = plan(facts);
            if let Step::Wait(wait) = step {
                waits.extend(wait);
            }

            // One node's trouble must not hold up the others.
            outcome = outcome.and(self.take(step, &usage, node, &mut own).await);
            if !pods.is_empty() || facts.is_reported || facts.stage != Stage::Absent {
                progress.insert(node.clone(), own);
            }
        }

        if !progress.is_empty() {
            self.progress.lock().insert(key, progress);
        }
        outcome.map(|()| Next::from(waits.into_iter().min()))
    }
}

impl Controller {
    fn volume_of(&self, claim: &Claim) -> Option<Key> {
        let key = Key::cluster(claim.spec.volume_name.clone());
        self.volumes.get(&key)?.attachable()
    }

    fn volumes_of(&self, pod: &Pod) -> Vec<Key> {
        let claims = pod.claim_keys().into_iter();
        claims
            .filter_map(|key| self.volume_of(&*self.claims.get(&key)?))
            .collect()
    }

    fn volumes_on(&self, node: &Node) -> Vec<Key> {
        if !node.leaves_attaching_to_controller() {
            return Vec::new();
        }

        let pods = self.pods.find(&Term::Node(node.metadata.name.clone()));
        let attached = node.status.volumes_attached.iter().map(|it| &it.name);
        let named = attached.chain(&node.status.volumes_in_use);
        named
            .map(|name| Key::cluster(name.clone()))
            .chain(pods.iter().flat_map(|pod| self.volumes_of(pod)))
            .collect()
    }

    fn usage(&self, key: &Key, source: CsiSource) -> Usage {
        let mut persistent_volumes = self.volumes.find(&Volume::attached_as(key.clone()));
        persistent_volumes.sort_by_key(|volume| volume.metadata.key());

        // The first two also find an attachment whose PersistentVolume is gone.
        let remembered = self.progress.lock().get(key).cloned();
        let mut holders: Vec<Text> = remembered.unwrap_or_default().into_keys().collect();
        let reporting = self.nodes.find(&Node::reporting(key.clone()));
        holders.extend(reporting.iter().map(|node| node.metadata.name.clone()));
        for volume in &persistent_volumes {
            let term = Attachment::of_volume(volume.metadata.key());
            let attachments = self.attachments.find(&term);
            holders.extend(attachments.iter().map(|it| it.spec.node_name.clone()));
        }

        // What is attached to a node that does not take part is somebody else's business.
        holders.retain(|node| {
            self.is_managed(node) || self.nodes.get(&Key::cluster(node.clone())).is_none()
        });

        let mut nodes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        nodes.extend(holders.into_iter().map(|node| (node, Vec::new())));
        if self.needs_attaching(&source) {
            for pod in persistent_volumes.iter().flat_map(|it| self.users(it)) {
                let node = pod.node.clone().filter(|node| self.is_managed(node));
                if let Some(node) = node {
                    nodes.entry(node).or_default().push(pod);
                }
            }
        }

        Usage {
            source,
            unique_name: key.name.clone(),
            persistent_volumes,
            nodes,
        }
    }

    /// A driver without a CSIDriver is taken to need it.
    fn needs_attaching(&self, source: &CsiSource) -> bool {
        let driver = self.drivers.get(&Key::cluster(source.driver.clone()));
        driver.is_none_or(|driver| driver.spec.attach_required != Some(false))
    }

    fn is_managed(&self, node: &Text) -> bool {
        let node = self.nodes.get(&Key::cluster(node.clone()));
        node.is_some_and(|node| node.leaves_attaching_to_controller())
    }

    fn users(&self, volume: &Volume) -> Vec<Arc<Pod>> {
        let claim = volume.claim().and_then(|key| self.claims.get(&key));
        let claim = claim.filter(|claim| &*claim.status.phase == "Bound" && volume.is_for(claim));
        let Some(claim) = claim else {
            return Vec::new();
        };

        let mut pods = self.pods.find(&Pod::using_claim(claim.metadata.key()));
        pods.retain(|pod| !pod.has_ended());
        pods.sort_by_key(|pod| pod.metadata.key());
        pods
    }

    fn attachment(&self, usage: &Usage, node: &str) -> Option<Arc<Attachment>> {
        let name = Attachment::name(&usage.source, node);
        self.attachments.get(&Key::cluster(name))
    }

    fn progress_on(&self, node: &Text, usage: &Usage, known: Option<&Progress>) -> Progress {
        let is_wanted = !usage.nodes[node].is_empty();
        let is_mounted = match self.nodes.get(&Key::cluster(node.clone())) {
            Some(node) => node.status.volumes_in_use.contains(&usage.unique_name),
            None => known.is_some_and(|known| known.is_mounted),
        };

        let unchanged = known.filter(|known| known.is_wanted == is_wanted);
        Progress {
            is_wanted,
            since: unchanged.map_or_else(Instant::now, |known| known.since),
            is_mounted,
            last_warning: unchanged.map_or_else(String::new, |it| it.last_warning.clone()),
        }
    }

    fn facts(&self, usage: &Usage, name: &Text, progress: &Progress) -> Facts {
        let stage = match self.attachment(usage, name) {
            None => Stage::Absent,
            Some(it) if it.metadata.is_deleting() => Stage::Deleting,
            Some(it) if it.status.attached => Stage::Attached,
            Some(it) if it.status.attach_error.is_some() => Stage::Failed,
            Some(_) => Stage::Requested,
        };

        // Of several nodes that ask at once, the first by name gets an exclusive volume.
        let holds_it = |(other, pods): (&Text, &Vec<Arc<Pod>>)| {
            other != name
                && (self.attachment(usage, other).is_some() || (other < name && !pods.is_empty()))
        };
        let is_held_elsewhere = usage.is_exclusive() && usage.nodes.iter().any(holds_it);

        let node = self.nodes.get(&Key::cluster(name.clone()));
        let holds = |test: &dyn Fn(&Node) -> bool| node.as_deref().is_some_and(test);
        Facts {
            stage,
            is_wanted: progress.is_wanted,
            waited: progress.since.elapsed(),
            is_reported: holds(&|node| node.reports(&usage.unique_name)),
            is_mounted: progress.is_mounted,
            is_held_elsewhere,
            is_out_of_service: holds(&Node::has_out_of_service_taint),
            may_force: self.forces_detach && !holds(&Node::is_ready),
        }
    }

    async fn take(
        &self,
        step: Step,
        usage: &Usage,
        node: &Text,
        progress: &mut Progress,
    ) -> Result<(), ApiError> {
        let pods = &usage.nodes[node];
        let volume = usage.volume_name();
        match step {
            Step::Wait(_) => {}
            Step::Attach => {
                progress.since = Instant::now();
                let attachment = json!({
                    "metadata": {"name": Attachment::name(&usage.source, node)},
                    "spec": {
                        "attacher": usage.source.driver,
                        "nodeName": node,
                        "source": {"persistentVolumeName": volume},
                    },
                });
                writes::ensure(self.attachments.api(), "", &attachment).await?;
            }
            Step::ReportAttached => {
                self.report(node, &usage.unique_name, true).await?;
                let message = format!("AttachVolume.Attach succeeded for volume {volume:?} ");
                for pod in pods {
                    self.tell(pod, Event::normal("SuccessfulAttachVolume", &message));
                }
            }
            Step::ReportDetached => self.report(node, &usage.unique_name, false).await?,
            Step::Detach => {
                if let Some(attachment) = self.attachment(usage, node) {
                    writes::delete(self.attachments.api(), &attachment.metadata).await?;
                }
            }
            Step::WarnOfMultiAttach => {
                self.warn(pods, progress, |pod| self.multi_attach_message(usage, pod));
            }
            Step::WarnOfFailure => self.warn(pods, progress, |_| self.failure_message(usage, node)),
        }
        Ok(())
    }

    async fn report(&self, node: &Text, volume: &Text, is_attached: bool) -> Result<(), ApiError> {
        let _turn = self.status_writes.lock().await;
        self.nodes.caught_up().await?;
        let Some(node) = self.nodes.get(&Key::cluster(node.clone())) else {
            return Ok(());
        };

        let mut attached = node.status.volumes_attached.to_vec();
        attached.retain(|other| other.name != *volume);
        attached.extend(is_attached.then(|| AttachedVolume {
            name: volume.clone(),
            device_path: Text::default(),
        }));

        let status = json!({"volumesAttached": attached});
        writes::status(self.nodes.api(), &node.metadata, &status).await
    }

    fn tell(&self, pod: &Pod, event: Event) {
        self.recorder.record(&Pod::RESOURCE, &pod.metadata, event);
    }

    /// Says nothing if the same pods have just heard the same.
    fn warn(&self, pods: &[Arc<Pod>], progress: &mut Progress, message: impl Fn(&Pod) -> String) {
        let warnings = pods
            .iter()
            .map(|pod| format!("{}{}", pod.metadata.uid, message(pod)));
        let warning: String = warnings.collect();

        if progress.last_warning != warning {
            progress.last_warning = warning;
            for pod in pods {
                self.tell(pod, Event::warning("FailedAttachVolume", message(pod)));
            }
        }
    }

    fn failure_message(&self, usage: &Usage, node: &str) -> String {
        let attachment = self.attachment(usage, node);
        let why = match attachment
            .as_ref()
            .and_then(|it| it.status.attach_error.as_ref())
        {
            Some(error) => error.message.clone(),
            None => format!(
                "timed out waiting for external-attacher of {} CSI driver to attach volume {}",
                usage.source.driver, usage.source.volume_handle
            ),
        };

        let volume = usage.volume_name();
        format!("AttachVolume.Attach failed for volume {volume:?} : {why}")
    }

    /// Pods in other namespaces are only counted, since the reader may not be allowed to see them.
    fn multi_attach_message(&self, usage: &Usage, pod: &Pod) -> String {
        let others = usage.nodes.values().flatten();
        let (near, far): (Vec<_>, Vec<_>) = others
            .filter(|other| other.node != pod.node)
            .partition(|other| other.metadata.namespace == pod.metadata.namespace);

        let names: Vec<_> = near.iter().map(|other| &*other.metadata.name).collect();
        let mut users = Vec::new();
        users.extend((!near.is_empty()).then(|| format!("pod(s) {}", names.join(", "))));
        users.extend(
            (!far.is_empty()).then(|| format!("{} pod(s) in different namespaces", far.len())),
        );

        let why = match users.is_empty() {
            true => "exclusively attached to one node, and must be detached first".into(),
            false => format!("used by {}", users.join(" and ")),
        };
        let heading = match self.says_waiting {
            true => "Waiting for detach",
            false => "Multi-Attach error",
        };
        let volume = usage.volume_name();
        format!("{heading} for volume {volume:?} Volume is already {why}")
    }
}
