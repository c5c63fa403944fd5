//! Words what keeps a pod off a node, and the least change that lets it on. A node that others
//! use is never relabelled or untainted for one pod's sake.

use serde::Deserialize;
use serde_json::{Value, json};
use skiff_meta::Quantity;
use skiff_rules::node_affinity::NodeSelector;
use skiff_rules::taints::Taint;

use super::{Miss, REQUIRED, Survey};
use crate::why::advice::{Origin, meant};
use crate::why::cache::ReadCache;
use crate::why::model::{Object, items, quantity, text};
use crate::why::paths::{rename, walk};

/// A change to a pod spec.
type Edit<'e> = Box<dyn Fn(&mut Value) + 'e>;

pub(super) struct Remedy<'r> {
    words: String,
    /// `None` if the remedy lies outside the pod.
    edit: Option<Edit<'r>>,
}

fn outside<'r>(words: String) -> Remedy<'r> {
    Remedy { words, edit: None }
}

fn own<'r>(words: String, edit: impl Fn(&mut Value) + 'r) -> Remedy<'r> {
    Remedy {
        words,
        edit: Some(Box::new(edit)),
    }
}

impl<'s> Survey<'s> {
    /// The nearest miss in words, and its fix.
    pub(in crate::why) fn describe(
        &self,
        cache: &ReadCache,
        origin: Origin,
        node: &Object,
        misses: &[Miss],
    ) -> (String, String) {
        let whats: Vec<_> = misses.iter().take(4).map(|miss| what(miss, node)).collect();
        let detail = format!(
            "nearest miss: {} {}",
            node.metadata.name,
            whats.join(" and ")
        );

        let remedy = |miss| {
            self.correction(miss, node)
                .unwrap_or_else(|| remedy(miss, node))
        };
        let (edits, others): (Vec<_>, Vec<_>) =
            misses.iter().map(remedy).partition(|it| it.edit.is_some());

        let mut steps: Vec<_> = others.into_iter().map(|it| it.words).collect();
        if !edits.is_empty() {
            let words: Vec<_> = edits.iter().map(|it| &*it.words).collect();
            let edit = |spec: &mut Value| {
                edits
                    .iter()
                    .flat_map(|it| &it.edit)
                    .for_each(|edit| edit(spec));
            };
            steps.push(origin.advise(cache, &words.join(", and "), &edit));
        }
        steps.dedup();
        (detail, steps.join("; and "))
    }

    /// The remedy, if the miss looks like a slip of the pen.
    pub(super) fn correction<'r>(&self, miss: &'r Miss, node: &'r Object) -> Option<Remedy<'r>> {
        let keys = || node.metadata.labels.iter().map(|(key, _)| key);
        match *miss {
            Miss::Taint(ref taint) => self.toleration_correction(taint),
            _ if !self.unmet.contains(miss) => None,

            Miss::Label { key, wanted } => {
                let labels = &node.metadata.labels;
                let right_key = labels
                    .get(key)
                    .map(|_| key)
                    .or_else(|| meant(key, keys()))?;
                let value = labels.get(right_key)?;
                let right_value = (value == wanted)
                    .then_some(value)
                    .or(meant(wanted, [value]))?;

                let words = format!("correct the nodeSelector to {right_key}={right_value}");
                Some(own(words, move |spec| {
                    if spec["nodeSelector"].get(key).is_some() {
                        spec["nodeSelector"][key] = Value::Null;
                        spec["nodeSelector"][right_key] = json!(right_value);
                    }
                }))
            }

            Miss::Spread(key) => {
                let right = meant(key, keys())?;
                let is_place = |pointer: &str| pointer.starts_with("/topologySpread");
                let words = format!("correct the topologyKey to {right}");
                Some(own(words, move |spec| rename(spec, &is_place, key, right)))
            }

            Miss::Affinity => self.affinity_correction(node),
            _ => None,
        }
    }

