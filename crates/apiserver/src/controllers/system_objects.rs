//! The objects that a new cluster has.

use std::net::SocketAddr;

use ipnet::IpNet;
use skiff_auth::FrontProxyConfig;
use skiff_meta::time;
use skiff_release::Release;
use skiff_value::{Map, Value, json};

use super::ensure::SystemObject;
use crate::allocation::nth_address;
use crate::registry::{GroupVersion, Registry};

/// On an APIService, the label that says when the server keeps it up.
pub(super) const AUTOMANAGED: &str = "kube-aggregator.kubernetes.io/automanaged";

/// What those objects say about this server.
pub(super) struct Settings {
    pub(super) advertised: SocketAddr,
    pub(super) service_ranges: Vec<IpNet>,
    pub(super) client_ca_pem: Option<Vec<u8>>,
    pub(super) front_proxy: Option<FrontProxyConfig>,
    pub(super) fill_aggregated_roles: bool,
}

/// What is put back within a minute if it goes missing.
pub(super) fn essential(settings: &Settings, registry: &Registry) -> Vec<SystemObject> {
    let namespaces = ["default", "kube-system", "kube-public", "kube-node-lease"];
    let mut objects: Vec<_> = namespaces
        .map(|name| {
            SystemObject::once(
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
            )
        })
        .into();

    let config_map = |name: &str, data: Value| {
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": name, "namespace": "kube-system"},
            "data": data,
        })
    };

    objects.push(SystemObject::once(config_map(
        "kube-apiserver-legacy-service-account-token-tracking",
        json!({"since": time::now().get(..10)}),
    )));
    let trust = Some(extension_trust(
        settings.client_ca_pem.as_deref(),
        settings.front_proxy.as_ref(),
    ))
    .filter(|data| !data.is_empty());

    objects.extend(trust.map(|data| {
        SystemObject::enforced(config_map(
            "extension-apiserver-authentication",
            data.into(),
        ))
    }));

    objects.extend(services(settings));
    objects.extend(local_api_services(registry));
    objects.extend(priority_classes());
    objects.extend(
        skiff_kinds::default_flow_control()
            .into_iter()
            .map(SystemObject::once),
    );
    objects
}

/// Tells extension servers whom to believe.
fn extension_trust(client_ca_pem: Option<&[u8]>, proxy: Option<&FrontProxyConfig>) -> Map {
    let mut data = Map::new();
    let authorities = [
        ("client-ca-file", client_ca_pem),
        (
            "requestheader-client-ca-file",
            proxy.map(|proxy| &*proxy.ca_pem),
        ),
    ];

    data.extend(
        authorities
            .into_iter()
            .filter_map(|(key, pem)| Some((key.into(), String::from_utf8_lossy(pem?).into()))),
    );

    if let Some(proxy) = proxy {
        let lists = [
            ("allowed-names", &proxy.allowed_names),
            ("username-headers", &proxy.username_headers),
            ("group-headers", &proxy.group_headers),
            ("extra-headers-prefix", &proxy.extra_prefixes),
        ];

        let lists = lists.into_iter().chain(
            [("uid-headers", &proxy.uid_headers)]
                .into_iter()
                .filter(|list| !list.1.is_empty()),
        );
        data.extend(lists.map(|(key, list)| {
            (
                format!("requestheader-{key}").into(),
                json!(list).to_string().into(),
            )
        }));
    }
    data
}

/// The default roles and bindings. Stored ones gain what they lack, unless they opt out as in Kubernetes.
pub(super) fn rbac_policy(settings: &Settings, release: Release) -> Vec<SystemObject> {
    let desired = |mut object: Value| {
        if object.get("aggregationRule").is_some() && !settings.fill_aggregated_roles {
            object["rules"] = Value::Null;
        }
        SystemObject {
            object,
            refresh: reconcile_rbac,
        }
    };

    skiff_auth::bootstrap_policy(release)
        .into_iter()
        .map(desired)
        .collect()
}

