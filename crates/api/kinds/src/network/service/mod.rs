//! Service: its defaults, what each type needs, and its table.

mod allocation;
mod families;
#[cfg(test)]
mod tests;
mod validation;

use std::collections::{BTreeSet, HashSet};

use skiff_meta::{Status, names};
use skiff_release::{Gate, Release};

pub(super) use self::validation::validate_balancer_addresses;
use super::changes;
use super::formats;
use crate::engine::column::{self, join, or};
use crate::engine::defaults::Defaulter;
use crate::engine::strategy::ValidateIn;
use crate::{
    Allocation, Allocator, Column, Context, Cursor, Editor, Property, Resource, Strategy,
    Subresource,
};

pub(super) const DEFAULTS: &[Defaulter] = &[
    Defaulter::Rule("core.v1.Service", default_ip_modes),
    Defaulter::Value("core.v1.ServiceSpec", "type", r#""ClusterIP""#),
    Defaulter::Value("core.v1.ServiceSpec", "sessionAffinity", r#""None""#),
    Defaulter::Rule("core.v1.ServiceSpec", default_spec),
    Defaulter::Rule("core.v1.ServicePort", |port| {
        if port.at("targetPort").is_zero() {
            let number = port.at("port").int();
            port.set("targetPort", number);
        }
    }),
];

pub(super) fn resource(release: Release) -> Resource {
    let name_rule = if release.on(Gate::RelaxedServiceNameValidation) {
        names::dns_label
    } else {
        names::dns_1035_label
    };

    Resource::new("v1", "Service", "services", Service)
        .short_names(&["svc"])
        .categories(&["all"])
        .stored_under("services/specs")
        .named_by(name_rule)
        .deleted_with_it(
            release
                .has(changes::ENDPOINTS_GO_WITH_SERVICE)
                .then_some("endpoints"),
        )
        .properties(&[
            Property::Allocates,
            Property::CreateOnUpdate,
            Property::ReturnsDeleted,
            Property::NameUncheckedOnUpdate,
        ])
        .status(ValidateIn(validation::validate_status), &["spec"])
        .with(Subresource::proxy("ServiceProxyOptions"))
        .selectable(&["spec.clusterIP", "spec.type"])
        .columns([
            Column::name(),
            Column::text("Type", "How it is exposed.", "spec.type", ""),
            Column::text(
                "Cluster-IP",
                "Its address inside the cluster.",
                "spec.clusterIP",
                "<none>",
            ),
            Column::new(
                "External-IP",
                "Its addresses outside the cluster.",
                external_addresses,
            ),
            Column::new("Port(s)", "Its ports, with their node ports.", ports),
            Column::age(),
            Column::new("Selector", "The labels of its pods.", |service| {
                column::labels(service.at("spec.selector"))
            })
            .wide(),
        ])
}

fn is_external_name(spec: Cursor) -> bool {
    spec.get("type").str() == "ExternalName"
}

fn is_load_balancer(spec: Cursor) -> bool {
    spec.get("type").str() == "LoadBalancer"
}

fn is_headless(spec: Cursor) -> bool {
    spec.get("clusterIPs").strings().eq(["None"])
}

fn has_node_ports(spec: Cursor) -> bool {
    matches!(spec.get("type").str(), "NodePort" | "LoadBalancer")
}

fn has_cluster_traffic(spec: Cursor) -> bool {
    has_node_ports(spec) || spec.get("type").str() == "ClusterIP"
}

fn has_external_traffic(spec: Cursor) -> bool {
    has_node_ports(spec) || has_cluster_traffic(spec) && spec.get("externalIPs").is_set()
}

fn has_health_check(spec: Cursor) -> bool {
    is_load_balancer(spec) && spec.get("externalTrafficPolicy").str() == "Local"
}

fn node_ports(spec: Cursor) -> HashSet<i64> {
    spec.get("ports")
        .items()
        .filter_map(|port| port.get("nodePort").opt_int())
        .collect()
}

fn default_spec(spec: &mut Editor) {
    match spec.at("sessionAffinity").str() {
        "None" => spec.clear("sessionAffinityConfig"),
        "ClientIP" => spec.default("sessionAffinityConfig.clientIP.timeoutSeconds", 3 * 60 * 60),
        _ => {}
    }
    if has_external_traffic(spec.view()) {
        spec.default("externalTrafficPolicy", "Cluster");
    }
    if has_cluster_traffic(spec.view()) {
        spec.default("internalTrafficPolicy", "Cluster");
    }
    if is_load_balancer(spec.view()) {
        spec.default("allocateLoadBalancerNodePorts", true);
    }
}

fn default_ip_modes(service: &mut Editor) {
    if is_load_balancer(service.at("spec")) {
        let points = service.items("status.loadBalancer.ingress");
        points
            .filter(|point| point.at("ip").is_set())
            .for_each(|mut point| point.default("ipMode", "VIP"));
    }
}

/// Whether a spec is of a type that uses some field.
type Uses = fn(Cursor) -> bool;

/// Fields that go by themselves when the new type has no use for them, unless the same update changes them.
const TYPE_DEPENDENT: [(&str, Uses); 7] = [
    ("clusterIPs", |spec| !is_external_name(spec)),
    ("ipFamilies", |spec| !is_external_name(spec)),
    ("ipFamilyPolicy", |spec| !is_external_name(spec)),
    ("healthCheckNodePort", has_health_check),
    ("allocateLoadBalancerNodePorts", is_load_balancer),
    ("loadBalancerClass", is_load_balancer),
    ("externalTrafficPolicy", has_external_traffic),
];

struct Service;

impl Strategy for Service {
    fn allocate(
        &self,
        new: &mut Editor,
        old: Option<Cursor>,
        allocator: &mut dyn Allocator,
        context: &Context,
    ) -> Result<(), Status> {
        allocation::allocate(new, old, allocator, context)
    }

    fn holdings(&self, service: Cursor) -> Vec<Allocation> {
        let spec = service.get("spec");
        let addresses = spec
            .get("clusterIPs")
            .strings()
            .filter_map(formats::parse_ip)
            .map(Allocation::Address);
        let ports = node_ports(spec)
            .into_iter()
            .chain(spec.get("healthCheckNodePort").opt_int());
        addresses
            .chain(
                ports
                    .filter_map(|port| port.try_into().ok())
                    .map(Allocation::NodePort),
            )
            .collect()
    }

    fn prepare_update(&self, new: &mut Editor, old: Cursor, _: &Context) {
        if !is_load_balancer(new.at("spec")) {
            new.clear("status.loadBalancer");
        }

        let old = old.get("spec");
        let mut spec = new.ensure("spec");
        for (field, uses) in TYPE_DEPENDENT {
            if uses(old) && !uses(spec.view()) && spec.at(field).same(old.get(field)) {
                spec.clear(field);
                if field == "clusterIPs" {
                    spec.clear("clusterIP");
                }
            }
        }

        if has_node_ports(old)
            && !has_node_ports(spec.view())
            && node_ports(spec.view()).is_subset(&node_ports(old))
        {
            spec.items("ports")
                .for_each(|mut port| port.clear("nodePort"));
        }
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        validation::validate(new, old, context.release);
    }

    fn warnings(
        &self,
        new: Cursor,
        _: Option<Cursor>,
        context: &Context,
        warnings: &mut Vec<String>,
    ) {
        validation::warnings(new, context.release, warnings);
    }

    fn finish(&self, new: &mut Editor) {
        if is_external_name(new.at("spec")) {
            new.clear("spec.internalTrafficPolicy");
        }
    }
}

/// The distinct addresses or names of a load balancer, in order.
pub(super) fn balancer_addresses(object: Cursor<'_>) -> BTreeSet<&str> {
    let points = object.at("status.loadBalancer.ingress").items();
    points
        .filter_map(|point| {
            point
                .get("ip")
                .opt_str()
                .or(point.get("hostname").opt_str())
        })
        .collect()
}

fn external_addresses(service: Cursor) -> String {
    let given = service.at("spec.externalIPs").strings();
    match service.at("spec.type").str() {
        "ExternalName" => service.at("spec.externalName").str().into(),
        "LoadBalancer" => or(
            join(balancer_addresses(service).into_iter().chain(given), ","),
            "<pending>",
        ),
        _ => or(join(given, ","), "<none>"),
    }
}

fn ports(service: Cursor) -> String {
    let shown = |port: Cursor| {
        let node_port = port
            .get("nodePort")
            .opt_int()
            .map(|number| format!(":{number}"))
            .unwrap_or_default();
        format!(
            "{}{node_port}/{}",
            port.get("port").int(),
            port.get("protocol").str()
        )
    };
    or(
        join(service.at("spec.ports").items().map(shown), ","),
        "<none>",
    )
}
