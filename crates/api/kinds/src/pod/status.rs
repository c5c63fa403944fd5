//! A Pod's `status` subresource, and its conditions.

use std::collections::{HashMap, HashSet, VecDeque};

use skiff_meta::names;
use skiff_meta::time::{self, Timestamp};
use skiff_value::Value;

use super::disabled::{STATUS_LISTS, drop_disabled_status};
use super::security::validate_id;
use super::{annotations, is_sidecar, is_windows};
use crate::network::formats;
use crate::{Context, Cursor, Editor, Strategy};

pub(super) struct PodStatus;

impl Strategy for PodStatus {
    fn prepare_update(&self, new: &mut Editor, old: Cursor, _: &Context) {
        let old = old.get("status");
        let mut status = new.ensure("status");
        drop_disabled_status(&mut status, old);
        // Clients that do not know these fields must not clear them.
        for field in ["qosClass", "observedGeneration"] {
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

    fn validate(&self, new: Cursor, old: Option<Cursor>, _: &Context) {
        let Some(old) = old else { return };
        let spec = new.get("spec");
        let status = new.get("status");

        annotations::validate(new.at("metadata.annotations"), spec);
        annotations::validate_update(
            new.at("metadata.annotations"),
            old.at("metadata.annotations"),
        );

        let old = old.get("status");
        for condition in status.get("conditions").items() {
            condition
                .get("type")
                .placed(condition)
                .child("Type")
                .check(names::qualified_name);
            condition.get("observedGeneration").non_negative();
        }
        status.get("observedGeneration").non_negative();
        status
            .get("nominatedNodeName")
            .check_if_given(names::dns_subdomain);
        status.get("qosClass").immutable(old.get("qosClass"));

        for list in STATUS_LISTS {
            validate_restarts(list, status, old, spec);
            status
                .get(list)
                .items()
                .for_each(|container| validate_user(container.at("user.linux"), spec));
        }

        validate_claims(
            status.get("resourceClaimStatuses"),
            spec.get("resourceClaims"),
        );
        validate_addresses(status.get("podIPs"));
        validate_addresses(status.get("hostIPs"));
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

/// A container that has ended for good stays ended.
fn validate_restarts(list: &'static str, status: Cursor, old: Cursor, spec: Cursor) {
    let policy = if list == "ephemeralContainerStatuses" {
        "Never"
    } else {
        spec.get("restartPolicy").str()
    };
    let is_final = |container: &Cursor| {
        let ended = container.at("state.terminated");
        ended.is_set()
            && (policy == "Never" || policy == "OnFailure" && ended.get("exitCode").int() == 0)
    };

    let mut ended: HashSet<_> = old
        .get(list)
        .items()
        .filter(is_final)
        .map(|container| container.get("name").str())
        .collect();
    if list == "initContainerStatuses" {
        for sidecar in spec
            .get("initContainers")
            .items()
            .filter(|container| is_sidecar(*container))
        {
            ended.remove(sidecar.get("name").str());
        }
    }

    for container in status
        .get(list)
        .items()
        .filter(|container| ended.contains(container.get("name").str()))
    {
        if !container.at("state.terminated").is_set() {
            container
                .get("state")
                .forbidden("may not be transitioned to non-terminated state");
        }
    }
}

fn validate_user(user: Cursor, spec: Cursor) {
    if user.is_set() && is_windows(spec) {
        user.forbidden("cannot be set for a windows pod");
    } else if user.is_set() {
        user.get("supplementalGroups")
            .items()
            .chain([user.get("uid"), user.get("gid")])
            .for_each(validate_id);
    }
}

fn validate_claims(statuses: Cursor, claims: Cursor) {
    let declared: HashSet<_> = claims
        .items()
        .map(|claim| claim.get("name").str())
        .collect();
    let mut seen = HashSet::new();
    for status in statuses.items() {
        let name = status.get("name");
        let claim = status.get("resourceClaimName");
        if !declared.contains(name.str()) {
            name.invalid("must match the name of an entry in `spec.resourceClaims`");
        }
        name.unique(&mut seen);
        if claim.is_set() {
            claim.placed(name).check(names::dns_subdomain);
        }
    }
}

fn validate_addresses(list: Cursor) {
    let well_formed = list.passes(|| {
        list.items()
            .for_each(|entry| _ = entry.get("ip").placed(entry).check(formats::ip))
    });

    if list.len() > 1 {
        let families: HashSet<_> = list
            .items()
            .filter_map(|entry| formats::parse_ip(entry.get("ip").str()))
            .map(|ip| ip.is_ipv4())
            .collect();
        if !well_formed {
            list.report(
                || skiff_meta::Problem::Internal,
                "failed to check for dual stack",
            );
        }
        if !well_formed || families.len() != list.len() {
            list.invalid("may specify no more than one IP for each IP family");
        }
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
