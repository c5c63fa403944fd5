//! `skiff status` and `skiff view`: their figures, the pages in Chromium, who may see them, and
//! users and clusters that lack something.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::Child;

use crate::browser::{MARKUP, dom, measure};
use crate::client::Client;
use crate::faults::step;
use crate::programs::{Site, Store, after_marker, eventually, skiff, up};
use crate::why::{administrator, check, limited, run};

const PROFILE: &str = "nodes:
- {name: web, count: 2, zones: [a, b], size: {cpu: 4, memory: 8Gi}}
- {name: gpu, count: 1, zones: [a], size: {cpu: 8, memory: 32Gi, example.com/gpu: 2}}
";

/// A running `skiff view`.
struct Viewer {
    _process: Child,
    address: String,
    path: String,
}

impl Viewer {
    async fn start(kubeconfig: &Path) -> Self {
        let mut process = skiff(kubeconfig.parent().unwrap(), &["view"])
            .env("KUBECONFIG", kubeconfig)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let url = after_marker(process.stdout.take().unwrap(), "http://").await;
        let (address, path) = url.split_at(url.find('/').unwrap());
        Self {
            _process: process,
            address: address.into(),
            path: path.into(),
        }
    }

    /// The head and the body of the answer to a request such as `GET /`.
    async fn send(&self, request: &str, host: &str) -> (String, String) {
        let mut socket = TcpStream::connect(&self.address).await.unwrap();
        let request = format!("{request} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n");
        socket.write_all(request.as_bytes()).await.unwrap();

        let mut answer = String::new();
        socket.read_to_string(&mut answer).await.unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        (head.into(), body.into())
    }

    /// The page under the secret path, once it has all of `phrases`.
    async fn page(&self, page: &str, phrases: &[&str]) -> String {
        eventually(async || {
            let request = format!("GET {}{page}", self.path);
            let (_, body) = self.send(&request, &self.address).await;
            match phrases.iter().all(|phrase| body.contains(phrase)) {
                true => Ok(body),
                false => Err(body),
            }
        })
        .await
    }
}

async fn create_pod(admin: &Client, namespace: &str, name: &str, node: &str, cpu: &str) {
    let resources = json!({"resources": {"requests": {"cpu": cpu, "memory": "1Gi"}}});
    let pod = json!({"pod": {"nodeName": node}, "container": resources});
    step(admin, namespace, &format!("create pod/{name}"), pod).await;
}

/// Three nodes, two pods that run, and one that fits nowhere.
async fn small_cluster(folder: &Path) -> (Child, PathBuf, Client) {
    std::fs::write(folder.join("nodes.yaml"), PROFILE).unwrap();
    let (cluster, kubeconfig) = up(folder, &["--profile=nodes.yaml"]).await;
    let admin = administrator(kubeconfig.as_ref()).await;

    create_pod(&admin, "default", "front", "web-1", "3").await;
    create_pod(&admin, "kube-system", "agent", "web-2", "1").await;
    create_pod(&admin, "default", "giant", "", "9").await;
    (cluster, kubeconfig.into(), admin)
}

/// What `skiff status` prints, once it has `phrase`.
async fn status(kubeconfig: &Path, arguments: &str, phrase: &str) -> String {
    eventually(async || match run(kubeconfig, arguments).await {
        (0, printed) if printed.contains(phrase) => Ok(printed),
        (_, printed) => Err(printed),
    })
    .await
}

#[tokio::test]
async fn status_gives_the_headroom_of_each_pool_and_zone_and_the_causes() {
    let folder = TempDir::new().unwrap();
    let (_cluster, kubeconfig, admin) = small_cluster(folder.path()).await;

    status(&kubeconfig, "status", "Insufficient cpu").await;
    let printed = status(&kubeconfig, "status", "3 nodes, 3 pods (1 Pending)\n").await;
    let expected = "\
REQUESTED   NODES   CPU             MEMORY            PODS             EXAMPLE.COM/GPU
cluster     3/3      25%, 12 free     4%, 46Gi free     0%, 328 free     0%, 2 free
pool gpu    1/1       0%, 8 free      0%, 32Gi free     0%, 110 free     0%, 2 free
pool web    2/2      50%, 4 free     12%, 14Gi free     0%, 218 free      -
zone a      2/2      25%, 9 free      2%, 39Gi free     0%, 219 free     0%, 2 free
zone b      1/1      25%, 3 free     12%, 7Gi free      0%, 109 free      -

Unschedulable pod/giant -n default
";
    assert!(printed.contains(expected), "{printed}");

    // A cordoned node offers no room.
    let cordon = json!({"spec": {"unschedulable": true}});
    step(&admin, "", "patch node/gpu-1", cordon).await;
    let printed = status(&kubeconfig, "status -o json", "Cordoned").await;
    let picture: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(
        picture["headroom"]["cluster"]["resources"]["cpu"],
        json!({"allocatable": 8000, "requested": 4000, "free": 4000, "largestFree": 3000})
    );
    assert_eq!(picture["pending"][0]["requests"]["memory"], 1 << 30);
}

