//! The built-in plugins, and the flags that choose them.

use base64::Engine;
use skiff_admission::{Chain, Config, ConfigError};
use skiff_value::{Value, json};

use crate::Outcome::{Has, Refused};
use crate::{Objects, Outcome, POD, Write, admit, check, create};

const CLAIM: &str = "v1 PersistentVolumeClaim persistentvolumeclaims ns";

async fn check_all(objects: Vec<(&'static str, Value)>, cases: Vec<(Write, Outcome)>) {
    let chain = Chain::new(&Config::default(), Default::default()).unwrap();
    let cluster = Objects::with(objects);
    for (write, expected) in cases {
        check(admit(&chain, &cluster, write).await, &expected);
    }
}

fn pod(mut spec: Value) -> Write {
    if spec.get("containers").is_none() {
        spec["containers"] = json!([{"name": "app"}]);
    }
    create(POD, json!({"spec": spec}))
}

#[tokio::test]
async fn namespaces_must_exist_and_be_active() {
    let ending = "v1 ConfigMap configmaps ending";
    let object = json!({});
    let delete = |name| Write {
        target: "v1 Namespace namespaces",
        old: json!({"metadata": {"name": name}}),
        new: Value::Null,
    };
    let cases = vec![
        (
            create("v1 ConfigMap configmaps nowhere", json!({})),
            Refused(404, r#"namespaces "nowhere" not found"#),
        ),
        (
            create(ending, json!({})),
            Refused(403, "because it is being terminated"),
        ),
        (
            Write {
                target: ending,
                old: object.clone(),
                new: object,
            },
            Has("/kind", json!("ConfigMap")),
        ),
        (
            delete("kube-system"),
            Refused(403, "this namespace may not be deleted"),
        ),
        (delete("ns"), Has("", Value::Null)),
    ];
    check_all(
        vec![(
            "namespaces",
            json!({"metadata": {"name": "ending"}, "status": {"phase": "Terminating"}}),
        )],
        cases,
    )
    .await;
}

#[tokio::test]
async fn a_stale_cache_does_not_refuse() {
    let cluster = Objects {
        lagging: Objects::with(vec![]).cached,
        ..Objects::default()
    };
    let result = admit(
        &Chain::new(&Config::default(), Default::default()).unwrap(),
        &cluster,
        pod(json!({})),
    )
    .await;
    check(result, &Has("/spec/serviceAccountName", json!("default")));
}

#[tokio::test]
async fn pods_get_their_account_and_tolerations() {
    let strict = json!({
        "metadata": {"name": "ci", "annotations": {"kubernetes.io/enforce-mountable-secrets": "true"}},
        "imagePullSecrets": [{"name": "registry"}],
        "automountServiceAccountToken": false,
    });
    let secret = json!([{"name": "v", "secret": {"secretName": "s"}}]);
    let mirror = |spec| {
        create(
            POD,
            json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "x"}}, "spec": spec}),
        )
    };
    let cases = vec![
        (
            pod(json!({})),
            Has(
                "/spec/volumes/0/projected/sources/0/serviceAccountToken/path",
                json!("token"),
            ),
        ),
        (
            pod(json!({"initContainers": [{}]})),
            Has(
                "/spec/initContainers/0/volumeMounts/0/readOnly",
                json!(true),
            ),
        ),
        (
            pod(json!({"serviceAccountName": "ci"})),
            Has("/spec/volumes", Value::Null),
        ),
        (
            pod(json!({"serviceAccountName": "ci"})),
            Has("/spec/imagePullSecrets/0/name", json!("registry")),
        ),
        (
            pod(json!({"serviceAccountName": "ci", "volumes": secret})),
            Refused(403, "does not reference that secret"),
        ),
        (
            pod(json!({"serviceAccountName": "x"})),
            Refused(403, r#"serviceaccount "x" not found"#),
        ),
        (
            mirror(json!({})),
            Has("/spec/serviceAccountName", Value::Null),
        ),
        (
            mirror(json!({"volumes": secret})),
            Refused(403, "a mirror pod may not reference secrets"),
        ),
        (
            pod(json!({})),
            Has("/spec/tolerations/1/tolerationSeconds", json!(300)),
        ),
        (
            pod(json!({"tolerations": [{"operator": "Exists"}]})),
            Has("/spec/tolerations/1", Value::Null),
        ),
    ];
    check_all(vec![("serviceaccounts", strict)], cases).await;
}

