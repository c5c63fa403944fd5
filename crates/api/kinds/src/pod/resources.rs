//! Resource names and amounts: their rules, their totals over a pod, and the QoS class.

use std::collections::{BTreeMap, HashSet};

use skiff_meta::names::{self, Flaws};
use skiff_meta::{BigQuantity, Quantity};
use skiff_release::{Gate, Release};
use skiff_rules::requests::{self, Lifetime};
use skiff_value::Map;

use super::common::warn;
use crate::{Cursor, Editor};

const CONTAINER_RESOURCES: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

/// What quotas count in whole numbers.
const COUNTED: [&str; 9] = [
    "pods",
    "resourcequotas",
    "services",
    "replicationcontrollers",
    "secrets",
    "configmaps",
    "persistentvolumeclaims",
    "services.nodeports",
    "services.loadbalancers",
];

/// The name of any resource: a standard one, or one with a domain.
pub(crate) fn resource_name(name: &str) -> Flaws {
    let bare = name
        .strip_prefix("requests.")
        .or(name.strip_prefix("limits."))
        .unwrap_or(name);
    let is_standard = CONTAINER_RESOURCES.contains(&bare)
        || COUNTED.contains(&name)
        || !name.starts_with("limits.") && (bare == "storage" || is_huge_pages(bare));

    let mut flaws = names::qualified_name(name);
    if flaws.is_empty() && !name.contains('/') && !is_standard {
        flaws.push("must be a standard resource type or fully qualified".into());
    }
    flaws
}

/// The name of a resource that a container can ask for.
pub(crate) fn container_resource_name(name: &str) -> Flaws {
    let mut flaws = resource_name(name);
    if !name.contains('/') && !CONTAINER_RESOURCES.contains(&name) && !is_huge_pages(name) {
        flaws.push("must be a standard resource for containers".into());
    } else if !is_native(name) && !is_extended(name) {
        flaws.push("doesn't follow extended resource name standard".into());
    }
    flaws
}

pub(crate) fn validate_resource_quantity(name: &str, quantity: Cursor) {
    quantity.non_negative();
    if quantity.str().len() > BigQuantity::LONGEST_TEXT {
        quantity.forbidden(format_args!(
            "may not have more than {} digits",
            BigQuantity::LONGEST_TEXT
        ));
    }
    if (COUNTED.contains(&name) || is_extended(name)) && quantity.quantity().milli() % 1000 != 0 {
        quantity.invalid("must be an integer");
    }
}

/// Rounds each amount of a resource list up to thousandths.
pub(crate) fn round_resource_list(object: &mut Editor, path: &'static str) {
    // Canonical text is finer than that only with one of these suffixes.
    let is_fine = |amount: &str| amount.ends_with(['n', 'u']) || amount.contains("e-");

    if object
        .at(path)
        .entries()
        .any(|(_, amount)| is_fine(amount.str()))
    {
        let round = |(name, amount): (&str, Cursor)| {
            let text = amount.str();
            (
                name.into(),
                if is_fine(text) {
                    amount.big_quantity().rounded_to_milli().to_string().into()
                } else {
                    text.into()
                },
            )
        };
        object.set(path, object.at(path).entries().map(round).collect::<Map>());
    }
}

pub(crate) fn round_requirements(requirements: &mut Editor) {
    round_resource_list(requirements, "limits");
    round_resource_list(requirements, "requests");
}

pub(super) fn is_huge_pages(name: &str) -> bool {
    name.starts_with("hugepages-")
}

pub(super) fn is_pod_level(name: &str) -> bool {
    matches!(name, "cpu" | "memory") || is_huge_pages(name)
}

pub(crate) fn is_native(name: &str) -> bool {
    !name.contains('/') || name.contains("kubernetes.io/")
}

/// A quota must be able to name it, behind `requests.`.
pub(crate) fn is_extended(name: &str) -> bool {
    !is_native(name)
        && !name.starts_with("requests.")
        && names::qualified_name(&format!("requests.{name}")).is_empty()
}

/// A container's `resources`. `claims` are the names that the pod declares.
pub(super) fn validate_container(resources: Cursor, claims: &HashSet<&str>) {
    validate_requirements(resources, claims, check_container_name);
}

/// What a pod or a runtime class needs beyond its containers, which Kubernetes checks as a list of limits.
pub(crate) fn validate_overhead(overhead: Cursor) {
    validate_amounts(
        overhead,
        overhead.child("limits").entries(),
        check_container_name,
    );
}

fn check_container_name(name: &str, amount: Cursor) {
    if !CONTAINER_RESOURCES.contains(&name) {
        amount.check_text(name, container_resource_name);
    }
}

fn validate_amounts<'a>(
    owner: Cursor,
    amounts: impl Iterator<Item = (&'a str, Cursor<'a>)>,
    check_name: fn(&str, Cursor),
) {
    let mut has_pages = false;
    let mut has_compute = false;
    for (name, amount) in amounts {
        check_name(name, amount);
        validate_resource_quantity(name, amount);
        has_compute |= matches!(name, "cpu" | "memory");

        if let Some(size) = name.strip_prefix("hugepages-") {
            has_pages = true;
            let size = size
                .parse::<Quantity>()
                .ok()
                .filter(|size| size.sign() > 0 && size.is_whole());
            if size.is_none_or(|size| amount.quantity().whole() % size.whole() != 0) {
                amount.invalid(format_args!(
                    "must be a whole multiple of the page size of {name}"
                ));
            }
        }
    }

    if has_pages && !has_compute {
        owner.forbidden("HugePages require cpu or memory");
    }
}

