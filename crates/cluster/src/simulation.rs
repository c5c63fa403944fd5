//! A cluster that does the same each time, for `skiff plan`.
//!
//! It runs on one thread and has no sockets, its chance is seeded, and its time passes only while nothing else can be done.

use skiff_clock::Mode;
use skiff_meta::time::Timestamp;
use skiff_runtime::Connection;

use crate::control_plane::ControlPlane;
use crate::{Error, Options, Snapshot, thread};

/// Monday, 6 January 2025, at midnight UTC.
const START: Timestamp = Timestamp::constant(1_736_121_600, 0);

/// Starts a cluster in memory, runs `driver` on its thread with an administrator's connection, and blocks until that is done.
///
/// The driver moves time with `skiff_clock::advance`. If it is repeatable, so are all names, uids, placements and times.
#[doc(hidden)]
pub fn simulate<T, F>(
    options: Options,
    seed: u64,
    driver: impl FnOnce(Connection) -> F + Send + 'static,
) -> Result<T, Error>
where
    T: Send + 'static,
    F: Future<Output = T>,
{
    if options.data_dir.is_some() || options.real_node.is_some() || !options.apply.is_empty() {
        return Err(Error::component(
            "a simulation has no data folder and no real node, and its driver applies the manifests",
        ));
    }

    let (report, outcome) = std::sync::mpsc::channel();
    let work = move || {
        skiff_chance::seed(seed);
        let start = options.snapshot.as_ref().and_then(Snapshot::latest_time);
        let mode = Mode::Simulated(start.unwrap_or(START).max(START));
        let runtime = match thread::runtime(mode, &options) {
            Ok(runtime) => runtime,
            Err(error) => return drop(report.send(Err(Error::component(error)))),
        };

        // The caller does not wait while the runtime frees a large cluster, object by object.
        let _ = report.send(runtime.block_on(drive(options, driver)));
    };

    thread::spawn(work)?;
    let crashed = |_| Error::component("the cluster has crashed");
    outcome.recv().map_err(crashed)?
}

async fn drive<F: Future>(
    options: Options,
    driver: impl FnOnce(Connection) -> F,
) -> Result<F::Output, Error> {
    let mut plane = ControlPlane::start(options).await?;
    let connection = plane.connect_as_administrator().await?;
    skiff_clock::settle().await;

    tokio::select! {
        biased;
        outcome = driver(connection) => Ok(outcome),
        error = plane.failed() => Err(error),
    }
}
