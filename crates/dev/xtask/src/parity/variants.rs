//! Makes variants of an object from its type, so that fields which no sample sets are tried too.

use std::fmt;

use fastrand::Rng;
use skiff_schema::{Field, Scalar, Type};
use skiff_value::{Value, json};

const TEXTS: &[&str] = &[
    "",
    "a",
    "Mixed Case!",
    "a.example.com",
    "example.com/a",
    "/abs",
    "../up",
    "*",
    "192.0.2.1",
    "192.0.2.0/24",
    "80",
    "True",
    "None",
];
const KEYS: &[&str] = &[
    "a",
    "cpu",
    "memory",
    "storage",
    "hugepages-2Mi",
    "example.com/a",
    "kubernetes.io/a",
    "bad key!",
];
/// What each server sets in its own way, and the schemas of custom resources, which skiff does not check.
const UNTOUCHED: &[&str] = &[
    "managedFields",
    "resourceVersion",
    "selfLink",
    "nodePort",
    "healthCheckNodePort",
    "openAPIV3Schema",
];

/// One value set, or removed if it is null.
pub(super) struct Edit {
    path: Vec<Step>,
    value: Value,
}

enum Step {
    Key(String),
    Index(usize),
}

/// Edits of the metadata that kinds treat differently, and that chance would seldom make.
pub(super) fn standing() -> impl Iterator<Item = Edit> {
    let edits = [
        ("generateName", json!("*")),
        ("finalizers", json!(["a"])),
        ("resourceVersion", Value::Null),
        ("labels", json!({"added": "a"})),
        ("annotations", json!({"added": "a"})),
        (
            "ownerReferences",
            json!([{"apiVersion": "v1", "kind": "A", "name": "a", "uid": "a"}]),
        ),
    ];
    edits.into_iter().map(|(key, value)| Edit {
        path: ["metadata", key].map(|key| Step::Key(key.into())).into(),
        value,
    })
}

/// Walks down from the root, or from the field `focus`, mostly along what the object has, and changes what it arrives at.
pub(super) fn choose(
    mut value: &Value,
    mut ty: &Type,
    focus: Option<&str>,
    random: &mut Rng,
) -> Edit {
    let mut path = Vec::new();
    let mut field = None;

    while path.len() < 2 && ty.as_struct().is_some() || !value.is_null() && random.usize(..8) > 0 {
        let step;
        (step, ty, field) = match ty {
            Type::Struct { def, .. } => {
                let usable = |field: &&Field| match (path.is_empty(), focus) {
                    (true, Some(focus)) => field.name == focus,
                    (true, None) => field.number != 0 && field.name != "status",
                    _ => field.number != 0 && !UNTOUCHED.contains(&&*field.name),
                };
                let weight = |field: &Field| match &value[&field.name] {
                    _ if field.name == "metadata" => 1,
                    Value::Object(_) | Value::Array(_) => 12,
                    _ => 3,
                };
                let weighted: Vec<_> = def
                    .fields()
                    .iter()
                    .filter(usable)
                    .flat_map(|field| std::iter::repeat_n(field, weight(field)))
                    .collect();
                let Some(chosen) = random.choice(weighted) else {
                    break;
                };
                (Step::Key(chosen.name.clone()), &chosen.ty, Some(chosen))
            }
            Type::List(list) => (
                Step::Index(
                    random.usize(..=value.as_array().map_or(0, |items| items.len() * 3)) / 3,
                ),
                &list.item,
                field,
            ),
            Type::Map(map) => {
                let present = value
                    .as_object()
                    .into_iter()
                    .flatten()
                    .map(|entry| entry.0.as_str());
                let keys: Vec<_> = present
                    .flat_map(|key| [key; 4])
                    .chain(KEYS.iter().copied())
                    .collect();
                (
                    Step::Key(random.choice(keys).unwrap_or_default().into()),
                    &map.value,
                    None,
                )
            }
            _ => break,
        };

        value = match &step {
            Step::Key(key) => &value[key],
            Step::Index(index) => &value[index],
        };
        path.push(step);
    }

    let removes = !value.is_null() && random.usize(..4) == 0;
    Edit {
        value: if removes {
            Value::Null
        } else {
            invent(ty, field, 0, random)
        },
        path,
    }
}

