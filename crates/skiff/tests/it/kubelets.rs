//! The way from the apiserver to a kubelet, and who else may use a kubelet's port. `make test-cri` has real containers.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Request;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::client::{Client, JSON};
use crate::peers::{Peer, echo};
use crate::programs::{Kubectl, Site, Store, up};

const PODS: &str = "/api/v1/namespaces/default/pods";

/// The answer's code, and whether its body has this text.
async fn check(client: &Client, request: &str, code: u16, says: &str) {
    let response = client.raw(request, JSON, JSON, Vec::new()).await;
    let body = String::from_utf8_lossy(response.body());
    assert!(
        response.status() == code && body.contains(says),
        "{request}: {} {body}",
        response.status()
    );
}

#[tokio::test]
async fn a_real_node_is_reached_as_kubernetes_reaches_it() {
    let site = Site::new(Store::Embedded).await;
    let kubelet = Peer::start("localhost", echo).await;
    std::fs::write(
        site.folder.path().join("kubelets.crt"),
        BASE64_STANDARD.decode(&kubelet.ca_bundle).unwrap(),
    )
    .unwrap();
    let flags = [
        "--kubelet-certificate-authority=kubelets.crt",
        "--disable-admission-plugins=ServiceAccount",
    ];
    let apiserver = site.apiserver(&flags).await;
    let admin = &apiserver.admin;
    let by_number = json!({"type": "InternalIP", "address": "127.0.0.1"});
    for (name, addresses, port) in [
        (
            "real",
            json!([by_number, {"type": "Hostname", "address": "localhost"}]),
            kubelet.port,
        ),
        ("misnamed", json!([by_number]), kubelet.port),
        ("unserved", json!([by_number]), 0),
    ] {
        let status =
            json!({"addresses": addresses, "daemonEndpoints": {"kubeletEndpoint": {"Port": port}}});
        admin
            .ok(
                "POST /api/v1/nodes",
                json!({"metadata": {"name": name}, "status": status}),
            )
            .await;
    }
    let container = |name| json!({"name": name, "image": "a"});
    for (name, node) in [
        ("real", "real"),
        ("misnamed", "misnamed"),
        ("unserved", "unserved"),
        ("unbound", ""),
    ] {
        let spec = json!({"nodeName": node, "initContainers": [container("first")], "containers": [container("a")]});
        admin
            .ok(
                &format!("POST {PODS}"),
                json!({"metadata": {"name": name}, "spec": spec}),
            )
            .await;
    }
    let spec = json!({"containers": [container("a"), container("b")]});
    admin
        .ok(
            &format!("POST {PODS}"),
            json!({"metadata": {"name": "two"}, "spec": spec}),
        )
        .await;
    admin
        .ok(
            &format!("PATCH {PODS}/real/status"),
            json!({"status": {"podIP": "127.0.0.1"}}),
        )
        .await;

    for (path, code, says) in [
        (
            "real/log?follow=1&tailLines=0&other=x",
            200,
            "/containerLogs/default/real/a?follow=true&tailLines=0\"",
        ),
        (
            "real/log?container=first&sinceTime=2026-01-01T00:00:00Z",
            200,
            "real/first?sinceTime=2026-01-01T00%3A00%3A00Z",
        ),
        (
            "real/log?container=b",
            400,
            "container b is not valid for pod real",
        ),
        ("real/log?limitBytes=0", 422, "limitBytes: Invalid value: 0"),
        (
            "real/log?sinceSeconds=1&sinceTime=2026-01-01T00:00:00Z",
            422,
            "at most one of",
        ),
        ("real/log?tailLines=many", 400, "no integer"),
        ("two/log", 400, "choose one of: [a b]"),
        ("unbound/log", 204, ""),
        ("missing/log", 404, "not found"),
        ("unserved/log", 400, "has no kubelet"),
        ("misnamed/log", 503, "x509: certificate is valid for"),
        (
            "misnamed/log?insecureSkipTLSVerifyBackend=true",
            200,
            "/containerLogs/default/misnamed/a",
        ),
        (
            "unbound/exec?command=ls",
            400,
            "does not have a host assigned",
        ),
        ("real/exec?command=ls", 400, "Upgrade request required"),
        (
            &format!("https:real:{}/proxy/", kubelet.port),
            400,
            "address not allowed",
        ),
        ("ftp:real:1/proxy/", 400, "invalid proxy request"),
    ] {
        check(admin, &format!("GET {PODS}/{path}"), code, says).await;
    }
    check(
        admin,
        "GET /api/v1/nodes/real/proxy/pods",
        400,
        "address not allowed",
    )
    .await;
    let seen = admin.get(&format!("{PODS}/real/log")).await;
    assert_eq!(
        seen["headers"],
        json!([format!("host: localhost:{}", kubelet.port)])
    );

    for (asked, passed_on) in [
        (
            "exec?command=a%20b&command=c&stdin=true&tty=false",
            "/exec/default/real/a?input=1&command=a+b&command=c",
        ),
        (
            "attach?container=first&stdout=1",
            "/attach/default/real/first?output=1",
        ),
        (
            "portforward?ports=80,81",
            "/portForward/default/real?port=80&port=81",
        ),
    ] {
        let upgrade = Request::post(format!("{PODS}/real/{asked}"))
            .header("connection", "Upgrade")
            .header("upgrade", "echo");
        let response = admin
            .0
            .send(upgrade.body(Vec::new().into()).unwrap())
            .await
            .unwrap();
        assert_eq!(response.headers()["asked-for"], passed_on);
        let mut tunnel = TokioIo::new(hyper::upgrade::on(response).await.unwrap());
        tunnel.write_u8(7).await.unwrap();
        assert_eq!(tunnel.read_u8().await.unwrap(), 7);
    }
}

