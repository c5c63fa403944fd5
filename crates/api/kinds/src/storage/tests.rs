//! The storage kinds through their defaults and rules.

use skiff_value::json;

use crate::engine::testing::Sample;

#[test]
fn a_volume_has_one_source_for_good() {
    let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/"}});
    let sample = Sample::new("v1 persistentvolumes", json!({"spec": spec}));
    assert_eq!(
        sample.created()["status"],
        json!({"phase": "Pending", "lastPhaseTransitionTime": "2030-01-01T00:00:00Z"})
    );
    sample.check_creates(&[
        (json!({"spec": {"hostPath": null}}), &["spec: Required"]),
        (json!({"spec": {"cephfs": {}}}), &["spec.cephFS: Forbidden"]),
        (
            json!({"spec": {"hostPath": null, "local": {"path": "/a"}}}),
            &["spec.nodeAffinity: Required"],
        ),
        (
            json!({"spec": {"persistentVolumeReclaimPolicy": "Recycle"}}),
            &["spec.persistentVolumeReclaimPolicy: Forbidden"],
        ),
    ]);
    sample.check_updates(&[
        (json!({"spec": {"capacity": {"storage": "2Gi"}}}), &[]),
        (
            json!({"spec": {"hostPath": {"path": "/a"}}}),
            &["spec.persistentvolumesource: Forbidden"],
        ),
    ]);
}

#[test]
fn an_unbound_claim_can_only_gain_a_class_and_a_volume() {
    let source = json!({"apiGroup": null, "kind": "PersistentVolumeClaim", "name": "seed"});
    let spec = json!({"resources": {"requests": {"storage": "1Gi"}}, "accessModes": ["ReadWriteOnce"], "dataSource": source});
    let sample = Sample::new("v1 persistentvolumeclaims", json!({"spec": spec}));
    assert_eq!(sample.created()["spec"]["dataSourceRef"], source);
    sample.check_creates(&[
        (
            json!({"spec": {"resources": null}}),
            &["spec.resources[storage]: Required"],
        ),
        (
            json!({"spec": {"accessModes": ["ReadWriteOncePod", "ReadOnlyMany"]}}),
            &["spec.accessModes: Forbidden"],
        ),
    ]);
    sample.check_updates(&[
        (
            json!({"spec": {"storageClassName": "fast", "volumeName": "disk"}}),
            &[],
        ),
        (
            json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}}),
            &["spec: Forbidden"],
        ),
    ]);
}

#[test]
fn classes_and_what_drivers_publish_are_mostly_immutable() {
    let attachment =
        json!({"attacher": "a", "nodeName": "a", "source": {"persistentVolumeName": "a"}});
    let node = |id| json!({"spec": {"drivers": [{"name": "a", "nodeID": id}]}});
    for (path, body, patch, want) in [
        (
            "storage.k8s.io/v1 storageclasses",
            json!({"provisioner": "a"}),
            json!({"reclaimPolicy": "Retain"}),
            "reclaimPolicy: Invalid",
        ),
        (
            "storage.k8s.io/v1 volumeattributesclasses",
            json!({"driverName": "a", "parameters": {"a": "b"}}),
            json!({"parameters": {"a": "c"}}),
            "parameters: Forbidden",
        ),
        (
            "storage.k8s.io/v1 volumeattachments",
            json!({"spec": attachment}),
            json!({"spec": {"nodeName": "b"}}),
            "spec: Invalid",
        ),
        (
            "storage.k8s.io/v1 csidrivers",
            json!({}),
            json!({"spec": {"attachRequired": false}}),
            "spec.attachedRequired: Invalid",
        ),
        (
            "storage.k8s.io/v1 csinodes",
            node("a"),
            node("b"),
            "spec.drivers: Invalid",
        ),
        (
            "storage.k8s.io/v1 csistoragecapacities",
            json!({"storageClassName": "a"}),
            json!({"storageClassName": "b"}),
            "storageClassName: Invalid",
        ),
    ] {
        Sample::new(path, body).check_updates(&[(patch, &[want])]);
    }
}
