//! Advice about a valid pod or template: what is deprecated, repeated or without effect.

use std::collections::{HashMap, HashSet};

use super::annotations::{self, APP_ARMOR_PREFIX, POD_SECCOMP, SECCOMP_PREFIX};
use super::common::{containers, warn};
use super::node_labels::{deprecated_node_label, node_label_warnings, node_term_warnings};
use super::resources::fractional_bytes_warning;
use super::scheduling::{PREFERRED, REQUIRED, pod_terms};
use crate::Cursor;
use crate::network::formats::ip_warnings;
use crate::storage::{claim_spec_warnings, source};

const APP_ARMOR: &str = "deprecated since v1.30; use the \"appArmorProfile\" field instead";
const APP_ARMOR_FIELD: &str = "securityContext.appArmorProfile";
const DEAD_ANNOTATIONS: [(&str, &str); 3] = [
    (
        "scheduler.alpha.kubernetes.io/critical-pod",
        "non-functional in v1.16+; use the \"priorityClassName\" field instead",
    ),
    (
        "security.alpha.kubernetes.io/sysctls",
        "non-functional in v1.11+; use the \"sysctls\" field instead",
    ),
    (
        "security.alpha.kubernetes.io/unsafe-sysctls",
        "non-functional in v1.11+; use the \"sysctls\" field instead",
    ),
];

/// For a `PodTemplateSpec`, or a Pod, whose fields are the same. The advice does not depend on the old one.
pub(crate) fn template_warnings(
    template: Cursor,
    _old: Option<Cursor>,
    warnings: &mut Vec<String>,
) {
    let spec = template.get("spec");
    if template.at("metadata.annotations").is_set() {
        warn_about_annotations(template.at("metadata.annotations"), spec, warnings);
    }

    warn_about_scheduling(spec, warnings);
    for volume in spec.get("volumes").items() {
        source::deprecation_warnings(volume, warnings);
        if volume.get("ephemeral").is_set() {
            claim_spec_warnings(volume.at("ephemeral.volumeClaimTemplate.spec"), warnings);
        }
        warn_about_overlapping_files(volume, warnings);
    }

    for (list, key) in [("hostAliases", "ip"), ("imagePullSecrets", "name")] {
        let mut seen = HashSet::new();
        for value in spec.get(list).items().map(|item| item.get(key)) {
            if !seen.insert(value.str()) {
                warn(
                    warnings,
                    value,
                    format_args!("duplicate {key} {:?}", value.str()),
                );
            }
            if value.is_zero() {
                warn(warnings, value, format_args!("invalid empty {key} \"\""));
            }
        }
    }

    warn_about_fractions(spec.get("overhead"), warnings);
    for container in containers(spec) {
        warn_about_fractions(container.at("resources.limits"), warnings);
        warn_about_fractions(container.at("resources.requests"), warnings);
        warn_about_variables(container.get("env"), warnings);
    }

    warn_about_ports(spec, warnings);
    if spec.get("terminationGracePeriodSeconds").int() < 0 {
        warn(
            warnings,
            spec.get("terminationGracePeriodSeconds"),
            "must be >= 0; a negative value is treated as 1",
        );
    }
    let aliases = spec.get("hostAliases").items().map(|alias| alias.get("ip"));
    spec.at("dnsConfig.nameservers")
        .items()
        .chain(aliases)
        .for_each(|address| ip_warnings(address, warnings));
}

fn warn_about_annotations(all: Cursor, spec: Cursor, warnings: &mut Vec<String>) {
    const SECCOMP: &str = "non-functional in v1.27+; use the \"seccompProfile\" field instead";
    for (key, advice) in DEAD_ANNOTATIONS
        .into_iter()
        .filter(|(key, _)| all.key(key).is_set())
    {
        warn(warnings, all.key(key), advice);
    }
    if all.key(POD_SECCOMP).is_set() && !spec.at("securityContext.seccompProfile").is_set() {
        warn(warnings, all.key(POD_SECCOMP), SECCOMP);
    }

    for container in containers(spec).filter(|_| annotations::has_prefix(all, "container.")) {
        let seccomp = annotations::of_container(all, SECCOMP_PREFIX, container);
        if seccomp.is_set() && !container.at("securityContext.seccompProfile").is_set() {
            warn(warnings, seccomp, SECCOMP);
        }
        let app_armor = annotations::of_container(all, APP_ARMOR_PREFIX, container);
        let has_field = [container, spec]
            .iter()
            .any(|owner| owner.at(APP_ARMOR_FIELD).is_set());
        // A Pod itself has been warned already, by `warn_about_adopted_app_armor`.
        if app_armor.is_set() && !has_field && spec.path() != "spec" {
            warn(warnings, app_armor, APP_ARMOR);
        }
    }
}

/// For a Pod as it was sent: the AppArmor annotations that say more than its fields.
pub(super) fn warn_about_adopted_app_armor(pod: Cursor, warnings: &mut Vec<String>) {
    let all = pod.at("metadata.annotations");
    let spec = pod.get("spec");
    if !annotations::has_prefix(all, APP_ARMOR_PREFIX) || super::is_windows(spec) {
        return;
    }

    for container in containers(spec).filter(|container| !container.at(APP_ARMOR_FIELD).is_set()) {
        let annotation = annotations::of_container(all, APP_ARMOR_PREFIX, container);
        if annotation.is_set()
            && annotations::profile(annotation.str()).as_ref()
                != Some(spec.at(APP_ARMOR_FIELD).value())
        {
            warn(warnings, annotation, APP_ARMOR);
        }
    }
}

