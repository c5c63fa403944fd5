//! The rules of storage that depend on the release or on a gate.

use skiff_release::Gate::*;
use skiff_release::Version::*;
use skiff_value::{Value, json};

use crate::engine::testing::Change;

#[test]
fn causes_follow_the_release() {
    let node = json!({"spec": {"drivers": [{"nodeID": "a"}]}});
    Change::create("storage.k8s.io/v1 csinodes", node).differs_since(
        V1_35,
        &[
            "spec.drivers[0].name: Required",
            "spec.drivers[0].name: Invalid",
        ],
        &["spec.drivers[0].name: Required"],
    );

    Change::update(
        "storage.k8s.io/v1 storageclasses",
        json!({"provisioner": "a"}),
        json!({"provisioner": "b"}),
    )
    .differs_since(
        V1_36,
        &["provisioner: Forbidden"],
        &["provisioner: Invalid"],
    );

    let attachment = json!({"spec": {"attacher": "a", "nodeName": "a", "source": {"persistentVolumeName": "a"}}});
    Change::update(
        "storage.k8s.io/v1 volumeattachments",
        attachment,
        json!({"spec": {"attacher": "*"}}),
    )
    .differs_since(
        V1_36,
        &["spec: Invalid"],
        &["spec: Invalid", "spec.attacher: Invalid"],
    );
}

#[test]
fn what_drivers_publish_follows_the_gates() {
    let driver = |spec| Change::create("storage.k8s.io/v1 csidrivers", json!({"spec": spec}));

    driver(json!({})).stores(
        VolumeLimitScaling,
        "/spec/preventPodSchedulingIfMissing",
        [Value::Null, false.into()],
    );
    driver(json!({})).stores(
        SELinuxMountReadWriteOncePod,
        "/spec/seLinuxMount",
        [Value::Null, false.into()],
    );
    driver(json!({"serviceAccountTokenInSecrets": true})).differs_with(
        CSIServiceAccountTokenSecrets,
        &[],
        &["spec.serviceAccountTokenInSecrets: Invalid"],
    );
    driver(json!({"nodeAllocatableUpdatePeriodSeconds": 9})).differs_with(
        MutableCSINodeAllocatableCount,
        &[],
        &["spec.nodeAllocatableUpdatePeriodSeconds: Invalid"],
    );
    assert_eq!(
        driver(json!({"tokenRequests": [{"audience": "a"}]})).warnings(),
        [0, 1, 1, 1]
    );

    let node = |count| json!({"spec": {"drivers": [{"name": "a", "nodeID": "a", "allocatable": {"count": count}}]}});
    Change::update("storage.k8s.io/v1 csinodes", node(1), node(2)).differs_with(
        MutableCSINodeAllocatableCount,
        &["spec.drivers: Invalid"],
        &[],
    );
}

#[test]
fn a_claim_gains_or_changes_its_attributes_only_with_the_gate() {
    const CLAIMS: &str = "v1 persistentvolumeclaims";
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1"}}, "volumeAttributesClassName": "a"});
    let claim = json!({"spec": spec, "status": {"phase": "Bound"}});

    Change::create(CLAIMS, claim.clone()).stores(
        VolumeAttributesClass,
        "/spec/volumeAttributesClassName",
        [Value::Null, "a".into()],
    );
    Change::update(
        CLAIMS,
        claim,
        json!({"spec": {"volumeAttributesClassName": "b"}}),
    )
    .differs_with(
        VolumeAttributesClass,
        &["spec.volumeAttributesClassName: Forbidden"],
        &[],
    );
}
