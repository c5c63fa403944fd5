//! Starts skiff, etcd and kubectl for a test, and ends them with it.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::{Child, Command};

use crate::client::Client;

/// Only a broken run waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);

pub(crate) fn skiff(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_skiff"));
    command
        .args(arguments)
        .current_dir(folder)
        .env("HOME", folder)
        .env_remove("SKIFF_KUBERNETES_VERSION")
        .kill_on_drop(true);
    // Copies of a component run side by side, and nothing listens beyond loopback.
    if matches!(
        arguments.first(),
        Some(&("controller" | "scheduler" | "kubelet"))
    ) {
        command.args(["--secure-port=0", "--bind-address=127.0.0.1"]);
    }
    command
}

/// What follows `marker` on the first line that has it. The rest is read on, so that the program never blocks.
pub(crate) async fn after_marker(
    output: impl AsyncRead + Unpin + Send + 'static,
    marker: &str,
) -> String {
    let mut lines = BufReader::new(output).lines();
    let mut seen = Vec::new();
    while let Some(line) = tokio::time::timeout(PATIENCE, lines.next_line())
        .await
        .unwrap()
        .unwrap()
    {
        if let Some((_, rest)) = line.split_once(marker) {
            tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
            return rest.into();
        }
        seen.push(line);
    }
    panic!("skiff ended without {marker:?}: {seen:#?}");
}

/// `skiff up`, and the line that it prints.
pub(crate) async fn up(folder: &Path, arguments: &[&str]) -> (Child, String) {
    let mut child = skiff(folder, &["up", "--port=0"])
        .args(arguments)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let kubeconfig = after_marker(child.stdout.take().unwrap(), "export KUBECONFIG=").await;
    (child, kubeconfig)
}

pub(crate) struct Kubectl(pub(crate) PathBuf);

impl Kubectl {
    /// Its output, or its complaint.
    pub(crate) async fn try_run(&self, arguments: &str) -> Result<String, String> {
        self.call("kubectl", arguments).await
    }

    /// The same for a command of skiff's, on the same cluster.
    pub(crate) async fn skiff(&self, arguments: &str) -> Result<String, String> {
        self.call(env!("CARGO_BIN_EXE_skiff"), arguments.trim())
            .await
    }

    async fn call(&self, program: &str, arguments: &str) -> Result<String, String> {
        let mut command = Command::new(program);
        command
            .args(arguments.split(' '))
            .env("KUBECONFIG", &self.0)
            .env("HOME", self.0.parent().unwrap());
        let output = command
            .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
            .kill_on_drop(true)
            .output();
        let output = tokio::time::timeout(PATIENCE, output)
            .await
            .unwrap()
            .expect("kubectl must be on PATH; `make test` sees to it");
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() {
            Ok(text(&output.stdout))
        } else {
            Err(text(&output.stderr))
        }
    }

    pub(crate) async fn run(&self, arguments: &str) -> String {
        self.try_run(arguments)
            .await
            .unwrap_or_else(|complaint| panic!("kubectl {arguments}: {complaint}"))
    }

    /// Waits until the command prints `wanted`.
    pub(crate) async fn until(&self, arguments: &str, wanted: &str) {
        eventually(async || match self.try_run(arguments).await {
            Ok(output) if output == wanted => Ok(()),
            other => Err(format!("kubectl {arguments}: {other:?}")),
        })
        .await;
    }
}

