//! The rules of networking that depend on the release or on a gate.

use skiff_release::Gate::*;
use skiff_release::Version::*;
use skiff_value::{Value, json};

use crate::engine::testing::Change;

fn service(mut spec: Value) -> Value {
    spec["ports"] = json!([{"port": 80}]);
    json!({"spec": spec})
}

fn backend(name: &str) -> Value {
    json!({"spec": {"defaultBackend": {"service": {"name": name, "port": {"number": 80}}}}})
}

#[test]
fn ambiguous_addresses_are_refused_unless_they_are_stored() {
    let block = json!({"spec": {"ingress": [{"from": [{"ipBlock": {"cidr": "10.0.0.1/8"}}]}]}});
    let slice = json!({"addressType": "IPv4", "endpoints": [{"addresses": ["010.0.0.1"]}]});
    let ranges =
        service(json!({"type": "LoadBalancer", "loadBalancerSourceRanges": [" 10.0.0.1/8"]}));

    for (path, object, cause) in [
        (
            "v1 services",
            service(json!({"externalIPs": ["::ffff:192.0.2.1"]})),
            "spec.externalIPs[0]: Invalid",
        ),
        (
            "v1 services",
            ranges,
            "spec.LoadBalancerSourceRanges[0]: Invalid",
        ),
        (
            "v1 endpoints",
            json!({"subsets": [{"addresses": [{"ip": "010.0.0.1"}]}]}),
            "subsets[0].addresses[0].ip: Invalid",
        ),
        (
            "v1 nodes",
            json!({"spec": {"podCIDR": "10.0.0.1/8"}}),
            "spec.podCIDRs[0]: Invalid",
        ),
        (
            "discovery.k8s.io/v1 endpointslices",
            slice,
            "endpoints[0].addresses[0]: Invalid",
        ),
        (
            "networking.k8s.io/v1 networkpolicies",
            block,
            "spec.ingress[0].from[0].ipBlock.cidr: Invalid",
        ),
    ] {
        Change::create(path, object.clone()).differs_with(StrictIPCIDRValidation, &[], &[cause]);
        Change::update(path, object, json!({})).differs_with(StrictIPCIDRValidation, &[], &[]);
    }
}

#[test]
fn a_service_name_may_start_with_a_digit() {
    const INGRESSES: &str = "networking.k8s.io/v1 ingresses";
    const CAUSE: &str = "spec.defaultBackend.service.name: Invalid";

    let mut numbered = service(json!({}));
    numbered["metadata"]["name"] = "1a".into();
    Change::create("v1 services", numbered).differs_with(
        RelaxedServiceNameValidation,
        &["metadata.name: Invalid"],
        &[],
    );

    Change::create(INGRESSES, backend("1a")).differs_with(
        RelaxedServiceNameValidation,
        &[CAUSE],
        &[],
    );
    Change::update(INGRESSES, backend("1a"), backend("2a")).differs_since(V1_35, &[CAUSE], &[]);
}

#[test]
fn services_get_new_values_and_new_warnings() {
    let create = |spec| Change::create("v1 services", service(spec));

    create(json!({"trafficDistribution": "PreferSameNode"})).differs_with(
        PreferSameTrafficDistribution,
        &["spec.trafficDistribution: NotSupported"],
        &[],
    );
    assert_eq!(
        create(json!({"trafficDistribution": "PreferClose"})).warnings(),
        [0, 1, 1, 1]
    );
    assert_eq!(
        create(json!({"externalIPs": ["192.0.2.1"]})).warnings(),
        [0, 0, 1, 1]
    );
}

#[test]
fn a_range_loses_the_status_that_is_sent_with_it() {
    let range =
        json!({"spec": {"cidrs": ["192.0.2.0/24"]}, "status": {"conditions": [{"type": "Ready"}]}});
    Change::create("networking.k8s.io/v1 servicecidrs", range).stores(
        ServiceCIDRStatusFieldWiping,
        "/status/conditions/0/type",
        ["Ready".into(), Value::Null],
    );
}

#[test]
fn the_default_ingress_class_is_marked() {
    let metadata = json!({"annotations": {"ingressclass.kubernetes.io/is-default-class": "true"}});
    let class = Change::create(
        "networking.k8s.io/v1 ingressclasses",
        json!({"metadata": metadata, "spec": {"controller": "a.b/c"}}),
    );

    assert_eq!(
        [V1_35, V1_36].map(|it| class.cell(it, "Name").unwrap()),
        ["a", "a (default)"]
    );
}
