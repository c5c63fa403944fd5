//! Makes the claims agree with what objects hold, after a crash or a cancelled request.

use std::collections::{BTreeMap, BTreeSet};

use skiff_kinds::{Holding, Trait};

use super::{Owner, addresses, holdings, node_ports, split};
use crate::api::Api;
use crate::verbs::Failure;

/// A claim that nothing holds may belong to a write in flight, so it is freed only when two rounds in a row find it.
#[derive(Default)]
pub(crate) struct Repair {
    suspect_ports: BTreeSet<u16>,
    /// The revisions of IPAddress objects.
    suspect_records: BTreeSet<u64>,
}

impl Repair {
    pub(crate) async fn round(&mut self, api: &Api) -> Result<(), Failure> {
        api.barrier().await?;
        let mut held = BTreeMap::new();
        for served in api
            .registry
            .all()
            .iter()
            .filter(|served| served.has(Trait::Allocates))
        {
            for entry in api.cached(served, "")? {
                let found = holdings(served, Some(&served.read(&entry)));
                held.extend(
                    found
                        .into_iter()
                        .map(|holding| (holding, (served, entry.clone()))),
                );
            }
        }

        let records = addresses::records(api)?;
        let mut suspects = BTreeSet::new();
        for record in api.cached(records, "")? {
            let is_ours =
                record.object.label(addresses::MANAGED_BY.0) == Some(addresses::MANAGED_BY.1);
            let is_held = records
                .split_key(&record.key)
                .1
                .parse()
                .is_ok_and(|address| held.contains_key(&Holding::Address(address)));
            if is_ours
                && !is_held
                && suspects.insert(record.revision)
                && self.suspect_records.contains(&record.revision)
            {
                api.store.delete(&record.key, record.revision).await?;
            }
        }
        self.suspect_records = suspects;
        for (holding, (served, entry)) in &held {
            let Holding::Address(address) = holding else {
                continue;
            };
            if api
                .store
                .get(&records.key("", &address.to_string()))
                .is_none()
                && api.store.get(&entry.key).is_some()
            {
                addresses::claim(
                    api,
                    Owner {
                        served,
                        key: &entry.key,
                    },
                    *address,
                )
                .await?;
            }
        }

        let (_, mut ports) = split(&held.into_keys().collect::<Vec<_>>());
        ports.retain(|port| api.node_port_range.contains(port));
        let unheld = parking_lot::Mutex::new(BTreeSet::new());
        let mend = |taken: &mut BTreeSet<u16>| {
            taken.retain(|port| !self.suspect_ports.contains(port));
            *unheld.lock() = taken
                .iter()
                .copied()
                .filter(|port| ports.binary_search(port).is_err())
                .collect();
            taken.extend(&ports);
            true
        };
        node_ports::change(api, mend).await?;
        self.suspect_ports = unheld.into_inner();
        Ok(())
    }
}
