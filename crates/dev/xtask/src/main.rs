//! Chores for maintainers, run as `cargo run -p xtask -- CHORE`.
//!
//! Start at [`Chore`], which leads to the module of each. `CONTRIBUTING.md` says when to run them.

mod conformance;
mod devices;
mod generate;
mod load;
mod overload;
mod parity;
mod plane;
mod plans;
mod reference;
mod roundtrip;
mod scale;
mod signals;
mod suites;
mod targets;

use clap::Parser;

#[derive(Parser)]
enum Chore {
    /// Regenerates the tables of fields, gates and resources from each release's Go modules.
    Generate {
        /// Fail if a committed table differs, and write nothing.
        #[arg(long)]
        check: bool,
    },
    /// Starts a whole skiff cluster and runs `skiff bench` on it.
    LoadTest(load::Options),
    /// Runs `skiff bench` on a real kube-apiserver, then on skiff's, and compares the two.
    Compare(load::Options),
    /// Fills a control plane with nodes and pods, and holds its memory, latency and restart time to their targets.
    Scale(scale::Options),
    /// Times kube-scheduler and skiff's scheduler on pods that claim devices, and holds the ratio to its target.
    Devices(devices::Options),
    /// Times `skiff plan` on a small day, a busy day and a large cluster, and holds each time to its target.
    Plans(plans::Options),
    /// Floods an apiserver, stalls its watchers and enlarges its requests, and holds the results to their targets.
    Overload(overload::Options),
    /// Sends seeded variants of valid objects to skiff and to a real kube-apiserver, and compares the answers.
    Parity(parity::Options),
    /// Runs other projects' test suites on Kubernetes and on skiff, and compares them.
    Suites(suites::Options),
    /// Runs Kubernetes' conformance tests.
    Conformance(conformance::Options),
    /// Checks the codecs against Kubernetes' round-trip fixtures, of every release.
    Roundtrip,
}

fn main() -> anyhow::Result<()> {
    match Chore::parse() {
        Chore::Generate { check } => generate::run(check),
        Chore::LoadTest(options) => block_on(load::load_test(&options)),
        Chore::Compare(options) => block_on(load::compare(&options)),
        Chore::Scale(options) => block_on(scale::run(&options)),
        Chore::Devices(options) => block_on(devices::run(&options)),
        Chore::Plans(options) => plans::run(&options),
        Chore::Overload(options) => block_on(overload::run(&options)),
        Chore::Parity(options) => block_on(parity::run(&options)),
        Chore::Suites(options) => suites::run(&options),
        Chore::Conformance(options) => conformance::run(&options),
        Chore::Roundtrip => roundtrip::run(),
    }
}

fn block_on(chore: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(chore)
}
