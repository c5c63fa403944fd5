//! Runs each workload in turn: set up, measure, clean up.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;
use serde_json::Value;
use skiff_runtime::Connection;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::answer::{List, Partial};
use crate::client::Client;
use crate::driver::{Schedule, Worker, drive};
use crate::expectations::Expectations;
use crate::plan::Case;
use crate::report::{Measurement, Settings, Skipped};
use crate::rollout::RolloutWorker;
use crate::sandbox::Sandbox;
use crate::saturation::Saturation;
use crate::statistics::Failure;
use crate::verbs::{Fixture, RequestWorker};
use crate::watch::Watcher;
use crate::{Error, Format, Plan, Report, Target, Workload};

struct Session<'a> {
    target: &'a Target,
    plan: &'a Plan,
    stop: &'a CancellationToken,
    clients: Vec<Client>,
}

/// Adds each finished workload to `report`, which so keeps them if a later one fails. Cleans up in any case.
pub async fn run(
    target: &Target,
    plan: &Plan,
    report: &mut Report,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let connected = stop
        .run_until_cancelled(async { dial(&target.connect().await?, plan).await })
        .await;
    let (clients, server_version) = connected.ok_or(Error::Interrupted)??;
    report.server_version = server_version;

    let session = Session {
        target,
        plan,
        stop,
        clients,
    };
    for case in plan.cases() {
        let Some(client) = session.clients.first().filter(|_| !stop.is_cancelled()) else {
            return Err(Error::Interrupted);
        };

        let mut sandbox = Sandbox::new(client);
        let bar = progress_bar(&case, plan);
        let outcome = match session.run(case, &mut sandbox, &bar).await {
            Ok(measurement) => {
                report.results.push(measurement);
                Ok(())
            }
            Err(Error::Unfit(reason)) => {
                report.skipped.push(Skipped {
                    name: case.name(),
                    reason: reason.clone(),
                });
                if plan.workloads.is_empty() {
                    Ok(())
                } else {
                    Err(Error::Unfit(reason))
                }
            }
            Err(error) => Err(error),
        };

        bar.set_message("cleaning up");
        if stop.is_cancelled() {
            bar.suspend(|| tracing::info!("cleaning up {}", sandbox.namespace));
        }
        sandbox.remove().await.and(outcome)?;
    }
    Ok(())
}

/// Dials every connection now, so that no handshake is timed. Also returns the server's version.
async fn dial(first: &Connection, plan: &Plan) -> Result<(Vec<Client>, String), Error> {
    let mut clients = Vec::new();
    let mut version = Value::Null;
    for _ in 0..plan.connections.max(1) {
        let client = Client::new(first.with_own_sockets().await?, plan.timeout);
        let answer = client
            .get("/version")
            .await
            .map_err(|failure| Error::SetUp("use the target", failure.to_string()))?;
        version = serde_json::from_slice(&answer.body).unwrap_or_default();
        clients.push(client);
    }
    Ok((
        clients,
        version["gitVersion"].as_str().unwrap_or("unknown").into(),
    ))
}

