//! What one object uses, and which quota scopes it falls in.

use skiff_meta::{GroupResource, Quantity};
use skiff_value::Value;

use super::names::{
    BARE_COUNTS, CLAIMS, DEVICE_CLAIMS, OF_DEVICE_CLASS, OF_STORAGE_CLASS, PODS, SERVICES,
};
use super::{Amounts, items, non_empty, pod, quantity};
use crate::requests::Comparison;

/// A request for all devices is charged the most that one claim can get.
const MAX_DEVICES: i64 = 32;

/// All that quotas need to know of one object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    /// What it uses. [`Accounting`](super::Accounting) says how much of that a release counts.
    pub(crate) usage: Amounts,
    /// What a pod uses by [`Comparison::ByTotal`]. Only one that is being resized has it.
    pub(super) usage_by_total: Amounts,
    /// Each scope that applies to its kind, with the object's values for it. A scope without
    /// classes is listed only if the object is in it.
    scopes: Vec<(&'static str, Vec<String>)>,
    /// Of a pod that requests extended resources, and of the claim that a scheduler makes for those.
    pub(super) pairing: Option<Box<Pairing>>,
}

/// A pod, and the ResourceClaim that serves its extended resources from devices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Pairing {
    pub(super) pod_uid: String,
    /// `None` until the pod's status names it.
    pub(super) claim_name: Option<String>,
}

/// The owner reference to the pod whose extended resources a ResourceClaim says that it serves.
pub fn served_pod(claim: &Value) -> Option<&Value> {
    let metadata = &claim["metadata"];
    let is_marked =
        metadata["annotations"]["resource.kubernetes.io/extended-resource-claim"] == "true";
    items(&metadata["ownerReferences"])
        .iter()
        .find(|owner| owner["controller"] == true)
        .filter(|owner| is_marked && owner["apiVersion"] == "v1" && owner["kind"] == "Pod")
}

fn pairing(pod_uid: &Value, claim_name: &Value) -> Option<Box<Pairing>> {
    Some(Box::new(Pairing {
        pod_uid: non_empty(pod_uid)?.into(),
        claim_name: non_empty(claim_name).map(Into::into),
    }))
}

impl Footprint {
    /// Of an object. For a resource that is only counted, it may be null.
    pub fn of(resource: GroupResource, object: &Value) -> Self {
        let mut footprint = Self::default();
        footprint.count(format!("count/{resource}"), 1);
        if resource == PODS {
            footprint.scopes = pod::scopes(object);
            if pod::has_ended(object) {
                return footprint;
            }

            footprint
                .usage
                .extend(pod::usage(object, Comparison::ByContainer));
            if pod::is_resizing(object) {
                footprint.usage_by_total = pod::usage(object, Comparison::ByTotal);
            }

            let is_extended = |name: &String| name.starts_with("requests.") && name.contains('/');
            if footprint.usage.keys().any(is_extended) {
                let claim = &object["status"]["extendedResourceClaimStatus"]["resourceClaimName"];
                footprint.pairing = pairing(&object["metadata"]["uid"], claim);
            }
        } else if resource == SERVICES {
            footprint.add_service(&object["spec"]);
        } else if resource == CLAIMS {
            footprint.add_claim(object);
        } else if resource == DEVICE_CLAIMS {
            items(&object["spec"]["devices"]["requests"])
                .iter()
                .for_each(|request| footprint.add_devices(request));
            footprint.pairing = served_pod(object)
                .and_then(|pod| pairing(&pod["uid"], &object["metadata"]["name"]));
        }

        if resource.0.is_empty() && BARE_COUNTS.contains(&resource.1) {
            footprint.count(resource.1, 1);
        }
        footprint
    }

    /// Whether the object meets every one of a quota's scopes.
    pub fn is_in(&self, scopes: &[Scope]) -> bool {
        scopes.iter().all(|scope| {
            let Some((_, own)) = self.scopes.iter().find(|(name, _)| *name == scope.name) else {
                return false;
            };
            let is_listed = |value: &String| scope.values.contains(value);
            match scope.operator.as_str() {
                "In" => own.iter().any(is_listed),
                "NotIn" => own.is_empty() || !own.iter().all(is_listed),
                "DoesNotExist" => own.is_empty(),
                _ => !own.is_empty(),
            }
        })
    }

    fn count(&mut self, name: impl Into<String>, count: i64) {
        let total = self.usage.entry(name.into()).or_default();
        *total += &Quantity::from_whole(count).into();
    }

