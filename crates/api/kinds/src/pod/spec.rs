//! Validates a pod spec, in a Pod or in a template.

use std::collections::HashSet;

use skiff_meta::names;
use skiff_release::Release;

use super::common::{Allowances, PodContext};
use super::{
    annotations, container, operating_system, pod_level, resources, scheduling, security, volume,
};
use crate::engine::metadata::{validate_annotations, validate_labels};
use crate::network::formats;
use crate::{Context, Cursor};

/// A `PodTemplateSpec`.
pub(crate) fn validate_template(template: Cursor, old: Option<Cursor>, context: &Context) {
    let metadata = template.get("metadata").placed(template);
    let spec = template.get("spec");
    validate_labels(metadata.get("labels"));
    validate_annotations(metadata.get("annotations"));
    annotations::validate(metadata.get("annotations"), spec, old, context.release);
    annotations::validate_profiles_agree(metadata.get("annotations"), spec);
    validate(spec, old.map(|old| old.get("spec")), None, context);

    if spec.get("ephemeralContainers").is_set() {
        spec.get("ephemeralContainers")
            .forbidden("ephemeral containers not allowed in pod template");
    }
}

/// `pod` is the metadata of the Pod, if the spec is not in a template.
pub(super) fn validate(spec: Cursor, old: Option<Cursor>, pod: Option<Cursor>, context: &Context) {
    // A stored spec has passed these checks, under laxer rules if an older release wrote it. Only two things can have
    // spoilt it since: the server's flag, and a binding, which may take any name for a node.
    if context.allow_privileged && old.is_some_and(|old| old.value() == spec.value()) {
        return scheduling::validate_node_name(spec);
    }

    let allowances = Allowances {
        release: context.release,
        old_spec: old,
    };
    let name = pod.map(|pod| pod.get("name").str());
    let pod_context = PodContext {
        spec,
        allowances,
        volumes: volume::validate(spec.get("volumes"), name, allowances),
        all_volumes: Default::default(),
        claims: validate_claims(spec.get("resourceClaims"), pod),
        allow_privileged: context.allow_privileged,
    };

    container::validate_all(&pod_context);
    pod_level::validate(spec, &pod_context.claims);
    resources::validate_overhead(spec.get("overhead"));
    security::validate_pod(spec, allowances);
    operating_system::validate(spec, context);
    scheduling::validate(spec, allowances);
    validate_network(spec, pod.is_some(), context.release);
    validate_hostname_override(spec);
    validate_dns(spec, context.release);

    spec.get("restartPolicy")
        .require_one_of(&["Always", "OnFailure", "Never"]);
    spec.get("serviceAccountName")
        .check_if_given(names::dns_subdomain);
    if spec.get("runtimeClassName").is_set() {
        spec.get("runtimeClassName").check(names::dns_subdomain);
    }
    if spec.get("activeDeadlineSeconds").is_set() {
        spec.get("activeDeadlineSeconds")
            .between(1, i32::MAX.into());
    }
    for gate in spec.get("readinessGates").items() {
        gate.get("conditionType").check(names::qualified_name);
    }
}

/// Returns the names that containers may refer to.
fn validate_claims<'a>(claims: Cursor<'a>, pod: Option<Cursor>) -> HashSet<&'a str> {
    if claims.is_set()
        && pod.is_some_and(|pod| {
            pod.get("annotations")
                .key(annotations::MIRROR_POD_ANNOTATION)
                .is_set()
        })
    {
        claims
            .rooted("[]")
            .forbidden("static pods do not support resource claims");
    }
    let mut seen = HashSet::new();
    for claim in claims.items() {
        let name = claim.get("name");
        if name.require() && name.unique(&mut seen) {
            name.check(names::dns_label);
        }

        let sources = [
            claim.get("resourceClaimName"),
            claim.get("resourceClaimTemplateName"),
        ];
        if sources.iter().filter(|source| source.is_set()).count() != 1 {
            claim.invalid(
                "must specify exactly one of: `resourceClaimName`, `resourceClaimTemplateName`",
            );
        }
        sources
            .iter()
            .filter(|source| source.is_set())
            .for_each(|source| _ = source.check(names::dns_subdomain));
    }
    seen
}

fn validate_network(spec: Cursor, is_pod: bool, release: Release) {
    spec.get("hostname").check_if_given(names::dns_label);
    spec.get("subdomain").check_if_given(names::dns_label);
    for alias in spec.get("hostAliases").items() {
        alias.get("ip").check(formats::legacy_ip(release));
        alias
            .get("hostnames")
            .items()
            .for_each(|name| _ = name.check(names::dns_subdomain));
    }

    if spec.get("hostNetwork").bool() {
        for port in spec
            .get("containers")
            .items()
            .flat_map(|container| container.get("ports").items())
        {
            let host_port = port.get("hostPort");
            // A template's host ports are filled in only when a Pod is made from it.
            if (is_pod || host_port.is_set()) && host_port.int() != port.get("containerPort").int()
            {
                host_port.invalid("must match `containerPort` when `hostNetwork` is true");
            }
        }
    }
}

fn validate_hostname_override(spec: Cursor) {
    let Some(name) = spec.get("hostnameOverride").if_set() else {
        return;
    };

    name.at_most(64);
    name.check(names::dns_subdomain);

    for rival in ["setHostnameAsFQDN", "hostNetwork"] {
        if spec.get(rival).bool() {
            name.forbidden(format_args!("may not be specified when {rival} is true"));
        }
    }
}

fn validate_dns(spec: Cursor, release: Release) {
    let policy = spec.get("dnsPolicy");
    let config = spec.get("dnsConfig");
    policy.require_one_of(&["ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"]);
    if !config.is_set() {
        if policy.str() == "None" {
            config.required("must provide `dnsConfig` when `dnsPolicy` is None");
        }
        return;
    }

    let servers = config.get("nameservers");
    let searches = config.get("searches");
    if policy.str() == "None" && !servers.is_set() {
        return servers
            .required("must provide at least one DNS nameserver when `dnsPolicy` is None");
    }
    if servers.len() > 3 {
        servers.invalid("must not have more than 3 nameservers");
    }
    servers
        .items()
        .for_each(|server| _ = server.check(formats::legacy_ip(release)));

    if searches.len() > 32 {
        searches.invalid("must not have more than 32 search paths");
    }
    if searches
        .strings()
        .map(|search| search.len() + 1)
        .sum::<usize>()
        > 2049
    {
        searches.invalid(
            "must not have more than 2048 characters (including spaces) in the search list",
        );
    }

    for search in searches.items().filter(|search| search.str() != ".") {
        search.check(|domain| search_domain(domain.strip_suffix('.').unwrap_or(domain)));
    }
    config
        .get("options")
        .items()
        .for_each(|option| _ = option.get("name").placed(option).require());
}

/// A subdomain whose labels may also hold underscores, one of them first.
fn search_domain(domain: &str) -> names::Flaws {
    let plain = domain
        .split('.')
        .map(|label| match label.strip_prefix('_') {
            Some(rest) if rest.starts_with(|c: char| c.is_ascii_alphanumeric()) => {
                format!("a{rest}")
            }
            _ => label.to_owned(),
        });
    names::dns_subdomain(&plain.collect::<Vec<_>>().join(".").replace('_', "-"))
}
