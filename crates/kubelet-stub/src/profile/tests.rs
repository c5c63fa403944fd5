//! What a profile or an annotation with a mistake is told.

use serde_json::json;

use super::*;

#[test]
fn a_mistake_in_a_profile_is_named_with_its_line() {
    for (yaml, start, part) in [
        (
            "pods:\n- fault: crush",
            "p:2:",
            "\"crush\" is not a fault; use one of image-pull, crash",
        ),
        ("pods:\n- match: {}\n  delay: 2s", "p:3:", "delay"),
        ("pods:\n- match:\n    label: {a: b}", "p:3:", "labels"),
        (
            "pods:\n- delays:\n    pull: 2",
            "p:3:",
            "\"2\" is not a delay",
        ),
        ("pods:\n- delays: {pull: 3s-1s}", "p:2:", "is not a delay"),
        ("pods:\n- failureRate: 20", "p:2:", "from 0 to 1, or as 20%"),
        ("pods:\n- exitCode: 300", "p:2:", "from 0 to 255"),
        ("pods:\n- logs: hello", "p:2:", "expected a list"),
        ("pods:\n- crash", "p:2:", "expected keys with values"),
        ("pods:\n- memory: 64MB", "p:2:", "64Mi"),
        ("pods:\n- memory: 64m", "p:2:", "thousandths of a byte"),
        ("pods:\n- logs: []\n  cpu: lots", "p:3:", "250m"),
        ("pods:\n- logs: []\n  cpu: -1", "p:3:", "250m"),
        ("pods:\n- cpu: [1, 2]", "p:2:", "or a curve"),
        ("pods:\n- cpu: {}", "p:2:", "no points"),
        ("pods:\n- cpu: {9:00: 1, 09:00: 2}", "p:2:", "same time"),
        (
            "pods:\n- sharedCpu:\n    03:00: 1\n    24:00: 2",
            "p:4:",
            "\"24:00\" is not a time of day",
        ),
        (
            "pods:\n- sharedCpu:\n    03:00: 1\n    04:00: much",
            "p:4:",
            "not an amount",
        ),
        ("\nextends: fast", "p:2:", "instant, realistic"),
        ("\nversion: 2", "p:2:", "version 1"),
        (
            "nodes:\n- name: Big\n  count: 1",
            "p:2:",
            "not a name for nodes",
        ),
        ("nodes:\n- name: a", "p:2:", "count"),
        (
            "nodes:\n- {name: a, count: 1}\n- {name: a, count: 1}",
            "p:3:",
            "a pool \"a\" already",
        ),
        (
            "nodes:\n- {name: a, count: 1, size: {cpus: 4}}",
            "p:2:",
            "the size has \"cpus\"",
        ),
        (
            "nodes:\n- {name: a, count: 1, taints: [{key: a, effect: Never}]}",
            "p:2:",
            "NoSchedule",
        ),
        (
            "nodes:\n- {name: a, count: 1, zones: [a b]}",
            "p:2:",
            "not a valid value",
        ),
        (
            "nodes:\n- {name: a, count: 1, reserved: {cpu: 33}}",
            "p:2:",
            "have only 32",
        ),
        (
            "nodes:\n- {name: a, count: 1, reserved: {gpu: 1}}",
            "p:2:",
            "have none",
        ),
        (
            "nodes:\n- name: a\n  count: 1\n  devices:\n  - {driver: A, count: 1}",
            "p:5:",
            "not a driver's name",
        ),
        (
            "nodes:\n- name: a\n  count: 1\n  devices:\n  - {driver: a, count: 1, attributes: {v: 1.5}}",
            "p:5:",
            "{version: 1.2.3}",
        ),
        (
            "nodes:\n- {name: a, count: 1, devices: [{driver: a.b, count: 1}, {driver: a.b, count: 2}]}",
            "p:2:",
            "another name",
        ),
        ("standIns:\n  webhook: true", "p:2:", "webhooks"),
        (
            "pods:\n- creates: [{kind: Secret}]",
            "p:2:",
            "metadata.name",
        ),
        ("pods:\n- exec: [{stdout: hello}]", "p:2:", "command"),
        ("seed: 1\nseed: 2", "p:2:", "seed"),
    ] {
        let message = Profile::parse("p", yaml).unwrap_err().to_string();
        assert!(
            message.starts_with(start) && message.contains(part),
            "{yaml:?}: {message}"
        );
    }
}

#[test]
fn the_built_in_profiles_and_the_example_load() {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/profile.yaml");
    let loaded = ["instant", "realistic", example].map(|source| Profile::load(source).unwrap());
    assert_eq!(
        loaded.map(|profile| (profile.pooled_nodes(), profile.rules.len())),
        [(0, 0), (0, 1), (8, 5)]
    );

    assert!(
        Profile::parse("empty", "# nothing yet\npods:\n")
            .unwrap()
            .rules
            .is_empty()
    );

    assert!(
        Profile::load("realistc")
            .unwrap_err()
            .to_string()
            .contains("instant, realistic or charts")
    );
}

#[test]
fn a_mistake_in_an_annotation_is_named() {
    for (annotation, expected) in [
        (" oom , container=web,cpu=1", ""),
        ("Crash", "\"Crash\" is not a fault"),
        ("", "\"\" is not a fault"),
        ("crash,oom", "it names two faults"),
        ("crash,container=db", "the pod has no container \"db\""),
        ("cpus=1", "\"cpus\" is not a setting"),
        ("cpu=lots", "\"lots\" is not an amount"),
    ] {
        let pod = json!({"metadata": {"annotations": {"skiff/simulate": annotation}}, "spec": {"containers": [{"name": "web"}]}});
        let problem = Rule::of_annotation(&serde_json::from_value(pod).unwrap())
            .unwrap()
            .err()
            .unwrap_or_default();
        assert!(
            problem.starts_with(expected) && problem.is_empty() == expected.is_empty(),
            "{annotation}: {problem}"
        );
    }
}

#[test]
fn an_annotation_in_the_wrong_place_is_pointed_out() {
    for (metadata, expected) in [
        (
            json!({"annotations": {"skiff.io/simulate": "crash"}}),
            Some("its key is spelt \"skiff.io/simulate\""),
        ),
        (
            json!({"labels": {"skiff/simulate": "crash"}}),
            Some("it is given as a label"),
        ),
        (
            json!({"annotations": {"example.com/simulate": "crash"}}),
            None,
        ),
    ] {
        let rule =
            Rule::of_annotation(&serde_json::from_value(json!({"metadata": metadata})).unwrap());
        assert_eq!(rule.map(Result::unwrap_err).as_deref(), expected);
    }
}

#[test]
fn a_profile_may_be_saved_as_utf_16() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = "\u{feff}nodes:\r\n- {name: small, count: 7}\r\n";
    std::fs::write(
        &file,
        text.encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    )
    .unwrap();

    assert_eq!(Profile::load(&file).unwrap().pooled_nodes(), 7);
}

#[test]
fn a_stand_in_can_be_switched_on_or_off_in_any_profile() {
    for (yaml, expected) in [
        ("extends: realistic", None),
        (
            "extends: charts",
            Some("placeholders,webhooks,apiServices,loadBalancers"),
        ),
        (
            "{extends: charts, standIns: {webhooks: false, placeholders: false}}",
            Some("apiServices,loadBalancers"),
        ),
        (
            "{standIns: {webhooks: true}, pods: [{exec: [{command: ls}]}]}",
            Some("webhooks,exec"),
        ),
    ] {
        let published = Profile::parse("p", yaml).unwrap().published_stand_ins();
        assert_eq!(published.as_deref(), expected, "{yaml}");
    }
}
