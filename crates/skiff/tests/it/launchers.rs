//! Plays envtest, kwokctl and fabric8: the files that each writes, and the flags that it passes to `skiff assets`' entries.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::atomic::{AtomicU32, Ordering};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair,
};
use serde_json::json;
use skiff_callout::{Credentials, Endpoint};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::programs::{Kubectl, PATIENCE, eventually, skiff};

/// One key in two forms: launchers write the first, and rcgen signs with the second.
const RSA_PKCS1: &str = include_str!("../../../server/auth/tests/data/test-rsa-pkcs1.pem");
const RSA_PKCS8: &str = include_str!("../../../server/auth/tests/data/test-rsa-pkcs8.pem");

/// In these, `$D` is the folder, `$A` and `$B` are etcd's ports, `$P` is the apiserver's, and `$M` and `$S` are the others'.
pub(crate) const HEALTHZ: &str = "https://127.0.0.1:$P/healthz";
pub(crate) const ENVTEST_ETCD: &str =
    "--advertise-client-urls=http://127.0.0.1:$A --data-dir=$D/etcd
    --listen-client-urls=http://127.0.0.1:$A --listen-peer-urls=http://127.0.0.1:$B";
pub(crate) const ENVTEST_APISERVER: &str = "--allow-privileged=true --authorization-mode=RBAC --bind-address=127.0.0.1
    --cert-dir=$D --client-ca-file=$D/client-cert-auth-ca.crt --disable-admission-plugins=ServiceAccount
    --etcd-servers=http://127.0.0.1:$A --secure-port=$P --service-account-issuer=https://127.0.0.1:$P/
    --service-account-key-file=$D/sa-signer.crt --service-account-signing-key-file=$D/sa-signer.key
    --service-cluster-ip-range=10.0.0.0/24";
pub(crate) const KWOK_ETCD: &str = "--name=node0 --auto-compaction-retention=1 --quota-backend-bytes=8589934592
    --data-dir=$D/etcd --initial-advertise-peer-urls=http://0.0.0.0:$B --listen-peer-urls=http://0.0.0.0:$B
    --advertise-client-urls=http://0.0.0.0:$A --listen-client-urls=http://0.0.0.0:$A
    --initial-cluster=node0=http://0.0.0.0:$B";
pub(crate) const KWOK_APISERVER: &str = "--etcd-prefix=/registry --allow-privileged=true --endpoint-reconciler-type=none
    --max-requests-inflight=0 --max-mutating-requests-inflight=0 --enable-priority-and-fairness=false
    --etcd-servers=http://127.0.0.1:$A --bind-address=0.0.0.0 --secure-port=$P --tls-cert-file=$D/admin.crt
    --tls-private-key-file=$D/admin.key --client-ca-file=$D/ca.crt --service-account-key-file=$D/admin.key
    --service-account-signing-key-file=$D/admin.key --service-account-issuer=https://kubernetes.default.svc.cluster.local
    --proxy-client-key-file=$D/admin.key --proxy-client-cert-file=$D/admin.crt --requestheader-client-ca-file=$D/ca.crt
    --requestheader-allowed-names=kwok-ca --requestheader-username-headers=X-Remote-User
    --requestheader-group-headers=X-Remote-Group --requestheader-extra-headers-prefix=X-Remote-Extra-";
pub(crate) const KWOK_CLIENT: &str =
    "--kubeconfig=$D/admin.kubeconfig --bind-address=0.0.0.0 --kube-api-qps=5000
    --authorization-always-allow-paths=/healthz,/readyz,/livez,/metrics --kube-api-burst=10000";
pub(crate) const FABRIC8_ETCD: &str =
    "-data-dir $D/etcd -wal-dir $D/wal --listen-client-urls http://0.0.0.0:$A
    --advertise-client-urls http://0.0.0.0:$A --initial-cluster default=http://localhost:$B
    --initial-advertise-peer-urls http://localhost:$B --listen-peer-urls http://localhost:$B";
pub(crate) const FABRIC8_APISERVER: &str = "--cert-dir $D --secure-port $P --etcd-servers http://0.0.0.0:$A
    --authorization-mode RBAC --service-account-issuer https://localhost --service-account-signing-key-file $D/apiserver.key
    --service-account-signing-key-file $D/apiserver.key --service-account-key-file $D/apiserver.key
    --service-account-issuer $D/apiserver.crt --disable-admission-plugins ServiceAccount --client-ca-file $D/client.crt
    --service-cluster-ip-range 10.0.0.0/24 --allow-privileged";

