//! Choosing a release, its gates and its API versions, and what becomes of a stored cluster when they change.

use std::path::Path;

use http::Request;
use serde_json::{Value, json};

use crate::client::{JSON, names};
use crate::programs::{Apiserver, Site, Store, skiff};

const SETS: &str = "/apis/apps/v1/namespaces/default/statefulsets";

async fn minor(server: &Apiserver) -> Value {
    server.admin.get("/version").await["minor"].clone()
}

async fn stop(mut server: Apiserver) {
    server.process.kill().await.unwrap();
}

async fn code(server: &Apiserver, url: &str) -> u16 {
    let response = server.admin.send(Request::get(url), Vec::new()).await;
    response.status().as_u16()
}

/// The one line with which an apiserver refuses to start.
async fn refusal(site: &Site, flags: &[&str]) -> String {
    let fixed = [
        "apiserver",
        "--bind-address=127.0.0.1",
        "--secure-port=0",
        "--cert-dir=.",
    ];
    let mut command = skiff(site.folder.path(), &fixed);
    let output = command
        .arg(&site.store_flag)
        .args(flags)
        .output()
        .await
        .unwrap();

    let printed = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success(), "{flags:?}");
    printed.lines().last().unwrap().into()
}

/// What `skiff run` prints, or its error.
async fn run(folder: &Path, variable: &str, arguments: &str) -> Result<String, String> {
    let mut command = skiff(folder, &["run"]);
    command
        .args(arguments.split(' '))
        .env("SKIFF_KUBERNETES_VERSION", variable);
    let output = command.output().await.unwrap();

    match output.status.success() {
        true => Ok(String::from_utf8(output.stdout).unwrap()),
        false => Err(String::from_utf8(output.stderr).unwrap()),
    }
}

fn stateful_set() -> Value {
    let template = json!({
        "metadata": {"labels": {"a": "b"}},
        "spec": {"containers": [{"name": "c", "image": "c"}]},
    });
    let spec = json!({"selector": {"matchLabels": {"a": "b"}}, "template": template});
    json!({"metadata": {"name": "a"}, "spec": spec})
}

#[tokio::test]
async fn a_flag_comes_before_the_variable_and_that_before_the_snapshot() {
    let folder = tempfile::tempdir().unwrap();
    let save = format!("-- {} snapshot save old", env!("CARGO_BIN_EXE_skiff"));
    run(folder.path(), "1.34", &save).await.unwrap();

    let cases = [
        ("", "--nodes=0", "1.37"),
        ("1.35", "--nodes=0", "1.35"),
        ("1.35", "--kubernetes-version=1.36", "1.36"),
        ("1.37", "--emulated-version=kube=1.34", "1.34"),
        ("", "--snapshot=old", "1.34"),
        ("1.36", "--snapshot=old", "1.36"),
    ];

    for (variable, flag, version) in cases {
        let arguments = format!("{flag} -- kubectl get --raw /version");
        let printed = run(folder.path(), variable, &arguments).await.unwrap();
        assert!(
            printed.contains(&format!("\"v{version}.")),
            "{flag}: {printed}"
        );
    }

    for (variable, flag) in [("1.33", "--nodes=0"), ("", "--kubernetes-version=2")] {
        let error = run(folder.path(), variable, &format!("{flag} -- true")).await;
        assert!(error.unwrap_err().contains("1.34, 1.35, 1.36, 1.37"));
    }
}

#[tokio::test]
async fn a_store_keeps_its_release_upgrades_and_never_goes_back() {
    for store in [Store::Embedded, Store::Etcd] {
        let site = Site::new(store).await;
        let server = site.apiserver(&["--kubernetes-version=1.34"]).await;
        let mut created = server
            .admin
            .ok(&format!("POST {SETS}"), stateful_set())
            .await;
        stop(server).await;

        let server = site.apiserver(&[]).await;
        assert_eq!(minor(&server).await, "34");
        assert_eq!(server.admin.get(&format!("{SETS}/a")).await, created);
        stop(server).await;

        // The one difference is a default that came with 1.37. It must not count as a change of the spec.
        let rolling = &mut created["spec"]["updateStrategy"]["rollingUpdate"];
        assert_eq!(*rolling, json!({"partition": 0}));
        rolling["maxUnavailable"] = 1.into();

        for flags in [&["--kubernetes-version=1.37"][..], &[]] {
            let server = site.apiserver(flags).await;
            assert_eq!(minor(&server).await, "37");
            assert_eq!(server.admin.get(&format!("{SETS}/a")).await, created);

            let url = format!("PUT {SETS}/a?dryRun=All");
            let updated = server.admin.ok(&url, created.clone()).await;
            assert_eq!(updated["metadata"]["generation"], 1);
            stop(server).await;
        }

        let file = || std::fs::read(site.folder.path().join("data/store.redb")).ok();
        let before = file();
        assert_eq!(before.is_some(), site.store_flag.starts_with("--data-dir"));
        let error = refusal(&site, &["--kubernetes-version=1.36"]).await;
        assert!(
            error.contains("is Kubernetes 1.37 and cannot go back to 1.36"),
            "{error}"
        );
        assert!(file() == before);
    }
}