    fn add_service(&mut self, spec: &Value) {
        let is_balanced = spec["type"] == "LoadBalancer";
        let allocates = spec["type"] == "NodePort"
            || is_balanced && spec["allocateLoadBalancerNodePorts"] != false;
        let takes_port =
            |port: &&Value| allocates || is_balanced && port["nodePort"].as_i64().unwrap_or(0) != 0;
        self.count(
            "services.nodeports",
            items(&spec["ports"]).iter().filter(takes_port).count() as i64,
        );
        self.count("services.loadbalancers", is_balanced.into());
    }

    fn add_claim(&mut self, claim: &Value) {
        let spec = &claim["spec"];
        let status = &claim["status"];

        // A claim that shrinks after a failed expansion still holds what it was given.
        let storage = quantity(&spec["resources"]["requests"]["storage"])
            .max(quantity(&status["allocatedResources"]["storage"]))
            .map(|amount| amount.rounded_to_whole());
        self.usage.extend(
            storage
                .clone()
                .map(|amount| ("requests.storage".to_owned(), amount)),
        );

        let annotated =
            claim["metadata"]["annotations"].get("volume.beta.kubernetes.io/storage-class");
        if let Some(class) = non_empty(annotated.unwrap_or(&spec["storageClassName"])) {
            self.count(
                format!("{class}{OF_STORAGE_CLASS}persistentvolumeclaims"),
                1,
            );
            self.usage.extend(
                storage
                    .map(|amount| (format!("{class}{OF_STORAGE_CLASS}requests.storage"), amount)),
            );
        }

        let classes = [
            &spec["volumeAttributesClassName"],
            &status["currentVolumeAttributesClassName"],
            &status["modifyVolumeStatus"]["targetVolumeAttributesClassName"],
        ];
        let classes = classes
            .into_iter()
            .filter_map(non_empty)
            .map(str::to_owned)
            .collect();
        self.scopes.push(("VolumeAttributesClass", classes));
    }

    /// Any one of a request's alternatives may be chosen, so each class is charged its largest.
    fn add_devices(&mut self, request: &Value) {
        let mut largest = std::collections::BTreeMap::new();
        for choice in items(&request["firstAvailable"])
            .iter()
            .chain(request.get("exactly"))
        {
            let Some(class) = non_empty(&choice["deviceClassName"]) else {
                continue;
            };
            let count = if choice["allocationMode"] == "All" {
                Some(MAX_DEVICES)
            } else {
                choice["count"].as_i64()
            };
            let most = largest.entry(class).or_insert(0);
            *most = count.unwrap_or(0).max(*most);
        }

        for (class, count) in largest {
            self.count(format!("{class}{OF_DEVICE_CLASS}"), count);
        }
    }
}

/// One condition that a quota puts on the objects that it counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    name: String,
    operator: String,
    values: Vec<String>,
}

impl Scope {
    /// The `scopes` and the `scopeSelector` of a quota's spec.
    pub fn all_of(spec: &Value) -> Vec<Scope> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let plain = items(&spec["scopes"]).iter();
        let plain = plain.map(|name| Scope {
            name: text(name),
            operator: "Exists".into(),
            values: Vec::new(),
        });

        let selected = items(&spec["scopeSelector"]["matchExpressions"])
            .iter()
            .map(|term| Scope {
                name: text(&term["scopeName"]),
                operator: text(&term["operator"]),
                values: items(&term["values"]).iter().map(text).collect(),
            });
        plain.chain(selected).collect()
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use super::*;
    use crate::quota::names::counted_resource;

