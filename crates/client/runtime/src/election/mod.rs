//! Leader election on a Lease: runs a component's work in one of its copies at a time.

#![allow(
    clippy::disallowed_methods,
    reason = "other processes take part, in real time"
)]

mod record;

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};
use skiff_meta::time::Timestamp;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use self::record::{Observer, holder};
use crate::request::{Call, JSON};
use crate::resources::LEASES;
use crate::{Api, ApiError, Connection, Event, Key, Meta, Recorder, Tasks, if_found};

/// A renewal that was still on its way can get in before a release, but only once.
const RELEASE_ATTEMPTS: usize = 2;

/// What the `--leader-elect-*` flags say.
#[derive(Clone, Debug)]
pub struct Election {
    /// The Lease.
    pub lease: Key,
    /// The source of the Event that announces a leader.
    pub component: &'static str,
    /// How long the others must see the Lease unchanged before they take it.
    pub lease_duration: Duration,
    /// How long the leader works on after its last renewal.
    pub renew_deadline: Duration,
    /// The pause between two attempts to take or renew it.
    pub retry_period: Duration,
}

/// Why a component does not lead.
#[derive(Debug, thiserror::Error)]
pub enum ElectionError {
    /// The settings cannot work.
    #[error("{0}")]
    Settings(&'static str),
    /// The work has been stopped, and the process should end.
    #[error("leader election lost: {0}; the Lease is {1}")]
    Lost(String, Key),
}

impl Election {
    /// Refuses settings under which two copies could work at once, or none for long.
    pub fn check(&self) -> Result<(), ElectionError> {
        let refuse = |why| Err(ElectionError::Settings(why));
        let is_name = |name: &str| !matches!(name, "" | "." | "..") && !name.contains(['/', '%']);

        if self.retry_period.is_zero() {
            return refuse("--leader-elect-retry-period must be greater than zero");
        }
        if self.lease_duration <= self.renew_deadline {
            return refuse(
                "--leader-elect-lease-duration must be greater than --leader-elect-renew-deadline",
            );
        }

        // The pause between two attempts has a jitter of up to a fifth.
        if self.renew_deadline.as_secs_f64() <= self.retry_period.as_secs_f64() * 1.2 {
            return refuse(
                "--leader-elect-renew-deadline must be greater than 1.2 times --leader-elect-retry-period",
            );
        }

        if self.lease_duration.as_secs() >= i32::MAX as u64 - 1 {
            return refuse("--leader-elect-lease-duration is more than a Lease can hold");
        }

        if !is_name(&self.lease.name) || !is_name(&self.lease.namespace) {
            return refuse(
                "--leader-elect-resource-name and --leader-elect-resource-namespace must be valid names",
            );
        }

        Ok(())
    }

    /// Waits for the Lease, runs `work` while it is held, and releases it once `work` has ended.
    /// Returns `None` if `stop` comes first; after that it is for `work` to heed it.
    pub async fn lead<T>(
        &self,
        connection: &Connection,
        stop: &CancellationToken,
        work: impl AsyncFnOnce(Connection) -> T,
    ) -> Result<Option<T>, ElectionError> {
        self.check()?;

        let system = rustix::system::uname();
        let host = system.nodename().to_string_lossy();
        let identity = format!("{host}_{}", uuid::Uuid::new_v4());

        // A renewal must not queue behind the work.
        let candidate = Candidate {
            election: self,
            leases: Api::new(&connection.unthrottled(), LEASES),
            identity,
        };

        let status = connection.metrics().gauge(
            "leader_election_master_status",
            "1 while this copy leads.",
            "name",
        );
        let status = status.with(&[&self.lease.name]);

        let outcome = match stop.run_until_cancelled(candidate.acquire()).await {
            None => None,
            Some(Term { lease, until }) => {
                let fence = Arc::new(Mutex::new(until));
                let mut tasks = Tasks::default();
                let _leading = skiff_metrics::Occupant::of(status);
                let connection = connection.fenced(fence.clone());
                candidate.announce(
                    &lease,
                    &Recorder::start(&connection, self.component, &mut tasks),
                );
                tokio::select! {
                    cause = candidate.hold(lease, &fence) => return Err(ElectionError::Lost(cause, self.lease.clone())),
                    outcome = work(connection) => Some(outcome),
                }
            }
        };

        if let Ok(Err(error)) = timeout(self.renew_deadline, candidate.release()).await {
            tracing::warn!(
                "cannot release the Lease {}: {error}; it will expire",
                self.lease
            );
        }
        Ok(outcome)
    }
}

/// The Lease as this copy last wrote it, and how long that entitles it to work.
struct Term {
    lease: Value,
    until: Instant,
}

struct Candidate<'a> {
    election: &'a Election,
    leases: Api,
    identity: String,
}

