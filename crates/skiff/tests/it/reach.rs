//! skiff's commands reach every cluster that kubectl reaches, and wait when a server says so.

mod oidc;
mod proxies;
mod redirects;
mod retries;

use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{Request, Response};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio_rustls::TlsAcceptor;

use self::proxies::{LOGIN, Proxy};
use crate::client::{Client, JSON};
use crate::peers::Peer;
use crate::programs::{Apiserver, Kubectl, PATIENCE, Site, Store, skiff, up};

const KEYS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../server/auth/tests/data");
const BENCH: &str =
    "bench get --yes --json --warm-up=0 --duration=1ms --concurrency=2 --objects=2 --connections=2";
const WHY: &str = "why namespace/default";
const EVERY_COMMAND: [&str; 6] = [
    WHY,
    "trace -f map.yaml",
    "snapshot save saved",
    "snapshot import imported",
    "fault list",
    BENCH,
];

/// An apiserver that also knows the user `dana`, whose certificate is of version 1.
struct Target {
    site: Site,
    server: Apiserver,
    port: u16,
}

impl Target {
    async fn start() -> Self {
        let site = Site::new(Store::Embedded).await;
        let authority = format!("--client-ca-file={KEYS}/test-rsa-ca.pem");
        let server = site
            .apiserver(&["--enable-faults", "--journal", &authority])
            .await;
        let binding = "create clusterrolebinding dana --clusterrole=cluster-admin --user=dana";
        Kubectl(site.kubeconfig(&server)).run(binding).await;

        let port = server.url.rsplit_once(':').unwrap().1.parse().unwrap();
        let target = Self { site, server, port };
        target.write(
            "map.yaml",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}",
        );
        target
    }

    fn folder(&self) -> &Path {
        self.site.folder.path()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.folder().join(name), content).unwrap();
    }

    fn direct(&self) -> Value {
        json!({"server": self.server.url, "certificate-authority": "apiserver.crt"})
    }

    /// Writes the file `way`.
    fn use_way(&self, cluster: &Value, user: &Value) {
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": cluster}],
            "users": [{"name": "a", "user": user}],
        });
        self.write("way", kubeconfig.to_string());
    }

    /// What it prints, or its complaint.
    async fn run(
        &self,
        program: &str,
        arguments: &str,
        variables: &[(&str, &str)],
    ) -> Result<String, String> {
        let mut command = Command::new(program);
        command
            .args(arguments.split(' '))
            .current_dir(self.folder())
            .kill_on_drop(true)
            .env_clear();
        command
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.folder())
            .env("KUBECONFIG", "way");
        command.envs(variables.iter().copied());

        let output = tokio::time::timeout(PATIENCE, command.output())
            .await
            .unwrap()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() {
            Ok(text(output.stdout))
        } else {
            Err(text(output.stderr))
        }
    }

    async fn skiff(&self, arguments: &str, variables: &[(&str, &str)]) -> Result<String, String> {
        self.run(env!("CARGO_BIN_EXE_skiff"), arguments, variables)
            .await
    }

    /// kubectl shows that the way is a good one.
    async fn assert_reached(&self, way: &str, commands: &[&str], variables: &[(&str, &str)]) {
        let by_kubectl = self
            .run("kubectl", "get namespace default", variables)
            .await;
        by_kubectl.unwrap_or_else(|complaint| panic!("{way}: kubectl: {complaint}"));
        for command in commands {
            self.skiff(command, variables)
                .await
                .unwrap_or_else(|complaint| panic!("{way}: {command}: {complaint}"));
        }
    }

    /// And its port.
    async fn kubectl_proxy(&self) -> (Child, u16) {
        let mut command = Command::new("kubectl");
        command
            .args([
                "proxy",
                "--port=0",
                "--accept-hosts=.*",
                "--kubeconfig=kubeconfig",
            ])
            .current_dir(self.folder());
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap();

        let line = BufReader::new(child.stdout.as_mut().unwrap())
            .lines()
            .next_line()
            .await
            .unwrap()
            .unwrap();
        (child, line.rsplit_once(':').unwrap().1.parse().unwrap())
    }

    /// With the apiserver's own certificate.
    fn acceptor(&self) -> TlsAcceptor {
        let chain = CertificateDer::pem_file_iter(self.folder().join("apiserver.crt"))
            .unwrap()
            .flatten()
            .collect();
        let key = PrivateKeyDer::from_pem_file(self.folder().join("apiserver.key")).unwrap();
        let builder = rustls::ServerConfig::builder_with_provider(skiff_callout::crypto_provider());
        let builder = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        Arc::new(builder.with_single_cert(chain, key).unwrap()).into()
    }
}

fn with(mut settings: Value, more: Value) -> Value {
    settings
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    settings
}

