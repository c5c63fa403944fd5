//! APIServices. A second skiff plays the extension server, and so shows both sides of front-proxy authentication.

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::client::{Client, JSON};
use crate::custom::{HATS, define, hat, v1};
use crate::peers::{BreaksOff, Peer, echo};
use crate::programs::{Kubectl, Site, Store, eventually, free_port, up};

const API_SERVICES: &str = "/apis/apiregistration.k8s.io/v1/apiservices";
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

fn api_service(ca_bundle: Option<&str>) -> Value {
    json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.example.com"}, "spec": {
        "group": "example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1,
        "service": {"namespace": "default", "name": "hats"}, "caBundle": ca_bundle, "insecureSkipTLSVerify": ca_bundle.is_none(),
    }})
}

async fn until_reason(client: &Client, reason: &str) {
    eventually(
        async || match client.get(&format!("{API_SERVICES}/v1.example.com")).await["status"].take()
        {
            status if status["conditions"][0]["reason"] == reason => Ok(()),
            status => Err(status.to_string()),
        },
    )
    .await;
}

async fn discovered(client: &Client) -> Value {
    let list: Value = serde_json::from_slice(
        client
            .raw("GET /apis", JSON, AGGREGATED, Vec::new())
            .await
            .body(),
    )
    .unwrap();
    list["items"].as_array().unwrap().last().unwrap()["versions"][0].clone()
}

/// Writes `NAME.crt` and `NAME.key`, signed by the authority in `proxy-ca.crt`.
fn issue_proxy_certificates(site: &Site, names: &[&str]) {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let authority =
        rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap())
            .unwrap();
    let write =
        |name: String, pem: String| std::fs::write(site.folder.path().join(name), pem).unwrap();
    write("proxy-ca.crt".into(), authority.pem());
    for name in names {
        let mut subject = rcgen::CertificateParams::default();
        let key = rcgen::KeyPair::generate().unwrap();
        subject
            .distinguished_name
            .push(rcgen::DnType::CommonName, *name);
        write(
            format!("{name}.crt"),
            subject.signed_by(&key, &authority).unwrap().pem(),
        );
        write(format!("{name}.key"), key.serialize_pem());
    }
}

