//! Pods through their defaults, rules and subresources.

use skiff_release::{Release, Version};
use skiff_value::{Value, json};

use super::{binding, eviction, table};
use crate::engine::testing::Sample;
use crate::{Cursor, Editor, EvictionFacts, builtin};

fn sample(path: &'static str) -> Sample {
    let resources = json!({"limits": {"cpu": "1"}});
    Sample::new(
        path,
        json!({"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{"name": "app", "image": "app", "resources": resources}]}}),
    )
}

fn with_container(mut fields: Value) -> Value {
    fields["name"] = "app".into();
    fields["image"] = "app".into();
    json!({"spec": {"containers": [fields]}})
}

fn pod(patch: &Value) -> Value {
    let mut pod = sample("v1 pods").created();
    skiff_merge::merge_patch(&mut pod, patch);
    pod
}

#[test]
fn a_new_pod_is_completed_and_loses_disabled_features() {
    let spread = json!({"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}, "matchLabelKeys": ["app"]});
    let container = json!({"name": "app", "image": "app", "restartPolicy": "Never", "resources": {"limits": {"cpu": "1u", "memory": "1Gi"}},
        "volumeMounts": [{"name": "image", "mountPath": "/image"}]});
    let spec = json!({"serviceAccount": "old", "containers": [container], "topologySpreadConstraints": [spread],
        "schedulingGates": [{"name": "wait"}], "volumes": [{"name": "image", "image": {}}, {"name": "scratch"}]});
    let created = Sample::in_release(
        Release::of(Version::V1_34),
        "v1 pods",
        json!({"metadata": {"labels": {"app": "a"}}, "spec": spec}),
    )
    .created();
    for (pointer, want) in [
        ("/spec/serviceAccountName", json!("old")),
        (
            "/spec/volumes",
            json!([{"name": "scratch", "emptyDir": {}}]),
        ),
        ("/spec/containers/0/volumeMounts", Value::Null),
        ("/spec/containers/0/restartPolicy", Value::Null),
        ("/spec/containers/0/imagePullPolicy", json!("Always")),
        (
            "/spec/containers/0/resources/requests",
            json!({"cpu": "1m", "memory": "1Gi"}),
        ),
        (
            "/spec/topologySpreadConstraints/0/labelSelector/matchExpressions/0/values",
            json!(["a"]),
        ),
        ("/status/qosClass", json!("Guaranteed")),
        ("/status/conditions/0/reason", json!("SchedulingGated")),
    ] {
        assert_eq!(
            created.pointer(pointer).unwrap_or(&Value::Null),
            &want,
            "{pointer}"
        );
    }
}

#[test]
fn bad_specs_are_refused_at_kubernetes_paths() {
    sample("v1 pods").check_creates(&[
        (
            json!({"spec": {"containers": null}}),
            &["spec.containers: Required"],
        ),
        (
            json!({"spec": {"dnsPolicy": "None"}}),
            &["spec.dnsConfig: Required"],
        ),
        (
            json!({"spec": {"resources": {"requests": {"cpu": "1m"}}}}),
            &["spec.resources.requests[cpu]: Invalid"],
        ),
        (
            json!({"spec": {"os": {"name": "windows"}, "hostPID": true}}),
            &["spec.hostPID: Forbidden"],
        ),
        (
            json!({"spec": {"volumes": [{"name": "a", "gcePersistentDisk": {}}]}}),
            &["spec.volumes[0].persistentDisk.pdName: Required"],
        ),
        (
            json!({"spec": {"tolerations": [{"value": "a"}]}}),
            &["spec.tolerations[0].operator: Invalid"],
        ),
        (
            with_container(json!({"livenessProbe": {}})),
            &["spec.containers[0].livenessProbe: Required"],
        ),
        (
            with_container(json!({"resources": {"requests": {"example.com/gpu": "1"}}})),
            &["spec.containers[0].resources.limits: Required"],
        ),
        (
            with_container(
                json!({"volumeMounts": [{"name": "a", "mountPath": "/a", "subPath": ".."}]}),
            ),
            &[
                "spec.containers[0].volumeMounts[0].name: NotFound",
                "spec.containers[0].volumeMounts.subPath: Invalid",
            ],
        ),
    ]);
}

#[test]
fn each_endpoint_changes_only_its_own_part() {
    let smaller = with_container(json!({"resources": {"limits": {"cpu": "500m"}}}));
    let debugger = json!({"spec": {"ephemeralContainers": [{"name": "debug", "image": "tools"}]}});
    sample("v1 pods").check_updates(&[
        (
            json!({"spec": {"activeDeadlineSeconds": 5, "tolerations": [{"key": "a"}]}}),
            &[],
        ),
        (
            json!({"spec": {"schedulingGates": [{"name": "a"}]}}),
            &["spec.schedulingGates[0].name: Forbidden"],
        ),
        (smaller.clone(), &["spec: Forbidden"]),
        (debugger.clone(), &["spec: Forbidden"]),
    ]);
    assert_eq!(
        sample("v1 pods resize").updated(smaller)["metadata"]["generation"],
        2
    );
    sample("v1 pods resize").check_updates(&[
        (
            with_container(json!({"resources": {"limits": {"cpu": "1", "memory": "1Gi"}}})),
            &["spec: Invalid"],
        ),
        (
            json!({"metadata": {"generateName": "*"}}),
            &["metadata.generateName: Invalid"],
        ),
    ]);
    assert_eq!(
        sample("v1 pods ephemeralcontainers").updated(debugger)["spec"]["ephemeralContainers"][0]["name"],
        "debug"
    );
    sample("v1 pods status").check_updates(&[
        (
            json!({"status": {"qosClass": null, "podIP": "192.0.2.1"}}),
            &[],
        ),
        (
            json!({"status": {"qosClass": "BestEffort"}}),
            &["status.qosClass: Invalid"],
        ),
        (
            json!({"status": {"podIPs": [{"ip": "192.0.2.1"}, {"ip": "192.0.2.2"}]}}),
            &["status.podIPs: Invalid"],
        ),
    ]);
}

#[test]
fn a_resize_refuses_renamed_containers_and_those_with_claims() {
    let resize = |spec| {
        Sample::in_release(
            Release::of(Version::V1_34),
            "v1 pods resize",
            json!({"spec": spec}),
        )
    };
    let claims = json!([{"name": "gpu", "resourceClaimName": "gpu"}]);
    let with_claim = |cpu| {
        with_container(json!({"resources": {"limits": {"cpu": cpu}, "claims": [{"name": "gpu"}]}}))
    };
    let mut spec = with_container(json!({"resources": {"limits": {"cpu": "1"}}}))["spec"].clone();
    spec["resourceClaims"] = claims;
    resize(spec.clone()).check_updates(&[
        (with_claim("2"), &[]),
        (
            json!({"spec": {"containers": [{"name": "other", "resources": {"limits": {"cpu": "1"}}}]}}),
            &["spec.containers[0].image: Required", "spec.containers[0].name: Forbidden"],
        ),
    ]);
    spec["containers"] = with_claim("1")["spec"]["containers"].clone();
    resize(spec).check_updates(&[(with_claim("2"), &["spec: Forbidden"])]);
}

#[test]
fn a_pod_is_bound_once() {
    let context = crate::engine::testing::context();
    let body = json!({"metadata": {"name": "a"}, "target": {"name": "node"}});
    let mut pod = pod(&json!({}));
    let mut bind = || {
        let mut editor = Editor::new(&mut pod, builtin("core.v1.Pod"));
        binding::bind(
            Cursor::new(&body, builtin("core.v1.Binding")),
            &mut editor,
            &context,
        )
        .map_err(|status| status.code)
    };
    assert_eq!([bind(), bind()], [Ok(()), Err(409)]);
    assert_eq!(
        json!([
            pod["spec"]["nodeName"],
            pod["status"]["conditions"][0]["type"]
        ]),
        json!(["node", "PodScheduled"])
    );
}

#[test]
fn eviction_honours_disruption_budgets() {
    // Readiness, the disruptions that each budget allows, and what is left of them or the refusal.
    let cases = [
        ("True", vec![], Ok(None)),
        ("True", vec![2], Ok(Some(1))),
        ("True", vec![0], Err(429)),
        ("False", vec![0], Ok(None)),
        ("True", vec![1, 1], Err(500)),
    ];
    for (ready, allowed, want) in cases {
        let pod = pod(
            &json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]}}),
        );
        let budget = |allowed: &i64| json!({"spec": {"selector": {}}, "status": {"disruptionsAllowed": allowed, "currentHealthy": 1, "desiredHealthy": 1}});
        let budgets: Vec<_> = allowed.iter().map(budget).collect();
        let budgets: Vec<_> = budgets
            .iter()
            .map(|budget| Cursor::new(budget, builtin("policy.v1.PodDisruptionBudget")))
            .collect();
        let plan = eviction::plan(EvictionFacts {
            pod: Cursor::new(&pod, builtin("core.v1.Pod")),
            budgets: &budgets,
            now: Default::default(),
            release: Release::default(),
        });
        let left = plan.map(|plan| {
            plan.budget
                .and_then(|budget| budget["status"]["disruptionsAllowed"].as_i64())
        });
        assert_eq!(
            left.map_err(|status| status.code),
            want,
            "{ready} {allowed:?}"
        );
    }
}

