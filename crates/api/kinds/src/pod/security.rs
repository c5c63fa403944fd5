//! Validates the security contexts of pods and containers.

use std::collections::HashSet;

use skiff_release::Gate;

use super::common::{Allowances, PodContext};
use super::{changes, containers, operating_system};
use crate::Cursor;
use crate::storage::paths;

pub(super) fn validate_pod(spec: Cursor, allowances: Allowances) {
    let context = spec.get("securityContext");
    if spec.get("hostPID").bool() && spec.get("shareProcessNamespace").bool() {
        let is_at_field = allowances
            .release
            .has(changes::SHARED_PROCESSES_CAUSE_AT_FIELD);
        spec.placed(if is_at_field { spec } else { context })
            .get("shareProcessNamespace")
            .invalid("ShareProcessNamespace and HostPID cannot both be enabled");
    }

    if uses_user_namespace(spec) {
        // Kubernetes capitalizes two of these paths.
        const WHY: &str = "when `hostUsers` is false";
        for (field, shown) in [
            ("hostNetwork", "hostNetwork"),
            ("hostPID", "HostPID"),
            ("hostIPC", "HostIPC"),
        ] {
            let is_stored = field == "hostNetwork"
                && allowances.was_used(|old| uses_user_namespace(old) && old.get(field).bool());
            if spec.get(field).bool() && !is_stored {
                spec.child(shown).forbidden(WHY);
            }
        }

        let devices = containers(spec).map(|container| container.get("volumeDevices"));
        devices
            .filter(|devices| devices.is_set())
            .for_each(|devices| devices.forbidden(WHY));
    }

    if context.len() == 0 {
        return;
    }

    validate_shared(context);
    context
        .get("supplementalGroups")
        .items()
        .chain([context.get("fsGroup")])
        .for_each(validate_id);
    context
        .get("fsGroupChangePolicy")
        .one_of_if_set(&["Always", "OnRootMismatch"]);
    context
        .get("supplementalGroupsPolicy")
        .one_of_if_set(&["Merge", "Strict"]);

    let may_mount = allowances.allows(Gate::SELinuxMount, |old| {
        old.at("securityContext.seLinuxChangePolicy").is_set()
    });
    let policies: &[_] = if may_mount {
        &["MountOption", "Recursive"]
    } else {
        &["Recursive"]
    };
    context.get("seLinuxChangePolicy").one_of_if_set(policies);

    validate_sysctls(context.get("sysctls"), spec);
}

pub(super) fn validate_container(context: Cursor, pod: &PodContext) {
    if !context.is_set() {
        return;
    }

    validate_shared(context);
    let privileged = context.get("privileged");
    let proc_mount = context.get("procMount");
    if privileged.bool() && !pod.allow_privileged {
        privileged.forbidden("disallowed by cluster policy");
    }

    proc_mount.one_of_if_set(&["Default", "Unmasked"]);
    if proc_mount.str() == "Unmasked" && !uses_user_namespace(pod.spec) {
        proc_mount.invalid("`hostUsers` must be false to use `Unmasked`");
    }

    if *context.get("allowPrivilegeEscalation").value() == false {
        if privileged.bool() {
            context
                .invalid("cannot set `allowPrivilegeEscalation` to false and `privileged` to true");
        }

        let is_stored = || {
            pod.allowances
                .release
                .has(changes::STORED_SYS_ADMIN_MAY_STAY)
                && pod.allowances.was_used(|old| {
                    containers(old)
                        .any(|it| adds_sys_admin_without_escalation(it.get("securityContext")))
                })
        };
        if adds_sys_admin_without_escalation(context) && !is_stored() {
            context.invalid("cannot set `allowPrivilegeEscalation` to false and `capabilities.Add` CAP_SYS_ADMIN");
        }
    }
}

fn adds_sys_admin_without_escalation(context: Cursor) -> bool {
    let mut added = context.at("capabilities.add").strings();
    added.any(|capability| capability == "CAP_SYS_ADMIN")
        && !context.get("allowPrivilegeEscalation").bool()
}

fn uses_user_namespace(spec: Cursor) -> bool {
    *spec.get("hostUsers").value() == false
}

/// The fields that both sorts of context have.
fn validate_shared(context: Cursor) {
    validate_id(context.get("runAsUser"));
    validate_id(context.get("runAsGroup"));
    operating_system::validate_windows_options(context.get("windowsOptions"));

    if let Some(file) = validate_profile(context.get("seccompProfile")) {
        file.check(paths::descending);
    }
    if let Some(name) = validate_profile(context.get("appArmorProfile")) {
        if name.str().trim() != name.str() {
            name.invalid("must not be padded with whitespace");
        }
        name.require();
        name.at_most(MAX_PROFILE_NAME);
    }
}

pub(super) const MAX_PROFILE_NAME: usize = 4095;

/// A seccomp or AppArmor profile. Returns the name of a local one.
fn validate_profile(profile: Cursor) -> Option<Cursor> {
    if !profile.is_set() {
        return None;
    }

    let ty = profile.get("type");
    let local = profile.get("localhostProfile");
    let is_known = ty.require_one_of(&["Localhost", "RuntimeDefault", "Unconfined"]);
    match (ty.str() == "Localhost", local.is_set()) {
        (true, true) => return Some(local),
        (true, false) => local.required("must be set when the type is Localhost"),
        // For a type that is not known, only seccomp looks further.
        (false, true) if is_known || profile.path().ends_with("seccompProfile") => {
            local.invalid("can only be set when the type is Localhost");
        }
        (false, _) => {}
    }
    None
}

pub(super) fn validate_id(id: Cursor) {
    id.between(0, i32::MAX.into());
}

fn validate_sysctls(sysctls: Cursor, spec: Cursor) {
    let is_part = |part: &str| {
        let in_word = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        part.starts_with(in_word)
            && part.ends_with(in_word)
            && part.chars().all(|c| in_word(c) || "-_".contains(c))
    };

    let mut seen = HashSet::new();
    for name in sysctls
        .items()
        .map(|sysctl| sysctl.get("name"))
        .filter(|name| name.require())
    {
        if name.len() > 253 || !name.str().split(['.', '/']).all(is_part) {
            name.invalid("must be at most 253 characters of lower-case words joined by '.' or '/'");
        } else {
            name.unique(&mut seen);
        }
        if let Some(sharing) = host_namespace(name.str()).filter(|field| spec.get(field).bool()) {
            name.invalid(format_args!(
                "may not be specified when '{sharing}' is true"
            ));
        }
    }
}

/// The field that would put this sysctl in a namespace of the host.
fn host_namespace(sysctl: &str) -> Option<&'static str> {
    let separator = sysctl.chars().find(|c| "./".contains(*c))?;
    match sysctl.split(separator).take(3).collect::<Vec<_>>()[..] {
        ["net", _, ..] => Some("hostNetwork"),
        ["fs", "mqueue", _]
        | [
            "kernel",
            "sem" | "msg" | "msgmax" | "msgmnb" | "msgmni" | "shm" | "shmall" | "shmmax" | "shmmni"
            | "shm_rmid_forced",
        ] => Some("hostIPC"),
        _ => None,
    }
}
