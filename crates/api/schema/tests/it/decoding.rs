//! How bodies are read.

use std::collections::HashSet;

use skiff_schema::{
    DecodeError, Findings, Opaque, Type, builtin, builtin_structs, conform, json, raw, yaml,
};
use skiff_value::{Value, json};

fn decode(ty: &str, text: &str) -> Result<(Value, Vec<String>), DecodeError> {
    let mut findings = Findings::default();
    let parse = if text.starts_with("{\"") {
        json::parse
    } else {
        yaml::parse
    };
    let mut value = parse(text.as_bytes(), &mut findings)?;
    conform(&mut value, builtin(ty).unwrap(), &mut findings)?;
    Ok((value, findings.into_messages()))
}

#[test]
fn values_take_the_form_that_go_writes() {
    let cases = [
        (
            "apps.v1.ReplicaSetStatus",
            "{readyReplicas: 0}",
            json!({"replicas": 0}),
        ),
        (
            "core.v1.Container",
            "{stdin: no, args: []}",
            json!({"name": "", "resources": {}}),
        ),
        (
            "core.v1.SecretVolumeSource",
            "{defaultMode: 0400, optional: off}",
            json!({"defaultMode": 256, "optional": false}),
        ),
        (
            "core.v1.ResourceRequirements",
            "limits: {a: 0.5, b: 1024Mi}",
            json!({"limits": {"a": "500m", "b": "1Gi"}}),
        ),
        (
            "core.v1.Volume",
            "{name: a, emptyDir: {}, secret: null}",
            json!({"name": "a", "emptyDir": {}}),
        ),
        (
            "meta.v1.ObjectMeta",
            "{creationTimestamp: null, labels: {a: null}}",
            json!({"labels": {"a": ""}}),
        ),
        (
            "meta.v1.ObjectMeta",
            "creationTimestamp: 2024-01-01T01:00:00.5+01:00",
            json!({"creationTimestamp": "2024-01-01T00:00:00Z"}),
        ),
        (
            "meta.v1.ObjectMeta",
            "\u{feff}---\r\n# note\r\nname: a\r\n---\r\nname: b\r\n",
            json!({"name": "a"}),
        ),
        (
            "meta.v1.ObjectMeta",
            "labels: &l {a: b, c: d}\nannotations: {<<: *l, e: f}",
            json!({"labels": {"a": "b", "c": "d"}, "annotations": {"a": "b", "c": "d", "e": "f"}}),
        ),
        (
            "meta.v1.ObjectMeta",
            "labels: {yes: a, 'no': b, 1: c}",
            json!({"labels": {"true": "a", "no": "b", "1": "c"}}),
        ),
        (
            "meta.v1.ObjectMeta",
            r#"{"name":"\ud800\\ud800\ud83d\ude80"}"#,
            json!({"name": "\u{fffd}\\ud800🚀"}),
        ),
        ("rbac.v1.PolicyRule", "verbs: []", json!({"verbs": null})),
    ];
    for (ty, text, want) in cases {
        assert_eq!(decode(ty, text), Ok((want, Vec::new())), "{text}");
    }
}

#[test]
fn unknown_and_duplicate_fields_are_named() {
    for (text, repeat) in [
        (
            r#"{"Kind":"x","spec":{"containers":[{"name":"a","name":"b"}]}}"#,
            r#"duplicate field "spec.containers[0].name""#,
        ),
        (
            "Kind: x\nspec: {containers: [{name: a, name: b}]}",
            r#"line 2: key "name" already set in map"#,
        ),
    ] {
        let (pod, findings) = decode("core.v1.Pod", text).unwrap();
        assert_eq!(findings, [repeat, r#"unknown field "Kind""#]);
        assert_eq!(pod["spec"]["containers"][0]["name"], "b");
    }
}

#[test]
fn errors_name_the_field() {
    let cases = [
        (
            "core.v1.ConfigMap",
            "data: {port: 80}",
            "number into Go struct field ConfigMap.data of type string (at data.port)",
        ),
        (
            "apps.v1.Deployment",
            "spec: {replicas: 4294967297}",
            "DeploymentSpec.spec.replicas of type int32",
        ),
        (
            "core.v1.Secret",
            "data: {k: not base64}",
            "data.k: illegal base64",
        ),
        (
            "core.v1.Node",
            "status: {capacity: {memory: 1GB}}",
            "status.capacity.memory: quantities must match",
        ),
        (
            "coordination.v1.Lease",
            "spec: {renewTime: 2024-01-01T00:00:00Z}",
            "spec.renewTime: parsing time",
        ),
        ("core.v1.Pod", "a:\n\tb: c", "YAML"),
    ];
    for (ty, text, want) in cases {
        let message = decode(ty, text).unwrap_err().to_string();
        assert!(message.contains(want), "{message}");
    }
}

#[test]
fn nesting_and_alias_growth_are_bounded() {
    let laughs = (1..12).fold("a0: &a0 [x]\n".to_owned(), |text, n| {
        format!(
            "{text}a{n}: &a{n} [{}]\n",
            format!("*a{}, ", n - 1).repeat(9)
        )
    });
    let wide = format!(
        "a: &a {}\nb: [{}]",
        "x".repeat(1 << 20),
        "*a, ".repeat(1000)
    );
    for text in [laughs, wide, "[".repeat(10_000), r#"{"a":"#.repeat(10_000)] {
        assert!(yaml::parse(text.as_bytes(), &mut Findings::default()).is_err());
    }
}

#[test]
fn what_is_accepted_can_be_parsed_again_inside_a_list() {
    let nested = |levels| {
        format!(
            r#"{{"data":{}1{}}}"#,
            r#"{"a":"#.repeat(levels),
            "}".repeat(levels)
        )
    };
    assert!(decode("apps.v1.ControllerRevision", &nested(115)).is_ok());
    assert!(
        decode("apps.v1.ControllerRevision", &nested(116))
            .unwrap_err()
            .to_string()
            .contains("nest")
    );
}

#[test]
fn the_resource_version_and_type_can_be_spliced() {
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "b"},
        "metadata": {"labels": {"l": "v"}, "resourceVersion": "7", "uid": "u", "name": "a"}});
    let mut out = Vec::new();
    let version_offsets =
        json::write_unversioned(&object, builtin("core.v1.ConfigMap").unwrap(), &mut out);
    let text = String::from_utf8(out).unwrap();
    assert_eq!(
        &text[..version_offsets.body],
        r#"{"kind":"ConfigMap","apiVersion":"v1","#
    );
    assert_eq!(
        &text[version_offsets.body..version_offsets.version],
        r#""metadata":{"name":"a","uid":"u""#
    );
    assert_eq!(
        &text[version_offsets.version..],
        r#","labels":{"l":"v"}},"data":{"a":"b"}}"#
    );
}

