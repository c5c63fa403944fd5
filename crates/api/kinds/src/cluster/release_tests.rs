//! The rules of nodes, leases, quotas and classes that depend on the release or on a gate.

use skiff_release::Gate::*;
use skiff_release::Version::*;
use skiff_value::{Value, json};

use crate::engine::testing::Change;

#[test]
fn nodes_follow_their_release() {
    let features = json!({"status": {"declaredFeatures": ["B", "B", "A/b", "a"]}});
    Change::create("v1 nodes", features).differs_with(
        NodeDeclaredFeatures,
        &[],
        &[
            "status.declaredFeatures[1]: Duplicate",
            "status.declaredFeatures[2]: Invalid",
            "status.declaredFeatures[3]: Invalid",
        ],
    );

    let provider = |id| json!({"spec": {"providerID": id}});
    Change::update("v1 nodes", provider("a"), provider("b")).differs_since(
        V1_37,
        &["spec.providerID: Forbidden"],
        &["spec.providerID: Invalid"],
    );

    let rootless = json!({"status": {"nodeInfo": {"runningInUserNamespace": true}}});
    Change::update("v1 nodes status", json!({}), rootless).stores(
        KubeletInUserNamespace,
        "/status/nodeInfo/runningInUserNamespace",
        [Value::Null, true.into()],
    );
}

#[test]
fn tables_follow_their_release() {
    let node = Change::create(
        "v1 nodes",
        json!({"status": {"nodeInfo": {"kernelVersion": "6", "architecture": "arm64"}}}),
    );
    assert_eq!(
        [V1_35, V1_36].map(|it| node.cell(it, "Kernel-Version").unwrap()),
        ["6", "6 (arm64)"]
    );

    let account = Change::create("v1 serviceaccounts", json!({}));
    assert_eq!(
        [V1_34, V1_35].map(|it| account.cell(it, "Secrets")),
        [Some(0.into()), None]
    );
}

#[test]
fn a_coordinated_lease_needs_a_known_strategy() {
    for (spec, cause) in [
        (
            json!({"strategy": "Newest"}),
            "spec.strategy.strategy: NotSupported",
        ),
        (
            json!({"preferredHolder": "a"}),
            "spec.preferredHolder: Forbidden",
        ),
    ] {
        Change::create("coordination.k8s.io/v1 leases", json!({"spec": spec})).differs_with(
            CoordinatedLeaderElection,
            &[],
            &[cause],
        );
    }
}

#[test]
fn a_quota_warns_of_requests_above_its_limits() {
    let quota = json!({"spec": {"hard": {"cpu": "2", "limits.cpu": "1", "requests.memory": "1", "limits.memory": "1"}}});
    assert_eq!(
        Change::create("v1 resourcequotas", quota).warnings(),
        [0, 1, 1, 1]
    );
}

#[test]
fn causes_follow_the_release() {
    const CLASSES: &str = "node.k8s.io/v1 runtimeclasses";
    Change::create(CLASSES, json!({})).differs_since(
        V1_36,
        &["handler: Invalid"],
        &["handler: Required"],
    );
    Change::create(
        CLASSES,
        json!({"handler": "a", "scheduling": {"tolerations": [{"key": "*"}]}}),
    )
    .differs_since(
        V1_35,
        &["scheduling.tolerations.tolerations[0].key: Invalid"],
        &["scheduling.tolerations[0].key: Invalid"],
    );

    Change::create(
        "flowcontrol.apiserver.k8s.io/v1 prioritylevelconfigurations",
        json!({}),
    )
    .differs_since(
        V1_36,
        &["spec.type: NotSupported"],
        &["spec.type: Required"],
    );

    let untyped = Change::create(
        "flowcontrol.apiserver.k8s.io/v1 prioritylevelconfigurations",
        json!({"spec": {"exempt": {}}}),
    );
    let declared = ["spec.type: Required", "spec.exempt: Forbidden"];
    untyped.differs_since(V1_37, &declared[..1], &declared);
    untyped.differs_with(DeclarativeValidationBeta, &declared[..1], &declared);

    Change::create(
        "authorization.k8s.io/v1 selfsubjectaccessreviews",
        json!({}),
    )
    .differs_since(
        V1_37,
        &["metadata: Invalid", "spec.resourceAttributes: Invalid"],
        &["metadata: Invalid", "spec: Invalid"],
    );
}
