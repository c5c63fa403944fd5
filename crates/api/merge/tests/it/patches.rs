//! JSON patch and strategic merge patch.

use skiff_merge::{json_patch, strategic_merge_patch};
use skiff_meta::Status;
use skiff_schema::builtin;
use skiff_value::{Value, json};

use crate::{container_names, containers};

fn patched(mut object: Value, patch: &Value) -> Result<Value, u16> {
    json_patch(&mut object, patch.to_string().as_bytes())
        .map(|()| object)
        .map_err(|error| Status::from(error).code)
}

fn merged(mut pod: Value, patch: Value) -> Result<Value, u16> {
    let ty = builtin("core.v1.Pod").unwrap();
    strategic_merge_patch(&mut pod, patch, ty)
        .map(|()| pod)
        .map_err(|error| Status::from(error).code)
}

#[test]
fn json_patch_is_as_lenient_as_in_kubernetes() {
    let cases = [
        (
            json!({"op": "add", "path": "/l/-", "value": 3}),
            Ok(json!({"l": [1, 2, 3]})),
        ),
        (
            json!({"op": "add", "path": "/a~1b~0", "value": 3}),
            Ok(json!({"l": [1, 2], "a/b~": 3})),
        ),
        (
            json!({"op": "remove", "path": "/l/-1"}),
            Ok(json!({"l": [1]})),
        ),
        (
            json!({"op": "replace", "path": "/new", "value": 3}),
            Ok(json!({"l": [1, 2], "new": 3})),
        ),
        (
            json!({"op": "test", "path": "/absent", "value": null}),
            Ok(json!({"l": [1, 2]})),
        ),
        (
            json!({"op": "move", "from": "/l/0", "path": "/l/1"}),
            Ok(json!({"l": [2, 1]})),
        ),
        (
            json!({"op": "copy", "from": "/l", "path": "/m"}),
            Ok(json!({"l": [1, 2], "m": [1, 2]})),
        ),
        (json!({"op": "test", "path": "/l/0", "value": 2}), Err(422)),
        (json!({"op": "add", "path": "/l/3", "value": 3}), Err(422)),
        (
            json!({"op": "add", "path": "/absent/k", "value": 3}),
            Err(422),
        ),
        (json!({"op": "remove", "path": "/absent"}), Err(422)),
        (json!({"op": "swap", "path": "/l"}), Err(422)),
        (json!("remove"), Err(400)),
    ];
    for (operation, expected) in cases {
        assert_eq!(
            patched(json!({"l": [1, 2]}), &json!([operation])),
            expected,
            "{operation}"
        );
    }
}

#[test]
fn json_patch_is_bounded() {
    let deepen = json!([
        {"op": "add", "path": "/t", "value": {}},
        {"op": "move", "from": "/l", "path": "/t/l"},
        {"op": "move", "from": "/t", "path": "/l"},
    ]);
    let cases = [
        (json!([{"op": "test", "path": "/absent"}]), 10_001, 413),
        (
            json!([{"op": "copy", "from": "/l", "path": "/l/-"}]),
            40,
            422,
        ),
        (deepen, 3000, 422),
    ];
    for (operations, times, code) in cases {
        let patch = std::iter::repeat_n(operations.as_array().unwrap().clone(), times)
            .flatten()
            .collect();
        assert_eq!(
            patched(json!({"l": ["x".repeat(1000)]}), &patch),
            Err(code),
            "{operations}"
        );
    }
}

#[test]
fn strategic_merge_orders_lists_as_kubernetes_does() {
    // The live names, the patch's, those it deletes, its $setElementOrder, and the result.
    let cases = [
        ("ab", "c", "", None, "cab"),
        ("abc", "b", "", None, "abc"),
        ("abc", "ca", "", None, "bca"),
        ("abc", "bd", "", None, "abdc"),
        ("abc", "", "b", None, "ac"),
        ("ab", "c", "", Some("bca"), "bca"),
        ("axb", "", "", Some("ba"), "xba"),
        ("ax", "c", "", Some("ac"), "acx"),
        ("abx", "c", "b", Some("ac"), "axc"),
    ];
    for (live, items, deleted, order, expected) in cases {
        let mut list = containers(items);
        list.as_array_mut().unwrap().extend(
            deleted
                .chars()
                .map(|name| json!({"name": name, "$patch": "delete"})),
        );
        let mut patch = json!({"spec": {"containers": list}});
        if let Some(order) = order {
            patch["spec"]["$setElementOrder/containers"] = containers(order);
        }
        let pod = merged(
            json!({"spec": {"containers": containers(live)}}),
            patch.clone(),
        )
        .unwrap();
        assert_eq!(container_names(&pod), expected, "{live} + {patch}");
    }
}

#[test]
fn strategic_merge_follows_every_directive() {
    let volume = json!({"name": "v", "emptyDir": {}});
    let pod = json!({
        "metadata": {"finalizers": ["a", "b"], "labels": {"a": "1"}},
        "spec": {"containers": [{"name": "a", "args": ["1"]}], "volumes": [volume]},
    });
    let cases = [
        (
            "metadata",
            "finalizers",
            json!({"finalizers": ["b", "c"]}),
            Ok(json!(["a", "b", "c"])),
        ),
        (
            "metadata",
            "finalizers",
            json!({"$deleteFromPrimitiveList/finalizers": ["a"]}),
            Ok(json!(["b"])),
        ),
        (
            "metadata",
            "labels",
            json!({"labels": {"a": null, "b": "2"}}),
            Ok(json!({"b": "2"})),
        ),
        (
            "metadata",
            "labels",
            json!({"labels": {"$patch": "replace", "b": "2"}}),
            Ok(json!({"b": "2"})),
        ),
        (
            "metadata",
            "labels",
            json!({"labels": {"$patch": "delete"}}),
            Ok(json!({})),
        ),
        (
            "metadata",
            "annotations",
            json!({"annotations": {"a": null, "b": "2"}}),
            Ok(json!({"b": "2"})),
        ),
        (
            "spec",
            "containers",
            json!({"containers": [{"name": "a", "args": ["2"]}]}),
            Ok(json!([{"name": "a", "args": ["2"]}])),
        ),
        (
            "spec",
            "containers",
            json!({"containers": [{"$patch": "replace"}, {"name": "b"}]}),
            Ok(containers("b")),
        ),
        (
            "spec",
            "volumes",
            json!({"volumes": [{"name": "v", "$retainKeys": ["name", "secret"], "secret": {}}]}),
            Ok(json!([{"name": "v", "secret": {}}])),
        ),
        (
            "spec",
            "",
            json!({"volumes": [{"name": "v", "$retainKeys": ["name"], "secret": {}}]}),
            Err(400),
        ),
        ("spec", "", json!({"$setElementOrder": []}), Err(400)),
        (
            "spec",
            "",
            json!({"containers": [{"image": "nameless"}]}),
            Err(500),
        ),
        (
            "spec",
            "",
            json!({"containers": containers("ab"), "$setElementOrder/containers": containers("ba")}),
            Err(500),
        ),
        ("spec", "", json!({"$patch": "shuffle"}), Err(500)),
    ];
    for (part, field, patch, expected) in cases {
        let result = merged(pod.clone(), json!({part: patch})).map(|pod| pod[part][field].clone());
        assert_eq!(result, expected, "{patch}");
    }
}