#[tokio::test]
async fn an_extension_server_is_discovered_and_trusts_only_its_front_proxy() {
    let home = Site::new(Store::Embedded).await;
    let site = Site::new(Store::Embedded).await;
    issue_proxy_certificates(&site, &["front", "stranger"]);
    let authority = format!(
        "--requestheader-client-ca-file={}/proxy-ca.crt",
        site.folder.path().display()
    );
    let headers = [
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
    ];
    let mut extension = home
        .apiserver(&[
            &authority,
            "--requestheader-allowed-names=front",
            headers[0],
            headers[1],
        ])
        .await;
    define(&extension.admin, json!({"versions": [v1()]})).await;
    let route = format!(
        "--service-route=default/hats={}",
        extension.url.trim_start_matches("https://")
    );
    let front_as = async |name: &str| {
        let [certificate, key] = [
            format!("--proxy-client-cert-file={name}.crt"),
            format!("--proxy-client-key-file={name}.key"),
        ];
        site.apiserver(&[&route, &certificate, &key]).await
    };

    let mut front = front_as("stranger").await;
    front
        .admin
        .ok(&format!("POST {API_SERVICES}"), api_service(None))
        .await;
    until_reason(&front.admin, "FailedDiscoveryCheck").await;
    assert_eq!(
        front
            .admin
            .call(&format!("GET {HATS}"), Value::Null)
            .await
            .0,
        503
    );
    front.process.kill().await.unwrap();

    let front = front_as("front").await;
    until_reason(&front.admin, "Passed").await;
    assert_eq!(
        discovered(&front.admin).await["resources"][0]["responseKind"]["group"],
        "example.com"
    );
    let mut watch = front.admin.watch(&format!("{HATS}?watch=1")).await;
    front
        .admin
        .ok(&format!("POST {HATS}"), hat("a", json!({"size": 1})))
        .await;
    assert_eq!(watch.next().await["object"]["spec"]["size"], 1);
    let kubectl = Kubectl(site.kubeconfig(&front));
    assert_eq!(kubectl.run("get hats -o name").await, "hat.example.com/a");
    assert!(kubectl.run("explain hats.spec").await.contains("size"));

    // Each server authorizes the user for itself.
    let nobody = Client::new(&front.url, Some("nobody"));
    let binding = json!({"metadata": {"name": "a"}, "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": [{"kind": "User", "name": "nobody"}]});
    for server in [&front, &extension] {
        let (code, refusal) = nobody.call(&format!("GET {HATS}"), Value::Null).await;
        assert!(
            code == 403
                && refusal["message"]
                    .as_str()
                    .unwrap()
                    .contains(r#"User "nobody""#),
            "{refusal}"
        );
        server
            .admin
            .ok(
                "POST /apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
                binding.clone(),
            )
            .await;
    }
    nobody.get(HATS).await;

    extension.process.kill().await.unwrap();
    assert_eq!(
        front
            .admin
            .call(&format!("GET {HATS}"), Value::Null)
            .await
            .0,
        503
    );
    until_reason(&front.admin, "FailedDiscoveryCheck").await;
    assert_eq!(discovered(&front.admin).await["freshness"], "Stale");
}

#[tokio::test]
async fn the_proxy_names_the_user_itself_hides_credentials_and_carries_upgrades() {
    let site = Site::new(Store::Embedded).await;
    let peer = Peer::start("hats.default.svc", echo).await;
    let front = site
        .apiserver(&[&format!(
            "--service-route=default/hats=127.0.0.1:{}",
            peer.port
        )])
        .await;
    front
        .admin
        .ok(
            &format!("POST {API_SERVICES}"),
            api_service(Some(&peer.ca_bundle)),
        )
        .await;
    until_reason(&front.admin, "Passed").await;

    let forged = Request::get(HATS)
        .header("x-remote-user", "root")
        .header("x-remote-extra-a", "b");
    let seen = front
        .admin
        .0
        .request::<Value>(forged.body(Vec::new()).unwrap())
        .await
        .unwrap();
    let mut seen: Vec<_> = seen["headers"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(Value::as_str)
        .collect();
    seen.retain(|header| header.starts_with("x-remote") || header.starts_with("authorization"));
    seen.sort_unstable();
    let groups = [
        "x-remote-group: system:authenticated",
        "x-remote-group: system:masters",
    ];
    assert_eq!(
        seen,
        [
            groups[0],
            groups[1],
            "x-remote-uid: 1",
            "x-remote-user: admin"
        ]
    );
    for (path, code) in [("moved", 502), ("a/%2E%2E/b", 400)] {
        assert_eq!(
            front
                .admin
                .call(&format!("GET {HATS}/{path}"), Value::Null)
                .await
                .0,
            code
        );
    }

    let upgrade = Request::get(format!("{HATS}/a/console"))
        .header("connection", "Upgrade")
        .header("upgrade", "echo");
    let response = front
        .admin
        .0
        .send(upgrade.body(Vec::new().into()).unwrap())
        .await
        .unwrap();
    let mut tunnel = TokioIo::new(hyper::upgrade::on(response).await.unwrap());
    tunnel.write_u8(7).await.unwrap();
    assert_eq!(tunnel.read_u8().await.unwrap(), 7);
}

#[tokio::test]
async fn a_server_that_hangs_stalls_neither_discovery_nor_the_garbage_collector() {
    let folder = tempfile::TempDir::new().unwrap();
    let peer = Peer::start("hats.default.svc", |_| std::future::pending()).await;
    let (_cluster, kubeconfig) = up(
        folder.path(),
        &[&format!(
            "--service-route=default/hats=127.0.0.1:{}",
            peer.port
        )],
    )
    .await;
    let kubectl = Kubectl(kubeconfig.into());
    let manifest = folder.path().join("service.json");
    std::fs::write(&manifest, api_service(None).to_string()).unwrap();
    kubectl
        .run(&format!("create -f {}", manifest.display()))
        .await;
    kubectl.run("apply -f examples/web.yaml").await;
    kubectl.run("rollout status deployment/web").await;
    kubectl
        .run("delete deployment/web --cascade=foreground")
        .await;
    assert_eq!(kubectl.run("get pods,replicasets -o name").await, "");
}

#[tokio::test]
async fn up_is_the_front_proxy_that_it_publishes() {
    let home = Site::new(Store::Embedded).await;
    let port = free_port();
    let route = format!("--service-route=default/hats=127.0.0.1:{port}");
    let (_cluster, kubeconfig) = up(home.folder.path(), &[&route]).await;
    let kubectl = Kubectl(kubeconfig.into());
    let published = "get configmap extension-apiserver-authentication -n kube-system -o jsonpath";
    kubectl
        .until(
            &format!("{published}={{.data.requestheader-allowed-names}}"),
            r#"["front-proxy-client"]"#,
        )
        .await;
    let authority = kubectl
        .run(&format!(
            "{published}={{.data.requestheader-client-ca-file}}"
        ))
        .await;
    std::fs::write(home.folder.path().join("proxy-ca.crt"), authority + "\n").unwrap();
    let flags = format!(
        "--secure-port={port} --requestheader-client-ca-file=proxy-ca.crt --requestheader-allowed-names=front-proxy-client \
         --requestheader-username-headers=X-Remote-User --requestheader-group-headers=X-Remote-Group"
    );
    let extension = home.apiserver(&flags.split(' ').collect::<Vec<_>>()).await;
    define(&extension.admin, json!({"versions": [v1()]})).await;
    extension
        .admin
        .ok(&format!("POST {HATS}"), hat("a", json!({"size": 1})))
        .await;

    let manifest = home.folder.path().join("service.json");
    std::fs::write(&manifest, api_service(None).to_string()).unwrap();
    kubectl
        .run(&format!("create -f {}", manifest.display()))
        .await;
    kubectl
        .run("wait --for=condition=Available apiservice/v1.example.com")
        .await;
    assert_eq!(kubectl.run("get hats -o name").await, "hat.example.com/a");
}

#[tokio::test]
async fn a_server_whose_discovery_cannot_be_read_is_available_and_stale() {
    let site = Site::new(Store::Embedded).await;
    let peer = Peer::start("hats.default.svc", async |_| {
        Response::new("not JSON".into())
    })
    .await;
    let front = site
        .apiserver(&[&format!(
            "--service-route=default/hats=127.0.0.1:{}",
            peer.port
        )])
        .await;
    front
        .admin
        .ok(&format!("POST {API_SERVICES}"), api_service(None))
        .await;

    // As kube-apiserver 1.34.3 has it.
    until_reason(&front.admin, "Passed").await;
    assert_eq!(discovered(&front.admin).await["freshness"], "Stale");
    assert_eq!(front.admin.text(HATS).await, "not JSON");
}

#[tokio::test]
async fn an_answer_that_breaks_off_does_not_look_whole() {
    let site = Site::new(Store::Embedded).await;
    let answer = async |request: Request<Bytes>| {
        let mut response = Response::new("{}".to_owned());
        if request.uri().path().starts_with(HATS) && request.uri().query() != Some("whole") {
            response.extensions_mut().insert(BreaksOff);
        }
        response
    };
    let peer = Peer::start("hats.default.svc", answer).await;

    // Flow control wraps a list's body, and the audit log a watch's. It reads the whole answer to a delete.
    let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy",
        "rules": [{"level": "RequestResponse", "verbs": ["delete", "watch"]}]});
    std::fs::write(site.folder.path().join("policy"), policy.to_string()).unwrap();
    let route = format!("--service-route=default/hats=127.0.0.1:{}", peer.port);
    let front = site
        .apiserver(&[
            &route,
            "--audit-policy-file=policy",
            "--audit-log-path=audit",
        ])
        .await;
    front
        .admin
        .ok(&format!("POST {API_SERVICES}"), api_service(None))
        .await;
    until_reason(&front.admin, "Passed").await;

    let read = async |method: &str, rest: &str| {
        let request = Request::builder()
            .method(method)
            .uri(format!("{HATS}{rest}"))
            .body(Vec::new().into());
        let response = front.admin.0.send(request.unwrap()).await.ok()?;
        Some(response.into_body().collect().await.ok()?.to_bytes())
    };
    assert_eq!(read("GET", "?whole").await.unwrap(), "{}");
    for (method, rest) in [
        ("GET", "/a"),
        ("GET", ""),
        ("GET", "?watch=1"),
        ("DELETE", "/a"),
    ] {
        assert_eq!(read(method, rest).await, None, "{method} {rest}");
    }
}

#[tokio::test]
async fn the_proxy_names_no_uid_without_its_gate() {
    let site = Site::new(Store::Embedded).await;
    let peer = Peer::start("hats.default.svc", echo).await;
    let route = format!("--service-route=default/hats=127.0.0.1:{}", peer.port);
    let front = site
        .apiserver(&[&route, "--feature-gates=RemoteRequestHeaderUID=false"])
        .await;
    front
        .admin
        .ok(
            &format!("POST {API_SERVICES}"),
            api_service(Some(&peer.ca_bundle)),
        )
        .await;
    until_reason(&front.admin, "Passed").await;

    let seen = front.admin.text(HATS).await;
    assert!(
        seen.contains("x-remote-user") && !seen.contains("x-remote-uid"),
        "{seen}"
    );
}
