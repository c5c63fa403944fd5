//! The counters that the partitions of a device share.

use skiff_meta::names;
use skiff_release::Release;

use super::changes;
use super::lists::{MAX_ITEMS, entry, key_place, keyed};
use crate::Cursor;

/// The limits on lists that replaced those on totals.
fn limit(most: usize, release: Release) -> usize {
    if release.has(changes::COUNTERS_IN_OWN_SLICES) {
        most
    } else {
        usize::MAX
    }
}

/// For the spec of a slice.
pub(super) fn validate_sets(spec: Cursor, release: Release) {
    let sets = spec.get("sharedCounters");
    for set in keyed(sets, limit(8, release), "name", release) {
        set.get("name").require_valid(names::dns_label);
        validate_counters(set.get("counters"), release);
    }

    let devices = spec.get("devices");
    if !release.has(changes::COUNTERS_IN_OWN_SLICES) {
        let consumed = devices.items().map(|it| total(it.get("consumesCounters")));
        validate_total(devices, consumed.sum(), 1024);
        validate_total(sets, total(sets), MAX_ITEMS);
    } else if sets.is_set() && devices.is_set() {
        spec.invalid_as("", "only one of `sharedCounters` or `devices` is allowed");
    }
}

/// `sets` are those of the device's slice.
pub(super) fn validate_consumption(device: Cursor, sets: Cursor, release: Release) {
    let consumed = device.get("consumesCounters");
    let is_apart = release.has(changes::COUNTERS_IN_OWN_SLICES);

    for consumption in keyed(consumed, limit(2, release), "counterSet", release) {
        validate_counters(consumption.get("counters"), release);

        let name = consumption.get("counterSet");
        if is_apart {
            name.require_valid(names::dns_label);
        } else {
            name.require();
            validate_references(consumption, sets);
        }
    }

    if !is_apart {
        validate_total(device, total(consumed), MAX_ITEMS);
    }
}

fn validate_references(consumption: Cursor, sets: Cursor) {
    let name = consumption.get("counterSet");
    let Some(set) = sets.items().rfind(|set| set.get("name").same(name)) else {
        return name.invalid("must name one of the slice's sharedCounters");
    };

    let counters = consumption.get("counters");
    for key in counters.keys() {
        if !set.get("counters").key(key).is_set() {
            counters.invalid_as(key, "must name a counter of that set");
        }
    }
}

fn validate_counters(counters: Cursor, release: Release) {
    if counters.len() == 0 {
        return counters.required("");
    }

    counters.at_most(limit(MAX_ITEMS, release));
    for key in counters.keys() {
        let place = key_place(counters, entry(counters, key, 63), release);
        place.check_text(key, names::dns_label);
    }
}

fn total(owners: Cursor) -> usize {
    owners.items().map(|it| it.get("counters").len()).sum()
}

fn validate_total(place: Cursor, total: usize, most: usize) {
    if total > most {
        place.invalid_as(
            total,
            format_args!("may have at most {most} counters in all"),
        );
    }
}
