//! Chores for maintainers, run as `cargo run -p xtask -- CHORE`.
//!
//! Start at [`Chore`], which leads to the module of each. `CONTRIBUTING.md` says when to run them.

mod facts;
mod go;
mod load;
mod overload;
mod parity;
mod plane;
mod roundtrip;
mod scale;
mod signals;
mod suites;
mod targets;

use std::path::PathBuf;

use clap::Parser;

#[derive(Parser)]
enum Chore {
    /// Regenerates the field-facts table from Kubernetes' Go type declarations.
    Facts {
        /// A folder with checkouts named api, apimachinery, apiextensions-apiserver and kube-aggregator.
        checkouts: PathBuf,
        /// Fail if the committed table differs, and write nothing.
        #[arg(long)]
        check: bool,
    },
    /// Starts a whole skiff cluster and runs `skiff bench` on it.
    LoadTest(load::Options),
    /// Runs `skiff bench` on a real kube-apiserver, then on skiff's, and compares the two.
    Compare(load::Options),
    /// Fills a control plane with nodes and pods, and holds its memory, latency and restart time to their targets.
    Scale(scale::Options),
    /// Floods an apiserver, stalls its watchers and enlarges its requests, and holds the results to their targets.
    Overload(overload::Options),
    /// Sends seeded variants of valid objects to skiff and to a real kube-apiserver, and compares the answers.
    Parity(parity::Options),
    /// Runs other projects' test suites on Kubernetes and on skiff, and compares them.
    Suites(suites::Options),
    /// Checks the codecs against Kubernetes' round-trip fixtures.
    Roundtrip {
        /// A folder of .json, .yaml and .pb twins, such as testdata/HEAD of the api repository.
        fixtures: PathBuf,
    },
}

fn main() -> anyhow::Result<()> {
    match Chore::parse() {
        Chore::Facts { checkouts, check } => {
            let path = concat!(
                env!("CARGO_MANIFEST_DIR"),
                "/../../api/schema/generated/facts.tsv"
            );
            let table = facts::generate(&checkouts)?;
            if check {
                anyhow::ensure!(
                    std::fs::read_to_string(path)? == table,
                    "{path} differs; run again without --check"
                );
                return Ok(());
            }
            Ok(std::fs::write(path, table)?)
        }
        Chore::LoadTest(options) => block_on(load::load_test(&options)),
        Chore::Compare(options) => block_on(load::compare(&options)),
        Chore::Scale(options) => block_on(scale::run(&options)),
        Chore::Overload(options) => block_on(overload::run(&options)),
        Chore::Parity(options) => block_on(parity::run(&options)),
        Chore::Suites(options) => suites::run(&options),
        Chore::Roundtrip { fixtures } => roundtrip::run(&fixtures),
    }
}

fn block_on(chore: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(chore)
}
