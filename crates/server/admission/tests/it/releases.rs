//! The plugins and the checks that differ between releases.

use skiff_admission::{Chain, Config, ConfigError};
use skiff_auth::User;
use skiff_release::Version::{self, V1_34, V1_35, V1_36, V1_37};
use skiff_release::{Gate, Release};
use skiff_value::{Value, json};

use crate::Outcome::{Has, Refused};
use crate::{Objects, Outcome, POD, Write, admit, admit_as, check, create};

const ZONE: &str = "/metadata/labels/topology.kubernetes.io~1zone";

async fn check_all(objects: Vec<(&'static str, Value)>, cases: Vec<(Version, Write, Outcome)>) {
    let cluster = Objects::with(objects);
    for (version, write, expected) in cases {
        let chain = Chain::new(&Config::default(), Release::of(version)).unwrap();
        check(admit(&chain, &cluster, write).await, &expected);
    }
}

fn passes() -> Outcome {
    Has("/kind", json!("Pod"))
}

fn nodes() -> Vec<(&'static str, Value)> {
    let node = |name: &str, labels: Value, features: &[&str]| {
        let status = json!({"allocatable": {"cpu": "2"}, "declaredFeatures": features});
        (
            "nodes",
            json!({"metadata": {"name": name, "labels": labels}, "status": status}),
        )
    };
    vec![
        node("plain", json!({"topology.kubernetes.io/zone": "a"}), &[]),
        node(
            "able",
            json!({}),
            &["InPlacePodVerticalScalingInitContainers"],
        ),
        node("windows", json!({"kubernetes.io/os": "windows"}), &[]),
    ]
}

#[tokio::test]
async fn a_pod_gets_the_zone_of_its_node() {
    let pod = |node: &str| create(POD, json!({"spec": {"nodeName": node}}));
    let binding = create(
        "v1 Binding pods/binding ns",
        json!({"target": {"kind": "Node", "name": "plain"}}),
    );

    let cases = vec![
        (V1_34, pod("plain"), Has(ZONE, Value::Null)),
        (V1_35, pod("plain"), Has(ZONE, json!("a"))),
        (V1_35, pod("absent"), Has(ZONE, Value::Null)),
        (V1_37, binding, Has(ZONE, json!("a"))),
    ];
    check_all(nodes(), cases).await;
}

#[tokio::test]
async fn a_resize_needs_a_node_that_can_carry_it_out() {
    let resize = |node: &str, list: &str, cpu: &str| {
        let pod = |generation: i64, cpu: &str| {
            let containers = json!([{"name": "a", "resources": {"requests": {"cpu": cpu}}}]);
            json!({"metadata": {"generation": generation}, "spec": {"nodeName": node, list: containers}})
        };
        Write {
            target: "v1 Pod pods/resize ns",
            old: pod(1, "1"),
            new: pod(2, cpu),
        }
    };

    let cases = vec![
        (V1_35, resize("plain", "containers", "3"), passes()),
        (V1_36, resize("plain", "containers", "2"), passes()),
        (
            V1_36,
            resize("plain", "containers", "3"),
            Refused(403, "cpu, requested: 3000, allocatable: 2000"),
        ),
        (
            V1_36,
            resize("windows", "containers", "2"),
            Refused(403, "only supported on linux nodes"),
        ),
        (
            V1_36,
            resize("absent", "containers", "2"),
            Refused(403, r#"node "absent" not found"#),
        ),
        (
            V1_37,
            resize("plain", "initContainers", "2"),
            Refused(
                403,
                "requires features InPlacePodVerticalScalingInitContainers",
            ),
        ),
        (V1_37, resize("able", "initContainers", "2"), passes()),
    ];
    check_all(nodes(), cases).await;
}

#[tokio::test]
async fn the_latest_pod_security_standard_is_that_of_the_release() {
    let enforcing = |level: &str| {
        let labels = json!({"pod-security.kubernetes.io/enforce": level});
        vec![(
            "namespaces",
            json!({"metadata": {"name": "ns", "labels": labels}}),
        )]
    };
    let in_user_namespace = |mut context: Value| {
        context["allowPrivilegeEscalation"] = json!(false);
        context["capabilities"] = json!({"drop": ["ALL"]});
        context["seccompProfile"] = json!({"type": "RuntimeDefault"});
        create(
            POD,
            json!({"spec": {"hostUsers": false, "containers": [{"name": "a", "securityContext": context}]}}),
        )
    };
    let unmasked = || in_user_namespace(json!({"procMount": "Unmasked"}));
    let root = || in_user_namespace(json!({"runAsUser": 0}));
    let tuned = || {
        create(
            POD,
            json!({"spec": {"securityContext": {"sysctls": [{"name": "net.ipv4.tcp_notsent_lowat"}]}}}),
        )
    };

    let baseline = vec![
        (V1_34, unmasked(), Refused(403, "procMount")),
        (V1_35, unmasked(), passes()),
        (V1_36, tuned(), Refused(403, "forbidden sysctls")),
        (V1_37, tuned(), passes()),
    ];
    check_all(enforcing("baseline"), baseline).await;

    let restricted = vec![
        (V1_34, root(), Refused(403, "runAsUser=0")),
        (V1_35, root(), passes()),
        (V1_35, unmasked(), Refused(403, "procMount")),
    ];
    check_all(enforcing("restricted"), restricted).await;
}

#[test]
fn a_plugin_of_a_later_release_cannot_be_enabled() {
    let name = String::from("PodResizeValidator");
    let config = Config {
        enable: vec![name.clone()],
        ..Config::default()
    };

    assert!(Chain::new(&config, Release::of(V1_36)).is_ok());
    assert_eq!(
        Chain::new(&config, Release::of(V1_35)).err(),
        Some(ConfigError::NotInRelease(name, V1_35))
    );
}

#[tokio::test]
async fn webhooks_see_reviews_only_while_the_gate_is_off() {
    // Its side effects rule out the dry run that these writes are, so it refuses what it sees without a call.
    let rule =
        json!({"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"]});
    let configuration =
        json!({"webhooks": [{"name": "all", "rules": [rule], "sideEffects": "Some"}]});

    for (is_on, expected) in [
        (true, Has("/kind", json!("TokenReview"))),
        (false, Refused(400, "dry run")),
    ] {
        let release = Release::of(V1_37).with(Gate::ExcludeAdmissionWebhookVirtualResources, is_on);
        let chain = Chain::new(&Config::default(), release).unwrap();
        chain.observe(
            "validatingwebhookconfigurations",
            "all",
            Some(&configuration),
        );

        let review = create(
            "authentication.k8s.io/v1 TokenReview tokenreviews",
            json!({}),
        );
        check(admit(&chain, &Objects::default(), review).await, &expected);
    }
}

#[tokio::test]
async fn a_node_may_ask_for_any_audience_only_while_the_gate_is_off() {
    let pod = json!({"metadata": {"name": "p", "uid": "1"}, "spec": {"nodeName": "a"}});
    let cluster = Objects::with(vec![("pods", pod)]);
    let config = Config {
        enable: vec!["NodeRestriction".into()],
        ..Config::default()
    };
    let kubelet = User {
        name: "system:node:a".into(),
        groups: vec!["system:nodes".into()],
        ..User::default()
    };

    let bound = json!({"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "1"});
    let token = json!({"spec": {"audiences": ["bank"], "boundObjectRef": bound}});
    let write = create(
        "authentication.k8s.io/v1 TokenRequest serviceaccounts/token ns",
        token,
    );

    for (is_on, expected) in [
        (true, Refused(403, "not found in pod spec volume")),
        (false, Has("/kind", json!("TokenRequest"))),
    ] {
        let release = Release::of(V1_34).with(Gate::ServiceAccountNodeAudienceRestriction, is_on);
        let chain = Chain::new(&config, release).unwrap();
        check(
            admit_as(&kubelet, &chain, &cluster, write.clone()).await,
            &expected,
        );
    }
}
