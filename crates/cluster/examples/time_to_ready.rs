//! Prints how long a cluster in memory takes to start and answer a request, and to be dropped.

#![allow(clippy::print_stdout)]

use std::time::Instant;

use skiff_cluster::{Cluster, Options};

const ROUNDS: usize = 21;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut ready = Vec::new();
    let mut gone = Vec::new();
    for _ in 0..ROUNDS {
        let start = Instant::now();
        let cluster = Cluster::start(Options::default()).await?;
        cluster.client().apiserver_version().await?;
        ready.push(start.elapsed());
        let end = Instant::now();
        drop(cluster);
        gone.push(end.elapsed());
    }
    for (what, mut times) in [("ready", ready), ("gone", gone)] {
        let first = times[0];
        times.sort();
        println!(
            "{what}: first {first:.1?}, median {:.1?}, slowest of {ROUNDS} {:.1?}",
            times[ROUNDS / 2],
            times[ROUNDS - 1]
        );
    }
    Ok(())
}
