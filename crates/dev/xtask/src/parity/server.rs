//! Starts either apiserver on loopback with the same flags, and calls it.

use std::collections::BTreeSet;
use std::fs::File;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use http_body_util::BodyExt;
use skiff_value::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

/// Stored samples must not make either server call out, or refuse other samples.
const DISABLED_PLUGINS: &str = "MutatingAdmissionWebhook,ValidatingAdmissionWebhook,MutatingAdmissionPolicy,ValidatingAdmissionPolicy,ResourceQuota,PodSecurity,ServiceAccount";

pub(super) const MANAGER: &str = "parity";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose<'a> {
    /// With further flags for the apiserver.
    Parity(&'a [String]),
    /// Every write is fsynced and every default admission plugin is on.
    Load,
}

pub(crate) struct Server {
    client: kube::Client,
    processes: Vec<Child>,
    folder: TempDir,
}

impl Server {
    pub(crate) async fn kubernetes(purpose: Purpose<'_>) -> Result<Self> {
        let folder = TempDir::new()?;
        let [client, peer] =
            [free_port()?, free_port()?].map(|port| format!("http://127.0.0.1:{port}"));

        let mut etcd = Command::new("etcd");
        etcd.args([
            "--data-dir=etcd",
            "--listen-client-urls",
            &client,
            "--advertise-client-urls",
            &client,
        ]);
        etcd.args(["--listen-peer-urls", &peer]);
        etcd.args((purpose != Purpose::Load).then_some("--unsafe-no-fsync"));
        let etcd = spawn(etcd, &folder, "etcd.log")?;

        let mut apiserver = Command::new("kube-apiserver");
        apiserver.args(["--etcd-servers", &client]);
        Self::start(apiserver, folder, vec![etcd], purpose).await
    }

    pub(crate) async fn skiff(binary: &Path, purpose: Purpose<'_>) -> Result<Self> {
        let mut apiserver = Command::new(std::path::absolute(binary)?);
        apiserver.args(["apiserver", "--data-dir=data"]);
        Self::start(apiserver, TempDir::new()?, Vec::new(), purpose).await
    }

    async fn start(
        mut apiserver: Command,
        folder: TempDir,
        mut processes: Vec<Child>,
        purpose: Purpose<'_>,
    ) -> Result<Self> {
        let port = free_port()?;
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let token = format!("{:032x}", fastrand::u128(..));
        std::fs::write(
            folder.path().join("tokens.csv"),
            format!("{token},admin,admin,system:masters\n"),
        )?;
        std::fs::write(folder.path().join("tokens.key"), key.serialize_pem())?;
        std::fs::write(folder.path().join("tokens.pub"), key.public_key_pem())?;

        apiserver.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
        ]);
        apiserver.args([
            "--cert-dir=.",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--allow-privileged",
        ]);
        apiserver.args([
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=127.96.0.0/16",
        ]);
        apiserver.args([
            "--service-account-key-file=tokens.pub",
            "--service-account-signing-key-file=tokens.key",
        ]);
        apiserver.args(["--secure-port", &port.to_string()]);
        if let Purpose::Parity(flags) = purpose {
            apiserver.args(flags);
            apiserver.args(["--disable-admission-plugins", DISABLED_PLUGINS]);
        }

        processes.push(spawn(apiserver, &folder, "apiserver.log")?);

        let url = format!("https://127.0.0.1:{port}");
        let kubeconfig = json!({
            "current-context": "local",
            "clusters": [{"name": "local", "cluster": {"server": url, "insecure-skip-tls-verify": true}}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin"}}],
        });
        std::fs::write(folder.path().join("kubeconfig"), kubeconfig.to_string())?;

        let mut config = kube::Config::new(url.parse()?);
        config.accept_invalid_certs = true;
        config.auth_info.token = Some(token.into());

        let log = folder.path().join("apiserver.log");
        let mut server = Self {
            client: config.try_into()?,
            processes,
            folder,
        };

        for _ in 0..1200 {
            let answers =
                async |url| matches!(server.call("GET", url, &Value::Null).await, Ok((200, _)));
            if answers("/readyz").await
                && answers("/api/v1/namespaces/default/services/kubernetes").await
            {
                return Ok(server);
            }

            if server
                .processes
                .iter_mut()
                .any(|process| !matches!(process.try_wait(), Ok(None)))
            {
                break;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }

        bail!(
            "an apiserver did not come up:\n{}",
            std::fs::read_to_string(log)?
        )
    }

    pub(crate) fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }

    /// The status code, and the body if it is JSON. The fields that warnings name are added to it as `warnedOf`.
    pub(super) async fn call(&self, method: &str, url: &str, body: &Value) -> Result<(u16, Value)> {
        let request = http::Request::builder()
            .method(method)
            .uri(url)
            .header("content-type", "application/json")
            .header("user-agent", MANAGER);
        let body = if body.is_null() {
            Vec::new()
        } else {
            body.to_string().into_bytes()
        };

        let (head, body) = self
            .client
            .send(request.body(body.into())?)
            .await?
            .into_parts();
        let mut body: Value =
            serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default();

        let warnings = head
            .headers
            .get_all("warning")
            .iter()
            .filter_map(|warning| warning.to_str().ok());
        let fields: BTreeSet<_> = warnings
            .filter_map(|text| text.strip_prefix("299 - \"")?.split([':', ' ']).next())
            .collect();
        if method != "GET" && body.is_object() {
            body["warnedOf"] = fields.into_iter().collect();
        }

        Ok((head.status.as_u16(), body))
    }
}

fn spawn(mut command: Command, folder: &TempDir, log: &str) -> Result<Child> {
    let log = File::create(folder.path().join(log))?;
    let child = command
        .current_dir(folder)
        .stdout(log.try_clone()?)
        .stderr(log)
        .kill_on_drop(true)
        .spawn();
    child.with_context(|| format!("cannot run {}", command.as_std().get_program().display()))
}

fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}
