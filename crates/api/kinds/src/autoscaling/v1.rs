//! HorizontalPodAutoscaler in autoscaling/v1, which keeps in annotations what it has no field for.

use std::sync::LazyLock;

use skiff_release::{Gate, Release};
use skiff_schema::Type;
use skiff_value::{Value, json};

use super::flat_metrics::{MEASURED, Metrics, WANTED};
use super::{changes, table, v2};
use crate::engine::column::join;
use crate::engine::defaults::{Defaulter, Defaults};
use crate::{Backing, Context, Cursor, Editor, Resource, Strategy, View, builtin};

pub(super) const DEFAULTS: &[Defaulter] = &[
    Defaulter::Rule(V1, |autoscaler| edit_as_v2(autoscaler, |_| {})),
    Defaulter::Value(
        "autoscaling.v1.HorizontalPodAutoscalerSpec",
        "minReplicas",
        "1",
    ),
];

const V1: &str = "autoscaling.v1.HorizontalPodAutoscaler";
const V2: &str = "autoscaling.v2.HorizontalPodAutoscaler";
const METRICS: &str = "autoscaling.alpha.kubernetes.io/metrics";
const CURRENT_METRICS: &str = "autoscaling.alpha.kubernetes.io/current-metrics";
const CONDITIONS: &str = "autoscaling.alpha.kubernetes.io/conditions";
const BEHAVIOR: &str = "autoscaling.alpha.kubernetes.io/behavior";
pub(super) const ANNOTATIONS: [&str; 4] = [METRICS, CURRENT_METRICS, CONDITIONS, BEHAVIOR];
const TOLERANCES: [&str; 2] = [
    "spec.behavior.scaleUp.tolerance",
    "spec.behavior.scaleDown.tolerance",
];

pub(super) fn resource(release: Release) -> Resource {
    let view = View {
        of: "autoscaling/v2",
        to_stored,
        from_stored: |autoscaler| to_v1(&autoscaler),
    };
    let targets =
        |autoscaler: Cursor| table::targets(Cursor::new(&to_v2(autoscaler.value()), builtin(V2)));
    super::resource(release, "autoscaling/v1", Autoscaler, targets)
        .backed_by(Backing::View(view))
        .status(Status, &["spec"])
}

/// The rules of v2, whose paths the findings have.
struct Autoscaler;

impl Strategy for Autoscaler {
    fn prepare_create(&self, new: &mut Editor, context: &Context) {
        edit_as_v2(new, |new| {
            new.clear("status");
            drop_tolerances(new, None, context.release);
        });
    }

    fn prepare_update(&self, new: &mut Editor, old: Cursor, context: &Context) {
        let old = to_v2(old.value());
        let old = Cursor::new(&old, builtin(V2));

        let mut is_changed = false;
        edit_as_v2(new, |new| {
            new.copy("status", old);
            drop_tolerances(new, Some(old), context.release);
            is_changed = !new.at("spec").same(old.get("spec"));
        });

        // Part of the spec is in annotations, where the usual comparison does not look.
        if is_changed && context.release.on(Gate::HPAGeneration) {
            let generation = old.at("metadata.generation").int();
            new.set("metadata.generation", generation.saturating_add(1));
        }
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        let mut converted = to_v2(new.value());
        if !context.release.has(changes::OBJECT_TARGET_NEEDS_NO_VALUE) {
            let mut autoscaler = Editor::new(&mut converted, builtin(V2));
            for mut metric in autoscaler
                .items("spec.metrics")
                .filter(|it| it.at("object").is_set())
            {
                metric.default("object.target.value", "0");
            }
        }

        let old = old.map(|old| to_v2(old.value()));
        let old = old.as_ref().map(|old| Cursor::new(old, builtin(V2)));
        v2::Autoscaler.validate(
            Cursor::new(&converted, builtin(V2)).placed(new),
            old,
            context,
        );
    }

    fn finish(&self, new: &mut Editor) {
        replace(new, &to_stored(new.view().value().clone()));
    }
}

