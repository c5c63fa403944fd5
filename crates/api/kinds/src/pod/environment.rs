//! Validates environment variables, and the references to a pod's own fields that volumes share with them.

use skiff_meta::names::{self, Flaws};

use super::common::PodContext;
use crate::Cursor;
use crate::config::data_key;
use crate::engine::metadata::as_prefix;
use crate::storage::paths;

const SEVERAL_SOURCES: &str = "may not have more than one field specified at a time";
const VARIABLE_FIELDS: &[&str] = &[
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "spec.nodeName",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
];
pub(super) const FILE_FIELDS: &[&str] = &[
    "metadata.annotations",
    "metadata.labels",
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
];
/// Known, but offered nowhere.
const OTHER_FIELDS: &[&str] = &["spec.restartPolicy", "spec.schedulerName", "status.phase"];

const RESOURCES: &[&str] = &[
    "limits.cpu",
    "limits.ephemeral-storage",
    "limits.memory",
    "requests.cpu",
    "requests.ephemeral-storage",
    "requests.memory",
];
const BYTE_DIVISORS: &[&str] = &[
    "1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei",
];

pub(super) fn validate(container: Cursor, pod: &PodContext) {
    for variable in container.get("env").items() {
        variable.get("name").require_valid(variable_name);
        if variable.get("valueFrom").is_set() {
            validate_source(variable);
            validate_file_reference(variable.at("valueFrom.fileKeyRef"), pod);
        }
    }

    let imports = container.get("envFrom");
    for import in imports.items() {
        import.get("prefix").check_if_given(variable_name);
        let sources = [import.get("configMapRef"), import.get("secretRef")]
            .into_iter()
            .filter(|source| source.is_set());
        match sources.clone().count() {
            0 => imports.invalid_as("", "must specify one of: `configMapRef` or `secretRef`"),
            1 => {}
            _ => imports.invalid_as("", SEVERAL_SOURCES),
        }

        sources.for_each(|source| {
            _ = source
                .get("name")
                .require_valid(|name| as_prefix(name, names::dns_subdomain))
        });
    }
}

fn variable_name(name: &str) -> Flaws {
    if name
        .bytes()
        .all(|byte| matches!(byte, b' '..=b'~') && byte != b'=')
    {
        return Flaws::new();
    }
    vec!["a valid environment variable name must consist only of printable ASCII characters other than '='".into()]
}

fn validate_source(variable: Cursor) {
    let from = variable.get("valueFrom");
    if from.len() == 0 {
        from.invalid_as("", "must specify one of: `fieldRef`, `resourceFieldRef`, `configMapKeyRef` or `secretKeyRef`");
    } else if variable.get("value").is_set() {
        from.invalid_as("", "may not be specified when `value` is not empty");
    } else if from.len() > 1 {
        from.invalid_as("", SEVERAL_SOURCES);
    }

    if from.get("fieldRef").is_set() {
        validate_field_reference(from.get("fieldRef"), VARIABLE_FIELDS);
    }
    if from.get("resourceFieldRef").is_set() {
        validate_resource_reference(from.get("resourceFieldRef"));
    }
    for source in [from.get("configMapKeyRef"), from.get("secretKeyRef")]
        .into_iter()
        .filter(|source| source.is_set())
    {
        source.get("name").check(names::dns_subdomain);
        source.get("key").require_valid(data_key);
    }
}

fn validate_file_reference(reference: Cursor, pod: &PodContext) {
    if !reference.is_set() {
        return;
    }

    let name = reference.get("volumeName");
    name.require_valid(names::dns_label);
    reference.get("key").require_valid(variable_name);
    reference.get("path").require_valid(paths::no_backsteps);

    // Unlike a mount, this also finds a volume that is itself invalid.
    let volumes = pod.all_volumes.get_or_init(|| {
        let volumes = pod.spec.get("volumes").items();
        volumes
            .map(|volume| (volume.get("name").str(), volume))
            .collect()
    });
    match volumes.get(name.str()) {
        None => name.not_found(),
        Some(volume) if volume.get("emptyDir").is_set() => {}
        Some(_) => name.invalid("referenced volume must be of type emptyDir"),
    }
}

pub(super) fn validate_field_reference(reference: Cursor, offered: &[&str]) {
    let path = reference.get("fieldPath");
    if !path.require() {
        return;
    }

    // `spec.host` is the old name of `spec.nodeName`.
    let field = if path.str() == "spec.host" {
        "spec.nodeName"
    } else {
        path.str()
    };

    match field
        .strip_suffix("']")
        .and_then(|rest| rest.split_once("['"))
    {
        _ if reference.get("apiVersion").str() != "v1" => {
            path.invalid("error converting fieldPath: unsupported pod version")
        }
        Some(("metadata.annotations", key)) => {
            _ = reference.check_text(&key.to_lowercase(), names::qualified_name)
        }
        Some(("metadata.labels", key)) => _ = reference.check_text(key, names::qualified_name),
        _ if offered.contains(&field) => {}
        _ if [VARIABLE_FIELDS, FILE_FIELDS, OTHER_FIELDS]
            .iter()
            .any(|known| known.contains(&field)) =>
        {
            path.unsupported(offered)
        }
        _ => path.invalid(format_args!(
            "error converting fieldPath: field label not supported: {field}"
        )),
    }
}

pub(super) fn validate_resource_reference(reference: Cursor) {
    let resource = reference.get("resource");
    if resource.require() && !names_huge_pages(resource.str()) {
        resource.one_of(RESOURCES);
    }
    validate_divisor(reference);
}

pub(super) fn validate_divisor(reference: Cursor) {
    let resource = reference.get("resource").str();
    let divisor = reference.get("divisor");
    let allowed = match resource {
        "limits.cpu" | "requests.cpu" => &["1m", "1"],
        _ if RESOURCES.contains(&resource) || names_huge_pages(resource) => BYTE_DIVISORS,
        _ => return,
    };

    if divisor.quantity().sign() != 0 && !allowed.contains(&divisor.str()) {
        divisor.invalid(format_args!(
            "must be one of {} for {resource}",
            allowed.join(", ")
        ));
    }
}

fn names_huge_pages(resource: &str) -> bool {
    resource.starts_with("limits.hugepages-") || resource.starts_with("requests.hugepages-")
}
