//! The four components as processes on loopback, with what they use of the machine.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use skiff_runtime::{ClientOptions, Connection};
use tempfile::TempDir;
use tokio::process::{Child, Command};

const SERVING: &str =
    "--tls-cert-file=serving.crt --tls-private-key-file=serving.key --client-ca-file=ca.crt";
const APISERVER: &str = "--data-dir=data --service-account-issuer=https://kubernetes.default.svc \
    --service-account-signing-key-file=service-account.key --service-account-key-file=service-account.key";
const CONTROLLER: &str = "--leader-elect=false --root-ca-file=ca.crt";
const START_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) struct Plane {
    /// The apiserver is the first.
    processes: Vec<Process>,
    skiff: PathBuf,
    port: u16,
    pub(crate) admin: Connection,
    folder: TempDir,
}

pub(crate) struct Process {
    pub(crate) component: &'static str,
    child: Child,
}

pub(crate) async fn connect(kubeconfig: &Path) -> Result<Connection> {
    Ok(Connection::from_kubeconfig(
        kubeconfig,
        ClientOptions {
            component: "xtask",
            qps: None,
            burst: None,
        },
    )
    .await?)
}

impl Plane {
    pub(crate) async fn start(skiff: &Path, nodes: usize) -> Result<Self> {
        let mut plane = Self::apiserver_alone(skiff).await?;
        let nodes = format!("--nodes={nodes}");
        for (component, flags) in [
            ("controller", CONTROLLER),
            ("scheduler", "--leader-elect=false"),
            ("kubelet", &nodes),
        ] {
            let process = plane.spawn(
                component,
                &format!("--kubeconfig=kubeconfig --secure-port=0 {flags}"),
            )?;
            plane.processes.push(process);
        }
        Ok(plane)
    }

    pub(crate) async fn apiserver_alone(skiff: &Path) -> Result<Self> {
        let skiff = skiff
            .canonicalize()
            .with_context(|| format!("cannot find {}", skiff.display()))?;
        // Beside the binary, because the temporary folder may be in memory, where an fsync is free.
        let folder = TempDir::new_in(skiff.parent().context("the binary lies in no folder")?)?;

        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let url = format!("https://127.0.0.1:{port}");

        let mut pki = Command::new(&skiff);
        pki.args(["pki", "--server", &url, "--admin-server", &url, "--dir"])
            .arg(folder.path());
        ensure!(
            pki.stdout(Stdio::null()).status().await?.success(),
            "skiff pki failed"
        );

        let admin = connect(&folder.path().join("kubeconfig")).await?;
        let mut plane = Self {
            processes: Vec::new(),
            skiff,
            port,
            admin,
            folder,
        };
        plane.start_apiserver().await?;
        Ok(plane)
    }

    /// A component's, or the administrator's for "".
    pub(crate) fn kubeconfig(&self, component: &str) -> PathBuf {
        self.folder.path().join(component).join("kubeconfig")
    }

    /// Kills the apiserver, and returns how long its successor took to answer.
    pub(crate) async fn restart_apiserver(&mut self) -> Result<Duration> {
        let mut old = self.processes.remove(0);
        let start = Instant::now();
        old.child.kill().await?;
        self.start_apiserver().await.map(|()| start.elapsed())
    }

    pub(crate) fn processes(&self) -> &[Process] {
        &self.processes
    }

    pub(crate) fn apiserver(&self) -> &Process {
        &self.processes[0]
    }

    async fn start_apiserver(&mut self) -> Result<()> {
        let flags = format!("{APISERVER} --secure-port={}", self.port);
        let mut process = self.spawn("apiserver", &flags)?;

        let start = Instant::now();
        while self.admin.ping().await.is_err() {
            if let Some(status) = process.child.try_wait()? {
                bail!("the apiserver ended: {status}");
            }
            ensure!(
                start.elapsed() < START_TIMEOUT,
                "the apiserver did not start within {START_TIMEOUT:?}"
            );
            tokio::time::sleep(Duration::from_millis(20)).await;
        }

        self.processes.insert(0, process);
        Ok(())
    }

    fn spawn(&self, component: &'static str, flags: &str) -> Result<Process> {
        let mut command = Command::new(&self.skiff);
        command
            .args([component, "--bind-address=127.0.0.1"])
            .args(SERVING.split(' '))
            .args(flags.split(' '));
        Ok(Process {
            component,
            child: command
                .current_dir(self.folder.path().join(component))
                .kill_on_drop(true)
                .spawn()?,
        })
    }
}

impl Process {
    pub(crate) fn cpu(&self) -> Result<Duration> {
        cpu_time(&self.read("stat")?, 11)
    }

    /// The most memory that it ever had resident.
    pub(crate) fn peak_megabytes(&self) -> Result<f64> {
        self.megabytes("VmHWM:")
    }

    /// What it has resident now, without mapped files such as its code.
    pub(crate) fn allocated_megabytes(&self) -> Result<f64> {
        self.megabytes("RssAnon:")
    }

    fn megabytes(&self, field: &str) -> Result<f64> {
        let status = self.read("status")?;
        let line = status.lines().find_map(|line| line.strip_prefix(field));
        let line = line.with_context(|| format!("the {} has ended", self.component))?;
        Ok(line.trim().trim_end_matches(" kB").parse::<f64>()? / 1024.0)
    }

    fn read(&self, file: &str) -> Result<String> {
        let path = format!("/proc/{}/{file}", self.child.id().unwrap_or_default());
        std::fs::read_to_string(&path)
            .with_context(|| format!("cannot read {path}; this measurement needs Linux"))
    }
}

/// The CPU time of this process's children that have ended.
pub(crate) fn cpu_of_children() -> Result<Duration> {
    cpu_time(&std::fs::read_to_string("/proc/self/stat")?, 13)
}

/// The sum of the user and system times that begin so many fields after the name in a process's `stat`.
fn cpu_time(stat: &str, position: usize) -> Result<Duration> {
    let fields = stat
        .rsplit(')')
        .next()
        .unwrap_or_default()
        .split_whitespace();
    let ticks = fields.skip(position).take(2).map(str::parse::<u64>);
    Ok(Duration::from_millis(10 * ticks.sum::<Result<u64, _>>()?))
}