/// They are in an annotation here, so they are not dropped as other gated fields are.
fn drop_tolerances(new: &mut Editor, old: Option<Cursor>, release: Release) {
    let was_used = old.is_some_and(|old| TOLERANCES.iter().any(|path| old.at(path).is_set()));
    if !release.on(Gate::HPAConfigurableTolerance) && !was_used {
        TOLERANCES.iter().for_each(|path| new.clear(path));
    }
}

struct Status;

impl Strategy for Status {
    fn prepare_update(&self, new: &mut Editor, old: Cursor, _: &Context) {
        edit_as_v2(new, |new| {
            new.copy("spec", Cursor::new(&to_v2(old.value()), builtin(V2)))
        });
    }

    fn validate(&self, new: Cursor, _: Option<Cursor>, _: &Context) {
        let converted = to_v2(new.value());
        v2::validate_status(Cursor::new(&converted, builtin(V2)).placed(new), None);
    }
}

fn edit_as_v2(autoscaler: &mut Editor, edit: impl FnOnce(&mut Editor)) {
    let mut converted = to_v2(autoscaler.view().value());
    edit(&mut Editor::new(&mut converted, builtin(V2)));
    replace(autoscaler, &converted);
}

fn replace(autoscaler: &mut Editor, stored: &Value) {
    let converted = to_v1(stored);
    let given = autoscaler.view();
    let has_only_percentage = !given
        .at("metadata.annotations")
        .key(CURRENT_METRICS)
        .is_set()
        && *given.get("status").value() == converted["status"];

    for path in ["metadata.annotations", "spec", "status"] {
        autoscaler.copy(path, Cursor::new(&converted, builtin(V1)));
    }
    // The annotation cannot leave out the average value, so it would have a zero stored.
    if has_only_percentage {
        autoscaler.remove("metadata.annotations", CURRENT_METRICS);
    }
}

fn to_stored(autoscaler: Value) -> Value {
    static DEFAULTS: LazyLock<Defaults> = LazyLock::new(|| Defaults::new(v2::DEFAULTS));

    let mut stored = to_v2(&autoscaler);
    // No default of an autoscaler depends on the release.
    DEFAULTS.apply(&mut stored, builtin(V2), Release::default());
    // An apply tries out a field's removal by converting. In Kubernetes that brings back the CPU target, but not this.
    Editor::new(&mut stored, builtin(V2))
        .copy("spec.minReplicas", Cursor::new(&autoscaler, builtin(V1)));
    stored
}

/// An object of type `to` with the fields that both versions have.
fn shared_fields(from: Cursor, to: &Type) -> Value {
    let mut object = skiff_schema::empty(to);
    let mut editor = Editor::new(&mut object, to);

    let spec = [
        "spec.scaleTargetRef",
        "spec.minReplicas",
        "spec.maxReplicas",
    ];
    let status = [
        "status.observedGeneration",
        "status.lastScaleTime",
        "status.currentReplicas",
        "status.desiredReplicas",
    ];
    ["metadata"]
        .iter()
        .chain(&spec)
        .chain(&status)
        .for_each(|path| editor.copy(path, from));
    object
}

/// An annotation that cannot be read counts as absent.
fn to_v2(autoscaler: &Value) -> Value {
    let from = Cursor::new(autoscaler, builtin(V1));
    let annotation =
        |key| serde_json::from_str::<Value>(from.at("metadata.annotations").key(key).str()).ok();
    let list = |key, ty| -> Option<Vec<_>> {
        annotation(key)?
            .as_array()?
            .iter()
            .map(|item| decode(item.clone(), ty))
            .collect()
    };
    let metrics = |key, kind: Metrics| {
        Some(
            list(key, kind.ty)?
                .iter()
                .map(|it| kind.nest(it))
                .collect::<Vec<_>>(),
        )
    };

    let mut object = shared_fields(from, builtin(V2));
    let mut editor = Editor::new(&mut object, builtin(V2));
    let mut wanted = metrics(METRICS, WANTED).unwrap_or_default();
    wanted.extend(
        from.at("spec.targetCPUUtilizationPercentage")
            .opt_int()
            .map(v2::cpu_target),
    );
    editor.set("spec.metrics", wanted);

    let cpu = |percent| {
        vec![
            json!({"type": "Resource", "resource": {"name": "cpu", "current": {"averageUtilization": percent}}}),
        ]
    };
    let measured = metrics(CURRENT_METRICS, MEASURED).or(from
        .at("status.currentCPUUtilizationPercentage")
        .opt_int()
        .map(cpu));
    editor.set("status.currentMetrics", measured);

    editor.set(
        "status.conditions",
        list(
            CONDITIONS,
            "autoscaling.v2.HorizontalPodAutoscalerCondition",
        ),
    );
    let behavior = annotation(BEHAVIOR)
        .and_then(|it| decode(it, "autoscaling.v2.HorizontalPodAutoscalerBehavior"));
    editor.set(
        "spec.behavior",
        behavior.filter(|behavior| *behavior != json!({})),
    );
    v2::default_autoscaler(&mut editor);
    object
}