pub(super) fn validate_requirements(
    resources: Cursor,
    claims: &HashSet<&str>,
    check_name: fn(&str, Cursor),
) {
    let limits = resources.get("limits");
    let requests = resources.get("requests");
    validate_amounts(
        resources,
        limits.entries().chain(requests.entries()),
        check_name,
    );
    validate_claims(resources.get("claims"), claims);

    for (name, request) in requests.entries() {
        let limit = limits.key(name);
        let may_overcommit = is_native(name) && !is_huge_pages(name);
        let complain = |relation| {
            request.placed(requests).invalid(format_args!(
                "must be {relation} {name} limit of {}",
                limit.str()
            ));
        };
        if !limit.is_set() {
            if !may_overcommit {
                limits.required("Limit must be set for non overcommitable resources");
            }
        } else if !may_overcommit && request.compare_quantity(limit).is_ne() {
            complain("equal to");
        } else if request.compare_quantity(limit).is_gt() {
            complain("less than or equal to");
        }
    }
}

fn validate_claims(claims: Cursor, declared: &HashSet<&str>) {
    let mut seen = HashSet::new();
    let mut used = HashSet::new();
    for claim in claims.items() {
        let name = claim.get("name").placed(claim);
        let request = claim.get("request");
        if !name.require() {
            continue;
        }

        let whole_is_used = seen.contains(&(name.str(), ""));
        if !whole_is_used {
            request.check_if_given(names::dns_label);
        }
        let part_is_used = !used.insert(name.str());
        if whole_is_used
            || !seen.insert((name.str(), request.str()))
            || request.is_zero() && part_is_used
        {
            name.duplicate();
        }

        if !declared.contains(name.str()) {
            name.not_found();
        }
    }
}

/// The most that the containers need at one time: sidecars run beside all that starts after them.
pub(super) fn total<'a>(spec: Cursor<'a>, field: &'static str) -> BTreeMap<&'a str, BigQuantity> {
    let amounts = |container: Cursor<'a>| {
        let entries = container.get("resources").get(field).entries();
        entries
            .map(|(name, amount)| (name, summand(amount)))
            .collect()
    };

    let init = spec.get("initContainers").items().map(|container| {
        let lifetime = Lifetime::of_init_container(container.get("restartPolicy").str());
        (lifetime, amounts(container))
    });
    let regular = spec
        .get("containers")
        .items()
        .map(|container| (Lifetime::Pod, amounts(container)));
    requests::peak(init.chain(regular))
}

/// An amount that validation refuses for its length is not worth the work of exact sums.
fn summand(amount: Cursor) -> BigQuantity {
    if amount.str().len() > BigQuantity::LONGEST_TEXT {
        amount.quantity().into()
    } else {
        amount.big_quantity()
    }
}

pub(super) fn qos_class(spec: Cursor, release: Release) -> &'static str {
    let resources = spec.get("resources");
    let gives_amounts = || {
        ["requests", "limits"]
            .iter()
            .any(|list| resources.get(list).keys().any(is_pod_level))
    };
    let pod_level = resources.is_set()
        && release.on(Gate::PodLevelResources)
        && (!release.on(Gate::PodLevelResourcesFixKubeletQOSClass) || gives_amounts());

    let containers = spec
        .get("containers")
        .items()
        .chain(spec.get("initContainers").items());
    let mut any = false;
    let mut all_limited = true;
    let mut slack = <[BigQuantity; 2]>::default();

    for owner in containers
        .filter(|_| !pod_level)
        .chain(pod_level.then_some(spec))
    {
        for (name, slack) in ["cpu", "memory"].into_iter().zip(&mut slack) {
            let amount = |list| {
                let amount = owner.get("resources").get(list).key(name);
                if amount.is_set() {
                    summand(amount).max(BigQuantity::default())
                } else {
                    BigQuantity::default()
                }
            };
            let limit = amount("limits");
            let request = amount("requests");
            any |= limit.sign() > 0 || request.sign() > 0;
            all_limited &= limit.sign() > 0;
            *slack += &(&limit - &request);
        }
    }

    match any {
        false => "BestEffort",
        true if all_limited && slack.iter().all(|slack| slack.sign() == 0) => "Guaranteed",
        true => "Burstable",
    }
}

pub(crate) fn fractional_bytes_warning(amount: Cursor, warnings: &mut Vec<String>) {
    if amount.is_set() && !amount.quantity().is_whole() {
        warn(
            warnings,
            amount,
            format_args!(
                "fractional byte value {:?} is invalid, must be an integer",
                amount.str()
            ),
        );
    }
}

/// What is limited but not requested is requested in full.
pub(super) fn request_limits(owner: &mut Editor, applies: fn(&str) -> bool) {
    let limits = owner.at("resources.limits");
    let requests = owner.at("resources.requests");
    let missing = limits
        .entries()
        .filter(|(name, _)| applies(name) && !requests.key(name).is_set());
    let missing = missing
        .map(|(name, amount)| (name.into(), amount.value().clone()))
        .collect();
    fill(owner, "resources.requests", missing);
}

/// Adds the entries that a map lacks.
pub(super) fn fill(owner: &mut Editor, path: &'static str, mut entries: Map) {
    if !entries.is_empty() {
        entries.extend(
            owner
                .at(path)
                .value()
                .as_object()
                .cloned()
                .unwrap_or_default(),
        );
        owner.set(path, entries);
    }
}
