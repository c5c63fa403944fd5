//! Random values of every built-in type survive every codec, and damaged input never panics.

use fastrand::Rng;
use skiff_schema::{
    Findings, Opaque, Scalar, Type, builtin_structs, canonicalize, json, protobuf, yaml,
};
use skiff_value::{Value, json};

const TEXTS: &[&str] = &[
    "",
    "a",
    "yes",
    "No",
    "~",
    "null",
    "0644",
    "1e3",
    "1_000",
    "0x1f",
    "2001-02-03",
    "a: b",
    "- a",
    "#",
    " lead",
    "path ",
    "two\nlines\n",
    " in\ndent",
    "\n",
    "\"'\\",
    "日本語🚀",
    "\u{0}\t\u{2028}",
    "<<",
    "*",
    "---",
    ".inf",
    "0X1f",
    "1__0",
    "0O17",
    "a\u{85}b",
    "a\u{2029}b",
    "a\n\tb\n\t\n",
];

/// In some places these stay empty so that they can be refused. They are never stored so, and protobuf cannot say it.
const EMPTY_UNTIL_VALIDATED: [&str; 7] = [
    "claims",
    "finalizers",
    "managedFields",
    "overhead",
    "ownerReferences",
    "policies",
    "supplementalGroups",
];

fn random_value(ty: &Type, depth: usize, random: &mut Rng) -> Value {
    let pick = |choices: Value, random: &mut Rng| {
        random.choice(choices.as_array().unwrap()).unwrap().clone()
    };
    let count = random.usize(..if depth < 7 { 3 } else { 1 });
    match ty {
        Type::Scalar(Scalar::String) => pick(json!(TEXTS), random),
        Type::Scalar(Scalar::Bool) => random.bool().into(),
        Type::Scalar(Scalar::Int32) => pick(json!([0, -1, 300, i32::MAX, i32::MIN]), random),
        Type::Scalar(Scalar::Int64) => pick(json!([0, -1, i64::MAX, i64::MIN]), random),
        Type::Scalar(Scalar::Double) => pick(json!([0, 1.5, -3]), random),
        Type::Scalar(Scalar::Bytes) => pick(json!(["AA==", "/+8="]), random),
        Type::Scalar(Scalar::Time) => pick(
            json!([null, "1970-01-01T00:00:00Z", "1950-02-03T04:05:06+01:00"]),
            random,
        ),
        Type::Scalar(Scalar::MicroTime) => {
            pick(json!([null, "1950-02-03T04:05:06.000007Z"]), random)
        }
        Type::Scalar(Scalar::Quantity) => pick(json!([0, "0.5", "1024Mi"]), random),
        Type::Scalar(Scalar::IntOrString) => pick(json!([0, -80, "", "80"]), random),
        Type::Opaque(Opaque::SchemaOrBool) => {
            pick(json!([true, false, {"type": "string"}]), random)
        }
        Type::Opaque(Opaque::SchemaOrArray) => pick(json!([{"type": "string"}, [{}, {}]]), random),
        Type::Opaque(Opaque::SchemaOrStrings) => pick(json!([{}, ["a"]]), random),
        Type::Opaque(_) => json!({"f:a": {".": [1, null]}}),
        Type::List(list) => (0..count)
            .map(|_| random_value(&list.item, depth + 1, random))
            .collect(),
        Type::Map(map) => (0..count)
            .map(|_| {
                (
                    *random.choice(TEXTS).unwrap(),
                    random_value(&map.value, depth + 1, random),
                )
            })
            .collect(),
        Type::Struct { def, .. } => {
            let on_the_wire = def.fields().iter().filter(|field| {
                !matches!(&*field.name, "kind" | "apiVersion") && field.number != 0
            });
            let chosen: Vec<_> = on_the_wire
                .filter(|_| depth < 7 && random.usize(..3) == 0)
                .collect();
            let values = chosen.into_iter().map(|field| {
                (
                    field.name.clone(),
                    random_value(&field.ty, depth + 1, random),
                )
            });
            let is_empty = |value: &Value| *value == json!([]) || *value == json!({});
            let may_stay = |name: &str| {
                def.name.ends_with("JSONSchemaProps") || EMPTY_UNTIL_VALIDATED.contains(&name)
            };
            values
                .filter(|(name, value)| !(is_empty(value) && may_stay(name)))
                .collect()
        }
    }
}

fn samples() -> impl Iterator<Item = (&'static Type, Value)> {
    let mut random = Rng::with_seed(1);
    builtin_structs().flat_map(|ty| [ty; 4]).map(move |ty| {
        let mut value = random_value(ty, 0, &mut random);
        canonicalize(&mut value, ty).unwrap();
        (ty, value)
    })
}

#[test]
fn every_type_survives_every_codec() {
    for (ty, value) in samples() {
        let mut as_json = Vec::new();
        let mut as_protobuf = Vec::new();
        let findings = &mut Findings::default();
        json::write(&value, ty, &mut as_json);
        protobuf::write_message(&value, ty, &mut as_protobuf);
        let as_yaml = yaml::to_string(&value).unwrap();
        let decoded = [
            json::parse(&as_json, findings),
            yaml::parse(as_yaml.as_bytes(), findings),
            protobuf::decode_message(&as_protobuf, ty),
        ];
        for (codec, decoded) in ["JSON", "YAML", "protobuf"].into_iter().zip(decoded) {
            let mut decoded =
                decoded.unwrap_or_else(|error| panic!("{codec}: {error} in {as_yaml}"));
            canonicalize(&mut decoded, ty).unwrap();
            assert_eq!(decoded, value, "{ty:?} through {codec}");
        }
    }
}

#[test]
fn damaged_protobuf_is_refused_or_read_but_never_panics() {
    let mut random = Rng::with_seed(2);
    let mut refused = 0;
    for (ty, value) in samples() {
        let mut bytes = Vec::new();
        protobuf::write_message(&value, ty, &mut bytes);
        bytes.push(0);
        let position = random.usize(..bytes.len());
        bytes[position] = random.u8(..);
        bytes.pop();
        let decoded =
            protobuf::decode_message(&bytes, ty).and_then(|mut value| canonicalize(&mut value, ty));
        refused += usize::from(decoded.is_err());
    }
    assert!(refused > 100, "only {refused} were refused");
}