/// The apiserver's answer to `request`, for `path`, in plain JSON.
async fn forward(admin: &Client, path: &str, request: &Request<Bytes>) -> Response<String> {
    let content_type = request
        .headers()
        .get("content-type")
        .map_or(JSON, |it| it.to_str().unwrap());
    let answer = admin
        .raw(
            &format!("{} {path}", request.method()),
            content_type,
            JSON,
            request.body().to_vec(),
        )
        .await;
    Response::builder()
        .status(answer.status())
        .body(String::from_utf8(answer.into_body()).unwrap())
        .unwrap()
}

/// It notes each of its runs in the file `runs`.
fn plugin(status: Value) -> Value {
    let api_version = "client.authentication.k8s.io/v1";
    let answer =
        json!({"apiVersion": api_version, "kind": "ExecCredential", "status": status}).to_string();
    json!({"exec": {
        "apiVersion": api_version, "interactiveMode": "IfAvailable",
        "command": "sh", "args": ["-c", "echo >>runs; printenv ANSWER"], "env": [{"name": "ANSWER", "value": answer}],
    }})
}

#[tokio::test]
async fn every_command_works_over_http_1() {
    let target = Target::start().await;

    let (_process, port) = target.kubectl_proxy().await;
    target.use_way(
        &json!({"server": format!("http://127.0.0.1:{port}")}),
        &json!({"token": "not to be sent"}),
    );
    target
        .assert_reached("kubectl proxy", &EVERY_COMMAND, &[])
        .await;
    target
        .assert_reached(
            "kubectl proxy",
            &[&BENCH.replace("get", "watch --watchers=2")],
            &[],
        )
        .await;

    // A gateway that serves the cluster under a path, wants a password and, like an old release,
    // knows no aggregated discovery.
    let admin = target.server.admin.clone();
    let guard = move |request: Request<Bytes>| {
        let admin = admin.clone();
        async move {
            let is_let_in = request
                .headers()
                .get("authorization")
                .is_some_and(|login| login == "Basic bWU6cEBzcw==");
            match request
                .uri()
                .to_string()
                .strip_prefix("/clusters/a")
                .filter(|_| is_let_in)
            {
                Some(path) => forward(&admin, path, &request).await,
                None => Response::builder().status(401).body(String::new()).unwrap(),
            }
        }
    };
    let gateway = Peer::start("127.0.0.1", guard).await;
    let cluster = |login: &str| {
        let server = format!("https://{login}127.0.0.1:{}/clusters/a", gateway.port);
        json!({"server": server, "certificate-authority-data": gateway.ca_bundle})
    };
    target.use_way(
        &cluster(&format!("{LOGIN}@")),
        &json!({"token": "overruled"}),
    );
    target
        .assert_reached("a password in the URL", &[WHY], &[])
        .await;

    target.use_way(&cluster(""), &json!({"username": "me", "password": "p@ss"}));
    fs::remove_file(target.folder().join("imported")).unwrap();
    let commands = [
        WHY,
        "trace configmap/a",
        "fault list",
        "snapshot import imported",
        BENCH,
    ];
    target.assert_reached("a gateway", &commands, &[]).await;
    assert!(
        String::from_utf8_lossy(&fs::read(target.folder().join("imported")).unwrap())
            .contains("cluster-admin")
    );
}

#[tokio::test]
async fn proxies_are_taken_from_the_kubeconfig_and_from_the_environment() {
    let target = Target::start().await;
    let admin = json!({"token": "admin"});
    let plain = Proxy::start(target.port, None).await;
    let secure = Proxy::start(target.port, Some(target.acceptor())).await;
    let url = |scheme, proxy: &Proxy| format!("{scheme}://{LOGIN}@127.0.0.1:{}", proxy.port);
    let by_name = with(
        target.direct(),
        json!({"server": format!("https://localhost:{}", target.port)}),
    );

    for (scheme, proxy) in [("http", &plain), ("socks5", &plain), ("https", &secure)] {
        target.use_way(
            &with(by_name.clone(), json!({"proxy-url": url(scheme, proxy)})),
            &admin,
        );
        target.assert_reached(scheme, &[], &[]).await;
        proxy.take_count();
        // NO_PROXY speaks only of the variables.
        target.skiff(WHY, &[("NO_PROXY", "*")]).await.expect(scheme);
        assert!(proxy.take_count() > 0, "{scheme}");
    }

    // Only the proxy knows this name.
    let hidden = with(
        target.direct(),
        json!({"server": "https://cluster.invalid", "tls-server-name": "localhost"}),
    );
    target.use_way(&hidden, &admin);
    target
        .assert_reached(
            "HTTPS_PROXY",
            &EVERY_COMMAND,
            &[("HTTPS_PROXY", &url("http", &plain))],
        )
        .await;

    let complaint = target
        .skiff(
            WHY,
            &[("HTTPS_PROXY", &url("http", &plain).replace("me:", "other:"))],
        )
        .await;
    let complaint = complaint.unwrap_err();
    assert!(
        complaint.contains("through the proxy") && !complaint.contains("p%40ss"),
        "{complaint}"
    );

    target.use_way(&by_name, &admin);
    plain.take_count();
    target
        .assert_reached("loopback", &[WHY], &[("HTTPS_PROXY", &url("http", &plain))])
        .await;
    assert_eq!(plain.take_count(), 0);

    let (_process, port) = target.kubectl_proxy().await;
    let forwarding = Proxy::start(port, None).await;
    target.use_way(&json!({"server": "http://cluster.invalid"}), &json!({}));
    target
        .assert_reached(
            "HTTP_PROXY",
            &[WHY],
            &[("http_proxy", &url("http", &forwarding))],
        )
        .await;
}