#[tokio::test]
async fn a_snapshot_of_a_later_release_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let own = env!("CARGO_BIN_EXE_skiff");
    let folder = folder.path();
    run(folder, "1.36", &format!("-- {own} snapshot save later"))
        .await
        .unwrap();

    let printed = run(folder, "", "--snapshot=later -- kubectl get --raw /version").await;
    assert!(printed.unwrap().contains("v1.36."));
    let error = run(folder, "1.35", "--snapshot=later -- true").await;
    assert!(error.unwrap_err().contains("cannot go back to 1.35"));

    let restore = format!("-- {own} snapshot restore later");
    let error = run(folder, "1.35", &restore).await;
    assert!(
        error
            .unwrap_err()
            .contains("is of Kubernetes 1.36 and the cluster is 1.35")
    );
    run(folder, "1.37", &restore).await.unwrap();
}

/// As when a newer kube-apiserver shares the etcd, which leaves no record of its release.
#[tokio::test]
async fn a_field_of_a_later_release_in_etcd_is_never_dropped() {
    let driver = json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "CSIDriver",
        "metadata": {"name": "a"},
        "spec": {"serviceAccountTokenInSecrets": true},
    });
    let ty = skiff_schema::builtin("storage.v1.CSIDriver").unwrap();
    let mut protobuf = Vec::new();
    skiff_schema::protobuf::write(
        &serde_json::from_value(driver.clone()).unwrap(),
        ty,
        &mut protobuf,
    );

    for value in [driver.to_string().into_bytes(), protobuf] {
        let url = "/apis/storage.k8s.io/v1/csidrivers/a";
        let site = Site::new(Store::Etcd).await;
        let server = site.apiserver(&["--kubernetes-version=1.34"]).await;
        site.etcd()
            .await
            .put("/registry/csidrivers/a", value, None)
            .await
            .unwrap();

        let (code, status) = server.admin.call(&format!("GET {url}"), Value::Null).await;
        assert_eq!(code, 500);
        assert!(
            status["message"]
                .as_str()
                .unwrap()
                .contains("serviceAccountTokenInSecrets")
        );
        stop(server).await;

        assert!(
            refusal(&site, &[])
                .await
                .contains("pass a later --kubernetes-version")
        );
        let server = site.apiserver(&["--kubernetes-version=1.35"]).await;
        assert_eq!(
            server.admin.get(url).await["spec"]["serviceAccountTokenInSecrets"],
            true
        );
    }
}

#[tokio::test]
async fn an_api_that_is_switched_off_keeps_its_objects() {
    let site = Site::new(Store::Embedded).await;
    let server = site.apiserver(&[]).await;
    server
        .admin
        .ok(&format!("POST {SETS}"), stateful_set())
        .await;
    stop(server).await;

    let server = site
        .apiserver(&["--runtime-config=apps/v1=false,batch/v1/cronjobs=false"])
        .await;
    for url in [
        SETS,
        "/apis/apps",
        "/openapi/v3/apis/apps/v1",
        "/apis/batch/v1/cronjobs",
    ] {
        assert_eq!(code(&server, url).await, 404, "{url}");
    }
    assert_eq!(code(&server, "/apis/batch/v1/jobs").await, 200);
    let services = server
        .admin
        .get("/apis/apiregistration.k8s.io/v1/apiservices")
        .await;
    assert!(!names(&services).contains(&"v1.apps"));
    stop(server).await;

    let server = site.apiserver(&[]).await;
    assert_eq!(names(&server.admin.get(SETS).await), ["a"]);
}

#[tokio::test]
async fn the_gates_of_serving_work_in_both_states() {
    let gates = "APIResponseCompression ComponentFlagz ComponentStatusz OpenAPIEnums StorageVersionHash WatchList";
    for is_on in [true, false] {
        let items: Vec<_> = gates
            .split(' ')
            .map(|gate| format!("{gate}={is_on}"))
            .collect();
        let site = Site::new(Store::Embedded).await;
        let server = site
            .apiserver(&[&format!("--feature-gates={}", items.join(","))])
            .await;
        let admin = &server.admin;

        let large = json!({"metadata": {"name": "a"}, "data": {"a": "x".repeat(200_000)}});
        admin
            .ok("POST /api/v1/namespaces/default/configmaps", large)
            .await;
        let request = Request::get("/api/v1/configmaps").header("accept-encoding", "gzip");
        let response = admin.send(request, Vec::new()).await;

        let watch = "/api/v1/pods?watch=1&timeoutSeconds=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan";
        let seen = [
            response.headers().contains_key("content-encoding"),
            admin.text("/flagz").await.contains("\nsecure-port=0\n"),
            admin
                .text("/statusz")
                .await
                .contains("\nemulationVersion=1.37\n"),
            admin.text("/openapi/v3/api/v1").await.contains("\"enum\""),
            admin.text("/api/v1").await.contains("storageVersionHash"),
            code(&server, watch).await == 200,
            admin
                .text("/metrics")
                .await
                .contains("enabled{name=\"WatchList\",stage=\"BETA\"} 1"),
        ];
        assert_eq!(seen, [is_on; 7]);

        let accept = "application/json;g=config.k8s.io;v=v1beta1;as=Statusz";
        let response = admin.raw("GET /statusz", JSON, accept, Vec::new()).await;
        assert_eq!(response.status() == 200, is_on);
    }
}

