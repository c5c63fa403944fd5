//! Cluster IPs and node ports. Each is claimed in the store before the object that holds it is written, so it is unique
//! across apiservers; `repair` mends what a crash between the two leaves behind.

mod addresses;
mod node_ports;
mod repair;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use futures::future::BoxFuture;
use ipnet::IpNet;
use skiff_kinds::{Allocation, Cursor, Property};
use skiff_meta::Status;
use skiff_store::Error;
use skiff_value::Value;

use crate::cache::Cache;
use crate::registry::ServedResource;
use crate::storage::WriteError;

pub(crate) use addresses::nth as nth_address;
pub(crate) use repair::Repair;

/// Where cluster IPs and node ports come from.
pub(crate) struct ServiceRanges {
    pub(crate) cluster_ips: Vec<IpNet>,
    pub(crate) node_ports: RangeInclusive<u16>,
}

/// Creates a cluster-scoped object as the server itself. An address is claimed that way, in the middle of another write.
pub(crate) trait ObjectCreator: Sync {
    fn create<'a>(
        &'a self,
        served: &'a ServedResource,
        object: &'a Value,
    ) -> BoxFuture<'a, Result<(), Status>>;
}

#[derive(Clone, Copy)]
pub(crate) struct Allocator<'a> {
    pub(crate) cache: &'a Cache,
    pub(crate) ranges: &'a ServiceRanges,
    pub(crate) creator: &'a dyn ObjectCreator,
}

/// What one write takes and gives back.
pub(crate) struct Reservation<'a> {
    allocator: Allocator<'a>,
    served: &'a ServedResource,
    dry_run: bool,
    /// Handed to the strategy so far, and so not to be handed out twice.
    offered: BTreeSet<Allocation>,
    gained: Vec<Allocation>,
    lost: Vec<Allocation>,
}

impl<'a> Reservation<'a> {
    pub(crate) fn new(allocator: Allocator<'a>, served: &'a ServedResource, dry_run: bool) -> Self {
        Self {
            allocator,
            served,
            dry_run,
            offered: BTreeSet::new(),
            gained: Vec::new(),
            lost: Vec::new(),
        }
    }

    pub(crate) fn note_holdings(&mut self, new: Option<&Value>, old: Option<&Value>) {
        if self.served.has(Property::Allocates) {
            let new = holdings(self.served, new);
            let old = holdings(self.served, old);
            self.gained = new.difference(&old).copied().collect();
            self.lost = old.difference(&new).copied().collect();
        }
    }

    /// Claims what is gained, makes the write to `key`, then frees what is lost, or what was claimed in vain.
    pub(crate) async fn around<T>(
        self,
        key: &str,
        write: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, WriteError> {
        let owner = Owner {
            served: self.served,
            key,
        };
        if !self.gained.is_empty() {
            Box::pin(claim(self.allocator, owner, &self.gained)).await?;
        }

        let written = write.await;
        let freed: &[_] = match &written {
            Ok(_) => &self.lost,
            Err(Error::Unknown(_)) => &[],
            Err(_) => &self.gained,
        };
        if !freed.is_empty() {
            Box::pin(release(self.allocator, owner, freed)).await;
        }
        Ok(written?)
    }
}

impl skiff_kinds::Allocator for Reservation<'_> {
    fn address(&mut self, ipv6: bool, wanted: Option<IpAddr>) -> Result<IpAddr, String> {
        let address = addresses::choose(self, ipv6, wanted)?;
        self.offered.insert(Allocation::Address(address));
        Ok(address)
    }

    fn node_port(&mut self, wanted: Option<i64>) -> Result<u16, String> {
        let port = node_ports::choose(self, wanted)?;
        self.offered.insert(Allocation::NodePort(port));
        Ok(port)
    }
}

/// The object that holds something.
#[derive(Clone, Copy)]
struct Owner<'a> {
    served: &'a ServedResource,
    key: &'a str,
}

fn holdings(served: &ServedResource, object: Option<&Value>) -> BTreeSet<Allocation> {
    object
        .into_iter()
        .flat_map(|object| {
            served
                .rules
                .strategy
                .holdings(Cursor::new(object, &served.kind.ty))
        })
        .collect()
}

fn split(holdings: &[Allocation]) -> (Vec<IpAddr>, Vec<u16>) {
    let mut addresses = Vec::new();
    let mut ports = Vec::new();
    for holding in holdings {
        match *holding {
            Allocation::Address(address) => addresses.push(address),
            Allocation::NodePort(port) => ports.push(port),
        }
    }
    (addresses, ports)
}

/// All or nothing.
async fn claim(
    allocator: Allocator<'_>,
    owner: Owner<'_>,
    holdings: &[Allocation],
) -> Result<(), WriteError> {
    let (addresses, ports) = split(holdings);
    let mut claimed = Vec::new();
    let outcome = async {
        for address in addresses {
            addresses::claim(allocator, owner, address).await?;
            claimed.push(Allocation::Address(address));
        }
        node_ports::change(allocator, |taken| {
            ports.iter().all(|port| taken.insert(*port))
        })
        .await
    };

    let outcome = outcome.await;
    if outcome.is_err() {
        release(allocator, owner, &claimed).await;
    }
    outcome
}

/// What cannot be freed now is left to the repair.
async fn release(allocator: Allocator<'_>, owner: Owner<'_>, holdings: &[Allocation]) {
    let (addresses, ports) = split(holdings);
    for address in addresses {
        let _ = addresses::release(allocator, owner, address).await;
    }
    let free = |taken: &mut BTreeSet<u16>| {
        taken.retain(|port| !ports.contains(port));
        true
    };
    let _ = node_ports::change(allocator, free).await;
}

/// Offsets into a range of `size`, from a random start. The low band comes last: it is left to those who name a value.
fn search_order(size: u128, low_band: u128) -> impl Iterator<Item = u128> {
    let band = if low_band < size { low_band } else { 0 };
    let start = fastrand::u128(band..size.max(1));
    (start..size).chain(band..start).chain(0..band)
}