#[tokio::test]
async fn simulated_targets_say_so_and_their_port_takes_only_those_who_may_use_nodes() {
    let folder = tempfile::TempDir::new().unwrap();
    let (_cluster, kubeconfig) = up(folder.path(), &["--nodes=1"]).await;
    let kubectl = Kubectl(kubeconfig.into());
    kubectl.run("run web --image=web --port=80 --expose").await;
    kubectl.run("wait --for=condition=Ready pod/web").await;
    kubectl
        .until(
            "get endpointslices -l kubernetes.io/service-name=web -o jsonpath={..ready}",
            "true",
        )
        .await;
    for command in [
        "exec web -- true",
        "attach web",
        "port-forward web :80",
        "get --raw /api/v1/namespaces/default/pods/web/proxy/",
        "get --raw /api/v1/namespaces/default/services/web:80/proxy/",
        "get --raw /api/v1/nodes/node-1/proxy/healthz",
    ] {
        let complaint = kubectl.try_run(command).await.unwrap_err();
        assert!(complaint.contains("is simulated"), "{command}: {complaint}");
    }

    let node: Value = serde_json::from_str(&kubectl.run("get node node-1 -o json").await).unwrap();
    let port = format!(
        "https://{}",
        node["metadata"]["annotations"]["skiff/kubelet-endpoint"]
            .as_str()
            .unwrap()
    );
    kubectl.run("create serviceaccount reader").await;
    kubectl
        .run("create clusterrole reader --verb=get --resource=nodes/proxy")
        .await;
    kubectl
        .run(
            "create clusterrolebinding reader --clusterrole=reader --serviceaccount=default:reader",
        )
        .await;
    let reader = kubectl.run("create token reader").await;
    let other = kubectl.run("create token default").await;
    let log = "GET /containerLogs/default/web/web";
    for (token, request, code) in [
        (None, log, 401),
        (Some("guessed"), log, 401),
        (Some(&*other), log, 403),
        (Some(&*reader), log, 200),
        (Some(&*reader), "POST /exec/default/web/web?output=1", 403),
        (
            Some(&*reader),
            "GET /containerLogs/default/web/web?tailLines=-1",
            400,
        ),
    ] {
        check(&Client::new(&port, token), request, code, "").await;
    }
}
