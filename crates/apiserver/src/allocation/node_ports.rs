//! Node ports. The taken ones are a bitmap under one key, in Kubernetes' format.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use skiff_formats::{RANGES, range_kind};
use skiff_kinds::Allocation;
use skiff_value::json;

use super::{Allocator, Reservation, search_order};
use crate::storage::{self, Entry, Stored, WriteError};

fn key() -> String {
    [RANGES, "servicenodeports"].concat()
}

pub(super) fn choose(reservation: &Reservation, wanted: Option<i64>) -> Result<u16, String> {
    let range = &reservation.allocator.ranges.node_ports;
    let taken = read(reservation.allocator.cache.store.get(&key()).as_deref());
    let is_free = |port: &u16| {
        !taken.contains(port) && !reservation.offered.contains(&Allocation::NodePort(*port))
    };

    let Some(wanted) = wanted else {
        let size = range.len() as u128;
        let mut candidates = search_order(size, (size / 32).clamp(16, 128))
            .map(|offset| range.start() + offset as u16);
        return candidates
            .find(is_free)
            .ok_or_else(|| "range is full".into());
    };

    // Kubernetes checks the range only when it really allocates.
    match u16::try_from(wanted)
        .ok()
        .filter(|port| reservation.dry_run || range.contains(port))
    {
        None => Err(format!(
            "provided port is not in the valid range. The range of valid ports is {}-{}",
            range.start(),
            range.end()
        )),
        Some(port) if is_free(&port) => Ok(port),
        Some(_) => Err("provided port is already allocated".into()),
    }
}

/// Edits the set of taken ports by compare-and-swap. `edit` returns false if what it relied on has changed.
pub(super) async fn change(
    allocator: Allocator<'_>,
    edit: impl Fn(&mut BTreeSet<u16>) -> bool,
) -> Result<(), WriteError> {
    let key = key();
    loop {
        let current = allocator.cache.store.get(&key);
        let before = read(current.as_deref());
        let mut taken = before.clone();
        if !edit(&mut taken) {
            return Err(WriteError::Stale);
        }

        if taken == before {
            return Ok(());
        }

        let written = match current {
            Some(current) => {
                allocator
                    .cache
                    .store
                    .update(&key, current.revision, encode(allocator, &taken))
                    .await
            }
            None => {
                allocator
                    .cache
                    .store
                    .create(&key, encode(allocator, &taken))
                    .await
            }
        };

        match written.map_err(WriteError::from) {
            Err(WriteError::Stale) => match storage::unreadable(&allocator.cache.store, &key) {
                Some(status) => return Err(WriteError::Final(status)),
                None => tokio::task::yield_now().await,
            },
            done => return done.map(drop),
        }
    }
}

/// `data` is a big-endian number whose bit `n` stands for the port `n` above the start of `range`.
fn read(entry: Option<&Entry>) -> BTreeSet<u16> {
    let Some(record) = entry.map(storage::parse_shared) else {
        return BTreeSet::new();
    };

    let first: usize = record["range"]
        .as_str()
        .and_then(|range| range.split('-').next()?.parse().ok())
        .unwrap_or_default();
    let bitmap = BASE64_STANDARD
        .decode(record["data"].as_str().unwrap_or_default())
        .unwrap_or_default();
    let set_bits = bitmap.iter().rev().enumerate().flat_map(|(index, byte)| {
        (0..8)
            .filter(move |bit| byte >> bit & 1 == 1)
            .map(move |bit| index * 8 + bit)
    });
    set_bits
        .filter_map(|offset| u16::try_from(first.checked_add(offset)?).ok())
        .collect()
}

fn encode(allocator: Allocator<'_>, taken: &BTreeSet<u16>) -> Stored {
    let range = &allocator.ranges.node_ports;
    let mut bitmap = vec![0_u8; range.len().div_ceil(8)];
    for offset in taken
        .range(range.clone())
        .map(|port| usize::from(port - range.start()))
    {
        bitmap[offset / 8] |= 1 << (offset % 8);
    }

    let big_endian: Vec<_> = bitmap
        .into_iter()
        .rev()
        .skip_while(|byte| *byte == 0)
        .collect();
    let mut record = json!({
        "metadata": {},
        "range": format!("{}-{}", range.start(), range.end()),
        "data": BASE64_STANDARD.encode(big_endian),
    });
    range_kind().stamp(&mut record);
    Stored::new(&record, range_kind(), &[])
}