    fn toleration_correction<'r>(&self, taint: &'r Taint) -> Option<Remedy<'r>> {
        let is_attempt = |toleration: &&&Value| {
            let key = text(&toleration["key"]);
            let compares = matches!(text(&toleration["operator"]), "Gt" | "Lt");
            let value = text(&toleration["value"]);

            // With another value altogether, it is meant for another pool.
            let is_near_value = value.is_empty()
                || *value == *taint.value
                || meant(value, [&*taint.value]).is_some();
            !compares
                && is_near_value
                && (*key == *taint.key || meant(key, [&*taint.key]).is_some())
        };
        let attempt = (*self.idle_tolerations.iter().find(is_attempt)?).clone();

        let words = format!(
            "correct its toleration for {} to match {}",
            text(&attempt["key"]),
            written(taint)
        );
        Some(own(words, move |spec| {
            let mut tolerations = spec["tolerations"].as_array_mut().into_iter().flatten();
            let Some(toleration) = tolerations.find(|it| **it == attempt) else {
                return;
            };

            toleration["key"] = json!(taint.key);
            if toleration["operator"] != "Exists" {
                toleration["value"] = json!(Some(&taint.value).filter(|it| !it.is_empty()));
            }
            if toleration
                .get("effect")
                .is_some_and(|effect| *effect != *taint.effect)
            {
                toleration["effect"] = json!(taint.effect);
                toleration["tolerationSeconds"] = Value::Null;
            }
        }))
    }

    fn affinity_correction<'r>(&self, node: &'r Object) -> Option<Remedy<'r>> {
        let labels = &node.metadata.labels;
        let required = &self.spec["affinity"]["nodeAffinity"][REQUIRED];

        let mut slips = Vec::new();
        for (_, rule) in walk(required, "nodeSelectorTerms[].matchExpressions[]") {
            let key = text(&rule["key"]);
            let Some(own) = labels.get(key) else {
                let right = meant(key, labels.iter().map(|(key, _)| key));
                slips.extend(right.map(|right| (key.to_owned(), right)));
                continue;
            };

            let values = items(&rule["values"]).iter().map(text);
            if rule["operator"] == "In" && values.clone().all(|value| value != own) {
                slips.extend(values.filter_map(|it| Some((it.to_owned(), meant(it, [own])?))));
            }
        }

        let (wrong, right) = slips.first()?;
        let words = format!("correct {wrong} to {right} in the nodeAffinity");
        let correct = move |value: &mut Value, under: &str| {
            for (wrong, right) in &slips {
                rename(value, &|pointer| pointer.starts_with(under), wrong, right);
            }
        };

        let mut corrected = required.clone();
        correct(&mut corrected, "");
        let is_enough = NodeSelector::deserialize(corrected)
            .ok()?
            .matches(&node.metadata);
        is_enough.then(|| {
            own(words, move |spec| {
                correct(spec, "/affinity/nodeAffinity/required")
            })
        })
    }
}

fn written(taint: &Taint) -> String {
    let equals = if taint.value.is_empty() { "" } else { "=" };
    format!("{}{equals}{}:{}", taint.key, taint.value, taint.effect)
}

/// Follows the node's name.
fn what(miss: &Miss, node: &Object) -> String {
    match *miss {
        Miss::Label { key, wanted } => match node.metadata.labels.get(key) {
            None => format!("lacks the label {key}={wanted}"),
            Some(value) => format!("has {key}={value}, not {wanted}"),
        },
        Miss::Affinity | Miss::Elsewhere => "does not match the required nodeAffinity".into(),
        Miss::Spread(key) => format!("lacks the label {key}, by which the pods are spread"),
        Miss::Volume(claim) => format!("cannot reach the volume of claim {claim}"),
        Miss::Cordon => "is cordoned".into(),
        Miss::Down => "is not ready".into(),
        Miss::Condition(ref taint) | Miss::Taint(ref taint) => {
            format!("has the taint {}", written(taint))
        }
        Miss::Room {
            resource: "pods",
            all,
            ..
        } => format!("is full with its {} pods", all / 1000),
        Miss::Room {
            resource,
            wanted,
            free,
            ..
        } => {
            let has = if free == 0 {
                "no".into()
            } else {
                amount(resource, free)
            };
            format!(
                "has {has} {resource} free, and the pod requests {}",
                amount(resource, wanted)
            )
        }
    }
}