#[tokio::test]
async fn an_unsafe_delete_removes_only_what_cannot_be_read() {
    let site = Site::new(Store::Etcd).await;
    let server = site.apiserver(&[]).await;
    let maps = "/api/v1/namespaces/default/configmaps";
    server
        .admin
        .ok(
            &format!("POST {maps}"),
            json!({"metadata": {"name": "whole"}}),
        )
        .await;
    let mut etcd = site.etcd().await;
    etcd.put("/registry/configmaps/default/broken", "junk", None)
        .await
        .unwrap();

    let option = "ignoreStoreReadErrorWithClusterBreakingPotential";
    let steps = [
        ("/broken", json!({}), 500),
        ("/whole", json!({option: true}), 409),
        ("", json!({option: true}), 422),
        (
            "/broken",
            json!({option: true, "gracePeriodSeconds": 1}),
            422,
        ),
        ("/broken", json!({option: true, "dryRun": ["All"]}), 200),
        ("/broken", json!({option: true}), 200),
        ("/broken", json!({option: true}), 404),
    ];
    for (name, options, wanted) in steps {
        let (code, _) = server
            .admin
            .call(&format!("DELETE {maps}{name}"), options.clone())
            .await;
        assert_eq!(code, wanted, "{name} {options}");
    }
    assert_eq!(names(&server.admin.get(maps).await), ["whole"]);
}

#[tokio::test]
async fn a_folder_of_links_remembers_its_release() {
    let folder = tempfile::tempdir().unwrap();
    for arguments in [
        &["assets", "bin", "--kubernetes-version=1.35"][..],
        &["assets", "bin"],
    ] {
        assert!(
            skiff(folder.path(), arguments)
                .output()
                .await
                .unwrap()
                .status
                .success()
        );
    }

    // As kwokctl links to the programs that it is given.
    let link = folder.path().join("kube-apiserver");
    std::os::unix::fs::symlink("bin/kube-apiserver", &link).unwrap();
    let mut command = tokio::process::Command::new(link);
    command
        .arg("--version")
        .env("SKIFF_KUBERNETES_VERSION", "1.34");
    let printed = command.output().await.unwrap().stdout;
    assert!(printed.starts_with(b"Kubernetes v1.35."));
}

#[tokio::test]
async fn an_object_of_a_beta_version_outlasts_that_version() {
    let site = Site::new(Store::Embedded).await;
    let old = [
        "--kubernetes-version=1.34",
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=api/beta",
    ];
    let server = site.apiserver(&old).await;

    let url = |version| {
        format!("/apis/admissionregistration.k8s.io/{version}/mutatingadmissionpolicybindings")
    };
    let binding = json!({"metadata": {"name": "a"}, "spec": {"policyName": "b"}});
    let created = server
        .admin
        .ok(&format!("POST {}", url("v1beta1")), binding)
        .await;
    stop(server).await;

    // Neither served nor touched in between.
    stop(site.apiserver(&["--kubernetes-version=1.35"]).await).await;

    let server = site.apiserver(&["--kubernetes-version=1.37"]).await;
    let mut read = server.admin.get(&format!("{}/a", url("v1"))).await;
    assert_eq!(read["apiVersion"], "admissionregistration.k8s.io/v1");
    read["apiVersion"] = created["apiVersion"].clone();
    assert_eq!(read, created);
}

#[tokio::test]
async fn endpoints_go_with_their_service_before_1_37() {
    for (version, wanted) in [("1.36", 404), ("1.37", 200)] {
        let site = Site::new(Store::Embedded).await;
        let server = site.apiserver(&["--kubernetes-version", version]).await;
        let root = "/api/v1/namespaces/default";

        let service = json!({"metadata": {"name": "a"}, "spec": {"clusterIP": "None"}});
        server
            .admin
            .ok(&format!("POST {root}/services"), service)
            .await;
        server
            .admin
            .ok(
                &format!("POST {root}/endpoints"),
                json!({"metadata": {"name": "a"}}),
            )
            .await;
        server
            .admin
            .ok(&format!("DELETE {root}/services/a"), Value::Null)
            .await;
        assert_eq!(code(&server, &format!("{root}/endpoints/a")).await, wanted);
    }
}
