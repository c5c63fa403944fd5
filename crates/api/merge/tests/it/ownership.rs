//! `managedFields` under writes other than apply.

use skiff_merge::{
    Force, managers_are_valid, merge_scale_managers, same_but_for_manager_times, scale_managers,
};
use skiff_value::{Value, json};

use crate::Stored;

#[test]
fn a_create_owns_what_it_adds_to_the_empty_object() {
    let mut pod = Stored::new("v1", "Pod");
    pod.patch("one", json!({"metadata": {"name": "a", "labels": {"l": "v"}}, "spec": {"containers": [{"name": "a"}]}}));
    let fields = json!({
        "f:metadata": {"f:labels": {".": {}, "f:l": {}}},
        "f:spec": {"f:containers": {r#"k:{"name":"a"}"#: {".": {}, "f:name": {}, "f:resources": {}}}},
    });
    assert_eq!(pod.fields("one"), fields);
}

#[test]
fn an_update_takes_fields_without_conflict() {
    let mut map = Stored::new("v1", "ConfigMap");
    map.apply(
        "one",
        json!({"data": {"changed": "1", "removed": "1", "same": "1"}}),
    );
    map.patch(
        "editor",
        json!({"data": {"changed": "2", "removed": null, "same": "1"}}),
    );
    assert_eq!(map.fields("one"), json!({"f:data": {"f:same": {}}}));
    assert_eq!(map.fields("editor"), json!({"f:data": {"f:changed": {}}}));
    let before = map.object.clone();
    map.patch("editor", json!({"data": {"changed": "2"}}));
    assert_eq!(map.object, before);
}

#[test]
fn sent_entries_count_if_they_are_well_formed() {
    let entry = |api_version, fields: Value| json!([{"manager": "sent", "operation": "Update", "apiVersion": api_version, "fieldsType": "FieldsV1", "fieldsV1": fields}]);
    let cases = [
        (Value::Null, true, vec!["one"]),
        (json!([{}]), false, vec![]),
        (entry("v1", json!({"f:data": {}})), true, vec!["sent"]),
        (entry("v1", json!({"k:nonsense": {}})), false, vec!["one"]),
        (entry("", json!({"f:data": {}})), false, vec!["one"]),
        (entry("v0", json!({"f:data": {}})), true, vec![]),
    ];
    for (sent, valid, managers) in cases {
        let mut map = Stored::new("v1", "ConfigMap");
        map.apply("one", json!({"data": {"k": "v"}}));
        let patch = json!({"metadata": {"managedFields": sent}});
        assert_eq!(managers_are_valid(&patch), valid, "{sent}");
        map.patch("editor", patch);
        assert_eq!(map.managers(), managers, "{sent}");
    }
}

#[test]
fn a_cleared_object_is_untracked_until_the_next_apply() {
    let mut map = Stored::new("v1", "ConfigMap");
    map.patch("one", json!({"data": {"a": "1"}}));
    map.patch("one", json!({"metadata": {"managedFields": [{}]}}));
    map.patch("one", json!({"data": {"b": "1"}}));
    assert!(map.managers().is_empty());
    let conflict = map
        .try_apply("two", &json!({"data": {"b": "2"}}), Force::No)
        .unwrap_err();
    assert!(
        conflict.message.contains("before-first-apply"),
        "{conflict}"
    );
}

#[test]
fn the_oldest_updaters_are_folded_into_one() {
    let mut map = Stored::new("v1", "ConfigMap");
    for name in "a b c d e f g h i j k l".split(' ') {
        map.patch(name, json!({"data": {name: "1"}}));
    }
    assert_eq!(
        map.managers().join(" "),
        "ancient-changes d e f g h i j k l"
    );
    assert_eq!(
        map.fields("ancient-changes"),
        json!({"f:data": {".": {}, "f:a": {}, "f:b": {}, "f:c": {}}})
    );
}

#[test]
fn only_times_are_ignored_when_comparing() {
    let mut map = Stored::new("v1", "ConfigMap");
    map.patch("one", json!({"data": {"a": "1"}}));
    let cases = [
        ("/metadata/managedFields/0/time", true),
        ("/metadata/managedFields/0/manager", false),
        ("/metadata/uid", false),
        ("/data/a", false),
    ];
    for (pointer, same) in cases {
        let mut other = map.object.clone();
        *other.pointer_mut(pointer).unwrap() = json!("other");
        assert_eq!(
            same_but_for_manager_times(&map.object, &other),
            same,
            "{pointer}"
        );
    }
}

#[test]
fn a_write_to_the_scale_takes_the_replica_count() {
    let path = ["spec", "replicas"];
    let mut deployment = Stored::new("apps/v1", "Deployment");
    deployment.apply("ci", json!({"spec": {"replicas": 2, "paused": true}}));
    let mut scale = Stored::new("autoscaling/v1", "Scale");
    scale.object["metadata"] =
        json!({"uid": "1", "managedFields": scale_managers(&deployment.object, &path)});
    scale.object["spec"]["replicas"] = json!(2);

    let before = deployment.object.clone();
    merge_scale_managers(&mut deployment.object, &scale.object, &path);
    assert_eq!(deployment.object, before);

    scale.patch("autoscaler", json!({"spec": {"replicas": 6}}));
    merge_scale_managers(&mut deployment.object, &scale.object, &path);
    assert_eq!(deployment.fields("ci"), json!({"f:spec": {"f:paused": {}}}));
    assert_eq!(
        deployment.fields("autoscaler"),
        json!({"f:spec": {"f:replicas": {}}})
    );
    assert_eq!(deployment.entries()[1]["apiVersion"], "apps/v1");
}