/// Repeats `attempt` until it succeeds.
pub(crate) async fn eventually<T>(attempt: impl AsyncFn() -> Result<T, String>) -> T {
    let deadline = tokio::time::Instant::now() + PATIENCE;
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(last) => assert!(tokio::time::Instant::now() < deadline, "gave up on {last}"),
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Store {
    Embedded,
    Etcd,
}

/// A store, and the files that its apiservers share.
pub(crate) struct Site {
    pub(crate) folder: TempDir,
    pub(crate) store_flag: String,
    _etcd: Option<Child>,
}

pub(crate) struct Apiserver {
    pub(crate) process: Child,
    pub(crate) url: String,
    pub(crate) admin: Client,
}

impl Site {
    pub(crate) async fn new(store: Store) -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::write(
            folder.path().join("tokens.csv"),
            "admin,admin,1,system:masters\nnobody,nobody,2\n",
        )
        .unwrap();
        let Store::Etcd = store else {
            return Self {
                folder,
                store_flag: "--data-dir=data".into(),
                _etcd: None,
            };
        };
        // Another test may take a port between its choice and its use.
        for _ in 0..5 {
            let [client, peer] =
                [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
            let mut etcd = Command::new("etcd");
            etcd.args([
                "--data-dir=etcd",
                "--listen-client-urls",
                &client,
                "--advertise-client-urls",
                &client,
                "--listen-peer-urls",
                &peer,
            ]);
            let mut etcd = etcd
                .current_dir(&folder)
                .stderr(Stdio::piped())
                .kill_on_drop(true)
                .spawn()
                .expect("etcd must be on PATH; `make test` sees to it");
            let log = etcd.stderr.take().unwrap();
            if tokio::spawn(after_marker(log, "ready to serve client requests"))
                .await
                .is_ok()
            {
                return Self {
                    folder,
                    store_flag: format!("--etcd-servers={client}"),
                    _etcd: Some(etcd),
                };
            }
        }
        panic!("etcd does not start");
    }

    pub(crate) async fn apiserver(&self, flags: &[&str]) -> Apiserver {
        let fixed = [
            "apiserver",
            "--bind-address",
            "127.0.0.1",
            "--secure-port=0",
            "--cert-dir=.",
            "--token-auth-file=tokens.csv",
            &self.store_flag,
        ];
        let mut process = skiff(self.folder.path(), &fixed)
            .args(flags)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let url = after_marker(process.stderr.take().unwrap(), "ready at ").await;
        Apiserver {
            admin: Client::new(&url, Some("admin")),
            process,
            url,
        }
    }

    /// Kubernetes' own apiserver on this site's etcd, and its controller manager and scheduler. No node is ever judged.
    pub(crate) async fn kubernetes(&self) -> (Apiserver, [Child; 2]) {
        let apiserver = self
            .kube_apiserver("--disable-admission-plugins=TaintNodesByCondition")
            .await;
        self.kubeconfig(&apiserver);
        let flags = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=1000 --kube-api-burst=1000";
        let controllers =
            format!("{flags} --controllers=*,-nodelifecycle --root-ca-file=apiserver.crt");
        (
            apiserver,
            [
                self.spawn("kube-controller-manager", &controllers),
                self.spawn("kube-scheduler", flags),
            ],
        )
    }

    /// Kubernetes' own apiserver alone.
    pub(crate) async fn kube_apiserver(&self, more_flags: &str) -> Apiserver {
        let key = rcgen::KeyPair::generate().unwrap();
        std::fs::write(self.folder.path().join("tokens.key"), key.serialize_pem()).unwrap();
        std::fs::write(self.folder.path().join("tokens.pub"), key.public_key_pem()).unwrap();
        let port = free_port();
        let flags = format!(
            "{} --secure-port={port} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --cert-dir=. \
             --endpoint-reconciler-type=none --token-auth-file=tokens.csv --authorization-mode=RBAC \
             --service-account-issuer=https://kubernetes.default.svc --service-cluster-ip-range=127.96.0.0/16 \
             --service-account-key-file=tokens.pub --service-account-signing-key-file=tokens.key \
             {more_flags}",
            self.store_flag
        );
        let url = format!("https://127.0.0.1:{port}");
        let apiserver = Apiserver {
            admin: Client::new(&url, Some("admin")),
            process: self.spawn("kube-apiserver", &flags),
            url,
        };
        let ready = || http::Request::get("/readyz").body(Vec::new()).unwrap();
        eventually(async || {
            apiserver
                .admin
                .0
                .request_text(ready())
                .await
                .map_err(|error| error.to_string())
        })
        .await;
        apiserver
    }

    fn spawn(&self, program: &str, flags: &str) -> Child {
        let mut command = Command::new(program);
        command
            .args(flags.split_whitespace())
            .current_dir(&self.folder)
            .stderr(Stdio::null())
            .kill_on_drop(true);
        command
            .spawn()
            .unwrap_or_else(|_| panic!("{program} must be on PATH; `make test` sees to it"))
    }

    /// Straight to this site's etcd.
    pub(crate) async fn etcd(&self) -> etcd_client::Client {
        etcd_client::Client::connect(
            [self.store_flag.strip_prefix("--etcd-servers=").unwrap()],
            None,
        )
        .await
        .unwrap()
    }

    /// An administrator's kubeconfig.
    pub(crate) fn kubeconfig(&self, apiserver: &Apiserver) -> PathBuf {
        let path = self.folder.path().join("kubeconfig");
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": apiserver.url, "certificate-authority": self.folder.path().join("apiserver.crt")}}],
            "users": [{"name": "admin", "user": {"token": "admin"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        });
        std::fs::write(&path, config.to_string()).unwrap();
        path
    }
}

pub(crate) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}