pub(crate) struct Launcher {
    folder: TempDir,
    ports: [(&'static str, u16); 5],
}

#[derive(Clone, Copy)]
enum Key {
    P256,
    Rsa,
}

type Signer = Issuer<'static, KeyPair>;

impl Launcher {
    /// Each authority is its own, and the key that checks tokens is a certificate.
    pub(crate) async fn envtest() -> Self {
        let launcher = Self::new().await;
        let servers = launcher.authority("ca", Key::P256);
        let clients = launcher.authority("client-cert-auth-ca", Key::P256);
        launcher.issue("apiserver", server("localhost"), Key::P256, Some(&servers));
        launcher.authority("sa-signer", Key::P256);
        launcher.issue(
            "admin",
            subject("admin", Some("system:masters")),
            Key::P256,
            Some(&clients),
        );
        launcher.issue(
            "alice",
            subject("alice", Some("testers")),
            Key::P256,
            Some(&clients),
        );
        launcher
    }

    /// One certificate is the server's, the client's and the tokens'.
    pub(crate) async fn kwokctl() -> Self {
        let launcher = Self::new().await;
        let mut admin = server("kwok-admin");
        admin
            .distinguished_name
            .push(DnType::OrganizationName, "system:masters");
        admin.extended_key_usages = vec![
            ExtendedKeyUsagePurpose::ServerAuth,
            ExtendedKeyUsagePurpose::ClientAuth,
        ];
        launcher.issue(
            "admin",
            admin,
            Key::Rsa,
            Some(&launcher.authority("ca", Key::Rsa)),
        );
        launcher
    }

    /// There is no authority: both certificates sign themselves, and the client's has no extension.
    pub(crate) async fn fabric8() -> Self {
        let launcher = Self::new().await;
        launcher.issue("apiserver", server("example.org"), Key::Rsa, None);
        launcher.issue(
            "client",
            subject("kubeapitest", Some("system:masters")),
            Key::Rsa,
            None,
        );
        launcher
    }

    async fn new() -> Self {
        let launcher = Self {
            folder: TempDir::new().unwrap(),
            ports: ["$A", "$B", "$P", "$M", "$S"].map(|name| (name, lasting_port())),
        };
        let output = skiff(launcher.folder.path(), &["assets", "bin"])
            .output()
            .await
            .unwrap();
        assert_eq!(
            String::from_utf8(output.stdout).unwrap(),
            launcher.expand("export KUBEBUILDER_ASSETS=$D/bin\n")
        );
        launcher
    }

    pub(crate) fn expand(&self, text: &str) -> String {
        let text = self
            .ports
            .iter()
            .fold(text.to_owned(), |text, (name, port)| {
                text.replace(name, &port.to_string())
            });
        text.replace("$D", self.folder.path().to_str().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn command(&self, entry: &str, flags: &[&str]) -> Command {
        let mut command = Command::new(self.path("bin").join(entry));
        command.args(
            flags
                .iter()
                .flat_map(|flags| flags.split_whitespace())
                .map(|flag| self.expand(flag)),
        );
        command.env("HOME", self.folder.path()).kill_on_drop(true);
        command
    }

    /// What it logs goes to the file `ENTRY.log`.
    pub(crate) fn start(&self, entry: &str, flags: &[&str], variables: &[(&str, &str)]) -> Child {
        let log = std::fs::File::create(self.path(&format!("{entry}.log"))).unwrap();
        self.command(entry, flags)
            .envs(variables.iter().copied())
            .stdout(Stdio::null())
            .stderr(log)
            .spawn()
            .unwrap()
    }

    pub(crate) fn log(&self, entry: &str) -> String {
        std::fs::read_to_string(self.path(&format!("{entry}.log"))).unwrap_or_default()
    }

    /// What it prints, having succeeded.
    pub(crate) async fn ask(&self, entry: &str, flags: &str) -> String {
        let output = self.command(entry, &[flags]).output().await.unwrap();
        assert!(
            output.status.success(),
            "{entry} {flags}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// The first successful answer, to a caller with no credentials.
    pub(crate) async fn poll(&self, url: &str) -> String {
        let endpoint = Endpoint::new(
            &self.expand(url),
            &Credentials {
                trusts_anyone: true,
                ..Default::default()
            },
        )
        .unwrap();
        let logs = || {
            [
                "etcd",
                "kube-apiserver",
                "kube-controller-manager",
                "kube-scheduler",
            ]
            .map(|entry| self.log(entry))
        };
        let body = eventually(async || {
            endpoint
                .get(PATIENCE)
                .await
                .map_err(|error| format!("{url}: {error}: {:?}", logs()))
        });
        String::from_utf8(body.await.into()).unwrap()
    }

    /// With the certificate `USER.crt`, and trust in nothing but `AUTHORITY.crt`.
    pub(crate) fn kubectl(&self, user: &str, authority: &str) -> Kubectl {
        let (path, file) = (self.path(&format!("{user}.kubeconfig")), |stem, end| {
            self.path(&format!("{stem}.{end}"))
        });
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": self.expand("https://127.0.0.1:$P"), "certificate-authority": file(authority, "crt")}}],
            "users": [{"name": user, "user": {"client-certificate": file(user, "crt"), "client-key": file(user, "key")}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
        });
        std::fs::write(&path, config.to_string()).unwrap();
        Kubectl(path)
    }

    fn authority(&self, stem: &str, key: Key) -> Signer {
        let mut params = subject(stem, None);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        self.issue(stem, params, key, None)
    }

    fn issue(
        &self,
        stem: &str,
        params: CertificateParams,
        key: Key,
        by: Option<&Signer>,
    ) -> Signer {
        let (pem, pair) = match key {
            Key::P256 => KeyPair::generate()
                .map(|pair| (pair.serialize_pem(), pair))
                .unwrap(),
            Key::Rsa => (RSA_PKCS1.into(), KeyPair::from_pem(RSA_PKCS8).unwrap()),
        };
        let certificate = by
            .map_or_else(
                || params.self_signed(&pair),
                |signer| params.signed_by(&pair, signer),
            )
            .unwrap();
        std::fs::write(self.path(&format!("{stem}.crt")), certificate.pem()).unwrap();
        std::fs::write(self.path(&format!("{stem}.key")), pem).unwrap();
        Issuer::new(params, pair)
    }
}

/// From below the range that the kernel hands out, so that no other test takes it between two starts.
fn lasting_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    let next = || {
        20_000
            + ((std::process::id() * 100 + TRIED.fetch_add(1, Ordering::Relaxed)) % 12_000) as u16
    };
    std::iter::repeat_with(next)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

fn subject(name: &str, group: Option<&str>) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    group.into_iter().for_each(|group| {
        params
            .distinguished_name
            .push(DnType::OrganizationName, group)
    });
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

fn server(name: &str) -> CertificateParams {
    let mut params = subject(name, None);
    params
        .subject_alt_names
        .push(rcgen::SanType::IpAddress([127, 0, 0, 1].into()));
    params
}
