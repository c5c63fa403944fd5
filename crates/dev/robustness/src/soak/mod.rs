//! Steady churn on a whole control plane, whose use of the machine must level off.

mod churn;
mod gauges;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::time::{Instant, sleep};

use self::churn::Churn;
use self::gauges::{Gauges, Unit};
use crate::site::{Layout, Programs, Site, Store, check_alive};

const SAMPLE_INTERVAL: Duration = Duration::from_secs(2);
/// The watch histories hold five minutes, and the journal fills in about this.
const WARM_UP: Duration = Duration::from_secs(8 * 60);
const LAYOUT: Layout = Layout {
    members: 1,
    etcd_flags: "",
    apiservers: 1,
    apiserver_flags: "--event-ttl=1m --etcd-compaction-interval=30s --journal",
};

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    programs: Programs,
    /// For how long, of which the first 8 are warm-up.
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u16).range(10..))]
    minutes: u16,
}

pub(crate) async fn run(options: &Options) -> Result<()> {
    let stores = options.programs.stores()?;
    let length = Duration::from_secs(60 * u64::from(options.minutes));
    let runs = stores.iter().map(async |store| {
        let mut site = Site::start(store, &LAYOUT).await?;
        let outcome = soak(store, &mut site, length)
            .await
            .with_context(|| format!("on {}", store.name));
        outcome
            .map_err(|failure| site.keep_for(failure))
            .inspect_err(|failure| println!("{failure:#}"))
    });
    futures::future::join_all(runs).await.into_iter().collect()
}

async fn soak(store: &Store, site: &mut Site, length: Duration) -> Result<()> {
    let folder = site.folder.path().to_owned();
    let kubeconfig = site.apiservers[0].kubeconfig.clone();
    let mut components = site.start_components(store)?;

    let file = folder.join(if store.etcd.is_some() {
        "etcd-0/member/snap/db"
    } else {
        "data/store.redb"
    });

    let churn = Churn::new(kubeconfig).await?;
    let mut gauges = Gauges::default();
    let start = Instant::now();

    let sample = async {
        let mut minutes = 0;
        while start.elapsed() < length {
            sleep(SAMPLE_INTERVAL).await;
            for process in components
                .iter_mut()
                .chain([&mut site.apiservers[0].process])
            {
                process.check()?;
                gauges.read_process(process)?;
            }
            gauges.push(
                "store",
                Unit::Megabytes,
                file.metadata()?.len() as f64 / 1e6,
            );
            if start.elapsed().as_secs() / 60 > minutes {
                minutes += 1;
                println!("{}, minute {minutes}: {}", store.name, gauges.latest());
            }
            if start.elapsed() < WARM_UP {
                gauges.clear();
            }
        }
        anyhow::Ok(())
    };

    tokio::select! {
        sampled = sample => sampled?,
        failed = churn.run() => failed?,
    }

    components
        .iter_mut()
        .try_for_each(check_alive)
        .and_then(|()| site.check())?;
    println!("{}: {churn}", store.name);
    let trends = gauges.trends();
    trends
        .iter()
        .for_each(|trend| println!("{}: {trend}", store.name));

    ensure!(
        churn.kept_pace(length),
        "the churn fell behind, so it was not steady"
    );
    ensure!(trends.iter().all(gauges::Trend::is_flat), "something grows");
    Ok(())
}
