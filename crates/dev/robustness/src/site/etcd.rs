//! An etcd cluster on loopback, and what its administrator can do to it.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use etcd_client::{
    AlarmAction, AlarmOptions, AlarmType, Client, CompactionOptions, ConnectOptions, StatusResponse,
};

use super::process::Process;
use super::{free_port, until};

/// Outside the apiservers' prefix.
const BALLAST_KEY: &str = "ballast";
const BALLAST_BYTES: usize = 256 << 10;

pub(crate) struct Etcd {
    pub(crate) members: Vec<Member>,
}

pub(crate) struct Member {
    pub(crate) process: Process,
    pub(super) port: u16,
}

impl Etcd {
    pub(super) async fn start(
        program: &Path,
        size: usize,
        flags: &str,
        folder: &Path,
    ) -> Result<Self> {
        let peers: Vec<_> = (0..size)
            .map(|_| free_port().map(url))
            .collect::<Result<_>>()?;
        let named: Vec<_> = peers
            .iter()
            .enumerate()
            .map(|(number, peer)| format!("etcd-{number}={peer}"))
            .collect();

        let mut members = Vec::new();
        for (number, peer) in peers.iter().enumerate() {
            let name = format!("etcd-{number}");
            let port = free_port()?;
            let arguments = format!(
                "--name={name} --data-dir={name} --listen-client-urls={0} --advertise-client-urls={0} \
                 --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster={1} {flags}",
                url(port),
                named.join(",")
            );
            members.push(Member {
                process: Process::start(&name, program, &arguments, folder)?,
                port,
            });
        }

        let mut etcd = Self { members };
        etcd.healthy().await.map(|()| etcd)
    }

    /// Waits until every member answers a linearizable read.
    pub(crate) async fn healthy(&mut self) -> Result<()> {
        for member in &mut self.members {
            let answered = until("every etcd member answers", async || {
                match member.process.check() {
                    Ok(()) => member.revision().await.map(|_| Ok(())),
                    ended => Some(ended),
                }
            });
            answered.await??;
        }
        Ok(())
    }

    pub(crate) async fn leader(&self) -> Result<usize> {
        until("etcd has a leader", async || {
            for (number, member) in self.members.iter().enumerate() {
                let status = member.status().await?;
                if status.header()?.member_id() == status.leader() {
                    return Some(number);
                }
            }
            None
        })
        .await
    }

    pub(crate) async fn move_leader(&self, to: usize) -> Result<()> {
        until("etcd's leader moves", async || {
            let id = self.members[to].status().await?.header()?.member_id();
            self.members[self.leader().await.ok()?]
                .client()
                .await?
                .move_leader(id)
                .await
                .ok()
                .map(drop)
        })
        .await
    }

    /// Drops all history, on every member.
    pub(crate) async fn compact(&self) -> Result<()> {
        until("etcd compacts", async || {
            let member = &self.members[0];
            let options = CompactionOptions::new().with_physical();
            match member
                .client()
                .await?
                .compact(member.revision().await?, Some(options))
                .await
            {
                Err(error) if !error.to_string().contains("has been compacted") => None,
                _ => Some(()),
            }
        })
        .await
    }

    /// Writes until etcd raises its alarm.
    pub(crate) async fn fill(&self) -> Result<()> {
        let mut number = 0;
        until("etcd is out of quota", async || {
            number += 1;
            let mut client = self.members[0].client().await?;
            let key = format!("{BALLAST_KEY}/{number}");
            let refusal = client.put(key, vec![0; BALLAST_BYTES], None).await.err()?;
            refusal
                .to_string()
                .contains("database space exceeded")
                .then_some(())
        })
        .await
    }

    /// Recovers from [`Self::fill`] in the way that etcd's manual gives.
    pub(crate) async fn make_room(&self) -> Result<()> {
        let all = etcd_client::DeleteOptions::new().with_prefix();
        let delete = async || {
            self.members[0]
                .client()
                .await?
                .delete(BALLAST_KEY, Some(all.clone()))
                .await
                .ok()
        };
        until("the ballast goes", delete).await?;

        // A member that was slow to compact is still full, and raises the alarm again.
        until("etcd has room", async || {
            self.compact().await.ok()?;
            for member in &self.members {
                member.revision().await?;
                member.client().await?.defragment().await.ok()?;
                let size = usize::try_from(member.status().await?.db_size()).ok()?;
                (size < super::QUOTA_BYTES / 2).then_some(())?;
            }

            let mut client = self.members[0].client().await?;
            for alarm in client
                .alarm(AlarmAction::Get, AlarmType::None, None)
                .await
                .ok()?
                .alarms()
            {
                let mut options = AlarmOptions::new();
                options.with_member(alarm.member_id());
                client
                    .alarm(AlarmAction::Deactivate, AlarmType::Nospace, Some(options))
                    .await
                    .ok()?;
            }

            client.put(BALLAST_KEY, "", None).await.ok().map(drop)
        })
        .await
    }
}

impl Member {
    async fn client(&self) -> Option<Client> {
        let options = ConnectOptions::new()
            .with_timeout(Duration::from_secs(2))
            .with_require_leader(true);
        Client::connect([url(self.port)], Some(options)).await.ok()
    }

    async fn status(&self) -> Option<StatusResponse> {
        self.client().await?.status().await.ok()
    }

    async fn revision(&self) -> Option<i64> {
        Some(
            self.client()
                .await?
                .get("health", None)
                .await
                .ok()?
                .header()?
                .revision(),
        )
    }
}

/// Such as `etcd 3.5.16`.
pub(super) fn version(program: &Path) -> Result<String> {
    let output = std::process::Command::new(program)
        .arg("--version")
        .output();
    let output = output.with_context(|| format!("cannot run {}", program.display()))?;
    let text = String::from_utf8_lossy(&output.stdout);
    let number = text
        .lines()
        .find_map(|line| line.strip_prefix("etcd Version: "));
    Ok(format!(
        "etcd {}",
        number.with_context(|| format!("{} is not etcd", program.display()))?
    ))
}

fn url(port: u16) -> String {
    format!("http://127.0.0.1:{port}")
}