#[tokio::test]
async fn classes_decide_priority_and_runtime() {
    let class = |name, value, default| json!({"metadata": {"name": name}, "value": value, "globalDefault": default});
    let runtime = json!({
        "metadata": {"name": "sandbox"},
        "overhead": {"podFixed": {"cpu": "250m"}},
        "scheduling": {"nodeSelector": {"os": "x"}, "tolerations": [{"key": "k", "operator": "Exists"}]},
    });
    let sandboxed =
        |field: &str, value: Value| pod(json!({"runtimeClassName": "sandbox", field: value}));
    let cases = vec![
        (
            pod(json!({})),
            Has("/spec/priorityClassName", json!("usual")),
        ),
        (
            pod(json!({"priorityClassName": "high"})),
            Has("/spec/priority", json!(9)),
        ),
        (
            pod(json!({"priorityClassName": "high", "priority": 1})),
            Refused(403, "must not be provided"),
        ),
        (
            pod(json!({"priorityClassName": "x"})),
            Refused(403, "no PriorityClass with name x"),
        ),
        (
            Write {
                old: json!({"spec": {"priority": 4}}),
                ..pod(json!({}))
            },
            Has("/spec/priority", json!(4)),
        ),
        (
            create(
                "scheduling.k8s.io/v1 PriorityClass priorityclasses",
                class("b", 1, true),
            ),
            Refused(403, "Only one default"),
        ),
        (
            pod(json!({"runtimeClassName": "x"})),
            Refused(403, r#"RuntimeClass "x" not found"#),
        ),
        (
            pod(json!({"overhead": {"cpu": "1"}})),
            Refused(403, "Overhead set without"),
        ),
        (
            pod(json!({"overhead": {}})),
            Refused(403, "Overhead set without"),
        ),
        (
            sandboxed("overhead", json!({})),
            Has("/spec/overhead", json!({"cpu": "250m"})),
        ),
        (
            sandboxed("overhead", json!({"cpu": "1"})),
            Refused(403, "doesn't match"),
        ),
        (
            sandboxed("nodeSelector", json!({"os": "y"})),
            Refused(403, "conflict"),
        ),
        (
            sandboxed("nodeSelector", json!({"a": "b"})),
            Has("/spec/nodeSelector", json!({"a": "b", "os": "x"})),
        ),
        (
            sandboxed("tolerations", json!([{"key": "k", "value": "v"}])),
            Has("/spec/tolerations/2/key", json!("k")),
        ),
    ];
    let classes =
        [class("usual", 5, true), class("high", 9, false)].map(|class| ("priorityclasses", class));
    check_all(
        classes
            .into_iter()
            .chain([("runtimeclasses", runtime)])
            .collect(),
        cases,
    )
    .await;
}

#[tokio::test]
async fn limit_ranges_fill_in_and_bound_resources() {
    let range = json!({"spec": {"limits": [
        {"type": "Container", "default": {"cpu": "1"}, "defaultRequest": {"cpu": "500m"}, "min": {"cpu": "100m"}},
        {"type": "Container", "maxLimitRequestRatio": {"cpu": "4"}},
        {"type": "Pod", "max": {"cpu": "2"}},
        {"type": "PersistentVolumeClaim", "max": {"storage": "1Gi"}},
    ]}});
    let requesting = |cpu| pod(json!({"containers": [{"resources": {"requests": {"cpu": cpu}}}]}));
    let note = "LimitRanger plugin set: cpu request for container app; cpu limit for container app";
    let cases = vec![
        (
            pod(json!({})),
            Has(
                "/spec/containers/0/resources",
                json!({"limits": {"cpu": "1"}, "requests": {"cpu": "500m"}}),
            ),
        ),
        (
            pod(json!({})),
            Has(
                "/metadata/annotations/kubernetes.io~1limit-ranger",
                json!(note),
            ),
        ),
        (
            requesting("50m"),
            Refused(
                403,
                "minimum cpu usage per Container is 100m, but request is 50m",
            ),
        ),
        (
            requesting("200m"),
            Refused(403, "but provided ratio is 5.000000"),
        ),
        (
            pod(json!({"initContainers": [{}, {}, {}]})),
            Has("/kind", json!("Pod")),
        ),
        (
            pod(json!({"initContainers": [{"restartPolicy": "Always"}], "containers": [{}, {}]})),
            Refused(403, "per Pod is 2, but limit is 3"),
        ),
        (
            create(
                CLAIM,
                json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}}),
            ),
            Refused(403, "but request is 2Gi"),
        ),
    ];
    check_all(vec![("limitranges", range)], cases).await;
}

#[tokio::test]
async fn new_objects_get_classes_finalizers_and_taints() {
    let class = |kind: &str, name, year: &str| {
        let annotations = json!({(format!("{kind}.kubernetes.io/is-default-class")): "true"});
        json!({"metadata": {"name": name, "creationTimestamp": year, "annotations": annotations}, "allowVolumeExpansion": name == "new"})
    };
    let grow = |class, phase| {
        let spec =
            |size| json!({"storageClassName": class, "resources": {"requests": {"storage": size}}});
        Write {
            target: CLAIM,
            old: json!({"spec": spec("1Gi"), "status": {"phase": phase}}),
            new: json!({"spec": spec("2Gi")}),
        }
    };
    let cases = vec![
        (
            create(CLAIM, json!({})),
            Has("/spec/storageClassName", json!("new")),
        ),
        (
            create(CLAIM, json!({"spec": {"storageClassName": ""}})),
            Has("/spec/storageClassName", json!("")),
        ),
        (
            create(CLAIM, json!({})),
            Has(
                "/metadata/finalizers",
                json!(["kubernetes.io/pvc-protection"]),
            ),
        ),
        (
            create("networking.k8s.io/v1 Ingress ingresses ns", json!({})),
            Has("/spec/ingressClassName", json!("proxy")),
        ),
        (
            create("v1 Node nodes", json!({})),
            Has("/spec/taints/0/key", json!("node.kubernetes.io/not-ready")),
        ),
        (
            grow("new", "Bound"),
            Has("/spec/resources/requests/storage", json!("2Gi")),
        ),
        (grow("old", "Bound"), Refused(403, "must support resize")),
        (grow("new", "Pending"), Refused(403, "Only bound")),
    ];
    let classes = vec![
        ("storageclasses", class("storageclass", "new", "2025")),
        ("storageclasses", class("storageclass", "old", "2024")),
        ("ingressclasses", class("ingressclass", "proxy", "2025")),
    ];
    check_all(classes, cases).await;
}

