//! Server-side apply.

use skiff_merge::{Force, Ownable, Versions, Writer};
use skiff_schema::{Type, builtin};
use skiff_value::{Value, json};

use crate::{Stored, container_names, containers};

#[test]
fn changing_the_fields_of_others_conflicts_unless_forced() {
    let mut map = Stored::new("v1", "ConfigMap");
    map.apply("one", json!({"data": {"a": "1", "b": "1"}}));
    map.patch("editor", json!({"data": {"c": "1"}}));
    let one = map
        .try_apply("two", &json!({"data": {"a": "2"}}), Force::No)
        .unwrap_err();
    assert_eq!(
        (one.code, &*one.message),
        (
            409,
            r#"Apply failed with 1 conflict: conflict with "one": .data.a"#
        )
    );

    let body = json!({"data": {"a": "2", "b": "2", "c": "2"}});
    let all = map.try_apply("two", &body, Force::No).unwrap_err();
    assert_eq!(
        all.message,
        "Apply failed with 3 conflicts: conflicts with \"editor\" using v1:\n- .data.c\nconflicts with \"one\":\n- .data.a\n- .data.b"
    );
    assert_eq!(
        all.to_value()["details"]["causes"][1]["reason"],
        "FieldManagerConflict"
    );
    map.try_apply("two", &body, Force::Yes).unwrap();
    assert_eq!(map.managers(), ["two"]);
}

#[test]
fn a_shared_field_goes_with_its_last_owner() {
    let mut map = Stored::new("v1", "ConfigMap");
    map.apply("one", json!({"data": {"k": "v"}}));
    map.apply("two", json!({"data": {"k": "v"}}));
    assert_eq!(
        map.entries()[0]["time"],
        Value::Null,
        "an apply that changes no value records no time"
    );
    map.apply("one", json!({}));
    assert_eq!(
        (&map.object["data"], map.managers()),
        (&json!({"k": "v"}), vec!["two"])
    );
    map.apply("two", json!({}));
    assert_eq!(
        (&map.object["data"], map.managers()),
        (&Value::Null, vec![])
    );
}