impl Candidate<'_> {
    async fn acquire(&self) -> Term {
        let Election {
            lease: key,
            renew_deadline,
            retry_period,
            ..
        } = self.election;
        let mut observer = Observer::default();
        let mut last_complaint = String::new();
        tracing::info!("waiting for the Lease {key} as {}", self.identity);

        loop {
            let attempt = async {
                match if_found(self.leases.get::<Value>(key).await)? {
                    Some(lease) if !observer.may_take(&lease, &self.identity, Instant::now()) => {
                        Ok(None)
                    }
                    Some(lease) => self.claim(Method::PUT, lease).await.map(Some),
                    None if !observer.has_expired(Instant::now()) => Ok(None),
                    None => self
                        .claim(Method::POST, json!({"metadata": {"name": key.name}}))
                        .await
                        .map(Some),
                }
            };

            match timeout(*renew_deadline, attempt).await {
                Ok(Ok(Some(term))) => return term,
                Ok(Err(error)) if !error.is_outage() && error.code() != Some(409) => {
                    let complaint = error.to_string();
                    if complaint != last_complaint {
                        tracing::warn!("cannot take the Lease {key}: {complaint}; still trying");
                    }
                    last_complaint = complaint;
                }
                _ => {}
            }

            sleep(retry_period.mul_f64(1.0 + fastrand::f64() / 5.0)).await;
        }
    }

    fn announce(&self, lease: &Value, recorder: &Recorder) {
        tracing::info!("leading, with the Lease {}", self.election.lease);
        if let Ok(metadata) = crate::from_serde::<Meta>(&lease["metadata"]) {
            recorder.record(
                &LEASES,
                &metadata,
                Event::normal("LeaderElection", format!("{} became leader", self.identity)),
            );
        }
    }

    /// Renews the Lease and moves `fence` along for as long as it can, then says why it cannot.
    async fn hold(&self, mut lease: Value, fence: &Mutex<Instant>) -> String {
        let mut cause = String::from("no answer in time");
        loop {
            let until = *fence.lock();
            let renewal = async {
                sleep(self.election.retry_period).await;
                self.renew(lease.clone()).await
            };
            match timeout_at(until, renewal).await {
                Ok(Ok(Ok(term))) => {
                    lease = term.lease;
                    *fence.lock() = term.until;
                }
                Ok(Ok(Err(other))) => return format!("the holder is now {other:?}"),
                Ok(Err(error)) => cause = error.to_string(),
                Err(_) => {
                    return format!("not renewed within --leader-elect-renew-deadline ({cause})");
                }
            }
        }
    }

    /// The inner error names the holder, if that is no longer this copy.
    async fn renew(&self, last: Value) -> Result<Result<Term, String>, ApiError> {
        let key = &self.election.lease;
        match self.claim(Method::PUT, last.clone()).await {
            Err(error) if matches!(error.code(), Some(404 | 409)) => {}
            outcome => return outcome.map(Ok),
        }

        match if_found(self.leases.get::<Value>(key).await)? {
            Some(lease) if holder(&lease) != self.identity => Ok(Err(holder(&lease).into())),
            Some(lease) => self.claim(Method::PUT, lease).await.map(Ok),
            None => self
                .claim(
                    Method::POST,
                    json!({"metadata": {"name": key.name}, "spec": last["spec"]}),
                )
                .await
                .map(Ok),
        }
    }

    async fn claim(&self, method: Method, lease: Value) -> Result<Term, ApiError> {
        // The others start to count when they see the write, which is never before it is sent.
        let until = Instant::now() + self.election.renew_deadline;
        let lease = record::claimed(lease, &self.identity, self.election, Timestamp::now());
        Ok(Term {
            lease: self.write(method, &lease).await?,
            until,
        })
    }

    async fn release(&self) -> Result<(), ApiError> {
        let mut outcome = Ok(());
        for _ in 0..RELEASE_ATTEMPTS {
            let lease = if_found(self.leases.get::<Value>(&self.election.lease).await)?;
            let Some(lease) = lease.filter(|lease| holder(lease) == self.identity) else {
                return Ok(());
            };
            outcome = self
                .write(Method::PUT, &record::released(lease, Timestamp::now()))
                .await
                .map(drop);
        }
        outcome
    }

    /// Kubernetes' roles allow these components to update their Lease, but not to patch it.
    async fn write(&self, method: Method, lease: &Value) -> Result<Value, ApiError> {
        let key = &self.election.lease;
        let path = if method == Method::POST {
            LEASES.collection_path(&key.namespace)
        } else {
            LEASES.object_path(key, "")
        };
        let call = Call {
            method,
            path: &path,
            accept: JSON,
            body: Some((JSON, serde_json::to_vec(lease)?)),
        };
        Ok(crate::from_json(&self.leases.connection.call(call).await?)?)
    }
}
