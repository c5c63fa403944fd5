//! Cluster IPs. An address is taken while an IPAddress object of its name exists, as in Kubernetes.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use skiff_kinds::Allocation;
use skiff_meta::Status;
use skiff_value::{Value, json};

use super::{Allocator, Owner, Reservation, search_order};
use crate::registry::ServedResource;
use crate::storage::{self, WriteError};

const GROUP: &str = "networking.k8s.io";
pub(super) const MANAGED_BY: (&str, &str) =
    ("ipaddress.kubernetes.io/managed-by", "ipallocator.k8s.io");

pub(super) fn records(allocator: Allocator<'_>) -> Result<&ServedResource, Status> {
    allocator
        .cache
        .builtin(GROUP, "ipaddresses")
        .map(|served| &**served)
}

pub(super) fn choose(
    reservation: &Reservation,
    ipv6: bool,
    wanted: Option<IpAddr>,
) -> Result<IpAddr, String> {
    let allocator = reservation.allocator;
    let records = records(allocator).map_err(|status| status.message)?;
    let ranges = ranges(allocator, ipv6).map_err(|status| status.message)?;
    let is_free = |address: &IpAddr| {
        !reservation.offered.contains(&Allocation::Address(*address))
            && matches!(
                allocator
                    .cache
                    .store
                    .try_get(&records.key("", &address.to_string())),
                Ok(None)
            )
    };

    let Some(wanted) = wanted else {
        // Kubernetes shows an address that nobody can get.
        if let Some(range) = ranges.first().filter(|_| reservation.dry_run) {
            return Ok(range.network());
        }
        let candidates = ranges.iter().flat_map(|range| {
            let size = usable(range);
            search_order(size, (size.saturating_add(2) / 16).clamp(16, 256))
                .map(|offset| nth(range, offset + 1))
        });
        return candidates
            .into_iter()
            .find(is_free)
            .ok_or_else(|| "range is full".into());
    };

    if !ranges
        .iter()
        .any(|range| (nth(range, 1)..=nth(range, usable(range))).contains(&wanted))
    {
        // Kubernetes words a dry run's refusal differently, and clients match on both texts.
        if !reservation.dry_run {
            return Err("the provided network does not match the current range".into());
        }
        let ranges: Vec<_> = ranges.iter().map(IpNet::to_string).collect();
        return Err(format!(
            "the provided IP ({wanted}) is not in the valid range. The range of valid IPs is {}",
            ranges.join(", ")
        ));
    }

    // Kubernetes looks for a clash only when it really allocates.
    if reservation.dry_run || is_free(&wanted) {
        Ok(wanted)
    } else {
        Err("provided IP is already allocated".into())
    }
}

/// The ranges of the ServiceCIDRs that are not being deleted, or else the server's own.
fn ranges(allocator: Allocator<'_>, ipv6: bool) -> Result<Vec<IpNet>, Status> {
    let entries = allocator
        .cache
        .entries(allocator.cache.builtin(GROUP, "servicecidrs")?, "")?;
    let objects: Vec<_> = entries
        .iter()
        .map(|entry| storage::parse_shared(entry))
        .collect();
    let live = objects
        .iter()
        .filter(|object| object["metadata"].get("deletionTimestamp").is_none());

    let texts = live.flat_map(|object| object["spec"]["cidrs"].as_array().into_iter().flatten());
    let ranges = texts
        .filter_map(|text| text.as_str()?.parse::<IpNet>().ok())
        .chain(allocator.ranges.cluster_ips.iter().copied());
    let mut ranges: Vec<_> = ranges
        .filter(|range| range.addr().is_ipv6() == ipv6)
        .map(|range| range.trunc())
        .collect();
    ranges.sort();
    ranges.dedup();
    Ok(ranges)
}

/// How many addresses a range can give: all but its first, and but IPv4's broadcast address.
fn usable(range: &IpNet) -> u128 {
    let bits = (range.max_prefix_len() - range.prefix_len()).min(64);
    (1_u128 << bits).saturating_sub(if range.addr().is_ipv4() { 2 } else { 1 })
}

pub(crate) fn nth(range: &IpNet, offset: u128) -> IpAddr {
    match range.network() {
        IpAddr::V4(base) => Ipv4Addr::from_bits(base.to_bits().wrapping_add(offset as u32)).into(),
        IpAddr::V6(base) => Ipv6Addr::from_bits(base.to_bits().wrapping_add(offset)).into(),
    }
}

pub(super) async fn claim(
    allocator: Allocator<'_>,
    owner: Owner<'_>,
    address: IpAddr,
) -> Result<(), WriteError> {
    let records = records(allocator)?;

    let family = if address.is_ipv6() { "IPv6" } else { "IPv4" };
    let mut record = json!({
        "metadata": {
            "name": address.to_string(),
            "labels": {(MANAGED_BY.0): MANAGED_BY.1, "ipaddress.kubernetes.io/ip-family": family},
        },
        "spec": {"parentRef": reference(owner)},
    });

    records.kind.stamp(&mut record);
    match allocator.creator.create(records, &record).await {
        Ok(()) => Ok(()),
        Err(status) if status.code == 409 => Err(WriteError::Stale),
        Err(status) => Err(WriteError::Final(status)),
    }
}

pub(super) async fn release(
    allocator: Allocator<'_>,
    owner: Owner<'_>,
    address: IpAddr,
) -> Result<(), WriteError> {
    let Some(entry) = allocator
        .cache
        .store
        .get(&records(allocator)?.key("", &address.to_string()))
    else {
        return Ok(());
    };

    if storage::parse(&entry)["spec"]["parentRef"] == reference(owner) {
        allocator
            .cache
            .store
            .delete(&entry.key, entry.revision)
            .await?;
    }
    Ok(())
}

pub(super) fn reference(owner: Owner) -> Value {
    let (namespace, name) = owner.served.split_key(owner.key);
    json!({"resource": owner.served.plural, "namespace": namespace, "name": name})
}
