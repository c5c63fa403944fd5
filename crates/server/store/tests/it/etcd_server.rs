//! Runs the `etcd` on PATH, on loopback, for the length of a test.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use etcd_client::Client;
use skiff_store::{Backend, EtcdConfig};
use tempfile::TempDir;

use crate::text::until;

pub(crate) struct EtcdServer {
    pub(crate) address: String,
    flags: Vec<String>,
    process: Option<Child>,
    data: TempDir,
}

impl EtcdServer {
    pub(crate) async fn start() -> Self {
        Self::cluster(1).await.remove(0)
    }

    pub(crate) async fn cluster(size: usize) -> Vec<Self> {
        let members = Self::launch(size, "http", &[]).await;
        for member in &members {
            until(async || member.client().await.get("ready", None).await.is_ok()).await;
        }
        members
    }

    /// Returns once each member listens.
    pub(crate) async fn launch(size: usize, scheme: &str, extra: &[String]) -> Vec<Self> {
        let peers: Vec<_> = (0..size)
            .map(|_| format!("http://{}", free_address()))
            .collect();
        let named: Vec<_> = peers
            .iter()
            .enumerate()
            .map(|(number, peer)| format!("m{number}={peer}"))
            .collect();
        let mut members = Vec::new();
        for (number, peer) in peers.iter().enumerate() {
            let address = free_address();
            let mut flags = vec![
                format!("--name=m{number}"),
                format!("--listen-client-urls={scheme}://{address}"),
                format!("--advertise-client-urls={scheme}://{address}"),
                format!("--listen-peer-urls={peer}"),
                format!("--initial-advertise-peer-urls={peer}"),
                format!("--initial-cluster={}", named.join(",")),
            ];
            if size == 1 {
                // A lone member has no leader to lose, so it may elect itself at once.
                flags.extend(
                    ["--heartbeat-interval=10", "--election-timeout=100"].map(String::from),
                );
            }
            flags.extend_from_slice(extra);
            let mut member = Self {
                address,
                flags,
                process: None,
                data: TempDir::new().unwrap(),
            };
            member.resume().await;
            members.push(member);
        }
        members
    }

    pub(crate) async fn resume(&mut self) {
        let mut command = Command::new("etcd");
        command
            .args(&self.flags)
            .arg("--data-dir")
            .arg(self.data.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let process = self
            .process
            .insert(command.spawn().expect("these tests need etcd on PATH"));
        until(async || {
            assert_eq!(process.try_wait().unwrap(), None, "{command:?} exited");
            TcpStream::connect(&self.address).is_ok()
        })
        .await;
    }

    pub(crate) fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    pub(crate) fn wipe(&mut self) {
        self.kill();
        self.data = TempDir::new().unwrap();
    }

    pub(crate) async fn client(&self) -> Client {
        Client::connect([&self.address], None).await.unwrap()
    }

    pub(crate) fn backend(&self) -> Backend {
        Backend::Etcd(config(&[&self.address]))
    }
}

impl Drop for EtcdServer {
    fn drop(&mut self) {
        self.kill();
    }
}

pub(crate) fn config(endpoints: &[&str]) -> EtcdConfig {
    EtcdConfig {
        endpoints: endpoints.iter().map(ToString::to_string).collect(),
        prefix: "/registry".to_owned(),
        ca_file: None,
        cert_file: None,
        key_file: None,
        compaction_interval: Duration::ZERO,
    }
}

/// An address that nothing listens on. A closed connection keeps the kernel from handing the port out for a minute.
pub(crate) fn free_address() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let _client = TcpStream::connect(address).unwrap();
    drop(listener.accept().unwrap());
    address.to_string()
}
