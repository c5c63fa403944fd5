//! Validates the volume sources that pods and PersistentVolumes both have.

use skiff_meta::names;
use skiff_release::Release;

use super::{changes, paths};
use crate::Cursor;

/// The fields that each source cannot do without.
const REQUIRED: &[(&str, &[&str])] = &[
    ("awsElasticBlockStore", &["volumeID"]),
    ("azureDisk", &["diskName", "diskURI"]),
    ("azureFile", &["secretName", "shareName"]),
    ("cephfs", &["monitors"]),
    ("cinder", &["volumeID"]),
    ("flexVolume", &["driver"]),
    ("gcePersistentDisk", &["pdName"]),
    ("glusterfs", &["endpoints", "path"]),
    ("hostPath", &["path"]),
    ("iscsi", &["targetPortal", "iqn"]),
    ("nfs", &["server", "path"]),
    ("photonPersistentDisk", &["pdID"]),
    ("portworxVolume", &["volumeID"]),
    ("quobyte", &["registry", "volume"]),
    ("rbd", &["monitors", "image"]),
    ("scaleIO", &["gateway", "system", "volumeName"]),
    ("storageos", &["volumeName"]),
    ("vsphereVolume", &["volumePath"]),
];

const DEPRECATED: &[(&str, &str)] = &[
    ("cephfs", "deprecated in v1.28, non-functional in v1.31+"),
    ("flocker", "deprecated in v1.22, non-functional in v1.25+"),
    (
        "gitRepo",
        "deprecated in v1.11, and disabled by default in v1.33+",
    ),
    ("glusterfs", "deprecated in v1.25, non-functional in v1.26+"),
    (
        "photonPersistentDisk",
        "deprecated in v1.11, non-functional in v1.16+",
    ),
    ("quobyte", "deprecated in v1.22, non-functional in v1.25+"),
    ("rbd", "deprecated in v1.28, non-functional in v1.31+"),
    ("scaleIO", "deprecated in v1.16, non-functional in v1.22+"),
    ("storageos", "deprecated in v1.22, non-functional in v1.25+"),
];

const HOST_PATH_TYPES: &[&str] = &[
    "",
    "BlockDevice",
    "CharDevice",
    "Directory",
    "DirectoryOrCreate",
    "File",
    "FileOrCreate",
    "Socket",
];

/// Returns the first of `sources` that `owner` sets, and forbids the others.
pub(crate) fn choose<'a>(
    owner: Cursor<'a>,
    sources: &[&'static str],
) -> Option<(&'static str, Cursor<'a>)> {
    let mut given = sources
        .iter()
        .filter(|field| owner.keys().any(|key| key == **field));
    let Some(&field) = given.next() else {
        owner.required("must specify a volume type");
        return None;
    };

    for extra in given {
        // These two paths are spelt as Kubernetes spells them, its typo included.
        let spelt = match *extra {
            "cephfs" => "cephFS",
            "downwardAPI" => "downwarAPI",
            other => other,
        };
        owner
            .child(spelt)
            .forbidden("may not specify more than 1 volume type");
    }

    let source = owner.get(field);
    Some((
        field,
        if field == "gcePersistentDisk" {
            source.placed(owner).child("persistentDisk")
        } else {
            source
        },
    ))
}

/// A source inside a pod, whose Secrets are in the pod's namespace.
pub(crate) fn validate_inline(field: &str, source: Cursor) {
    validate(field, source);
    if matches!(field, "cinder" | "storageos") && source.get("secretRef").is_set() {
        source.at("secretRef.name").require();
    }
}

pub(super) fn validate(field: &str, source: Cursor) {
    let required = REQUIRED
        .iter()
        .filter(|(name, _)| *name == field)
        .flat_map(|(_, required)| *required);
    required.for_each(|name| _ = source.get(name).require());

    match field {
        "awsElasticBlockStore" | "gcePersistentDisk" => _ = source.get("partition").between(0, 255),
        "azureDisk" => validate_azure_disk(source),
        "fc" => validate_fibre_channel(source),
        "flexVolume" => {
            for (key, option) in source.get("options").entries() {
                let domain = format!(".{}", key.split('/').next().unwrap_or(key).to_lowercase());
                if domain.ends_with(".kubernetes.io") || domain.ends_with(".k8s.io") {
                    option.invalid_as(key, "kubernetes.io and k8s.io namespaces are reserved");
                }
            }
        }
        "flocker" => {
            let name = source.get("datasetName");
            match (name.is_set(), source.get("datasetUUID").is_set()) {
                (false, false) => source.required("one of datasetName and datasetUUID is required"),
                (true, true) => source
                    .invalid("datasetName and datasetUUID can not be specified simultaneously"),
                _ => {}
            }
            if name.str().contains('/') {
                name.invalid("must not contain '/'");
            }
        }
        "hostPath" if !source.get("path").is_zero() => {
            source.get("path").check(paths::no_backsteps);
            source.get("type").one_of_if_set(HOST_PATH_TYPES);
        }
        "iscsi" => validate_iscsi(source),
        "nfs" if !source.get("path").str().starts_with('/') => {
            source.get("path").invalid("must be an absolute path")
        }
        "quobyte" if !source.get("registry").is_zero() => {
            if source.get("tenant").len() > 64 {
                source
                    .get("tenant")
                    .required("must be a UUID and may not exceed a length of 64 characters");
            } else if !source
                .get("registry")
                .str()
                .split(',')
                .all(is_host_and_port)
            {
                source
                    .get("registry")
                    .invalid("must be a host:port pair or multiple pairs separated by commas");
            }
        }
        "storageos" => {
            source.get("volumeName").check_if_given(names::dns_label);
            source
                .get("volumeNamespace")
                .check_if_given(names::dns_label);
        }
        _ => {}
    }
}

