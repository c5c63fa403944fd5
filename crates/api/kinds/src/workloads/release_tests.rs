//! The rules of workloads and autoscalers that depend on the release or on a gate.

use skiff_release::Gate::*;
use skiff_release::Release;
use skiff_release::Version::*;
use skiff_value::{Value, json};

use crate::engine::testing::Change;

fn job(suspend: bool, status: Value) -> Value {
    let template = super::owner::sample_template("Never");
    let spec = json!({"suspend": suspend, "manualSelector": true, "selector": {"matchLabels": {"app": "a"}}, "template": template});
    json!({"spec": spec, "status": status})
}

fn with_template(mut spec: Value) -> Value {
    spec["selector"] = json!({"matchLabels": {"app": "a"}});
    spec["template"] = super::owner::sample_template("Always");
    json!({"spec": spec})
}

const START: &str = "2030-01-01T00:00:00Z";

#[test]
fn a_suspended_job_may_change_once_its_pods_are_gone() {
    let change = |status: &Value, spec: &Value| {
        Change::update(
            "batch/v1 jobs",
            job(true, status.clone()),
            json!({"spec": {"template": {"spec": spec}}}),
        )
    };
    let placed = json!({"nodeSelector": {"a": "b"}});
    let resized = json!({"containers": [{"name": "a", "image": "a:1", "resources": {"limits": {"cpu": "1"}}}]});

    let mut status =
        json!({"startTime": START, "conditions": [{"type": "Suspended", "status": "True"}]});
    change(&status, &resized).differs_with(
        MutablePodResourcesForSuspendedJobs,
        &["spec.template: Invalid"],
        &[],
    );
    change(&status, &placed).differs_with(
        MutableSchedulingDirectivesForSuspendedJobs,
        &["spec.template.spec: Invalid"],
        &[],
    );

    status["active"] = 1.into();
    change(&status, &resized).finds(Release::default(), &["spec.template: Invalid"]);

    let unstarted = change(&json!({}), &resized);
    unstarted.finds(
        Release::of(V1_35).with(MutablePodResourcesForSuspendedJobs, true),
        &["spec.template: Invalid"],
    );
    unstarted.finds(Release::of(V1_36), &[]);
}

#[test]
fn a_job_status_is_strict_only_where_others_may_write_it() {
    let write = |status| {
        Change::update(
            "batch/v1 jobs status",
            job(false, json!({"startTime": START})),
            json!({"status": status}),
        )
    };

    write(json!({"ready": 1})).differs_with(JobManagedBy, &[], &["status.ready: Invalid"]);
    write(json!({"startTime": null})).differs_since(
        V1_36,
        &["status.startTime: Required"],
        &["status.startTime: Invalid"],
    );
}

#[test]
fn names_are_checked_less_often() {
    let prefix = json!({"metadata": {"generateName": "*"}});
    Change::update("batch/v1 jobs", job(false, json!({})), prefix.clone()).differs_since(
        V1_37,
        &["metadata.generateName: Invalid"],
        &[],
    );

    let mut controller = prefix;
    controller["spec"]["template"] = super::owner::sample_template("Always");
    Change::create("v1 replicationcontrollers", controller).differs_since(
        V1_35,
        &["metadata.generateName: Invalid"],
        &[],
    );
}

#[test]
fn sets_and_deployments_follow_their_release() {
    const SETS: &str = "apps/v1 statefulsets";
    Change::update(
        SETS,
        with_template(json!({})),
        json!({"spec": {"serviceName": "b"}}),
    )
    .differs_since(V1_37, &["spec: Forbidden"], &["spec.serviceName: Invalid"]);
    Change::create(SETS, with_template(json!({}))).stores(
        MaxUnavailableStatefulSet,
        "/spec/updateStrategy/rollingUpdate/maxUnavailable",
        [Value::Null, 1.into()],
    );

    let terminating = json!({"status": {"terminatingReplicas": 1}});
    Change::update(
        "apps/v1 deployments status",
        with_template(json!({})),
        terminating,
    )
    .stores(
        DeploymentReplicaSetTerminatingReplicas,
        "/status/terminatingReplicas",
        [Value::Null, 1.into()],
    );
}

#[test]
fn owners_and_conditions_get_precise_causes() {
    let owned =
        json!({"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "A", "name": "a"}]}});
    Change::create("policy/v1 poddisruptionbudgets", owned).differs_since(
        V1_37,
        &["metadata.ownerReferences.uid: Invalid"],
        &["metadata.ownerReferences[0].uid: Required"],
    );

    let condition = json!({"type": "A", "reason": "A", "lastTransitionTime": START});
    let mut repeated = condition.clone();
    repeated["status"] = "True".into();
    Change::update(
        "policy/v1 poddisruptionbudgets status",
        json!({}),
        json!({"status": {"conditions": [condition, repeated]}}),
    )
    .differs_since(
        V1_37,
        &[
            "status.conditions[0].status: NotSupported",
            "status.conditions[1].type: Duplicate",
        ],
        &[
            "status.conditions[0].status: Required",
            "status.conditions[1]: Duplicate",
        ],
    );
}

#[test]
fn autoscalers_follow_their_release() {
    const V1: &str = "autoscaling/v1 horizontalpodautoscalers";
    const V2: &str = "autoscaling/v2 horizontalpodautoscalers";
    let autoscaler = |mut spec: Value| {
        spec["scaleTargetRef"] = json!({"apiVersion": "apps/v1", "kind": "A", "name": "a"});
        json!({"metadata": {"generation": 1}, "spec": spec})
    };
    let annotated = |name: &str, value: Value| {
        let key = format!("autoscaling.alpha.kubernetes.io/{name}");
        json!({"metadata": {"annotations": {key: value.to_string()}}})
    };

    let external = json!({"type": "External", "external": {"metric": {"name": "a"}, "target": {"type": "Value", "value": "1"}}});
    Change::create(
        V2,
        autoscaler(json!({"minReplicas": 0, "maxReplicas": 1, "metrics": [external]})),
    )
    .differs_with(HPAScaleToZero, &["spec.minReplicas: Invalid"], &[]);
    Change::create(V2, autoscaler(json!({}))).differs_since(
        V1_36,
        &["spec.maxReplicas: Invalid"],
        &["spec.maxReplicas: Invalid", "spec.maxReplicas: Required"],
    );
    Change::create(
        V2,
        autoscaler(json!({"maxReplicas": 1, "behavior": {"scaleUp": {"tolerance": "1"}}})),
    )
    .stores(
        HPAConfigurableTolerance,
        "/spec/behavior/scaleUp/tolerance",
        [Value::Null, "1".into()],
    );

    let object =
        json!({"target": {"kind": "A", "name": "a"}, "metricName": "a", "averageValue": "1"});
    let metrics = annotated("metrics", json!([{"type": "Object", "object": object}]));
    let change = Change::update(V1, autoscaler(json!({"maxReplicas": 1})), metrics);
    change.differs_since(
        V1_36,
        &["spec.metrics[0].object.target.value: Invalid"],
        &[],
    );
    change.stores(HPAGeneration, "/metadata/generation", [1.into(), 2.into()]);
}
