//! The volumes of a pod that bear on where it can run.

use serde::Deserialize;
use serde::de::IgnoredAny;
use skiff_rules::volumes::ephemeral_claim_name;
use skiff_runtime::{Key, Meta, Text};

#[derive(PartialEq)]
pub(crate) struct Mounts {
    /// Each claim once.
    pub(crate) claims: Vec<Mount>,
    pub(crate) disks: Vec<Disk>,
}

#[derive(PartialEq)]
pub(crate) struct Mount {
    pub(crate) claim: Key,
    /// The claim is made for this pod, and must belong to it.
    pub(crate) is_ephemeral: bool,
}

/// A disk named in the pod itself, which two pods on a node can share only to read.
#[derive(PartialEq)]
pub(crate) struct Disk {
    identity: String,
    read_only: bool,
}

impl Disk {
    pub(crate) fn clashes_with(&self, other: &Self) -> bool {
        self.identity == other.identity && !(self.read_only && other.read_only)
    }
}

impl Mounts {
    pub(super) const NONE: Self = Self {
        claims: Vec::new(),
        disks: Vec::new(),
    };

    pub(super) fn gather(pod: &Meta, sources: Vec<Source>) -> Option<Box<Self>> {
        let mut mounts = Self::NONE;
        for source in sources {
            source.add_disks(&mut mounts.disks);

            let generated = source
                .ephemeral
                .map(|_| ephemeral_claim_name(&pod.name, &source.name).into());
            if let Some(name) = generated.or(source
                .persistent_volume_claim
                .map(|source| source.claim_name))
            {
                let claim = Key::new(pod.namespace.clone(), name);
                if mounts.claims.iter().all(|known| known.claim != claim) {
                    mounts.claims.push(Mount {
                        claim,
                        is_ephemeral: source.ephemeral.is_some(),
                    });
                }
            }
        }

        (mounts != Self::NONE).then(|| Box::new(mounts))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Source {
    name: Box<str>,
    persistent_volume_claim: Option<ClaimSource>,
    ephemeral: Option<IgnoredAny>,
    gce_persistent_disk: Option<Box<DiskSource>>,
    aws_elastic_block_store: Option<Box<DiskSource>>,
    iscsi: Option<Box<DiskSource>>,
    rbd: Option<Box<DiskSource>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSource {
    claim_name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DiskSource {
    pd_name: String,
    #[serde(rename = "volumeID")]
    volume_id: String,
    iqn: String,
    monitors: Vec<String>,
    pool: String,
    image: String,
    read_only: bool,
}

impl Source {
    fn add_disks(&self, disks: &mut Vec<Disk>) {
        let mut add = |identity, read_only| {
            disks.push(Disk {
                identity,
                read_only,
            })
        };

        if let Some(disk) = &self.gce_persistent_disk {
            add(format!("gce {}", disk.pd_name), disk.read_only);
        }

        // An EBS volume cannot be shared even to read.
        if let Some(disk) = &self.aws_elastic_block_store {
            add(format!("aws {}", disk.volume_id), false);
        }

        if let Some(disk) = &self.iscsi {
            add(format!("iscsi {}", disk.iqn), disk.read_only);
        }

        if let Some(disk) = &self.rbd {
            for monitor in &disk.monitors {
                add(
                    format!("rbd {:?}", [monitor, &disk.pool, &disk.image]),
                    disk.read_only,
                );
            }
        }
    }
}
