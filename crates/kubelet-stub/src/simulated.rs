//! A runtime that runs nothing: containers start at once, init containers succeed at once, and all stop cleanly.

use foldhash::HashMap;
use parking_lot::Mutex;
use skiff_runtime::{Text, Time};

use crate::addresses::Pool;
use crate::pods::{Container, Pod};
use crate::runtime::{Exit, Run, Runtime, RuntimeError, Sandbox};

#[derive(Default)]
pub(crate) struct Simulated {
    /// By pod uid.
    sandboxes: Mutex<HashMap<Text, Sandbox>>,
    addresses: Mutex<Pool>,
}

impl Runtime for Simulated {
    /// The pod's own status is the only record that a simulation leaves.
    fn adopt(&self, pod: &Pod) {
        let Some(sandbox) = pod.reported_sandbox() else { return };
        sandbox.address.into_iter().for_each(|address| self.addresses.lock().reserve(address));
        self.sandboxes.lock().insert(pod.metadata.uid.clone(), sandbox);
    }

    async fn inspect(&self, uid: &Text) -> Option<Sandbox> {
        self.sandboxes.lock().get(uid).cloned()
    }

    async fn create_sandbox(&self, pod: &Pod) -> Result<(), RuntimeError> {
        let allocate = || self.addresses.lock().allocate().ok_or(RuntimeError::OutOfAddresses);
        let address = (!pod.spec.host_network).then(allocate).transpose()?;
        self.sandboxes.lock().insert(pod.metadata.uid.clone(), Sandbox { address, runs: Vec::new() });
        Ok(())
    }

    async fn start(&self, pod: &Pod, container: &Container, now: Time) {
        let mut sandboxes = self.sandboxes.lock();
        let Some(sandbox) = sandboxes.get_mut(&pod.metadata.uid) else { return };
        let run = Run {
            name: container.name.clone(),
            id: format!("skiff://{}", digest(fastrand::u64(..))).into(),
            image: container.image.clone(),
            image_id: image_id(&container.image).into(),
            restarts: sandbox.run(container).map_or(0, |earlier| earlier.restarts.saturating_add(1)),
            started: now,
            exit: pod.runs_to_completion(container).then_some(Exit { code: 0, time: now }),
        };
        sandbox.runs.retain(|earlier| earlier.name != run.name);
        sandbox.runs.reserve_exact(1);
        sandbox.runs.push(run);
    }

    async fn stop(&self, pod: &Pod, container: &Container, now: Time) {
        let mut sandboxes = self.sandboxes.lock();
        let runs = sandboxes.get_mut(&pod.metadata.uid).into_iter().flat_map(|sandbox| &mut sandbox.runs);
        for run in runs.filter(|run| run.name == container.name) {
            run.exit.get_or_insert(Exit { code: 0, time: now });
        }
    }

    fn remove(&self, uid: &Text) {
        if let Some(address) = self.sandboxes.lock().remove(uid).and_then(|sandbox| sandbox.address) {
            self.addresses.lock().release(address);
        }
    }
}

/// The repository with a made-up digest that is the same on every node and in every run.
fn image_id(image: &str) -> String {
    if image.contains('@') {
        return image.to_owned();
    }
    let repository = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(image, |(name, _)| name);
    let seed = image.bytes().fold(0, |seed: u64, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
    format!("{repository}@sha256:{}", digest(seed))
}

fn digest(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    format!("{:032x}{:032x}", random.u128(..), random.u128(..))
}
