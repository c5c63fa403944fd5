//! NodeRestriction.

use skiff_admission::{Chain, Config};
use skiff_auth::User;
use skiff_value::{Value, json};

use crate::{Objects, POD, Write, admit_as, create};

const NODE: &str = "v1 Node nodes";

#[tokio::test]
async fn a_kubelet_writes_only_what_is_its_own() {
    let volumes =
        json!([{"projected": {"sources": [{"serviceAccountToken": {"audience": "vault"}}]}}]);
    let bound = |name, node| json!({"metadata": {"name": name, "uid": "u"}, "spec": {"nodeName": node, "volumes": volumes}});
    let own = json!({"metadata": {"name": "a", "uid": "u"}});
    let cluster = Objects::with(vec![
        ("nodes", own.clone()),
        ("pods", bound("mine", "a")),
        ("pods", bound("a", "b")),
    ]);
    let edit = |target, old: &Value, changes| {
        let mut new = old.clone();
        skiff_merge::merge_patch(&mut new, &changes);
        Write {
            target,
            old: old.clone(),
            new,
        }
    };
    let label = |key: &str| edit(NODE, &own, json!({"metadata": {"labels": {key: ""}}}));
    let mirror = |uid, mut spec: Value| {
        let owner = json!({"apiVersion": "v1", "kind": "Node", "name": "a", "uid": uid, "controller": true});
        let metadata =
            json!({"annotations": {"kubernetes.io/config.mirror": ""}, "ownerReferences": [owner]});
        spec["nodeName"] = json!("a");
        create(POD, json!({"metadata": metadata, "spec": spec}))
    };
    let token = |pod, audience| {
        let reference = json!({"apiVersion": "v1", "kind": "Pod", "name": pod, "uid": "u"});
        let spec = json!({"boundObjectRef": reference, "audiences": [audience]});
        create(
            "authentication.k8s.io/v1 TokenRequest serviceaccounts/token ns",
            json!({"spec": spec}),
        )
    };
    let (status, claim) = (
        "v1 Pod pods/status ns",
        "v1 PersistentVolumeClaim persistentvolumeclaims/status ns",
    );
    let slice = |node| {
        create(
            "resource.k8s.io/v1 ResourceSlice resourceslices",
            json!({"spec": {"nodeName": node}}),
        )
    };
    let cases = [
        (label("topology.kubernetes.io/zone"), ""),
        (label("notkubernetes.io/x"), ""),
        (
            label("node-role.kubernetes.io/x"),
            "is not allowed to modify labels",
        ),
        (
            edit(NODE, &own, json!({"spec": {"taints": [{"key": "k"}]}})),
            "modify taints",
        ),
        (
            edit(
                NODE,
                &own,
                json!({"metadata": {"ownerReferences": [{"name": "x"}]}}),
            ),
            "modify ownerReferences",
        ),
        (
            edit(NODE, &json!({"metadata": {"name": "b"}}), json!({})),
            r#"modify node "b""#,
        ),
        (mirror("u", json!({"nodeSelector": {"secret": "x"}})), ""),
        (mirror("other", json!({})), "UID mismatch"),
        (
            mirror(
                "u",
                json!({"containers": [{"envFrom": [{"configMapRef": {"name": "c"}}]}]}),
            ),
            "reference configmaps",
        ),
        (create(POD, json!({})), "can only create mirror pods"),
        (
            Write {
                target: POD,
                old: bound("p", "a"),
                new: Value::Null,
            },
            "",
        ),
        (
            Write {
                target: POD,
                old: bound("p", "b"),
                new: Value::Null,
            },
            "can only delete pods",
        ),
        (
            create("policy/v1 Eviction pods/eviction ns", json!({})),
            "can only evict pods",
        ),
        (
            edit(
                status,
                &bound("p", "a"),
                json!({"status": {"phase": "Running"}}),
            ),
            "",
        ),
        (
            edit(
                status,
                &bound("p", "a"),
                json!({"metadata": {"labels": {"k": "v"}}}),
            ),
            "cannot update labels",
        ),
        (
            edit(
                claim,
                &own,
                json!({"status": {"capacity": {"storage": "1"}}}),
            ),
            "",
        ),
        (
            edit(claim, &own, json!({"status": {"phase": "Lost"}})),
            "fields other than",
        ),
        (token("mine", "vault"), ""),
        (
            token("mine", "bank"),
            "is not authorized to request tokens for audience",
        ),
        (token("a", "vault"), "on a different node"),
        (
            create("coordination.k8s.io/v1 Lease leases ns", json!({})),
            "can only access leases",
        ),
        (create("storage.k8s.io/v1 CSINode csinodes", json!({})), ""),
        (slice("a"), ""),
        (slice("b"), "can only create ResourceSlice"),
    ];
    let chain = Chain::new(
        &Config {
            enable: vec!["NodeRestriction".into()],
            ..Config::default()
        },
        Default::default(),
    )
    .unwrap();
    let kubelet = User {
        name: "system:node:a".into(),
        groups: vec!["system:nodes".into()],
        ..User::default()
    };
    for (number, (write, expected)) in cases.into_iter().enumerate() {
        let refusal = admit_as(&kubelet, &chain, &cluster, write)
            .await
            .err()
            .map(|status| status.message);
        let refusal = refusal.unwrap_or_default();
        assert!(
            refusal.contains(expected) && refusal.is_empty() == expected.is_empty(),
            "case {number}: {refusal:?}"
        );
    }
}
