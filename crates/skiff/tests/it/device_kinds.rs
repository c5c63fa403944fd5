//! Devices, certificates, pod groups and lease candidates: what takes a whole apiserver.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::client::{Client, JSON};
use crate::programs::{Site, Store, eventually};

const ALL_BETA: [&str; 3] = [
    "--feature-gates=AllBeta=true",
    "--runtime-config=api/beta=true",
    "--enable-admission-plugins=NodeRestriction",
];

/// Gives a user these verbs on resources of one group, under the names in `only` if there are any.
async fn grant(
    admin: &Client,
    user: &str,
    verbs: &[&str],
    (group, resource): (&str, &str),
    only: &[&str],
) {
    const RBAC: &str = "POST /apis/rbac.authorization.k8s.io/v1";

    let rule = json!({"apiGroups": [group], "resources": [resource], "verbs": verbs, "resourceNames": only});
    let role = json!({"metadata": {"generateName": "test-"}, "rules": [rule]});
    let role = admin.ok(&format!("{RBAC}/clusterroles"), role).await;

    let name = &role["metadata"]["name"];
    let binding = json!({
        "metadata": {"name": name},
        "roleRef": {"kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "User", "name": user}],
    });
    admin
        .ok(&format!("{RBAC}/clusterrolebindings"), binding)
        .await;
}

/// The field that a write is refused for as invalid.
async fn refused_field(client: &Client, request: &str, body: &Value) -> Value {
    let (code, mut status) = client.call(request, body.clone()).await;
    assert_eq!(code, 422, "{status}");
    status["details"]["causes"][0]["field"].take()
}

#[tokio::test]
async fn a_slice_is_applied_and_watched_across_versions() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&ALL_BETA).await;
    let admin = &apiserver.admin;
    let url = |version| format!("/apis/resource.k8s.io/{version}/resourceslices");

    let apply = async |version, manager, device: Value| {
        let pool = json!({"name": "a", "resourceSliceCount": 1});
        let slice = json!({
            "apiVersion": format!("resource.k8s.io/{version}"), "kind": "ResourceSlice", "metadata": {"name": "a"},
            "spec": {"driver": "a.io", "nodeName": "n", "pool": pool, "devices": [device]},
        });
        let request = format!("PATCH {}/a?fieldManager={manager}", url(version));
        let body = slice.to_string().into_bytes();
        admin
            .raw(&request, "application/apply-patch+yaml", JSON, body)
            .await
            .status()
    };
    let attributes = |index| json!({"index": {"int": index}});
    let nested = |index| json!({"name": "d", "basic": {"attributes": attributes(index)}});
    let flat = |index| json!({"name": "d", "attributes": attributes(index)});

    let selected = "?watch=1&fieldSelector=spec.pool.name=a";
    let mut watch = admin.watch(&(url("v1beta1") + selected)).await;
    assert_eq!(apply("v1", "new", flat(1)).await, 201);
    assert_eq!(
        watch.next().await["object"]["spec"]["devices"][0],
        nested(1)
    );

    assert_eq!(apply("v1beta1", "old", nested(2)).await, 409);
    assert_eq!(apply("v1beta1", "old", nested(1)).await, 200);

    let shared = admin.get(&(url("v1beta2") + "/a")).await;
    assert_eq!(shared["spec"]["devices"][0], flat(1));
    assert_eq!(shared["metadata"]["generation"], 1);
    assert_eq!(
        shared["metadata"]["managedFields"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[tokio::test]
async fn allocating_and_reporting_need_permissions_of_their_own() {
    const CLAIMS: &str = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims";

    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let admin = &apiserver.admin;
    let user = Client::new(&apiserver.url, Some("nobody"));
    let allow = async |verb, resource, only: &[&str]| {
        grant(
            admin,
            "nobody",
            &[verb],
            ("resource.k8s.io", resource),
            only,
        )
        .await;
    };

    let request = json!({"name": "r", "exactly": {"deviceClassName": "c"}});
    let claim = json!({"metadata": {"name": "a"}, "spec": {"devices": {"requests": [request]}}});
    admin.ok(&format!("POST {CLAIMS}"), claim).await;
    allow("patch", "resourceclaims/status", &[]).await;

    let patch = format!("PATCH {CLAIMS}/a/status");
    let result = json!({"request": "r", "driver": "a.io", "pool": "p", "device": "d"});
    let allocation = json!({"status": {"allocation": {"devices": {"results": [result]}}}});
    assert_eq!(
        refused_field(&user, &patch, &allocation).await,
        "status.allocation"
    );
    allow("patch", "resourceclaims/binding", &[]).await;
    user.ok(&patch, allocation).await;

    let report = json!({"status": {"devices": [{"driver": "a.io", "pool": "p", "device": "d"}]}});
    allow(
        "arbitrary-node:patch",
        "resourceclaims/driver",
        &["other.io"],
    )
    .await;
    allow("associated-node:patch", "resourceclaims/driver", &["a.io"]).await;
    assert_eq!(
        refused_field(&user, &patch, &report).await,
        "status.devices"
    );
    let (_, refusal) = user.call(&patch, report.clone()).await;
    let message = refusal["message"].as_str().unwrap();
    for phrase in ["is forbidden", "cannot arbitrary-node:patch"] {
        assert!(message.contains(phrase), "{message}");
    }

    allow("arbitrary-node:patch", "resourceclaims/driver", &["a.io"]).await;
    user.ok(&patch, report).await;
}

#[tokio::test]
async fn only_a_signer_attests_its_trust_bundles() {
    const CREATE: &str = "POST /apis/certificates.k8s.io/v1/clustertrustbundles";

    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let admin = &apiserver.admin;
    let user = Client::new(&apiserver.url, Some("nobody"));

    let mut params = rcgen::CertificateParams::default();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let anchor = params
        .self_signed(&rcgen::KeyPair::generate().unwrap())
        .unwrap();
    let spec = json!({"signerName": "a.io/b", "trustBundle": anchor.pem()});
    let bundle = json!({"metadata": {"name": "a.io:b:c"}, "spec": spec});

    grant(
        admin,
        "nobody",
        &["create"],
        ("certificates.k8s.io", "clustertrustbundles"),
        &[],
    )
    .await;
    assert_eq!(user.call(CREATE, bundle.clone()).await.0, 403);

    grant(
        admin,
        "nobody",
        &["attest"],
        ("certificates.k8s.io", "signers"),
        &["a.io/*"],
    )
    .await;
    user.ok(CREATE, bundle).await;
}

#[tokio::test]
async fn a_kubelet_asks_for_its_own_pod_s_certificate_and_only_the_signer_answers() {
    const REQUESTS: &str = "/apis/certificates.k8s.io/v1/namespaces/default/podcertificaterequests";
    const GROUP: &str = "certificates.k8s.io";

    let site = Site::new(Store::Embedded).await;
    let tokens =
        "admin,admin,1,system:masters\nnobody,nobody,2\nkubelet,system:node:n,3,system:nodes\n";
    std::fs::write(site.folder.path().join("tokens.csv"), tokens).unwrap();
    let apiserver = site.apiserver(&ALL_BETA).await;
    let admin = &apiserver.admin;

    let create = async |url: &str, name: &str, spec: Value| {
        let object = json!({"metadata": {"name": name}, "spec": spec});
        admin.ok(&format!("POST /api/v1/{url}"), object).await["metadata"]["uid"].take()
    };
    let source =
        json!({"signerName": "a.io/b", "keyType": "ECDSAP256", "credentialBundlePath": "c"});
    let pod = json!({
        "nodeName": "n", "serviceAccountName": "s", "containers": [{"name": "c", "image": "i"}],
        "volumes": [{"name": "v", "projected": {"sources": [{"podCertificate": source}]}}],
    });
    let key = rcgen::KeyPair::generate().unwrap();
    let stub = rcgen::CertificateParams::default()
        .serialize_request(&key)
        .unwrap();
    let spec = json!({
        "signerName": "a.io/b", "stubPKCS10Request": BASE64_STANDARD.encode(stub.der()),
        "nodeName": "n", "nodeUID": create("nodes", "n", json!({})).await,
        "serviceAccountName": "s", "serviceAccountUID": create("namespaces/default/serviceaccounts", "s", Value::Null).await,
        "podName": "p", "podUID": create("namespaces/default/pods", "p", pod).await,
    });

    grant(
        admin,
        "system:node:n",
        &["create"],
        (GROUP, "podcertificaterequests"),
        &[],
    )
    .await;
    let kubelet = Client::new(&apiserver.url, Some("kubelet"));
    let cases = [
        ("nodeName", "other", 403),
        ("serviceAccountName", "other", 403),
        ("signerName", "a.io/other", 403),
        ("podUID", "other", 500),
        ("podName", "p", 201),
    ];
    for (field, value, code) in cases {
        let mut request = json!({"metadata": {"name": "r"}, "spec": spec});
        request["spec"][field] = value.into();
        let answer = kubelet.call(&format!("POST {REQUESTS}"), request).await;
        assert_eq!(answer.0, code, "{field}: {}", answer.1);
    }

    let signer = Client::new(&apiserver.url, Some("nobody"));
    let patch = format!("PATCH {REQUESTS}/r/status");
    let denied = json!({"type": "Denied", "status": "True", "reason": "A", "lastTransitionTime": "2030-01-01T00:00:00Z"});
    let denial = json!({"status": {"conditions": [denied]}});

    grant(
        admin,
        "nobody",
        &["patch"],
        (GROUP, "podcertificaterequests/status"),
        &[],
    )
    .await;
    assert_eq!(
        refused_field(&signer, &patch, &denial).await,
        "spec.signerName"
    );
    grant(admin, "nobody", &["sign"], (GROUP, "signers"), &["a.io/b"]).await;
    signer.ok(&patch, denial).await;
}

#[tokio::test]
async fn a_pod_group_gets_its_class_s_priority_and_a_finalizer() {
    const CREATE: &str = "POST /apis/scheduling.k8s.io/v1beta1/namespaces/default/podgroups";

    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&ALL_BETA).await;
    let admin = &apiserver.admin;
    let group = |priority: Option<i64>| {
        let spec = json!({"schedulingPolicy": {"basic": {}}, "priority": priority});
        json!({"metadata": {"name": "a"}, "spec": spec})
    };

    let class = json!({"metadata": {"name": "usual"}, "value": 7, "globalDefault": true});
    admin
        .ok("POST /apis/scheduling.k8s.io/v1/priorityclasses", class)
        .await;
    assert_eq!(admin.call(CREATE, group(Some(8))).await.0, 403);

    let created = admin.ok(CREATE, group(None)).await;
    assert_eq!(created["spec"]["priority"], 7);
    assert_eq!(created["spec"]["priorityClassName"], "usual");
    assert_eq!(
        created["metadata"]["finalizers"],
        json!(["scheduling.k8s.io/podgroup-protection"])
    );
}

#[tokio::test]
async fn a_lease_goes_to_the_oldest_candidate_that_answers() {
    const CANDIDATES: &str = "/apis/coordination.k8s.io/v1beta1/namespaces/default/leasecandidates";
    const LEASE: &str = "GET /apis/coordination.k8s.io/v1/namespaces/default/leases/boss";

    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&ALL_BETA).await;
    let admin = &apiserver.admin;

    for (name, version) in [("new", "1.37.0"), ("old", "1.36.0")] {
        let stand = async || {
            let spec = json!({
                "leaseName": "boss", "strategy": "OldestEmulationVersion", "binaryVersion": version,
                "emulationVersion": version, "renewTime": format!("{:.6}", jiff::Timestamp::now()),
            });
            let candidate = json!({"metadata": {"name": name}, "spec": spec});
            if admin
                .call(&format!("POST {CANDIDATES}"), candidate.clone())
                .await
                .0
                == 409
            {
                admin
                    .ok(&format!("PATCH {CANDIDATES}/{name}"), candidate)
                    .await;
            }
        };

        eventually(async || {
            stand().await;
            let (_, lease) = admin.call(LEASE, Value::Null).await;
            let is_elected = lease["spec"]["holderIdentity"] == name;
            is_elected.then_some(()).ok_or(lease.to_string())
        })
        .await;
    }
}