fn warn_about_scheduling(spec: Cursor, warnings: &mut Vec<String>) {
    for (key, value) in spec.get("nodeSelector").entries() {
        deprecated_node_label(key)
            .into_iter()
            .for_each(|advice| warn(warnings, value, advice));
    }
    let constraints = spec.get("topologySpreadConstraints").items();
    if !spec.get("affinity").is_set() && constraints.len() == 0 {
        return;
    }

    let nodes = spec.at("affinity.nodeAffinity");
    let preferred = nodes
        .get(PREFERRED)
        .items()
        .map(|weighted| weighted.get("preference"));
    for term in nodes
        .get(REQUIRED)
        .get("nodeSelectorTerms")
        .items()
        .chain(preferred)
    {
        node_term_warnings(term, warnings);
    }

    constraints
        .clone()
        .for_each(|constraint| node_label_warnings(constraint.get("topologyKey"), warnings));
    for selector in constraints
        .chain(pod_terms(spec))
        .map(|term| term.get("labelSelector"))
        .filter(|it| !it.is_set())
    {
        warn(
            warnings,
            selector,
            "a null labelSelector results in matching no pod",
        );
    }
}

fn warn_about_fractions(list: Cursor, warnings: &mut Vec<String>) {
    for name in list
        .keys()
        .filter(|name| matches!(*name, "memory" | "ephemeral-storage"))
    {
        fractional_bytes_warning(list.key(name), warnings);
    }
}

fn warn_about_variables(variables: Cursor, warnings: &mut Vec<String>) {
    let mut seen = HashSet::new();
    for variable in variables
        .items()
        .filter(|variable| !seen.insert(variable.get("name").str()))
    {
        let name = variable.get("name").str();
        let value = variable.get("value").str();
        let earlier = format!("$({name})");
        // Building on the earlier value is the one good reason to repeat a name.
        if value == earlier || !value.contains(&earlier) {
            warn(
                warnings,
                variable,
                format_args!(
                    "hides previous definition of {name:?}, which may be dropped when using apply"
                ),
            );
        }
    }
}

fn warn_about_ports(spec: Cursor, warnings: &mut Vec<String>) {
    let mut by_number = HashMap::new();
    let mut by_name = HashMap::new();
    for port in containers(spec).flat_map(|container| container.get("ports").items()) {
        let host_port = port.get("hostPort");
        let host_ip = port.get("hostIP");
        let name = port.get("name");

        if host_ip.is_set() && !host_port.is_set() {
            warn(warnings, port, "hostIP set without hostPort");
        }

        let number = (port.get("containerPort").int(), port.get("protocol").str());
        if let Some(other) = by_number.insert(number, port)
            && let Some(clash) = port_clash(port, other)
        {
            warn(
                warnings,
                port,
                format_args!("{clash} port definition with {}", other.path()),
            );
        }

        if name.is_set() {
            let first = *by_name.entry(name.str()).or_insert(port);
            if !std::ptr::eq(first.value(), port.value()) {
                let first = first.path();
                warn(
                    warnings,
                    port,
                    format_args!(
                        "duplicate port name {:?} with {first}, which services and probes will use",
                        name.str()
                    ),
                );
            }
        }
    }
}

/// How two ports of one number and protocol get in each other's way, if they do.
fn port_clash(port: Cursor, other: Cursor) -> Option<&'static str> {
    let [host_port, other_port] = [port, other].map(|port| port.get("hostPort"));
    let [host_ip, other_ip] = [port, other].map(|port| port.get("hostIP"));

    if other_port.same(host_port) && other_ip.same(host_ip) {
        Some("duplicate")
    } else if !other_port.is_set() || !host_port.is_set() {
        Some("overlapping")
    } else if other_port.same(host_port) && other_ip.is_set() != host_ip.is_set() {
        Some("dangerously ambiguous")
    } else {
        None
    }
}

/// Two files of one volume clash when they have one path, or one would be a folder of the other.
fn warn_about_overlapping_files(volume: Cursor, warnings: &mut Vec<String>) {
    let owners = volume.at("projected.sources").items().chain([volume]);
    let lists = owners.flat_map(|owner| {
        ["configMap", "secret", "downwardAPI"].map(|field| owner.get(field).get("items"))
    });
    let tokens = volume
        .at("projected.sources")
        .items()
        .map(|source| source.get("serviceAccountToken"));
    let files = lists
        .flat_map(Cursor::items)
        .chain(tokens.filter(|token| token.is_set()));

    let mut paths: Vec<_> = files
        .map(|file| file.get("path"))
        .chain(
            volume
                .at("projected.sources")
                .items()
                .flat_map(super::projection::paths),
        )
        .map(|path| path.str().trim_end_matches('/'))
        .collect();
    paths.sort_unstable_by(|a, b| a.split('/').cmp(b.split('/')));

    let name = volume.get("name").str();
    for (outer, inner) in paths.iter().zip(paths.iter().skip(1)) {
        if inner
            .strip_prefix(outer)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        {
            warnings.push(format!(
                "volume {name:?}: overlapping paths: {outer:?} with {inner:?}"
            ));
        }
    }

    if volume
        .at("projected.sources")
        .items()
        .any(|source| source.len() == 0)
    {
        warnings.push(format!(
            "volume {name:?} (Projected) has no sources provided"
        ));
    }
}
