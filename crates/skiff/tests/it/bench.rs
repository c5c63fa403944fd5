//! `skiff bench` against real servers: its workloads, its accounting, its guard and its clean-up.

use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};

use bytes::Bytes;
use http::{Method, Request, Response, Version};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::client::{Client, names};
use crate::peers::Peer;
use crate::programs::{Kubectl, PATIENCE, Site, Store, eventually, skiff, up};

const SMALL: &str = "--json --warm-up=0 --duration=50ms --concurrency=2 --objects=12 --watchers=3 --replicas=2 --connections=2";
const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

fn kubeconfig_for(server: &str, folder: &Path) -> PathBuf {
    let config = json!({
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": server, "insecure-skip-tls-verify": true}}],
        "users": [{"name": "test", "user": {"token": "t"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    });
    let kubeconfig = folder.join("kubeconfig");
    std::fs::write(&kubeconfig, config.to_string()).unwrap();
    kubeconfig
}

fn start(kubeconfig: &Path, arguments: &str) -> Child {
    let mut command = skiff(kubeconfig.parent().unwrap(), &["bench"]);
    command
        .args(SMALL.split(' ').chain(arguments.split_whitespace()))
        .arg("--kubeconfig")
        .arg(kubeconfig);
    command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

/// The report, if there is one, and the log.
async fn finish(child: Child, code: i32) -> (Value, String) {
    let Output {
        status,
        stdout,
        stderr,
    } = tokio::time::timeout(PATIENCE, child.wait_with_output())
        .await
        .unwrap()
        .unwrap();
    let report = serde_json::from_slice(&stdout).unwrap_or_default();
    let log = String::from_utf8(stderr).unwrap();
    assert_eq!(status.code(), Some(code), "{log}{report:#}");
    (report, log)
}

fn assert_flawless(report: &Value, workloads: usize) {
    let results = report["results"].as_array().unwrap();
    assert_eq!(
        (&report["version"], results.len()),
        (&json!(1), workloads),
        "{report:#}"
    );
    for result in results {
        assert!(
            result["requests"]["successes"].as_u64() > Some(0),
            "{result:#}"
        );
        assert_eq!(result["requests"]["errors"], json!({}), "{result:#}");
        assert!(
            result["events"].is_null() || result["events"]["errors"] == json!({}),
            "{result:#}"
        );
    }
}

async fn assert_clean(admin: &Client) {
    for path in [
        "/api/v1/namespaces",
        "/api/v1/configmaps",
        "/api/v1/pods",
        "/api/v1/serviceaccounts",
        DEFINITIONS,
    ] {
        let list = admin.get(path).await.to_string();
        assert!(!list.contains("skiff-bench"), "{list}");
    }
}

#[tokio::test]
async fn every_workload_runs_on_a_cluster_and_two_runs_compare() {
    let folder = TempDir::new().unwrap();
    let (_cluster, kubeconfig) = up(folder.path(), &[]).await;
    let kubeconfig = folder.path().join(kubeconfig);
    let (a, b) = tokio::join!(
        finish(start(&kubeconfig, "--output=a.json"), 0),
        finish(
            start(
                &kubeconfig,
                "--output=b.json --format=protobuf --kind=pod --rate=400"
            ),
            0
        )
    );
    for (report, log) in [&a, &b] {
        assert_flawless(report, 9);
        assert!(log.contains("the target is https://127.0.0.1:"), "{log}");
        let watch = &report["results"][5];
        assert_eq!(
            watch["events"]["successes"],
            3 * watch["requests"]["successes"].as_u64().unwrap()
        );
    }
    assert_eq!(b.0["results"][0]["requests"]["successes"], 20);
    assert!(
        !Kubectl(kubeconfig.clone())
            .run("get namespaces,crds,pods -A")
            .await
            .contains("skiff-bench")
    );

    let reports = kubeconfig.parent().unwrap();
    let compared = skiff(reports, &["bench", "compare", "a.json", "b.json"])
        .output()
        .await
        .unwrap();
    assert!(
        String::from_utf8_lossy(&compared.stdout).contains("watch pod protobuf events"),
        "{compared:?}"
    );
    assert!(
        std::fs::read_to_string(reports.join("compare.svg"))
            .unwrap()
            .contains(">rollout deployment json<")
    );
}

#[tokio::test]
async fn a_bare_apiserver_is_left_clean_after_ctrl_c_and_cannot_roll_out() {
    let site = Site::new(Store::Embedded).await;
    let server = site.apiserver(&[]).await;
    let kubeconfig = site.kubeconfig(&server);
    let admin = &server.admin;
    let bench = start(
        &kubeconfig,
        "get custom --kind=pod --rate=100 --duration=1h",
    );
    let custom = start(&kubeconfig, "custom --rate=100 --duration=1h");
    eventually(async || {
        let pods = admin.get("/api/v1/pods").await;
        let definitions = admin.get(DEFINITIONS).await;
        let group = definitions["items"][0]["spec"]["group"]
            .as_str()
            .ok_or("no definition")?;
        let (_, widgets) = admin
            .call(&format!("GET /apis/{group}/v1/widgets"), Value::Null)
            .await;
        if names(&pods).len() == 12 && widgets.to_string().contains("new-") {
            Ok(())
        } else {
            Err("no objects".into())
        }
    })
    .await;
    for child in [bench, custom] {
        let interrupt = ["-c", "kill -INT \"$0\"", &child.id().unwrap().to_string()];
        assert!(
            Command::new("sh")
                .args(interrupt)
                .status()
                .await
                .unwrap()
                .success()
        );
        assert!(finish(child, 1).await.1.ends_with("skiff: interrupted\n"));
    }
    let (report, log) = finish(start(&kubeconfig, "rollout"), 1).await;
    assert!(
        log.contains("the target has no nodes") && report["results"] == json!([]),
        "{log}"
    );
    admin
        .ok("POST /api/v1/nodes", json!({"metadata": {"name": "idle"}}))
        .await;
    assert!(
        finish(start(&kubeconfig, "rollout --timeout=2s"), 1)
            .await
            .1
            .contains("no controller made a pod")
    );
    assert_clean(admin).await;
}

#[tokio::test]
async fn refused_writes_are_counted_by_code_and_neither_they_nor_events_are_timed() {
    let site = Site::new(Store::Embedded).await;
    let server = site.apiserver(&[]).await;
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["configmaps"]});
    let validation = json!({"expression": "false", "reason": "Forbidden", "message": "frozen"});
    for (plural, spec) in [
        (
            "policies",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}),
        ),
        (
            "policybindings",
            json!({"policyName": "frozen", "validationActions": ["Deny"]}),
        ),
    ] {
        let request =
            format!("POST /apis/admissionregistration.k8s.io/v1/validatingadmission{plural}");
        server
            .admin
            .ok(
                &request,
                json!({"metadata": {"name": "frozen"}, "spec": spec}),
            )
            .await;
    }
    let (report, log) = finish(
        start(
            &site.kubeconfig(&server),
            "watch --format=protobuf --rate=200",
        ),
        1,
    )
    .await;
    let requests = &report["results"][0]["requests"];
    let events = &report["results"][0]["events"];
    assert_eq!(requests["errors"]["403"]["count"], 10, "{report:#}");
    assert!(
        requests["errors"]["403"]["example"]
            .as_str()
            .unwrap()
            .contains("frozen")
    );
    for figures in [requests, events] {
        assert_eq!(
            (&figures["successes"], &figures["latencyMs"]),
            (&json!(0), &Value::Null)
        );
    }
    assert!(
        log.contains("nothing succeeded in watch configmap protobuf"),
        "{log}"
    );
    assert_clean(&server.admin).await;
}