fn reconcile_rbac(stored: &mut Value, wanted: &Value) {
    if stored["metadata"]["annotations"]["rbac.authorization.kubernetes.io/autoupdate"] == "false" {
        return;
    }

    // The rules of an aggregated role are the controller's: it would take out again whatever was added here.
    if let Some(rule) = wanted.get("aggregationRule") {
        if stored["aggregationRule"].is_null() {
            stored["aggregationRule"] = rule.clone();
        }
        return;
    }

    if wanted["kind"] == "ClusterRole" && wanted["metadata"]["name"] == "skiff:kubelet" {
        withdraw_real_node_rights(stored);
    }

    for (list, items) in ["rules", "subjects"]
        .into_iter()
        .filter_map(|list| Some((list, wanted[list].as_array()?)))
    {
        let mut present = stored[list].as_array().cloned().unwrap_or_default();
        let missing: Vec<_> = items
            .iter()
            .filter(|item| !present.contains(item))
            .cloned()
            .collect();
        present.extend(missing);
        stored[list] = present.into();
    }
}

/// skiff 0.1.0 gave the simulating kubelet what real containers need, for every pod, and stores still hold that role.
fn withdraw_real_node_rights(role: &mut Value) {
    const WITHDRAWN: [&str; 4] = [
        "secrets",
        "serviceaccounts/token",
        "persistentvolumes",
        "services",
    ];

    let mut rules = role["rules"].as_array().cloned().unwrap_or_default();
    rules.retain_mut(|rule| {
        let Some(mut resources) = rule["resources"].as_array().cloned() else {
            return true;
        };
        resources.retain(|resource| !WITHDRAWN.iter().any(|withdrawn| *resource == *withdrawn));
        let grants_something = !resources.is_empty();
        rule["resources"] = resources.into();
        grants_something
    });
    role["rules"] = rules.into();
}

fn true_condition(kind: &str, reason: &str, message: &str) -> Value {
    json!({
        "conditions": [{"type": kind, "status": "True", "lastTransitionTime": time::now(), "reason": reason, "message": message}],
    })
}

fn services(settings: &Settings) -> [SystemObject; 2] {
    let ranges = json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "ServiceCIDR",
        "metadata": {"name": "kubernetes"},
        "spec": {
            "cidrs": settings.service_ranges.iter().map(|range| range.trunc().to_string()).collect::<Value>(),
        },
        "status": true_condition("Ready", "", "Kubernetes default Service CIDR is ready"),
    });

    let service = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {
            "name": "kubernetes",
            "namespace": "default",
            "labels": {"component": "apiserver", "provider": "kubernetes"},
        },
        "spec": {
            "clusterIP": settings.service_ranges.first().map(|range| nth_address(range, 1)),
            "ports": [{"name": "https", "port": 443, "targetPort": settings.advertised.port()}],
        },
    });
    [SystemObject::once(ranges), SystemObject::once(service)]
}

/// The `kubernetes` Service follows the port of the apiserver that started last.
pub(super) fn service_port(settings: &Settings) -> SystemObject {
    let [_, service] = services(settings);
    SystemObject {
        refresh: |stored, wanted| stored["spec"]["ports"] = wanted["spec"]["ports"].clone(),
        ..service
    }
}

fn local_api_services(registry: &Registry) -> impl Iterator<Item = SystemObject> {
    let known = registry.group_versions().iter();
    known
        .filter(|known| known.group != "apiregistration.k8s.io")
        .map(|GroupVersion { group, version, priorities }| {
            SystemObject::once(json!({
                "apiVersion": "apiregistration.k8s.io/v1",
                "kind": "APIService",
                "metadata": {
                    "name": format!("{version}.{group}"),
                    "labels": {AUTOMANAGED: "onstart"},
                },
                "spec": {
                    "group": group,
                    "version": version,
                    "groupPriorityMinimum": priorities.0,
                    "versionPriority": priorities.1,
                },
                "status": true_condition("Available", "Local", "Served by this apiserver itself"),
            }))
        })
}

fn priority_classes() -> [SystemObject; 2] {
    let classes = [
        (
            "system-cluster-critical",
            2_000_000_000,
            "For pods that the cluster needs, on any node.",
        ),
        (
            "system-node-critical",
            2_000_001_000,
            "For pods that their node needs.",
        ),
    ];

    classes.map(|(name, value, description)| {
        SystemObject::once(json!({
            "apiVersion": "scheduling.k8s.io/v1",
            "kind": "PriorityClass",
            "metadata": {"name": name},
            "value": value,
            "description": description,
        }))
    })
}