#[test]
fn the_table_says_what_holds_a_pod_up() {
    for (status, want) in [
        (json!({}), ["0/1", "Pending", "0"]),
        (
            json!({"initContainerStatuses": [{"restartCount": 2, "state": {"terminated": {"signal": 9, "exitCode": 137}}}]}),
            ["0/1", "Init:Signal:9", "2"],
        ),
        (
            json!({"phase": "Running", "containerStatuses": [{"ready": true, "state": {"running": {}}}]}),
            ["1/1", "Running", "0"],
        ),
    ] {
        let pod = pod(&json!({"status": status}));
        let cells = table::columns(Release::default()).map(|column| {
            column
                .cell(Cursor::new(&pod, builtin("core.v1.Pod")))
                .at(Default::default())
        });
        assert_eq!(cells[1..4], want);
    }
}

#[test]
fn a_template_gets_no_pod_only_defaults() {
    let sample = Sample::new(
        "v1 podtemplates",
        json!({"template": with_container(json!({"resources": {"limits": {"cpu": "1"}}}))}),
    );
    assert_eq!(
        sample.created()["template"]["spec"]["containers"][0]["resources"],
        json!({"limits": {"cpu": "1"}})
    );
    sample.check_creates(&[(
        json!({"template": {"metadata": {"labels": {"a b": ""}}}}),
        &["template.labels: Invalid"],
    )]);
}

