//! Single and dual stack: how `ipFamilyPolicy`, `ipFamilies` and `clusterIPs` complete and constrain each other.

use std::collections::HashSet;

use skiff_release::Release;

use super::allocation::{AllocationError, refuse_if_invalid};
use super::is_headless;
use crate::network::formats;
use crate::{Context, Cursor, Editor};

const FAMILIES: [&str; 2] = ["IPv4", "IPv6"];
const LISTS: [&str; 2] = ["clusterIPs", "ipFamilies"];
const POLICY: &str = "ipFamilyPolicy";

/// Fills in the policy and the families from what was given and what the cluster has.
pub(super) fn complete(
    spec: &mut Editor,
    old: Option<Cursor>,
    context: &Context,
) -> Result<(), AllocationError> {
    // A preference is not reconsidered when the cluster gains or loses a family.
    let is_unchanged = |old: Cursor| {
        ["type", POLICY]
            .iter()
            .chain(&LISTS)
            .all(|field| spec.at(field).same(old.get(field)))
    };
    if spec.at(POLICY).str() == "PreferDualStack" && old.is_some_and(is_unchanged) {
        return Ok(());
    }

    // With neither an address nor pods, nothing ties a Service to the cluster's families.
    let is_detached = spec.at("clusterIP").str() == "None" && !spec.at("selector").is_set();
    let inherited = old.and_then(|old| old.get(POLICY).opt_str());
    spec.default(
        POLICY,
        inherited.unwrap_or(if is_detached {
            "RequireDualStack"
        } else {
            "SingleStack"
        }),
    );
    refuse_if_invalid(spec, |spec| validate(spec, old, context.release))?;

    let is_single = spec.at(POLICY).str() == "SingleStack";
    for list in LISTS {
        if is_single && old.is_some_and(|old| spec.at(list).same(old.get(list))) {
            spec.change(list, |items| {
                items
                    .as_array_mut()
                    .into_iter()
                    .for_each(|items| items.truncate(1))
            });
        }
    }

    let configured: Vec<_> = context
        .service_ranges
        .iter()
        .map(|range| FAMILIES[usize::from(range.addr().is_ipv6())])
        .collect();
    refuse_if_invalid(spec, |spec| validate_request(spec, old, &configured))?;

    let implied: Vec<_> = spec
        .at("clusterIPs")
        .strings()
        .skip(spec.at("ipFamilies").len())
        .filter_map(family_of)
        .collect();
    implied
        .into_iter()
        .for_each(|family| spec.push("ipFamilies", family));
    if !is_detached {
        refuse_if_invalid(spec, |spec| validate_configured(spec, &configured))?;
    }

    spec.default(
        "ipFamilies",
        vec![configured.first().copied().unwrap_or("IPv4")],
    );
    if !is_single && spec.at("ipFamilies").len() == 1 && (is_detached || configured.len() > 1) {
        let other = FAMILIES[usize::from(spec.at("ipFamilies").index(0).str() == "IPv4")];
        spec.push("ipFamilies", other);
    }
    Ok(())
}

fn family_of(address: &str) -> Option<&'static str> {
    formats::parse_ip(address).map(|address| FAMILIES[usize::from(address.is_ipv6())])
}

fn validate_request(spec: Cursor, old: Option<Cursor>, configured: &[&str]) {
    let policy = spec.get(POLICY);

    for list in LISTS {
        let count = spec.get(list).len();
        let before = old.map_or(0, |old| old.get(list).len());
        if policy.str() == "SingleStack" && count > 1 {
            policy.invalid(format_args!(
                "must be 'RequireDualStack' or 'PreferDualStack' when there are two {list}"
            ));
        } else if policy.str() != "SingleStack" && (1..before).contains(&count) {
            policy.invalid(format_args!(
                "must be 'SingleStack' to release the second of the {list}"
            ));
        }
    }

    for address in spec
        .get("clusterIPs")
        .items()
        .skip(spec.get("ipFamilies").len())
    {
        if let Some(family) = family_of(address.str()).filter(|family| !configured.contains(family))
        {
            address.invalid(format_args!("{family} is not configured on this cluster"));
        }
    }
}

fn validate_configured(spec: Cursor, configured: &[&str]) {
    if spec.get(POLICY).str() == "RequireDualStack" && configured.len() < 2 {
        spec.get(POLICY)
            .invalid("this cluster is not configured for dual-stack services");
    }
    let missing = spec
        .get("ipFamilies")
        .items()
        .filter(|family| !configured.contains(&family.str()));
    missing.for_each(|family| family.invalid("not configured on this cluster"));
}

/// What holds whatever the cluster's families are.
pub(super) fn validate(spec: Cursor, old: Option<Cursor>, release: Release) {
    let primary = spec.get("clusterIP");
    let addresses = spec.get("clusterIPs");
    let families = spec.get("ipFamilies");
    match (primary.is_set(), addresses.is_set()) {
        (true, false) => addresses.required(""),
        (false, true) => addresses.invalid("must be empty when `clusterIP` is not specified"),
        (true, true) if !primary.same(addresses.index(0)) => {
            addresses.invalid("first value must match `clusterIP`")
        }
        _ => {}
    }

    let mut seen = HashSet::new();
    for family in families.items() {
        family.one_of(&FAMILIES);
        family.unique(&mut seen);
    }
    spec.get(POLICY)
        .one_of_if_set(&["PreferDualStack", "RequireDualStack", "SingleStack"]);

    let starts_with_none = addresses.index(0).str() == "None";
    if starts_with_none && addresses.len() > 1 {
        addresses.invalid("'None' must be the first and only value");
    }
    let is_new = |address: &Cursor| {
        old.is_none_or(|old| {
            old.get("clusterIPs")
                .strings()
                .all(|held| held != address.str())
        })
    };
    let given = addresses
        .items()
        .skip(starts_with_none.into())
        .filter(is_new);
    let malformed = given
        .filter(|address| !address.check(formats::legacy_ip(release)))
        .count();

    if addresses.len() > 2 {
        addresses.invalid("may only hold up to 2 values");
    }
    if starts_with_none || malformed > 0 {
        return;
    }

    if addresses.len() == 2
        && !formats::one_of_each_family(addresses.strings().map(formats::parse_ip))
    {
        addresses.invalid("may specify no more than one IP for each IP family");
    }

    for (address, family) in addresses.items().zip(families.strings()) {
        if FAMILIES.contains(&family) && family_of(address.str()) != Some(family) {
            address.invalid(format_args!(
                "expected an {family} value, as `ipFamilies` says"
            ));
        }
    }
}

/// A second address and family may come and go; none may change.
pub(super) fn validate_update(spec: Cursor, old: Cursor) {
    let addresses = spec.get("clusterIPs");
    let before = old.get("clusterIPs");
    let compared = if addresses.len() == before.len() {
        before.len()
    } else {
        before.len().min(1)
    };

    let changed = (0..compared).filter(|index| !addresses.index(*index).same(before.index(*index)));
    changed.for_each(|index| {
        addresses
            .index(index)
            .invalid_as(addresses.value().clone(), "may not change once set")
    });

    let families = spec.get("ipFamilies");
    let before = old.get("ipFamilies");
    let is_kept = families
        .strings()
        .zip(before.strings())
        .all(|(new, old)| new == old);
    if !is_kept && !is_headless(spec) && !is_headless(old) {
        families
            .index(0)
            .invalid_as(families.value().clone(), "may not change once set");
    }
}