#[tokio::test]
async fn each_form_of_credential_is_taken_as_kubectl_takes_it() {
    let target = Target::start().await;
    target.write("token", "admin\r\n");
    let chain_file = format!("{KEYS}/test-ec-version-1.pem");
    let key_file = format!("{KEYS}/test-ec-sec1.pem");
    let [chain, key] = [&chain_file, &key_file].map(|file| fs::read_to_string(file).unwrap());
    let wrapped = |pem: &str| BASE64_STANDARD.encode(pem).replacen('L', "L\n", 3);
    let token_plugin = plugin(json!({"token": "admin"}));
    let soon = (jiff::Timestamp::now() + Duration::from_secs(3600)).to_string();
    let empty = json!({"token": "", "tokenFile": "", "client-certificate": "", "client-key-data": "", "as": ""});

    // With how often the plugin runs.
    let cases = [
        ("a token file", json!({"tokenFile": "token"}), 0),
        (
            "a token file beside a stale token",
            json!({"tokenFile": "token", "token": "stale"}),
            0,
        ),
        (
            "a certificate of version 1",
            json!({"client-certificate": chain_file, "client-key": key_file}),
            0,
        ),
        (
            "wrapped base64",
            json!({"client-certificate-data": wrapped(&chain), "client-key-data": wrapped(&key)}),
            0,
        ),
        ("impersonation", json!({"token": "admin", "as": "dana"}), 0),
        ("a plugin", token_plugin.clone(), 1),
        (
            "a plugin whose token expires",
            plugin(json!({"token": "admin", "expirationTimestamp": soon})),
            1,
        ),
        (
            "a plugin's certificate",
            plugin(json!({"clientCertificateData": chain, "clientKeyData": key})),
            1,
        ),
        (
            "empty settings beside a plugin",
            with(token_plugin, empty),
            1,
        ),
        (
            "a token beside a plugin",
            with(plugin(json!({"token": "wrong"})), json!({"token": "admin"})),
            0,
        ),
    ];
    for (way, user, runs) in cases {
        target.use_way(&target.direct(), &user);
        target.assert_reached(way, &[], &[]).await;
        for command in [WHY]
            .into_iter()
            .chain((way == "a plugin").then_some(BENCH))
        {
            target.write("runs", "");
            target
                .skiff(command, &[])
                .await
                .unwrap_or_else(|complaint| panic!("{way}: {complaint}"));
            assert_eq!(
                fs::read(target.folder().join("runs")).unwrap().len(),
                runs,
                "{way}: {command}"
            );
        }
    }

    let missing =
        json!({"exec": {"command": "./no-such-plugin", "installHint": "Install it\nfirst."}});
    for (user, says) in [
        (missing, "Install it first."),
        (
            plugin(json!({"token": {"value": "swordfish"}})),
            "printed no ExecCredential",
        ),
        (json!({"tokenFile": "no-such-file"}), "no-such-file"),
        (json!({"token": "sword\nfish"}), "line end"),
    ] {
        target.use_way(&target.direct(), &user);
        let complaint = target.skiff(WHY, &[]).await.unwrap_err();
        assert!(
            complaint.contains(says) && !complaint.contains("sword"),
            "{complaint}"
        );
    }
}

#[tokio::test]
async fn kubeconfigs_are_found_and_merged_as_by_kubectl() {
    let target = Target::start().await;
    target.use_way(&target.direct(), &json!({"token": "admin"}));
    target.write("blank", "current-context: ''\nclusters: null\n");
    let text = format!(
        "\u{feff}{}",
        fs::read_to_string(target.folder().join("way")).unwrap()
    );
    target.write(
        "wide",
        text.encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );

    for list in ["missing:blank::way", "wide"] {
        target
            .assert_reached(list, &[WHY], &[("KUBECONFIG", list)])
            .await;
    }
    assert!(
        target
            .skiff(&format!("{WHY} --kubeconfig=missing"), &[])
            .await
            .unwrap_err()
            .contains("missing: ")
    );

    // Without this variable they would try localhost:8080, which is not the test's to dial.
    let (_process, port) = target.kubectl_proxy().await;
    let master = format!("http://127.0.0.1:{port}");
    for list in ["missing", "blank"] {
        target
            .assert_reached(
                list,
                &[WHY],
                &[("KUBECONFIG", list), ("KUBERNETES_MASTER", &master)],
            )
            .await;
    }
}
