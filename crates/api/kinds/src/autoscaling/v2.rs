//! HorizontalPodAutoscaler in autoscaling/v2: defaults, bounds and scaling behaviour.

use skiff_release::{Gate, Release};
use skiff_value::{Value, json};

use super::{changes, metrics, table, v1};
use crate::engine::defaults::Defaulter;
use crate::engine::strategy::Validate;
use crate::{Context, Cursor, Editor, Resource, Strategy};

pub(super) const DEFAULTS: &[Defaulter] = &[
    Defaulter::Rule("autoscaling.v2.HorizontalPodAutoscaler", default_autoscaler),
    Defaulter::Value(
        "autoscaling.v2.HorizontalPodAutoscalerSpec",
        "minReplicas",
        "1",
    ),
    Defaulter::Rule(
        "autoscaling.v2.HorizontalPodAutoscalerBehavior",
        default_behavior,
    ),
    Defaulter::Value("autoscaling.v2.HPAScalingRules", "selectPolicy", r#""Max""#),
];

pub(super) fn resource(release: Release) -> Resource {
    super::resource(release, "autoscaling/v2", Autoscaler, table::targets)
        .status(Validate(validate_status), &["spec"])
}

/// The metric for a percentage of the requested CPU.
pub(super) fn cpu_target(percent: i64) -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": percent});
    json!({"type": "Resource", "resource": {"name": "cpu", "target": target}})
}

/// What holds for the stored object, whichever version it came in.
pub(super) fn default_autoscaler(autoscaler: &mut Editor) {
    autoscaler.default("spec.metrics", [cpu_target(80)]);
    v1::ANNOTATIONS
        .iter()
        .for_each(|key| autoscaler.remove("metadata.annotations", key));
}

fn default_behavior(behavior: &mut Editor) {
    let policy = |ty: &str, value: u8| json!({"type": ty, "value": value, "periodSeconds": 15});
    behavior.default("scaleUp.stabilizationWindowSeconds", 0);
    behavior.default(
        "scaleUp.policies",
        [policy("Pods", 4), policy("Percent", 100)],
    );
    behavior.default("scaleDown.policies", [policy("Percent", 100)]);
}

pub(super) struct Autoscaler;

impl Strategy for Autoscaler {
    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        let spec = new.get("spec");
        let least = spec.get("minReplicas");
        let target = spec.get("scaleTargetRef");

        // Without the gate, a stored minimum of zero may still stay.
        let may_be_zero = context.release.on(Gate::HPAScaleToZero)
            || old.is_some_and(|old| old.at("spec.minReplicas").opt_int() == Some(0));
        least.between(if may_be_zero { 0 } else { 1 }, i32::MAX.into());

        let most = spec.get("maxReplicas");
        if most.is_zero() && context.release.has(changes::MAX_REPLICAS_REQUIRED) {
            most.required("must be set and greater than 0");
        } else if most.int() < 1 {
            most.invalid("must be greater than 0");
        }
        if most.int() < least.int() {
            most.invalid("must be greater than or equal to `minReplicas`");
        }

        metrics::validate_reference(target);
        let is_same = |old: Cursor, field| {
            target
                .get(field)
                .same(old.at("spec.scaleTargetRef").get(field))
        };
        if !old.is_some_and(|old| is_same(old, "apiVersion") && is_same(old, "kind")) {
            metrics::validate_api_version(
                target,
                target.get("kind").str() != "ReplicationController",
            );
        }

        let sources = spec.get("metrics");
        sources.items().for_each(metrics::validate);
        if least.int() == 0
            && !sources
                .items()
                .any(|it| matches!(it.get("type").str(), "Object" | "External"))
        {
            sources
                .forbidden("must specify at least one Object or External metric to support scaling to zero replicas");
        }
        [spec.at("behavior.scaleUp"), spec.at("behavior.scaleDown")]
            .into_iter()
            .filter(|it| it.is_set())
            .for_each(validate_rules);
    }
}

fn validate_rules(rules: Cursor) {
    rules.get("stabilizationWindowSeconds").between(0, 3600);
    rules
        .get("selectPolicy")
        .one_of_if_set(&["Disabled", "Max", "Min"]);
    rules.get("tolerance").non_negative();
    if rules.get("policies").len() == 0 {
        rules
            .get("policies")
            .required("must specify at least one Policy");
    }

    for policy in rules.get("policies").items() {
        policy.get("type").one_of(&["Percent", "Pods"]);
        policy.get("value").between(1, i32::MAX.into());
        policy.get("periodSeconds").between(1, 1800);
    }
}

pub(super) fn validate_status(new: Cursor, _: Option<Cursor>) {
    new.at("status.currentReplicas").non_negative();
    new.at("status.desiredReplicas").non_negative();
    for condition in new.at("status.conditions").items() {
        condition.get("observedGeneration").non_negative();
    }
}

#[cfg(test)]
pub(super) mod tests {
    use skiff_value::{Value, json};

    use crate::engine::testing::Sample;

    pub(in crate::autoscaling) fn sample(path: &'static str, mut spec: Value) -> Sample {
        spec["scaleTargetRef"] =
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"});
        spec["maxReplicas"] = 5.into();
        Sample::new(path, json!({"spec": spec}))
    }

    #[test]
    fn behaviour_is_completed_and_each_metric_has_one_source() {
        let sample = sample(
            "autoscaling/v2 horizontalpodautoscalers",
            json!({"behavior": {"scaleUp": {"tolerance": "1"}}}),
        );
        let spec = &sample.created()["spec"];
        assert_eq!(spec["metrics"], json!([super::cpu_target(80)]));
        assert_eq!(
            json!([
                spec["behavior"]["scaleUp"]["tolerance"],
                spec["behavior"]["scaleDown"]["selectPolicy"]
            ]),
            json!(["1", "Max"])
        );
        let pods = json!({"metric": {"name": "a"}, "target": {"type": "Value", "value": "0"}});
        sample.check_creates(&[
            (
                json!({"spec": {"minReplicas": 0}}),
                &["spec.metrics: Forbidden"],
            ),
            (
                json!({"spec": {"behavior": {"scaleUp": {"policies": []}}}}),
                &["spec.behavior.scaleUp.policies: Required"],
            ),
            (
                json!({"spec": {"minReplicas": 6}}),
                &["spec.maxReplicas: Invalid"],
            ),
            (
                json!({"spec": {"metrics": [{"type": "Object", "pods": pods}]}}),
                &[
                    "spec.metrics[0].object: Required",
                    "spec.metrics[0].pods.target.value: Invalid",
                    "spec.metrics[0].pods.target.averageValue: Required",
                ],
            ),
        ]);
    }
}