fn is_host_and_port(text: &str) -> bool {
    text.rsplit_once(':').is_some_and(|(host, port)| {
        let bracketed = host
            .strip_prefix('[')
            .and_then(|host| host.strip_suffix(']'));
        !port.contains(['[', ']'])
            && bracketed.map_or(!host.contains([':', '[', ']']), |inner| {
                !inner.contains(['[', ']'])
            })
    })
}

fn validate_azure_disk(disk: Cursor) {
    let kind = disk.get("kind");
    let uri = disk.get("diskURI");
    disk.get("cachingMode")
        .one_of_if_set(&["None", "ReadOnly", "ReadWrite"]);
    kind.one_of_if_set(&["Dedicated", "Managed", "Shared"]);

    let start = if kind.str() == "Managed" {
        "/subscriptions/"
    } else {
        "https://"
    };
    if !uri.str().starts_with(start) {
        uri.unsupported(&[&format!("{start}...")]);
    }
}

fn validate_fibre_channel(disk: Cursor) {
    let targets = disk.get("targetWWNs");
    let lun = disk.get("lun");
    match (targets.is_set(), disk.get("wwids").is_set()) {
        (false, false) => targets.required("must specify either targetWWNs or wwids, but not both"),
        (true, true) => targets.invalid("targetWWNs and wwids can not be specified simultaneously"),
        _ => {}
    }
    if targets.is_set() && !lun.is_set() {
        lun.required("lun is required if targetWWNs is specified");
    } else if targets.is_set() {
        lun.between(0, 255);
    }
}

fn validate_iscsi(disk: Cursor) {
    let target = disk.get("iqn");
    let initiator = disk.get("initiatorName");
    if !target.is_zero() && !is_iscsi_name(target.str()) {
        target.invalid("must be valid format starting with iqn, eui, or naa");
    }
    if initiator.is_set() && !is_iscsi_name(initiator.str()) {
        initiator
            .placed(disk)
            .child("initiatorname")
            .invalid("must be valid format starting with iqn, eui, or naa");
    }
    disk.get("lun").between(0, 255);
    if disk.get("chapAuthDiscovery").bool() || disk.get("chapAuthSession").bool() {
        disk.get("secretRef").require();
    }
}

/// `iqn.YYYY-MM.authority:name`, or `eui.` or `naa.` and a fixed number of letters and digits.
fn is_iscsi_name(name: &str) -> bool {
    let is_id = |id: &str, length: usize| {
        id.len() == length + 1 && id.bytes().skip(1).all(|byte| byte.is_ascii_alphanumeric())
    };
    let is_number = |text: &str, length: usize| {
        text.len() == length && text.bytes().all(|byte| byte.is_ascii_digit())
    };

    let is_qualified = |rest: &str| {
        let (year, rest) = rest.strip_prefix('.')?.split_once('-')?;
        let (month, rest) = rest.split_once('.')?;
        let (authority, own) = rest.split_once(':')?;
        let parts_fit = authority
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
            && !own.contains(|c: char| ",;*&$|".contains(c) || c.is_ascii_whitespace());
        Some(
            is_number(year, 4)
                && is_number(month, 2)
                && !authority.is_empty()
                && !own.is_empty()
                && parts_fit,
        )
    };

    match name.split_at_checked(3) {
        Some(("iqn", rest)) => is_qualified(rest) == Some(true),
        Some(("eui", id)) => is_id(id, 16),
        Some(("naa", id)) => is_id(id, 32),
        _ => false,
    }
}

/// An initiator's interface is named after the volume and the portal. Reports through `place`.
pub(crate) fn validate_iscsi_name(disk: Cursor, volume: &str, place: Cursor) {
    if disk.get("initiatorName").is_set() && volume.len() + 1 + disk.get("targetPortal").len() > 64
    {
        place.invalid_as(
            volume,
            "<volume name>:<iscsi.targetPortal> must be at most 64 characters if iscsi.initiatorName is specified",
        );
    }
}

/// The name of a CSI driver.
pub(crate) fn validate_driver_name(name: Cursor, release: Release) {
    if !name.require() && release.has(changes::MISSING_DRIVER_ONLY_REQUIRED) {
        return;
    }

    name.at_most(63);
    name.check(|name| names::dns_subdomain(&name.to_lowercase()));
}

/// For a pod's volume or a PersistentVolume's spec.
pub(crate) fn deprecation_warnings(owner: Cursor, warnings: &mut Vec<String>) {
    for field in owner.keys() {
        if let Some((_, advice)) = DEPRECATED.iter().find(|(name, _)| *name == field) {
            let field = if field == "storageos" {
                "storageOS"
            } else {
                field
            };
            warnings.push(format!("{}.{field}: {advice}", owner.path()));
        }
    }
}