#[tokio::test]
async fn the_picture_follows_the_cluster_and_a_pod_leads_to_why() {
    let folder = TempDir::new().unwrap();
    let (_cluster, kubeconfig, admin) = small_cluster(folder.path()).await;
    let viewer = Viewer::start(&kubeconfig).await;

    // A node's condition takes any text, and `why` quotes it.
    let down = json!({"type": "Ready", "status": "False", "reason": "Odd", "message": MARKUP});
    let node = json!({"status": {"conditions": [down]}});
    step(&admin, "", "create node/odd", node).await;

    let html = viewer
        .page("", &["Insufficient cpu", "onerror", "<svg", "line used"])
        .await;
    let probe = "{
        title: page.title, active: all('script, img, link, [src], [onerror]').length,
        zones: all('.zone > h3').map(it => it.textContent), overflows: page.documentElement.scrollWidth > 1300,
        cpu: all('.card .gauges > .gauge:nth-child(2)').map(it => it.style.getPropertyValue('--fill')),
        peak: all('figcaption')[1].textContent, drawn: all('.line.requested').every(it => box(it).width > 100),
        causes: all('.cause').map(it => it.textContent).join(), link: all('.pod.warn')[0].getAttribute('href')}";
    let seen = measure(&html, probe).await;

    assert_eq!(seen["title"], "Cluster skiff");
    assert_eq!(
        seen["zones"],
        json!(["no zone 1 node", "zone a 2 nodes", "zone b 1 node"])
    );
    assert_eq!(seen["cpu"], json!(["0%", "75%", "25%"]));
    assert_eq!(seen["peak"], "cpu peak 4");
    assert_eq!(
        json!([seen["active"], seen["overflows"], seen["drawn"]]),
        json!([0, false, true])
    );
    let causes = seen["causes"].as_str().unwrap();
    assert!(
        causes.contains(&MARKUP.replace('\x1b', r"\u{1b}")),
        "{causes}"
    );

    let link = seen["link"].as_str().unwrap();
    let why = dom(&format!("http://{}{}{link}", viewer.address, viewer.path)).await;
    assert!(why.contains("pod/giant is not healthy"), "{why}");
    assert!(why.contains("nearest miss: gpu-1"), "{why}");

    let of_node = ["node/web-1 is healthy", "href=\"../pod/default/front\""];
    viewer.page("node/web-1", &of_node).await;
    let odd = viewer.page("node/odd", &["&lt;script&gt;"]).await;
    assert!(!odd.contains("<script>"), "{odd}");

    step(&admin, "default", "delete pod/giant", json!({})).await;
    viewer.page("", &["4 nodes (1 not ready), 2 pods <"]).await;
    viewer.page(link, &["pod/giant does not exist"]).await;
}

#[tokio::test]
async fn many_nodes_are_tiles_that_fit_the_page() {
    let folder = TempDir::new().unwrap();
    let profile = "nodes: [{name: node, count: 300, zones: [a, b, c], size: {cpu: 4}}]";
    std::fs::write(folder.path().join("nodes.yaml"), profile).unwrap();
    let (_cluster, kubeconfig) = up(folder.path(), &["--profile=nodes.yaml"]).await;
    let admin = administrator(kubeconfig.as_ref()).await;
    create_pod(&admin, "default", "large", "node-10", "3800m").await;

    let viewer = Viewer::start(kubeconfig.as_ref()).await;
    let html = viewer.page("", &["300 nodes, 1 pod <"]).await;
    let probe = "{
        tiles: all('.zone').map(zone => zone.querySelectorAll('.tile').length),
        hidden: all('.tile').map(box).filter(it => it.width < 8 || it.right > 1300 || it.bottom > 900).length,
        full: all('.tile.full').map(it => [all('.tile').indexOf(it), it.title, it.getAttribute('href')])}";

    let full = json!([[3, "node-10, cpu 95%, memory 0%, pods 0%", "node/node-10"]]);
    assert_eq!(
        measure(&html, probe).await,
        json!({"tiles": [100, 100, 100], "hidden": 0, "full": full})
    );
}