fn invent(ty: &Type, field: Option<&Field>, depth: usize, random: &mut Rng) -> Value {
    let mut pick = |choices: Value| {
        choices
            .as_array()
            .and_then(|choices| random.choice(choices))
            .cloned()
            .unwrap_or_default()
    };

    match ty {
        Type::Scalar(Scalar::String) => match field
            .map(|field| &field.enumeration)
            .filter(|values| !values.is_empty())
        {
            Some(values) => pick(
                values
                    .iter()
                    .map(String::as_str)
                    .cycle()
                    .take(values.len() * 3)
                    .chain(["", "other"])
                    .collect(),
            ),
            None => pick(
                TEXTS
                    .iter()
                    .copied()
                    .chain(["a"; 6])
                    .chain([&*"a".repeat(64), &*"a".repeat(300)])
                    .collect(),
            ),
        },
        Type::Scalar(Scalar::Bool) => pick(json!([true, true, false])),
        Type::Scalar(Scalar::Int32 | Scalar::Int64 | Scalar::Double) => {
            pick(json!([-1, 0, 1, 1, 2, 101, 65536, i32::MAX]))
        }
        Type::Scalar(Scalar::Bytes) => pick(json!(["", "YQ=="])),
        Type::Scalar(Scalar::Time) => "2020-01-02T03:04:05Z".into(),
        Type::Scalar(Scalar::MicroTime) => "2020-01-02T03:04:05.000006Z".into(),
        Type::Scalar(Scalar::Quantity) => {
            pick(json!(["-1", "0", "100u", "500m", "1", "2Mi", "3Gi"]))
        }
        Type::Scalar(Scalar::IntOrString) => {
            pick(json!([-1, 0, 1, 70000, "", "a", "0%", "50%", "150%"]))
        }
        Type::Opaque(_) => json!({"type": "string"}),
        Type::List(list) => (0..random.usize(1..3))
            .map(|_| invent(&list.item, field, depth + 1, random))
            .collect(),
        Type::Map(map) => {
            json!({(random.choice(KEYS).copied().unwrap_or_default()): invent(&map.value, field, depth + 1, random)})
        }
        Type::Struct { def, .. } => {
            let odds = def.fields().len().max(2);
            let usable = def.fields().iter().filter(|field| {
                depth < 6 && field.number != 0 && !UNTOUCHED.contains(&&*field.name)
            });
            let chosen: Vec<_> = usable
                .filter(|field| {
                    if field.required {
                        random.usize(..8) > 0
                    } else {
                        random.usize(..odds) == 0
                    }
                })
                .collect();
            chosen
                .into_iter()
                .map(|field| {
                    (
                        field.name.clone(),
                        invent(&field.ty, Some(field), depth + 1, random),
                    )
                })
                .collect()
        }
    }
}

impl Edit {
    pub(super) fn applied_to(&self, base: &Value) -> Value {
        let mut object = base.clone();
        let slot = self
            .path
            .iter()
            .fold(&mut object, |parent, step| match step {
                Step::Key(key) => &mut parent[key],
                Step::Index(index) => {
                    let mut items = parent
                        .as_array_mut()
                        .map(std::mem::take)
                        .unwrap_or_default();
                    items.resize(items.len().max(index + 1), Value::Null);
                    *parent = items.into();
                    &mut parent[index]
                }
            });

        *slot = self.value.clone();
        object
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.iter().try_for_each(|step| match step {
            Step::Key(key) => write!(out, ".{key}"),
            Step::Index(index) => write!(out, "[{index}]"),
        })?;
        write!(
            out,
            " = {:.400}",
            self.value
                .to_string()
                .replace(&"a".repeat(300), "a*300")
                .replace(&"a".repeat(64), "a*64")
        )
    }
}