fn remedy<'r>(miss: &'r Miss, node: &Object) -> Remedy<'r> {
    let name = &node.metadata.name;
    match *miss {
        Miss::Label { key, wanted } => {
            let words = format!(
                "drop {key}={wanted} from the nodeSelector (or, if the pod needs it, add such a node)"
            );
            own(words, move |spec| {
                if let Some(selector) = spec["nodeSelector"].as_object_mut() {
                    selector.remove(key);
                }
            })
        }
        Miss::Affinity => {
            let words = "drop the required nodeAffinity (or, if the pod needs it, add such a node)";
            own(words.into(), |spec| {
                if let Some(affinity) = spec.pointer_mut("/affinity/nodeAffinity") {
                    affinity[REQUIRED] = Value::Null;
                }
            })
        }
        Miss::Spread(key) => own(
            format!("spread by {key} with ScheduleAnyway"),
            soften_spread,
        ),
        Miss::Taint(ref taint) => {
            let words = format!(
                "if the pod is meant for such nodes, tolerate {}",
                written(taint)
            );
            own(words, |spec| tolerate(spec, taint))
        }

        Miss::Elsewhere => outside("bring back the node that it names, or delete the pod".into()),
        Miss::Volume(claim) => outside(format!(
            "add a node that can reach the volume of claim {claim}"
        )),
        Miss::Cordon => outside(format!(
            "add a node, or once the work on this one is done: kubectl uncordon {name}"
        )),
        Miss::Down | Miss::Condition(_) => outside(format!("mend the node: skiff why node/{name}")),

        Miss::Room {
            resource: "pods", ..
        } => outside("add a node".into()),
        Miss::Room {
            resource,
            wanted,
            free: 0,
            ..
        } => outside(format!(
            "add a node with {} {resource} free",
            amount(resource, wanted)
        )),
        Miss::Room {
            resource,
            wanted,
            free,
            ..
        } => {
            let words = format!(
                "request at most {} {resource} (or, if the pod needs more, add a node with {} free)",
                amount(resource, free),
                amount(resource, wanted)
            );
            own(words, move |spec| shrink(spec, resource, wanted - free))
        }
    }
}

fn tolerate(spec: &mut Value, taint: &Taint) {
    let mut toleration = json!({"key": taint.key, "effect": taint.effect});
    match &*taint.value {
        "" => toleration["operator"] = json!("Exists"),
        value => toleration["value"] = json!(value),
    }

    let mut tolerations = items(&spec["tolerations"]).to_vec();
    tolerations.push(toleration);
    spec["tolerations"] = json!(tolerations);
}

/// Takes `excess` from the container that asks for most, if that one alone can give it.
fn shrink(spec: &mut Value, resource: &str, excess: i64) {
    // A limit without a request is also the request.
    let request = |container: &Value| {
        let sides = ["requests", "limits"].map(|side| &container["resources"][side][resource]);
        sides
            .into_iter()
            .find_map(quantity)
            .map_or(0, Quantity::milli)
    };
    let is_set_elsewhere = spec["resources"]["requests"].get(resource).is_some()
        || items(&spec["initContainers"])
            .iter()
            .any(|it| request(it) > excess);

    let containers = spec["containers"].as_array_mut().into_iter().flatten();
    let largest = containers.max_by_key(|container| request(container));
    let Some(container) = largest.filter(|it| request(it) > excess && !is_set_elsewhere) else {
        return;
    };

    let smaller = json!(amount(resource, request(container) - excess));
    let resources = &mut container["resources"];
    if matches!(resource, "cpu" | "memory" | "ephemeral-storage") {
        resources["requests"][resource] = smaller;
        return;
    }

    // Of any other resource, the request must equal the limit.
    if resources["requests"].get(resource).is_some() {
        resources["requests"][resource] = smaller.clone();
    }
    resources["limits"][resource] = smaller;
}

/// Rounded down to a unit that people use.
fn amount(resource: &str, milli: i64) -> String {
    let is_bytes =
        matches!(resource, "memory" | "ephemeral-storage") || resource.starts_with("hugepages");
    match milli / 1000 {
        bytes if is_bytes && bytes >= 1 << 30 && bytes % (1 << 30) == 0 => {
            format!("{}Gi", bytes >> 30)
        }
        bytes if is_bytes && bytes >= 1 << 20 => format!("{}Mi", bytes >> 20),
        _ => Quantity::from_milli(milli).to_string(),
    }
}

pub(in crate::why) fn soften_spread(spec: &mut Value) {
    let constraints = spec["topologySpreadConstraints"].as_array_mut();
    for constraint in constraints.into_iter().flatten() {
        constraint["whenUnsatisfiable"] = json!("ScheduleAnyway");
        constraint["minDomains"] = Value::Null;
    }
}
