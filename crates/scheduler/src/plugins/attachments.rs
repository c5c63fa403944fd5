//! Whether a node has a pod's CSI drivers, and how many volumes each can attach to it.

use skiff_chance::HashMap;
use skiff_runtime::Key;

use super::simulation::Simulation;
use crate::model::{Pod, Volume};
use crate::snapshot::Storage;

/// One volume of a driver, however many claims and pods lead to it.
#[derive(PartialEq, Eq, Hash)]
enum Identity<'a> {
    Handle(&'a str),
    ToBeMadeFor(&'a Key),
}

/// Those of the pod's drivers that keep it off the nodes on which they are not installed.
pub(super) fn required_drivers<'a>(pod: &'a Pod, storage: &'a Storage) -> Vec<&'a str> {
    if pod.needs.mounts().claims.is_empty() {
        return Vec::new();
    }

    let strict = storage
        .drivers
        .values()
        .filter(|driver| driver.spec.prevent_pod_scheduling_if_missing);
    let mut names: Vec<_> = strict
        .map(|driver| &*driver.metadata.name)
        .filter(|driver| volumes_of(pod, driver, storage).next().is_some())
        .collect();
    names.sort_unstable();
    names
}

pub(super) fn exceed_limit(pod: &Pod, simulation: Simulation<'_>, storage: &Storage) -> bool {
    let Some(node) = storage.nodes.get(&simulation.candidate.node.metadata.name) else {
        return false;
    };
    node.limits()
        .any(|(driver, limit)| exceeds_limit_of(driver, limit, pod, simulation, storage))
}

fn exceeds_limit_of(
    driver: &str,
    limit: i32,
    pod: &Pod,
    simulation: Simulation<'_>,
    storage: &Storage,
) -> bool {
    let name = &simulation.candidate.node.metadata.name;
    let mut wanted: Vec<_> = volumes_of(pod, driver, storage).collect();
    if wanted.is_empty() {
        return false;
    }

    let mut users = HashMap::<_, i64>::default();
    for (other, sign) in simulation.pods() {
        volumes_of(other, driver, storage)
            .for_each(|volume| *users.entry(volume).or_default() += sign);
    }

    users.retain(|_, count| *count > 0);
    wanted.retain(|volume| !users.contains_key(volume));

    let adds_any = !wanted.is_empty();

    // A volume whose pod has left holds its place until it is detached.
    let attachments = storage
        .attachments
        .under(name)
        .map(|(_, it)| &it.spec.source.persistent_volume_name);
    let attached = attachments.filter_map(|name| handle(storage.volumes.get(name)?, driver));
    users.extend(attached.chain(wanted).map(|volume| (volume, 1)));

    adds_any && users.len() as i64 > limit.into()
}

fn volumes_of<'a>(
    pod: &'a Pod,
    driver: &'a str,
    storage: &'a Storage,
) -> impl Iterator<Item = Identity<'a>> {
    pod.needs.mounts().claims.iter().filter_map(move |mount| {
        let claim = storage.claims.get(&mount.claim)?;
        match storage.volumes.get(&claim.spec.volume_name) {
            Some(volume) => handle(volume, driver),
            None => (*storage.classes.get(claim.class())?.provisioner == *driver)
                .then_some(Identity::ToBeMadeFor(&mount.claim)),
        }
    })
}

fn handle<'a>(volume: &'a Volume, driver: &str) -> Option<Identity<'a>> {
    volume
        .spec
        .csi
        .as_ref()
        .filter(|csi| *csi.driver == *driver)
        .map(|csi| Identity::Handle(&csi.volume_handle))
}
