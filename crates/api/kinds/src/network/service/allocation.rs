//! Gives a Service its cluster IPs and node ports, and carries them over an update that leaves them out.

use std::collections::{HashMap, HashSet};

use skiff_meta::{GroupResource, Status};
use skiff_schema::Report;
use skiff_value::Value;

use super::{
    families, has_health_check, has_node_ports, is_external_name, is_headless, is_load_balancer,
    node_ports,
};
use crate::network::formats;
use crate::{Allocator, Context, Cursor, Editor};

pub(super) fn allocate(
    service: &mut Editor,
    old: Option<Cursor>,
    allocator: &mut dyn Allocator,
    context: &Context,
) -> Result<(), Status> {
    let name = service.at("metadata.name").str().to_owned();
    let old = old.map(|old| old.get("spec"));
    let mut spec = service.ensure("spec");
    if let Some(old) = old {
        carry_over(&mut spec, old);
    }
    align_cluster_ips(&mut spec, old);

    let mut allocate = || {
        if !is_external_name(spec.view()) {
            families::complete(&mut spec, old, context)?;
            take_addresses(&mut spec, old, allocator)?;
        }
        take_node_ports(&mut spec, old, allocator)
    };

    allocate().map_err(|error| match error {
        AllocationError::Invalid(report) => {
            Status::invalid(GroupResource("", "Service"), &name, &report.into_findings())
        }
        AllocationError::Unavailable(why) => Status::internal(why),
    })
}

/// Why a Service gets nothing.
pub(super) enum AllocationError {
    Invalid(Report),
    Unavailable(String),
}

/// Refuses the Service if `checks` find anything in its spec.
pub(super) fn refuse_if_invalid(
    spec: &Editor,
    checks: impl FnOnce(Cursor),
) -> Result<(), AllocationError> {
    let report = Report::default();
    let spec = Cursor::reporting(
        spec.view().value(),
        crate::builtin("core.v1.ServiceSpec"),
        &report,
    )
    .child("spec");
    if spec.passes(|| checks(spec)) {
        Ok(())
    } else {
        Err(AllocationError::Invalid(report))
    }
}

fn fills_node_ports(spec: Cursor) -> bool {
    has_node_ports(spec)
        && (!is_load_balancer(spec) || spec.get("allocateLoadBalancerNodePorts").bool())
}

fn carry_over(spec: &mut Editor, old: Cursor) {
    let mut keep = |field, uses: fn(Cursor) -> bool| {
        if uses(old) && uses(spec.view()) && !spec.at(field).is_set() {
            spec.copy(field, old);
        }
    };
    keep("clusterIP", |spec| !is_external_name(spec));
    keep("clusterIPs", |spec| !is_external_name(spec));
    keep("healthCheckNodePort", has_health_check);

    if fills_node_ports(old) && fills_node_ports(spec.view()) {
        let named = node_ports(spec.view());
        let before: HashMap<_, _> = old
            .get("ports")
            .items()
            .map(|port| (port.get("name").str(), port.get("nodePort").int()))
            .collect();
        for mut port in spec.items("ports") {
            if let Some(number) = before
                .get(port.at("name").str())
                .filter(|number| !named.contains(number))
            {
                port.default("nodePort", *number);
            }
        }
    }
}

/// Clients that know only `clusterIP` leave the list out, or as it was.
fn align_cluster_ips(spec: &mut Editor, old: Option<Cursor>) {
    let single = spec.at("clusterIP");
    let list = spec.at("clusterIPs");
    let wanted = match old {
        Some(old) if single.same(old.get("clusterIP")) && !list.is_set() => {
            old.get("clusterIPs").value().clone()
        }
        Some(old) if single.same(old.get("clusterIP")) || !list.same(old.get("clusterIPs")) => {
            return;
        }
        None if list.is_set() => return,
        _ => single.opt_str().into_iter().collect(),
    };
    spec.set("clusterIPs", wanted);
}