impl Session<'_> {
    async fn run(
        &self,
        case: Case,
        sandbox: &mut Sandbox,
        bar: &ProgressBar,
    ) -> Result<Measurement, Error> {
        sandbox.create(case.kind, self.stop).await?;
        let namespace = &sandbox.namespace;
        let template = case.kind.template(namespace, &self.plan.image);
        let expectations = Arc::new(Mutex::new(Expectations::new(
            case.watchers,
            self.plan.timeout,
        )));
        let clients = share_out(&self.clients, case.format).take(case.load.concurrency);

        if case.workload == Workload::Rollout {
            let worker = |client| {
                let namespace = namespace.clone();
                let template = template.clone();
                let stop = self.stop.clone();
                RolloutWorker {
                    client,
                    namespace,
                    template,
                    replicas: case.objects,
                    stop,
                }
            };
            let workers: Vec<_> = clients.map(worker).collect();
            if let Some(first) = workers.first() {
                first.try_out().await?;
            }

            let workers = workers
                .into_iter()
                .map(|worker| RolloutWorker {
                    client: worker.client.counting_refusals(),
                    ..worker
                })
                .collect();
            return self.measure(case, workers, &expectations, bar).await;
        }

        let collection = case.kind.resource(namespace).collection_path(namespace);
        let fixture = Arc::new(Fixture {
            case,
            collection,
            template,
            expectations,
        });
        let workers = join_all(clients.enumerate().map(|(worker, client)| {
            RequestWorker::prepare(fixture.clone(), client, worker, self.stop)
        }));
        let workers = workers.await.into_iter().collect::<Result<Vec<_>, _>>();
        let workers =
            workers.map_err(|failure| Error::SetUp("create the objects", failure.to_string()))?;

        let _watchers = self
            .stop
            .run_until_cancelled(self.start_watchers(&fixture))
            .await
            .ok_or(Error::Interrupted)??;
        self.measure(case, workers, &fixture.expectations, bar)
            .await
    }

    /// Returns once all are watching. They have their own connections, so that no answer queues behind events.
    async fn start_watchers(&self, fixture: &Fixture) -> Result<JoinSet<()>, Error> {
        let mut tasks = JoinSet::new();
        let Fixture {
            case,
            collection,
            expectations,
            ..
        } = fixture;
        let Some(lister) = self.clients.first().filter(|_| case.watchers > 0) else {
            return Ok(tasks);
        };

        let failed = |failure: Failure| Error::SetUp("start the watchers", failure.to_string());
        let page = lister
            .get(&format!("{collection}?limit=1"))
            .await
            .map_err(failed)?;
        let version = List::read(lister.format, &page.body)
            .map_err(failed)?
            .metadata
            .resource_version;

        let (clients, _) = dial(&lister.connection, self.plan).await?;
        for (index, client) in share_out(&clients, case.format)
            .take(case.watchers)
            .enumerate()
        {
            let collection = collection.clone();
            let version = version.clone();
            let expectations = expectations.clone();
            let mut watcher = Watcher {
                index,
                client,
                collection,
                version,
                expectations,
            };

            let first = watcher.open().await.map_err(failed)?;
            watcher.client = watcher.client.counting_refusals();
            tasks.spawn(watcher.follow(first));
        }
        Ok(tasks)
    }

    async fn measure(
        &self,
        case: Case,
        workers: Vec<impl Worker>,
        expectations: &Mutex<Expectations>,
        bar: &ProgressBar,
    ) -> Result<Measurement, Error> {
        let Plan {
            warm_up,
            duration,
            timeout,
            ..
        } = *self.plan;
        let schedule = Schedule {
            start: Instant::now(),
            warm_up,
            duration,
            grace: timeout,
            rate: case.load.rate,
        };

        // On a worker thread, where it meets the same delays as the workers.
        let mut observer = JoinSet::new();
        observer.spawn(Saturation::observe(schedule));

        let finish = async {
            while !expectations.lock().expire(Instant::now()) {
                sleep(Duration::from_millis(10)).await;
            }
            observer.join_next().await
        };
        let work = async {
            let outcome = drive(workers, schedule, self.stop).await?;
            let saturation = self
                .stop
                .run_until_cancelled(finish)
                .await
                .ok_or(Error::Interrupted)?;
            Ok::<_, Error>((outcome, saturation.transpose()?.unwrap_or_default()))
        };

        let (outcome, saturation) = tokio::select! {
            done = work => done?,
            never = show_progress(bar, schedule) => match never {},
        };

        let requests = outcome
            .statistics
            .figures(schedule.start + warm_up, duration);
        let held_back =
            outcome.held_back as f64 / (requests.successes + requests.failures()).max(1) as f64;
        let mut warnings = saturation.warnings(self.target.is_on_loopback(), held_back);
        if outcome.warm_up_failures > 0 {
            warnings.push(format!(
                "{} requests failed during the warm-up",
                outcome.warm_up_failures
            ));
        }

        Ok(Measurement {
            name: case.name(),
            settings: Settings::of(self.plan, &case),
            requests,
            events: (case.watchers > 0).then(|| {
                expectations
                    .lock()
                    .statistics
                    .figures(schedule.start + warm_up, duration)
            }),
            tester_cores: saturation.busy_cores,
            warnings,
        })
    }
}

fn share_out(clients: &[Client], format: Format) -> impl Iterator<Item = Client> {
    clients.iter().cycle().map(move |client| Client {
        format,
        ..client.clone()
    })
}

/// Drawn only if standard error is a terminal.
fn progress_bar(case: &Case, plan: &Plan) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:28} {bar:30} {msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new((plan.warm_up + plan.duration).as_millis() as u64).with_style(style);
    let bar = bar
        .with_prefix(case.name())
        .with_finish(ProgressFinish::AndClear);
    bar.set_message("setting up");
    bar
}

async fn show_progress(bar: &ProgressBar, schedule: Schedule) -> std::convert::Infallible {
    loop {
        let elapsed = schedule.start.elapsed();
        bar.set_position(elapsed.as_millis() as u64);
        bar.set_message(match elapsed.checked_sub(schedule.warm_up) {
            None => "warming up",
            Some(measured) if measured < schedule.duration => "measuring",
            Some(_) => "waiting for the last answers",
        });
        sleep(Duration::from_millis(100)).await;
    }
}