#[tokio::test]
async fn a_target_off_loopback_and_bad_flags_are_refused_before_any_dial() {
    let folder = TempDir::new().unwrap();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    // Not a loopback address, yet a dial could only reach this test's own listener.
    let server = format!("https://0.0.0.0:{}", listener.local_addr().unwrap().port());
    let kubeconfig = kubeconfig_for(&server, folder.path());
    for (arguments, code, says) in [
        (
            "get",
            1,
            &*format!("{server} is not on loopback; pass --yes"),
        ),
        ("--context=other", 1, "other"),
        ("--output=no/such.json", 1, "check --output"),
        ("--rate=NaN", 2, "write a number"),
        ("--concurrency=0", 2, "from 1 to"),
        ("--duration=0", 2, "from 1ms to 24h"),
    ] {
        let (_, log) = finish(start(&kubeconfig, arguments), code).await;
        assert!(log.contains(says), "{arguments}: {log}");
    }
    let elsewhere = TempDir::new().unwrap();
    let proxied = kubeconfig_for(
        &format!("http://{}", listener.local_addr().unwrap()),
        elsewhere.path(),
    );
    assert!(
        finish(start(&proxied, "get"), 1)
            .await
            .1
            .contains("may lead to any cluster; pass --yes")
    );
    assert_eq!(
        listener.accept().unwrap_err().kind(),
        std::io::ErrorKind::WouldBlock
    );

    let confirmed = start(&kubeconfig, "get --yes");
    eventually(async || {
        listener
            .accept()
            .map(drop)
            .map_err(|error| error.to_string())
    })
    .await;
    assert!(
        finish(confirmed, 1)
            .await
            .1
            .contains("cannot use the target")
    );
}

/// Accepts every write, stores nothing, and ends each watch without an event.
async fn forgetful(request: Request<Bytes>) -> Response<String> {
    let (code, body) = match request.uri().query() {
        _ if request.method() != Method::GET => {
            let mut object: Value = serde_json::from_slice(request.body()).unwrap();
            object["metadata"]["resourceVersion"] = json!("1");
            (200, object.to_string())
        }
        Some(query) if query.contains("watch") => (200, String::new()),
        None if !["/version", "/configmaps"]
            .iter()
            .any(|end| request.uri().path().ends_with(end)) =>
        {
            (404, String::new())
        }
        _ => (
            200,
            json!({"metadata": {"resourceVersion": "1"}, "items": []}).to_string(),
        ),
    };
    Response::builder().status(code).body(body).unwrap()
}

#[tokio::test]
async fn missed_events_and_wrong_answers_are_counted_and_never_timed() {
    let folder = TempDir::new().unwrap();
    let peer = Peer::speaking(Version::HTTP_2, "localhost", forgetful).await;
    let kubeconfig = kubeconfig_for(&format!("https://127.0.0.1:{}", peer.port), folder.path());
    let (report, _) = finish(start(&kubeconfig, "watch list --rate=100 --timeout=3s"), 1).await;
    let watch = &report["results"][0];
    let list = &report["results"][1];
    assert_eq!(watch["requests"]["successes"], 5, "{report:#}");
    for (figures, code, count) in [
        (&watch["events"], "missed", 15),
        (&list["requests"], "wrong", 5),
    ] {
        assert_eq!(figures["errors"][code]["count"], count, "{report:#}");
        assert_eq!(
            (&figures["successes"], &figures["latencyMs"]),
            (&json!(0), &Value::Null)
        );
    }
}
