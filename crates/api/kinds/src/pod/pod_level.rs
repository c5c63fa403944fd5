//! `spec.resources`: the amounts of a pod as a whole, their defaults and their rules.

use std::collections::HashSet;

use skiff_release::{Gate, Release};

use super::common::{containers, is_windows};
use super::resources::{
    fill, is_huge_pages, is_pod_level, request_limits, resource_name, total, validate_requirements,
};
use crate::{Cursor, Editor};

pub(super) fn is_given(spec: Cursor) -> bool {
    spec.at("resources.requests").is_set() || spec.at("resources.limits").is_set()
}

/// The defaults that a pod gets as it is decoded, before admission can add containers.
pub(super) fn default_early(spec: &mut Editor, release: Release) {
    let applies =
        release.on(Gate::PodLevelResources) && !release.on(Gate::PodLevelResourcesFixDefaulting);
    if !applies || !is_given(spec.view()) {
        return;
    }

    default_huge_page_limits(spec);
    if spec.at("resources.limits").is_set() {
        default_requests(spec);
    }
}

/// The defaults that take their place under `PodLevelResourcesFixDefaulting`, after admission.
pub(super) fn default_late(spec: &mut Editor, release: Release) {
    let applies =
        release.on(Gate::PodLevelResources) && release.on(Gate::PodLevelResourcesFixDefaulting);
    if !applies || !is_given(spec.view()) {
        return;
    }

    default_huge_page_limits(spec);
    default_requests(spec);
    default_limits(spec);
}

/// A client that does not know the field leaves it out of its updates.
pub(super) fn keep_if_omitted(spec: &mut Editor, old_spec: Cursor, release: Release) {
    if release.on(Gate::PodLevelResourcesFixDefaulting) && !spec.at("resources").is_set() {
        spec.copy("resources", old_spec);
    }
}

fn default_huge_page_limits(spec: &mut Editor) {
    let requests = spec.at("resources.requests");
    let limits = total(spec.view(), "limits")
        .into_iter()
        .filter(|(name, _)| is_huge_pages(name) && !requests.key(name).is_set())
        .map(|(name, amount)| (name.into(), amount.to_string().into()))
        .collect();
    fill(spec, "resources.limits", limits);
}

fn default_requests(spec: &mut Editor) {
    let requests = total(spec.view(), "requests")
        .into_iter()
        .filter(|(name, _)| matches!(*name, "cpu" | "memory"))
        .map(|(name, amount)| (name.into(), amount.to_string().into()))
        .collect();
    fill(spec, "resources.requests", requests);
    request_limits(spec, is_pod_level);
}

/// A requested resource that every container limits is limited to their total, but to no less than the request.
fn default_limits(spec: &mut Editor) {
    let requests = spec.at("resources.requests");
    let is_limited_by_all =
        |name| containers(spec.view()).all(|it| it.at("resources.limits").key(name).is_set());

    let limits = total(spec.view(), "limits")
        .into_iter()
        .filter(|(name, _)| {
            is_pod_level(name) && requests.key(name).is_set() && is_limited_by_all(name)
        })
        .map(|(name, amount)| {
            let request = requests.key(name);
            let limit = if request.big_quantity() > amount {
                request.value().clone()
            } else {
                amount.to_string().into()
            };
            (name.into(), limit)
        })
        .collect();
    fill(spec, "resources.limits", limits);
}

/// `spec.resources`, which must cover the containers.
pub(super) fn validate(spec: Cursor, claims: &HashSet<&str>) {
    let resources = spec.get("resources");
    if !resources.is_set() {
        return;
    }
    if is_windows(spec) {
        return resources.forbidden("may not be set for a windows pod");
    }
    if resources.get("claims").is_set() {
        resources
            .get("claims")
            .forbidden("claims may not be set for Resources at pod-level");
    }

    let limits = resources.get("limits");
    let requests = resources.get("requests");
    validate_requirements(resources, claims, |name, amount| {
        if amount.check_text(name, resource_name) && !is_pod_level(name) {
            amount.unsupported(&["cpu", "hugepages-", "memory"]);
        }
    });

    for (list, field) in [(requests, "requests"), (limits, "limits")] {
        for (name, needed) in total(spec, field)
            .into_iter()
            .filter(|(name, _)| field == "requests" || is_huge_pages(name))
        {
            if list.key(name).is_set() && needed > list.key(name).big_quantity() {
                list.key(name).invalid(format_args!(
                    "must be greater than or equal to aggregate container {field} of {needed}"
                ));
            }
        }
    }

    for (index, container) in spec.get("containers").items().enumerate() {
        for (name, limit) in container.at("resources.limits").entries() {
            if limits.key(name).is_set() && limit.compare_quantity(limits.key(name)).is_gt() {
                let limit = limit
                    .placed(resources)
                    .child(&format!("containers[{index}][{name}].limits"));
                limit.invalid(format_args!(
                    "must be less than or equal to pod limits of {}",
                    limits.key(name).str()
                ));
            }
        }
    }
}
