//! Validates how a container mounts volumes and attaches devices.

use std::collections::{HashMap, HashSet};

use crate::Cursor;
use crate::storage::paths;

pub(super) fn validate(container: Cursor, volumes: &HashMap<&str, Cursor>) {
    let mounts = container.get("volumeMounts");
    let devices = container.get("volumeDevices");
    let mut taken = HashSet::new();
    for mount in mounts.items() {
        validate_use(mount, "mountPath", volumes, &mut taken);
        // Kubernetes leaves the index out of the paths of the options.
        validate_options(mount.placed(mounts), container);
        if mount.get("subPathExpr").is_set() && mount.get("subPath").is_set() {
            mount
                .get("subPathExpr")
                .invalid("subPathExpr and subPath are mutually exclusive");
        }
    }

    if !devices.is_set() {
        return;
    }

    taken.clear();
    let mut names = HashSet::new();
    for device in devices.items() {
        let name = device.get("name");
        let volume = validate_use(device, "devicePath", volumes, &mut taken);
        if volume.is_some_and(|volume| {
            !volume.get("persistentVolumeClaim").is_set() && !volume.get("ephemeral").is_set()
        }) {
            name.invalid("can only use volume source type of PersistentVolumeClaim or Ephemeral for block mode");
        }
        if !name.is_zero() && !names.insert(name.str()) {
            name.invalid("must be unique");
        }
        device.get("devicePath").check(paths::no_backsteps);
    }

    validate_disjoint(
        (mounts, "mountPath"),
        (devices, "devicePath"),
        "must not already exist in volumeDevices",
    );
    validate_disjoint(
        (devices, "devicePath"),
        (mounts, "mountPath"),
        "must not already exist in volumeMounts",
    );
}

/// Returns the volume that a mount or a device names.
fn validate_use<'a, 'v>(
    user: Cursor<'a>,
    path_field: &'static str,
    volumes: &HashMap<&str, Cursor<'v>>,
    taken: &mut HashSet<&'a str>,
) -> Option<Cursor<'v>> {
    let name = user.get("name");
    let path = user.get(path_field);
    let volume = volumes.get(name.str()).copied();

    name.require();
    if volume.is_none() {
        name.not_found();
    }
    path.require();
    if !taken.insert(path.str()) {
        path.invalid("must be unique");
    }
    volume
}

fn validate_disjoint(
    (own, own_path): (Cursor, &'static str),
    (others, other_path): (Cursor, &'static str),
    why: &str,
) {
    let by_name: HashMap<_, _> = others
        .items()
        .map(|other| (other.get("name").str(), other.get(other_path).str()))
        .collect();
    let paths: HashSet<_> = by_name.values().collect();
    for user in own.items() {
        if by_name.contains_key(user.get("name").str()) {
            user.get("name").invalid(why);
        }
        if paths.contains(&user.get(own_path).str()) {
            user.get(own_path).invalid(why);
        }
    }
}

fn validate_options(mount: Cursor, container: Cursor) {
    mount.get("subPath").check_if_given(paths::descending);
    mount.get("subPathExpr").check_if_given(paths::descending);

    let propagation = mount.get("mountPropagation");
    let recursive = mount.get("recursiveReadOnly");
    propagation.one_of_if_set(&["Bidirectional", "HostToContainer", "None"]);
    if propagation.str() == "Bidirectional" && !container.at("securityContext.privileged").bool() {
        propagation.forbidden(
            "Bidirectional mount propagation is available only to privileged containers",
        );
    }

    recursive.one_of_if_set(&["Disabled", "Enabled", "IfPossible"]);
    if matches!(recursive.str(), "Enabled" | "IfPossible") {
        if !mount.get("readOnly").bool() {
            recursive.forbidden("may only be specified when readOnly is true");
        }
        if propagation.is_set() && propagation.str() != "None" {
            recursive
                .forbidden("may only be specified when mountPropagation is None or not specified");
        }
    }
}