#[tokio::test]
async fn certificate_requests_need_the_signers_permission() {
    let update = |target, signer| {
        let new =
            json!({"spec": {"signerName": "example.com/a"}, "status": {"certificate": "AAAA"}});
        Write {
            target,
            old: json!({"spec": {"signerName": signer}}),
            new,
        }
    };
    let client_in = |group| {
        let mut params = rcgen::CertificateParams::default();
        params
            .distinguished_name
            .push(rcgen::DnType::OrganizationName, group);
        let pem = params
            .serialize_request(&rcgen::KeyPair::generate().unwrap())
            .unwrap()
            .pem()
            .unwrap();
        let request = base64::engine::general_purpose::STANDARD.encode(pem);
        let spec = json!({"signerName": "kubernetes.io/kube-apiserver-client", "request": request});
        create(
            "certificates.k8s.io/v1 CertificateSigningRequest certificatesigningrequests",
            json!({"spec": spec}),
        )
    };
    let approval =
        "certificates.k8s.io/v1 CertificateSigningRequest certificatesigningrequests/approval";
    let status =
        "certificates.k8s.io/v1 CertificateSigningRequest certificatesigningrequests/status";
    let passes = || Has("/kind", json!("CertificateSigningRequest"));
    let cases = vec![
        (update(approval, "example.com/a"), passes()),
        (
            update(approval, "other.com/a"),
            Refused(403, "not permitted to approve"),
        ),
        (
            update(status, "example.com/a"),
            Refused(403, "not permitted to sign"),
        ),
        (client_in("dev"), passes()),
        (
            client_in("system:masters"),
            Refused(403, "system:masters group is not allowed"),
        ),
    ];
    check_all(vec![], cases).await;
}

#[tokio::test]
async fn flags_choose_plugins_and_never_pretend() {
    let chain = |enable: &str, disable: &str| {
        let list = |names: &str| names.split_whitespace().map(str::to_owned).collect();
        Chain::new(
            &Config {
                enable: list(enable),
                disable: list(disable),
                ..Config::default()
            },
            Default::default(),
        )
    };
    assert_eq!(
        chain("", "Typo").err(),
        Some(ConfigError::Unknown("Typo".into()))
    );
    assert_eq!(
        chain("PodNodeSelector", "").err(),
        Some(ConfigError::NotBuilt("PodNodeSelector".into()))
    );
    assert_eq!(
        chain("Priority", "Priority").err(),
        Some(ConfigError::Contradictory("Priority".into()))
    );

    let chain = chain("AlwaysPullImages", "ServiceAccount PodSecurity").unwrap();
    let container = json!({"name": "app", "imagePullPolicy": "Always", "resources": {}});
    check(
        admit(&chain, &Objects::with(vec![]), pod(json!({}))).await,
        &Has("/spec/containers/0", container),
    );
}

#[tokio::test]
async fn a_limit_range_passes_no_amount_that_overflows_in_kubernetes() {
    let cpu = |request, limit| {
        pod(
            json!({"containers": [{"resources": {"requests": {"cpu": request}, "limits": {"cpu": limit}}}]}),
        )
    };
    for (rule, bound, asked, verdict) in [
        ("min", "1", cpu("9E", "9E"), Has("/kind", json!("Pod"))),
        (
            "min",
            "1",
            cpu("10E", "10E"),
            Refused(403, "10E does not fit"),
        ),
        (
            "max",
            "1e30",
            cpu("1", "1"),
            Refused(403, "1e30 does not fit"),
        ),
        (
            "maxLimitRequestRatio",
            "2",
            cpu("1E", "2E"),
            Has("/kind", json!("Pod")),
        ),
        (
            "maxLimitRequestRatio",
            "2",
            cpu("1E", "9E"),
            Refused(403, "provided ratio is 9.000000"),
        ),
    ] {
        let range = json!({"spec": {"limits": [{"type": "Pod", rule: {"cpu": bound}}]}});
        check_all(vec![("limitranges", range)], vec![(asked, verdict)]).await;
    }
}