#[tokio::test]
async fn only_reads_of_the_secret_url_on_loopback_are_answered() {
    let folder = TempDir::new().unwrap();
    let (_cluster, kubeconfig) = up(folder.path(), &[]).await;
    let viewer = Viewer::start(kubeconfig.as_ref()).await;
    let other = Viewer::start(kubeconfig.as_ref()).await;
    assert!(viewer.address.starts_with("127.0.0.1:"));

    let path = &viewer.path;
    for (request, host, code) in [
        (format!("GET {path}"), "localhost:1", "200"),
        (
            format!("GET {}", path.trim_end_matches('/')),
            "127.0.0.1",
            "302",
        ),
        (format!("GET {path}"), "example.com", "403"),
        (format!("GET {path}"), "localhost.example.com", "403"),
        ("GET /".into(), "localhost", "404"),
        (format!("GET {}", other.path), "localhost", "404"),
        (format!("GET {}/", &path[..9]), "localhost", "404"),
        (format!("GET {path}pod/%2e%2e/nodes"), "localhost", "404"),
        (format!("GET {path}node/a%2fproxy"), "localhost", "404"),
        (format!("DELETE {path}node/node-1"), "localhost", "405"),
    ] {
        let (head, body) = viewer.send(&request, host).await;
        assert_eq!(&head[9..12], code, "{request} at {host}");
        assert_eq!(body.contains("node-1"), code == "200", "{request}");
        assert!(head.contains("content-security-policy: default-src 'none';"));
        assert!(head.contains("referrer-policy: no-referrer"));
    }

    for (query, is_refreshed) in [("", true), ("?paused", false)] {
        let (head, _) = viewer
            .send(&format!("GET {path}{query}"), "localhost")
            .await;
        assert_eq!(head.contains("refresh: 3"), is_refreshed, "{head}");
    }

    let (_, port) = viewer.address.split_once(':').unwrap();
    let taken = format!("view --port {port}");
    check(kubeconfig.as_ref(), &taken, 1, &["choose another --port"]).await;
}

#[tokio::test]
async fn a_user_with_few_rights_sees_a_namespace_and_is_told_what_is_missing() {
    let folder = TempDir::new().unwrap();
    let (_cluster, kubeconfig, admin) = small_cluster(folder.path()).await;
    let rules = |verbs: Value| json!([{"apiGroups": [""], "resources": ["pods"], "verbs": verbs}]);

    let reader = limited(
        &kubeconfig,
        "reader",
        rules(json!(["get", "list", "watch"])),
    )
    .await;
    let notes = ["only those of default are counted", "may not list nodes"];
    let viewer = Viewer::start(&reader).await;
    assert!(!viewer.page("", &notes).await.contains("agent"));
    create_pod(&admin, "default", "late", "web-2", "1").await;
    viewer.page("", &["pod/default/late"]).await;

    let lister = limited(&kubeconfig, "lister", rules(json!(["list"]))).await;
    check(&lister, "status", 0, &notes).await;
    check(&lister, "view", 1, &["cannot watch resource \"pods\""]).await;
    let refusal = ["neither in all namespaces nor in kube-system"];
    check(&lister, "status -n kube-system", 1, &refusal).await;
}

#[tokio::test]
async fn the_picture_says_that_its_cluster_is_gone_and_recovers_with_it() {
    let folder = TempDir::new().unwrap();
    let (mut cluster, kubeconfig, _) = small_cluster(folder.path()).await;
    let viewer = Viewer::start(&kubeconfig).await;

    cluster.kill().await.unwrap();
    viewer
        .page("", &["This picture is out of date", "giant"])
        .await;
    viewer
        .page("pod/default/giant", &["cannot reach the apiserver"])
        .await;
    check(&kubeconfig, "status", 1, &["cannot reach the apiserver"]).await;

    let config = std::fs::read_to_string(&kubeconfig).unwrap();
    let (_, rest) = config.split_once("https://127.0.0.1:").unwrap();
    let port = rest.split(|c: char| !c.is_ascii_digit()).next().unwrap();
    let flags = ["--profile=nodes.yaml", &format!("--port={port}")];
    let (_cluster, _) = up(folder.path(), &flags).await;

    let admin = administrator(&kubeconfig).await;
    create_pod(&admin, "default", "late", "web-2", "1").await;
    viewer
        .page("", &["pod/default/late", "lost the apiserver</b>"])
        .await;
    eventually(async || match viewer.page("", &[]).await {
        page if page.contains("out of date") => Err(page),
        _ => Ok(()),
    })
    .await;
}

#[tokio::test]
async fn both_work_on_kubernetes_own_apiserver() {
    let site = Site::new(Store::Etcd).await;
    let flags = "--disable-admission-plugins=ServiceAccount";
    let apiserver = site.kube_apiserver(flags).await;
    let kubeconfig = site.kubeconfig(&apiserver);
    let viewer = Viewer::start(&kubeconfig).await;

    let node = json!({
        "metadata": {"labels": {"topology.kubernetes.io/zone": "a"}},
        "status": {
            "capacity": {"cpu": "4", "memory": "8Gi", "pods": "10"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    });
    step(&apiserver.admin, "", "create node/real", node).await;
    create_pod(&apiserver.admin, "default", "front", "real", "3").await;

    status(&kubeconfig, "status", "75%, 1 free").await;
    viewer
        .page("", &["zone a", "3 / 4", "pod/default/front"])
        .await;
    viewer
        .page("pod/default/front", &["pod/front is not healthy"])
        .await;
}