    #[test]
    fn each_kind_uses_what_its_spec_asks_for() {
        let cpu = |name, cpu| json!({"name": name, "resources": {"requests": {"cpu": cpu}}});
        let mut sidecar = cpu("s", "1");
        sidecar["restartPolicy"] = json!("Always");

        let shrinking = json!({"containerStatuses": [cpu("a", "3")]});
        let gpu = json!({"resources": {"requests": {"example.com/gpu": "1"}, "limits": {"example.com/gpu": "1"}}});
        let devices =
            |count| json!({"deviceClassName": "d", "allocationMode": "ExactCount", "count": count});
        let all = json!({"deviceClassName": "d", "allocationMode": "All"});
        let requests = json!([{"exactly": all}, {"firstAvailable": [devices(2), devices(5)]}]);

        let ports = json!([{"nodePort": 30000}, {}]);
        let storage =
            json!({"storageClassName": "gold", "resources": {"requests": {"storage": "1Gi"}}});
        let cases = [
            (
                json!({"spec": {"containers": [cpu("a", "1"), cpu("b", "500m")]}}),
                "cpu=1500m pods=1 limits.cpu=",
            ),
            (
                json!({"spec": {"initContainers": [sidecar, cpu("i", "4")], "containers": [cpu("a", "1")]}}),
                "cpu=5",
            ),
            (
                json!({"spec": {"containers": [cpu("a", "1")], "overhead": {"cpu": "1"}}}),
                "cpu=2 limits.cpu=",
            ),
            (
                json!({"spec": {"containers": [cpu("a", "1")], "resources": {"requests": {"cpu": "2"}}}}),
                "cpu=2",
            ),
            (
                json!({"spec": {"containers": [cpu("a", "1")]}, "status": shrinking}),
                "requests.cpu=3",
            ),
            (
                json!({"spec": {"containers": [cpu("a", "1")]}, "status": {"phase": "Failed"}}),
                "count/pods=1 pods=",
            ),
            (
                json!({"spec": {"containers": [gpu]}}),
                "requests.example.com/gpu=1 limits.example.com/gpu=",
            ),
            (
                json!({"spec": {"containers": [{"resources": {"requests": {"deviceclass.resource.kubernetes.io/d": "2"}}}]}}),
                "requests.deviceclass.resource.kubernetes.io/d=2",
            ),
            (
                json!({"spec": {"type": "NodePort", "ports": ports}}),
                "services.nodeports=2 services.loadbalancers=0",
            ),
            (
                json!({"spec": {"type": "LoadBalancer", "allocateLoadBalancerNodePorts": false, "ports": ports}}),
                "services.nodeports=1 services.loadbalancers=1 services=1",
            ),
            (
                json!({"spec": storage}),
                "gold.storageclass.storage.k8s.io/requests.storage=1Gi requests.storage=1Gi",
            ),
            (
                json!({"spec": {"devices": {"requests": requests}}}),
                "d.deviceclass.resource.k8s.io/devices=37",
            ),
            (Value::Null, "count/widgets.example.com=1"),
            (Value::Null, "secrets=1 count/secrets=1"),
        ];

        for (object, expected) in cases {
            let expected: Vec<_> = expected
                .split(' ')
                .filter_map(|pair| pair.split_once('='))
                .collect();
            let usage = Footprint::of(counted_resource(expected[0].0).unwrap(), &object).usage;
            for (name, amount) in expected {
                assert_eq!(
                    usage.get(name).map(ToString::to_string).unwrap_or_default(),
                    amount,
                    "{name} of {object}"
                );
            }
        }
    }

    #[test]
    fn scopes_pick_objects() {
        let select = |name, operator| {
            let term = json!({"scopeName": name, "operator": operator, "values": ["high"]});
            json!({"scopeSelector": {"matchExpressions": [term]}})
        };
        let term = json!({"podAffinityTerm": {"namespaceSelector": {}}});
        let reaching =
            json!({"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}});

        let limited = json!([{"resources": {"limits": {"memory": "1"}}}]);
        for (resource, spec, quota, expected) in [
            (
                PODS,
                json!({}),
                json!({"scopes": ["BestEffort", "NotTerminating"]}),
                true,
            ),
            (
                PODS,
                json!({"initContainers": limited}),
                json!({"scopes": ["BestEffort"]}),
                false,
            ),
            (
                PODS,
                json!({"activeDeadlineSeconds": 5}),
                json!({"scopes": ["Terminating"]}),
                true,
            ),
            (
                PODS,
                json!({"affinity": reaching}),
                json!({"scopes": ["CrossNamespacePodAffinity"]}),
                true,
            ),
            (
                PODS,
                json!({"priorityClassName": "high"}),
                select("PriorityClass", "In"),
                true,
            ),
            (
                PODS,
                json!({"priorityClassName": "high"}),
                select("PriorityClass", "NotIn"),
                false,
            ),
            (PODS, json!({}), select("PriorityClass", "NotIn"), true),
            (PODS, json!({}), json!({"scopes": ["PriorityClass"]}), false),
            (
                SERVICES,
                json!({}),
                select("PriorityClass", "DoesNotExist"),
                false,
            ),
            (
                CLAIMS,
                json!({"volumeAttributesClassName": "high"}),
                select("VolumeAttributesClass", "In"),
                true,
            ),
        ] {
            let footprint = Footprint::of(resource, &json!({"spec": spec}));
            assert_eq!(
                footprint.is_in(&Scope::all_of(&quota)),
                expected,
                "{spec} in {quota}"
            );
        }
    }
}
