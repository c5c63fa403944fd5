//! Converts metrics between the nested form of autoscaling/v2 and the flat one of v1's annotations.

use skiff_value::{Value, json};

use super::metrics::SOURCES;

/// One of the two lists of metrics.
pub(super) struct Metrics {
    /// The type of an item in v1.
    pub(super) ty: &'static str,
    /// The v2 struct that holds the amounts. In v1 their names start with the same word.
    amounts: &'static str,
}

pub(super) const WANTED: Metrics = Metrics {
    ty: "autoscaling.v1.MetricSpec",
    amounts: "target",
};
pub(super) const MEASURED: Metrics = Metrics {
    ty: "autoscaling.v1.MetricStatus",
    amounts: "current",
};

impl Metrics {
    /// Each field of a source in v1, with its path in v2.
    fn fields(&self, source: &str) -> Vec<(String, Vec<&'static str>)> {
        let named = |name: &str, path: &[&'static str]| (name.to_owned(), path.to_vec());
        let amount = |suffix: &str, name| {
            (
                format!("{}{suffix}", self.amounts),
                vec![self.amounts, name],
            )
        };
        let name = named("metricName", &["metric", "name"]);
        let selector = ["metric", "selector"];
        let value = amount("Value", "value");
        let average = amount("AverageValue", "averageValue");

        match source {
            "object" => {
                let average = named("averageValue", &average.1);
                vec![
                    name,
                    named("selector", &selector),
                    named("target", &["describedObject"]),
                    value,
                    average,
                ]
            }
            "pods" => vec![name, named("selector", &selector), average],
            "external" => vec![name, named("metricSelector", &selector), value, average],
            _ => {
                let utilization = amount("AverageUtilization", "averageUtilization");
                vec![
                    named("name", &["name"]),
                    named("container", &["container"]),
                    utilization,
                    average,
                ]
            }
        }
    }

    pub(super) fn flatten(&self, metric: &Value) -> Value {
        let mut flat = json!({"type": metric["type"]});
        for (_, source) in SOURCES
            .into_iter()
            .filter(|(_, source)| metric[source].is_object())
        {
            for (name, path) in self.fields(source) {
                flat[source][name] = path
                    .iter()
                    .fold(&metric[source], |value, step| &value[step])
                    .clone();
            }
        }
        flat
    }

    pub(super) fn nest(&self, flat: &Value) -> Value {
        let mut metric = json!({"type": flat["type"]});
        for (_, source) in SOURCES
            .into_iter()
            .filter(|(_, source)| flat[source].is_object())
        {
            for (name, path) in self.fields(source) {
                *path
                    .iter()
                    .fold(&mut metric[source], |value, step| &mut value[step]) =
                    flat[source][name].clone();
            }
            if let Some(target) = metric[source].get_mut("target") {
                infer_target_type(source, target);
            }
        }
        metric
    }
}

/// v1 has no field for it.
fn infer_target_type(source: &str, target: &mut Value) {
    let has = |field: &str| !target[field].is_null();
    let is_average_object = source == "object" && has("averageValue");
    let ty = if has("averageUtilization") {
        "Utilization"
    } else if has("value") && !is_average_object {
        "Value"
    } else {
        "AverageValue"
    };
    target["type"] = ty.into();

    // v1 cannot leave this value out, so a zero stands for none.
    if is_average_object && target["value"] == "0" {
        target["value"] = Value::Null;
    }
}