fn to_v1(autoscaler: &Value) -> Value {
    let from = Cursor::new(autoscaler, builtin(V2));
    let cpu_percent = |metric: Cursor, amounts| {
        let is_cpu =
            metric.get("type").str() == "Resource" && metric.at("resource.name").str() == "cpu";
        metric
            .get("resource")
            .get(amounts)
            .get("averageUtilization")
            .opt_int()
            .filter(|_| is_cpu)
    };

    let wanted = from.at("spec.metrics").items();
    let measured = from.at("status.currentMetrics").items();

    let mut object = shared_fields(from, builtin(V1));
    let mut editor = Editor::new(&mut object, builtin(V1));

    editor.set(
        "spec.targetCPUUtilizationPercentage",
        wanted.clone().find_map(|it| cpu_percent(it, "target")),
    );
    editor.set(
        "status.currentCPUUtilizationPercentage",
        measured
            .clone()
            .rev()
            .find_map(|it| cpu_percent(it, "current")),
    );

    let others = wanted.filter(|metric| cpu_percent(*metric, "target").is_none());
    let conditions = from
        .at("status.conditions")
        .items()
        .map(|it| it.value().clone());
    for (key, text) in [
        (
            METRICS,
            encode(others.map(|it| WANTED.flatten(it.value())), WANTED.ty),
        ),
        (
            CURRENT_METRICS,
            encode(measured.map(|it| MEASURED.flatten(it.value())), MEASURED.ty),
        ),
        (
            CONDITIONS,
            encode(
                conditions,
                "autoscaling.v1.HorizontalPodAutoscalerCondition",
            ),
        ),
        (
            BEHAVIOR,
            Some(from.at("spec.behavior"))
                .filter(|it| it.is_set())
                .map(encode_behavior),
        ),
    ] {
        if let Some(text) = text {
            editor.put("metadata.annotations", key, text);
        }
    }
    object
}

fn decode(value: Value, ty: &str) -> Option<Value> {
    let mut value = with_declared_case(value, builtin(ty));
    skiff_schema::canonicalize(&mut value, builtin(ty))
        .ok()
        .map(|()| value)
}

/// A JSON list with the fields in Kubernetes' order, unless it would be empty.
fn encode(items: impl Iterator<Item = Value>, ty: &str) -> Option<String> {
    let mut text = Vec::new();
    for item in items.filter_map(|item| decode(item, ty)) {
        text.push(if text.is_empty() { b'[' } else { b',' });
        skiff_schema::json::write(&item, builtin(ty), &mut text);
    }
    let text = String::from_utf8(text)
        .ok()
        .filter(|text| !text.is_empty())?;
    Some(
        text.replace('<', "\\u003c")
            .replace('>', "\\u003e")
            .replace('&', "\\u0026")
            + "]",
    )
}

/// This annotation has capitalized names, and leaves out nothing.
fn encode_behavior(behavior: Cursor) -> String {
    fn write(value: &Value, ty: &Type) -> String {
        match (value, ty.as_struct(), ty.item()) {
            (Value::Object(_), Some(def), _) => {
                let entries = def.fields().iter().map(|field| {
                    let (first, rest) = field.name.split_at(1);
                    format!(
                        r#""{}{rest}":{}"#,
                        first.to_uppercase(),
                        write(&value[&field.name], &field.ty)
                    )
                });
                format!("{{{}}}", join(entries, ","))
            }
            (Value::Array(items), _, Some(item)) => {
                format!("[{}]", join(items.iter().map(|it| write(it, item)), ","))
            }
            _ => value.to_string(),
        }
    }
    write(
        behavior.value(),
        builtin("autoscaling.v2.HorizontalPodAutoscalerBehavior"),
    )
}

