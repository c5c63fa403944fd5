//! What makes a Service invalid, and what merely earns a warning.

use std::collections::HashSet;

use skiff_meta::names;
use skiff_release::{Gate, Release};

use super::{
    families, has_external_traffic, has_health_check, is_external_name, is_headless,
    is_load_balancer,
};
use crate::Cursor;
use crate::engine::metadata::validate_labels;
use crate::network::endpoints::validate_port;
use crate::network::{changes, formats};

const TOPOLOGY_MODE: &str = "service.kubernetes.io/topology-mode";
const TOPOLOGY_HINTS: &str = "service.kubernetes.io/topology-aware-hints";
const SOURCE_RANGES: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";
const TRAFFIC_POLICIES: &[&str] = &["Cluster", "Local"];

pub(super) fn validate(service: Cursor, old: Option<Cursor>, release: Release) {
    let spec = service.get("spec");
    let annotations = service.at("metadata.annotations");
    let mode = annotations.key(TOPOLOGY_MODE);
    let hints = annotations.key(TOPOLOGY_HINTS);
    if mode.is_set() && hints.is_set() && !mode.same(hints) {
        mode.invalid(format_args!(
            "must match annotations[{TOPOLOGY_HINTS}] when both are specified"
        ));
    }

    spec.get("type")
        .one_of(&["ClusterIP", "ExternalName", "LoadBalancer", "NodePort"]);
    if is_external_name(spec) {
        validate_external_name(spec);
    } else {
        families::validate(spec, old.map(|old| old.get("spec")), release);
    }
    if is_headless(spec) && super::has_node_ports(spec) {
        spec.get("clusterIPs").index(0).invalid(format_args!(
            "may not be set to 'None' for {} services",
            spec.get("type").str()
        ));
    }

    validate_ports(spec);
    validate_labels(spec.get("selector"));

    spec.get("sessionAffinity").one_of(&["ClientIP", "None"]);
    if spec.get("sessionAffinity").str() == "ClientIP" {
        spec.at("sessionAffinityConfig.clientIP.timeoutSeconds")
            .between(1, 24 * 60 * 60);
    }

    let external = spec.get("externalIPs").items();
    let stored = old
        .into_iter()
        .flat_map(|old| old.at("spec.externalIPs").strings());
    formats::check_new(external.clone(), stored, formats::legacy_ip(release));
    for address in external.filter(|address| formats::parse_ip(address.str()).is_some()) {
        address.check(formats::routable_ip);
    }

    validate_load_balancer(service, old, release);
    validate_traffic(spec, release);

    if let Some(old) = old {
        validate_update(spec, old.get("spec"));
    }
}

fn validate_external_name(spec: Cursor) {
    for field in ["clusterIPs", "ipFamilies", "ipFamilyPolicy"]
        .map(|name| spec.get(name))
        .into_iter()
        .filter(|field| field.is_set())
    {
        field.forbidden("may not be set for ExternalName services");
    }

    let name = spec.get("externalName");
    match name.str().strip_suffix('.').unwrap_or(name.str()) {
        "" => name.required(""),
        relative => _ = name.check_text(relative, names::dns_subdomain),
    }
}

fn validate_ports(spec: Cursor) {
    let ports = spec.get("ports");
    if !is_headless(spec) && !is_external_name(spec) {
        ports.require();
    }

    let mut names = HashSet::new();
    let mut numbers = HashSet::new();
    let mut node_ports = HashSet::new();
    for port in ports.items() {
        let protocol = port.get("protocol").str();
        let node_port = port.get("nodePort");

        validate_port(port, ports.len());
        formats::validate_port_reference(port.get("targetPort"));
        if port.get("name").is_set() {
            port.get("name").unique(&mut names);
        }
        if !numbers.insert((protocol, port.get("port").int())) {
            port.duplicate();
        }

        if node_port.is_set() && spec.get("type").str() == "ClusterIP" {
            node_port.forbidden("may not be used when `type` is 'ClusterIP'");
        }
        if node_port.is_set() && !node_ports.insert((protocol, node_port.int())) {
            node_port.duplicate();
        }
    }
}

fn validate_load_balancer(service: Cursor, old: Option<Cursor>, release: Release) {
    let spec = service.get("spec");
    let rule = |range: &str| formats::legacy_cidr(release)(range.trim());

    let ranges = spec
        .get("loadBalancerSourceRanges")
        .placed(spec)
        .child("LoadBalancerSourceRanges");
    let stored = old
        .into_iter()
        .flat_map(|old| old.at("spec.loadBalancerSourceRanges").strings());
    formats::check_new(ranges.items(), stored, rule);

    let annotated = service.at("metadata.annotations").key(SOURCE_RANGES);
    let is_stored =
        old.is_some_and(|old| annotated.same(old.at("metadata.annotations").key(SOURCE_RANGES)));
    if !ranges.is_set() && !is_stored && !annotated.str().trim().is_empty() {
        for range in annotated.str().split(',') {
            annotated.check_text(range, rule);
        }
    }

    let class = spec.get("loadBalancerClass");
    if !is_load_balancer(spec) {
        let fields = [
            if ranges.is_set() { ranges } else { annotated },
            spec.get("allocateLoadBalancerNodePorts"),
            class,
        ];
        fields
            .iter()
            .filter(|field| field.is_set())
            .for_each(|field| field.forbidden("may only be used when `type` is 'LoadBalancer'"));
    } else if class.is_set() {
        class.check(names::qualified_name);
    }
}

