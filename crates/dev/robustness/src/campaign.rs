//! Deals the faults out to the stores, records a history for every few dozen, and checks each.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use crate::check::check;
use crate::convergence;
use crate::faults::{Fault, ON_EMBEDDED, ON_ETCD, Stage};
use crate::history::{Answer, History, Request};
use crate::site::{Layout, Programs, QUOTA_BYTES, Site, Store};
use crate::workload::Workload;

/// Each history has a new site. A short one is easier to read when it fails.
const FAULTS_IN_A_HISTORY: usize = 55;
const FAULTS_FOR_A_ROUND_OF_INTERRUPTIONS: usize = 100;
const LONGEST_PAUSE: Duration = Duration::from_millis(80);
/// What each apiserver must acknowledge between two faults.
const WRITES_BETWEEN: usize = 8;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    programs: Programs,
    /// How many faults in all [default: each kind once on each store]
    #[arg(long, value_name = "N")]
    faults: Option<usize>,
    /// Decides the faults and the requests, though not how they interleave.
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

/// How much was checked.
#[derive(Default)]
struct Tally(BTreeMap<&'static str, usize>);

pub(crate) async fn run(options: &Options) -> Result<()> {
    let stores = options.programs.stores()?;
    let mut rng = Rng::with_seed(options.seed);
    let start = Instant::now();

    let kinds = |store: &Store| {
        if store.etcd.is_some() {
            ON_ETCD
        } else {
            ON_EMBEDDED
        }
    };

    let deck: Vec<_> = stores
        .iter()
        .enumerate()
        .flat_map(|(number, it)| kinds(it).iter().map(move |kind| (number, *kind)))
        .collect();
    let count = options.faults.unwrap_or(deck.len());
    ensure!(
        count >= deck.len(),
        "--faults must be at least {}, to try each kind on each store",
        deck.len()
    );

    let runs = stores.iter().enumerate().map(|(number, store)| {
        let dealt = deck
            .iter()
            .cycle()
            .take(count)
            .filter(|card| card.0 == number);
        let mut faults: Vec<_> = dealt.map(|card| card.1).collect();
        rng.shuffle(&mut faults);
        on_store(store, faults, rng.fork())
    });
    futures::future::try_join_all(runs).await?;

    let rounds = count.div_ceil(FAULTS_FOR_A_ROUND_OF_INTERRUPTIONS);
    for store in &stores {
        let played = convergence::check(store, rounds, rng.fork())
            .await
            .with_context(|| format!("on {}", store.name))?;
        println!(
            "{}: a whole plane converged after each of {played} interruptions",
            store.name
        );
    }

    println!(
        "{count} faults with seed {} in {:.0?}: no violation",
        options.seed,
        start.elapsed()
    );
    Ok(())
}

async fn on_store(store: &Store, faults: Vec<Fault>, mut rng: Rng) -> Result<()> {
    let mut tally = Tally::default();
    let mut done = 0;

    for batch in faults.chunks(FAULTS_IN_A_HISTORY) {
        tally.add(
            &checked_history(store, batch, rng.fork())
                .await
                .with_context(|| format!("on {}", store.name))?,
        );
        done += batch.len();
        let counts: Vec<_> = tally
            .0
            .iter()
            .map(|(what, count)| format!("{count} {what}"))
            .collect();
        println!(
            "{}: {done} of {} faults; {}",
            store.name,
            faults.len(),
            counts.join(", ")
        );
    }

    // A history in which nothing went wrong, or nothing was seen, proves nothing.
    tally.0.iter().try_for_each(|(what, count)| {
        ensure!(*count > 0, "on {} there were no {what}", store.name);
        Ok(())
    })
}

async fn checked_history(store: &Store, faults: &[Fault], mut rng: Rng) -> Result<History> {
    let layout = Layout {
        members: 3,
        etcd_flags: &format!(
            "--heartbeat-interval=50 --election-timeout=300 --quota-backend-bytes={QUOTA_BYTES}"
        ),
        apiservers: 2,
        apiserver_flags: "--etcd-compaction-interval=5s",
    };

    let mut site = Site::start(store, &layout).await?;
    let clients: Vec<_> = site
        .apiservers
        .iter()
        .map(|apiserver| apiserver.client.clone())
        .collect();
    let servers = 0..clients.len();
    let workload = Workload::new(clients, LONGEST_PAUSE);

    let recover = || {
        futures::future::try_join_all(
            servers
                .clone()
                .map(|it| workload.writes(it, WRITES_BETWEEN)),
        )
    };
    let mut stage = Stage {
        site: &mut site,
        workload: &workload,
        rng: rng.fork(),
    };

    let play = async {
        recover().await?;
        for fault in faults {
            let played = async { stage.play(*fault).await.map(|()| recover())?.await };
            played
                .await
                .with_context(|| format!("in the fault {fault:?}"))?;
        }
        Ok(())
    };

    let ran = workload
        .run(rng.u64(..), play)
        .await
        .and_then(|()| site.check());
    let history = workload.into_history();

    match ran.and_then(|()| Ok(check(&history)?)) {
        Ok(()) => Ok(history),
        Err(failure) => {
            std::fs::write(site.folder.path().join("history.txt"), history.to_text())?;
            Err(site.keep_for(failure))
        }
    }
}

impl Tally {
    fn add(
        &mut self,
        History {
            calls,
            lists,
            watches,
            ..
        }: &History,
    ) {
        let writes = || {
            calls
                .iter()
                .filter(|call| call.request != Request::Get)
                .map(|call| &call.answer)
        };
        for (what, count) in [
            ("calls", calls.len()),
            (
                "writes acknowledged",
                writes()
                    .filter(|answer| matches!(answer, Answer::Done(_)))
                    .count(),
            ),
            (
                "writes of unknown outcome",
                writes()
                    .filter(|answer| **answer == Answer::Unknown)
                    .count(),
            ),
            (
                "lists of several pages",
                lists.iter().filter(|list| list.pages.len() > 1).count(),
            ),
            (
                "watch events",
                watches.iter().map(|watch| watch.events.len()).sum(),
            ),
            ("watches", watches.len()),
        ] {
            *self.0.entry(what).or_default() += count;
        }
    }
}