#[test]
fn claims_follow_the_schema() {
    let cases = [
        (
            json!({"spec": {"selector": {"app": "web"}}}),
            json!({"f:spec": {"f:selector": {}}}),
        ),
        (
            json!({"spec": {"ports": [{"port": 53}]}}),
            json!({"f:spec": {"f:ports": {r#"k:{"port":53,"protocol":"TCP"}"#: {".": {}, "f:port": {}}}}}),
        ),
        (
            json!({"metadata": {"finalizers": ["a<b"]}}),
            json!({"f:metadata": {"f:finalizers": {r#"v:"a\u003cb""#: {}}}}),
        ),
        (
            json!({"metadata": {"labels": null}, "spec": {}}),
            json!({"f:metadata": {"f:labels": {}}, "f:spec": {}}),
        ),
        (json!({"spec": {"ports": []}}), Value::Null),
        (json!({"status": {"loadBalancer": {}}}), Value::Null),
    ];
    for (body, fields) in cases {
        let mut service = Stored {
            scope: Ownable::Except(&["status"]),
            ..Stored::new("v1", "Service")
        };
        service.apply("one", body.clone());
        assert_eq!(service.fields("one"), fields, "{body}");
    }
}

#[test]
fn a_narrow_endpoint_owns_only_its_fields() {
    let mut pod = Stored {
        scope: Ownable::Only(&["spec.containers.*.resources"]),
        ..Stored::new("v1", "Pod")
    };
    let container = json!({"name": "a", "image": "i", "resources": {"limits": {"cpu": "1"}}});
    pod.apply(
        "one",
        json!({"spec": {"hostname": "h", "containers": [container]}}),
    );
    let item = json!({".": {}, "f:resources": {"f:limits": {"f:cpu": {}}}});
    assert_eq!(
        pod.fields("one"),
        json!({"f:spec": {"f:containers": {r#"k:{"name":"a"}"#: item}}})
    );
}

#[test]
fn lists_take_the_applied_order_around_the_items_of_others() {
    let cases = [
        ("ab", "c", "abc"),
        ("ab", "bca", "bca"),
        ("axb", "ba", "xba"),
        ("axb", "cab", "caxb"),
        ("xay", "ba", "xbay"),
    ];
    for (live, applied, expected) in cases {
        let mut pod = Stored::new("v1", "Pod");
        pod.patch("creator", json!({"spec": {"containers": containers(live)}}));
        pod.apply("one", json!({"spec": {"containers": containers(applied)}}));
        assert_eq!(container_names(&pod.object), expected, "{live} + {applied}");
    }
}

#[test]
fn what_is_no_longer_applied_goes_with_its_defaults() {
    let mut pod = Stored::new("v1", "Pod");
    let probe = json!({"exec": {"command": ["true"]}});
    pod.apply(
        "one",
        json!({"spec": {"containers": [{"name": "a", "livenessProbe": probe}, {"name": "b"}]}}),
    );
    pod.object["spec"]["containers"][0]["livenessProbe"]["periodSeconds"] = json!(10);
    pod.object["spec"]["containers"][0]["imagePullPolicy"] = json!("Always");
    pod.apply("one", json!({"spec": {"containers": [{"name": "a"}]}}));
    assert_eq!(
        pod.object["spec"]["containers"],
        json!([{"name": "a", "imagePullPolicy": "Always", "resources": {}}])
    );
}

#[test]
fn live_duplicates_stay_until_their_key_is_applied() {
    let env = |env: Value| json!({"spec": {"containers": [{"name": "a", "env": env}]}});
    let mut pod = Stored::new("v1", "Pod");
    pod.patch(
        "creator",
        env(json!([{"name": "A", "value": "1"}, {"name": "A", "value": "2"}])),
    );
    pod.apply("one", env(json!([{"name": "B"}])));
    assert_eq!(
        pod.object["spec"]["containers"][0]["env"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
    let single = env(json!([{"name": "A", "value": "3"}]));
    let conflict = pod.try_apply("one", &single, Force::No).unwrap_err();
    assert!(
        conflict
            .message
            .ends_with(r#".spec.containers[name="a"].env[name="A"]"#),
        "{conflict}"
    );
    pod.try_apply("one", &single, Force::Yes).unwrap();
    assert_eq!(
        pod.object["spec"]["containers"][0]["env"],
        json!([{"name": "A", "value": "3"}])
    );
}

#[test]
fn bad_configurations_are_refused() {
    let cases = [
        (json!({"kind": "Service"}), 400, "invalid object type"),
        (
            json!({"metadata": {"managedFields": []}}),
            400,
            "metadata.managedFields must be nil",
        ),
        (
            json!({"extra": 1}),
            500,
            ".extra: field not declared in schema",
        ),
        (
            json!({"metadata": {"labels": {"k": 1}}}),
            500,
            ".metadata.labels.k: expected string",
        ),
        (
            json!({"spec": {"containers": containers("aa")}}),
            500,
            r#"duplicate entries for key [name="a"]"#,
        ),
        (
            json!({"spec": {"containers": [null]}}),
            500,
            ".spec.containers: element 0",
        ),
        (
            json!({"spec": {"tolerations": [{"keys": "k"}]}}),
            500,
            ".spec.tolerations[0].keys: field not declared",
        ),
    ];
    for (body, code, phrase) in cases {
        let status = Stored::new("v1", "Pod")
            .try_apply("one", &body, Force::No)
            .unwrap_err();
        assert!(
            status.code == code && status.message.contains(phrase),
            "{body}: {status:?}"
        );
    }
}

#[test]
fn kubectl_inherits_what_client_side_apply_set() {
    const KEY: &str = "kubectl.kubernetes.io/last-applied-configuration";
    let last =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"kept": "1", "edited": "1"}});
    let mut map = Stored::new("v1", "ConfigMap");
    map.patch(
        "client-side",
        json!({"metadata": {"annotations": {KEY: last.to_string()}}, "data": last["data"]}),
    );
    map.patch("editor", json!({"data": {"edited": "2"}}));

    let refused = map
        .try_apply(
            "kubectl",
            &json!({"data": {"kept": "3", "edited": "3"}}),
            Force::No,
        )
        .unwrap_err();
    assert_eq!(
        refused.message,
        r#"Apply failed with 1 conflict: conflict with "editor" using v1: .data.edited"#
    );
    assert!(
        map.try_apply("other", &json!({"data": {"kept": "3"}}), Force::No)
            .is_err()
    );
    map.apply("kubectl", json!({"data": {"kept": "3"}}));
    assert_eq!(
        map.object["metadata"]["annotations"][KEY],
        "{\"apiVersion\":\"v1\",\"data\":{\"kept\":\"3\"},\"kind\":\"ConfigMap\",\"metadata\":{\"name\":\"a\"}}\n"
    );
}

/// The two Event APIs, as far as `message` and `note` go.
struct Events;

impl Versions for Events {
    fn has(&self, api_version: &str) -> bool {
        matches!(api_version, "v1" | "events.k8s.io/v1")
    }

    fn convert(&self, object: &Value, _from: &str, to: &str) -> Option<(Value, &Type)> {
        let (ty, name) = match to {
            "v1" => ("core.v1.Event", "message"),
            "events.k8s.io/v1" => ("events.v1.Event", "note"),
            _ => return None,
        };
        let mut fields = object.as_object()?.clone();
        let text = fields.remove("message").or(fields.remove("note"));
        fields.extend(text.map(|text| (name.into(), text)));
        fields.insert("apiVersion".into(), json!(to));
        Some((Value::Object(fields), builtin(ty)?))
    }
}

#[test]
fn ownership_holds_across_versions() {
    let apply = |live: &Value, manager, api_version, mut body: Value| {
        let (live, ty) = Events.convert(live, "", api_version).unwrap();
        let scope = &Ownable::All;
        let now = "2025-01-01T00:00:00Z";
        let writer = Writer {
            manager,
            api_version,
            subresource: None,
            now,
            ty,
            scope,
            versions: Some(&Events),
        };
        skiff_merge::merge_patch(
            &mut body,
            &json!({"apiVersion": api_version, "kind": "Event", "metadata": {"name": "a"}}),
        );
        skiff_merge::apply(&live, body, &writer, Force::No)
    };
    let empty = Stored::new("v1", "Event").object;
    let event = apply(&empty, "old", "v1", json!({"message": "m", "reason": "r"})).unwrap();
    let conflict = apply(&event, "new", "events.k8s.io/v1", json!({"note": "n"})).unwrap_err();
    assert!(
        conflict.to_string().ends_with(r#""old": .message"#),
        "{conflict}"
    );

    let event = apply(&event, "new", "events.k8s.io/v1", json!({"note": "m"})).unwrap();
    let event = apply(&event, "old", "v1", json!({})).unwrap();
    assert_eq!(
        (&event["message"], &event["reason"]),
        (&json!("m"), &Value::Null)
    );
    assert_eq!(
        apply(&event, "new", "v1", json!({})).unwrap()["message"],
        Value::Null
    );
}