fn validate_traffic(spec: Cursor, release: Release) {
    let external = spec.get("externalTrafficPolicy");
    let health_check = spec.get("healthCheckNodePort");
    if has_external_traffic(spec) {
        external.require_one_of(TRAFFIC_POLICIES);
    } else if external.is_set() {
        external.invalid("may only be set for externally-accessible services");
    }

    if has_health_check(spec) {
        _ = health_check.require() && health_check.between(1, 65535);
    } else if health_check.is_set() {
        health_check.invalid(
            "may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'",
        );
    }

    spec.get("internalTrafficPolicy")
        .one_of_if_set(TRAFFIC_POLICIES);

    let distributions: &[_] = if release.on(Gate::PreferSameTrafficDistribution) {
        &["PreferClose", "PreferSameZone", "PreferSameNode"]
    } else {
        &["PreferClose"]
    };
    spec.get("trafficDistribution").one_of_if_set(distributions);
}

fn validate_update(spec: Cursor, old: Cursor) {
    if !is_external_name(spec) && !is_external_name(old) {
        families::validate_update(spec, old);
    }

    let class = spec.get("loadBalancerClass");
    let health_check = spec.get("healthCheckNodePort");
    if is_load_balancer(spec) && is_load_balancer(old) && !class.same(old.get("loadBalancerClass"))
    {
        class.invalid("may not change once set");
    }
    if has_health_check(spec)
        && has_health_check(old)
        && !health_check.same(old.get("healthCheckNodePort"))
    {
        health_check.forbidden("field is immutable");
    }
}

pub(super) fn validate_status(service: Cursor, old: Option<Cursor>, release: Release) {
    let points = service.at("status.loadBalancer.ingress");
    if points.is_set() && !is_load_balancer(service.get("spec")) {
        return points.forbidden("may only be used when `spec.type` is 'LoadBalancer'");
    }

    validate_balancer_addresses(service, old, release);
    for point in points.items() {
        if point.get("ip").is_set() {
            point.get("ipMode").one_of(&["Proxy", "VIP"]);
        } else if point.get("ipMode").is_set() {
            point
                .get("ipMode")
                .forbidden("may not be specified when `ip` is not set");
        }
    }
}

/// For the status of a Service or an Ingress.
pub(crate) fn validate_balancer_addresses(new: Cursor, old: Option<Cursor>, release: Release) {
    fn addresses(object: Cursor) -> impl Iterator<Item = Cursor> {
        let points = object.at("status.loadBalancer.ingress").items();
        points.filter_map(|point| point.get("ip").if_set())
    }

    let stored = old.into_iter().flat_map(addresses).map(Cursor::str);
    formats::check_new(addresses(new), stored, formats::legacy_ip(release));

    for point in new.at("status.loadBalancer.ingress").items() {
        point.get("hostname").check_if_given(formats::host_name);
    }
}

pub(super) fn warnings(service: Cursor, release: Release, warnings: &mut Vec<String>) {
    let spec = service.get("spec");
    if service
        .at("metadata.annotations")
        .key(TOPOLOGY_HINTS)
        .is_set()
    {
        warnings.push(format!(
            "annotation {TOPOLOGY_HINTS} is deprecated, please use {TOPOLOGY_MODE} instead"
        ));
    }

    let addresses = spec
        .get("clusterIPs")
        .items()
        .chain(spec.get("externalIPs").items())
        .chain([spec.get("loadBalancerIP")]);
    addresses.for_each(|address| formats::ip_warnings(address, warnings));
    spec.get("loadBalancerSourceRanges")
        .items()
        .for_each(|range| formats::cidr_warnings(range, warnings));

    let uses_external =
        spec.get("externalIPs").is_set() && !is_headless(spec) && !is_external_name(spec);
    if uses_external && release.has(changes::EXTERNAL_IPS_DEPRECATED) {
        warnings.push(
            "spec.externalIPs is deprecated and may no longer be implemented in some clusters"
                .into(),
        );
    }
    if spec.get("trafficDistribution").str() == "PreferClose"
        && release.has(changes::PREFER_CLOSE_DEPRECATED)
    {
        warnings.push(
            r#"spec.trafficDistribution: "PreferClose" is deprecated; use "PreferSameZone""#.into(),
        );
    }

    let ignored = [
        ("loadBalancerIP", is_headless(spec), "for headless services"),
        ("externalIPs", is_headless(spec), "for headless services"),
        (
            "sessionAffinity",
            is_headless(spec) && spec.get("sessionAffinity").str() != "None",
            "for headless services",
        ),
        (
            "externalIPs",
            is_external_name(spec),
            r#"when spec.type is "ExternalName""#,
        ),
        (
            "externalName",
            !is_external_name(spec),
            r#"when spec.type is not "ExternalName""#,
        ),
    ];

    for (field, _, when) in ignored
        .into_iter()
        .filter(|(field, applies, _)| *applies && spec.get(field).is_set())
    {
        // Kubernetes spells this one so.
        let field = if field == "sessionAffinity" {
            "SessionAffinity"
        } else {
            field
        };
        warnings.push(format!("spec.{field} is ignored {when}"));
    }
}