/// Annotations may spell a field's name in any case.
fn with_declared_case(value: Value, ty: &Type) -> Value {
    match (value, ty.as_struct(), ty.item()) {
        (Value::Object(entries), Some(def), _) => entries
            .into_iter()
            .filter_map(|(name, entry)| {
                let field = def
                    .fields()
                    .iter()
                    .find(|field| field.name.eq_ignore_ascii_case(&name))?;
                Some((field.name.to_string(), with_declared_case(entry, &field.ty)))
            })
            .collect(),
        (Value::Array(items), _, Some(item)) => items
            .into_iter()
            .map(|it| with_declared_case(it, item))
            .collect(),
        (other, ..) => other,
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use super::{BEHAVIOR, METRICS, v2};
    use crate::autoscaling::v2::tests::sample;

    /// v1 cannot leave out the target value, so this has one of zero.
    const AVERAGE_OF_AN_OBJECT: &str = r#"[{"type":"Object","object":{"target":{"kind":"A","name":"a"},"metricName":"m","averageValue":"2"}}]"#;

    #[test]
    fn every_source_and_the_behaviour_survive_a_round_trip() {
        let metric = json!({"name": "a", "selector": {"matchLabels": {"a": "b"}}});
        let average = json!({"type": "AverageValue", "averageValue": "2"});
        let described = json!({"kind": "A", "name": "a"});
        let metrics = json!([
            {"type": "Object", "object": {"describedObject": described, "metric": metric, "target": {"type": "Value", "value": "3"}}},
            {"type": "Pods", "pods": {"metric": metric, "target": average}},
            {"type": "External", "external": {"metric": metric, "target": {"type": "Value", "value": "3"}}},
            {"type": "ContainerResource", "containerResource": {"name": "cpu", "container": "a", "target": average}},
            v2::cpu_target(50),
        ]);
        let stored = sample(
            "autoscaling/v2 horizontalpodautoscalers",
            json!({"metrics": metrics, "behavior": {}}),
        )
        .created();
        let seen = super::to_v1(&stored);
        assert_eq!(seen["spec"]["targetCPUUtilizationPercentage"], 50);
        assert!(
            seen["metadata"]["annotations"][BEHAVIOR]
                .as_str()
                .unwrap()
                .starts_with(r#"{"ScaleUp":{"Stab"#)
        );
        let back = super::to_stored(seen);
        assert_eq!(
            [&back["metadata"], &back["spec"]],
            [&stored["metadata"], &stored["spec"]]
        );
    }

    #[test]
    fn findings_have_the_paths_of_v2() {
        sample("autoscaling/v1 horizontalpodautoscalers", json!({})).check_creates(&[
            (
                json!({"spec": {"targetCPUUtilizationPercentage": 0}}),
                &["spec.metrics[0].resource.target.averageUtilization: Invalid"],
            ),
            (
                json!({"metadata": {"annotations": {METRICS: r#"[{"type":"Pods"}]"#}}}),
                &["spec.metrics[0].pods: Required"],
            ),
            (json!({"metadata": {"annotations": {METRICS: "[7"}}}), &[]),
            (
                json!({"metadata": {"annotations": {METRICS: AVERAGE_OF_AN_OBJECT}}}),
                &[],
            ),
        ]);
    }

    #[test]
    fn a_status_with_only_the_percentage_is_stored_without_an_average_value() {
        let sample = sample("autoscaling/v1 horizontalpodautoscalers status", json!({}));
        let stored = super::to_stored(
            sample.updated(json!({"status": {"currentCPUUtilizationPercentage": 3}})),
        );
        assert_eq!(
            stored["status"]["currentMetrics"][0]["resource"]["current"],
            json!({"averageUtilization": 3})
        );
    }
}