#[test]
fn a_double_is_written_as_go_writes_it() {
    for (sent, kept) in [
        ("2.0", "2"),
        ("0.5", "0.5"),
        ("9223372036854775808", "9223372036854776000"),
    ] {
        let mut value = serde_json::from_str(sent).unwrap();
        skiff_schema::canonicalize(
            &mut value,
            &skiff_schema::Type::Scalar(skiff_schema::Scalar::Double),
        )
        .unwrap();
        assert_eq!(value.to_string(), kept);
    }
}

#[test]
fn a_bare_number_keeps_its_spelling_where_that_matters() {
    let ty = builtin("core.v1.ResourceQuota").unwrap();
    let text =
        br#"{"metadata": {"generation": -0}, "spec": {"hard": {"a": 1e3, "b": 1.500, "c": 0.5}}}"#;
    let mut quota = json::parse_as(text, ty, &mut Findings::default()).unwrap();
    skiff_schema::canonicalize(&mut quota, ty).unwrap();
    assert_eq!(
        quota["spec"]["hard"],
        json!({"a": "1e3", "b": "1.500", "c": "500m"})
    );
}

#[test]
fn every_kind_with_a_raw_field_is_known_to_have_one() {
    // Some types contain themselves, so each is entered once.
    fn reaches_raw(ty: &Type, seen: &mut HashSet<String>) -> bool {
        match ty {
            Type::Struct { def, .. } if def.name.ends_with("JSONSchemaProps") => false,
            Type::Struct { def, .. } => {
                seen.insert(def.name.to_string())
                    && def
                        .fields()
                        .iter()
                        .any(|field| reaches_raw(&field.ty, seen))
            }
            Type::List(list) => reaches_raw(&list.item, seen),
            Type::Map(map) => reaches_raw(&map.value, seen),
            _ => matches!(ty, Type::Opaque(Opaque::Raw)),
        }
    }

    let is_kind = |ty: &&Type| {
        ty.child("kind")
            .and(ty.child("metadata"))
            .is_some_and(|it| it.child("uid").is_some())
    };
    for kind in builtin_structs().filter(is_kind) {
        let name = &kind.as_struct().unwrap().name;
        assert_eq!(
            raw::is_in(kind),
            reaches_raw(kind, &mut HashSet::new()),
            "{name}"
        );
    }
}

#[test]
fn a_repeated_key_cannot_hide_the_depth_of_raw_json() {
    let ty = builtin("apps.v1.ControllerRevision").unwrap();
    for (levels, is_accepted) in [(100, true), (120, false)] {
        let text = format!(
            r#"{{"data":{{"a":{}{},"a":"\"[["}}}}"#,
            "[".repeat(levels),
            "]".repeat(levels)
        );
        let mut value = json::parse_as(text.as_bytes(), ty, &mut Findings::default()).unwrap();
        assert_eq!(
            conform(&mut value, ty, &mut Findings::default()).is_ok(),
            is_accepted
        );
    }
}

#[test]
fn bytes_are_stored_as_go_would_write_them() {
    let ty = skiff_schema::Type::Scalar(skiff_schema::Scalar::Bytes);
    for (given, stored) in [
        ("YWJjZA==", Some("YWJjZA==")),
        ("YWJjZB==", Some("YWJjZA==")),
        ("YWJj\r\n\r\nZA==", Some("YWJjZA==")),
        ("YQ==YWJj", None),
        ("YW-jZA==", None),
        ("YWJjZA", None),
        ("YQ", None),
    ] {
        let mut value = skiff_value::Value::from(given);
        let outcome = skiff_schema::canonicalize(&mut value, &ty);
        assert_eq!(outcome.ok().and(value.as_str()), stored, "{given}");
    }
}