/// One address for each family that had none.
fn take_addresses(
    spec: &mut Editor,
    old: Option<Cursor>,
    allocator: &mut dyn Allocator,
) -> Result<(), AllocationError> {
    if is_headless(spec.view()) || old.is_some_and(is_headless) {
        return Ok(());
    }

    let held = old.map_or(0, |old| old.get("ipFamilies").len());
    for index in held..spec.at("ipFamilies").len() {
        let wanted = formats::parse_ip(spec.at("clusterIPs").index(index).str());
        match (
            allocator.address(spec.at("ipFamilies").index(index).str() == "IPv6", wanted),
            wanted,
        ) {
            (Ok(address), None) => spec.push("clusterIPs", address.to_string()),
            (Ok(_), Some(_)) => {}
            (Err(why), None) => {
                return Err(AllocationError::Unavailable(format!(
                    "failed to allocate a serviceIP: {why}"
                )));
            }
            (Err(why), Some(wanted)) => {
                refuse_if_invalid(spec, |spec| {
                    spec.get("clusterIPs")
                        .invalid(format_args!("failed to allocate IP {wanted}: {why}"))
                })?;
            }
        }
    }

    let primary = spec.at("clusterIPs").index(0).value().clone();
    spec.default("clusterIP", primary);
    Ok(())
}

fn take_node_ports(
    spec: &mut Editor,
    old: Option<Cursor>,
    allocator: &mut dyn Allocator,
) -> Result<(), AllocationError> {
    if has_node_ports(spec.view()) {
        let numbers = choose_node_ports(spec, old, allocator)?;
        spec.items("ports")
            .zip(numbers)
            .for_each(|(mut port, number)| port.set("nodePort", number));
    }

    if has_health_check(spec.view()) && !old.is_some_and(has_health_check) {
        let number = allocator.node_port(spec.at("healthCheckNodePort").opt_int());
        let failed = |why| {
            AllocationError::Unavailable(format!(
                "failed to allocate a health check node port: {why}"
            ))
        };
        spec.set("healthCheckNodePort", number.map_err(failed)?);
    }
    Ok(())
}

/// On a create, ports of one number share a node port unless they name their own. On an update, any may share.
fn choose_node_ports(
    spec: &Editor,
    old: Option<Cursor>,
    allocator: &mut dyn Allocator,
) -> Result<Vec<Value>, AllocationError> {
    let ports = spec
        .at("ports")
        .items()
        .map(|port| (port.get("port").int(), port.get("nodePort").opt_int()));
    let mut shared: HashMap<_, _> = ports
        .clone()
        .rev()
        .filter_map(|(port, named)| Some((port, named?)))
        .collect();

    let mut held: HashSet<_> = old
        .into_iter()
        .flat_map(node_ports)
        .map(|number| (None, number))
        .collect();

    let mut numbers = Vec::new();
    for (index, (port, named)) in ports.enumerate() {
        if named.is_none() && !fills_node_ports(spec.view()) {
            numbers.push(Value::Null);
            continue;
        }

        let group = old.is_none().then_some(port);
        let number = match named.or_else(|| shared.get(&group?).copied()) {
            Some(number) if !held.insert((group, number)) => number,
            Some(number) => {
                if let Err(why) = allocator.node_port(Some(number)) {
                    refuse_if_invalid(spec, |spec| {
                        spec.get("ports")
                            .index(index)
                            .get("nodePort")
                            .invalid_as(number, why)
                    })?;
                }
                number
            }
            None => {
                let failed = |why| {
                    AllocationError::Unavailable(format!("failed to allocate a nodePort: {why}"))
                };
                let number = allocator.node_port(None).map_err(failed)?.into();
                shared.insert(port, number);
                held.insert((group, number));
                number
            }
        };

        numbers.push(number.into());
    }
    Ok(numbers)
}