#[test]
fn an_app_armor_annotation_is_warned_of_unless_a_field_says_the_same() {
    const KEY: &str = "container.apparmor.security.beta.kubernetes.io/app";
    let field = json!({"securityContext": {"appArmorProfile": {"type": "Unconfined"}}});
    for (mut patch, is_warned) in [
        (json!({}), true),
        (json!({"spec": field}), false),
        (with_container(field), false),
    ] {
        patch["metadata"] = json!({"annotations": {KEY: "unconfined"}});
        let wanted = Vec::from_iter(is_warned.then(|| format!("metadata.annotations[{KEY}]")));
        assert_eq!(sample("v1 pods").warned_of(patch), wanted);
    }
}

#[test]
fn an_empty_list_is_refused_only_where_kubernetes_tells_it_from_none() {
    let spec = json!({"containers": [{"name": "a", "image": "a"}], "securityContext": {"supplementalGroups": []}});
    let sample = Sample::new("v1 pods", json!({"spec": spec}));
    assert_eq!(sample.created()["spec"]["securityContext"], json!({}));
    assert_eq!(
        sample.updated(json!({"spec": {"overhead": {}}}))["spec"].get("overhead"),
        None
    );

    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1"}}});
    let template = json!({"metadata": {"finalizers": []}, "spec": claim});
    sample.check_creates(&[
        (json!({"metadata": {"finalizers": []}, "spec": {"volumes": [], "nodeSelector": {}}}), &[]),
        (json!({"spec": {"os": {"name": "windows"}}}), &["spec.securityContext.supplementalGroups: Forbidden"]),
        (json!({"spec": {"resources": {"limits": {"cpu": "1"}, "claims": []}}}), &["spec.resources.claims: Forbidden"]),
        (
            json!({"spec": {"volumes": [{"name": "a", "ephemeral": {"volumeClaimTemplate": template}}]}}),
            &["spec.volumes[0].ephemeral.volumeClaimTemplate.metadata.finalizers: Forbidden"],
        ),
    ]);
}
