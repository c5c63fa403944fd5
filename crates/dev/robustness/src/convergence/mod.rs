//! Interrupts a whole control plane in the middle of deletions, and checks that it then finishes all that was begun.

mod applications;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use futures::StreamExt;
use tokio::time::{sleep, timeout};

use self::applications::Applications;
use crate::client::Client;
use crate::site::{Layout, Process, RelayMode, Site, Store, TIMEOUT, check_alive, until};

const LAYOUT: Layout = Layout {
    members: 1,
    etcd_flags: "",
    apiservers: 1,
    apiserver_flags: "",
};
const SNAPSHOT: &str = "/snapshot.skiff/v1";

#[derive(Clone, Copy, Debug)]
enum Interruption {
    KillApiserver,
    StopApiserver,
    /// Their requests are cancelled in mid-write.
    KillComponents,
    KillEverything,
    /// A snapshot is taken, and restored at once.
    Restore,
    /// Writes reach etcd, their answers are lost, and then the connections are.
    LoseAnswers,
}

/// Plays each kind of interruption `rounds` times, and returns how many there were.
pub(crate) async fn check(store: &Store, rounds: usize, mut rng: Rng) -> Result<usize> {
    use Interruption::*;
    let of_the_store = if store.etcd.is_some() {
        LoseAnswers
    } else {
        Restore
    };
    let mut interruptions = [
        KillApiserver,
        StopApiserver,
        KillComponents,
        KillEverything,
        of_the_store,
    ]
    .repeat(rounds);
    rng.shuffle(&mut interruptions);

    let site = Site::start(store, &LAYOUT).await?;
    let components = site.start_components(store)?;
    let mut plane = Plane {
        client: site.apiservers[0].client.clone(),
        site,
        components,
        rng,
    };

    match plane.play(&interruptions).await {
        Ok(()) => Ok(interruptions.len()),
        Err(failure) => Err(plane.site.keep_for(failure)),
    }
}

struct Plane {
    site: Site,
    components: Vec<Process>,
    client: Client,
    rng: Rng,
}

impl Plane {
    async fn play(&mut self, interruptions: &[Interruption]) -> Result<()> {
        let applications = Applications::create(self.client.clone()).await?;

        for (round, interruption) in interruptions.iter().enumerate() {
            applications.create_short_lived(round).await?;
            converge(&applications)
                .await
                .context("before any interruption")?;

            let mid_deletion = mid_deletion(&self.client, self.rng.usize(..10)).await?;
            let interrupt = async {
                mid_deletion.await?;
                self.interrupt(*interruption).await
            };
            let (interrupted, ()) = tokio::join!(interrupt, applications.delete_much(round));

            interrupted?;
            converge(&applications)
                .await
                .with_context(|| format!("after {interruption:?}"))?;
        }

        self.components.iter_mut().try_for_each(check_alive)?;
        self.site.check()
    }

    async fn interrupt(&mut self, interruption: Interruption) -> Result<()> {
        let apiserver = &mut self.site.apiservers[0];

        match interruption {
            Interruption::KillApiserver => {
                apiserver.process.kill().await?;
                apiserver.start_again().await
            }
            Interruption::StopApiserver => {
                apiserver.process.stop().await?;
                apiserver.start_again().await
            }
            Interruption::KillComponents => restart(&mut self.components).await,
            Interruption::KillEverything => {
                apiserver.process.kill().await?;
                restart(&mut self.components).await?;
                apiserver.start_again().await
            }
            Interruption::Restore => {
                let snapshot = self
                    .client
                    .exchange_bytes(&format!("GET {SNAPSHOT}"), Vec::new())
                    .await?;
                self.client
                    .exchange_bytes(&format!("PUT {SNAPSHOT}"), snapshot)
                    .await
                    .map(drop)
            }
            Interruption::LoseAnswers => {
                for mode in [RelayMode::OneWay, RelayMode::Cut, RelayMode::Open] {
                    apiserver.relay.set(mode);
                    sleep(Duration::from_millis(200)).await;
                }
                Ok(())
            }
        }
    }
}

async fn restart(components: &mut [Process]) -> Result<()> {
    futures::future::try_join_all(components.iter_mut().map(Process::kill)).await?;
    components.iter_mut().try_for_each(Process::start_again)
}

/// Opens a watch. The future that it returns ends when a pod, after `skipped` others, is marked for removal.
async fn mid_deletion(
    client: &Client,
    skipped: usize,
) -> Result<impl Future<Output = Result<()>> + use<>> {
    let (code, events) = client.lines("/api/v1/pods?watch=true").await?;
    ensure!(code == 200, "a watch of pods got {code}");

    let mut marked = events.filter(|event| {
        let is_marked = event["type"] == "MODIFIED"
            && event["object"]["metadata"]["deletionGracePeriodSeconds"] == 0;
        std::future::ready(is_marked)
    });
    Ok(async move {
        for _ in 0..=skipped {
            timeout(TIMEOUT, marked.next())
                .await
                .ok()
                .flatten()
                .context("too few pods were deleted")?;
        }
        Ok(())
    })
}

async fn converge(applications: &Applications) -> Result<()> {
    let mut last = Ok(());
    let converged = until("the cluster converges", async || {
        last = applications.check_settled().await;
        last.as_ref().ok().copied()
    });
    converged.await.or_else(|late| last.context(late))
}
