//! A store and its apiservers, as processes on loopback in a temporary folder.

mod components;
mod etcd;
mod process;
mod relay;

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::Instant;

pub(crate) use self::etcd::Etcd;
pub(crate) use self::process::Process;
pub(crate) use self::relay::{Relay, RelayMode};
use crate::client::Client;

/// Only a broken run waits this long.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(90);
/// Small, so that filling it is quick.
pub(crate) const QUOTA_BYTES: usize = 4 << 20;

#[derive(clap::Args)]
pub(crate) struct Programs {
    /// The skiff binary.
    #[arg(long, value_name = "FILE")]
    skiff: PathBuf,
    /// The stores to run on, side by side: `embedded`, or an etcd binary.
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "embedded,etcd",
        value_name = "LIST"
    )]
    stores: Vec<PathBuf>,
}

pub(crate) struct Store {
    pub(crate) name: String,
    pub(crate) skiff: PathBuf,
    pub(crate) etcd: Option<PathBuf>,
}

/// What to start on a store. The embedded one always has one apiserver.
pub(crate) struct Layout<'a> {
    pub(crate) members: usize,
    pub(crate) etcd_flags: &'a str,
    pub(crate) apiservers: usize,
    pub(crate) apiserver_flags: &'a str,
}

pub(crate) struct Site {
    pub(crate) apiservers: Vec<Apiserver>,
    /// Has no members if the store is embedded.
    pub(crate) etcd: Etcd,
    pub(crate) folder: TempDir,
}

pub(crate) struct Apiserver {
    pub(crate) process: Process,
    pub(crate) relay: Relay,
    pub(crate) kubeconfig: String,
    pub(crate) client: Client,
}

impl Programs {
    pub(crate) fn stores(&self) -> Result<Vec<Store>> {
        let skiff = self
            .skiff
            .canonicalize()
            .with_context(|| format!("cannot find {}", self.skiff.display()))?;

        let store = |given: &PathBuf| {
            if given == "embedded" {
                return Ok(Store {
                    name: "embedded".into(),
                    skiff: skiff.clone(),
                    etcd: None,
                });
            }

            // A bare name is looked up on PATH.
            let program = if given.components().count() > 1 {
                std::path::absolute(given)?
            } else {
                given.clone()
            };

            Ok(Store {
                name: etcd::version(&program)?,
                skiff: skiff.clone(),
                etcd: Some(program),
            })
        };
        self.stores.iter().map(store).collect()
    }
}

impl Site {
    pub(crate) async fn start(store: &Store, layout: &Layout<'_>) -> Result<Self> {
        let temporary = TempDir::with_prefix("skiff-robustness-")?;
        let folder = temporary.path();
        let token = write_token(folder)?;

        let (etcd, count) = match &store.etcd {
            Some(etcd) => (
                Etcd::start(etcd, layout.members, layout.etcd_flags, folder).await?,
                layout.apiservers,
            ),
            None => (
                Etcd {
                    members: Vec::new(),
                },
                1,
            ),
        };

        let mut apiservers = Vec::new();
        for number in 0..count {
            let port = free_port()?;
            let relay = Relay::to(etcd.members.iter().map(|member| member.port)).await?;
            let storage = match store.etcd {
                Some(_) => format!("--etcd-servers={}", relay.urls.join(",")),
                None => "--data-dir=data".to_owned(),
            };
            let arguments = format!(
                "apiserver --bind-address=127.0.0.1 --secure-port={port} --cert-dir=. --token-auth-file=tokens.csv \
                 {storage} {}",
                layout.apiserver_flags
            );

            let mut process = Process::start(
                &format!("apiserver-{number}"),
                &store.skiff,
                &arguments,
                folder,
            )?;
            started(&mut process, 0).await?;
            let kubeconfig = kubeconfig(folder, port, &token);
            apiservers.push(Apiserver {
                process,
                relay,
                client: Client::new(&kubeconfig).await?,
                kubeconfig,
            });
        }

        Ok(Self {
            apiservers,
            etcd,
            folder: temporary,
        })
    }

    /// Fails if an apiserver has ended or panicked.
    pub(crate) fn check(&mut self) -> Result<()> {
        self.apiservers
            .iter_mut()
            .try_for_each(|apiserver| check_alive(&mut apiserver.process))
    }

    /// Ends the processes, and keeps their folder for whoever looks into `failure`.
    pub(crate) fn keep_for(self, failure: anyhow::Error) -> anyhow::Error {
        failure.context(format!(
            "the logs and the store are kept in {}",
            self.folder.keep().display()
        ))
    }
}

impl Apiserver {
    pub(crate) async fn start_again(&mut self) -> Result<()> {
        let logged = self.process.log().len();
        self.process.start_again()?;
        started(&mut self.process, logged).await
    }

    pub(crate) async fn readiness(&self) -> Option<u16> {
        self.client
            .call("GET /readyz", &Value::Null)
            .await
            .ok()
            .map(|(code, _)| code)
    }
}

/// Waits for an apiserver to say that it is ready, after the first `logged` bytes of its log.
async fn started(process: &mut Process, mut logged: usize) -> Result<()> {
    let outcome = until("an apiserver starts", async || {
        let ended = process.has_ended();
        let log = process.log();
        let news = log.get(logged..)?;

        if ended
            && ["cannot read from etcd", "first objects"]
                .iter()
                .any(|cause| news.contains(cause))
        {
            // It came during an election, and leaves another try to its supervisor.
            logged = log.len();
            return process.start_again().err().map(Err);
        }

        (ended || news.contains("ready at ")).then(|| process.check())
    });
    outcome.await?
}

pub(crate) fn check_alive(process: &mut Process) -> Result<()> {
    ensure!(
        !process.log().contains("panicked"),
        "{} has panicked",
        process.name
    );
    process.check()
}

/// Repeats `attempt` until it gives something.
pub(crate) async fn until<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> Result<T> {
    let start = Instant::now();
    while start.elapsed() < TIMEOUT {
        if let Some(value) = attempt().await {
            return Ok(value);
        }
        tokio::time::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(200)),
        )
        .await;
    }
    bail!("waited {TIMEOUT:?} in vain until {what}")
}

/// Makes up an administrator's token, and puts it in `tokens.csv`.
pub(crate) fn write_token(folder: &Path) -> Result<String> {
    let token = format!("{:032x}", fastrand::u128(..));
    std::fs::write(
        folder.join("tokens.csv"),
        format!("{token},admin,admin,system:masters\n"),
    )?;
    Ok(token)
}

pub(crate) fn kubeconfig(folder: &Path, port: u16, token: &str) -> String {
    let cluster = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": folder.join("apiserver.crt")});
    let config = json!({
        "current-context": "site",
        "contexts": [{"name": "site", "context": {"cluster": "site", "user": "admin"}}],
        "clusters": [{"name": "site", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": token}}],
    });
    config.to_string()
}

/// Below the range that the kernel hands out, so that nobody is given the port of a process while that is down.
fn free_port() -> Result<u16> {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let block = 12_000 + 200 * (std::process::id() % 80) as u16;
    let mut ports = (0..200).map(|_| block + TAKEN.fetch_add(1, Ordering::Relaxed) % 200);
    ports
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .context("no port is free")
}
