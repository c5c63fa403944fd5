//! The flow schemas and priority levels that a new cluster has.

use skiff_value::{Value, json};

/// Name, shares, the percentage that may be lent, queues and hand size.
const QUEUING_LEVELS: [(&str, u8, u8, u8, u8); 6] = [
    ("global-default", 20, 50, 128, 6),
    ("leader-election", 10, 0, 16, 4),
    ("node-high", 40, 25, 64, 6),
    ("system", 30, 33, 64, 6),
    ("workload-high", 40, 50, 128, 6),
    ("workload-low", 100, 90, 128, 6),
];

/// The flow schemas and priority levels that a new cluster has, each with its `apiVersion` and `kind`.
pub fn default_flow_control() -> Vec<Value> {
    levels().chain(schemas()).collect()
}

fn levels() -> impl Iterator<Item = Value> {
    let limited = |shares: u8, lendable: u8, response: Value| {
        let limits = json!({"nominalConcurrencyShares": shares, "lendablePercent": lendable, "limitResponse": response});
        json!({"type": "Limited", "limited": limits})
    };
    let queuing = QUEUING_LEVELS.map(|(name, shares, lendable, queues, hand)| {
        let queuing = json!({"queues": queues, "handSize": hand, "queueLengthLimit": 50});
        (
            name,
            limited(
                shares,
                lendable,
                json!({"type": "Queue", "queuing": queuing}),
            ),
        )
    });

    let fixed = [
        (
            "exempt",
            json!({"type": "Exempt", "exempt": {"nominalConcurrencyShares": 0, "lendablePercent": 0}}),
        ),
        ("catch-all", limited(5, 0, json!({"type": "Reject"}))),
    ];
    fixed
        .into_iter()
        .chain(queuing)
        .map(|(name, spec)| object("PriorityLevelConfiguration", name, spec))
}

fn schemas() -> impl Iterator<Item = Value> {
    let group = |name: &str| json!({"kind": "Group", "group": {"name": format!("system:{name}")}});
    let user = |name: &str| json!({"kind": "User", "user": {"name": format!("system:{name}")}});
    let manager = user("kube-controller-manager");
    let scheduler = user("kube-scheduler");
    let nodes = group("nodes");
    let accounts = json!({"kind": "ServiceAccount", "serviceAccount": {"namespace": "kube-system", "name": "*"}});
    let everyone = json!([group("unauthenticated"), group("authenticated")]);

    let rule = |verbs: &[&str], group: &str, resources: &[&str]| {
        json!({
            "verbs": verbs, "apiGroups": [group], "resources": resources, "namespaces": ["*"],
        })
    };
    let leases = |verbs: &[&str]| rule(verbs, "coordination.k8s.io", &["leases"]);
    let anywhere = |group: &str, resources: &[&str]| {
        let mut rule = rule(&["*"], group, resources);
        rule["clusterScope"] = true.into();
        rule
    };
    let paths = |verb: &str, paths: &[&str]| json!([{"verbs": [verb], "nonResourceURLs": paths}]);
    let all =
        json!({"resourceRules": [anywhere("*", &["*"])], "nonResourceRules": paths("*", &["*"])});
    let probes = json!({"nonResourceRules": paths("get", &["/healthz", "/readyz", "/livez"])});
    let elections = json!({"resourceRules": [leases(&["get", "create", "update"])]});
    let heartbeats =
        json!({"resourceRules": [anywhere("", &["nodes", "nodes/status"]), leases(&["*"])]});

    let time = skiff_meta::time::now();
    [
        ("exempt", "exempt", 1, json!([group("masters")]), &all),
        ("probes", "exempt", 2, everyone.clone(), &probes),
        ("system-leader-election", "leader-election", 100, json!([manager, scheduler, accounts]), &elections),
        ("system-node-high", "node-high", 400, json!([nodes]), &heartbeats),
        ("system-nodes", "system", 500, json!([nodes]), &all),
        ("kube-controller-manager", "workload-high", 800, json!([manager]), &all),
        ("kube-scheduler", "workload-high", 800, json!([scheduler]), &all),
        ("kube-system-service-accounts", "workload-high", 900, json!([accounts]), &all),
        ("service-accounts", "workload-low", 9000, json!([group("serviceaccounts")]), &all),
        ("global-default", "global-default", 9900, everyone.clone(), &all),
        ("catch-all", "catch-all", 10000, everyone, &all),
    ]
    .map(|(name, level, precedence, subjects, requests)| {
        let mut spec = json!({"priorityLevelConfiguration": {"name": level}, "matchingPrecedence": precedence});
        spec["rules"] = json!([requests]);
        spec["rules"][0]["subjects"] = subjects;
        if level != "exempt" {
            let method = if level == "workload-high" { "ByNamespace" } else { "ByUser" };
            spec["distinguisherMethod"] = json!({"type": method});
        }
        let mut schema = object("FlowSchema", name, spec);
        schema["status"]["conditions"] = json!([{
            "type": "Dangling", "status": "False", "lastTransitionTime": time, "reason": "Found",
            "message": format!("The priority level {level:?} exists"),
        }]);
        schema
    })
    .into_iter()
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let metadata =
        json!({"name": name, "annotations": {"apf.kubernetes.io/autoupdate-spec": "true"}});
    json!({"apiVersion": super::API_VERSION, "kind": kind, "metadata": metadata, "spec": spec})
}

#[cfg(test)]
mod tests {
    use crate::engine::testing::Sample;

    #[test]
    fn every_initial_object_is_valid_as_written() {
        for object in super::default_flow_control() {
            let path = match object["kind"].as_str() {
                Some("FlowSchema") => "flowcontrol.apiserver.k8s.io/v1 flowschemas",
                _ => "flowcontrol.apiserver.k8s.io/v1 prioritylevelconfigurations",
            };
            assert_eq!(
                Sample::new(path, object.clone()).created()["spec"],
                object["spec"]
            );
        }
    }
}
