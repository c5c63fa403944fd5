//! Makes the claims agree with what objects hold, after a crash or a cancelled request.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skiff_kinds::{Allocation, Property};
use skiff_meta::Status;

use super::{Allocator, Owner, addresses, holdings, node_ports, split};
use crate::cache::Cache;
use crate::registry::ServedResource;
use crate::storage::{Entry, WriteError};

/// A claim that nothing holds may belong to a write in flight, so it is freed only when two rounds in a row find it.
#[derive(Default)]
pub(crate) struct Repair {
    suspect_ports: BTreeSet<u16>,
    /// The revisions of IPAddress objects.
    suspect_records: BTreeSet<u64>,
}

/// Each address and port that an object holds, with that object.
type Holders<'a> = BTreeMap<Allocation, (&'a ServedResource, Arc<Entry>)>;

impl Repair {
    pub(crate) async fn round(&mut self, allocator: Allocator<'_>) -> Result<(), WriteError> {
        allocator.cache.barrier().await?;
        let holders = holders(allocator.cache)?;

        self.free_leaked_addresses(allocator, &holders).await?;
        claim_missing_addresses(allocator, &holders).await?;
        self.repair_node_ports(allocator, holders).await
    }

    async fn free_leaked_addresses(
        &mut self,
        allocator: Allocator<'_>,
        holders: &Holders<'_>,
    ) -> Result<(), WriteError> {
        let records = addresses::records(allocator)?;
        let (label, manager) = addresses::MANAGED_BY;

        let mut suspects = BTreeSet::new();
        for record in allocator.cache.entries(records, "")? {
            let (_, name) = records.split_key(&record.key);
            let is_held = name
                .parse()
                .is_ok_and(|address| holders.contains_key(&Allocation::Address(address)));
            if is_held || record.object.label(label) != Some(manager) {
                continue;
            }

            suspects.insert(record.revision);
            if self.suspect_records.contains(&record.revision) {
                allocator
                    .cache
                    .store
                    .delete(&record.key, record.revision)
                    .await?;
            }
        }

        self.suspect_records = suspects;
        Ok(())
    }

    async fn repair_node_ports(
        &mut self,
        allocator: Allocator<'_>,
        holders: Holders<'_>,
    ) -> Result<(), WriteError> {
        let (_, mut held) = split(&holders.into_keys().collect::<Vec<_>>());
        held.retain(|port| allocator.ranges.node_ports.contains(port));

        let unheld = parking_lot::Mutex::new(BTreeSet::new());
        let repair = |taken: &mut BTreeSet<u16>| {
            taken.retain(|port| !self.suspect_ports.contains(port));
            *unheld.lock() = taken
                .iter()
                .copied()
                .filter(|port| held.binary_search(port).is_err())
                .collect();
            taken.extend(&held);
            true
        };
        node_ports::change(allocator, repair).await?;

        self.suspect_ports = unheld.into_inner();
        Ok(())
    }
}

fn holders(cache: &Cache) -> Result<Holders<'_>, Status> {
    let mut holders = BTreeMap::new();
    for served in cache
        .registry
        .all()
        .iter()
        .filter(|served| served.has(Property::Allocates))
    {
        for entry in cache.entries(served, "")? {
            for holding in holdings(served, Some(&served.read(&entry))) {
                holders.insert(holding, (&**served, entry.clone()));
            }
        }
    }
    Ok(holders)
}

async fn claim_missing_addresses(
    allocator: Allocator<'_>,
    holders: &Holders<'_>,
) -> Result<(), WriteError> {
    let store = &allocator.cache.store;
    let records = addresses::records(allocator)?;

    for (holding, (served, entry)) in holders {
        let Allocation::Address(address) = holding else {
            continue;
        };
        let is_claimed = store.get(&records.key("", &address.to_string())).is_some();
        if !is_claimed && store.get(&entry.key).is_some() {
            let owner = Owner {
                served,
                key: &entry.key,
            };
            addresses::claim(allocator, owner, *address).await?;
        }
    }
    Ok(())
}
