//! The faults. Each strikes while requests are in flight, and leaves every process running again.

use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::{Value, json};
use tokio::time::sleep;

use self::Fault::*;
use crate::client::Client;
use crate::site::{Process, RelayMode, Site, until};
use crate::workload::Workload;

/// One partition in so many outlasts the store's own time-outs.
const LONG_PARTITION_ODDS: u8 = 20;
const LONG_PARTITION: Duration = Duration::from_secs(11);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    KillApiserver,
    /// SIGTERM.
    StopApiserver,
    KillEtcdMember,
    KillAllOfEtcd,
    MoveLeader,
    /// SIGSTOP until the others have elected another, so that it wakes up believing that it leads.
    FreezeLeader,
    /// An apiserver loses its connections to etcd.
    Cut,
    /// Its requests arrive, the answers do not, and then it loses the connections.
    LoseAnswers,
    /// Nothing arrives for a while, and then everything does.
    Delay,
    /// etcd drops history that a cut-off apiserver has yet to see.
    Compact,
    Quota,
    /// `kill -9` between two of a commit's writes to the file.
    KillInCommit,
    FullDisk,
    FailedFsync,
}

pub(crate) const ON_EMBEDDED: &[Fault] = &[
    KillApiserver,
    StopApiserver,
    KillInCommit,
    FullDisk,
    FailedFsync,
];
pub(crate) const ON_ETCD: &[Fault] = &[
    KillApiserver,
    StopApiserver,
    KillEtcdMember,
    KillAllOfEtcd,
    MoveLeader,
    FreezeLeader,
    Cut,
    LoseAnswers,
    Delay,
    Compact,
    Quota,
];

pub(crate) struct Stage<'a> {
    pub(crate) site: &'a mut Site,
    pub(crate) workload: &'a Workload<Client>,
    pub(crate) rng: Rng,
}

impl Stage<'_> {
    pub(crate) async fn play(&mut self, fault: Fault) -> Result<()> {
        let victim = self.rng.usize(..self.site.apiservers.len());
        self.workload
            .note(format!("{fault:?}; the apiserver, if any, is {victim}"));

        match fault {
            KillApiserver | StopApiserver => self.restart(victim, fault == KillApiserver).await?,
            KillEtcdMember => {
                let member = self.rng.usize(..self.site.etcd.members.len());
                self.kill_members(member..member + 1).await?;
            }
            KillAllOfEtcd => self.kill_members(0..self.site.etcd.members.len()).await?,
            MoveLeader => {
                let size = self.site.etcd.members.len();
                let next = (self.site.etcd.leader().await? + self.rng.usize(1..size)) % size;
                self.stir().await;
                self.site.etcd.move_leader(next).await?;
            }
            FreezeLeader => {
                let leader = self.site.etcd.leader().await?;
                self.stir().await;
                let mut frozen = self.site.etcd.members.remove(leader);
                frozen.process.signal("STOP").await?;
                self.site.etcd.leader().await?;
                self.linger().await;
                frozen.process.signal("CONT").await?;
                self.site.etcd.members.insert(leader, frozen);
            }
            Cut => self.partition(victim, &[RelayMode::Cut]).await,
            LoseAnswers => {
                self.partition(victim, &[RelayMode::OneWay, RelayMode::Cut])
                    .await
            }
            Delay => self.partition(victim, &[RelayMode::Silent]).await,
            Compact => {
                self.stir().await;
                self.site.apiservers[victim].relay.set(RelayMode::Cut);
                self.workload
                    .writes((victim + 1) % self.site.apiservers.len(), 2)
                    .await?;
                self.site.etcd.compact().await?;
                self.site.apiservers[victim].relay.set(RelayMode::Open);
            }
            Quota => {
                self.site.etcd.fill().await?;
                self.linger().await;
                self.site.etcd.make_room().await?;
            }
            KillInCommit => {
                let mut tracer = self.inject("pwrite64", "signal=KILL", 12)?;
                let apiserver = &mut self.site.apiservers[0];
                let died = until("the apiserver dies", async || {
                    apiserver.process.has_ended().then_some(())
                })
                .await;
                died.or_else(|late| tracer.check().and(Err(late)))?;
                apiserver.start_again().await?;
            }
            FullDisk => {
                self.break_disk("pwrite64,ftruncate", "error=ENOSPC", 12)
                    .await?
            }
            FailedFsync => self.break_disk("fdatasync,fsync", "error=EIO", 3).await?,
        }

        self.site.etcd.healthy().await?;
        self.workload.note("healed".into());
        self.site.check()
    }

    /// Returns while requests are on their way.
    async fn stir(&mut self) {
        self.workload.hurry();
        sleep(Duration::from_micros(self.rng.u64(..3000))).await;
    }

    async fn linger(&mut self) {
        sleep(Duration::from_millis(self.rng.u64(50..500))).await;
    }

    async fn restart(&mut self, number: usize, kill: bool) -> Result<()> {
        self.stir().await;
        let apiserver = &mut self.site.apiservers[number];
        if kill {
            apiserver.process.kill().await?
        } else {
            apiserver.process.stop().await?
        }
        apiserver.start_again().await
    }

    async fn kill_members(&mut self, numbers: std::ops::Range<usize>) -> Result<()> {
        self.stir().await;
        let members = &mut self.site.etcd.members[numbers.clone()];
        futures::future::try_join_all(members.iter_mut().map(|member| member.process.kill()))
            .await?;
        self.linger().await;
        self.site.etcd.members[numbers]
            .iter_mut()
            .try_for_each(|member| member.process.start_again())
    }

    async fn partition(&mut self, number: usize, modes: &[RelayMode]) {
        self.stir().await;
        for mode in modes {
            self.site.apiservers[number].relay.set(*mode);
            if self.rng.u8(..LONG_PARTITION_ODDS) == 0 {
                sleep(LONG_PARTITION).await
            } else {
                self.linger().await
            }
        }
        self.site.apiservers[number].relay.set(RelayMode::Open);
    }

    /// One system call fails. A store that took no notice would lose nothing until the power fails, so the history
    /// cannot tell; instead the server must say that it is unwell, refuse writes and serve reads.
    async fn break_disk(&mut self, calls: &str, how: &str, within: u8) -> Result<()> {
        let mut tracer = self.inject(calls, how, within)?;
        let apiserver = &self.site.apiservers[0];

        let noticed = until("the apiserver reports its disk", async || {
            match tracer.check() {
                Ok(()) => (apiserver.readiness().await? == 500).then_some(Ok(())),
                ended => Some(ended),
            }
        });
        noticed.await??;
        tracer.stop().await?;

        let path = "/api/v1/namespaces/default/configmaps";
        let (code, answer) = apiserver
            .client
            .call(&format!("POST {path}"), &json!({"metadata": {"name": "a"}}))
            .await?;
        ensure!(
            code == 503,
            "after a failed commit, a write got {code} {answer}"
        );
        apiserver
            .client
            .ok(&format!("GET {path}"), &Value::Null)
            .await?;

        let kill = self.rng.bool();
        self.restart(0, kill).await
    }

    /// Has strace tamper with one of the apiserver's next `within` system calls of these names.
    fn inject(&mut self, calls: &str, how: &str, within: u8) -> Result<Process> {
        let id = self.site.apiservers[0].process.id()?;
        let when = self.rng.u8(1..=within);
        let arguments =
            format!("-q -f -p {id} -e trace={calls} -e inject={calls}:{how}:when={when}");
        Process::start(
            "strace",
            "strace".as_ref(),
            &arguments,
            self.site.folder.path(),
        )
    }
}
