//! Services through allocation and validation together.

use std::net::IpAddr;

use skiff_value::{Value, json};

use crate::engine::testing::Sample;
use crate::{Allocator, Context, Cursor, Editor};

/// Counts upwards, and holds port 30999 for someone else.
struct Counter(u16);

impl Allocator for Counter {
    fn address(&mut self, ipv6: bool, wanted: Option<IpAddr>) -> Result<IpAddr, String> {
        Ok(wanted.unwrap_or(if ipv6 { "fd00::9" } else { "10.96.0.9" }.parse().unwrap()))
    }

    fn node_port(&mut self, wanted: Option<i64>) -> Result<u16, String> {
        self.0 += 1;
        if wanted == Some(30999) {
            Err("taken".into())
        } else {
            Ok(wanted.map_or(self.0, |port| port as u16))
        }
    }
}

/// Writes each spec in turn on a dual-stack cluster. Gives the last one's allocations, or the fields that were refused.
fn outcome(specs: &[Value]) -> Value {
    let resources = crate::resources(Default::default());
    let resource = resources.iter().find(|it| it.plural == "services").unwrap();
    let mut allocator = Counter(30000);
    let mut stored = None::<Value>;
    let ty = &resource.kind.ty;
    let service_ranges = &["10.96.0.0/16", "fd00::/112"].map(|range| range.parse().unwrap());
    let context = Context {
        service_ranges,
        ..crate::engine::testing::context()
    };
    for spec in specs {
        let mut new =
            json!({"metadata": {"name": "a", "namespace": "b"}, "spec": {"ports": [{"port": 80}]}});
        skiff_merge::merge_patch(&mut new["spec"], spec);
        skiff_schema::canonicalize(&mut new, ty).unwrap();
        resource.kind.apply_defaults(&mut new);
        let old = stored.as_ref().map(|old| Cursor::new(old, ty));
        if let Err(status) = resource.rules.strategy.allocate(
            &mut Editor::new(&mut new, ty),
            old,
            &mut allocator,
            &context,
        ) {
            return status
                .details
                .unwrap()
                .causes
                .into_iter()
                .map(|cause| cause.field)
                .collect();
        }
        if let Err(errors) = resource.rules.admit(
            resource,
            &mut new,
            stored.as_ref(),
            &context,
            &mut Vec::new(),
        ) {
            return errors.into_iter().map(|error| error.path).collect();
        }
        stored = Some(new);
    }
    let spec = &stored.unwrap()["spec"];
    let ports: Value = spec["ports"]
        .as_array()
        .unwrap()
        .iter()
        .map(|port| port["nodePort"].clone())
        .collect();
    json!([spec["clusterIPs"], spec["ipFamilies"], ports])
}

#[test]
fn addresses_and_ports_are_taken_kept_and_dropped() {
    let dual = json!({"ipFamilyPolicy": "RequireDualStack"});
    let node_port = json!({"type": "NodePort"});
    let dns = json!([{"name": "a", "port": 53}, {"name": "b", "port": 53, "protocol": "UDP"}]);
    let cases = [
        (
            vec![json!({"clusterIP": "fd00::7"})],
            json!([["fd00::7"], ["IPv6"], [null]]),
        ),
        (
            vec![json!({"clusterIP": "None"})],
            json!([["None"], ["IPv4", "IPv6"], [null]]),
        ),
        (
            vec![json!({"ipFamilies": ["IPv4", "IPv6"]})],
            json!(["spec.ipFamilyPolicy"]),
        ),
        (
            vec![json!({}), dual.clone()],
            json!([["10.96.0.9", "fd00::9"], ["IPv4", "IPv6"], [null]]),
        ),
        (
            vec![dual, json!({"ipFamilyPolicy": "SingleStack"})],
            json!([["10.96.0.9"], ["IPv4"], [null]]),
        ),
        (
            vec![json!({}), json!({"clusterIP": "10.96.0.8"})],
            json!(["spec.clusterIPs[0]"]),
        ),
        (
            vec![json!({"type": "NodePort", "ports": dns})],
            json!([["10.96.0.9"], ["IPv4"], [30001, 30001]]),
        ),
        (
            vec![node_port.clone(), node_port.clone()],
            json!([["10.96.0.9"], ["IPv4"], [30001]]),
        ),
        (
            vec![json!({"type": "NodePort", "ports": [{"port": 1, "nodePort": 30999}]})],
            json!(["spec.ports[0].nodePort"]),
        ),
        (
            vec![
                node_port.clone(),
                json!({"ports": [{"port": 1, "nodePort": 30001}]}),
            ],
            json!([["10.96.0.9"], ["IPv4"], [null]]),
        ),
        (
            vec![
                node_port,
                json!({"type": "ExternalName", "externalName": "a."}),
            ],
            json!([null, null, [null]]),
        ),
    ];
    for (specs, want) in cases {
        assert_eq!(outcome(&specs), want, "{specs:?}");
    }
}

#[test]
fn fields_must_suit_the_type() {
    let service = json!({"spec": {"ports": [{"port": 80}]}});
    Sample::new("v1 services", service.clone()).check_creates(&[
        (
            json!({"spec": {"ports": [{"port": 80, "nodePort": 30000}]}}),
            &["spec.ports[0].nodePort: Forbidden"],
        ),
        (
            json!({"spec": {"loadBalancerSourceRanges": [" 10.0.0.0/8"]}}),
            &["spec.LoadBalancerSourceRanges: Forbidden"],
        ),
        (
            json!({"spec": {"externalTrafficPolicy": "Local"}}),
            &["spec.externalTrafficPolicy: Invalid"],
        ),
        (
            json!({"spec": {"type": "ExternalName"}}),
            &["spec.externalName: Required"],
        ),
    ]);
    Sample::new("v1 services status", service).check_updates(&[(
        json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}}),
        &["status.loadBalancer.ingress: Forbidden"],
    )]);
}
