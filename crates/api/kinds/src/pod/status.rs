//! A Pod's `status` subresource, and its conditions.

use std::collections::{HashMap, VecDeque};

use skiff_meta::names;
use skiff_meta::time::{self, Timestamp};
use skiff_release::{Gate, Release};
use skiff_value::Value;

use super::common::{Allowances, STATUS_LISTS};
use super::security::validate_id;
use super::{annotations, changes, device_status, is_windows, restart};
use crate::network::formats;
use crate::{Context, Cursor, Editor, Strategy};

pub(super) struct PodStatus;

impl Strategy for PodStatus {
    fn prepare_update(&self, new: &mut Editor, old: Cursor, context: &Context) {
        let old = old.get("status");
        let mut status = new.ensure("status");

        // Clients that do not know these fields must not clear them.
        let kept: &[_] = if context.release.has(changes::STATUS_KEEPS_CLAIMS) {
            &[
                "qosClass",
                "observedGeneration",
                "resourceClaimStatuses",
                "extendedResourceClaimStatus",
            ]
        } else {
            &["qosClass", "observedGeneration"]
        };
        for field in kept {
            if status.at(field).is_zero() {
                status.copy(field, old);
            }
        }

        if old
            .get("conditions")
            .items()
            .all(|condition| condition.get("observedGeneration").is_zero())
        {
            return;
        }

        let mut observed = HashMap::<_, VecDeque<_>>::new();
        for condition in old.get("conditions").items() {
            observed
                .entry(condition.get("type").str())
                .or_default()
                .push_back(condition.get("observedGeneration").int());
        }
        for mut condition in status.items("conditions") {
            let ty = condition.at("type").str().to_owned();
            if let Some(generation) = observed.get_mut(ty.as_str()).and_then(VecDeque::pop_front) {
                condition.default("observedGeneration", generation);
            }
        }
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        let Some(old) = old else { return };
        let release = context.release;
        let spec = new.get("spec");
        let status = new.get("status");
        let old_status = old.get("status");

        annotations::validate(new.at("metadata.annotations"), spec, Some(old), release);
        annotations::validate_update(
            new.at("metadata.annotations"),
            old.at("metadata.annotations"),
        );

        for condition in status.get("conditions").items() {
            condition
                .get("type")
                .placed(condition)
                .child("Type")
                .check(names::qualified_name);
            condition.get("observedGeneration").non_negative();
        }
        status.get("observedGeneration").non_negative();
        status.get("qosClass").immutable(old_status.get("qosClass"));
        validate_nomination(status.get("nominatedNodeName"), old, release);

        let allowances = Allowances {
            release,
            old_spec: Some(old.get("spec")),
        };
        for list in STATUS_LISTS {
            restart::validate_transitions(list, new, old, allowances);
            for container in status.get(list).items() {
                validate_user(container.at("user.linux"), spec, release);
            }
        }

        device_status::validate(status, spec, release);

        for list in ["podIPs", "hostIPs"] {
            validate_addresses(status.get(list), old_status.get(list), release);
        }

        let lacks_primary = status.get("podIPs").is_set() && status.get("podIP").is_zero();
        if lacks_primary && release.has(changes::POD_IP_PAIRED) {
            status
                .get("podIPs")
                .invalid("podIP and podIPs must either both be set or both be unset");
        }

        let first = status.get("hostIPs").index(0).get("ip");
        if status.get("hostIPs").is_set() && first.str() != status.get("hostIP").str() {
            first.invalid("must be equal to `hostIP`");
        }
    }

    fn warnings(&self, new: Cursor, _: Option<Cursor>, _: &Context, warnings: &mut Vec<String>) {
        for entry in new
            .at("status.podIPs")
            .items()
            .chain(new.at("status.hostIPs").items())
        {
            formats::ip_warnings(entry.get("ip"), warnings);
        }
    }
}

fn validate_nomination(node: Cursor, old: Cursor, release: Release) {
    if node.is_zero() || node.same(old.at("status.nominatedNodeName")) {
        return;
    }

    node.check(names::dns_subdomain);
    if release.on(Gate::ClearingNominatedNodeNameAfterBinding) && old.at("spec.nodeName").is_set() {
        node.forbidden("may not be set on pods that are already bound to a node");
    }
}

fn validate_user(user: Cursor, spec: Cursor, release: Release) {
    if !user.is_set() {
        return;
    }
    if is_windows(spec) {
        return user.forbidden("cannot be set for a windows pod");
    }

    if release.has(changes::STATUS_UID_HAS_32_BITS) {
        user.get("uid").between(0, u32::MAX.into());
    } else {
        validate_id(user.get("uid"));
    }

    let groups = user.get("supplementalGroups").items();
    groups.chain([user.get("gid")]).for_each(validate_id);
}

fn validate_addresses(list: Cursor, old: Cursor, release: Release) {
    let addresses = list.items().map(|entry| entry.get("ip").placed(entry));
    let old = old.items().map(|entry| entry.get("ip").str());
    formats::check_new(addresses.clone(), old, formats::legacy_ip(release));
    if list.len() < 2 {
        return;
    }

    let parsed = addresses.map(|address| formats::parse_ip(address.str()));
    if parsed.clone().any(|address| address.is_none()) {
        list.report(
            || skiff_meta::Problem::Internal,
            "failed to check for dual stack",
        );
    }
    if !formats::one_of_each_family(parsed) {
        list.invalid("may specify no more than one IP for each IP family");
    }
}

pub(super) fn is_finished(pod: Cursor) -> bool {
    matches!(pod.at("status.phase").str(), "Succeeded" | "Failed")
}

/// The pod's first condition of this type.
pub(super) fn condition<'a>(pod: Cursor<'a>, ty: &str) -> Option<Cursor<'a>> {
    pod.at("status.conditions")
        .items()
        .find(|condition| condition.get("type").str() == ty)
}

pub(super) fn has_true_condition(pod: Cursor, ty: &str) -> bool {
    condition(pod, ty).is_some_and(|condition| condition.get("status").str() == "True")
}

/// Adds or replaces a condition of a pod or a budget. Its time moves only when its status does.
pub(super) fn set_condition(object: &mut Editor, mut wanted: Value, now: Timestamp) {
    wanted["lastTransitionTime"] = time::format(now).into();
    object.change("status.conditions", |conditions| {
        let mut list = if let Value::Array(list) = conditions.take() {
            list
        } else {
            Vec::new()
        };

        match list
            .iter_mut()
            .find(|present| present["type"] == wanted["type"])
        {
            Some(present) => {
                if present["status"] == wanted["status"] {
                    wanted["lastTransitionTime"] = present["lastTransitionTime"].take();
                }
                *present = wanted;
            }
            None => list.push(wanted),
        }
        *conditions = list.into();
    });
}
