//! Cluster IPs. An address is taken while an IPAddress object of its name exists, as in Kubernetes.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use skiff_kinds::Holding;
use skiff_meta::Status;
use skiff_value::{Value, json};

use super::{Owner, Reservation, search_order};
use crate::api::Api;
use crate::notes::Notes;
use crate::registry::Served;
use crate::storage;
use crate::verbs::{self, Call, Failure};

const GROUP: &str = "networking.k8s.io";
pub(super) const MANAGED_BY: (&str, &str) =
    ("ipaddress.kubernetes.io/managed-by", "ipallocator.k8s.io");

pub(super) fn records(api: &Api) -> Result<&Served, Status> {
    api.builtin(GROUP, "ipaddresses").map(|served| &**served)
}

pub(super) fn choose(
    reservation: &Reservation,
    ipv6: bool,
    wanted: Option<IpAddr>,
) -> Result<IpAddr, String> {
    let api = reservation.api;
    let records = records(api).map_err(|status| status.message)?;
    let ranges = ranges(api, ipv6).map_err(|status| status.message)?;
    let is_free = |address: &IpAddr| {
        !reservation.offered.contains(&Holding::Address(*address))
            && matches!(
                api.store.try_get(&records.key("", &address.to_string())),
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
fn ranges(api: &Api, ipv6: bool) -> Result<Vec<IpNet>, Status> {
    let entries = api.cached(api.builtin(GROUP, "servicecidrs")?, "")?;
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
        .chain(api.service_ranges.iter().copied());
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

pub(super) async fn claim(api: &Api, owner: Owner<'_>, address: IpAddr) -> Result<(), Failure> {
    let records = records(api)?;
    let notes = Notes::default();
    let family = if address.is_ipv6() { "IPv6" } else { "IPv4" };
    let mut record = json!({
        "metadata": {"name": address.to_string(), "labels": {(MANAGED_BY.0): MANAGED_BY.1, "ipaddress.kubernetes.io/ip-family": family}},
        "spec": {"parentRef": reference(owner)},
    });
    records.kind.stamp(&mut record);
    match verbs::create_boxed(&Call::internal(api, records, "", "", &notes), &record).await {
        Ok(()) => Ok(()),
        Err(status) if status.code == 409 => Err(Failure::Stale),
        Err(status) => Err(Failure::Final(status)),
    }
}

pub(super) async fn release(api: &Api, owner: Owner<'_>, address: IpAddr) -> Result<(), Failure> {
    let Some(entry) = api.store.get(&records(api)?.key("", &address.to_string())) else {
        return Ok(());
    };
    if storage::parse(&entry)["spec"]["parentRef"] == reference(owner) {
        api.store.delete(&entry.key, entry.revision).await?;
    }
    Ok(())
}

pub(super) fn reference(owner: Owner) -> Value {
    let (namespace, name) = owner.served.split_key(owner.key);
    json!({"resource": owner.served.plural, "namespace": namespace, "name": name})
}
