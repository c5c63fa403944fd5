//! What is fixed in workloads and pod groups, and what may change.

use skiff_value::json;

use crate::engine::testing::Sample;

#[test]
fn only_the_size_of_a_gang_changes() {
    let policy = |policy| json!({"spec": {"schedulingPolicy": policy}});
    let sample = Sample::new(
        "scheduling.k8s.io/v1beta1 podgroups",
        policy(json!({"gang": {"minCount": 2}})),
    );
    assert_eq!(
        sample.created()["spec"]["disruptionMode"],
        json!({"single": {}})
    );

    sample.check_creates(&[(
        policy(json!({"basic": {}})),
        &["spec.schedulingPolicy: Invalid"],
    )]);
    sample.check_updates(&[
        (policy(json!({"gang": {"minCount": 3}})), &[]),
        (
            policy(json!({"gang": {"minCount": 0}})),
            &["spec.schedulingPolicy.gang.minCount: Required"],
        ),
        (
            json!({"spec": {"priority": 1}}),
            &["spec.priority: Invalid"],
        ),
    ]);
}

#[test]
fn a_workload_keeps_its_templates_which_share_a_priority() {
    let template = |name, priority| json!({"name": name, "priority": priority, "schedulingPolicy": {"basic": {}}});
    let holding = |templates| json!({"spec": {"podGroupTemplates": templates}});
    let sample = Sample::new(
        "scheduling.k8s.io/v1beta1 workloads",
        holding(json!([template("a", 1)])),
    );

    sample.check_creates(&[
        (
            holding(json!([template("a", 1), template("b", 2)])),
            &["spec: Invalid"],
        ),
        (
            holding(json!([template("a", 1), template("a", 1)])),
            &["spec.podGroupTemplates[1]: Duplicate"],
        ),
    ]);
    sample.check_updates(&[(
        holding(json!([template("b", 1)])),
        &[
            "spec.podGroupTemplates: Forbidden",
            "spec.podGroupTemplates[0]: Forbidden",
        ],
    )]);
}
